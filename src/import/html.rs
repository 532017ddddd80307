//! The pages of `_memory_viz`, which carry a pickle as `{"name": "snapshot.pickle", "base64": "..."}`.

use std::io::{self, BufRead, Read};

use base64::engine::general_purpose::STANDARD;
use base64::read::DecoderReader;

use super::ImportError;
use super::input::Input;
use super::sniff::HEAD_BYTES;
use crate::model::Snapshot;

const KEY: &[u8] = b"\"base64\":";
/// PyTorch's own page has a few hundred bytes around the data.
const MAX_MARKUP_BYTES: u64 = 16 << 20;

pub fn read(
    input: &mut Input,
    read_embedded: impl FnOnce(&mut dyn Read) -> Result<Snapshot, ImportError>,
) -> Result<Snapshot, ImportError> {
    let is_picture = memchr::memmem::find(input.head(HEAD_BYTES)?, b"data:image/png;base64").is_some();
    if !(input.skip_past(KEY, MAX_MARKUP_BYTES)? && input.skip_past(b"\"", MAX_MARKUP_BYTES)?) {
        let page = "a web page with no snapshot in it, as a saved sign-in page or a file's preview is";
        return Err(if is_picture { ImportError::PictureOnly } else { ImportError::Foreign(page.into()) });
    }
    let snapshot = read_embedded(&mut DecoderReader::new(UntilQuote(input), &STANDARD))?;
    if input.skip_past(KEY, MAX_MARKUP_BYTES)? {
        return Err(ImportError::Unsupported("a web page with more than one embedded file"));
    }
    Ok(snapshot)
}

struct UntilQuote<'a, 'b>(&'a mut Input<'b>);

impl Read for UntilQuote<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.fill_buf()?;
        if bytes.is_empty() {
            return Err(ImportError::Truncated.into());
        }
        let bytes = &bytes[..bytes.len().min(out.len())];
        let count = memchr::memchr(b'"', bytes).unwrap_or(bytes.len());
        out[..count].copy_from_slice(&bytes[..count]);
        self.0.consume(count);
        Ok(count)
    }
}
