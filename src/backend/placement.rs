//! Where a vector's memory lives: a pure function of what the device reports.

use std::fmt;

use super::gpu::Vendor;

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

/// What a device reports about its memory. Unified addressing is left out: every GPU claims it.
#[derive(Clone, Debug)]
pub(crate) struct Attributes {
    pub vendor: Vendor,
    /// The GPU has no memory apart from the host's.
    pub integrated: bool,
    /// The host reaches the device's memory coherently (`DirectManagedMemAccessFromHost`).
    pub direct_from_host: bool,
    /// Kernels reach any host memory (`PageableMemoryAccess`). On AMD's devices, this means XNACK is on.
    pub pageable_access: bool,
    /// They do so through the host's own page tables. Only NVIDIA's driver reports this reliably.
    pub host_page_tables: bool,
    /// The value of `HSA_XNACK`, which shapes the advice and never the decision.
    pub xnack_variable: Option<String>,
}

/// The best placement for a device, and what a forced one can rely on.
pub(crate) fn decide(device: &Attributes) -> MemoryTraits {
    let amd = device.vendor == Vendor::Hip;
    let coherent = if amd { device.direct_from_host } else { device.pageable_access && device.host_page_tables };
    let (placement, reason) = match (device.integrated, coherent) {
        (true, true) if !amd => (Placement::Aliased, "host and device share one coherent memory".into()),
        (true, true) if device.pageable_access => {
            (Placement::Aliased, "host and device share one coherent memory, and XNACK is on".into())
        }
        (true, true) => {
            let advice = xnack_advice(device.xnack_variable.as_deref());
            let saving = "to halve the memory of each vector that both sides use, and to drop every copy between them";
            (Placement::Mirrored, format!("host and device share one memory, but XNACK is off: {advice} {saving}"))
        }
        (true, false) => {
            (Placement::Mirrored, "the GPU is integrated, but its memory is not coherent with the host's".into())
        }
        (false, true) => (
            Placement::Mirrored,
            "the link to the host is coherent, but the GPU has a memory of its own, which is much faster".into(),
        ),
        (false, false) => (Placement::Mirrored, "the GPU is discrete, with a memory of its own".into()),
    };
    MemoryTraits {
        placement,
        reason,
        host_reaches_device: amd && device.integrated && coherent,
        device_reaches_pageable: if amd { device.pageable_access } else { coherent },
    }
}

fn xnack_advice(variable: Option<&str>) -> String {
    match variable {
        None | Some("0") => "set HSA_XNACK=1".into(),
        Some("1") => "HSA_XNACK=1 had no effect, so check that the driver and every visible GPU support it,".into(),
        Some(other) => format!("ROCm ignores HSA_XNACK={other:?}, so set exactly HSA_XNACK=1"),
    }
}

#[cfg(test)]
mod tests {
    use super::{Placement::*, Vendor::*, *};

    fn machine(vendor: Vendor, flags: [u8; 4], xnack: Option<&str>) -> MemoryTraits {
        let [integrated, direct_from_host, pageable_access, host_page_tables] = flags.map(|flag| flag == 1);
        let xnack_variable = xnack.map(String::from);
        decide(&Attributes { vendor, integrated, direct_from_host, pageable_access, host_page_tables, xnack_variable })
    }

    #[test]
    fn only_one_coherent_memory_is_aliased() {
        // The flags are: integrated, direct from host, pageable access, host page tables.
        let table = [
            ("MI300A, XNACK on", Hip, [1, 1, 1, 0], (Aliased, true, true)),
            ("MI300A, XNACK off", Hip, [1, 1, 0, 0], (Mirrored, true, false)),
            ("MI300X, XNACK on", Hip, [0, 0, 1, 0], (Mirrored, false, true)),
            ("MI250X on a coherent link, XNACK on", Hip, [0, 1, 1, 0], (Mirrored, false, true)),
            ("consumer APU", Hip, [1, 0, 0, 0], (Mirrored, false, false)),
            ("H100", Cuda, [0, 0, 0, 0], (Mirrored, false, false)),
            ("H100 that migrates host pages", Cuda, [0, 0, 1, 0], (Mirrored, false, false)),
            ("GH200", Cuda, [0, 1, 1, 1], (Mirrored, false, true)),
            ("NVIDIA, integrated and coherent", Cuda, [1, 0, 1, 1], (Aliased, false, true)),
        ];
        for (name, vendor, flags, expected) in table {
            for xnack in [None, Some("0"), Some("1")] {
                let traits = machine(vendor, flags, xnack);
                let found = (traits.placement, traits.host_reaches_device, traits.device_reaches_pageable);
                assert_eq!(found, expected, "{name}");
                assert_eq!(traits.reason.contains("HSA_XNACK"), name == "MI300A, XNACK off", "{name}");
            }
        }
    }

    #[test]
    fn the_advice_follows_the_variable() {
        let reason = |xnack| machine(Hip, [1, 1, 0, 0], xnack).reason;
        assert!(reason(None).contains("set HSA_XNACK=1 to halve the memory"));
        assert!(reason(Some("1")).contains("had no effect"));
        assert!(reason(Some("true")).contains("ignores HSA_XNACK=\"true\""));
    }
}
