//! faer's sparse factorisations, in `f64` and on one thread. Nothing here is generic, so faer is compiled once.

use faer::{
    Conj, MatMut, Par, Side,
    dyn_stack::{MemBuffer, MemStack, StackReq},
    sparse::{
        FaerError, SparseColMatRef, SymbolicSparseColMatRef,
        linalg::{
            LuError, SupernodalThreshold,
            cholesky::{
                CholeskySymbolicParams, LltRef, SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky,
            },
            lu::{LuRef, LuSymbolicParams, NumericLu, SymbolicLu, factorize_symbolic_lu},
            qr,
        },
    },
};

use crate::{
    Error, ErrorKind, Result,
    host::{TryCollect, TryGrow, host_has_room_for, zeros},
};

/// Each halves the logarithm of the spread between the rows' sizes.
const SCALING_SWEEPS: usize = 8;
/// Mirrored entries of the scaled matrix count as equal within this.
const ASYMMETRY: f64 = 4.0 * f64::EPSILON;
/// A matrix counts as singular if a solve leaves this share of a random right-hand side.
const HOPELESS: f64 = 1e-3;

/// A square matrix in compressed rows, whose columns ascend.
pub(super) struct Matrix {
    pub starts: Vec<usize>,
    pub columns: Vec<usize>,
    pub values: Vec<f64>,
    /// How many rows stand for one of the caller's.
    pub parts: usize,
}

/// The factors of `R A C`, for diagonal scalings `R` and `C`.
pub(super) struct Factor {
    kind: Kind,
    row_scales: Vec<f64>,
    column_scales: Vec<f64>,
}

enum Kind {
    Cholesky(SymbolicCholesky<usize>, Vec<f64>),
    Lu(SymbolicLu<usize>, NumericLu<usize, f64>),
}

fn singular(why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("a direct solver needs a matrix that is not singular, and {why}"))
}

fn exhausted(_: FaerError) -> Error {
    Error::new(ErrorKind::OutOfMemory, "out of host memory in a direct solver")
}

fn scratch(needs: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(needs).map_err(|_| exhausted(FaerError::OutOfMemory))
}

/// An error unless the limit, the machine and the address space all have room.
fn expect_room(bytes: usize, limit: usize) -> Result<()> {
    let reserve = || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    if bytes <= limit && host_has_room_for(bytes) && reserve() {
        return Ok(());
    }
    let megabytes = |bytes: usize| bytes as f64 / 1e6;
    let room =
        if bytes > limit { format!("the limit of {:.1} MB", megabytes(limit)) } else { "this process can get".into() };
    let message = format!("a direct solver's factors may take {:.1} MB, which is more than {room}", megabytes(bytes));
    Err(Error::new(ErrorKind::OutOfMemory, message))
}

impl Matrix {
    /// For one whose values are the parts of complex numbers: that which acts on the parts of a vector as it does on the
    /// vector. Its factors cost twice what complex ones would, which are not worth compiling faer a second time.
    pub fn real_equivalent(self) -> Result<Self> {
        let mut real = Self { starts: vec![0], columns: Vec::new(), values: Vec::new(), parts: 2 };
        for (row, part) in self.starts.windows(2).flat_map(|row| [(row, 0), (row, 1)]) {
            for (&j, &[a, b]) in self.columns[row[0]..row[1]].iter().zip(&self.values.as_chunks().0[row[0]..]) {
                for (q, value) in
                    [[a, -b], [b, a]][part].into_iter().enumerate().filter(|&(q, _)| q == part || b != 0.0)
                {
                    real.columns.try_push(2 * j + q)?;
                    real.values.try_push(value)?;
                }
            }
            real.starts.try_push(real.columns.len())?;
        }
        Ok(real)
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The row and column of each value.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let row = |(i, ends): (usize, &[usize])| self.columns[ends[0]..ends[1]].iter().map(move |&j| (i, j));
        self.starts.windows(2).enumerate().flat_map(row)
    }

