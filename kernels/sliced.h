// One row of a sparse product, in the format of src/ir/sliced.rs.

struct alignas(16) AvSlice {
    u32 bands_and_kind, headers, values_low, values_high;
};

struct alignas(8) AvBand {
    u32 base, mask;
};

// The loops take AV_BANDS bands at a time and load them all before the first multiply, because a
// product is bound by how many loads are in flight. A missing entry becomes -0 * 0, which changes no sum.

template <class T> AV_INLINE T av_diagonal_row(const AvBand* headers, u32 bands, const T* values, const T* x, u32 lane) {
    const u32* offsets = (const u32*)(headers + bands);
    T sum = 0;
#pragma unroll 1
    for (u32 first = 0; first < bands; first += AV_BANDS, headers += AV_BANDS, offsets += AV_BANDS) {
        T a[AV_BANDS], b[AV_BANDS];
#pragma unroll
        for (u32 k = 0; k < AV_BANDS; ++k) {
            const AvBand band = first + k < bands ? headers[k] : AvBand{0, 0};
            const bool present = band.mask >> lane & 1;
            const u32 offset = first + k < bands ? offsets[k] : 0;
            // A plain load, since a symmetric matrix comes back for the same values.
            a[k] = present ? values[offset + lane] : -(T)0;
            b[k] = present ? x[band.base + lane] : (T)0;
        }
#pragma unroll
        for (u32 k = 0; k < AV_BANDS; ++k) sum = av_fma(a[k], b[k], sum);
    }
    return sum;
}

template <class Index, class T>
AV_INLINE T av_packed_row(const AvBand* headers, u32 bands, const T* values, const T* x, u32 lane) {
    const Index* indices = (const Index*)(headers + bands);
    const u32 lanes_below = (1u << lane) - 1;
    T sum = 0;
#pragma unroll 1
    for (u32 first = 0; first < bands; first += AV_BANDS, headers += AV_BANDS) {
        T a[AV_BANDS], b[AV_BANDS];
        u32 passed = 0;
#pragma unroll
        for (u32 k = 0; k < AV_BANDS; ++k) {
            const AvBand band = first + k < bands ? headers[k] : AvBand{0, 0};
            const bool present = band.mask >> lane & 1;
            const u32 entry = passed + __popc(band.mask & lanes_below);
            passed += __popc(band.mask);
            const u32 column = band.base + (present ? av_stream(indices + entry) : (Index)0);
            a[k] = present ? av_stream(values + entry) : -(T)0;
            b[k] = present ? x[column] : (T)0;
        }
        indices += passed, values += passed;
#pragma unroll
        for (u32 k = 0; k < AV_BANDS; ++k) sum = av_fma(a[k], b[k], sum);
    }
    return sum;
}

template <class T> AV_INLINE T av_product(const u32* pattern, const T* values, const T* x, u64 row) {
    const AvSlice slice = ((const AvSlice*)pattern)[row / 32];
    const AvBand* headers = (const AvBand*)pattern + slice.headers;
    const u32 bands = slice.bands_and_kind >> 2, kind = slice.bands_and_kind & 3, lane = (u32)row % 32;
    values += (u64)slice.values_high << 32 | slice.values_low;
    if (kind == AV_DIAGONAL) return av_diagonal_row(headers, bands, values, x, lane);
    if (kind == AV_NARROW) return av_packed_row<u16>(headers, bands, values, x, lane);
    return av_packed_row<u32>(headers, bands, values, x, lane);
}
