// All that needs an instruction or an address of the GPU.

template <class T> using Global = T *;

template <class T> Global<T> global(unsigned long long address) {
  return reinterpret_cast<T *>(address);
}

inline float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

#if __CUDA_ARCH__ >= 800
// Rounds to the ten bits of fraction that tensor cores read.
inline float to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

// A warp adds a 16 x 8 matrix times an 8 x 8 one to its sums. With g = lane / 4 and t = lane % 4,
// a lane holds a[g][t], a[g + 8][t], a[g][t + 4] and a[g + 8][t + 4]; b[t][g] and b[t + 4][g]; and
// the sums of rows g and g + 8 in columns 2t and 2t + 1.
inline void multiply_tf32(float (&sums)[4], const float (&a)[4], const float (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])),
                 "r"(__float_as_uint(a[2])), "r"(__float_as_uint(a[3])),
                 "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}
#endif
