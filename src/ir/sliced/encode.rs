//! Turns rows into slices. A first sweep picks each slice's kind and size, and a second fills them in.

use std::{cmp::Reverse, ops::Range};

use super::{DIAGONAL, LANES, NARROW, Order, RANKED, SPARE, WIDE};
use crate::{
    Error, Number, Result,
    host::{Threads, TryCollect, TryGrow, zeros},
};

/// Slices to a task.
pub(super) const TASK: usize = 128;

/// The values of a diagonal slice start at a multiple of this, so that its bands fill whole cache lines.
const ALIGNMENT: usize = 16;

/// The columns of the rows of one slice.
type Columns<'a> = [&'a [u32]; LANES];

/// The kind and the size of a slice.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Shape {
    kind: u32,
    ranked: bool,
    bands: usize,
    values: usize,
}

impl Shape {
    /// The smallest shape that holds these rows.
    fn of(columns: &Columns<'_>, value_bytes: usize, order: Order) -> Self {
        let bands = columns.iter().map(|row| row.len()).max().unwrap_or(0);
        let values = columns.iter().map(|row| row.len()).sum();
        let ranked = order == Order::LongestFirst && values < bands * LANES;
        let fits = |(low, high): (u32, u32)| high - low <= u16::MAX.into();
        let narrow =
            if ranked { fits(span(columns, 0..bands)) } else { (0..bands).all(|at| fits(span(columns, at..at + 1))) };
        let packed = Self { kind: if narrow { NARROW } else { WIDE }, ranked, bands, values };
        if !columns.iter().all(|row| row.is_sorted_by(|a, b| a < b)) {
            return packed;
        }
        // Counting no further than pays keeps the time linear.
        let too_many = (4 * packed.words() + values * value_bytes).div_ceil(12 + LANES * value_bytes);
        let bands = diagonals(*columns).take(too_many).count();
        if bands < too_many { Self { kind: DIAGONAL, ranked: false, bands, values: bands * LANES } } else { packed }
    }

    /// The words of its band headers, of its ranking, and of its columns or offsets, in whole pairs.
    fn words(&self) -> usize {
        let columns = self.values + if self.ranked { SPARE } else { 0 };
        let column_pairs = match self.kind {
            DIAGONAL => self.bands.div_ceil(2),
            NARROW => columns.div_ceil(4),
            _ => columns.div_ceil(2),
        };
        2 * (self.bands + column_pairs) + self.ranking_words()
    }

    fn ranking_words(&self) -> usize {
        if self.ranked { LANES / 4 } else { 0 }
    }

    /// Where its values start, if those of the slice before end at `end`.
    fn start_after(&self, end: usize) -> usize {
        if self.kind == DIAGONAL { end.next_multiple_of(ALIGNMENT) } else { end }
    }
}

/// The least and the greatest column in these bands.
fn span(columns: &Columns<'_>, bands: Range<usize>) -> (u32, u32) {
    let within = columns.iter().flat_map(|row| row.iter().take(bands.end).skip(bands.start));
    within.fold((u32::MAX, 0), |(low, high), &at| (low.min(at), high.max(at)))
}

/// The base and the mask of each diagonal that ascending rows touch, from left to right.
pub(super) fn diagonals(mut rest: Columns<'_>) -> impl Iterator<Item = [u32; 2]> {
    std::iter::from_fn(move || {
        let mut bases = [i64::MAX; LANES];
        for (lane, (base, row)) in (0..).zip(bases.iter_mut().zip(&rest)) {
            *base = row.first().map_or(i64::MAX, |&column| i64::from(column) - lane);
        }
        let base = bases.iter().copied().min().filter(|&base| base != i64::MAX)?;
        let mut mask = 0;
        for lane in (0..LANES).filter(|&lane| bases[lane] == base) {
            mask |= 1 << lane;
            rest[lane] = &rest[lane][1..];
        }
        Some([base as u32, mask])
    })
}

