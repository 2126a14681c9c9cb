// The ops that are written to files, with the operands and attribute widths that Paddle expects.
//
//   x            a tensor or a list of them, with the dtype of the op's other such operands
//   x:index      an integer tensor              x:any      a tensor of any dtype
//   x:ints       integers, as one tensor        x:sizes    integers, as a list of tensors
//   x:int        one integer, as a tensor       x:float    one number, as a tensor
//   x=i32[]      an attribute of that type
// A call of proa's op of the same name is written as it stands, unless the name has a minus in
// front. After the brackets stand the results past the first: `like` it, `bytes`, or a `list` of
// the rest.
#include <algorithm>

#include "model/export/pir_writer.h"
#include "ops/signature.h"

namespace proa::model {
namespace {

constexpr std::string_view kForFloats = R"(
  relu relu6 swish silu hardswish sigmoid tanh softsign logsigmoid tanh_shrink rsqrt sqrt exp expm1
    log log1p sin cos erf floor ceil inverse(x);
  det slogdet svdvals eigvals(x); slogdet_v2 eig(x) like; cholesky(x, upper=bool);
  -lu(x, pivot=bool) like like; -qr(x, mode=str) like;
  svd(x, full_matrices=bool) like like; eigh(x, UPLO=str) like; matrix_power(x, n=i32);
  cholesky_solve(x, y, upper=bool); solve(x, y);
  triangular_solve(x, y, upper=bool, transpose=bool, unitriangular=bool);
  lgamma digamma erfinv i0 i0e i1 i1e poisson standard_gamma(x); polygamma(x, n=i32);
  nextafter copysign(x, y);
  logcumsumexp(x, axis=i32, flatten=bool, exclusive=bool, reverse=bool);
  trunc(input); round(x, decimals=i32);
  divide -atan2 -elementwise_pow(x, y);
  leaky_relu(x, negative_slope=f64); elu celu(x, alpha=f32); selu(x, scale=f32, alpha=f32);
  gelu(x, approximate=bool); mish(x, lambda=f32); hardsigmoid(x, slope=f32, offset=f32);
  hardtanh(x, t_min=f32, t_max=f32); hardshrink softshrink(x, threshold=f32);
  softplus(x, beta=f64, threshold=f64); prelu(x, alpha, data_format=str, mode=str);
  softmax log_softmax(x, axis=i32); mean(x, axis:ints, keepdim=bool);
  conv2d depthwise_conv2d conv3d(input, filter, strides=i32[], paddings=i32[],
    padding_algorithm=str, dilations=i32[], groups=i32, data_format=str);
  conv2d_transpose(x, filter, strides=i32[], paddings=i32[], padding_algorithm=str, dilations=i32[],
    groups=i32, data_format=str, output_padding=i32[], output_size:ints);
  conv3d_transpose(x, filter, strides=i32[], paddings=i32[], padding_algorithm=str, dilations=i32[],
    groups=i32, data_format=str, output_padding=i32[], output_size=i32[]);
  pool2d(x, kernel_size:ints, strides=i64[], paddings=i64[], padding_algorithm=str, ceil_mode=bool,
    exclusive=bool, data_format=str, pooling_type=str, adaptive=bool, global_pooling=bool);
  pool3d(x, kernel_size=i64[], strides=i64[], paddings=i64[], padding_algorithm=str, ceil_mode=bool,
    exclusive=bool, data_format=str, pooling_type=str, adaptive=bool, global_pooling=bool);
  batch_norm_(x, mean:any, variance:any, scale:any, bias:any, is_test=bool, momentum=f32,
    epsilon=f32, data_format=str, use_global_stats=bool, trainable_statistics=bool)
    like like like like bytes;
  layer_norm(x, scale:any, bias:any, epsilon=f32, begin_norm_axis=i32) like like;
  group_norm(x, scale, bias, epsilon=f64, groups=i32, data_format=str) like like;
  instance_norm(x, scale, bias, epsilon=f32) like like;
  dropout(x, seed_tensor:index, p:float, is_test=bool, mode=str, seed=i32, fix_seed=bool) bytes;
  embedding(x:index, weight, padding_idx=i64, sparse=bool);
  nearest_interp bilinear_interp bicubic_interp trilinear_interp(x, out_size:index,
    size_tensor:sizes, scale_tensor:any, data_format=str, out_d=i32, out_h=i32, out_w=i32,
    scale=f64[], interp_method=str, align_corners=bool, align_mode=i32);
  grid_sample(x, grid, mode=str, padding_mode=str, align_corners=bool);
  pixel_shuffle(x, upscale_factor=i32, data_format=str);
  rnn(x, pre_state, weight_list, sequence_length:index, dropout_state_in:any, dropout_prob=f32,
    is_bidirec=bool, input_size=i32, hidden_size=i32, num_layers=i32, mode=str, seed=i32,
    is_test=bool) bytes list bytes;
  nms(x, threshold=f32);
  multiclass_nms3(bboxes, scores, rois_num:index, score_threshold=f32, nms_top_k=i32,
    keep_top_k=i32, nms_threshold=f32, normalized=bool, nms_eta=f32, background_label=i32) like like;
  matrix_nms(bboxes, scores, score_threshold=f32, nms_top_k=i32, keep_top_k=i32, post_threshold=f32,
    use_gaussian=bool, gaussian_sigma=f32, background_label=i32, normalized=bool) like like;
  generate_proposals(scores, bbox_deltas, im_shape, anchors, variances, pre_nms_top_n=i32,
    post_nms_top_n=i32, nms_thresh=f32, min_size=f32, eta=f32, pixel_offset=bool) like like;
  yolo_box(x, img_size:index, anchors=i32[], class_num=i32, conf_thresh=f32, downsample_ratio=i32,
    clip_bbox=bool, scale_x_y=f32, iou_aware=bool, iou_aware_factor=f32) like;
  roi_align(x, boxes, boxes_num:index, pooled_height=i32, pooled_width=i32, spatial_scale=f32,
    sampling_ratio=i32, aligned=bool);
  viterbi_decode(potentials, transition_params, lengths:index, include_bos_eos_tag=bool) like;
  deformable_conv(x, offset, filter, mask, strides=i32[], paddings=i32[], dilations=i32[],
    deformable_groups=i32, groups=i32, im2col_step=i32))";

constexpr std::string_view kForNumbers = R"(
  add subtract multiply floor_divide remainder maximum minimum(x, y); abs(x);
  -where(condition:any, x, y); matmul(x, y, transpose_x=bool, transpose_y=bool);
  sum(x, axis:ints, keepdim=bool, dtype=dtype); max min(x, axis:ints, keepdim=bool);
  prod(x, axis:ints, keepdim=bool, reduce_all=bool);
  argmax argmin(x, axis:int, keepdims=bool, flatten=bool, dtype=dtype);
  cumsum(x, axis:int, flatten=bool, exclusive=bool, reverse=bool);
  cumprod(x, dim=i32, exclusive=bool, reverse=bool);
  -cummax -cummin(x, axis=i32, dtype=dtype) like;
  topk(x, k:int, axis=i32, largest=bool, sorted=bool) like;
  argsort(x, axis=i32, descending=bool, stable=bool) like;
  searchsorted(sorted_sequence, values, out_int32=bool, right=bool);
  gather_tree(ids, parents);
  gather(x, index:index, axis:int); gather_nd(x, index:index); masked_select(x, mask:any);
  index_select(x, index:index, axis=i32); tril triu(x, diagonal=i32); flip(x, axis=i32[]);
  roll(x, shifts:ints, axis=i64[]);
  -put_along_axis(arr, indices:index, values, axis=i32, reduce=str, include_self=bool);
  pad(x, paddings=i32[], pad_value:float); -arange(start, end, step, dtype=dtype, place=place))";

