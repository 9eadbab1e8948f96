//! Rows in the [`sliced`] format, on a device.

use std::sync::Arc;

use super::{DeviceCsr, blocks::Blocks, kernels};
use crate::{
    IndexArray, Number, Queue, Readable, Result, Scalar, Vector, VectorBase, Writable,
    coherence::Mode,
    engine::{Code, Word},
    host::TryCollect,
    ir::sliced::{self, Order},
    primitives::{Input, Items, Pattern, Segments},
    runtime::Buffer,
    site::Origin,
};

/// The columns and values of a row, in the order in which to sum them.
pub(crate) type Rows<'a, 'b, T> = &'b (dyn Fn(usize) -> (&'a [u32], &'a [T]) + Sync);

pub(super) struct Stored<T> {
    pub rows: usize,
    pattern: IndexArray,
    pub values: Vector<T>,
}

impl<T: Number> Stored<T> {
    #[track_caller]
    pub fn new(queue: &Queue, rows: usize, row: Rows<'_, '_, T>) -> Result<Self> {
        let order = if queue.stream().is_some() { Order::AsGiven } else { Order::LongestFirst };
        Self::encoded(queue, rows, sliced::encode(&queue.device().threads, rows, order, row)?)
    }

    /// A square matrix whose values will not change, with one value for both mirrored entries, if that pays.
    #[track_caller]
    pub fn halved(queue: &Queue, rows: usize, row: Rows<'_, '_, T>) -> Result<Option<Self>> {
        let may_pay = queue.stream().is_some() || crate::backend::cpu::follows_many_streams();
        match if may_pay { sliced::encode_symmetric(&queue.device().threads, rows, row)? } else { None } {
            Some(half) => Self::encoded(queue, rows, half).map(Some),
            None => Ok(None),
        }
    }

    #[track_caller]
    fn encoded(queue: &Queue, rows: usize, (pattern, values): (Vec<u32>, Vec<T>)) -> Result<Self> {
        let origin = Origin::here("sparse matrix");
        let pattern = IndexArray::from_buffer(Buffer::taking(queue.device(), pattern, origin)?, queue);
        Ok(Self { rows, pattern, values: Vector::from_buffer(Buffer::taking(queue.device(), values, origin)?, queue) })
    }

    pub fn bytes(&self) -> usize {
        self.pattern.bytes() + self.values.len() * size_of::<T>()
    }

    /// For each of the values, `slot(row, column)`, or `padding` where there is no entry.
    #[track_caller]
    pub fn slots(&self, slot: &dyn Fn(usize, usize) -> usize, padding: usize) -> Result<Vec<usize>> {
        let mut slots = std::iter::repeat_n(padding, self.values.len()).try_vec()?;
        sliced::each_entry(&self.pattern.to_vec()?, self.rows, |row, column, at| {
            slots[at] = slot(row, column as usize)
        });
        Ok(slots)
    }

    /// A copy in compressed rows. Its columns must ascend in each row, and be below `width`.
    pub fn to_csr(&self, width: usize) -> Result<DeviceCsr<T>> {
        let Self { rows: count, pattern, values: stored } = self;
        let queue = stored.queue();
        let lanes = Items::new(queue, count.next_multiple_of(sliced::LANES));
        let mut lengths = IndexArray::zeros(queue, *count)?;
        kernels::count_sliced(lanes, pattern, *count, &mut lengths)?;
        let rows = Segments::new(&lengths)?;
        let mut columns = IndexArray::zeros(queue, rows.entries)?;
        let mut values = queue.zeros(rows.entries)?;
        kernels::copy_sliced(lanes, pattern, stored, *count, &rows.starts, &mut columns, &mut values)?;
        Ok(Blocks { pattern: Arc::new(Pattern { rows, columns, width }), shape: [1, 1], values }.into())
    }

    /// `y = A x`, or `y = a A x + b y`. The caller has checked that `y` has a place for each row, and `x` an
    /// entry for each column.
    #[track_caller]
    pub fn product(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
        scaling: Option<[&Scalar<T>; 2]>,
    ) -> Result<()> {
        let origin = Origin::here("product");
        let pattern = self.pattern.input_view();
        let words = [
            Word::Number(self.rows),
            y.output(if scaling.is_some() { Mode::ReadWrite } else { Mode::Write }),
            pattern.input(),
            Word::Number(pattern.len()),
            self.values.input(),
            Word::Number(self.values.len()),
            x.input(),
            Word::Number(x.len()),
        ];
        match scaling {
            Some([a, b]) => y.run(Code::ProductAdd, &words, &[a, b], origin),
            None => y.run(Code::Product, &words, &[], origin),
        }
    }
}
