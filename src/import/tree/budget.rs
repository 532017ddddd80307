//! Keeps time and memory in proportion to what a file really holds.
//!
//! A few bytes can name a large list again and again, and a small archive can unpack to billions of
//! empty lists. So copying is earned by bytes read, and memory by the records of a snapshot.

use std::cell::Cell;

use crate::import::{Extent, ImportError, Limits};

/// Above the memo slots, keys and values that any event, frame, block or annotation brings.
const VALUES_PER_RECORD: u64 = 48;
/// Text is held against the budget at this rate, so an event can bring some kilobytes of metadata.
const TEXT_BYTES_PER_VALUE: usize = 64;
/// Likewise for the frame ids of a stack, which are small and quick to copy.
const FRAMES_PER_VALUE: usize = 16;
/// A parser's step that keeps nothing costs only a little time.
const STEPS_PER_VALUE: u64 = 16;
/// Frames earn memory as records do, up to this many for each record.
const FRAMES_PER_RECORD: u64 = 4096;
/// So do the other dicts of a snapshot, up to one for this many events of the limit on events.
const EVENTS_PER_DICT: u64 = 10;
/// Every table is indexed by 32 bits, with room for what a parser adds between two checks.
const MAX_VALUES: u64 = 4_000_000_000;
/// The watcher of the limits is told after this many more events and values.
const REPORT_STRIDE: u64 = 4096;

#[derive(Default)]
pub struct Budget {
    limits: Limits,
    /// Events and the other dicts of a snapshot seen so far, frames aside.
    pub records: u64,
    frames: u64,
    dicts: u64,
    steps: u64,
    /// Values that the tree keeps, text counted by its size.
    pub(super) held: u64,
    copied: u64,
    read_bytes: u64,
    held_by_parser: u64,
    reported: Cell<u64>,
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        Self { limits: limits.clone(), ..Self::default() }
    }

    /// Parsers call this every so often, with the number of values that they hold themselves.
    pub fn check(&mut self, read_bytes: u64, held_by_parser: usize) -> Result<(), ImportError> {
        (self.read_bytes, self.held_by_parser) = (read_bytes, held_by_parser as u64);
        let used = (self.held + self.held_by_parser).max(self.steps / STEPS_PER_VALUE);
        self.allow(used, (self.records + self.frames).saturating_mul(VALUES_PER_RECORD))
    }

    pub fn count_steps(&mut self, count: usize) {
        self.steps += count as u64;
    }

    /// A stack that is deeper than one batch of a pickle takes a step for each frame.
    pub fn refund_steps(&mut self, count: usize) {
        self.steps = self.steps.saturating_sub(count as u64);
    }

    /// Frames come before the first event or block that they belong to.
    pub fn count_frame(&mut self) {
        self.frames += u64::from(self.frames < (self.records + 1) * FRAMES_PER_RECORD);
    }

    /// A segment, block or annotation.
    pub fn count_dict(&mut self) {
        self.dicts += 1;
        self.records += u64::from(self.dicts <= self.most_events() / EVENTS_PER_DICT);
    }

    fn most_events(&self) -> u64 {
        MAX_VALUES.min(self.limits.max_events.into())
    }

    /// Accounts for going over `count` values once more.
    pub fn copy(&mut self, count: usize) -> Result<(), ImportError> {
        self.copied += count as u64;
        // A reference to a record takes at least two bytes of the file, and a record of its own many more.
        self.allow(self.copied, self.read_bytes / 2)
    }

    /// For text that is copied, or that later stages will search.
    pub fn copy_text(&mut self, text: &str) -> Result<(), ImportError> {
        self.copy(text.len() / TEXT_BYTES_PER_VALUE)
    }

    pub fn copy_frames(&mut self, count: usize) -> Result<(), ImportError> {
        self.copy(count / FRAMES_PER_VALUE)
    }

    pub fn hold_text(&mut self, text: &str) {
        self.held += 1 + (text.len() / TEXT_BYTES_PER_VALUE) as u64;
    }

    pub fn hold_frames(&mut self, count: usize) {
        self.held += (count / FRAMES_PER_VALUE) as u64;
    }

    pub fn check_events(&self, count: usize) -> Result<(), ImportError> {
        let limit = self.most_events() as u32;
        if count > limit as usize {
            Err(ImportError::TooManyEvents(limit))
        } else {
            self.report(count as u64)
        }
    }

    fn report(&self, events: u64) -> Result<(), ImportError> {
        let values = self.held + self.held_by_parser;
        if events + values <= self.reported.get() + REPORT_STRIDE {
            return Ok(());
        }
        self.reported.set(events + values);
        self.limits.watch.report(Extent { events, values, window_bytes: 0 })
    }

    #[inline]
    pub fn check_nesting(&self, depth: usize) -> Result<(), ImportError> {
        let limit = self.limits.nesting();
        if depth > limit as usize { Err(ImportError::TooDeep(limit)) } else { Ok(()) }
    }

    fn allow(&self, used: u64, earned: u64) -> Result<(), ImportError> {
        let limit = self.limits.max_extra_values;
        let is_over = used > earned.saturating_add(limit).min(MAX_VALUES);
        if is_over { Err(ImportError::TooManyValues(limit)) } else { Ok(()) }
    }
}
