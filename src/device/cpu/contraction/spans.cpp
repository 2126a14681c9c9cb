// Finds the spans of a convolution's axis.
#include "device/cpu/contraction/spans.h"

#include <numeric>

namespace proa::cpu {
namespace {

Progression part_of(const Progression& whole, Interval steps) {
  return {whole.first + steps.begin * whole.step, steps.size(), whole.step, whole.a_step};
}

/// Cuts `whole` between rows that differ in which of their terms lie inside an `a` of `size`.
void add_spans(const Span& whole, int64_t size, std::vector<Span>& spans) {
  const Progression &rows = whole.rows, &depth = whole.depth;
  const auto terms_of = [&](int64_t row) {
    const Interval terms =
        steps_within(whole.a_first + row * rows.a_step, depth.a_step, depth.count, {0, size});
    return terms.size() > 0 ? terms : Interval{};
  };
  // The rows that see no padding are skipped at once, since there may be very many.
  const int64_t reach = (depth.count - 1) * depth.a_step;
  const Interval interior =
      steps_within(whole.a_first, rows.a_step, rows.count,
                   {std::max<int64_t>(0, -reach), size - std::max<int64_t>(0, reach)});
  for (int64_t begin = 0, end; begin < rows.count; begin = end) {
    const Interval terms = terms_of(begin);
    end = begin == interior.begin ? std::max(begin + 1, interior.end) : begin + 1;
    while (end < rows.count && terms_of(end) == terms) ++end;
    spans.push_back(whole.part({begin, end}, terms));
  }
}

/// The inputs `phase`, `phase + stride` and so on, with the only taps that can reach them.
Span phase_of(const ConvShape::Axis& axis, int64_t phase) {
  const int64_t common = std::gcd(axis.stride, axis.dilation), tap_step = axis.stride / common;
  const auto distance = [&](int64_t tap) { return phase + axis.padding - tap * axis.dilation; };
  int64_t tap = 0;
  while (tap < axis.taps && distance(tap) % axis.stride != 0) ++tap;
  return {.rows = {phase, divide_up(axis.inputs - phase, axis.stride), axis.stride, 1},
          .depth = {tap, divide_up(axis.taps - tap, tap_step), tap_step, -axis.dilation / common},
          .a_first = distance(tap) / axis.stride};
}

}  // namespace

Span Span::part(Interval row_steps, Interval depth_steps) const {
  return {part_of(rows, row_steps), part_of(depth, depth_steps),
          a_first + row_steps.begin * rows.a_step + depth_steps.begin * depth.a_step};
}

std::vector<Span> phases_of(const ConvShape::Axis& axis, ConvPass pass) {
  if (pass == ConvPass::InputGrad) {
    std::vector<Span> phases;
    for (int64_t phase = 0; phase < std::min(axis.stride, axis.inputs); ++phase) {
      phases.push_back(phase_of(axis, phase));
    }
    return phases;
  }
  const Span forward{.rows = {0, axis.outputs, 1, axis.stride},
                     .depth = {0, axis.taps, 1, axis.dilation},
                     .a_first = -axis.padding};
  return {pass == ConvPass::Forward ? forward : forward.transposed()};
}

std::vector<Span> spans_of(const ConvShape::Axis& axis, ConvPass pass) {
  std::vector<Span> spans;
  for (const Span& phase : phases_of(axis, pass)) {
    add_spans(phase, pass == ConvPass::InputGrad ? axis.outputs : axis.inputs, spans);
  }
  return spans;
}

}  // namespace proa::cpu
