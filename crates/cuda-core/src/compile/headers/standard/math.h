// <math.h> and <cmath>. NVRTC itself has the functions for float and for double. This adds the
// constants, the names in std, and the overloads for integers and for mixed types.
#include <__cuda_core/float.h>

#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

typedef float float_t;
typedef double double_t;

// Declared only for arithmetic types, so that a template that names it is no candidate for others.
template <class> struct __cuda_core_number {};
#define __CUDA_CORE_NUMBER(type) \
    template <> struct __cuda_core_number<type> { typedef double __promoted; };
__CUDA_CORE_NUMBER(bool) __CUDA_CORE_NUMBER(char) __CUDA_CORE_NUMBER(float) __CUDA_CORE_NUMBER(double)
__CUDA_CORE_NUMBER(signed char) __CUDA_CORE_NUMBER(unsigned char)
__CUDA_CORE_NUMBER(short) __CUDA_CORE_NUMBER(unsigned short)
__CUDA_CORE_NUMBER(int) __CUDA_CORE_NUMBER(unsigned)
__CUDA_CORE_NUMBER(long) __CUDA_CORE_NUMBER(unsigned long)
__CUDA_CORE_NUMBER(long long) __CUDA_CORE_NUMBER(unsigned long long)
#define __CUDA_CORE_PROMOTED(type) typename __cuda_core_number<type>::__promoted

// Each of these templates loses to NVRTC's own overload where that matches exactly. Its trailing
// pack makes it lose to a template of libcu++ or of the kernel's too, rather than tie with it.
#define __CUDA_CORE_MATH_1(name) \
    template <class _X, class... _None, class _Real = __CUDA_CORE_PROMOTED(_X)> \
    __device__ inline auto name(_X __x, _None...) -> decltype(::name(0.0)) { \
        return ::name((_Real)__x); \
    } \
    namespace std { using ::name; }
#define __CUDA_CORE_MATH_2(name) \
    template <class _X, class _Y, class... _None> \
    __device__ inline auto name(_X __x, _Y __y, _None...) \
        -> decltype(__CUDA_CORE_PROMOTED(_X)() + __CUDA_CORE_PROMOTED(_Y)()) { \
        return ::name((double)__x, (double)__y); \
    } \
    namespace std { using ::name; }
#define __CUDA_CORE_UNARY(name) __CUDA_CORE_MATH_1(name) namespace std { using ::name##f; }
#define __CUDA_CORE_BINARY(name) __CUDA_CORE_MATH_2(name) namespace std { using ::name##f; }
#define __CUDA_CORE_EXACT(name) namespace std { using ::name; using ::name##f; }

