// Runs a ConvProduct: slab by slab, and within those region by region.
#include "device/cpu/contraction/direct_conv.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "device/cpu/contraction/chunks.h"
#include "device/cpu/contraction/conv_product.h"
#include "device/cpu/contraction/pack.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// A task has as many rows as the second-level cache holds, within these bounds.
constexpr int64_t kLeastSlabRows = 512, kMostSlabRows = 2048;

using PerAxis = std::array<int64_t, kBoxRank>;

/// One panel of one group, and the offsets of its first column in bytes.
struct Panel {
  int64_t index;
  ConvProduct::Strides start;
  /// Of the group, among all columns.
  int64_t first_column;
  /// If `b` is a packed weight.
  int64_t step_bytes = 0;
};

class DirectConv final : public Launch {
 public:
  /// Each row of `product` may be several `pixels`.
  DirectConv(const Arrays& arrays, ConvProduct product, const Panels& panels, int64_t pixels = 1);

  void run(std::byte* const* buffers) const override;
  int64_t work() const override {
    return size_of(product_.rows) * (size_of(product_.depth) + 1) * all_columns();
  }

 private:
  class Task;

  int64_t all_columns() const { return product_.groups * product_.columns; }
  /// The part of a packed weight that spans these terms.
  std::span<const std::byte> weights(const std::byte* b, const Panel& panel,
                                     const Slab& depth) const;

  Arrays arrays_;
  ConvProduct product_;
  int64_t pixels_;
  Tiles tiles_;
  Chunks chunks_;
  Chunks::RowStart row_start_;
  std::vector<Panel> panels_;
  Grid row_slabs_, depth_slabs_;
  TaskSplit split_;
  /// Only if `b` is packed.
  std::optional<Packer> packer_;
  /// The axis of the depth that one call of the packer runs along.
  int packed_axis_;
  int64_t packed_panel_bytes_, panels_per_group_;
};

/// Computes one chunk of the sums of one slab of rows, for some of the panels.
class DirectConv::Task {
 public:
  struct Addresses {
    const std::byte *a, *b;
    std::byte* c;
    const EpilogueTable* epilogue;
    /// What the thread will probably read first after this task.
    std::span<const std::byte> next_task;
  };

  Task(const DirectConv& conv, const Addresses& addresses, const Slab& rows, int64_t end_panel)
      : conv_(conv),
        product_(conv.product_),
        at_(addresses),
        rows_(rows),
        end_panel_(end_panel),
        row_table_(size_of(rows) * sizeof(Offsets)),
        segment_table_(conv.depth_slabs_.largest() * sizeof(Offsets)),
        packed_(conv.packer_ ? conv.panels_per_group_ * conv.packed_panel_bytes_ : 0) {}

  void run(Interval slabs, std::span<const Panel> panels) {
    panels_ = panels;
    if (product_.regions_overlap) clear();
    for (int64_t slab = slabs.begin; slab < slabs.end; ++slab) {
      depth_ = conv_.depth_slabs_[slab];
      accumulate_ = product_.regions_overlap || slab > slabs.begin;
      finishes_ = at_.epilogue && slab + 1 == slabs.end;
      if (product_.along == Lanes::Packed && slab + 1 < conv_.depth_slabs_.count())
        next_depth_ = conv_.depth_slabs_[slab + 1];
      slab_ = slab, rows_done_ = 0;
      if (conv_.packer_) {
        pack();
      } else {
        for (int axis = 0; axis < kBoxRank; ++axis) b_strides_[axis] = strides(axis).b;
      }
      visit_regions(0, {}, {});
    }
  }

 private:
  const ConvProduct::Strides& strides(int axis) const { return product_.axes[axis].strides; }

  void clear() {
    Box rows;
    for (int axis = 0; axis < kBoxRank; ++axis) {
      const Offsets step{0, strides(axis).c};
      rows.nest(step * rows_[axis].begin, {rows_[axis].size(), step});
    }
    clear(rows);
  }

  /// Long runs of zeros are written without first being read, which the kernel's stores cannot do.
  void clear(const Box& rows) {
    const int64_t size = size_of(product_.dtype), first = panels_.front().start.c;
    const int64_t width =
        (panels_.back().start.c - first) / size + conv_.tiles_.width(panels_.back().index);
    Offsets* const table = row_table_.data<Offsets>();
    rows.tabulate(table);
    for (int64_t begin = 0, end = 1; end <= rows.size(); ++end) {
      if (end < rows.size() && table[end].other == table[end - 1].other + width) continue;
      std::memset(at_.c + first + table[begin].other * size, 0, (end - begin) * width * size);
      begin = end;
    }
  }

