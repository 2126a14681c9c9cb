// How a Fourier transform of one length is cut into passes, and the tables that they read.
#pragma once

#include <complex>
#include <memory>
#include <vector>

#include "device/cpu/fft_kernels.h"

namespace proa::cpu {

/// The powers of exp(-2 pi i / order), or of its inverse, each right to about the last bit.
class RootsOfUnity {
 public:
  RootsOfUnity(int64_t order, bool inverse);
  /// The exponent is less than the order.
  std::complex<double> operator[](int64_t exponent) const;

 private:
  int fine_bits_;
  std::vector<std::complex<double>> coarse_, fine_less_one_;
};

/// Complex numbers in the precision of a dtype, aligned for any vector.
class ComplexTable {
 public:
  ComplexTable(int64_t count, DType dtype);
  void set(int64_t index, std::complex<double> number);
  std::byte* data() const { return data_.get(); }
  int64_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };

  DType dtype_;
  int64_t bytes_;
  std::unique_ptr<std::byte, Free> data_;
};

struct FftStage {
  FftPass pass;
  int64_t groups;
  int64_t run;
  Code code;
  ComplexTable twiddles;
};

/// How many complex numbers fill a vector.
int complex_lanes(DType dtype);

/// Whether every prime factor of the length is small enough to be a radix.
bool has_stages(int64_t length);

/// The stages that transform one row, or, `in_columns`, any number of whole vectors' worth of rows
/// held as columns. In that case each run is to be multiplied by the number of rows.
std::vector<FftStage> plan_stages(int64_t length, DType dtype, bool inverse, bool in_columns);

}  // namespace proa::cpu
