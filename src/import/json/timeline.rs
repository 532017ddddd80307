//! The two layouts of `export_memory_timeline`.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};

use super::guard::Guard;
use crate::import::ImportError;
use crate::import::profiler::{Change, LevelRow};
use crate::import::tree::Budget;

pub fn changes<'de, D: Deserializer<'de>>(
    parser: D,
    budget: &mut Budget,
    guard: &Guard,
) -> Result<Vec<Change>, D::Error> {
    let mut changes = Vec::new();
    guard.each(|change| push(&mut changes, change, budget)).deserialize(parser)?;
    Ok(changes)
}

/// The times in microseconds, and the levels at each.
pub fn levels<'de, D: Deserializer<'de>>(
    parser: D,
    budget: &mut Budget,
    guard: &Guard,
) -> Result<(Vec<i64>, Vec<LevelRow>), D::Error> {
    parser.deserialize_seq(Levels { budget, guard })
}

struct Levels<'a> {
    budget: &'a mut Budget,
    guard: &'a Guard,
}

impl<'de> Visitor<'de> for Levels<'_> {
    type Value = (Vec<i64>, Vec<LevelRow>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of times and a list of sizes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut lists: A) -> Result<Self::Value, A::Error> {
        let (mut times_us, mut rows) = (Vec::new(), Vec::new());
        lists.next_element_seed(self.guard.each(|time_us: f64| {
            times_us.push(time_us as i64);
            self.budget.check_events(times_us.len())
        }))?;
        lists.next_element_seed(self.guard.each(|row| push(&mut rows, row, self.budget)))?;
        if times_us.len() != rows.len() {
            return Err(de::Error::custom(format!(
                "it has {} times but {} rows of sizes",
                times_us.len(),
                rows.len()
            )));
        }
        Ok((times_us, rows))
    }
}

fn push<T>(rows: &mut Vec<T>, row: T, budget: &mut Budget) -> Result<(), ImportError> {
    rows.push(row);
    budget.records += 1;
    budget.check_events(rows.len())
}