constexpr std::string_view kForAnything = R"(
  equal not_equal less_than less_equal greater_than greater_equal bitwise_and bitwise_or bitwise_xor
    logical_and logical_or logical_xor(x, y);
  -bitwise_left_shift -bitwise_right_shift(x, y, is_arithmetic=bool);
  -assign bitwise_not logical_not as_real as_complex -nonzero(x); shape64(input);
  -any -all(x, axis=i64[], keepdim=bool);
  cast(x, dtype=dtype); reshape expand(x, shape:ints); squeeze unsqueeze(x, axis:ints);
  flatten(x, start_axis=i32, stop_axis=i32); transpose(x, perm=i32[]);
  -assign_out_(x, output); concat(x, axis:int); stack(x, axis=i32);
  slice(input, axes=i64[], starts:ints, ends:ints, decrease_axis=i64[], infer_flags=i64[]);
  strided_slice(x, axes=i32[], starts:ints, ends:ints, strides:ints);
  set_value_with_tensor(x, values, axes=i64[], starts:ints, ends:ints, steps:ints,
    decrease_axes=i64[], none_axes=i64[]);
  fft_c2c(x, axes=i64[], normalization=str, forward=bool);
  full(shape=intarray, value=f64, dtype=dtype, place=place);
  full_int_array(value=i64[], dtype=dtype, place=place);
  assign_value(shape=i32[], dtype=dtype, values=numbers[], place=place);
  randint(low=i32, high=i32, shape:ints, dtype=dtype, place=place);
  -assert(cond:any, data, summarize=i64);
  data(name=str, shape=intarray, dtype=dtype, place=place); fetch(x, name=str, col=i32);
  create_array(dtype=dtype); array_length(x); array_write_(array, x, i:index);
  array_read(array, i:index); slice_array(input, starts:ints, ends:ints);
  array_pop(input, index=i32) like; array_to_tensor(x, axis=i32, use_stack=bool) like)";

