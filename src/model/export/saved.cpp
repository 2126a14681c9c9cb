// The calls that are written whole, since other tools and speed depend on seeing them.
#include <algorithm>

#include "model/export/routes.h"
#include "ops/nn/image.h"
#include "ops/signature.h"

namespace proa::model {
namespace {

using List = Argument::List;
using Written = std::optional<Variables>;

bool has_variable(const Argument& argument) {
  bool found = false;
  for_each_variable(argument, [&](Variable /*variable*/) { found = true; });
  return found;
}

bool is_literal(const Argument& given, const ops::Attribute& literal) {
  const auto* number = std::get_if<Scalar>(&given.content);
  const auto* wanted = std::get_if<Scalar>(&literal.content);
  if (number && wanted) return number->real() == wanted->real();
  return is_none(given) && literal.content.index() == 0;
}

/// All the numbers in an argument, however they are nested.
Ints numbers_of(const Argument& argument) {
  if (const auto* number = std::get_if<Scalar>(&argument.content)) return {number->integer()};
  Ints all;
  if (const auto* list = std::get_if<List>(&argument.content)) {
    for (const Argument& item : *list) std::ranges::copy(numbers_of(item), std::back_inserter(all));
  }
  return all;
}

/// A call's arguments by name.
struct Call {
  PirWriter& pir;
  const program::Apply& apply;
  MaybeTypes results;
  std::vector<ops::Parameter> parameters = parameters_of(*apply.op);
  std::string_view name = name_of(*apply.op);

  const ops::Parameter* find(std::string_view keyword) const {
    const auto found = std::ranges::find_if(parameters, [&](const ops::Parameter& parameter) {
      return parameter.position >= 0 && std::ranges::count(parameter.keywords, keyword) > 0;
    });
    return found == parameters.end() ? nullptr : &*found;
  }
  /// None if the op has no such parameter.
  Argument operator[](std::string_view keyword) const {
    return find(keyword) ? apply.arguments[find(keyword)->position] : Argument();
  }
  bool has(std::string_view keyword) const { return !is_none((*this)[keyword]); }
  bool is_set(std::string_view keyword) const {
    return has(keyword) && number_in((*this)[keyword], keyword).truth();
  }
  Variable tensor(std::string_view keyword) const { return variable_in((*this)[keyword], keyword); }
  Ints shape(std::string_view keyword) const { return pir.type(tensor(keyword)).shape; }
  const VariableType& type() const { return results[0].value(); }
  bool has_channels_last() const {
    return has("data_format") && ops::has_channels_last(text_in((*this)["data_format"], name));
  }
  /// Paddle's norms take these two names at any rank.
  const char* layout() const { return has_channels_last() ? "NHWC" : "NCHW"; }
  const char* format() const {
    return type().shape.size() != 5 ? layout() : has_channels_last() ? "NDHWC" : "NCDHW";
  }

  /// Whether Paddle's op takes these as they are. It promotes nothing, and attributes are fixed.
  bool suits(std::string_view op, const Items& arguments) const {
    using enum SavedSignature::Takes;
    const SavedSignature& signature = *SavedSignature::find(op);
    std::optional<DType> dtype;
    std::optional<NumberKind> highest;
    bool fits = true;
    for (size_t index = 0; index < arguments.size(); ++index) {
      const auto& [parameter, type, is_operand] = signature.parameters[index];
      const Argument& argument = arguments[index];
      const bool may_be_none = type.ends_with("[]") || type == "dtype" || type == "place" ||
                               (is_operand && type != "int" && type != "float");
      fits &= (is_operand || !has_variable(argument)) && (may_be_none || !is_none(argument));
      if (type == "index" || type == "any") fits &= is_none(argument) || has_variable(argument);
      fits &= std::holds_alternative<std::string>(argument.content) == (type == "str");
      for_each_variable(argument, [&](Variable x) {
        const VariableType own = pir.type(x);
        if (type.empty()) dtype = dtype.value_or(own.dtype);
        fits &= !own.is_array && (!type.empty() || own.dtype == dtype);
      });
      const auto* number = std::get_if<Scalar>(&argument.content);
      if (number && type.empty()) highest = std::max(highest, std::optional(number->kind()));
    }
    if (!fits || !dtype) return false;
    // A number takes the tensor's dtype, which must hold it.
    if (highest > (is_float(*dtype) ? NumberKind::Float : NumberKind::Integer)) return false;
    if (highest && !is_float(*dtype) && dtype != DType::Int64) return false;
    return signature.takes == Anything || is_float(*dtype) ||
           (signature.takes == Numbers && is_integer(*dtype) && size_of(*dtype) >= 4);
  }

