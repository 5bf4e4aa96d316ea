// <complex>.
#include <cuda/std/complex>
#include <__cuda_core/math.h>

// <cmath> declares these names in std itself, which hides those of libcu++.
#define __CUDA_CORE_COMPLEX(name) \
    template <class _Complex, class = typename _Complex::value_type, class... _Rest> \
    __device__ inline auto name(const _Complex& __z, const _Rest&... __rest) \
        -> decltype(::cuda::std::name(__z, __rest...)) { \
        return ::cuda::std::name(__z, __rest...); \
    }

namespace std {
using namespace ::cuda::std;
__CUDA_CORE_COMPLEX(abs) __CUDA_CORE_COMPLEX(exp) __CUDA_CORE_COMPLEX(log) __CUDA_CORE_COMPLEX(log10)
__CUDA_CORE_COMPLEX(pow) __CUDA_CORE_COMPLEX(sqrt)
__CUDA_CORE_COMPLEX(sin) __CUDA_CORE_COMPLEX(cos) __CUDA_CORE_COMPLEX(tan)
__CUDA_CORE_COMPLEX(sinh) __CUDA_CORE_COMPLEX(cosh) __CUDA_CORE_COMPLEX(tanh)
__CUDA_CORE_COMPLEX(asin) __CUDA_CORE_COMPLEX(acos) __CUDA_CORE_COMPLEX(atan)
__CUDA_CORE_COMPLEX(asinh) __CUDA_CORE_COMPLEX(acosh) __CUDA_CORE_COMPLEX(atanh)
}
