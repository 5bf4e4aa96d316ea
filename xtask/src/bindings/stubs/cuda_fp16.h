/* The real header has the type only for C++. Libraries take it by pointer, as its 16 bits. */
#pragma once
typedef unsigned short __half;
