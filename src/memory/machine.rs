//! How much memory this process may count on.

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

/// glibc reserves 64 MiB of addresses for each thread that allocates, which soon uses up a `ulimit -v`. Only a
/// variable at the start of a process changes that, so under such a limit the program starts again with it.
pub fn fit_allocator_to_limits() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::os::unix::process::CommandExt;
        use std::{env, process};
        const ARENAS: &str = "MALLOC_ARENA_MAX";
        if let ([Some(_), _], None, Ok(program)) = (process_limits(), env::var_os(ARENAS), env::current_exe())
        {
            // It returns only if that fails, and then the program goes on as it is.
            _ = process::Command::new(program).args(env::args_os().skip(1)).env(ARENAS, "1").exec();
        }
    }
}
