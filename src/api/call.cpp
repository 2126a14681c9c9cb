// A call's arguments, matched with an op's parameters as Python would match them.
#include "proa/call.h"

#include <algorithm>
#include <map>

#include "api/access.h"
#include "ops/signature.h"
#include "run/dispatch.h"
#include "run/host.h"

namespace proa::api {
namespace {

using Kind = ops::ParameterKind;
using Role = ops::Parameter::Role;

/// Sizes past this mean "the end", and leave room for an op's arithmetic.
constexpr int64_t kFarthest = int64_t{1} << 62;

template <class T>
const T* as(const Argument& argument) {
  return std::get_if<T>(&argument.value);
}

Argument from_default(const ops::Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute.content)) return *text;
  if (const auto* number = std::get_if<Scalar>(&attribute.content)) {
    if (number->kind() == NumberKind::Bool) return number->truth();
    return number->kind() == NumberKind::Integer ? Argument(number->integer()) : number->real();
  }
  const auto* list = std::get_if<ops::Attribute::List>(&attribute.content);
  if (!list) return none;
  Argument::List items(list->size());
  std::ranges::transform(*list, items.begin(), from_default);
  return items;
}

/// A number, or the one element of a tensor.
std::optional<Scalar> number_of(const Argument& argument) {
  if (const auto* truth = as<bool>(argument)) return *truth;
  if (const auto* integer = as<int64_t>(argument)) return *integer;
  if (const auto* real = as<double>(argument)) return *real;
  if (const auto* both = as<std::complex<double>>(argument)) {
    return Scalar(both->real(), both->imag());
  }
  const auto* x = as<Tensor>(argument);
  return x && x->numel() == 1 ? std::optional(element_at(Access::unwrap(*x))) : std::nullopt;
}

/// Adds arguments to a call. Each function returns false for one that is not of the kind.
class Encoder {
 public:
  explicit Encoder(OpCall& call) : call_(call) {}

  bool add(const ops::ParameterType& type, const Argument& argument) {
    if (type.optional && as<std::nullopt_t>(argument)) return added(call_.none());
    switch (type.kind) {
      case Kind::Tensors: return add_list(Kind::Tensor, argument);
      case Kind::Sizes: return add_list(Kind::Size, argument);
      case Kind::Ints: return add_list(Kind::Int, argument);
      case Kind::Index: return add_list(Kind::Index, argument);
      default: return add_item(type.kind, argument, false);
    }
  }

 private:
  static bool added(OpCall& /*call*/) { return true; }

  /// A single item stands for a list of one, and a tensor of integers for a list of them.
  bool add_list(Kind kind, const Argument& argument) {
    const auto* x = as<Tensor>(argument);
    if (x && (kind == Kind::Size || kind == Kind::Int) && is_integer(internal(x->dtype()))) {
      return add_list(kind, x->to_vector<int64_t>());
    }
    const auto* list = as<Argument::List>(argument);
    const std::span items = list ? std::span(*list) : std::span(&argument, 1);
    call_.list(std::ssize(items));
    return std::ranges::all_of(items, [&](const Argument& item) { return add_item(kind, item); });
  }

  bool add_item(Kind kind, const Argument& argument, bool listed = true) {
    const auto* x = as<Tensor>(argument);
    if (x && (kind == Kind::Tensor || kind == Kind::Operand || kind == Kind::Index)) {
      if (kind != Kind::Index || !x->shape().empty() || !is_integer(internal(x->dtype()))) {
        return added(call_.tensor(Access::unwrap(*x)));
      }
    }
    const std::optional<Scalar> number = number_of(argument);
    const bool whole = number && number->kind() == NumberKind::Integer;
    const auto* text = as<std::string>(argument);
    switch (kind) {
      case Kind::Operand: return number && added(call_.number(*number));
      case Kind::Size:
        return whole && added(call_.size(listed ? clamped(number->integer()) : number->integer()));
      case Kind::Index: return whole ? add_item(Kind::Size, argument) : add_index_item(argument);
      case Kind::Int: return whole && added(call_.constant(*number));
      case Kind::Bool:
      case Kind::Float:
        return number && number->kind() != NumberKind::Complex && added(call_.constant(*number));
      case Kind::Scalar: return number && added(call_.constant(*number));
      case Kind::String: return text && added(call_.text(*text));
      case Kind::DType: {
        const auto* given = as<DType>(argument);
        const auto dtype = given ? internal(*given) : dtype_named(text ? *text : "");
        return dtype && added(call_.dtype(*dtype));
      }
      case Kind::Attribute:
        if (as<Argument::List>(argument)) return add_list(kind, argument);
        if (as<std::nullopt_t>(argument)) return added(call_.none());
        return add_item(text ? Kind::String : Kind::Scalar, argument);
      default: return false;
    }
  }

