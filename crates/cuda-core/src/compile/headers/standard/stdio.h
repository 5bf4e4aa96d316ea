// <stdio.h> and <cstdio>. Device code has only printf, which NVRTC itself declares.
#include <__cuda_core/stddef.h>

#define EOF (-1)

namespace std { using ::printf; }
