#include "model/protobuf.h"

namespace proa::model {

std::optional<DType> dtype_coded(int64_t code) {
  using enum DType;
  constexpr std::array kFromZero{Bool, Int16, Int32, Int64, Float16, Float32, Float64};
  constexpr std::array kFromTwenty{UInt8, Int8, BFloat16, Complex64, Complex128};
  if (code >= 0 && code < std::ssize(kFromZero)) return kFromZero[code];
  if (code >= 20 && code < 20 + std::ssize(kFromTwenty)) return kFromTwenty[code - 20];
  return std::nullopt;
}

TensorDescription tensor_description(Message message) {
  TensorDescription tensor;
  while (message.next()) {
    if (message.field() == 1) {
      tensor.dtype = dtype_coded(message.integer());
    } else if (message.field() == 2) {
      message.numbers<int64_t>([&](int64_t size) { tensor.shape.push_back(size); });
    }
  }
  return tensor;
}

}  // namespace proa::model
