// Causal grouped-query attention over a key-value cache.
//
// A token's row of `qkv` is its query heads, its key heads and its value heads. A position's row of
// `cache` is its key heads and its value heads. The first token's position is read from memory, so
// one captured launch serves every position.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "reduce.cuh"

// The numbers of heads on this rank, and of elements in each.
struct Heads {
    unsigned query;
    unsigned key_value;
    unsigned width;
};

// `Config` refuses wider heads.
constexpr unsigned MAX_HEAD_WIDTH = 256;
constexpr unsigned ATTEND_WARPS = 8;

// Writes the rotated queries, and puts the rotated keys and the values in the cache.
// The grid is (heads of all three kinds, tokens), and a thread does elements i and i + width / 2.
template <class T>
__global__ void rotate_and_store(const unsigned* first_position, const float* frequencies, const float* qkv,
                                 T* queries, T* cache, Heads heads) {
    unsigned head = blockIdx.x, half = heads.width / 2;
    size_t position = *first_position + blockIdx.y;
    const float* pair = qkv + (size_t(blockIdx.y) * gridDim.x + head) * heads.width + threadIdx.x;
    float sine = 0, cosine = 1;
    if (head < heads.query + heads.key_value) {
        // The angle is rounded to a float, as in transformers. Whole turns are taken off in double.
        double turns = double(float(position) * frequencies[threadIdx.x]) * 0.15915494309189535;
        sincospif(float(2 * (turns - rint(turns))), &sine, &cosine);
    }
    T* out = head < heads.query ? queries + (size_t(blockIdx.y) * heads.query + head) * heads.width
                                : cache + (position * 2 * heads.key_value + head - heads.query) * heads.width;
    float low = pair[0], high = pair[half];
    out[threadIdx.x] = T(low * cosine - high * sine);
    out[threadIdx.x + half] = T(high * cosine + low * sine);
}

// Turns each row of query-key products into weights, which are 0 for later positions than its token's.
// The grid is (heads, tokens), and rows are `pitch` apart.
template <class T>
__global__ void causal_softmax(const float* products, T* weights, unsigned first_position, unsigned pitch,
                               float scale) {
    size_t row = (size_t(blockIdx.x) * gridDim.y + blockIdx.y) * pitch;
    unsigned last_position = first_position + blockIdx.y;
    float own_peak = LOWEST, own_total = 0;
#pragma unroll 1
    for (unsigned position = threadIdx.x; position <= last_position; position += blockDim.x) {
        float score = products[row + position] * scale;
        float new_peak = fmaxf(own_peak, score);
        own_total = own_total * expf(own_peak - new_peak) + expf(score - new_peak);
        own_peak = new_peak;
    }
    float peak = block_reduce<Max>(own_peak);
    float share = 1 / block_reduce<Sum>(own_total * expf(own_peak - peak));
#pragma unroll 1
    for (unsigned position = threadIdx.x; position < pitch; position += blockDim.x) {
        float weight = position <= last_position ? expf(products[row + position] * scale - peak) * share : 0.0f;
        weights[row + position] = T(weight);
    }
}

// A single token's attention. A block does one query head and a share of the positions, so the grid is
// (query heads, shares). It has ATTEND_WARPS warps, each of which takes one position at a time.
//
// A block writes width + 2 floats of `partial`: the sum of the values weighted by exp(score - peak),
// the peak, and the sum of the weights.
template <class T>
__global__ void __launch_bounds__(ATTEND_WARPS * WARP)
    attend(const unsigned* token_position, const T* queries, const T* cache, float* partial, Heads heads) {
    constexpr unsigned PER_LANE = MAX_HEAD_WIDTH / WARP;
    unsigned head = blockIdx.x, warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    unsigned last_position = *token_position;
    unsigned key_head = head / (heads.query / heads.key_value);
    size_t to_values = size_t(heads.key_value) * heads.width;

    float query[PER_LANE], sum[PER_LANE] = {}, peak = LOWEST, total = 0;
    for (unsigned i = 0; i < PER_LANE; i++) {
        query[i] = i * WARP + lane < heads.width ? float(queries[head * heads.width + i * WARP + lane]) : 0.0f;
    }
    float scale = rsqrtf(float(heads.width));
#pragma unroll 1
    for (unsigned position = blockIdx.y * ATTEND_WARPS + warp; position <= last_position;
         position += gridDim.y * ATTEND_WARPS) {
        const T* row = cache + 2 * to_values * position + key_head * heads.width + lane;
        // All loads come before the first use, so that they overlap.
        T key[PER_LANE] = {}, value[PER_LANE] = {};
        for (unsigned i = 0; i < PER_LANE; i++) {
            if (i * WARP + lane < heads.width) {
                key[i] = row[i * WARP];
                value[i] = row[to_values + i * WARP];
            }
        }
        float product = 0;
        for (unsigned i = 0; i < PER_LANE; i++) product += query[i] * float(key[i]);
        float score = warp_reduce<Sum>(product) * scale;
        float new_peak = fmaxf(peak, score);
        float decay = expf(peak - new_peak), weight = expf(score - new_peak);
        for (unsigned i = 0; i < PER_LANE; i++) sum[i] = sum[i] * decay + weight * float(value[i]);
        total = total * decay + weight;
        peak = new_peak;
    }

    __shared__ float sums[ATTEND_WARPS][MAX_HEAD_WIDTH], peaks[ATTEND_WARPS], totals[ATTEND_WARPS];
    for (unsigned i = 0; i < PER_LANE; i++) sums[warp][i * WARP + lane] = sum[i];
    if (lane == 0) {
        peaks[warp] = peak;
        totals[warp] = total;
    }
    __syncthreads();

    static_assert(ATTEND_WARPS * WARP == MAX_HEAD_WIDTH, "a thread merges one element");
    for (unsigned other = 0; other < ATTEND_WARPS; other++) peak = fmaxf(peak, peaks[other]);
    float merged = 0;
    total = 0;
#pragma unroll 1
    for (unsigned other = 0; other < ATTEND_WARPS; other++) {
        float decay = expf(peaks[other] - peak);
        merged += sums[other][threadIdx.x] * decay;
        total += totals[other] * decay;
    }
    float* out = partial + (size_t(head) * gridDim.y + blockIdx.y) * (heads.width + 2);
    if (threadIdx.x < heads.width) out[threadIdx.x] = merged;
    if (threadIdx.x == 0) {
        out[heads.width] = peak;
        out[heads.width + 1] = total;
    }
}

// Merges the shares that `attend` wrote. A block does one head, and a thread one element.
template <class T>
__global__ void merge_shares(const float* partial, T* attended, unsigned shares) {
    unsigned width = blockDim.x;
    const float* share = partial + size_t(blockIdx.x) * shares * (width + 2);
    float peak = LOWEST, sum = 0, total = 0;
#pragma unroll 4
    for (unsigned index = 0; index < shares; index++, share += width + 2) {
        float new_peak = fmaxf(peak, share[width]);
        float decay = expf(peak - new_peak), weight = expf(share[width] - new_peak);
        sum = sum * decay + weight * share[threadIdx.x];
        total = total * decay + weight * share[width + 1];
        peak = new_peak;
    }
    attended[size_t(blockIdx.x) * width + threadIdx.x] = T(sum / total);
}
