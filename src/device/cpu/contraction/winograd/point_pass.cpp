// An image pass whose filters are transformed first: once if they are a weight, or by each task.
#include <cstring>
#include <optional>

#include "core/text.h"
#include "device/cpu/contraction/pack.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/contraction/winograd/image_pass.h"
#include "device/cpu/contraction/winograd/products.h"
#include "device/cpu/scratch.h"

namespace proa::cpu::winograd {
namespace {

/// Transformed filters are [point, panel, term, the panel's columns].
struct Panels {
  Panels(int64_t depth, int64_t columns, bool may_pair) : depth(depth) {
    const int64_t lanes = contraction_lanes(kDType);
    paired = may_pair && depth % 2 == 0 && columns > lanes && 2 * columns <= 3 * lanes;
    const int64_t count = divide_up(columns, PointProduct::most_columns());
    width = paired ? lanes * 3 / 2 : round_up(divide_up(columns, count), lanes);
    last_width = (columns - 1) % width + 1;
  }

  int64_t point_stride(int64_t columns) const { return round_up(columns, width) * depth + kGap; }
  int64_t bytes(int64_t columns) const { return kPoints * point_stride(columns) * kSize; }

  /// `gather(tap, terms, columns, to)` arranges one tap as a part of a panel.
  template <class Gather>
  void fill(std::byte* filters, Interval columns, const Transform& transform,
            const Gather& gather) const {
    constexpr int64_t kTerms = 16;
    const int64_t tap_size = kTerms * width + kGap;
    const Scratch taps(kTaps * tap_size * kSize);
    std::array<int64_t, kTaps> places;
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      for (int64_t first = 0; first < depth; first += kTerms) {
        const Interval terms{first, std::min(first + kTerms, depth)};
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          places[tap] = tap * tap_size;
          gather(tap, terms, Interval{column, std::min(column + width, columns.end)},
                 taps.data<float>() + places[tap]);
        }
        transform.run({.image = taps.data(),
                       .places = places.data(),
                       .points = filters,
                       .strides = PointStrides::even(point_stride(columns.size())),
                       .channels = terms.size() * width});
        filters += terms.size() * width * kSize;
      }
    }
  }

  int64_t depth, width, last_width;
  bool paired;
};

const std::byte* kept_filters(const Arrays& arrays, const Tiling& tiling, const Panels& panels) {
  const Tiling::Filter filter = tiling.filter;
  const int64_t all_columns = tiling.output.channels, start = arrays.b.bytes();
  const auto make = [=](const std::byte* buffer, std::byte* form) {
    // The weight may call this again after the caller's site has gone.
    const Site site({}, nullptr, false);
    const Transform transform(Transform::Kind::Filter, site);
    const int64_t step = panels.paired ? 2 : 1;
    const auto gather = [&](int64_t tap, Interval terms, Interval columns, float* to) {
      std::fill_n(to, terms.size() * panels.width, 0.0f);
      for (int64_t k = 0; k < terms.size(); ++k) {
        const float* from = reinterpret_cast<const float*>(buffer + start) + filter.tap(tap) +
                            (terms.begin + k) * filter.term + columns.begin * filter.column;
        float* row = to + (k - k % step) * panels.width + k % step;
        for (int64_t j = 0; j < columns.size(); ++j) row[j * step] = from[j * filter.column];
      }
    };
    panels.fill(form, {0, all_columns}, transform, gather);
  };
  return arrays.site->weight()->in_form(
      {.name = format("winograd {} by {} from {}, {} {} {} {} {}", panels.depth, all_columns, start,
                      filter.first, filter.down, filter.across, filter.term, filter.column),
       .bytes = panels.bytes(all_columns),
       .make = make});
}

/// Makes the call take only the needed tiles. The others' sums become zero, since whatever was in
/// their place might not be finite.
void narrow(PointProduct::Call& call, int64_t tiles, Interval needed) {
  const int64_t sum_bytes = call.sum_stride * kSize;
  if (needed.begin > 0) std::memset(call.sums, 0, needed.begin * sum_bytes);
  if (needed.end < tiles)
    std::memset(call.sums + needed.end * sum_bytes, 0, (tiles - needed.end) * sum_bytes);
  call.tiles = needed.size();
  call.inputs += needed.begin * call.input_stride * kSize;
  call.sums += needed.begin * sum_bytes;
}

class PointPass final : public ImagePass {
 public:
  PointPass(const Arrays& arrays, const Tiling& tiling, Method method, const Panels& panels);

 private:
  /// From a task's first column on.
  struct Filters {
    const std::byte* first;
    int64_t point_stride;
  };

  bool run_task(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                Interval columns) const override;
  bool run_blocks(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                  Interval columns, Filters filters) const;
  /// The most tiles that are transformed at a time.
  int64_t block_size(int64_t columns) const;
  /// By each panel in turn.
  void multiply(PointProduct::Call call, Filters filters, int64_t point, Interval columns) const;

  Panels panels_;
  PointProduct full_, last_;
  /// Either the filters are kept, or there is what makes them.
  const std::byte* kept_ = nullptr;
  std::optional<Packer> packer_;
  std::optional<Transform> filter_;
};

PointPass::PointPass(const Arrays& arrays, const Tiling& tiling, Method method,
                     const Panels& panels)
    : ImagePass(arrays, tiling, method, panels.width),
      panels_(panels),
      full_(*arrays.site, panels.width, panels.paired),
      last_(*arrays.site, panels.last_width, panels.paired) {
  if (method == Method::KeptPoints) {
    kept_ = arrays.site->kept({}, [&] { return kept_filters(arrays, tiling, panels); });
  } else {
    packer_.emplace(kDType, tiling.filter.term, tiling.filter.column);
    filter_.emplace(Transform::Kind::Filter, *arrays.site);
  }
}

