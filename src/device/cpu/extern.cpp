#include "device/cpu/extern.h"

#include <algorithm>

#include "core/rounding.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// The elements of the items in one task.
constexpr int64_t kTaskElements = 2048;
/// A guess.
constexpr int64_t kWorkPerElement = 64;

class ExternLaunch final : public Launch {
 public:
  ExternLaunch(const Extern& function, std::vector<BoundView> views)
      : function_(function), views_(std::move(views)), count_(views_.back().shape[0]) {
    for (const BoundView& view : views_) {
      elements_ += element_count(view.shape) / count_;
      item_bytes_.push_back(element_count(view.shape) / count_ * size_of(view.dtype));
    }
  }

  void run(std::byte* const* buffers) const override {
    const int64_t per_task =
        elements_ > kLargeItemElements ? count_ : divide_up(kTaskElements, elements_);
    parallel_for(divide_up(count_, per_task), [&](int64_t task) {
      std::vector<Item> items;
      items.reserve(views_.size());
      for (const BoundView& view : views_) {
        items.push_back({view.data(buffers) + task * per_task * item_bytes_[items.size()],
                         std::span(view.shape).subspan(1)});
      }
      for (int64_t left = std::min(per_task, count_ - task * per_task); left > 0; --left) {
        function_.run(items);
        for (size_t which = 0; which < items.size(); ++which)
          items[which].data += item_bytes_[which];
      }
    });
  }
  int64_t work() const override { return count_ * elements_ * kWorkPerElement; }

 private:
  const Extern& function_;
  /// The result's is the last.
  std::vector<BoundView> views_;
  Ints item_bytes_;
  int64_t count_, elements_ = 0;
};

}  // namespace

std::unique_ptr<Launch> bind(const Extern& function, Operands operands, const BoundView& result) {
  std::vector<BoundView> views(operands.begin(), operands.end());
  views.push_back(result);
  return std::make_unique<ExternLaunch>(function, std::move(views));
}

}  // namespace proa::cpu
