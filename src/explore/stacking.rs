//! Stacks blocks or segments in the bands of a chart, each on the older ones of its band.
//!
//! The work follows the number of items and the area of those that are drawn, and not items times columns.

use std::cmp::Reverse;
use std::ops::Range;

pub struct Item {
    pub band: usize,
    /// Those that show it.
    pub columns: Range<usize>,
    pub bytes: u64,
}

/// The columns in which an item keeps its place.
pub struct Run {
    /// An index into the items.
    pub item: usize,
    pub first: usize,
    pub last: usize,
    /// From the bottom of its band.
    pub offset: u64,
}

/// The level of each column, as a Fenwick tree: raising a stretch and reading a column each take log(columns).
#[derive(Clone)]
struct Levels(Vec<u64>);

impl Levels {
    fn raise(&mut self, columns: &Range<usize>, bytes: u64) {
        for (start, change) in [(columns.start, bytes), (columns.end, bytes.wrapping_neg())] {
            let mut place = start;
            while let Some(sum) = self.0.get_mut(place) {
                *sum = sum.wrapping_add(change);
                place |= place + 1;
            }
        }
    }

    fn at(&self, column: usize) -> u64 {
        let places = std::iter::successors(Some(column), |&place| (place & (place + 1)).checked_sub(1));
        places.fold(0, |level, place| level.wrapping_add(self.0[place]))
    }
}

pub struct Stack {
    levels: Vec<Levels>,
    pub runs: Vec<Run>,
}

impl Stack {
    /// The items come oldest first. `is_shown` gets one that `is_drawn`, a column and its offset there.
    /// Of more runs than `most_runs`, those with the least area are left out.
    pub fn new(
        items: &[Item],
        [bands, columns, most_runs]: [usize; 3],
        is_drawn: impl Fn(&Item) -> bool,
        is_shown: impl Fn(&Item, usize, u64) -> bool,
    ) -> Self {
        let (mut levels, mut runs) = (vec![Levels(vec![0; columns]); bands], Vec::<Run>::new());
        for (index, item) in items.iter().enumerate() {
            let levels = &mut levels[item.band];
            for column in if is_drawn(item) { item.columns.clone() } else { 0..0 } {
                let offset = levels.at(column);
                match runs.last_mut() {
                    _ if !is_shown(item, column, offset) => {}
                    Some(run) if (run.item, run.offset, run.last + 1) == (index, offset, column) => {
                        run.last = column
                    }
                    _ => runs.push(Run { item: index, first: column, last: column, offset }),
                }
            }
            levels.raise(&item.columns, item.bytes);
        }
        if runs.len() > most_runs {
            let area = |run: &Run| (run.last + 1 - run.first) as u128 * u128::from(items[run.item].bytes);
            runs.sort_by_key(|run| Reverse(area(run)));
            runs.truncate(most_runs);
            runs.sort_by_key(|run| (run.item, run.first));
        }
        Self { levels, runs }
    }

    pub fn heights(&self, band: usize) -> Vec<u64> {
        let levels = &self.levels[band];
        (0..levels.0.len()).map(|column| levels.at(column)).collect()
    }
}
