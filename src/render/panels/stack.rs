//! A call stack as the page lists it.

use serde::Serialize;

use crate::analysis::Analysis;
use crate::classify::Origin;
use crate::model::{FrameId, StackId, StringId};

#[derive(Clone, Debug, Serialize)]
pub struct StackFrame {
    /// `model.py:39`, or the short name of a C++ node or operator.
    location: String,
    function: String,
    file: String,
    is_python: bool,
    /// Whether it is the user's own, or else the line that stands for the stack. The others are folded.
    is_telling: bool,
    fx_source: Option<String>,
}

/// Innermost first. The file's order holds only within a language, so C++ comes before Python.
pub fn frames(analysis: &Analysis, stack: StackId) -> Vec<StackFrame> {
    let table = &analysis.snapshot.stacks;
    let describe = |&frame: &FrameId| {
        let (text, fx_source) = (table.text(frame), self::text(analysis, table.frames[frame].fx_source));
        let is_site = analysis.code.site(stack) == Some(frame);
        StackFrame {
            location: analysis.location(frame),
            function: text.name.to_owned(),
            file: text.file.to_owned(),
            is_python: text.is_python(),
            is_telling: is_site || fx_source.is_some() || analysis.code.origin(frame) == Origin::Own,
            fx_source,
        }
    };
    let mut frames: Vec<_> = table.stacks[stack].iter().map(describe).collect();
    frames.sort_by_key(|frame| frame.is_python);
    frames
}

/// None for the empty string.
pub fn text(analysis: &Analysis, id: StringId) -> Option<String> {
    (id != StringId::default()).then(|| analysis.snapshot.stacks.strings[id].to_string())
}
