//! The Matrix Market format. Memory grows with the entries that were read, never with what a header claims.

pub(crate) mod entries;
mod fields;
mod header;
#[cfg(test)]
mod tests;

use std::{
    env,
    io::{Cursor, Read},
    path::Path,
    sync::Arc,
};

use self::{entries::EntryReader, header::Header};
use super::{
    lines::{Lines, with_file},
    output::write_file,
};
use crate::{
    Context, CsrMatrix, Error, Number, Result,
    element::Wide,
    host::{Threads, zeros},
};

/// Threads for a call that has no context. They end with the call.
fn own_threads() -> Result<Arc<Threads>> {
    Threads::new(env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok()).filter(|count| *count > 0))
}

/// Whether a Matrix Market file's banner says that it is complex, and all its bytes again. So a pipe can be read as the
/// type that it has. A fault is left for that reading to report, as is a banner behind 16 MiB of comments.
pub fn holds_complex(source: impl Read) -> (bool, impl Read) {
    /// Keeps what is read through it.
    struct Recorded<R>(R, Vec<u8>);
    impl<R: Read> Read for Recorded<R> {
        fn read(&mut self, bytes: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(bytes).inspect(|&len| self.1.extend_from_slice(&bytes[..len]))
        }
    }
    let mut recorded = Recorded(source, Vec::new());
    let banner = Lines::new(recorded.by_ref().take(16 << 20)).and_then(|mut lines| Header::read_banner(&mut lines));
    (banner.is_ok_and(|header| header.is_complex), Cursor::new(recorded.1).chain(recorded.0))
}

/// Reads a sparse matrix from a Matrix Market file.
///
/// Entries given twice are summed, and a symmetric or Hermitian file is expanded to both triangles. The zeros of a
/// coordinate file are kept, and those of an array are dropped. A large file is parsed by one thread for
/// each core, or by `RAYON_NUM_THREADS`. [`Context::read_matrix`] takes the context's threads instead.
///
/// # Errors
/// Besides broken files, these are refused: complex entries for a real `T`; NaN, infinities and values beyond the range
/// of `T`; a symmetric file that gives both `(i, j)` and `(j, i)`; more than `u32::MAX` rows, columns or
/// entries; and rows or columns that outnumber the entries by more than 2^24.
pub fn read_matrix<T: Number>(path: impl AsRef<Path>) -> Result<CsrMatrix<T>> {
    with_file(path.as_ref(), read_matrix_from)
}

/// Does what [`read_matrix`] does, from any source of bytes. The source needs no buffer.
pub fn read_matrix_from<T: Number>(source: impl Read) -> Result<CsrMatrix<T>> {
    EntryReader::open::<T>(source)?.assemble(&*own_threads()?)
}

/// Reads a vector from a Matrix Market file with one column or one row, under the rules of
/// [`read_matrix`]. Entries that a coordinate file leaves out are zero.
pub fn read_vector<T: Number>(path: impl AsRef<Path>) -> Result<Vec<T>> {
    with_file(path.as_ref(), |file| vector(&*own_threads()?, file))
}

fn vector<T: Number>(threads: &Threads, source: impl Read) -> Result<Vec<T>> {
    let mut reader = EntryReader::open::<T>(source)?;
    let (rows, columns, _) = reader.shape();
    if rows != 1 && columns != 1 {
        let why = format!("a vector has one column or one row, and this is {rows} by {columns}");
        return Err(reader.lines.fault(why));
    }
    reader.keep_zeros = true; // or -0 would come back as 0
    let matrix = reader.assemble(threads)?;
    let mut vector = zeros(rows * columns)?;
    (0..rows).for_each(|i| matrix.row(i).for_each(|(j, value)| vector[i + j] = value));
    Ok(vector)
}

impl Context {
    /// [`read_matrix_from`], on this context's threads.
    pub fn read_matrix<T: Number>(&self, source: impl Read) -> Result<CsrMatrix<T>> {
        EntryReader::open::<T>(source)?.assemble(self.threads())
    }

    /// [`read_vector`], from any source of bytes and on this context's threads.
    pub fn read_vector<T: Number>(&self, source: impl Read) -> Result<Vec<T>> {
        vector(self.threads(), source)
    }
}

/// Writes a vector as a Matrix Market array of one column, from which [`read_vector`] gets the same bits.
///
/// A name that ends in `.gz` is compressed. A file is replaced whole or not at all; a pipe or device such
/// as `/dev/stdout` is written to directly. The format has no NaN or infinity, so those are an error.
pub fn write_vector<T: Number>(path: impl AsRef<Path>, values: &[T]) -> Result<()> {
    let path = path.as_ref();
    if let Some(index) = values.iter().position(|value| !value.widen().is_finite()) {
        let message = format!("cannot write {}: the entry at index {index} is {}", path.display(), values[index]);
        return Err(Error::invalid(message));
    }
    write_file(path, |sink| {
        let field = if T::IS_COMPLEX { "complex" } else { "real" };
        writeln!(sink, "%%MatrixMarket matrix array {field} general\n{} 1", values.len())?;
        // `Debug` gives the shortest digits that read back exactly, with an exponent where that is shorter.
        let parts: &[T::Part] = bytemuck::cast_slice(values);
        parts.chunks(T::DTYPE.parts()).try_for_each(|parts| match parts {
            [real, imaginary] => writeln!(sink, "{real:?} {imaginary:?}"),
            _ => writeln!(sink, "{:?}", parts[0]),
        })
    })
}
