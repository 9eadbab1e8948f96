//! A sparse matrix whose rows are spread over the ranks' devices.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    Combine, DistCsr, DistDeviceCsr, Ranks, Route, exchange,
    halo::Halo,
    index_map::Partition,
    split::{Boundary, Split},
};
use crate::{
    Columns, DeviceCsr, DeviceMatrix, MultiVector, Number, Queue, Readable, Result, Vector, VectorBase, VectorMut,
    VectorRef, Writable,
    host::TryCollect,
    ledger,
    operator::Operator,
    site::{Origin, Site},
    sparse::{
        Sealed, Values,
        blocks::Blocks,
        columns::wants_compressed_rows,
        expect_product, fixed_rows, get_or_make,
        spread::{ColumnMap, Ghosts},
    },
};

/// This rank's rows of a sparse matrix, on its device. It is an [`Operator`] on the owned entries.
///
/// Rows that name no other rank's column are multiplied while the ghosts travel. Each row is summed whole and
/// in global column order, so in reproducible mode a product has the same bits on any number of ranks.
///
/// ```no_run
/// use ambivec::{dist::{DistCsr, DistMatrix, Ranks}, solver::{Jacobi, Method, Solver}};
/// # fn solve(ranks: &Ranks) -> ambivec::Result<()> {
/// // Each rank assembles its elements of a bar with 1000 nodes, which also touch the next rank's first row.
/// let own = ranks.share(1000);
/// let element = |i: u64| [(i, i, 1.5), (i, i + 1, -1.0), (i + 1, i, -1.0), (i + 1, i + 1, 1.5)];
/// let triplets = own.clone().filter(|i| *i < 999).flat_map(element);
/// let a = DistMatrix::new(&DistCsr::from_triplets(ranks, own.count(), triplets)?)?;
/// let (mut b, mut x) = (a.zeros()?, a.zeros()?);
/// b.fill(1.0)?;
/// let jacobi = Jacobi::new(&a.diagonal()?)?;
/// assert!(ranks.agree(Solver::new(Method::Cg).preconditioner(&jacobi).solve(&a, &b, &mut x))?.converged());
/// # Ok(()) }
/// ```
pub struct DistMatrix<T> {
    partition: Arc<Partition>,
    columns: Arc<Partition>,
    column_map: ColumnMap,
    halo: Halo,
    split: Split<T>,
    /// Kept on the host, unless the values are set on the device.
    diagonal: Vec<T>,
    refilled_diagonal: Option<Vector<T>>,
    global_nonzeros: u64,
    /// Some rows, on any rank, may be [`fixed_rows`] beside others.
    has_fixed_rows: bool,
    /// Made by the first transposed product.
    transpose: OnceLock<Box<DistDeviceCsr<T>>>,
    /// Made by the first product with several columns.
    compressed: OnceLock<Box<DistDeviceCsr<T>>>,
}

