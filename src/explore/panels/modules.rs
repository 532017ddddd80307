//! The tree of modules at the cursor.

use serde::Serialize;

use super::parts::Amount;
use crate::analysis::DeviceView;
use crate::analysis::modules::{Holding, ModuleTable, Purpose};
use crate::explore::view::View;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Modules {
    /// The titles of the purposes that any module holds memory for.
    columns: Vec<&'static str>,
    total: Held,
    /// In forward order. Each comes before its children, which add up to it.
    rows: Vec<TreeRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Held {
    amount: Amount,
    /// One for each column.
    cells: Vec<u64>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct TreeRow {
    key: String,
    name: String,
    depth: usize,
    copies: usize,
    is_even: bool,
    odd_bytes: Option<i64>,
    is_numbered: bool,
    /// Where it is called, for a module that only stacks show.
    call: Option<String>,
    #[serde(flatten)]
    held: Held,
}

impl Modules {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let table = ModuleTable::new(device, &view.search().cohorts_at(device, view.cursor(device)));
        let purposes: Vec<_> = table.purposes().collect();
        let held = |holding: Holding| Held {
            cells: purposes.iter().map(|&purpose| holding.purposes[purpose as usize]).collect(),
            amount: holding.tally.into(),
        };
        let rows = table.rows.into_iter().map(|row| TreeRow {
            key: row.key,
            name: row.name,
            depth: row.depth,
            copies: row.copies,
            is_even: row.is_even,
            odd_bytes: row.odd_bytes,
            is_numbered: row.is_numbered,
            call: row.call.map(|frame| device.analysis.location(frame)),
            held: held(row.holding),
        });
        Self {
            columns: purposes.iter().copied().map(Purpose::title).collect(),
            rows: rows.collect(),
            total: held(table.total),
        }
    }
}
