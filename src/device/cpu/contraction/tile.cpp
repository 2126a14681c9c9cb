// Picks the tile kernels for some panels, and shares each call's rows between them.
#include "device/cpu/contraction/tile.h"

#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

/// A longer epilogue gains too little in registers to repay the code for a whole tile.
constexpr int kMostFusedInstructions = 400;
/// Shorter runs of rows leave too many over for a flat kernel.
constexpr int64_t kLeastFlatRun = 32;
/// A lower tile waits for its loads, or for its own sums.
constexpr int64_t kLeastBusyRows = 3;

int64_t end_of_run(const TileCall& call, int64_t row) {
  return row +
         std::min(call.run_length - (call.run_start + row) % call.run_length, call.row_count - row);
}

/// Of the first rows in the result.
int64_t spacing(const Offsets* rows, int64_t count) {
  return count > 1 ? rows[1].other - rows[0].other : 0;
}

}  // namespace

Tiles::Tiles(const Site* site, const Panels& panels, Lanes along, bool are_long)
    : panels_(panels), along_(along) {
  const DType dtype = panels.dtype();
  const int64_t lanes = contraction_lanes(dtype);
  if (site && !site->epilogue().empty()) pass_.emplace(*site, dtype);
  auto next = variants_.begin();
  for (const int64_t width : panels.widths()) {
    if (std::ranges::count(variants_, width, &Variant::width) > 0 || width == 0) continue;
    const TileKernel kernel(dtype, along, width, panels.bundle(), panels.encoding());
    Variant& variant = *next++;
    variant = {width, kernel.height(), kernel.errand_bytes() / size_of(dtype), kernel.is_flat,
               kernel.plain(site)};
    if (!pass_) continue;
    const int64_t vectors = kernel.is_flat ? divide_up(variant.height * width, lanes)
                                           : variant.height * divide_up(width, lanes);
    const bool is_cheap = vectors * instruction_count(site->epilogue()) <= kMostFusedInstructions;
    if (is_cheap && !are_long && !site->columns_vary()) variant.fused = kernel.fused(*site);
    const bool idles_lanes = panels.count() == 1 && width < 2 * lanes && width % lanes != 0;
    if (kernel.is_flat || (idles_lanes && !is_cheap))
      joined_rows_ = std::max<int64_t>(lanes, TileKernel::kMostRows);
  }
  if (site && site->columns_vary() && along == Lanes::Columns) {
    site->kept({panels.encoding().number()}, [&] {
      const int64_t widest = TileKernel::most_vectors() * contraction_lanes(dtype);
      for (int64_t width = 1; width <= widest; ++width) {
        TileKernel(dtype, along, width, 1, panels.encoding()).plain(site);
      }
      return true;
    });
  }
}

int64_t Tiles::rows_per_pass(int64_t terms) const {
  // Short sums go at the speed of their stores, which is highest along a few whole rows.
  if (terms <= 16 && panel_count() > 2 && along_ == Lanes::Columns) return kTileHeight;
  // Every height divides this.
  return 120;
}

void Tiles::run(int64_t panel, const TileCall& call) const {
  const Interval columns = panels_.columns(panel);
  const Variant& variant = *std::ranges::find(variants_, columns.size(), &Variant::width);
  const bool may_fuse = call.epilogue && variant.fused.entry && !call.accumulate;
  if (!may_fuse || !variant.is_flat) return multiply(call, columns, variant, may_fuse);
  if (call.run_length < kLeastFlatRun) return multiply(call, columns, variant, false);
  for (int64_t first = 0, end; first < call.row_count; first = end) {
    end = end_of_run(call, first);
    TileCall part = call;
    part.rows += first, part.row_count = end - first, part.run_start += first;
    if (first > 0) part.errand = {};
    multiply(part, columns, variant, spacing(part.rows, part.row_count) == columns.size());
  }
}

