//! Writes a pickle in which equal values are stored once. It keeps to the opcodes that the small
//! unpickler in PyTorch's viewer knows.

use std::io::{self, Write};

use foldhash::HashMap;

use crate::import::opcode::*;
use crate::model::{FrameId, StackId, StringId};

const PROTOCOL: u8 = 4;
/// As Python's pickler does, which bounds a reader's stack.
const ITEMS_PER_BATCH: usize = 1000;

/// What a value is remembered by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shared<'a> {
    Word(&'a str),
    Path(StringId),
    Name(StringId),
    Text(StringId),
    Frame(FrameId),
    Stack(StackId),
}

pub struct Pickler<'a, W> {
    out: W,
    memo: HashMap<Shared<'a>, u32>,
}

impl<'a, W: Write> Pickler<'a, W> {
    pub fn begin(mut out: W) -> io::Result<Self> {
        out.write_all(&[PROTO, PROTOCOL])?;
        Ok(Self { out, memo: HashMap::default() })
    }

    pub fn end(mut self) -> io::Result<()> {
        self.out.write_all(&[STOP])
    }

    /// Writes the value the first time, and a reference to it from then on.
    pub fn shared(
        &mut self,
        key: Shared<'a>,
        value: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.memo.get(&key) {
            Some(&slot) if slot <= u8::MAX.into() => self.out.write_all(&[BINGET, slot as u8]),
            Some(&slot) => self.with_argument(LONG_BINGET, &slot.to_le_bytes()),
            None => {
                value(self)?;
                self.memo.insert(key, self.memo.len() as u32);
                self.out.write_all(&[MEMOIZE])
            }
        }
    }

    /// A string that recurs, such as a key.
    pub fn word(&mut self, word: &'a str) -> io::Result<()> {
        self.shared(Shared::Word(word), |pickler| pickler.text(word))
    }

    /// The value follows.
    pub fn key(&mut self, key: &'a str) -> io::Result<&mut Self> {
        self.word(key)?;
        Ok(self)
    }

    pub fn text(&mut self, text: &str) -> io::Result<()> {
        match u8::try_from(text.len()) {
            Ok(length) => self.with_argument(SHORT_BINUNICODE, &[length])?,
            Err(_) => {
                let length = u32::try_from(text.len()).map_err(io::Error::other)?;
                self.with_argument(BINUNICODE, &length.to_le_bytes())?;
            }
        }
        self.out.write_all(text.as_bytes())
    }

    pub fn int(&mut self, number: impl Into<i128>) -> io::Result<()> {
        let number = number.into();
        let bytes = number.to_le_bytes();
        if u8::try_from(number).is_ok() {
            self.with_argument(BININT1, &bytes[..1])
        } else if i32::try_from(number).is_ok() {
            self.with_argument(BININT, &bytes[..4])
        } else {
            let sign_bits = number.leading_zeros().max(number.leading_ones());
            let length = (i128::BITS - sign_bits + 1).div_ceil(u8::BITS);
            self.with_argument(LONG1, &[length as u8])?;
            self.out.write_all(&bytes[..length as usize])
        }
    }

    pub fn float(&mut self, number: f64) -> io::Result<()> {
        self.with_argument(BINFLOAT, &number.to_be_bytes())
    }

    pub fn flag(&mut self, flag: bool) -> io::Result<()> {
        self.out.write_all(&[if flag { NEWTRUE } else { NEWFALSE }])
    }

    pub fn pair(&mut self, first: u64, second: u64) -> io::Result<()> {
        self.int(first)?;
        self.int(second)?;
        self.out.write_all(&[TUPLE2])
    }

    /// `entries` writes keys and values in turn.
    pub fn dict(&mut self, entries: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.out.write_all(&[EMPTY_DICT, MARK])?;
        entries(self)?;
        self.out.write_all(&[SETITEMS])
    }

    pub fn empty_list(&mut self) -> io::Result<()> {
        self.out.write_all(&[EMPTY_LIST])
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.empty_list()?;
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            self.out.write_all(&[MARK])?;
            items.by_ref().take(ITEMS_PER_BATCH).try_for_each(|item| write(self, item))?;
            self.out.write_all(&[APPENDS])?;
        }
        Ok(())
    }

    fn with_argument(&mut self, opcode: u8, argument: &[u8]) -> io::Result<()> {
        self.out.write_all(&[opcode])?;
        self.out.write_all(argument)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_width_read_back() {
        let numbers: [i128; 10] =
            [0, 255, 256, -1, 1 << 31, (1 << 39) - 1, 1 << 39, -(1 << 39) - 1, 1 << 63, u64::MAX.into()];
        let mut bytes = Vec::new();
        let mut pickler = Pickler::begin(&mut bytes).unwrap();
        pickler.list(numbers, |pickler, number| pickler.int(number)).unwrap();
        pickler.end().unwrap();
        let read = serde_pickle::value_from_slice(&bytes, Default::default()).unwrap();
        assert_eq!(read.to_string(), format!("{numbers:?}"));
    }
}
