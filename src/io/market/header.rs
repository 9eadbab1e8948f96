//! The banner and the size line.

use super::fields::{Fields, quote};
use crate::{Error, Result, io::lines::Lines, sparse::assemble::MAX_COUNT};

/// By how many the rows or columns may outnumber the entries. Each row takes memory, so without this a
/// file of two lines could ask for 32 GiB.
const MAX_EMPTY: u64 = 1 << 24;

const EXAMPLE: &str = "`%%MatrixMarket matrix coordinate real general`";

/// What each line of the body holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Body {
    /// Indices and a value.
    Coordinate,
    /// Indices alone; the value is 1.
    Pattern,
    /// A value alone, column by column.
    Array,
}

/// How an entry gives the mirror image that the file leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symmetry {
    General = 0,
    Symmetric = 1,
    Skew = -1,
    Hermitian = 2,
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub body: Body,
    pub symmetry: Symmetry,
    /// Each value is two numbers.
    pub is_complex: bool,
    /// The banner says `vector`, so sizes and indices have no column.
    pub one_index: bool,
    pub rows: usize,
    pub columns: usize,
    /// How many lines the body has: a claim, until they are read.
    pub entries: u64,
}

impl Header {
    /// Without its sizes.
    pub fn read_banner(lines: &mut Lines<'_>) -> Result<Self> {
        loop {
            let Some(line) = lines.next(None)? else {
                return Err(Error::invalid(format!("the file has no data; it should start like {EXAMPLE}")));
            };
            if let Some(header) = Self::from_banner(line).map_err(|why| lines.fault(why))? {
                return Ok(header);
            }
        }
    }

    pub fn read(lines: &mut Lines<'_>, allows_complex: bool) -> Result<Self> {
        let mut header = Self::read_banner(lines)?;
        if header.is_complex && !allows_complex {
            return Err(lines.fault("the entries are complex, where real ones are needed"));
        }
        let Some(line) = lines.next(Some(b'%'))? else {
            return Err(lines.fault("the file ends before its size line"));
        };
        header.read_sizes(Fields(line)).map_err(|why| lines.fault(why))?;
        Ok(header)
    }

    /// `None` for a comment above the banner.
    fn from_banner(line: &[u8]) -> Result<Option<Self>, String> {
        let lower = String::from_utf8_lossy(line).to_ascii_lowercase().replace('%', " ");
        let words: Vec<_> = lower.split_whitespace().map(str::as_bytes).collect();
        let words = match &words[..] {
            [b"matrixmarket", rest @ ..] => rest,
            [b"matrix", b"market", rest @ ..] if matches!(rest, [b"matrix" | b"vector", ..]) => rest,
            _ if line[0] == b'%' => return Ok(None),
            _ => return Err(format!("found {} before any Matrix Market banner, such as {EXAMPLE}", quote(line))),
        };
        let [object, format, field, symmetry @ ..] = words else {
            return Err(format!("the banner is incomplete; a whole one is {EXAMPLE}"));
        };
        let unknown = |word: &[u8], known: &str| Err(format!("the banner has {} in place of {known}", quote(word)));
        let one_index = match *object {
            b"matrix" => false,
            b"vector" => true,
            _ => return unknown(object, "`matrix`"),
        };
        let body = match (*format, *field) {
            (b"coordinate", b"pattern") => Body::Pattern,
            (b"coordinate", b"real" | b"double" | b"integer" | b"unsigned-integer" | b"complex") => Body::Coordinate,
            (b"array", b"real" | b"double" | b"integer" | b"unsigned-integer" | b"complex") => Body::Array,
            (b"coordinate", _) => return unknown(field, "`real`, `complex`, `integer` or `pattern`"),
            (b"array", _) => return unknown(field, "`real`, `complex` or `integer`"),
            _ => return unknown(format, "`coordinate` or `array`"),
        };
        let symmetry = match symmetry {
            [] | [b"general"] => Symmetry::General,
            [b"symmetric"] => Symmetry::Symmetric,
            [b"hermitian"] => Symmetry::Hermitian,
            [b"skew-symmetric" | b"skew_symmetric" | b"skew"] | [b"skew", b"symmetric"] => Symmetry::Skew,
            _ => return unknown(&symmetry.join(&b' '), "`general`, `symmetric`, `hermitian` or `skew-symmetric`"),
        };
        Ok(Some(Self { body, symmetry, is_complex: *field == b"complex", one_index, rows: 0, columns: 0, entries: 0 }))
    }

    fn read_sizes(&mut self, mut fields: Fields<'_>) -> Result<(), String> {
        let rows = fields.count("number of rows")?;
        let columns = if self.one_index { 1 } else { fields.count("number of columns")? };
        let side = rows.max(columns);
        let most = MAX_COUNT as u64;
        if side > most {
            return Err(format!("the matrix is {rows} by {columns}, and the limit is {most} rows and columns"));
        }
        if self.symmetry != Symmetry::General && rows != columns {
            return Err(format!("the banner claims a symmetry, which a {rows} by {columns} matrix cannot have"));
        }
        let entries = match (self.body, self.symmetry) {
            (Body::Array, Symmetry::General) => rows * columns,
            (Body::Array, Symmetry::Symmetric | Symmetry::Hermitian) => rows * (rows + 1) / 2,
            (Body::Array, Symmetry::Skew) => rows * rows.saturating_sub(1) / 2,
            _ => fields.count("number of entries")?,
        };
        fields.end(if self.body == Body::Array { "the shape alone" } else { "the shape and the number of entries" })?;
        if entries > most {
            return Err(format!("the size line calls for {entries} entries, and the limit is {most}"));
        }
        let reach = if self.symmetry == Symmetry::General { entries } else { 2 * entries };
        if side > reach + MAX_EMPTY {
            return Err(format!(
                "a {rows} by {columns} matrix with {entries} entries is nearly empty; \
                 rows and columns may outnumber the entries by at most {MAX_EMPTY}"
            ));
        }
        (self.rows, self.columns, self.entries) = (rows as usize, columns as usize, entries);
        Ok(())
    }
}
