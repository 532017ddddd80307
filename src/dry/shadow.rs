//! The files as a job sees them: the real ones, under its own changes, which go to a scratch folder.
//!
//! A job that writes `/data/last.pt` writes `SCRATCH/files/data/last.pt`, and reads that from then on. One that
//! deletes a real file only hides it. The kernel is never given a real path for anything that changes a file.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use nix::errno::Errno;

use super::calls::Intent;

/// An empty file with this mode stands for a real one, so that listing or moving that copies nothing.
const PLACEHOLDER_MODE: u32 = 0o1400;
const MODE_BITS: u32 = 0o7777;
/// A larger file keeps its mode and times, as changing them would take a copy. It is no script.
const LARGEST_TOUCHED_BYTES: u64 = 16 << 20;
/// As in the kernel.
const MOST_LINKS: usize = 40;
/// Through these, a library with a driver of its own could reach a real GPU.
const GPU_DEVICES: [&str; 2] = ["/dev/nvidia", "/dev/dxg"];

/// What becomes of one path of a call.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Unchanged,
    /// If the call then succeeds, the real file at `hides` is gone from the job's view.
    Redirect {
        to: PathBuf,
        hides: Option<PathBuf>,
    },
    /// The call succeeds without being made.
    Pretend,
}

enum Place {
    /// The real file at this path, if there is one.
    Real(PathBuf),
    /// The job's own, if it has made one.
    Own(PathBuf),
}

pub struct Shadow {
    scratch: PathBuf,
    files: PathBuf,
    hidden: HashSet<PathBuf>,
    /// The folders whose entries the job may have changed.
    changed: HashSet<PathBuf>,
    /// By the inode of each placeholder, the file that it stands for.
    originals: HashMap<u64, PathBuf>,
}

impl Shadow {
    pub fn new(scratch: &Path) -> Self {
        Self {
            scratch: scratch.into(),
            files: scratch.join("files"),
            hidden: HashSet::default(),
            changed: HashSet::default(),
            originals: HashMap::default(),
        }
    }

    /// `path` is absolute. `process` is what `/proc/self` means in it.
    pub fn decide(
        &mut self,
        process: i32,
        path: &Path,
        intent: Intent,
        follows: bool,
    ) -> io::Result<Verdict> {
        let Some((path, is_detoured)) = self.resolve(process, path, follows)? else {
            return Ok(Verdict::Unchanged);
        };
        if GPU_DEVICES.iter().any(|device| path.as_os_str().as_encoded_bytes().starts_with(device.as_bytes()))
        {
            return Err(Errno::ENOENT.into());
        }
        let redirect = |to| Verdict::Redirect { to, hides: None };
        Ok(match (intent, self.place(&path)) {
            (Intent::Open, Place::Real(real)) if self.changed.contains(&path) && real.is_dir() => {
                self.list(&path, &real, false)?;
                redirect(self.own(&path))
            }
            // Programs compare a folder that they open with the one that they looked at.
            (Intent::Look, _) if self.changed.contains(&path) && self.own(&path).is_dir() => {
                redirect(self.own(&path))
            }
            (Intent::Look | Intent::Enter | Intent::Open, Place::Real(real))
                if real == path && !is_detoured =>
            {
                Verdict::Unchanged
            }
            (Intent::Look | Intent::Enter | Intent::Open, Place::Real(place) | Place::Own(place)) => {
                redirect(place)
            }
            (Intent::Touch, Place::Real(real)) if !is_small_file(&fs::symlink_metadata(&real)?) => {
                Verdict::Pretend
            }
            (Intent::Write { .. }, Place::Real(real)) if is_no_storage(&real) => redirect(real),
            (_, Place::Own(own)) if self.is_scratch(&path) || intent == Intent::Touch => redirect(own),
            (_, place) => {
                self.make_room(&path)?;
                if let Place::Real(real) = place {
                    self.take_over(&path, &real, intent)?;
                }
                Verdict::Redirect {
                    to: self.destination(&path),
                    hides: matches!(intent, Intent::Remove | Intent::Move).then_some(path),
                }
            }
        })
    }

    pub fn hide(&mut self, path: PathBuf) {
        self.hidden.insert(path);
    }

    pub fn is_scratch(&self, path: &Path) -> bool {
        path.starts_with(&self.scratch)
    }

    /// The path without links, and whether the kernel would not have got there by itself. None for the job's
    /// standard output, and for a pipe, a socket or a deleted file behind `/proc`.
    fn resolve(&self, process: i32, path: &Path, follows: bool) -> io::Result<Option<(PathBuf, bool)>> {
        let parts = |path: &Path| {
            path.components()
                .filter(|part| *part != Component::CurDir)
                .map(|part| part.as_os_str().into())
                .rev()
                .collect::<Vec<OsString>>()
        };
        let (mut rest, mut resolved, mut is_detoured, mut links) = (parts(path), PathBuf::new(), false, 0);
        while let Some(part) = rest.pop() {
            if part == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            // The job learns of its own files' paths from `getcwd` and from `/proc`.
            if resolved == self.files {
                (resolved, is_detoured) = ("/".into(), true);
            }
            if rest.is_empty() && !follows {
                break;
            }
            if resolved == Path::new("/proc/self") || resolved == Path::new("/proc/thread-self") {
                resolved = format!("/proc/{process}").into();
            }
            if rest.is_empty() && is_output(&resolved, process) {
                return Ok(None);
            }
            let (Place::Real(place) | Place::Own(place)) = self.place(&resolved);
            is_detoured |= place != resolved;
            let Ok(target) = fs::read_link(&place) else { continue };
            if resolved.starts_with("/proc")
                && fs::symlink_metadata(Path::new("/proc").join(&target)).is_err()
            {
                return Ok(None);
            }
            links += 1;
            if links > MOST_LINKS {
                return Err(Errno::ELOOP.into());
            }
            resolved.pop();
            rest.extend(parts(&target));
        }
        Ok(Some((resolved, is_detoured)))
    }

