//! Lets a pipe be read a second time, since only a first reading shows that it holds several snapshots.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use crate::import::opcode::PROTO;

/// Copies what is read to a temporary file.
pub struct Pipe {
    source: BufReader<Box<dyn Read + Send>>,
    /// A missing or full temporary folder matters only if the copy is needed.
    copy: io::Result<File>,
}

impl Pipe {
    pub fn new(source: Box<dyn Read + Send>) -> io::Result<Self> {
        let mut source = BufReader::new(source);
        // A bare pickle is one snapshot, and may be gigabytes.
        let is_pickle = source.fill_buf()?.starts_with(&[PROTO]);
        let copy = if is_pickle { Err(io::ErrorKind::NotSeekable.into()) } else { tempfile::tempfile() };
        Ok(Self { source, copy })
    }

    pub fn rewound(self) -> io::Result<Box<dyn Read + Send>> {
        let mut copy = self.copy?;
        copy.rewind()?;
        Ok(Box::new(copy.chain(self.source)))
    }
}

impl Read for Pipe {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(out)?;
        if let Ok(copy) = &mut self.copy
            && let Err(error) = copy.write_all(&out[..count])
        {
            self.copy = Err(error);
        }
        Ok(count)
    }
}
