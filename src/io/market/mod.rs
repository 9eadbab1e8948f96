//! The Matrix Market format. Memory grows with the entries that were read, never with what a header claims.

mod fields;
mod header;
#[cfg(test)]
mod tests;

use std::{io::Read, path::Path};

use self::{
    fields::Fields,
    header::{Body, Header, Symmetry},
};
use super::{
    lines::{Lines, with_file},
    output::write_file,
};
use crate::{
    CsrMatrix, Element, Error, Result,
    sparse::assemble::{Triplets, zeros},
};

/// Reads a sparse matrix from a Matrix Market file.
///
/// Entries given twice are summed, and a symmetric file is expanded to both triangles. The zeros of a
/// coordinate file are kept, and those of an array are dropped.
///
/// # Errors
/// Besides broken files, these are refused: complex entries; NaN, infinities and values beyond the range
/// of `T`; a symmetric file that gives both `(i, j)` and `(j, i)`; more than `u32::MAX` rows, columns or
/// entries; and rows or columns that outnumber the entries by more than 2^24.
pub fn read_matrix<T: Element>(path: impl AsRef<Path>) -> Result<CsrMatrix<T>> {
    with_file(path.as_ref(), read_matrix_from)
}

/// Does what [`read_matrix`] does, from any source of bytes. The source needs no buffer.
pub fn read_matrix_from<T: Element>(source: impl Read) -> Result<CsrMatrix<T>> {
    let mut lines = Lines::new(source)?;
    let header = Header::read(&mut lines)?;
    assemble(&mut lines, header, header.body != Body::Array)
}

/// Reads a vector from a Matrix Market file with one column or one row, under the rules of
/// [`read_matrix`]. Entries that a coordinate file leaves out are zero.
pub fn read_vector<T: Element>(path: impl AsRef<Path>) -> Result<Vec<T>> {
    with_file(path.as_ref(), |file| {
        let mut lines = Lines::new(file)?;
        let header = Header::read(&mut lines)?;
        let Header { rows, columns, .. } = header;
        if rows != 1 && columns != 1 {
            return Err(
                lines.fault(format_args!("a vector has one column or one row, and this is {rows} by {columns}"))
            );
        }
        let matrix = assemble(&mut lines, header, true)?;
        let mut vector = zeros(rows * columns)?;
        (0..rows).for_each(|i| matrix.row(i).for_each(|(j, value)| vector[i + j] = value));
        Ok(vector)
    })
}

/// Writes a vector as a Matrix Market array of one column, from which [`read_vector`] gets the same bits.
///
/// A name that ends in `.gz` is compressed. A file is replaced whole or not at all; a pipe or device such
/// as `/dev/stdout` is written to directly. The format has no NaN or infinity, so those are an error.
pub fn write_vector<T: Element>(path: impl AsRef<Path>, values: &[T]) -> Result<()> {
    let path = path.as_ref();
    if let Some(index) = values.iter().position(|value| !value.widen().is_finite()) {
        let message = format!("cannot write {}: the entry at index {index} is {}", path.display(), values[index]);
        return Err(Error::invalid(message));
    }
    write_file(path, |sink| {
        writeln!(sink, "%%MatrixMarket matrix array real general\n{} 1", values.len())?;
        // `Debug` gives the shortest digits that read back exactly, with an exponent where that is shorter.
        values.iter().try_for_each(|value| writeln!(sink, "{value:?}"))
    })
}

