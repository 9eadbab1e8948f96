//! Axpy, dot and norm through cuBLAS or rocBLAS, which differ only in their names.

use std::{
    ffi::{c_int, c_uint},
    ptr,
    sync::OnceLock,
};

use super::{
    Vendor,
    bind::{constants, functions, opaque, unavailable},
    compiler::toolkit_names,
    driver::{Driver, Handle, StreamObject},
};
use crate::{
    BlasPolicy, Complex, Error, ErrorKind, Number, Result,
    backend::Address,
    element::Dtype,
    ir::{Blas, Kernel, Step},
};

/// The size of a vector, in bytes, from which [`BlasPolicy::Auto`] takes the vendor's routine.
///
/// On NVIDIA's devices our kernels need fewer launches, and reach the same bandwidth. On AMD's they are
/// not measured, so rocBLAS takes over once its extra launches are lost in the time of the sweep.
fn automatic_from(vendor: Vendor) -> u64 {
    vendor.pick(u64::MAX, 128 << 20)
}

opaque! {
    BlasObject = "struct _rocblas_handle";
}

// cuBLAS gives these the same values.
constants! {
    DONE = 0, rocblas_status_success;
    SCALARS_ON_HOST = 0, rocblas_pointer_mode_host;
    SCALARS_ON_DEVICE = 1, rocblas_pointer_mode_device;
    NO_ATOMICS = 0, rocblas_atomics_not_allowed;
    ROCBLAS_OUT_OF_MEMORY = 5, rocblas_status_memory_error;
}

const CUBLAS_OUT_OF_MEMORY: c_uint = 3;

type S = *mut BlasObject;
type C = Complex<f32>;
type Z = Complex<f64>;

functions! {
    /// Handles, and the routines with 32-bit lengths.
    struct Calls {
        create = rocblas_create_handle | cublasCreate_v2(*mut S) -> c_uint;
        destroy = rocblas_destroy_handle | cublasDestroy_v2(S) -> c_uint;
        set_stream = rocblas_set_stream | cublasSetStream_v2(S, *mut StreamObject) -> c_uint;
        set_scalars = rocblas_set_pointer_mode | cublasSetPointerMode_v2(S, c_uint) -> c_uint;
        set_atomics = rocblas_set_atomics_mode | cublasSetAtomicsMode(S, c_uint) -> c_uint;
        saxpy = rocblas_saxpy | cublasSaxpy_v2(S, c_int, *const f32, *const f32, c_int, *mut f32, c_int) -> c_uint;
        daxpy = rocblas_daxpy | cublasDaxpy_v2(S, c_int, *const f64, *const f64, c_int, *mut f64, c_int) -> c_uint;
        sdot = rocblas_sdot | cublasSdot_v2(S, c_int, *const f32, c_int, *const f32, c_int, *mut f32) -> c_uint;
        ddot = rocblas_ddot | cublasDdot_v2(S, c_int, *const f64, c_int, *const f64, c_int, *mut f64) -> c_uint;
        snrm2 = rocblas_snrm2 | cublasSnrm2_v2(S, c_int, *const f32, c_int, *mut f32) -> c_uint;
        dnrm2 = rocblas_dnrm2 | cublasDnrm2_v2(S, c_int, *const f64, c_int, *mut f64) -> c_uint;
        caxpy = rocblas_caxpy | cublasCaxpy_v2(S, c_int, *const C, *const C, c_int, *mut C, c_int) -> c_uint;
        zaxpy = rocblas_zaxpy | cublasZaxpy_v2(S, c_int, *const Z, *const Z, c_int, *mut Z, c_int) -> c_uint;
        cdotc = rocblas_cdotc | cublasCdotc_v2(S, c_int, *const C, c_int, *const C, c_int, *mut C) -> c_uint;
        zdotc = rocblas_zdotc | cublasZdotc_v2(S, c_int, *const Z, c_int, *const Z, c_int, *mut Z) -> c_uint;
        cdotu = rocblas_cdotu | cublasCdotu_v2(S, c_int, *const C, c_int, *const C, c_int, *mut C) -> c_uint;
        zdotu = rocblas_zdotu | cublasZdotu_v2(S, c_int, *const Z, c_int, *const Z, c_int, *mut Z) -> c_uint;
        cnrm2 = rocblas_scnrm2 | cublasScnrm2_v2(S, c_int, *const C, c_int, *mut f32) -> c_uint;
        znrm2 = rocblas_dznrm2 | cublasDznrm2_v2(S, c_int, *const Z, c_int, *mut f64) -> c_uint;
    }
}

