//! Stops a job's processes at the calls that matter, and lets each go on as `shadow` and `network` decide.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct as Registers};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::{Pid, alarm};
use rustix::process::{WaitOptions, WaitStatus, wait};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

use super::calls::{self, Call, Intent, PathArgument};
use super::shadow::{Shadow, Verdict};
use super::{Outcome, network};

/// The recorder writes its process id here when it has all that it needs, so the job ends with that process.
const LAST_PROCESS_FILE: &str = "last-process";
const PAGE_BYTES: usize = 4096;
/// A function may use this much below its stack pointer.
const RED_ZONE_BYTES: u64 = 128;
const ENDING_SIGNALS: [Signal; 4] = [Signal::SIGALRM, Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Killed(i32),
    TimedOut,
    Interrupted,
}

/// Turns this process into the job, traced by its parent. It returns only on failure.
pub fn become_confined(mut job: Command) -> io::Error {
    let confine = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        SigSet::all().thread_unblock()?;
        ptrace::traceme()
            .map_err(|error| format!("this machine does not let a program trace its own child ({error})"))?;
        signal::raise(Signal::SIGSTOP)?;
        let seen = calls::NUMBERS.filter(|&number| calls::describe(number, [0; 6]).is_some());
        let rules: BTreeMap<_, _> = seen.map(|number| (number, Vec::new())).collect();
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trace(0), TargetArch::x86_64)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    };
    confine().map_or_else(io::Error::other, |()| job.exec())
}

pub fn supervise(mut job: Command, scratch: &Path, limit: Duration) -> io::Result<Outcome> {
    let signals: SigSet = ENDING_SIGNALS.into_iter().collect();
    signals.thread_block()?;
    let first = Pid::from_raw(job.spawn()?.id().cast_signed());
    let cause = Arc::new(OnceLock::new());
    let told = cause.clone();
    alarm::set(u32::try_from(limit.as_secs()).unwrap_or(u32::MAX).max(1));
    thread::spawn(move || {
        let ending =
            if signals.wait() == Ok(Signal::SIGALRM) { Ending::TimedOut } else { Ending::Interrupted };
        match told.set(ending) {
            Ok(()) => drop(signal::kill(first, Signal::SIGKILL)),
            // The job is over, and the user has stopped waiting for its report.
            Err(_) => std::process::exit(1),
        }
    });
    let mut tracer = Tracer {
        shadow: Shadow::new(scratch),
        threads: HashSet::default(),
        redirected: HashMap::default(),
        refused: IndexSet::new(),
    };
    let ending = tracer.follow(first, &scratch.join(LAST_PROCESS_FILE));
    alarm::cancel();
    let ending = ending.map(|ending| *cause.get_or_init(|| ending));
    tracer.end_all();
    Ok(Outcome { ending: ending?, refused: tracer.refused.into_iter().collect() })
}

/// A call whose paths were replaced.
struct Redirected {
    /// The job expects its arguments to be as they were afterwards.
    original: Registers,
    hides: Vec<PathBuf>,
}

struct Tracer {
    shadow: Shadow,
    threads: HashSet<Pid>,
    redirected: HashMap<Pid, Redirected>,
    refused: IndexSet<String>,
}

fn next_event() -> io::Result<(Pid, WaitStatus)> {
    let all_threads = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
    let (thread, status) = rustix::io::retry_on_intr(|| wait(all_threads))?.ok_or(Errno::ECHILD)?;
    Ok((Pid::from_raw(thread.as_raw_pid()), status))
}

