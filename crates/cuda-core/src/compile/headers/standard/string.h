// <string.h> and <cstring>. NVRTC itself declares the functions that device code has.
#include <__cuda_core/stddef.h>

namespace std { using ::memcpy; using ::memset; }
