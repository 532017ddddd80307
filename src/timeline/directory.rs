//! Narrows a search in a long sorted column to a few neighbours.
//!
//! A chart makes thousands of searches, and in millions of rows most steps of a bisection miss the cache.

use serde::{Deserialize, Serialize};

use crate::column::{Column, Held};

/// A few cache lines.
const ROWS_PER_BUCKET: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub struct Directory {
    /// A key's bucket is the key without these low bits.
    bits: u32,
    /// For each bucket, and one more, the number of rows in earlier ones.
    starts: Column<u32>,
}

impl Directory {
    pub fn new<T>(rows: &[T], key: impl Fn(&T) -> u64) -> Self {
        let width = rows.last().map_or(0, &key) / rows.len().div_ceil(ROWS_PER_BUCKET).max(1) as u64;
        let bits = width.max(1).ilog2();
        let mut starts = vec![0];
        for (index, row) in (0..).zip(rows) {
            starts.resize((key(row) >> bits) as usize + 1, index);
        }
        starts.push(rows.len() as u32);
        Self { bits, starts: starts.into() }
    }

    /// As `rows.partition_point(is_before)`, where the answer changes at `key`.
    pub fn partition_point<T>(&self, rows: &[T], key: u64, is_before: impl FnMut(&T) -> bool) -> usize {
        let bucket = (key >> self.bits).min(self.starts.len() as u64 - 2) as usize;
        let (start, end) = (self.starts[bucket] as usize, self.starts[bucket + 1] as usize);
        start + rows[start..end].partition_point(is_before)
    }
}

impl Held for Directory {
    fn held_bytes(&self) -> u64 {
        self.starts.held_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_bisection_finds() {
        let bunched = (0..500).map(|row: u64| row * row / 300).chain([u64::MAX]).collect();
        for rows in [vec![], vec![7], (0..500).map(|row| row / 3 * 5).collect(), bunched] {
            let directory = Directory::new(&rows, |&row| row);
            for key in (0..900).chain([u64::MAX]) {
                let is_before = |&row: &u64| row <= key;
                assert_eq!(directory.partition_point(&rows, key, is_before), rows.partition_point(is_before));
            }
        }
    }
}
