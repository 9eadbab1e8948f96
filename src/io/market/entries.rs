//! The entries of a file.

use std::io::Read;

use super::{
    fields::Fields,
    header::{Body, Header, Symmetry},
};
use crate::{
    CsrMatrix, Error, Number, Result,
    element::Wide,
    host::{Threads, TryGrow},
    io::lines::Lines,
    sparse::assemble::Triplets,
};

/// Is shown the entries so far every now and then, on the calling thread, and may take them away.
pub(crate) type Drain<'a, T> = &'a mut dyn FnMut(&mut Triplets<T>) -> Result<()>;

/// One thread reads this many entries between calls of a [`Drain`].
const BATCH: u64 = 1 << 17;

/// A file whose header has been read.
pub(crate) struct EntryReader<'a> {
    pub(super) lines: Lines<'a>,
    pub(super) header: Header,
    pub(super) keep_zeros: bool,
}

impl<'a> EntryReader<'a> {
    /// For entries that `T` can hold.
    pub fn open<T: Number>(source: impl Read + 'a) -> Result<Self> {
        let mut lines = Lines::new(source)?;
        let header = Header::read(&mut lines, T::IS_COMPLEX)?;
        Ok(Self { lines, header, keep_zeros: header.body != Body::Array })
    }

    /// The rows, the columns, and the [`Symmetry`] as the number `mirror` for [`complete`].
    pub fn shape(&self) -> (usize, usize, i8) {
        (self.header.rows, self.header.columns, self.header.symmetry as i8)
    }

    pub(super) fn assemble<T: Number>(self, threads: &Threads) -> Result<CsrMatrix<T>> {
        let (rows, columns, mirror) = self.shape();
        let (triplets, line) = self.read(threads, &mut |_| Ok(()))?;
        complete(triplets.assemble(rows, columns)?, mirror, line, |index| index as u64)
    }

    /// Reads the entries that the header calls for, and checks that no more follow. Returns those that `drain` has not
    /// taken, and the line from which on both triangles are in use.
    pub fn read<T: Number>(mut self, threads: &Threads, drain: Drain<'_, T>) -> Result<(Triplets<T>, u64)> {
        let mut triplets = Triplets::default();
        // The first line with an entry below the diagonal, and the first with one above. Only the later counts.
        let mut first_lines = [u64::MAX; 2];
        let done = self.read_in_parallel(threads, &mut triplets, &mut first_lines, drain)?;
        let Self { mut lines, header, keep_zeros } = self;
        let mut places = ArrayPlaces::new(&header);
        let noun = if header.entries == 1 { "entry" } else { "entries" };
        let miscount =
            |found: String| format!("the header calls for {} {noun}, but the file has {found}", header.entries);
        for found in done..header.entries {
            let Some(line) = lines.next(Some(b'%'))? else { return Err(lines.fault(miscount(found.to_string()))) };
            let (row, column, value) = entry(Fields(line), &header, &mut places).map_err(|why| lines.fault(why))?;
            if header.symmetry != Symmetry::General && row != column {
                let first = &mut first_lines[usize::from(row < column)];
                *first = lines.number().min(*first);
            }
            if keep_zeros || value != T::default() {
                triplets.push(row, column, value)?;
            }
            if found % BATCH == BATCH - 1 {
                drain(&mut triplets)?;
            }
        }
        if lines.next(Some(b'%'))?.is_some() {
            let line = lines.number();
            return Err(Error::invalid(format!(
                "line {line}: {}",
                miscount(count_rest(&mut lines, header.entries + 1))
            )));
        }
        Ok((triplets, first_lines[0].max(first_lines[1])))
    }

    /// Reads the entries of a large coordinate file on all threads, and returns how many. It stops before any piece
    /// that could cause an error, so that the serial loop reads that piece and can name the line.
    fn read_in_parallel<T: Number>(
        &mut self,
        threads: &Threads,
        triplets: &mut Triplets<T>,
        first_lines: &mut [u64; 2],
        drain: Drain<'_, T>,
    ) -> Result<u64> {
        const WORTH_THREADS: u64 = 50_000;
        const PIECE_BYTES: usize = 1 << 16;
        let Self { lines, header, .. } = self;
        if header.body == Body::Array || header.entries < WORTH_THREADS || threads.count() == 1 {
            return Ok(0);
        }
        let mut found = 0;
        let mut accepted = Vec::new();
        let mut faultless = true;
        let store = |accepted: &mut Vec<Vec<_>>, triplets: &mut Triplets<T>| {
            accepted.drain(..).flatten().try_for_each(|(row, column, value)| triplets.push(row, column, value))
        };
        while faultless {
            let texts = lines.pieces((32 * threads.count()).min(256), PIECE_BYTES)?;
            // Storing is serial, so it is one task beside the parsing of the next pieces.
            let tasks =
                [Task::Store(&mut accepted, &mut *triplets)].into_iter().chain(texts.into_iter().map(Task::Parse));
            let mut pieces = threads.map(tasks, |task| match task {
                Task::Store(accepted, triplets) => store(accepted, triplets).map(|()| (0, None)),
                Task::Parse(text) => Ok((text.len(), read_piece::<T>(text, header))),
            })?;
            pieces.remove(0);
            drain(triplets)?;
            faultless = !pieces.is_empty()
                && pieces.into_iter().all(|(bytes, piece)| {
                    let Some(Piece { entries, triangles, lines: count }) = piece else { return false };
                    // Line 0 stands for some line of an accepted piece: only the later of the two is ever shown.
                    let seen = [0, 1].map(|side| if triangles[side] { 0 } else { first_lines[side] });
                    let total = found + entries.len() as u64;
                    if total > header.entries || header.symmetry != Symmetry::General && seen == [0, 0] {
                        return false;
                    }
                    (found, *first_lines) = (total, seen);
                    accepted.push(entries);
                    lines.skip(bytes, count);
                    true
                });
        }
        store(&mut accepted, triplets).map(|()| found)
    }
}

