#include "run/host_steps.h"

#include "compile/number_checks.h"
#include "graph/evaluate.h"
#include "run/lock.h"

namespace proa {
namespace {

template <class P>
const P* primitive_of(const Step& step) {
  const auto* call = std::get_if<Call>(&step);
  return call ? dynamic_cast<const P*>(call->primitive.get()) : nullptr;
}

/// Raises a Check's error unless its first operand is true.
class CheckLaunch final : public Launch {
 public:
  CheckLaunch(const Check& check, const Call& call, const Ints& symbols, const Device& device)
      : check_(check), device_(device), sizes_(evaluate(check.sizes, symbols)) {
    for (const View& operand : call.operands)
      operands_.push_back(proa::bind(operand, std::span(symbols)));
  }

  void run(std::byte* const* buffers) const override {
    const auto read = [&](const BoundView& view) {
      return read_element(device_, view.dtype, view.data(buffers));
    };
    if (read(operands_[0]).truth()) return;
    std::string after = check_.after;
    for (const int64_t size : sizes_) after = format(after, size);
    const std::string witness = operands_.size() > 1 ? to_text(read(operands_[1])) : "";
    raise_error(check_.kind, check_.before + witness + after);
  }
  /// It waits for all that an accelerator has been given.
  int64_t work() const override { return device_.is_cpu() ? 1 : kWorkWorthUnlocking; }

 private:
  const Check& check_;
  const Device& device_;
  std::vector<BoundView> operands_;
  Ints sizes_;
};

class NumbersLaunch final : public Launch {
 public:
  NumbersLaunch(const Graph& check, const Call& call, Ints symbols)
      : check_(check), call_(call), symbols_(std::move(symbols)) {}

  void run(std::byte* const* buffers) const override {
    std::vector<Array> numbers;
    for (const View& view : call_.operands)
      numbers.push_back({view.dtype, {}, {Scalar::load(view.dtype, buffers[view.buffer])}});
    Ints symbols = symbols_;
    evaluate(check_, numbers, symbols);
  }
  int64_t work() const override { return 1; }

 private:
  const Graph& check_;
  const Call& call_;
  Ints symbols_;
};

class ShapeLaunch final : public Launch {
 public:
  ShapeLaunch(Ints sizes, BoundView result)
      : sizes_(std::move(sizes)), result_(std::move(result)) {}

  void run(std::byte* const* buffers) const override {
    auto size = sizes_.begin();
    for_each_index(result_.shape, [&](const Ints& index) {
      int64_t place = 0;
      for (size_t axis = 0; axis < index.size(); ++axis)
        place += index[axis] * result_.strides[axis];
      Scalar(*size++).store(result_.dtype, result_.data(buffers) + place * size_of(result_.dtype));
    });
  }
  int64_t work() const override { return 1; }

 private:
  Ints sizes_;
  BoundView result_;
};

}  // namespace

bool is_host_step(const Step& step) {
  return primitive_of<Check>(step) || primitive_of<CheckOfNumbers>(step) ||
         primitive_of<GenerateShape>(step) || size_read_by(step);
}

std::unique_ptr<Launch> bind_host_step(const Call& call, const Ints& symbols,
                                       const Device& device) {
  if (const auto* check = dynamic_cast<const Check*>(call.primitive.get())) {
    return std::make_unique<CheckLaunch>(*check, call, symbols, device);
  }
  if (const auto* check = dynamic_cast<const CheckOfNumbers*>(call.primitive.get())) {
    return std::make_unique<NumbersLaunch>(*check, call, symbols);
  }
  const auto* shape = dynamic_cast<const GenerateShape*>(call.primitive.get());
  if (!shape) return nullptr;
  return std::make_unique<ShapeLaunch>(evaluate(shape->sizes, symbols),
                                       proa::bind(call.result.value(), std::span(symbols)));
}

const ReadSize* size_read_by(const Step& step) { return primitive_of<ReadSize>(step); }

}  // namespace proa