impl Tracer {
    fn follow(&mut self, first: Pid, last_process: &Path) -> io::Result<Ending> {
        loop {
            let (thread, status) = next_event()?;
            let ending =
                status.exit_status().map(Ending::Exited).or(status.terminating_signal().map(Ending::Killed));
            if let Some(ending) = ending {
                self.threads.remove(&thread);
                if thread == first
                    || fs::read_to_string(last_process).is_ok_and(|id| id == thread.to_string())
                {
                    return Ok(ending);
                }
                continue;
            }
            if self.threads.insert(thread) && thread == first {
                let children =
                    Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
                let stops = Options::PTRACE_O_TRACESECCOMP
                    | Options::PTRACE_O_TRACEEXEC
                    | Options::PTRACE_O_TRACESYSGOOD;
                ptrace::setoptions(thread, children | stops | Options::PTRACE_O_EXITKILL)?;
            }
            // A thread may be killed at any moment, and then its end is the next event.
            match self.resume(thread, status) {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn resume(&mut self, thread: Pid, status: WaitStatus) -> nix::Result<()> {
        let (event, signal) = (status.as_raw() >> 16, status.stopping_signal().unwrap_or(0));
        if event == libc::PTRACE_EVENT_SECCOMP {
            return self.begin_call(thread);
        }
        if event == libc::PTRACE_EVENT_EXEC {
            self.redirected.remove(&thread);
        }
        if signal == libc::SIGTRAP | 0x80 {
            self.end_call(thread)?;
        }
        // Each new thread starts with a SIGSTOP.
        ptrace::cont(
            thread,
            Signal::try_from(signal).ok().filter(|&signal| event == 0 && signal != Signal::SIGSTOP),
        )
    }

    fn begin_call(&mut self, thread: Pid) -> nix::Result<()> {
        let original = ptrace::getregs(thread)?;
        let mut registers = original;
        let mut hides = Vec::new();
        let answer = match self.check(thread, &mut registers, &mut hides) {
            Ok(None) if registers == original => return ptrace::cont(thread, None),
            Ok(None) => {
                ptrace::setregs(thread, registers)?;
                self.redirected.insert(thread, Redirected { original, hides });
                return ptrace::syscall(thread, None);
            }
            Ok(Some(answer)) => answer,
            Err(error) => -i64::from(error.raw_os_error().unwrap_or(libc::EIO)),
        };
        // The kernel skips a call with the number -1.
        ptrace::setregs(thread, Registers { orig_rax: u64::MAX, rax: answer.cast_unsigned(), ..original })?;
        ptrace::cont(thread, None)
    }

    fn end_call(&mut self, thread: Pid) -> nix::Result<()> {
        let Some(Redirected { original, hides }) = self.redirected.remove(&thread) else { return Ok(()) };
        let rax = ptrace::getregs(thread)?.rax;
        hides.into_iter().filter(|_| rax == 0).for_each(|path| self.shadow.hide(path));
        ptrace::setregs(thread, Registers { rax, ..original })
    }

    /// Gives the call's result, unless the kernel is to make it with the registers as they then are.
    fn check(
        &mut self,
        thread: Pid,
        registers: &mut Registers,
        hides: &mut Vec<PathBuf>,
    ) -> io::Result<Option<i64>> {
        let values = arguments(registers).map(|register| *register);
        let address = match calls::describe(registers.orig_rax.cast_signed(), values) {
            Some(Call::Paths(paths)) => return self.check_paths(thread, &paths, registers, hides),
            Some(Call::Send(position)) => values[position],
            Some(Call::SendMessage) => u64::from_ne_bytes(
                *read(thread, values[1], size_of::<u64>())?.first_chunk().ok_or(Errno::EFAULT)?,
            ),
            Some(Call::Bind) => {
                let address = read(thread, values[1], (values[2] as usize).min(network::ADDRESS_BYTES))?;
                let folder = |file| {
                    Path::new(&format!("/proc/{thread}/cwd"))
                        .join(OsStr::from_bytes(file))
                        .parent()?
                        .canonicalize()
                        .ok()
                };
                let is_outside = network::socket_file(&address)
                    .is_some_and(|file| !folder(file).is_some_and(|folder| self.shadow.is_scratch(&folder)));
                return if is_outside { Err(Errno::EACCES.into()) } else { Ok(None) };
            }
            Some(Call::Refused) | None => return Err(Errno::ENOSYS.into()),
        };
        let server = (address != 0).then(|| read(thread, address, network::ADDRESS_BYTES)).transpose()?;
        match server.as_deref().and_then(network::internet_address) {
            Some(server)
                if !network::is_allowed(server, self.threads.iter().map(|thread| thread.as_raw())) =>
            {
                self.refused.insert(server.to_string());
                Err(Errno::ECONNREFUSED.into())
            }
            _ => Ok(None),
        }
    }

    fn check_paths(
        &mut self,
        thread: Pid,
        paths: &[PathArgument],
        registers: &mut Registers,
        hides: &mut Vec<PathBuf>,
    ) -> io::Result<Option<i64>> {
        let (values, mut free_stack) =
            (arguments(registers).map(|register| *register), registers.rsp - RED_ZONE_BYTES);
        for argument in paths {
            let pointer = argument.path.map_or(0, |position| values[position]);
            let mut text =
                if pointer == 0 { Vec::new() } else { read(thread, pointer, libc::PATH_MAX as usize)? };
            text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
            if text.is_empty() && !matches!(argument.intent, Intent::Touch | Intent::Link) {
                continue;
            }
            let folder = match argument.folder.map(|position| values[position] as i32) {
                None | Some(libc::AT_FDCWD) => format!("/proc/{thread}/cwd"),
                Some(descriptor) => format!("/proc/{thread}/fd/{descriptor}"),
            };
            let (path, names_folder) =
                (Path::new(&folder).join(OsStr::from_bytes(&text)), text.ends_with(b"/"));
            let follows = argument.follows
                || text.is_empty()
                || (names_folder && matches!(argument.intent, Intent::Look | Intent::Open));
            match (
                self.shadow.decide(thread.as_raw(), &path, argument.intent, follows)?,
                argument.path.filter(|_| !text.is_empty()),
            ) {
                (Verdict::Pretend, _) => return Ok(Some(0)),
                (Verdict::Redirect { .. }, None) if argument.intent == Intent::Link => {
                    return Err(Errno::EXDEV.into());
                }
                (Verdict::Unchanged, _) | (_, None) => {}
                (Verdict::Redirect { to, hides: hidden }, Some(position)) => {
                    let text =
                        [to.as_os_str().as_bytes(), if names_folder { b"/\0" } else { b"\0" }].concat();
                    free_stack -= text.len() as u64;
                    let place = RemoteIoVec { base: free_stack as usize, len: text.len() };
                    if process_vm_writev(thread, &[IoSlice::new(&text)], &[place])? < text.len() {
                        return Err(Errno::EFAULT.into());
                    }
                    *arguments(registers)[position] = free_stack;
                    hides.extend(hidden);
                }
            }
        }
        Ok(None)
    }

    /// Also the processes that start meanwhile.
    fn end_all(&mut self) {
        self.threads.iter().for_each(|&thread| _ = signal::kill(thread, Signal::SIGKILL));
        while let Ok((thread, status)) = next_event() {
            if status.stopped() {
                signal::kill(thread, Signal::SIGKILL).ok();
            }
        }
    }
}

fn arguments(registers: &mut Registers) -> [&mut u64; 6] {
    let Registers { rdi, rsi, rdx, r10, r8, r9, .. } = registers;
    [rdi, rsi, rdx, r10, r8, r9]
}

/// Fewer bytes where the next page is not mapped.
fn read(thread: Pid, address: u64, length: usize) -> nix::Result<Vec<u8>> {
    let (base, mut bytes) = (address as usize, vec![0; length]);
    let in_page = length.min(PAGE_BYTES - base % PAGE_BYTES);
    let pages = [
        RemoteIoVec { base, len: in_page },
        RemoteIoVec { base: base.wrapping_add(in_page), len: length - in_page },
    ];
    let count = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &pages)?;
    bytes.truncate(count);
    Ok(bytes)
}