functions! {
    /// The routines with 64-bit lengths.
    struct LongCalls {
        saxpy = rocblas_saxpy_64 | cublasSaxpy_v2_64(S, i64, *const f32, *const f32, i64, *mut f32, i64) -> c_uint;
        daxpy = rocblas_daxpy_64 | cublasDaxpy_v2_64(S, i64, *const f64, *const f64, i64, *mut f64, i64) -> c_uint;
        sdot = rocblas_sdot_64 | cublasSdot_v2_64(S, i64, *const f32, i64, *const f32, i64, *mut f32) -> c_uint;
        ddot = rocblas_ddot_64 | cublasDdot_v2_64(S, i64, *const f64, i64, *const f64, i64, *mut f64) -> c_uint;
        snrm2 = rocblas_snrm2_64 | cublasSnrm2_v2_64(S, i64, *const f32, i64, *mut f32) -> c_uint;
        dnrm2 = rocblas_dnrm2_64 | cublasDnrm2_v2_64(S, i64, *const f64, i64, *mut f64) -> c_uint;
        caxpy = rocblas_caxpy_64 | cublasCaxpy_v2_64(S, i64, *const C, *const C, i64, *mut C, i64) -> c_uint;
        zaxpy = rocblas_zaxpy_64 | cublasZaxpy_v2_64(S, i64, *const Z, *const Z, i64, *mut Z, i64) -> c_uint;
        cdotc = rocblas_cdotc_64 | cublasCdotc_v2_64(S, i64, *const C, i64, *const C, i64, *mut C) -> c_uint;
        zdotc = rocblas_zdotc_64 | cublasZdotc_v2_64(S, i64, *const Z, i64, *const Z, i64, *mut Z) -> c_uint;
        cdotu = rocblas_cdotu_64 | cublasCdotu_v2_64(S, i64, *const C, i64, *const C, i64, *mut C) -> c_uint;
        zdotu = rocblas_zdotu_64 | cublasZdotu_v2_64(S, i64, *const Z, i64, *const Z, i64, *mut Z) -> c_uint;
        cnrm2 = rocblas_scnrm2_64 | cublasScnrm2_v2_64(S, i64, *const C, i64, *mut f32) -> c_uint;
        znrm2 = rocblas_dznrm2_64 | cublasDznrm2_v2_64(S, i64, *const Z, i64, *mut f64) -> c_uint;
    }
}

/// A vendor's loaded BLAS.
pub(super) struct BlasLibrary {
    vendor: Vendor,
    /// Where it was found.
    pub path: String,
    calls: Calls,
    long: Option<LongCalls>,
}

