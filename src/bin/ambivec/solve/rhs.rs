//! The right-hand sides in a file.

use std::{io::Read, path::Path};

use ambivec::{Complex, Context, Result, Vector, io::holds_complex};

use super::invalid;
use crate::{number::Double, progress::Progress};

/// Each is stored whole, however sparse its file. More are most likely a matrix that was given by mistake.
const MOST_COLUMNS: usize = 1000;

#[derive(Default)]
pub struct RightHandSides<T> {
    pub count: usize,
    /// The file is complex and `T` is not, so each of its columns has become two.
    pub is_split: bool,
    /// Row by row.
    pub entries: Vec<T>,
}

impl<T: Double> RightHandSides<T> {
    /// The file has a column for each, or is one vector in a row.
    pub fn read(context: &Context, path: &Path, rows: usize) -> Result<Self> {
        let progress = Progress::start("reading the right-hand side");
        let (is_complex, source) = holds_complex(progress.open(path).map_err(|error| error.during(path.display()))?);
        if T::IS_COMPLEX || !is_complex {
            return Self::from_source(context, source, path, rows);
        }
        let RightHandSides { count, entries, .. } =
            RightHandSides::<Complex<f64>>::from_source(context, source, path, rows)?;
        let entries = entries.into_iter().flat_map(|entry| [entry.re.into(), entry.im.into()]).collect();
        Ok(Self { count: 2 * count, is_split: true, entries })
    }

    fn from_source(context: &Context, source: impl Read, path: &Path, rows: usize) -> Result<Self> {
        let table = context.read_matrix::<T>(source).map_err(|error| error.during(path.display()))?;
        let (height, width) = (table.rows(), table.columns());
        let count = if height == rows && width > 0 {
            width
        } else if (height, width) == (1, rows) {
            1
        } else if height == 1 || width == 1 {
            let len = height * width;
            return Err(invalid(path, format_args!("the vector has {len} entries, but the matrix has {rows} rows")));
        } else {
            let why = format_args!(
                "this is {height} by {width}, but right-hand sides are columns of the matrix's {rows} rows"
            );
            return Err(invalid(path, why));
        };
        if count > MOST_COLUMNS {
            return Err(invalid(
                path,
                format_args!("this has {count} right-hand sides, and the limit is {MOST_COLUMNS}"),
            ));
        }
        let mut entries = Vec::new();
        let too_many = |_| invalid(path, format_args!("{count} right-hand sides of {rows} rows do not fit in memory"));
        entries.try_reserve_exact(rows.saturating_mul(count)).map_err(too_many)?;
        entries.resize(rows * count, T::default());
        (0..height).for_each(|i| table.row(i).for_each(|(j, value)| entries[i * width + j] = value));
        Ok(Self { count, is_split: false, entries })
    }

    /// As vectors such as `like`.
    pub fn on_device(self, like: &Vector<T>) -> Result<Vec<Vector<T>>> {
        let upload = |j: usize| {
            let mut b = like.zeros_like()?;
            b.copy_from_slice(&Vec::from_iter(self.entries.iter().skip(j).step_by(self.count).copied())).map(|()| b)
        };
        (0..self.count).map(upload).collect()
    }
}
