//! The baseline of the benchmarks: direct calls of cuBLAS and cuSPARSE, on the stream of the context's queue.

mod solvers;
mod sparse;

use std::{
    env,
    ffi::{c_int, c_void},
    path::PathBuf,
    ptr::null_mut,
    sync::Arc,
};

use ambivec::{Context, Error, ErrorKind, Number, Queue, Result, Vector};
use cudarc::driver::{CudaContext, DriverError, result, sys};
use libloading::Library;
pub use solvers::{LibrarySolver, Variant};

type Handle = *mut c_void;

/// Looks up a C function that returns a status, and gives a closure that calls it and checks that.
macro_rules! function {
    ($library:expr, $name:expr, $($argument:ident: $type:ty),*) => {{
        let name: String = $name.into();
        // SAFETY: the signature is the one in NVIDIA's header.
        let function = *unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>(name.as_bytes()) }
            .map_err(|why| $crate::nvidia::failure(why))?;
        // SAFETY: this module passes live handles, and device arrays of the lengths that it states.
        move |$($argument: $type),*| match unsafe { function($($argument),*) } {
            0 => Ok(()),
            status => Err($crate::nvidia::failure(format!("{name} returned {status}"))),
        }
    }};
}
use function;

pub fn failure(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("NVIDIA's libraries: {why}"))
}

pub fn driver<T>(result: Result<T, DriverError>) -> Result<T> {
    result.map_err(failure)
}

fn load(name: &str) -> Result<Library> {
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let folders = homes.chain(["/usr/local/cuda".into()]).map(|home| home.join("lib64"));
    let mut paths = [PathBuf::new()]
        .into_iter()
        .chain(folders)
        .flat_map(|folder| ["", ".13", ".12"].map(|end| folder.join(format!("lib{name}.so{end}"))));
    // SAFETY: NVIDIA's libraries run no harmful code when they are loaded.
    paths
        .find_map(|path| unsafe { Library::new(path) }.ok())
        .ok_or_else(|| Error::new(ErrorKind::Unavailable, format!("lib{name}.so was not found")))
}

/// The `N` of a context on `cuda:N`. For any other device, an error whose message starts with `who_needs`.
pub fn ordinal(context: &Context, who_needs: &str) -> Result<usize> {
    let ordinal = context.device().strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
    ordinal.ok_or_else(|| Error::new(ErrorKind::Unavailable, format!("{who_needs} a cuda device")))
}

/// cuBLAS's name for a routine on numbers of `T`. For real ones, "dotc" and "dotu" are both its "dot".
fn blas_name<T: Number>(routine: &str) -> String {
    let [real, complex] = if size_of::<T::Part>() == 4 { ['S', 'C'] } else { ['D', 'Z'] };
    let letter = if T::IS_COMPLEX { complex } else { real };
    let lower = letter.to_ascii_lowercase();
    match (routine, T::IS_COMPLEX) {
        ("dgmm" | "geam", _) => format!("cublas{letter}{routine}"),
        ("amax", _) => format!("cublasI{lower}amax_v2"),
        ("dotc" | "dotu", false) => format!("cublas{letter}dot_v2"),
        ("asum" | "nrm2", true) => format!("cublas{real}{lower}{routine}_v2"),
        _ => format!("cublas{letter}{routine}_v2"),
    }
}

/// A number on the host. The libraries' complex types are aligned to their size.
#[repr(align(16))]
struct Aligned<T>(T);

/// Device memory from the driver.
struct Array(sys::CUdeviceptr);

impl Array {
    fn holding<T>(values: &[T]) -> Result<Self> {
        // SAFETY: the allocation is as long as the slice, and the copy is done on return.
        unsafe {
            let array = Self(driver(result::malloc_sync(size_of_val(values).max(1)))?);
            driver(result::memcpy_htod_sync(array.0, values).and_then(|()| result::ctx::synchronize()))?;
            Ok(array)
        }
    }

    fn at<T>(&self, index: usize) -> *mut T {
        (self.0 as *mut T).wrapping_add(index)
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: it came from the driver, which waits for its users.
        let _ = unsafe { result::free_sync(self.0) };
    }
}

/// A vector operation of cuBLAS, or the driver's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    Copy,
    DriverCopy,
    Scale,
    Axpy,
    Dot,
    DotUnconjugated,
    DotToHost,
    Norm,
    Norm1,
    NormMax,
}

/// Both libraries, with a handle of each. The handles are never destroyed.
pub struct Libraries {
    queue: Queue,
    cublas: Library,
    cusparse: Library,
    blas: Handle,
    sparse: Handle,
    result: Array,
    _workspace: Array,
    _current: Arc<CudaContext>,
}

