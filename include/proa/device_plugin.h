/* What an accelerator implements to get every op, gradient and fusion of proa.
 *
 * A plugin is a shared library that exports `proa_device_plugin`. It includes this header alone,
 * and links to nothing of proa's. docs/device-plugins.md is the guide.
 *
 * Any function may be called from any thread, several at once, but never from a forked child.
 */
#ifndef PROA_DEVICE_PLUGIN_H
#define PROA_DEVICE_PLUGIN_H

/* This is C. NOLINTBEGIN(modernize-*, performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only when an old plugin would break. New members go at the end of their structs. */
#define PROA_PLUGIN_VERSION 1

typedef enum ProaStatus {
  PROA_OK = 0,
  /* `last_error` says why. */
  PROA_FAILED = 1,
  /* The device is as it was, and can still be used. */
  PROA_OUT_OF_MEMORY = 2,
  /* From `prepare`: proa's own kernel is to do the work. */
  PROA_DECLINED = 3,
  /* From `query_event`. */
  PROA_NOT_READY = 4
} ProaStatus;

/* A byte of a device's memory. Adding n gives the byte n further on in the same allocation. It need
 * not be a pointer: the host never reads through it. An empty buffer may have any address. */
typedef uint64_t ProaAddress;

/* Handles, which the plugin defines as it likes. */
typedef struct ProaDevice ProaDevice;
typedef struct ProaKernel ProaKernel;
typedef struct ProaEvent ProaEvent;
typedef struct ProaRecording ProaRecording;
typedef struct ProaRoutine ProaRoutine;
/* A queue, whose work is done in order. Null is the device's first, which always exists. */
typedef struct ProaStream ProaStream;

typedef struct ProaDeviceInfo {
  /* The product, for people to read. */
  char name[128];
  /* What `compile` is to be given for this device, such as "sm_90". */
  char target[64];
  /* Kernels that are kept on disk are used again only while this text stays the same. */
  char compiler[128];
  int64_t memory_bytes;
  /* How many groups can run side by side, at the least. */
  int32_t compute_units;
  /* The generation of the hardware, or of its interface. */
  int32_t major, minor;
  /* The DLDeviceType under which other libraries can use its addresses, or 0 if they cannot. */
  int32_t dlpack_type;
} ProaDeviceInfo;

/* Strides count elements. They may be zero or negative. */
typedef struct ProaArray {
  int32_t rank;
  const int64_t* sizes;
  const int64_t* strides;
} ProaArray;

/* Work that a plugin's own library may take over. The result overlaps no operand, and no size is 0.
 * In a convolution, x is [n, c, space...], w is [o, c / groups, taps...] and y is [n, o, space...].
 */
typedef enum ProaCallKind {
  /* [batch..., m, k] by [batch..., k, n], with equal batch sizes. */
  PROA_MATMUL = 0,
  /* (x, w) to y. */
  PROA_CONV = 1,
  /* (y, w) to x. */
  PROA_CONV_INPUT_GRAD = 2,
  /* (x, y) to w. */
  PROA_CONV_WEIGHT_GRAD = 3,
  /* Unscaled, along n of one row-major [batch..., n, 2] array of real and imaginary parts. */
  PROA_FFT = 4,
  PROA_INVERSE_FFT = 5
} ProaCallKind;

typedef struct ProaCall {
  ProaCallKind kind;
  /* NumPy's name for the type of all elements, such as "float32". */
  const char* dtype;
  ProaArray operands[2];
  ProaArray result;
  /* For a convolution, by spatial axis: position p of y and tap t meet x at p * stride +
   * t * dilation - padding, where x is zero outside its sizes. So the two ends may differ in
   * their padding, and either may be negative. */
  const int64_t* strides;
  const int64_t* dilations;
  const int64_t* padding;
  int64_t groups;
} ProaCall;

