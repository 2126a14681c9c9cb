#include "python/data.h"

#include <bit>
#include <utility>

#include "ops/op.h"
#include "run/host.h"

namespace proa::python {
namespace {

struct Numpy {
  nb::object array, empty, ndarray, generic;
  std::array<nb::object, kDTypeCount> dtypes;
};

/// Imported at first use. A static with an initialiser could deadlock, as importing drops the lock.
const Numpy& numpy() {
  static Numpy* loaded = nullptr;
  if (loaded) return *loaded;
  const nb::module_ module = nb::module_::import_("numpy");
  Numpy found{module.attr("array"), module.attr("empty"), module.attr("ndarray"),
              module.attr("generic")};
  for (int index = 0; index < kDTypeCount; ++index) {
    const auto dtype = static_cast<DType>(index);
    found.dtypes[index] =
        module.attr("dtype")(to_text(dtype == DType::BFloat16 ? DType::UInt16 : dtype).c_str());
  }
  return *(loaded = new Numpy(std::move(found)));
}

bool is_instance(PyObject* object, const nb::object& type) {
  return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

std::optional<Scalar> python_number(PyObject* object) {
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0) {
      fail(ErrorKind::Value, "the integer {} does not fit in int64", text_of(object));
    }
    return value;
  }
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (!PyComplex_Check(object)) return std::nullopt;
  return Scalar(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
}

/// What Python's own numbers of this kind become.
DType default_dtype_of(NumberKind kind) {
  const DType real = ops::default_dtype();
  return std::array{DType::Bool, DType::Int64, real, complex_of(real)}[static_cast<size_t>(kind)];
}

/// An object's memory, through the buffer protocol.
class Memory {
 public:
  Memory(PyObject* object, int flags) {
    if (PyObject_GetBuffer(object, &view_, flags) != 0) throw nb::python_error();
  }
  ~Memory() { PyBuffer_Release(&view_); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(view_.buf); }

  /// None if proa has no dtype for its elements.
  std::optional<HostArray> array() const {
    std::string_view code = view_.format;
    const bool swapped = code.starts_with('>') || code.starts_with('!');
    code.remove_prefix(std::min(code.find_first_not_of("@=<>!^"), code.size()));
    const auto among = [&](std::string_view letters) {
      return code.size() == 1 && letters.find(code) != std::string_view::npos;
    };
    std::string name = among("bhilq")                 ? "int"
                       : among("BHILQ")               ? "uint"
                       : among("efd")                 ? "float"
                       : code == "Zf" || code == "Zd" ? "complex"
                                                      : "";
    const auto dtype = dtype_named(code == "?" ? "bool" : name + to_text(8 * view_.itemsize));
    if (!dtype) return std::nullopt;
    static_assert(sizeof(Py_ssize_t) == 8 && std::endian::native == std::endian::little);
    const auto listed = [&](const Py_ssize_t* items) {
      return IntSpan(reinterpret_cast<const int64_t*>(items), view_.ndim);
    };
    return HostArray{data(), *dtype, listed(view_.shape), listed(view_.strides), swapped};
  }

 private:
  Py_buffer view_;
};

/// `from_list` says that the array stands for lists, whose floats take the default dtype.
Tensor tensor_from_array(PyObject* data, std::optional<DType> dtype, bool from_list) {
  const Memory memory(data, PyBUF_RECORDS_RO);
  std::optional<HostArray> array = memory.array();
  // NumPy has no bfloat16, so uint16 stands for its bits.
  if (array && array->dtype == DType::UInt16 &&
      dtype.value_or(DType::BFloat16) == DType::BFloat16) {
    array->dtype = DType::BFloat16;
    dtype = DType::BFloat16;
  }
  if (!array || (!dtype && (array->dtype == DType::UInt32 || array->dtype == DType::UInt64))) {
    fail(ErrorKind::Value, "a tensor cannot hold data of dtype {}",
         text_of(nb::handle(data).attr("dtype")));
  }
  if (!dtype && from_list && (is_inexact(array->dtype) || array->dtype == DType::Int32)) {
    dtype = default_dtype_of(kind_of(array->dtype));
  }
  return tensor_from_host(*array, dtype.value_or(array->dtype));
}

/// Flattens nested lists of Python's numbers and of tensors.
class ListReader {
 public:
  /// False on meeting anything else.
  bool read(PyObject* object, size_t axis = 0) {
    if (!is_list(object)) return read_item(object, axis);
    const int64_t count = PySequence_Fast_GET_SIZE(object);
    if (axis == shape_.size() && numbers_.empty()) {
      require(axis < kMaxRank, "the lists are nested more than {} deep", kMaxRank);
      shape_.push_back(count);
    }
    check_regular(axis < shape_.size() && shape_[axis] == count);
    for (int64_t index = 0; index < PySequence_Fast_GET_SIZE(object); ++index) {
      if (!read(nb::borrow(PySequence_Fast_GET_ITEM(object, index)).ptr(), axis + 1)) return false;
    }
    return true;
  }

