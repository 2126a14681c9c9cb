#include "ops/nn/image.h"

#include <algorithm>
#include <numeric>

#include "ops/check.h"

namespace proa::ops {
namespace {

/// Appends the integers in `item`, which may hold lists to the given `depth`.
bool read_integers(const Attribute& item, int depth, Dims& integers) {
  if (const auto* list = std::get_if<Attribute::List>(&item.content)) {
    return depth > 0 && std::ranges::all_of(*list, [&](const Attribute& inner) {
             return read_integers(inner, depth - 1, integers);
           });
  }
  const auto* number = std::get_if<Scalar>(&item.content);
  if (!number || number->imag() != 0) return false;
  if (number->real() != static_cast<double>(number->integer())) return false;
  integers.emplace_back(number->integer());
  return true;
}

Margins same_margins(const Shape& space, const Dims& kernel, const Ints& strides) {
  Margins margins;
  for (size_t i = 0; i < space.size(); ++i) {
    const Dim covered = (ceil_div(space[i], strides[i]) - 1) * strides[i] + kernel[i];
    const Dim total = max(covered - space[i], 0);
    margins.before.push_back(total / 2);
    margins.after.push_back(total - total / 2);
  }
  return margins;
}

}  // namespace

bool has_channels_last(const std::string& data_format) {
  return checked_choice("data_format", upper_case(data_format),
                        {"NC", "NCL", "NCW", "NCHW", "NCDHW", "NLC", "NWC", "NHWC", "NDHWC"}) >= 5;
}

std::string saved_format(const std::string& data_format, int64_t spatial_rank) {
  const std::string space = std::string("DHW").substr(3 - std::clamp<int64_t>(spatial_rank, 0, 3));
  const bool last = upper_case(data_format) != "ANYLAYOUT" && has_channels_last(data_format);
  return last && !space.empty() ? "N" + space + "C" : "NC" + space;
}

Image::Image(const Value& x, const std::string& data_format)
    : channels_last_(has_channels_last(data_format)) {
  require(x.rank() >= 2, "x must have at least 2 axes, got shape {}", x.shape());
  value_ = channels_last_ ? prim::move_axis(x, x.rank() - 1, 1) : x;
}

Image::Image(const Value& x, const std::string& data_format, int64_t spatial_rank)
    : Image(x, data_format) {
  check_rank("x", x, spatial_rank + 2);
  require(std::ssize(data_format) == x.rank(), "data_format '{}' does not fit x, of shape {}",
          data_format, x.shape());
}

Value Image::restored(const Value& result) const {
  const Value out = prim::cast(result, value_.dtype());
  return channels_last_ ? prim::move_axis(out, 1, out.rank() - 1) : out;
}

Value Image::per_channel(std::string_view name, const Value& values, const Dim& count) const {
  check_float(name, values);
  require(values.numel() == count, "{} must hold one value for each of {} channels, got shape {}",
          name, count, values.shape());
  Shape shape(value_.rank(), 1);
  shape[1] = count;
  return prim::cast(prim::reshape(values, shape), wide_of(value_.dtype()));
}

Ints axis_range(int64_t first, int64_t end) {
  Ints axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value positions_along(int64_t rank, int64_t axis, const Dim& count) {
  return prim::positions(Shape(rank, count), axis);
}

std::string upper_case(std::string word) {
  for (char& letter : word) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return word;
}

bool is_word(const Attribute& padding, std::string_view word) {
  const auto* given = std::get_if<std::string>(&padding.content);
  return given && upper_case(*given) == word;
}

Margins checked_padding(const Attribute& padding, const Image& image, const Dims& kernel,
                        const Ints& strides) {
  const int64_t rank = image.spatial_rank();
  if (is_word(padding, "VALID")) return {Dims(rank, 0), Dims(rank, 0)};
  if (is_word(padding, "SAME")) return same_margins(image.space(), kernel, strides);

  Dims amounts;
  require(read_integers(padding, 2, amounts), "padding must be 'SAME', 'VALID' or integers, got {}",
          padding);
  for (const Dim& amount : amounts) {
    require(amount >= 0, "padding must not be negative, got {}", padding);
  }
  if (amounts.size() == 1) amounts = Dims(rank, amounts[0]);
  if (std::ssize(amounts) == rank) return {amounts, amounts};
  if (std::ssize(amounts) == 2 * (rank + 2)) {
    for (const bool from_end : {false, image.channels_last()}) {
      const auto pair = from_end ? amounts.end() - 2 : amounts.begin();
      require(pair[0].is(0) && pair[1].is(0),
              "padding must be 0 on the batch and channel axes, got {}", padding);
      amounts.erase(pair, pair + 2);
    }
  }
  require(std::ssize(amounts) == 2 * rank,
          "padding must hold one or two numbers for each of {} spatial axes, got {}", rank,
          padding);
  Margins margins;
  for (int64_t i = 0; i < rank; ++i) {
    margins.before.push_back(amounts[2 * i]);
    margins.after.push_back(amounts[2 * i + 1]);
  }
  return margins;
}

Attribute saved_padding(const Attribute& paddings, const std::string& algorithm) {
  if (checked_choice("padding_algorithm", algorithm, {"EXPLICIT", "SAME", "VALID"}) == 0)
    return paddings;
  return algorithm == "SAME" ? Attribute{algorithm} : Attribute{Scalar(0)};
}

Dim window_count(const Dim& slack, int64_t stride) {
  if (guard(slack >= 0)) return slack / stride + 1;
  require(-slack < Dim(stride) * 2, "the kernel is longer by {} than the padded input", -slack);
  return guard(-slack < stride) ? 1 : 0;
}

}  // namespace proa::ops
