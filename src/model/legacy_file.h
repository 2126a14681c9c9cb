// The contents of a `.pdmodel`, which is a protobuf: blocks of ops over named variables.
#pragma once

#include "model/saved_op.h"

namespace proa::model::legacy {

/// Names are views of the file's bytes.
struct Declaration {
  enum class Kind : uint8_t { Tensor, Array, Other };

  std::string_view name;
  Kind kind = Kind::Other;
  std::optional<DType> dtype;
  Ints shape;
  bool persistable = false;
  bool trainable = false;
};

/// The variables in each slot.
using Slots = std::map<std::string_view, std::vector<std::string_view>>;

struct Op {
  std::string_view type;
  /// Empty slots are left out.
  Slots inputs, outputs;
  /// Without hints. A block is its index.
  Attributes attributes;
};

struct Block {
  std::vector<Declaration> variables;
  /// For `parse_op`, so that only one is unpacked at a time.
  std::vector<std::string_view> ops;
};

/// These raise a ValueError for bytes that are no such message.
std::vector<Block> parse_blocks(std::string_view bytes);
Op parse_op(std::string_view bytes);

}  // namespace proa::model::legacy