  bool add_index_item(const Argument& item) {
    if (as<std::nullopt_t>(item)) return added(call_.new_axis());
    if (as<Ellipsis>(item)) return added(call_.ellipsis());
    const auto* slice = as<Slice>(item);
    if (!slice) return false;
    call_.slice();
    for (const std::optional<int64_t>& bound : {slice->start, slice->stop, slice->step}) {
      bound ? call_.size(clamped(*bound)) : call_.none();
    }
    return true;
  }

  static int64_t clamped(int64_t size) { return std::clamp(size, -kFarthest, kFarthest); }

  OpCall& call_;
};

/// Fills in the call, or else says why the arguments do not fit.
std::string match(std::initializer_list<Argument> arguments, OpCall& call) {
  // The runtime's lock guards this.
  static std::map<const ops::Op*, std::vector<ops::Parameter>> parsed;
  if (!parsed.contains(call.op)) parsed[call.op] = ops::parameters_of(*call.op);
  const std::vector<ops::Parameter>& parameters = parsed[call.op];

  std::vector<const Argument*> given(parameters.size());
  for (size_t position = 0; const Argument& argument : arguments) {
    const size_t own = position++;
    if (as<std::monostate>(argument)) continue;
    const auto takes = [&](const ops::Parameter& parameter) {
      if (!argument.keyword.empty()) {
        return std::ranges::count(parameter.keywords, argument.keyword) > 0;
      }
      return std::cmp_equal(&parameter - parameters.data(), own) && !parameter.keyword_only;
    };
    const auto found = std::ranges::find_if(parameters, takes);
    if (found == parameters.end()) {
      return argument.keyword.empty() ? "it got too many positional arguments"
                                      : format("it has no argument '{}'", argument.keyword);
    }
    if (std::exchange(given[found - parameters.begin()], &argument)) {
      return format("it got several values for '{}'", found->name());
    }
  }

  int next = 0;
  const auto add_seeds = [&](int end) {
    for (; next < end; ++next) call.seed();
  };
  for (size_t index = 0; const ops::Parameter& parameter : parameters) {
    const Argument* argument = given[index++];
    if (parameter.role != Role::Op) {
      if (!argument || as<std::nullopt_t>(*argument)) continue;
      if (parameter.role == Role::Name && as<std::string>(*argument)) continue;
      return format("{} is for Python alone", parameter.name());
    }
    if (!argument && !parameter.fallback) return format("{} is missing", parameter.name());
    add_seeds(parameter.position);
    ++next;
    const Argument fallback = argument ? Argument() : from_default(*parameter.fallback);
    if (!argument) argument = &fallback;
    const bool lone = parameter.needs_list && !as<Tensor>(*argument) && number_of(*argument);
    if (lone || !Encoder(call).add(parameter.type, *argument)) {
      return format("{} must be {}", parameter.name(), ops::description(parameter.type.kind));
    }
  }
  add_seeds(std::ssize(call.op->parameters));
  return {};
}

/// The ops that `path` calls, and whether it names their twin that writes in place.
std::pair<std::vector<const ops::Op*>, bool> overloads_at(std::string_view path) {
  if (const auto found = ops::ops_at(path); !found.empty()) {
    return {{found.begin(), found.end()}, false};
  }
  std::vector<const ops::Op*> twins;
  for (const ops::Op* op : ops::ops_at(path.substr(0, path.size() - 1))) {
    if (path.ends_with('_') && (op->traits & ops::kInPlace) != 0) twins.push_back(op);
  }
  if (twins.empty()) fail(ErrorKind::NotImplemented, "there is no op named {}", path);
  return {twins, true};
}

}  // namespace

Results call(std::string_view path, std::initializer_list<Argument> arguments) {
  const RuntimeLock lock;
  const auto [overloads, twin] = overloads_at(path);
  std::string reasons;
  for (const ops::Op* op : overloads) {
    OpCall encoded(*op, twin);
    if (const std::string reason = match(arguments, encoded); !reason.empty()) {
      reasons += (reasons.empty() ? "" : "; or ") + reason;
      continue;
    }
    CallResults results = dispatch(encoded);
    std::vector<Tensor> tensors;
    for (proa::Tensor& x : results.tensors) tensors.push_back(Access::wrap(std::move(x)));
    return Results(std::move(tensors));
  }
  fail(ErrorKind::Type, "{}: {}", path, reasons);
}

}  // namespace proa::api
