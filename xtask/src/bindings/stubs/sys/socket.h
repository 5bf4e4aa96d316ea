/* As on every 64-bit Linux, the only system that cuFile runs on. */
#pragma once
#include <stdint.h>
typedef __PTRDIFF_TYPE__ ssize_t;
typedef int64_t off_t;
typedef int64_t loff_t;
struct sockaddr;
struct timespec {
    int64_t tv_sec;
    int64_t tv_nsec;
};
