use std::io::{self, Read, Write};

use super::*;
use crate::ErrorKind;

const TIDY: &str = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n2 1 -1.5\n2 2 300\n";

fn dense(file: impl Read) -> Vec<Vec<f64>> {
    let a = read_matrix_from(file).unwrap();
    let entry = |i, j| a.row(i).find(|&(column, _)| column == j).map_or(0.0, |(_, value)| value);
    (0..a.rows()).map(|i| (0..a.columns()).map(|j| entry(i, j)).collect()).collect()
}

/// A file from the end of its banner and its body, with `|` for line ends.
fn file(text: &str) -> io::Cursor<String> {
    io::Cursor::new(format!("%%MatrixMarket matrix {}\n", text.replace('|', "\n")))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused(file: impl Read, text: &str) {
    let error = read_matrix_from::<f64>(file).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(text), "{error:?} lacks {text:?}");
}

/// A pipe at its worst.
struct Drip<'a>(&'a [u8]);

impl Read for Drip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

#[test]
fn harmless_spellings_give_the_same_matrix() {
    for (from, to) in [
        ("%%", " %%"),
        ("%%", "%"),
        ("%%", "%% "),
        ("%%", "\u{feff}%%"),
        ("%%", "\n% saved by hand\n%%"),
        ("matrix coordinate real general", "MATRIX Coordinate Double GENERAL "),
        (" general", ""),
        ("\n", "\n\n \t\n"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "\n  % größe\n"),
        (" ", " \t "),
        (" ", "\u{a0}"),
        ("300\n", "300"),
        ("300\n", "300% last\n"),
        ("2 1 ", "2.000e+00 +1 "),
        ("300", "3.0D+02"),
        ("300", "+.3d3"),
        ("300", "0.3+003"),
        ("-1.5", "-15.0-001"),
    ] {
        let text = TIDY.replace(from, to);
        assert_eq!(dense(text.as_bytes()), [[4.0, 0.0], [-1.5, 300.0]], "{text:?}");
    }
}

#[test]
fn gzip_is_found_by_content_even_in_a_pipe() {
    let (first, second) = TIDY.as_bytes().split_at(50);
    let members = [gzip(first), gzip(second)].concat();
    assert_eq!(dense(Drip(&members)), dense(TIDY.as_bytes()));
    assert_refused(&members[..members.len() - 3], "cut short");
    let mut flipped = gzip(TIDY.as_bytes());
    *flipped.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_refused(&flipped[..], "damaged");
}

#[test]
fn lines_are_counted_across_reads() {
    let text = TIDY.replace("2 2 3\n", &format!("{}2 2 3\n", "%\n\n".repeat(300))).replace("300", "x");
    for end in ["\n", "\r\n", "\r"] {
        assert_refused(Drip(text.replace('\n', end).as_bytes()), "line 605: the value `x`");
    }
}

#[test]
fn every_kind_of_file_is_expanded() {
    let symmetric = [[1.0, 2.0, 3.0], [2.0, 0.0, 4.0], [3.0, 4.0, 5.0]];
    let skew = [[0.0, -1.0, -2.0], [1.0, 0.0, -3.0], [2.0, 3.0, 0.0]];
    for (text, expected) in [
        ("array real general|3 3|0|1|2|-1|0|3|-2|-3|0", skew),
        ("array real skew-symmetric|3 3|1|2|3", skew),
        ("coordinate integer skew-symmetric|3 3 4|2 1 1|1 3 -2|3 2 3|2 2 0", skew),
        ("array integer symmetric|3 3|1|2|3|0|4|5", symmetric),
        ("coordinate real symmetric|3 3 6|3 3 5|3 1 1|2 1 2|1 1 1|3 2 4|3 1 2", symmetric),
        ("coordinate real hermitian|3 3 5|1 1 1|1 2 2|1 3 3|2 3 4|3 3 5", symmetric),
        ("coordinate real symmetric|3 3 5|1 1 1|1 2 2|3 1 3|2 3 4|3 3 5", symmetric),
        ("coordinate pattern symmetric|3 3 2|2 1|3 3", [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]),
    ] {
        assert_eq!(dense(file(text)), expected, "{text}");
    }
    let entries = |text| read_matrix_from::<f64>(file(text)).unwrap().nonzeros();
    assert_eq!(entries("coordinate real general|1 2 2|1 1 0|1 2 1"), 2);
    assert_eq!(entries("array real general|1 2|0|1"), 1);
    assert_eq!(entries("coordinate real general|0 0 0"), 0);
}

