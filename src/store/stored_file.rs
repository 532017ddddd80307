//! A stored file on its way out: unpacked, and checked against the hash that names it.

use std::io::{self, BufRead, Read};

use super::{Result, StoreError};
use crate::interrupt::checkpoint;

pub struct StoredFile {
    unpacked: Box<dyn Read + Send>,
    hash: String,
    hasher: blake3::Hasher,
    /// Kept, since a parser would take any failure for a bad snapshot.
    failure: Option<StoreError>,
}

impl StoredFile {
    pub(super) fn new(packed: impl BufRead + Send + 'static, hash: &str) -> io::Result<Self> {
        Ok(Self {
            unpacked: Box::new(zstd::Decoder::with_buffer(packed)?),
            hash: hash.to_owned(),
            hasher: blake3::Hasher::new(),
            failure: None,
        })
    }

    /// Reads on to the end, and tells whether all that was read is what was uploaded.
    pub fn verify(mut self) -> Result<()> {
        if self.failure.is_none() {
            io::copy(&mut self, &mut io::sink()).ok();
        }
        match self.failure {
            Some(failure) => Err(failure),
            None if self.hasher.finalize().to_string() == self.hash => Ok(()),
            None => Err(StoreError::Damaged),
        }
    }
}

impl Read for StoredFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        checkpoint();
        let count = self.unpacked.read(buffer).inspect_err(|error| {
            let is_storage = error.get_ref().is_some_and(|cause| cause.is::<object_store::Error>());
            self.failure =
                Some(if is_storage { StoreError::Storage(error.to_string()) } else { StoreError::Damaged });
        })?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