    fn own(&self, path: &Path) -> PathBuf {
        self.files.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn place(&self, path: &Path) -> Place {
        if self.is_scratch(path) {
            return self.unless_standing_for(path.into());
        }
        let (own, is_hidden) = (self.own(path), path.ancestors().any(|folder| self.hidden.contains(folder)));
        match fs::symlink_metadata(&own) {
            // A real folder gets a counterpart to hold the job's files.
            Ok(found) if found.is_dir() && !is_hidden && path.is_dir() => Place::Real(path.into()),
            Ok(_) => self.unless_standing_for(own),
            Err(_) if is_hidden => Place::Own(own),
            Err(_) => Place::Real(path.into()),
        }
    }

    fn unless_standing_for(&self, own: PathBuf) -> Place {
        let placeholder =
            fs::symlink_metadata(&own).ok().filter(|found| found.mode() & MODE_BITS == PLACEHOLDER_MODE);
        placeholder
            .and_then(|found| self.originals.get(&found.ino()))
            .cloned()
            .map_or(Place::Own(own), Place::Real)
    }

    /// Where the job's own file of that path is, or would be.
    fn destination(&self, path: &Path) -> PathBuf {
        if self.is_scratch(path) { path.into() } else { self.own(path) }
    }

    /// Gives the path's folder a counterpart, if the job sees such a folder.
    fn make_room(&mut self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        let (Place::Real(place) | Place::Own(place)) = self.place(folder);
        if !fs::metadata(place)?.is_dir() {
            return Err(Errno::ENOTDIR.into());
        }
        self.changed.insert(folder.into());
        fs::create_dir_all(self.destination(folder))
    }

    /// Puts in the place of a real file what the kernel needs to answer as it would have.
    fn take_over(&mut self, path: &Path, real: &Path, intent: Intent) -> io::Result<()> {
        let (own, Ok(found)) = (self.destination(path), fs::symlink_metadata(real)) else { return Ok(()) };
        match intent {
            Intent::Remove | Intent::Move if found.is_dir() => self.list(path, real, intent == Intent::Move),
            Intent::Write { .. } | Intent::Touch if found.is_file() => {
                // A copy that fails half way must not pass for the file.
                let copy = tempfile::NamedTempFile::new_in(&self.scratch)?;
                if intent != (Intent::Write { keeps_content: false }) {
                    fs::copy(real, &copy)?;
                }
                fs::set_permissions(&copy, found.permissions())?;
                copy.persist(own)?;
                Ok(())
            }
            _ => self.stand_for(real, found.file_type(), &own),
        }
    }

    /// Gives a real folder's counterpart an entry for each of its own that is not hidden.
    fn list(&mut self, path: &Path, real: &Path, is_deep: bool) -> io::Result<()> {
        fs::create_dir_all(self.own(path))?;
        for entry in fs::read_dir(real)? {
            let entry = entry?;
            let (inner, kind) = (path.join(entry.file_name()), entry.file_type()?);
            if !self.hidden.contains(&inner) && inner != self.scratch {
                self.stand_for(&entry.path(), kind, &self.own(&inner))?;
                if kind.is_dir() && is_deep {
                    self.list(&inner, &entry.path(), true)?;
                }
            }
        }
        Ok(())
    }

    /// Unless the job has a file there already.
    fn stand_for(&mut self, real: &Path, kind: fs::FileType, own: &Path) -> io::Result<()> {
        let made = if kind.is_dir() {
            fs::create_dir(own)
        } else if kind.is_symlink() {
            symlink(fs::read_link(real)?, own)
        } else {
            File::options().write(true).create_new(true).mode(PLACEHOLDER_MODE).open(own).and_then(|file| {
                // The umask has no say in it.
                file.set_permissions(PermissionsExt::from_mode(PLACEHOLDER_MODE))?;
                self.originals.insert(file.metadata()?.ino(), real.into());
                Ok(())
            })
        };
        made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
    }
}

/// Whether it is `/dev/stdout` or `/dev/stderr`, and that is what the user gave the job.
fn is_output(path: &Path, process: i32) -> bool {
    let is_inherited =
        |output| fs::read_link(format!("/proc/self/fd/{output}")).ok() == fs::read_link(path).ok();
    path.starts_with(format!("/proc/{process}/fd")) && [1, 2].into_iter().any(is_inherited)
}

fn is_small_file(found: &Metadata) -> bool {
    found.is_file() && found.len() <= LARGEST_TOUCHED_BYTES
}

/// Such as a terminal, `/dev/null`, or the name of a thread.
fn is_no_storage(path: &Path) -> bool {
    let is_stream = |found: Metadata| found.file_type().is_char_device() || found.file_type().is_fifo();
    path.starts_with("/proc") || fs::symlink_metadata(path).is_ok_and(is_stream)
}
