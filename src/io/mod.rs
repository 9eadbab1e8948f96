//! Reading and writing files.
//!
//! Matrices and vectors use the [Matrix Market](https://math.nist.gov/MatrixMarket/formats.html) format:
//! coordinate or array; real, complex, integer or pattern; general, symmetric, Hermitian or skew-symmetric. Input may be
//! compressed with gzip, whatever its name, and may be a pipe. An error names the line at fault.
//!
//! ```
//! let file = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1.5D0\n";
//! let a = ambivec::io::read_matrix_from::<f64>(file.as_bytes())?;
//! assert_eq!(a.row(0).collect::<Vec<_>>(), [(0, 4.0), (1, -1.5)]);
//! # Ok::<(), ambivec::Error>(())
//! ```

mod lines;
mod market;
mod output;

#[cfg(feature = "mpi")]
pub(crate) use market::entries;
pub use market::{holds_complex, read_matrix, read_matrix_from, read_vector, write_vector};
pub use output::write_file;

impl crate::ledger::Trace {
    /// Saves [the JSON](Self::write_json), whole or not at all, and compressed if the name ends in `.gz`.
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> crate::Result<()> {
        write_file(path.as_ref(), |out| self.write_json(out))
    }
}
