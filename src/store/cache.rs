//! Analyses in memory, within a budget of bytes.
//!
//! A missing one is built once, however many requests wait for it. One that is in use stays, even
//! above the budget, because dropping it would free nothing. One that people are looking at goes last,
//! so that a burst of uploads does not push it out between two of their requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Result, StoreError};

/// An analysis counts as looked at for this long after a request.
const WATCHED_FOR: Duration = Duration::from_secs(60);
/// A page often drops one request for the next, so a build waits this long before it gives up.
const ABANDONED_AFTER: Duration = Duration::from_millis(500);

pub trait Weigh {
    /// It may change while the value is in the cache.
    fn weight_bytes(&self) -> u64;
}

/// Each request that waits for it has a receiver.
type Build<T> = watch::Sender<Option<Result<Arc<T>>>>;

pub struct Cache<T> {
    budget_bytes: u64,
    entries: Mutex<Entries<T>>,
}

struct Entries<T> {
    /// The least recently used first.
    ready: IndexMap<String, Entry<T>>,
    building: HashMap<String, Build<T>>,
}

struct Entry<T> {
    value: Arc<T>,
    added_at: Instant,
    /// None for an upload that nobody has opened yet.
    requested_at: Option<Instant>,
}

impl<T: Weigh + Send + Sync + 'static> Cache<T> {
    pub fn new(budget_bytes: u64) -> Arc<Self> {
        let entries = Entries { ready: IndexMap::new(), building: HashMap::new() };
        Arc::new(Self { budget_bytes, entries: Mutex::new(entries) })
    }

    /// `build` runs in a task of its own, for as long as any request waits for it.
    pub async fn get_or_build(
        self: &Arc<Self>,
        key: &str,
        build: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<Arc<T>> {
        let mut building = {
            let mut entries = self.lock();
            if let Some(value) = entries.touch(key) {
                return Ok(value);
            }
            entries
                .building
                .entry(key.to_owned())
                .or_insert_with(|| self.start(key.to_owned(), build))
                .subscribe()
        };
        let outcome = building.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(StoreError::Crashed("an analysis ended without a result".to_owned())))
    }

    fn start(
        self: &Arc<Self>,
        key: String,
        build: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Build<T> {
        let (cache, waiters) = (self.clone(), Build::default());
        let answer = waiters.clone();
        tokio::spawn(async move {
            tokio::select! {
                built = AbortOnDropHandle::new(tokio::spawn(build)) => {
                    let value = built.map_err(StoreError::from).flatten().map(|value| cache.insert(&key, value));
                    let mut entries = cache.lock();
                    entries.building.remove(&key);
                    entries.touch(&key);
                    answer.send_replace(Some(value));
                }
                () = cache.abandonment(&key, &answer) => {}
            }
        });
        waiters
    }

    /// Returns once nobody waits for the build, and nobody can join it any more.
    async fn abandonment(&self, key: &str, build: &Build<T>) {
        loop {
            build.closed().await;
            tokio::time::sleep(ABANDONED_AFTER).await;
            let mut entries = self.lock();
            if build.is_closed() {
                entries.building.remove(key);
                return;
            }
        }
    }

    pub fn insert(&self, key: &str, value: T) -> Arc<T> {
        let (value, added_at) = (Arc::new(value), Instant::now());
        let mut entries = self.lock();
        let requested_at = entries.ready.shift_remove(key).and_then(|old| old.requested_at);
        entries.ready.insert(key.to_owned(), Entry { value: value.clone(), added_at, requested_at });
        entries.trim(self.budget_bytes);
        value
    }

    /// The latest stays for a while even if it is too large, or each request would read its file again.
    pub fn trim(&self) {
        let mut entries = self.lock();
        let is_recent =
            |entry: &&Entry<T>| entry.requested_at.unwrap_or(entry.added_at).elapsed() < WATCHED_FOR;
        let _in_use = entries.ready.values().next_back().filter(is_recent).map(|entry| entry.value.clone());
        entries.trim(self.budget_bytes);
    }

    /// Drops the one that is needed least, unless all are in use.
    pub fn evict(&self) -> bool {
        let mut entries = self.lock();
        let (count, used_bytes) = (entries.ready.len(), entries.used_bytes());
        entries.trim(used_bytes.saturating_sub(1));
        entries.ready.len() < count
    }

    pub fn remove(&self, key: &str) {
        self.lock().ready.shift_remove(key);
    }

    pub fn keys(&self) -> Vec<String> {
        self.lock().ready.keys().cloned().collect()
    }

    pub fn used_bytes(&self) -> u64 {
        self.lock().used_bytes()
    }

    fn lock(&self) -> MutexGuard<'_, Entries<T>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Weigh> Entries<T> {
    fn touch(&mut self, key: &str) -> Option<Arc<T>> {
        let (index, _, entry) = self.ready.get_full_mut(key)?;
        entry.requested_at = Some(Instant::now());
        let value = entry.value.clone();
        self.ready.move_index(index, self.ready.len() - 1);
        Some(value)
    }

    fn used_bytes(&self) -> u64 {
        self.ready.values().map(|entry| entry.value.weight_bytes()).sum()
    }

    fn trim(&mut self, budget_bytes: u64) {
        let is_watched =
            |entry: &Entry<T>| entry.requested_at.is_some_and(|time| time.elapsed() < WATCHED_FOR);
        self.drop_oldest(budget_bytes, is_watched);
        self.drop_oldest(budget_bytes, |_| false);
    }

    fn drop_oldest(&mut self, budget_bytes: u64, is_spared: impl Fn(&Entry<T>) -> bool) {
        let mut used_bytes = self.used_bytes();
        self.ready.retain(|_, entry| {
            let stays = used_bytes <= budget_bytes || Arc::strong_count(&entry.value) > 1 || is_spared(entry);
            if !stays {
                used_bytes = used_bytes.saturating_sub(entry.value.weight_bytes());
            }
            stays
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    impl Weigh for u64 {
        fn weight_bytes(&self) -> u64 {
            *self
        }
    }

    #[tokio::test]
    async fn the_least_recently_used_goes_first() {
        let cache = Cache::new(10);
        cache.insert("a", 4);
        cache.insert("b", 4);
        cache.get_or_build("a", async { Err(StoreError::Busy) }).await.unwrap();
        cache.insert("c", 4);
        assert_eq!(cache.keys(), ["a", "c"]);
    }

    #[tokio::test]
    async fn what_people_look_at_outlasts_uploads_but_keeps_to_the_budget() {
        let cache = Cache::new(10);
        cache.get_or_build("watched", async { Ok(4) }).await.unwrap();
        for upload in ["a", "b", "c"] {
            cache.insert(upload, 4);
        }
        assert_eq!(cache.keys(), ["watched", "c"]);
        cache.insert("large", 8);
        assert_eq!(cache.keys(), ["large"]);
    }

    #[test]
    fn what_is_in_use_stays_above_the_budget() {
        let cache = Cache::new(10);
        let held = cache.insert("a", 20);
        cache.insert("b", 1);
        assert_eq!(cache.used_bytes(), 21);
        drop(held);
        cache.insert("c", 1);
        assert_eq!(cache.keys(), ["b", "c"]);
    }

    #[test]
    fn what_was_in_use_is_given_back_but_for_the_latest() {
        let cache = Cache::new(10);
        let held = ["a", "b", "c"].map(|key| cache.insert(key, 11));
        cache.trim();
        assert_eq!(cache.used_bytes(), 33);
        drop(held);
        cache.trim();
        assert_eq!(cache.keys(), ["c"]);
    }

    #[tokio::test]
    async fn a_build_stops_when_its_last_request_has_gone() {
        let (cache, (alive, dropped)) = (Cache::<u64>::new(10), tokio::sync::oneshot::channel::<()>());
        let endless = cache.get_or_build("a", async move {
            let _alive = alive;
            std::future::pending().await
        });
        assert!(futures_util::FutureExt::now_or_never(endless).is_none());
        assert!(dropped.await.is_err());
        assert_eq!(*cache.get_or_build("a", async { Ok(3) }).await.unwrap(), 3);
    }

    #[tokio::test]
    async fn many_requests_share_one_build_and_a_failure_is_not_kept() {
        static BUILDS: AtomicUsize = AtomicUsize::new(0);
        let cache = Cache::new(10);
        assert!(cache.get_or_build("a", async { Err(StoreError::Busy) }).await.is_err());
        let requests = (0..20).map(|_| {
            cache.get_or_build("a", async {
                BUILDS.fetch_add(1, Ordering::Relaxed);
                Ok(3)
            })
        });
        let values = futures_util::future::try_join_all(requests).await.unwrap();
        assert!(values.iter().all(|value| **value == 3));
        assert_eq!(BUILDS.load(Ordering::Relaxed), 1);
    }
}
