#include "run/host_steps.h"

#include "graph/evaluate.h"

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
  CheckLaunch(const Check& check, const Call& call, const Ints& symbols)
      : check_(check), sizes_(evaluate(check.sizes, symbols)) {
    for (const View& operand : call.operands)
      operands_.push_back(proa::bind(operand, std::span(symbols)));
  }

  void run(std::byte* const* buffers) const override {
    if (*operands_[0].data(buffers) != std::byte{0}) return;
    std::string after = check_.after;
    for (const int64_t size : sizes_) after = format(after, size);
    const std::string witness =
        operands_.size() > 1 ? to_text(Scalar::load(operands_[1].dtype, operands_[1].data(buffers)))
                             : "";
    raise_error(check_.kind, check_.before + witness + after);
  }
  int64_t work() const override { return 1; }

 private:
  const Check& check_;
  std::vector<BoundView> operands_;
  Ints sizes_;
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
  return primitive_of<Check>(step) || primitive_of<GenerateShape>(step) || size_read_by(step);
}

std::unique_ptr<Launch> bind_host_step(const Call& call, const Ints& symbols) {
  if (const auto* check = dynamic_cast<const Check*>(call.primitive.get())) {
    return std::make_unique<CheckLaunch>(*check, call, symbols);
  }
  const auto* shape = dynamic_cast<const GenerateShape*>(call.primitive.get());
  if (!shape) return nullptr;
  return std::make_unique<ShapeLaunch>(evaluate(shape->sizes, symbols),
                                       proa::bind(call.result.value(), std::span(symbols)));
}

const ReadSize* size_read_by(const Step& step) { return primitive_of<ReadSize>(step); }

}  // namespace proa
