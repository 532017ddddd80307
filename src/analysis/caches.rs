//! Room for what the features work out on first use.
//!
//! Each feature declares a struct of named caches, and a device holds one of each. So a feature can only
//! ever evict its own entries. The struct is found by its type, because features lie above this module.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::column::Held;

/// A list that only grows, so that it can lend out its items without a lock.
#[derive(Default)]
pub struct Caches(OnceLock<(Box<dyn Cache>, Box<Caches>)>);

trait Cache: Any + Held + Send + Sync {}

impl<T: Any + Held + Send + Sync> Cache for T {}

impl Caches {
    pub fn of<T: Any + Default + Held + Send + Sync>(&self) -> &T {
        let (first, rest) = self.0.get_or_init(|| (Box::new(T::default()), Box::default()));
        (&**first as &dyn Any).downcast_ref().unwrap_or_else(|| rest.of())
    }
}

impl Held for Caches {
    fn held_bytes(&self) -> u64 {
        self.0.get().map_or(0, |(first, rest)| first.held_bytes() + rest.held_bytes())
    }
}

impl fmt::Debug for Caches {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Caches")
    }
}

type Slot<V> = Arc<OnceLock<Arc<V>>>;

/// The values of the `CAPACITY` keys that were last asked for, the latest first.
pub struct Recent<K, V, const CAPACITY: usize>(Mutex<VecDeque<(K, Slot<V>)>>);

impl<K, V, const CAPACITY: usize> Default for Recent<K, V, CAPACITY> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V, const CAPACITY: usize> Recent<K, V, CAPACITY> {
    /// The value is built once, however many threads ask, and other keys do not wait for it.
    pub fn get(&self, key: K, build: impl FnOnce() -> V) -> Arc<V> {
        self.slot(key).get_or_init(|| Arc::new(build())).clone()
    }

    fn slot(&self, key: K) -> Slot<V> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = slots.iter().position(|(other, _)| *other == key).and_then(|index| slots.remove(index));
        let slot = known.map(|(_, slot)| slot).unwrap_or_default();
        slots.push_front((key, slot.clone()));
        slots.truncate(CAPACITY);
        slot
    }
}

impl<K, V: Held, const CAPACITY: usize> Held for Recent<K, V, CAPACITY> {
    fn held_bytes(&self) -> u64 {
        let slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots.iter().filter_map(|(_, slot)| slot.get()).map(|value| value.held_bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_keeps_what_is_in_use_and_evicts_nothing_from_another() {
        let caches = Caches::default();
        caches.of::<OnceLock<Vec<u8>>>().get_or_init(|| vec![7]);
        let searches = caches.of::<Recent<u8, Vec<u8>, 2>>();
        for key in 1..5 {
            assert_eq!(*searches.get(0, || vec![key]), [1]);
            searches.get(key, || vec![key]);
        }
        assert_eq!(*searches.get(1, || vec![99; 10]), [99; 10]);
        assert_eq!(caches.of::<OnceLock<Vec<u8>>>().get(), Some(&vec![7]));
        assert_eq!(caches.held_bytes(), 12);
    }
}
