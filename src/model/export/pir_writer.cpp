#include "model/export/pir_writer.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "model/formats.h"
#include "run/result_types.h"

namespace proa::model {
namespace {

using List = Argument::List;
using Texts = std::vector<std::string>;

std::string json_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out = "\"";
  for (const unsigned char letter : text) {
    if (letter >= ' ' && letter != '"' && letter != '\\') {
      out += static_cast<char>(letter);
    } else {
      out += std::string("\\u00") + kDigits[letter / 16] + kDigits[letter % 16];
    }
  }
  return out + '"';
}

std::string tagged(std::string_view kind, const std::string& data) {
  return format(R"({"#":"{}","D":{}})", kind, data);
}

std::string type_text(const VariableType& type) {
  const std::string head = format(R"([{"#":"0.{}"},{},"NCHW")",
                                  kElementTypes[static_cast<size_t>(type.dtype)], type.shape);
  return type.is_array ? tagged("1.t_dense_tensor_array", head + "]")
                       : tagged("0.t_dtensor", head + ",[],0]");
}

/// A lone item stands for a list of one, and None for an empty one.
List items_of(const Argument& given) {
  const auto* list = std::get_if<List>(&given.content);
  return list ? *list : is_none(given) ? List() : List{given};
}

std::string attribute_text(std::string_view name, const Argument& given, std::string_view type) {
  if (type.ends_with("[]") || type == "intarray") {
    Texts items;
    for (const Argument& item : items_of(given)) {
      items.push_back(type == "intarray"
                          ? to_text(number_in(item, name).integer())
                          : attribute_text(name, item, type.substr(0, type.size() - 2)));
    }
    return tagged(type == "intarray" ? "1.a_intarray" : "0.a_array", to_text(items));
  }
  if (type == "place") return tagged("1.a_place", R"([0,0,""])");
  if (type == "str") return tagged("0.a_str", json_string(text_in(given, name)));
  if (type == "dtype") {
    return tagged("1.a_dtype", json_string(is_none(given) ? "Undefined(ALL_DTYPE)"
                                                          : to_text(dtype_in(given, name))));
  }
  Scalar number = number_in(given, name);
  if (type == "numbers") type = number.kind() == NumberKind::Float ? "f64" : "i64";
  const std::string kind = format("0.a_{}", type);
  if (type == "bool") return tagged(kind, number.truth() ? "true" : "false");
  if (type == "i32") number = std::clamp<int64_t>(number.integer(), INT32_MIN, INT32_MAX);
  if (type[0] == 'i') return tagged(kind, to_text(number.integer()));
  const double real = number.to(type == "f32" ? DType::Float32 : DType::Float64).real();
  if (std::isfinite(real))
    return tagged(kind, real == 0 && std::signbit(real) ? "-0.0" : to_text(real));
  // Paddle writes "NaN", but reads only this spelling.
  return format(R"({"#":"{}","VD":"{}"})", kind,
                std::isnan(real) ? "NAN"
                : real > 0       ? "INF"
                                 : "-INF");
}

std::string named(std::string_view name, const std::string& attribute) {
  return format(R"({"AT":{},"N":"{}"})", attribute, name);
}

}  // namespace

DType widened(DType dtype) {
  return size_of(dtype) >= 4 ? dtype : is_float(dtype) ? DType::Float32 : DType::Int32;
}

Item::Item(const Variables& variables) : Argument{List()} {
  for (const Variable variable : variables) std::get<List>(content).push_back({variable});
}

Variable PirWriter::add_value(const VariableType& type, bool is_argument) {
  types_.push_back(type);
  ++last_id_;
  uses_.push_back(
      {is_argument ? -last_id_ : last_id_, type_text(type), tracked && is_inexact(type.dtype)});
  return static_cast<Variable>(types_.size() - 1);
}

PirWriter::Uses PirWriter::uses(const Variables& values) {
  Uses all;
  for (const Variable value : values) all.push_back(use(value));
  return all;
}

PirWriter::Use PirWriter::list(const Variables& values) {
  Texts types;
  for (const Use& item : uses(values)) types.push_back(item.type);
  return {++last_id_, tagged("0.t_vec", to_text(types)),
          std::ranges::any_of(uses(values), &Use::wants_gradient)};
}

void PirWriter::write(std::string_view kind, const Uses& operands, const std::string& attributes,
                      const Uses& results, const std::string& regions) {
  Texts in, out, stops;
  for (const Use& operand : operands) in.push_back(format(R"({"%":{}})", operand.id));
  for (const Use& result : results) {
    out.push_back(format(R"({"%":{},"TT":{}})", result.id, result.type));
    stops.push_back(attribute_text("", {Scalar(!result.wants_gradient)}, "bool"));
  }
  ops_.push_back(format(R"({"#":"{}","A":{},"I":{},"O":{},"OA":[{}]{}})", kind, attributes, in, out,
                        named("stop_gradient", tagged("0.a_array", to_text(stops))),
                        regions.empty() ? "" : format(R"(,"regions":[{}])", regions)));
}

Variable PirWriter::integer(const Argument& given) {
  const auto* variable = std::get_if<Variable>(&given.content);
  return variable ? reshape(cast(*variable, DType::Int64), {})
                  : number(number_in(given, "a size"), DType::Int64);
}

PirWriter::Use PirWriter::operand(const Argument& given, std::string_view type, DType dtype) {
  const auto* variable = std::get_if<Variable>(&given.content);
  const List items = items_of(given);
  Variables values;
  if (type == "ints") {
    const Ints shape{std::ssize(items)};
    if (variable && this->type(*variable).shape.size() == 1) return use(*variable);
    if (std::ranges::all_of(items,
                            [](auto& x) { return std::holds_alternative<Scalar>(x.content); })) {
      return use(call("full_int_array", {items}, {DType::Int64, shape}));
    }
    for (const Argument& item : items) values.push_back(integer(item));
    return use(call("stack", {values, 0}, {DType::Int64, shape}));
  }
  if (items.empty()) return {};
  if (const auto* scalar = std::get_if<Scalar>(&given.content)) {
    if (type.empty()) return use(number(*scalar, dtype));
    return use(number(*scalar,
                      type == "int"     ? DType::Int32
                      : is_float(dtype) ? dtype
                                        : scalar->dtype(),
                      {1}));
  }
  // Paddle's kernels take indices of 32 or 64 bits, and a half weight only beside a half input.
  const auto widen = [&](Variable x) {
    const DType own = this->type(x).dtype;
    const bool is_narrow = type.empty() ? own != dtype : type == "index" || is_half(own);
    return is_narrow && !this->type(x).is_array ? cast(x, widened(own)) : x;
  };
  if (variable) return use(widen(*variable));
  for (const Argument& item : items) {
    values.push_back(type == "sizes" ? integer(item) : widen(variable_in(item, "an operand")));
  }
  const Use combined = list(values);
  write("0.combine", uses(values), "[]", {combined});
  return combined;
}

Variables PirWriter::call_for_all(std::string_view name, Items arguments, const MaybeTypes& given) {
  const SavedSignature* signature = SavedSignature::find(name);
  PROA_INVARIANT(signature != nullptr, "the op {} has no signature", name);
  std::optional<DType> own;
  for (size_t index = 0; index < signature->parameters.size(); ++index) {
    const auto& parameter = signature->parameters[index];
    if (index == arguments.size()) arguments.push_back(default_argument(name, parameter.name));
    if (!parameter.type.empty()) continue;
    for_each_variable(arguments[index], [&](Variable x) { own = own.value_or(type(x).dtype); });
  }
  if (!own) own = given.at(0)->dtype;
  const DType dtype = signature->takes == SavedSignature::Takes::Anything ? *own : widened(*own);

  Uses operands, results;
  Texts attributes;
  for (size_t index = 0; const auto& [parameter, type, is_operand] : signature->parameters) {
    const Argument& argument = arguments[index++];
    if (is_operand) operands.push_back(operand(argument, type, dtype));
    if (!is_operand)
      attributes.push_back(named(parameter, attribute_text(parameter, argument, type)));
  }
  const bool wants_gradient = name == "data" || std::ranges::any_of(operands, &Use::wants_gradient);
  Variables values, listed;
  const auto add_result = [&](VariableType type) {
    if (type.dtype == *own) type.dtype = dtype;
    use(values.emplace_back(add_value(type))).wants_gradient &= wants_gradient;
    return values.back();
  };
  Use list_of_rest;
  for (size_t index = 0; !given.empty() && index <= signature->other_results.size(); ++index) {
    const std::string_view role = index == 0 ? "" : signature->other_results[index - 1];
    if (role == "list") {
      while (values.size() < given.size())
        listed.push_back(add_result(given[values.size()].value()));
      results.push_back(list_of_rest = list(listed));
    } else if (values.size() < given.size() && given[values.size()]) {
      results.push_back(use(add_result(*given[values.size()])));
    } else {
      results.push_back(use(add_result({role == "bytes" ? DType::UInt8 : dtype, {-1}})));
    }
  }
  write(format("1.{}", name), operands, to_text(attributes), results);
  if (!listed.empty()) write("0.split", {list_of_rest}, "[]", uses(listed));
  values.resize(std::min(values.size(), given.size()));
  for (size_t index = 0; index < values.size(); ++index) {
    if (given[index]) values[index] = cast(values[index], given[index]->dtype);
  }
  return values;
}

Variable PirWriter::cast(Variable x, DType dtype) {
  if (type(x).dtype == dtype) return x;
  return call("cast", {x, dtype}, {dtype, type(x).shape});
}

Variable PirWriter::reshape(Variable x, const Ints& shape) {
  return type(x).shape == shape ? x : call("reshape", {x, shape}, {type(x).dtype, shape});
}

Variable PirWriter::number(Scalar number, DType dtype, const Ints& shape) {
  // The value of `full` is a double.
  if (dtype == DType::Int64 && Scalar(number.real()).integer() != number.integer()) {
    return call("assign_value", {shape, dtype, number}, {dtype, shape});
  }
  return call("full", {shape, number.to(dtype), dtype}, {dtype, shape});
}

Variable PirWriter::parameter(const program::Port& port) {
  const Variable value = add_value({port.dtype, port.shape.value()});
  use(value).wants_gradient = port.trainable;
  ops_.push_back(
      format(R"({"#":"p","A":[0,1,1,{}],"DA":[],"O":{"%":{},"TT":{}},"OA":[1,{},{}],"QA":[]})",
             json_string(port.name), use(value).id, use(value).type, int{!port.trainable},
             int{port.trainable}));
  return value;
}

std::string PirWriter::region(const Variables& arguments, const std::function<void()>& write_ops) {
  const int number = region_count_++;
  Texts outer = std::exchange(ops_, {}), declared;
  for (const Use& argument : uses(arguments)) {
    declared.push_back(format(R"({"#":{},"TT":{}})", argument.id, argument.type));
  }
  write_ops();
  return format(R"({"#":"region_{}","blocks":[{"#":"block_{}","args":{},"ops":{}}]})", number,
                number, declared, std::exchange(ops_, std::move(outer)));
}

/// Paddle hands a block's results on without copying them, so each must be the block's own.
Variables PirWriter::yielded(const Body& body) {
  const auto first = static_cast<Variable>(types_.size());
  Variables values = body();
  std::set<Variable> seen;
  for (Variable& value : values) {
    const bool is_own = value >= first && seen.insert(value).second;
    if (!is_own && !type(value).is_array) value = call("assign", {value}, type(value));
  }
  write("2.yield", uses(values), "[]", {});
  return values;
}

Variables PirWriter::branch(Variable condition, const Body& then, const Body& otherwise) {
  condition = cast(condition, DType::Bool);
  Variables first, second, results;
  std::string regions = region({}, [&] { first = yielded(then); });
  regions += "," + region({}, [&] { second = yielded(otherwise); });
  const auto agree = [&](Variable a, Variable b) {
    return type(a).is_array ||
           (type(a).dtype == type(b).dtype && type(a).shape.size() == type(b).shape.size());
  };
  if (!std::ranges::equal(first, second, agree)) {
    fail(ErrorKind::NotImplemented,
         "the number, dtypes or ranks of its results are known only when it runs");
  }
  for (size_t index = 0; index < first.size(); ++index) {
    results.push_back(add_value(either(type(first[index]), type(second[index]))));
  }
  write("1.if", {use(condition)}, "[]", uses(results), regions);
  return results;
}

Variables PirWriter::loop(Variable condition, const Variables& first,
                          const std::vector<VariableType>& types,
                          const std::function<Variables(const Variables&)>& body) {
  Variables operands{cast(condition, DType::Bool)}, arguments, results;
  operands.insert(operands.end(), first.begin(), first.end());
  for (const VariableType& type : types) arguments.push_back(add_value(type, true));
  const std::string text = region(arguments, [&] { yielded([&] { return body(arguments); }); });
  for (const VariableType& type : types) results.push_back(add_value(type));
  write("1.while", uses(operands), "[]", uses(results), text);
  return results;
}

std::string PirWriter::finish(const std::function<std::vector<program::Port>()>& body) {
  const std::string text = region({}, [&] {
    for (int column = 0; const program::Port& port : body()) {
      call("fetch", {port.variable, port.name, column++}, type(port.variable));
    }
  });
  return format(
      R"({"base_code":{"magic":"pir","trainable":true,"version":4},"program":{"regions":[{}]}})",
      text);
}

}  // namespace proa::model
