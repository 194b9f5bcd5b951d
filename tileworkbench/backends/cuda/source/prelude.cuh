// The types and helpers of generated kernels. A kernel gets the paragraphs that define a name which it uses.
// A paragraph's first line lists those names.

//: u8 u16 u32 u64 i8 i16 i32 i64
// Integers are held unsigned, so that they wrap round. An op that needs the sign casts them.
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;

//: INLINE
#define INLINE static __device__ __forceinline__

//: EACH
// A loop over registers. It must be unrolled, as a register has no address.
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < n; ++i)

//: bit_cast
template <class To, class From> INLINE To bit_cast(From x) { union { From from; To to; } both = {x}; return both.to; }

//: Bits
template <int Bytes> struct Bits;
template <> struct Bits<1> { typedef u8 type; };
template <> struct Bits<2> { typedef u16 type; };
template <> struct Bits<4> { typedef u32 type; };
template <> struct Bits<8> { typedef u64 type; };
template <> struct Bits<16> { typedef uint4 type; };

//: Rounding nearest_even toward_zero downward upward nearest_away on_grid
enum Rounding { nearest_even, toward_zero, downward, upward, nearest_away };
// Rounds to a float format, given its bits of fraction, its least exponent and its largest number.
INLINE double on_grid(double x, int fraction, int least, double largest, Rounding mode) {
  if (x == 0 || !isfinite(x)) return x;
  int last_bit = max(ilogb(x), least) - fraction;
  double y = scalbn(x, -last_bit);
  y = mode == nearest_even ? rint(y) : mode == toward_zero ? trunc(y) : mode == downward ? floor(y)
    : mode == upward ? ceil(y) : round(y);
  y = scalbn(y, last_bit);
  if (mode == toward_zero || mode == downward) y = fmin(y, largest);
  if (mode == toward_zero || mode == upward) y = fmax(y, -largest);
  return y;
}

//: saturated
INLINE double saturated(double x, double largest) { return x != x ? x : fmin(fmax(x, -largest), largest); }

//: encoded
// The bits of a number that a small float format holds exactly, without its sign.
INLINE u8 encoded(float x, int fraction, int bias) {
  int exponent = x == 0 ? 1 - bias : max(ilogbf(x), 1 - bias);
  return ((exponent + bias - 1) << fraction) + (int)scalbnf(fabsf(x), fraction - exponent);
}

//: decoded
INLINE float decoded(u32 bits, int fraction, int bias) {
  int exponent = max((int)(bits >> fraction), 1);
  return scalbnf(bits - ((exponent - 1) << fraction), exponent - bias - fraction);
}

//: f16 from_f16 to_f16
struct f16 { u16 bits; };
INLINE float from_f16(f16 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }
INLINE f16 to_f16(float x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }

//: bf16 from_bf16 to_bf16
struct bf16 { u16 bits; };
INLINE float from_bf16(bf16 x) { return __uint_as_float((u32)x.bits << 16); }
INLINE bf16 to_bf16(float x) {
#if __CUDA_ARCH__ >= 800
  u32 pair; asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(x));
  return {(u16)pair};
