// <stddef.h> and <cstddef>. NVRTC itself has size_t, ptrdiff_t and NULL.
typedef decltype(nullptr) nullptr_t;
struct alignas(16) __cuda_core_max_align { char __bytes[16]; };
typedef __cuda_core_max_align max_align_t;

namespace std {
using ::size_t; using ::ptrdiff_t; using ::nullptr_t; using ::max_align_t;
}

#define offsetof(type, member) ((::size_t)__INTADDR__(&((type*)0)->member))
