// <time.h> and <ctime>. Device code has only clock, which NVRTC itself declares.
#include <__cuda_core/stddef.h>

namespace std { using ::clock; using ::clock_t; }
