// Generates Winograd's transforms.
#include "device/cpu/contraction/winograd/transforms.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu::winograd {
namespace {

using Kind = Transform::Kind;

// The slots of the pointers, as Transform::run passes them.
enum PointerSlot { kImage, kPlaces, kPoints, kBias, kNotFinite };

// F(m, 3) evaluates polynomials at zero, at pairs of opposite points, and at infinity, in that
// order. For m = 4, these points round about half as much as the usual 1 and 2, and their powers
// are exact in float32.
constexpr double p = 0.625, q = 1.5;
constexpr double pp = p * p, qq = q * q;

struct Pair {
  double point;
  /// Lagrange's factor, which the filter's transform applies.
  double scale;
};

std::vector<Pair> pairs_of(int m) {
  if (m == 2) return {{1, 0.5}};
  return {{p, 1 / (2 * pp * (pp - qq))}, {q, 1 / (2 * qq * (qq - pp))}};
}
double scale_at_zero(int m) { return m == 2 ? -1 : 1 / (pp * qq); }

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
    } else if (std::abs(factor) == 1) {
      sum = factor == 1 ? sum + x : sum - x;
    } else {
      sum = multiply_add(x, constant(factor, x.dtype(), x.lanes()), sum);
    }
  }
  return sum;
}

void add_pair(Regs& line, const Reg& even, double point, const Reg& odd) {
  for (double factor : {point, -point}) line.push_back(weighted({{1, even}, {factor, odd}}));
}

Regs input_line(const Regs& d) {
  if (d.size() == 4) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const auto end = [&](int i) {
    return weighted({{1, d[i + 4]}, {-pp - qq, d[i + 2]}, {pp * qq, d[i]}});
  };
  Regs line{end(0)};
  for (const auto& [point, other] : {std::pair{p, qq}, std::pair{q, pp}}) {
    add_pair(line, weighted({{1, d[4]}, {-other, d[2]}}), point,
             weighted({{1, d[3]}, {-other, d[1]}}));
  }
  line.push_back(end(1));
  return line;
}

/// The values at the points of the polynomial with these coefficients.
Regs evaluate_line(const Regs& coefficients, int m, bool scaled) {
  Regs line{weighted({{scaled ? scale_at_zero(m) : 1, coefficients.front()}})};
  for (const auto& [point, scale] : pairs_of(m)) {
    const double factor = scaled ? scale : 1;
    Terms even, odd;
    for (size_t i = 0; i < coefficients.size(); ++i) {
      const double power = i < 2 ? 1 : point * point;
      (i % 2 == 0 ? even : odd).emplace_back(i % 2 == 0 ? power * factor : power, coefficients[i]);
    }
    add_pair(line, weighted(even), point * factor, weighted(odd));
  }
  line.push_back(coefficients.back());
  return line;
}

/// The adjoint of evaluate_line, for `count` coefficients.
Regs collect_line(const Regs& values, int m, bool scaled, int count) {
  std::vector<Terms> sums(count);
  sums.front().emplace_back(scaled ? scale_at_zero(m) : 1, values.front());
  sums.back().emplace_back(1, values.back());
  auto next = values.begin() + 1;
  for (const auto& [point, scale] : pairs_of(m)) {
    const Reg even = next[0] + next[1], odd = next[0] - next[1];
    double factor = scaled ? scale : 1;
    for (int i = 0; i < count; ++i, factor *= point) {
      sums[i].emplace_back(factor, i % 2 == 0 ? even : odd);
    }
    next += 2;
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

void generate(Kind kind, int m) {
  constexpr DType dtype = DType::Float32;
  const int lanes = contraction_lanes(dtype);
  const bool is_filter = kind == Kind::Filter || kind == Kind::FilterGrad;
  const int side = is_filter ? 3 : kind == Kind::Input ? m + 2 : m;
  const Reg channels = integer_argument(0), point_stride = integer_argument(1);
  loop(0, channels, lanes, [&](const Reg& start) {
    // The last vector steps back over the one before it, so none needs a mask.
    const Reg channel = smaller(start, channels - lanes);
    const Pointer points = pointer_argument(kPoints, dtype) + channel;
    const Pointer image = pointer_argument(kImage, dtype) + channel;
    const auto point = [&](int i) { return points + point_stride * i; };
    const auto place = [&](int i) {
      const Pointer at = image + load(pointer_argument(kPlaces, DType::Int64) + i);
      if (kind != Kind::Filter) prefetch(at + kStreamAheadBytes / size_of(dtype));
      return at;
    };
    if (kind != Kind::Output && kind != Kind::FilterGrad) {
      return transform_square(
          side,
          [&](const Regs& line) {
            return kind == Kind::Input ? input_line(line) : evaluate_line(line, m, is_filter);
          },
          [&](int i) { return load(place(i), lanes); },
          [&](int i, const Reg& value) { store(point(i), value); });
    }
    const Pointer biases = pointer_argument(kBias, dtype);
    const Reg bias = branch(
        address_of(biases) != 0, [&] { return Regs{load(biases + channel, lanes)}; },
        [&] { return Regs{constant(-0.0, dtype, lanes)}; })[0];
    Reg total;
    transform_square(
        m + 2, [&](const Regs& line) { return collect_line(line, m, is_filter, side); },
        [&](int i) { return load(point(i), lanes); },
        [&](int i, const Reg& sum) {
          total = i == 0 ? sum : total + sum;
          store(place(i), sum + bias);
        });
    when(any(total - total != 0),
         [&] { store(pointer_argument(kNotFinite, DType::UInt8), constant(1, DType::UInt8)); });
  });
}

}  // namespace

Transform::Transform(Kind kind, int m)
    : code_(code_for(format("winograd {} {}", static_cast<int>(kind), m),
                     [&] { generate(kind, m); })) {}

}  // namespace proa::cpu::winograd
