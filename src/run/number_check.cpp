#include "run/number_check.h"

#include <algorithm>
#include <cmath>

#include "compile/view.h"
#include "graph/primitives.h"
#include "run/host.h"

namespace proa {
namespace {

FindLine line_finder = nullptr;
/// Reading a tensor may take a call of its own.
constinit thread_local bool is_counting = false;

struct Counts {
  int64_t nans = 0, infinities = 0;

  void add(DType dtype, const std::byte* data, int64_t count) {
    if (!is_inexact(dtype)) return;
    const DType real = real_of(dtype);
    for (const std::byte* end = data + count * size_of(dtype); data < end; data += size_of(real)) {
      const double value = real == DType::Float32 ? *reinterpret_cast<const float*>(data)
                                                  : Scalar::load(real, data).real();
      nans += std::isnan(value) ? 1 : 0;
      infinities += std::isinf(value) ? 1 : 0;
    }
  }

  void add(const Tensor& x) {
    if (!is_inexact(x->dtype())) return;
    struct Counting {
      Counting() { is_counting = true; }
      ~Counting() { is_counting = false; }
    } const counting;
    const Tensor held = alias(x);
    const Buffer copy = Buffer::allocate(held->geometry.bytes());
    copy_to_host(held, copy.data());
    add(held->dtype(), copy.data(), held->geometry.numel);
  }
};

/// Whether it only moves or converts an input, as printing a tensor does.
bool is_copy(Value value) {
  const auto is_cast = [&] {
    const auto* elementwise = value.as<Elementwise>();
    return elementwise && elementwise->op == ElementOp::Cast &&
           (value.input(0).dtype() == DType::Float64 ||
            size_of(value.dtype()) >= size_of(value.input(0).dtype()));
  };
  while (is_move(value) || is_cast()) value = Value(value.input(0));
  return value.as<Input>() != nullptr;
}

}  // namespace

void check_numbers(FindLine find_line) { line_finder = find_line; }

bool checks_numbers() { return line_finder && !is_counting; }

NumberCheck::NumberCheck(const OpCall& call)
    : line_(call.forward ? call.forward->line : line_finder()) {
  Counts given;
  for (const CallInput& input : call.inputs) {
    input.tensor ? given.add(input.tensor) : given.add(input.number_dtype, input.number.data(), 1);
  }
  for (size_t index = 0; index < call.words.size(); index += 2) {
    if (call.words[index] != static_cast<int64_t>(OpCall::Token::Real)) continue;
    given.add(DType::Float64, reinterpret_cast<const std::byte*>(&call.words[index + 1]), 1);
  }
  is_given_infinity_ = given.infinities > 0;
}

void NumberCheck::check(const Binding& binding, const Tensors& outputs) const {
  const Trace& trace = *binding.instance->trace;
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const bool is_seen = trace.targets[index] >= 0 || std::ranges::count(trace.results, index) > 0;
    if (!is_seen || (!trace.is_backward && is_copy(trace.graph.outputs[index]))) continue;
    Counts made;
    made.add(outputs[index]);
    if (made.nans == 0 && (made.infinities == 0 || is_given_infinity_)) continue;
    fail(ErrorKind::Runtime,
         "There are NAN or INF (num_nan={}, num_inf={}) in a result of shape {}{}{}", made.nans,
         made.infinities, outputs[index]->geometry.shape_list(), line_.empty() ? "" : ", from ",
         line_);
  }
}

}  // namespace proa
