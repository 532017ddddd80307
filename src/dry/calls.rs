//! The system calls of x86-64 Linux that a dry run looks at, and what each does to the paths that it names.

use nix::libc::*;

/// Calls from this number on are newer than this table. Programs fall back on older ones.
const FIRST_UNKNOWN: i64 = 452;
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, which work on a file that is open for reading.
const SETTERS_OF_FLAGS: [u32; 2] = [0x4008_6602, 0x401c_5820];
pub const NUMBERS: std::ops::Range<i64> = 0..512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Look,
    /// To make it the current folder.
    Enter,
    /// To read it, or to list it.
    Open,
    Write {
        keeps_content: bool,
    },
    Create,
    /// To give it a second name.
    Link,
    Remove,
    Move,
    /// To change its mode, owner, times or attributes.
    Touch,
}

/// One path among a call's arguments, by their positions.
#[derive(Clone, Copy, Debug)]
pub struct PathArgument {
    /// The descriptor of the folder that it is relative to. With an empty path, the call is about that descriptor.
    pub folder: Option<usize>,
    pub path: usize,
    pub intent: Intent,
    /// Whether a symbolic link at its end is followed.
    pub follows: bool,
}

#[derive(Debug)]
pub enum Call {
    Paths(Vec<PathArgument>),
    /// It changes the mode or the like of the open file in its first argument.
    TouchOpen,
    /// It signals the process in its first argument.
    Signal,
    /// With the position of its address.
    Send(usize),
    /// Its address is in the message that the second argument points to.
    SendMessage,
    Bind,
    /// It could reach files past this table.
    Refused,
}

/// None for a call that a job may make unseen.
#[expect(non_upper_case_globals, reason = "they are the kernel's names")]
pub fn describe(number: i64, arguments: [u64; 6]) -> Option<Call> {
    use Intent::*;
    let plain = |path, intent, follows| PathArgument { folder: None, path, intent, follows };
    let at = |folder: usize, intent, follows| PathArgument {
        folder: Some(folder),
        path: folder + 1,
        intent,
        follows,
    };
    let has = |position: usize, flags: i32| arguments[position] as i32 & flags != 0;
    let follows = |position| !has(position, AT_SYMLINK_NOFOLLOW);
    let open = |flags| match has(flags, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) {
        true if has(flags, O_CREAT) && has(flags, O_EXCL) => (Create, false),
        true => (Write { keeps_content: !has(flags, O_TRUNC) }, !has(flags, O_NOFOLLOW)),
        false => (Open, !has(flags, O_NOFOLLOW)),
    };
    Some(Call::Paths(match number {
        SYS_open => vec![plain(0, open(1).0, open(1).1)],
        SYS_openat => vec![at(0, open(2).0, open(2).1)],
        SYS_creat => vec![plain(0, Write { keeps_content: false }, true)],
        SYS_truncate => vec![plain(0, Write { keeps_content: arguments[1] > 0 }, true)],
        SYS_stat | SYS_statfs | SYS_access | SYS_execve | SYS_getxattr | SYS_listxattr => {
            vec![plain(0, Look, true)]
        }
        SYS_chdir => vec![plain(0, Enter, true)],
        SYS_lstat | SYS_readlink | SYS_lgetxattr | SYS_llistxattr => vec![plain(0, Look, false)],
        SYS_newfstatat | SYS_faccessat2 => vec![at(0, Look, follows(3))],
        SYS_statx => vec![at(0, Look, follows(2))],
        SYS_faccessat | SYS_execveat => vec![at(0, Look, true)],
        SYS_readlinkat => vec![at(0, Look, false)],
        SYS_mkdir | SYS_mknod => vec![plain(0, Create, false)],
        SYS_mkdirat | SYS_mknodat => vec![at(0, Create, false)],
        SYS_symlink => vec![plain(1, Create, false)],
        SYS_symlinkat => vec![at(1, Create, false)],
        SYS_link => vec![plain(0, Link, false), plain(1, Create, false)],
        SYS_linkat => vec![at(0, Link, has(4, AT_SYMLINK_FOLLOW)), at(2, Create, false)],
        SYS_unlink | SYS_rmdir => vec![plain(0, Remove, false)],
        SYS_unlinkat => vec![at(0, Remove, false)],
        SYS_rename => vec![plain(0, Move, false), plain(1, Move, false)],
        SYS_renameat | SYS_renameat2 => vec![at(0, Move, false), at(2, Move, false)],
        SYS_chmod | SYS_chown | SYS_utime | SYS_utimes | SYS_setxattr | SYS_removexattr => {
            vec![plain(0, Touch, true)]
        }
        SYS_lchown | SYS_lsetxattr | SYS_lremovexattr => vec![plain(0, Touch, false)],
        SYS_fchmodat | SYS_futimesat => vec![at(0, Touch, true)],
        SYS_utimensat => vec![at(0, Touch, follows(3))],
        SYS_fchownat => vec![at(0, Touch, follows(4))],
        SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => return Some(Call::TouchOpen),
        SYS_ioctl if SETTERS_OF_FLAGS.contains(&(arguments[1] as u32)) => return Some(Call::TouchOpen),
        SYS_ioctl => Vec::new(),
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
            return Some(Call::Signal);
        }
        SYS_connect => return Some(Call::Send(1)),
        SYS_sendto => return Some(Call::Send(4)),
        SYS_sendmsg | SYS_sendmmsg => return Some(Call::SendMessage),
        SYS_bind => return Some(Call::Bind),
        SYS_pidfd_send_signal
        | SYS_openat2
        | SYS_open_by_handle_at
        | SYS_io_uring_setup
        | SYS_mount
        | SYS_umount2
        | SYS_chroot
        | SYS_pivot_root
        | FIRST_UNKNOWN.. => return Some(Call::Refused),
        _ => return None,
    }))
}
