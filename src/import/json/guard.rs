//! Applies our limits inside serde_json, which keeps a string of any length and has only its own errors.

use std::cell::Cell;
use std::fmt;
use std::io::Read;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, SeqAccess, Visitor};

use crate::import::ImportError;
use crate::import::input::Metered;
use crate::import::limits::MAX_TEXT_BYTES;
use crate::model::Bytes;

const VALUE_BYTES: u64 = MAX_TEXT_BYTES as u64;

pub struct Guard {
    /// Until the end of the present value.
    bytes_left: Cell<u64>,
    read_bytes: Cell<u64>,
    refusal: Cell<Option<ImportError>>,
}

impl Guard {
    pub fn new() -> Self {
        Self { bytes_left: Cell::new(VALUE_BYTES), read_bytes: Cell::new(0), refusal: Cell::new(None) }
    }

    pub fn watch(&self, source: impl Read) -> impl Read {
        let refusal =
            || ImportError::Malformed(format!("a JSON value is over the limit of {}", Bytes(VALUE_BYTES)));
        Metered { source, bytes_left: &self.bytes_left, refusal }
    }

    /// Marks the end of a value, and gives the bytes read so far.
    #[inline]
    pub fn progress(&self) -> u64 {
        self.read_bytes.update(|bytes| bytes + VALUE_BYTES - self.bytes_left.replace(VALUE_BYTES));
        self.read_bytes.get()
    }

    /// Keeps our error aside, and stops the parser with one of its own.
    #[inline]
    pub fn pass<T, E: de::Error>(&self, result: Result<T, ImportError>) -> Result<T, E> {
        result.map_err(|error| {
            self.refusal.set(Some(error));
            E::custom("refused")
        })
    }

    pub fn refusal(&self) -> Option<ImportError> {
        self.refusal.take()
    }

    /// Reads a list item by item.
    pub fn each<T, F: FnMut(T) -> Result<(), ImportError>>(&self, take: F) -> Each<'_, T, F> {
        Each { guard: self, take, item: PhantomData }
    }
}

pub struct Each<'a, T, F> {
    guard: &'a Guard,
    take: F,
    item: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), ImportError>> DeserializeSeed<'de>
    for Each<'_, T, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), ImportError>> Visitor<'de> for Each<'_, T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.guard.progress();
            self.guard.pass((self.take)(item))?;
        }
        Ok(())
    }
}