/// Checks the sums of the entries `given`, and adds their mirror images, unless `mirror` is zero.
/// For messages, `line` is the one from [`EntryReader::read`], and `in_file` gives the file's index, from zero.
pub(crate) fn complete<T: Number>(
    given: CsrMatrix<T>,
    mirror: i8,
    line: u64,
    in_file: impl Fn(usize) -> u64,
) -> Result<CsrMatrix<T>> {
    for i in 0..given.rows() {
        if let Some((j, _)) = given.row(i).find(|(_, value)| !value.widen().is_finite()) {
            let (i, j) = (in_file(i) + 1, in_file(j) + 1);
            return Err(Error::invalid(format!("the sum of the entries given for ({i}, {j}) overflows")));
        }
    }
    if mirror == 0 {
        return Ok(given);
    }
    // Summing such a pair would double a matrix that was saved whole, and not summing would halve one in parts.
    let image =
        |value: T::Wide| if mirror == Symmetry::Hermitian as i8 { value.conj() } else { value * f64::from(mirror) };
    given.mirrored(image, |row, column| {
        let (i, j) = (in_file(row) + 1, in_file(column) + 1);
        Error::invalid(format!(
            "line {line}: the banner claims a symmetry, but from here on the file uses both triangles, and it gives \
             both ({i}, {j}) and ({j}, {i}); if it holds the whole matrix, end the banner with `general`"
        ))
    })
}

/// What one thread made of its piece of the body.
struct Piece<T> {
    entries: Vec<(u32, u32, T)>,
    /// Whether it has entries below the diagonal, and above.
    triangles: [bool; 2],
    lines: u64,
}

enum Task<'a, T> {
    Store(&'a mut Vec<Vec<(u32, u32, T)>>, &'a mut Triplets<T>),
    Parse(&'a [u8]),
}

fn read_piece<T: Number>(piece: &[u8], header: &Header) -> Option<Piece<T>> {
    let mut lines = Lines::of_piece(piece);
    let mut places = ArrayPlaces::new(header);
    let mut entries = Vec::new();
    let mut triangles = [false; 2];
    entries.make_room(piece.len() / 24).ok()?;
    while let Some(line) = lines.next(Some(b'%')).ok()? {
        let (row, column, value) = entry(Fields(line), header, &mut places).ok()?;
        triangles = [triangles[0] | (row > column), triangles[1] | (row < column)];
        entries.try_push((row, column, value)).ok()?;
    }
    Some(Piece { entries, triangles, lines: lines.number() })
}

#[inline(always)]
fn entry<T: Number>(
    mut fields: Fields<'_>,
    header: &Header,
    places: &mut ArrayPlaces,
) -> Result<(u32, u32, T), String> {
    let (row, column) = match header.body {
        Body::Array => places.next(),
        _ if header.one_index => (fields.index("index", header.rows)?, 0),
        _ => (fields.index("row index", header.rows)?, fields.index("column index", header.columns)?),
    };
    let (mut value, expected): (T, _) = match (header.body, header.is_complex) {
        (Body::Coordinate, false) => (fields.value(false)?, "a position and one value"),
        (Body::Coordinate, true) => (fields.value(true)?, "a position and the two parts of a value"),
        (Body::Pattern, _) => (T::of_real(1.0), "a position and no value"),
        (Body::Array, false) => (fields.value(false)?, "one value"),
        (Body::Array, true) => (fields.value(true)?, "the two parts of a value"),
    };
    fields.end(expected)?;
    if T::IS_COMPLEX && header.symmetry == Symmetry::Hermitian && row == column {
        // The program that wrote it may have left a rounding error there.
        let [real, imaginary] = value.f64_parts();
        if imaginary.abs() > 1e-6 * real.abs() {
            return Err(format!(
                "the diagonal of a Hermitian matrix is real, but this entry is {value}; is it `symmetric`?"
            ));
        }
        value = T::of_real(real);
    }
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
                Symmetry::Symmetric | Symmetry::Hermitian => self.column,
                Symmetry::Skew => self.column + 1,
            };
        }
        self.row += 1;
        (self.row - 1, self.column)
    }
}
