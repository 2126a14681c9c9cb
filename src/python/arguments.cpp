#include "python/arguments.h"

#include <algorithm>

#include "python/capture.h"
#include "python/data.h"
#include "run/host.h"

namespace proa::python {
namespace {

using Kind = ops::ParameterKind;

/// Bounds past this mean "the end", and leave room for an op's arithmetic.
constexpr int64_t kFarthest = int64_t{1} << 62;
constexpr int kDeepestAttribute = 4;

/// While a program is captured, a tensor that stands for numbers is read only when that runs.
bool add_variable(OpCall& call, PyObject* object, bool is_list = false) {
  if (!is_tensor(object) || !open_graph) return false;
  const Geometry& geometry = tensor_of(object)->geometry;
  if (geometry.numel != 1 && !(is_list && geometry.rank == 1)) return false;
  if (is_list && tensor_of(object)->symbol.free_axes != 0) {
    fail(ErrorKind::Value, "a tensor that stands for a list must have a known length");
  }
  call.tensor(tensor_of(object));
  return true;
}

/// A number, or the one element of a tensor or an array.
std::optional<Scalar> scalar_from(PyObject* object) {
  if (const std::optional<Scalar> number = number_from(object)) return number;
  if (!is_tensor(object) && !is_array(object)) return std::nullopt;
  const Tensor x = is_tensor(object) ? tensor_of(object) : tensor_from(object);
  return x->geometry.numel == 1 ? std::optional(element_at(x)) : std::nullopt;
}

std::optional<Scalar> real_from(PyObject* object) {
  const std::optional<Scalar> number = scalar_from(object);
  return number && number->kind() != NumberKind::Complex ? number : std::nullopt;
}

/// A size may be a float, which is truncated, as Paddle does with the results of `/`.
std::optional<int64_t> size_from(PyObject* object) {
  if (PyLong_Check(object)) [[likely]] {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow != 0 ? overflow * kFarthest : std::clamp(value, -kFarthest, kFarthest);
  }
  const std::optional<Scalar> number = real_from(object);
  if (!number || !(std::abs(number->real()) <= 0x1p63)) return std::nullopt;
  return number->real() > 0x1p62 ? kFarthest : std::max(number->integer(), -kFarthest);
}

bool add_size(OpCall& call, PyObject* object) {
  if (!PyLong_Check(object) && add_variable(call, object)) return true;
  const std::optional<int64_t> size = size_from(object);
  if (size) call.size(*size);
  return size.has_value();
}

/// A lone size may be a value, such as a bound or a shift, so it is never clamped.
bool add_exact_size(OpCall& call, PyObject* object) {
  if (!PyLong_Check(object)) return add_size(call, object);
  call.size(number_from(object)->integer());
  return true;
}

bool add_integer(OpCall& call, PyObject* object) {
  if (add_variable(call, object)) return true;
  const std::optional<Scalar> number = real_from(object);
  if (!number || static_cast<double>(number->integer()) != number->real()) return false;
  call.add(OpCall::Token::Integer, number->integer());
  return true;
}

bool add_tensor(OpCall& call, PyObject* object) {
  if (!is_tensor(object)) return false;
  call.tensor(tensor_of(object));
  return true;
}

bool add_operand(OpCall& call, PyObject* object) {
  if (add_tensor(call, object)) return true;
  if (const std::optional<Scalar> number = number_from(object)) {
    call.number(*number);
  } else if (is_array(object)) {
    call.tensor(tensor_from(object));
  } else {
    return false;
  }
  return true;
}

bool add_text(OpCall& call, PyObject* object) {
  if (!PyUnicode_Check(object)) return false;
  Py_ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &length);
  if (!text) throw nb::python_error();
  call.text({text, static_cast<size_t>(length)});
  return true;
}

/// The items of a list, a range, or a tensor or array that has axes, where no code can change them.
nb::object tuple_from(PyObject* object) {
  if (is_list(object) || PyRange_Check(object)) return owned(PySequence_Tuple(object));
  if (!is_tensor(object) && !is_array(object)) return {};
  const nb::object lists = nb::handle(object).attr("tolist")();
  return is_list(lists.ptr()) ? tuple_from(lists.ptr()) : nb::object();
}

std::span<PyObject* const> items_of(PyObject* tuple) {
  return {&PyTuple_GET_ITEM(tuple, 0), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

bool add_attribute(OpCall& call, PyObject* object, int depth) {
  if (add_variable(call, object, true)) return true;
  if (object == Py_None) {
    call.none();
  } else if (const auto number = depth > 0 ? scalar_from(object) : number_from(object)) {
    call.constant(*number);
  } else if (const nb::object tuple = tuple_from(object); tuple.is_valid()) {
    call.list(PyTuple_GET_SIZE(tuple.ptr()));
    return depth < kDeepestAttribute &&
           std::ranges::all_of(
               items_of(tuple.ptr()),
               [&](PyObject* item) { return add_attribute(call, item, depth + 1); });
  } else if (const auto single = scalar_from(object)) {
    call.constant(*single);
  } else {
    return add_text(call, object);
  }
  return true;
}

void add_bound(OpCall& call, PyObject* bound) {
  if (bound == Py_None) {
    call.none();
  } else if (PyFloat_Check(bound) || !add_size(call, bound)) {
    fail(ErrorKind::Type, "a slice takes integers or None, got {}", type_name(bound));
  }
}

void add_index_item(OpCall& call, PyObject* item) {
  if (PyLong_CheckExact(item)) {
    add_size(call, item);
  } else if (PySlice_Check(item)) {
    const auto* slice = reinterpret_cast<PySliceObject*>(item);
    call.slice();
    for (PyObject* bound : {slice->start, slice->stop, slice->step}) add_bound(call, bound);
  } else if (item == Py_None) {
    call.new_axis();
  } else if (item == Py_Ellipsis) {
    call.ellipsis();
  } else if (is_tensor(item) || is_list(item) || is_array(item) || number_from(item)) {
    Tensor index = is_tensor(item) ? tensor_of(item) : tensor_from(item);
    if (is_list(item) && index->geometry.numel == 0) index = tensor_from(item, DType::Int64);
    if (index->geometry.rank == 0 && is_integer(index->dtype()) &&
        !(is_tensor(item) && open_graph)) {
      call.size(std::clamp(element_at(index).integer(), -kFarthest, kFarthest));
    } else {
      call.tensor(index);
    }
  } else if (PyRange_Check(item)) {
    add_index_item(call, tuple_from(item).ptr());
  } else {
    fail(ErrorKind::Index,
         "an index is made of integers, slices, None, ..., lists and tensors, got {}",
         type_name(item));
  }
}

void add_index(OpCall& call, PyObject* index) {
  const auto add_all = [&](std::span<PyObject* const> items) {
    call.list(std::ssize(items));
    for (PyObject* item : items) add_index_item(call, item);
  };
  if (PyTuple_Check(index)) return add_all(items_of(index));
  if (PyList_Check(index)) {
    // A list that holds a slice can only mean what the tuple would.
    const nb::object tuple = tuple_from(index);
    const auto is_basic = [](PyObject* item) {
      return PySlice_Check(item) || item == Py_None || item == Py_Ellipsis;
    };
    if (std::ranges::any_of(items_of(tuple.ptr()), is_basic)) return add_all(items_of(tuple.ptr()));
  }
  add_all({&index, 1});
}

bool add_list(OpCall& call, Kind kind, PyObject* object) {
  if (kind == Kind::Tensors && !is_list(object)) {
    return is_tensor(object) && tensor_of(object)->symbol.is_array && add_tensor(call, object);
  }
  if (add_variable(call, object, true)) return true;
  const nb::object tuple = tuple_from(object);
  return add_items(call, kind, tuple.is_valid() ? items_of(tuple.ptr()) : std::span(&object, 1));
}

bool add_constant(OpCall& call, const std::optional<Scalar>& number) {
  if (number) call.constant(*number);
  return number.has_value();
}

}  // namespace

bool add_argument(OpCall& call, const ops::ParameterType& type, PyObject* object) {
  if (object == Py_None && type.optional) {
    call.none();
    return true;
  }
  switch (type.kind) {
    case Kind::Tensor: return add_tensor(call, object);
    case Kind::Operand: return add_operand(call, object);
    case Kind::Tensors:
    case Kind::Sizes:
    case Kind::Ints: return add_list(call, type.kind, object);
    case Kind::Seed: call.seed(); return true;
    case Kind::Size: return add_exact_size(call, object);
    case Kind::Index: add_index(call, object); return true;
    case Kind::Int: return add_integer(call, object);
    case Kind::Bool:
      if (object == Py_None) return add_constant(call, false);
      [[fallthrough]];
    case Kind::Float: return add_variable(call, object) || add_constant(call, real_from(object));
    case Kind::Scalar: return add_variable(call, object) || add_constant(call, scalar_from(object));
    case Kind::String: return add_text(call, object);
    case Kind::Attribute: return add_attribute(call, object, 0);
    case Kind::DType: break;
  }
  const std::optional<DType> dtype = dtype_from(object);
  if (dtype) call.dtype(*dtype);
  return dtype.has_value();
}

bool add_items(OpCall& call, Kind kind, std::span<PyObject* const> items) {
  const auto add = kind == Kind::Tensors ? add_tensor
                   : kind == Kind::Sizes ? add_size
                                         : add_integer;
  call.list(std::ssize(items));
  return std::ranges::all_of(items, [&](PyObject* item) { return add(call, item); });
}

bool is_item(Kind kind, PyObject* object) {
  if (kind == Kind::Tensors) return is_tensor(object);
  return PyLong_Check(object) || (is_tensor(object) ? tensor_of(object)->geometry.numel == 1
                                                    : number_from(object).has_value());
}

}  // namespace proa::python
