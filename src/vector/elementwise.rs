//! Operations that work entry by entry. NaN propagates, except that a zero coefficient on the output
//! overwrites it.

use smallvec::SmallVec;

use super::{Readable, VectorBase, Writable};
use crate::{
    Number, Result, Scalar,
    backend::cpu::Cpu,
    coherence::Mode,
    engine::{Code, Word},
    site::Origin,
};

/// An input and its length.
type Input<'a> = (Word<'a>, usize);

impl<T: Number, S: Readable> VectorBase<T, S> {
    #[inline]
    pub(super) fn sized(&self) -> Input<'_> {
        (self.input(), self.len())
    }

    /// The CPU, if an operation on this vector and `other` can work on their slices at once.
    #[inline]
    pub(super) fn direct_with(&self, other: &VectorBase<T, impl Readable>) -> Option<&Cpu> {
        let (own, theirs) = (self.parts().view.region(), other.parts().view.region());
        self.queue().direct([own, theirs]).filter(|_| own.bytes() == theirs.bytes())
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    #[track_caller]
    fn map(&mut self, code: Code, mode: Mode, inputs: &[Input<'_>], scalars: &[&Scalar<T>]) -> Result<()> {
        let origin = Origin::here(code.name());
        inputs.iter().try_for_each(|(_, len)| self.expect_len(*len, origin))?;
        let mut words: SmallVec<[Word<'_>; 4]> = SmallVec::from_slice(&[Word::Number(self.len()), self.output(mode)]);
        words.extend(inputs.iter().map(|(word, _)| *word));
        self.run(code, &words, scalars, origin)
    }

    /// Sets every entry to `value`.
    #[track_caller]
    pub fn fill(&mut self, value: impl Into<Scalar<T>>) -> Result<()> {
        self.map(Code::Fill, Mode::Write, &[], &[&value.into()])
    }

    /// `self = x`, rounded if `x` holds the wider type.
    #[track_caller]
    pub fn copy_from<U: Number<Wide = T::Wide>>(&mut self, x: &VectorBase<U, impl Readable>) -> Result<()> {
        self.map(if U::DTYPE == T::DTYPE { Code::Copy } else { Code::Convert }, Mode::Write, &[x.sized()], &[])
    }

    /// As [`copy_from`](Self::copy_from), for entries of the other precision.
    #[cfg(feature = "capi")]
    #[track_caller]
    pub(crate) fn copy_converted(&mut self, x: super::Parts<'_>, ty: crate::element::Dtype) -> Result<()> {
        assert!(ty == T::DTYPE.other_precision());
        let region = x.view.region();
        self.map(Code::Convert, Mode::Write, &[(Word::Memory(region, Mode::Read), region.bytes() / ty.size())], &[])
    }

    /// `self = a * self`. A zero `a` gives zeros, even from NaN.
    #[track_caller]
    pub fn scale(&mut self, a: impl Into<Scalar<T>>) -> Result<()> {
        self.map(Code::Scale, Mode::ReadWrite, &[], &[&a.into()])
    }

    /// `self = a * x + self`, rounded once.
    #[track_caller]
    #[inline]
    pub fn axpy(&mut self, a: impl Into<Scalar<T>>, x: &VectorBase<T, impl Readable>) -> Result<()> {
        let a = a.into();
        if let Some(a) = a.number().filter(|_| !T::IS_COMPLEX)
            && self.direct_with(x).is_some()
        {
            let origin = Origin::here("axpy");
            let parts = self.parts_mut();
            parts.queue.device().counters.launched(origin, 1);
            if let Some(cpu) = parts.queue.cpu() {
                let a = T::Part::of_real(a.f64_parts()[0]);
                return cpu.axpy(a, x.parts().view.host(origin)?, parts.view.host(Mode::ReadWrite, origin)?);
            }
        }
        self.map(Code::Axpy, Mode::ReadWrite, &[x.sized()], &[&a])
    }

    /// `self = a * x + b * self`. A zero `b` overwrites `self`, even NaN.
    #[track_caller]
    pub fn axpby(
        &mut self,
        a: impl Into<Scalar<T>>,
        x: &VectorBase<T, impl Readable>,
        b: impl Into<Scalar<T>>,
    ) -> Result<()> {
        let (a, b) = (a.into(), b.into());
        if b.number() == Some(T::default()) {
            return self.map(Code::Scaled, Mode::Write, &[x.sized()], &[&a, &T::default().into()]);
        }
        self.map(Code::Axpby, Mode::ReadWrite, &[x.sized()], &[&a, &b])
    }

    /// `self = a * x + b * y`.
    #[track_caller]
    pub fn waxpby(
        &mut self,
        a: impl Into<Scalar<T>>,
        x: &VectorBase<T, impl Readable>,
        b: impl Into<Scalar<T>>,
        y: &VectorBase<T, impl Readable>,
    ) -> Result<()> {
        self.map(Code::Waxpby, Mode::Write, &[x.sized(), y.sized()], &[&a.into(), &b.into()])
    }

    /// `self[i] = x[i] * y[i]`.
    #[track_caller]
    pub fn multiply(&mut self, x: &VectorBase<T, impl Readable>, y: &VectorBase<T, impl Readable>) -> Result<()> {
        self.map(Code::Multiply, Mode::Write, &[x.sized(), y.sized()], &[])
    }

    /// `self[i] = x[i] / y[i]`.
    #[track_caller]
    pub fn divide(&mut self, x: &VectorBase<T, impl Readable>, y: &VectorBase<T, impl Readable>) -> Result<()> {
        self.map(Code::Divide, Mode::Write, &[x.sized(), y.sized()], &[])
    }

    /// `self[i] *= x[i]`.
    #[track_caller]
    pub fn multiply_by(&mut self, x: &VectorBase<T, impl Readable>) -> Result<()> {
        self.map(Code::MultiplyBy, Mode::ReadWrite, &[x.sized()], &[])
    }

    /// `self[i] /= x[i]`.
    #[track_caller]
    pub fn divide_by(&mut self, x: &VectorBase<T, impl Readable>) -> Result<()> {
        self.map(Code::DivideBy, Mode::ReadWrite, &[x.sized()], &[])
    }

    /// Negates the imaginary parts.
    #[track_caller]
    pub fn conjugate(&mut self) -> Result<()> {
        self.update(|own| own.conj())
    }

    /// `self[i] = 1 / self[i]`. A real zero gives an infinity, and a complex one NaN.
    #[track_caller]
    pub fn reciprocal(&mut self) -> Result<()> {
        self.map(Code::Reciprocal, Mode::ReadWrite, &[], &[&T::of_real(1.0).into()])
    }
}
