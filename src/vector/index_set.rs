//! Gather and scatter.

use std::{fmt, sync::OnceLock};

use super::{Readable, VectorBase, Writable, length_mismatch};
use crate::{
    Context, Error, Number, Queue, Result,
    coherence::Mode,
    engine::{Code, Word},
    host::{TryCollect, TryGrow},
    runtime::Buffer,
    site::Origin,
};

/// A fixed list of positions in vectors of one length, checked once. Positions may repeat.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let positions = ambivec::IndexSet::new(&context, &[2, 0, 2], 3)?;
/// let mut global = context.vector_from(&[10.0, 20.0, 30.0])?;
/// let mut local = context.zeros::<f64>(3)?;
/// local.gather(&global, &positions)?;
/// global.scatter_add(&local, &positions)?;
/// assert_eq!(global.to_vec()?, [20.0, 20.0, 90.0]);
/// # Ok(()) }
/// ```
pub struct IndexSet {
    queue: Queue,
    bound: usize,
    /// A copy on the host, so that building `table` needs no download.
    positions: Vec<u32>,
    indices: Buffer,
    /// The transpose, as an [`ir::Scatter`](crate::ir::Scatter) reads it, and its number of groups. The
    /// first scatter makes it.
    table: OnceLock<(Buffer, usize)>,
}

impl IndexSet {
    /// Positions in vectors of length `bound`. Both that and their number are at most `u32::MAX`.
    #[track_caller]
    pub fn new(context: &Context, positions: &[usize], bound: usize) -> Result<Self> {
        let len = positions.len();
        if bound.max(len) > u32::MAX as usize {
            let message = format!("an index set of {len} positions below {bound} is past the limit of {}", u32::MAX);
            return Err(Error::invalid(message));
        }
        if let Some((k, position)) = positions.iter().enumerate().find(|(_, position)| **position >= bound) {
            return Err(Error::invalid(format!(
                "entry {k} of the index set is {position}, which is not below {bound}"
            )));
        }
        let positions: Vec<u32> = positions.iter().map(|&position| position as u32).try_vec()?;
        let queue = context.queue().clone();
        let indices = Buffer::holding(queue.device(), &positions, Origin::here("index set"))?;
        Ok(Self { queue, bound, positions, indices, table: OnceLock::new() })
    }

    /// How many positions there are.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// The length of the vectors that the positions lie in.
    pub fn bound(&self) -> usize {
        self.bound
    }

    /// The positions as the input of an operation.
    #[inline]
    pub(crate) fn input(&self) -> Word<'_> {
        Word::Memory(self.indices.view().region(), Mode::Read)
    }

    fn check(&self, whole: usize, listed: usize, origin: Origin) -> Result<()> {
        let wrong = [(self.bound, whole), (self.len(), listed)].into_iter().find(|(wanted, found)| wanted != found);
        wrong.map_or(Ok(()), |(wanted, found)| Err(length_mismatch(wanted, found, origin)))
    }

    fn table(&self, origin: Origin) -> Result<&(Buffer, usize)> {
        if let Some(table) = self.table.get() {
            return Ok(table);
        }
        let mut pairs: Vec<u64> =
            self.positions.iter().zip(0..).map(|(&target, source)| u64::from(target) << 32 | source).try_vec()?;
        pairs.sort_unstable();
        let groups = || pairs.chunk_by(|a, b| a >> 32 == b >> 32);
        let mut table: Vec<u32> = groups().map(|group| (group[0] >> 32) as u32).try_vec()?;
        let count = table.len();
        table.make_room(count + 1 + pairs.len())?;
        table.push(0);
        table.extend(groups().scan(0, |end, group| {
            *end += group.len() as u32;
            Some(*end)
        }));
        table.extend(pairs.iter().map(|&pair| pair as u32));
        let buffer = crate::ledger::expected(|| Buffer::holding(self.queue.device(), &table, origin))?;
        Ok(self.table.get_or_init(|| (buffer, count)))
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    /// The entries of this vector and of `x`, if one CPU thread can do the work at once; that counts as a launch.
    /// Going through the queue would take as long as packing a short halo does.
    #[inline]
    fn slices<'a>(
        &'a mut self,
        x: &'a VectorBase<T, impl Readable>,
        positions: &IndexSet,
        origin: Origin,
    ) -> Result<Option<(&'a mut [T], &'a [T])>> {
        let operands = [self.parts().view, x.parts().view, positions.indices.view()].map(|view| view.region());
        if self.queue().direct(operands).is_none_or(|cpu| cpu.parts(positions.len() * size_of::<T>()) > 1) {
            return Ok(None);
        }
        self.queue().device().counters.launched(origin, 1);
        Ok(Some((self.parts_mut().view.host(Mode::ReadWrite, origin)?, x.parts().view.host(origin)?)))
    }

    /// `self[k] = x[positions[k]]`.
    #[track_caller]
    pub fn gather(&mut self, x: &VectorBase<T, impl Readable>, positions: &IndexSet) -> Result<()> {
        let origin = Origin::here("gather");
        positions.check(x.len(), self.len(), origin)?;
        if let Some((packed, whole)) = self.slices(x, positions, origin)? {
            packed.iter_mut().zip(&positions.positions).for_each(|(entry, &at)| *entry = whole[at as usize]);
            return Ok(());
        }
        let indices = positions.input();
        let words = [Word::Number(self.len()), self.output(Mode::Write), indices, x.input(), Word::Number(x.len())];
        self.run(Code::Gather, &words, &[], origin)
    }

    /// `self[positions[k]] = x[k]`. Where a position repeats, the last wins.
    #[track_caller]
    pub fn scatter(&mut self, x: &VectorBase<T, impl Readable>, positions: &IndexSet) -> Result<()> {
        self.scatter_with(Code::Scatter, x, positions)
    }

    /// `self[positions[k]] += x[k]`, in the order of `k`: without atomics, and with the same bits on every run.
    #[track_caller]
    pub fn scatter_add(&mut self, x: &VectorBase<T, impl Readable>, positions: &IndexSet) -> Result<()> {
        self.scatter_with(Code::ScatterAdd, x, positions)
    }

    #[track_caller]
    pub(crate) fn scatter_with(
        &mut self,
        code: Code,
        x: &VectorBase<T, impl Readable>,
        positions: &IndexSet,
    ) -> Result<()> {
        let origin = Origin::here(code.name());
        positions.check(self.len(), x.len(), origin)?;
        debug_assert!(!T::IS_COMPLEX || matches!(code, Code::Scatter | Code::ScatterAdd));
        if matches!(code, Code::Scatter | Code::ScatterAdd)
            && let Some((whole, packed)) = self.slices(x, positions, origin)?
        {
            let pairs = positions.positions.iter().map(|&at| at as usize).zip(packed);
            match code {
                Code::Scatter => pairs.for_each(|(at, term)| whole[at] = *term),
                // A sum of two `f32` rounds the same by way of `f64`.
                _ => pairs.for_each(|(at, term)| whole[at] = T::narrow(whole[at].widen() + term.widen())),
            }
            return Ok(());
        }
        let (table, groups) = positions.table(origin)?;
        let table = table.view().region();
        let words = [
            Word::Number(*groups),
            self.output(Mode::ReadWrite),
            Word::Number(self.len()),
            Word::Memory(table, Mode::Read),
            Word::Number(table.bytes() / size_of::<u32>()),
            x.input(),
            Word::Number(x.len()),
        ];
        self.run(code, &words, &[], origin)
    }
}

impl fmt::Debug for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexSet").field("len", &self.len()).field("bound", &self.bound).finish()
    }
}
