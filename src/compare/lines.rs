//! Matches lines of code between runs.
//!
//! Runs come from different directories, so a line is known by its file's name, its function and its
//! number. An edit further up moves the numbers: a function with as many allocating lines as in the
//! first run is matched line by line.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{Difference, Holdings, largest_first};
use crate::analysis::{Analysis, Tally};
use crate::model::FrameId;

/// A Python file's name and a function in it. C++ has only its short name, as its lines move with each build.
type Function = (String, String);

pub fn by_line(sides: &[Holdings]) -> Vec<Difference> {
    let functions: Vec<_> = sides.iter().map(|side| allocating_lines(side.view.analysis)).collect();
    let mut rows: BTreeMap<Option<(Function, u32)>, Vec<u64>> = BTreeMap::new();
    for (index, side) in sides.iter().enumerate() {
        let analysis = side.view.analysis;
        for (frame, tally) in Tally::by_line(side.view, side.alive.iter().copied()) {
            let place = frame.map(|frame| {
                let (function, line) = place(analysis, frame);
                let moved = functions[0]
                    .get(&function)
                    .and_then(|first| counterpart(line, functions[index].get(&function)?, first));
                (function, moved.unwrap_or(line))
            });
            rows.entry(place).or_insert_with(|| vec![0; sides.len()])[index] += tally.bytes;
        }
    }
    largest_first(rows.into_iter().map(|(place, bytes)| row(place.as_ref(), bytes)))
}

fn place(analysis: &Analysis, frame: FrameId) -> (Function, u32) {
    let text = analysis.snapshot.stacks.text(frame);
    if text.is_python() {
        ((text.file_name().to_owned(), text.name.to_owned()), text.line)
    } else {
        ((analysis.location(frame), String::new()), 0)
    }
}

/// Each function's lines that stand for a stack, in order.
fn allocating_lines(analysis: &Analysis) -> BTreeMap<Function, Vec<u32>> {
    let sites = analysis.snapshot.stacks.stacks.ids().filter_map(|stack| analysis.code.site(stack));
    let places: BTreeSet<_> =
        BTreeSet::from_iter(sites).into_iter().map(|site| place(analysis, site)).collect();
    let mut functions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (function, line) in places {
        functions.entry(function).or_default().push(line);
    }
    functions
}

fn counterpart(line: u32, lines: &[u32], first_lines: &[u32]) -> Option<u32> {
    let rank = lines.binary_search(&line).ok()?;
    (lines.len() == first_lines.len()).then(|| first_lines[rank])
}

fn row(place: Option<&(Function, u32)>, bytes: Vec<u64>) -> Difference {
    let (key, title) = match place {
        None => ("none".to_owned(), "No stack".to_owned()),
        Some(((name, _), 0)) => (name.clone(), name.clone()),
        Some(((file, function), line)) => (format!("{file}:{line}"), format!("{file}:{line} in {function}")),
    };
    Difference::new(&key, &title, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixtures::analyse;
    use crate::compare::Basis;
    use crate::timeline::sketch::Sketch;

    fn rows(runs: [&[(u64, &str)]; 2]) -> Vec<(String, Vec<u64>)> {
        let analyses = runs.map(|blocks| {
            let mut sketch = Sketch::default();
            for &(bytes, stack) in blocks {
                sketch.alloc(bytes, stack);
            }
            analyse(sketch.finish())
        });
        let sides = analyses.each_ref().map(|analysis| Holdings::new(analysis.default_device(), Basis::Peak));
        by_line(&sides).into_iter().map(|row| (row.key, row.bytes)).collect()
    }

    #[test]
    fn lines_match_across_directories_and_platforms() {
        let found = rows([&[(100, "ana/net.py:7:forward")], &[(40, r"runs\42\net.py:7:forward")]]);
        assert_eq!(found, [("net.py:7".to_owned(), vec![100, 40])]);
    }

    #[test]
    fn lines_that_an_edit_moved_keep_their_row() {
        let before = [(100, "net.py:7:forward"), (50, "net.py:9:forward")];
        let after = [(100, "net.py:9:forward"), (20, "net.py:11:forward")];
        let expected = [("net.py:9".to_owned(), vec![50, 20]), ("net.py:7".to_owned(), vec![100, 100])];
        assert_eq!(rows([&before, &after]), expected);
    }

    #[test]
    fn a_new_line_gets_a_row_of_its_own() {
        let found =
            rows([&[(100, "net.py:7:forward")], &[(100, "net.py:7:forward"), (30, "net.py:5:forward")]]);
        assert_eq!(found, [("net.py:5".to_owned(), vec![0, 30]), ("net.py:7".to_owned(), vec![100, 100])]);
    }
}