  Written write(std::string_view op, const Items& arguments) const {
    if (!suits(op, arguments)) return std::nullopt;
    return pir.call_for_all(op, arguments, results);
  }

  /// Passes each argument on by its name, or by the one that `renamed` gives as "saved=own".
  Written by_name(std::string_view op, std::string_view renamed = {}) const {
    Items arguments;
    std::vector<const ops::Parameter*> passed;
    for (const auto& [saved, type, is_operand] : SavedSignature::find(op)->parameters) {
      std::string_view own = saved;
      for (const std::string_view pair : ops::words_of(renamed, ' ')) {
        if (pair.starts_with(proa::format("{}=", saved))) own = pair.substr(saved.size() + 1);
      }
      passed.push_back(find(own));
      arguments.push_back(passed.back() ? (*this)[own] : default_argument(op, saved));
    }
    for (const ops::Parameter& parameter : parameters) {
      if (parameter.position < 0 || std::ranges::count(passed, &parameter) > 0) continue;
      if (!parameter.fallback ||
          !is_literal(apply.arguments[parameter.position], *parameter.fallback)) {
        return std::nullopt;
      }
    }
    return write(op, arguments);
  }
};

/// An op over space. Paddle has none for one axis, so that gets another in front of it.
struct Spatial {
  const Call& call;
  int64_t rank = std::ssize(call.type().shape) - 2;
  int64_t first = call.has_channels_last() ? 1 : 2;

  Ints lifted(Ints numbers, int64_t fill) const {
    if (numbers.size() == 1) numbers.resize(rank, numbers[0]);
    if (rank == 1) numbers.insert(numbers.begin(), numbers.size(), fill);
    return numbers;
  }
  Ints each(std::string_view name, int64_t fill = 1) const {
    return lifted(numbers_of(call[name]), fill);
  }
  std::string algorithm() const {
    const Argument padding = call["padding"];
    const auto* word = std::get_if<std::string>(&padding.content);
    return word ? ops::upper_case(*word) : "EXPLICIT";
  }
  Ints paddings() const {
    Ints numbers = numbers_of(call["padding"]);
    if (std::ssize(numbers) == 2 * (rank + 2)) {
      numbers = Ints(numbers.begin() + 2 * first, numbers.begin() + 2 * (first + rank));
    }
    return lifted(numbers.empty() ? Ints{0} : numbers, 0);
  }
  VariableType lifted(VariableType type, int64_t axis) const {
    if (rank == 1) type.shape.insert(type.shape.begin() + axis, 1);
    return type;
  }
  Variable lifted(Variable x, int64_t axis) const {
    return rank > 1 ? x : call.pir.call("unsqueeze", {x, axis}, lifted(call.pir.type(x), axis));
  }

