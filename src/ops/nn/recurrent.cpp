// The steps of recurrent cells. Each takes inputs that `rnn_projection` has already multiplied,
// which a layer does for a whole sequence at once.
#include "ops/check.h"
#include "ops/nn/activation.h"
#include "ops/op.h"
#include "ops/unary.h"

namespace proa::ops {
namespace {

/// x times the transpose of `weight`, plus `bias`, in a wide dtype.
Value affine(std::string_view name, const Value& x, const Value& weight, const Value& bias) {
  check_float(name, x);
  check_same_dtype(name, x, "weight", weight);
  check_same_dtype(name, x, "bias", bias);
  check_rank("weight", weight, 2);
  require(guard_same(bias.shape(), {weight.dim(0)}), "bias must have shape [{}], got {}",
          weight.dim(0), bias.shape());
  require(x.dim(-1) == weight.dim(1), "{} must have {} features, got {}", name, weight.dim(1),
          x.dim(-1));
  return prim::widen(prim::matmul(x, prim::permute(weight, {1, 0}))) + prim::widen(bias);
}

/// What the last output `h` adds to the gates. It has the shape of `projected`.
Value feedback(const Value& projected, const Value& h, const Value& weight, const Value& bias) {
  check_rank("inputs", projected, 2);
  check_rank("states", h, 2);
  check_same_dtype("inputs", projected, "states", h);
  Value result = affine("states", h, weight, bias);
  require(guard_same(result.shape(), projected.shape()),
          "states give gates of shape {}, but inputs give {}", result.shape(), projected.shape());
  return result;
}

/// The gates that lie side by side in `x`, each as wide as `state`.
template <int64_t kCount>
std::array<Value, kCount> split_gates(const Value& x, const Value& state) {
  check_rank("states", state, 2);
  const Dim& size = state.dim(1);
  require(guard_same({state.dim(0), size * kCount}, x.shape()),
          "states of shape {} do not fit {} gates of shape {}", state.shape(), kCount, x.shape());
  std::array<Value, kCount> gates;
  for (int64_t i = 0; i < kCount; ++i) gates[i] = prim::slice(x, 1, {size * i, size});
  return gates;
}

Value rnn_projection(const Value& inputs, const Value& weight, const Value& bias) {
  check_rank("inputs", inputs, 2, 3);
  // As one matrix, so that the weight's gradient is one product rather than a sum of them.
  Shape shape(inputs.shape().begin(), inputs.shape().end() - 1);
  const Value rows = prim::reshape(inputs, {product(shape), inputs.dim(-1)});
  const Value projected = prim::cast(affine("inputs", rows, weight, bias), inputs.dtype());
  shape.push_back(projected.dim(1));
  return prim::reshape(projected, shape);
}
PROA_OP(rnn_projection, "_C_ops.rnn_projection(inputs, weight, bias)",
        "What the inputs of one step, or of all, add to a cell's gates.");

Value simple_rnn_step(const Value& projected, const Value& h, const Value& weight,
                      const Value& bias, const std::string& activation) {
  const bool is_tanh = checked_choice("activation", activation, {"tanh", "relu"}) == 0;
  const Value recurrent = feedback(projected, h, weight, bias);
  const Value sum = recurrent + prim::widen(projected);
  return prim::cast(is_tanh ? prim::tanh(sum) : relu(sum), h.dtype());
}
PROA_OP(simple_rnn_step, "_C_ops.simple_rnn_step(projected, h, weight, bias, activation)",
        "The next state of a SimpleRNNCell.");

Results lstm_step(const Value& projected, const Value& h, const Value& c, const Value& weight,
                  const Value& bias) {
  check_same_dtype("h", h, "c", c);
  const Value recurrent = feedback(projected, h, weight, bias);
  const Value gates = prim::keep(recurrent + prim::widen(projected));
  const auto [input, forget, candidate, output] = split_gates<4>(gates, c);
  const Value cell = sigmoid(forget) * prim::widen(c) + sigmoid(input) * prim::tanh(candidate);
  const Value hidden = sigmoid(output) * prim::tanh(cell);
  return Results::tuple({prim::cast(hidden, h.dtype()), prim::cast(cell, h.dtype())});
}
PROA_OP(lstm_step, "_C_ops.lstm_step(projected, h, c, weight, bias)",
        "The next states (h, c) of an LSTMCell.");

Value gru_step(const Value& projected, const Value& h, const Value& weight, const Value& bias) {
  const Value recurrent = prim::keep(feedback(projected, h, weight, bias));
  const auto [x_reset, x_update, x_candidate] = split_gates<3>(prim::widen(projected), h);
  const auto [h_reset, h_update, h_candidate] = split_gates<3>(recurrent, h);
  const Value candidate = prim::tanh(x_candidate + sigmoid(x_reset + h_reset) * h_candidate);
  const Value kept = (prim::widen(h) - candidate) * sigmoid(x_update + h_update);
  return prim::cast(kept + candidate, h.dtype());
}
PROA_OP(gru_step, "_C_ops.gru_step(projected, h, weight, bias)", "The next state of a GRUCell.");

}  // namespace
}  // namespace proa::ops
