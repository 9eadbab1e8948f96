//! Runs tests against the mock libraries in `mock/`. A process loads a vendor's library once, so each
//! test runs again in a process of its own for each machine.

use std::{
    env,
    ffi::{CString, c_char},
    fs::{self, File},
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

/// The machines that the mock poses as: AMD's, then NVIDIA's.
pub const MACHINES: [&str; 6] = ["mi300a", "mi300a-xnack-off", "mi300x", "mi250x", "consumer-apu", "h100"];

/// The folder of the built mock, or `None` without the tools to build it.
static ROOT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let has = |tool| Command::new(tool).arg("--version").output().is_ok();
    if !(cfg!(target_os = "linux") && has("make") && has("g++")) {
        return None;
    }
    let root = env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp/mock-gpu");
    fs::create_dir_all(&root).unwrap();
    let lock = File::create(root.join("lock")).unwrap();
    lock.lock().unwrap();
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/mock");
    let built = Command::new("make").args(["-s", "-C", sources]).arg(format!("OUT={}", root.display())).output();
    let built = built.unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    Some(root)
});

/// A command that finds the mock, as `machine`, in place of both vendors' libraries.
pub fn command(program: impl Into<PathBuf>, machine: &str) -> Option<Command> {
    let Some(root) = &*ROOT else {
        eprintln!("skipped: the mock GPU needs Linux, make and g++");
        return None;
    };
    let mut command = Command::new(program.into());
    command.env("ROCM_PATH", root).env("CUDA_HOME", root).env("LD_LIBRARY_PATH", root.join("lib"));
    command.env("MOCK_MACHINE", if machine == "h100" { "mi300a" } else { machine }).env("MOCK_TEST", machine);
    // The mock keeps its own compiled kernels.
    command.env("AMBIVEC_CACHE_DIR", "").env_remove("AMBIVEC_DEVICE").env_remove("HSA_XNACK");
    Some(command)
}

/// The machine that a test runs as.
pub struct Mock {
    pub machine: String,
}

impl Mock {
    pub fn is_cuda(&self) -> bool {
        self.machine == "h100"
    }

    /// One of the mock's counters, such as `device_syncs` or `copied_bytes`.
    #[allow(unsafe_code)]
    pub fn count(&self, counter: &str) -> u64 {
        let counter = CString::new(counter).unwrap();
        // SAFETY: this is the function's signature.
        unsafe { self.function::<extern "C" fn(*const c_char) -> u64>("mock_count")(counter.as_ptr()) }
    }

    /// # Safety
    /// `F` is the type of that function of the runtime, which is loaded.
    #[allow(unsafe_code)]
    pub unsafe fn function<F: Copy>(&self, name: &str) -> F {
        let file = if self.is_cuda() { "libcuda.so" } else { "libamdhip64.so.6" };
        // SAFETY: the caller's promise.
        unsafe { *libloading::Library::new(file).unwrap().get::<F>(name).unwrap() }
    }
}

/// Runs `test`, which is the whole of the calling test, as each of `machines`, with more `variables`.
pub fn on_mock(machines: &[&str], variables: &[(&str, &str)], test: impl FnOnce(&Mock)) {
    if let Ok(machine) = env::var("MOCK_TEST") {
        return test(&Mock { machine });
    }
    for machine in machines {
        let Some(mut child) = command(env::current_exe().unwrap(), machine) else { return };
        rerun(child.envs(variables.iter().copied()), machine);
    }
}

/// Runs the calling test alone in `child`, which starts this program. It must pass there, as `machine`.
pub fn rerun(child: &mut Command, machine: &str) {
    let output = child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).output().unwrap();
    let log = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains("1 passed"), "as {machine}, {}:\n{log}", output.status);
}
