// Tensors and their gradients. Any thread may use any of them. Errors are std::runtime_error.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace proa::api {

enum class DType : uint8_t {
  Bool,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

template <class T>
constexpr DType dtype_for() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr DType narrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
    return static_cast<DType>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                  "no dtype has elements of this type");
    return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  }
}

using Shape = std::vector<int64_t>;
class Argument;

/// A device, such as {"gpu", 1}. Using one that is not there raises an error that says why.
struct Place {
  std::string kind = "cpu";
  int index = 0;

  friend bool operator==(const Place& a, const Place& b) {
    return a.kind == b.kind && a.index == b.index;
  }
};

/// A handle: copies are one tensor, as in Python.
class Tensor {
 public:
  /// Python's None: no gradient, or an argument that is left out.
  Tensor() = default;
  /// Copies `count` elements in row-major order, which must fill the shape, to the default device.
  Tensor(const void* elements, size_t count, DType dtype, const Shape& shape);
  template <class T>
  Tensor(const std::vector<T>& elements, const Shape& shape)
      : Tensor(elements.data(), elements.size(), dtype_for<T>(), shape) {}

  bool defined() const { return state_ != nullptr; }
  DType dtype() const;
  Shape shape() const;
  int64_t numel() const;
  Place place() const;
  /// Itself if it is there, and otherwise a copy through which gradients flow.
  Tensor to(const Place& place) const;

  /// Writes the `count` elements in row-major order, converted to `dtype`.
  void copy_to(void* elements, size_t count, DType dtype) const;
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> elements(numel());
    copy_to(elements.data(), elements.size(), dtype_for<T>());
    return elements;
  }
  /// The only element.
  template <class T>
  T item() const {
    T element{};
    copy_to(&element, 1, dtype_for<T>());
    return element;
  }

  /// As in Python, with braces for a tuple: x[{0, Slice{1, 3}}].
  Tensor operator[](const Argument& index) const;
  /// Python's x[index] = value.
  void set(const Argument& index, const Argument& value) const;

  bool stop_gradient() const;
  const Tensor& set_stop_gradient(bool stop) const;
  /// The same elements, without a history.
  Tensor detach() const;
  /// Adds to the `grad` of each leaf that it depends on. `weights` are all ones by default.
  void backward(const Tensor& weights = {}, bool retain_graph = false) const;
  Tensor grad() const;
  void clear_grad() const;

 private:
  friend struct Access;
  std::shared_ptr<const void> state_;
};

/// The gradient of `outputs` for each input; undefined for one that they do not depend on. With
/// `create_graph` the results can be differentiated in turn.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         bool create_graph = false);

/// While it lasts, this thread's ops record no history.
class NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool before_;
};

/// Waits for the work that is queued on an accelerator. Reading a tensor waits by itself.
void synchronize(const Place& place);

/// These apply to the whole process. New tensors go to the default device, which starts as the CPU.
Place get_device();
void set_device(const Place& place);
void seed(uint64_t seed);
void set_num_threads(int count);

}  // namespace proa::api

#pragma GCC visibility pop
