//! From a kind of preconditioner and its options to the preconditioner.

use parking_lot::RwLock;

use super::{
    operator::{Lender, Typed},
    options::Settings,
    status::{AMBIVEC_BUSY, AMBIVEC_MISMATCH, Outcome, fail, invalid},
    stored::Matrix,
};
use crate::{
    DeviceMatrix, Element, MultiVector, Number, Vector,
    handle::{Held, VectorHandle},
    operator::Operator,
    solver::{
        BlockForm, BlockPreconditioner, Chebyshev, Diagnosis, Direct, Fields, Ilu, Jacobi, Multigrid, MultigridBuilder,
        Precision, Smoother, complexified,
    },
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Jacobi,
    Chebyshev,
    Multigrid,
    Ilu,
    Schur,
    Direct,
}

pub(super) const KINDS: [(&str, Kind); 6] = [
    ("jacobi", Kind::Jacobi),
    ("chebyshev", Kind::Chebyshev),
    ("amg", Kind::Multigrid),
    ("ilu", Kind::Ilu),
    ("schur", Kind::Schur),
    ("direct", Kind::Direct),
];

pub(super) const FORMS: [(&str, BlockForm); 4] = [
    ("diagonal", BlockForm::Diagonal),
    ("lower", BlockForm::Lower),
    ("upper", BlockForm::Upper),
    ("full", BlockForm::Full),
];

/// The options of all kinds.
#[derive(Clone, Default)]
pub(super) struct Recipe {
    pub absolute: bool,
    degree: Option<usize>,
    bounds: Option<(f64, f64)>,
    block_size: Option<usize>,
    coordinates: Option<(VectorHandle, usize)>,
    near_null: Vec<VectorHandle>,
    threshold: Option<f64>,
    smoother: Option<Smoother>,
    pub precision: Option<Precision>,
    fill: Option<usize>,
    sweeps: Option<usize>,
    split: Option<usize>,
    pub form: Option<BlockForm>,
    pub memory_limit: Option<usize>,
}

/// A claim to read a vector that must hold `T`.
fn read<'a, T: Number>(vector: &'a VectorHandle, name: &str) -> Outcome<Held<'a>> {
    if vector.dtype != T::DTYPE {
        return fail(
            AMBIVEC_MISMATCH,
            format!("{name} holds {:?}, and the operator needs {:?}", vector.dtype, T::DTYPE),
        );
    }
    Ok(vector.read(name)?)
}

/// A copy of the entries.
fn copy<T: Number>(vector: &VectorHandle, name: &str) -> Outcome<Vector<T>> {
    Ok(read::<T>(vector, name)?.view::<T>().duplicate()?)
}

impl Recipe {
    /// Takes the options of the kinds that it `may_be`.
    pub fn read(settings: &mut Settings, may_be: impl Fn(Kind) -> bool) -> Outcome<Self> {
        let mut recipe = Self::default();
        if may_be(Kind::Jacobi) {
            recipe.absolute = settings.flag("absolute")?;
        }
        if may_be(Kind::Chebyshev) {
            recipe.degree = settings.value("degree")?;
            recipe.bounds = match (settings.value("lower")?, settings.value("upper")?) {
                (Some(lower), Some(upper)) => Some((lower, upper)),
                (None, None) => None,
                _ => return invalid("the options lower and upper go together"),
            };
        }
        if may_be(Kind::Multigrid) || may_be(Kind::Schur) {
            recipe.read_multigrid(settings)?;
        }
        if may_be(Kind::Ilu) {
            (recipe.fill, recipe.sweeps) = (settings.value("fill")?, settings.value("sweeps")?);
        }
        if may_be(Kind::Schur) {
            (recipe.split, recipe.form) = (settings.value("split")?, settings.choice("form", &FORMS)?);
        }
        if may_be(Kind::Direct) {
            recipe.memory_limit = settings.value("memory_limit")?;
        }
        Ok(recipe)
    }