impl BlasLibrary {
    /// Loads it, once. That is slow, so it waits until a routine is wanted.
    pub fn load(driver: &Driver) -> Result<&'static Self> {
        static LOADED: [OnceLock<Result<BlasLibrary>>; 2] = [const { OnceLock::new() }; 2];
        let vendor = driver.vendor();
        let load = || {
            let (names, advice) = match vendor {
                Vendor::Cuda => (toolkit_names("cublas"), "cuBLAS comes with the CUDA toolkit (package libcublas)"),
                // Another release's rocBLAS would bring a second HIP runtime with it.
                Vendor::Hip => (
                    vec![format!("librocblas.so.{}", driver.version()[0] - 2)],
                    "rocBLAS comes with ROCm (package rocblas)",
                ),
            };
            let library = driver.find(&names).map_err(|why| unavailable(format!("{why}: {advice}")))?;
            let calls = Calls::bind(&library, vendor)?;
            let long = LongCalls::bind(&library, vendor).ok();
            Ok(Self { vendor, path: library.path.display().to_string(), calls, long })
        };
        LOADED[vendor as usize].get_or_init(load).as_ref().map_err(Error::clone)
    }

    fn check(&self, status: c_uint, doing: &str) -> Result<()> {
        if status == DONE {
            return Ok(());
        }
        let (name, out_of_memory) =
            self.vendor.pick(("cuBLAS", CUBLAS_OUT_OF_MEMORY), ("rocBLAS", ROCBLAS_OUT_OF_MEMORY));
        let kind = if status == out_of_memory { ErrorKind::OutOfMemory } else { ErrorKind::Device };
        Err(Error::new(kind, format!("{name} failed {doing}, with status {status}")))
    }

    pub fn takes(&self, call: &BlasCall) -> bool {
        c_int::try_from(call.len).is_ok() || self.long.is_some()
    }
}

/// A routine with its arguments.
pub(super) struct BlasCall {
    routine: Blas,
    ty: Dtype,
    len: u64,
    /// The coefficient of an axpy.
    a: Z,
    x: u64,
    y: u64,
}

impl BlasCall {
    /// The call that stands for a launch, if the policy wants one and it would give the same result.
    #[inline]
    pub fn of(kernel: &Kernel, words: &[u64], policy: BlasPolicy, vendor: Vendor) -> Option<Self> {
        let routine = kernel.blas?;
        let least = match policy {
            BlasPolicy::Auto => automatic_from(vendor),
            BlasPolicy::Always => 1,
            BlasPolicy::Never => return None,
        };
        let pass = kernel.steps.iter().find_map(|step| if let Step::Pass(pass) = step { Some(pass) } else { None })?;
        let ty = pass.ty;
        let len = words[pass.len];
        // BLAS cannot be stopped by a status, and sums in an order of its own.
        if len * (ty.size() as u64) < least || kernel.reproducible || kernel.status.is_some_and(|at| words[at] != 0) {
            return None;
        }
        let (a, x, y) = match routine {
            Blas::Axpy { x, y } => {
                let part = |k: usize| kernel.inputs.get(k).map_or(0.0, |input| f64::from_bits(words[input.value]));
                let a = Z::new(part(0), part(1));
                // BLAS returns at once for a zero coefficient, which would drop a NaN in `x`.
                let vanishes = if ty.is_single() { C::narrow(a) == C::ZERO } else { a == Z::ZERO };
                (kernel.inputs.iter().all(|input| words[input.cell] == 0) && !vanishes).then_some((a, x, y))?
            }
            Blas::Dot { x, y, .. } => (Z::ZERO, x, y),
            Blas::Norm { x } => (Z::ZERO, x, x),
        };
        Some(Self { routine, ty, len, a, x: words[x], y: words[y] })
    }

    /// Whether the routine leaves a result for a kernel of ours to pick up.
    pub fn reduces(&self) -> bool {
        !matches!(self.routine, Blas::Axpy { .. })
    }
}

/// A BLAS handle. It owns device memory, and closing it waits for the whole device.
pub(super) struct BlasHandle {
    library: &'static BlasLibrary,
    handle: Handle<BlasObject>,
}

impl BlasHandle {
    /// # Safety
    /// The thread has a device selected.
    pub unsafe fn open(library: &'static BlasLibrary) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` outlives the first call, and is valid in the second.
        unsafe {
            library.check((library.calls.create)(&mut handle), "to make a handle")?;
            // ROCm 6 allows atomics by default, which change the bits of a sum from run to run.
            (library.calls.set_atomics)(handle, NO_ATOMICS);
        }
        Ok(Self { library, handle: Handle(handle) })
    }

