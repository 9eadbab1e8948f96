//! The part of a matrix that couples one set of unknowns to another.

use std::{fmt, sync::Arc};

use super::{ColumnMap, Ghosts, Overlap, Owners, border::Border, owners::GhostUpdate};
use crate::{
    DeviceCsr, DeviceMatrix, Element, Error, IndexArray, Number, Readable, Result, Vector, VectorBase, VectorRef,
    Writable,
    engine::Layout,
    host::TryCollect,
    primitives::{Items, NONE, Pattern, Segments},
    site::Site,
    sparse::{
        Sealed,
        blocks::{Blocks, BlocksRef, converted},
        expect_product, kernels,
    },
};

/// Some of a square matrix's unknowns, numbered from zero in their order on all ranks.
pub(crate) struct Selection {
    /// This rank's.
    list: IndexArray,
    owners: Owners,
    layout: Layout,
    /// For those that this rank's rows name.
    map: ColumnMap,
    /// The number in `map` for each of the matrix's local columns, or `NONE`.
    kept: IndexArray,
}

impl Selection {
    /// Collective. `list` ascends, and is below the matrix's rows.
    pub fn new<T: Element>(a: &DeviceCsr<T>, list: &[u32]) -> Result<Self> {
        let (queue, ghosts) = (a.queue(), &*a.ghosts);
        let owners = ghosts.owners.with_count(list.len())?;
        let mut places = std::iter::repeat_n(NONE, a.rows()).try_vec()?;
        list.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        let theirs = match ghosts.plan {
            Some(_) => ghosts.fetch(IndexArray::upload(queue, &places)?.bits().view(), 1)?,
            None => queue.zeros(0)?,
        };
        let theirs = IndexArray::from_bits(theirs).download()?;
        let selected = ghosts.map.ghosts.iter().zip(&theirs).filter(|(_, place)| **place != NONE);
        let numbers = selected.map(|(ghost, place)| owners.starts[ghosts.owners.owner(*ghost)] + u64::from(*place));
        let map = ColumnMap::new(owners.range(), numbers)?;
        // Both numberings keep the global order, so a column's new number counts the selected ones before it.
        let (below, above) = theirs.split_at(ghosts.map.below);
        let mut numbers = 0..;
        let number = |place: &u32| if *place == NONE { NONE } else { numbers.next().unwrap_or(NONE) };
        let kept = IndexArray::upload(queue, &below.iter().chain(&places).chain(above).map(number).try_vec()?)?;
        Ok(Self { list: IndexArray::upload(queue, list)?, layout: owners.layout()?, owners, map, kept })
    }
}

/// A block of a [`BlockMatrix`](crate::solver::BlockMatrix), in compressed rows on the device, on one rank or many.
///
/// It is an operator, and any preconditioner can be built from it. Clones are the same matrix.
#[derive(Clone)]
pub struct Submatrix<T>(Arc<Shared<T>>);

struct Shared<T> {
    local: DeviceCsr<T>,
    /// That of its rows.
    layout: Layout,
    exchange: Option<(Box<dyn GhostUpdate>, Border)>,
}

impl<T: Element> Submatrix<T> {
    /// Collective.
    pub(crate) fn new(a: &DeviceCsr<T>, rows: &Selection, columns: &Selection) -> Result<Self> {
        let (queue, whole) = (a.queue(), &*a.plain.pattern);
        let items = Items::new(queue, rows.list.len());
        let mut lengths = IndexArray::zeros(queue, rows.list.len())?;
        kernels::count_selected(items, whole, &rows.list, &columns.kept, &mut lengths)?;
        let segments = Segments::new(&lengths)?;
        let mut named = IndexArray::zeros(queue, segments.entries)?;
        let mut values = queue.zeros(segments.entries)?;
        let (list, kept) = (&rows.list, &columns.kept);
        kernels::copy_selected(items, whole, &a.plain.values, list, kept, &segments.starts, &mut named, &mut values)?;
        let pattern = Arc::new(Pattern { rows: segments, columns: named, width: columns.map.len() });
        Self::from_local(Blocks { pattern, shape: [1, 1], values }, &columns.map, &columns.owners, &rows.layout)
    }

    /// Collective. `map` numbers the columns, which belong to `owners`.
    fn from_local(plain: Blocks<T>, map: &ColumnMap, owners: &Owners, layout: &Layout) -> Result<Self> {
        let named = map.named_by(&plain.pattern)?;
        let pattern = map.translate(&plain.pattern, &named)?;
        let values = { plain }.values;
        let mut local = DeviceCsr::from(Blocks { pattern: owners.counted(pattern)?, shape: [1, 1], values });
        local.ghosts = Ghosts::new(local.queue(), owners, named)?;
        let exchange = match local.ghosts.update(T::DTYPE.parts())? {
            Some(update) => Some((update, Border::new(&local.plain.pattern, local.ghosts.map.owned())?)),
            None => None,
        };
        Ok(Self(Arc::new(Shared { local, layout: layout.clone(), exchange })))
    }
}

impl<T: Number> Submatrix<T> {
    /// The number of rows on this rank.
    pub fn rows(&self) -> usize {
        self.0.local.rows()
    }

