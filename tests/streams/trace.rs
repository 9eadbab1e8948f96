//! Timelines, and ranges for profilers.

use std::process::Command;

use ambivec::{
    Context, Placement, Result,
    ledger::{Span, Track},
};
use serde_json::Value;

use crate::{contexts, harness::on_mock};

#[test]
fn a_trace_shows_each_step_on_its_lane_in_the_order_of_the_data() -> Result<()> {
    for context in contexts() {
        assert!(context.finish_trace().is_err());
        let (mut x, buffer) = (context.zeros::<f64>(1000)?, context.pinned(1000)?);
        x.fill(0.0)?;
        context.start_trace()?;
        assert!(context.start_trace().is_err());
        x.upload(buffer)?;
        // More than the tracer keeps on the device at once.
        let (scaled, line) = ((0..300).try_for_each(|_| x.scale(2.0)), line!());
        scaled.and(x.download(vec![0.0; 1000])?.wait())?;
        let trace = context.finish_trace()?;
        let on = |track, cause| -> Vec<&Span> {
            trace.spans().iter().filter(|span| (span.track, span.cause) == (track, cause)).collect()
        };
        assert_eq!((on(Track::Host, "scale").len(), on(Track::Host, "scale")[0].line), (300, line));
        assert!(on(Track::Host, "fill").is_empty() && trace.left_out() == 0);
        if context.placement() == Placement::Mirrored {
            let (work, staging) = (on(Track::Queue, "scale"), on(Track::Staging, "download")[0]);
            let (up, down) = (on(Track::ToDevice, "upload")[0], on(Track::ToHost, "download")[0]);
            assert_eq!((up.bytes, work.len(), down.bytes), (8000, 300, 8000));
            assert!([up, work[0], work[299], down, staging].is_sorted_by_key(|span| span.start));
            assert!(on(Track::Host, "wait for a transfer")[0].is_wait);
        }
    }
    Ok(())
}

#[test]
fn the_command_writes_a_timeline_or_says_why_not() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ambivec"));
        command.args(["--size", "3", "--device", "sim:discrete", "--trace"]).arg(folder.path().join(name));
        command.output().unwrap()
    };
    assert!(run("run.json").status.success());
    let trace: Value = serde_json::from_slice(&std::fs::read(folder.path().join("run.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    for lane in ["host thread 1", "stream 1", "copies to device 1"] {
        let tid = &events.iter().find(|event| event["args"]["name"] == lane).expect(lane)["tid"];
        assert!(events.iter().any(|event| event["ph"] == "X" && event["tid"] == *tid && event["dur"].is_number()));
    }
    let refused = run("absent/run.json");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("absent/run.json") && refused.stdout.is_empty());
}

#[test]
fn the_transfer_benchmark_checks_its_data_and_reports_each_route() {
    for start in ["gate", "barrier", "free"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ambivec"));
        command.args([
            "bench",
            "transfer",
            "--device",
            "sim:discrete",
            "--peer",
            "sim:apu",
            "--powers",
            "12",
            "--json",
        ]);
        let output = command.args(["--start", start]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        let count = |route: &str| rows.iter().filter(|row| row["route"] == route && row["GB/s"].is_number()).count();
        assert_eq!(["up", "down", "both ways", "on device", "to sim:apu"].map(count), [2, 2, 2, 1, 1]);
    }
}

fn ranges_of_one_fill(mock: &crate::harness::Mock) -> [u64; 3] {
    let context = Context::open(if mock.is_cuda() { "cuda:0" } else { "hip:0" }).unwrap();
    let (filled, line) = (context.zeros::<f64>(8).unwrap().fill(1.0), line!());
    filled.unwrap();
    ["ranges_opened", "ranges_closed", &format!("fill at {}:{line}", file!())].map(|counter| mock.count(counter))
}

#[test]
fn an_attached_profiler_gets_named_ranges() {
    let attached = [("NVTX_INJECTION64_PATH", "tool.so"), ("ROCP_TOOL_LIBRARIES", "tool.so")];
    on_mock(&["mi300x", "h100"], &attached, |mock| assert_eq!(ranges_of_one_fill(mock), [1; 3]));
}

#[test]
fn there_are_no_ranges_without_a_profiler() {
    on_mock(&["mi300x", "h100"], &[], |mock| assert_eq!(ranges_of_one_fill(mock), [0; 3]));
}