#else
  u32 bits = __float_as_uint(x);
  return {(u16)(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

//: tf32 from_tf32 to_tf32
struct tf32 { u32 bits; };
INLINE float from_tf32(tf32 x) { return __uint_as_float(x.bits); }
INLINE tf32 to_tf32(float x) {
  u32 bits = __float_as_uint(x);
  return {(x != x ? 0x7fffffff : bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu};
}

//: f8E4M3FN from_f8E4M3FN to_f8E4M3FN
struct f8E4M3FN { u8 bits; };
INLINE float from_f8E4M3FN(f8E4M3FN x) {
  u32 pair; asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((u16)x.bits));
  return from_f16({(u16)pair});
}
INLINE f8E4M3FN to_f8E4M3FN(float x) {
  u16 pair; asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return {(u8)pair};
}

//: f8E5M2 from_f8E5M2 to_f8E5M2
struct f8E5M2 { u8 bits; };
INLINE float from_f8E5M2(f8E5M2 x) { return from_f16({(u16)(x.bits << 8)}); }
INLINE f8E5M2 to_f8E5M2(float x) {
  u16 pair; asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return {(u8)pair};
}

//: f8E8M0FNU from_f8E8M0FNU to_f8E8M0FNU
struct f8E8M0FNU { u8 bits; };
INLINE float from_f8E8M0FNU(f8E8M0FNU x) { return x.bits == 255 ? nanf("") : scalbnf(1.0f, x.bits - 127); }
INLINE f8E8M0FNU to_f8E8M0FNU(float x) { return {(u8)(x != x ? 255 : x == 0 ? 0 : max(ilogbf(x), -127) + 127)}; }

//: f8E5M3FNU from_f8E5M3FNU to_f8E5M3FNU
struct f8E5M3FNU { u8 bits; };
INLINE float from_f8E5M3FNU(f8E5M3FNU x) { return x.bits == 255 ? nanf("") : decoded(x.bits, 3, 15); }
INLINE f8E5M3FNU to_f8E5M3FNU(float x) { return {x != x ? (u8)255 : encoded(x, 3, 15)}; }

//: f4E2M1FN from_f4E2M1FN to_f4E2M1FN
struct f4E2M1FN { u8 bits; };
INLINE float from_f4E2M1FN(f4E2M1FN x) { return decoded(x.bits & 7, 1, 1) * (x.bits & 8 ? -1 : 1); }
INLINE f4E2M1FN to_f4E2M1FN(float x) { return {(u8)(x != x ? 7 : encoded(x, 1, 1) | __float_as_uint(x) >> 31 << 3)}; }

//: f16_word
INLINE u32 f16_word(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_f16(low).bits | (u32)to_f16(high).bits << 16;
#endif
}

//: bf16_word
INLINE u32 bf16_word(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_bf16(low).bits | (u32)to_bf16(high).bits << 16;
#endif
}

//: f8E4M3FN_word
INLINE u32 f8E4M3FN_word(float a, float b, float c, float d) {
  u32 word;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;"
    " mov.b32 %0, {low, high}; }" : "=r"(word) : "f"(a), "f"(b), "f"(c), "f"(d));
  return word;
}

//: f8E5M2_word
INLINE u32 f8E5M2_word(float a, float b, float c, float d) {
  u32 word;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e5m2x2.f32 low, %2, %1; cvt.rn.satfinite.e5m2x2.f32 high, %4, %3;"
    " mov.b32 %0, {low, high}; }" : "=r"(word) : "f"(a), "f"(b), "f"(c), "f"(d));
  return word;
}

//: word_of
// Narrow elements travel packed in 32-bit words.
template <class T> INLINE u32 word_of(const T* x) {
  u32 word = 0;
  EACH(k, 4 / sizeof(T)) word |= (u32)bit_cast<typename Bits<sizeof(T)>::type>(x[k]) << 8 * sizeof(T) * k;
  return word;
}

//: unpack
template <class T> INLINE T unpack(const u32* words, int i) {
  u32 word = words[i * sizeof(T) / 4] >> 8 * (i * sizeof(T) % 4);
  return bit_cast<T>((typename Bits<sizeof(T)>::type)word);
}

//: rows_on
// from + rows * stride, in one instruction. NVRTC would work out each row's address from the array's start.
template <class T> INLINE T* rows_on(T* from, u32 stride, u32 rows) {
  u64 to;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(to) : "r"(stride), "r"(rows * (u32)sizeof(T)), "l"(__cvta_generic_to_global(from)));
  return rows ? (T*)__cvta_global_to_generic(to) : from;
}

//: Vector
// The alignment of this type lets one instruction move all of it.
template <int N, class T> struct alignas(N * sizeof(T)) Vector { T at[N]; };

//: load_vector
template <int N, class T> INLINE void load_vector(T* to, const void* from) {
  Vector<N, T> loaded = *(const Vector<N, T>*)from;
  EACH(k, N) to[k] = loaded.at[k];
}

//: store_vector
template <int N, class T> INLINE void store_vector(void* to, const T* from) {
  Vector<N, T> stored;
  EACH(k, N) stored.at[k] = from[k];
  *(Vector<N, T>*)to = stored;
}