    /// faer stores columns, so it sees the transpose.
    fn transposed(&self) -> SparseColMatRef<'_, usize, f64> {
        let pattern = SymbolicSparseColMatRef::new_checked(self.len(), self.len(), &self.starts, None, &self.columns);
        SparseColMatRef::new(pattern, &self.values)
    }

    /// Scales rows and columns until the greatest entry of each is near 1, as Ruiz does, and returns the scales. Powers of
    /// two round nothing, and a symmetric matrix stays so.
    fn equilibrate(&mut self) -> Result<[Vec<f64>; 2]> {
        if let Some(((i, _), value)) = self.places().zip(&self.values).find(|(_, value)| !value.is_finite()) {
            let i = i / self.parts;
            return Err(Error::invalid(format!("the matrix has the entry {value} in row {} (index {i})", i + 1)));
        }
        let ones = || std::iter::repeat_n(1.0, self.len()).try_vec();
        let mut scales = [ones()?, ones()?];
        for sweep in 0..SCALING_SWEEPS {
            let mut sizes = [zeros::<f64>(self.len())?, zeros(self.len())?];
            for ((i, j), value) in self.places().zip(&self.values) {
                let size = (value * scales[0][i] * scales[1][j]).abs();
                sizes[0][i] = sizes[0][i].max(size);
                sizes[1][j] = sizes[1][j].max(size);
            }
            for (side, name) in ["row", "the column for row"].into_iter().enumerate() {
                if let Some(i) = sizes[side].iter().position(|size| *size == 0.0).map(|i| i / self.parts) {
                    return Err(singular(format_args!("{name} {} (index {i}) is zero", i + 1)));
                }
            }
            // Rows in units of their own are put right first. Sharing that with the columns would spoil the pivots.
            let is_lopsided = sweep == 0 && sizes[0].iter().zip(&sizes[1]).any(|(r, c)| (r / c).log2().abs() > 1.0);
            for (side, share) in if is_lopsided { [1.0, 0.0] } else { [0.5, 0.5] }.into_iter().enumerate() {
                let steps =
                    sizes[side].iter().map(|size| 2f64.powi(-(size.log2() * share).round().max(-1000.0) as i32));
                scales[side].iter_mut().zip(steps).for_each(|(scale, step)| *scale *= step);
            }
        }
        let mut values = std::mem::take(&mut self.values);
        self.places().zip(&mut values).for_each(|((i, j), value)| *value = *value * scales[0][i] * scales[1][j]);
        self.values = values;
        Ok(scales)
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        let row = self.starts[i]..self.starts[i + 1];
        self.columns[row.clone()].binary_search(&j).map_or(0.0, |k| self.values[row.start + k])
    }

    fn may_be_definite(&self) -> bool {
        (0..self.len()).all(|i| self.entry(i, i) > 0.0)
            && self.places().zip(&self.values).all(|((i, j), value)| (value - self.entry(j, i)).abs() <= ASYMMETRY)
    }

    /// None if it is not definite after all.
    fn cholesky(&self, limit: usize) -> Result<Option<Kind>> {
        let a = self.transposed();
        let params = CholeskySymbolicParams::default();
        let symbolic = factorize_symbolic_cholesky(a.symbolic(), Side::Lower, SymmetricOrdering::Amd, params)
            .map_err(exhausted)?;
        let needs = symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        expect_room(symbolic.len_val().saturating_mul(size_of::<f64>()).saturating_add(needs.size_bytes()), limit)?;
        let (mut values, mut scratch) = (zeros(symbolic.len_val())?, scratch(needs)?);
        let stack = MemStack::new(&mut scratch);
        let (plain, usual) = Default::default();
        let is_definite =
            symbolic.factorize_numeric_llt(&mut values, a, Side::Lower, plain, Par::Seq, stack, usual).is_ok();
        Ok(is_definite.then_some(Kind::Cholesky(symbolic, values)))
    }

    fn lu(&self, limit: usize) -> Result<Kind> {
        let n = self.len();
        let by_columns = self.transposed().transpose().to_col_major().map_err(exhausted)?;
        let a = by_columns.as_ref();
        let supernodal = SupernodalThreshold::FORCE_SUPERNODAL;
        let params = LuSymbolicParams { supernodal_flop_ratio_threshold: supernodal, ..Default::default() };
        let symbolic = factorize_symbolic_lu(a.symbolic(), params).map_err(exhausted)?;

        // Whatever the pivots, each factor has at most the entries of the Cholesky factor of `AᵀA` (George and Ng).
        let (mut parents, mut post, mut counts, mut firsts) = (zeros(n)?, zeros(n)?, zeros(n)?, zeros(n)?);
        let mut memory = scratch(StackReq::any_of(&[
            qr::col_etree_scratch::<usize>(n, n),
            qr::postorder_scratch::<usize>(n),
            qr::column_counts_aat_scratch::<usize>(n, n),
        ]))?;
        let (stack, order) = (MemStack::new(&mut memory), Some(symbolic.col_perm()));
        let tree = qr::col_etree(a.symbolic(), order, &mut parents, stack);
        qr::postorder(&mut post, tree, stack);
        qr::column_counts_ata(&mut counts, &mut firsts, self.transposed().symbolic(), order, tree, &post, stack);
        let needs = symbolic.factorize_numeric_lu_scratch::<f64>(Par::Seq, Default::default());
        // As much again as one factor is left for the frontal matrices.
        let bytes = counts.iter().sum::<usize>().saturating_mul(3 * size_of::<f64>());
        expect_room(bytes.saturating_add(needs.size_bytes()), limit)?;

        let (mut numeric, mut memory) = (NumericLu::new(), scratch(needs)?);
        match symbolic.factorize_numeric_lu(&mut numeric, a, Par::Seq, MemStack::new(&mut memory), Default::default()) {
            Ok(_) => Ok(Kind::Lu(symbolic, numeric)),
            Err(LuError::SymbolicSingular { .. }) => Err(singular("this one is so by its pattern alone")),
            Err(LuError::Generic(error)) => Err(exhausted(error)),
        }
    }
}