impl<T: Number> DistMatrix<T> {
    /// Collective. Puts each rank's rows on its device.
    #[track_caller]
    pub fn new(csr: &DistCsr<T>) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        Self::from_host(csr, Values::Fixed)
    }

    #[track_caller]
    fn from_host(csr: &DistCsr<T>, values: Values) -> Result<Self> {
        let ranks = &csr.partition.ranks;
        let own = csr.column_map.owned();
        let (split, column_map) = (ranks.agree(Split::new(csr, values))?, csr.column_map.clone());
        let near = split.boundary.as_ref().map_or(0, |boundary| boundary.near.1.len());
        let places = (0..own.start).chain(own.start + near..);
        let ghosts = &column_map.ghosts;
        let halo = Halo::new(&csr.columns, ghosts.iter().copied().zip(places), ghosts.len() + near)?;
        let is_square = csr.partition.starts == csr.columns.starts;
        let diagonal_rows = 0..if is_square { own.len() } else { 0 };
        let fixed =
            diagonal_rows.clone().filter(|&row| fixed_rows::is_fixed(csr.local.row(row), own.start + row)).count();
        let counts = ranks.comm().all_gather([csr.local.nonzeros() as u64, fixed as u64])?;
        let [global_nonzeros, fixed] = [0, 1].map(|k| counts.iter().map(|counts| counts[k]).sum());
        Ok(Self {
            diagonal: ranks.agree(diagonal_rows.map(|row| csr.local.entry(row, own.start + row)).try_vec())?,
            refilled_diagonal: None,
            global_nonzeros,
            has_fixed_rows: is_square && (values == Values::Refilled || (1..csr.partition.total()).contains(&fixed)),
            partition: csr.partition.clone(),
            columns: csr.columns.clone(),
            column_map,
            halo,
            split,
            transpose: OnceLock::new(),
            compressed: OnceLock::new(),
        })
    }

    /// Collective. A matrix that is set through its [`arrays`](Self::arrays). For each number of each, gives its
    /// position in `csr`, or `padding`.
    #[track_caller]
    pub(super) fn refillable(csr: &DistCsr<T>, padding: usize) -> Result<(Self, Vec<Vec<usize>>)> {
        let mut matrix = Self::from_host(csr, Values::Refilled)?;
        let mut slots = matrix.split.slots(csr, padding)?;
        let rows = std::mem::take(&mut matrix.diagonal).len();
        slots.push(
            (0..rows).map(|row| csr.local.position(row, csr.column_map.below + row).unwrap_or(padding)).try_vec()?,
        );
        matrix.refilled_diagonal = Some(matrix.ranks().context().zeros(rows)?);
        Ok((matrix, slots))
    }

    /// All that depends on the values.
    pub(super) fn arrays(&mut self) -> impl Iterator<Item = &mut Vector<T>> {
        self.transpose.take();
        self.compressed.take();
        self.split.arrays().chain(&mut self.refilled_diagonal)
    }

    /// The ranks that it spans.
    pub fn ranks(&self) -> &Ranks {
        &self.partition.ranks
    }

    /// The global indices of this rank's rows.
    pub fn owned_range(&self) -> Range<u64> {
        self.partition.range()
    }

    /// The number of columns on all ranks.
    pub fn global_columns(&self) -> u64 {
        self.columns.total()
    }

    /// The number of rows on all ranks.
    pub fn global_rows(&self) -> u64 {
        self.partition.total()
    }

    /// The number of stored entries on all ranks.
    pub fn global_nonzeros(&self) -> u64 {
        self.global_nonzeros
    }

    /// The route that this rank's messages take.
    pub fn route(&self) -> Route {
        self.halo.route
    }

    /// Zeros for this rank's rows. Their reductions span all ranks.
    pub fn zeros(&self) -> Result<Vector<T>> {
        self.partition.zeros()
    }

    /// The same, for the columns that it owns.
    pub fn column_zeros(&self) -> Result<Vector<T>> {
        self.columns.zeros()
    }

    /// This rank's entries on the diagonal of a square matrix, as a vector whose reductions span all ranks.
    #[track_caller]
    pub fn diagonal(&self) -> Result<Vector<T>> {
        self.partition.expect_square(&self.columns)?;
        if let Some(diagonal) = &self.refilled_diagonal {
            return Ok(diagonal.duplicate()?.with_layout(&self.partition.layout()));
        }
        let mut diagonal = self.zeros()?;
        diagonal.copy_from_slice(&self.diagonal)?;
        Ok(diagonal)
    }

    /// Collective. A copy in compressed rows, made on the device.
    #[track_caller]
    pub fn to_csr(&self) -> Result<DistDeviceCsr<T>> {
        let _attributed = Site::caller().attribute();
        let ranks = self.halo.settled_ranks()?;
        let plain = ranks.agree(self.split.to_csr(&self.column_map))?;
        DistDeviceCsr::from_local(&ranks, [&self.partition, &self.columns], plain, self.column_map.clone(), 1)
    }

    /// Collective. `y = Aᵀ x`, on `y`'s queue. The first call, and the first after a refill, stores the transpose.
    #[track_caller]
    pub fn multiply_transposed(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        let _attributed = Site::caller().attribute();
        get_or_make(&self.transpose, || self.to_csr()?.transpose().map(Box::new))?.multiply(x, y)
    }

    fn compressed(&self) -> Result<&DistDeviceCsr<T>> {
        Ok(get_or_make(&self.compressed, || self.to_csr().map(Box::new))?)
    }

    /// Collective. `y = A x` for the owned entries of both, on `y`'s queue.
    #[track_caller]
    pub fn multiply(&self, x: &VectorBase<T, impl Readable>, y: &mut VectorBase<T, impl Writable>) -> Result<()> {
        self.multiply_each(&[x.view()], &mut [y.view_mut()])
    }

    /// The same for one or more vectors that are alike, with one message to each neighbour.
    #[track_caller]
    fn multiply_each(&self, x: &[VectorRef<'_, T>], y: &mut [VectorMut<'_, T>]) -> Result<()> {
        let origin = Origin::here("distributed product");
        let queue = y[0].queue().clone();
        let _attributed = origin.site.attribute();
        let x: Vec<_> = x.iter().map(|x| x.on(&queue)).collect();
        self.halo.expect(&self.halo.owned, x[0], origin)?;
        expect_product(self.partition.owned(), x[0].len(), x[0].len(), y[0].len())?;
        let interior = || {
            let _attributed = origin.site.attribute();
            x.iter().zip(&mut *y).try_for_each(|(x, y)| self.split.interior.multiply(x, y))
        };
        let Some(Boundary { matrix, rows, near: (near, place), scratch, .. }) = &self.split.boundary else {
            let mut none = x.iter().map(|_| queue.zeros(0)).collect::<Result<Vec<_>>>()?;
            let mut none: Vec<_> = none.iter_mut().map(Vector::view_mut).collect();
            return exchange::forward_each(&self.halo, &x, &mut none, interior);
        };
        let [input, output] = &mut *scratch.lock();
        let mut more = x[1..].iter().map(|_| queue.zeros(input.len())).collect::<Result<Vec<_>>>()?;
        // A loop is replayed only if it sets its new vectors before it updates them.
        more.iter_mut().try_for_each(|input| input.fill(T::default()))?;
        let mut inputs: Vec<_> = [input].into_iter().chain(&mut more).map(|input| input.on_mut(&queue)).collect();
        x.iter().zip(&mut inputs).try_for_each(|(x, input)| near.pack(*x, input.range_mut(place.clone())?))?;
        exchange::forward_each(&self.halo, &x, &mut inputs, interior)?;
        inputs.iter().zip(y).try_for_each(|(input, y)| {
            matrix.multiply(input, &mut output.on_mut(&queue))?;
            rows.unpack(output.on(&queue), Combine::Insert, y.view_mut())
        })
    }
}