    /// # Safety
    /// `stream` is alive, and the handle's earlier work is done before it gets more.
    pub unsafe fn attach(&self, stream: *mut StreamObject) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        self.library.check(unsafe { (self.library.calls.set_stream)(self.handle.0, stream) }, "to take a stream")
    }

    /// Queues the routine. A reduction leaves its result, of the element type, at `result` on the device.
    ///
    /// # Safety
    /// The library [takes](BlasLibrary::takes) the call, the addresses are valid until it has run, and
    /// no other thread uses the handle.
    pub unsafe fn run(&self, call: &BlasCall, result: Address) -> Result<()> {
        let Self { library, handle: Handle(handle) } = *self;
        let BlasCall { a, x, y, .. } = *call;
        // The vendors' complex types are aligned to their size.
        #[repr(align(16))]
        struct Aligned<T>(T);
        let (single, double) = (Aligned(C::narrow(a)), Aligned(a));
        macro_rules! dispatch {
            ($calls:expr, $len:expr) => {{
                macro_rules! axpy {
                    ($name:ident, $a:expr) => { ($calls.$name)(handle, $len, $a, x as _, 1, y as _, 1) };
                }
                macro_rules! dot {
                    ($name:ident) => { ($calls.$name)(handle, $len, x as _, 1, y as _, 1, result as _) };
                }
                macro_rules! norm {
                    ($name:ident) => { ($calls.$name)(handle, $len, x as _, 1, result as _) };
                }
                match (call.routine, call.ty) {
                    (Blas::Axpy { .. }, Dtype::F32) => axpy!(saxpy, &single.0.re),
                    (Blas::Axpy { .. }, Dtype::F64) => axpy!(daxpy, &double.0.re),
                    (Blas::Axpy { .. }, Dtype::C32) => axpy!(caxpy, &single.0),
                    (Blas::Axpy { .. }, Dtype::C64) => axpy!(zaxpy, &double.0),
                    (Blas::Dot { .. }, Dtype::F32) => dot!(sdot),
                    (Blas::Dot { .. }, Dtype::F64) => dot!(ddot),
                    (Blas::Dot { conjugates: true, .. }, Dtype::C32) => dot!(cdotc),
                    (Blas::Dot { conjugates: true, .. }, Dtype::C64) => dot!(zdotc),
                    (Blas::Dot { .. }, Dtype::C32) => dot!(cdotu),
                    (Blas::Dot { .. }, Dtype::C64) => dot!(zdotu),
                    (Blas::Norm { .. }, Dtype::F32) => norm!(snrm2),
                    (Blas::Norm { .. }, Dtype::F64) => norm!(dnrm2),
                    (Blas::Norm { .. }, Dtype::C32) => norm!(cnrm2),
                    (Blas::Norm { .. }, Dtype::C64) => norm!(znrm2),
                }
            }};
        }
        // A result on the host would block; a coefficient on the host is read before the call returns.
        let scalars = if call.reduces() { SCALARS_ON_DEVICE } else { SCALARS_ON_HOST };
        // SAFETY: the caller vouches for the addresses and the handle.
        let status = unsafe {
            library.check((library.calls.set_scalars)(handle, scalars), "to set its pointer mode")?;
            match (c_int::try_from(call.len), &library.long) {
                (Ok(len), _) => dispatch!(library.calls, len),
                (Err(_), Some(long)) => dispatch!(long, call.len as i64),
                (Err(_), None) => return Err(unavailable("this BLAS has no routines for 2^31 entries or more")),
            }
        };
        library.check(status, "to queue a routine")
    }

    /// # Safety
    /// The thread has the handle's device selected.
    pub unsafe fn close(self) {
        // SAFETY: `self` owns the handle.
        unsafe { (self.library.calls.destroy)(self.handle.0) };
    }
}
