//! A build without MPI must not let each rank solve the whole problem by itself.
#![cfg(not(feature = "mpi"))]

use std::process::Command;

#[test]
fn several_ranks_are_refused_once() {
    let start = |rank: &str, size: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ambivec"));
        command
            .args(["--size", "2", "--device", "cpu"])
            .envs([("PMI_RANK", rank), ("PMI_SIZE", size)])
            .output()
            .unwrap()
    };
    let (first, second) = (start("0", "2"), start("1", "2"));
    assert_eq!(first.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&first.stderr).contains("--features mpi"));
    assert!(first.stdout.is_empty() && second.stdout.is_empty() && second.stderr.is_empty());
    assert!(start("0", "1").status.success());
}
