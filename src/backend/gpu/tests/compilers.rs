//! The vendors' real compilers and AMD's real runtime, none of which needs a GPU.

use std::{
    env,
    sync::{Arc, LazyLock},
};

use super::fixture::users;
use crate::{
    Error, ErrorKind, Result,
    backend::{
        UserKernel,
        gpu::{
            self, Vendor,
            cache::DiskCache,
            codegen::{self, Target},
            compiler::{Compiler, Contraction},
            driver::Driver,
        },
    },
    catalog,
    element::Dtype,
    engine::Code,
    ir::Kernel,
};

static KERNELS: LazyLock<Vec<Arc<Kernel>>> = LazyLock::new(|| [catalog::kernels(), catalog::recorded()].concat());

const NO_CACHE: DiskCache = DiskCache { folder: None };

/// `None`, after saying so, if a library is absent. One that is there and fails must not pass as a skip.
fn present<T>(loaded: Result<T>) -> Option<T> {
    let skip = |why: &Error| {
        assert!(why.to_string().starts_with("no lib"), "{why}");
        eprintln!("skipped: {why}; see .ci/rocm");
    };
    loaded.inspect_err(skip).ok()
}

fn compiler(vendor: Vendor) -> Option<&'static Compiler> {
    // The ROCm of `.ci/rocm` brings a newer C++ library than the system's, which NVRTC would load first.
    _ = Driver::load(Vendor::Hip);
    present(Compiler::load(vendor, vendor.pick("sm_90", "gfx90a")))
}

/// A kernel's source, fenced off from the others in its unit.
fn fenced(number: usize, entry: &str, source: &str) -> String {
    let macros = source.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
    let undefine: String = macros.chain([entry]).map(|name| format!("#undef {name}\n")).collect();
    format!("#define {entry} {entry}_{number}\nnamespace kernel_{number} {{\n{source}}}\n{undefine}")
}

/// The kernel of `ambivec poisson`, with `p` nodes and `q` points to a side.
fn hexahedra([p, q, factors]: [u32; 3]) -> UserKernel {
    let cells = (128 / (q * q)).max(1);
    let source = format!(
        "constexpr int P = {p}, Q = {q}, CELLS = {cells}, FACTORS = {factors};
        constexpr unsigned KIND_SHIFT = 30, INDEX = ~0u >> 2, NOTHING = ~1u, SHARED = 1, GHOST = 2, FIXED = 3;
        __constant__ double VALUES[Q * Q] = {{1}}, SLOPES[Q * Q] = {{2}};
        __constant__ double VALUES_BACK[Q * Q] = {{3}}, SLOPES_BACK[Q * Q] = {{4}};\n{}",
        include_str!("../../../bin/ambivec/poisson/hex/kernel.h")
    );
    let (read, indices, write) = ("const double*", "const unsigned*", "double*");
    let parameters = vec![read, indices, indices, read, read, write, write, "unsigned"];
    UserKernel {
        name: "hexahedra".into(),
        source: source.into(),
        parameters,
        block: [cells * q * q, 1, 1],
        on_host: None,
        exact: false,
    }
}

fn compile_every_kernel(vendor: Vendor, architecture: &str, wave: u32) {
    let Some(compiler) = compiler(vendor) else { return };
    let target = Target { vendor, wave, processors: 100 };
    let mut sources = Vec::new();
    // What takes long, and hardly depends on the target, is compiled for only some of them.
    let is_first_of_vendor = ["sm_90", "gfx942:sramecc+:xnack+"].contains(&architecture);
    let is_complex = |kernel: &Kernel| kernel.steps.iter().any(|step| step.ty().is_some_and(Dtype::is_complex));
    let runs_there = KERNELS.iter().filter(|kernel| vendor == Vendor::Cuda || !codegen::cooperative(kernel));
    for kernel in runs_there.filter(|kernel| is_first_of_vendor || !is_complex(kernel)) {
        let has_shortcut = kernel.blas.is_some() && !kernel.outputs.is_empty();
        for shortcut in [false].into_iter().chain(has_shortcut.then_some(true)) {
            sources.push((codegen::entry(kernel), codegen::source(kernel, &target, shortcut)));
        }
    }
    sources.sort();
    sources.dedup();
    if is_first_of_vendor || wave == 32 && vendor == Vendor::Hip {
        sources.extend(catalog::sparse_sources().into_iter().map(|source| ("entry".into(), source)));
    }
    // hipRTC spends longer on its own headers than on a kernel, so all but the first share their units.
    let fenced: Vec<_> = sources.iter().enumerate().map(|(k, (entry, source))| fenced(k, entry, source)).collect();
    let mut units: Vec<_> = fenced[1..].chunks(32).map(<[_]>::concat).collect();
    units.extend([sources.swap_remove(0).1, codegen::user_source(&users("x[threadIdx.x] = sqrt(2.0);"))]);
    units.extend([[2, 2, 6], [5, 6, 1], [9, 10, 6]].map(|sizes| codegen::user_source(&hexahedra(sizes))));
    let folder = env::current_exe().unwrap().ancestors().nth(3).map(|target| target.join("tmp/kernels"));
    let cache = DiskCache { folder };
    for unit in units {
        let code = compiler.build(&unit, architecture, Contraction::Off, &cache).unwrap_or_else(|why| panic!("{why}"));
        assert!(code.starts_with(b"\x7fELF"));
    }
}

