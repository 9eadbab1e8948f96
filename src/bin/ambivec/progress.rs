//! One line of progress on stderr, if that is a terminal and the work takes a while.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Read, Write},
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_millis(250);
/// The line must not wrap, or it could not be overwritten.
const WIDTH: usize = 79;

/// Shows a task, its detail and its time until dropped. A thread draws it, so the clock runs through
/// steps that report nothing.
pub struct Progress(Option<Painter>);

struct Painter {
    detail: Arc<Mutex<String>>,
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Progress {
    pub fn start(task: &'static str) -> Self {
        Self((io::stderr().is_terminal() && !crate::output::is_muted()).then(|| Painter::spawn(task)).flatten())
    }

    pub fn is_shown(&self) -> bool {
        self.0.is_some()
    }

    pub fn update(&self, detail: impl Display) {
        if let Some(painter) = &self.0 {
            *painter.detail.lock().unwrap_or_else(PoisonError::into_inner) = format!(": {detail}");
        }
    }

    /// Reports how much of `source`, which has `total` bytes if that is known, has been read.
    pub fn reading(&self, source: impl Read, total: Option<u64>) -> impl Read {
        Metered { source, progress: self, done: 0, total }
    }
}

impl Painter {
    fn spawn(task: &'static str) -> Option<Self> {
        let (detail, (stop, stopped)) = (Arc::new(Mutex::new(String::new())), mpsc::channel());
        let (shared, start) = (detail.clone(), Instant::now());
        let paint = move || {
            let mut widest = 0;
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let detail = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let line = format!("{task}{detail} ({:.0} s)", start.elapsed().as_secs_f64());
                widest = line.len().clamp(widest, WIDTH);
                let _ = write!(io::stderr(), "\r{line:widest$.WIDTH$}");
            }
            if widest > 0 {
                let _ = write!(io::stderr(), "\r{:widest$}\r", "");
            }
        };
        Some(Self { detail, stop, thread: thread::Builder::new().spawn(paint).ok()? })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(Painter { stop, thread, .. }) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

struct Metered<'a, R> {
    source: R,
    progress: &'a Progress,
    done: u64,
    total: Option<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.done += count as u64;
        match self.total {
            Some(total) => self.progress.update(format_args!("{} of {} MiB", self.done >> 20, total >> 20)),
            None => self.progress.update(format_args!("{} MiB", self.done >> 20)),
        }
        Ok(count)
    }
}
