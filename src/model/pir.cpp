// Reads a PIR program: ops over numbered values, with regions for control flow.
#include <algorithm>
#include <limits>
#include <unordered_map>

#include "model/formats.h"
#include "model/json.h"
#include "model/limits.h"

namespace proa::model {
namespace {

using Item = Json::Item;
using List = Argument::List;
using program::Port;

constexpr int kNewestVersion = 4;

/// A kind without its dialect, which is a number and a dot.
std::string_view kind_of(Item item) {
  const std::string_view kind = item["#"].text();
  // Two dialects have ops of these names.
  if (kind == "0.split") return "builtin.split";
  if (kind == "0.slice") return "builtin.slice";
  const size_t dot = kind.find('.');
  if (dot == std::string_view::npos) return kind;
  const std::string_view dialect = kind.substr(0, dot);
  return dialect == "0" || dialect == "1" || dialect == "2" ? kind.substr(dot + 1) : kind;
}

/// A number, a list of numbers, or a complex number's two parts.
Argument numbers_in(Item data, bool is_complex = false) {
  if (is_complex) return {Scalar(data.at(0).number().real(), data.at(1).number().real())};
  if (!data.is_list()) return {data.number()};
  List items;
  for (const Item item : data.items()) items.push_back({item.number()});
  return {items};
}

Argument attribute_in(Item attribute) {
  const std::string_view kind = kind_of(attribute);
  if (const std::optional<Item> word = attribute.find("VD")) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (word->text() == "NaN" || word->text() == "NAN")
      return {Scalar(std::numeric_limits<double>::quiet_NaN())};
    if (word->text() == "INF") return {Scalar(kInfinity)};
    if (word->text() == "-INF") return {Scalar(-kInfinity)};
  }
  if (kind == "a_place") return {};
  const Item data = attribute["D"];
  if (kind == "a_str" || kind == "a_layout") return {std::string(data.text())};
  if (kind == "a_dtype") {
    if (data.text().starts_with("Undefined")) return {};
    if (const std::optional<DType> dtype = dtype_named(data.text())) return {*dtype};
    fail(ErrorKind::NotImplemented, "the dtype {} is not supported", data.text());
  }
  if (kind == "a_array") {
    List items;
    for (const Item item : data.items()) items.push_back(attribute_in(item));
    return {items};
  }
  if (kind == "a_scalar") {
    if (!data.at(0).text().starts_with("complex")) return {data.at(1).number()};
    return {Scalar(data.at(1).number().real(), data.at(2).number().real())};
  }
  if (kind == "a_f32" || kind == "a_f64") return {Scalar(data.number().real())};
  return numbers_in(data, kind == "a_c64" || kind == "a_c128");
}

/// The dtype and shape of a tensor's type.
Port port_of(Item type, std::string name, Variable variable) {
  const std::string_view kind = kind_of(type);
  const std::string_view element = kind == "t_dtensor" ? kind_of(type["D"].at(0)) : kind;
  const auto* found = std::ranges::find(kElementTypes, element);
  if (found == kElementTypes.end()) {
    fail(ErrorKind::NotImplemented, "'{}' has the type {}, which is not supported", name, element);
  }
  Ints shape;
  for (const Item size : type["D"].at(1).items()) shape.push_back(size.integer());
  return {std::move(name), variable, static_cast<DType>(found - kElementTypes.begin()), shape};
}

/// The operand that an op's first result overwrites, if there is one.
std::optional<size_t> overwritten_operand(std::string_view name) {
  if (name == "assign_out_" || name == "where_") return 1;
  // These update only their statistics or their random state.
  if (name.find("batch_norm_") != std::string_view::npos || name == "rnn_") return std::nullopt;
  return name.ends_with('_') || name == "array_pop" ? std::optional(0) : std::nullopt;
}

void flatten(const Argument& value, Variables& variables) {
  if (const auto* list = std::get_if<List>(&value.content)) {
    for (const Argument& item : *list) flatten(item, variables);
  } else {
    variables.push_back(is_none(value) ? program::kUnused : std::get<Variable>(value.content));
  }
}

/// Each value of the file stands for a variable, a list of them, or None. Values that are one
/// tensor, such as an in-place op's operand and result, stand for one variable.
class Reader {
 public:
  explicit Reader(Builder& builder) : builder_(builder) {}

  void read(Item program) {
    read_ops(only_block(program, 0), {});
    if (has_fetch_) return;
    for (int64_t column = 0; const auto& [name, value] : shadow_outputs_) {
      builder_.add_output(column++, output(name, value));
    }
  }

 private:
  struct Value {
    Argument content;
    Item type;
  };

  static Port output(const std::string& name, const Value& value) {
    return port_of(value.type, name, variable_in(value.content, "an output"));
  }

