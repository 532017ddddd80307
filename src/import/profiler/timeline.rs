//! `export_memory_timeline`. It has no addresses, so we make up one for each block.

use foldhash::HashMap;
use serde::Deserialize;

use super::ledger::Ledger;
use crate::import::ImportError;
use crate::import::categories::CATEGORIES;
use crate::import::tree::Budget;
use crate::model::{Category, Details, DetailsId, DeviceId, Event, Snapshot, Source};

/// The action of a row whose block is older than the profile.
const PRE_EXISTING: u8 = 1;
/// The action of the two rows that take away and put back a tensor that is changed in place.
const NEW_VERSION: u8 = 3;

/// A row of the raw layout.
#[derive(Clone, Copy, Deserialize)]
pub struct Change {
    time_ns: i64,
    action: u8,
    bytes: i64,
    category: u8,
}

/// A constant 0, then the bytes of each category.
pub type LevelRow = [f64; 1 + CATEGORIES.len()];

struct Builder {
    snapshot: Snapshot,
    ledger: Ledger,
    details: [DetailsId; CATEGORIES.len()],
    next_address: u64,
}

impl Builder {
    fn new(source: Source) -> Self {
        let mut snapshot = Snapshot { source, ..Snapshot::default() };
        let details = CATEGORIES.map(|(_, category)| {
            // A block that PyTorch cannot place may yet be placed by its life. A slab has none.
            let is_stated = category != Category::Other || source == Source::MemoryLevels;
            snapshot.details.intern(Details { category: is_stated.then_some(category), ..Details::default() })
        });
        Self { snapshot, ledger: Ledger::default(), details, next_address: 0 }
    }

    /// `category` is an index into [`CATEGORIES`].
    fn new_block(&mut self, size_bytes: u64, category: usize) -> Event {
        let address = self.next_address;
        self.next_address = address.saturating_add(size_bytes);
        Event { address, size_bytes, details: self.details[category], ..Event::default() }
    }

    /// The file does not say which device it covers.
    fn finish(mut self) -> Result<Snapshot, ImportError> {
        if self.next_address == 0 {
            return Err(ImportError::NoMemoryEvents);
        }
        self.snapshot.devices.push(self.ledger.into_device(DeviceId::default()));
        Ok(self.snapshot)
    }
}

/// A free is paired with the youngest block of its size and category.
pub fn from_changes(changes: &[Change]) -> Result<Snapshot, ImportError> {
    let mut builder = Builder::new(Source::MemoryTimeline);
    let mut live: HashMap<(u64, usize), Vec<Event>> = HashMap::default();
    let mut changes = changes.iter().filter(|change| change.bytes != 0).peekable();
    while let Some(change) = changes.next() {
        let (size_bytes, category) = (change.bytes.unsigned_abs(), usize::from(change.category));
        if category >= CATEGORIES.len() {
            return Err(ImportError::Malformed(format!(
                "a row of the timeline has the unknown category {category}"
            )));
        }
        // An in-place change that keeps its category is no event for us.
        let undoes = |next: &&Change| {
            (next.action, next.category) == (NEW_VERSION, change.category)
                && u64::try_from(next.bytes) == Ok(size_bytes)
        };
        if change.action == NEW_VERSION && change.bytes < 0 && changes.next_if(undoes).is_some() {
            continue;
        }
        let time_us = change.time_ns.max(0) / 1000;
        if change.bytes < 0 {
            let mut candidates = [category].into_iter().chain(0..CATEGORIES.len());
            let known = candidates.find_map(|category| live.get_mut(&(size_bytes, category))?.pop());
            let block = known.unwrap_or_else(|| builder.new_block(size_bytes, category));
            builder.ledger.free(Event { time_us, ..block });
            continue;
        }
        let block = builder.new_block(size_bytes, category);
        live.entry((size_bytes, category)).or_default().push(block);
        match change.action {
            PRE_EXISTING => builder.ledger.assume(block),
            _ => builder.ledger.allocate(Event { time_us, ..block }),
        }
    }
    builder.finish()
}

/// A horizontal slice of one category's area, by the rows in which it appears and is gone.
struct Slab {
    size_bytes: u64,
    born: usize,
    died: Option<usize>,
}

/// Each slab becomes a block. Within a row the frees come first, so no level exceeds one of the file's.
pub fn from_levels(times_us: &[i64], rows: &[LevelRow], budget: &Budget) -> Result<Snapshot, ImportError> {
    let mut builder = Builder::new(Source::MemoryLevels);
    let mut steps = Vec::new();
    for category in 0..CATEGORIES.len() {
        for slab in slabs(category, rows) {
            let block = builder.new_block(slab.size_bytes, category);
            steps.push((slab.born, true, block));
            steps.extend(slab.died.map(|row| (row, false, block)));
        }
        budget.check_events(steps.len())?;
    }
    steps.sort_by_key(|&(row, is_birth, _)| (row, is_birth));
    for (row, is_birth, block) in steps {
        let block = Event { time_us: times_us[row], ..block };
        match (row, is_birth) {
            (0, _) => builder.ledger.assume(block),
            (_, true) => builder.ledger.allocate(block),
            (_, false) => builder.ledger.free(block),
        }
    }
    builder.finish()
}

fn slabs(category: usize, rows: &[LevelRow]) -> Vec<Slab> {
    let (mut piled, mut gone) = (Vec::new(), Vec::new());
    let mut level = 0;
    for (row, levels) in rows.iter().enumerate() {
        let target = levels[1 + category] as u64;
        if target > level {
            piled.push(Slab { size_bytes: target - level, born: row, died: None });
            level = target;
        }
        while level > target
            && let Some(top) = piled.last_mut()
        {
            let size_bytes = top.size_bytes.min(level - target);
            gone.push(Slab { size_bytes, died: Some(row), ..*top });
            top.size_bytes -= size_bytes;
            level -= size_bytes;
            piled.pop_if(|top| top.size_bytes == 0);
        }
    }
    piled.extend(gone);
    piled
}