impl Kind {
    fn solve(&self, x: &mut [f64]) -> Result<()> {
        let n = x.len();
        let x = MatMut::from_column_major_slice_mut(x, n, 1);
        match self {
            Self::Cholesky(symbolic, values) => {
                let mut memory = scratch(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq))?;
                LltRef::new(symbolic, values).solve_in_place_with_conj(
                    Conj::No,
                    x,
                    Par::Seq,
                    MemStack::new(&mut memory),
                );
            }
            Self::Lu(symbolic, numeric) => {
                let mut memory = scratch(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq))?;
                let lu = LuRef::new_unchecked(symbolic, numeric);
                lu.solve_in_place_with_conj(Conj::No, x, Par::Seq, MemStack::new(&mut memory));
            }
        }
        Ok(())
    }

    /// Rounding hides a zero pivot, so only a solve tells.
    fn expect_inverse_of(&self, a: &Matrix) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut residual = (0..a.len()).map(|_| rng.f64()).try_vec()?;
        let mut x = residual.iter().copied().try_vec()?;
        self.solve(&mut x)?;
        a.places().zip(&a.values).for_each(|((i, j), value)| residual[i] -= value * x[j]);
        let is_solved = residual.iter().all(|entry| entry.abs() <= HOPELESS);
        is_solved.then_some(()).ok_or_else(|| singular("this one is so to within rounding"))
    }
}

impl Factor {
    /// The matrix has a row. The factors may take `limit` bytes.
    pub fn new(mut a: Matrix, limit: usize) -> Result<Self> {
        let [mut row_scales, column_scales] = a.equilibrate()?;
        if a.entry(0, 0) < 0.0 {
            a.values.iter_mut().chain(&mut row_scales).for_each(|number| *number = -*number);
        }
        let cholesky = if a.may_be_definite() { a.cholesky(limit)? } else { None };
        let kind = cholesky.map_or_else(|| a.lu(limit), Ok)?;
        kind.expect_inverse_of(&a).map(|()| Self { kind, row_scales, column_scales })
    }

    pub fn is_cholesky(&self) -> bool {
        matches!(self.kind, Kind::Cholesky(..))
    }

    /// Turns a right-hand side into its solution.
    pub fn solve(&self, x: &mut [f64]) -> Result<()> {
        x.iter_mut().zip(&self.row_scales).for_each(|(entry, scale)| *entry *= scale);
        self.kind.solve(x)?;
        x.iter_mut().zip(&self.column_scales).for_each(|(entry, scale)| *entry *= scale);
        Ok(())
    }
}
