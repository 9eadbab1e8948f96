//! One line of progress on stderr, if that is a terminal.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::Path,
    time::Duration,
};

use ambivec::{Error, ErrorKind, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Shows a task, its time and its detail until dropped.
pub struct Progress(ProgressBar);

fn style(detail: &str) -> ProgressStyle {
    ProgressStyle::with_template(&format!("{{prefix}} ({{elapsed}}) {detail}")).expect("the template is well formed")
}

impl Progress {
    pub fn start(task: &'static str) -> Self {
        let bar = if crate::output::is_muted() { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let bar = bar.with_style(style("{wide_msg}")).with_prefix(task).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            // So that the clock runs through steps that report nothing.
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self(bar)
    }

    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    pub fn update(&self, detail: impl Display) {
        self.0.set_message(detail.to_string());
    }

    /// Opens a file, or stdin for `-`, and shows how much of it has been read.
    pub fn open(&self, path: &Path) -> Result<impl Read + use<>> {
        let mut total = None;
        let source: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            let file = File::open(path).map_err(|error| Error::new(ErrorKind::Io, error.to_string()))?;
            total = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
            Box::new(file)
        };
        self.0.set_length(total.unwrap_or(0));
        self.0.set_style(style(if total.is_some() { "{bytes} of {total_bytes}" } else { "{bytes}" }));
        Ok(self.0.wrap_read(source))
    }
}