  Tensor result(std::optional<DType> chosen) const {
    const NumberKind kind = numbers_.empty() ? NumberKind::Float : kind_;
    const bool keeps = tensors_dtype_ && (numbers_.empty() || kind_of(*tensors_dtype_) == kind);
    const DType dtype = chosen.value_or(keeps ? *tensors_dtype_ : default_dtype_of(kind));
    Tensor x = empty_tensor(dtype, shape_);
    check_regular(x->geometry.numel == std::ssize(numbers_));
    std::byte* element = x->storage->data();
    for (const Scalar& number : numbers_) {
      number.store(dtype, std::exchange(element, element + size_of(dtype)));
    }
    return x;
  }

 private:
  static void check_regular(bool regular) {
    require(regular, "the nested lists differ in length or in depth");
  }

  bool read_item(PyObject* object, size_t axis) {
    if (const std::optional<Scalar> number = python_number(object)) {
      check_regular(axis == shape_.size());
      kind_ = std::max(kind_, number->kind());
      numbers_.push_back(*number);
      return true;
    }
    if (!is_tensor(object)) return false;
    const DType dtype = tensor_of(object)->dtype();
    tensors_dtype_ = std::max(tensors_dtype_.value_or(dtype), dtype);
    return read(to_lists(tensor_of(object)).ptr(), axis);
  }

  Ints shape_;
  std::vector<Scalar> numbers_;
  NumberKind kind_ = NumberKind::Bool;
  std::optional<DType> tensors_dtype_;
};

nb::object lists_of(DType dtype, IntSpan shape, const std::byte*& element) {
  if (shape.empty()) {
    return owned(
        number_object(Scalar::load(dtype, std::exchange(element, element + size_of(dtype)))));
  }
  nb::object list = owned(PyList_New(shape[0]));
  for (int64_t index = 0; index < shape[0]; ++index) {
    PyList_SET_ITEM(list.ptr(), index, lists_of(dtype, shape.subspan(1), element).release().ptr());
  }
  return list;
}

}  // namespace

std::optional<Scalar> number_from(PyObject* object) {
  if (const std::optional<Scalar> number = python_number(object)) return number;
  if (!PyObject_CheckBuffer(object) || !is_instance(object, numpy().generic)) return std::nullopt;
  return python_number(nb::handle(object).attr("item")().ptr());
}

PyObject* number_object(const Scalar& number) {
  switch (number.kind()) {
    case NumberKind::Bool: return PyBool_FromLong(number.truth() ? 1 : 0);
    case NumberKind::Integer: return PyLong_FromLongLong(number.integer());
    case NumberKind::Float: return PyFloat_FromDouble(number.real());
    case NumberKind::Complex: break;
  }
  return PyComplex_FromDoubles(number.real(), number.imag());
}

bool is_array(PyObject* object) {
  return PyObject_CheckBuffer(object) != 0 && is_instance(object, numpy().ndarray);
}

Tensor tensor_from(PyObject* data, std::optional<DType> dtype) {
  if (is_array(data) || (PyObject_CheckBuffer(data) != 0 && is_instance(data, numpy().generic))) {
    return tensor_from_array(data, dtype, false);
  }
  if (ListReader reader; reader.read(data)) return reader.result(dtype);
  if (!is_list(data)) {
    fail(ErrorKind::Type, "a tensor is made from numbers, lists or arrays, got {}",
         type_name(data));
  }
  return tensor_from_array(call_python(numpy().array, nb::handle(data)).ptr(), dtype, true);
}

nb::object to_array(const Tensor& x) {
  const Tensor source = alias(x);
  nb::object array = numpy().empty(nb::steal(size_object(source->geometry.shape())),
                                   numpy().dtypes[static_cast<size_t>(source->dtype())]);
  copy_to_host(source, Memory(array.ptr(), PyBUF_WRITABLE).data());
  return array;
}

nb::object to_lists(const Tensor& x) {
  const Tensor source = alias(x);
  const Buffer packed = Buffer::allocate(source->geometry.bytes());
  copy_to_host(source, packed.data());
  const std::byte* element = packed.data();
  return lists_of(source->dtype(), source->geometry.shape(), element);
}

}  // namespace proa::python
