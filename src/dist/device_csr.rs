//! Compressed rows that are spread over the ranks' devices, for algebra on matrices.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{DistCsr, Ranks, exchange, halo::Halo, index_map::Partition};
use crate::{
    Columns, DeviceCsr, DeviceMatrix, Element, Error, MultiVector, Number, Queue, Readable, Result, Vector, VectorBase,
    VectorMut, VectorRef, Writable,
    operator::{Operator, one_by_one},
    site::Site,
    sparse::{
        Sealed,
        blocks::{Blocks, BlocksRef},
        columns::{ByWidth, apply_interleaved},
        expect_product, fixed_rows, get_or_make,
        spread::{Border, ColumnMap, Ghosts, Overlap, Transposition},
    },
};

/// This rank's rows of a sparse matrix, in compressed rows on its device: a [`DeviceCsr`] across ranks.
///
/// It is transposed and multiplied on the device; only rows on the border between ranks pass through the host. Each
/// entry of a result is summed in a fixed order, so it has the same bits on any number of ranks.
///
/// ```no_run
/// use ambivec::dist::{DistCsr, DistDeviceCsr};
/// # fn coarsen(a: &DistCsr<f64>, p: &DistCsr<f64>) -> ambivec::Result<()> {
/// let (a, p) = (DistDeviceCsr::new(a)?, DistDeviceCsr::new(p)?);
/// let coarse = p.transpose()?.product(&a.product(&p)?)?;
/// # Ok(()) }
/// ```
pub struct DistDeviceCsr<T> {
    rows: Arc<Partition>,
    columns: Arc<Partition>,
    local: DeviceCsr<T>,
    halos: ByWidth<Halo>,
    border: Border,
    /// Made by the first transposed product.
    transpose: OnceLock<Box<Self>>,
}