  /// The first argument is the image, and a second tensor the weight.
  Written write(std::string_view op, Items arguments) const {
    const auto varies = [&](const ops::Parameter& parameter) {
      return parameter.position >= 0 && parameter.type.kind != ops::ParameterKind::Tensor &&
             has_variable(call[parameter.name()]);
    };
    if (std::ranges::any_of(call.parameters, varies) || !call.suits(op, arguments)) return {};
    arguments[0] = lifted(call.tensor("x"), first);
    if (call.has("weight")) arguments[1] = lifted(call.tensor("weight"), 2);
    const Variable out = call.pir.call(op, arguments, lifted(call.type(), first));
    return Variables{rank > 1 ? out : call.pir.call("squeeze", {out, first}, call.type())};
  }
};

Written biased(const Call& call, Written out, const Ints& shape) {
  if (!out || !call.has("bias")) return out;
  Variable bias = call.pir.cast(call.tensor("bias"), call.type().dtype);
  if (!shape.empty()) bias = call.pir.reshape(bias, shape);
  return Variables{call.pir.call("add", {out->front(), bias}, call.type())};
}

Written convolution(const Call& call) {
  const Spatial space{call};
  const bool is_same = space.algorithm() == "SAME";
  Items arguments{call["x"],
                  call["weight"],
                  space.each("stride"),
                  space.paddings(),
                  space.algorithm(),
                  is_same ? space.lifted(Ints{1}, 1) : space.each("dilation"),
                  call["groups"],
                  call.format()};
  std::string op = space.rank == 3 ? "conv3d" : "conv2d";
  if (call.find("output_padding")) {
    op += "_transpose";
    const bool is_sized = call.has("output_size");
    arguments.push_back(is_sized ? Ints() : space.each("output_padding", 0));
    arguments.push_back(is_sized ? space.each("output_size") : Ints());
  } else if (space.rank < 3 && call.shape("weight")[1] == 1 &&
             numbers_of(call["groups"]) > Ints{1}) {
    op = "depthwise_conv2d";
  }
  Ints bias(space.rank + 2, 1);
  bias[call.has_channels_last() ? space.rank + 1 : 1] = -1;
  return biased(call, space.write(op, arguments), bias);
}

Written pooling(const Call& call) {
  const Spatial space{call};
  if (call.is_set("return_mask") || call.has("divisor_override")) return {};
  const bool is_adaptive = call.find("output_size") != nullptr;
  const auto sizes = call.type().shape.begin() + space.first;
  const Ints kernel =
      is_adaptive ? space.lifted(Ints(sizes, sizes + space.rank), 1) : space.each("kernel_size");
  if (lists(kernel, -1)) return {};
  const Ints strides = call.has("stride") ? space.each("stride")
                       : is_adaptive      ? Ints(kernel.size(), 1)
                                          : kernel;
  return space.write(space.rank == 3 ? "pool3d" : "pool2d",
                     {call["x"], kernel, strides, space.paddings(), space.algorithm(),
                      call.is_set("ceil_mode"), !call.has("exclusive") || call.is_set("exclusive"),
                      call.format(), call.name.starts_with("max") ? "max" : "avg", is_adaptive});
}

Written linear(const Call& call) {
  const bool has_plain_bias = !call.has("bias") || (call.shape("bias").size() == 1 &&
                                                    call.pir.type(call.tensor("bias")).dtype ==
                                                        call.pir.type(call.tensor("x")).dtype);
  if (!has_plain_bias) return {};
  return biased(call, call.write("matmul", {call["x"], call["weight"]}), {});
}

/// Only outside training, where it updates nothing.
Written batch_norm(const Call& call) {
  const auto given = [&](std::string_view own, std::string_view saved) {
    return call[call.find(own) ? own : saved];
  };
  const bool is_test = call.find("is_test")
                           ? call.is_set("is_test") && !call.is_set("trainable_statistics")
                           : !call.is_set("training") && !call.has("use_global_stats");
  if (!is_test && !call.is_set("use_global_stats")) return {};
  const Argument momentum = has_variable(call["momentum"]) ? Item(0.9) : Item(call["momentum"]);
  return call.write("batch_norm_",
                    {call["x"], given("running_mean", "mean"), given("running_var", "variance"),
                     given("weight", "scale"), call["bias"], true, momentum, call["epsilon"],
                     call.layout(), true, false});
}

/// Paddle's takes only a small epsilon, and never the first axis.
Written layer_norm(const Call& call) {
  const auto is_flat = [&](std::string_view name) {
    return !call.has(name) || call.shape(name).size() == 1;
  };
  if (!is_flat("weight") || !is_flat("bias") || has_variable(call["normalized_shape"])) return {};
  const size_t first = call.type().shape.size() - numbers_of(call["normalized_shape"]).size();
  if (first == 0 || number_in(call["epsilon"], "epsilon").real() > 1e-3) return {};
  return call.write("layer_norm",
                    {call["x"], call["weight"], call["bias"], call["epsilon"], first});
}

Written group_norm(const Call& call) {
  return call.write("group_norm", {call["x"], call["weight"], call["bias"], call["eps"],
                                   call["num_groups"], call.layout()});
}

Written instance_norm(const Call& call) {
  if (!call.is_set("use_input_stats") || call.has_channels_last()) return {};
  return call.write("instance_norm", {call["x"], call["weight"], call["bias"], call["eps"]});
}

Written prelu(const Call& call) {
  return call.write("prelu", {call["x"], call["weight"], call.layout(),
                              call.shape("weight") == Ints{1} ? "all" : "channel"});
}

Written dropout(const Call& call) {
  if (call.has("axis")) return {};
  const bool upscales = text_in(call["mode"], "mode") == "upscale_in_train";
  return call.write("dropout", {call["x"], Item(), call["p"], !call.is_set("training"),
                                upscales ? "upscale_in_train" : "downgrade_in_infer"});
}

Written embedding(const Call& call) {
  int64_t padding = -1;
  if (call.has("padding_idx")) padding = number_in(call["padding_idx"], "padding_idx").integer();
  if (call.has("padding_idx") && padding < 0) {
    if (call.shape("weight")[0] < 0) return {};
    padding += call.shape("weight")[0];
  }
  return call.write("embedding", {call["x"], call["weight"], padding});
}

Written interpolation(const Call& call) {
  std::string method = text_in(call["mode"], "mode");
  for (char& letter : method) letter = static_cast<char>(std::tolower(letter));
  const std::string op = method + "_interp";
  const size_t rank = call.type().shape.size() - 2;
  // Over three axes, Paddle's predictor gives results of other shapes.
  if (rank != 2 || !SavedSignature::find(op) || call.is_set("antialias") ||
      call.is_set("recompute_scale_factor")) {
    return {};
  }
  const auto for_each_axis = [&](const Argument& given) {
    const auto* list = std::get_if<List>(&given.content);
    return is_none(given)             ? List()
           : list && list->size() > 1 ? *list
                                      : List(rank, list ? list->front() : given);
  };
  const Argument size = call["size"];
  Item whole, by_axis;
  Ints fixed{-1, -1, -1};
  if (const auto* sizes = std::get_if<Variable>(&size.content);
      sizes && call.shape("size") == Ints{std::ssize(call.type().shape) - 2}) {
    whole = call.pir.cast(*sizes, DType::Int32);
  } else if (has_variable(size)) {
    by_axis = for_each_axis(size);
  } else {
    std::ranges::copy_backward(numbers_of({for_each_axis(size)}), fixed.end());
  }
  return call.write(
      op, {call["x"], whole, by_axis, Item(), call.format(), fixed[0], fixed[1], fixed[2],
           for_each_axis(call["scale_factor"]), method, call["align_corners"], call["align_mode"]});
}

Written rnn(const Call& call) {
  const size_t cells = numbers_of(call["num_layers"]).at(0) * (call.is_set("is_bidirec") ? 2 : 1);
  if (list_in(call["weight_list"], "weight_list").size() != 4 * cells) return {};
  program::Apply with_state = call.apply;
  with_state.arguments[call.find("dropout_state_in")->position] = {
      call.pir.number(0, DType::UInt8, {1})};
  if (call.has("sequence_length")) {
    with_state.arguments[call.find("sequence_length")->position] = {
        call.pir.cast(call.tensor("sequence_length"), DType::Int32)};
  }
  return Call{call.pir, with_state, call.results}.by_name("rnn");
}

Written transposition(const Call& call) {
  if (!call.find("perm") || numbers_of(call["perm"]).size() != call.type().shape.size()) return {};
  return call.by_name("transpose");
}

/// Integers, new axes and slices by steps of 1. Paddle reads their bounds as Python does.
Written basic_index(const Call& call) {
  constexpr int64_t kEnd = INT32_MAX;
  const List index = list_in(call["index"], "index");
  int64_t spare = std::ssize(call.shape("x"));
  for (const Argument& item : index) {
    const auto* tensor = std::get_if<Variable>(&item.content);
    const auto* slice = std::get_if<List>(&item.content);
    if (tensor &&
        (!call.pir.type(*tensor).shape.empty() || !is_integer(call.pir.type(*tensor).dtype)))
      return {};
    if (slice && !is_none((*slice)[2]) && numbers_of((*slice)[2]) != Ints{1}) return {};
    spare -= !is_none(item) && !std::holds_alternative<std::string>(item.content);
  }
  Ints axes, dropped, added;
  List starts, ends;
  for (int64_t axis = 0; const Argument& item : index) {
    const auto* slice = std::get_if<List>(&item.content);
    if (is_none(item)) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
    } else if (std::holds_alternative<std::string>(item.content)) {
      axis += spare;
    } else if (slice && is_none((*slice)[0]) && is_none((*slice)[1])) {
      ++axis;
    } else if (axes.push_back(axis++); slice) {
      starts.push_back(is_none((*slice)[0]) ? Item(0) : Item((*slice)[0]));
      ends.push_back(is_none((*slice)[1]) ? Item(kEnd) : Item((*slice)[1]));
    } else {
      dropped.push_back(axes.back());
      starts.push_back(item);
      const auto* at = std::get_if<Variable>(&item.content);
      const int64_t next = at ? 0 : numbers_of(item)[0] + 1;
      ends.push_back(at ? Item(call.pir.call("add", {*at, 1}, call.pir.type(*at)))
                        : Item(next == 0 ? kEnd : next));
    }
  }
  Variable x = call.tensor("x");
  VariableType type = call.type();
  for (size_t count = 0; count < added.size(); ++count)
    type.shape.erase(type.shape.begin() + added.rbegin()[count]);
  if (!axes.empty()) x = call.pir.call("slice", {x, axes, starts, ends, dropped}, type);
  return Variables{added.empty() ? x : call.pir.call("unsqueeze", {x, added}, call.type())};
}

}  // namespace

