// What makes CUDA source compile for the host. It includes nothing, to be quick.
#define __CUDA_ARCH__ 900
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) alignas(bytes)
#define __launch_bounds__(size)

static struct {
  unsigned x;
} blockIdx, gridDim, threadIdx;
static void (*fake_yield)();

static inline void __syncthreads() {
  const unsigned thread = threadIdx.x;
  fake_yield();
  threadIdx.x = thread;
}

#define __umulhi(x, y) (unsigned)((unsigned long)(x) * (y) >> 32)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)

// PTX's conversions.
#define cvt_f32_f16(x) (float)__builtin_bit_cast(_Float16, x)
#define cvt_rn_f16_f32(x) __builtin_bit_cast(unsigned short, (_Float16)(x))
static inline unsigned short cvt_rn_bf16_f32(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define FAKE_MATHS(name)                                                 \
  template <class T, class... Rest>                                      \
  static inline T name(T x, Rest... rest) {                              \
    if constexpr (sizeof x == 4) return __builtin_##name##f(x, rest...); \
    return __builtin_##name(x, rest...);                                 \
  }
// clang-format off
FAKE_MATHS(fabs) FAKE_MATHS(floor) FAKE_MATHS(ceil) FAKE_MATHS(rint) FAKE_MATHS(trunc)
FAKE_MATHS(copysign) FAKE_MATHS(sqrt) FAKE_MATHS(fma) FAKE_MATHS(fmod) FAKE_MATHS(exp)
FAKE_MATHS(expm1) FAKE_MATHS(log) FAKE_MATHS(log1p) FAKE_MATHS(sin) FAKE_MATHS(cos)
FAKE_MATHS(tanh) FAKE_MATHS(erf) FAKE_MATHS(pow) FAKE_MATHS(atan2)

template <class... Parameters>
static constexpr int fake_count(void (*)(Parameters...)) { return sizeof...(Parameters); }

template <class... Parameters>
static void fake_call(void (*kernel)(Parameters...), const unsigned long* words) {
  // Braces are evaluated from left to right.
  struct Call {
    Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  } call{kernel, (Parameters)*words++...};
}

#define FAKE_ENTRY(size, waits)                                                        \
  extern "C" const int fake_facts[] = {fake_count(proa_kernel), size, waits};          \
  extern "C" void fake_run(const unsigned long* words, unsigned groups, unsigned group, \
                           unsigned thread, void (*yield)()) {                         \
    gridDim.x = groups, blockIdx.x = group, threadIdx.x = thread, fake_yield = yield;  \
    fake_call(proa_kernel, words);                                                     \
  }
