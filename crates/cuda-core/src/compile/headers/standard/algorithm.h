// <algorithm>. CUDA 12's libcu++ has the algorithms under a private name only.
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif

namespace std { using namespace ::cuda::std; }
