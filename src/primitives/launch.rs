//! Compiles a kernel for its types and sizes at first use, and launches it. `build.rs` writes the calls.

use std::{any::Any, fmt::Write, sync::Arc, time::Duration};

use super::{
    IndexArray, Items,
    items::{THREADS, Words},
};
use crate::{
    Queue, Result,
    backend::gpu::kernels::{COMPLEX, GROUPS},
    element::Dtype,
    host::Threads,
    kernel::{Grid, Kernel, Parameter},
};

/// What `build.rs` knows of a kernel.
pub(crate) struct KernelText {
    pub name: &'static str,
    /// None if only the host runs it.
    pub source: Option<&'static str>,
    /// The names of its type parameters, and of its sizes.
    pub types: &'static [&'static str],
    pub sizes: &'static [&'static str],
    /// It takes no complex types.
    #[cfg(test)]
    pub is_real: bool,
}

impl KernelText {
    pub fn source_for(&self, types: &[Dtype], sizes: &[usize]) -> String {
        let mut text = format!("#define AV_NAME {}\n", self.name);
        for (name, ty) in self.types.iter().zip(types) {
            _ = writeln!(text, "#define AV_TYPE_{name} {}", ty.in_source());
        }
        for (name, size) in self.sizes.iter().zip(sizes) {
            _ = writeln!(text, "#define AV_SIZE_{name} {size}");
        }
        let complex = if types.iter().any(|ty| ty.is_complex()) { COMPLEX } else { "" };
        text + GROUPS + complex + self.source.unwrap_or_default()
    }
}

type OnHost<S> = for<'a> fn(&Threads, <Words as Parameter>::OnHost<'a>, <S as Parameter>::OnHost<'a>);

/// A [`Kernel`] of any signature.
pub(crate) type Compiled = Arc<dyn Any + Send + Sync>;

/// The kernel for these types and sizes, which the context keeps.
pub(crate) fn compile<S: Parameter>(
    queue: &Queue,
    text: &KernelText,
    types: &[Dtype],
    sizes: &[usize],
    on_host: OnHost<S>,
) -> Result<Compiled> {
    let key = (text.name, types.iter().map(|ty| *ty as usize).chain(sizes.iter().copied()).collect());
    queue.shared().kernels.typed(key, || {
        let threads = queue.device().threads.clone();
        let builder = Kernel::<(Words, S)>::builder(text.name, &text.source_for(types, sizes));
        let builder = builder.block([THREADS as u32, 1, 1]).exact();
        let kernel = builder.on_host(move |(items, rest)| on_host(&threads, items, rest)).compile(&queue.context())?;
        Ok(Arc::new(kernel))
    })
}

pub(crate) fn launch<S: Parameter>(kernel: &Compiled, items: Items<'_>, arguments: S::Argument<'_>) -> Result<()> {
    let queue = items.queue;
    let kernel: &Kernel<(Words, S)> = kernel.downcast_ref().expect("no two kernels have the same name");
    let seconds = queue.device().seconds_for(items.work() * size_of::<f64>());
    let grid = Grid::new([items.blocks(), 1, 1]).lasting(Duration::from_secs_f64(seconds));
    // SAFETY: the host runs the same text on the same arguments with every index checked, as the tests do.
    unsafe { kernel.launch_parts(queue, grid, &items.words(&IndexArray::zeros(queue, 0)?), &arguments) }
}
