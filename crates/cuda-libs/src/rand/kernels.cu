// Philox4x32-10 and the distributions over it. fill.rs launches these, and
// tests/suite/shipped_ptx.rs compiles this file.
//
// One run of Philox turns a counter of four words into a *block* of four random ones. Block `n` of a
// seed's sequence has the counter (n >> 16, n >> 48, n & 0xffff, 0), which is cuRAND's order. The bits
// that this leaves unused tell apart a graph's replays, and the draws of one Poisson count.

typedef unsigned int u32;
typedef unsigned long long u64;

// `a` and `b` are the mean and the standard deviation. For Poisson, `a` is lambda.
struct Fill { u64 len, seed, offset; double a, b; };

template <typename T> struct alignas(16) Block { T values[16 / sizeof(T)]; };

// `draw` has 18 bits, and `replay` 48.
__device__ Block<u32> philox(u64 seed, u64 block, u32 draw, u64 replay) {
    u32 c0 = block >> 16, c1 = u32(block >> 48) | draw << 14;
    u32 c2 = u32(block & 0xffff) | u32(replay >> 32) << 16, c3 = replay;
    u32 k0 = seed, k1 = seed >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++) {
        u64 first = u64(c0) * 0xD2511F53u, second = u64(c2) * 0xCD9E8D57u;
        c0 = u32(second >> 32) ^ c1 ^ k0;
        c1 = second;
        c2 = u32(first >> 32) ^ c3 ^ k1;
        c3 = first;
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return {{c0, c1, c2, c3}};
}

__device__ void uniform(Block<u32> words, Block<u32>& out) { out = words; }

// Half a step is added, so that no result is 0. The largest ones round to 1.
__device__ void uniform(Block<u32> words, Block<float>& out) {
    for (int i = 0; i < 4; i++) out.values[i] = fmaf(float(words.values[i]), 0x1p-32f, 0x1p-33f);
}

__device__ void uniform(Block<u32> words, Block<double>& out) {
    for (int i = 0; i < 2; i++) {
        u64 bits = words.values[2 * i] ^ u64(words.values[2 * i + 1]) << 21;
        out.values[i] = fma(double(bits), 0x1p-53, 0x1p-54);
    }
}

__device__ void turn(float half_turns, float* sine, float* cosine) { sincospif(half_turns, sine, cosine); }
__device__ void turn(double half_turns, double* sine, double* cosine) { sincospi(half_turns, sine, cosine); }

enum Shape { UNIFORM, NORMAL, LOG_NORMAL };

__device__ u64 thread_index() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Each thread makes one block. The output may start and end within one.
template <typename T, Shape shape> __device__ void fill(T* out, const u64* replays, Fill f) {
    constexpr int COUNT = 16 / sizeof(T);
    u64 skipped = f.offset % 4 * COUNT / 4, first = thread_index() * COUNT;
    if (first >= f.len + skipped) return;
    Block<T> block;
    uniform(philox(f.seed, f.offset / 4 + thread_index(), 0, replays ? *replays : 0), block);
    if constexpr (shape != UNIFORM) {
        // The Box-Muller transform.
        for (int i = 0; i < COUNT; i += 2) {
            T radius = sqrt(T(-2) * log(block.values[i])), parts[2];
            turn(T(2) * block.values[i + 1], &parts[0], &parts[1]);
            for (int j = 0; j < 2; j++) {
                T normal = fma(radius * parts[j], T(f.b), T(f.a));
                block.values[i + j] = shape == LOG_NORMAL ? exp(normal) : normal;
            }
        }
    }
    // For the elements that are skipped, this wraps around to past the length.
    u64 index = first - skipped;
    if (index < f.len && index + COUNT <= f.len && u64(out + index) % 16 == 0) {
        *(Block<T>*)(out + index) = block;
        return;
    }
    for (int i = 0; i < COUNT; i++) {
        if (index + i < f.len) out[index + i] = block.values[i];
    }
}

#define FILL(name, T, shape) \
    extern "C" __global__ void name(T* out, const u64* replays, Fill f) { fill<T, shape>(out, replays, f); }

FILL(rand_bits, u32, UNIFORM)
FILL(rand_uniform_f32, float, UNIFORM)
FILL(rand_uniform_f64, double, UNIFORM)
FILL(rand_normal_f32, float, NORMAL)
FILL(rand_normal_f64, double, NORMAL)
FILL(rand_log_normal_f32, float, LOG_NORMAL)
FILL(rand_log_normal_f64, double, LOG_NORMAL)

// Below this mean, counts come from the inverse of the distribution. From it on, they come from
// Hoermann's transformed rejection with a squeeze (PTRS), which is exact there.
constexpr double LEAST_LAMBDA_FOR_REJECTION = 10;

// Each thread makes one count, from blocks that belong to its word alone.
extern "C" __global__ void rand_poisson(u32* out, const u64* replays, Fill f) {
    if (thread_index() >= f.len) return;
    u64 word = f.offset + thread_index(), replay = replays ? *replays : 0;
    double lambda = f.a, count = 0;
    Block<double> draw;
    if (lambda < LEAST_LAMBDA_FOR_REJECTION) {
        uniform(philox(f.seed, word / 4, 4 + word % 4, replay), draw);
        // Rounding can keep the sum below the draw, so the search ends where the terms stop counting.
        double term = exp(-lambda), sum = term;
        while (sum < draw.values[0] && term > 0x1p-54) {
            term *= lambda / ++count;
            sum += term;
        }
    } else {
        double b = 0.931 + 2.53 * sqrt(lambda), a = 0.02483 * b - 0.059;
        for (u32 attempt = 1;; attempt++) {
            uniform(philox(f.seed, word / 4, 4 * attempt + word % 4, replay), draw);
            double u = draw.values[0] - 0.5, v = draw.values[1], margin = 0.5 - fabs(u);
            count = floor((2 * a / margin + b) * u + lambda + 0.43);
            if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) break;
            if (count < 0 || (margin < 0.013 && v > margin)) continue;
            double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
            if (log(height) <= count * log(lambda) - lambda - lgamma(count + 1)) break;
        }
    }
    out[thread_index()] = count;
}

extern "C" __global__ void rand_count_replay(u64* replays) { ++*replays; }
