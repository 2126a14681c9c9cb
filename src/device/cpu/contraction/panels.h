// Cuts a result's columns into panels one tile wide, and packs a weight to match.
#pragma once

#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/weights.h"

namespace proa::cpu {

/// A packed weight has its panels one after another. A panel is a run of *steps*, each of which is
/// some whole vectors: [column, term], for a *bundle* of neighbouring terms, and then zeros. Where
/// the columns alone would leave lanes idle, a bundle has several terms.
class Panels {
 public:
  /// All but the last are as wide as a tile can be.
  static Panels uniform(DType dtype, int64_t columns, Encoding encoding = {});
  /// For a weight whose terms come in contiguous runs of `run`, and `depth` in all. The panels are
  /// nearly equal.
  static Panels packed(DType dtype, int64_t columns, int64_t run, int64_t depth,
                       Encoding encoding = {});

  DType dtype() const { return dtype_; }
  Encoding encoding() const { return encoding_; }
  /// The same panels, once a Widener has had them.
  Panels widened() const;
  int64_t count() const { return count_; }
  int bundle() const { return bundle_; }
  /// The room that the widest takes for each term.
  int64_t stride() const { return (narrow_ + (wide_count_ > 0 ? 1 : 0)) * unit_; }
  /// Each width that occurs, perhaps twice, and zeros.
  std::array<int64_t, 3> widths() const;

  /// With the zeros that end the last.
  Interval room(int64_t panel) const { return {start(panel), std::min(start(panel + 1), room_)}; }
  Interval columns(int64_t panel) const {
    return {start(panel), std::min(start(panel + 1), columns_)};
  }
  int64_t room() const { return room_; }

  /// The weight as [matrix, panel, step]. `terms` lists its axes along the sum, outermost first,
  /// and `columns` and `matrices` theirs; of each loop, only the count and `from` are read. With
  /// pairs, the last of `terms` counts those, but its `from` is one term's.
  Start pack(const Arrays& arrays, std::vector<Move::Loop> terms,
             const std::array<Move::Loop, 2>& columns, Move::Loop matrices = {1, 0, 0}) const;

 private:
  Panels(DType dtype, int64_t columns, int bundle, Encoding encoding);

  /// The wide ones are spread among the others, so that equal shares of panels are equal work.
  int64_t start(int64_t panel) const {
    return (panel * narrow_ + (wide_count_ == 0 ? 0 : panel * wide_count_ / count_)) * unit_;
  }

  DType dtype_;
  Encoding encoding_;
  int bundle_;
  /// `unit_` is the columns of one vector.
  int64_t columns_, unit_, room_;
  /// A panel has `narrow_` vectors, but for `wide_count_` that have one more.
  int64_t count_ = 1, narrow_, wide_count_ = 0;
};

}  // namespace proa::cpu
