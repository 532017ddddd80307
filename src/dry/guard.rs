//! Decides what becomes of one system call: it is made as it is, made on other paths, or answered in the kernel's place.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use indexmap::IndexSet;
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct as Registers};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::calls::{self, Call, Intent, PathArgument};
use super::network;
use super::shadow::{Shadow, Verdict};

const PAGE_BYTES: usize = 4096;
/// A function may use this much below its stack pointer.
const RED_ZONE_BYTES: u64 = 128;

pub enum Decision {
    Make,
    /// With these registers. If it then succeeds, the real files at `hides` are gone from the job's view.
    Redirect {
        registers: Box<Registers>,
        hides: Vec<PathBuf>,
    },
    /// It succeeds without being made.
    Pretend,
}

pub struct Guard {
    pub shadow: Shadow,
    /// Those of all the job's processes.
    pub threads: HashSet<Pid>,
    /// The servers that the job was kept from.
    pub refused: IndexSet<String>,
}

impl Guard {
    /// An error is the call's.
    pub fn decide(&mut self, thread: Pid, mut registers: Registers) -> io::Result<Decision> {
        let values = arguments(&mut registers).map(|register| *register);
        match calls::describe(registers.orig_rax.cast_signed(), values) {
            Some(Call::Paths(paths)) => self.redirect(thread, &paths, registers),
            Some(Call::TouchOpen) => self.touch_open(thread, values[0] as i32),
            // A launch script's `pkill python` must not end a real job. A negative number is a group of processes.
            Some(Call::Signal) => {
                let is_own = self.threads.contains(&Pid::from_raw((values[0] as i32).wrapping_abs()));
                let only_asks = registers.orig_rax == libc::SYS_kill.cast_unsigned() && values[1] == 0;
                Ok(if is_own || only_asks { Decision::Make } else { Decision::Pretend })
            }
            Some(Call::Send(position)) => self.send(thread, values[position], values[position + 1]),
            Some(Call::SendMessage) => {
                let head = read(thread, values[1], 2 * size_of::<u64>())?;
                let &[address, length] = head.as_chunks().0 else { return Err(Errno::EFAULT.into()) };
                self.send(thread, u64::from_ne_bytes(address), u64::from_ne_bytes(length))
            }
            Some(Call::Bind) => {
                let address = read_address(thread, values[1], values[2])?;
                let is_outside =
                    |file| !real_socket(thread, file).is_some_and(|file| self.shadow.is_scratch(&file));
                match network::socket_file(&address) {
                    Some(file) if is_outside(file) => self.refuse(file.display(), Errno::EACCES),
                    _ => Ok(Decision::Make),
                }
            }
            Some(Call::Refused) | None => Err(Errno::ENOSYS.into()),
        }
    }

    fn touch_open(&self, thread: Pid, descriptor: i32) -> io::Result<Decision> {
        let file = fs::read_link(folder_of(thread, descriptor)).map_err(|_| Errno::EBADF)?;
        Ok(if self.shadow.is_scratch(&file) { Decision::Make } else { Decision::Pretend })
    }

    fn send(&mut self, thread: Pid, pointer: u64, length: u64) -> io::Result<Decision> {
        let address = if pointer == 0 { Vec::new() } else { read_address(thread, pointer, length)? };
        let threads = self.threads.iter().map(|thread| thread.as_raw());
        if let Some(server) =
            network::internet_address(&address).filter(|&server| !network::is_allowed(server, threads))
        {
            return if network::is_vacant(server) {
                Err(Errno::ECONNREFUSED.into())
            } else {
                self.refuse(server, Errno::ECONNREFUSED)
            };
        }
        match network::socket_file(&address).and_then(|file| real_socket(thread, file)) {
            Some(file)
                if file.exists() && !self.shadow.is_scratch(&file) && !network::is_name_service(&file) =>
            {
                self.refuse(file.display(), Errno::ECONNREFUSED)
            }
            _ => Ok(Decision::Make),
        }
    }

    fn refuse(&mut self, server: impl ToString, error: Errno) -> io::Result<Decision> {
        self.refused.insert(server.to_string());
        Err(error.into())
    }

    /// The new paths are written below the thread's stack.
    fn redirect(&mut self, thread: Pid, paths: &[PathArgument], original: Registers) -> io::Result<Decision> {
        let (mut registers, mut hides) = (original, Vec::new());
        let (values, mut free_stack) =
            (arguments(&mut registers).map(|register| *register), original.rsp - RED_ZONE_BYTES);
        for &PathArgument { folder, path: position, intent, follows } in paths {
            let descriptor = folder.map_or(libc::AT_FDCWD, |position| values[position] as i32);
            let mut text = if values[position] == 0 {
                Vec::new()
            } else {
                read(thread, values[position], libc::PATH_MAX as usize)?
            };
            text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
            match (text.is_empty(), intent) {
                (false, _) => {}
                (true, Intent::Touch) => return self.touch_open(thread, descriptor),
                (true, Intent::Link) => return Err(Errno::EXDEV.into()),
                (true, _) => continue,
            }
            let (path, names_folder) =
                (folder_of(thread, descriptor).join(OsStr::from_bytes(&text)), text.ends_with(b"/"));
            // In `link/.` the link is not the last part.
            let ends_in_dot = text.split(|&byte| byte == b'/').rfind(|part| !part.is_empty()) == Some(b".");
            let follows =
                follows || ends_in_dot || (names_folder && matches!(intent, Intent::Look | Intent::Open));
            match self.shadow.decide(thread.as_raw(), &path, intent, follows)? {
                Verdict::Unchanged => {}
                Verdict::Pretend => return Ok(Decision::Pretend),
                Verdict::Redirect { to, hides: hidden } => {
                    let text =
                        [to.as_os_str().as_bytes(), if names_folder { b"/\0" } else { b"\0" }].concat();
                    free_stack -= text.len() as u64;
                    let place = RemoteIoVec { base: free_stack as usize, len: text.len() };
                    if process_vm_writev(thread, &[IoSlice::new(&text)], &[place])? < text.len() {
                        return Err(Errno::EFAULT.into());
                    }
                    *arguments(&mut registers)[position] = free_stack;
                    hides.extend(hidden);
                }
            }
        }
        Ok(if registers == original {
            Decision::Make
        } else {
            Decision::Redirect { registers: registers.into(), hides }
        })
    }
}

/// The link to a thread's open file, or to its current folder.
fn folder_of(thread: Pid, descriptor: i32) -> PathBuf {
    if descriptor == libc::AT_FDCWD {
        format!("/proc/{thread}/cwd")
    } else {
        format!("/proc/{thread}/fd/{descriptor}")
    }
    .into()
}

/// Where the kernel will look for it.
fn real_socket(thread: Pid, file: &Path) -> Option<PathBuf> {
    let path = folder_of(thread, libc::AT_FDCWD).join(file);
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

fn read_address(thread: Pid, pointer: u64, length: u64) -> nix::Result<Vec<u8>> {
    read(thread, pointer, (length as u32 as usize).min(network::ADDRESS_BYTES))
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