fn assemble<T: Element>(lines: &mut Lines<'_>, header: Header, keep_zeros: bool) -> Result<CsrMatrix<T>> {
    let mut triplets = Triplets::default();
    let mut places = ArrayPlaces::new(&header);
    // The first line with an entry below the diagonal, and the first with one above.
    let mut first_lines = [u64::MAX; 2];
    let miscount = |found: String| format!("the header calls for {} entries, but the file has {found}", header.entries);
    for found in 0..header.entries {
        let Some(line) = lines.next(Some(b'%'))? else { return Err(lines.fault(miscount(found.to_string()))) };
        let (row, column, value) = entry(Fields(line), &header, &mut places).map_err(|why| lines.fault(why))?;
        if header.symmetry != Symmetry::General && row != column {
            let first = &mut first_lines[usize::from(row < column)];
            *first = lines.number().min(*first);
        }
        if keep_zeros || value != T::default() {
            triplets.push(row, column, value)?;
        }
    }
    if lines.next(Some(b'%'))?.is_some() {
        let line = lines.number();
        return Err(Error::invalid(format!("line {line}: {}", miscount(count_rest(lines, header.entries + 1)))));
    }
    let given: CsrMatrix<T> = triplets.assemble(header.rows, header.columns)?;
    for i in 0..header.rows {
        if let Some((j, _)) = given.row(i).find(|(_, value)| !value.widen().is_finite()) {
            return Err(Error::invalid(format!("the sum of the entries given for ({}, {}) overflows", i + 1, j + 1)));
        }
    }
    let sign = match header.symmetry {
        Symmetry::General => return Ok(given),
        Symmetry::Symmetric => 1.0,
        Symmetry::Skew => -1.0,
    };
    // Summing such a pair would double a matrix that was saved whole, and not summing would halve one in parts.
    given.mirrored(sign, |row, column| {
        let (line, i, j) = (first_lines[0].max(first_lines[1]), row + 1, column + 1);
        Error::invalid(format!(
            "line {line}: the banner claims a symmetry, but from here on the file uses both triangles, and it gives \
             both ({i}, {j}) and ({j}, {i}); if it holds the whole matrix, end the banner with `general`"
        ))
    })
}

#[inline]
fn entry<T: Element>(
    mut fields: Fields<'_>,
    header: &Header,
    places: &mut ArrayPlaces,
) -> Result<(u32, u32, T), String> {
    let (row, column) = match header.body {
        Body::Array => places.next(),
        _ if header.one_index => (fields.index("index", header.rows)?, 0),
        _ => (fields.index("row index", header.rows)?, fields.index("column index", header.columns)?),
    };
    let (value, expected) = match header.body {
        Body::Coordinate => (fields.value()?, "a position and one value"),
        Body::Pattern => (T::narrow(1.0), "a position and no value"),
        Body::Array => (fields.value()?, "one value"),
    };
    fields.end(expected)?;
    if header.symmetry == Symmetry::Skew && row == column && value != T::default() {
        return Err(format!("the diagonal of a skew-symmetric matrix is zero, but this entry is {value:?}"));
    }
    Ok((row, column, value))
}

/// The number of entries in a file that has too many. It gives up in time on a stream without end.
fn count_rest(lines: &mut Lines<'_>, seen: u64) -> String {
    let most = 2 * seen + 1_000_000;
    for count in seen..most {
        match lines.next(Some(b'%')) {
            Ok(Some(_)) => {}
            Ok(None) => return count.to_string(),
            Err(_) => return format!("at least {count}"),
        }
    }
    format!("at least {most}")
}

/// Where the values of an array go: down each column, from the top or from the diagonal.
struct ArrayPlaces {
    symmetry: Symmetry,
    rows: u32,
    row: u32,
    column: u32,
}

impl ArrayPlaces {
    fn new(header: &Header) -> Self {
        let symmetry = header.symmetry;
        Self { symmetry, rows: header.rows as u32, row: u32::from(symmetry == Symmetry::Skew), column: 0 }
    }

    fn next(&mut self) -> (u32, u32) {
        if self.row == self.rows {
            self.column += 1;
            self.row = match self.symmetry {
                Symmetry::General => 0,
                Symmetry::Symmetric => self.column,
                Symmetry::Skew => self.column + 1,
            };
        }
        self.row += 1;
        (self.row - 1, self.column)
    }
}