//: store_run
// to[32 * k] = from[k], for a warp whose lanes are side by side in a row that may start anywhere.
// The lanes past a boundary of 32 elements lag by one register, so that an instruction fills whole sectors.
template <int N, class T> INLINE void store_run(T* to, const T* from) {
  bool lags = u64(to) / sizeof(T) % 32 < threadIdx.x % 32;
  to[lags ? 32 * (N - 1) : 0] = lags ? from[N - 1] : from[0];
  to -= lags ? 32 : 0;
  EACH(k, N) if (k) to[32 * k] = lags ? from[k - 1] : from[k];
}

//: load_last
// An access to memory that is not needed again, and may leave the cache first.
template <class T> INLINE T load_last(const T* from) { return bit_cast<T>(__ldcs((const typename Bits<sizeof(T)>::type*)from)); }

//: store_last
template <class T> INLINE void store_last(T* to, T x) {
  typedef typename Bits<sizeof(T)>::type Same;
  __stcs((Same*)to, bit_cast<Same>(x));
}

//: load_vector_last
template <int N, class T> INLINE void load_vector_last(T* to, const void* from) {
  Vector<N, T> loaded = load_last((const Vector<N, T>*)from);
  EACH(k, N) to[k] = loaded.at[k];
}

//: load_skewed
// Loads 16 bytes that start `skew` bytes past a multiple of 16, from the two aligned vectors round them.
template <class T> INLINE void load_skewed(T* to, const void* from, u32 skew) {
  const char* aligned = (const char*)from - skew;
  u32 words[8];
  load_vector<4>(words, aligned);
  load_vector<4>(words + 4, aligned + (skew ? 16 : 0));
  EACH(k, 6) words[k] = skew & 8 ? words[k + 2] : words[k];
  EACH(k, 5) words[k] = skew & 4 ? words[k + 1] : words[k];
  Vector<4, u32> shifted;
  EACH(k, 4) shifted.at[k] = __funnelshift_r(words[k], words[k + 1], 8 * skew);
  EACH(k, 16 / sizeof(T)) to[k] = bit_cast<Vector<16 / sizeof(T), T>>(shifted).at[k];
}

//: shuffle
template <class T> INLINE T shuffle(T x, u32 lane, int width) {
  typedef typename Bits<sizeof(T)>::type Same;
  return bit_cast<T>((Same)__shfl_sync(~0u, bit_cast<Same>(x) + 0u, lane, width));
}

//: shuffle_xor
template <class T> INLINE T shuffle_xor(T x, int bits) {
  typedef typename Bits<sizeof(T)>::type Same;
  return bit_cast<T>((Same)__shfl_xor_sync(~0u, bit_cast<Same>(x) + 0u, bits));
}

//: divide_any
static __device__ __noinline__ float divide_any(float x, float divisor) { return x / divisor; }

//: all_zero
template <int N> INLINE bool all_zero(const float* x) { bool all = true; EACH(k, N) all &= x[k] == 0; return all; }

//: reciprocal
// 1 / x, correctly rounded, by the instructions that CUDA itself uses: an estimate, and a step that removes its `error`.
// Where x or the result is not a normal number, the result is wrong, and the error is 1 or more, or NaN.
INLINE float reciprocal(float x, float& error) {
  float rough;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(x));
  error = fmaf(-x, rough, 1.0f);
  return fmaf(rough, error, rough);
}

//: reciprocals
template <int N> INLINE void reciprocals(float* to, const float* x) {
  float error, total = -0.0f;
  EACH(k, N) { to[k] = reciprocal(x[k], error); total += fabsf(error); }
  if (total < 0.5f) return;
  if (all_zero<N>(x)) {  // as padding often is
    EACH(k, N) to[k] = copysignf(bit_cast<float>(0x7f800000u), x[k]);
  } else {
    EACH(k, N) to[k] = divide_any(1.0f, x[k]);
  }
}

