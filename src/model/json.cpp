#include "model/json.h"

#include <bit>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "model/limits.h"

namespace proa::model {

/// Receives nlohmann's events. Its own tree, a map for each object, takes far more memory.
class Json::Parser {
 public:
  explicit Parser(Json& json) : json_(json) {}

  bool null() { return add(Kind::Null); }
  bool boolean(bool value) { return add(Kind::Bool, value ? 1 : 0); }
  bool number_integer(int64_t value) { return add(Kind::Integer, value); }
  bool number_unsigned(uint64_t value) {
    if (value > INT64_MAX) return number_float(static_cast<double>(value), {});
    return number_integer(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) {
    return add(Kind::Real, std::bit_cast<int64_t>(value));
  }
  bool string(const std::string& text) { return add(Kind::Text, keep(text)); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return null(); }
  bool key(const std::string& text) {
    key_ = keep(text);
    return true;
  }
  bool start_array(size_t /*size*/) { return open(Kind::List); }
  bool start_object(size_t /*size*/) { return open(Kind::Object); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }
  [[noreturn]] static bool parse_error(size_t position, const std::string& /*token*/,
                                       const std::exception& /*error*/) {
    fail(ErrorKind::Value, "it is cut short or corrupt: its JSON breaks off at byte {}", position);
  }

 private:
  bool add(Kind kind, int64_t content = 0) {
    json_.nodes_.push_back({std::exchange(key_, 0), kind, content});
    return true;
  }
  uint32_t keep(const std::string& text) {
    const auto start = static_cast<uint32_t>(json_.texts_.size());
    json_.texts_.append(text).push_back('\0');
    return start;
  }
  bool open(Kind kind) {
    if (open_.size() == kDeepestJson) {
      fail(ErrorKind::Value, "its JSON is nested more than {} deep", kDeepestJson);
    }
    open_.push_back(json_.nodes_.size());
    return add(kind);
  }
  bool close() {
    json_.nodes_[open_.back()].content = std::ssize(json_.nodes_);
    open_.pop_back();
    return true;
  }

  Json& json_;
  std::vector<size_t> open_;
  uint32_t key_ = 0;
};

Json::Json(std::string_view text) {
  Parser parser(*this);
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &parser);
}

const Json::Node& Json::node(uint32_t index, Kind kind, std::string_view wanted) const {
  const Node& found = nodes_[index];
  if (found.kind == kind) return found;
  fail(ErrorKind::Value, "it is corrupt: {} is not {}",
       found.key != 0 ? format("\"{}\"", &texts_[found.key]) : "an item", wanted);
}

uint32_t Json::after(uint32_t index) const {
  return nodes_[index].kind >= Kind::List ? nodes_[index].content : index + 1;
}

bool Json::Item::is_list() const { return json_->nodes_[index_].kind == Kind::List; }

std::vector<Json::Item> Json::Item::items() const {
  const int64_t end = json_->node(index_, Kind::List, "a list").content;
  std::vector<Item> items;
  for (uint32_t item = index_ + 1; item < end; item = json_->after(item)) {
    items.emplace_back(*json_, item);
    check_item_count(items.size());
  }
  return items;
}

Json::Item Json::Item::at(size_t position) const {
  const std::vector<Item> all = items();
  if (position >= all.size()) fail(ErrorKind::Value, "it is corrupt: a list is too short");
  return all[position];
}

std::optional<Json::Item> Json::Item::find(std::string_view key) const {
  const int64_t end = json_->node(index_, Kind::Object, "an object").content;
  for (uint32_t member = index_ + 1; member < end; member = json_->after(member)) {
    if (key == &json_->texts_[json_->nodes_[member].key]) return Item(*json_, member);
  }
  return std::nullopt;
}

Json::Item Json::Item::operator[](std::string_view key) const {
  if (const std::optional<Item> member = find(key)) return *member;
  fail(ErrorKind::Value, "it is corrupt: the key \"{}\" is missing", key);
}

std::string_view Json::Item::text() const {
  return &json_->texts_[json_->node(index_, Kind::Text, "a string").content];
}

Scalar Json::Item::number() const {
  const Node& node = json_->nodes_[index_];
  if (node.kind == Kind::Bool) return node.content != 0;
  if (node.kind == Kind::Real) return std::bit_cast<double>(node.content);
  return json_->node(index_, Kind::Integer, "a number").content;
}

int64_t Json::Item::integer() const {
  return json_->node(index_, Kind::Integer, "an integer").content;
}

}  // namespace proa::model
