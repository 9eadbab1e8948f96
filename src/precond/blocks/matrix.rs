//! A matrix, cut along its fields.

use super::Fields;
use crate::{
    DeviceCsr, DeviceMatrix, Element, Error, Number, Queue, Result, VectorMut, VectorRef,
    operator::Operator,
    precond::Jacobi,
    site::Site,
    sparse::spread::{Selection, Submatrix},
};

/// Copies of the blocks `Aᵢⱼ` of a square matrix, which have the rows of field `i` and the columns of field `j`.
///
/// They are cut out on the device. Within a block, a field's unknowns keep their order and count from zero.
#[derive(Debug)]
pub struct BlockMatrix<T: Element> {
    pub(super) fields: Fields,
    /// Row by row.
    blocks: Vec<Submatrix<T>>,
}

impl<T: Element> BlockMatrix<T> {
    /// For a distributed matrix this is collective.
    #[track_caller]
    pub fn new(matrix: &impl DeviceMatrix<T>, fields: &Fields) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(|matrix| Self::cut(matrix, fields))
    }

    fn cut(a: &DeviceCsr<T>, fields: &Fields) -> Result<Self> {
        let (rows, columns, len) = (a.rows(), a.ghosts.owners.count(), fields.len());
        let misfit =
            || Error::mismatch(format!("the fields have {len} unknowns, and the matrix is {rows} by {columns}"));
        a.ghosts.owners.agree(([rows, columns] == [len; 2]).then_some(()).ok_or_else(misfit))?;
        if a.ghosts.owners.network.is_some() != fields.layout().distribution().is_some() {
            return Err(Error::mismatch("the fields and the matrix are not distributed over the same ranks"));
        }
        let select = |field| Selection::new(a, fields.indices(field));
        let selections = (0..fields.count()).map(select).collect::<Result<Vec<_>>>()?;
        let blocks =
            selections.iter().flat_map(|rows| selections.iter().map(|columns| Submatrix::new(a, rows, columns)));
        Ok(Self { fields: fields.clone(), blocks: blocks.collect::<Result<_>>()? })
    }

    /// The block `Aᵢⱼ`.
    pub fn block(&self, i: usize, j: usize) -> Result<&Submatrix<T>> {
        self.fields.expect_field(i.max(j)).map(|()| &self.blocks[i * self.fields.count() + j])
    }

    /// Approximates what is left of `Aₖₖ` once the fields before it are eliminated, by taking their diagonals for them:
    /// `Aₖₖ − Σ Aₖⱼ diag(Aⱼⱼ)⁻¹ Aⱼₖ` over `j < k`. `Aₖₖ` may be zero. It is collective.
    ///
    /// For Stokes flow its diagonal acts as the pressure's mass matrix does. For Darcy flow, give it to multigrid.
    #[track_caller]
    pub fn schur_complement(&self, k: usize) -> Result<Submatrix<T>> {
        let _attributed = Site::caller().attribute();
        let own = self.block(k, k)?;
        own.agree((0..k).try_fold(own.clone(), |complement, j| {
            let diagonal = self.block(j, j)?.diagonal()?;
            Jacobi::new(&diagonal)
                .map_err(|error| error.during(format_args!("eliminating field {j}, counting in it")))?;
            complement.less_product(self.block(k, j)?, diagonal.view(), self.block(j, k)?)
        }))
    }
}

impl<T: Number> Operator<T> for Submatrix<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.rows(), self.columns()))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply(&x, &mut y.on_mut(queue))
    }
}
