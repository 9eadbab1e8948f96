//! Catches the host in the use of a device pointer, by taking its pages away while no simulated work runs.
//!
//! The handler of the fault notes it and gives the pages back, so the program goes on to an error that names the view.

use std::{
    ffi::{c_int, c_void},
    ops::Range,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst},
};

use parking_lot::Mutex;

use super::memory::page_bytes;
use crate::backend::Address;

/// What the handler knows of a guard. It may take no lock. An entry whose `end` is zero is free.
struct Entry {
    start: AtomicUsize,
    end: AtomicUsize,
    was_touched: AtomicBool,
}

/// Views past this many, in the whole process, go unguarded.
static ENTRIES: [Entry; 256] =
    [const { Entry { start: AtomicUsize::new(0), end: AtomicUsize::new(0), was_touched: AtomicBool::new(false) } }; _];
/// The handler that ours has replaced.
static EARLIER: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

impl Entry {
    fn range(&self) -> Range<Address> {
        self.start.load(SeqCst)..self.end.load(SeqCst)
    }

    fn pages(&self) -> Range<Address> {
        let (range, page) = (self.range(), page_bytes());
        range.start / page * page..range.end.next_multiple_of(page)
    }

    fn allow(&self, is_allowed: bool) {
        let pages = self.pages();
        let access = if is_allowed { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: the pages belong to a slab, which outlives its views. A failure only leaves them unguarded.
        unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), access) };
    }
}

extern "C" fn on_fault(signal: c_int, details: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes the details of this fault.
    let at = unsafe { (*details).si_addr() } as Address;
    let mut is_ours = false;
    for entry in ENTRIES.iter().filter(|entry| entry.pages().contains(&at)) {
        entry.was_touched.fetch_or(entry.range().contains(&at), SeqCst);
        entry.allow(true);
        is_ours = true;
    }
    if !is_ours {
        // SAFETY: `EARLIER` was set before this handler. The fault happens again, and goes there.
        unsafe { libc::sigaction(signal, EARLIER.load(SeqCst), ptr::null_mut()) };
    }
}

fn install_handler() {
    let ours = on_fault as *const () as libc::sighandler_t;
    // SAFETY: zeros are a valid action, and the handler touches only atomics and the system.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        if action.sa_sigaction != ours {
            EARLIER.store(Box::into_raw(Box::new(action)), SeqCst);
            action.sa_sigaction = ours;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
        }
    }
}

/// A device's guards, by their places in [`ENTRIES`].
#[derive(Default)]
pub(super) struct Guards(Vec<usize>);

impl Guards {
    /// `range` is not empty, and lies in a slab of whole pages.
    pub fn add(&mut self, range: Range<Address>) -> Option<usize> {
        static ADDING: Mutex<()> = Mutex::new(());
        let _alone = ADDING.lock();
        install_handler();
        let place = ENTRIES.iter().position(|entry| entry.range().end == 0)?;
        let entry = &ENTRIES[place];
        entry.was_touched.store(false, SeqCst);
        entry.start.store(range.start, SeqCst);
        entry.end.store(range.end, SeqCst);
        entry.allow(false);
        self.0.push(place);
        Some(place)
    }

    /// Returns whether the host has touched its range.
    pub fn remove(&mut self, place: usize) -> bool {
        let entry = &ENTRIES[place];
        let was_touched = entry.was_touched.load(SeqCst);
        entry.allow(true);
        entry.end.store(0, SeqCst);
        self.0.retain(|other| *other != place);
        self.allow(false);
        was_touched
    }

    pub fn allow(&self, is_allowed: bool) {
        self.0.iter().for_each(|&place| ENTRIES[place].allow(is_allowed));
    }

    /// Gives all pages back for good, since MPI uses them at times of its own.
    #[cfg(feature = "mpi")]
    pub fn give_up(&mut self) {
        self.allow(true);
        self.0.clear();
    }
}
