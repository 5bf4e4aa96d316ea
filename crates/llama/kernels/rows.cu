// The kernels that treat each token's row by itself.
//
// T is the type of the weights, and so of what goes into a matrix product. What comes out of one is
// float, as is the residual stream. Loops are not unrolled, which keeps the committed PTX short.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "reduce.cuh"

// Copies each token's row of `table`. The grid is (columns, tokens).
template <class T>
__global__ void embed(const unsigned* tokens, const T* table, float* residual, unsigned width) {
    unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= width) return;
    residual[size_t(blockIdx.y) * width + column] = float(table[size_t(tokens[blockIdx.y]) * width + column]);
}

// Adds `update` to `residual`, and writes the sum's RMS normalization. A block does one token.
template <class T>
__global__ void add_and_normalize(const float* __restrict__ update, const T* __restrict__ weight,
                                  float* __restrict__ residual, T* __restrict__ normalized, unsigned width,
                                  float epsilon) {
    size_t row = size_t(blockIdx.x) * width;
    float squares = 0;
#pragma unroll 1
    for (unsigned column = threadIdx.x; column < width; column += blockDim.x) {
        float sum = residual[row + column] + update[row + column];
        residual[row + column] = sum;
        squares += sum * sum;
    }
    float scale = rsqrtf(block_reduce<Sum>(squares) / width + epsilon);
#pragma unroll 1
    for (unsigned column = threadIdx.x; column < width; column += blockDim.x) {
        normalized[row + column] = T(residual[row + column] * scale * float(weight[column]));
    }
}

// SiLU(gate) * up, where a row of `gate_up` is `width` of each. The grid is (columns, tokens).
template <class T>
__global__ void swiglu(const float* gate_up, T* activated, unsigned width) {
    unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= width) return;
    size_t row = size_t(blockIdx.y) * width;
    float gate = gate_up[2 * row + column];
    float up = gate_up[2 * row + width + column];
    activated[row + column] = T(gate / (1 + expf(-gate)) * up);
}

// The index of the first greatest logit, or 0xffffffff if any is not finite. The grid is one block.
__global__ void argmax(const float* logits, unsigned* token, unsigned count) {
    __shared__ unsigned long long best_of_block;
    if (threadIdx.x == 0) best_of_block = 0;
    __syncthreads();

    // A key's high half orders as the logit does, and its low half prefers the lower index.
    unsigned long long best = 0;
    bool is_broken = false;
#pragma unroll 8
    for (unsigned index = threadIdx.x; index < count; index += blockDim.x) {
        float logit = logits[index];
        unsigned bits = __float_as_uint(logit);
        unsigned long long order = bits >> 31 ? ~bits : bits | 0x80000000;
        best = max(best, order << 32 | ~index);
        is_broken |= !isfinite(logit);
    }
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        best = max(best, __shfl_xor_sync(0xffffffff, best, distance));
    }
    if (threadIdx.x % WARP == 0) atomicMax(&best_of_block, best);
    is_broken = __syncthreads_or(is_broken);
    if (threadIdx.x == 0) *token = is_broken ? 0xffffffff : ~unsigned(best_of_block);
}
