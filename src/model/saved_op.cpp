#include "model/saved_op.h"

#include <algorithm>
#include <set>

#include "ops/signature.h"

namespace proa::model {
namespace {

using Kind = ops::ParameterKind;
using List = Argument::List;

/// Requests for a fused or quantized kernel, which change nothing while they are off.
bool is_switched_off(std::string_view attribute, const Argument& value) {
  const auto* number = std::get_if<Scalar>(&value.content);
  return (attribute.starts_with("fuse") || attribute == "use_quantizer" ||
          attribute == "force_fp32_output" || attribute == "use_addto") &&
         (is_empty(value) || (number && !number->truth()));
}

std::string brief(const Argument& argument) {
  if (const auto* number = std::get_if<Scalar>(&argument.content)) return to_text(*number);
  if (const auto* word = std::get_if<std::string>(&argument.content)) return "'" + *word + "'";
  if (const auto* dtype = std::get_if<DType>(&argument.content)) return to_text(*dtype);
  const auto* list = std::get_if<List>(&argument.content);
  if (!list) return is_none(argument) ? "None" : "a tensor";
  std::vector<std::string> items;
  for (const Argument& item : *list) {
    items.push_back(items.size() < 8 ? brief(item) : "...");
    if (items.size() > 8) break;
  }
  return to_text(items);
}

[[noreturn]] void refuse(std::string_view what, std::string_view wanted,
                         const std::optional<Argument>& argument) {
  if (!argument) fail(ErrorKind::Value, "{} is missing", what);
  fail(ErrorKind::Value, "{} must be {}, got {}", what, wanted, brief(*argument));
}

template <class T>
T held(const std::optional<Argument>& argument, std::string_view what, Kind kind) {
  const T* found = argument ? std::get_if<T>(&argument->content) : nullptr;
  if (!found) refuse(what, description(kind), argument);
  return *found;
}

/// Whether it can stand for a parameter of this kind, once numbers have the kind's own type.
bool conform(Argument& argument, Kind kind) {
  auto& content = argument.content;
  if (std::holds_alternative<Variable>(content)) return kind != Kind::String && kind != Kind::DType;
  const auto* number = std::get_if<Scalar>(&content);
  const bool real = number && number->kind() != NumberKind::Complex;
  const auto each = [&](Kind item_kind) {
    auto* list = std::get_if<List>(&content);
    return list && std::ranges::all_of(*list, [&](auto& item) { return conform(item, item_kind); });
  };
  switch (kind) {
    case Kind::Tensors: return each(Kind::Tensor);
    case Kind::Operand:
    case Kind::Scalar: return number != nullptr;
    case Kind::Bool:
    case Kind::Float:
      if (real) content = kind == Kind::Bool ? Scalar(number->truth()) : Scalar(number->real());
      return real;
    case Kind::Size:
    case Kind::Int:
      if (!real || static_cast<double>(number->integer()) != number->real()) return false;
      content = Scalar(number->integer());
      return true;
    case Kind::Sizes:
    case Kind::Ints:
      if (number) content = List{argument};
      return each(Kind::Int);
    case Kind::String: return std::holds_alternative<std::string>(content);
    case Kind::DType: {
      const auto* name = std::get_if<std::string>(&content);
      if (const auto dtype = name   ? dtype_named(*name)
                             : real ? dtype_coded(number->integer())
                                    : std::nullopt) {
        content = *dtype;
      }
      return std::holds_alternative<DType>(content);
    }
    case Kind::Attribute:
      return std::holds_alternative<List>(content) ? each(kind)
                                                   : !std::holds_alternative<DType>(content);
    case Kind::Tensor:
    case Kind::Seed:
    case Kind::Index: break;
  }
  return false;
}

}  // namespace

std::optional<Argument> SavedOp::take(std::string_view parameter) {
  if (const auto found = attributes.find(parameter); found != attributes.end()) {
    return std::move(attributes.extract(found).mapped());
  }
  if (operands.empty()) return std::nullopt;
  Argument operand = std::move(operands.front());
  operands.erase(operands.begin());
  return operand;
}

void SavedOp::expect_all_taken() const {
  for (const auto& [attribute, value] : attributes) {
    if (is_hint(attribute) || is_switched_off(attribute, value)) continue;
    // Where these matter, the op declares them.
    if (attribute == "is_test" || attribute == "place") continue;
    fail(ErrorKind::NotImplemented, "its argument {} (here {}) is not supported", attribute,
         brief(value));
  }
  if (!std::ranges::all_of(operands, is_none)) fail(ErrorKind::Value, "it has too many operands");
}

program::Apply bind(const ops::Op& op, SavedOp saved) {
  program::Apply apply{&op, List(op.parameters.size()), std::move(saved.results)};
  for (const ops::Parameter& parameter : parameters_of(op)) {
    if (parameter.role != ops::Parameter::Role::Op) continue;
    const auto keyword = std::ranges::find_if(
        parameter.keywords, [&](std::string_view name) { return saved.attributes.contains(name); });
    std::optional<Argument> argument =
        saved.take(keyword != parameter.keywords.end() ? *keyword : parameter.name());
    const bool unset = !argument || (is_none(*argument) && !parameter.type.optional);
    if (unset && parameter.fallback) argument = argument_of(*parameter.fallback);
    if (parameter.type.optional && (!argument || is_none(*argument))) continue;
    if (!argument || !conform(*argument, parameter.type.kind)) {
      refuse(parameter.name(), description(parameter.type.kind), argument);
    }
    apply.arguments[parameter.position] = std::move(*argument);
  }
  saved.expect_all_taken();
  return apply;
}

bool is_hint(std::string_view attribute) {
  static const auto& hints = *new std::set<std::string_view>{
      // Where the op came from, and what training or a compiler's pass noted on it.
      "op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "struct_name",
      "chunk_id", "origin_id", "stop_gradient", "persistable", "trainable", "with_quant_attr",
      "out_threshold", "skip_quant", "sym_shape_str", "comp_op_name", "is_inplace",
      "quantization_type", "activation_bits", "weight_bits", "skip_eager_deletion_vars",
      "@ENABLE_CACHE_RUNTIME_CONTEXT@",
      // Which device or library runs it.
      "force_cpu", "place_type", "dst_place_type", "use_cudnn", "use_gpudnn", "use_mkldnn",
      "use_onednn", "mkldnn_data_type", "onednn_data_type", "x_data_format", "y_data_format",
      "exhaustive_search", "workspace_size_MB", "inplace",
      // Settings of kernels that are only used when a switch asks for them.
      "fuse_brelu_threshold", "Scale_in", "Scale_in_eltwise", "Scale_weights", "Scale_x", "Scale_y",
      "Scale_out",
      // How an embedding's gradient is held and sent.
      "is_sparse", "is_distributed", "remote_prefetch", "trainer_id", "slot", "height_sections",
      "epmap", "table_names", "entry", "entry_config", "table_class", "grad_inplace"};
  // The range that quantisation saw in a slot, as in Out0_threshold.
  return hints.contains(attribute) || attribute.ends_with("0_threshold") ||
         attribute.ends_with("1_threshold");
}

bool is_empty(const Argument& argument) {
  const auto* list = std::get_if<List>(&argument.content);
  const auto* word = std::get_if<std::string>(&argument.content);
  return is_none(argument) || (list && list->empty()) || (word && word->empty());
}

Argument list_of(const Ints& numbers) {
  List items;
  for (const int64_t number : numbers) items.push_back({Scalar(number)});
  return {items};
}

Argument argument_of(const ops::Attribute& literal) {
  if (const auto* number = std::get_if<Scalar>(&literal.content)) return {*number};
  if (const auto* word = std::get_if<std::string>(&literal.content)) return {*word};
  const auto* list = std::get_if<ops::Attribute::List>(&literal.content);
  if (!list) return {};
  List items;
  for (const ops::Attribute& item : *list) items.push_back(argument_of(item));
  return {items};
}

Variable variable_in(const std::optional<Argument>& argument, std::string_view what) {
  return held<Variable>(argument, what, Kind::Tensor);
}

Scalar number_in(const std::optional<Argument>& argument, std::string_view what) {
  return held<Scalar>(argument, what, Kind::Scalar);
}

std::string text_in(const std::optional<Argument>& argument, std::string_view what) {
  return held<std::string>(argument, what, Kind::String);
}

DType dtype_in(const std::optional<Argument>& argument, std::string_view what) {
  std::optional<Argument> conformed = argument;
  if (conformed) conform(*conformed, Kind::DType);
  return held<DType>(conformed, what, Kind::DType);
}

const List& list_in(const Argument& argument, std::string_view what) {
  const auto* list = std::get_if<List>(&argument.content);
  if (!list) refuse(what, "a list", argument);
  return *list;
}

std::optional<DType> dtype_coded(int64_t code) {
  using enum DType;
  constexpr std::array kFromZero{Bool, Int16, Int32, Int64, Float16, Float32, Float64};
  constexpr std::array kFromTwenty{UInt8, Int8, BFloat16, Complex64, Complex128};
  if (code >= 0 && code < std::ssize(kFromZero)) return kFromZero[code];
  if (code >= 20 && code < 20 + std::ssize(kFromTwenty)) return kFromTwenty[code - 20];
  return std::nullopt;
}

}  // namespace proa::model
