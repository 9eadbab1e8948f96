//! Stores half of a symmetric matrix whose entries lie along a few diagonals.
//!
//! The values are the diagonals on and above the main one, each whole. A band below the main diagonal
//! points into its mirror image, which the product has just brought into the cache. The sums are the same
//! to the bit, and half as many bytes come from memory.

use super::{
    DIAGONAL, LANES,
    encode::{TASK, diagonals, slice_at},
};
use crate::{
    Number, Result,
    host::{Threads, TryCollect, TryGrow, zeros},
};

const MOST_DIAGONALS: usize = 128;
const TASK_ROWS: usize = TASK * LANES;

/// The pattern and the values of a square matrix, if this form fits it and is clearly the smaller.
pub(crate) fn encode_symmetric<'a, T: Number>(
    threads: &Threads,
    rows: usize,
    row: impl Fn(usize) -> (&'a [u32], &'a [T]) + Sync,
) -> Result<Option<(Vec<u32>, Vec<T>)>> {
    let tasks = || (0..rows).step_by(TASK_ROWS).map(|first| first..rows.min(first + TASK_ROWS));
    let mut distances = vec![0];
    let mut entries = 0;
    for found in threads.map(tasks(), |task| Ok(distances_in(task, rows, &row)))? {
        let Some((more, count)) = found else { return Ok(None) };
        distances.try_extend(more)?;
        entries += count;
    }
    distances.sort_unstable();
    distances.dedup();
    // Zeros lie between the diagonals, for the lanes past either end. An odd number of slices keeps the
    // diagonals in different cache sets.
    let stride = ((rows.div_ceil(LANES) + 1) | 1) * LANES;
    let stored = distances.len() * stride + LANES;
    if distances.len() > MOST_DIAGONALS || 4 * stored > 3 * entries || stored > i32::MAX as usize {
        return Ok(None);
    }
    let start_of = |distance: usize| LANES + stride * distances.partition_point(|known| *known < distance);

    let mut values: Vec<T> = zeros(stored)?;
    let is_set = |value: &T| usize::from(bytemuck::bytes_of(value).iter().any(|byte| *byte != 0));
    let entries_of = |index: usize| row(index).0.iter().map(|column| *column as usize).zip(row(index).1);
    // Each task gets its rows' stretch of every diagonal.
    let mut stretches: Vec<_> = values[LANES..].chunks_mut(stride).map(|whole| whole.chunks_mut(TASK_ROWS)).collect();
    let shares = tasks().map(|task| (task, stretches.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
    let above = threads.map(shares, |(task, mut stretches)| {
        let mut above = 0;
        for index in task.clone() {
            for (column, entry) in entries_of(index).filter(|(column, _)| *column >= index) {
                stretches[distances.partition_point(|known| *known < column - index)][index - task.start] = *entry;
                above += is_set(entry) * usize::from(column > index);
            }
        }
        Ok(above)
    })?;
    let below = threads.map(tasks(), |task| {
        let lower = task.flat_map(|index| {
            entries_of(index)
                .take_while(move |(column, _)| *column < index)
                .map(move |(column, entry)| (index, column, entry))
        });
        let mirrored = |(index, column, entry): (usize, usize, &T)| {
            (bytemuck::bytes_of(&values[start_of(index - column) + column]) == bytemuck::bytes_of(entry))
                .then(|| is_set(entry))
        };
        Ok(lower.map(mirrored).sum::<Option<usize>>())
    })?;
    if below.into_iter().sum::<Option<usize>>() != Some(above.iter().sum()) {
        return Ok(None);
    }

    let bands_of = |index: usize| diagonals(slice_at(rows, index, &row).0).try_vec();
    let bands = threads
        .map(tasks(), |task| task.step_by(LANES).map(|first| bands_of(first / LANES)).collect::<Result<Vec<_>>>())?;
    let mut pattern: Vec<u32> = zeros(4 * rows.div_ceil(LANES))?;
    for (index, bands) in bands.into_iter().flatten().enumerate() {
        let first = index * LANES;
        let header = [(bands.len() as u32) << 2 | DIAGONAL, (pattern.len() / 2) as u32, first as u32, 0];
        pattern[4 * index..][..4].copy_from_slice(&header);
        pattern.make_room(3 * bands.len() + 1)?;
        pattern.extend(bands.as_flattened());
        pattern.extend(bands.iter().map(|[base, _]| {
            let offset = base.wrapping_sub(first as u32) as i32 as isize;
            start_of(offset.unsigned_abs()).wrapping_add_signed(offset.min(0)) as u32
        }));
        pattern.resize(pattern.len().next_multiple_of(2), 0);
    }
    Ok(Some((pattern, values)))
}

/// How far from the main diagonal the entries lie, from zero up, and how many there are. None if there are
/// too many distances, or a row is not ascending within a square.
fn distances_in<'a, T: 'a>(
    task: std::ops::Range<usize>,
    rows: usize,
    row: impl Fn(usize) -> (&'a [u32], &'a [T]),
) -> Option<(Vec<usize>, usize)> {
    let mut distances = vec![0];
    let mut entries = 0;
    for index in task {
        let columns = row(index).0;
        if !columns.is_sorted_by(|a, b| a < b) || columns.last().is_some_and(|last| *last as usize >= rows) {
            return None;
        }
        for distance in columns.iter().map(|column| index.abs_diff(*column as usize)) {
            match distances.binary_search(&distance) {
                Ok(_) => {}
                Err(_) if distances.len() == MOST_DIAGONALS => return None,
                Err(place) => distances.insert(place, distance),
            }
        }
        entries += columns.len();
    }
    Some((distances, entries))
}

#[cfg(test)]
mod tests {
    use super::{super::each_entry, *};

    fn banded(rows: usize) -> Vec<(Vec<u32>, Vec<f64>)> {
        let columns = |row: usize| {
            let all = [-70, -33, -2, -1, 0, 1, 2, 33, 70]
                .into_iter()
                .filter_map(move |offset| row.checked_add_signed(offset));
            all.filter(move |column| *column < rows && !(column + row).is_multiple_of(37))
        };
        let entry = |row: usize, column: usize| (column as u32, (row * column + row + column) as f64);
        (0..rows).map(|row| columns(row).map(|column| entry(row, column)).unzip()).collect()
    }

    fn encode(matrix: &[(Vec<u32>, Vec<f64>)]) -> Option<(Vec<u32>, Vec<f64>)> {
        encode_symmetric(&Threads::new(Some(2)).unwrap(), matrix.len(), |row| (&matrix[row].0[..], &matrix[row].1[..]))
            .unwrap()
    }

    #[test]
    fn half_the_values_give_back_every_entry() {
        let matrix = banded(1001);
        let (pattern, values) = encode(&matrix).unwrap();
        let mut found = vec![(Vec::new(), Vec::new()); matrix.len()];
        each_entry(&pattern, matrix.len(), |row, column, at| found[row].extend([(column, values[at])]));
        assert_eq!(found, matrix);
        assert!(values.len() < 5500);
    }

    #[test]
    fn the_least_asymmetry_is_noticed() {
        for side in [0, 7] {
            let mut changed = banded(1001);
            changed[500].1[side] = changed[500].1[side].next_up();
            assert!(encode(&changed).is_none());
            changed[500].0.remove(side);
            changed[500].1.remove(side);
            assert!(encode(&changed).is_none());
        }
    }
}
