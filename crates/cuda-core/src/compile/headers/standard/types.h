// <sys/types.h>: the short names of unsigned types that kernels written on Linux use.
#include <__cuda_core/stddef.h>
#include <__cuda_core/stdint.h>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ptrdiff_t ssize_t;
