//! An upload on its way in: hashed, compressed and kept in a file without a name.
//!
//! The system removes such a file with its last handle, so no kill can leave one behind.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

/// The fastest level keeps up with the parser, and snapshots are repetitive enough for it.
const COMPRESSION_LEVEL: i32 = 1;

pub struct SpoolWriter {
    encoder: zstd::Encoder<'static, File>,
    hasher: blake3::Hasher,
}

impl SpoolWriter {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(tempfile::tempfile_in(folder)?, COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self { encoder, hasher: blake3::Hasher::new() })
    }

    pub fn finish(self) -> io::Result<Spool> {
        let file = self.encoder.finish()?;
        Ok(Spool {
            hash: self.hasher.finalize().to_string(),
            size_bytes: self.hasher.count(),
            stored_bytes: file.metadata()?.len(),
            file,
        })
    }
}

impl Write for SpoolWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.encoder.write_all(bytes)?;
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
    }
}

pub struct Spool {
    /// Of the bytes as they were sent.
    pub hash: String,
    pub size_bytes: u64,
    pub stored_bytes: u64,
    file: File,
}

impl Spool {
    /// The compressed bytes. Handles share their position, so read through one at a time.
    pub fn packed(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        Ok(file)
    }

    /// The bytes as they were sent.
    pub fn unpacked(&self) -> io::Result<impl Read + Send + use<>> {
        zstd::Decoder::new(self.packed()?)
    }
}
