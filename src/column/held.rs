//! How much memory a value holds, so that a cache can keep to its budget.

use std::sync::OnceLock;

pub trait Held {
    /// It counts what grows with a trace, and must be quick: it is asked after every request.
    fn held_bytes(&self) -> u64;
}

pub fn held_by(parts: &[&dyn Held]) -> u64 {
    parts.iter().map(|part| part.held_bytes()).sum()
}

/// Without what the items point to.
impl<T> Held for Vec<T> {
    fn held_bytes(&self) -> u64 {
        (self.capacity() * size_of::<T>()) as u64
    }
}

impl<T: Held> Held for Option<T> {
    fn held_bytes(&self) -> u64 {
        self.as_ref().map_or(0, T::held_bytes)
    }
}

impl<T: Held> Held for OnceLock<T> {
    fn held_bytes(&self) -> u64 {
        self.get().map_or(0, T::held_bytes)
    }
}
