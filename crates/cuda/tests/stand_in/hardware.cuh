// Takes the place of the backend's hardware.cuh, and of what CUDA builds in, on the host.
#include "device.h"

#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define threadIdx stand_in::thread_index
#define blockIdx stand_in::block_index

// Checks every access against its allocation.
template <class T> struct Global {
  stand_in::Span span;

  __attribute__((always_inline)) T &operator[](long long index) const {
    const long long width = sizeof(T), at = span.offset + index * width;
    if (index < 0 || at + width > span.length || at % width != 0)
      stand_in::fail("a kernel touches byte %lld of %lld", at, span.length);
    return *reinterpret_cast<T *>(span.start + at);
  }
};

template <class T> Global<T> global(unsigned long long address) {
  return {stand_in::locate(address)};
}

template <class To, class From> To bits_as(const From &from) {
  To to = {};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

inline float __uint_as_float(unsigned bits) { return bits_as<float>(bits); }
inline unsigned __float_as_uint(float value) { return bits_as<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return bits_as<double>(bits); }
inline long long __double_as_longlong(double value) { return bits_as<long long>(value); }
inline float half_to_float(unsigned short bits) { return bits_as<_Float16>(bits); }
inline unsigned short float_to_half(float x) { return bits_as<unsigned short>(_Float16(x)); }

inline void __syncthreads() { stand_in::barrier(); }

template <class T> T __shfl_sync(unsigned, T value, int lane) {
  return bits_as<T>(stand_in::exchange(bits_as<stand_in::Parcel>(value))[lane]);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int bit) {
  return __shfl_sync(mask, value, int(threadIdx.x % 32) ^ bit);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

template <class T> T atomicCAS(T *place, T expected, T value) {
  const T old = *place;
  if (old == expected) *place = value;
  return old;
}

#if __CUDA_ARCH__ >= 800
inline float to_tf32(float x) {
  return x != x ? x : __uint_as_float((__float_as_uint(x) + 0x1000u) & ~0x1fffu);
}

// The instruction mma.m16n8k8 for TF32.
inline void multiply_tf32(float (&sums)[4], const float (&a)[4], const float (&b)[2]) {
  struct Held { float a[4], b[2]; };
  const Held own = {{a[0], a[1], a[2], a[3]}, {b[0], b[1]}};
  const stand_in::Parcel *all = stand_in::exchange(bits_as<stand_in::Parcel>(own));
  const int lane = threadIdx.x % 32;
  for (int held = 0; held < 4; held++) {
    const int row = lane / 4 + held / 2 * 8, column = lane % 4 * 2 + held % 2;
    for (int k = 0; k < 8; k++) {
      const float left = bits_as<Held>(all[row % 8 * 4 + k % 4]).a[row / 8 + k / 4 * 2];
      sums[held] += left * bits_as<Held>(all[column * 4 + k % 4]).b[k / 4];
    }
  }
}
#endif

#ifndef WITHOUT_MATHEMATICS
#define OVERLOADS(name, parameters, ...)                                                           \
  template <class T> T name parameters {                                                           \
    return sizeof(T) == 4 ? __builtin_##name##f(__VA_ARGS__) : __builtin_##name(__VA_ARGS__);      \
  }
#define UNARY(name) OVERLOADS(name, (T x), x)
#define BINARY(name) OVERLOADS(name, (T x, T y), x, y)
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(exp2)
UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sin) UNARY(cos) UNARY(tan)
UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh)
UNARY(atanh) UNARY(erf) UNARY(erfc) UNARY(lgamma)
BINARY(fmod) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign)
OVERLOADS(fma, (T x, T y, T z), x, y, z)
OVERLOADS(frexp, (T x, int *exponent), x, exponent)
OVERLOADS(scalbn, (T x, int exponent), x, exponent)
#endif