typedef struct ProaPlugin {
  /* PROA_PLUGIN_VERSION and sizeof(ProaPlugin), as the plugin was built. */
  uint32_t version;
  uint32_t bytes;

  /* Kernels are written in the part of C that CUDA and OpenCL share, and `prelude` is put in front
   * of each. It defines these names:
   *
   *   i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
   *   KERNEL(size)     begins the entry point, up to its parameters, for groups of `size` threads
   *   FUNCTION         begins any other function
   *   BUFFER(name)     declares what takes one of the `buffers` of `launch`
   *   ADDRESS(name)    that address, as a GLOBAL u8*
   *   GLOBAL           qualifies what a pointer to the device's memory points to
   *   SHARED           begins an array that a group shares, at the top of the entry point
   *   ALIGNED(bytes)   stands between `struct` and its body
   *   GROUP_ID, GROUP_COUNT, THREAD_ID    as u32; a thread's number is within its group
   *   BARRIER()        waits for the group, and makes its writes to SHARED arrays visible
   *   mul_high         the upper half of the product of two u32
   *   bits_of_f32, f32_of_bits, bits_of_f64, f64_of_bits
   *   f32_of_f16, f16_of_f32              a half is a u16; rounding is to the nearest even
   *   fabs floor ceil rint trunc copysign sqrt fma fmod exp expm1 log log1p sin cos tanh erf pow
   *   atan2            for both f32 and f64
   *
   * It may also define the macro BF16_OF_F32(x), which rounds to a u16 as f16_of_f32 does.
   * Arithmetic is IEEE 754's, with subnormal numbers, and a product is never fused with a sum.
   * Groups have up to 256 threads, which share up to 32 KiB. */
  const char* prelude;

  /* Why this thread's last call failed. The text lasts until its next call. */
  const char* (*last_error)(void);

  /* Fails, and so gives a reason, if there is none. */
  ProaStatus (*count_devices)(int32_t* count);
  /* Called once for each device that is used, which then lasts as long as the process. */
  ProaStatus (*open)(int32_t index, ProaDevice** device, ProaDeviceInfo* info);

  /* At least one byte, at a nonzero multiple of 256, for work that is queued on `stream` later. */
  ProaStatus (*allocate)(ProaDevice*, ProaStream*, int64_t bytes, ProaAddress* address);
  /* Work that has been queued, on any stream, may still use the memory. */
  void (*release)(ProaDevice*, ProaAddress);

  /* These four queue their work, on at least one byte. */
  /* It returns once `from` may change, unless that came from `allocate_host`. */
  ProaStatus (*upload)(ProaDevice*, ProaStream*, ProaAddress to, const void* from, int64_t bytes);
  /* It returns once `to` is filled. */
  ProaStatus (*download)(ProaDevice*, ProaStream*, void* to, ProaAddress from, int64_t bytes);
  ProaStatus (*copy)(ProaDevice*, ProaStream*, ProaAddress to, ProaAddress from, int64_t bytes);
  ProaStatus (*zero)(ProaDevice*, ProaStream*, ProaAddress to, int64_t bytes);
  /* Waits for the stream's work. */
  ProaStatus (*synchronize)(ProaDevice*, ProaStream*);

  /* `code` is what `compile` wrote, or without that the source. A zero byte follows it. */
  ProaStatus (*load)(ProaDevice*, const char* code, size_t bytes, ProaKernel** kernel);
  /* Launches of it may still be queued. */
  void (*unload)(ProaDevice*, ProaKernel*);
  /* Queues from 1 to 2^31 - 1 groups. The kernel's parameters are the buffers, and then the numbers
   * as i64. Several buffers may lie in one allocation. */
  ProaStatus (*launch)(ProaDevice*, ProaStream*, ProaKernel*, int64_t groups, int32_t group_size,
                       const ProaAddress* buffers, int32_t buffer_count, const int64_t* numbers,
                       int32_t number_count);

  /* Each set of functions from here on may be null. */

  /* Turns source into code, which it hands to `write` once, and which proa keeps on disk. It needs
   * no device. */
  ProaStatus (*compile)(const char* target, const char* source,
                        void (*write)(void* sink, const char* code, size_t bytes), void* sink);

  /* Host memory that the device copies to and from at full speed. Releasing it waits for those. */
  ProaStatus (*allocate_host)(ProaDevice*, int64_t bytes, void** memory);
  void (*release_host)(ProaDevice*, void* memory);

  /* A stream lasts as long as the process. Its handle is the one that DLPack would pass. An event
   * may be destroyed before it has happened. */
  ProaStatus (*create_stream)(ProaDevice*, int32_t is_urgent, ProaStream** stream);
  /* An event that happens when the stream has done the work that it has now. */
  ProaStatus (*record_event)(ProaDevice*, ProaStream*, ProaEvent** event);
  void (*destroy_event)(ProaDevice*, ProaEvent*);
  /* Makes the stream's later work wait for it. */
  ProaStatus (*await_event)(ProaDevice*, ProaStream*, ProaEvent*);
  ProaStatus (*query_event)(ProaDevice*, ProaEvent*);
  ProaStatus (*synchronize_event)(ProaDevice*, ProaEvent*);
  /* Both have happened. */
  ProaStatus (*seconds_between)(ProaDevice*, ProaEvent* start, ProaEvent* end, double* seconds);

  /* Gives a stream on which this thread's calls of `launch` and `run` are noted, and not done.
   * Each of them has been done before, with the same arguments. */
  ProaStatus (*begin_recording)(ProaDevice*, ProaStream** stream);
  /* Ends that stream, even if it fails. */
  ProaStatus (*end_recording)(ProaDevice*, ProaStream*, ProaRecording** recording);
  ProaStatus (*replay)(ProaDevice*, ProaStream*, ProaRecording*);
  /* Replays of it may still be queued; so may runs of a routine that is destroyed. */
  void (*destroy_recording)(ProaDevice*, ProaRecording*);

  /* The call lasts only until `prepare` returns. */
  ProaStatus (*prepare)(ProaDevice*, const ProaCall* call, ProaRoutine** routine);
  /* Queues it. The addresses are those of the first elements, each a multiple of their size. */
  ProaStatus (*run)(ProaDevice*, ProaStream*, ProaRoutine*, const ProaAddress* operands,
                    ProaAddress result);
  void (*destroy_routine)(ProaDevice*, ProaRoutine*);

  /* Gives back to the system whatever released memory the plugin has kept. */
  ProaStatus (*trim)(ProaDevice*);
} ProaPlugin;

/* The table lasts as long as the process. This must work on a machine with no device or driver. */
__attribute__((visibility("default"))) const ProaPlugin* proa_device_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
