// Losses that sum over every alignment of a sequence with its labels, and tracing beams back.
#include <limits>

#include "graph/loop.h"
#include "ops/check.h"
#include "ops/nn/loss.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

using prim::select;

/// The logarithm of no chance. It is finite, so that no gradient is NaN.
constexpr double kNever = -1e30;

/// The logarithm of the sum of some chances, from theirs.
Value any_of(const Values& logs) {
  Value top = logs[0];
  for (size_t i = 1; i < logs.size(); ++i) top = prim::maximum(top, logs[i]);
  top = prim::detach(top);
  Value sum = prim::exp(logs[0] - top);
  for (size_t i = 1; i < logs.size(); ++i) sum = sum + prim::exp(logs[i] - top);
  return top + prim::log(sum);
}

/// Each row of a matrix, moved `places` to the right.
Value shifted(const Value& x, int64_t places, Scalar fill = kNever) {
  return prim::slice(prim::pad(x, {0, places}, {0, 0}, fill), 1, {0, x.dim(1)});
}

Value with_gradient_times(const Value& x, const Literal& factor) {
  return prim::with_gradient(
      x, {x}, [=](const Value&, const Value& grad) { return Values{grad * factor}; });
}

/// As a column.
Value checked_lengths(std::string_view name, const Value& lengths, const Dim& batch,
                      const Dim& most) {
  require(lengths.numel() == batch, "{} must hold {} lengths, got shape {}", name, batch,
          lengths.shape());
  return checked_index(name, prim::reshape(lengths, {batch, 1}), most + 1, Negatives::Refused,
                       ErrorKind::Value);
}

/// A batch of labels, and how long each of its sequences is.
struct Transcripts {
  Transcripts(const Value& given, const Value& input_lengths, const Value& label_lengths,
              int64_t blank, const Dim& batch, const Dim& steps, const Dim& classes) {
    require(given.rank() == 2 && guard(given.dim(0) == batch),
            "labels must have a row for each of {} sequences, got shape {}", batch, given.shape());
    require(blank >= 0 && guard(classes > blank), "blank must be one of the {} classes, got {}",
            classes, blank);
    frames = checked_lengths("input_lengths", input_lengths, batch, steps);
    lengths = checked_lengths("label_lengths", label_lengths, batch, given.dim(1));
    const Value longer = prim::pad(given, {0, 0}, {0, 1});
    counted = prim::positions(longer.shape(), 1) < lengths;
    labels = checked_index("labels", select(counted, longer, blank), classes, Negatives::Refused,
                           ErrorKind::Value);
  }

  Value frames, lengths;
  /// One longer than they were given, with blanks where they are not `counted`.
  Value labels, counted;
};

/// The logarithms of the chances of [batch, states], when each row has had its `turns`. Every path
/// starts in state 0, and `step` takes an item of each sequence.
Value final_states(const Values& sequences, const Value& turns,
                   const std::function<Value(const Value&, const Values&)>& step) {
  const Shape shape{sequences[0].dim(1), sequences[0].dim(2)};
  const Value first =
      select(prim::positions(shape, 1) == 0, prim::full(shape, 0, sequences[0].dtype()), kNever);
  Values all = sequences;
  all.push_back(prim::positions(sequences[0].shape(), 0) < turns);
  const auto turn = [&](const Values& carried, const Values& items) {
    return Values{select(items.back(), step(carried[0], items), carried[0])};
  };
  return prim::loop({first}, all, false, turn).last[0];
}

/// Where no path exists, the loss is `otherwise`.
Value loss_of(const Value& log_chance, double otherwise = std::numeric_limits<double>::infinity()) {
  return select(log_chance < kNever / 2, otherwise, -log_chance);
}

/// A wide column. The states are the labels, with a blank on either side of each.
Value ctc_losses(const Value& logits, const Value& labels, const Value& input_lengths,
                 const Value& label_lengths, int64_t blank, bool norm_by_times,
                 bool zero_infinity) {
  check_float("log_probs", logits);
  check_rank("log_probs", logits, 3);
  const Transcripts text(labels, input_lengths, label_lengths, blank, logits.dim(1), logits.dim(0),
                         logits.dim(2));
  const Value state = prim::unsqueeze(prim::iota(labels.dim(1) * 2 + 1), 0);
  const Value classes = select(state % 2 == 1, prim::gather(text.labels, {1}, {state / 2}), blank);
  const Value may_skip = classes != shifted(classes, 2, blank);

  const Value x = prim::widen(logits);
  const auto [top, rest] = log_sum_exp(x, {2});
  const Value emitted = prim::gather(x, {2}, {prim::unsqueeze(classes, 0)}) - top - rest;
  const Value last = final_states(
      {prim::maximum(emitted, kNever)}, text.frames, [&](const Value& at, const Values& items) {
        return any_of({at, shifted(at, 1), select(may_skip, shifted(at, 2), kNever)}) + items[0];
      });
  const Value ends = prim::gather(any_of({last, shifted(last, 1)}), {1}, {text.lengths * 2});
  const Value repeats = text.counted & (text.labels == shifted(text.labels, 1, -1));
  const Value needed = text.lengths + prim::sum(prim::cast(repeats, DType::Int64), {1});
  const Value losses =
      select(needed <= text.frames, zero_infinity ? loss_of(ends, 0) : loss_of(ends), 0);
  if (!norm_by_times) return losses;
  return with_gradient_times(losses, 1 / prim::cast(prim::maximum(text.frames, 1), x.dtype()));
}

