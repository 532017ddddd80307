//! The calls of modules that a stack passes through, without the wrappers between them.

use super::frameworks::{CONTAINER_FILE, LAYER_FOLDER, LINEAR_WRAPPERS, WRAPPERS};
use super::origin::{Origin, Origins, normal_path};
use crate::model::{FrameId, StackId, StackTable, StringId};

/// Where a module is called. Only a loop, or a line that calls several, gives two modules the same site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallSite {
    /// The line of the parent's `forward`, or for an outermost module that of the program.
    line: Option<FrameId>,
    /// The last line in the parent's file, if that is in one of its helper methods.
    helper: Option<FrameId>,
    /// That of the module's own code.
    file: StringId,
    /// Whether the module is an adapted or quantised linear layer. The calls in one are left out.
    pub is_linear: bool,
}

impl CallSite {
    pub fn line(self) -> Option<FrameId> {
        self.helper.or(self.line)
    }
}

/// Where a module's code is: the line of its `forward`, and that of a method that `forward` leaves the work to.
pub type Progress = (FrameId, Option<FrameId>);

#[derive(Clone, Copy, Debug)]
pub struct ModuleCall {
    pub site: CallSite,
    pub progress: Progress,
}

pub fn of(table: &StackTable, origins: &Origins, stack: StackId) -> Option<Vec<ModuleCall>> {
    let mut python =
        table.stacks[stack].iter().rev().copied().filter(|&frame| origins.is_python(frame)).peekable();
    python.peek()?;
    let (mut calls, mut site) = (Vec::<ModuleCall>::new(), CallSite::default());
    for frame in python {
        let (file, origin) = (table.frames[frame].file, origins.of(frame));
        if is_module(table, origin, frame) {
            let path = &table.strings[file];
            let is_linear = origin == Origin::Library
                && LINEAR_WRAPPERS.iter().any(|folder| normal_path(path).contains(folder));
            calls.push(ModuleCall { site: CallSite { file, is_linear, ..site }, progress: (frame, None) });
            if is_linear {
                break;
            }
            site = CallSite { line: Some(frame), file, ..CallSite::default() };
        } else if let Some(call) = calls.last_mut() {
            if file == site.file {
                site.helper = Some(frame);
                call.progress.1.get_or_insert(frame);
            }
        } else if origin <= site.line.map_or(Origin::Library, |line| origins.of(line)) {
            site.line = Some(frame);
        }
    }
    Some(calls)
}

fn is_module(table: &StackTable, origin: Origin, frame: FrameId) -> bool {
    let text = table.text(frame);
    super::is_forward(text)
        && match origin {
            Origin::Own => true,
            Origin::Library => !WRAPPERS.iter().any(|wrapper| normal_path(text.file).contains(wrapper)),
            _ => normal_path(text.file).contains(LAYER_FOLDER) && text.file_name() != CONTAINER_FILE,
        }
}
