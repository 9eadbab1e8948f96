//! Vectors

use std::{ops::Deref, sync::Arc};

use super::{
    argument::{In, Out, Slot, Text, size},
    context::CQueue,
    loan::Loan,
    options::choose,
    status::{AMBIVEC_BUSY, Outcome, Status, call, fail, invalid},
};
use crate::{
    Queue,
    element::Dtype,
    engine::{Distribution, Layout},
    handle::VectorHandle,
    runtime::Buffer,
};

/// The type of the entries of an array. A vector holds any but integers.
pub type Type = i32;
/// double
pub const AMBIVEC_F64: Type = 1;
/// float
pub const AMBIVEC_F32: Type = 2;
/// int32_t
pub const AMBIVEC_I32: Type = 3;
/// int64_t
pub const AMBIVEC_I64: Type = 4;
/// double complex
pub const AMBIVEC_COMPLEX_F64: Type = 5;
/// float complex
pub const AMBIVEC_COMPLEX_F32: Type = 6;

/// Numbers with a host side and a device side, which the library keeps in step. An operation goes to the queue of
/// its first vector and returns at once.
pub struct CVector {
    pub(super) handle: VectorHandle,
    /// On the handle that wrapped the caller's memory, and gives it back.
    pub(super) loan: Option<Loan>,
}

pub(super) fn element_type(number: Type) -> Outcome<Dtype> {
    match number {
        AMBIVEC_F64 => Ok(Dtype::F64),
        AMBIVEC_F32 => Ok(Dtype::F32),
        AMBIVEC_COMPLEX_F64 => Ok(Dtype::C64),
        AMBIVEC_COMPLEX_F32 => Ok(Dtype::C32),
        _ => invalid(format!(
            "the element type is {number}: use AMBIVEC_F64 or AMBIVEC_F32, or AMBIVEC_COMPLEX_F64 or _F32"
        )),
    }
}

pub(super) fn type_of(dtype: Dtype) -> Type {
    match dtype {
        Dtype::F32 => AMBIVEC_F32,
        Dtype::F64 => AMBIVEC_F64,
        Dtype::C32 => AMBIVEC_COMPLEX_F32,
        Dtype::C64 => AMBIVEC_COMPLEX_F64,
    }
}

impl Deref for CVector {
    type Target = VectorHandle;

    fn deref(&self) -> &VectorHandle {
        &self.handle
    }
}

impl From<VectorHandle> for CVector {
    fn from(handle: VectorHandle) -> Self {
        Self { handle, loan: None }
    }
}

impl CVector {
    pub(super) fn expect_unused(&self) -> Outcome {
        let state = self.root.0.lock();
        if let Some(claim) = state.claims.iter().find(|claim| claim.handle == self.identity()) {
            return fail(AMBIVEC_BUSY, format!("the vector is in use: {}", claim.describe()));
        }
        if self.loan.is_some() && Arc::strong_count(&self.root) > 1 {
            return fail(AMBIVEC_BUSY, "the vector wraps the caller's memory: destroy its parts and aliases first");
        }
        Ok(())
    }
}

pub(super) fn zeros(queue: &Queue, dtype: Dtype, len: usize, layout: Layout) -> Outcome<CVector> {
    Ok(VectorHandle::owning(Buffer::zeros(queue.device(), len, dtype.size())?, dtype, queue, layout).into())
}

/// Makes a vector of zeros. Each side gets its memory when it is first used.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_create(
    queue: In<CQueue>,
    element: Type,
    length: i64,
    vector: Slot<CVector>,
) -> Status {
    call(|| {
        vector.create(|| zeros(&queue.get("queue")?.0, element_type(element)?, size(length, "length")?, Layout::SERIAL))
    })
}

/// Makes a vector of zeros with the type, length, queue and distribution of `like`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_create_like(like: In<CVector>, vector: Slot<CVector>) -> Status {
    call(|| {
        vector.create(|| {
            let like = like.get("like")?;
            zeros(&like.queue, like.dtype, like.len(), like.layout.clone())
        })
    })
}

/// The same, with entries of another type.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_create_as(like: In<CVector>, element: Type, vector: Slot<CVector>) -> Status {
    call(|| {
        vector.create(|| {
            let like = like.get("like")?;
            zeros(&like.queue, element_type(element)?, like.len(), like.layout.clone())
        })
    })
}

/// Makes a handle to `length` entries of `whole` from `start` on, with no copy. Its reductions are over this rank
/// alone.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_part(whole: In<CVector>, start: i64, length: i64, part: Slot<CVector>) -> Status {
    call(|| part.create(|| Ok(whole.get("whole")?.part(size(start, "start")?, size(length, "length")?)?.into())))
}

/// Makes another handle to the same entries, whose operations and device views use `queue`, or the vector's own
/// queue if that is null.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_alias(vector: In<CVector>, queue: In<CQueue>, alias: Slot<CVector>) -> Status {
    call(|| {
        alias.create(|| {
            let vector = vector.get("vector")?;
            let queue = queue.optional("queue")?.map_or(&vector.queue, |queue| &queue.0).clone();
            queue.device().expect_same(vector.queue.device(), crate::site::Origin::here("the alias"))?;
            Ok(VectorHandle { queue, ..vector.handle.clone() }.into())
        })
    })
}

/// Gives the vector's "length" on this rank, its "global_length" on all, its "element" type, or the global
/// "first_index" of this rank's entries.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_query(vector: In<CVector>, name: Text, value: Out<i64>) -> Status {
    call(|| {
        let vector = vector.get("vector")?;
        let distribution = vector.layout.distribution();
        let facts = [
            ("length", vector.len() as i64),
            ("global_length", distribution.map_or(vector.len() as u64, Distribution::global_len) as i64),
            ("element", type_of(vector.dtype).into()),
            ("first_index", distribution.map_or(0, Distribution::first_index) as i64),
        ];
        value.set(choose("name", name.get("name")?, &facts)?)
    })
}

/// Frees the handle, unless a view through it is open. The library's memory lives on in parts and aliases, and
/// until its queued work is done. The caller's memory goes back, as ambivec_vector_wrap says; that is refused while
/// it has parts or aliases. If the values cannot be copied back, the handle stays for another try or for
/// ambivec_vector_discard.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_destroy(vector: Slot<CVector>) -> Status {
    call(|| CVector::end(&vector, true))
}
