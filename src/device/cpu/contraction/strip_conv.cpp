// Tabulates the rows and segments of a convolution for the strip kernel, and shares out the work.
#include "device/cpu/contraction/strip_conv.h"

#include <algorithm>

#include "compile/stem.h"
#include "device/cpu/contraction/spans.h"
#include "device/cpu/contraction/strip.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/contraction/weights.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// Along any axis. The code grows with the taps of the last.
constexpr int64_t kMostTaps = 32;
/// The rows of one call. More would share more inputs, but the next band must fit in the cache too.
constexpr int64_t kBandRows = 4;

using Strides = ConvShape::ImageStrides;

bool is_depthwise(const ConvShape& shape) { return shape.channels == 1 && shape.features == 1; }

int64_t strip_width(const ConvShape& shape) {
  const int64_t columns = shape.groups * shape.features, lanes = contraction_lanes(shape.dtype);
  // Pixels this far apart crowd into a few sets of the cache. A wider, shorter strip spreads out.
  constexpr int64_t kCrowdingBytes = 512;
  const bool crowds = is_depthwise(shape) && columns * size_of(shape.dtype) % kCrowdingBytes == 0;
  return crowds ? 2 * lanes : std::min(columns, lanes);
}

/// Those of an image whose channels are last.
Strides image_strides(const ConvShape& shape, int64_t ConvShape::Axis::* size, int64_t pitch) {
  Strides strides{.channel = 1, .outer = pitch};
  for (size_t axis = shape.space.size(); axis-- > 0; strides.outer *= shape.space[axis].*size) {
    strides.space[axis] = strides.outer;
  }
  return strides;
}

/// Makes `arrays.b` a filter whose features are last, and gives its strides.
Strides lay_out_filter(Arrays& arrays, const ConvShape& shape) {
  const int64_t features = shape.groups * shape.features, line = kCacheLine / size_of(shape.dtype);
  // With an odd number of lines for each tap, the taps fall in different sets of the cache.
  const int64_t pitch = arrays.site->weight() ? (divide_up(features, line) | 1) * line : features;
  Strides strides = image_strides(shape, &ConvShape::Axis::taps, shape.channels * pitch);
  strides.channel = pitch;
  if (!arrays.site->weight()) return strides;
  arrays.b = arrays.site->kept({}, [&] {
    Move move{.loops = {{features, shape.w.feature, 1}, {shape.channels, shape.w.channel, pitch}}};
    for (size_t axis = 0; axis < shape.space.size(); ++axis) {
      move.loops.push_back({shape.space[axis].taps, shape.w.taps[axis], strides.space[axis]});
    }
    return rearranged(arrays, shape.dtype, strides.outer, {move});
  });
  return strides;
}

class StripConv final : public Launch {
 public:
  StripConv(const Arrays& arrays, const ConvShape& shape, ConvPass pass);

  void run(std::byte* const* buffers) const override {
    const EpilogueTable epilogue(arrays_, buffers);
    parallel_for(parts_.count() * column_parts_,
                 [&](int64_t task) { run_task(task, buffers, epilogue); });
  }
  int64_t work() const override { return work_; }

 private:
  /// An index of the result along one of the two outer axes of space.
  struct Place {
    /// Its share of an offset in `a`, and of the number of a region.
    int64_t a, region;
  };
  /// Evenly spaced outputs of a row, which have the same taps.
  struct Phase {
    Strips strips;
    /// Offsets of the first tap and the first output.
    int64_t b, c;
    /// Lacks the arrays, the rows and the columns.
    StripCall call;
  };

  void tabulate_segments(const ConvShape& shape, ConvPass pass);
  void add_phases(const ConvShape& shape, ConvPass pass);
  void share_work(const ConvShape& shape);
  /// Fills `rows` from row `first` of the result on. Gives where the inputs that follow theirs
  /// start.
  int64_t tabulate_rows(int64_t first, std::span<StripRow> rows) const;
  void run_task(int64_t task, std::byte* const* buffers, const EpilogueTable& epilogue) const;

  Arrays arrays_;
  int64_t element_size_, columns_, width_, length_;
  Strides a_, b_, c_;
  std::array<std::vector<Place>, 2> places_;
  /// A region is a pair of spans of the outer axes. Its segments end where the next one's start.
  std::vector<int64_t> region_starts_{0};
  std::vector<StripSegment> segments_;
  std::vector<Phase> phases_;
  /// A task has one part of the rows and strips, and one of the columns.
  Grid parts_;
  int64_t column_parts_ = 1;
  /// See StripCall.
  int64_t pace_ = 0;
  int64_t work_ = 0;
};

