//! Compiles the binding against AMD's headers. The C text is made from the Rust declarations.

use std::{
    env,
    ffi::c_void,
    mem::offset_of,
    path::PathBuf,
    process::{Command, Output},
};

use crate::backend::gpu::{blas, compiler, driver, hip};

/// A Rust type that has a counterpart in C. `const` is left out: it is no part of the ABI, and
/// releases differ in it.
pub(crate) trait CType {
    fn in_c() -> String;
}

macro_rules! c_types {
    ($($ty:ty = $in_c:literal,)*) => {$(
        impl CType for $ty {
            fn in_c() -> String {
                $in_c.into()
            }
        }
    )*};
}

c_types! {
    c_void = "void",
    i32 = "int",
    u32 = "unsigned int",
    i64 = "int64_t",
    u64 = "unsigned long long",
    usize = "size_t",
    f32 = "float",
    f64 = "double",
    crate::Complex<f32> = "rocblas_float_complex",
    crate::Complex<f64> = "rocblas_double_complex",
    driver::HostFunction = "host_function",
    hip::DeviceRecord = "hipDeviceProp_tR0600",
    // `c_char` is one of these two, by platform.
    i8 = "char",
    u8 = "char",
}

impl<T: CType> CType for *mut T {
    fn in_c() -> String {
        T::in_c() + "*"
    }
}

impl<T: CType> CType for *const T {
    fn in_c() -> String {
        <*mut T>::in_c()
    }
}

pub(crate) struct Signature {
    pub name: &'static str,
    pub parameters: Vec<String>,
    pub result: String,
}

/// Everything that the binding assumes, each as a condition in C.
fn claims() -> Vec<String> {
    let tables = [
        driver::Common::signatures,
        hip::Release::signatures,
        hip::Specific::signatures,
        compiler::Calls::signatures,
        blas::Calls::signatures,
        blas::LongCalls::signatures,
    ];
    let signatures = tables.iter().flat_map(|table| table()).map(|Signature { name, parameters, result }| {
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        format!("__builtin_types_compatible_p(__typeof__({name}), {result}({parameters}))")
    });
    let constants = [driver::CONSTANTS, hip::CONSTANTS, blas::CONSTANTS].concat();
    let constants = constants.iter().map(|(name, value)| format!("{name} == {value}u"));
    let record = hip::DeviceRecord::in_c();
    let layout = [
        format!("sizeof({record}) == {}", size_of::<hip::DeviceRecord>()),
        format!("_Alignof({record}) == {}", align_of::<hip::DeviceRecord>()),
        format!("offsetof({record}, gcnArchName) == {}", offset_of!(hip::DeviceRecord, architecture)),
        format!("sizeof((({record}*)0)->gcnArchName) == {}", hip::ARCHITECTURE_BYTES),
        "HIPRTC_SUCCESS == 0".into(),
    ];
    signatures.chain(constants).chain(layout).collect()
}

/// `None`, after saying so, where the headers are absent.
fn compile(claims: &[String]) -> Option<Output> {
    let include = env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from).join("include");
    if !include.join("rocblas/rocblas.h").exists() {
        eprintln!("skipped: no HIP and rocBLAS headers in {}; see .ci/rocm", include.display());
        return None;
    }
    let mut text = String::from(
        "#include <stddef.h>\n#include <stdint.h>\n#define const\n\
         #include <hip/hip_runtime_api.h>\n#include <hip/hiprtc.h>\n#include <rocblas/rocblas.h>\n\
         typedef void (*host_function)(void*);\n",
    );
    text.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"wrong: {claim}\");\n")));
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    let flags = ["-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__", "-I"];
    Some(Command::new("cc").args(flags).arg(include).arg(file.path()).output().unwrap())
}

#[test]
fn the_binding_agrees_with_amds_headers() {
    let Some(output) = compile(&claims()) else { return };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_check_fails_for_each_claim_that_is_changed() {
    let spoil = |claim: &String| match claim.split_once(" == ") {
        Some((left, right)) => format!("{left} == 1 + {right}"),
        None if claim.ends_with("(void))") => claim.replace("(void))", "(int))"),
        // A last parameter that is one level more indirect.
        None => format!("{}*))", claim.strip_suffix("))").unwrap()),
    };
    let spoiled: Vec<_> = claims().iter().map(spoil).collect();
    let Some(output) = compile(&spoiled) else { return };
    let log = String::from_utf8_lossy(&output.stderr);
    let failures: Vec<_> = log.lines().filter(|line| line.contains("error")).collect();
    for claim in spoiled {
        assert!(failures.iter().any(|line| line.contains(&format!("wrong: {claim}"))), "{claim} passed");
    }
}