#[test]
fn every_kernel_compiles_for_mi300_with_xnack() {
    compile_every_kernel(Vendor::Hip, "gfx942:sramecc+:xnack+", 64);
}

#[test]
fn every_kernel_compiles_for_mi300_without_xnack() {
    compile_every_kernel(Vendor::Hip, "gfx942:sramecc+:xnack-", 64);
}

#[test]
fn every_kernel_compiles_for_mi200() {
    compile_every_kernel(Vendor::Hip, "gfx90a", 64);
}

#[test]
fn every_kernel_compiles_for_radeon() {
    compile_every_kernel(Vendor::Hip, "gfx1100", 32);
}

#[test]
fn every_kernel_compiles_for_h100() {
    compile_every_kernel(Vendor::Cuda, "sm_90", 32);
}

#[test]
fn on_mi300_a_product_keeps_its_loads_in_flight_and_a_sum_writes_the_cache_back_once() {
    let Some(compiler) = compiler(Vendor::Hip) else { return };
    let count = |code: Code, is_wanted: fn(u32) -> bool| {
        let kernel = code.template(Dtype::F64).kernel(8, &[], true, false);
        let source = codegen::source(&kernel, &Target { vendor: Vendor::Hip, wave: 64, processors: 100 }, false);
        let compiled = compiler.build(&source, "gfx942:xnack+", Contraction::Off, &NO_CACHE).unwrap();
        compiled.as_chunks().0.iter().filter(|word| is_wanted(u32::from_le_bytes(**word))).count()
    };
    // `s_waitcnt vmcnt(0)`: each of the three row loops may have three, and the slice's header one.
    let waits = count(Code::Product, |word| word & 0xffff_c00f == 0xbf8c_0000);
    assert!((3..=10).contains(&waits), "{waits} waits for all loads");
    // `buffer_wbl2`
    assert_eq!(count(Code::Sum, |word| word >> 18 & 0x3f7f == 0x3828), 1);
}

#[test]
fn a_failure_carries_the_compilers_log() {
    for (vendor, architecture) in [(Vendor::Cuda, "sm_90"), (Vendor::Hip, "gfx90a")] {
        let Some(compiler) = compiler(vendor) else { continue };
        let source = codegen::user_source(&users("x[0] = nonsense;"));
        let error = compiler.build(&source, architecture, Contraction::Default, &NO_CACHE).unwrap_err();
        assert!(error.kind() == ErrorKind::Compile && error.to_string().contains("nonsense"), "{error}");
    }
}

#[test]
fn a_changed_header_is_not_served_from_the_cache() {
    let (Some(compiler), folder) = (compiler(Vendor::Cuda), tempfile::tempdir().unwrap()) else { return };
    let (header, cache) = (folder.path().join("k.h"), DiskCache { folder: Some(folder.path().into()) });
    let source = format!("# include {header:?}\nextern \"C\" __global__ void f(int* x) {{ *x = K; }}");
    let [first, second] = [1, 2].map(|k| {
        std::fs::write(&header, format!("#define K {k}")).unwrap();
        compiler.build(&source, "sm_90", Contraction::Default, &cache).unwrap()
    });
    assert!(first != second);
}

#[test]
fn a_newer_nvidia_device_gets_ptx_without_contraction() {
    let Some(compiler) = compiler(Vendor::Cuda) else { return };
    let source = "extern \"C\" __global__ void f(double* x) { x[0] = x[1] * x[2] + x[3]; }";
    for (contraction, fused) in [(Contraction::Off, false), (Contraction::Default, true)] {
        let ptx = compiler.build(source, "sm_990", contraction, &NO_CACHE).unwrap();
        assert_eq!(String::from_utf8(ptx).unwrap().contains("fma.rn"), fused);
    }
    assert_eq!(Compiler::load(Vendor::Cuda, "sm_35").err().unwrap().kind(), ErrorKind::Unavailable);
}

#[test]
fn amds_compiler_heeds_the_contraction_option_and_never_sees_a_false_target() {
    let Some(compiler) = compiler(Vendor::Hip) else { return };
    let build = |sum: &str, contraction| {
        let source = format!("extern \"C\" __global__ void f(double* x) {{ x[0] = {sum}; }}");
        let code = compiler.build(&source, "gfx90a", contraction, &NO_CACHE).unwrap();
        // The high half of the first word of a `v_mul_f64`.
        code.chunks(4).any(|word| word.ends_with(&[0x81, 0xd2]))
    };
    assert!(build("x[1] * x[2] + x[3]", Contraction::Off) && !build("x[1] * x[2] + x[3]", Contraction::Default));
    assert_eq!(Compiler::load(Vendor::Hip, "gfx1100:xnack+").err().unwrap().kind(), ErrorKind::Unavailable);
}

#[test]
fn amds_runtime_without_a_gpu_reports_no_device() {
    if std::path::Path::new("/dev/kfd").exists() {
        return eprintln!("skipped: this machine has an AMD GPU");
    }
    let Some(_) = present(Driver::load(Vendor::Hip)) else { return };
    let error = gpu::count(Vendor::Hip).unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.to_string().starts_with("no device"), "{error}");
}