/// Appends a slice's band headers, ranking and columns to `pattern`, and its entries to `values`.
fn append<T: Number>(
    shape: Shape,
    columns: &Columns<'_>,
    mut entries: [&[T]; LANES],
    pattern: &mut Vec<u32>,
    values: &mut Vec<T>,
) {
    if shape.kind == DIAGONAL {
        for [base, mask] in diagonals(*columns) {
            pattern.extend([base, mask]);
            values.extend(entries.iter_mut().enumerate().map(|(lane, row)| match mask >> lane & 1 {
                1 => row.split_off_first().copied().unwrap_or_default(),
                _ => T::default(),
            }));
        }
        pattern.extend((0..shape.bands.next_multiple_of(2)).map(|band| (band * LANES) as u32));
        return;
    }
    let start = pattern.len();
    pattern.resize(start + shape.words(), 0);
    let (headers, packed) = pattern[start..].split_at_mut(2 * shape.bands);
    let (ranking, packed) = packed.split_at_mut(shape.ranking_words());
    let mut rows: [u8; LANES] = std::array::from_fn(|lane| lane as u8);
    if shape.ranked {
        rows.sort_by_key(|&row| Reverse(columns[usize::from(row)].len()));
        bytemuck::cast_slice_mut(ranking).copy_from_slice(&rows);
    }
    let (columns, entries) = (&rows.map(|row| columns[usize::from(row)]), rows.map(|row| entries[usize::from(row)]));
    let common_base = shape.ranked.then(|| span(columns, 0..shape.bands).0);
    let mut at = 0;
    for (band, [base, mask]) in headers.as_chunks_mut().0.iter_mut().enumerate() {
        *base = if shape.kind == NARROW { common_base.unwrap_or_else(|| span(columns, band..band + 1).0) } else { 0 };
        for lane in (0..LANES).filter(|&lane| band < columns[lane].len()) {
            *mask |= 1 << lane;
            values.push(entries[lane][band]);
            match shape.kind {
                NARROW => bytemuck::cast_slice_mut(packed)[at] = (columns[lane][band] - *base) as u16,
                _ => packed[at] = columns[lane][band],
            }
            at += 1;
        }
    }
}

/// The columns and the values of the rows of slice `index`.
pub(super) fn slice_at<'a, T>(
    rows: usize,
    index: usize,
    row: impl Fn(usize) -> (&'a [u32], &'a [T]),
) -> (Columns<'a>, [&'a [T]; LANES]) {
    let (mut columns, mut entries) = ([&[][..]; LANES], [&[][..]; LANES]);
    for lane in 0..LANES.min(rows - index * LANES) {
        (columns[lane], entries[lane]) = row(index * LANES + lane);
    }
    (columns, entries)
}