  /// Copies the slab of each panel of `b`, with the slab's axes in order and the columns last.
  void pack() {
    const int64_t size = size_of(product_.dtype), row = conv_.tiles_.panel_stride();
    int64_t stride = row;
    b_origin_ = 0;
    for (int axis = kBoxRank - 1; axis >= 0; stride *= depth_[axis--].size()) {
      b_strides_[axis] = stride;
      b_origin_ -= depth_[axis].begin * stride;
    }
    Box runs;
    int64_t start = 0;
    for (int axis = 0; axis < kBoxRank; ++axis) {
      start += depth_[axis].begin * strides(axis).b;
      if (axis == conv_.packed_axis_) continue;
      runs.nest({}, {depth_[axis].size(), {strides(axis).b, b_strides_[axis]}});
    }
    const int64_t length = depth_[conv_.packed_axis_].size();
    if (length == 0) return;
    Offsets* const starts = segment_table_.data<Offsets>();
    runs.tabulate(starts);
    std::byte* to = packed_.data();
    for (const Panel& panel : panels_) {
      for (const Offsets& run : std::span(starts, runs.size())) {
        conv_.packer_->run(at_.b + panel.start.b + (start + run.a) * size, length,
                           conv_.tiles_.width(panel.index), to + run.other * size, row);
      }
      to += conv_.packed_panel_bytes_;
    }
  }

  /// Extends the boxes with each span of `axis`, as far as it lies in the slabs.
  void visit_regions(int axis, const Box& rows, const Box& depth) {
    if (axis == kBoxRank) return multiply(rows, depth);
    const auto [a, b, c] = ConvProduct::Strides{strides(axis).a, b_strides_[axis], strides(axis).c};
    for (const Span& whole : product_.axes[axis].spans) {
      const Interval row_steps = whole.rows.within(rows_[axis]);
      if (row_steps.size() == 0) continue;
      const Span span = whole.part(row_steps, whole.depth.within(depth_[axis]));
      if (span.depth.count == 0 && accumulate_ && !finishes_) continue;
      Box more_rows = rows, more_depth = depth;
      more_rows.nest({span.a_first * a, span.rows.first * c},
                     {span.rows.count, {span.rows.a_step * a, span.rows.step * c}});
      more_depth.nest({0, span.depth.first * b},
                      {span.depth.count, {span.depth.a_step * a, span.depth.step * b}});
      visit_regions(axis + 1, more_rows, more_depth);
    }
  }

  void multiply(const Box& rows, Box segments) {
    if (segments.size() == 0 && !accumulate_ && !finishes_) return clear(rows);
    Box::Loop run = segments.unnest();
    if (product_.along == Lanes::Packed && run.count > 1 &&
        run.step != Offsets{strides(kBoxRank - 1).a, 1}) {
      segments.nest({}, std::exchange(run, {1, {}}));
    }
    rows.tabulate(row_table_.data<Offsets>());
    segments.tabulate(segment_table_.data<Offsets>());
    TileCall call{.segments = segment_table_.data<Offsets>(),
                  .segment_count = segments.size(),
                  .depth = run.count,
                  .step = run.step,
                  .accumulate = accumulate_,
                  .column_stride = product_.column_strides.b,
                  .epilogue = finishes_ ? at_.epilogue : nullptr,
                  .run_length = Box(rows).unnest().count};
    const int64_t pass = panels_.size() == 1 && !finishes_
                             ? rows.size()
                             : conv_.tiles_.rows_per_pass(segments.size() * run.count);
    for (int64_t row = 0; row < rows.size(); row += pass) {
      call.rows = row_table_.data<Offsets>() + row;
      call.run_start = row;
      call.row_count = std::min(pass, rows.size() - row);
      int64_t packed = b_origin_ * size_of(product_.dtype);
      for (const Panel& panel : panels_) {
        call.a = at_.a + panel.start.a;
        call.b = conv_.packer_ ? packed_.data() + packed : at_.b + panel.start.b;
        call.c = at_.c + panel.start.c;
        call.first_column = panel.first_column;
        if (product_.along == Lanes::Packed) call.errand = errand(panel, call.row_count);
        conv_.tiles_.run(panel.index, call);
        packed += conv_.packed_panel_bytes_;
      }
      rows_done_ += call.row_count;
    }
  }

  /// These rows' share of what will take the place of this panel's weights in the next step.
  std::span<const std::byte> errand(const Panel& panel, int64_t rows) const {
    const bool goes_on = slab_ + 1 < conv_.depth_slabs_.count();
    const int64_t index = &panel - conv_.panels_.data() + (goes_on ? 0 : panels_.size());
    std::span<const std::byte> all;
    if (index < end_panel_) {
      all =
          conv_.weights(at_.b, conv_.panels_[index], goes_on ? next_depth_ : conv_.depth_slabs_[0]);
    } else if (&panel == &panels_.back()) {
      all = at_.next_task;
    }
    const int64_t all_rows = size_of(rows_);
    return all.subspan(all.size() * rows_done_ / all_rows, all.size() * rows / all_rows);
  }

