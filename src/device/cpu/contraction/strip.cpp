// Generates the strip kernel.
#include "device/cpu/contraction/strip.h"

#include <bit>
#include <map>

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

// The slots of the arguments, as Strips::run passes them.
enum PointerSlot { kA, kB, kC, kEpilogue, kSegments, kRows };
enum IntegerSlot {
  kRowCount,
  kFirstOutput,
  kEndOutput,
  kFirstColumn,
  kEndColumn,
  kFirstInput,
  kInputs,
  kStepA,
  kStepB,
  kStepC,
  kAhead,
  kPace,
  kPitchB,
  kEndB,
  kResultsAhead,
};

constexpr int kRowEntries = sizeof(StripRow) / 8, kSegmentEntries = sizeof(StripSegment) / 8;
/// A longer epilogue hides the cost of a loop, and would take long to compile for each output.
constexpr int kMostUnrolledInstructions = 16;

int64_t vectors_in(int64_t width, DType dtype) {
  return divide_up(width, contraction_lanes(dtype));
}

class StripGenerator {
 public:
  StripGenerator(const StripForm& form, const Epilogue& epilogue)
      : form_(form),
        epilogue_(epilogue, form.dtype, kEpilogue),
        is_rolled_(instruction_count(epilogue) > kMostUnrolledInstructions),
        length_(strip_length(form.dtype, form.width)),
        lanes_(static_cast<int>(std::bit_ceil<uint64_t>(form.width))),
        mask_(form.width < lanes_ ? first_lanes(form.width, lanes_) : Reg()),
        step_a_(form.input == StripForm::Input::Planar ? Reg(1) : integer_argument(kStepA)) {
    for (int output = 0; output < length_; ++output) {
      for (int tap = 0; tap < form.taps; ++tap) {
        terms_[output * form.stride + tap * form.dilation].push_back({output, tap});
      }
    }
  }

  /// The rows are innermost, so each finds most of its inputs in the first-level cache.
  void generate() const {
    const Reg end_output = integer_argument(kEndOutput), end_column = integer_argument(kEndColumn);
    const Pointer ahead = stack_array(DType::Int64, 1);
    store(ahead, integer_argument(kAhead));
    loop(integer_argument(kFirstOutput), end_output, length_, [&](const Reg& output) {
      const Reg count = smaller(end_output - output, length_);
      const Reg input = output * form_.stride + integer_argument(kFirstInput);
      const Reg needed = (count - 1) * form_.stride + (form_.reach() + 1);
      const Bounds bounds{-input, smaller(integer_argument(kInputs) - input, needed)};
      const Pointer a = pointer_argument(kA, form_.stored) + input * step_a_;
      const Pointer c = pointer_argument(kC, form_.dtype) + output * integer_argument(kStepC);
      loop(integer_argument(kFirstColumn), end_column, form_.width, [&](const Reg& next) {
        const Reg column = smaller(next, end_column - form_.width);
        const Regs shared = epilogue_.load_columns(column, lanes_, mask_);
        const Pointer from = reads_vectors() ? a + column : a, to = c + column;
        const Pointer b = pointer_argument(kB, form_.dtype) + column;
        when(output == integer_argument(kFirstOutput), [&] { prefetch_weights(b); });
        loop(0, integer_argument(kRowCount) * kRowEntries, kRowEntries, [&](const Reg& entry) {
          const Pointer row = pointer_argument(kRows, DType::Int64) + entry;
          if (reads_vectors()) prefetch_rows(ahead, count);
          const Regs sums = sum(from + load(row), b, load(row + 2), load(row + 3), bounds);
          finish(sums, count, shared, to + load(row + 1));
        });
      });
    });
  }

 private:
  struct Term {
    int output, tap;
  };
  /// Those that read each input of a strip, by its distance from the first.
  using Terms = std::map<int64_t, std::vector<Term>>;
  /// The distances of the inputs that exist and are wanted.
  struct Bounds {
    Reg begin, end;
  };
  /// The weight for each tap of one segment.
  using Weights = std::function<Reg(int)>;

  bool reads_vectors() const { return form_.input == StripForm::Input::Vector; }

  Regs sum(const Pointer& a, const Pointer& b, const Reg& first_segment, const Reg& end_segment,
           const Bounds& bounds) const {
    const auto add_segment = [&](const Reg& entry, Regs& sums) {
      const Pointer segment = pointer_argument(kSegments, DType::Int64) + entry;
      const Pointer inputs = a + load(segment);
      if (!reads_vectors()) prefetch_strip(inputs);
      std::vector<Pointer> taps{b + load(segment + 1)};
      while (std::ssize(taps) < form_.taps) taps.push_back(taps.back() + integer_argument(kStepB));
      // Weights for which there is no register are loaded at each use.
      const int64_t registers = target().vector_registers / vectors_in(form_.width, form_.dtype);
      Regs held(std::min<int64_t>(form_.taps, registers - length_ - 1));
      for (size_t tap = 0; tap < held.size(); ++tap) held[tap] = load(taps[tap], lanes_, mask_);
      const Weights weights = [&](int tap) {
        return tap < std::ssize(held) ? held[tap] : load(taps[tap], lanes_, mask_);
      };
      sums = add_inputs(terms_.begin(), inputs, weights, bounds, sums);
    };
    return loop(first_segment * kSegmentEntries, end_segment * kSegmentEntries, kSegmentEntries,
                Regs(length_, constant(0, form_.dtype, lanes_)), add_segment);
  }