/// The pattern and the values of a matrix. `row` gives the columns of a row, and as many values.
pub(crate) fn encode<'a, T: Number>(
    threads: &Threads,
    rows: usize,
    order: Order,
    row: impl Fn(usize) -> (&'a [u32], &'a [T]) + Sync,
) -> Result<(Vec<u32>, Vec<T>)> {
    let slice = |index: usize| slice_at(rows, index, &row);
    let addressable = |words: usize| {
        u32::try_from(words / 2)
            .map_err(|_| Error::invalid("the sparse matrix needs over 32 GiB of indices; spread it over more ranks"))
    };

    let slices = rows.div_ceil(LANES);
    let mut words = 4 * slices;
    let mut stored = 0;
    addressable(words)?;
    if let Some(len) = (0..rows).map(|index| row(index).0.len()).find(|&len| len >= 1 << 26) {
        return Err(Error::invalid(format!("a row of {len} entries is past the limit of 2^26")));
    }
    let mut shapes: Vec<Shape> = zeros(slices)?;
    threads.map(shapes.chunks_mut(TASK).enumerate(), |(task, shapes)| {
        (task * TASK..)
            .zip(shapes)
            .for_each(|(index, shape)| *shape = Shape::of(&slice(index).0, size_of::<T>(), order));
        Ok(())
    })?;
    let mut headers: Vec<[u32; 4]> = zeros(slices)?;
    for (header, shape) in headers.iter_mut().zip(&shapes) {
        let start = shape.start_after(stored);
        let ranked = if shape.ranked { RANKED } else { 0 };
        *header = [
            ranked | (shape.bands as u32) << 2 | shape.kind,
            addressable(words)?,
            start as u32,
            (start as u64 >> 32) as u32,
        ];
        (words, stored) = (words + shape.words(), start + shape.values);
    }
    addressable(words)?;

    let spare = if shapes.iter().any(|shape| shape.ranked) { SPARE } else { 0 };
    let (mut pattern, mut values): (Vec<u32>, Vec<T>) = (zeros(words)?, zeros(stored + spare)?);
    pattern[..4 * slices].copy_from_slice(headers.as_flattened());
    let mut rest = (&mut pattern[4 * slices..], &mut values[..]);
    let mut end = 0;
    let mut place = |shape: &Shape| {
        let (padding, start) = (shape.start_after(end) - end, shape.start_after(end));
        end = start + shape.values;
        let values = rest.1.split_off_mut(..padding + shape.values).unwrap_or_default();
        (*shape, rest.0.split_off_mut(..shape.words()).unwrap_or_default(), &mut values[padding..])
    };
    let mut places = shapes.iter().map(&mut place).try_vec()?;
    threads.map(places.chunks_mut(TASK).enumerate(), |(task, places)| {
        let (mut words, mut numbers) = (Vec::new(), Vec::new());
        for (index, (shape, pattern, values)) in (task * TASK..).zip(places) {
            words.make_room(pattern.len())?;
            numbers.make_room(values.len())?;
            let (columns, entries) = slice(index);
            append(*shape, &columns, entries, &mut words, &mut numbers);
            pattern.copy_from_slice(&words);
            values.copy_from_slice(&numbers);
            words.clear();
            numbers.clear();
        }
        Ok(())
    })?;
    Ok((pattern, values))
}

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::BTreeSet;

    use super::{
        super::{Slice, balanced_cut, each_entry},
        *,
    };

    /// [`super::encode`], on threads of its own.
    pub(crate) fn encode<'a, T: Number>(
        rows: usize,
        order: Order,
        row: impl Fn(usize) -> (&'a [u32], &'a [T]) + Sync,
    ) -> Result<(Vec<u32>, Vec<T>)> {
        super::encode(&Threads::new(Some(2)).unwrap(), rows, order, row)
    }

    /// The columns of a matrix whose slices are banded, scattered, unsorted or empty.
    pub(crate) fn random_columns(rng: &mut fastrand::Rng, rows: usize, width: u32) -> Vec<Vec<u32>> {
        let mut matrix = Vec::new();
        while matrix.len() < rows {
            let (style, shortest, gaps) = (rng.u8(..6), rng.usize(..4), rng.bool());
            for row in matrix.len()..rows.min(matrix.len() + LANES) {
                let mut columns: Vec<u32> = match style {
                    0 => Vec::new(),
                    1..4 => [-40, -1, 0, 1, 7, 33]
                        .into_iter()
                        .filter_map(|offset| (row as u32).checked_add_signed(offset))
                        .filter(|&column| column < width && !(gaps && rng.u8(..16) == 0))
                        .collect(),
                    _ => (0..rng.usize(shortest..9)).map(|_| rng.u32(..width)).collect(),
                };
                if style == 3 {
                    columns.reverse();
                }
                matrix.push(columns);
            }
        }
        matrix
    }

    /// Each band fills the first lanes, and what a register finds past it lies in the values and in `x`.
    fn check_reads_past_bands(slice: &Slice<'_>, stored: usize, width: u32) {
        let column = |at: usize| match slice.kind {
            NARROW => bytemuck::cast_slice::<_, u16>(slice.columns)[at].into(),
            _ => slice.columns[at],
        };
        let mut end = 0;
        for &[base, mask] in slice.bands {
            assert_eq!(mask.trailing_ones(), mask.count_ones());
            end += mask.count_ones() as usize;
            assert!(slice.values + end + SPARE <= stored && (end..end + SPARE).all(|at| column(at) < width - base));
        }
    }

    #[test]
    fn every_kind_gives_back_its_entries_in_order() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut seen = BTreeSet::new();
        for round in 0..120 {
            let order = [Order::AsGiven, Order::LongestFirst][round / 60];
            let rows = rng.usize(..200);
            let width = [1, 150, 60_000, u32::MAX][round % 4];
            let columns = random_columns(&mut rng, rows, width);
            let entries: Vec<Vec<f32>> = columns.iter().map(|row| row.iter().map(|_| rng.f32()).collect()).collect();
            let (pattern, values) = encode(rows, order, |row| (&columns[row][..], &entries[row][..])).unwrap();
            assert_eq!((pattern.capacity(), values.capacity()), (pattern.len(), values.len()));
            for slice in (0..rows.div_ceil(LANES)).map(|index| Slice::at(&pattern, index)) {
                seen.insert((slice.kind, slice.ranking.is_some()));
                if slice.ranking.is_some() {
                    assert!(order == Order::LongestFirst);
                    check_reads_past_bands(&slice, values.len(), width);
                }
            }

            let mut found = Vec::new();
            each_entry(&pattern, rows, |row, column, at| found.push((row, column, values[at])));
            found.sort_by_key(|&(row, ..)| row);
            let expected: Vec<_> = (0..rows)
                .flat_map(|row| columns[row].iter().zip(&entries[row]).map(move |(&at, &value)| (row, at, value)))
                .collect();
            assert_eq!(found, expected);
        }
        assert_eq!(seen.len(), 5);
    }

    #[test]
    fn one_long_row_is_not_padded() {
        let (columns, entries): (Vec<u32>, _) = ((0..5000).collect(), vec![1.0; 5000]);
        let row = |row| if row == 3 { (&columns[..], &entries[..]) } else { Default::default() };
        assert_eq!(encode(32, Order::AsGiven, row).unwrap().1, entries);
        assert_eq!(encode(32, Order::LongestFirst, row).unwrap().1, [&entries[..], &[0.0; SPARE]].concat());
    }

    #[test]
    fn cuts_share_out_entries_rather_than_rows() {
        let (columns, entries): (Vec<u32>, _) = ((0..200).collect(), [1.0; 200]);
        let len = |row| if row < 128 { 200 } else { 0 };
        let (pattern, _) = encode(1000, Order::AsGiven, |row| (&columns[..len(row)], &entries[..len(row)])).unwrap();
        assert_eq!([0, 1, 2].map(|part| balanced_cut(&pattern, 1000, 2, part)), [0, 96, 1000]);
    }

    #[test]
    fn too_many_rows_are_refused_at_once() {
        let error = encode::<f64>(1 << 40, Order::AsGiven, |_| unreachable!()).unwrap_err();
        assert_eq!(error.kind(), crate::ErrorKind::InvalidInput);
    }
}
