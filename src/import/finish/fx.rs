//! Code that FX generated can say which lines of the model it came from. Those lines join its stacks.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Frame, FrameId, Id, Snapshot, StackId, StackTable, StringId};

/// The innermost lines are the telling ones, and a file must not multiply its stacks without bound.
const MOST_LINES: usize = 16;

pub fn add_original_lines(snapshot: &mut Snapshot) {
    let table = &mut snapshot.stacks;
    if table.frames.values().all(|frame| frame.fx_source == StringId::default()) {
        return;
    }
    let mut parsed = foldhash::HashMap::default();
    let sources: Vec<_> = table.frames.values().map(|frame| frame.fx_source).collect();
    for &source in &sources {
        parsed.entry(source).or_insert_with(|| original_lines(table, source));
    }
    let widened = (0..table.stacks.len()).map(StackId::new).map(|id| {
        let frames = &table.stacks[id];
        let lines_of = |frame: &FrameId| sources.get(frame.index()).map_or(&[][..], |source| &parsed[source]);
        match frames.iter().position(|frame| !lines_of(frame).is_empty()) {
            // An exported snapshot has them already.
            Some(index) if !frames[index + 1..].starts_with(lines_of(&frames[index])) => {
                let (inner, outer) = frames.split_at(index + 1);
                let all = [inner, lines_of(&frames[index]), outer].concat();
                table.stacks.intern(all.into())
            }
            _ => id,
        }
    });
    let widened: Vec<_> = widened.collect();
    for device in &mut snapshot.devices {
        let of_segments = device.segments.iter_mut().flat_map(|segment| {
            segment.blocks.iter_mut().map(|block| &mut block.stack).chain([&mut segment.stack])
        });
        device.events.stack.iter_mut().chain(of_segments).for_each(|id| *id = widened[id.index()]);
    }
}

/// The frames of a Python traceback, innermost first.
fn original_lines(table: &mut StackTable, source: StringId) -> Vec<FrameId> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"File "([^"\n]+)", line ([0-9]+), in (\S+)"#).expect("a valid pattern")
    });
    let text = table.strings[source].clone();
    let found: Vec<_> = LINE.captures_iter(&text).collect();
    let frames = found.iter().rev().take(MOST_LINES).map(|parts| {
        let [file, name] = [&parts[1], &parts[3]].map(|text| table.strings.intern_borrowed(text));
        table.frames.intern(Frame { name, file, line: parts[2].parse().unwrap_or(0), ..Frame::default() })
    });
    frames.collect()
}
