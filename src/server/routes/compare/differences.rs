//! A table of signed differences, each drawn as a bar to the left or right of zero.

use askama::Template;

use crate::compare::{Change, Comparison, Difference};
use crate::model::{Bytes, Category};

const ROWS_SHOWN: usize = 12;
/// A bar starts in the middle of its cell.
const MIDDLE_PERCENT: f64 = 50.0;

#[derive(Template)]
#[template(path = "compare/differences.html")]
pub struct Differences {
    subject: &'static str,
    letters: Vec<String>,
    /// For each run, whether less than in the first is a saving.
    are_comparable: Vec<bool>,
    rows: Vec<Difference>,
    /// How many more rows changed.
    rest: usize,
    /// The difference that fills half a cell, the same in all tables.
    full_bytes: u64,
}

impl askama::filters::HtmlSafe for Differences {}

impl Differences {
    pub fn all(comparison: &Comparison) -> [Self; 3] {
        let Comparison { categories, lines, layers, runs, .. } = comparison;
        let changes = [categories, lines, layers].into_iter().flatten().flat_map(|row| &row.difference_bytes);
        let full_bytes = changes.map(|bytes| bytes.unsigned_abs()).max().unwrap_or(0).max(1);
        let table = |subject, mut rows: Vec<Difference>| {
            let rest = rows.iter().skip(ROWS_SHOWN).filter(|row| row.has_changed()).count();
            rows.truncate(ROWS_SHOWN);
            Self {
                subject,
                letters: runs.iter().map(|run| run.letter.clone()).collect(),
                are_comparable: (0..runs.len()).map(|run| comparison.is_comparable(run)).collect(),
                rows,
                rest,
                full_bytes,
            }
        };
        let changed = |rows: &[Difference]| rows.iter().filter(|row| row.has_changed()).cloned().collect();
        [
            table("category", categories.clone()),
            table("line", changed(lines)),
            table("layer", changed(layers)),
        ]
    }

    fn has_swatch(&self, row: &Difference) -> bool {
        self.subject == "category" && row.key.parse::<Category>().is_ok()
    }

    fn size(&self, row: &Difference, run: usize) -> Bytes {
        Bytes(row.bytes[run])
    }

    /// What follows a line's location in its title: ` in forward`.
    fn function<'a>(&self, row: &'a Difference) -> Option<&'a str> {
        row.title.strip_prefix(&row.key).filter(|_| self.subject == "line")
    }

    /// Where a difference's bar starts and how wide it is, in percent of its cell.
    fn bar(&self, bytes: &i64) -> (f64, f64) {
        let width = MIDDLE_PERCENT * bytes.unsigned_abs() as f64 / self.full_bytes as f64;
        (if *bytes < 0 { MIDDLE_PERCENT - width } else { MIDDLE_PERCENT }, width)
    }
}
