#pragma OPENCL FP_CONTRACT OFF

// Tests name a short header here, to use in place of the compiler's long one.
#ifdef BUILTINS
#include BUILTINS
#endif

typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;

#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1))) void entry
#define FUNCTION static inline
#define BUFFER(name) __global u8 *name##_memory, i64 name##_offset
#define ADDRESS(name) (name##_memory + name##_offset)
#define GLOBAL __global
#define SHARED __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define GROUP_ID ((u32)get_group_id(0))
#define GROUP_COUNT ((u32)get_num_groups(0))
#define THREAD_ID ((u32)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

// The maths functions are OpenCL's own, which are overloaded.
FUNCTION u32 mul_high(u32 a, u32 b) { return mul_hi(a, b); }
FUNCTION u32 bits_of_f32(f32 x) { return as_uint(x); }
FUNCTION f32 f32_of_bits(u32 bits) { return as_float(bits); }
FUNCTION f32 f32_of_f16(u16 bits) { return vload_half(0, (const half*)&bits); }
FUNCTION u16 f16_of_f32(f32 x) {
  u16 bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

// A device without float64 still runs the kernels that do not use it.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
FUNCTION u64 bits_of_f64(f64 x) { return as_ulong(x); }
FUNCTION f64 f64_of_bits(u64 bits) { return as_double(bits); }
#endif
