// Gradient control and effects: their rules and their builders.
#include "graph/graph.h"
#include "graph/primitives.h"

namespace proa {

std::string Detach::describe() const { return "detach"; }
Type Detach::infer(const Values& inputs) const { return inputs[0].type(); }

std::string CustomGradient::describe() const { return "custom_gradient"; }
Type CustomGradient::infer(const Values& inputs) const { return inputs[0].type(); }

Values CustomGradient::gradient(const Value& out, const Value& grad) const {
  Values grads = rule(out, grad);
  PROA_INVARIANT(grads.size() + 1 == out.inputs().size(), "a rule gave {} gradients for {} inputs",
                 grads.size(), out.inputs().size() - 1);
  grads.insert(grads.begin(), Value());
  return grads;
}

std::string Check::describe() const { return format("check '{}...{}'", before, after); }
Type Check::infer(const Values& /*inputs*/) const { return {DType::Bool, {}}; }

std::string ReadSize::describe() const { return format("read_size {}", spelling(size)); }
Type ReadSize::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].rank() == 0 && inputs[0].dtype() == DType::Int64, "a size of {} {}",
                 inputs[0].dtype(), inputs[0].shape());
  return inputs[0].type();
}

namespace prim {

Value detach(const Value& x) {
  return is_complex(x.dtype()) ? as_complex(detach(as_real(x))) : make<Detach>({x});
}

Value with_gradient(const Value& result, const Values& inputs, GradientRule rule) {
  if (is_complex(result.dtype())) {
    return as_complex(
        with_gradient(as_real(result), inputs, [rule](const Value& out, const Value& grad) {
          return rule(as_complex(out), as_complex(grad));
        }));
  }
  Values all{result};
  all.insert(all.end(), inputs.begin(), inputs.end());
  return make<CustomGradient>(std::move(all), std::move(rule));
}

Value keep(const Value& x) { return GraphScope::current().kept.emplace_back(x); }

void check(const Value& ok, const Value& witness, ErrorKind kind, std::string_view message,
           Dims sizes) {
  const auto over_all = [](const Value& x, Combine combine) {
    return reshape(reduce(x, combine, all_axes(x.rank())), {});
  };
  const Value culprits = select(ok, Scalar::lowest(witness.dtype()), witness);
  const size_t hole = message.find("{}");
  // Without a hole the message is all `after`, and the witness is left out.
  const bool names_witness = hole != std::string_view::npos;
  Values inputs{over_all(ok, Combine::Min)};
  if (names_witness) inputs.push_back(over_all(culprits, Combine::Max));
  GraphScope::current().effects.push_back(
      make<Check>(std::move(inputs), kind, std::string(message.substr(0, names_witness ? hole : 0)),
                  std::string(message.substr(names_witness ? hole + 2 : 0)), std::move(sizes)));
}

Dim read_size(const Value& count) {
  const auto& known_size = GraphScope::current().known_size;
  if (const std::optional<Dim> known = known_size ? known_size(count) : std::nullopt) return *known;
  Dim size = SizeScope::current().size_from_data();
  GraphScope::current().effects.push_back(make<ReadSize>({count}, size));
  return size;
}

}  // namespace prim
}  // namespace proa
