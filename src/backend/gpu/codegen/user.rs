//! The entry point around a user's `__device__` function.

use crate::{backend::UserKernel, ir::status};

/// The name of the entry point, which profilers show.
pub(crate) fn user_entry(kernel: &UserKernel) -> String {
    format!("ambivec_kernel_{}", kernel.name)
}

/// The user's source comes first, so that the compiler's log has the user's line numbers.
pub(crate) fn user_source(kernel: &UserKernel) -> String {
    let UserKernel { name, source, parameters, block, .. } = kernel;
    let arguments: Vec<String> =
        (UserKernel::PREFIX..).zip(parameters).map(|(word, ty)| format!("ambivec_word<{ty}>(a.w[{word}])")).collect();
    format!(
        "{source}

struct AmbivecWords {{ unsigned long long w[{words}]; }};
template <class Void> struct AmbivecPointer {{
    Void* at;
    template <class T> __device__ __forceinline__ operator T*() const {{ return static_cast<T*>(at); }}
}};
template <class T> __device__ __forceinline__ T ambivec_word(unsigned long long bits) {{
    union {{ unsigned long long bits; T value; }} word = {{bits}};
    return word.value;
}}
extern \"C\" __global__ void __launch_bounds__({threads}) {entry}(AmbivecWords a) {{
    if (a.w[0] && ((const double*)a.w[0])[{reason}] != 0) return;
    {name}({arguments});
}}
",
        entry = user_entry(kernel),
        words = UserKernel::PREFIX + parameters.len(),
        threads = block.iter().product::<u32>(),
        reason = status::REASON,
        arguments = arguments.join(", "),
    )
}
