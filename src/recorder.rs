//! The Python package that records a job. It is built in, so any Python can use it without installing it.

use std::borrow::Cow;
use std::fs;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rust_embed::{Embed, EmbeddedFile};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// pip reads the version from the name.
pub const WHEEL_ROUTE: &str = concat!("/vramscope-", env!("CARGO_PKG_VERSION"), "-py3-none-any.whl");
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Embed)]
#[folder = "python"]
struct Package;

fn files() -> impl Iterator<Item = (Cow<'static, str>, EmbeddedFile)> {
    let sources = Package::iter().filter(|name| !name.contains("__pycache__"));
    sources.filter_map(|name| Package::get(&name).map(|file| (name, file)))
}

/// Writes the package and the other files into a folder of the cache that is named for their content, and gives
/// that folder. The ranks of a job may all do so at once.
pub fn unpack(cache: &Path, others: &[(&'static str, &'static [u8])]) -> io::Result<PathBuf> {
    let others = others.iter().map(|&(name, data)| (name.into(), data.into()));
    let files: Vec<(Cow<str>, Cow<[u8]>)> =
        files().map(|(name, file)| (name, file.data)).chain(others).collect();
    let mut hasher = blake3::Hasher::new();
    for (name, data) in &files {
        hasher.update(name.as_bytes()).update(data);
    }
    let folder = cache.join(format!("recorder-{:.16}", hasher.finalize().to_hex()));
    if !folder.is_dir() {
        fs::create_dir_all(cache)?;
        let draft = tempfile::tempdir_in(cache)?;
        for (name, data) in files {
            let path = draft.path().join(&*name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, data)?;
        }
        fs::rename(draft.path(), &folder)
            .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(folder)
}

/// The package without the binary, for any platform.
pub fn wheel() -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, data: &[u8]| {
        zip.start_file(name, SimpleFileOptions::default())?;
        zip.write_all(data)
    };
    let mut record = String::new();
    for (name, file) in files() {
        add(&name, &file.data)?;
        let hash = BASE64_URL_SAFE_NO_PAD.encode(file.metadata.sha256_hash());
        record += &format!("{name},sha256={hash},{}\n", file.data.len());
    }
    let info = format!("vramscope-{VERSION}.dist-info");
    let metadata =
        format!("Metadata-Version: 2.1\nName: vramscope\nVersion: {VERSION}\nRequires-Python: >=3.9\n");
    let layout =
        "Wheel-Version: 1.0\nGenerator: vramscope\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned();
    record += &format!("{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n");
    for (name, text) in [("METADATA", metadata), ("WHEEL", layout), ("RECORD", record)] {
        add(&format!("{info}/{name}"), text.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}
