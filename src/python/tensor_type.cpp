// The class Tensor: its life, and the attributes that are too hot to be written in Python.
#include <nanobind/stl/vector.h>
#include <structmember.h>

#include "core/size_scope.h"
#include "device/plugin.h"
#include "python/capture.h"
#include "python/data.h"
#include "python/op_function.h"
#include "run/history.h"
#include "run/host.h"
#include "run/own_ops.h"

namespace proa::python {

PyTypeObject* tensor_type;

namespace {

/// Dead objects of exactly that type, which save a trip to the allocator and the collector.
std::array<PyObject*, 128> spare_objects;
size_t spare_count = 0;

TensorObject& object_of(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

PyObject* attach(PyObject* self, Tensor tensor) {
  if (!self) return nullptr;
  tensor->host_object = self;
  new (&object_of(self).tensor) Tensor(std::move(tensor));
  return self;
}

PyObject* create(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  return guarded([&] {
    Tensor empty = zero_tensor(DType::Float32, std::array<int64_t, 1>{0}, cpu_device());
    return attach(type->tp_alloc(type, 0), std::move(empty));
  });
}

int visit_references(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(object_of(self).dict);
  return tensor_of(self) ? visit_history(tensor_of(self), visit, arg) : 0;
}

int clear_references(PyObject* self) {
  Py_CLEAR(object_of(self).dict);
  if (tensor_of(self).unique()) drop_history(tensor_of(self));
  return 0;
}

void destroy(PyObject* self) {
  TensorObject& object = object_of(self);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  if (object.tensor->host_object == self) object.tensor->host_object = nullptr;
  if (object.weak_references) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object.dict);
  Py_CLEAR(object.name);
  object.tensor = {};
  if (type == tensor_type && spare_count < spare_objects.size() && !type->tp_finalize) {
    spare_objects[spare_count++] = self;
  } else {
    type->tp_free(self);
  }
  Py_DECREF(type);
}

Scalar only_element(PyObject* self, std::string_view use, ErrorKind kind = ErrorKind::Assertion) {
  const Tensor& x = tensor_of(self);
  if (x->geometry.numel != 1) {
    fail(kind, "{} needs a tensor of one element, got shape {}", use, x->geometry.shape_list());
  }
  return element_at(x);
}

int to_bool(PyObject* self) {
  return guarded([&] { return only_element(self, "bool()").truth() ? 1 : 0; }, -1);
}

PyObject* to_int(PyObject* self) {
  return guarded(
      [&] { return PyNumber_Long(owned(number_object(only_element(self, "int()"))).ptr()); });
}

PyObject* to_float(PyObject* self) {
  return guarded([&] { return PyFloat_FromDouble(only_element(self, "float()").real()); });
}

Py_ssize_t length(PyObject* self) {
  const Geometry& geometry = tensor_of(self)->geometry;
  if (geometry.rank > 0) return geometry.size[0];
  PyErr_SetString(PyExc_AssertionError, "a 0-d tensor has no len()");
  return -1;
}

PyObject* item(PyObject* self, PyObject* const* indices, Py_ssize_t count) {
  return guarded([&] {
    if (count == 0) return number_object(only_element(self, "item()", ErrorKind::Value));
    const Geometry geometry = tensor_of(self)->geometry;
    require(count == 1 || count == geometry.rank, "item() takes one index or {}, got {}",
            int{geometry.rank}, count);
    int64_t position = 0;
    for (Py_ssize_t axis = 0; axis < count; ++axis) {
      const int64_t size = count == 1 ? geometry.numel : geometry.size[axis];
      const int64_t index = number_from(owned(PyNumber_Index(indices[axis])).ptr())->integer();
      require(index >= -size && index < size, "item(): {} is out of range for a size of {}", index,
              size);
      position = position * size + (index < 0 ? index + size : index);
    }
    require(geometry.same_type(tensor_of(self)->geometry), "item(): the tensor changed meanwhile");
    return number_object(element_at(tensor_of(self), position));
  });
}

PyObject* astype(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named != 1 || (named == 1 && PyUnicode_CompareWithASCIIString(
                                                 PyTuple_GET_ITEM(keywords, 0), "dtype") != 0)) {
      fail(ErrorKind::Type, "astype() takes one argument, dtype");
    }
    const std::optional<DType> dtype = dtype_from(arguments[0]);
    if (dtype == tensor_of(self)->dtype()) return Py_NewRef(self);
    static PyObject* const cast = op_function("cast");
    const std::array both{self, dtype ? dtype_object(*dtype) : arguments[0]};
    return call_op(cast, both.data(), both.size());
  });
}

