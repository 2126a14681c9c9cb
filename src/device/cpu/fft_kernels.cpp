#include "device/cpu/fft_kernels.h"

#include <cmath>
#include <numbers>

#include "core/text.h"
#include "device/cpu/builder.h"

namespace proa::cpu {
namespace {

/// Lane i of the result is lane pick(i) of `a` followed by `b`.
Reg picked(const Reg& a, const Reg& b, const std::function<int(int)>& pick) {
  std::vector<int> picks(a.lanes());
  for (int i = 0; i < a.lanes(); ++i) picks[i] = pick(i);
  return shuffled(a, b, picks);
}

Reg swapped(const Reg& x) {
  return picked(x, {}, [](int i) { return i ^ 1; });
}

/// A constant like `x`, with the same two parts in every number.
Reg parts(const Reg& x, double real, double imag) {
  std::vector<Scalar> numbers(x.lanes());
  for (int i = 0; i < x.lanes(); ++i) numbers[i] = i % 2 == 0 ? real : imag;
  return constants(numbers, x.dtype());
}

Reg product(const Reg& x, const Reg& real, const Reg& imag) {
  const Reg cross = swapped(x) * imag;
  // On x86 this is one instruction.
  return picked(fma(x, real, -cross), fma(x, real, cross),
                [&](int i) { return i % 2 * x.lanes() + i; });
}

Reg product(const Reg& x, const Reg& y) {
  return product(x, picked(y, {}, [](int i) { return i & ~1; }),
                 picked(y, {}, [](int i) { return i | 1; }));
}

/// Writes transforms of a few registers, with all their roots of unity as constants.
class Butterfly {
 public:
  explicit Butterfly(bool inverse) : sign_(inverse ? 1 : -1) {}

  Regs operator()(const Regs& x) const {
    const auto size = static_cast<int>(x.size());
    if (size == 2) return {x[0] + x[1], x[0] - x[1]};
    if (size == 4) return of_four(x);
    for (const int factor : {4, 2, 3, 5}) {
      if (size % factor == 0 && size > factor) return of_composite(x, factor);
    }
    return of_odd_prime(x);
  }

 private:
  double angle(int step, int size) const { return sign_ * 2 * std::numbers::pi * step / size; }

  /// a + ib and a - ib.
  static std::pair<Reg, Reg> turned_sums(const Reg& a, const Reg& b, double sign) {
    const Reg signs = parts(a, -sign, sign);
    const Reg crossed = swapped(b);
    return {fma(crossed, signs, a), fma(-crossed, signs, a)};
  }

  Reg rotated(const Reg& x, int step, int size) const {
    if (step == 0) return x;
    const double sine = std::sin(angle(step, size));
    const Reg cross = swapped(x) * parts(x, -sine, sine);
    return 4 * step == size ? cross : fma(x, std::cos(angle(step, size)), cross);
  }

  Regs of_four(const Regs& x) const {
    const Reg evens = x[0] + x[2];
    const Reg odds = x[1] + x[3];
    const auto [second, fourth] = turned_sums(x[0] - x[2], x[1] - x[3], sign_);
    return {evens + odds, second, evens - odds, fourth};
  }

  Regs of_composite(const Regs& x, int factor) const {
    const auto size = static_cast<int>(x.size());
    const int rest = size / factor;
    std::vector<Regs> rows(factor);
    for (int j = 0; j < rest; ++j) {
      Regs column;
      for (int q = 0; q < factor; ++q) column.push_back(x[q * rest + j]);
      column = (*this)(column);
      for (int p = 0; p < factor; ++p) rows[p].push_back(rotated(column[p], j * p, size));
    }
    Regs result(size);
    for (int p = 0; p < factor; ++p) {
      const Regs row = (*this)(rows[p]);
      for (int j = 0; j < rest; ++j) result[j * factor + p] = row[j];
    }
    return result;
  }

  /// Inputs q and size - q meet conjugate roots, and so do outputs, which quarters the products.
  Regs of_odd_prime(const Regs& x) const {
    const auto size = static_cast<int>(x.size());
    Regs result(size, x[0]);
    Regs sums(size), differences(size);
    for (int q = 1; 2 * q < size; ++q) {
      sums[q] = x[q] + x[size - q];
      differences[q] = x[q] - x[size - q];
      result[0] = result[0] + sums[q];
    }
    for (int p = 1; 2 * p < size; ++p) {
      Reg even = x[0];
      Reg odd;
      for (int q = 1; 2 * q < size; ++q) {
        const int step = p * q % size;
        const double theta = angle(2 * step < size ? step : step - size, size);
        even = fma(sums[q], std::cos(theta), even);
        odd = q == 1 ? differences[q] * std::sin(theta) : fma(differences[q], std::sin(theta), odd);
      }
      std::tie(result[p], result[size - p]) = turned_sums(even, odd, 1);
    }
    return result;
  }

  double sign_;
};

/// An array of complex numbers that the kernel is given.
class Numbers {
 public:
  Numbers(int slot, DType dtype) : parts_(pointer_argument(slot, dtype)) {}
  Pointer operator+(const Reg& index) const { return parts_ + index * 2; }