using Signatures = std::map<std::string_view, SavedSignature>;

void add(Signatures& signatures, SavedSignature::Takes takes, std::string_view text) {
  for (const std::string_view line : ops::words_of(text, ';')) {
    const size_t open = line.find('('), close = line.find(')');
    SavedSignature signature{takes, {}, ops::words_of(line.substr(close + 1), ' ')};
    for (const std::string_view word :
         ops::words_of(line.substr(open + 1, close - open - 1), ',')) {
      const size_t mark = word.find_first_of(":=");
      const bool is_bare = mark == std::string_view::npos;
      signature.parameters.push_back({word.substr(0, mark), is_bare ? "" : word.substr(mark + 1),
                                      is_bare || word[mark] == ':'});
    }
    for (const std::string_view name : ops::words_of(line.substr(0, open), ' ')) {
      signature.stands_for_its_op = !name.starts_with('-');
      signatures.emplace(name.substr(signature.stands_for_its_op ? 0 : 1), signature);
    }
  }
}

}  // namespace

const SavedSignature* SavedSignature::find(std::string_view name) {
  static const Signatures& signatures = *[] {
    auto* all = new Signatures;
    add(*all, Takes::Floats, kForFloats);
    add(*all, Takes::Numbers, kForNumbers);
    add(*all, Takes::Anything, kForAnything);
    return all;
  }();
  const auto found = signatures.find(name);
  return found == signatures.end() ? nullptr : &found->second;
}

Argument default_argument(std::string_view op, std::string_view name) {
  for (const ops::Op* declared : ops::ops_at(format("_C_ops.{}", op))) {
    for (const ops::Parameter& parameter : parameters_of(*declared)) {
      if (parameter.fallback && std::ranges::count(parameter.keywords, name) > 0) {
        return argument_of(*parameter.fallback);
      }
    }
  }
  return {};
}

}  // namespace proa::model
