//! Jacobi CG and GMRES(30), as calls to the libraries. For complex numbers the CG is COCG, and there is no GMRES.

use std::ffi::c_int;

use ambivec::{Complex, CsrMatrix, Number, Result};
use cudarc::driver::{result, sys};

use super::{Aligned, Array, Handle, Libraries, blas_name, driver, function, sparse::Product};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Each dot product comes to the host.
    CgHostScalars,
    /// An iteration is a graph, with its scalars on the device. The host reads the residual after every 16.
    CgGraph,
    /// Gram-Schmidt by one dot and one axpy for each column.
    GmresDots,
    /// Classical Gram-Schmidt by two matrix-vector products.
    GmresGemv,
}

const RESTART: usize = 30;
const CHECK_EVERY: u64 = 16;

/// `out = [a / b, -a / b, 1]` and `*keep = a`: the one step of CG that no library does on the device. Each
/// number has two parts.
const RATIO: &std::ffi::CStr = c".version 7.0
.target sm_70
.address_size 64
.visible .entry ratio(.param .u64 a, .param .u64 b, .param .u64 out, .param .u64 keep) {
    .reg .u64 %p<4>;
    .reg .f64 %v<12>;
    ld.param.u64 %p0, [a]; ld.param.u64 %p1, [b]; ld.param.u64 %p2, [out]; ld.param.u64 %p3, [keep];
    ld.v2.f64 {%v0, %v1}, [%p0]; ld.v2.f64 {%v2, %v3}, [%p1];
    div.rn.f64 %v4, %v3, %v2; fma.rn.f64 %v5, %v3, %v4, %v2; rcp.rn.f64 %v5, %v5;
    fma.rn.f64 %v6, %v1, %v4, %v0; neg.f64 %v4, %v4; fma.rn.f64 %v7, %v0, %v4, %v1;
    mul.f64 %v6, %v6, %v5; mul.f64 %v7, %v7, %v5; neg.f64 %v8, %v6; neg.f64 %v9, %v7;
    mov.f64 %v10, 0d3FF0000000000000; mov.f64 %v11, 0d0000000000000000;
    st.v2.f64 [%p2], {%v6, %v7}; st.v2.f64 [%p2+16], {%v8, %v9}; st.v2.f64 [%p2+32], {%v10, %v11};
    st.v2.f64 [%p3], {%v0, %v1};
    ret;
}
";

type Doubles = *mut f64;

/// A routine for real numbers uses the first part alone.
fn address(number: &Aligned<Complex<f64>>) -> *const f64 {
    std::ptr::from_ref(number).cast()
}

pub struct LibrarySolver<'a> {
    libraries: &'a Libraries,
    n: c_int,
    /// The doubles in a vector.
    doubles: usize,
    blas: Blas,
    /// b, the inverse diagonal, x, r, z, the product's input and output, and then GMRES's basis.
    vectors: Array,
    scalars: Array,
    product: Product,
    graph: sys::CUgraphExec,
}

/// The routines of cuBLAS that the solvers use, bound to one handle and one length.
struct Blas {
    copy: Box<dyn Fn(Doubles, Doubles) -> Result<()>>,
    scale: Box<dyn Fn(*const f64, Doubles) -> Result<()>>,
    axpy: Box<dyn Fn(*const f64, Doubles, Doubles) -> Result<()>>,
    /// With x as it is, and conjugated.
    dots: [Dot; 2],
    /// z = x y, entry by entry
    multiply: Box<dyn Fn(Doubles, Doubles, Doubles) -> Result<()>>,
    /// y = a x + b y
    axpby: Axpby,
    /// y = a V x + b y, or the same with V transposed. It takes (transposed, columns of V, [a, b], [V, x, y]).
    gemv: Gemv,
}

type Dot = Box<dyn Fn(Doubles, Doubles, Doubles) -> Result<()>>;
type Axpby = Box<dyn Fn([*const f64; 2], Doubles, Doubles) -> Result<()>>;
type Gemv = Box<dyn Fn(bool, usize, [f64; 2], [Doubles; 3]) -> Result<()>>;

