//! `ambivec selftest`: the library's conformance suite, as a report to paste in a bug.

use std::env::{
    self,
    consts::{ARCH, OS},
};

use ambivec::{
    Context, Result,
    selftest::{self, Check, Verdict},
};
use serde_json::{Map, json};

use crate::{
    devices,
    output::{Exit, print},
    progress::Progress,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The variables that change which device is found, or how it behaves.
const SETTINGS: [&str; 7] = [
    "AMBIVEC_DEVICE",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_XNACK",
    "HSA_OVERRIDE_GFX_VERSION",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run this many times more random programs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    effort: u64,
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::Skipped => "skipped",
        _ => "failed",
    }
}

fn as_text(Check { name, verdict, detail, seconds, .. }: &Check) -> String {
    let colon = if detail.is_empty() { "" } else { ": " };
    format!("{:7} {seconds:6.2} s  {name}{colon}{detail}", word(*verdict))
}

pub fn run(context: &Context, args: &Args, json: bool) -> Result<Exit> {
    let settings = SETTINGS.iter().filter_map(|&name| Some((name, env::var(name).ok()?)));
    if !json {
        let set: String = settings.clone().map(|(name, value)| format!(", {name}={value:?}")).collect();
        let mode = if context.is_reproducible() { ", reproducible" } else { "" };
        print(format_args!("ambivec {VERSION} on {ARCH} {OS}{mode}{set}\n{}\n", devices::as_text(&context.info())))?;
    }
    // Each line is printed at once, so that a report of a crash or a hang shows how far the suite got.
    let mut progress = Some(Progress::start("testing"));
    let checks = selftest::run(context, args.effort, |check| {
        progress = None;
        if !json {
            // The last line reports a failure to print.
            let _ = print(as_text(check));
        }
        progress = Some(Progress::start("testing"));
    });
    drop(progress);
    let count = |verdict| checks.iter().filter(|check| word(check.verdict) == verdict).count();
    let [passed, failed, skipped] = ["passed", "failed", "skipped"].map(count);
    if json {
        let as_json = |Check { name, verdict, detail, seconds, .. }: &Check| json!({ "name": name, "verdict": word(*verdict), "detail": detail, "seconds": seconds });
        print(json!({
            "version": VERSION,
            "system": format!("{ARCH} {OS}"),
            "environment": settings.map(|(name, value)| (name.to_owned(), value.into())).collect::<Map<_, _>>(),
            "device": devices::as_json(&context.info()),
            "reproducible": context.is_reproducible(),
            "passed": failed == 0,
            "checks": checks.iter().map(as_json).collect::<Vec<_>>(),
        }))?;
    } else {
        print(format_args!("\n{passed} passed, {failed} failed, {skipped} skipped"))?;
    }
    Ok(if failed == 0 { Exit::Success } else { Exit::Unsolved })
}
