#include "model/restated_ops.h"

#include <algorithm>

#include "ops/signature.h"

namespace proa::model {
namespace {

using List = Argument::List;

Argument number(Scalar value) { return {value}; }

/// A saved op whose operands have been given their names.
struct Call {
  Builder& builder;
  SavedOp op;
  std::string_view path;

  Argument& operator[](std::string_view name) { return op.attributes[std::string(name)]; }
  Argument take(std::string_view name) {
    auto entry = op.attributes.extract(std::string(name));
    return entry ? std::move(entry.mapped()) : Argument{};
  }
  bool take_flag(std::string_view name) {
    const Argument flag = take(name);
    return !is_none(flag) && number_in(flag, name).truth();
  }
  Argument of(std::string name, Attributes arguments) {
    return {builder.call(std::move(name), std::move(arguments))};
  }
  /// The op's results are these of the file's.
  void pick_results(std::initializer_list<size_t> places) {
    Variables picked;
    for (const size_t place : places)
      picked.push_back(place < op.results.size() ? op.results[place] : program::kUnused);
    op.results = picked;
  }
};

void matrix_rank(Call& call) {
  if (call.take_flag("use_default_tol")) call.take("tol");
}

void accuracy(Call& call) {
  const Argument label =
      call.of("reshape", {{"x", call.take("label")}, {"shape", list_of({-1, 1})}});
  const Argument same = call.of("equal", {{"x", call.take("indices")}, {"y", label}});
  const Argument hits = call.of("any", {{"x", same}, {"axis", list_of({1})}});
  call["x"] = call.of("cast", {{"x", hits}, {"dtype", {DType::Float32}}});
}

void in_one_process(Call& call) {
  const int64_t count = number_in(call.take("nranks"), "nranks").integer();
  if (count != 1) fail(ErrorKind::NotImplemented, "its classes are shared by {} processes", count);
}

void margin_cross_entropy(Call& call) {
  in_one_process(call);
  call["return_softmax"] = number(true);
  call["reduction"] = {"none"};
  call.pick_results({1, 0});
}

/// [..., groups + 2, heads, features] holds the queries, then the key and the value.
void unpack(Call& call) {
  const Argument qkv = call.take("qkv"), axis = list_of({-3});
  const auto part = [&](int64_t start, int64_t end) {
    const Argument groups = call.of(
        "slice",
        {{"input", qkv}, {"axes", axis}, {"starts", list_of({start})}, {"ends", list_of({end})}});
    return call.of("flatten",
                   {{"x", groups}, {"start_axis", number(-3)}, {"stop_axis", number(-2)}});
  };
  call["query"] = part(0, -2);
  call["key"] = part(-2, -1);
  call["value"] = part(-1, INT32_MAX);
}

void flash_attention(Call& call) {
  if (call.op.name.ends_with("qkvpacked")) unpack(call);
  if (call.take_flag("is_test")) call.take("dropout_p");
  if (call.path.ends_with("varlen_attention")) {
    if (call.take_flag("causal")) call["right"] = number(0);
    if (!call.take_flag("varlen_padded")) {
      call.take("room_q");
      call.take("room_k");
    }
  } else if (!is_none(call["attn_mask"])) {
    call.path = "nn.functional.scaled_dot_product_attention";
    call["is_causal"] = call.take("causal");
    return;
  }
  const bool gives_weights = call.take_flag("return_softmax");
  call["extra"] = {gives_weights ? "weights" : "lse"};
  if (!gives_weights && call.op.results.size() > 2) call.pick_results({0, 2});
}

void memory_efficient_attention(Call& call) {
  call["training"] = number(!call.take_flag("is_test"));
  if (number_in(call["scale"], "scale").real() < 0) call.take("scale");
}

// A sparse tensor is three variables (see ops/sparse_files.cpp).

/// An op of each stored value is the dense op of those.
void on_values(Call& call) {
  const Argument x = call.take("x");
  const List& parts = list_in(x, "x");
  Variables& results = call.op.results;
  if (parts.size() != 3 || results.size() < 3) fail(ErrorKind::Value, "its tensors must be sparse");
  const Argument index_dtype = call.take("index_dtype");
  const Argument outline =
      is_none(index_dtype) ? parts[2] : call.of("cast", {{"x", parts[2]}, {"dtype", index_dtype}});
  call.builder.add(program::Assign{{results[0], results[2]},
                                   {variable_in(parts[0], "x"), variable_in(outline, "x")}});
  call["x"] = parts[1];
  call.pick_results({1});
  if (call.path == "cast" && is_none(call["dtype"])) call.path = "clone";
  if (call.op.attributes.contains("data_format")) call["data_format"] = {"NHWC"};
}

void values(Call& call) {
  const Argument x = call.take("x");
  if (list_in(x, "x").size() != 3) fail(ErrorKind::Value, "x must be sparse");
  call["x"] = list_in(x, "x")[1];
}

void named_function(Call& call) {
  call["function"] = {call.op.name.substr(0, call.op.name.find('_'))};
}

/// A word of `arguments` is the name of the next operand; or `own=saved`, which renames an
/// attribute; or `-name`, for an operand or an attribute that only tunes a kernel. With no `path`,
/// the op is the one under `_C_ops` that the saved name starts with.
struct Row {
  std::string_view names, path, arguments;
  void (*adjust)(Call&) = nullptr;
};

constexpr Row kRows[] = {
    {"matrix_rank matrix_rank_tol", "linalg.matrix_rank", "x tol", matrix_rank},
    {"matrix_rank_atol_rtol", "linalg.matrix_rank", "x atol rtol"},
    {"max_with_index", "compat.max", "input"},
    {"min_with_index", "compat.min", "input"},
    {"random_", "randint_like", "x low=from high=to"},
    {"accuracy", "mean", "x indices label", accuracy},
    {"class_center_sample", "nn.functional.class_center_sample", "label", in_one_process},
    {"margin_cross_entropy", "nn.functional.margin_cross_entropy", "logits label",
     margin_cross_entropy},
    {"moe_permute", "nn.functional.moe_permute", ""},
    {"moe_unpermute", "nn.functional.moe_unpermute",
     "total_zipped_tokens=total_zipped_tokens_num using_mix_precision=use_mix_precision"},
    {"fused_rotary_position_embedding", "incubate.nn.functional.fused_rotary_position_embedding",
     ""},
    {"fused_rms_norm_quant", "incubate.nn.functional.fused_rms_norm",
     "x bias residual norm_weight norm_bias"},
    {"fused_bias_residual_layernorm", "incubate.nn.functional.fused_layer_norm",
     "x bias residual norm_weight norm_bias"},

    {"memory_efficient_attention", "nn.functional.scaled_dot_product_attention",
     "query key value attn_mask cu_seqlens_q cu_seqlens_k causal_diagonal seqlen_k -max_seqlen_q "
     "-max_seqlen_k is_causal=causal",
     memory_efficient_attention},
    {"flash_attn", "_C_ops.ranged_attention",
     "query key value fixed_seed_offset attn_mask dropout_p=dropout", flash_attention},
    {"flash_attn_qkvpacked", "_C_ops.ranged_attention",
     "qkv fixed_seed_offset attn_mask dropout_p=dropout", flash_attention},
    {"flashmask_attention", "_C_ops.ranged_attention",
     "query key value startend_row_indices fixed_seed_offset dropout_p=dropout", flash_attention},
    {"flashmask_attention_v2", "_C_ops.ranged_attention",
     "query key value startend_row_indices block_mask scale=softmax_scale causal=is_causal",
     flash_attention},
    {"flash_attn_v3", "_C_ops.ranged_attention",
     "query key value qv q_descale k_descale v_descale scale=softmax_scale causal=is_causal "
     "left=window_size_left right=window_size_right -num_splits -manual_set_pack_gqa -pack_gqa_ "
     "-sm_margin",
     flash_attention},
    {"flash_attn_unpadded", "_C_ops.varlen_attention",
     "query key value cu_seqlens_q cu_seqlens_k fixed_seed_offset attn_mask room_q room_k "
     "dropout_p=dropout",
     flash_attention},
    {"flash_attn_varlen_qkvpacked", "_C_ops.varlen_attention",
     "qkv cu_seqlens_q cu_seqlens_k fixed_seed_offset attn_mask room_q room_k dropout_p=dropout",
     flash_attention},
    {"flash_attn_v3_varlen", "_C_ops.varlen_attention",
     "query key value cu_seqlens_q cu_seqlens_k seqused_q seqused_k qv q_descale k_descale "
     "v_descale room_q room_k scale=softmax_scale left=window_size_left right=window_size_right "
     "-num_splits -manual_set_pack_gqa -pack_gqa -sm_margin",
     flash_attention},

    {"abs_coo_sp acos_coo_sp acosh_coo_sp asin_coo_sp asinh_coo_sp atan_coo_sp atanh_coo_sp "
     "expm1_coo_sp isnan_coo_sp log1p_coo_sp relu_coo_sp relu6_coo_sp scale_coo_sp sin_coo_sp "
     "sinh_coo_sp sqrt_coo_sp square_coo_sp tan_coo_sp tanh_coo_sp",
     "", "x", on_values},
    {"pow_coo_sp", "_C_ops.pow", "x y=factor", on_values},
    {"leaky_relu_coo_sp", "_C_ops.leaky_relu", "x negative_slope=alpha", on_values},
    {"divide_scalar_coo_sp", "_C_ops.divide", "x y=scalar", on_values},
    {"cast_coo_sp", "cast", "x dtype=value_dtype", on_values},
    {"batch_norm_sp_ sync_batch_norm_sp_", "_C_ops.batch_norm", "x", on_values},
    {"values_coo_sp", "clone", "x", values},
    {"add_coo_coo_sp subtract_coo_coo_sp multiply_coo_coo_sp divide_coo_coo_sp",
     "_C_ops.coo_combine", "x y", named_function},
};

const Row* row_for(std::string_view name) {
  const Row* found = std::ranges::find_if(kRows, [&](const Row& row) {
    return std::ranges::count(ops::words_of(row.names, ' '), name);
  });
  return found != std::end(kRows) ? found : nullptr;
}

bool is_off(const Argument& argument) {
  const auto* given = std::get_if<Scalar>(&argument.content);
  return is_empty(argument) || (given && !given->truth());
}

}  // namespace

bool is_restated(std::string_view name) { return row_for(name) != nullptr; }

void add_restated(Builder& builder, SavedOp op) {
  const Row& row = *row_for(op.name);
  const std::string own = "_C_ops." + op.name.substr(0, op.name.find('_'));
  Call call{builder, std::move(op), row.path.empty() ? own : row.path};
  for (const std::string_view word : ops::words_of(row.arguments, ' ')) {
    if (const size_t mark = word.find('='); mark != std::string_view::npos) {
      call[word.substr(0, mark)] = call.take(word.substr(mark + 1));
    } else if (word.starts_with('-')) {
      call.op.take(word.substr(1));
    } else {
      call[word] = call.op.take(word).value_or(Argument{});
    }
  }
  if (row.adjust) row.adjust(call);
  const ops::Op& target = *ops::ops_at(call.path).back();
  // What the op has no parameter for is refused, unless it is off.
  const std::vector<ops::Parameter> parameters = parameters_of(target);
  std::erase_if(call.op.attributes, [&](const auto& entry) {
    const auto takes = [&](const ops::Parameter& parameter) {
      return std::ranges::count(parameter.keywords, entry.first) > 0;
    };
    return is_off(entry.second) && std::ranges::none_of(parameters, takes);
  });
  builder.add(target, std::move(call.op));
}

}  // namespace proa::model
