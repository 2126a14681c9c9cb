// Between the public handles, which need no lock, and the runtime's tensors, which do.
#pragma once

#include "proa/tensor.h"
#include "run/lock.h"
#include "run/tensor.h"

namespace proa::api {

struct Access {
  /// An empty tensor gives an undefined one.
  static Tensor wrap(proa::Tensor x);
  /// Raises if it is undefined.
  static const proa::Tensor& unwrap(const Tensor& x);
};

inline proa::DType internal(DType dtype) { return static_cast<proa::DType>(dtype); }

}  // namespace proa::api