    fn read_multigrid(&mut self, settings: &mut Settings) -> Outcome {
        self.block_size = settings.value("block_size")?;
        self.coordinates = match (&settings.vectors("coordinates")?[..], settings.value("dimension")?) {
            ([coordinates], Some(dimension)) => Some((coordinates.clone(), dimension)),
            ([], None) => None,
            _ => return invalid("the option coordinates is one vector, and goes with dimension"),
        };
        self.near_null = settings.vectors("near_null")?;
        if self.coordinates.is_some() && !self.near_null.is_empty() {
            return invalid("give coordinates or near_null, not both");
        }
        self.threshold = settings.value("threshold")?;
        let smoothers = [("chebyshev", Smoother::Chebyshev as fn(_) -> _), ("jacobi", Smoother::Jacobi)];
        self.smoother = match (settings.choice("smoother", &smoothers)?, settings.value("steps")?) {
            (None, None) => None,
            (smoother, steps) => Some(smoother.unwrap_or(Smoother::Chebyshev)(steps.unwrap_or(2))),
        };
        self.precision =
            settings.choice("precision", &[("single", Precision::Single), ("double", Precision::Double)])?;
        Ok(())
    }

    pub fn has_split(&self) -> bool {
        self.split.is_some()
    }

    /// These describe all unknowns, and so do not suit a first field that nobody has named.
    pub fn without_modes(self) -> Self {
        Self { block_size: None, coordinates: None, near_null: Vec::new(), ..self }
    }

    fn modes<T: Number>(&self) -> Outcome<Option<MultiVector<T>>> {
        let Some(first) = self.near_null.first() else { return Ok(None) };
        let mut modes = MultiVector::zeros_like(&read::<T>(first, "near_null")?.view::<T>(), self.near_null.len())?;
        for (j, vector) in self.near_null.iter().enumerate() {
            modes.column_mut(j)?.copy_from(&read::<T>(vector, "near_null")?.view::<T>())?;
        }
        Ok(Some(modes))
    }

    fn with_multigrid<T: Number, R>(
        &self,
        matrix: &Matrix<T>,
        work: impl FnOnce(MultigridBuilder<'_, T>) -> crate::Result<R>,
    ) -> Outcome<R> {
        let coordinates =
            self.coordinates.as_ref().map(|(xyz, dimension)| copy(xyz, "coordinates").map(|xyz| (xyz, *dimension)));
        let (coordinates, modes) = matrix.agree(coordinates.transpose().and_then(|xyz| Ok((xyz, self.modes()?))))?;
        let mut builder = Multigrid::builder().precision(self.precision.unwrap_or(Precision::Double));
        builder = self.block_size.into_iter().fold(builder, MultigridBuilder::block_size);
        builder = self.threshold.into_iter().fold(builder, MultigridBuilder::threshold);
        builder = self.smoother.into_iter().fold(builder, MultigridBuilder::smoother);
        builder = coordinates.iter().fold(builder, |builder, (xyz, dimension)| builder.coordinates(xyz, *dimension));
        if let Some(modes) = &modes {
            builder = builder.near_null(modes.columns(..)?);
        }
        Ok(work(builder)?)
    }

    fn fields<T: Number>(&self, matrix: &Matrix<T>) -> Outcome<Fields> {
        let Some(split) = self.split else {
            let unknown = || invalid("schur needs the option split, as the signs of the diagonal show no two fields");
            return Diagnosis::of(matrix)?.fields.map_or_else(unknown, Ok);
        };
        let like = matrix.diagonal()?;
        Ok(Fields::new(&like, [0..split, split..like.len()])?)
    }

    fn build<T: Number>(&self, kind: Kind, a: &Typed<T>, diagonal: Option<&VectorHandle>) -> Outcome<Built<T>> {
        let diagonal = || match diagonal {
            Some(diagonal) => copy::<T>(diagonal, "diagonal"),
            None => Ok(a.as_matrix()?.diagonal()?),
        };
        Ok(match kind {
            Kind::Jacobi if self.absolute => Built::other(Jacobi::absolute(&diagonal()?)?),
            Kind::Jacobi => Built::other(Jacobi::new(&diagonal()?)?),
            Kind::Chebyshev => {
                let (a, jacobi) = (a.operator.clone(), Jacobi::new(&diagonal()?)?);
                let chebyshev = match self.bounds {
                    Some((lower, upper)) => Chebyshev::with_bounds(a, jacobi, lower, upper)?,
                    None => Chebyshev::new(a, jacobi)?,
                };
                Built::other(self.degree.into_iter().try_fold(chebyshev, Chebyshev::degree)?)
            }
            Kind::Multigrid => {
                let matrix = a.as_matrix()?;
                Built::Multigrid(self.with_multigrid(matrix, |builder| builder.build(matrix))?)
            }
            Kind::Ilu => {
                let ilu = Ilu::new(a.as_matrix()?, self.fill.unwrap_or(1))?;
                Built::Ilu(Box::new(self.sweeps.into_iter().try_fold(ilu, Ilu::with_sweeps)?))
            }
            Kind::Schur if T::IS_COMPLEX => return invalid("schur needs a real matrix, and this is complex"),
            Kind::Schur => {
                let (matrix, form) = (a.as_matrix()?, self.form.unwrap_or(BlockForm::Upper));
                let fields = &self.fields(matrix)?;
                let build = |builder: MultigridBuilder<'_, T>| {
                    matrix.with_real_csr(|a| BlockPreconditioner::saddle_point(form, a, fields, builder.for_parts()))
                };
                Built::Blocks(SharedBlocks(self.with_multigrid(matrix, build)?))
            }
            Kind::Direct => Built::other(Direct::within(a.as_matrix()?, self.memory_limit.unwrap_or(usize::MAX))?),
        })
    }
}

