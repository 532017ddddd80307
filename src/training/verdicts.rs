//! The verdict on each allocation. Millions share a few dozen, so the column holds only their numbers.

use std::ops::Index;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::column::{Column, Held};
use crate::model::{AllocationId, Id};

#[derive(Debug, Serialize, Deserialize)]
pub struct Verdicts {
    distinct: Vec<Verdict>,
    numbers: Column<u16>,
}

impl Verdicts {
    pub fn distinct(&self) -> &[Verdict] {
        &self.distinct
    }
}

impl FromIterator<Verdict> for Verdicts {
    fn from_iter<T: IntoIterator<Item = Verdict>>(verdicts: T) -> Self {
        let mut distinct = IndexSet::<_, RandomState>::default();
        let mut number_of = |verdict| {
            u16::try_from(distinct.insert_full(verdict).0).expect("there are few reasons and few labels")
        };
        // Neighbours mostly agree, and comparing is quicker than hashing.
        let mut last = None;
        let numbers = verdicts.into_iter().map(|verdict| match last {
            Some((known, number)) if known == verdict => number,
            _ => last.insert((verdict, number_of(verdict))).1,
        });
        Self { numbers: numbers.collect(), distinct: distinct.into_iter().collect() }
    }
}

impl Index<AllocationId> for Verdicts {
    type Output = Verdict;

    #[inline]
    fn index(&self, id: AllocationId) -> &Verdict {
        &self.distinct[usize::from(self.numbers[id.index()])]
    }
}

impl Held for Verdicts {
    fn held_bytes(&self) -> u64 {
        self.numbers.held_bytes()
    }
}
