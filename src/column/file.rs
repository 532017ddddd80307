//! A value with columns, as a file that is mapped and not parsed.
//!
//! ```text
//! column | column | … | the rest, by postcard | where the rest starts | key | CRC-32 of all before
//! ```
//!
//! Columns have the layout that they have in memory, so the key must name the build that wrote them. In the rest,
//! a column is its range of bytes. Serde passes no context down, so the file waits for its columns in a
//! thread-local.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::{panic, thread};

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use crc32fast::Hasher;
use memmap2::Mmap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use yoke::Yoke;

use super::{Column, Values};

/// Enough for any plain value.
const ALIGNMENT: usize = 16;
/// It stays in a core's cache between being copied and being summed.
const CHUNK_BYTES: usize = 256 << 10;
/// Less is checked sooner than a thread starts.
const BYTES_PER_THREAD: u64 = 16 << 20;
/// More would only wait for the memory or the disk.
const MOST_THREADS: usize = 4;

/// Names all that the contents depend on.
pub type Key = [u8; 32];

thread_local! {
    static WRITING: RefCell<Option<Writer>> = const { RefCell::new(None) };
    static READING: RefCell<Option<Arc<Mmap>>> = const { RefCell::new(None) };
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is stale or unfinished")]
    Stale,
    #[error("it is damaged")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Trailer {
    rest_start: u64,
    key: Key,
}

/// The file must be new: see [`read`].
pub fn write(file: &File, key: Key, value: &impl Serialize) -> io::Result<()> {
    let out = BufWriter::new(file.try_clone()?);
    WRITING.set(Some(Writer { out, length: 0, checksum: Hasher::new(), failure: None }));
    let rest = postcard::to_stdvec(value);
    let mut writer = WRITING.take().expect("it was set above");
    let rest = rest.map_err(|error| writer.failure.take().unwrap_or_else(|| io::Error::other(error)))?;
    let rest_start = writer.append(&rest)?.start as u64;
    writer.append(bytemuck::bytes_of(&Trailer { rest_start, key }))?;
    writer.out.write_all(&writer.checksum.finalize().to_ne_bytes())?;
    writer.out.flush()
}

/// Every byte is checked first. Nobody may write to the file afterwards, though it may be removed.
pub fn read<T: DeserializeOwned>(file: &File, key: Key) -> Result<T, ReadError> {
    let rest = verify(file, key)?;
    // SAFETY: a mapping is sound while its file does not change. vramscope writes each file once, to a private
    // folder, and the checksum shows that the writing has ended. It replaces a file only by removing it.
    #[expect(unsafe_code, reason = "no mapping can rule out that another program writes to its file")]
    let mapping = Arc::new(unsafe { Mmap::map(file) }?);
    READING.set(Some(mapping.clone()));
    let value = mapping.get(rest).and_then(|rest| postcard::from_bytes(rest).ok());
    READING.set(None);
    value.ok_or(ReadError::Damaged)
}

struct Writer {
    out: BufWriter<File>,
    length: usize,
    checksum: Hasher,
    /// Kept, since postcard's errors carry no cause.
    failure: Option<io::Error>,
}

impl Writer {
    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<usize>> {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.checksum.update(chunk);
            self.out.write_all(chunk)?;
        }
        self.length += bytes.len();
        Ok(self.length - bytes.len()..self.length)
    }

    fn append_column(&mut self, bytes: &[u8]) -> Option<Range<usize>> {
        let padding = &[0; ALIGNMENT][..self.length.next_multiple_of(ALIGNMENT) - self.length];
        self.append(padding).and_then(|_| self.append(bytes)).map_err(|error| self.failure = Some(error)).ok()
    }
}

impl<T: NoUninit> Serialize for Column<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let bytes = bytemuck::cast_slice(self);
        let range = WRITING.with_borrow_mut(|writer| writer.as_mut()?.append_column(bytes));
        range.ok_or_else(|| ser::Error::custom("a column could not be written"))?.serialize(out)
    }
}

impl<'de, T: CheckedBitPattern> Deserialize<'de> for Column<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let range = Range::<usize>::deserialize(input)?;
        let values = READING.with_borrow(Option::clone).and_then(|mapping| {
            Yoke::try_attach_to_cart(mapping, |bytes| {
                bytemuck::checked::try_cast_slice(bytes.get(range).ok_or(())?).map_err(drop)
            })
            .ok()
        });
        Ok(Self(Values::Mapped(values.ok_or_else(|| de::Error::custom("a column could not be mapped"))?)))
    }
}

