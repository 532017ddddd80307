//! The files in a zip or tar. Nothing is written under their names.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Write};
use std::ops::ControlFlow;

use zip::CompressionMethod;
use zip::result::ZipError;

use super::ImportError;
use super::input::{Input, Metered};

/// The tar crate keeps a long name or an extended header in memory, whatever its size.
const MAX_TAR_HEADER_BYTES: u64 = 16 << 20;
const OTHER_METHOD: &str = "a zip compressed with something other than Deflate";

/// Takes a file's path and content.
pub type Visit<'a> = dyn FnMut(&str, &mut dyn Read) -> ControlFlow<()> + 'a;

pub fn visit_tar(
    input: &mut Input,
    count_entry: impl Fn() -> Result<(), ImportError>,
    visit: &mut Visit,
) -> Result<(), ImportError> {
    let bytes_left = Cell::new(MAX_TAR_HEADER_BYTES);
    let refusal = || ImportError::Damaged("a header of its tar archive never ends".into());
    let mut archive =
        tar::Archive::new(Metered { source: Unending(input), bytes_left: &bytes_left, refusal });
    for entry in archive.entries()? {
        count_entry()?;
        let mut entry = entry?;
        bytes_left.set(entry.size().saturating_add(MAX_TAR_HEADER_BYTES));
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.header().entry_type().is_file()
            && !is_hidden(&path)
            && visit(&path, &mut Content(&mut entry)).is_break()
        {
            break;
        }
    }
    Ok(())
}

/// A zip's directory stands at its end, so it goes to a temporary file first.
pub fn visit_zip(
    input: &mut Input,
    count_entry: impl Fn() -> Result<(), ImportError>,
    visit: &mut Visit,
) -> Result<(), ImportError> {
    let mut file = tempfile::tempfile().map_err(ImportError::Io)?;
    while let bytes @ [_, ..] = input.fill_buf()? {
        let count = bytes.len();
        file.write_all(bytes).map_err(ImportError::Io)?;
        input.consume(count);
    }
    // It began as a zip, so the likely reason for a missing directory is a missing end.
    let mut archive = zip::ZipArchive::new(io::BufReader::new(file)).map_err(|error| match error {
        ZipError::InvalidArchive(_) => ImportError::Truncated,
        error => zip_error(error),
    })?;
    // The directory of the last zip would hide those before it.
    if archive.offset() > 0 {
        return Err(ImportError::Unsupported("several zips, joined end to end"));
    }
    for index in 0..archive.len() {
        count_entry()?;
        let mut entry = archive.by_index(index).map_err(zip_error)?;
        if !matches!(entry.compression(), CompressionMethod::Stored | CompressionMethod::Deflated) {
            return Err(ImportError::Unsupported(OTHER_METHOD));
        }
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if entry.is_file() && !is_hidden(&path) && visit(&path, &mut Content(&mut entry)).is_break() {
            break;
        }
    }
    Ok(())
}

fn zip_error(error: ZipError) -> ImportError {
    match error {
        ZipError::Io(error) => error.into(),
        ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => {
            ImportError::Unsupported("a zip with a password")
        }
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            ImportError::Unsupported(OTHER_METHOD)
        }
        error => io::Error::from(error).into(),
    }
}

/// macOS adds a `._` file for each one that it packs, and Jupyter keeps copies in `.ipynb_checkpoints`.
fn is_hidden(path: &str) -> bool {
    let mut parts = path.rsplit(['/', '\\']);
    parts.next().is_some_and(|name| name.starts_with('.'))
        || parts.any(|folder| matches!(folder, "__MACOSX" | ".ipynb_checkpoints" | ".git"))
}

/// Says what a decoder's error means, before a caller takes it for a failure of its own reader.
struct Content<R>(R);

impl<R: Read> Read for Content<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| ImportError::from(error).into())
    }
}

/// A tar closes with a block of zeros, at which its reader stops. So to reach the end is to be cut off.
struct Unending<'a, 'b>(&'a mut Input<'b>);

impl Read for Unending<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.0.read(out)? {
            0 if !out.is_empty() => Err(ImportError::Truncated.into()),
            count => Ok(count),
        }
    }
}
