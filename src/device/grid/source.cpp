#include "device/grid/source.h"

#include <array>
#include <bit>
#include <cmath>
#include <ranges>

#include "core/error.h"

namespace proa::grid {
namespace {

using enum DType;
using enum ElementOp;

struct Function {
  std::string name, text;
};

/// Each comes after those that it calls.
std::vector<Function> make_library() {
  // To round to odd is to set the last bit of an inexact result. It is then never mistaken for a
  // tie, so rounding it again, to a narrower float, gives what rounding once would.
  std::vector<Function> library{{"bf16_of_f32", R"(FUNCTION u16 bf16_of_f32(f32 x) {
#ifdef BF16_OF_F32
  return BF16_OF_F32(x);
#else
  u32 bits = bits_of_f32(x);
  return (u16)(x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : bits >> 16 | 0x40);
#endif
})"},
                                {"odd_f32", R"(FUNCTION f32 odd_f32(f64 x) {
  f32 nearest = (f32)x;
  f64 back = (f64)nearest;
  return f32_of_bits((bits_of_f32(nearest) - (u32)(fabs(back) > fabs(x))) | (u32)(back != x));
})"}};
  const auto define = [&](const char* name, std::initializer_list<const char*> types,
                          const std::string& pattern) {
    for (const char* type : types) {
      std::string text = "FUNCTION " + pattern;
      for (size_t at; (at = text.find('T', sizeof "FUNCTION")) != std::string::npos;) {
        text.replace(at, 1, type);
      }
      library.push_back({format("{}_{}", name, type), text});
    }
  };
  define("odd", {"i64", "u64"}, R"(f64 odd_T(T x) {
  return fabs((f64)x) < 9007199254740992.0 ? (f64)x : (f64)((x | ((x & 2047) + 2047)) & ~(T)2047);
})");
  // The two divisors that can trap, 0 and -1, happen to give the same as multiplying.
  define("floor_div", {"i32", "i64"}, R"(T floor_div_T(T a, T b) {
  if (b == 0 || b == -1) return (T)((u64)a * (u64)b);
  T quotient = a / b;
  return quotient - (T)(quotient * b != a && (a ^ b) < 0);
})");
  define("floor_mod", {"i32", "i64"}, R"(T floor_mod_T(T a, T b) {
  T rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
})");
  define("floor_mod", {"f32", "f64"}, R"(T floor_mod_T(T a, T b) {
  T rest = fmod(a, b);
  return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
})");
  for (const DType dtype :
       {UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64, Float32, Float64}) {
    for (int count = 1; count * size_of(dtype) <= 16; count *= 2) {
      const std::string name = pack_name(dtype, count);
      library.push_back({name, format("typedef struct ALIGNED({}) { {} at[{}]; } {};",
                                      count * size_of(dtype), type_name(dtype), count, name)});
    }
  }
  return library;
}

std::string on_floats(ElementOp op, DType dtype, const std::string& a, const std::string& b,
                      const std::string& c) {
  switch (op) {
    case Neg: return format("(-{})", a);
    case Abs: return format("fabs({})", a);
    case Round: return format("rint({})", a);
    case Add: return format("({} + {})", a, b);
    case Sub: return format("({} - {})", a, b);
    case Mul: return format("({} * {})", a, b);
    case Div: return format("({} / {})", a, b);
    case Mod: return format("floor_mod_{}({}, {})", type_name(dtype), a, b);
    case Max:
    case Min:
      return format("({} {} {} || {} != {} ? {} : {})", a, op == Max ? ">" : "<", b, a, a, a, b);
    case Pow:
    case Atan2: return format("{}({}, {})", op, a, b);
    case Fma: return format("fma({}, {}, {})", a, b, c);
    default: return format("{}({})", op, a);
  }
}

/// Unsigned arithmetic of at least 32 bits is the only kind that C lets wrap. The caller narrows.
std::string on_integers(ElementOp op, DType dtype, const std::string& a, const std::string& b,
                        const std::string& c) {
  const int bits = size_of(dtype) == 8 ? 64 : 32;
  const auto u = [&](const std::string& x) { return format("(u{}){}", bits, x); };
  const int64_t last = 8 * size_of(dtype) - 1;
  switch (op) {
    case Neg: return format("0 - {}", u(a));
    case Abs: return is_unsigned(dtype) ? a : format("{} < 0 ? 0 - {} : {}", a, u(a), u(a));
    case Not: return (dtype == Bool ? "!" : "~") + a;
    case Floor:
    case Ceil:
    case Round:
    case Trunc: return a;
    case Add: return format("{} + {}", u(a), u(b));
    case Sub: return format("{} - {}", u(a), u(b));
    case Mul: return format("{} * {}", u(a), u(b));
    case Div:
    case Mod:
      if (!is_unsigned(dtype)) return format("floor_{}_i{}({}, {})", op, bits, a, b);
      return format("{} == 0 ? 0 : {} {} {}", b, a, op == Div ? "/" : "%", b);
    case Max: return format("{} > {} ? {} : {}", a, b, a, b);
    case Min: return format("{} < {} ? {} : {}", a, b, a, b);
    case And: return format("{} & {}", a, b);
    case Or: return format("{} | {}", a, b);
    case Xor: return format("{} ^ {}", a, b);
    case ShiftLeft: return format("{} > {} ? 0 : {} << {}", u(b), last, u(a), b);
    case ShiftRight:
      if (is_unsigned(dtype)) return format("{} > {} ? 0 : {} >> {}", u(b), last, a, b);
      return format("{} >> ({} > {} ? {} : {})", a, u(b), last, last, b);
    case Fma: return format("{} * {} + {}", u(a), u(b), u(c));
    default: PROA_UNREACHABLE("{} of integers", op);
  }
}

}  // namespace

