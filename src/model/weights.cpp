// Reads a `.pdiparams`, which is one record for each weight.
//
// A record is u32 0; a u64 count of LoD levels, each a u64 count of bytes and those bytes; u32 0;
// an i32 length and a protobuf of the dtype and sizes; and the elements.
#include <algorithm>

#include "model/formats.h"
#include "model/protobuf.h"

namespace proa::model {
namespace {

class Records {
 public:
  Records(std::FILE* file, int64_t size) : file_(file), left_(size) {}

  int64_t left() const { return left_; }

  Packed next(const program::Port& port) {
    expect_version();
    for (auto levels = number<uint64_t>(); levels > 0; --levels) {
      std::fseek(file_, claim(number<uint64_t>()), SEEK_CUR);
    }
    expect_version();
    const auto length = number<uint32_t>();
    if (length > kLongestDescription) corrupt();
    std::string description(length, '\0');
    read(description.data(), claim(length));
    const auto [dtype, shape] = describe(description);
    const std::optional<int64_t> count = element_count(shape);
    if (!dtype || !count) corrupt();
    // Quantisation saves a weight's levels, and leaves its declaration as it was.
    const bool is_quantized = dtype == DType::Int8 && is_float(port.dtype);
    if ((dtype != port.dtype && !is_quantized) || !fits(shape, *port.shape)) {
      fail(ErrorKind::Value, "it belongs to another program: it holds {}{} where {}{} is declared",
           *dtype, shape, port.dtype, *port.shape);
    }
    const int64_t bytes = claim(*count * size_of(*dtype));
    Packed weight = Packed::empty(*dtype, shape, true);
    read(weight.data(), bytes);
    return weight;
  }

 private:
  static constexpr uint32_t kLongestDescription = 1024;

  [[noreturn]] static void corrupt() { fail(ErrorKind::Value, "it is corrupt"); }

  static TensorDescription describe(std::string_view bytes) {
    try {
      return tensor_description(Message(bytes));
    } catch (const protozero::exception&) {
      corrupt();
    }
  }

  /// A lone number has had the shapes [1] and [], depending on Paddle's version.
  static bool fits(const Ints& shape, const Ints& declared) {
    const auto is_lone = [](const Ints& sizes) { return sizes.empty() || sizes == Ints{1}; };
    const auto fits_size = [](int64_t size, int64_t wanted) {
      return wanted < 0 || size == wanted;
    };
    return (is_lone(shape) && is_lone(declared)) || std::ranges::equal(shape, declared, fits_size);
  }

  /// Counts bytes as read, before any memory is taken for them.
  int64_t claim(uint64_t bytes) {
    if (bytes > static_cast<uint64_t>(left_)) {
      fail(ErrorKind::Value, "it is cut short: {} more bytes are due, and {} are left", bytes,
           left_);
    }
    left_ -= static_cast<int64_t>(bytes);
    return static_cast<int64_t>(bytes);
  }

  void read(void* target, int64_t bytes) {
    if (bytes > 0 && std::fread(target, bytes, 1, file_) != 1) {
      fail(ErrorKind::Runtime, "it could not be read to its end");
    }
  }

  template <class Number>
  Number number() {
    Number value{};
    read(&value, claim(sizeof value));
    return value;
  }

  void expect_version() {
    if (number<uint32_t>() != 0) corrupt();
  }

  std::FILE* file_;
  int64_t left_;
};

}  // namespace

std::vector<Packed> read_weights(std::FILE* file, int64_t size,
                                 std::span<const program::Port* const> weights) {
  Records records(file, size);
  std::vector<Packed> values;
  for (const program::Port* weight : weights) {
    try {
      values.push_back(records.next(*weight));
    } catch (const Error& error) {
      fail(error.kind(), "{}, at the weight '{}'", error.what(), weight->name);
    }
  }
  if (records.left() > 0) {
    fail(ErrorKind::Value, "it belongs to another program: {} bytes follow the last of {} weights",
         records.left(), weights.size());
  }
  return values;
}

}  // namespace proa::model