//: divide_runs
// N quotients, correctly rounded: a reciprocal for each Run of them, and one step that corrects each quotient.
// That step is exact only while nothing overflows or underflows. Plain divisions take the other cases.
template <int N, int Run> INLINE void divide_runs(float* to, const float* x, const float* divisors) {
  float inverses[N / Run], error, total = -0.0f;
  bool positive = true;
  EACH(j, N / Run) {
    inverses[j] = reciprocal(divisors[j], error);
    total += fabsf(divisors[j]);
    positive &= divisors[j] > 0;
  }
  u32 least = ~0u;  // twice the bits of the smallest magnitude but zero, less one
  EACH(k, N) {
    total = fmaf(fabsf(x[k]), fabsf(inverses[k / Run]), total);
    least = min(least, 2 * __float_as_uint(x[k]) - 1);
  }
  // A negative divisor makes the step lose the sign of a zero. For a shared one, the test costs less than the cure.
  if ((Run == 1 || positive) && total <= 0x1p40f && least >= 2 * __float_as_uint(0x1p-80f)) {
    EACH(k, N) {
      float near = x[k] * inverses[k / Run];
      to[k] = fmaf(fmaf(divisors[k / Run], near, -x[k]), -inverses[k / Run], near);
      if (Run == 1) to[k] = copysignf(to[k], near);
    }
  } else if (all_zero<N / Run>(divisors)) {  // as padding often is
    EACH(k, N) to[k] = x[k] * copysignf(bit_cast<float>(0x7f800000u), divisors[k / Run]);
  } else {
    EACH(k, N) to[k] = divide_any(x[k], divisors[k / Run]);
  }
}

//: max_or_nan
template <class T> INLINE T max_or_nan(T x, T y) { return x != x || y != y ? x + y : fmax(x, y); }

//: min_or_nan
template <class T> INLINE T min_or_nan(T x, T y) { return x != x || y != y ? x + y : fmin(x, y); }

//: flushed
INLINE float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0.0f, x) : x; }

//: divide_down
template <class T> INLINE T divide_down(T x, T y) { return x / y - (x % y != 0 && (x < 0) != (y < 0)); }

//: divide_up
template <class T> INLINE T divide_up(T x, T y) { return x / y + (x % y != 0 && (x > 0) == (y > 0)); }

//: modulo
template <class T> INLINE T modulo(T x, T y) { T rest = x % y; return rest != 0 && (rest ^ y) < 0 ? rest + y : rest; }

//: whole_part
// Drops the fraction. What T cannot hold gives its nearest end, and NaN gives 0.
template <class T, class Float> INLINE T whole_part(Float x) {
  const T highest = T(-1) > 0 ? T(-1) : T(~0ull >> (65 - 8 * sizeof(T))), lowest = ~highest;
  return x != x ? 0 : x >= (Float)highest ? highest : x <= (Float)lowest ? lowest : (T)x;
}

//: shared_address
INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

//: cluster_barrier
INLINE void cluster_barrier() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

//: in_block
// The same place in the shared memory of another CUDA block of the cluster.
INLINE void* in_block(void* shared, u32 rank) {
  void* there; asm("mapa.u64 %0, %1, %2;" : "=l"(there) : "l"(shared), "r"(rank));
  return there;
}

//: cluster_start
// A CUDA block of a cluster must have started, and made its signals, before another writes to it.
INLINE void cluster_start() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

//: make_signal
// A signal counts the bytes that arrive from the cluster's CUDA blocks.
INLINE void make_signal(u64* signal, u32 bytes) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
    :: "r"(shared_address(signal)), "r"(bytes) : "memory");
}

//: send
template <int N, class T> INLINE void send(void* shared, const T* from, u64* signal, u32 rank) {
  u32 words[N * sizeof(T) / 4], to, counted;
  memcpy(words, from, sizeof(words));
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(to) : "r"(shared_address(shared)), "r"(rank));
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(counted) : "r"(shared_address(signal)), "r"(rank));
  EACH(k, sizeof(words) / 4) asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
    :: "r"(to + 4 * k), "r"(words[k]), "r"(counted) : "memory");
}

//: await_signal
INLINE void await_signal(u64* signal) {
  for (u32 done = 0; !done;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
      : "=r"(done) : "r"(shared_address(signal)) : "memory");
  }
}

//: copy_async
INLINE void copy_async(void* shared, const void* from, u32 length) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(shared_address(shared)), "l"(from), "r"(length) : "memory");
}

//: print_lock
// Keeps the output of one block together.
static __device__ int print_lock;