  const DirectConv& conv_;
  const ConvProduct& product_;
  const Addresses at_;
  const Slab rows_;
  const int64_t end_panel_;
  const Scratch row_table_, segment_table_, packed_;

  // The step in hand.
  std::span<const Panel> panels_;
  Slab depth_, next_depth_;
  bool accumulate_ = false, finishes_ = false;
  int64_t slab_ = 0, rows_done_ = 0;
  /// How the kernel finds a term in `b`, or in its packed copy.
  PerAxis b_strides_{};
  int64_t b_origin_ = 0;
};

DirectConv::DirectConv(const Arrays& arrays, ConvProduct given, const Panels& panels,
                       int64_t pixels)
    : arrays_(arrays),
      product_(std::move(given)),
      pixels_(pixels),
      tiles_(arrays.site, panels, product_.along,
             product_.along == Lanes::Packed && product_.weight_steps > kDepthBlock),
      chunks_(product_.dtype, size_of(product_.rows), all_columns(), size_of(product_.depth),
              arrays.site) {
  const ConvProduct& product = product_;
  if (const int64_t pitch = product.axes[kBoxRank - 2].strides.c;
      product.result_is_image && chunks_.are_apart()) {
    row_start_ = [pitch](int64_t row) { return row * pitch; };
    for (ConvProduct::Axis& axis : product_.axes)
      axis.strides.c = axis.strides.c / pitch * all_columns();
  }
  const int64_t size = size_of(product.dtype);
  for (int64_t group = 0; group < product.groups; ++group) {
    for (int64_t index = 0; index < tiles_.panel_count(); ++index) {
      const int64_t column = panels.columns(index).begin;
      const auto start = [&](int64_t ConvProduct::Strides::* array) {
        return (group * product.group_strides.*array + column * product.column_strides.*array) *
               size;
      };
      using Strides = ConvProduct::Strides;
      panels_.push_back({index,
                         {start(&Strides::a), start(&Strides::b), start(&Strides::c)},
                         group * product.columns});
      if (product.along == Lanes::Packed) {
        const int64_t column_bytes = product.weight_steps * panels.bundle() * size;
        panels_.back().start.b = (group * panels.room() + column) * column_bytes;
        panels_.back().step_bytes = panels.room(index).size() * panels.bundle() * size;
      }
    }
  }

  const int64_t rows = size_of(product.rows), depth = size_of(product.depth);
  const int64_t chunks = chunks_.count(), mean_depth = std::llround(product.terms / rows);
  depth_slabs_ = Grid(product.depth, round_up(divide_up(depth, kDepthBlock), chunks),
                      product.along == Lanes::Packed);
  split_ =
      split_tasks({product.dtype, chunks, rows, mean_depth * panels.bundle() / chunks,
                   std::ssize(panels_), tiles_.panel_stride(), product.along == Lanes::Packed});
  const ConvProduct::Strides& pixel = product.axes[kBoxRank - 2].strides;
  const int64_t slab_rows =
      std::clamp(target().l2_bytes / ((pixel.a + pixel.c) * size), kLeastSlabRows, kMostSlabRows);
  row_slabs_ = Grid(product.rows, round_up(divide_up(rows, slab_rows), split_.rows));
  split_.rows = row_slabs_.count();

  // Weights have the channels for their innermost depth; y has the last axis of space.
  packed_axis_ = product.axes.front().strides.b == 0 ? kBoxRank - 1 : kBoxRank - 2;
  const int64_t b_row = product.axes[packed_axis_].strides.b;
  const int64_t b_column = product.columns == 1 ? 1 : product.column_strides.b;
  if (product.along == Lanes::Columns) {
    const bool repays = row_slabs_.largest() * mean_depth >= kRowsWorthPacking * depth;
    const bool packs = b_column != 1 || (repays && b_row > tiles_.panel_stride());
    if (packs || arrays.site->sizes_vary()) {
      const Packer packer(product.dtype, b_row, b_column, arrays.site);
      if (packs) packer_ = packer;
    }
  }
  packed_panel_bytes_ =
      std::max<int64_t>(depth_slabs_.largest(), 1) * panels.bundle() * tiles_.panel_stride() * size;
  panels_per_group_ = std::max<int64_t>(target().l2_bytes / 4 / packed_panel_bytes_, 1);
}

