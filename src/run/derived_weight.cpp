#include "run/derived_weight.h"

#include "run/executable.h"

namespace proa {
namespace {

class DerivedWeight final : public Weight {
 public:
  DerivedWeight(const Plan& recipe, Weight& source, Device& device)
      : source_(source),
        name_(to_text(recipe)),
        bytes_(recipe.buffer_bytes[recipe.outputs[0].buffer].evaluate({})),
        derive_([recipe, &device](const std::byte* buffer) {
          auto* const input = const_cast<std::byte*>(buffer);
          Buffer made;
          BoundExecutable(std::make_shared<const Executable>(recipe, device), {})
              .run({&input, 1}, {&made, 1});
          return made;
        }) {}

  int64_t bytes() const override { return bytes_; }
  const std::byte* in_form(const Form& form) override { return source_.in_form(of_source(form)); }
  std::optional<int64_t> offset_of(const Form& form) override {
    return source_.offset_of(of_source(form));
  }
  bool passes(const Test& test) override {
    return source_.passes(
        {name_ + test.name, [derive = derive_, passes = test.passes](const std::byte* buffer) {
           return passes(derive(buffer).data());
         }});
  }

 private:
  Form of_source(const Form& form) const {
    return {name_ + form.name, form.bytes,
            [derive = derive_, make = form.make](const std::byte* buffer, std::byte* to) {
              make(derive(buffer).data(), to);
            }};
  }

  Weight& source_;
  std::string name_;
  int64_t bytes_;
  std::function<Buffer(const std::byte*)> derive_;
};

class KernelWithRecipe final : public Kernel {
 public:
  KernelWithRecipe(const Call& call, Weight& source, Device& device)
      : weight_(*call.recipe, source, device), kernel_(device.compile(call, &weight_)) {}

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override {
    return kernel_->bind(symbols);
  }

 private:
  DerivedWeight weight_;
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

std::unique_ptr<Kernel> compile_with_recipe(const Call& call, Weight& source, Device& device) {
  return std::make_unique<KernelWithRecipe>(call, source, device);
}

}  // namespace proa
