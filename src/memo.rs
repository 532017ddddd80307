//! Keeps the indexes that views build on first use: a few for each device, the most recently used.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use indexmap::IndexMap;

type Slot = Arc<dyn Any + Send + Sync>;

#[derive(Debug, Default)]
pub struct Memo {
    /// The least recently used first.
    slots: Mutex<IndexMap<(TypeId, String), Slot>>,
}

impl Memo {
    pub const CAPACITY: usize = 16;

    /// The value of this type and key. It is built once, however many threads ask.
    pub fn get<T: Send + Sync + 'static>(&self, key: &str, build: impl FnOnce() -> T) -> Arc<T> {
        let slot = self.slot::<T>(key);
        slot.get_or_init(|| Arc::new(build())).clone()
    }

    fn slot<T: Send + Sync + 'static>(&self, key: &str) -> Arc<OnceLock<Arc<T>>> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (TypeId::of::<T>(), key.to_owned());
        let slot: Arc<OnceLock<Arc<T>>> =
            slots.shift_remove(&key).and_then(|slot| slot.downcast().ok()).unwrap_or_default();
        slots.insert(key, slot.clone());
        if slots.len() > Self::CAPACITY {
            slots.shift_remove_index(0);
        }
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_in_use_and_drops_the_rest() {
        let memo = Memo::default();
        for key in 0..=Memo::CAPACITY {
            assert_eq!(*memo.get("kept", || key), 0);
            memo.get(&key.to_string(), || key);
        }
        assert_eq!(*memo.get("0", || usize::MAX), usize::MAX);
        assert_eq!(*memo.get("kept", || "another type"), "another type");
    }
}
