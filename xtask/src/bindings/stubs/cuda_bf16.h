/* As for cuda_fp16.h. */
#pragma once
typedef unsigned short __nv_bfloat16;
