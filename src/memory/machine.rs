//! How much memory this process may count on.

use std::env;
use std::process::Command;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::model::MIB;

/// The program itself, its libraries and its buffers.
const OVERHEAD_BYTES: u64 = 32 * MIB;
/// A thread uses little of its stack, but `ulimit` counts all of it.
const STACK_BYTES: u64 = 2 * MIB;

/// Three quarters of the tightest limit, for a process with up to so many threads. The rest is for uploads on
/// their way in, and for freed memory that the allocator keeps.
pub fn budget_bytes(threads: usize) -> u64 {
    let mapped_bytes = threads as u64 * STACK_BYTES + 2 * OVERHEAD_BYTES;
    let process = process_limits().into_iter().flatten().map(|bytes| less(bytes, mapped_bytes));
    process.fold(less(resident_limit(), OVERHEAD_BYTES), u64::min) / 4 * 3
}

/// Under a very tight limit, small files still get their chance.
fn less(limit_bytes: u64, overhead_bytes: u64) -> u64 {
    limit_bytes.saturating_sub(overhead_bytes).max(limit_bytes / 4)
}

/// The machine's memory, or the limit of the process's control group, as in a container or a Slurm job.
fn resident_limit() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let group = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid)?.cgroup_limits()
    });
    let limits = [system.total_memory()].into_iter().chain(group.map(|group| group.total_memory));
    limits.filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
}

pub fn limits_addresses() -> bool {
    let [address_space, _] = process_limits();
    address_space.is_some()
}

/// `ulimit -v` and `ulimit -d`.
#[cfg(target_os = "linux")]
fn process_limits() -> [Option<u64>; 2] {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current)
}

#[cfg(not(target_os = "linux"))]
fn process_limits() -> [Option<u64>; 2] {
    [None, None]
}

/// What matters most about a process's memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    /// For a server, which must give back what it frees.
    Budget,
    /// For a command that analyses a file and ends.
    Speed,
}

/// Tunes glibc's allocator. Only variables at the start of a process can do that without unsafe code, so the
/// program starts again with them. A variable that is set already stays.
///
/// glibc keeps freed blocks of up to 32 MiB with the thread that had them, which over a server's many threads comes
/// to more than the analyses themselves. It also reserves 64 MiB of addresses for each thread, which soon uses up a
/// `ulimit -v`. And it asks for no huge pages, which spare a report a fifth of its time in page faults.
pub fn tune_allocator(aim: Option<Aim>) {
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        let [address_space, data] = process_limits();
        let aim = address_space.or(data).map(|_| Aim::Budget).or(aim);
        let settings = [
            ("MALLOC_MMAP_THRESHOLD_", "1048576", aim == Some(Aim::Budget)),
            ("MALLOC_MMAP_THRESHOLD_", "8000000", aim == Some(Aim::Speed)),
            ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1", aim == Some(Aim::Speed)),
            ("MALLOC_ARENA_MAX", "1", address_space.is_some()),
        ];
        let missing =
            settings.into_iter().filter(|&(name, _, is_needed)| is_needed && env::var_os(name).is_none());
        restart_with(missing.map(|(name, value, _)| (name, value)).collect());
    }
}

/// It returns only if there is nothing to set or if that fails, and then the program goes on as it is.
fn restart_with(variables: Vec<(&str, &str)>) {
    #[cfg(unix)]
    if let (false, Ok(program)) = (variables.is_empty(), env::current_exe()) {
        use std::os::unix::process::CommandExt;
        let mut arguments = env::args_os();
        _ = Command::new(program)
            .arg0(arguments.next().unwrap_or_default())
            .args(arguments)
            .envs(variables)
            .exec();
    }
}
