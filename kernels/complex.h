// Complex numbers, with the roundings of src/element.rs and src/ir/complex.rs. Their functions are friends, so that
// they overload those for real numbers wherever these are declared, and hide none.

#define AV_INLINE __device__ __forceinline__

AV_INLINE double av_rescaling(double a, double b, double factor) {
    const double size = fabs(a) > fabs(b) ? fabs(a) : fabs(b);
    return size > 0x1p500 ? 1 / factor : size < 0x1p-500 ? factor : 1.0;
}

AV_INLINE double av_modulus(double a, double b) {
    const double scale = av_rescaling(a, b, 0x1p600);
    return sqrt((a * scale) * (a * scale) + (b * scale) * (b * scale)) * av_rescaling(a, b, 0x1p-600);
}

AV_INLINE double av_real_quotient(double a, double c, double d) {
    const double scale = av_rescaling(c, d, 0x1p500);
    c *= scale, d *= scale;
    const double divisor = d == 0 ? c : c + d * (d / c);
    return a * (scale > 1 ? scale : 1.0) / divisor * (scale < 1 ? scale : 1.0);
}

template <class R> struct alignas(2 * sizeof(R)) AvComplex {
    typedef AvComplex Z;
    typedef AvComplex<double> Wide;
    R re, im;

    AvComplex() = default;
    AV_INLINE AvComplex(R real, R imaginary = 0) : re(real), im(imaginary) {}
    template <class S> AV_INLINE explicit AvComplex(AvComplex<S> z) : re((R)z.re), im((R)z.im) {}

    friend AV_INLINE Z operator-(Z a) { return Z(-a.re, -a.im); }
    friend AV_INLINE Z operator+(Z a, Z b) { return Z(a.re + b.re, a.im + b.im); }
    friend AV_INLINE Z operator-(Z a, Z b) { return Z(a.re - b.re, a.im - b.im); }
    friend AV_INLINE Z operator*(Z a, Z b) { return Z(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); }
    friend AV_INLINE Z operator*(Z a, R b) { return Z(a.re * b, a.im * b); }
    friend AV_INLINE Z operator/(Z a, Z b) {
        return Z((R)(av_real_quotient(a.re, b.re, b.im) + av_real_quotient(a.im, b.im, b.re)),
                 (R)(av_real_quotient(a.im, b.re, b.im) - av_real_quotient(a.re, b.im, b.re)));
    }
    friend AV_INLINE void operator+=(Z& a, Z b) { a = a + b; }
    friend AV_INLINE bool operator==(Z a, Z b) { return a.re == b.re && a.im == b.im; }
    friend AV_INLINE bool operator!=(Z a, Z b) { return !(a == b); }

    friend AV_INLINE Wide av_widen(Z a) { return Wide(a.re, a.im); }
    friend AV_INLINE R av_re(Z a) { return a.re; }
    friend AV_INLINE R av_im(Z a) { return a.im; }
    friend AV_INLINE Z av_conj(Z a) { return Z(a.re, -a.im); }
    friend AV_INLINE Z av_over(Z a, Z b) { return a / b; }
    friend AV_INLINE double av_abs(Z a) { return av_modulus(a.re, a.im); }
    friend AV_INLINE bool av_is_finite(Z a) { return a.re - a.re == 0 && a.im - a.im == 0; }

    static AV_INLINE double fused(double a, double b, double c) { return fma(a, b, c); }
    static AV_INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
    friend AV_INLINE Z av_fma(Z a, Z b, Z c) {
        return Z(fused(a.re, b.re, -fused(a.im, b.im, -c.re)), fused(a.re, b.im, fused(a.im, b.re, c.im)));
    }

    friend AV_INLINE Z av_sqrt(Z z) {
        const double re = z.re, im = z.im, scale = av_rescaling(re, im, 0x1p600);
        const double greater = sqrt((fabs(re) * scale + av_modulus(re * scale, im * scale)) / 2) / sqrt(scale);
        const double lesser = greater == 0 ? 0.0 : im / (2 * greater);
        return re < 0 ? Z((R)fabs(lesser), (R)copysign(greater, im)) : Z((R)greater, (R)lesser);
    }
    friend AV_INLINE Z av_exp(Z z) {
        const double size = exp((double)z.re), angle = z.im;
        return Z((R)(size * cos(angle)), angle == 0 ? (R)0 : (R)(size * sin(angle)));
    }
    friend AV_INLINE Z av_log(Z z) { return Z((R)log(av_modulus(z.re, z.im)), (R)atan2((double)z.im, (double)z.re)); }
    

#ifdef __CUDACC_RTC__
    // Both parts come in one load.
    static AV_INLINE const float2* as_pair(const float* at) { return (const float2*)at; }
    static AV_INLINE const double2* as_pair(const double* at) { return (const double2*)at; }
    template <class Pair> static AV_INLINE Z of_pair(Pair pair) { return Z(pair.x, pair.y); }
    friend AV_INLINE Z __ldg(const Z* at) { return of_pair(__ldg(as_pair(&at->re))); }
    friend AV_INLINE Z __ldcs(const Z* at) { return of_pair(__ldcs(as_pair(&at->re))); }
    friend AV_INLINE Z __shfl_xor_sync(unsigned mask, Z z, unsigned distance) {
        return Z(__shfl_xor_sync(mask, z.re, distance), __shfl_xor_sync(mask, z.im, distance));
    }
#else
    friend AV_INLINE Z __shfl_xor(Z z, unsigned distance) {
        return Z(__shfl_xor(z.re, distance), __shfl_xor(z.im, distance));
    }
#endif
};

// Inside the class, the functions of the wider type are not yet declared.
template <class Z> AV_INLINE Z av_pow(Z a, Z b) {
    return b == Z(0) ? Z(1) : a == Z(0) && b.re > 0 ? Z(0) : Z(av_exp(av_widen(b) * av_log(av_widen(a))));
}
