//! The `ambivec` program, on the mock and on AMD's real runtime.

use std::{env, path::Path, process::Command};

use serde_json::Value;

use crate::harness::{MACHINES, command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ambivec");

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

fn selftest(machine: &str, options: &[&str]) {
    let Some(mut program) = command(PROGRAM, machine) else { return };
    let device = if machine == "h100" { "cuda:0" } else { "hip:0" };
    let report = printed(program.args(["selftest", "--device", device]).args(options));
    assert!(report.contains("Mock") && report.contains(" 0 failed"), "as {machine}:\n{report}");
}

#[test]
fn every_machine_passes_the_conformance_suite() {
    MACHINES.into_iter().for_each(|machine| selftest(machine, &[]));
}

#[test]
fn forced_placements_pass_the_conformance_suite() {
    for (machine, placement) in [("mi300a", "mirrored"), ("mi300a-xnack-off", "aliased"), ("h100", "aliased")] {
        selftest(machine, &["--placement", placement]);
    }
}

#[test]
fn devices_says_what_xnack_would_save() {
    let Some(mut program) = command(PROGRAM, "mi300a-xnack-off") else { return };
    let list = printed(program.arg("devices")).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(list.contains("set HSA_XNACK=1 to halve the memory"), "{list}");
}

#[test]
fn with_rocm_and_no_gpu_the_program_says_so_and_uses_the_cpu() {
    let root = env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
    let has_gpu = ["/dev/kfd", "/dev/nvidiactl"].iter().any(|driver| Path::new(driver).exists());
    if has_gpu || !Path::new(&root).join("lib/libamdhip64.so").exists() {
        return eprintln!("skipped: this needs ROCm and no GPU; see .ci/rocm");
    }
    let list = printed(Command::new(PROGRAM).arg("devices"));
    assert!(list.contains("no device: HIP"), "{list}");
    let matrix = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&matrix, "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2.0\n").unwrap();
    let report =
        printed(Command::new(PROGRAM).env_remove("AMBIVEC_DEVICE").args(["solve", "--json"]).arg(matrix.path()));
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((report["device"].as_str(), report["converged"].as_bool()), (Some("cpu"), Some(true)));
}
