//! Chooses how SQLite keeps its transactions, by the file system that the catalogue is on.
//!
//! Home folders on a cluster are mounted on every login node, so two machines may open one catalogue.

use std::path::Path;

use super::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Journal {
    /// Readers never wait for a writer. It needs shared memory, so it is safe only within one machine.
    WriteAhead,
    /// It needs only the file system's locks.
    Rollback,
}

#[cfg(target_os = "linux")]
pub use mounts::journal_for;

#[cfg(not(target_os = "linux"))]
pub fn journal_for(_: &Path) -> Result<Journal> {
    Ok(Journal::Rollback)
}

#[cfg(target_os = "linux")]
mod mounts {
    use procfs::process::{MountInfo, Process};

    use super::{Journal, Path, Result};
    use crate::store::StoreError;

    /// Any other file system may be mounted on a second machine.
    const LOCAL: [&str; 10] =
        ["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"];
    /// Their locks never leave the machine.
    const WITHOUT_LOCKS: [&str; 4] = ["fuse.sshfs", "fuse.rclone", "fuse.s3fs", "fuse.gcsfuse"];
    /// The options that do the same to NFS, Lustre and SMB.
    const OPTIONS_WITHOUT_LOCKS: [&str; 6] =
        ["nolock", "local_lock=all", "local_lock=posix", "localflock", "noflock", "nobrl"];

    pub fn journal_for(folder: &Path) -> Result<Journal> {
        let mounts = Process::myself().and_then(|process| process.mountinfo());
        journal(&folder.canonicalize()?, &mounts.map(|mounts| mounts.0).unwrap_or_default())
    }

    fn journal(folder: &Path, mounts: &[MountInfo]) -> Result<Journal> {
        let above = mounts.iter().filter(|mount| folder.starts_with(unescaped(&mount.mount_point)));
        let Some(mount) = above.max_by_key(|mount| mount.mount_point.as_os_str().len()) else {
            return Ok(Journal::Rollback);
        };
        let mut options = mount.super_options.iter().map(|(name, value)| match value {
            Some(value) => format!("{name}={value}"),
            None => name.clone(),
        });
        let option = options.find(|option| OPTIONS_WITHOUT_LOCKS.contains(&&**option));
        if option.is_some() || WITHOUT_LOCKS.contains(&&*mount.fs_type) {
            let kind =
                [Some(mount.fs_type.clone()), option].into_iter().flatten().collect::<Vec<_>>().join(", ");
            return Err(StoreError::UnsafeFolder(format!(
                "It is on a network file system without locks between machines ({kind}), where two servers would \
                 corrupt the catalogue. Give --data-dir a folder on a local disk, or use --database-url."
            )));
        }
        Ok(if LOCAL.contains(&&*mount.fs_type) { Journal::WriteAhead } else { Journal::Rollback })
    }

    fn unescaped(mount_point: &Path) -> String {
        mount_point.to_string_lossy().replace(r"\040", " ")
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn only_a_local_disk_gets_the_write_ahead_log() {
            let mounts = [
                "1 0 8:1 / / rw - ext4 /dev/sda1 rw",
                "2 1 0:40 / /home rw - nfs4 filer:/home rw,vers=4.2,local_lock=none",
                "3 2 8:2 / /home/ada/fast\\040disk rw - xfs /dev/sdb rw",
                "4 1 0:41 / /old rw - nfs filer:/old rw,vers=3,nolock",
                "5 1 0:42 / /scratch rw - lustre mgs:/fs rw,localflock",
            ];
            let mounts = mounts.map(|line| MountInfo::from_line(line).unwrap());
            let journal = |folder| journal(Path::new(folder), &mounts);
            assert_eq!(journal("/homework").unwrap(), Journal::WriteAhead);
            assert_eq!(journal("/home/ada/.local").unwrap(), Journal::Rollback);
            assert_eq!(journal("/home/ada/fast disk/data").unwrap(), Journal::WriteAhead);
            assert!(journal("/old/data").unwrap_err().to_string().contains("(nfs, nolock)"));
            assert!(journal("/scratch/data").unwrap_err().to_string().contains("(lustre, localflock)"));
        }
    }
}