  static Item only_block(Item owner, size_t region) {
    return owner["regions"].at(region)["blocks"].at(0);
  }

  /// New variables for a value of this type: three for a sparse one (ops/sparse_files.cpp). Only a
  /// gradient could read one of another type.
  Argument fresh(Item type) {
    const std::string_view kind = kind_of(type);
    if (kind == "t_dtensor" || kind == "t_dense_tensor_array") return {builder_.add_variable()};
    List items;
    if (kind == "t_sparse_coo_tensor") {
      while (items.size() < 3) items.push_back({builder_.add_variable()});
      return {items};
    }
    if (kind != "t_vec") return {};
    for (const Item item : type["D"].items()) items.push_back(fresh(item));
    return {items};
  }

  /// `declared` has its type, and its number under `key`.
  void define(Item declared, std::string_view key, Argument content) {
    const int64_t id = declared[key].integer();
    if (id == 0) return;
    if (!values_.emplace(id, Value{std::move(content), declared["TT"]}).second) {
      fail(ErrorKind::Value, "the value %{} is defined twice", id);
    }
    in_scope_.push_back(id);
  }

  const Value& value_of(int64_t id) {
    const auto found = values_.find(id);
    if (found == values_.end()) {
      fail(ErrorKind::Value, "it reads the value %{} before it is defined", id);
    }
    Variables variables;
    flatten(found->second.content, variables);
    check_item_count(operand_count_ += variables.size());
    return found->second;
  }

  void assign(const List& to, const List& from) {
    Variables targets, sources;
    flatten({to}, targets);
    flatten({from}, sources);
    if (targets.size() != sources.size()) {
      fail(ErrorKind::Value, "it passes {} values where {} are due", sources.size(),
           targets.size());
    }
    program::Assign all;
    for (size_t index = 0; index < targets.size(); ++index) {
      const auto [target, source] = std::pair(targets[index], sources[index]);
      if (target == program::kUnused || source == program::kUnused || target == source) continue;
      all.to.push_back(target);
      all.from.push_back(source);
    }
    if (!all.to.empty()) builder_.add(std::move(all));
  }

  /// Reads a block's ops, and assigns what it yields to `results`.
  void read_ops(Item block, const List& results, const List& arguments = {}) {
    const size_t outer = in_scope_.size();
    const std::vector<Item> declared = block["args"].items();
    if (declared.size() > arguments.size()) fail(ErrorKind::Value, "a block has stray arguments");
    for (size_t index = 0; index < declared.size(); ++index) {
      define(declared[index], "#", arguments[index]);
    }
    bool has_yielded = false;
    for (const Item op : block["ops"].items()) {
      const std::string_view name = kind_of(op);
      builder_.read_op(name == "p" ? "parameter" : name, [&] {
        if (name == "p") return read_parameter(op);
        if (name != "yield") return read_op(op, name);
        assign(results, operands_of(op));
        has_yielded = true;
      });
    }
    if (!has_yielded) assign(results, {});
    for (; in_scope_.size() > outer; in_scope_.pop_back()) values_.erase(in_scope_.back());
  }

  program::Block read_region(Item op, size_t region, const List& results,
                             const List& arguments = {}) {
    return builder_.read_block([&] { read_ops(only_block(op, region), results, arguments); });
  }

  List operands_of(Item op) {
    List operands;
    for (const Item item : op["I"].items()) {
      const int64_t id = item["%"].integer();
      operands.push_back(id == 0 ? Argument{} : value_of(id).content);
    }
    return operands;
  }

  void read_parameter(Item op) {
    const std::string name(op["A"].at(3).text());
    const std::optional<Item> flags = op.find("OA");
    const auto flag = [&](size_t index) { return !flags || flags->at(index).number().truth(); };
    // One that is not saved, such as the state of an RNN's dropout, stays None.
    const auto [weight, is_new] = weights_.try_emplace(name);
    if (is_new && flag(0)) {
      Port port = port_of(op["O"]["TT"], name, builder_.add_variable());
      port.trainable = flag(2);
      weight->second = {port.variable};
      builder_.add_weight(port);
    }
    define(op["O"], "%", weight->second);
  }

  void read_op(Item item, std::string_view name) {
    SavedOp op{.name = std::string(name), .operands = operands_of(item)};
    const std::vector<Item> declared = item["O"].items();
    List results;
    for (const Item result : declared) results.push_back(fresh(result["TT"]));
    const bool is_plain =
        Builder::knows(op.name) ||
        (name.ends_with('_') && Builder::knows(op.name.substr(0, name.size() - 1)));
    if (is_plain) {
      op.attributes = attributes_of(item);
      add_plain(std::move(op), results);
    } else if (!add_structure(item, op, results)) {
      builder_.add_unknown();
    }
    if (results.size() < declared.size()) fail(ErrorKind::Value, "it has too many results");
    for (size_t index = 0; index < declared.size(); ++index) {
      define(declared[index], "%", std::move(results[index]));
    }
  }

