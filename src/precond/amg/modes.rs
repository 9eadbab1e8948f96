//! The near-null vectors, or modes: those that the matrix nearly annihilates, and every level must represent.

use super::{diagonal::Diagonal, kernels};
use crate::{
    Columns, Element, Error, Queue, Result, Vector, VectorRef, ledger,
    operator::read,
    primitives::Items,
    sparse::{
        blocks::BlocksRef,
        spread::{Ghosts, Owners},
    },
};

/// The steps that smooth the guess for a matrix with many units.
const RELAXATIONS: usize = 10;

pub(super) struct Modes {
    pub count: usize,
    /// Row by row.
    pub values: Vector<f64>,
}

/// The coordinates of the first node of all ranks.
fn first_node<T: Element>(
    queue: &Queue,
    owners: &Owners,
    coordinates: VectorRef<'_, T>,
    dimension: usize,
) -> Result<Vector<T>> {
    let own = ledger::expected(|| coordinates.range(..dimension.min(coordinates.len()))?.to_vec())?;
    let all = owners.all_gather(std::array::from_fn(|axis| own.get(axis).map_or(0, |x| x.widen().to_bits())))?;
    let first = all[owners.owner(0).min(all.len() - 1)].map(|bits| T::narrow(f64::from_bits(bits)));
    let mut point = queue.zeros(first.len())?;
    ledger::expected(|| point.copy_from_slice(&first)).map(|()| point)
}

impl Modes {
    /// Each is brought to a size of 1. `owners` are those of the rows, whose number the vectors have.
    pub fn given<T: Element>(queue: &Queue, owners: &Owners, vectors: Columns<'_, T>) -> Result<Self> {
        let (rows, count) = (owners.count(), vectors.count());
        let mut values = queue.zeros(rows * count)?;
        for index in 0..count {
            let vector = vectors.column(index)?.into_range(..)?;
            let fault = match owners.greatest(read(&vector.norm_max()?)?)? {
                0.0 if owners.total() > 0 => "is zero",
                size if !size.is_finite() => "holds a NaN or an infinity",
                size => {
                    kernels::copy_mode(Items::new(queue, rows), &vector, size, index, count, &mut values)?;
                    continue;
                }
            };
            return Err(Error::invalid(format!("near-null vector {} (index {index}) {fault}", index + 1)));
        }
        Ok(Self { count, values })
    }

    /// The rotations are about a point of the body and of the translations' size, however far from the origin it is.
    pub fn rigid_body<T: Element>(
        queue: &Queue,
        owners: &Owners,
        coordinates: VectorRef<'_, T>,
        dimension: usize,
    ) -> Result<Self> {
        let items = Items::new(queue, coordinates.len());
        let mut shifted = queue.zeros(coordinates.len())?;
        let first_node =
            owners.network.as_ref().map(|_| first_node(queue, owners, coordinates, dimension)).transpose()?;
        let origin = first_node.as_ref().map_or(coordinates, Vector::view);
        kernels::shift_coordinates(items, &coordinates, &origin, dimension, &mut shifted)?;
        let size = owners.greatest(read(&shifted.norm_max()?)?)?;
        if !size.is_finite() {
            return Err(Error::invalid("the coordinates hold a NaN or an infinity"));
        }
        let count = dimension * (dimension + 1) / 2;
        let mut values = queue.zeros(coordinates.len() * count)?;
        kernels::rigid_body_modes(items, &shifted, size.max(f64::MIN_POSITIVE), dimension, count, &mut values)?;
        Ok(Self { count, values })
    }

    /// A constant for each unknown of a node.
    pub fn constant(a: BlocksRef<'_, f64>) -> Result<Self> {
        let [count, _] = a.shape;
        let mut values = a.queue().zeros(a.rows() * count)?;
        kernels::constant_modes(Items::new(a.queue(), values.len()), count, &mut values)?;
        Ok(Self { count, values })
    }

    /// What the constant has become in a scalar problem whose unknowns have different units. The diagonal tells the
    /// units roughly, and relaxation does the rest.
    pub fn rescaled(a: BlocksRef<'_, f64>, ghosts: &Ghosts, diagonal: &Diagonal) -> Result<Self> {
        let relax = |guess: &Vector<f64>| {
            let mut next = a.queue().zeros(a.rows())?;
            let (items, guess) = (a.pattern.rows.items(1), ghosts.extend(guess, 1)?);
            kernels::relax_mode(items, &**a.pattern, ghosts.map.below, &a.values, &diagonal.blocks, &guess, &mut next)?;
            Ok(next)
        };
        let values = (1..RELAXATIONS).try_fold(relax(&diagonal.weights)?, |guess, _| relax(&guess))?;
        Ok(Self { count: 1, values })
    }

    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self { count: self.count, values: self.values.duplicate()? })
    }

    /// Where a node is fixed in only some directions, the coarse levels must not move it in those.
    pub fn without_fixed_unknowns(
        mut self,
        a: BlocksRef<'_, f64>,
        ghosts: &Ghosts,
        diagonal: &Diagonal,
    ) -> Result<Self> {
        let [b, _] = a.shape;
        if b > 1 {
            let items = a.pattern.rows.items(b);
            kernels::clear_fixed_modes(
                items,
                &**a.pattern,
                ghosts.map.below,
                &a.values,
                b,
                &diagonal.blocks,
                self.count,
                &mut self.values,
            )?;
        }
        Ok(self)
    }
}
