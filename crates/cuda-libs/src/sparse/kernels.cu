// What cuSPARSE lacks, or has only for some layouts and index types. kernels.rs launches these, and
// tests/suite/shipped_ptx.rs compiles this file. Types are chosen at run time, to keep the PTX small.

typedef unsigned long long u64;

// `rows` holds an offset for each row and one more in CSR, and a row for each entry in COO.
struct Pattern { u64 rows, columns, row_count, column_count, entries, is_csr, is_wide; };

// Strides count elements. An element has one or two `parts`, which are floats or doubles.
struct Dense { u64 address, rows, columns, row_stride, column_stride; };
struct Type { u64 parts, is_double; };

// How many of a dense matrix's elements one warp searches for those that are not zero.
constexpr u64 STRETCH = 2048;

__device__ u64 thread_index() { return blockIdx.x * (u64)blockDim.x + threadIdx.x; }

// A negative index becomes one that is out of every range.
__device__ u64 load_index(u64 array, u64 at, bool is_wide) {
    return is_wide ? ((const long long*)array)[at] : ((const int*)array)[at];
}

__device__ void store_index(void* array, u64 at, bool is_wide, u64 index) {
    if (is_wide) ((long long*)array)[at] = index;
    else ((int*)array)[at] = index;
}

// The first place in [low, high) whose index is at least `wanted`, or `high`. It stays within that
// range whatever the array holds.
__device__ u64 search(u64 array, bool is_wide, u64 low, u64 high, u64 wanted) {
    while (low < high) {
        u64 middle = low + (high - low) / 2;
        if (load_index(array, middle, is_wide) < wanted) low = middle + 1;
        else high = middle;
    }
    return low;
}

__device__ u64 row_of(const Pattern& a, u64 entry) {
    if (!a.is_csr) return load_index(a.rows, entry, a.is_wide);
    return search(a.rows, a.is_wide, 1, a.row_count, entry + 1) - 1;
}

__device__ double2 load_value(u64 array, u64 at, Type type) {
    at *= type.parts;
    const double* doubles = (const double*)array + at;
    const float* floats = (const float*)array + at;
    double re = type.is_double ? doubles[0] : floats[0];
    return {re, type.parts == 1 ? 0.0 : type.is_double ? doubles[1] : floats[1]};
}

__device__ void store_value(u64 array, u64 at, Type type, double2 value) {
    at *= type.parts;
    if (type.is_double) {
        ((double*)array)[at] = value.x;
        if (type.parts == 2) ((double*)array)[at + 1] = value.y;
    } else {
        ((float*)array)[at] = value.x;
        if (type.parts == 2) ((float*)array)[at + 1] = value.y;
    }
}

__device__ bool is_zero(double2 value) { return value.x == 0 && value.y == 0; }

__device__ u64 place(const Dense& dense, u64 row, u64 column) {
    return row * dense.row_stride + column * dense.column_stride;
}

// Sets a flag unless all indices are in range, and the entries are in order with none twice. It has a
// thread for each entry, and in CSR for each offset.
extern "C" __global__ void sparse_check(Pattern a, unsigned* is_irregular) {
    u64 at = thread_index();
    bool is_good = true;
    if (a.is_csr && at <= a.row_count) {
        u64 offset = load_index(a.rows, at, a.is_wide);
        is_good &= at == 0 ? offset == 0 : offset >= load_index(a.rows, at - 1, a.is_wide);
        is_good &= at < a.row_count || offset == a.entries;
    }
    if (at < a.entries) {
        u64 column = load_index(a.columns, at, a.is_wide);
        is_good &= column < a.column_count && (a.is_csr || row_of(a, at) < a.row_count);
        bool steps_right = at == 0 || column > load_index(a.columns, at - 1, a.is_wide);
        if (at > 0 && !(a.is_csr && steps_right)) {
            u64 row = row_of(a, at), previous = row_of(a, at - 1);
            is_good &= row > previous || (row == previous && steps_right);
        }
    }
    if (!is_good) *is_irregular = 1;
}

