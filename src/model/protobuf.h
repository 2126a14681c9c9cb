// What `.pdmodel` and `.pdiparams` files share: protobuf fields, and a tensor's description.
#pragma once

#include <protozero/pbf_reader.hpp>

#include "core/dim.h"
#include "core/dtype.h"
#include "core/error.h"

namespace proa::model {

/// A message whose accessors refuse a field of the wrong wire type, where protozero's only assert.
/// A message that is cut short raises a protozero::exception.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// Moves to the next field, leaving out the present one if it was not read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  int field() const { return static_cast<int>(reader_.tag()); }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  float real32() { return take(Wire::fixed32).get_float(); }
  double real64() { return take(Wire::fixed64).get_double(); }
  std::string_view text() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  Message message() { return Message(text()); }

  /// Calls `visit` with each number of a repeated field, which a writer may or may not pack.
  template <class Number>
  void numbers(const auto& visit) {
    const bool packed = reader_.wire_type() == Wire::length_delimited;
    const auto each = [&](auto range) {
      for (const Number number : range) visit(number);
    };
    if constexpr (std::same_as<Number, int64_t>) {
      packed ? each(take(Wire::length_delimited).get_packed_int64()) : visit(integer());
    } else if constexpr (std::same_as<Number, float>) {
      packed ? each(take(Wire::length_delimited).get_packed_float()) : visit(real32());
    } else {
      packed ? each(take(Wire::length_delimited).get_packed_double()) : visit(real64());
    }
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& take(Wire wire) {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

struct TensorDescription {
  std::optional<DType> dtype;
  Ints shape;
};
TensorDescription tensor_description(Message message);

}  // namespace proa::model
