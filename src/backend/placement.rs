//! Where a vector's memory lives: a pure function of what the device reports.

use std::fmt;

/// Where the memory of a vector lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// One allocation in host memory: the CPU.
    HostOnly,
    /// One allocation that both the host and the device use, so nothing is ever copied.
    Aliased,
    /// One allocation on each side, each made on first use.
    Mirrored,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HostOnly => "host-only",
            Self::Aliased => "aliased",
            Self::Mirrored => "mirrored",
        })
    }
}

/// What a device's attributes mean for its memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MemoryTraits {
    /// The best placement.
    pub placement: Placement,
    /// Why, in a sentence for the user, with advice where a setting would do better.
    pub reason: String,
    /// The host can use `Memory::Device` directly. Otherwise an aliased vector takes `Memory::Pinned`.
    pub host_reaches_device: bool,
    /// Kernels can use any host memory, so an aliased context uses a caller's slice in place.
    pub device_reaches_pageable: bool,
}