impl Blas {
    fn new<T: Number>(libraries: &Libraries, n: c_int) -> Result<Self> {
        type I = c_int;
        type C = *const f64;
        let library = &libraries.cublas;
        let h = libraries.blas;
        let copy = function!(library, blas_name::<T>("copy"), h: Handle, n: I, x: C, dx: I, y: Doubles, dy: I);
        let scale = function!(library, blas_name::<T>("scal"), h: Handle, n: I, a: C, x: Doubles, dx: I);
        let axpy = function!(library, blas_name::<T>("axpy"), h: Handle, n: I, a: C, x: C, dx: I, y: Doubles, dy: I);
        let dot = |name| -> Result<Dot> {
            let dot = function!(library, blas_name::<T>(name), h: Handle, n: I, x: C, dx: I, y: C, dy: I, to: Doubles);
            Ok(Box::new(move |x, y, to| dot(h, n, x, 1, y, 1, to)))
        };
        let dgmm = function!(library, blas_name::<T>("dgmm"), h: Handle, side: I, m: I, n: I, a: C, lda: I, x: C, dx: I, c: Doubles, ldc: I);
        let geam = function!(library, blas_name::<T>("geam"), h: Handle, ta: I, tb: I, m: I, n: I, alpha: C, a: C, lda: I, beta: C, b: C, ldb: I, c: Doubles, ldc: I);
        let gemv = function!(library, "cublasDgemv_v2", h: Handle, t: I, m: I, n: I, alpha: C, a: C, lda: I, x: C, dx: I, beta: C, y: Doubles, dy: I);
        Ok(Self {
            copy: Box::new(move |x, y| copy(h, n, x, 1, y, 1)),
            scale: Box::new(move |a, x| scale(h, n, a, x, 1)),
            axpy: Box::new(move |a, x, y| axpy(h, n, a, x, 1, y, 1)),
            dots: [dot("dotu")?, dot("dotc")?],
            multiply: Box::new(move |x, y, to| dgmm(h, 0, n, 1, x, n, y, 1, to, n)),
            axpby: Box::new(move |[a, b], x, y| geam(h, 0, 0, n, 1, a, x, n, b, y, n, y, n)),
            gemv: Box::new(move |t, columns, [a, b], [basis, x, y]| {
                gemv(h, t.into(), n, columns as I, &a, basis, n, x, 1, &b, y, 1)
            }),
        })
    }

    fn host_dot(&self, x: Doubles, y: Doubles) -> Result<Complex<f64>> {
        let mut sum = Aligned(Complex::ZERO);
        self.dots[0](x, y, (&raw mut sum).cast()).map(|()| sum.0)
    }

    fn host_norm(&self, x: Doubles) -> Result<f64> {
        let mut sum = Aligned([0.0; 2]);
        self.dots[1](x, x, sum.0.as_mut_ptr()).map(|()| sum.0[0].sqrt())
    }
}

impl<'a> LibrarySolver<'a> {
    pub fn new<T: Number<Part = f64>>(libraries: &'a Libraries, matrix: &CsrMatrix<T>, b: &[T]) -> Result<Self> {
        let n = matrix.rows();
        let diagonal =
            |row| matrix.row(row).find(|entry| entry.0 == row).map_or([1.0, 0.0], |entry| entry.1.f64_parts());
        let inverse =
            (0..n).map(diagonal).map(|[re, im]| Complex::new(re, im).inv()).map(|z| T::from_f64_parts(z.re, z.im));
        let mut values: Vec<T> =
            b.iter().copied().chain(inverse).chain(b.iter().copied().cycle().take(5 * n)).collect();
        values.resize((7 + if T::IS_COMPLEX { 0 } else { 1 + RESTART }) * n, T::default());
        let doubles = n * size_of::<T>() / size_of::<f64>();
        let vectors = Array::holding(&values)?;
        let product = Product::fastest(libraries, matrix, vectors.at(5 * doubles), vectors.at(6 * doubles))?;
        let scalars = Array::holding(&[[1.0, 0.0]; RESTART])?;
        let blas = Blas::new::<T>(libraries, n as c_int)?;
        let mut solver =
            Self { libraries, n: n as c_int, doubles, blas, vectors, scalars, product, graph: std::ptr::null_mut() };
        solver.graph = solver.capture_cg()?;
        Ok(solver)
    }