std::string type_name(DType dtype) {
  const char* family = is_unsigned(dtype) || is_half(dtype) ? "u" : is_float(dtype) ? "f" : "i";
  return family + to_text(8 * size_of(dtype));
}

std::string literal(const Scalar& number, DType dtype) {
  const Scalar held = number.to(dtype);
  if (is_float(dtype) && !is_half(dtype) && std::isfinite(held.real())) {
    std::string text =
        dtype == Float32 ? to_text(static_cast<float>(held.real())) : to_text(held.real());
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    if (dtype == Float32) text += "f";
    return text[0] == '-' ? "(" + text + ")" : text;
  }
  if (!is_float(dtype) && held.integer() != INT64_MIN) {
    return format("({}){}", type_name(dtype), held.integer());
  }
  std::array<std::byte, 8> bits{};
  held.store(dtype, bits.data());
  return from_bits(format("{}u", std::bit_cast<uint64_t>(bits)), dtype);
}

std::string from_bits(const std::string& x, DType dtype) {
  if (dtype == Float32) return format("f32_of_bits((u32){})", x);
  if (dtype == Float64) return format("f64_of_bits((u64){})", x);
  return format("({}){}", type_name(dtype), x);
}

std::string converted(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (from == Float16) return converted(format("f32_of_f16({})", x), Float32, to);
  if (from == BFloat16) return converted(format("f32_of_bits((u32){} << 16)", x), Float32, to);
  if (to == Bool) return format("(u8)({} != 0)", x);
  if (is_half(to)) {
    const std::string single = from == Float32 || size_of(from) <= 2 ? converted(x, from, Float32)
                               : is_integer(from) && size_of(from) == 8
                                   ? format("odd_f32(odd_{}({}))", type_name(from), x)
                                   : format("odd_f32((f64){})", x);
    return format("{}_of_f32({})", to == Float16 ? "f16" : "bf16", single);
  }
  if (!is_float(from) || is_float(to)) return format("({}){}", type_name(to), x);
  const DType through = size_of(to) == 8 || to == UInt32 ? Int64 : Int32;
  const Scalar least = Scalar::lowest(through);
  return format("({})(fabs({}) < {} ? ({}){} : {})", type_name(to), x, literal(-least.real(), from),
                type_name(through), x, literal(least, through));
}

std::string applied(ElementOp op, DType from, DType to, const std::vector<std::string>& operands) {
  const std::string& a = operands.front();
  const std::string& b = operands[operands.size() / 2];
  const std::string& c = operands.back();
  if (op == Cast) return converted(a, from, to);
  if (op == Bitcast) {
    const bool is_bits = !is_float(from) || is_half(from);
    return from_bits(is_bits ? a : format("bits_of_{}({})", type_name(from), a), to);
  }
  if (op == Select) return format("({} ? {} : {})", a, b, c);
  if (is_comparison(op)) {
    return format("(u8)({} {} {})", a, op == Equal ? "==" : op == Less ? "<" : "<=", b);
  }
  if (is_float(from)) return on_floats(op, from, a, b, c);
  return converted("(" + on_integers(op, from, a, b, c) + ")", to == Int64 ? UInt64 : Int64, to);
}

std::string combined(Combine combine, DType dtype, const std::string& a, const std::string& b) {
  return applied(element_op(combine, dtype), dtype, dtype, {a, b});
}

std::string pack_name(DType dtype, int count) { return format("{}x{}_t", type_name(dtype), count); }

void Source::block(const std::string& head, const std::function<void()>& body) {
  line("{} {", head);
  ++depth_;
  body();
  --depth_;
  line("}");
}

std::string Source::kernel(int group_size, size_t buffers, size_t numbers,
                           const std::string& shared) const {
  std::string parameters;
  for (size_t which = 0; which < buffers; ++which) parameters += format(", BUFFER(b{})", which);
  for (size_t which = 0; which < numbers; ++which) parameters += format(", i64 n{}", which);
  std::string text =
      format("KERNEL({})({}) {\n{}{}}\n", group_size, parameters.substr(2), shared, body_);
  static const std::vector<Function> library = make_library();
  for (const auto& [name, definition] : std::views::reverse(library)) {
    if (text.find(name) != std::string::npos) text.insert(0, definition + "\n");
  }
  return text;
}

}  // namespace proa::grid
