// Resampling: each pixel of a result reads a few taps along each spatial axis of an image.
//
// All values here have the axes [n, c, places..., taps...], with one place axis and one tap axis
// for each spatial axis, and have size 1 on those that they do not depend on.
#pragma once

#include "ops/nn/image.h"

namespace proa::ops {

/// What is read along one spatial axis.
struct Taps {
  Value index;
  /// Undefined for weights of 1.
  Value weight;
  /// False for a tap that counts as 0. Undefined if there is none such.
  Value inside;
};

/// Numbers the places or the taps of spatial axis `axis`.
Value place_numbers(const Image& image, int64_t axis, const Dim& count);
Value tap_numbers(const Image& image, int64_t axis, const Dim& count);
/// The tap axes.
Ints tap_axes(const Image& image);

/// The image, with the channels innermost in memory if there are enough to fill a vector: a gather
/// along space then loads whole vectors.
Value ready_to_gather(const Image& image);
/// The widened elements at the taps' indices.
Value gather_taps(const Image& image, const std::vector<Taps>& taps);
/// The weighted sum of a fixed number of taps, as [n, c, places...].
Value resampled(const Image& image, const std::vector<Taps>& taps);
/// The same, where each axis's taps depend only on the place along that axis.
Value resampled_by_axes(const Image& image, std::vector<Taps> taps);

/// Cuts each spatial axis into as many windows as `space` says, and averages each.
Value adaptive_average(const Image& image, const Shape& space);
/// The taps of those windows.
std::vector<Taps> adaptive_taps(const Image& image, const Shape& space);

}  // namespace proa::ops
