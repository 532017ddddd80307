//! Closes what the store writes to other accounts.

use std::fs;
use std::io;
use std::path::Path;

use super::{Result, StoreError};

/// Creates the folder if need be, and closes all that vramscope wrote in it to other accounts.
///
/// GPU machines are shared, and a snapshot names its owner's code. The folder itself is closed too, unless it
/// also serves something else, as a home folder or `/tmp` does.
pub fn make_private(folder: &Path, is_own_name: fn(&str) -> bool) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut is_only_ours = true;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().to_str().is_some_and(is_own_name) {
            is_only_ours &= entry.file_name() == "lost+found";
        } else if !entry.path().is_dir()
            && let Err(error) = close(&entry.path())
            && error.kind() != io::ErrorKind::NotFound
        {
            let path = entry.path();
            return Err(StoreError::UnsafeFolder(format!(
                "Other accounts can read {}, and that cannot be changed: {error}. Make it this account's.",
                path.display()
            )));
        }
    }
    if is_only_ours {
        // A volume's top folder is often root's. The files in it are closed either way.
        close(folder).ok();
    }
    Ok(())
}

#[cfg(unix)]
fn close(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    const OTHERS: u32 = 0o077;
    const STICKY: u32 = 0o1000;
    let mode = path.metadata()?.permissions().mode();
    if mode & OTHERS == 0 || mode & STICKY != 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & !OTHERS))
}

#[cfg(not(unix))]
fn close(_: &Path) -> io::Result<()> {
    Ok(())
}

/// From here on, all that this process writes is private. SQLite and object_store take no mode for their files.
pub fn write_privately() {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
}
