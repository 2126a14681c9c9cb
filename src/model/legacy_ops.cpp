#include "model/legacy_ops.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "ops/signature.h"

namespace proa::model::legacy {
namespace {

using List = Argument::List;

Argument number(Scalar value) { return {value}; }
int64_t integer(const Call& call, std::string_view name) {
  return number_in(call[name], name).integer();
}
bool has(const Call& call, std::string_view name) { return call.op.attributes.contains(name); }
bool take_flag(Call& call, std::string_view name) {
  return number_in(call.take(name), name).truth();
}

/// Replaces the argument `name` with the op `op` of it.
void apply_to(Call& call, const std::string& name, std::string op, Attributes arguments) {
  arguments["x"] = call.take(name);
  call.op.attributes[name] = {call.builder.call(std::move(op), std::move(arguments))};
}

/// Before 2.5 Paddle had no tensors of rank 0, so what gives one today then gave the shape [1].
void keep_one_axis(Call& call) {
  std::vector<SavedOp> reshapes;
  for (Variable& result : call.op.results) {
    if (call.declaration(result).shape != Ints{1}) continue;
    const Variable given = call.builder.add_variable();
    reshapes.push_back(
        {"reshape", {{"x", {given}}, {"shape", list_of({-1})}}, {std::exchange(result, given)}});
  }
  call.add();
  for (SavedOp& reshape : reshapes) call.builder.add(std::move(reshape));
}

/// The operand of lower rank lines up with the other at `axis`, instead of at the end.
void elementwise(Call& call) {
  const int64_t axis = number_in(call.take("axis"), "axis").integer();
  const int64_t excess =
      std::ssize(call.declared_shape("x")) - std::ssize(call.declared_shape("y"));
  if (axis != -1 && excess != 0) {
    const int64_t after = axis < 0 ? -(axis + 1) : std::abs(excess) - axis;
    if (after < 0 || after > std::abs(excess)) {
      fail(ErrorKind::Value, "axis {} does not fit the shapes {} and {}", axis,
           call.declared_shape("x"), call.declared_shape("y"));
    }
    const Argument axes = list_of(Ints(after, -1));
    if (after > 0) apply_to(call, excess > 0 ? "y" : "x", "unsqueeze", {{"axis", axes}});
  }
  call.add();
}

void matmul(Call& call) {
  const Argument alpha = call.take("alpha");
  if (number_in(alpha, "alpha").real() == 1) return keep_one_axis(call);
  const Variable product = call.builder.call("matmul", call.op.attributes);
  call.op = {"scale", {{"x", {product}}, {"scale", alpha}}, call.op.results};
  keep_one_axis(call);
}

/// A product of operands that are first flattened to matrices.
void mul(Call& call) {
  const Argument x_split = call.take("x_num_col_dims");
  const int64_t y_split = number_in(call.take("y_num_col_dims"), "y_num_col_dims").integer();
  if (y_split != std::ssize(call.declared_shape("y")) - 1) {
    fail(ErrorKind::NotImplemented, "y_num_col_dims must leave one axis of y, got {}", y_split);
  }
  apply_to(call, "x", "flatten", {{"start_axis", x_split}, {"stop_axis", number(-1)}});
  apply_to(call, "y", "flatten", {{"start_axis", number(0)}, {"stop_axis", number(y_split - 1)}});
  call.add();
}

/// To a matrix, whose rows are the axes before `axis`.
void flatten_to_matrix(Call& call) {
  const int64_t axis = number_in(call.take("axis"), "axis").integer();
  if (axis < 0 || axis > std::ssize(call.declared_shape("x"))) {
    fail(ErrorKind::Value, "axis {} does not fit the shape {}", axis, call.declared_shape("x"));
  }
  // An axis of 1 at each end leaves neither part empty.
  apply_to(call, "x", "unsqueeze", {{"axis", list_of({0, -1})}});
  apply_to(call, "x", "flatten", {{"start_axis", number(0)}, {"stop_axis", number(axis)}});
  call.add();
}

void reduction(Call& call) {
  const bool all = take_flag(call, "reduce_all");
  if (all) call.op.attributes["axis"] = {List{}};
  if (call.op.name == "prod" || call.op.name == "logsumexp" || call.op.name == "frobenius_norm") {
    call.op.attributes["reduce_all"] = number(all);
  }
  keep_one_axis(call);
}

/// Old files write as text what a float32 cannot hold.
Argument number_written(const std::string& text, std::string_view what) {
  const auto parses = [&](auto& value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (int64_t whole = 0; parses(whole)) return number(whole);
  if (double real = 0; parses(real)) return number(real);
  if (text == "True" || text == "False") return number(text == "True");
  fail(ErrorKind::Value, "{} must be a number, got '{}'", what, text);
}

void fill(Call& call) {
  const std::string text = text_in(call.take("str_value"), "str_value");
  if (std::holds_alternative<Variable>(call["value"].content)) {
    if (call.op.name == "full") call.op.name = "full_with_tensor";
  } else if (!text.empty()) {
    call.op.attributes["value"] = number_written(text, "str_value");
  }
  call.add();
}

void closeness(Call& call) {
  for (auto& [name, argument] : call.op.attributes) {
    const auto* text = std::get_if<std::string>(&argument.content);
    if (text) argument = number_written(*text, name);
  }
  call.add();
}

void range(Call& call) {
  const std::optional<DType> dtype = call.declaration(variable_in(call["start"], "start")).dtype;
  if (dtype) call.op.attributes["dtype"] = {*dtype};
  call.add();
}

void split(Call& call) {
  const bool by_count = integer(call, "num") > 0 && is_empty(call["sections"]);
  call.take(by_count ? "sections" : "num");
  if (by_count) call.op.name = "split_with_num";
  call.add();
}

void slice(Call& call) {
  const Variable input = variable_in(call["input"], "input");
  if (call.declaration(input).kind != Declaration::Kind::Array) {
    // Only a slice that drops every axis has changed.
    const size_t dropped = list_in(call["decrease_axis"], "decrease_axis").size();
    return dropped == call.declaration(input).shape.size() ? keep_one_axis(call) : call.add();
  }
  const bool gives_array = !call.op.results.empty() &&
                           call.declaration(call.op.results[0]).kind == Declaration::Kind::Array;
  Attributes arguments{{"array", {input}}, {"starts", call["starts"]}};
  if (gives_array) arguments["ends"] = call["ends"];
  call.builder.add(
      SavedOp{gives_array ? "slice_array" : "slice_array_dense", arguments, call.op.results});
}

/// With a negative stride, the end -1 meant the place before the first element.
void open_reversed_ends(Call& call) {
  const Argument strides = call["strides"];
  const auto* steps = std::get_if<List>(&strides.content);
  auto* ends = std::get_if<List>(&call.op.attributes["ends"].content);
  for (size_t index = 0; steps && ends && index < std::min(steps->size(), ends->size()); ++index) {
    const auto* step = std::get_if<Scalar>(&(*steps)[index].content);
    if (!step || step->integer() > 0) continue;
    Argument& end = (*ends)[index];
    if (const auto* fixed = std::get_if<Scalar>(&end.content)) {
      if (fixed->integer() == -1) end = number(INT32_MIN);
    } else {
      const Variable is_open = call.builder.call("equal", {{"x", end}, {"y", number(-1)}});
      end = {call.builder.call("where",
                               {{"condition", {is_open}}, {"x", number(INT32_MIN)}, {"y", end}})};
    }
  }
}

void strided_slice(Call& call) {
  open_reversed_ends(call);
  const Argument dropped = call.take("decrease_axis");
  if (is_empty(dropped)) return call.add();
  const Variable sliced = call.builder.call(call.op.name, call.op.attributes);
  call.op = {"squeeze", {{"x", {sliced}}, {"axis", dropped}}, call.op.results};
  keep_one_axis(call);
}

void set_value(Call& call) {
  if (std::holds_alternative<Variable>(call["values"].content)) {
    call.op.name = "set_value_with_tensor";
    call.take("shape");
  }
  call.add();
}

void repeat_interleave(Call& call) {
  if (std::holds_alternative<Variable>(call["repeats"].content))
    call.op.name += "_with_tensor_index";
  call.add();
}

void triangle(Call& call) {
  call.op.name = take_flag(call, "lower") ? "tril" : "triu";
  call.add();
}

/// Indices used to end in an axis of 1.
void squeeze_indices(Call& call) {
  apply_to(call, "x", "squeeze", {{"axis", list_of({-1})}});
  call.add();
}

/// A scale only chose the size, and the points were then placed by the ratio of the sizes.
void first_interpolation(Call& call) {
  Builder& builder = call.builder;
  const Argument scale = call.take("scale");
  const auto* fixed = std::get_if<Scalar>(&scale.content);
  if (has(call, "size_tensor") || has(call, "out_size") || (fixed && !(fixed->real() > 0))) {
    return call.add();
  }
  const int64_t first = text_in(call["data_format"], "data_format").ends_with('C') ? 1 : 2;
  const int64_t count = std::ssize(call.declared_shape("x")) - 2;
  Variable sizes = builder.call("shape64", {{"input", call["x"]}});
  sizes = builder.call("slice", {{"input", {sizes}},
                                 {"axes", list_of({0})},
                                 {"starts", list_of({first})},
                                 {"ends", list_of({first + count})},
                                 {"infer_flags", {List{}}},
                                 {"decrease_axis", {List{}}}});
  sizes = builder.call("cast", {{"x", {sizes}}, {"dtype", {DType::Float32}}});
  sizes = builder.call("scale", {{"x", {sizes}}, {"scale", scale}});
  sizes = builder.call("cast", {{"x", {sizes}}, {"dtype", {DType::Int32}}});
  call.op.attributes["out_size"] = {sizes};
  call.add();
}

void write_to_array(Call& call) {
  if (call.op.results.size() != 1 ||
      call.declaration(call.op.results[0]).kind != Declaration::Kind::Array) {
    fail(ErrorKind::Value, "Out must be an array");
  }
  call.op.attributes["array"] = {call.op.results[0]};
  call.add();
}

void select_input(Call& call) {
  const Argument choices = call.take("x");
  call.op.operands = list_in(choices, "X");
  call.add();
}

// Each row has:
//   names      OLD>NEW, or one name for both, for each op that shares the row.
//   arguments  PARAMETER=A|B takes the first of A and B that is there and not empty. Each is a
//   slot,
//              an attribute or a literal, and SLOT[] is a list even if it holds one variable.
//              The parameter _ drops what it takes. ATTRIBUTE==N refuses any other value.
//              What is not named keeps its name, in lower case.
//   results    The slots of the new op's results, in order.
// An op that has no row keeps its name and gives `Out`.
// clang-format off
constexpr Rename kRenames[] = {
  // Elementwise.
  {"elementwise_add>add elementwise_sub>subtract elementwise_mul>multiply elementwise_div>divide "
   "elementwise_floordiv>floor_divide elementwise_mod>remainder elementwise_max>maximum "
   "elementwise_min>minimum elementwise_pow elementwise_fmax>fmax elementwise_fmin>fmin "
   "grad_add>add equal not_equal less_than less_equal "
   "greater_than greater_equal", "axis=axis|-1", "Out", elementwise},
  {"isnan_v2>isnan isinf_v2>isinf isfinite_v2>isfinite hard_sigmoid>hardsigmoid "
   "hard_shrink>hardshrink brelu>hardtanh", ""},
  {"atan2", "x=X1 y=X2"},
  {"cast", "dtype=out_dtype _=in_dtype"},
  {"clip", "min=Min|min max=Max|max"},
  {"hard_swish>hardswish", "threshold==6 scale==6 offset==3"},
  {"increment", "value=step"},
  {"isclose allclose", "x=Input y=Other rtol=Rtol|rtol atol=Atol|atol", "Out", closeness},
  {"leaky_relu", "negative_slope=alpha"},
  {"mish", "lambda=threshold"},
  {"pow", "y=FactorTensor|factor"},
  {"relu6", "threshold==6"},
  {"scale", "scale=ScaleTensor|scale bias=BiasTensor|bias"},
  {"softshrink", "threshold=lambda"},
  {"sum>add_n", "inputs=X[]"},
  {"trunc", "input=X"},
  {"swish", "beta==1"},

  // Tensors from nothing.
  {"assign_value", "values=values|fp32_values|fp64_values|int32_values|int64_values|bool_values"},
  {"empty", "shape=ShapeTensor|ShapeTensorList[]|shape"},
  {"fill_any_like>full_like", ""},
  {"fill_zeros_like>full_like", "value=0"},
  {"fill_constant>full", "shape=ShapeTensor|ShapeTensorList[]|shape value=ValueTensor|value|0 "
   "str_value=str_value|''", "Out", fill},
  {"fill_constant_batch_size_like>full_batch_size_like", "value=value|0 str_value=str_value|''",
   "Out", fill},
  {"gaussian_random>gaussian", "shape=ShapeTensor|ShapeTensorList[]|shape"},
  {"randint", "shape=ShapeTensor|ShapeTensorList[]|shape seed==0"},
  {"uniform_random>uniform", "shape=ShapeTensor|ShapeTensorList[]|shape min=MinTensor|min "
   "max=MaxTensor|max diag_num==0 _=diag_step|diag_val"},
  {"linspace", "number=Num dtype=dtype|5"},
  {"one_hot_v2>one_hot", "num_classes=depth_tensor|depth dtype==5 allow_out_of_range==0"},
  {"one_hot", "num_classes=depth_tensor|depth dtype==5 allow_out_of_range==0", "Out",
   squeeze_indices},
  {"sequence_mask", "max_len=MaxLenTensor|maxlen", "Y"},
  {"range>arange", "", "Out", range},
  {"size>numel", "x=Input", "Out", keep_one_axis},

  // Movement.
  {"broadcast_tensors", "input=X[]"},
  {"concat", "x=X[] axis=AxisTensor|axis"},
  {"crop_tensor>crop", "shape=Shape|ShapeTensor[]|shape offsets=Offsets|OffsetsTensor[]|offsets"},
  {"diag_v2>diag flatten_contiguous_range>flatten", ""},
  {"expand>tile", "repeat_times=ExpandTimes|expand_times_tensor[]|expand_times"},
  {"expand_v2>expand", "shape=Shape|expand_shapes_tensor[]|shape"},
  {"expand_as_v2>expand_as", "y=Y|target_tensor"},
  {"flatten2>flatten flatten", "axis=axis|1 start_axis=1 stop_axis=-1", "Out", flatten_to_matrix},
  {"meshgrid", "inputs=X[]"},
  {"pad3d", "paddings=Paddings|paddings pad_value=value"},
  {"repeat_interleave", "repeats=RepeatsTensor|Repeats axis=dim output_size==-1", "Out",
   repeat_interleave},
  {"reshape2>reshape reshape", "shape=ShapeTensor[]|Shape|shape"},
  {"reverse>flip", ""},
  {"roll", "shifts=ShiftsTensor|shifts"},
  {"split", "axis=AxisTensor|axis sections=SectionsTensorList[]|sections|[] num=num|0", "Out", split},
  {"squeeze2>squeeze squeeze", "axis=axes", "Out", keep_one_axis},
  {"stack", "x=X[]", "Y"},
  {"tile", "repeat_times=RepeatTimes|repeat_times_tensor[]|repeat_times"},
  {"transpose2>transpose transpose", "perm=axis _=data_format"},
  {"tril_triu", "lower=lower|False", "Out", triangle},
  {"unbind", "input=X", "Out", keep_one_axis},
  {"unstack", "", "Y", keep_one_axis},
  {"unsqueeze2>unsqueeze unsqueeze", "axis=AxesTensorList[]|AxesTensor|axes"},
  {"unfold fold masked_select", "", "Y"},

  // Indexing and search.
  {"arg_max>argmax arg_min>argmin", "", "Out", keep_one_axis},
  {"argsort kthvalue", "", "Out Indices"},
  {"gather", "axis=Axis|axis|0 _=overwrite"},
  {"index_add", "add_value=AddValue"},
  {"index_put", "indices=indices[]"},
  {"index_select", "axis=dim"},
  {"lookup_table_v2>embedding", "x=Ids weight=W"},
  {"lookup_table>embedding", "x=Ids weight=W", "Out", squeeze_indices},
  {"put_along_axis", "arr=Input indices=Index values=Value", "Result"},
  {"take_along_axis", "arr=Input indices=Index", "Result"},
  {"scatter", "index=Ids"},
  {"searchsorted", "sorted_sequence=SortedSequence"},
  {"set_value", "x=Input starts=StartsTensorList[]|starts ends=EndsTensorList[]|ends "
   "steps=StepsTensorList[]|steps decrease_axes=decrease_axes|[] none_axes=none_axes|[] "
   "values=ValueTensor|values|fp32_values|fp64_values|fp16_values|int32_values|int64_values|"
   "bool_values shape=shape|[] _=dtype", "Out", set_value},
  {"slice", "starts=StartsTensor|StartsTensorList[]|starts ends=EndsTensor|EndsTensorList[]|ends "
   "infer_flags=infer_flags|[] decrease_axis=decrease_axis|[]", "Out", slice},
  {"strided_slice", "x=Input starts=StartsTensorList[]|StartsTensor|starts "
   "ends=EndsTensorList[]|EndsTensor|ends strides=StridesTensorList[]|StridesTensor|strides "
   "decrease_axis=decrease_axis|[] _=infer_flags", "Out", strided_slice},
  {"top_k_v2>topk top_k>topk", "k=K|k", "Out Indices"},
  {"unique", "", "Out Indices Index Counts"},
  {"where_index>nonzero", ""},

  // Reductions and products.
  {"reduce_sum>sum", "axis=dim keepdim=keep_dim reduce_all=reduce_all|False dtype=out_dtype "
   "_=in_dtype", "Out", reduction},
  {"reduce_mean>mean reduce_max>max reduce_min>min reduce_prod>prod reduce_all>all reduce_any>any "
   "reduce_amax>amax reduce_amin>amin", "axis=AxisTensor|AxisTensorList[]|dim keepdim=keep_dim "
   "reduce_all=reduce_all|False _=in_dtype|out_dtype", "Out", reduction},
  {"frobenius_norm", "axis=dim reduce_all=reduce_all|False _=in_dtype|out_dtype", "Out", reduction},
  {"logsumexp", "reduce_all=reduce_all|False", "Out", reduction},
  {"mean>mean_all p_norm dot gather_nd", "", "Out", keep_one_axis},
  {"inverse", "x=Input", "Output"},
  {"einsum", "x=Operands[]"},
  {"matmul_v2>matmul", "transpose_x=trans_x transpose_y=trans_y", "Out", keep_one_axis},
  {"matmul", "alpha=alpha|1 head_number==1", "Out", matmul},
  {"mul>matmul", "x_num_col_dims=x_num_col_dims|1 y_num_col_dims=y_num_col_dims|1 "
   "_=scale_x|scale_y|scale_out", "Out", mul},

  // Networks.
  {"batch_norm sync_batch_norm>batch_norm", "momentum=MomentumTensor|momentum "
   "data_format=data_layout|'NCHW' is_test=is_test|False use_global_stats=use_global_stats|False "
   "trainable_statistics=trainable_statistics|False", "Y"},
  {"conv2d depthwise_conv2d conv3d", "", "Output"},
  {"conv2d_transpose depthwise_conv2d_transpose conv3d_transpose", "x=Input", "Output"},
  {"deformable_conv deformable_conv_v1>deformable_conv", "x=Input", "Output"},
  {"dropout", "seed_tensor=Seed p=dropout_prob mode=dropout_implementation|'downgrade_in_infer'"},
  {"affine_grid", "theta=Theta out_shape=OutputShape|output_shape", "Output"},
  {"quantize_linear dequantize_linear",
   "zero_point=ZeroPoint in_accum=InAccum in_state=InState _=moving_rate", "Y"},
  {"fake_quantize_dequantize_moving_average_abs_max",
   "in_scale=InScale in_accum=InAccum in_state=InState"},
  {"unpool", "padding=paddings output_size=output_size|[] _=unpooling_type"},
  {"grid_sampler>grid_sample", "", "Output"},
  {"group_norm", "data_format=data_layout", "Y Mean Variance"},
  {"instance_norm", "", "Y"},
  {"layer_norm", "", "Y Mean Variance"},
  {"linear_interp_v2>linear_interp bilinear_interp_v2>bilinear_interp "
   "nearest_interp_v2>nearest_interp bicubic_interp_v2>bicubic_interp "
   "trilinear_interp_v2>trilinear_interp",
   "out_size=OutSize size_tensor=SizeTensor[] scale_tensor=Scale data_format=data_layout"},
  {"linear_interp bilinear_interp nearest_interp bicubic_interp trilinear_interp",
   "out_size=OutSize size_tensor=SizeTensor[] scale=Scale|scale|0 data_format=data_layout|'NCHW'",
   "Out", first_interpolation},
  {"max_pool2d_with_index max_pool3d_with_index", "kernel_size=ksize", "Out Mask"},
  {"pool2d pool3d", "kernel_size=ksize exclusive=exclusive|True adaptive=adaptive|False "
   "data_format=data_format|'NCHW' padding_algorithm=padding_algorithm|'EXPLICIT'"},
  {"rnn", "x=Input pre_state=PreState[] weight_list=WeightList[] sequence_length=SequenceLength",
   "Out DropoutState State"},
  {"softmax", "_=data_format"},
  {"bce_loss", "input=X"},
  {"huber_loss", "input=X label=Y", "Out Residual"},
  {"softmax_with_cross_entropy>cross_entropy_with_softmax", "input=Logits", "Softmax Loss"},

  // Detection.
  {"box_coder", "prior_box=PriorBox prior_box_var=PriorBoxVar target_box=TargetBox", "OutputBox"},
  {"distribute_fpn_proposals", "fpn_rois=FpnRois rois_num=RoisNum pixel_offset=pixel_offset|True",
   "MultiFpnRois MultiLevelRoIsNum RestoreIndex"},
  {"generate_proposals_v2>generate_proposals", "bbox_deltas=BboxDeltas im_shape=ImShape "
   "pre_nms_top_n=pre_nms_topN post_nms_top_n=post_nms_topN", "RpnRois RpnRoiProbs RpnRoisNum"},
  {"matrix_nms", "", "Out Index RoisNum"},
  {"multiclass_nms3 multiclass_nms2>multiclass_nms3 multiclass_nms>multiclass_nms3",
   "rois_num=RoisNum", "Out Index NmsRoisNum"},
  {"nms", "x=Boxes threshold=iou_threshold", "KeepBoxesIdxs"},
  {"prior_box", "", "Boxes Variances"},
  {"roi_align", "boxes=ROIs boxes_num=RoisNum"},
  {"roi_pool", "boxes=ROIs boxes_num=RoisNum"},
  {"psroi_pool", "boxes=ROIs boxes_num=RoisNum"},
  {"viterbi_decode", "potentials=Input transition_params=Transition lengths=Length", "Scores Path"},
  {"yolo_box", "img_size=ImgSize", "Boxes Scores"},

  // Arrays and control flow.
  {"assert", "data=Data[]|[]", ""},
  {"lod_array_length>array_length", ""},
  {"print", "x=In"},
  {"read_from_array>array_read", "array=X _=X_W"},
  {"select_input", "x=X[]", "Out", select_input},
  {"tensor_array_to_tensor>array_to_tensor", "use_stack=use_stack|False"},
  {"write_to_array>array_write", "", "Out", write_to_array},
};
// clang-format on

}  // namespace

const Argument& Call::operator[](std::string_view name) const {
  const auto found = op.attributes.find(name);
  if (found == op.attributes.end()) fail(ErrorKind::Value, "{} is missing", name);
  return found->second;
}

Argument Call::take(std::string_view name) {
  Argument argument = (*this)[name];
  op.take(name);
  return argument;
}

const Ints& Call::declared_shape(std::string_view name) const {
  const Declaration& declared = declaration(variable_in((*this)[name], name));
  if (!declared.dtype) fail(ErrorKind::Value, "{} is not declared as a tensor", name);
  return declared.shape;
}

std::pair<const Rename&, std::string_view> rename_of(std::string_view type) {
  using Index = std::unordered_map<std::string_view, std::pair<const Rename&, std::string_view>>;
  static const Index& by_type = *[] {
    auto* index = new Index;
    for (const Rename& rename : kRenames) {
      for (const std::string_view word : ops::words_of(rename.names, ' ')) {
        const std::vector<std::string_view> names = ops::words_of(word, '>');
        index->try_emplace(names.front(), rename, names.back());
      }
    }
    return index;
  }();
  static constexpr Rename kUnchanged;
  const auto found = by_type.find(type);
  if (found == by_type.end()) return {kUnchanged, type};
  return found->second;
}

}  // namespace proa::model::legacy