impl<T: Number> DistDeviceCsr<T> {
    /// Collective. Puts each rank's rows on its device.
    #[track_caller]
    pub fn new(csr: &DistCsr<T>) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let ranks = &csr.partition.ranks;
        let local = ranks.agree(DeviceCsr::new(ranks.context(), &csr.local))?;
        Self::from_local(ranks, [&csr.partition, &csr.columns], local.plain, csr.column_map.clone(), 1)
    }

    /// Collective. `map` numbers the columns, and has whole blocks.
    pub(super) fn from_local(
        ranks: &Ranks,
        [rows, columns]: [&Arc<Partition>; 2],
        plain: Blocks<T>,
        map: ColumnMap,
        block_size: usize,
    ) -> Result<Self> {
        let build = || {
            let halo = Halo::in_order(&columns.through(ranks), &map.ghosts)?;
            let owners = columns.owners(&halo.settled_ranks()?);
            let mut local = DeviceCsr::from(Blocks { pattern: owners.counted(plain.pattern)?, ..plain });
            local.ghosts = Ghosts::new(local.queue(), &owners, map)?;
            let mut local = local.with_block_size(block_size)?;
            // All ranks sum their rows alike.
            let [ragged] = owners.sum([usize::from(local.blocks.is_none())])?;
            if let Some((size, pattern)) = local.blocks.take().filter(|_| ragged == 0) {
                local.blocks = Some((size, owners.counted(pattern)?));
            }
            let (view, own) = (local.view(), local.ghosts.map.owned());
            let border = Border::new(view.pattern, own.start / view.shape[1]..own.end / view.shape[1])?;
            Ok(Self {
                rows: rows.clone(),
                columns: columns.clone(),
                local,
                halos: ByWidth::new(halo),
                border,
                transpose: OnceLock::new(),
            })
        };
        ranks.agree(build())
    }

    /// Collective. As [`DeviceCsr::with_block_size`]. Each rank must own whole groups.
    #[track_caller]
    pub fn with_block_size(self, size: usize) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let ranks = self.halos.single.settled_ranks()?;
        ranks.agree(self.local.check_block_size(size))?;
        let sizes = ranks.agree(ranks.comm().all_gather(size))?;
        if let Some(rank) = sizes.iter().position(|other| *other != sizes[0]) {
            return ranks.agree(Err(Error::mismatch(format!("ranks 0 and {rank} give different block sizes"))));
        }
        let DeviceCsr { plain, ghosts, .. } = self.local;
        let [_, map] = ranks.agree(ghosts.map.in_groups(size))?;
        let pattern = ranks.agree(ghosts.map.translate(&plain.pattern, &map))?;
        let values = { plain }.values;
        Self::from_local(&ranks, [&self.rows, &self.columns], Blocks { pattern, shape: [1, 1], values }, map, size)
    }

    /// The ranks that it spans.
    pub fn ranks(&self) -> &Ranks {
        &self.rows.ranks
    }

    /// The global indices of this rank's rows.
    pub fn owned_range(&self) -> Range<u64> {
        self.rows.range()
    }

    /// The numbers of rows and of columns on all ranks.
    pub fn global_shape(&self) -> (u64, u64) {
        (self.rows.total(), self.columns.total())
    }

    /// The number of entries that this rank stores.
    pub fn nonzeros(&self) -> usize {
        self.local.nonzeros()
    }

    /// Zeros for this rank's rows. Their reductions span all ranks.
    pub fn zeros(&self) -> Result<Vector<T>> {
        self.rows.zeros()
    }

    /// The same, for the columns that it owns.
    pub fn column_zeros(&self) -> Result<Vector<T>> {
        self.columns.zeros()
    }

    /// This rank's entries on the diagonal of a square matrix, as a vector whose reductions span all ranks.
    #[track_caller]
    pub fn diagonal(&self) -> Result<Vector<T>> {
        self.rows.expect_square(&self.columns)?;
        Ok(self.local.diagonal()?.with_layout(&self.rows.layout()))
    }

    /// New values for this rank's entries: row by row, by ascending global column. All ranks call it, or none.
    #[track_caller]
    pub fn set_values(&mut self, values: &VectorBase<T, impl Readable>) -> Result<()> {
        self.transpose.take();
        self.local.set_values(values)
    }

    /// A copy on the host.
    #[track_caller]
    pub fn to_host(&self) -> Result<DistCsr<T>> {
        let (local, map) = (self.local.plain.view(), &self.local.ghosts.map);
        let column_map = map.named_by(local.pattern)?;
        let pattern = map.translate(local.pattern, &column_map)?;
        let local = DeviceCsr::from(Blocks { pattern, shape: [1, 1], values: local.values.duplicate()? }).to_host()?;
        Ok(DistCsr { partition: self.rows.clone(), columns: self.columns.clone(), local, column_map })
    }

    /// Collective. `y = A x` for the owned entries of both, on `y`'s queue.
    #[track_caller]
    pub fn multiply(&self, x: &VectorBase<T, impl Readable>, y: &mut VectorBase<T, impl Writable>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        expect_product(self.rows.owned(), self.columns.owned(), x.len(), y.len())?;
        self.multiply_interleaved(1, x.view(), y.view_mut())
    }

    /// The same for `width` [interleaved](crate::sparse::columns) vectors, which share their messages.
    #[track_caller]
    fn multiply_interleaved(&self, width: usize, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let queue = y.queue().clone();
        let (a, x, border) = (self.local.view(), (1.0, x.on(&queue)), &self.border);
        let named = &self.local.ghosts.map.ghosts;
        let halo = self.halos.get(width, || {
            Halo::in_order(&*Partition::new(&self.halos.single.settled_ranks()?, self.columns.owned(), width)?, named)
        })?;
        let mut ghosts = queue.zeros(named.len() * width)?;
        let interior = || {
            if border.is_whole {
                y.fill(T::default())
            } else {
                a.multiply_from(border.own.start, width, x, &[], y.view_mut())
            }
        };
        exchange::forward(halo, x.1, ghosts.view_mut(), interior)?;
        border.multiply(a, width, x, ghosts.view(), &[], y.view_mut())
    }

    /// Collective. `y = Aᵀ x`, on `y`'s queue. The first call, and the first after new values, stores the transpose.
    #[track_caller]
    pub fn multiply_transposed(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        let _attributed = Site::caller().attribute();
        get_or_make(&self.transpose, || self.transpose().map(Box::new))?.multiply(x, y)
    }

    /// Collective. `Aᵀ`, of which each rank has the rows for the columns that it owns here.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let ranks = self.halos.single.settled_ranks()?;
        let a = self.local.plain.view();
        let transposed = || {
            let transposition = Transposition::new(a.pattern, &self.rows.owners(&ranks), &self.local.ghosts)?;
            let mut transpose = Blocks::zeros(transposition.pattern.clone(), [1, 1])?;
            transposition.fill(a, &mut transpose).map(|()| (transpose, transposition.ghosts.map.clone()))
        };
        let (transpose, map) = ranks.agree(transposed())?;
        Self::from_local(&ranks, [&self.columns, &self.rows], transpose, map, 1)
    }

    /// Collective. `A B`, where each rank has the rows of `B` for the columns of `A` that it owns. Entries that cancel
    /// are kept as zeros.
    #[track_caller]
    pub fn product(&self, b: &Self) -> Result<Self>
    where
        T: Element,
    {
        let site = Site::caller();
        let _attributed = site.attribute();
        let ranks = self.halos.single.settled_ranks()?;
        let (columns, rows) = (self.columns.range(), b.rows.range());
        let misfit =
            || Error::mismatch(format!("the product at {site} mixes the columns {columns:?} with the rows {rows:?}"));
        let fits = columns == rows && Arc::ptr_eq(ranks.comm(), b.ranks().comm());
        ranks.agree(fits.then_some(()).ok_or_else(misfit))?;
        let multiplied = || {
            let right = Overlap::new(&b.local.plain.pattern, &b.local.ghosts.map, &self.local.ghosts)?;
            let values = right.values(b.local.plain.view())?;
            let all = BlocksRef { pattern: &right.pattern, shape: [1, 1], values: values.view() };
            let product = self.local.plain.view().product(all)?;
            let map = right.map.named_by(&product.pattern)?;
            Ok((Blocks { pattern: right.map.translate(&product.pattern, &map)?, ..product }, map))
        };
        let (product, map) = ranks.agree(multiplied())?;
        Self::from_local(&ranks, [&self.rows, &b.columns], product, map, 1)
    }
}

impl<T> Sealed for DistDeviceCsr<T> {}

impl<T: Number> DeviceMatrix<T> for DistDeviceCsr<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        self.ranks().agree(work(&self.local))
    }
}

impl<T: Number> Operator<T> for DistDeviceCsr<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.rows.owned(), self.columns.owned()))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply_transposed(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        if T::IS_COMPLEX {
            return one_by_one(self, queue, x, y);
        }
        apply_interleaved(queue, (self.rows.owned(), self.columns.owned()), x, y, |width, x| {
            let mut y = queue.zeros::<T>(self.rows.owned() * width)?;
            self.multiply_interleaved(width, x.view(), y.view_mut()).map(|()| y)
        })
    }

    #[track_caller]
    fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply_interleaved(2, x, y.on_mut(queue))
    }

    #[track_caller]
    fn satisfy_fixed_rows(&self, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        let fits = self.rows.starts == self.columns.starts && [b.len(), x.len()] == [self.rows.owned(); 2];
        if fits { fixed_rows::satisfy_in(&self.local, b, x) } else { Ok(()) }
    }
}

impl<T> fmt::Debug for DistDeviceCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DistDeviceCsr(rows {:?} of {} by {})", self.rows.range(), self.rows.total(), self.columns.total())
    }
}
