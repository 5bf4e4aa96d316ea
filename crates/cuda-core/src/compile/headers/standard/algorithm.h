// <algorithm>. CUDA 12's libcu++ has the algorithms under a private name only. That of 12.4 and
// earlier has only the few that its <array> brings along, such as min, max and clamp.
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#elif __has_include(<cuda/std/__algorithm_>)
#include <cuda/std/__algorithm_>
#else
#include <cuda/std/array>
#endif

namespace std { using namespace ::cuda::std; }
