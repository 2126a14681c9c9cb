#include "model/protobuf.h"

#include "model/saved_op.h"

namespace proa::model {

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