StripConv::StripConv(const Arrays& arrays, const ConvShape& shape, ConvPass pass)
    : arrays_(arrays),
      element_size_(size_of(shape.dtype)),
      columns_(shape.groups * shape.features),
      width_(strip_width(shape)),
      length_(strip_length(shape.dtype, width_)),
      a_(shape.x),
      b_(lay_out_filter(arrays_, shape)),
      c_(image_strides(shape, &ConvShape::Axis::outputs, shape.y_pitch)) {
  if (pass == ConvPass::InputGrad) std::swap(a_, c_);
  tabulate_segments(shape, pass);
  add_phases(shape, pass);
  share_work(shape);
}

void StripConv::share_work(const ConvShape& shape) {
  int64_t strips = 0, outputs = 0, terms = shape.channels, image_pixels = shape.batch;
  for (const Phase& phase : phases_) {
    strips = std::max(strips, divide_up(phase.call.outputs.end, length_));
    outputs += phase.call.outputs.size();
  }
  for (const ConvShape::Axis& axis : shape.space) terms *= axis.taps, image_pixels *= axis.inputs;
  const int64_t rows = shape.batch * std::ssize(places_[0]) * std::ssize(places_[1]);
  const int64_t pixels = rows * outputs, panels = divide_up(columns_, width_);
  work_ = pixels * columns_ * (terms + 1);

  constexpr double kMultiplyCycles = 0.5, kOutputCycles = 3;
  const double vectors =
      static_cast<double>(pixels) * divide_up(columns_, contraction_lanes(shape.dtype));
  const int64_t tasks = task_count(vectors * (terms * kMultiplyCycles + kOutputCycles));
  // Cut as a product that made the image would be, so that each core finds its own share.
  const bool has_weight = arrays_.site->weight() != nullptr;
  const TaskSplit split = split_tasks({shape.dtype, 1, std::max(pixels, image_pixels), terms,
                                       columns_ / width_, width_, has_weight},
                                      tasks);
  column_parts_ = split.panels;
  parts_ = Grid({{{0, rows}, {0, strips}, {0, 1}, {0, 1}, {0, 1}}}, split.rows);

  // A small image is in the cache, and a task that has some of the columns would fetch others'.
  const int64_t inputs = shape.batch * a_.outer;
  if (is_depthwise(shape) && inputs * element_size_ > target().l2_bytes / 4 && column_parts_ == 1) {
    pace_ = std::min(divide_up(inputs, pixels * panels), terms * width_);
  }
}

void StripConv::tabulate_segments(const ConvShape& shape, ConvPass pass) {
  std::array<std::vector<Span>, 2> spans;
  for (const int axis : {1, 0}) {
    const ConvShape::Axis& sizes = shape.space[axis];
    spans[axis] = spans_of(sizes, pass);
    places_[axis].resize(pass == ConvPass::Forward ? sizes.outputs : sizes.inputs);
    int64_t region = 0;
    for (const auto& [rows, depth, a_first] : spans[axis]) {
      for (int64_t i = 0; i < rows.count; ++i) {
        const int64_t a = (a_first + i * rows.a_step) * a_.space[axis];
        places_[axis][rows.first + i * rows.step] = {a, region};
      }
      region += axis == 0 ? std::ssize(spans[1]) : 1;
    }
  }
  const auto tap = [&](int axis, const Span& span, int64_t k) {
    return Offsets{k * span.depth.a_step * a_.space[axis],
                   (span.depth.first + k * span.depth.step) * b_.space[axis]};
  };
  for (const Span& outer : spans[0]) {
    for (const Span& inner : spans[1]) {
      for (int64_t i = 0; i < outer.depth.count; ++i) {
        for (int64_t k = 0; k < inner.depth.count; ++k) {
          const auto [a, b] = tap(0, outer, i) + tap(1, inner, k);
          for (int64_t channel = 0; channel < shape.channels; ++channel) {
            segments_.push_back({a + channel * a_.channel, b + channel * b_.channel});
          }
        }
      }
      region_starts_.push_back(std::ssize(segments_));
    }
  }
}

