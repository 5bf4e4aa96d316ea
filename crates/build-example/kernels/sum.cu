#include <cuda_bf16.h>

template<class T> __global__ void sum(const T* x, size_t n, float* total) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, float(x[i]));
}
