//! Undoes a partition's numbering of the rows in all that the user sees.

use std::borrow::Cow;

use ambivec::Error;

/// Each row's number in the file. It is empty if that is its number in the solve too, and on all ranks but 0.
#[derive(Default)]
pub struct FileOrder(pub Vec<usize>);

impl FileOrder {
    pub fn row(&self, row: usize) -> usize {
        self.0.get(row).copied().unwrap_or(row)
    }

    pub fn restore<'a, T: Copy>(&self, entries: &'a [T]) -> Cow<'a, [T]> {
        let mut restored = Cow::Borrowed(entries);
        self.0.iter().zip(entries).for_each(|(&row, &entry)| restored.to_mut()[row] = entry);
        restored
    }

    /// Makes an error that all ranks have name the file's row on rank 0, which prints it. The preconditioners name a
    /// row as in "row 3 (index 2)".
    pub fn translate(&self, error: Error) -> Error {
        let text = error.to_string();
        let named = |row: usize| format!("row {} (index {row})", row + 1);
        match text.rsplit_once("(index ").and_then(|(_, rest)| rest.split(')').next()?.parse().ok()) {
            // Each rank makes a new error, or else only some would have to agree on it again.
            Some(row) => Error::new(error.kind(), text.replace(&named(row), &named(self.row(row)))),
            None => error,
        }
    }
}
