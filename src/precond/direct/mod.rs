//! Sparse LU and Cholesky on the host. Across ranks, rank 0 does the work.

mod factor;

use std::{fmt, marker::PhantomData};

use factor::{Factor, Matrix};

use crate::{
    DeviceCsr, DeviceMatrix, Error, Number, Queue, Result, VectorMut, VectorRef,
    host::TryCollect,
    ledger,
    operator::Operator,
    site::Site,
    sparse::{expect_product, spread::Owners},
};

/// The inverse of a square matrix, from its sparse factors: Cholesky's if it is symmetric and definite, or else LU with
/// pivoting. It is for small hard systems, and for a block or a coarse level of a larger one.
///
/// A complex matrix is factored as a real one of twice the size, which is definite if that is Hermitian and definite.
/// The factors are on the host, in `f64`, so each product takes its vector there and back. Those of a distributed matrix
/// are on rank 0, and to build and apply them is collective. As a preconditioner it gets iterative refinement.
///
/// ```
/// use ambivec::{Context, SparseMatrix, solver::{Direct, Method, Solver}};
/// # fn main() -> ambivec::Result<()> {
/// let context = Context::auto()?;
/// let a = SparseMatrix::from_triplets(&context, 2, 2, [(0, 1, 2.0), (1, 0, 4.0)])?;
/// let (b, mut x) = (context.vector_from(&[1.0, 1.0])?, context.zeros::<f64>(2)?);
/// let report = Solver::new(Method::Gmres).preconditioner(&Direct::new(&a)?).solve(&a, &b, &mut x)?;
/// assert!(report.converged() && report.iterations == 1);
/// # Ok(()) }
/// ```
pub struct Direct<T> {
    owners: Owners,
    /// On rank 0, unless the matrix is empty.
    factor: Option<Factor>,
    is_cholesky: bool,
    element: PhantomData<T>,
}

/// Collective. All ranks' lists in one on rank 0, and an empty one elsewhere.
fn gather(owners: &Owners, own: Vec<u64>) -> Result<Vec<u64>> {
    let Some(network) = &owners.network else { return Ok(own) };
    let mut lists = vec![Vec::new(); owners.starts.len() - 1];
    lists[0] = own;
    network.all_to_all(lists)?.into_iter().flatten().try_vec()
}

/// Collective. This rank's entries of rank 0's vector, each of which has so many `parts`.
fn scatter(owners: &Owners, parts: usize, all: Vec<u64>) -> Result<Vec<u64>> {
    let Some(network) = &owners.network else { return Ok(all) };
    let part = |ends: &[u64]| {
        all.get(parts * ends[0] as usize..parts * ends[1] as usize).unwrap_or_default().iter().copied().try_vec()
    };
    Ok(network.all_to_all(owners.starts.windows(2).map(part).collect::<Result<_>>()?)?.swap_remove(0))
}

fn to_bits<T: Number>(numbers: Vec<T>) -> Result<Vec<u64>> {
    bytemuck::cast_slice::<T, T::Part>(&numbers).iter().map(|part| part.widen().to_bits()).try_vec()
}

impl<T: Number> Direct<T> {
    /// Factors the matrix. A singular one is an error. So are factors that may not fit into the host's memory, which is
    /// known before they are computed.
    #[track_caller]
    pub fn new(matrix: &impl DeviceMatrix<T>) -> Result<Self> {
        Self::within(matrix, usize::MAX)
    }

    /// As [`new`](Self::new), but also refuses factors that may take more than so many bytes.
    #[track_caller]
    pub fn within(matrix: &impl DeviceMatrix<T>, bytes: usize) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(|matrix| Self::factor(matrix, bytes))
    }

    fn factor(a: &DeviceCsr<T>, limit: usize) -> Result<Self> {
        let (owners, pattern) = (a.ghosts.owners.clone(), &a.plain.pattern);
        let (rows, columns) = (a.rows(), owners.count());
        let oblong =
            || Error::invalid(format!("a direct solver needs a square matrix, and this is {rows} by {columns}"));
        owners.agree((rows == columns).then_some(()).ok_or_else(oblong))?;
        let lengths = pattern.rows.starts.download()?.windows(2).map(|row| u64::from(row[1] - row[0])).try_vec()?;
        let columns = pattern.columns.download()?.into_iter().map(|j| a.ghosts.map.global(j as usize)).try_vec()?;
        let values = to_bits(ledger::expected(|| a.plain.values.to_vec())?)?;
        let ends = gather(&owners, lengths)?.into_iter().scan(0, |end, length| {
            *end += length as usize;
            Some(*end)
        });
        let whole = Matrix {
            starts: [0].into_iter().chain(ends).try_vec()?,
            columns: gather(&owners, columns)?.into_iter().map(|j| j as usize).try_vec()?,
            values: bytemuck::cast_vec(gather(&owners, values)?),
            parts: 1,
        };
        let whole = if T::IS_COMPLEX { whole.real_equivalent() } else { Ok(whole) };
        let whole = owners.agree(whole)?;
        let factor = owners.agree((whole.starts.len() > 1).then(|| Factor::new(whole, limit)).transpose())?;
        let [cholesky] = owners.sum([factor.as_ref().is_some_and(Factor::is_cholesky).into()])?;
        Ok(Self { owners, factor, is_cholesky: cholesky > 0, element: PhantomData })
    }

    /// Whether the matrix proved symmetric, or Hermitian, and definite.
    pub fn is_cholesky(&self) -> bool {
        self.is_cholesky
    }
}

impl<T: Number> Operator<T> for Direct<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.owners.count(), self.owners.count()))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        expect_product(self.owners.count(), self.owners.count(), b.len(), x.len())?;
        let mut all = gather(&self.owners, to_bits(ledger::expected(|| b.to_vec())?)?)?;
        self.factor.iter().try_for_each(|factor| factor.solve(bytemuck::cast_slice_mut(&mut all)))?;
        let own = scatter(&self.owners, T::DTYPE.parts(), all)?;
        let own = own.into_iter().map(|bits| T::Part::narrow(f64::from_bits(bits))).try_vec()?;
        ledger::expected(|| x.on_mut(queue).as_real_mut().copy_from_slice(&own))
    }
}

impl<T> fmt::Debug for Direct<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Direct({}, {} rows)", if self.is_cholesky { "Cholesky" } else { "LU" }, self.owners.total())
    }
}
