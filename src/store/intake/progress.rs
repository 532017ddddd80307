//! Counting the bytes that have been analysed, for the progress bar of whoever sent them.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

/// How far the analysis of one request has come.
#[derive(Debug, Default)]
pub struct Progress {
    pub analysed_bytes: AtomicU64,
}

/// Reports how much of a file has been read.
pub struct Counted<'a, R> {
    reader: R,
    progress: &'a Progress,
}

impl<'a, R> Counted<'a, R> {
    pub fn new(reader: R, progress: &'a Progress) -> Self {
        progress.analysed_bytes.store(0, Ordering::Relaxed);
        Self { reader, progress }
    }
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.progress.analysed_bytes.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
