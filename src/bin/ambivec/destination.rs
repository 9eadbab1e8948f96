//! Catches a bad name for an output before the work, not after it.

use std::{
    fs::{self, OpenOptions},
    path::{Path, PathBuf},
};

use ambivec::{Error, ErrorKind, Result};

/// An error unless `path` can be written, and is none of `inputs`.
pub fn check(path: &Path, inputs: &[&Option<PathBuf>]) -> Result<()> {
    let refuse =
        |why: &dyn std::fmt::Display| Error::new(ErrorKind::Io, format!("cannot write {}: {why}", path.display()));
    if path == Path::new("-") {
        return Err(refuse(&"this output needs the name of a file"));
    }
    if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
        return Err(refuse(&"this is a directory, and the name of a file is needed"));
    }
    // A pipe or a device is written as it is, and opening it now could block.
    if path.exists() && (!path.is_file() || path.starts_with("/dev") || path.starts_with("/proc")) {
        return Ok(());
    }
    let real = fs::canonicalize(path).ok();
    if let Some(real) = &real {
        if inputs.iter().copied().flatten().any(|input| fs::canonicalize(input).is_ok_and(|input| input == *real)) {
            return Err(refuse(&"it is an input"));
        }
        OpenOptions::new().write(true).open(real).map_err(|error| refuse(&error))?;
    }
    let folder = Path::new(".").join(real.as_deref().unwrap_or(path).with_file_name(""));
    if !folder.is_dir() {
        return Err(refuse(&"no such directory"));
    }
    tempfile::tempfile_in(folder).map(drop).map_err(|error| refuse(&error))
}
