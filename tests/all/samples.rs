//! Makes files in each wrapper, and reads them through the library.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use vramscope::{Analysis, ImportError, Limits, Report, Rules};

/// The files in a folder whose names have this ending.
pub fn files(folder: impl AsRef<Path>, ending: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    paths.filter(|path| path.is_file() && path.to_string_lossy().ends_with(ending)).collect()
}

/// A file under `fixtures/formats`.
pub fn sample(path: &str) -> Vec<u8> {
    std::fs::read(Path::new("fixtures/formats").join(path)).unwrap()
}

pub fn clean() -> Vec<u8> {
    sample("same/protocol-4.pickle")
}

/// The clean snapshot, to edit.
pub fn editable() -> Value {
    serde_json::from_slice(&sample("same/snapshot.json")).unwrap()
}

pub fn pickled(value: &Value) -> Vec<u8> {
    serde_pickle::to_vec(value, serde_pickle::SerOptions::new()).unwrap()
}

pub fn try_report(file: &[u8]) -> Result<Value, ImportError> {
    let analysis = Analysis::read(file, &Limits::default(), &Rules::default())?;
    Ok(serde_json::to_value(Report::new(&analysis)).unwrap())
}

#[track_caller]
pub fn report(file: &[u8]) -> Value {
    try_report(file).unwrap()
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(content: &[u8]) -> Vec<u8> {
    zstd::encode_all(content, 1).unwrap()
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        writer.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// A pickle in which a block of `1 + variant` bytes comes and goes. Its last three bytes close the trace and the file.
pub fn long_trace(events: usize, variant: u8) -> Vec<u8> {
    let words = ["action", "alloc", "addr", "size", "free_completed"].into_iter().zip(1..);
    let memo = words
        .flat_map(|(word, slot)| [&[0x8c, word.len() as u8], word.as_bytes(), &[b'q', slot, b'0']].concat());
    let event =
        |action: u8| [b"}(h\x01h", &[action][..], b"h\x03K\x01h\x04K", &[1 + variant], b"ua"].concat();
    let trace = [event(2), event(5)].concat().repeat(events / 2);
    [b"\x80\x04", &Vec::from_iter(memo)[..], b"}\x8c\x0ddevice_traces]]", &trace, b"as."].concat()
}
