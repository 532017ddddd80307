//! The folder of saved analyses, within a budget of bytes. Its methods block.
//!
//! A file is written under its final name and never synced. One that a kill or a crash cut short fails its check
//! like any damaged one, and is counted, replaced and deleted like any other.

use std::fs::{self, File, FileTimes, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use crate::model::MIB;

const ENDING: &str = ".analysis";
/// The cache leaves a tenth of the disk to uploads and to other programs, or this much of a large one.
const MOST_SPARED_BYTES: u64 = 2048 * MIB;
/// A file's time of access orders the evictions. It is set by hand, since mounts often do not keep it.
const ACCESS_PRECISION: Duration = Duration::from_secs(60);

pub struct DiskCache {
    folder: PathBuf,
    budget_bytes: u64,
    /// At least what the files take. It spares most writes a look at the whole folder.
    most_bytes: Mutex<u64>,
    /// Is told each hash whose file is removed, since that frees nothing while it is mapped.
    unmap: Box<dyn Fn(&str) + Send + Sync>,
}

pub struct Entry {
    pub hash: String,
    pub size_bytes: u64,
    accessed: Option<SystemTime>,
}

impl DiskCache {
    pub fn new(folder: PathBuf, budget_bytes: u64, unmap: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { folder, budget_bytes, most_bytes: u64::MAX.into(), unmap: Box::new(unmap) }
    }

    pub fn open(&self, hash: &str) -> Option<(File, Metadata)> {
        let file = File::open(self.path(hash)).ok().filter(|_| self.budget_bytes > 0)?;
        file.set_times(FileTimes::new().set_accessed(SystemTime::now())).ok();
        file.metadata().ok().map(|metadata| (file, metadata))
    }

    /// Whether the file is still as it was opened. Asking counts as a use.
    pub fn is_unchanged(&self, hash: &str, opened: &Metadata) -> bool {
        let Ok(now) = fs::metadata(self.path(hash)) else { return false };
        if now.accessed().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ACCESS_PRECISION)) {
            self.open(hash);
        }
        (now.len(), now.modified().ok()) == (opened.len(), opened.modified().ok())
    }

    /// None if there is no room for about so many bytes.
    pub fn write(
        &self,
        hash: &str,
        expected_bytes: u64,
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Option<File>> {
        // The old one may be mapped, so it is never written over.
        self.remove(hash);
        if expected_bytes > self.budget_bytes {
            return Ok(None);
        }
        fs::create_dir_all(&self.folder)?;
        if !self.make_room(expected_bytes) {
            return Ok(None);
        }
        let file = File::create_new(self.path(hash))?;
        write(&file).inspect_err(|_| self.remove(hash))?;
        let written_bytes = file.metadata()?.len();
        let mut most_bytes = self.most_bytes();
        *most_bytes = most_bytes.saturating_add(written_bytes);
        drop(most_bytes);
        // Others may have taken the same room meanwhile.
        self.make_room(0);
        Ok(Some(file))
    }

    pub fn remove(&self, hash: &str) {
        (self.unmap)(hash);
        fs::remove_file(self.path(hash)).ok();
    }

    /// Removes those that were used longest ago, until so many more bytes would keep to the budget and leave the
    /// disk its spare room. For bytes that can never fit, it removes nothing.
    pub fn make_room(&self, bytes: u64) -> bool {
        let mut used_bytes = self.most_bytes();
        let short_bytes = shortage_bytes(&self.folder, bytes);
        let excess =
            |used: u64| used.saturating_add(bytes).saturating_sub(self.budget_bytes).max(short_bytes);
        if excess(*used_bytes) == 0 {
            return true;
        }
        let mut entries = self.entries();
        *used_bytes = entries.iter().map(|entry| entry.size_bytes).sum();
        let kept_bytes = used_bytes.checked_sub(excess(*used_bytes));
        if kept_bytes.is_none() && bytes > 0 {
            return false;
        }
        entries.sort_by_key(|entry| entry.accessed);
        for entry in entries {
            if Some(*used_bytes) > kept_bytes {
                self.remove(&entry.hash);
                *used_bytes -= entry.size_bytes;
            }
        }
        true
    }

    /// Counts the files anew, as another server may share the folder.
    pub fn trim(&self) {
        *self.most_bytes() = u64::MAX;
        self.make_room(0);
    }

    pub fn entries(&self) -> Vec<Entry> {
        let entry = |file: fs::DirEntry| {
            let (name, metadata) = (file.file_name(), file.metadata().ok()?);
            let hash = name.to_str()?.strip_suffix(ENDING)?.to_owned();
            Some(Entry { hash, size_bytes: metadata.len(), accessed: metadata.accessed().ok() })
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(entry).collect()
    }

    fn path(&self, hash: &str) -> PathBuf {
        self.folder.join(format!("{hash}{ENDING}"))
    }

    fn most_bytes(&self) -> MutexGuard<'_, u64> {
        self.most_bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn is_own_name(name: &str) -> bool {
    name.ends_with(ENDING)
}

/// How far so many more bytes would reach into the disk's spare room.
#[cfg(unix)]
fn shortage_bytes(folder: &Path, bytes: u64) -> u64 {
    let Ok(disk) = rustix::fs::statvfs(folder) else { return 0 };
    let [total_bytes, free_bytes] =
        [disk.f_blocks, disk.f_bavail].map(|count| count.saturating_mul(disk.f_frsize));
    // Some file systems state no size.
    if total_bytes == 0 {
        0
    } else {
        (bytes + MOST_SPARED_BYTES.min(total_bytes / 10)).saturating_sub(free_bytes)
    }
}

#[cfg(not(unix))]
fn shortage_bytes(_: &Path, _: u64) -> u64 {
    0
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn put(cache: &DiskCache, hash: &str, bytes: usize) -> bool {
        let file = cache.write(hash, bytes as u64, |mut file| file.write_all(&vec![0; bytes])).unwrap();
        file.is_some() && cache.open(hash).is_some()
    }

    fn hashes(cache: &DiskCache) -> Vec<String> {
        let mut hashes: Vec<_> = cache.entries().into_iter().map(|entry| entry.hash).collect();
        hashes.sort();
        hashes
    }

    #[test]
    fn the_least_recently_used_goes_first_and_nothing_goes_in_vain() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.txt"), [0; 50]).unwrap();
        let cache = DiskCache::new(folder.path().into(), 10, |_| {});
        assert!(put(&cache, "a", 4) && put(&cache, "b", 4));
        cache.open("a");
        assert!(put(&cache, "c", 4) && !put(&cache, "large", 11));
        assert_eq!(hashes(&cache), ["a", "c"]);
        DiskCache::new(folder.path().into(), 0, |_| {}).trim();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_failed_write_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().into(), 10, |_| {});
        assert!(cache.write("a", 4, |_| Err(io::ErrorKind::StorageFull.into())).is_err());
        assert_eq!(hashes(&cache), [""; 0]);
    }
}
