// The names that proa's kernels use, in CUDA. NVRTC has the maths built in, and needs no header.
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef float f32;
typedef double f64;

#define KERNEL(size) extern "C" __global__ void __launch_bounds__(size) proa_kernel
#define FUNCTION static __device__ __forceinline__
#define BUFFER(name) u8* name
#define ADDRESS(name) name
#define GLOBAL
#define SHARED __shared__
#define ALIGNED(bytes) __align__(bytes)
#define GROUP_ID blockIdx.x
#define GROUP_COUNT gridDim.x
#define THREAD_ID threadIdx.x
#define BARRIER() __syncthreads()

FUNCTION u32 mul_high(u32 x, u32 y) { return __umulhi(x, y); }
FUNCTION u32 bits_of_f32(f32 x) { return __float_as_uint(x); }
FUNCTION f32 f32_of_bits(u32 bits) { return __uint_as_float(bits); }
FUNCTION u64 bits_of_f64(f64 x) { return (u64)__double_as_longlong(x); }
FUNCTION f64 f64_of_bits(u64 bits) { return __longlong_as_double((long long)bits); }

FUNCTION f32 f32_of_f16(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

FUNCTION u16 f16_of_f32(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

#if __CUDA_ARCH__ >= 800
FUNCTION u16 proa_bf16_of_f32(f32 x) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#define BF16_OF_F32(x) proa_bf16_of_f32(x)
#endif
