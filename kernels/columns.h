// Products with the columns of a multi-vector.

enum { AV_COLUMNS = 8 };

template <class T> AV_INLINE T av_combine(const T* columns, u64 stride, u32 count, const T* weights, u64 i) {
    T sum = 0;
#pragma unroll 1
    for (u32 first = 0; first < count; first += AV_COLUMNS) {
        T entry[AV_COLUMNS];
#pragma unroll
        for (u32 k = 0; k < AV_COLUMNS; ++k) entry[k] = first + k < count ? av_last_use(columns + (first + k) * stride + i) : (T)0;
#pragma unroll
        for (u32 k = 0; k < AV_COLUMNS; ++k) {
            if (first + k < count) sum = av_fma(entry[k], weights[first + k], sum);
        }
    }
    return sum;
}

// A projection gives each block a few columns and a share of the rows. The blocks of one share run side by
// side, so x comes from memory once.
enum { AV_PROJECTED = 4 };

// A complex column has a sum for each of its two parts.
template <int PARTS> struct AvColumnSums {
    double sum[AV_PROJECTED * PARTS];
    template <class T> AV_INLINE void add(u32 k, T entry, T factor) {
        if constexpr (PARTS == 1) {
            sum[k] = fma((double)entry, (double)factor, sum[k]);
        } else {
            const auto total = av_fma(av_widen(av_conj(entry)), av_widen(factor), {sum[2 * k], sum[2 * k + 1]});
            sum[2 * k] = total.re, sum[2 * k + 1] = total.im;
        }
    }
    AV_INLINE void merge(const AvColumnSums& other) {
#pragma unroll
        for (int k = 0; k < AV_PROJECTED * PARTS; ++k) sum[k] += other.sum[k];
    }
};

AV_INLINE u32 av_column_groups(u32 count) { return (count + AV_PROJECTED - 1) / AV_PROJECTED; }

AV_INLINE u32 av_row_shares(u32 count) {
    const u32 groups = av_column_groups(count);
    return groups > 0 && gridDim.x > groups ? gridDim.x / groups : 1;
}

// Leaves each share of each column's dot product with x. The rows go from last to first: the pass before
// has left the last in the cache, and the pass after will want the first.
template <int PARTS, class T>
AV_INLINE void av_project(const T* columns, u64 stride, u32 count, const T* x, u64 n, u64* partials) {
    constexpr u32 ROWS = 4 / PARTS;
    constexpr u32 TILE = AV_BLOCK * ROWS;
    const u32 groups = av_column_groups(count), shares = av_row_shares(count);
    const u64 tiles = (n + TILE - 1) / TILE;
#pragma unroll 1
    for (u32 job = blockIdx.x; job < groups * shares; job += gridDim.x) {
        const u32 first = job % groups * AV_PROJECTED, share = job / groups;
        AvColumnSums<PARTS> sums = {};
#pragma unroll 1
        for (u64 tile = share; tile < tiles; tile += shares) {
            const u64 i = (tiles - 1 - tile) * TILE + threadIdx.x;
            T factor[ROWS], entry[ROWS][AV_PROJECTED];
#pragma unroll
            for (u32 u = 0; u < ROWS; ++u) {
                const bool inside = i + u * AV_BLOCK < n;
                factor[u] = inside ? (x + i)[u * AV_BLOCK] : (T)0;
#pragma unroll
                for (u32 k = 0; k < AV_PROJECTED; ++k) {
                    entry[u][k] = inside && first + k < count ? (columns + (first + k) * stride + i)[u * AV_BLOCK] : (T)0;
                }
            }
#pragma unroll
            for (u32 u = 0; u < ROWS; ++u) {
#pragma unroll
                for (u32 k = 0; k < AV_PROJECTED; ++k) sums.add(k, entry[u][k], factor[u]);
            }
        }
        av_merge_block(sums);
        if (threadIdx.x == 0) {
#pragma unroll
            for (u32 k = 0; k < AV_PROJECTED * PARTS; ++k) ((double*)partials)[(first * PARTS + k) * shares + share] = sums.sum[k];
        }
    }
}

// How many shares a lane loads at once.
enum { AV_SHARES = 17 };

// Adds up the shares, in one block. Eight lanes take each part of each column.
template <class T> AV_INLINE void av_finish_projection(u32 columns, u32 parts, const u64* partials, T* out) {
    const u32 shares = av_row_shares(columns), count = columns * parts;
    for (u32 first = 0; first < count; first += AV_BLOCK / 8) {
        const u32 column = first + threadIdx.x / 8;
        AvPlain total = {0};
        if (column < count) {
            const double* own = (const double*)partials + column * shares;
            // A plain loop would wait for each load in turn, however it is unrolled.
#pragma unroll 1
            for (u32 share = threadIdx.x % 8; share < shares; share += 8 * AV_SHARES) {
                double term[AV_SHARES];
#pragma unroll
                for (u32 k = 0; k < AV_SHARES; ++k) term[k] = share + 8 * k < shares ? own[share + 8 * k] : 0.0;
#pragma unroll
                for (u32 k = 0; k < AV_SHARES; ++k) total.add(term[k]);
            }
        }
        av_merge_lanes<8>(total);
        if (column < count && threadIdx.x % 8 == 0) out[column] = (T)total.sum;
    }
}
