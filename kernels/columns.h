// Products with the columns of a multi-vector, eight columns at a time.

enum { AV_COLUMNS = 8 };

template <class T> AV_INLINE T av_combine(const T* columns, u64 stride, u32 count, const T* weights, u64 i) {
    T sum = 0;
#pragma unroll 1
    for (u32 first = 0; first < count; first += AV_COLUMNS) {
        T entry[AV_COLUMNS];
#pragma unroll
        for (u32 k = 0; k < AV_COLUMNS; ++k) entry[k] = first + k < count ? columns[(first + k) * stride + i] : (T)0;
#pragma unroll
        for (u32 k = 0; k < AV_COLUMNS; ++k) {
            if (first + k < count) sum = av_fma(entry[k], weights[first + k], sum);
        }
    }
    return sum;
}

struct AvColumnSums {
    double sum[AV_COLUMNS];
    AV_INLINE void merge(const AvColumnSums& other) {
#pragma unroll
        for (int k = 0; k < AV_COLUMNS; ++k) sum[k] += other.sum[k];
    }
};

// Leaves this block's share of each column's dot product with x.
template <class T> AV_INLINE void av_project(const T* columns, u64 stride, u32 count, const T* x, u64 n, u64* partials) {
#pragma unroll 1
    for (u32 first = 0; first < count; first += AV_COLUMNS) {
        AvColumnSums sums = {};
#pragma unroll 2
        for (u64 i = (u64)blockIdx.x * AV_BLOCK + threadIdx.x; i < n; i += (u64)gridDim.x * AV_BLOCK) {
            const T factor = x[i];
            T entry[AV_COLUMNS];
#pragma unroll
            for (u32 k = 0; k < AV_COLUMNS; ++k) entry[k] = first + k < count ? columns[(first + k) * stride + i] : (T)0;
#pragma unroll
            for (u32 k = 0; k < AV_COLUMNS; ++k) sums.sum[k] = fma((double)entry[k], (double)factor, sums.sum[k]);
        }
        av_merge_block(sums);
        if (threadIdx.x == 0) {
#pragma unroll
            for (u32 k = 0; k < AV_COLUMNS; ++k) ((double*)partials)[(first + k) * gridDim.x + blockIdx.x] = sums.sum[k];
        }
    }
}

// Adds up the blocks' shares, in one block. Eight lanes take each column.
template <class T> AV_INLINE void av_finish_projection(u32 count, const u64* partials, T* out) {
    for (u32 first = 0; first < count; first += AV_BLOCK / 8) {
        const u32 column = first + threadIdx.x / 8;
        AvPlain total = {0};
        if (column < count) {
#pragma unroll 16
            for (u32 block = threadIdx.x % 8; block < gridDim.x; block += 8) {
                total.add(((const double*)partials)[column * gridDim.x + block]);
            }
        }
        av_merge_lanes<8>(total);
        if (column < count && threadIdx.x % 8 == 0) out[column] = (T)total.sum;
    }
}
