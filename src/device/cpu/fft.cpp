// The Fft call. Short rows go through the passes side by side, in vector lanes; longer ones one at
// a time; and a length with a large prime factor becomes a convolution of a better length.
// A transform along an outer axis takes neighbouring columns side by side.
#include <algorithm>
#include <bit>
#include <cstring>

#include "core/rounding.h"
#include "device/cpu/calls.h"
#include "device/cpu/fft_plan.h"
#include "device/cpu/scratch.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"
#include "device/shared_cache.h"

namespace proa::cpu {
namespace {

/// The numbers in one task: enough to hide the cost of handing it to another thread.
constexpr int64_t kTaskNumbers = 8192;

void call(const Code& code, std::initializer_list<std::byte*> pointers,
          std::initializer_list<int64_t> integers) {
  code.entry(pointers.begin(), integers.begin());
}

/// Calls body(begin, end) on `parts` pieces of [0, size), cut at whole vectors, in parallel.
template <class Body>
void for_pieces(int64_t size, int64_t parts, const Body& body) {
  constexpr int64_t kUnit = 8;
  if (parts <= 1 || size < 2 * kUnit) return body(0, size);
  const int64_t step = std::max<int64_t>(size / parts / kUnit, 1) * kUnit;
  const int64_t count = size / step;
  parallel_for(count, [&](int64_t i) { body(i * step, i + 1 < count ? (i + 1) * step : size); });
}

/// Room for the passes to alternate between.
class TwoRows {
 public:
  explicit TwoRows(int64_t bytes) : stride_((bytes + 63) / 64 * 64), scratch_(2 * stride_) {}
  std::byte* operator[](size_t turn) const { return scratch_.data() + turn % 2 * stride_; }

 private:
  int64_t stride_;
  Scratch scratch_;
};

/// Copies `count` runs of `bytes`. They are short, so whole cache lines go without a call.
void copy_runs(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch,
               int64_t count, int64_t bytes) {
  constexpr int64_t kLine = 64, kNumber = 8;
  for (; count > 0; --count, to += to_pitch, from += from_pitch) {
    int64_t at = 0;
    for (; at + kLine <= bytes; at += kLine) std::memcpy(to + at, from + at, kLine);
    for (; at < bytes; at += kNumber) std::memcpy(to + at, from + at, kNumber);
  }
}

/// A way to transform rows of one length.
class Transform {
 public:
  Transform(int64_t length, DType dtype)
      : length_(length), row_bytes_(length * size_of(complex_of(dtype))) {}
  virtual ~Transform() = default;
  /// If `threaded`, each pass over a row is shared among the threads.
  virtual void run(std::byte* from, std::byte* to, int64_t rows, bool threaded) const = 0;
  /// The same for `count` neighbouring columns of a matrix whose rows are `pitch` bytes apart.
  virtual void run_columns(std::byte* from, std::byte* to, int64_t count, int64_t pitch) const {
    const int64_t number = row_bytes_ / length_;
    const TwoRows work(row_bytes_);
    for (int64_t column = 0; column < count; ++column) {
      copy_runs(work[0], number, from + column * number, pitch, length_, number);
      run(work[0], work[1], 1, false);
      copy_runs(to + column * number, pitch, work[1], number, length_, number);
    }
  }
  virtual int64_t table_bytes() const = 0;

 protected:
  int64_t parts(bool threaded) const { return threaded ? length_ / kTaskNumbers : 1; }

  int64_t length_;
  int64_t row_bytes_;
};

class RowByRow final : public Transform {
 public:
  RowByRow(int64_t length, DType dtype, bool inverse)
      : Transform(length, dtype), stages_(plan_stages(length, dtype, inverse, false)) {}

  void run(std::byte* from, std::byte* to, int64_t rows, bool threaded) const override {
    const bool cached = 4 * row_bytes_ <= target().l2_bytes;
    const TwoRows work(row_bytes_);
    for (int64_t row = 0; row < rows; ++row, from += row_bytes_, to += row_bytes_) {
      std::byte* source = from;
      for (size_t i = 0; i < stages_.size(); ++i) {
        const size_t left = stages_.size() - 1 - i;
        std::byte* target = left == 0 || (!cached && left % 2 == 0) ? to : work[cached ? i : 0];
        // Passes that stay in the cache fetch what the later ones will need from memory.
        std::byte* ahead = !cached || i > 1 ? source : i == 0 ? to : from + row_bytes_;
        run_stage(stages_[i], source, target, ahead, threaded);
        source = target;
      }
    }
  }

  /// Transforms work[turn], and says on which turn the result is.
  size_t run_between(const TwoRows& work, size_t turn, bool threaded) const {
    for (const FftStage& stage : stages_) {
      run_stage(stage, work[turn], work[turn + 1], work[turn], threaded);
      ++turn;
    }
    return turn;
  }

  int64_t table_bytes() const override { return row_bytes_; }

