#include "device/cpu/contraction/room.h"

#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/threads.h"

namespace proa::cpu {

class Room::Filled final : public Launch {
 public:
  Filled(Room room, std::unique_ptr<Launch> launch)
      : room_(std::move(room)), launch_(std::move(launch)) {}

  void run(std::byte* const* buffers) const override {
    for (const Copy& copy : room_.copies_) copy(buffers);
    launch_->run(buffers);
  }
  int64_t work() const override { return launch_->work(); }
  int64_t room_bytes() const override { return room_.bytes_; }

 private:
  Room room_;
  std::unique_ptr<Launch> launch_;
};

Start Room::take(int64_t bytes) {
  return {buffer_, std::exchange(bytes_, bytes_ + round_up(bytes, kCacheLine))};
}

Start Room::take_like(const BoundView& view, DType dtype) {
  int64_t before = 0, after = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    (view.strides[axis] < 0 ? before : after) +=
        (view.shape[axis] - 1) * std::abs(view.strides[axis]);
  }
  return take((before + after) * size_of(dtype)).moved(before * size_of(dtype));
}

Start Room::copy_of(const Start& from, const Conversion& conversion, int64_t rows, int64_t columns,
                    int64_t pitch, const Site& site) {
  using enum Conversion::Pairs;
  if (rows * columns == 0) return from;
  const int64_t across = conversion.pairs == OfRows ? 2 : 1,
                along = conversion.pairs == OfColumns ? 2 : 1;
  if (pitch == columns && across == 1) pitch = columns *= std::exchange(rows, 1);
  const int64_t size = size_of(conversion.to), source_size = size_of(conversion.from.stored);
  const Start to = take(divide_up(rows, across) * pitch / along * size);
  const Packer packer(conversion, pitch, 1, &site);
  const int64_t tasks = task_count(4.0 * rows * columns / contraction_lanes(conversion.to));
  const bool cuts_rows = rows >= 8 * tasks;
  copies_.emplace_back([=](std::byte* const* buffers) {
    parallel_for(tasks, [&](int64_t task) {
      const Interval down = cuts_rows ? share(rows, tasks, task, across) : Interval{0, rows};
      const Interval part =
          cuts_rows ? Interval{0, columns} : share(columns, tasks, task, kCacheLine);
      packer.run(from.in(buffers) + (down.begin * pitch + part.begin) * source_size, down.size(),
                 part.size(),
                 to.in(buffers) + (down.begin / across * pitch + part.begin) / along * size,
                 pitch / along);
    });
  });
  return to;
}

std::unique_ptr<Launch> Room::around(std::unique_ptr<Launch> launch) && {
  if (bytes_ == 0) return launch;
  return std::make_unique<Filled>(std::move(*this), std::move(launch));
}

}  // namespace proa::cpu
