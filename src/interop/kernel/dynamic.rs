//! A kernel whose signature is known only at run time, for other languages.

use std::{ffi::c_void, sync::Arc};

use super::{Grid, Kernel, Unpacker, Untyped};
use crate::{Context, Queue, Result, coherence::Mode, element::Dtype, engine::Word, site::Origin};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Vector(Dtype, Mode),
    Indices,
    /// With its type in the source, and its bytes.
    Number(&'static str, usize),
}

impl Kind {
    fn declared(self) -> &'static str {
        match self {
            Self::Vector(ty, mode) => super::parameter::pointer_to(ty, mode),
            Self::Indices => "const unsigned*",
            Self::Number(declared, _) => declared,
        }
    }

    /// The address of an array's entries, or of a number.
    ///
    /// # Safety
    /// The words are those of a launch that runs now, with this parameter next.
    unsafe fn unpack(self, words: &mut Unpacker<'_>) -> *mut c_void {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Vector(_, Mode::Read) | Self::Indices => words.shared::<u8>().as_ptr().cast_mut().cast(),
                Self::Vector(ty, mode) if ty.is_single() => words.exclusive::<f32>(mode).as_mut_ptr().cast(),
                Self::Vector(_, mode) => words.exclusive::<f64>(mode).as_mut_ptr().cast(),
                // It is in the low bytes of its word, which come first.
                Self::Number(..) => std::ptr::from_ref(words.word()).cast_mut().cast(),
            }
        }
    }
}

pub(crate) struct DynamicKernel {
    untyped: Untyped,
    pub signature: Vec<Kind>,
}

impl DynamicKernel {
    pub fn compile(
        context: &Context,
        [name, source]: [&str; 2],
        signature: Vec<Kind>,
        block: [u32; 3],
        on_host: Option<impl Fn(&[*mut c_void]) + Send + Sync + 'static>,
    ) -> Result<Self> {
        let mut builder = Kernel::<usize>::builder(name, source).block(block);
        if let Some(body) = on_host {
            let signature = signature.clone();
            builder.on_host = Some(Arc::new(move |mut words: Unpacker<'_>| {
                // SAFETY: the back ends call this with the words of a launch of this signature, while it runs.
                body(&signature.iter().map(|kind| unsafe { kind.unpack(&mut words) }).collect::<Vec<_>>());
            }));
        }
        let untyped = builder.compile_with(context, signature.iter().map(|kind| kind.declared()).collect())?;
        Ok(Self { untyped, signature })
    }

    /// # Safety
    /// As for [`Kernel::launch`]. The words fit the signature.
    pub unsafe fn launch(&self, queue: &Queue, grid: Grid, words: &[Word<'_>]) -> Result<()> {
        let mut packed = grid.words();
        words.iter().for_each(|word| packed.0.push(*word));
        self.untyped.launch(queue, &grid, &mut packed.0, Origin::here(self.untyped.name))
    }
}