impl<T> Sealed for DistMatrix<T> {}

impl<T: Number> DeviceMatrix<T> for DistMatrix<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        let lend = || {
            let owners = self.columns.owners(&self.halo.settled_ranks()?);
            let plain = self.split.to_csr(&self.column_map)?;
            let mut local = DeviceCsr::from(Blocks { pattern: owners.counted(plain.pattern)?, ..plain });
            local.ghosts = Ghosts::new(local.queue(), &owners, self.column_map.clone())?;
            work(&local)
        };
        self.ranks().agree(lend())
    }
}

impl<T: Number> Operator<T> for DistMatrix<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.partition.owned(), self.columns.owned()))
    }

    #[track_caller]
    fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply_transposed(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        if wants_compressed_rows::<T>(queue, x.count()) {
            return self.compressed()?.apply_columns(queue, x, y);
        }
        x.expect_count(y.count())?;
        let mut y = y.columns_mut()?;
        let mut y: Vec<_> = y.iter_mut().map(|y| y.on_mut(queue)).collect();
        if y.is_empty() { Ok(()) } else { queue.record(|| self.multiply_each(&x.each()?, &mut y)) }
    }

    #[track_caller]
    fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.compressed()?.apply_to_parts(queue, x, y)
    }

    #[track_caller]
    fn satisfy_fixed_rows(&self, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<()> {
        if !self.has_fixed_rows {
            return Ok(());
        }
        let _attributed = Site::attribute_again();
        let diagonal = ledger::expected(|| self.diagonal())?;
        fixed_rows::satisfy(|x, mut y| self.multiply(&x, &mut y), diagonal.view(), b, x)
    }
}

impl<T> fmt::Debug for DistMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DistMatrix(rows {:?} of {})", self.partition.range(), self.partition.total())
    }
}