Written write_saved(PirWriter& pir, const program::Apply& apply, const ResultTypes& types) {
  struct Line {
    std::string_view ops;
    Written (*write)(const Call&);
  };
  // By the ops' own names. A path under `_C_ops` with a signature needs no line.
  static constexpr Line kLines[] = {
      {"conv1d conv2d conv3d conv1d_transpose conv2d_transpose conv3d_transpose", convolution},
      {"max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d "
       "adaptive_avg_pool2d adaptive_avg_pool3d",
       pooling},
      {"linear", linear},
      {"batch_norm _C_ops.batch_norm", batch_norm},
      {"layer_norm", layer_norm},
      {"group_norm", group_norm},
      {"instance_norm", instance_norm},
      {"prelu", prelu},
      {"dropout", dropout},
      {"embedding", embedding},
      {"interpolate upsample", interpolation},
      {"transpose", transposition},
      {"_C_ops.rnn", rnn},
      {"_C_ops.getitem", basic_index},
      {"silu mish cumsum logcumsumexp", [](const Call& call) { return call.by_name(call.name); }},
      {"hardtanh",
       [](const Call& call) { return call.by_name("hardtanh", "t_min=min t_max=max"); }},
      {"argmax argmin",
       [](const Call& call) { return call.by_name(call.name, "keepdims=keepdim"); }},
  };
  if (!types.updates.empty()) return {};
  Call call{pir, apply};
  for (const ResultTypes::Result& result : types.results) call.results.push_back(result.type);
  const std::vector<std::string_view> paths = paths_of(*apply.op);
  const std::string_view key = paths[0].starts_with("_C_ops.") ? paths[0] : call.name;
  for (const Line& line : kLines) {
    if (std::ranges::count(ops::words_of(line.ops, ' '), key) > 0) return line.write(call);
  }
  for (const std::string_view path : paths) {
    const std::string_view name = path.substr(path.find('.') + 1);
    const SavedSignature* saved =
        path.starts_with("_C_ops.") ? SavedSignature::find(name) : nullptr;
    if (saved && saved->stands_for_its_op) return call.by_name(name);
  }
  return {};
}

}  // namespace proa::model
