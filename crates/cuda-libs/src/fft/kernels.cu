// The passes around cuFFT. passes.rs launches them, and tests/suite/shipped_ptx.rs compiles this file.

typedef unsigned long long u64;

enum Role : u64 { BATCH, TRANSFORMED, HALVED };

// Strides count elements. `reciprocal` is (2^64 - 1) / size.
struct Axis { u64 size, reciprocal, from, to; Role role; };

// The axes are innermost first. `nyquist` is an index along the halved axis, or 0 if it has none.
struct Walk { u64 count, rank, is_complex, is_aligned, nyquist; Axis axes[8]; };

template <class T, int N> struct alignas(N * sizeof(T)) Pack { T part[N]; };

// Takes the index along one axis off a flat index, without a division.
__device__ u64 take_index(u64& rest, const Axis& axis) {
    u64 quotient = __umul64hi(rest, axis.reciprocal);
    u64 index = rest - quotient * axis.size;
    bool is_short = index >= axis.size;
    rest = quotient + is_short;
    return is_short ? index - axis.size : index;
}

template <class T> __device__ Pack<T, 2> load(const T* array, u64 at, bool is_aligned) {
    if (is_aligned) return ((const Pack<T, 2>*)array)[at];
    return {array[2 * at], array[2 * at + 1]};
}

template <class T> __device__ void store(T* array, u64 at, bool is_aligned, T re, T im) {
    if (is_aligned) {
        ((Pack<T, 2>*)array)[at] = {re, im};
    } else {
        array[2 * at] = re;
        array[2 * at + 1] = im;
    }
}

// Copies and scales a strided array, which may be its own destination.
//
// With a halved axis, it also makes the array the spectrum of a real signal. In the planes of the
// zero and Nyquist frequencies, each element and its mirror image become their conjugate mean. One
// thread does both, so that this works in place.
template <class T> __device__ void copy(const T* source, T* destination, T factor, const Walk& walk) {
    u64 flat = blockIdx.x * (u64)blockDim.x + threadIdx.x;
    if (flat >= walk.count) return;
    u64 rest = flat, from = 0, to = 0;
    bool has_mirror = false;
#pragma unroll 1
    for (unsigned at = 0; at < (unsigned)walk.rank; at++) {
        const Axis& axis = walk.axes[at];
        u64 index = take_index(rest, axis);
        from += index * axis.from;
        to += index * axis.to;
        if (axis.role == HALVED) has_mirror = index == 0 || index == walk.nyquist;
    }
    if (!walk.is_complex) {
        destination[to] = source[from] * factor;
        return;
    }
    if (!has_mirror) {
        Pack<T, 2> value = load(source, from, walk.is_aligned);
        store(destination, to, walk.is_aligned, value.part[0] * factor, value.part[1] * factor);
        return;
    }
    u64 mirror_from = 0, mirror_to = 0;
#pragma unroll 1
    for (unsigned at = 0; at < (unsigned)walk.rank; at++) {
        const Axis& axis = walk.axes[at];
        u64 index = take_index(flat, axis);
        if (axis.role == TRANSFORMED && index != 0) index = axis.size - index;
        mirror_from += index * axis.from;
        mirror_to += index * axis.to;
    }
    if (to > mirror_to) return;
    Pack<T, 2> own = load(source, from, false), mirror = load(source, mirror_from, false);
    T half = factor / 2;
    T re = own.part[0] * half + mirror.part[0] * half;
    T im = to == mirror_to ? 0 : own.part[1] * half - mirror.part[1] * half;
    store(destination, mirror_to, false, re, -im);
    store(destination, to, false, re, im);
}

// As `copy` with no halved axis, for `count` contiguous numbers on 16 bytes. Each thread takes 16 bytes.
template <class T> __device__ void scale(const T* source, T* destination, u64 count, T factor) {
    constexpr int EACH = 16 / sizeof(T);
    u64 first = (blockIdx.x * (u64)blockDim.x + threadIdx.x) * EACH;
    if (first + EACH <= count) {
        Pack<T, EACH> pack = *(const Pack<T, EACH>*)(source + first);
        for (int at = 0; at < EACH; at++) pack.part[at] *= factor;
        *(Pack<T, EACH>*)(destination + first) = pack;
        return;
    }
#pragma unroll 1
    for (u64 at = first; at < count; at++) destination[at] = source[at] * factor;
}

extern "C" __global__ void fft_copy_f32(const float* source, float* destination, double factor, const Walk walk) {
    copy(source, destination, (float)factor, walk);
}

extern "C" __global__ void fft_copy_f64(const double* source, double* destination, double factor, const Walk walk) {
    copy(source, destination, factor, walk);
}

extern "C" __global__ void fft_scale_f32(const float* source, float* destination, double factor, u64 count) {
    scale(source, destination, count, (float)factor);
}

extern "C" __global__ void fft_scale_f64(const double* source, double* destination, double factor, u64 count) {
    scale(source, destination, count, factor);
}
