//! Tells which libraries a program uses from the paths of its frames.

use crate::analysis::Analysis;
use crate::classify::normal_path;
use crate::model::FrameText;

/// Whether a Python frame's path has one of these parts, on any platform.
pub fn is_in(frame: FrameText, parts: &[&str]) -> bool {
    let has_part = |path: String| parts.iter().any(|part| path.contains(part));
    frame.is_python() && has_part(normal_path(frame.file))
}

/// Whether any frame of the snapshot is in such a file.
pub fn runs_through(analysis: &Analysis, parts: &[&str]) -> bool {
    let table = &analysis.snapshot.stacks;
    table.frames.ids().any(|frame| is_in(table.text(frame), parts))
}