Value ctc_loss(const Value& logits, const Value& labels, const Value& input_lengths,
               const Value& label_lengths, int64_t blank, const std::string& reduction,
               bool norm_by_times, bool zero_infinity) {
  Value losses = prim::squeeze(
      ctc_losses(logits, labels, input_lengths, label_lengths, blank, norm_by_times, zero_infinity),
      {1});
  if (reduction == "mean") {
    const Value lengths = prim::maximum(prim::reshape(label_lengths, losses.shape()), 1);
    losses = losses / prim::cast(lengths, losses.dtype());
  }
  return reduced_loss(losses, reduction, logits.dtype());
}
PROA_OP(ctc_loss,
        "nn.functional.ctc_loss(log_probs, labels, input_lengths, label_lengths, blank=0, "
        "reduction='mean', norm_by_times=False, zero_infinity=False)",
        "Connectionist temporal classification, of the softmax of [steps, batch, classes]. 'mean' "
        "first divides each loss by its number of labels. Labels that need more steps than there "
        "are cost 0. `norm_by_times` divides only the gradient, by the number of steps."
        R"(

>>> scores = paddle.zeros([2, 1, 2])  # steps, batch, classes; three paths of four spell the label
>>> label, steps = paddle.to_tensor([[1]], 'int32'), paddle.to_tensor([2])
>>> round(F.ctc_loss(scores, label, steps, paddle.to_tensor([1])).item(), 4)
0.2877
)");

Value warpctc(const Value& logits, const Value& label, const Value& logits_length,
              const Value& labels_length, int64_t blank, bool norm_by_times) {
  return prim::cast(
      ctc_losses(logits, label, logits_length, labels_length, blank, norm_by_times, false),
      logits.dtype());
}
PROA_OP(warpctc,
        "_C_ops.warpctc(logits, label, logits_length, labels_length, blank=0, norm_by_times=False)",
        "`ctc_loss` of each sequence, as a column.");

/// A state is the number of labels so far. A turn takes a step or a label, so it covers one
/// diagonal of the lattice, whose points do not depend on each other.
Value rnnt_loss(const Value& input, const Value& label, const Value& input_lengths,
                const Value& label_lengths, int64_t blank, double fastemit_lambda,
                const std::string& reduction) {
  check_float("input", input);
  check_rank("input", input, 4);
  const Dim steps = input.dim(1), states = input.dim(2);
  const Transcripts text(label, input_lengths, label_lengths, blank, input.dim(0), steps,
                         input.dim(3));
  require(guard(steps > 0) && guard(states == text.labels.dim(1)),
          "input must be [batch, steps, labels + 1, classes], got shape {} for labels of {}",
          input.shape(), label.shape());
  const Shape lattice{steps + states - 1, 1, states};
  const Value step = prim::positions(lattice, 0) - prim::positions(lattice, 2);
  const auto by_diagonal = [&](const Value& classes) {
    const Value picked =
        prim::gather(prim::permute(input, {1, 0, 2, 3}), {0, 3},
                     {prim::unsqueeze(prim::minimum(prim::maximum(step, 0), steps - 1), 3),
                      prim::reshape(classes, {1, input.dim(0), states, 1})});
    const Value logs = prim::maximum(prim::widen(prim::squeeze(picked, {3})), kNever);
    return select((step >= 0) & (step < text.frames), logs, kNever);
  };
  const Value last =
      final_states({by_diagonal(prim::full_like(text.labels, blank)),
                    with_gradient_times(by_diagonal(text.labels), 1 + fastemit_lambda)},
                   text.frames + text.lengths, [](const Value& at, const Values& items) {
                     return any_of({at + items[0], shifted(at + items[1], 1)});
                   });
  const Value losses = loss_of(prim::gather(last, {1}, {text.lengths}));
  return reduced_loss(prim::squeeze(losses, {1}), reduction, input.dtype());
}
PROA_OP(rnnt_loss,
        "nn.functional.rnnt_loss(input, label, input_lengths, label_lengths, blank=0, "
        "fastemit_lambda=0.001, reduction='mean', name=None)",
        "The transducer's loss, of log-probabilities of [batch, steps, labels + 1, classes]. The "
        "gradient of each label's is 1 + `fastemit_lambda` times the true one.");

Value warprnnt(const Value& input, const Value& label, const Value& input_lengths,
               const Value& label_lengths, int64_t blank, double fastemit_lambda) {
  return rnnt_loss(input, label, input_lengths, label_lengths, blank, fastemit_lambda, "none");
}
PROA_OP(warprnnt,
        "_C_ops.warprnnt(input, label, input_lengths, label_lengths, blank=0, fastemit_lambda=0.0)",
        "`rnnt_loss` of each sequence.");

Value gather_tree(const Value& ids, const Value& parents) {
  check_rank("ids", ids, 3);
  require(guard_same(parents.shape(), ids.shape()), "parents must have the shape {}, got {}",
          ids.shape(), parents.shape());
  const Value from =
      checked_index("parents", parents, ids.dim(2), Negatives::Refused, ErrorKind::Value);
  const Shape beams{ids.dim(1), ids.dim(2)};
  const auto turn = [](const Values& beam, const Values& items) {
    return Values{prim::gather(items[0], {1}, beam), prim::gather(items[1], {1}, beam)};
  };
  return prim::loop({prim::expand(prim::positions(beams, 1), beams)}, {from, ids}, true, turn)
      .stacked[1];
}
PROA_OP(gather_tree, "nn.functional.gather_tree _C_ops.gather_tree(ids, parents)",
        "The whole sequence of each final beam, from the [steps, batch, beams] ids that were "
        "chosen and the beams that they extended.");

}  // namespace
}  // namespace proa::ops