  /// A strip jumps from pixel to pixel, which the processor's own prefetcher does not follow.
  void prefetch_rows(const Pointer& ahead, const Reg& outputs) const {
    constexpr int kLines = 4;
    const Reg begin = load(ahead), end = begin + outputs * integer_argument(kPace);
    const int64_t line = kCacheLine / size_of(form_.stored);
    loop(begin, end, kLines * line, [&](const Reg& at) {
      const Pointer first = pointer_argument(kA, form_.stored) + at;
      for (int i = 0; i < kLines; ++i) prefetch(first + i * line);
    });
    store(ahead, end);
  }

  void prefetch_weights(const Pointer& b) const {
    loop(0, integer_argument(kEndB), integer_argument(kPitchB), [&](const Reg& tap) {
      for (int at = 0; at < lanes_; at += line_) prefetch(b + tap + (2 * lanes_ + at));
    });
  }

  /// The rows of several planes are more streams than the processor's own prefetcher follows.
  void prefetch_strip(const Pointer& inputs) const {
    const int64_t span = length_ * form_.stride;
    for (int64_t at = 0; at < span; at += line_) {
      prefetch(inputs + step_a_ * (2 * span + at));
    }
  }

  /// Adds the terms of the input at `a` and of those after it. A branch for each input costs next
  /// to nothing, since it goes the same way for all rows and columns.
  Regs add_inputs(Terms::const_iterator input, const Pointer& a, const Weights& weights,
                  const Bounds& bounds, const Regs& sums) const {
    const auto add_own = [&] {
      const Reg x =
          reads_vectors() ? cast(load(a, lanes_, mask_), form_.dtype) : splat(load(a), lanes_);
      Regs added;
      for (const auto [output, tap] : input->second) {
        added.push_back(multiply_add(x, weights(tap), sums[output]));
      }
      return added;
    };
    Regs skipped;
    for (const Term& term : input->second) skipped.push_back(sums[term.output]);
    const int64_t distance = input->first;
    const auto add_rest = [&] {
      const Regs own =
          usually(distance < form_.reach() ? bounds.begin <= distance : true, add_own, skipped);
      Regs all = sums;
      for (size_t i = 0; i < own.size(); ++i) all[input->second[i].output] = own[i];
      const auto next = std::next(input);
      if (next == terms_.end()) return all;
      return add_inputs(next, a + step_a_ * (next->first - distance), weights, bounds, all);
    };
    return usually(distance < bounds.end, add_rest, sums);
  }

  /// Stores the first `count` outputs.
  void finish(const Regs& sums, const Reg& count, const Regs& shared, const Pointer& c) const {
    const auto store_output = [&](const Reg& sum, const Pointer& place) {
      for (const Pointer& array : epilogue_.elements_at(place + integer_argument(kResultsAhead))) {
        for (int at = 0; at < lanes_; at += line_) prefetch(array + at);
      }
      store(epilogue_.result_at(place), epilogue_.finished(sum, shared, place, mask_), mask_);
    };
    const Reg step = integer_argument(kStepC);
    if (is_rolled_) {
      const Pointer stash = stack_array(form_.dtype, length_ * lanes_);
      for (int i = 0; i < length_; ++i) store(stash + i * lanes_, sums[i]);
      loop(0, count, 1,
           [&](const Reg& i) { store_output(load(stash + i * lanes_, lanes_), c + i * step); });
      return;
    }
    const std::function<void(int, Pointer)> store_from = [&](int i, const Pointer& place) {
      store_output(sums[i], place);
      if (i + 1 < length_) when(i + 1 < count, [&] { store_from(i + 1, place + step); });
    };
    store_from(0, c);
  }

  const StripForm& form_;
  EpilogueEmitter epilogue_;
  bool is_rolled_;
  int length_, lanes_;
  int64_t line_ = kCacheLine / size_of(form_.dtype);
  Reg mask_, step_a_;
  Terms terms_;
};

}  // namespace

int strip_length(DType dtype, int64_t width) {
  // Eight sums would only just hide the latency of their additions.
  const int registers = target().vector_registers;
  return vectors_in(width, dtype) > 1 ? registers / 4 : std::max(registers / 2, 10);
}

Strips::Strips(const Site& site, const StripForm& form) {
  const auto input = static_cast<int64_t>(form.input);
  code_ = &site.kept(
      {input, form.width, form.taps, form.stride, form.dilation, is_half(form.stored)}, [&] {
        return code_for(
            format("strip {} {} {} {} {} {} {}\n{}", form.dtype, form.stored, input, form.width,
                   form.taps, form.stride, form.dilation, to_text(site.epilogue())),
            [&] { StripGenerator(form, site.epilogue()).generate(); });
      });
}

void Strips::run(const StripCall& call) const {
  run_code(*code_, {call.a, call.b, call.c, call.epilogue, call.segments, call.rows},
           {call.row_count, call.outputs.begin, call.outputs.end, call.columns.begin,
            call.columns.end, call.first_input, call.inputs, call.step_a, call.step_b, call.step_c,
            call.ahead, call.pace, call.pitch_b, call.end_b, call.results_ahead});
}

}  // namespace proa::cpu