std::span<const std::byte> DirectConv::weights(const std::byte* b, const Panel& panel,
                                               const Slab& depth) const {
  int64_t first = 0, count = 1;
  for (int axis = 0; axis < kBoxRank; ++axis) {
    first += depth[axis].begin * product_.axes[axis].strides.b;
    count += (depth[axis].size() - 1) * product_.axes[axis].strides.b;
  }
  return {b + panel.start.b + first * panel.step_bytes,
          static_cast<size_t>(std::max<int64_t>(count, 0) * panel.step_bytes)};
}

void DirectConv::run(std::byte* const* buffers) const {
  const std::byte *a = arrays_.a.in(buffers), *b = arrays_.b.in(buffers);
  const auto compute = [&](std::byte* c, const EpilogueTable* epilogue) {
    parallel_for(split_.count(), [&](int64_t index) {
      const TaskSplit::Part part = split_[index];
      const Interval chunks = share(chunks_.count(), split_.products, part.products);
      const Interval panels = share(std::ssize(panels_), split_.panels, part.panels);
      std::span<const std::byte> next_task;
      if (product_.along == Lanes::Packed) {
        next_task = weights_that_followed(weights(b, panels_[panels.begin], depth_slabs_[0]));
      }
      for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
        Task task(*this, {a, b, c + chunk * chunks_.stride(), epilogue, next_task},
                  row_slabs_[part.rows], panels.end);
        const Interval slabs = share(depth_slabs_.count(), chunks_.count(), chunk);
        for (int64_t first = panels.begin; first < panels.end; first += panels_per_group_) {
          const int64_t count = std::min(panels_per_group_, panels.end - first);
          task.run(slabs, std::span(panels_).subspan(first, count));
        }
      }
    });
  };
  const EpilogueTable table(arrays_, buffers, all_columns() / pixels_,
                            pixels_ * tiles_.column_repeats());
  chunks_.run(arrays_.c.in(buffers), arrays_.site->epilogue().empty() ? nullptr : &table, compute,
              row_start_);
}

/// How many pixels of a transposed convolution's result can be taken as one with more channels:
/// those along a line that each of the operand's pixels alone gives rise to.
int64_t joinable_pixels(const ConvShape& shape) {
  const ConvShape::Axis& axis = shape.space.back();
  const bool tiles = axis.taps == axis.stride && axis.dilation == 1 && axis.padding == 0 &&
                     axis.inputs == axis.outputs * axis.stride;
  return tiles && shape.groups == 1 && shape.x_pitch == shape.channels ? axis.stride : 1;
}

Encoding encoding_of(const ConvShape& shape) {
  return {shape.has_pairs ? Encoding::Pairs : Encoding::Plain};
}

std::unique_ptr<Launch> bind_with_weight(Arrays arrays, ConvShape shape, ConvPass pass) {
  const bool is_forward = pass == ConvPass::Forward;
  const Move::Loop channels{shape.channels, shape.w.channel, 0},
      features{shape.features, shape.w.feature, 0};
  const int64_t pixels = is_forward ? 1 : joinable_pixels(shape);
  if (pixels > 1) {
    shape.space.back() = {shape.space.back().outputs, shape.space.back().outputs};
    shape.x_pitch = shape.channels *= pixels;
  }
  const int64_t run = is_forward ? shape.channels : shape.features;
  int64_t taps = 1;
  for (const ConvShape::Axis& axis : shape.space) taps *= axis.taps;
  const Panels panels = Panels::packed(shape.dtype, is_forward ? shape.features : shape.channels,
                                       run, is_forward ? run * taps : run, encoding_of(shape));
  arrays.b = arrays.site->kept({pixels, shape.has_pairs}, [&] {
    const int64_t each = is_forward ? 1 : panels.encoding().terms_per_element();
    std::vector<Move::Loop> terms;
    for (size_t axis = 0; axis < shape.space.size(); ++axis)
      terms.push_back({shape.space[axis].taps, shape.w.taps[axis], 0});
    terms.push_back(is_forward ? channels : features);
    return panels.pack(arrays, terms,
                       {{{pixels, shape.w.taps.back(), 0}, is_forward ? features : channels}},
                       {shape.groups, shape.features * each * shape.w.feature, 0});
  });
  return std::make_unique<DirectConv>(arrays, ConvProduct(shape, pass, &panels), panels, pixels);
}

}  // namespace

std::unique_ptr<Launch> bind_direct_conv(const Arrays& arrays, const ConvShape& shape,
                                         ConvPass pass) {
  // A depthwise convolution has no use for panels, and nor has an empty filter.
  if (arrays.site->weight() && shape.channels * shape.features > 1)
    return bind_with_weight(arrays, shape, pass);
  ConvProduct product(shape, pass);
  const Panels panels = Panels::uniform(shape.dtype, product.columns, encoding_of(shape));
  return std::make_unique<DirectConv>(with_dense_filter(arrays, shape), std::move(product), panels);
}

}  // namespace proa::cpu