/// One whose parts are the library's own operators, or those of handles.
pub(super) struct SharedBlocks<T: 'static>(pub BlockPreconditioner<'static, T>);

// SAFETY: each of those parts is `Send` and `Sync`. Only their boxes do not say so.
unsafe impl<T> Send for SharedBlocks<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for SharedBlocks<T> {}

impl<T: Element> Lender<T> for SharedBlocks<T> {
    fn lend<R>(&self, work: impl FnOnce(&dyn Operator<T>) -> R) -> R {
        work(&self.0)
    }
}

enum Built<T: Number> {
    Multigrid(Multigrid<T>),
    Ilu(Box<Ilu<T>>),
    Blocks(SharedBlocks<T::Part>),
    Other(Box<dyn Operator<T> + Send + Sync>),
}

impl<T: Number> Built<T> {
    fn other(operator: impl Operator<T> + Send + Sync + 'static) -> Self {
        Self::Other(Box::new(operator))
    }
}

/// A preconditioner that can follow its matrix's values.
pub(super) struct Inverse<T: Number> {
    kind: Kind,
    recipe: Recipe,
    built: RwLock<Built<T>>,
}

impl<T: Number> Inverse<T> {
    pub fn new(kind: Kind, recipe: Recipe, a: &Typed<T>, diagonal: Option<&VectorHandle>) -> Outcome<Self> {
        let built = RwLock::new(recipe.build(kind, a, diagonal)?);
        // Only this kind is built anew from the caller's vectors.
        Ok(Self { kind, recipe: if kind == Kind::Schur { recipe } else { recipe.without_modes() }, built })
    }

    pub fn refresh(&self, a: &Typed<T>, diagonal: Option<&VectorHandle>) -> Outcome {
        let mut built =
            a.agree(self.built.try_write().map_or_else(|| fail(AMBIVEC_BUSY, "the preconditioner is in use"), Ok))?;
        match &mut *built {
            Built::Multigrid(multigrid) => multigrid.refresh(a.as_matrix()?)?,
            Built::Ilu(ilu) => ilu.refresh(a.as_matrix()?)?,
            other => *other = self.recipe.build(self.kind, a, diagonal)?,
        }
        Ok(())
    }

    pub fn describe(&self) -> String {
        let name = KINDS.iter().find(|(_, kind)| *kind == self.kind).map_or("", |(name, _)| name);
        match &*self.built.read_recursive() {
            Built::Multigrid(multigrid) => format!("{name}\n{multigrid}"),
            Built::Ilu(ilu) => {
                format!("{name}, with {} entries and {} repaired pivots", ilu.nonzeros(), ilu.repaired_pivots())
            }
            _ => name.into(),
        }
    }
}

impl<T: Number> Lender<T> for Inverse<T> {
    fn lend<R>(&self, work: impl FnOnce(&dyn Operator<T>) -> R) -> R {
        match &*self.built.read_recursive() {
            Built::Multigrid(multigrid) => work(multigrid),
            Built::Ilu(ilu) => work(ilu),
            Built::Blocks(blocks) => work(&complexified(&blocks.0)),
            Built::Other(other) => work(other),
        }
    }
}
