// Reductions over a warp and a block. Every thread must call them, and every thread gets the result.
#pragma once

constexpr unsigned WARP = 32;

// Stands for minus infinity, whose difference from itself would be NaN.
constexpr float LOWEST = -3e38f;

struct Sum {
    static constexpr float IDENTITY = 0;
    __device__ static float of(float a, float b) { return a + b; }
};

struct Max {
    static constexpr float IDENTITY = LOWEST;
    __device__ static float of(float a, float b) { return fmaxf(a, b); }
};

template <class Operation>
__device__ float warp_reduce(float value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value = Operation::of(value, __shfl_xor_sync(0xffffffff, value, distance));
    }
    return value;
}

// The block is made of whole warps. A kernel may call this once for each operation.
template <class Operation>
__device__ float block_reduce(float value) {
    __shared__ float of_warp[WARP];
    unsigned lane = threadIdx.x % WARP;
    value = warp_reduce<Operation>(value);
    if (lane == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_reduce<Operation>(lane < blockDim.x / WARP ? of_warp[lane] : Operation::IDENTITY);
}
