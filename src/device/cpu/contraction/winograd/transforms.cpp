// Generates Winograd's transforms.
#include "device/cpu/contraction/winograd/transforms.h"

#include <algorithm>

#include "core/text.h"
#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu::winograd {
namespace {

using Kind = Transform::Kind;

// The slots of the arguments, as Transform::run passes them.
enum PointerSlot { kImage, kPlaces, kFirstPoint, kNotFinite, kEpilogue };
enum IntegerSlot { kChannels, kLineStride, kPointStride, kColumn };

constexpr double p = kPoint, pp = p * p;

using Terms = std::vector<std::pair<double, Reg>>;

/// The sum of each factor times its register.
Reg weighted(Terms terms) {
  // Starting from a term with no factor saves a multiplication.
  const auto plain = std::ranges::find(terms, 1.0, &Terms::value_type::first);
  if (plain != terms.end()) std::swap(*plain, terms.front());
  Reg sum;
  for (const auto& [factor, x] : terms) {
    if (!sum.defined()) {
      sum = factor == 1 ? x : x * factor;
    } else if (factor == 1) {
      sum = sum + x;
    } else {
      sum = multiply_add(x, constant(factor, x.dtype(), x.lanes()), sum);
    }
  }
  return sum;
}

/// The six points, of which `half` gives those at 0, p and -p.
Regs mirrored(const Regs& elements, Regs (*half)(const Regs&)) {
  const Regs front = half(elements), back = half({elements.rbegin(), elements.rend()});
  return {front[0], front[1], front[2], back[1], back[2], back[0]};
}

Regs with_pair(const Reg& at_zero, const Reg& even, const Reg& odd) {
  return {at_zero, weighted({{1, even}, {p, odd}}), weighted({{1, even}, {-p, odd}})};
}

/// The inputs times Lagrange's polynomials, but for a factor that collect_line applies.
Regs input_half(const Regs& d) {
  return with_pair(weighted({{1, d[0]}, {1, d[4]}, {-pp - 1 / pp, d[2]}}),
                   weighted({{1, d[2]}, {-pp, d[4]}}), weighted({{1, d[1]}, {-pp, d[3]}}));
}

/// The values of the polynomial with these three or four coefficients.
Regs evaluate_half(const Regs& c) {
  return with_pair(c[0], weighted({{1, c[0]}, {pp, c[2]}}),
                   c.size() == 3 ? c[1] : weighted({{1, c[1]}, {pp, c[3]}}));
}

/// The adjoint of the evaluation, for `count` coefficients.
Regs collect_line(const Regs& values, int count) {
  std::vector<Terms> sums(count);
  sums.front().emplace_back(1, values.front());
  sums.back().emplace_back(1, values.back());
  for (const bool reversed : {false, true}) {
    const Reg *pair = &values[reversed ? 3 : 1], even = pair[0] + pair[1], odd = pair[0] - pair[1];
    double factor = 1 / (2 * pp * (1 - pp * pp));
    for (int i = 0; i < count; ++i, factor *= p) {
      sums[reversed ? count - 1 - i : i].emplace_back(factor, i % 2 == 0 ? even : odd);
    }
  }
  Regs line;
  for (const Terms& terms : sums) line.push_back(weighted(terms));
  return line;
}

/// Applies `line` down the columns of a square, and then along the rows. Elements are numbered row
/// by row.
void transform_square(int side, const std::function<Regs(const Regs&)>& line,
                      const std::function<Reg(int)>& read,
                      const std::function<void(int, const Reg&)>& write) {
  std::vector<Regs> rows;
  for (int column = 0; column < side; ++column) {
    Regs values;
    for (int row = 0; row < side; ++row) values.push_back(read(row * side + column));
    values = line(values);
    rows.resize(values.size());
    for (size_t row = 0; row < rows.size(); ++row) rows[row].push_back(values[row]);
  }
  int index = 0;
  for (const Regs& row : rows) {
    for (const Reg& value : line(row)) write(index++, value);
  }
}

/// For one vector of channels.
class TransformGenerator {
 public:
  TransformGenerator(Kind kind, const Reg& channel)
      : kind_(kind),
        side_(kind == Kind::Filter || kind == Kind::FilterGrad ? 3
              : kind == Kind::Input                            ? kSide
                                                               : kTileSide),
        channel_(channel) {}

