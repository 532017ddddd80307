//! A dict that is neither an event nor a frame, to look keys up in.

use super::{Value, Word};

/// A dict's keys and values in turn.
pub struct Dict(pub(super) Vec<Value>);

impl Dict {
    /// A missing key reads as `None`, and of equal keys the last one counts, as in Python.
    pub fn get(&self, key: Word) -> Value {
        self.entries().rfind(|(name, _)| name.word() == Some(key)).map_or(Value::NONE, |(_, value)| value)
    }

    pub fn has(&self, key: Word) -> bool {
        self.get(key) != Value::NONE
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (Value, Value)> {
        entries(&self.0)
    }
}

pub(super) fn entries(items: &[Value]) -> impl DoubleEndedIterator<Item = (Value, Value)> {
    items.as_chunks().0.iter().map(|&[key, value]| (key, value))
}
