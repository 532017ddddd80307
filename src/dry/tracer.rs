//! Stops a job's processes at the calls that matter, and lets each go on as the `guard` decides.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct as Registers};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{self, SigSet, Signal};
use nix::unistd::{Pid, alarm};
use rustix::process::{WaitOptions, WaitStatus, wait};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

use super::guard::{Decision, Guard};
use super::shadow::Shadow;
use super::{Outcome, calls};

/// The recorder marks a process with a file of such a name and its id. The job ends with its last process, or when
/// one that used the GPU fails, which a pipe or a launcher might hide.
const LAST_MARK: &str = "last-";
const GPU_MARK: &str = "gpu-";
const ENDING_SIGNALS: [Signal; 4] = [Signal::SIGALRM, Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
/// Its launcher gets the time to print the traceback.
const SECONDS_AFTER_FAILURE: u32 = 5;
const CALL_ENDED: i32 = libc::SIGTRAP | 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Killed(i32),
    /// A process got a real-time signal, which nix cannot pass on.
    Unsupported,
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
    let guard = Guard { shadow: Shadow::new(scratch), threads: HashSet::default(), refused: IndexSet::new() };
    let mut tracer = Tracer { guard, redirected: HashMap::default(), failure: None };
    let ending = tracer.follow(first, scratch);
    alarm::cancel();
    let ending =
        ending.map(|ending| *cause.get_or_init(|| ending)).map(|ending| tracer.failure.unwrap_or(ending));
    tracer.end_all();
    Ok(Outcome { ending: ending?, refused: tracer.guard.refused.into_iter().collect() })
}

/// A call whose paths were replaced.
struct Redirected {
    /// The job expects its arguments to be as they were afterwards.
    original: Registers,
    hides: Vec<PathBuf>,
}

struct Tracer {
    guard: Guard,
    redirected: HashMap<Pid, Redirected>,
    /// How the first process that used the GPU failed.
    failure: Option<Ending>,
}

fn next_event() -> io::Result<(Pid, WaitStatus)> {
    let all_threads = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
    let (thread, status) = rustix::io::retry_on_intr(|| wait(all_threads))?.ok_or(Errno::ECHILD)?;
    Ok((Pid::from_raw(thread.as_raw_pid()), status))
}

impl Tracer {
    fn follow(&mut self, first: Pid, scratch: &Path) -> io::Result<Ending> {
        loop {
            let (thread, status) = next_event()?;
            if let Some(ending) =
                status.exit_status().map(Ending::Exited).or(status.terminating_signal().map(Ending::Killed))
            {
                self.guard.threads.remove(&thread);
                let has = |mark| scratch.join(format!("{mark}{thread}")).exists();
                if ending != Ending::Exited(0) && has(GPU_MARK) && self.failure.is_none() {
                    self.failure = Some(ending);
                    alarm::set(SECONDS_AFTER_FAILURE);
                }
                if thread == first || (has(LAST_MARK) && self.failure.is_none()) {
                    return Ok(ending);
                }
                continue;
            }
            if self.guard.threads.insert(thread) && thread == first {
                let children =
                    Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
                let stops = Options::PTRACE_O_TRACESECCOMP
                    | Options::PTRACE_O_TRACEEXEC
                    | Options::PTRACE_O_TRACESYSGOOD;
                ptrace::setoptions(thread, children | stops | Options::PTRACE_O_EXITKILL)?;
            }
            let (event, signal) = (status.as_raw() >> 16, status.stopping_signal().unwrap_or(0));
            let resumed = match (event, Signal::try_from(signal)) {
                (libc::PTRACE_EVENT_SECCOMP, _) => self.begin_call(thread),
                (0, _) if signal == CALL_ENDED => self.end_call(thread),
                (0, Err(_)) => return Ok(Ending::Unsupported),
                // Each new thread starts with a SIGSTOP.
                (0, Ok(signal)) => {
                    ptrace::cont(thread, Some(signal).filter(|&signal| signal != Signal::SIGSTOP))
                }
                _ => self.note_birth(thread, event),
            };
            // A thread may be killed at any moment, and then its end is the next event.
            match resumed {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The thread has become another program, or has made a child that it may signal before that first runs.
    fn note_birth(&mut self, thread: Pid, event: i32) -> nix::Result<()> {
        if event == libc::PTRACE_EVENT_EXEC {
            self.redirected.remove(&thread);
        } else {
            self.guard.threads.insert(Pid::from_raw(ptrace::getevent(thread)? as i32));
        }
        ptrace::cont(thread, None)
    }

    fn begin_call(&mut self, thread: Pid) -> nix::Result<()> {
        let original = ptrace::getregs(thread)?;
        let answer = match self.guard.decide(thread, original) {
            Ok(Decision::Make) => return ptrace::cont(thread, None),
            Ok(Decision::Redirect { registers, hides }) => {
                ptrace::setregs(thread, *registers)?;
                self.redirected.insert(thread, Redirected { original, hides });
                return ptrace::syscall(thread, None);
            }
            Ok(Decision::Pretend) => 0,
            Err(error) => -i64::from(error.raw_os_error().unwrap_or(libc::EIO)),
        };
        // The kernel skips a call with the number -1.
        ptrace::setregs(thread, Registers { orig_rax: u64::MAX, rax: answer.cast_unsigned(), ..original })?;
        ptrace::cont(thread, None)
    }

    fn end_call(&mut self, thread: Pid) -> nix::Result<()> {
        if let Some(Redirected { original, hides }) = self.redirected.remove(&thread) {
            let rax = ptrace::getregs(thread)?.rax;
            hides.into_iter().filter(|_| rax == 0).for_each(|path| self.guard.shadow.hide(path));
            ptrace::setregs(thread, Registers { rax, ..original })?;
        }
        ptrace::cont(thread, None)
    }

    /// Also the processes that start meanwhile. Only a traced one is sure to be the job's own still.
    fn end_all(&mut self) {
        for &thread in self.guard.threads.iter().filter(|&&thread| is_traced(thread)) {
            signal::kill(thread, Signal::SIGKILL).ok();
        }
        while let Ok((thread, status)) = next_event() {
            if status.stopped() {
                signal::kill(thread, Signal::SIGKILL).ok();
            }
        }
    }
}

fn is_traced(thread: Pid) -> bool {
    let status = procfs::process::Process::new(thread.as_raw()).and_then(|process| process.status());
    status.is_ok_and(|status| status.tracerpid.cast_unsigned() == std::process::id())
}