 private:
  void run_stage(const FftStage& stage, std::byte* from, std::byte* to, std::byte* ahead,
                 bool threaded) const {
    const bool by_group = stage.groups > stage.run;
    for_pieces(by_group ? stage.groups : stage.run, parts(threaded),
               [&](int64_t begin, int64_t end) {
                 call(stage.code, {from, to, stage.twiddles.data(), ahead},
                      {stage.groups, stage.run, by_group ? begin : 0, by_group ? end : stage.groups,
                       by_group ? 0 : begin, by_group ? stage.run : end});
               });
  }

  std::vector<FftStage> stages_;
};

class SideBySide final : public Transform {
 public:
  SideBySide(int64_t length, DType dtype, bool inverse)
      : Transform(length, dtype),
        lanes_(complex_lanes(dtype)),
        stages_(plan_stages(length, dtype, inverse, true)) {
    const int square = std::min(lanes_, static_cast<int>(std::bit_floor<uint64_t>(length)));
    to_columns_ = transpose_kernel(true, square, dtype);
    to_rows_ = transpose_kernel(false, square, dtype);
  }

  void run(std::byte* from, std::byte* to, int64_t rows, bool /*threaded*/) const override {
    const int64_t block = std::max<int64_t>(kBlockBytes / row_bytes_ / lanes_, 1) * lanes_;
    const TwoRows work(block * row_bytes_);
    for (int64_t row = 0; row < rows; row += block) {
      const int64_t count = std::min(block, rows - row);
      const int64_t width = round_up(count, lanes_);
      std::byte* input = from + row * row_bytes_;
      std::byte* output = to + row * row_bytes_;
      call(to_columns_, {input, work[0]}, {count, length_, width});
      call(to_rows_, {run_stages(work, width, output, input + block * row_bytes_), output},
           {count, length_, width});
    }
  }

  void run_columns(std::byte* from, std::byte* to, int64_t count, int64_t pitch) const override {
    const int64_t number = row_bytes_ / length_, width = round_up(count, lanes_);
    const TwoRows work(width * row_bytes_);
    if (width > count) std::memset(work[0], 0, width * row_bytes_);
    copy_runs(work[0], width * number, from, pitch, length_, count * number);
    copy_runs(to, pitch, run_stages(work, width, work[1], work[1]), width * number, length_,
              count * number);
  }

  int64_t table_bytes() const override { return row_bytes_; }

 private:
  static constexpr int64_t kBlockBytes = 4096;

  /// Transforms the columns of work[0], and says where the result is. The first pass prefetches
  /// from `soon`, and the others from `later`.
  std::byte* run_stages(const TwoRows& work, int64_t width, std::byte* soon,
                        std::byte* later) const {
    size_t turn = 0;
    for (const FftStage& stage : stages_) {
      const int64_t run = stage.run * width;
      call(stage.code,
           {work[turn], work[turn + 1], stage.twiddles.data(), turn == 0 ? soon : later},
           {stage.groups, run, 0, stage.groups, 0, run});
      ++turn;
    }
    return work[turn];
  }

  int lanes_;
  std::vector<FftStage> stages_;
  Code to_columns_, to_rows_;
};

/// Since jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a product with a chirp, a convolution
/// with its conjugate, and another product. The convolution's inverse transform is the forward one
/// between two conjugations.
class Bluestein final : public Transform {
 public:
  Bluestein(int64_t length, DType dtype, bool inverse)
      : Transform(length, dtype),
        padded_(padded_length(length)),
        padded_bytes_(row_bytes_ / length * padded_),
        forward_(padded_, dtype, false),
        chirp_(length, dtype),
        filter_(padded_, dtype),
        product_(product_kernel(false, complex_lanes(dtype), dtype)),
        conjugate_product_(product_kernel(true, complex_lanes(dtype), dtype)) {
    const RootsOfUnity roots(2 * length, inverse);
    // The filter is symmetric, so the conjugate of its transform is the transform of its conjugate.
    ComplexTable taps(padded_, dtype);
    std::memset(taps.data(), 0, padded_bytes_);
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
      chirp_.set(i, roots[square]);
      const std::complex<double> tap = roots[square] / static_cast<double>(padded_);
      taps.set(i, tap);
      taps.set((padded_ - i) % padded_, tap);
    }
    forward_.run(taps.data(), filter_.data(), 1, true);
  }

  void run(std::byte* from, std::byte* to, int64_t rows, bool threaded) const override {
    const auto multiply = [&](const Code& code, std::byte* source, std::byte* target,
                              const ComplexTable& factors, int64_t count) {
      for_pieces(count, parts(threaded), [&](int64_t begin, int64_t end) {
        call(code, {source, target, factors.data()}, {begin, end});
      });
    };
    const TwoRows work(padded_bytes_);
    for (int64_t row = 0; row < rows; ++row, from += row_bytes_, to += row_bytes_) {
      multiply(product_, from, work[0], chirp_, length_);
      std::memset(work[0] + row_bytes_, 0, padded_bytes_ - row_bytes_);
      size_t turn = forward_.run_between(work, 0, threaded);
      multiply(conjugate_product_, work[turn], work[turn + 1], filter_, padded_);
      turn = forward_.run_between(work, turn + 1, threaded);
      multiply(conjugate_product_, work[turn], to, chirp_, length_);
    }
  }