bool PointPass::run_task(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                         Interval columns) const {
  if (kept_) {
    return run_blocks(buffers, epilogue, tiles, columns,
                      {kept_ + columns.begin * depth_ * kSize, panels_.point_stride(columns_)});
  }
  // Transforming them again is faster than fetching another core's.
  const Scratch filters(panels_.bytes(columns.size()));
  const Tiling::Filter& filter = tiling_.filter;
  const auto pack = [&](int64_t tap, Interval terms, Interval panel, float* to) {
    const int64_t first = filter.tap(tap) + terms.begin * filter.term + panel.begin * filter.column;
    packer_->run(arrays_.b.in(buffers) + first * kSize, terms.size(), panel.size(),
                 reinterpret_cast<std::byte*>(to), panels_.width);
  };
  panels_.fill(filters.data(), columns, *filter_, pack);
  return run_blocks(buffers, epilogue, tiles, columns,
                    {filters.data(), panels_.point_stride(columns.size())});
}

int64_t PointPass::block_size(int64_t columns) const {
  // Few tiles leave the second-level cache to the filters. Filters that it cannot hold need more
  // tiles to repay fetching them, and so do calls that have few channels.
  constexpr int64_t kFewTiles = 24, kFewChannels = 96;
  return std::clamp(std::max(kFewTiles * panels_.bytes(columns) / target().l2_bytes,
                             kFewTiles * kFewChannels / std::max(depth_, columns)),
                    kFewTiles, 4 * kFewTiles);
}

bool PointPass::run_blocks(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                           Interval columns, Filters filters) const {
  std::vector<TileMover> images{
      {tiling_, tiling_.input, input_, arrays_.a.in(buffers), {0, depth_}},
      {tiling_, output_, arrays_.c.in(buffers), columns, epilogue}};
  for (size_t i = 0; i < arrays_.epilogue_operands.size(); ++i) {
    if (arrays_.site->epilogue().operands[i] != Epilogue::Access::Element) continue;
    images.emplace_back(tiling_, output_, arrays_.epilogue_operands[i].in(buffers), columns,
                        epilogue);
  }
  TileMover &reader = images[0], &writer = images[1];

  const int64_t height = PointProduct::height(panels_.width, panels_.paired);
  const int64_t blocks = divide_up(tiles.size(), block_size(columns.size()));
  const int64_t room = round_up(divide_up(tiles.size(), blocks), height);

  // Each point's sums take the place of the inputs of the point before it.
  PointProduct::Call call{.depth = depth_,
                          .input_stride = round_up(depth_, kGap),
                          .sum_stride = round_up(columns.size(), kGap),
                          .filter_stride = panels_.width};
  const int64_t point_stride = (room * std::max(call.input_stride, call.sum_stride)) | kGap;
  const Scratch points((kPoints + 1) * point_stride * kSize);
  std::byte *const sums = points.data(), *const inputs = sums + point_stride * kSize;

  for (int64_t index = 0; index < blocks; ++index) {
    const Interval block = share(tiles.size(), blocks, index, height) + tiles.begin;
    const Interval next_block{block.end, std::min(block.end + room, tiles.end)};
    reader.move(block, inputs, PointStrides::even(point_stride), call.input_stride);

    // The images take turns to be fetched: some tiles in each turn, and a row of those per point.
    constexpr int64_t kTurns = kPoints / kTileSide;
    for (int64_t turn = 0, point = 0, count = std::ssize(images); turn < kTurns; ++turn) {
      const int64_t image = turn % count;
      const Interval whole = image == 0 ? next_block : block;
      const Interval part = share(whole.size(), divide_up(kTurns - image, count), turn / count);
      for (const Ahead& row : images[image].new_pixels(part + whole.begin)) {
        call.inputs = inputs + point * point_stride * kSize;
        call.sums = sums + point * point_stride * kSize;
        call.next_pixels = row;
        narrow(call, block.size(), tiling_.needed(point / kSide, block));
        multiply(call, filters, point++, columns);
      }
    }
    writer.move(block, sums, PointStrides::even(point_stride), call.sum_stride);
  }
  return writer.all_finite();
}

void PointPass::multiply(PointProduct::Call call, Filters filters, int64_t point,
                         Interval columns) const {
  const int64_t panel_bytes = depth_ * panels_.width * kSize;
  const std::byte* const next_point =
      filters.first + (point + 1) % kPoints * filters.point_stride * kSize;
  call.filters = filters.first + point * filters.point_stride * kSize;
  for (int64_t end = columns.begin + panels_.width; end < columns.end + panels_.width;
       end += panels_.width) {
    call.next_filters =
        Ahead(end < columns.end ? call.filters + panel_bytes : next_point, panel_bytes);
    (end < columns_ ? full_ : last_).run(call);
    call.filters += panel_bytes;
    call.sums += panels_.width * kSize;
  }
}

}  // namespace

void fetch_point_code(const Site& site, const Tiling& tiling) {
  const Panels panels(tiling.input.channels, tiling.output.channels, true);
  for (int64_t columns : {panels.width, panels.last_width})
    PointProduct(site, columns, panels.paired);
  Transform(Transform::Kind::Filter, site);
}

std::unique_ptr<Pass> bind_point_pass(const Arrays& arrays, const Tiling& tiling, Method method) {
  const Panels panels(tiling.input.channels, tiling.output.channels, method == Method::KeptPoints);
  return std::make_unique<PointPass>(arrays, tiling, method, panels);
}

}  // namespace proa::cpu::winograd
