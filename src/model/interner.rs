//! Stores each distinct value once and hands out small ids for it.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Index;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Id;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "T: Serialize", deserialize = "T: Deserialize<'de> + Hash + Eq"))]
pub struct Interner<I, T> {
    values: IndexSet<T, RandomState>,
    id: PhantomData<I>,
}

/// The default value comes first, so that the default id always names it.
impl<I, T: Default + Hash + Eq> Default for Interner<I, T> {
    fn default() -> Self {
        Self { values: IndexSet::from_iter([T::default()]), id: PhantomData }
    }
}

impl<I: Id, T: Hash + Eq> Interner<I, T> {
    pub fn intern(&mut self, value: T) -> I {
        I::new(self.values.insert_full(value).0)
    }

    /// As [`Self::intern`], but copies the value only if it is new.
    pub fn intern_borrowed<B>(&mut self, value: &B) -> I
    where
        B: Hash + Eq + ?Sized,
        T: Borrow<B> + for<'a> From<&'a B>,
    {
        match self.values.get_index_of(value) {
            Some(index) => I::new(index),
            None => self.intern(T::from(value)),
        }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = I> + use<I, T> {
        (0..self.len()).map(I::new)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.values.iter()
    }
}

impl<I: Id, T> Index<I> for Interner<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.values[id.index()]
    }
}
