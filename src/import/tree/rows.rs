//! The table of events while a file is read. A second thread fills its columns, batch by batch.
//!
//! A quarter of the time to read goes into the fresh pages of those columns, and the parser need not wait for them.

use std::mem;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use crate::model::{Event, Events};

/// Few enough to stay in the processor's cache.
const BATCH_ROWS: usize = 4096;
/// As many as the parser makes while the thread moves a column that has grown.
const BATCHES_AHEAD: usize = 16;

#[derive(Default)]
pub struct Rows {
    count: usize,
    /// The latest ones.
    batch: Vec<Event>,
    /// All earlier ones, unless the filler has them.
    columns: Events,
    filler: Option<(SyncSender<Vec<Event>>, JoinHandle<Events>)>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        self.batch.push(event);
        self.count += 1;
        if self.batch.len() == BATCH_ROWS {
            self.hand_over();
        }
    }

    /// Waits until all rows are in the columns.
    pub fn columns(&mut self) -> &mut Events {
        if let Some((batches, filler)) = self.filler.take() {
            drop(batches);
            self.columns = filler.join().unwrap_or_else(|panic| resume_unwind(panic));
        }
        self.columns.extend(self.batch.drain(..));
        &mut self.columns
    }

    pub fn into_columns(mut self) -> Events {
        mem::take(self.columns())
    }

    #[cold]
    fn hand_over(&mut self) {
        let (batches, _) = self.filler.get_or_insert_with(|| {
            let (mut columns, (batches, inbox)) =
                (mem::take(&mut self.columns), mpsc::sync_channel(BATCHES_AHEAD));
            let fill = move || {
                columns.extend(inbox.into_iter().flatten());
                columns
            };
            (batches, thread::spawn(fill))
        });
        // It fails only if the filler has panicked, which `columns` passes on.
        _ = batches.send(mem::replace(&mut self.batch, Vec::with_capacity(BATCH_ROWS)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_order_whenever_the_columns_are_asked_for() {
        let mut rows = Rows::default();
        let count = 5 * BATCH_ROWS as u64 + 7;
        for address in 0..count {
            rows.push(Event { address, ..Event::default() });
            if [3, 2 * BATCH_ROWS as u64].contains(&address) {
                assert_eq!(rows.columns().len() as u64, address + 1);
            }
        }
        assert_eq!(rows.len() as u64, count);
        assert_eq!(rows.into_columns().address, Vec::from_iter(0..count));
    }
}
