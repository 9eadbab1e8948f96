//! Compiled kernels on disk. Whatever goes wrong here costs a compilation, never a result.

use std::{env, fs, io::Write, path::PathBuf};

use crate::Result;

/// A folder of files, each named by the hash of its key and led by a checksum of its contents.
pub(super) struct DiskCache {
    /// With none, nothing is kept.
    pub folder: Option<PathBuf>,
}

impl DiskCache {
    /// `AMBIVEC_CACHE_DIR`, which turns the cache off when empty, or else `ambivec` in the user's cache folder.
    pub fn from_environment() -> Self {
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = match env::var_os("AMBIVEC_CACHE_DIR") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => absolute("XDG_CACHE_HOME")
                .or_else(|| Some(absolute("HOME")?.join(".cache")))
                .map(|caches| caches.join("ambivec")),
        };
        Self { folder }
    }

    pub fn get_or_make(&self, key: &[&str], make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(folder) = &self.folder else { return make() };
        let mut hasher = blake3::Hasher::new();
        for part in key {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        let key = hasher.finalize();
        let path = folder.join(key.to_hex().as_str());
        // The key seeds the checksum, so that a whole file under the wrong name fails too.
        let checksum = |code: &[u8]| blake3::keyed_hash(key.as_bytes(), code);
        if let Ok(stored) = fs::read(&path)
            && let Some((sum, code)) = stored.split_first_chunk()
            && checksum(code) == *sum
        {
            return Ok(code.to_vec());
        }
        let code = make()?;
        // The rename is atomic, so of many ranks that start at once each reads a whole file or none.
        let keep = || -> std::io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(checksum(&code).as_bytes())?;
            file.write_all(&code)?;
            file.persist(&path)?;
            Ok(())
        };
        _ = keep();
        Ok(code)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    /// Whether the entry had to be made.
    fn misses(cache: &DiskCache, key: &[&str]) -> bool {
        let (code, mut made) = (key.concat().repeat(5000).into_bytes(), false);
        let make = || {
            made = true;
            Ok(code.clone())
        };
        assert_eq!(cache.get_or_make(key, make).unwrap(), code);
        made
    }

    #[test]
    fn each_part_of_the_key_counts() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: Some(folder.path().join("not/yet/there")) };
        for key in [["a", "bc"], ["ab", "c"], ["a", "bd"]] {
            assert!(misses(&cache, &key));
            assert!(!misses(&cache, &key));
        }
    }

    #[test]
    fn a_damaged_entry_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: Some(folder.path().into()) };
        misses(&cache, &["kernel"]);
        let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[100] ^= 1;
        for damaged in [&[], &whole[..31], &whole[..whole.len() - 1], &flipped] {
            fs::write(&path, damaged).unwrap();
            assert!(misses(&cache, &["kernel"]));
            assert!(!misses(&cache, &["kernel"]));
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_only_costs_time() {
        // Permissions do not stop root, but nobody can make a folder inside a file.
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache { folder: Some(file.path().join("cache")) };
        assert!(misses(&cache, &["kernel"]) && misses(&cache, &["kernel"]));
    }

    #[test]
    fn many_processes_share_one_folder() {
        let keys = ["a", "b", "c", "d"];
        if env::var_os("AMBIVEC_TEST_CHILD").is_some() {
            return keys.iter().for_each(|key| _ = misses(&DiskCache::from_environment(), &[key]));
        }
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg("many_processes_share_one_folder").stdout(Stdio::null());
        command.env("AMBIVEC_TEST_CHILD", "1").env("AMBIVEC_CACHE_DIR", folder.path());
        let children: Vec<_> = (0..64).map(|_| command.spawn().unwrap()).collect();
        assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), keys.len());
        assert!(!keys.iter().any(|key| misses(&DiskCache { folder: Some(folder.path().into()) }, &[key])));
    }
}