#[test]
fn faults_are_named_with_their_line() {
    for (text, message) in [
        ("array real skew-symmetric|2 2|0|1|-1|0", "line 4: the header calls for 1 entry, but the file has 4"),
        ("coordinate real general|2 2 3|1 1 1|2 2 1", "line 4: the header calls for 3 entries, but the file has 2"),
        ("coordinate real general|2 2 1|0 1 1", "line 3: the row index is 0"),
        ("coordinate real general|2 2 1|1 3 1", "line 3: the column index is 3"),
        ("coordinate real general|2 2 1|1.5 1 1", "line 3: the row index `1.5`"),
        ("coordinate real general|2 2 1|1 1", "line 3: the value is missing"),
        ("coordinate real general|2 2 1|1 1 1 0", "line 3: by the banner"),
        ("coordinate real general|2 2 1|1 1 1,5", "decimals with a point"),
        ("coordinate real general|2 2 1|1 1 1-2", "line 3: the value `1-2`"),
        ("coordinate real general|2 2 1|1 1 NaN", "line 3: the value `NaN` is not a finite"),
        ("coordinate real general|2 2 1|1 1 1e999", "line 3: the value `1e999` is not a finite"),
        ("coordinate real general|2 2 2|1 2 1e308|1 2 1e308", "(1, 2) overflows"),
        ("coordinate real general|2 2", "line 2: the number of entries is missing"),
        ("coordinate real general|-2 2 0", "line 2: the number of rows `-2`"),
        ("coordinate real general", "ends before its size line"),
        ("coordinate pattern general|2 2 1|1 1 7", "no value"),
        ("coordinate complex hermitian|1 1 1|1 1 1 0", "line 1: the entries are complex"),
        ("coordinate real symmetrical|1 1 0", "line 1: the banner has `symmetrical`"),
        ("coordinate real symmetric|2 3 0", "line 2: the banner claims a symmetry"),
        ("coordinate real symmetric|2 2 2|2 1 1|1 2 1", "line 4: the banner claims a symmetry"),
        ("coordinate real skew-symmetric|2 2 1|1 1 1", "line 3: the diagonal"),
        ("array real general|2 2|1 2|3 4", "line 3: by the banner"),
        ("coordinate real general|4000000000 4000000000 1|1 1 1", "line 2: a 4000000000 by"),
        ("coordinate real general|4000000000 4000000000 4000000000|1 1 1", "but the file has 1"),
        ("coordinate real general|99999999999999999999999 1 1", "too large"),
        ("array real general|4000000000 0", "nearly empty"),
        ("array real symmetric|4294967295 4294967295", "the limit is 4294967295"),
    ] {
        assert_refused(file(text), message);
    }
    assert_refused(&b""[..], "no data");
    assert_refused(&b"2 2 1\n1 1 1\n"[..], "line 1: found `2 2 1`");
    assert_refused(&gzip(&[&[0; 257][..], b"ustar"].concat())[..], "tar archive");
    assert_refused(io::repeat(0), "line 1: a line may have at most");
    assert!(read_matrix_from::<f32>(file("array real general|1 1|1e39")).is_err());
}

#[test]
fn threads_change_neither_the_matrix_nor_the_messages() {
    let body: String = (0..60_000).map(|k| format!("{} {} {k}\r\n", k % 97 + 90, k % 89 + 1)).collect();
    let pools = [1, 3].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for (claim, from, to, message) in [
        (60_000, " 777\r", " 777\r\n%\r", None),
        (60_000, " 50000\r", " x\r", Some("line 50003: the value `x`")),
        (55_000, "%", "%", Some("line 55003: the header calls for 55000 entries, but the file has 60000")),
        (60_001, " 50000\r", " 50000\r\n1 90 1\r", Some("line 50004: the banner claims a symmetry")),
    ] {
        let text = format!("coordinate real symmetric|200 200 {claim}\r|{}", body.replace(from, to));
        let read = || read_matrix_from::<f64>(file(&text)).map_err(|error| error.to_string());
        let [alone, shared] = pools.each_ref().map(|pool| pool.install(read));
        assert_eq!(alone, shared);
        assert_eq!(alone.err().map(|error| error.starts_with(message.unwrap())), message.map(|_| true));
    }
}