void StripConv::add_phases(const ConvShape& shape, ConvPass pass) {
  using enum StripForm::Input;
  const ConvShape::Axis& axis = shape.space.back();
  const int64_t step_a = a_.space.back(), step_b = b_.space.back(), step_c = c_.space.back();
  const StripForm::Input input = is_depthwise(shape) ? Vector : step_a == 1 ? Planar : Scalar;
  for (auto [outputs, taps, first_input] : phases_of(axis, pass)) {
    const bool has_taps = taps.count > 0;
    if (!has_taps) taps = {};
    // The kernel meets the inputs in rising order.
    if (const int64_t last = taps.count - 1; taps.a_step < 0) {
      first_input += last * taps.a_step;
      taps = {taps.first + last * taps.step, taps.count, -taps.step, -taps.a_step};
    }
    const StripForm form{shape.dtype,        input,          width_,
                         taps.count,         outputs.a_step, taps.count > 1 ? taps.a_step : 1,
                         arrays_.left.stored};
    const Strips strips(*arrays_.site, form);
    const auto add = [&, first_tap = taps.first, first_output = outputs.first](StripCall call) {
      if (call.outputs.size() == 0) return;
      phases_.push_back({strips, first_tap * step_b, first_output * step_c, call});
    };
    StripCall call{.first_input = first_input,
                   .step_a = step_a,
                   .step_b = taps.step * step_b,
                   .step_c = outputs.step * step_c};
    const int64_t before_image = divide_up(-first_input - form.reach(), form.stride);
    const int64_t empty =
        has_taps ? std::clamp<int64_t>(before_image, 0, outputs.count) : outputs.count;
    call.outputs = {0, empty}, call.inputs = StripCall::kNoInputs;
    add(call);
    call.outputs = {empty, outputs.count};
    call.inputs = pass == ConvPass::Forward ? axis.inputs : axis.outputs;
    add(call);
  }
}

int64_t StripConv::tabulate_rows(int64_t first, std::span<StripRow> rows) const {
  const int64_t depth = std::ssize(places_[0]), height = std::ssize(places_[1]);
  int64_t sample = first / height / depth, z = first / height % depth, y = first % height;
  int64_t last_input = 0;
  for (StripRow& row : rows) {
    const Place &outer = places_[0][z], &inner = places_[1][y];
    const int64_t region = outer.region + inner.region;
    row = {sample * a_.outer + outer.a + inner.a,
           sample * c_.outer + z * c_.space[0] + y * c_.space[1], region_starts_[region],
           region_starts_[region + 1]};
    if (row.first_segment < row.end_segment) {
      last_input = row.a + std::max<int64_t>(segments_[row.end_segment - 1].a, 0);
    }
    if (++y == height) y = 0, ++z;
    if (z == depth) z = 0, ++sample;
  }
  return last_input + a_.space[1];
}

void StripConv::run_task(int64_t task, std::byte* const* buffers,
                         const EpilogueTable& epilogue) const {
  const Slab part = parts_[task / column_parts_];
  const Interval own_rows = part[0], outputs{part[1].begin * length_, part[1].end * length_};
  // A last, partial panel stays with the one that it overlaps.
  Interval columns = share(columns_ / width_ * width_, column_parts_, task % column_parts_, width_);
  if (columns_ - columns.end < width_) columns.end = columns_;

  const int64_t bands = divide_up(own_rows.size(), kBandRows);
  for (int64_t index = 0; index < bands; ++index) {
    const Interval band = share(own_rows.size(), bands, index) + own_rows.begin;
    std::array<StripRow, kBandRows> rows;
    int64_t ahead = tabulate_rows(band.begin, std::span(rows).first(band.size()));
    for (const Phase& phase : phases_) {
      StripCall call = phase.call;
      call.a = arrays_.a.in(buffers);
      call.b = arrays_.b.in(buffers) + phase.b * element_size_;
      call.c = arrays_.c.in(buffers) + phase.c * element_size_;
      call.epilogue = &epilogue, call.segments = segments_.data();
      call.rows = rows.data(), call.row_count = band.size(), call.columns = columns;
      call.outputs = {std::max(call.outputs.begin, outputs.begin),
                      std::min(call.outputs.end, outputs.end)};
      call.ahead = ahead, call.pace = index + 1 < bands && outputs.begin == 0 ? pace_ : 0;
      call.pitch_b = b_.channel, call.end_b = index == 0 ? b_.outer : 0;
      call.results_ahead = band.size() * c_.space[1];
      phase.strips.run(call);
      ahead += call.pace * call.outputs.size() * band.size() * divide_up(columns_, width_);
    }
  }
}

}  // namespace

bool suits_strips(const ConvShape& shape, ConvPass pass) {
  const auto& space = shape.space;
  const std::array taps{space[0].taps, space[1].taps, space[2].taps};
  if (pass == ConvPass::Forward && is_stem(shape.groups, shape.channels, taps, space[2].stride)) {
    return true;
  }
  const auto fits = [](int64_t count) { return 0 < count && count <= kMostTaps; };
  return pass != ConvPass::WeightGrad && is_depthwise(shape) && std::ranges::all_of(taps, fits);
}

std::unique_ptr<Launch> bind_strip_conv(const Arrays& arrays, const ConvShape& shape,
                                        ConvPass pass) {
  return std::make_unique<StripConv>(arrays, shape, pass);
}

}  // namespace proa::cpu
