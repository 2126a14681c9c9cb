#include "device/cpu/extern.h"

#include <algorithm>

#include "core/rounding.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// The elements of the items in one task. A library has threads of its own for a much larger item.
constexpr int64_t kTaskElements = 2048, kLargeItemElements = 1 << 15;
/// A guess.
constexpr int64_t kWorkPerElement = 64;

class ExternLaunch final : public Launch {
 public:
  ExternLaunch(const Extern& function, std::vector<BoundView> views)
      : function_(function), views_(std::move(views)), count_(views_.back().shape[0]) {
    for (const BoundView& view : views_) elements_ += element_count(view.shape) / count_;
  }

  void run(std::byte* const* buffers) const override {
    const int64_t per_task =
        elements_ > kLargeItemElements ? count_ : divide_up(kTaskElements, elements_);
    parallel_for(divide_up(count_, per_task), [&](int64_t task) {
      std::vector<Item> items;
      for (int64_t index = task * per_task; index < std::min((task + 1) * per_task, count_);
           ++index) {
        items.clear();
        for (const BoundView& view : views_) {
          const int64_t bytes = element_count(view.shape) / count_ * size_of(view.dtype);
          items.push_back({view.data(buffers) + index * bytes, std::span(view.shape).subspan(1)});
        }
        function_.run(items);
      }
    });
  }
  int64_t work() const override { return count_ * elements_ * kWorkPerElement; }

 private:
  const Extern& function_;
  /// The result's is the last.
  std::vector<BoundView> views_;
  int64_t count_, elements_ = 0;
};

}  // namespace

std::unique_ptr<Launch> bind(const Extern& function, Operands operands, const BoundView& result) {
  std::vector<BoundView> views(operands.begin(), operands.end());
  views.push_back(result);
  return std::make_unique<ExternLaunch>(function, std::move(views));
}

}  // namespace proa::cpu
