//! Runs a job on a stand-in for the GPU, where it can change no file and reach no server.
//!
//! The job runs under `ptrace`, with a seccomp filter that stops it at each call that names a path or an
//! address. That needs no privilege, and holds for any program in any language. Namespaces and overlay mounts
//! would be simpler, but containers and many clusters turn them off.

mod calls;
mod guard;
mod network;
mod shadow;
mod tracer;

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

use tempfile::TempDir;
pub use tracer::{Ending, become_confined};

use crate::capacity::{Capacity, Chip};
use crate::stacks::COMPILER_DRIVER_VARIABLE;

/// The stand-in driver, from `driver/`.
pub const LIBRARIES: [(&str, &[u8]); 2] = [
    ("libcuda.so.1", include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1"))),
    ("libnvidia-ml.so.1", include_bytes!(concat!(env!("OUT_DIR"), "/libnvidia-ml.so.1"))),
];
/// A job that does not fit goes on up to this many times the GPU's memory.
const OVERDRAFT: u64 = 64;
/// A launcher of the user's own may have left them in the environment.
const RANK_VARIABLES: [&str; 3] = ["RANK", "LOCAL_RANK", "WORLD_SIZE"];

/// The one folder that a dry run writes to. It is removed with all that the job has saved.
pub struct Scratch {
    path: PathBuf,
    _removal: TempDir,
}

pub struct Outcome {
    pub ending: Ending,
    /// The servers that the job was kept from.
    pub refused: Vec<String>,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("vramscope-").tempdir()?;
        let path = folder.path().canonicalize()?;
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        fs::create_dir(path.join("tmp"))?;
        Ok(Self { path, _removal: folder })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `job` must call [`become_confined`]. The driver is unpacked into `libraries`, from where code may be loaded.
    pub fn run(
        &self,
        mut job: Command,
        libraries: &Path,
        capacity: Capacity,
        chip: Chip,
        limit: Duration,
    ) -> io::Result<Outcome> {
        // The path of a socket has at most 107 bytes, so the job gets a short name for its temporary folder.
        let temporary = fs::File::open(self.path.join("tmp"))?;
        let earlier = env::var_os("LD_PRELOAD").into_iter().map(PathBuf::from);
        let preloaded = LIBRARIES
            .iter()
            .map(|(name, _)| libraries.join(name))
            .chain(earlier.flat_map(|paths| env::split_paths(&paths).collect::<Vec<_>>()));
        job.env("LD_PRELOAD", env::join_paths(preloaded).map_err(io::Error::other)?)
            .env(COMPILER_DRIVER_VARIABLE, libraries)
            .env("TMPDIR", format!("/proc/{}/fd/{}", std::process::id(), temporary.as_raw_fd()))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("VRAMSCOPE_GPU_NAME", capacity.gpu.unwrap_or("Stand-in GPU"));
        RANK_VARIABLES.iter().for_each(|name| _ = job.env_remove(name));
        for (name, value) in [
            ("BYTES", capacity.capacity_bytes),
            ("GRANTED_BYTES", capacity.capacity_bytes.saturating_mul(OVERDRAFT)),
            ("CONTEXT_BYTES", capacity.context_bytes),
            ("MAJOR", chip.major),
            ("MINOR", chip.minor),
            ("MULTIPROCESSORS", chip.multiprocessors),
            ("THREADS", chip.threads),
            ("SHARED_BYTES", chip.shared_bytes),
        ] {
            job.env(format!("VRAMSCOPE_GPU_{name}"), value.to_string());
        }
        tracer::supervise(job, &self.path, limit)
    }
}
