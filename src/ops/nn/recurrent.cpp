// Recurrent networks: one step of a cell, and stacks of cells run along a sequence.
#include "graph/loop.h"
#include "ops/check.h"
#include "ops/nn/activation.h"
#include "ops/nn/dropout.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/random.h"
#include "ops/unary.h"

namespace proa::ops {
namespace {

using prim::keep;
using prim::widen;

enum class Mode : uint8_t { Lstm, Gru, Tanh, Relu };

Mode checked_mode(const std::string& mode) {
  return static_cast<Mode>(checked_choice("mode", mode, {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"}));
}

size_t state_count(Mode mode) { return mode == Mode::Lstm ? 2 : 1; }

Value times_transpose(const Value& x, const Value& weight) {
  return prim::matmul(widen(x), prim::permute(widen(weight), {1, 0}));
}

struct Cell {
  Mode mode;
  Value weight_ih, weight_hh, bias_ih, bias_hh;
  /// What an LSTM's output is projected by, if anything.
  Value weight_ho;

  int64_t gate_count() const { return mode == Mode::Lstm ? 4 : mode == Mode::Gru ? 3 : 1; }

  /// `x` ends in [batch, features].
  void check(const Value& x, const Values& states, const Dim& hidden) const {
    check_float("x", x);
    check_rank("weight_ih", weight_ih, 2);
    require(x.dim(-1) == weight_ih.dim(1), "inputs must have {} features, got {}", weight_ih.dim(1),
            x.dim(-1));
    const auto check_one = [&](std::string_view name, const Value& value, const Shape& shape) {
      check_same_dtype("x", x, name, value);
      require(guard_same(value.shape(), shape), "{} must have shape {}, got {}", name, shape,
              value.shape());
    };
    Dim width = hidden;
    if (weight_ho.defined()) {
      require(mode == Mode::Lstm, "only an LSTM has a weight_ho");
      check_rank("weight_ho", weight_ho, 2);
      width = guard_value(weight_ho.dim(1));
      check_one("weight_ho", weight_ho, {hidden, width});
    }
    const Dim rows = hidden * gate_count();
    check_one("weight_ih", weight_ih, {rows, x.dim(-1)});
    check_one("weight_hh", weight_hh, {rows, width});
    check_one("bias_ih", bias_ih, {rows});
    check_one("bias_hh", bias_hh, {rows});
    check_one("the state h", states[0], {x.dim(-2), width});
    if (mode == Mode::Lstm) check_one("the state c", states[1], {x.dim(-2), hidden});
  }

  /// All of the gates that does not depend on the states, for any number of steps at once.
  Value projected(const Value& x) const {
    Shape shape(x.shape().begin(), x.shape().end() - 1);
    const Value rows = prim::reshape(x, {product(shape), x.dim(-1)});
    const Value bias = mode == Mode::Gru ? widen(bias_ih) : widen(bias_ih) + widen(bias_hh);
    shape.push_back(weight_ih.dim(0));
    return prim::reshape(times_transpose(rows, weight_ih) + bias, shape);
  }

  /// The next states. The first is also the output.
  Values step(const Value& projected, const Values& states) const {
    const Dim& size = states.back().dim(1);
    const auto gate = [&](const Value& all, int64_t which) {
      return prim::slice(all, 1, {size * which, size});
    };
    const auto narrow = [&](const Value& state) { return prim::cast(state, states[0].dtype()); };
    const Value feedback = times_transpose(states[0], weight_hh);
    if (mode == Mode::Gru) {
      const Value recurrent = feedback + widen(bias_hh);
      const Value reset = keep(sigmoid(gate(projected, 0) + gate(recurrent, 0)));
      const Value update = keep(sigmoid(gate(projected, 1) + gate(recurrent, 1)));
      const Value candidate =
          keep(prim::tanh(gate(projected, 2) + reset * keep(gate(recurrent, 2))));
      return {narrow((widen(states[0]) - candidate) * update + candidate)};
    }
    // `projected` comes from far away, and a plain kernel fetches it better than a product would.
    const Value sum = prim::materialize(feedback) + projected;
    if (mode != Mode::Lstm) return {narrow(mode == Mode::Tanh ? prim::tanh(sum) : relu(sum))};
    const Value input = keep(sigmoid(gate(sum, 0)));
    const Value forget = keep(sigmoid(gate(sum, 1)));
    const Value candidate = keep(prim::tanh(gate(sum, 2)));
    const Value output = keep(sigmoid(gate(sum, 3)));
    const Value c = forget * widen(states[1]) + input * candidate;
    const Value h = output * prim::tanh(c);
    return {narrow(weight_ho.defined() ? prim::matmul(h, widen(weight_ho)) : h), narrow(c)};
  }
};

/// Each cell's weight_ih and weight_hh come first, then each one's two biases, then any weight_ho.
Cell cell_among(const Values& weights, Mode mode, int64_t cells, int64_t which) {
  const int64_t count = std::ssize(weights);
  require(count == 4 * cells || count == 5 * cells,
          "weight_list must have 4 tensors for each of {} cells, got {}", cells, count);
  const auto pair = weights.begin() + 2 * which;
  return {mode,
          pair[0],
          pair[1],
          pair[2 * cells],
          pair[2 * cells + 1],
          count > 4 * cells ? weights[4 * cells + which] : Value()};
}

void check_state_count(const Values& states, const std::string& mode) {
  const size_t count = state_count(checked_mode(mode));
  require(states.size() == count, "mode {} takes {} states, got {}", mode, count, states.size());
}

Results rnn_step(const Value& x, const Values& states, const Values& weight_list,
                 const std::string& mode) {
  check_rank("inputs", x, 2);
  check_state_count(states, mode);
  check_rank("states", states.back(), 2);
  const Cell cell = cell_among(weight_list, checked_mode(mode), 1, 0);
  cell.check(x, states, states.back().dim(1));
  return Results::tuple(cell.step(cell.projected(x), states));
}
PROA_OP(rnn_step, "_C_ops.rnn_step(x, states, weight_list, mode)",
        "The next states of one cell, whose weights and mode are as for `rnn`.");

/// [steps, batch, 1]: whether each sequence reaches each step.
Value within(const Value& lengths, const Value& x) {
  check_integer("sequence_length", lengths);
  require(guard_same(lengths.shape(), {x.dim(1)}), "sequence_length must have shape [{}], got {}",
          x.dim(1), lengths.shape());
  return prim::positions(x.shape(), 0) < prim::unsqueeze(prim::cast(lengths, DType::Int64), 1);
}

Results rnn(const Value& x, const Values& pre_state, const Values& weight_list,
            const std::optional<Value>& sequence_length,
            const std::optional<Value>& /*dropout_state_in*/, const Operand& dropout_prob,
            bool is_bidirec, int64_t input_size, int64_t hidden_size, int64_t num_layers,
            const std::string& mode, const Operand& own_seed, bool is_test, const Seed& seed) {
  check_rank("x", x, 3);
  require(x.dim(2) == input_size, "inputs must have {} features, got {}", input_size, x.dim(2));
  require(num_layers > 0 && num_layers <= std::ssize(weight_list),
          "num_layers must be positive and fit the {} of weight_list, got {}", weight_list.size(),
          num_layers);
  const int64_t directions = is_bidirec ? 2 : 1;
  const int64_t cells = num_layers * directions;
  check_state_count(pre_state, mode);
  for (const Value& stack : pre_state) {
    require(stack.rank() == 3 && guard(stack.dim(0) == cells),
            "each state must have shape [{}, batch, size], got {}", cells, stack.shape());
  }
  const Value running = sequence_length ? within(*sequence_length, x) : Value();

  Value sequence = x;
  std::vector<Values> last(pre_state.size());
  for (int64_t layer = 0; layer < num_layers; ++layer) {
    if (layer > 0 && !is_test) {
      const Value own = as_scalar("seed", own_seed, DType::UInt64);
      const Seed chosen{prim::select(own == 0, seed.key, own),
                        prim::select(own == 0, seed.call, 0)};
      const Value thinned =
          dropped(widen(sequence), dropout_prob, sequence.shape(), substream(chosen, layer));
      sequence = prim::cast(thinned, x.dtype());
    }
    Values outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t which = layer * directions + direction;
      const Cell cell = cell_among(weight_list, checked_mode(mode), cells, which);
      Values first;
      for (const Value& stack : pre_state) {
        first.push_back(prim::squeeze(prim::slice(stack, 0, {which, 1}), {0}));
      }
      cell.check(sequence, first, hidden_size);
      Values sequences{cell.projected(sequence)};
      if (running.defined()) sequences.push_back(running);
      const auto turn = [&](const Values& states, const Values& items) {
        Values next = cell.step(items[0], states);
        for (size_t i = 0; running.defined() && i < next.size(); ++i) {
          next[i] = prim::select(items[1], next[i], states[i]);
        }
        return next;
      };
      const prim::LoopResults results = prim::loop(first, sequences, direction == 1, turn);
      outputs.push_back(results.stacked[0]);
      for (size_t i = 0; i < last.size(); ++i) {
        last[i].push_back(prim::unsqueeze(results.last[i], 0));
      }
    }
    sequence = prim::concat(outputs, 2);
  }
  Values results{running.defined() ? prim::select(running, sequence, 0) : sequence, Value()};
  for (const Values& states : last) results.push_back(prim::concat(states, 0));
  return Results::tuple(std::move(results));
}
PROA_OP(rnn,
        "_C_ops.rnn(x, pre_state, weight_list, sequence_length=None, dropout_state_in=None, "
        "dropout_prob=0.0, is_bidirec=False, input_size=10, hidden_size=100, num_layers=1, "
        "mode='RNN_TANH', seed=0, is_test=False)",
        "Runs layers of cells along `x`, of shape [steps, batch, features], and gives (outputs, "
        "None, each last state). `weight_list` has each cell's weight_ih and weight_hh, then each "
        "one's bias_ih and bias_hh, and then may have each LSTM's weight_ho. Past its length a "
        "sequence keeps its states, and its outputs are zero. Dropout draws from the global "
        "generator, so it has no state of its own.");

}  // namespace
}  // namespace proa::ops