// Adapters from functions of a tensor to CPython's tables.

template <auto kFunction, class Closure>
PyObject* get(PyObject* self, Closure* /*closure*/) {
  return guarded([&] { return nb::cast(kFunction(tensor_of(self))).release().ptr(); });
}

template <auto kFunction>
constexpr PyMethodDef method(const char* name, const char* doc) {
  return {name, get<kFunction, PyObject>, METH_NOARGS, doc};
}

template <auto kFunction>
int set(PyObject* self, PyObject* value, void* /*closure*/) {
  const auto body = [&] {
    if (!value) fail(ErrorKind::Type, "this attribute of a tensor cannot be deleted");
    kFunction(self, nb::handle(value));
    return 0;
  };
  return guarded(body, -1);
}

nb::object shape(const Tensor& x) { return nb::steal(size_object(Geometry(x->geometry).shape())); }
DType dtype(const Tensor& x) { return x->dtype(); }
int rank(const Tensor& x) { return x->geometry.rank; }
int64_t numel(const Tensor& x) { return x->geometry.numel; }
Ints strides(const Tensor& x) {
  return {x->geometry.strides().begin(), x->geometry.strides().end()};
}
int64_t offset(const Tensor& x) { return x->offset; }
int64_t version(const Tensor& x) { return x->storage->version; }
bool is_contiguous(const Tensor& x) { return x->geometry.is_row_major(); }
bool stops_gradient(const Tensor& x) { return !needs_gradient(x); }
bool persistable(const Tensor& x) { return x->persistable; }

void set_stop_gradient(PyObject* self, nb::handle value) {
  set_needs_gradient(tensor_of(self), !nb::bool_(value));
}

void set_persistable(PyObject* self, nb::handle value) {
  tensor_of(self)->persistable = static_cast<bool>(nb::bool_(value));
}

void set_grad(PyObject* self, nb::handle value) {
  if (!value.is_none() && !is_tensor(value.ptr())) {
    fail(ErrorKind::Type, "grad must be a tensor or None, got {}", type_name(value.ptr()));
  }
  set_gradient(tensor_of(self), value.is_none() ? Tensor() : tensor_of(value.ptr()));
}

PyObject* get_name(PyObject* self, void* /*closure*/) {
  static int64_t named = 0;
  PyObject*& name = object_of(self).name;
  if (!name) name = PyUnicode_FromFormat("generated_tensor_%lld", static_cast<long long>(named++));
  return Py_XNewRef(name);
}

void set_name(PyObject* self, nb::handle value) {
  if (!PyUnicode_Check(value.ptr())) {
    fail(ErrorKind::Type, "name must be a string, got {}", type_name(value.ptr()));
  }
  Py_XSETREF(object_of(self).name, checked(PyUnicode_FromObject(value.ptr())));
}

