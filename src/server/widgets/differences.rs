//! A table of signed differences, each drawn as a bar to the left or right of zero.

use askama::Template;

use crate::compare::{Change, Comparison, Difference};
use crate::model::{Bytes, Category};

const ROWS_SHOWN: usize = 12;
/// A bar starts in the middle of its cell.
const MIDDLE_PERCENT: f64 = 50.0;

#[derive(Template)]
#[template(path = "differences.html")]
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
    pub fn all(comparison: &Comparison) -> Vec<Self> {
        let Comparison { categories, modules, lines, layers, runs, .. } = comparison;
        let full_bytes = largest_change([categories, modules, lines, layers].into_iter().flatten());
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
        let tables = [
            Some(table("category", categories.clone())),
            (!modules.is_empty()).then(|| table("module", changed(modules))),
            Some(table("line", changed(lines))),
            Some(table("layer", changed(layers))),
        ];
        tables.into_iter().flatten().collect()
    }

    /// For one run or two, of which only the categories are known.
    pub fn by_category(rows: Vec<Difference>, is_comparable: bool) -> Self {
        let runs = rows.first().map_or(0, |row| row.bytes.len());
        Self {
            subject: "category",
            letters: ('A'..).take(runs).map(String::from).collect(),
            are_comparable: vec![is_comparable; runs],
            full_bytes: largest_change(&rows),
            rows,
            rest: 0,
        }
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

fn largest_change<'a>(rows: impl IntoIterator<Item = &'a Difference>) -> u64 {
    let changes = rows.into_iter().flat_map(|row| &row.difference_bytes);
    changes.map(|bytes| bytes.unsigned_abs()).max().unwrap_or(0).max(1)
}