#[test]
fn damaged_files_never_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples = [file("array real skew-symmetric|3 3|1|2|3"), file("coordinate real symmetric|3 3 2|2 1 1D0|3 3 5")];
    let read = (0..4000).filter(|round| {
        let mut bytes = samples[round % 2].get_ref().clone().into_bytes();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(30..bytes.len());
            bytes[at] = rng.choice(*b"0123459 \n\r%-+.eD\xff").unwrap();
        }
        read_matrix_from::<f32>(&bytes[..]).is_ok()
    });
    assert!((1..4000).contains(&read.count()));
}

#[test]
fn vectors_are_columns_or_rows() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        std::fs::write(folder.path().join("b"), format!("%%MatrixMarket {}", text.replace('|', "\n"))).unwrap();
        read_vector::<f64>(folder.path().join("b"))
    };
    for text in [
        "matrix array real general|3 1|1|0|3",
        "matrix array integer general|1 3|1|0|3",
        "matrix coordinate real general|3 1 3|3 1 2|1 1 1|3 1 1",
        "matrix coordinate real general|1 3 2|1 3 3|1 1 1",
        "vector array real general|3|1|0|3",
        "vector coordinate real general|3 2|3 3|1 1",
    ] {
        assert_eq!(read(text).unwrap(), [1.0, 0.0, 3.0], "{text}");
    }
    assert!(read("matrix array real general|2 2").unwrap_err().to_string().contains("b: line 2: a vector has"));
    assert_eq!(read_vector::<f64>(folder.path().join("absent")).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn written_vectors_read_back_bit_for_bit() {
    fn check<T: Number>(values: impl Iterator<Item = T>) {
        let values: Vec<T> = values.filter(|value| value.widen().is_finite()).collect();
        let folder = tempfile::tempdir().unwrap();
        for path in ["x.mtx", "x.mtx.gz"].map(|name| folder.path().join(name)) {
            write_vector(&path, &values).unwrap();
            assert!(write_vector(&path, &[f64::NAN]).is_err());
            let back: Vec<T> = read_vector(&path).unwrap();
            assert_eq!(bytemuck::cast_slice::<T, u8>(&back), bytemuck::cast_slice::<T, u8>(&values));
        }
    }
    let mut rng = fastrand::Rng::with_seed(1);
    check((0..5000).map(|_| f64::from_bits(rng.u64(..))).chain([-0.0, 5e-324, f64::MAX]));
    check((0..500).map(|_| f32::from_bits(rng.u32(..))).chain([-0.0, 7.038531e-26]));
    check::<f64>(std::iter::empty());
}

#[test]
fn complex_files_are_mirrored_by_their_symmetry() {
    type C = crate::Complex<f64>;
    let upper = |text| read_matrix_from::<C>(file(text)).unwrap().row(0).find(|entry| entry.0 == 1).unwrap().1;
    for (text, expected) in [
        ("coordinate complex general|2 2 2|1 2 1 2|1 2 0 1E0", C::new(1.0, 3.0)),
        ("coordinate complex symmetric|2 2 1|2 1 1 2", C::new(1.0, 2.0)),
        ("coordinate Complex Hermitian|2 2 1|2 1 1 2", C::new(1.0, -2.0)),
        ("coordinate complex hermitian|2 2 1|1 2 1 2", C::new(1.0, 2.0)),
        ("array complex hermitian|2 2|1 0|1 2|3 0", C::new(1.0, -2.0)),
        ("array complex skew-symmetric|2 2|1 2", C::new(-1.0, -2.0)),
        ("coordinate real symmetric|2 2 1|2 1 5", C::from(5.0)),
    ] {
        assert_eq!(upper(text), expected, "{text}");
    }
    for (text, message) in [
        ("coordinate complex general|1 1 1|1 1 1", "line 3: the imaginary part is missing"),
        ("coordinate complex general|1 1 1|1 1 1 inf", "not a finite"),
        ("coordinate complex general|1 1 1|1 1 1 2 3", "line 3: by the banner"),
        ("coordinate complex hermitian|1 1 1|1 1 1 2", "line 3: the diagonal"),
    ] {
        let error = read_matrix_from::<C>(file(text)).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}
