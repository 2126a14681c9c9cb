// Tensor's operators, each of which calls an op.
#include <algorithm>

#include "python/data.h"
#include "python/op_function.h"

namespace proa::python {
namespace {

template <size_t kLength>
struct Path {
  constexpr Path(const char (&given)[kLength]) { std::copy_n(given, kLength, text); }
  char text[kLength];
};

template <Path kPath, class... Objects>
PyObject* call(Objects... objects) {
  static PyObject* function = nullptr;
  if (!function) function = guarded([] { return op_function(kPath.text); });
  if (!function) return nullptr;
  const std::array<PyObject*, sizeof...(Objects)> arguments{objects...};
  return call_op(function, arguments.data(), arguments.size());
}

/// `object` as a tensor or a number; null if an operator does not take it.
nb::object operand(PyObject* object) {
  if (is_tensor(object) || number_from(object)) return nb::borrow(object);
  if (is_array(object)) return owned(wrap(tensor_from(object)));
  return {};
}

template <Path kPath>
PyObject* binary(PyObject* a, PyObject* b) {
  if (is_tensor(a) && (Py_TYPE(b) == tensor_type || PyFloat_CheckExact(b)))
    return call<kPath>(a, b);
  return guarded([&] {
    const nb::object left = operand(a);
    const nb::object right = operand(b);
    if (!left.is_valid() || !right.is_valid()) Py_RETURN_NOTIMPLEMENTED;
    return call<kPath>(left.ptr(), right.ptr());
  });
}

PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  if (modulus != Py_None) Py_RETURN_NOTIMPLEMENTED;
  // A fixed exponent is structural, so that x ** 2 is one multiplication.
  return guarded([&] {
    return number_from(exponent) ? call<"_C_ops.pow_operator">(base, exponent)
                                 : binary<"_C_ops.elementwise_pow">(base, exponent);
  });
}

/// Unlike the function, the operator gives its second tensor, or an array, the other's dtype.
/// Paddle does so even when that drops fractions; here the integers become floats.
PyObject* matrix_product(PyObject* a, PyObject* b) {
  return guarded([&] {
    nb::object left = operand(a), right = operand(b);
    if (!left.is_valid() || !right.is_valid()) Py_RETURN_NOTIMPLEMENTED;
    if (is_tensor(left.ptr()) && is_tensor(right.ptr())) {
      nb::object *leader = &left, *follower = &right;
      const auto dtype = [](const nb::object* x) { return tensor_of(x->ptr())->dtype(); };
      const NumberKind first = kind_of(dtype(leader)), second = kind_of(dtype(follower));
      if (first == second ? !is_tensor(a) : first < second) std::swap(leader, follower);
      if (dtype(leader) != dtype(follower) && !is_complex(dtype(leader))) {
        *follower = owned(call<"cast">(follower->ptr(), leader->attr("dtype").ptr()));
      }
    }
    return call<"matmul">(left.ptr(), right.ptr());
  });
}

PyObject* compare(PyObject* a, PyObject* b, int test) {
  switch (test) {
    case Py_EQ: return binary<"equal">(a, b);
    case Py_NE: return binary<"not_equal">(a, b);
    case Py_LT: return binary<"less_than">(a, b);
    case Py_LE: return binary<"less_equal">(a, b);
    case Py_GT: return binary<"greater_than">(a, b);
    default: return binary<"greater_equal">(a, b);
  }
}

PyObject* get_item(PyObject* self, PyObject* index) { return call<"_C_ops.getitem">(self, index); }

PyObject* get_row(PyObject* self, Py_ssize_t row) {
  return guarded([&] { return get_item(self, nb::int_(row).ptr()); });
}

int set_item(PyObject* self, PyObject* index, PyObject* value) {
  const auto body = [&] {
    if (!value) fail(ErrorKind::Type, "the elements of a tensor cannot be deleted");
    const nb::object given = is_list(value)
                                 ? owned(wrap(tensor_from(value, tensor_of(self)->dtype())))
                                 : nb::borrow(value);
    owned(call<"_C_ops.setitem">(self, index, given.ptr()));
    return 0;
  };
  return guarded(body, -1);
}

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

}  // namespace

std::vector<PyType_Slot> operator_slots() {
  // There are no in-place operators: in Paddle `x += y` gives `x` a new tensor.
  return {
      slot(Py_nb_add, binary<"add">),
      slot(Py_nb_subtract, binary<"subtract">),
      slot(Py_nb_multiply, binary<"multiply">),
      slot(Py_nb_true_divide, binary<"divide">),
      slot(Py_nb_floor_divide, binary<"floor_divide">),
      slot(Py_nb_remainder, binary<"remainder">),
      slot(Py_nb_matrix_multiply, matrix_product),
      slot(Py_nb_and, binary<"bitwise_and">),
      slot(Py_nb_or, binary<"bitwise_or">),
      slot(Py_nb_xor, binary<"bitwise_xor">),
      slot(Py_nb_lshift, binary<"bitwise_left_shift">),
      slot(Py_nb_rshift, binary<"bitwise_right_shift">),
      slot(Py_nb_power, power),
      slot(Py_nb_negative, call<"neg", PyObject*>),
      slot(Py_nb_positive, call<"clone", PyObject*>),
      slot(Py_nb_absolute, call<"abs", PyObject*>),
      slot(Py_nb_invert, call<"bitwise_not", PyObject*>),
      slot(Py_tp_richcompare, compare),
      slot(Py_mp_subscript, get_item),
      slot(Py_mp_ass_subscript, set_item),
      slot(Py_sq_item, get_row),
  };
}

}  // namespace proa::python