    /// The sparse format that was the fastest.
    pub fn format(&self) -> &'static str {
        self.product.format
    }

    /// Where each of the `vectors` starts.
    fn addresses(&self) -> [Doubles; 8] {
        std::array::from_fn(|index| self.vectors.at(index * self.doubles))
    }

    /// Runs from zero until the tolerance or the limit, and returns the method's residual norm.
    pub fn solve(&self, variant: Variant, limit: u64, tolerance: f64) -> Result<f64> {
        let blas = &self.blas;
        let [b, _, x, r, ..] = self.addresses();
        self.libraries.scalars_on_device(false)?;
        // SAFETY: x is a device array of so many doubles.
        driver(unsafe { result::memset_d8_async(x as _, 0, 8 * self.doubles, self.libraries.stream()) })?;
        (blas.copy)(b, r)?;
        let target = tolerance * blas.host_norm(b)?;
        let norm = match variant {
            Variant::CgHostScalars => self.cg_with_host_scalars(blas, limit, target),
            Variant::CgGraph => self.cg_as_graph(blas, limit, target),
            Variant::GmresDots | Variant::GmresGemv => self.gmres(blas, variant, limit, target),
        };
        self.libraries.wait().and(norm)
    }

    fn cg_with_host_scalars(&self, blas: &Blas, limit: u64, target: f64) -> Result<f64> {
        let [_, inverse, x, r, z, p, q, _] = self.addresses();
        (blas.multiply)(r, inverse, p)?;
        let mut rho = blas.host_dot(r, p)?;
        let mut norm = f64::NAN;
        for _ in 0..limit {
            (self.product.run)()?;
            let alpha = rho / blas.host_dot(p, q)?;
            (blas.axpy)(address(&Aligned(alpha)), p, x).and((blas.axpy)(address(&Aligned(-alpha)), q, r))?;
            norm = blas.host_norm(r)?;
            if norm <= target {
                break;
            }
            (blas.multiply)(r, inverse, z)?;
            let next = blas.host_dot(r, z)?;
            (blas.axpby)([address(&Aligned(Complex::ONE)), address(&Aligned(next / rho))], z, p)?;
            rho = next;
        }
        Ok(norm)
    }

    fn capture_cg(&self) -> Result<sys::CUgraphExec> {
        let blas = &self.blas;
        let stream = self.libraries.stream();
        let [_, inverse, x, r, z, p, q, _] = self.addresses();
        let [rho, square, dot, ratio, negated, one] = std::array::from_fn(|index| self.scalars.at::<f64>(2 * index));
        // SAFETY: the text is a whole module, with a kernel of that name.
        let kernel = driver(unsafe {
            result::module::load_data(RATIO.as_ptr().cast())
                .and_then(|module| result::module::get_function(module, c"ratio".into()))
        })?;
        let divide = |a: Doubles, b: Doubles| {
            let mut addresses = [a, b, ratio, rho];
            let mut parameters = addresses.each_mut().map(|address| std::ptr::from_mut(address).cast());
            // SAFETY: the kernel takes four addresses, all within `scalars`.
            driver(unsafe { result::launch_kernel(kernel, (1, 1, 1), (1, 1, 1), 0, stream, &mut parameters) })
        };
        let iteration = || {
            (self.product.run)().and(blas.dots[0](p, q, dot)).and(divide(rho, dot))?;
            (blas.axpy)(ratio, p, x).and((blas.axpy)(negated, q, r)).and(blas.dots[1](r, r, square))?;
            (blas.multiply)(r, inverse, z).and(blas.dots[0](r, z, dot)).and(divide(dot, rho))?;
            (blas.axpby)([one, ratio], z, p)
        };
        self.libraries.scalars_on_device(true).and(iteration())?;
        let mut executable = std::ptr::null_mut();
        // SAFETY: the stream is ours alone meanwhile, and the graph's memory lives as long as `self`.
        unsafe {
            driver(result::stream::begin_capture(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED))?;
            let queued = iteration();
            let graph = driver(result::stream::end_capture(stream))?;
            queued.and(driver(sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result()))?;
        }
        Ok(executable)
    }

    fn cg_as_graph(&self, blas: &Blas, limit: u64, target: f64) -> Result<f64> {
        let [_, inverse, _, r, _, p, ..] = self.addresses();
        let mut square = [f64::NAN];
        self.libraries.scalars_on_device(true)?;
        // SAFETY: `scalars` has that room. GMRES may have left its numbers where real routines set no imaginary part.
        driver(unsafe { result::memset_d8_async(self.scalars.0, 0, 16 * RESTART, self.libraries.stream()) })?;
        (blas.multiply)(r, inverse, p).and(blas.dots[0](r, p, self.scalars.at(0)))?;
        for iteration in 1..=limit {
            // SAFETY: see `capture_cg`.
            driver(unsafe { result::graph::launch(self.graph, self.libraries.stream()) })?;
            if iteration % CHECK_EVERY == 0 && self.fetch(2, &mut square)?[0].sqrt() <= target {
                break;
            }
        }
        Ok(square[0].sqrt())
    }

    fn fetch<'b>(&self, first: usize, values: &'b mut [f64]) -> Result<&'b [f64]> {
        // SAFETY: callers stay within `scalars`, and the wait ends the copy.
        driver(unsafe {
            result::memcpy_dtoh_async(values, self.scalars.at::<f64>(first) as _, self.libraries.stream())
        })?;
        self.libraries.wait().map(|()| &*values)
    }

    fn gmres(&self, blas: &Blas, variant: Variant, limit: u64, target: f64) -> Result<f64> {
        let [b, inverse, x, r, _, z, w, basis] = self.addresses();
        let column = |index: usize| basis.wrapping_add(index * self.n as usize);
        let on_device = self.scalars.at::<f64>(0);
        let mut left = limit as usize;
        let mut norm = f64::NAN;
        while left > 0 {
            let start = blas.host_norm(r)?;
            (blas.axpby)([&(1.0 / start), &0.0], r, basis)?;
            // The small least-squares problem, which Givens rotations keep triangular.
            let mut rhs = vec![start];
            let mut triangle: Vec<Vec<f64>> = Vec::new();
            let mut rotations: Vec<(f64, f64)> = Vec::new();
            for step in 0..left.min(RESTART) {
                (blas.multiply)(column(step), inverse, z).and((self.product.run)())?;
                let mut h = vec![0.0; step + 1];
                if variant == Variant::GmresGemv {
                    (blas.gemv)(true, step + 1, [1.0, 0.0], [basis, w, on_device])?;
                    (blas.gemv)(false, step + 1, [-1.0, 1.0], [basis, on_device, w])?;
                    self.fetch(0, &mut h)?;
                } else {
                    for (index, h) in h.iter_mut().enumerate() {
                        *h = blas.host_dot(column(index), w)?.re;
                        (blas.axpy)(&-*h, column(index), w)?;
                    }
                }
                let below = blas.host_norm(w)?;
                (blas.axpby)([&(1.0 / below), &0.0], w, column(step + 1))?;
                for (row, (c, s)) in rotations.iter().enumerate() {
                    (h[row], h[row + 1]) = (c * h[row] + s * h[row + 1], c * h[row + 1] - s * h[row]);
                }
                let length = h[step].hypot(below);
                rotations.push((h[step] / length, below / length));
                rhs.push(-below / length * rhs[step]);
                rhs[step] = rhs[step] * h[step] / length;
                h[step] = length;
                norm = rhs[step + 1].abs();
                triangle.push(h);
                left = if norm <= target { 0 } else { left - 1 };
                if left == 0 {
                    break;
                }
            }
            for (step, h) in triangle.iter().enumerate().rev() {
                rhs[step] /= h[step];
                (0..step).for_each(|row| rhs[row] -= h[row] * rhs[step]);
            }
            // SAFETY: `scalars` has room, and a copy from pageable memory has read it on return.
            driver(unsafe { result::memcpy_htod_async(on_device as _, &rhs, self.libraries.stream()) })?;
            (blas.gemv)(false, triangle.len(), [1.0, 0.0], [basis, on_device, w])?;
            (blas.multiply)(w, inverse, z).and((blas.axpy)(&1.0, z, x))?;
            // The true residual, r = b - A x, starts the next cycle.
            (blas.copy)(x, z).and((self.product.run)())?;
            (blas.copy)(w, r).and((blas.scale)(&-1.0, r)).and((blas.axpy)(&1.0, b, r))?;
        }
        Ok(norm)
    }
}