 private:
  Pointer parts_;
};

/// Calls body(i) for vectors that cover [begin, end).
void cover(const Reg& begin, const Reg& end, int lanes,
           const std::function<void(const Reg&)>& body) {
  const Reg last = end - lanes;
  loop(begin, end, lanes, [&](const Reg& i) { body(smaller(i, last)); });
}

/// The offsets of blocks of `lanes` that cover a constant size.
std::vector<int> block_starts(int size, int lanes) {
  std::vector<int> starts;
  for (int i = 0; i < size; i += lanes) starts.push_back(std::min(i, size - lanes));
  return starts;
}

void write_pass(const FftPass& pass, DType dtype, bool inverse) {
  const int radix = pass.radix;
  const int lanes = pass.lanes;
  const Numbers from(0, dtype), to(1, dtype), twiddles(2, dtype), ahead(3, dtype);
  const Reg groups = pass.kind == FftPass::Kind::Last ? 1 : integer_argument(0);
  const Reg run = pass.kind == FftPass::Kind::First ? 1 : integer_argument(1);
  const Reg input_stride = groups * run * 2;
  const Reg output_stride = run * 2;

  const auto transform_at = [&](const Reg& index) {
    const Pointer wanted = ahead + index * radix;
    for (int64_t i = 0; i < 2 * lanes * radix; i += 64 / size_of(dtype)) prefetch(wanted + i);
    Regs x;
    for (int q = 0; q < radix; ++q) x.push_back(load(from + index + input_stride * q, 2 * lanes));
    return Butterfly(inverse)(x);
  };

  if (pass.kind == FftPass::Kind::First) {
    return cover(integer_argument(2), integer_argument(3), lanes, [&](const Reg& j) {
      Regs y = transform_at(j);
      for (int p = 1; p < radix; ++p) {
        y[p] = product(y[p], load(twiddles + j + input_stride * (p - 1), 2 * lanes));
      }
      for (const int p : block_starts(radix, lanes)) {
        const Regs block = transposed({y.begin() + p, y.begin() + p + lanes});
        for (int i = 0; i < lanes; ++i) store(to + j * radix + 2 * (i * radix + p), block[i]);
      }
    });
  }
  const auto group = [&](const Reg& j) {
    cover(integer_argument(4), integer_argument(5), lanes, [&](const Reg& k) {
      Regs y = transform_at(j * run + k);
      for (int p = 0; p < radix; ++p) {
        if (p > 0 && pass.kind == FftPass::Kind::Middle) {
          const Pointer twiddle = twiddles + j * (radix - 1) + 2 * (p - 1);
          y[p] = product(y[p], load(twiddle), load(twiddle + 1));
        }
        store(to + (j * radix * run + k) + output_stride * p, y[p]);
      }
    });
  };
  if (pass.kind == FftPass::Kind::Last) return group(0);
  loop(integer_argument(2), integer_argument(3), 1, group);
}

void write_transpose(bool to_columns, int lanes, DType dtype) {
  const Numbers rows(to_columns ? 0 : 1, dtype), columns(to_columns ? 1 : 0, dtype);
  const Reg last_row = integer_argument(0) - 1;
  const Reg length = integer_argument(1);
  const Reg width = integer_argument(2);
  loop(0, width, lanes, [&](const Reg& row) {
    std::vector<Pointer> starts;
    for (int i = 0; i < lanes; ++i) starts.push_back(rows + smaller(row + i, last_row) * length);
    cover(0, length, lanes, [&](const Reg& column) {
      const auto address = [&](bool in_rows, int i) {
        return in_rows ? starts[i] + column * 2
                       : columns + (column * width + row) + width * (2 * i);
      };
      Regs block;
      for (int i = 0; i < lanes; ++i) block.push_back(load(address(to_columns, i), 2 * lanes));
      block = transposed(block);
      for (int i = 0; i < lanes; ++i) store(address(!to_columns, i), block[i]);
    });
  });
}

void write_product(bool conjugate, int lanes, DType dtype) {
  const Numbers from(0, dtype), to(1, dtype), factors(2, dtype);
  cover(integer_argument(0), integer_argument(1), lanes, [&](const Reg& i) {
    const Reg x = load(from + i, 2 * lanes);
    store(to + i, product(conjugate ? x * parts(x, 1, -1) : x, load(factors + i, 2 * lanes)));
  });
}

}  // namespace

Code pass_kernel(const FftPass& pass, DType dtype, bool inverse) {
  return code_for(format("fft pass kind={} radix={} lanes={} inverse={} {}",
                         static_cast<int>(pass.kind), pass.radix, pass.lanes, inverse, dtype),
                  [&] { write_pass(pass, dtype, inverse); });
}

Code transpose_kernel(bool to_columns, int lanes, DType dtype) {
  return code_for(format("fft transpose to_columns={} lanes={} {}", to_columns, lanes, dtype),
                  [&] { write_transpose(to_columns, lanes, dtype); });
}

Code product_kernel(bool conjugate, int lanes, DType dtype) {
  return code_for(format("fft product conjugate={} lanes={} {}", conjugate, lanes, dtype),
                  [&] { write_product(conjugate, lanes, dtype); });
}

}  // namespace proa::cpu
