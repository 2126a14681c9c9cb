// The arguments that ops on images share: data formats, per-axis numbers and paddings.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

/// Whether `data_format` ("NCHW", "NLC" and so on, whatever its rank) has the channels last.
bool has_channels_last(const std::string& data_format);

/// The name of a saved op's format with `spatial_rank` axes of space. Files say only where the
/// channels are, and "AnyLayout" for channels that come first.
std::string saved_format(const std::string& data_format, int64_t spatial_rank);

/// A batch seen as [n, c, space...], whichever format the caller has it in.
class Image {
 public:
  /// `x` has two axes or more, and `data_format` says only where its channels are.
  Image(const Value& x, const std::string& data_format);
  /// Both `x` and `data_format` have `spatial_rank` axes of space.
  Image(const Value& x, const std::string& data_format, int64_t spatial_rank);

  const Value& value() const { return value_; }
  bool channels_last() const { return channels_last_; }
  const Dim& channels() const { return value_.dim(1); }
  Shape space() const { return {value_.shape().begin() + 2, value_.shape().end()}; }
  int64_t spatial_rank() const { return value_.rank() - 2; }

  /// A result of the form [n, c, space...], in the caller's format and dtype.
  Value restored(const Value& result) const;
  /// `values`, one for each of `count` channels, widened and shaped to broadcast over the image.
  Value per_channel(std::string_view name, const Value& values, const Dim& count) const;

 private:
  bool channels_last_;
  Value value_;
};

/// first, first + 1, ... up to but excluding `end`.
Ints axis_range(int64_t first, int64_t end);
/// 0 to count - 1 along `axis` of `rank` axes, the others of size 1.
Value positions_along(int64_t rank, int64_t axis, const Dim& count);
std::string upper_case(std::string word);

/// One number for each of `count` axes, given that many or a single one.
template <class T>
std::vector<T> per_axis(std::string_view name, const std::vector<T>& given, int64_t count) {
  if (given.size() == 1) return std::vector<T>(count, given[0]);
  require(std::ssize(given) == count, "{} must hold 1 or {} numbers, got {}", name, count, given);
  return given;
}
/// The same, where each is at least `least`.
template <class T>
std::vector<T> per_axis(std::string_view name, const std::vector<T>& given, int64_t count,
                        int64_t least) {
  for (const T& item : given) {
    require(item >= least, "{} must be at least {}, got {}", name, least, given);
  }
  return per_axis(name, given, count);
}

/// How much is added at the two ends of each spatial axis.
struct Margins {
  Dims before, after;
};

/// Whether `padding` is `word`, in any case.
bool is_word(const Attribute& padding, std::string_view word);

/// Reads "SAME", "VALID", one number, one or two numbers for each spatial axis, or a pair for every
/// axis of the image. "SAME" leaves ceil(size / stride) places for the kernel.
Margins checked_padding(const Attribute& padding, const Image& image, const Dims& kernel,
                        const Ints& strides);

/// What `checked_padding` takes, from a saved op's two attributes.
Attribute saved_padding(const Attribute& paddings, const std::string& algorithm);

/// The number of places for a window that is `slack` shorter than its padded axis. Paddle rounds
/// towards zero, so a window that is too long by less than a stride still has one place.
Dim window_count(const Dim& slack, int64_t stride);

}  // namespace proa::ops
