//! Sums, norms and extremes. They accumulate in `f64`, keep a NaN, and span all ranks of a distributed vector.

use smallvec::SmallVec;

use super::{Readable, VectorBase, VectorRef};
use crate::{
    Element, Number, Result, Scalar,
    engine::{Code, Op, PassBuilder, Value, Word},
    site::Origin,
};

impl<T: Number, S: Readable> VectorBase<T, S> {
    #[track_caller]
    fn fold<U: Number>(&self, code: Code, other: Option<(Word<'_>, usize)>) -> Result<Scalar<U>> {
        let origin = Origin::here(code.name());
        let mut words: SmallVec<[Word<'_>; 3]> = SmallVec::from_slice(&[Word::Number(self.len()), self.input()]);
        if let Some((word, len)) = other {
            self.expect_len(len, origin)?;
            words.push(word);
        }
        let op = Op { template: code.template(T::DTYPE), words: &words, scalars: &[], origin };
        self.parts().layout.reduce(self.queue(), op).map(Scalar::of_results)
    }

    /// The sum of `conj(self[i]) * y[i]`, over the ranks that `self` spans. Every dot product of this library conjugates
    /// its first argument, as BLAS and NumPy's `vdot` do. PETSc's `VecDot` conjugates the second.
    #[track_caller]
    #[inline]
    pub fn dot(&self, y: &VectorBase<T, impl Readable>) -> Result<Scalar<T>> {
        if T::IS_COMPLEX { self.fold(Code::Dot, Some(y.sized())) } else { self.real_dot(y) }
    }

    /// The sum of `self[i] * y[i]`, with no conjugate.
    #[track_caller]
    pub fn dot_unconjugated(&self, y: &VectorBase<T, impl Readable>) -> Result<Scalar<T>> {
        if T::IS_COMPLEX { self.fold(Code::DotUnconjugated, Some(y.sized())) } else { self.real_dot(y) }
    }

    /// The real part of [`dot`](Self::dot).
    #[track_caller]
    #[inline]
    pub(crate) fn real_dot(&self, y: &VectorBase<T, impl Readable>) -> Result<Scalar<T>> {
        if let (Some(cpu), None) = (self.direct_with(y), self.parts().layout.distribution()) {
            let origin = Origin::here("dot");
            self.queue().device().counters.launched(origin, 1);
            let sum = cpu.dot::<T::Part>(self.parts().view.host(origin)?, y.parts().view.host(origin)?)?;
            return Ok(Scalar::new(Value::Number(sum)));
        }
        self.fold(if T::IS_COMPLEX { Code::RealDot } else { Code::Dot }, Some(y.sized()))
    }

    /// The dot product with each of `others`, several to a pass over `self`.
    #[track_caller]
    pub fn dots(&self, others: &[VectorRef<'_, T>]) -> Result<Vec<Scalar<T>>> {
        let origin = Origin::here("dots");
        others.iter().try_for_each(|other| self.expect_len(other.len(), origin))?;
        let mut sums = Vec::with_capacity(others.len());
        for others in others.chunks(self.queue().shared().most_reductions() / T::DTYPE.parts()) {
            let mut pass = PassBuilder::new(T::DTYPE);
            let mut words = vec![Word::Number(self.len()), self.input()];
            for other in others {
                let [x, y] = [pass.load(1), pass.load(words.len())];
                pass.dot(x, y);
                words.push(other.input());
            }
            let op = Op { template: &pass.finish("dots"), words: &words, scalars: &[], origin };
            let results = self.parts().layout.reduce(self.queue(), op)?;
            sums.extend(results.chunks(T::DTYPE.parts()).map(|parts| Scalar::of_results(parts.iter().cloned())));
        }
        Ok(sums)
    }

    /// The 2-norm. It neither overflows nor underflows unless the result itself does.
    #[track_caller]
    #[inline]
    pub fn norm(&self) -> Result<Scalar<T::Part>> {
        if let (Some(cpu), None) = (self.direct_with(self), self.parts().layout.distribution()) {
            let origin = Origin::here("norm");
            self.queue().device().counters.launched(origin, 1);
            return Ok(Scalar::new(Value::Number(cpu.norm::<T::Part>(self.parts().view.host(origin)?)?)));
        }
        self.fold(Code::Norm2, None)
    }

    /// The sum of the absolute values.
    #[track_caller]
    pub fn norm_1(&self) -> Result<Scalar<T::Part>> {
        self.fold(Code::Norm1, None)
    }

    /// The largest absolute value, or zero if there are no entries.
    #[track_caller]
    pub fn norm_max(&self) -> Result<Scalar<T::Part>> {
        let largest: Scalar<T::Part> = self.fold(Code::NormMax, None)?;
        // The maximum of no entries is minus infinity, and one rank cannot tell whether the others have any.
        let may_be_empty = self.is_empty() || self.parts().layout.distribution().is_some();
        Ok(if may_be_empty { largest.max(T::Part::default()) } else { largest })
    }

    /// The 2-norm of `self[i] * weights[i]`.
    #[track_caller]
    pub fn norm_weighted(&self, weights: &VectorBase<T, impl Readable>) -> Result<Scalar<T::Part>> {
        self.fold(Code::NormWeighted, Some(weights.sized()))
    }

    /// The sum of the entries.
    #[track_caller]
    pub fn sum(&self) -> Result<Scalar<T>> {
        self.fold(Code::Sum, None)
    }
}

impl<T: Element<Real = T>, S: Readable> VectorBase<T, S> {
    /// The least entry: NaN if any is, and infinity if there are none.
    #[track_caller]
    pub fn min(&self) -> Result<Scalar<T>> {
        self.fold(Code::Min, None)
    }

    /// The greatest entry: NaN if any is, and minus infinity if there are none.
    #[track_caller]
    pub fn max(&self) -> Result<Scalar<T>> {
        self.fold(Code::Max, None)
    }
}
