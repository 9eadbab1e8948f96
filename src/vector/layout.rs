//! Where the rest of a vector is. A layout finishes reductions, so a solver need not know.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{
    Queue, Result,
    backend::runtime::Buffer,
    coherence::Mode,
    ir::{Fold, Sink, Step, accumulate::Partial},
    queue::{Op, Results, Word, template::Template},
    record::{self, Cut},
    scalar::Value,
    site::Origin,
};

/// The ranks that share a vector.
pub(crate) trait Team: Send + Sync {
    /// The global index of this rank's first entry.
    fn first_index(&self) -> u64;

    /// Merges each partial result with those of all other ranks, to the same bits on each.
    fn all_reduce(&self, folds: &[Fold], partials: &mut [Partial], origin: Origin) -> Result<()>;
}

#[derive(Clone)]
pub(crate) struct Layout(Option<Arc<dyn Team>>);

impl Layout {
    pub const SERIAL: Self = Self(None);

    pub fn serial() -> &'static Self {
        &Self::SERIAL
    }

    #[inline]
    pub fn team(&self) -> Option<&dyn Team> {
        self.0.as_deref()
    }

    /// Runs an operation whose results are sums over the whole vector.
    #[inline]
    pub fn reduce(&self, queue: &Queue, op: Op<'_>) -> Result<Results> {
        match self.team() {
            None => queue.submit(op),
            Some(team) => reduce_across(team, queue, op),
        }
    }
}

fn reduce_across(team: &dyn Team, queue: &Queue, op: Op<'_>) -> Result<Results> {
    let mut template = Template { key: None, results: 0, blas: None, ..op.template.clone() };
    let partials = Buffer::small(queue.device(), op.template.results * size_of::<Partial>());
    let mut words: SmallVec<[Word<'_>; 8]> = op.words.into();
    let mut folds = Vec::new();
    if let Step::Pass(pass) = &mut template.step {
        for (k, reduction) in pass.reductions.iter_mut().enumerate() {
            reduction.sink = Sink::Partial(words.len());
            let place = partials.view().part(k * size_of::<Partial>()..(k + 1) * size_of::<Partial>());
            words.push(Word::Memory(place.region(), Mode::Write));
            folds.push(reduction.fold);
        }
    }
    queue.submit(Op { template: &template, words: &words, ..op })?;
    record::interrupt(queue, &[], Cut::Host, op.origin)?;
    let mut partials: Vec<Partial> = partials.view().host(op.origin)?.to_vec();
    team.all_reduce(&folds, &mut partials, op.origin)?;
    Ok(partials.iter().zip(folds).map(|(partial, fold)| Value::Number(partial.value(fold))).collect())
}
