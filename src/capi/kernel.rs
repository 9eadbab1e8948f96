//! The caller's kernels
//!
//! A kernel is a __device__ function in the C++ that CUDA and HIP share. It is compiled at run time, and ordered and
//! recorded like a built-in operation. Its signature lists its parameters, with commas between them:
//!
//! "read double", "write double" or "update double", and the same for float, double complex and float complex: a
//! vector, as a pointer. One to write is wholly set and not read. A complex one converts to a pointer to any type, such
//! as double2. "indices": an ambivec_indices, as const unsigned *. "double", "float", "int32" or "int64".

use std::ffi::c_void;

use super::{
    argument::{In, Slot, Text, array, size},
    context::{CContext, CQueue},
    indices::CIndices,
    options::{COptions, Settings, choose},
    status::{AMBIVEC_MISMATCH, Outcome, Status, call, fail},
    vector::CVector,
};
use crate::{
    coherence::Mode,
    element::Dtype,
    engine::Word,
    interop::kernel::{
        Grid,
        dynamic::{DynamicKernel, Kind},
    },
};

/// A compiled kernel, for one context.
pub struct CKernel {
    kernel: DynamicKernel,
    shared_bytes: usize,
}

/// What the CPU and the simulated devices run in place of a whole grid, on any thread. For each parameter it gets the
/// address of the entries or of the number. It must not call this library.
pub type HostKernel = Option<unsafe extern "C" fn(data: *mut c_void, arguments: *const *mut c_void)>;

const PARAMETERS: [(&str, Kind); 17] = [
    ("read double", Kind::Vector(Dtype::F64, Mode::Read)),
    ("write double", Kind::Vector(Dtype::F64, Mode::Write)),
    ("update double", Kind::Vector(Dtype::F64, Mode::ReadWrite)),
    ("read float", Kind::Vector(Dtype::F32, Mode::Read)),
    ("write float", Kind::Vector(Dtype::F32, Mode::Write)),
    ("update float", Kind::Vector(Dtype::F32, Mode::ReadWrite)),
    ("read double complex", Kind::Vector(Dtype::C64, Mode::Read)),
    ("write double complex", Kind::Vector(Dtype::C64, Mode::Write)),
    ("update double complex", Kind::Vector(Dtype::C64, Mode::ReadWrite)),
    ("read float complex", Kind::Vector(Dtype::C32, Mode::Read)),
    ("write float complex", Kind::Vector(Dtype::C32, Mode::Write)),
    ("update float complex", Kind::Vector(Dtype::C32, Mode::ReadWrite)),
    ("indices", Kind::Indices),
    ("double", Kind::Number("double", 8)),
    ("float", Kind::Number("float", 4)),
    ("int32", Kind::Number("int", 4)),
    ("int64", Kind::Number("long long", 8)),
];

/// Compiles the function `name` in `source`, or finds it in the cache on disk. The message of a source that does not
/// compile holds the compiler's log. `on_host` may be null if only GPUs run it.
///
/// Options: block_x (256), block_y and block_z (1), the threads of a block; shared_bytes, its dynamic shared memory.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_kernel_create(
    context: In<CContext>,
    name: Text,
    source: Text,
    signature: Text,
    on_host: HostKernel,
    data: *mut c_void,
    options: In<COptions>,
    kernel: Slot<CKernel>,
) -> Status {
    call(|| {
        kernel.create(|| {
            let parameter =
                |text: &str| choose("parameter", &Vec::from_iter(text.split_whitespace()).join(" "), &PARAMETERS);
            let signature = signature.get("signature")?.split(',').map(parameter).collect::<Outcome<_>>()?;
            let (block, shared_bytes) = Settings::read(&options, |settings| {
                let [x, y, z] = ["block_x", "block_y", "block_z"].map(|name| settings.value(name));
                Ok((
                    [x?.unwrap_or(256), y?.unwrap_or(1), z?.unwrap_or(1)],
                    settings.value("shared_bytes")?.unwrap_or(0),
                ))
            })?;
            let data = data.expose_provenance();
            let on_host = on_host.map(|body| {
                // SAFETY: the caller's function gets the caller's data.
                move |arguments: &[*mut c_void]| unsafe {
                    body(std::ptr::with_exposed_provenance_mut(data), arguments.as_ptr())
                }
            });
            let (context, text) = (&context.get("context")?.context, [name.get("name")?, source.get("source")?]);
            Ok(CKernel { kernel: DynamicKernel::compile(context, text, signature, block, on_host)?, shared_bytes })
        })
    })
}

/// Queues so many blocks of the kernel, behind whatever its arguments conflict with. For each parameter, `arguments`
/// has the handle, or the address of the number. The kernel must stay within its vectors, and write only as its
/// signature says.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_kernel_launch(
    kernel: In<CKernel>,
    queue: In<CQueue>,
    blocks_x: i64,
    blocks_y: i64,
    blocks_z: i64,
    arguments: *const *mut c_void,
) -> Status {
    call(|| {
        let CKernel { kernel, shared_bytes } = kernel.get("kernel")?;
        let grid = Grid::new([size(blocks_x, "blocks_x")?, size(blocks_y, "blocks_y")?, size(blocks_z, "blocks_z")?]);
        let (count, name) = (kernel.signature.len(), "one of arguments");
        // SAFETY: the header asks for a pointer for each parameter, and a handle is one. Each is used as one of these.
        let (pointers, vectors, indices) = unsafe {
            (
                array(arguments, count, "arguments")?,
                array(arguments.cast::<In<CVector>>(), count, "")?,
                array(arguments.cast::<In<CIndices>>(), count, "")?,
            )
        };
        let (mut words, mut claims) = (Vec::new(), Vec::new());
        for (k, kind) in kernel.signature.iter().enumerate() {
            words.push(match *kind {
                Kind::Vector(dtype, mode) => {
                    let vector = vectors[k].get(name)?;
                    if vector.dtype != dtype {
                        return fail(
                            AMBIVEC_MISMATCH,
                            format!("argument {k} holds {:?}, and the kernel takes {dtype:?}", vector.dtype),
                        );
                    }
                    claims.push(if mode.writes() { vector.write(name)?.0 } else { vector.read(name)? });
                    Word::Memory(vector.region(), mode)
                }
                Kind::Indices => indices[k].get(name)?.0.input(),
                Kind::Number(_, bytes) => {
                    let mut word = [0; size_of::<usize>()];
                    // SAFETY: the header asks for the address of such a number.
                    word[..bytes].copy_from_slice(unsafe { array(pointers[k].cast::<u8>(), bytes, name)? });
                    Word::Number(usize::from_le_bytes(word))
                }
            });
        }
        // SAFETY: the header asks of the kernel what `launch` does, and the claims keep its vectors apart.
        unsafe { kernel.launch(&queue.get("queue")?.0, grid.shared_bytes(*shared_bytes), &words) }.map_err(Into::into)
    })
}

/// Frees the handle. Launches that are queued still run, and need `data`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_kernel_destroy(kernel: Slot<CKernel>) -> Status {
    call(|| kernel.destroy())
}