template <class Function>
PyCFunction fast_call(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

PyMethodDef methods[] = {
    method<to_array>(
        "numpy",
        "numpy($self, /)\n--\n\nA copy as a NumPy array. bfloat16 gives its bits, as uint16."),
    method<to_lists>("tolist", "tolist($self, /)\n--\n\nThe elements as nested lists of numbers."),
    method<alias>("detach", "detach($self, /)\n--\n\nThe same elements, without the history."),
    method<contiguous>(
        "contiguous",
        "contiguous($self, /)\n--\n\nItself if it is row-major, and otherwise such a copy."),
    method<is_contiguous>("is_contiguous",
                          "is_contiguous($self, /)\n--\n\nWhether its strides are row-major."),
    method<rank>("dim", "dim($self, /)\n--\n\nThe number of axes."),
    method<numel>("_numel", "_numel($self, /)\n--\n\nThe number of elements."),
    {"item", fast_call(item), METH_FASTCALL,
     "item($self, /, *args)\n--\n\nOne element as a number: the only one, or the one at an index."},
    {"astype", fast_call(astype), METH_FASTCALL | METH_KEYWORDS,
     "astype($self, /, dtype)\n--\n\nItself if it has that dtype, and otherwise a converted copy."},
    {}};

PyGetSetDef properties[] = {
    {"shape", get<shape, void>, nullptr, "The size of each axis."},
    {"dtype", get<dtype, void>, nullptr, "The type of the elements."},
    {"ndim", get<rank, void>, nullptr, "The number of axes."},
    {"strides", get<strides, void>, nullptr, "The step along each axis, in elements."},
    {"offset", get<offset, void>, nullptr, "Where it starts in its storage, in bytes."},
    {"inplace_version", get<version, void>, nullptr,
     "How many in-place ops it and its aliases have been through."},
    {"is_leaf", get<is_leaf, void>, nullptr, "Whether no recorded op made it."},
    {"stop_gradient", get<stops_gradient, void>, set<set_stop_gradient>,
     "Whether it needs no gradient."},
    {"grad", get<gradient_of, void>, set<set_grad>,
     "The gradient that backward has gathered, or None."},
    {"persistable", get<persistable, void>, set<set_persistable>,
     "Whether it is state that outlives a step."},
    {"name", get_name, set<set_name>, "The name that optimizers keep its state under."},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
    {}};

PyMemberDef members[] = {
    {"__dictoffset__", T_PYSSIZET, offsetof(TensorObject, dict), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY},
    {}};

}  // namespace

PyObject* wrap(Tensor tensor) {
  if (!tensor) Py_RETURN_NONE;
  auto* self = static_cast<PyObject*>(tensor->host_object);
  if (self && Py_REFCNT(self) > 0) return Py_NewRef(self);
  if (tensor->symbol) [[unlikely]] {
    PyTypeObject* type = variable_type(*tensor);
    return attach(type->tp_alloc(type, 0), std::move(tensor));
  }
  if (spare_count == 0) return attach(tensor_type->tp_alloc(tensor_type, 0), std::move(tensor));
  self = attach(PyObject_Init(spare_objects[--spare_count], tensor_type), std::move(tensor));
  PyObject_GC_Track(self);
  return self;
}

void bind_tensor(nb::module_& module) {
  std::vector<PyType_Slot> slots = operator_slots();
  const auto add = [&](int number, auto* pointer) {
    slots.push_back({number, const_cast<void*>(reinterpret_cast<const void*>(pointer))});
  };
  add(Py_tp_doc, "An array of numbers, with a dtype, a place and a history.");
  add(Py_tp_new, create);
  add(Py_tp_dealloc, destroy);
  add(Py_tp_traverse, visit_references);
  add(Py_tp_clear, clear_references);
  add(Py_tp_hash, PyBaseObject_Type.tp_hash);
  add(Py_tp_methods, methods);
  add(Py_tp_getset, properties);
  add(Py_tp_members, members);
  add(Py_nb_bool, to_bool);
  add(Py_nb_int, to_int);
  add(Py_nb_index, to_int);
  add(Py_nb_float, to_float);
  add(Py_sq_length, length);
  slots.push_back({});
  PyType_Spec spec{"proa.Tensor", sizeof(TensorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  PyObject* type = checked(PyType_FromSpec(&spec));
  tensor_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("Tensor") = nb::handle(type);

  module.def(
      "zeros",
      [](const Ints& shape, DType dtype, Device* device) {
        return zero_tensor(dtype, shape, device ? *device : default_device());
      },
      nb::arg("shape"), nb::arg("dtype"), nb::arg("device") = nb::none());
  module.def("whole_copy", whole_copy);
  module.def("set_data", set_data);
  module.def("set_value", set_value);
  module.def("reinterpreted", reinterpreted);
  module.def("strided_view",
             [](const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset) {
               return strided_view(x, shape, strides, offset);
             });
  module.def("share_storage",
             [](const Tensor& a, const Tensor& b) { return a->storage == b->storage; });
  module.def("has_memory", [](const Tensor& x) { return !x->storage->is_lazy_zero(); });
  module.def("lod", [](const Tensor& x) { return x->lod ? *x->lod : Lod(); });
  module.def("set_lod", [](const Tensor& x, Lod lod) {
    x->lod = std::make_shared<const Lod>(std::move(lod));
  });
}

}  // namespace proa::python
