// Element types, casts and scalar functions, with the reference evaluator's semantics.

typedef unsigned char u8;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned long long u64;
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };

// A kernel's one parameter: addresses and scalars.
template <int COUNT> struct Words { u64 at[COUNT]; };

template <class A, class B> struct Same { static constexpr bool holds = false; };
template <class A> struct Same<A, A> { static constexpr bool holds = true; };

// Arithmetic is done in i64, float or double.
template <class T> i64 wide(T x) { return x; }
inline float wide(f16 x) { return half_to_float(x.bits); }
inline float wide(bf16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
inline float wide(float x) { return x; }
inline double wide(double x) { return x; }

template <class W> W infinity() { return W(__uint_as_float(0x7f800000u)); }

inline bf16 to_bf16(float x) {
  const unsigned bits = __float_as_uint(x);
  const unsigned rounded = x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1);
  return {static_cast<unsigned short>(rounded >> 16)};
}

// A float that does not fit gives the smallest integer, as on x86.
template <class To, class From> To cast(From from) {
  const auto x = wide(from);
  using W = decltype(wide(from));
  if constexpr (Same<To, bool>::holds) return x != 0;
  else if constexpr (Same<To, f16>::holds) return f16{float_to_half(float(x))};
  else if constexpr (Same<To, bf16>::holds) return to_bf16(float(x));
  else if constexpr (Same<W, i64>::holds || !Same<decltype(wide(To())), i64>::holds) return To(x);
  else if constexpr (Same<To, i64>::holds || Same<To, u8>::holds)
    return To(x >= W(-0x1p63) && x < W(0x1p63) ? i64(x) : i64(1ULL << 63));
  else return To(x >= W(-0x1p31) && x < W(0x1p31) ? i32(x) : i32(1U << 31));
}

// Where a kernel reports bad data. The first report stays, and the kernel goes on safely.
struct Fault {
  Global<u64> record;
  u64 suspect;

  void report(u64 kind, i64 index, i64 size) const {
    if (atomicCAS(&record[0], 0ULL, suspect) != 0) return;
    record[1] = kind;
    record[2] = index;
    record[3] = size;
  }

  i64 divisor(i64 y) const {
    if (y == 0) report(0, 0, 0);
    return y == 0 ? 1 : y;
  }

  // Gives -1 for an index outside its axis.
  template <bool WRAPS, bool IS_TABLE> i64 index(i64 index, i64 size) const {
    if (index >= (WRAPS ? -size : 0) && index < size) return index < 0 ? index + size : index;
    report(4 + WRAPS + 2 * IS_TABLE, index, size);
    return -1;
  }
};

template <class W> W negated(W x) { return -x; }
template <class W> W magnitude(W x) { return fabs(x); }
template <class W> W sign(W x) { return W(int(x > 0) - int(x < 0)); }
template <class W> W plus(W x, W y) { return x + y; }
template <class W> W minus(W x, W y) { return x - y; }
template <class W> W times(W x, W y) { return x * y; }
template <class W> W quotient(W x, W y) { return x / y; }
template <class W> W rest(W x, W y) { return fmod(x, y); }
template <class W> W power(W x, W y) { return pow(x, y); }
template <class W> W larger(W x, W y) { return y > x || y != y ? y : x; }
template <class W> W smaller(W x, W y) { return y < x || y != y ? y : x; }
template <class W> W multiply_add(W x, W y, W sum) { return fma(x, y, sum); }

// Integers wrap.
inline i64 negated(i64 x) { return 0 - u64(x); }
inline i64 magnitude(i64 x) { return x < 0 ? negated(x) : x; }
inline i64 plus(i64 x, i64 y) { return u64(x) + u64(y); }
inline i64 minus(i64 x, i64 y) { return u64(x) - u64(y); }
inline i64 times(i64 x, i64 y) { return u64(x) * u64(y); }
inline i64 quotient(i64 x, i64 y) { return y == -1 ? negated(x) : x / y; }
inline i64 rest(i64 x, i64 y) { return y == -1 ? 0 : x % y; }
inline i64 multiply_add(i64 x, i64 y, i64 sum) { return plus(times(x, y), sum); }

inline i64 power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  i64 result = 1;
  for (u64 left = magnitude(exponent); left > 0; left /= 2, base = times(base, base))
    if (left % 2 == 1) result = times(result, base);
  return result;
}

inline i64 common_divisor(i64 x, i64 y) {
  u64 a = magnitude(x), b = magnitude(y);
  while (b != 0) {
    const u64 left = a % b;
    a = b;
    b = left;
  }
  return a;
}

inline i64 shifted_left(i64 x, i64 by) { return u64(by) < 64 ? u64(x) << by : 0; }
inline i64 shifted_right(i64 x, i64 by) { return x >> (u64(by) < 63 ? by : 63); }

template <class W> bool crosses_zero(W left, W y) { return left != 0 && (left < 0) != (y < 0); }

template <class W> W modulo(W x, W y) {
  const W left = rest(x, y);
  return crosses_zero(left, y) ? left + y : left;
}

inline i64 floor_quotient(i64 x, i64 y) { return quotient(x, y) - crosses_zero(rest(x, y), y); }

// Works from the exact remainder, since x / y can round up to an integer.
template <class W> W floor_quotient(W x, W y) {
  if (y == 0) return x / y;
  const W left = rest(x, y), whole = (x - left) / y - W(crosses_zero(left, y));
  if (whole == 0) return copysign(W(0), x / y);
  return whole - floor(whole) > W(0.5) ? floor(whole) + 1 : floor(whole);
}

template <class W> W sigmoid(W x) { return 1 / (1 + exp(-x)); }
template <class W> W silu(W x) { return x / (1 + exp(-x)); }
template <class W> W gelu(W x) { return W(0.5) * x * erfc(x * W(-0.70710678118654752440)); }
template <class W> W ramp(W x) { return smaller(larger(x + 3, W(0)), W(6)); }
template <class W> W hard_sigmoid(W x) { return ramp(x) / 6; }
template <class W> W hard_swish(W x) { return x * ramp(x) / 6; }

template <class W> W gelu_tanh(W x) {
  return W(0.5) * x * (1 + tanh(W(0.79788456080286535588) * (x + W(0.044715) * x * x * x)));
}

template <class W> W exponent_of(W x) {
  int exponent = 0;
  if (fabs(x) < infinity<W>()) frexp(x, &exponent);
  return W(exponent);
}

template <class W> W scaled_by_power_of_two(W x, W y) {
  return scalbn(x, y != y ? 0 : int(smaller(larger(y, W(-100000)), W(100000))));
}

inline bool has_sign_bit(float x) { return __float_as_uint(x) >> 31; }
inline bool has_sign_bit(double x) { return __double_as_longlong(x) < 0; }