  void to_points() const {
    const auto half = kind_ == Kind::Input ? input_half : evaluate_half;
    transform_square(
        side_, [&](const Regs& line) { return mirrored(line, half); },
        [&](int i) { return load(place(i), lanes_); },
        [&](int i, const Reg& value) { store(point(i), value); });
  }

  void from_points(const Epilogue& epilogue) const {
    Regs sums;
    transform_square(
        kSide, [&](const Regs& line) { return collect_line(line, side_); },
        [&](int i) { return load(point(i), lanes_); },
        [&](int, const Reg& sum) { sums.push_back(sum); });
    Regs totals = sums;
    for (size_t i = 0; i + 1 < totals.size(); i += 2) totals.push_back(totals[i] + totals[i + 1]);
    finish(sums, epilogue);
    when(any(totals.back() - totals.back() != 0),
         [&] { store(pointer_argument(kNotFinite, DType::UInt8), constant(1, DType::UInt8)); });
  }

 private:
  Pointer point(int i) const {
    const Pointer line = points_ + integer_argument(kLineStride) * (i / kSide);
    return line + integer_argument(kPointStride) * (i % kSide);
  }
  Pointer place(const Reg& i) const {
    return image_ + load(pointer_argument(kPlaces, DType::Int64) + i);
  }

  void finish(const Regs& sums, const Epilogue& epilogue) const {
    constexpr int kMostUnrolled = 6;
    const EpilogueEmitter emitter(epilogue, kDType, kEpilogue);
    const Regs columns = emitter.load_columns(integer_argument(kColumn) + channel_, lanes_);
    const auto write = [&](const Reg& i, const Reg& sum) {
      const Pointer at = place(i);
      store(emitter.result_at(at), emitter.finished(sum, columns, at));
    };
    const int count = std::ssize(sums), first = Transform::kLastPlace + 1;
    if (instruction_count(epilogue) <= kMostUnrolled) {
      for (int i = first; i < first + count; ++i) write(i % count, sums[i % count]);
      return;
    }
    const Pointer held = stack_array(kDType, count * lanes_);
    for (int i = 0; i < count; ++i) store(held + i * lanes_, sums[i]);
    loop(first, first + count, 1, [&](const Reg& step) {
      const Reg i = select(step < count, step, step - count);
      write(i, load(held + i * lanes_, lanes_));
    });
  }

  Kind kind_;
  int side_, lanes_ = contraction_lanes(kDType);
  Reg channel_;
  Pointer points_ = pointer_argument(kFirstPoint, kDType) + channel_;
  Pointer image_ = pointer_argument(kImage, kDType) + channel_;
};

Code transform_code(Kind kind, const Epilogue& epilogue) {
  const bool collects = kind == Kind::Output || kind == Kind::FilterGrad;
  const std::string finish = collects ? to_text(epilogue) : "";
  return code_for(format("winograd {}\n{}", static_cast<int>(kind), finish), [&] {
    const int lanes = contraction_lanes(kDType);
    const Reg channels = integer_argument(kChannels);
    // Unless something aligns the stack, spilled vectors straddle cache lines.
    stack_array(kDType, lanes);
    loop(0, channels, lanes, [&](const Reg& start) {
      // The last vector steps back over the one before it, so none needs a mask.
      const TransformGenerator generator(kind, smaller(start, channels - lanes));
      collects ? generator.from_points(epilogue) : generator.to_points();
    });
  });
}

}  // namespace

Transform::Transform(Kind kind, const Site& site)
    : code_(site.kept({static_cast<int>(kind)},
                      [&] { return transform_code(kind, site.epilogue()); })) {}

}  // namespace proa::cpu::winograd
