//! Readers: one reused buffer with as much look-ahead as a parser asks for, and guards around a stream.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::ops::Deref;

use super::{ImportError, Limits};
use crate::interrupt::checkpoint;

/// Small enough to stay in the processor's cache between the read and the parse.
const BUFFER_BYTES: usize = 128 << 10;

/// Marks the errors of the caller's reader, to tell them from a decoder's further on.
pub struct Tagged<R>(pub R);

impl<R: Read> Read for Tagged<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(out) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // An archive's member comes from our own readers, whose errors say what they mean.
                Err(error) if error.get_ref().is_some_and(|inner| inner.is::<ImportError>()) => {
                    return Err(error);
                }
                result => return result.map_err(|error| ImportError::Io(error).into()),
            }
        }
    }
}

/// Fails once more bytes have passed than `bytes_left` allows. Others may share that count, or renew it.
pub struct Metered<R, C, F> {
    pub source: R,
    pub bytes_left: C,
    pub refusal: F,
}

impl<R: Read, C: Deref<Target = Cell<u64>>, F: Fn() -> ImportError> Read for Metered<R, C, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(out)?;
        self.bytes_left.set(self.bytes_left.get().checked_sub(count as u64).ok_or_else(&self.refusal)?);
        Ok(count)
    }
}

/// Holds a stream to the limit on size.
pub fn capped(source: impl Read, limits: &Limits) -> impl Read {
    let limit = limits.max_unpacked_bytes;
    Metered { source, bytes_left: Box::new(Cell::new(limit)), refusal: move || ImportError::TooLarge(limit) }
}

pub struct Input<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// The unread part of the buffer.
    start: usize,
    end: usize,
    received_bytes: u64,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        Self { source, buffer: vec![0; BUFFER_BYTES], start: 0, end: 0, received_bytes: 0 }
    }

    /// How many bytes have been consumed.
    pub fn position(&self) -> u64 {
        self.received_bytes - (self.end - self.start) as u64
    }

    /// Everything unread in the buffer: at least `wanted` bytes, unless the stream ends first.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        if self.end - self.start < wanted {
            self.refill(wanted)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// The next `count` bytes, or fewer if the stream ends first. They stay unread.
    #[inline]
    pub fn head(&mut self, count: usize) -> io::Result<&[u8]> {
        let bytes = self.peek(count)?;
        Ok(&bytes[..bytes.len().min(count)])
    }

    #[inline]
    pub fn take_bytes(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.peek(count)?.len() < count {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.start += count;
        Ok(&self.buffer[self.start - count..self.start])
    }

    #[inline]
    pub fn take_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take_bytes(N)?);
        Ok(array)
    }

    /// Takes back the last `count` bytes of the latest `read`, if that succeeded.
    pub fn unread(&mut self, count: usize) {
        self.start = self.start.saturating_sub(count);
    }

    pub fn skip(&mut self, mut count: u64) -> io::Result<()> {
        while count > 0 {
            count -= self.take_bytes(count.min(BUFFER_BYTES as u64) as usize)?.len() as u64;
        }
        Ok(())
    }

    /// Consumes up to the end of the next `needle`, and says whether there was one within about `reach` bytes.
    pub fn skip_past(&mut self, needle: &[u8], reach: u64) -> io::Result<bool> {
        let end = self.position() + reach;
        while self.position() < end {
            let bytes = self.peek(needle.len())?;
            if bytes.len() < needle.len() {
                return Ok(false);
            }
            if let Some(offset) = memchr::memmem::find(bytes, needle) {
                self.consume(offset + needle.len());
                return Ok(true);
            }
            // The last bytes may be the start of a needle.
            let searched = bytes.len() + 1 - needle.len();
            self.consume(searched);
        }
        Ok(false)
    }

    /// The buffer grows only when it is full, so a length field reserves nothing that the file does not back.
    #[cold]
    fn refill(&mut self, wanted: usize) -> io::Result<()> {
        checkpoint();
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < wanted {
            if self.end == self.buffer.len() {
                self.buffer.resize(2 * self.end, 0);
            }
            let count = self.source.read(&mut self.buffer[self.end..])?;
            self.end += count;
            self.received_bytes += count as u64;
            if count == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl Read for Input<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.start += count;
    }
}