  int64_t table_bytes() const override {
    return forward_.table_bytes() + chirp_.bytes() + filter_.bytes();
  }

 private:
  /// 4, 5, 6 or 7 times a power of two, with room for the convolution not to wrap around.
  static int64_t padded_length(int64_t length) {
    const int64_t least = 2 * length - 1;
    const auto unit = static_cast<int64_t>(std::bit_floor<uint64_t>(least) / 4);
    return round_up(least, unit);
  }

  int64_t padded_;
  int64_t padded_bytes_;
  RowByRow forward_;
  ComplexTable chirp_, filter_;
  Code product_, conjugate_product_;
};

std::shared_ptr<const Transform> transform_for(int64_t length, DType dtype, bool inverse,
                                               bool is_wide) {
  using Transforms = SharedCache<std::shared_ptr<const Transform>, 128 << 20>;
  // What a transform holds besides its tables.
  constexpr int64_t kOverheadBytes = 16 << 10;
  const std::string key = to_text(length) + (dtype == DType::Float32 ? 's' : 'd') +
                          (inverse ? '+' : '-') + (is_wide ? 'w' : 'n');
  if (auto known = Transforms::find(key)) return *std::move(known);
  std::shared_ptr<const Transform> transform;
  if (!has_stages(length)) {
    transform = std::make_shared<Bluestein>(length, dtype, inverse);
  } else if (length < 64 || is_wide) {
    transform = std::make_shared<SideBySide>(length, dtype, inverse);
  } else {
    transform = std::make_shared<RowByRow>(length, dtype, inverse);
  }
  Transforms::insert(key, transform, transform->table_bytes() + kOverheadBytes);
  return transform;
}

class FftLaunch final : public Launch {
 public:
  FftLaunch(bool inverse, const BoundView& input, const BoundView& output)
      : input_(input),
        output_(output),
        length_(input.shape[input.shape.size() - 2]),
        inverse_(inverse) {
    for (size_t axis = 0; axis + 2 < input.shape.size(); ++axis) rows_ *= input.shape[axis];
    if (length_ > 1) columns_ = input.strides[input.shape.size() - 2] / 2;
  }

  void run(std::byte* const* buffers) const override {
    // Callers keep many launches, so one that held its tables would escape the cache's limit.
    const bool is_wide = 2 * columns_ >= complex_lanes(input_.dtype) && length_ <= kTaskNumbers;
    const auto transform = transform_for(length_, input_.dtype, inverse_, is_wide);
    std::byte* from = input_.data(buffers);
    std::byte* to = output_.data(buffers);
    if (columns_ > 1) return run_in_columns(*transform, from, to, is_wide);
    if (length_ >= 8 * kTaskNumbers && rows_ < 4 * thread_count()) {
      return transform->run(from, to, rows_, thread_count() > 1);
    }
    const int64_t row_bytes = length_ * size_of(complex_of(input_.dtype));
    const int64_t tasks = std::clamp<int64_t>(rows_ * length_ / kTaskNumbers, 1,
                                              std::min<int64_t>(rows_, 16 * thread_count()));
    parallel_for(tasks, [&](int64_t task) {
      const int64_t begin = rows_ * task / tasks;
      transform->run(from + begin * row_bytes, to + begin * row_bytes,
                     rows_ * (task + 1) / tasks - begin, false);
    });
  }

  int64_t work() const override {
    return 4 * rows_ * length_ * static_cast<int64_t>(std::bit_width<uint64_t>(length_));
  }

 private:
  void run_in_columns(const Transform& transform, std::byte* from, std::byte* to,
                      bool is_wide) const {
    // The passes' two copies of a block about fill the first cache.
    constexpr int64_t kBlockBytes = 16384;
    const int64_t number = size_of(complex_of(input_.dtype));
    const int64_t width = round_up(divide_up(kBlockBytes, length_ * number),
                                   is_wide ? complex_lanes(input_.dtype) : 1);
    const int64_t across = divide_up(columns_, width), blocks = rows_ / columns_ * across;
    const int64_t tasks = std::clamp<int64_t>(rows_ * length_ / kTaskNumbers, 1,
                                              std::min<int64_t>(blocks, 16 * thread_count()));
    parallel_for(tasks, [&](int64_t task) {
      for (int64_t block = blocks * task / tasks; block < blocks * (task + 1) / tasks; ++block) {
        const int64_t column = block % across * width;
        const int64_t start = (block / across * length_ * columns_ + column) * number;
        transform.run_columns(from + start, to + start, std::min(width, columns_ - column),
                              columns_ * number);
      }
    });
  }

  BoundView input_, output_;
  int64_t length_;
  /// How many transforms there are, and how many of them lie side by side in memory.
  int64_t rows_ = 1, columns_ = 1;
  bool inverse_;
};

}  // namespace

std::unique_ptr<Launch> bind(const Fft& fft, Operands operands, const BoundView& result) {
  return std::make_unique<FftLaunch>(fft.inverse, operands[0], result);
}

}  // namespace proa::cpu