/// Gives the place of the rest. It reads and does not map, so that a bad disk is an error and not a signal.
fn verify(file: &File, key: Key) -> Result<Range<usize>, ReadError> {
    let (mut trailer, mut stated) = (Trailer::zeroed(), [0; size_of::<u32>()]);
    let ending_bytes = (size_of_val(&trailer) + stated.len()) as u64;
    let rest_end = file.metadata()?.len().checked_sub(ending_bytes).ok_or(ReadError::Stale)?;
    let summed_bytes = rest_end + size_of_val(&trailer) as u64;
    read_at(file, bytemuck::bytes_of_mut(&mut trailer), rest_end)?;
    read_at(file, &mut stated, summed_bytes)?;
    if trailer.key != key {
        Err(ReadError::Stale)
    } else if checksum(file, summed_bytes)? != u32::from_ne_bytes(stated) {
        Err(ReadError::Damaged)
    } else {
        Ok(trailer.rest_start as usize..rest_end as usize)
    }
}

fn checksum(file: &File, length: u64) -> io::Result<u32> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let part_bytes = length.div_ceil(threads as u64).max(BYTES_PER_THREAD);
    let sum_from = |start: u64| sum_part(file, start..length.min(start + part_bytes));
    thread::scope(|scope| {
        let later_starts = (1..length.div_ceil(part_bytes)).map(|part| part * part_bytes);
        let later: Vec<_> = later_starts.map(|start| scope.spawn(move || sum_from(start))).collect();
        let mut sum = sum_from(0)?;
        for part in later {
            sum.combine(&part.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(sum.finalize())
    })
}

fn sum_part(file: &File, part: Range<u64>) -> io::Result<Hasher> {
    let (mut sum, mut buffer) = (Hasher::new(), vec![0; CHUNK_BYTES]);
    for start in part.clone().step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(part.end - start).min(CHUNK_BYTES as u64) as usize];
        read_at(file, chunk, start)?;
        sum.update(chunk);
    }
    Ok(sum)
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

/// A short read shows as a wrong checksum.
#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset).map(drop)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;
    use crate::column::Held;

    const KEY: Key = [7; 32];
    type Sample = (Column<u8>, String, Column<u64>, Column<u32>);

    fn file_of(bytes: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    fn bytes_of(sample: &Sample) -> Vec<u8> {
        let (mut file, mut bytes) = (file_of(&[]), Vec::new());
        write(&file, KEY, sample).unwrap();
        file.rewind().unwrap();
        file.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn sample(length: u64) -> Sample {
        (vec![1, 2, 3].into(), "text".into(), (0..length).collect(), Column::default())
    }

    #[test]
    fn columns_come_back_equal_and_hold_no_memory_until_they_are_changed() {
        let mut saved: Sample = read(&file_of(&bytes_of(&sample(9))), KEY).unwrap();
        assert_eq!((&saved, saved.2.held_bytes()), (&sample(9), 0));
        saved.2.push(9);
        assert_eq!(saved, sample(10));
        assert!(saved.2.held_bytes() >= 80);
    }

    #[test]
    fn another_key_any_changed_byte_and_any_cut_are_refused() {
        let bytes = bytes_of(&sample(9));
        assert!(matches!(read::<Sample>(&file_of(&bytes), [8; 32]), Err(ReadError::Stale)));
        for place in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            assert!(read::<Sample>(&file_of(&changed), KEY).is_err(), "{place}");
            assert!(read::<Sample>(&file_of(&bytes[..place]), KEY).is_err(), "{place}");
        }
    }

    #[test]
    fn a_file_that_several_threads_check_is_checked_whole() {
        let mut bytes = bytes_of(&sample(BYTES_PER_THREAD / 7));
        assert!(read::<Sample>(&file_of(&bytes), KEY).is_ok());
        bytes[BYTES_PER_THREAD as usize] ^= 1;
        assert!(matches!(read::<Sample>(&file_of(&bytes), KEY), Err(ReadError::Damaged)));
    }
}