impl Libraries {
    /// Fails with `Unavailable` if the device is not NVIDIA's, or a library is missing.
    pub fn open(context: &Context) -> Result<Self> {
        let ordinal = ordinal(context, "cuBLAS and cuSPARSE need")?;
        let cublas = load("cublas")?;
        let cusparse = load("cusparse")?;
        let current = driver(CudaContext::new(ordinal))?;
        let mut blas = null_mut();
        let mut sparse = null_mut();
        let stream = context.queue().raw_stream();
        // With a workspace of its own, cuBLAS allocates nothing inside a graph.
        const WORKSPACE: usize = 32 << 20;
        let workspace = Array::holding(&vec![0_u8; WORKSPACE])?;
        function!(cublas, "cublasCreate_v2", handle: *mut Handle)(&mut blas)?;
        function!(cublas, "cublasSetStream_v2", handle: Handle, stream: Handle)(blas, stream)?;
        let set_workspace = function!(cublas, "cublasSetWorkspace_v2", handle: Handle, at: Handle, bytes: usize);
        set_workspace(blas, workspace.at(0), WORKSPACE)?;
        function!(cusparse, "cusparseCreate", handle: *mut Handle)(&mut sparse)?;
        function!(cusparse, "cusparseSetStream", handle: Handle, stream: Handle)(sparse, stream)?;
        let queue = context.queue().clone();
        let result = Array::holding(&[0.0; 2])?;
        Ok(Self { queue, cublas, cusparse, blas, sparse, result, _workspace: workspace, _current: current })
    }

    fn stream(&self) -> sys::CUstream {
        self.queue.raw_stream().cast()
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the queue keeps its stream alive.
        driver(unsafe { result::stream::synchronize(self.stream()) })
    }

    fn scalars_on_device(&self, on_device: bool) -> Result<()> {
        function!(self.cublas, "cublasSetPointerMode_v2", handle: Handle, mode: c_int)(self.blas, on_device.into())
    }

    /// Queues the routine once for each coefficient.
    pub fn repeat<T: Number>(
        &self,
        routine: Routine,
        mut coefficients: impl Iterator<Item = T>,
        x: &Vector<T>,
        y: &mut Vector<T>,
        z: &mut Vector<T>,
    ) -> Result<()> {
        let n = c_int::try_from(x.len()).map_err(|_| failure("the length is past 2^31"))?;
        let h = self.blas;
        let library = &self.cublas;
        let name = blas_name::<T>;
        let copy = function!(library, name("copy"), h: Handle, n: c_int, x: *const T, dx: c_int, y: *mut T, dy: c_int);
        let scale = function!(library, name("scal"), h: Handle, n: c_int, a: *const T, x: *mut T, dx: c_int);
        let axpy = function!(library, name("axpy"), h: Handle, n: c_int, a: *const T, x: *const T, dx: c_int, y: *mut T, dy: c_int);
        let dot = name(if routine == Routine::DotUnconjugated { "dotu" } else { "dotc" });
        let dot =
            function!(library, dot, h: Handle, n: c_int, x: *const T, dx: c_int, y: *const T, dy: c_int, to: *mut T);
        let norm = name(match routine {
            Routine::NormMax => "amax",
            Routine::Norm1 => "asum",
            _ => "nrm2",
        });
        let norm = function!(library, norm, h: Handle, n: c_int, x: *const T, dx: c_int, to: *mut T);
        self.scalars_on_device(!matches!(routine, Routine::Scale | Routine::Axpy | Routine::DotToHost))?;
        let result = self.result.at(0);
        let bytes = x.len() * size_of::<T>();
        let mut all = |x: *const T, y: *mut T, z: *mut T| {
            coefficients.by_ref().map(Aligned).try_for_each(|mut a| match routine {
                Routine::Copy => copy(h, n, x, 1, z, 1),
                Routine::DriverCopy => {
                    // SAFETY: both are device views of that many bytes, lent to this stream.
                    driver(unsafe { result::memcpy_dtod_async(z as _, x as _, bytes, self.stream()) })
                }
                Routine::Scale => scale(h, n, &a.0, y, 1),
                Routine::Axpy => axpy(h, n, &a.0, x, 1, y, 1),
                Routine::Dot | Routine::DotUnconjugated => dot(h, n, x, 1, y, 1, result),
                Routine::DotToHost => dot(h, n, x, 1, y, 1, &mut a.0),
                Routine::Norm | Routine::Norm1 | Routine::NormMax => norm(h, n, x, 1, result),
            })
        };
        let queue = &self.queue;
        x.with_device(queue, |x| y.with_device_mut(queue, |y| z.with_device_mut(queue, |z| all(x, y, z))?)?)?
    }
}