__CUDA_CORE_UNARY(acos) __CUDA_CORE_UNARY(acosh) __CUDA_CORE_UNARY(asin) __CUDA_CORE_UNARY(asinh)
__CUDA_CORE_UNARY(atan) __CUDA_CORE_UNARY(atanh) __CUDA_CORE_UNARY(cbrt) __CUDA_CORE_UNARY(ceil)
__CUDA_CORE_UNARY(cos) __CUDA_CORE_UNARY(cosh) __CUDA_CORE_UNARY(erf) __CUDA_CORE_UNARY(erfc)
__CUDA_CORE_UNARY(exp) __CUDA_CORE_UNARY(exp2) __CUDA_CORE_UNARY(expm1) __CUDA_CORE_UNARY(fabs)
__CUDA_CORE_UNARY(floor) __CUDA_CORE_UNARY(ilogb) __CUDA_CORE_UNARY(lgamma)
__CUDA_CORE_UNARY(llrint) __CUDA_CORE_UNARY(llround) __CUDA_CORE_UNARY(log) __CUDA_CORE_UNARY(log10)
__CUDA_CORE_UNARY(log1p) __CUDA_CORE_UNARY(log2) __CUDA_CORE_UNARY(logb) __CUDA_CORE_UNARY(lrint)
__CUDA_CORE_UNARY(lround) __CUDA_CORE_UNARY(nearbyint) __CUDA_CORE_UNARY(rint)
__CUDA_CORE_UNARY(round) __CUDA_CORE_UNARY(sin) __CUDA_CORE_UNARY(sinh) __CUDA_CORE_UNARY(sqrt)
__CUDA_CORE_UNARY(tan) __CUDA_CORE_UNARY(tanh) __CUDA_CORE_UNARY(tgamma) __CUDA_CORE_UNARY(trunc)
__CUDA_CORE_MATH_1(isfinite) __CUDA_CORE_MATH_1(isinf) __CUDA_CORE_MATH_1(isnan)
__CUDA_CORE_MATH_1(signbit)
__CUDA_CORE_BINARY(atan2) __CUDA_CORE_BINARY(copysign) __CUDA_CORE_BINARY(fdim)
__CUDA_CORE_BINARY(fmax) __CUDA_CORE_BINARY(fmin) __CUDA_CORE_BINARY(fmod) __CUDA_CORE_BINARY(hypot)
__CUDA_CORE_BINARY(nextafter) __CUDA_CORE_BINARY(pow) __CUDA_CORE_BINARY(remainder)
__CUDA_CORE_EXACT(fma) __CUDA_CORE_EXACT(frexp) __CUDA_CORE_EXACT(ldexp) __CUDA_CORE_EXACT(modf)
__CUDA_CORE_EXACT(nan) __CUDA_CORE_EXACT(remquo) __CUDA_CORE_EXACT(scalbln)
__CUDA_CORE_EXACT(scalbn)

template <class _X, class _Y, class _Z, class... _None>
__device__ inline auto fma(_X __x, _Y __y, _Z __z, _None...)
    -> decltype(__CUDA_CORE_PROMOTED(_X)() + __CUDA_CORE_PROMOTED(_Y)() + __CUDA_CORE_PROMOTED(_Z)()) {
    return ::fma((double)__x, (double)__y, (double)__z);
}

template <class _X, class... _None, class _Real = __CUDA_CORE_PROMOTED(_X)>
__device__ inline int fpclassify(_X __x, _None...) {
    const _Real __size = ::fabs((_Real)__x);
    const _Real __least_normal = sizeof(_X) == sizeof(float) ? FLT_MIN : DBL_MIN;
    if (::isnan(__size)) return FP_NAN;
    if (::isinf(__size)) return FP_INFINITE;
    return __size == 0 ? FP_ZERO : __size < __least_normal ? FP_SUBNORMAL : FP_NORMAL;
}

template <class _X, class... _None, class = __CUDA_CORE_PROMOTED(_X)>
__device__ inline bool isnormal(_X __x, _None...) { return ::fpclassify(__x) == FP_NORMAL; }

// The device raises no floating-point exceptions, so the quiet comparisons are the usual ones.
#define __CUDA_CORE_COMPARISON(name, result) \
    template <class _X, class _Y, class... _None, \
              class = __CUDA_CORE_PROMOTED(_X), class = __CUDA_CORE_PROMOTED(_Y)> \
    __device__ inline bool name(_X __x, _Y __y, _None...) { return result; } \
    namespace std { using ::name; }
__CUDA_CORE_COMPARISON(isgreater, __x > __y)
__CUDA_CORE_COMPARISON(isgreaterequal, __x >= __y)
__CUDA_CORE_COMPARISON(isless, __x < __y)
__CUDA_CORE_COMPARISON(islessequal, __x <= __y)
__CUDA_CORE_COMPARISON(islessgreater, __x < __y || __x > __y)
__CUDA_CORE_COMPARISON(isunordered, __x != __x || __y != __y)

namespace std {
using ::abs; using ::fma; using ::fpclassify; using ::isnormal; using ::float_t; using ::double_t;
}
