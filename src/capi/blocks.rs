//! Block preconditioners
//!
//! For vectors across ranks these calls are collective. Blocks are real.

use std::{ffi::c_void, sync::Arc};

use super::{
    argument::{In, Slot, Text, array, handles, size},
    indices::Numbering,
    operator::{COperator, Erased, Typed},
    options::choose,
    recipe::{FORMS, SharedBlocks},
    status::{Outcome, Status, call, invalid},
    stored::Stored,
    vector::{CVector, Type},
};
use crate::{
    Element,
    element::with_real_type,
    solver::{BlockMatrix, BlockPreconditioner, Fields},
};

const MOST_FIELDS: usize = 64;

/// As `typed`, and refuses a complex type.
macro_rules! real_typed {
    ($dtype:expr, $element:ident => $body:expr) => {
        match $dtype {
            complex if complex.is_complex() => invalid("blocks need real vectors and a real matrix"),
            real => with_real_type!(real, $element => $body),
        }
    };
}

/// A division of the unknowns into fields, and perhaps a matrix that is cut along them.
pub struct CBlocks(Erased);

struct Cut<T: Element> {
    fields: Fields,
    matrix: Option<BlockMatrix<T>>,
}

impl CBlocks {
    fn cut<T: Element>(&self) -> Outcome<Arc<Cut<T>>> {
        self.0.get::<T, _>("blocks")
    }
}

impl<T: Element> Cut<T> {
    fn matrix(&self) -> Outcome<&BlockMatrix<T>> {
        self.matrix.as_ref().map_or_else(|| invalid("the blocks were made without a matrix"), Ok)
    }
}

/// Divides vectors such as `like` into `count` fields, at most 64. `fields` names one for each entry; it has the type
/// `index` and counts from `base`. If `matrix` is not null, its blocks are copied out on the device.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_blocks_create(
    like: In<CVector>,
    count: i64,
    index: Type,
    base: i32,
    fields: *const c_void,
    matrix: In<COperator>,
    blocks: Slot<CBlocks>,
) -> Status {
    call(|| {
        blocks.create(|| {
            let (like, count) = (like.get("like")?, size(count, "count")?);
            if !(1..=MOST_FIELDS).contains(&count) {
                return invalid(format!("count is {count}, and must be from 1 to {MOST_FIELDS}"));
            }
            // SAFETY: the header asks for a field for each entry.
            let named: &[usize] = &unsafe { Numbering(index, base).read(fields, like.len(), "fields")? };
            let entries = (0..count).map(|field| (0..named.len()).filter(move |&entry| named[entry] == field));
            real_typed!(like.dtype, T => {
                let fields = Fields::new(&like.read("like")?.view::<T>(), entries)?;
                let matrix = match matrix.optional("matrix")? {
                    Some(matrix) => Some(BlockMatrix::new(matrix.typed::<T>("matrix")?.as_matrix()?, &fields)?),
                    None => None,
                };
                Ok(CBlocks(Erased::new::<T>(Cut { fields, matrix })))
            })
        })
    })
}

/// Makes a matrix of the block with the rows of field i and the columns of field j, which count from zero.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_blocks_block(blocks: In<CBlocks>, i: i64, j: i64, block: Slot<COperator>) -> Status {
    call(|| {
        block.create(|| {
            let (blocks, i, j) = (blocks.get("blocks")?, size(i, "i")?, size(j, "j")?);
            real_typed!(blocks.0.dtype, T => {
                Ok(Typed::matrix(Stored::Block(blocks.cut::<T>()?.matrix()?.block(i, j)?.clone()), None).erase())
            })
        })
    })
}

/// Makes a matrix of what is left of field k's block once the fields before it are eliminated, with their diagonals
/// standing in for them.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_blocks_schur_complement(blocks: In<CBlocks>, k: i64, complement: Slot<COperator>) -> Status {
    call(|| {
        complement.create(|| {
            let (blocks, k) = (blocks.get("blocks")?, size(k, "k")?);
            real_typed!(blocks.0.dtype, T => {
                Ok(Typed::matrix(Stored::Block(blocks.cut::<T>()?.matrix()?.schur_complement(k)?), None).erase())
            })
        })
    })
}

/// Makes a preconditioner of the form "diagonal", "lower", "upper" or "full", from an approximate inverse for each
/// field. The couplings are the matrix's. `couplings` is null, or has others in their place: one for each pair of
/// fields, row by row, of which any may be null.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_blocks_preconditioner(
    blocks: In<CBlocks>,
    form: Text,
    inverses: *const In<COperator>,
    couplings: *const In<COperator>,
    preconditioner: Slot<COperator>,
) -> Status {
    call(|| {
        preconditioner.create(|| {
            let (blocks, form) = (blocks.get("blocks")?, choose("form", form.get("form")?, &FORMS)?);
            real_typed!(blocks.0.dtype, T => {
                let cut = blocks.cut::<T>()?;
                let count = cut.fields.count();
                let pairs = if couplings.is_null() { 0 } else { count * count };
                // SAFETY: the header asks for lists of these lengths.
                let inverses = unsafe { handles(inverses, count as i64, "one of inverses")? };
                // SAFETY: as above.
                let couplings = unsafe { array(couplings, pairs, "couplings")? };
                let mut builder = BlockPreconditioner::builder(form, &cut.fields);
                builder = cut.matrix.iter().fold(builder, |builder, matrix| builder.couplings(matrix));
                for inverse in inverses {
                    builder = builder.inverse(inverse.typed::<T>("one of inverses")?.operator.clone());
                }
                for (pair, coupling) in couplings.iter().enumerate() {
                    if let Some(coupling) = coupling.optional("one of couplings")? {
                        let coupling = coupling.typed::<T>("one of couplings")?.operator.clone();
                        builder = builder.coupling(pair / count, pair % count, coupling);
                    }
                }
                Ok(Typed::lent_by(Arc::new(SharedBlocks(builder.build()?))).erase())
            })
        })
    })
}

/// Frees the handle. A block lives on in the operators that need it.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_blocks_destroy(blocks: Slot<CBlocks>) -> Status {
    call(|| blocks.destroy())
}
