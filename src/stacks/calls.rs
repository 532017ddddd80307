//! The calls of modules that a stack passes through, without the wrappers between them.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::frameworks::{CONTAINER_FILE, LAYER_FOLDER, LINEAR_WRAPPERS, WRAPPERS};
use super::origin::{Origin, Origins, normal_path};
use crate::model::{FrameId, Id, StackId, StackTable, StringId};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleCall {
    pub site: CallSite,
    pub progress: Progress,
}

/// What lies deeper is left out.
const MOST_CALLS: usize = 24;

/// The calls of each stack, the outermost first. Stacks that differ only further in share theirs.
pub struct CallChains {
    distinct: IndexSet<Vec<ModuleCall>, RandomState>,
    of_stack: Vec<Option<usize>>,
}

impl CallChains {
    pub fn new(table: &StackTable, origins: &Origins) -> Self {
        let modules: Vec<_> =
            table.frames.ids().map(|frame| module_at(table, origins.of(frame), frame)).collect();
        let mut distinct = IndexSet::default();
        let chains = table.stacks.values().map(|frames| chain(table, origins, &modules, frames));
        let of_stack = chains.map(|chain| Some(distinct.insert_full(chain?).0)).collect();
        Self { distinct, of_stack }
    }

    /// None for a stack without Python, which does not say where it is.
    pub fn of(&self, stack: StackId) -> Option<&[ModuleCall]> {
        self.of_stack[stack.index()].map(|index| &*self.distinct[index])
    }

    pub fn are_empty(&self) -> bool {
        self.distinct.iter().all(Vec::is_empty)
    }
}

/// `modules` has [`module_at`] for each frame.
fn chain(
    table: &StackTable,
    origins: &Origins,
    modules: &[Option<CallSite>],
    frames: &[FrameId],
) -> Option<Vec<ModuleCall>> {
    let mut python = frames.iter().rev().copied().filter(|&frame| origins.is_python(frame)).peekable();
    python.peek()?;
    let (mut calls, mut site) = (Vec::<ModuleCall>::new(), CallSite::default());
    for frame in python {
        if let Some(CallSite { file, is_linear, .. }) = modules[frame.index()] {
            calls.push(ModuleCall { site: CallSite { file, is_linear, ..site }, progress: (frame, None) });
            if is_linear || calls.len() == MOST_CALLS {
                break;
            }
            site = CallSite { line: Some(frame), file, ..CallSite::default() };
        } else if let Some(call) = calls.last_mut() {
            if table.frames[frame].file == site.file {
                site.helper = Some(frame);
                call.progress.1.get_or_insert(frame);
            }
        } else if origins.of(frame) <= site.line.map_or(Origin::Library, |line| origins.of(line)) {
            site.line = Some(frame);
        }
    }
    Some(calls)
}

/// For a frame in a module's `forward`: a site that lacks only its lines.
fn module_at(table: &StackTable, origin: Origin, frame: FrameId) -> Option<CallSite> {
    let is_wrapper = |folder: &&str| normal_path(table.text(frame).file).contains(folder);
    is_module(table, origin, frame).then(|| CallSite {
        file: table.frames[frame].file,
        is_linear: origin == Origin::Library && LINEAR_WRAPPERS.iter().any(is_wrapper),
        ..CallSite::default()
    })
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
