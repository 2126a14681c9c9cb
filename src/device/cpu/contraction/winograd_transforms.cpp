// Generates Winograd's transforms.
#include "device/cpu/contraction/winograd_transforms.h"

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

using Kind = WinogradTransform::Kind;

// The slots of the pointers, as WinogradTransform::run passes them.
enum PointerSlot { kImage, kPlaces, kPoints, kBias, kNotFinite };

// F(4, 3) interpolates at 0, p, -p, q, -q and infinity. These two round about half as much as the
// usual 1 and 2, and their powers are exact in float32. F(2, 3) uses 0, 1, -1 and infinity.
constexpr double p = 0.625, q = 1.5;
constexpr double pp = p * p, qq = q * q;

Reg scaled_add(double factor, const Reg& x, const Reg& y) {
  return multiply_add(x, constant(factor, x.dtype(), x.lanes()), y);
}

Regs input_line(const Regs& d) {
  if (d.size() == 4) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  const auto end = [&](int i) {
    return scaled_add(pp * qq, d[i], scaled_add(-pp - qq, d[i + 2], d[i + 4]));
  };
  Regs line{end(0)};
  for (const auto& [point, other] : {std::pair{p, qq}, std::pair{q, pp}}) {
    const Reg even = scaled_add(-other, d[2], d[4]), odd = scaled_add(-other, d[1], d[3]);
    line.push_back(scaled_add(point, odd, even));
    line.push_back(scaled_add(-point, odd, even));
  }
  line.push_back(end(1));
  return line;
}

Regs filter_line(const Regs& g, int m) {
  if (m == 2) {
    const Reg even = (g[0] + g[2]) * 0.5;
    return {g[0], scaled_add(0.5, g[1], even), scaled_add(-0.5, g[1], even), g[2]};
  }
  Regs line{g[0] * (1 / (pp * qq))};
  for (const auto& [point, other] : {std::pair{p, qq}, std::pair{q, pp}}) {
    const double square = point * point, scale = 1 / (2 * square * (square - other));
    const Reg even = scaled_add(square, g[2], g[0]) * scale;
    line.push_back(scaled_add(point * scale, g[1], even));
    line.push_back(scaled_add(-point * scale, g[1], even));
  }
  line.push_back(g[2]);
  return line;
}

Regs output_line(const Regs& v) {
  const Reg even_p = v[1] + v[2], odd_p = v[1] - v[2];
  if (v.size() == 4) return {v[0] + even_p, odd_p + v[3]};
  const Reg even_q = v[3] + v[4], odd_q = v[3] - v[4];
  return {v[0] + even_p + even_q, scaled_add(p, odd_p, odd_q * q),
          scaled_add(pp, even_p, even_q * qq),
          scaled_add(pp * p, odd_p, scaled_add(qq * q, odd_q, v[5]))};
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
  const Reg channels = integer_argument(0), point_stride = integer_argument(1);
  loop(0, channels, lanes, [&](const Reg& start) {
    // The last vector steps back over the one before it, so none needs a mask.
    const Reg channel = smaller(start, channels - lanes);
    const Pointer points = pointer_argument(kPoints, dtype) + channel;
    const Pointer image = pointer_argument(kImage, dtype) + channel;
    const auto point = [&](int i) { return points + point_stride * i; };
    const auto place = [&](int i) {
      return image + load(pointer_argument(kPlaces, DType::Int64) + i);
    };
    if (kind != Kind::Output) {
      return transform_square(
          kind == Kind::Input ? m + 2 : 3,
          [&](const Regs& x) { return kind == Kind::Input ? input_line(x) : filter_line(x, m); },
          [&](int i) { return load(place(i), lanes); },
          [&](int i, const Reg& value) { store(point(i), value); });
    }
    const Pointer biases = pointer_argument(kBias, dtype);
    const Reg bias = branch(
        address_of(biases) != 0, [&] { return Regs{load(biases + channel, lanes)}; },
        [&] { return Regs{constant(-0.0, dtype, lanes)}; })[0];
    Reg total;
    transform_square(
        m + 2, output_line, [&](int i) { return load(point(i), lanes); },
        [&](int i, const Reg& sum) {
          total = i == 0 ? sum : total + sum;
          store(place(i), sum + bias);
        });
    when(any(total - total != 0),
         [&] { store(pointer_argument(kNotFinite, DType::UInt8), constant(1, DType::UInt8)); });
  });
}

}  // namespace

WinogradTransform::WinogradTransform(Kind kind, int m)
    : side_(kind == Kind::Filter ? 3 : m + (kind == Kind::Input ? 2 : 0)),
      code_(code_for(format("winograd {} {}", static_cast<int>(kind), m),
                     [&] { generate(kind, m); })) {}

}  // namespace proa::cpu