// CSR's offsets to COO's rows.
extern "C" __global__ void sparse_expand_rows(Pattern a, void* rows) {
    u64 entry = thread_index();
    if (entry < a.entries) store_index(rows, entry, a.is_wide, row_of(a, entry));
}

// COO's rows to CSR's offsets.
extern "C" __global__ void sparse_compress_rows(Pattern a, void* offsets) {
    u64 row = thread_index();
    if (row <= a.row_count) store_index(offsets, row, a.is_wide, search(a.rows, a.is_wide, 0, a.entries, row));
}

extern "C" __global__ void sparse_convert_indices(u64 from, u64 from_is_wide, void* to, u64 to_is_wide, u64 count) {
    u64 at = thread_index();
    if (at < count) store_index(to, at, to_is_wide, load_index(from, at, from_is_wide));
}

// Lowers `first` to twice the first row of a CSR matrix with no diagonal entry, or to one more for a zero.
extern "C" __global__ void sparse_check_diagonal(Pattern a, u64 values, Type type, u64* first) {
    u64 row = thread_index();
    if (row >= a.row_count) return;
    u64 end = load_index(a.rows, row + 1, a.is_wide);
    u64 entry = search(a.columns, a.is_wide, load_index(a.rows, row, a.is_wide), end, row);
    bool is_stored = entry < end && load_index(a.columns, entry, a.is_wide) == row;
    if (!is_stored || is_zero(load_value(values, entry, type))) atomicMin(first, 2 * row + is_stored);
}

// A factor of zero clears the matrix, whatever it holds.
extern "C" __global__ void sparse_scale_dense(Dense dense, Type type, double re, double im) {
    u64 flat = thread_index();
    if (flat >= dense.rows * dense.columns) return;
    u64 at = place(dense, flat / dense.columns, flat % dense.columns);
    double2 old = re == 0 && im == 0 ? double2{0, 0} : load_value(dense.address, at, type);
    store_value(dense.address, at, type, {old.x * re - old.y * im, old.x * im + old.y * re});
}

extern "C" __global__ void sparse_scatter(Pattern a, u64 values, Type type, Dense dense) {
    u64 entry = thread_index();
    if (entry >= a.entries) return;
    u64 at = place(dense, row_of(a, entry), load_index(a.columns, entry, a.is_wide));
    store_value(dense.address, at, type, load_value(values, entry, type));
}

// Each warp goes through one stretch of a dense matrix, in row-major order. With no `values`, it
// writes how many elements are not zero to `bounds`. Otherwise it writes them as COO entries, from its
// own bound to the next and never past that.
extern "C" __global__ void sparse_gather(Dense dense, Type type, u64* bounds, void* rows, void* columns, u64 is_wide, u64 values) {
    u64 stretch = thread_index() / 32, count = dense.rows * dense.columns;
    unsigned lane = threadIdx.x % 32;
    if (stretch * STRETCH >= count) return;
    u64 next = values ? bounds[stretch] : 0, end = values ? bounds[stretch + 1] : 0;
#pragma unroll 1
    for (u64 step = 0; step < STRETCH; step += 32) {
        u64 flat = stretch * STRETCH + step + lane, row = flat / dense.columns, column = flat % dense.columns;
        double2 value = flat < count ? load_value(dense.address, place(dense, row, column), type) : double2{0, 0};
        unsigned found = __ballot_sync(~0u, !is_zero(value));
        u64 entry = next + __popc(found & ((1u << lane) - 1));
        if (!is_zero(value) && entry < end) {
            store_index(rows, entry, is_wide, row);
            store_index(columns, entry, is_wide, column);
            store_value(values, entry, type, value);
        }
        next += __popc(found);
    }
    if (!values && lane == 0) bounds[stretch] = next;
}