    /// The number of columns that this rank owns.
    pub fn columns(&self) -> usize {
        self.0.local.ghosts.owners.count()
    }

    /// This rank's entries on the diagonal of a square block, as a vector whose reductions span all ranks.
    #[track_caller]
    pub fn diagonal(&self) -> Result<Vector<T>> {
        let (rows, columns) = (self.rows(), self.columns());
        if rows != columns {
            return Err(Error::invalid(format!("only a square block has a diagonal, and this is {rows} by {columns}")));
        }
        Ok(self.0.local.diagonal()?.with_layout(&self.0.layout))
    }

    /// `y = A x`, on `y`'s queue. It is collective.
    #[track_caller]
    pub fn multiply(&self, x: &VectorBase<T, impl Readable>, y: &mut VectorBase<T, impl Writable>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        expect_product(self.rows(), self.columns(), x.len(), y.len())?;
        let queue = y.queue().clone();
        let (a, x) = (self.0.local.view(), x.on(&queue));
        let Some((update, border)) = &self.0.exchange else {
            return if x.is_empty() { y.fill(T::default()) } else { a.multiply((1.0, x), &[], y.view_mut()) };
        };
        // Ghosts travel in double precision.
        let mut owned = queue.zeros::<T::Wide>(x.len())?;
        let mut ghosts = queue.zeros::<T::Wide>(a.columns() - x.len())?;
        owned.copy_from(&x)?;
        update.forward(owned.as_real(), ghosts.as_real_mut(), &mut || match border.is_whole {
            true => y.fill(T::default()),
            false => a.multiply_from(border.own.start, 1, (1.0, x), &[], y.view_mut()),
        })?;
        border.multiply(a, 1, (1.0, x), converted(ghosts)?.view(), &[], y.view_mut())
    }

    /// Collective. The same error on all ranks, if any has one.
    pub(crate) fn agree<R>(&self, result: Result<R>) -> Result<R> {
        self.0.local.ghosts.owners.agree(result)
    }
}

impl<T: Element> Submatrix<T> {
    /// Collective. Lends the rows of `D⁻¹` times this matrix that `left` names, for the diagonal `D`, with the numbers of
    /// their columns.
    fn with_divided_rows<R>(
        &self,
        left: &Self,
        diagonal: VectorRef<'_, T>,
        work: impl FnOnce(BlocksRef<'_, T>, &ColumnMap) -> Result<R>,
    ) -> Result<R> {
        let (own, pattern) = (&self.0.local, &self.0.local.plain.pattern);
        let mut divided = Blocks::zeros(pattern.clone(), [1, 1])?;
        kernels::divide_rows(pattern.rows.items(1), &**pattern, &own.plain.values, &diagonal, &mut divided.values)?;
        let rows = Overlap::new(pattern, &own.ghosts.map, &left.0.local.ghosts)?;
        let values = rows.values(divided.view())?;
        work(BlocksRef { pattern: &rows.pattern, shape: [1, 1], values: values.view() }, &rows.map)
    }

    /// Collective. The diagonal of [`less_product`](Self::less_product), for a small part of its cost.
    pub(crate) fn diagonal_less_product(
        &self,
        left: &Self,
        diagonal: VectorRef<'_, T>,
        right: &Self,
    ) -> Result<Vector<T>> {
        right.with_divided_rows(left, diagonal, |b, map| {
            let (mut own, a) = (self.diagonal()?, &left.0.local.plain);
            let items = Items::new(b.queue(), own.len());
            kernels::subtract_product_diagonal(
                items,
                &*a.pattern,
                &a.values,
                &**b.pattern,
                &b.values,
                map.below,
                &mut own,
            )?;
            Ok(own)
        })
    }

    /// Collective. This matrix less `left D⁻¹ right`, for the diagonal `D`.
    pub(crate) fn less_product(&self, left: &Self, diagonal: VectorRef<'_, T>, right: &Self) -> Result<Self> {
        let own = &self.0.local;
        let Ghosts { owners, map, .. } = &*own.ghosts;
        let (product, both) = right.with_divided_rows(left, diagonal, |divided, named| {
            let product = left.0.local.plain.view().product(divided)?;
            let both = ColumnMap::new(owners.range(), map.ghosts.iter().chain(&named.ghosts).copied())?;
            Ok((Blocks { pattern: named.translate(&product.pattern, &both)?, ..product }, both))
        })?;
        let (pattern, values) = (map.translate(&own.plain.pattern, &both)?, own.plain.values.duplicate()?);
        let own = DeviceCsr::from(Blocks { pattern, shape: [1, 1], values });
        let difference = own.sum(T::narrow(1.0), &product.into(), T::narrow(-1.0))?;
        Self::from_local(difference.plain, &both, owners, &self.0.layout)
    }
}

impl<T> Sealed for Submatrix<T> {}

impl<T: Number> DeviceMatrix<T> for Submatrix<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        self.agree(work(&self.0.local))
    }
}

impl<T: Number> fmt::Debug for Submatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Submatrix({} by {}, {} entries)", self.rows(), self.columns(), self.0.local.nonzeros())
    }
}
