// The transforms of Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).
#pragma once

#include "device/cpu/contraction/run_code.h"
#include "device/cpu/contraction/site.h"

namespace proa::cpu::winograd {

inline constexpr DType kDType = DType::Float32;
inline constexpr int64_t kSize = size_of(kDType), kTaps = 9;
/// The side of a tile of outputs.
inline constexpr int kTileSide = 4;
/// A tile's points are this many lines, each of this many.
inline constexpr int kSide = 6, kPoints = kSide * kSide;

/// Along each axis, a polynomial is evaluated at 0, p and -p. With its coefficients reversed, it is
/// then evaluated at p, -p and 0, which stands for 1 / p, -1 / p and infinity. This p rounds about
/// half as much as the usual points, and its powers are exact in float32.
inline constexpr double kPoint = 0.625;

/// Where a tile's points are: the elements from one line to the next, and along a line.
struct PointStrides {
  int64_t line, point;

  static PointStrides even(int64_t point) { return {kSide * point, point}; }
};

/// Moves `channels` channels, at least a vector of them, between a square of places in an image or
/// a filter and a tile's points.
class Transform {
 public:
  /// Input, Filter and OutputGrad go to the points. Output and FilterGrad, which are the adjoints
  /// of the last two, come from them and apply the site's epilogue.
  enum class Kind : uint8_t { Input, Filter, OutputGrad, Output, FilterGrad };

  /// Coming from the points, this place of the square is written after the others.
  static constexpr int kLastPlace = kTileSide + 1;

  struct Call {
    /// The channels of the square's places start at these offsets from `image`, row by row.
    const std::byte* image;
    const int64_t* places;
    const std::byte* points;
    PointStrides strides;
    int64_t channels;
    /// Coming from the points: set if a sum is so.
    bool* not_finite;
    /// An EpilogueTable, and the column of the result that the first channel is.
    const void* epilogue;
    int64_t column;
  };

  Transform(Kind kind, const Site& site);

  void run(const Call& call) const {
    run_code(code_, {call.image, call.places, call.points, call.not_finite, call.epilogue},
             {call.channels, call.strides.line, call.strides.point, call.column});
  }

 private:
  const Code& code_;
};

}  // namespace proa::cpu::winograd
