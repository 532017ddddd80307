//! Long arrays of plain values, which are either in memory or paged in from a file.
//!
//! Code reads a [`Column`] as a slice, and cannot tell which. A struct that holds columns derives serde's traits
//! as any other does, and [`file`] then saves it so that only its small, irregular parts need parsing.

pub mod fields;
pub mod file;
mod held;

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use memmap2::Mmap;
use yoke::Yoke;

pub use held::{Held, held_by};

#[derive(Clone)]
pub struct Column<T: 'static>(Values<T>);

#[derive(Clone)]
enum Values<T: 'static> {
    Owned(Vec<T>),
    Mapped(Yoke<&'static [T], Arc<Mmap>>),
}

impl<T: Copy> Column<T> {
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        self.to_mut().push(value);
    }

    /// A mapped column is copied first.
    #[inline(always)]
    pub fn to_mut(&mut self) -> &mut Vec<T> {
        if let Values::Mapped(_) = self.0 {
            self.copy_to_memory();
        }
        let Values::Owned(values) = &mut self.0 else { unreachable!("it has just been copied") };
        values
    }

    #[cold]
    fn copy_to_memory(&mut self) {
        self.0 = Values::Owned(self.to_vec());
    }
}

/// A mapped column holds nothing, because the system takes its pages back whenever it needs them.
impl<T> Held for Column<T> {
    fn held_bytes(&self) -> u64 {
        match &self.0 {
            Values::Owned(values) => values.held_bytes(),
            Values::Mapped(_) => 0,
        }
    }
}

impl<T> Deref for Column<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Values::Owned(values) => values,
            Values::Mapped(values) => values.get(),
        }
    }
}

impl<T: Copy> DerefMut for Column<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        self.to_mut()
    }
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Column<T> {
    fn from(values: Vec<T>) -> Self {
        Self(Values::Owned(values))
    }
}

impl<T> FromIterator<T> for Column<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<'a, T> IntoIterator for &'a Column<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: Copy> IntoIterator for &'a mut Column<T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T> AsRef<[T]> for Column<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: PartialEq, Other: AsRef<[T]>> PartialEq<Other> for Column<T> {
    fn eq(&self, other: &Other) -> bool {
        **self == *other.as_ref()
    }
}

impl<T: Eq> Eq for Column<T> {}

impl<T: fmt::Debug> fmt::Debug for Column<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}
