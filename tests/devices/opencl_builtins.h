// The OpenCL functions that kernels may call. Tests on PoCL read this in place of the compiler's
// own header, which takes longer to parse than a kernel takes to compile.
#define BUILTIN __attribute__((overloadable))
#define PURE __attribute__((overloadable, const))

PURE size_t get_group_id(uint), get_num_groups(uint), get_local_id(uint);
BUILTIN __attribute__((convergent)) void barrier(cl_mem_fence_flags);
PURE uint mul_hi(uint, uint);
BUILTIN float vload_half(size_t, const half*);
BUILTIN void vstore_half_rte(float, size_t, half*);

#define MATHS(T)                                                                           \
  PURE T fabs(T), floor(T), ceil(T), rint(T), trunc(T), sqrt(T), exp(T), expm1(T), log(T), \
      log1p(T), sin(T), cos(T), tanh(T), erf(T), copysign(T, T), fmod(T, T), pow(T, T),    \
      atan2(T, T), fma(T, T, T);
MATHS(float)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
MATHS(double)

#undef BUILTIN
#undef PURE
#undef MATHS
