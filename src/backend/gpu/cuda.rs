//! What only NVIDIA's driver has: how it is found, its attributes and its special launches.

use std::ffi::{c_char, c_int, c_void};

use cudarc::driver::{
    result,
    sys::{self, CUdevice_attribute::*, CUresult},
};

use super::{
    Vendor,
    bind::{Library, unavailable},
    driver::{CUDA_NAMES, Code, FunctionObject, Properties, SUCCESS, StreamObject},
};
use crate::{Result, backend::placement::Attributes};

/// The calls outside the common table. cudarc panics at the first use of one that is missing.
const OWN_NAMES: &[&str] = &[
    "cuCtxEnablePeerAccess",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDriverGetVersion",
    "cuFuncSetAttribute",
    "cuLaunchCooperativeKernel",
    "cuMemcpyAsync",
    "cuStreamBeginCapture_v2",
];

/// The faults that HIP has no code for.
pub(super) const FAULTS: &[CUresult] = &[
    CUresult::CUDA_ERROR_NVLINK_UNCORRECTABLE,
    CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
    CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUresult::CUDA_ERROR_INVALID_PC,
];

pub(super) struct Cuda {
    pub version: [u32; 3],
    /// Bound with a plain number, as a newer driver has codes that cudarc's enum lacks.
    error_string: unsafe extern "C" fn(Code, *mut *const c_char) -> Code,
}

impl Cuda {
    pub fn load() -> Result<Self> {
        // SAFETY: the driver's initialisers have no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return Err(unavailable("no libcuda.so.1: it comes with NVIDIA's driver"));
        }
        // SAFETY: as above; the library was just found, so this does not panic.
        let library = Library::borrowed(unsafe { sys::culib() }, "NVIDIA's driver");
        for name in CUDA_NAMES.iter().chain(OWN_NAMES) {
            // SAFETY: the function is never called through this pointer.
            unsafe { library.function::<unsafe extern "C" fn()>(name)? };
        }
        let mut number = 0;
        // SAFETY: `number` outlives the call, which works before the driver is started.
        if unsafe { sys::cuDriverGetVersion(&mut number) } != CUresult::CUDA_SUCCESS {
            return Err(unavailable("libcuda.so is the toolkit's stub, or is broken: install NVIDIA's driver"));
        }
        let version @ [major, minor, _] = [number as u32 / 1000, number as u32 % 1000 / 10, 0];
        if major < 12 {
            return Err(unavailable(format!(
                "NVIDIA's driver is too old: it serves CUDA {major}.{minor}, and 12.0 (driver 525) is needed"
            )));
        }
        // SAFETY: this is the function's signature, with `CUresult` as its number.
        Ok(Self { version, error_string: unsafe { library.function("cuGetErrorString")? } })
    }

    pub fn explain(&self, code: Code) -> *const c_char {
        let mut words = std::ptr::null();
        // SAFETY: `words` outlives the call, which leaves it null for an unknown code.
        unsafe { (self.error_string)(code, &mut words) };
        words
    }

    /// The driver's handle of a device is its ordinal.
    pub fn properties(&self, device: c_int) -> Result<Properties, Code> {
        let get = |attribute| {
            // SAFETY: the driver checks the device's number.
            let value = unsafe { result::device::get_attribute(device, attribute) };
            value.map(|value| value as u32).map_err(|error| error.0 as Code)
        };
        let (major, minor) =
            (get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?, get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?);
        Ok(Properties {
            architecture: format!("sm_{major}{minor}"),
            processors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            wave: get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            cache_bytes: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            memory_kilohertz: get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).unwrap_or(0),
            memory_bus_bits: get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH).unwrap_or(0),
            copy_engines: Some(get(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT)?),
            concurrent_kernels: get(CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS)? != 0,
            cooperative: get(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
            attributes: Attributes {
                vendor: Vendor::Cuda,
                integrated: get(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
                direct_from_host: get(CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST)? != 0,
                pageable_access: get(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0,
                host_page_tables: get(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)? != 0,
                xnack_variable: None,
            },
        })
    }

    /// Launches a kernel whose blocks are all resident at once.
    ///
    /// # Safety
    /// As for any launch.
    pub unsafe fn launch_cooperative(
        &self,
        function: *mut FunctionObject,
        grid: u32,
        block: u32,
        stream: *mut StreamObject,
        parameters: *mut *mut c_void,
    ) -> Code {
        let (function, stream) = (function.cast(), stream.cast());
        // SAFETY: the caller vouches for the launch.
        unsafe { sys::cuLaunchCooperativeKernel(function, grid, 1, 1, block, 1, 1, 0, stream, parameters) as Code }
    }

    /// Asks for more dynamic shared memory than the 48 KiB that a kernel gets unasked.
    ///
    /// # Safety
    /// `function` is loaded.
    pub unsafe fn allow_shared(&self, function: *mut FunctionObject, bytes: u32) -> Code {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        if bytes <= 48 << 10 {
            return SUCCESS;
        }
        // SAFETY: the caller vouches for the function.
        unsafe { sys::cuFuncSetAttribute(function.cast(), attribute, bytes.min(1 << 30) as c_int) as Code }
    }
}
