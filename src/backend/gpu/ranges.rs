//! Named ranges for the vendors' profilers: NVTX and ROCTx.

use std::{
    env,
    ffi::{CString, c_char, c_int},
};

use super::{Vendor, bind::Library};

/// The variables by which Nsight, and both generations of rocprof, load themselves into a process.
const NVIDIA_PROFILERS: &[&str] = &["NVTX_INJECTION64_PATH"];
const AMD_PROFILERS: &[&str] = &["ROCP_TOOL_LIBRARIES", "HSA_TOOLS_LIB"];
/// Newest first. CUDA 12.9 renamed its library, and rocprofv3 hears only the one of its own SDK.
const NVTX: &[&str] = &["libnvtx3interop.so.1", "libnvToolsExt.so.1"];
const ROCTX: &[&str] = &["librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0", "libroctx64.so.4"];

pub(crate) struct Ranges {
    push: unsafe extern "C" fn(*const c_char) -> c_int,
    pop: unsafe extern "C" fn() -> c_int,
}

impl Ranges {
    /// The vendor's library, if it is installed, and a profiler is attached or `AMBIVEC_RANGES` is 1.
    pub(super) fn find(vendor: Vendor) -> Option<Self> {
        let attached = || vendor.pick(NVIDIA_PROFILERS, AMD_PROFILERS).iter().any(|name| env::var_os(name).is_some());
        if !env::var_os("AMBIVEC_RANGES").map_or_else(attached, |asked| asked == "1") {
            return None;
        }
        let library = vendor.pick(NVTX, ROCTX).iter().find_map(|&name| Library::find(vendor, &[name.into()]).ok())?;
        let [push, pop] = vendor.pick(["nvtxRangePushA", "nvtxRangePop"], ["roctxRangePushA", "roctxRangePop"]);
        // SAFETY: both vendors declare the two functions so.
        unsafe { Some(Self { push: library.function(push).ok()?, pop: library.function(pop).ok()? }) }
    }

    /// Opens a range on this thread.
    pub fn push(&self, name: String) {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the name is terminated, and the library copies it.
        unsafe { (self.push)(name.as_ptr()) };
    }

    /// Closes this thread's latest range.
    pub fn pop(&self) {
        // SAFETY: the call has no preconditions.
        unsafe { (self.pop)() };
    }
}
