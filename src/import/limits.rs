//! How much one file may ask of us.

use std::fmt;
use std::sync::Arc;

use super::ImportError;

/// No field of a snapshot comes near this, so parsers need not keep longer text.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// A file past any of these is refused as soon as that shows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of the file once it is decompressed.
    pub max_unpacked_bytes: u64,
    /// Trace entries on all devices together.
    pub max_events: u32,
    /// Lists, dicts or archives inside each other. A snapshot has up to nine levels.
    pub max_nesting: u32,
    /// Values beyond those that the file's size and its events account for: copies made through
    /// shared references, and data that is no part of a snapshot.
    pub max_extra_values: u64,
    pub(crate) watch: Watch,
}

/// How much of a snapshot a parser holds so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub events: u64,
    /// Memo slots, and the keys, values and text of all that is no event.
    pub values: u64,
    /// What the decompressors around it may take. It is reported when one opens, and holds from then on.
    pub window_bytes: u64,
}

type Watcher = dyn Fn(Extent) -> Result<(), ImportError> + Send + Sync;

/// Is told as a snapshot grows, and may refuse it.
#[derive(Clone, Default)]
pub struct Watch(Option<Arc<Watcher>>);

impl Watch {
    pub(super) fn report(&self, extent: Extent) -> Result<(), ImportError> {
        self.0.as_ref().map_or(Ok(()), |watcher| watcher(extent))
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Watch")
    }
}

/// Limits are equal if their numbers are.
impl PartialEq for Watch {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Watch {}

impl Limits {
    /// JSON and archives are read by recursion, so no setting allows more than this.
    pub(crate) const NESTING_CEILING: u32 = 120;

    pub(crate) fn watched(
        &self,
        watcher: impl Fn(Extent) -> Result<(), ImportError> + Send + Sync + 'static,
    ) -> Self {
        Self { watch: Watch(Some(Arc::new(watcher))), ..self.clone() }
    }

    pub(super) fn nesting(&self) -> u32 {
        self.max_nesting.min(Self::NESTING_CEILING)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_unpacked_bytes: 32 << 30,
            max_events: 100_000_000,
            max_nesting: 64,
            max_extra_values: 4_000_000,
            watch: Watch::default(),
        }
    }
}