  static Attributes attributes_of(Item op) {
    Attributes attributes;
    for (const Item attribute : op["A"].items()) {
      const std::string_view name = attribute["N"].text();
      if (!is_hint(name)) attributes.emplace(name, attribute_in(attribute["AT"]));
    }
    return attributes;
  }

  void add_plain(SavedOp op, List& results) {
    if (const std::optional<size_t> target = overwritten_operand(op.name)) {
      if (*target >= op.operands.size() || results.empty()) {
        fail(ErrorKind::Value, "it has nothing to write to");
      }
      results[0] = op.operands[*target];
      // For these the operand is only the place of the result.
      if (op.name == "assign_out_" || op.name == "assign_value_") {
        op.operands.erase(op.operands.begin() + static_cast<int>(*target));
        op.name.pop_back();
      }
    }
    if (!Builder::knows(op.name)) op.name.pop_back();
    flatten({results}, op.results);
    builder_.add(std::move(op));
  }

  /// The ops that compute nothing. Returns false for any other.
  bool add_structure(Item item, SavedOp& op, List& results) {
    const std::string& name = op.name;
    const auto attribute = [&](std::string_view key) {
      return SavedOp{.attributes = attributes_of(item)}.take(key);
    };
    const auto first = [&] { return op.operands.empty() ? Argument{} : op.operands[0]; };
    const auto first_value = [&] { return value_of(item["I"].at(0)["%"].integer()); };
    if (name == "data" || name == "feed") {
      const Variable variable =
          variable_in(results.empty() ? Argument{} : results[0], "its result");
      builder_.add_input(
          name == "feed" ? number_in(attribute("col"), "col").integer() : input_count_++,
          port_of(item["O"].at(0)["TT"], text_in(attribute("name"), "name"), variable));
    } else if (name == "fetch") {
      has_fetch_ = true;
      builder_.add_output(number_in(attribute("col"), "col").integer(),
                          output(text_in(attribute("name"), "name"), first_value()));
      results = op.operands;
    } else if (name == "shadow_output") {
      shadow_outputs_.push_back({text_in(attribute("output_name"), "output_name"), first_value()});
    } else if (name == "combine") {
      for (const Argument& operand : op.operands) {
        if (!is_none(operand)) variable_in(operand, "each operand");
      }
      results = {Argument{op.operands}};
    } else if (name == "builtin.split") {
      results = List(list_in(first(), "its operand"));
    } else if (name == "builtin.slice") {
      const List items = list_in(first(), "its operand");
      const int64_t index = number_in(attribute("index"), "index").integer();
      if (index < 0 || index >= std::ssize(items)) {
        fail(ErrorKind::Value, "it takes item {} of {}", index, items.size());
      }
      results = {items[index]};
    } else if (name == "if") {
      builder_.add(program::If{variable_in(first(), "its condition"), read_region(item, 0, results),
                               read_region(item, 1, results)});
    } else if (name == "while") {
      const Variable condition = builder_.add_variable();
      List carried = results;
      carried.insert(carried.begin(), {condition});
      variable_in(first(), "its condition");
      assign(carried, op.operands);
      builder_.add(program::While{condition, read_region(item, 0, carried, results)});
    } else if (name == "pylayer") {
      builder_.read_inline([&] { read_ops(only_block(item, 0), results); });
    } else {
      // The stacks on which a training graph leaves values for its gradient.
      return name == "stack_create" || name == "tuple_push";
    }
    return true;
  }

  Builder& builder_;
  std::unordered_map<int64_t, Value> values_;
  Ints in_scope_;
  std::unordered_map<std::string, Argument> weights_;
  /// They are the outputs of a program that has no `fetch`.
  std::vector<std::pair<std::string, Value>> shadow_outputs_;
  bool has_fetch_ = false;
  int64_t input_count_ = 0;
  size_t operand_count_ = 0;
};

}  // namespace

void read_pir(std::string_view text, Builder& builder) {
  const Json json(text);
  const std::optional<Item> header = json.root().find("base_code");
  if (!header || (*header)["magic"].text() != "pir") {
    fail(ErrorKind::Value, "it is JSON, but not a Paddle program");
  }
  if (const int64_t version = (*header)["version"].integer();
      version < 1 || version > kNewestVersion) {
    fail(ErrorKind::NotImplemented, "it has version {} of the format, and proa reads 1 to {}",
         version, kNewestVersion);
  }
  Reader(builder).read(json.root()["program"]);
}

}  // namespace proa::model
