// What nvcc gives every source with no #include, by way of cuda_runtime.h.
#include <__cuda_core/limits.h>
#include <__cuda_core/math.h>
#include <__cuda_core/stdlib.h>
#include <__cuda_core/string.h>
#include <__cuda_core/time.h>
#include <__cuda_core/types.h>

// NVRTC refuses a host function even if nothing calls it. This makes it a device function, which is
// dropped if it is unused.
#undef __host__
#define __host__

// Enough for a template that prints to a stream to be declared, as Thrust's complex numbers do.
namespace std {
template <class, class> class basic_istream;
template <class, class> class basic_ostream;
}