void Tiles::multiply(const TileCall& call, Interval columns, const Variant& variant,
                     bool fuses) const {
  const int64_t count = call.row_count, height = variant.height, size = size_of(panels_.dtype());
  const int64_t steps = call.depth * call.segment_count;
  const int64_t lookahead = call.lookahead != 0 ? call.lookahead : 12 * call.step.other;
  // Shorter sums fetch the places of their results more tiles ahead.
  const int64_t tiles_ahead = steps < 32 ? 4 : steps < 128 ? 2 : 1;
  const int64_t row_stride = spacing(call.rows, count);
  const std::byte* errand = call.errand.empty() ? call.b : call.errand.data();
  const int64_t errand_step =
      call.errand.empty() || steps == 0
          ? 0
          : std::min(divide_up(std::ssize(call.errand) / size, divide_up(count, height) * steps),
                     variant.errand_step);
  int64_t done = 0;
  const auto run_rows = [&](int64_t row_count, const Code& code) {
    if (row_count == 0) return;
    run_code(
        code,
        {call.a, call.b, call.c, call.epilogue, call.rows + done, call.segments, errand,
         call.scales},
        {row_count, call.segment_count, call.depth, call.step.a, call.step.other,
         call.first_column + columns.begin, columns.size(), call.accumulate, lookahead,
         call.column_stride, tiles_ahead * height * row_stride, errand_step, call.scale_stride});
    if (errand_step > 0) errand += divide_up(row_count, height) * steps * errand_step * size;
    done += row_count;
  };

  const int64_t left = along_ == Lanes::Packed ? count % height : 0;
  // A row or two that are left over share the last whole tile's.
  const bool shares = count > height && left > 0 && left < kLeastBusyRows;
  if (fuses) run_rows(count - left - (shares ? height : 0), variant.fused);
  const int64_t finished = done;
  if (shares) run_rows(count - done - (height + left) / 2, variant.plain);
  run_rows(count - done, variant.plain);
  if (finished < count && call.epilogue && pass_) finish(call, columns, finished);
}

void Tiles::finish(const TileCall& call, Interval columns, int64_t first) const {
  const int64_t size = size_of(panels_.dtype()), width = columns.size();
  const int64_t column = call.first_column + columns.begin;
  for (int64_t end; first < call.row_count; first = end) {
    end = end_of_run(call, first);
    const int64_t stride = spacing(call.rows + first, end - first);
    std::byte* const start = call.c + call.rows[first].other * size;
    if (joined_rows_ > 1 && stride == width) {
      const int64_t joined = joined_rows_ * width, rows = (end - first) / joined_rows_;
      pass_->run(*call.epilogue, start, column, rows, joined, joined);
      pass_->run(*call.epilogue, start + rows * joined * size, column, 1,
                 (end - first) % joined_rows_ * width, 0);
    } else {
      pass_->run(*call.epilogue, start, column, end - first, width, stride);
    }
  }
}

Widener::Widener(const Site& site, const Panels& panels) : widths_(panels.widths()) {
  for (size_t i = 0; i < widths_.size(); ++i) {
    if (widths_[i] == 0) continue;
    codes_[i] =
        TileKernel(panels.dtype(), Lanes::Packed, widths_[i], panels.bundle(), panels.encoding())
            .widener(site);
  }
}

void Widener::run(int64_t width, const TileCall& call, std::byte* to) const {
  const void* pointers[TileKernel::kScales + 1]{};
  pointers[TileKernel::kB] = call.b, pointers[TileKernel::kC] = to;
  pointers[TileKernel::kSegments] = call.segments, pointers[TileKernel::kScales] = call.scales;
  int64_t integers[TileKernel::kScaleStride + 1]{};
  integers[TileKernel::kSegmentCount] = call.segment_count,
  integers[TileKernel::kDepth] = call.depth;
  integers[TileKernel::kWidth] = width, integers[TileKernel::kScaleStride] = call.scale_stride;
  run_code(codes_[std::ranges::find(widths_, width) - widths_.begin()], pointers, integers);
}

}  // namespace proa::cpu
