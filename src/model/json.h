// A JSON document, held in about three times the memory of its text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/scalar.h"

namespace proa::model {

class Json {
 public:
  /// Raises a ValueError if the text is not JSON, or is nested too deeply.
  explicit Json(std::string_view text);

  /// A place in the document. Asking for what it does not hold raises a ValueError.
  class Item {
   public:
    Item(const Json& json, uint32_t index) : json_(&json), index_(index) {}

    bool is_list() const;
    std::vector<Item> items() const;
    /// An item of a list.
    Item at(size_t position) const;
    /// A member of an object.
    std::optional<Item> find(std::string_view key) const;
    Item operator[](std::string_view key) const;

    std::string_view text() const;
    /// A number or a bool.
    Scalar number() const;
    int64_t integer() const;

   private:
    const Json* json_;
    uint32_t index_;
  };
  Item root() const { return {*this, 0}; }

 private:
  enum class Kind : uint8_t { Null, Bool, Integer, Real, Text, List, Object };
  /// Nodes stand in the order of the text, so each is followed by all that it holds.
  struct Node {
    /// Where its key starts in `texts_`, if it is a member.
    uint32_t key;
    Kind kind;
    /// A number's bits, where a text starts in `texts_`, or the index past a list or an object.
    int64_t content;
  };
  class Parser;

  const Node& node(uint32_t index, Kind kind, std::string_view wanted) const;
  uint32_t after(uint32_t index) const;

  std::vector<Node> nodes_;
  /// Each ends in a zero.
  std::string texts_{'\0'};
};

}  // namespace proa::model
