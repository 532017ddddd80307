//! What each distinct stack says, worked out once from the table of frameworks.

use super::code::{Code, Origin};
use super::frameworks::{self, Cue};
use super::paths::normal_path;
use super::reason::Reason;
use crate::model::{FrameId, FrameText, Id, Phase, StackId, StackTable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// None for a stack that is empty or has nothing but unknown C++.
    pub phase: Option<Phase>,
    /// What the code that allocates here is known to hold.
    pub holds: Option<Reason>,
    /// With C++ names, a workspace would have shown as one.
    pub has_operator: bool,
    pub is_convolution: bool,
}

#[derive(Debug)]
pub struct Readings {
    by_stack: Vec<Reading>,
    pub uses_ddp: bool,
    pub has_convolutions: bool,
    pub has_operators: bool,
    /// The most tensors per parameter that any optimizer on a stack keeps.
    pub named_states: Option<usize>,
}

impl Readings {
    pub fn new(table: &StackTable, code: &Code) -> Self {
        let cues: Vec<_> = table.frames.ids().map(|frame| cue(table.text(frame))).collect();
        let is_python: Vec<_> = table.frames.ids().map(|frame| table.text(frame).is_python()).collect();
        let reader = Reader { table, code, cues, is_python };
        let frames = || table.frames.ids().map(|frame| table.text(frame)).filter(|frame| frame.is_python());
        let steps = frames().filter(|frame| frame.name == "step");
        let by_stack: Vec<_> = table.stacks.values().map(|frames| reader.read(frames)).collect();
        Self {
            uses_ddp: frames().any(|frame| normal_path(frame.file).ends_with(frameworks::DDP_FILE)),
            has_convolutions: by_stack.iter().any(|reading| reading.is_convolution),
            has_operators: by_stack.iter().any(|reading| reading.has_operator),
            named_states: steps.filter_map(|frame| frameworks::states_of_optimizer(frame.file_name())).max(),
            by_stack,
        }
    }

    pub fn of(&self, stack: StackId) -> Reading {
        self.by_stack[stack.index()]
    }
}

fn cue(frame: FrameText) -> Option<Cue> {
    if !frame.is_python() {
        // A signature's arguments name types that say nothing about the function.
        let name = frame.name.split_once("(std::").map_or(frame.name, |(name, _)| name);
        return frameworks::NATIVE.iter().find(|(part, _)| name.contains(part)).map(|&(_, cue)| cue);
    }
    let path = normal_path(frame.file).to_lowercase();
    let folder_and_file = path.rmatch_indices('/').nth(1).map_or(&*path, |(start, _)| &path[start..]);
    let is_at =
        |part: &str| if part.contains('/') { path.contains(part) } else { folder_and_file.contains(part) };
    let is_among = |functions: &str| functions.split(' ').any(|pattern| is_named(frame.name, pattern));
    let row = frameworks::PYTHON.iter().find(|(part, functions, _)| is_at(part) && is_among(functions));
    row.map(|&(_, _, cue)| cue)
}

fn is_named(name: &str, pattern: &str) -> bool {
    let text = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => name.contains(text),
        (true, false) => name.ends_with(text),
        (false, true) => name.starts_with(text),
        (false, false) => name == text,
    }
}

struct Reader<'a> {
    table: &'a StackTable,
    code: &'a Code,
    cues: Vec<Option<Cue>>,
    is_python: Vec<bool>,
}

impl Reader<'_> {
    fn read(&self, frames: &[FrameId]) -> Reading {
        let (python, native): (Vec<FrameId>, Vec<FrameId>) =
            frames.iter().partition(|frame| self.is_python[frame.index()]);
        let cues_of =
            |frames: &[FrameId]| frames.iter().filter_map(|frame| self.cues[frame.index()]).collect();
        let (cues, native_cues): (Vec<Cue>, Vec<Cue>) = (cues_of(&python), cues_of(&native));

        let mut holds = first_held(&native_cues).or_else(|| first_held(&cues));
        let mut phase = python.first().map(|_| named_phase(&cues, holds));
        let is_under_backward = cues
            .iter()
            .chain(&native_cues)
            .any(|cue| matches!(cue, Cue::In(Phase::Backward) | Cue::Recomputes));
        // Hooks step optimizers and drop gradients during backward; anything else there is backward's.
        if is_under_backward && !matches!(phase, Some(Phase::Optimizer | Phase::ZeroGrad)) {
            if phase == Some(Phase::Forward) && self.runs_forward_again(&python) {
                holds = holds.or(Some(Reason::Recomputed));
            }
            phase = Some(Phase::Backward);
        }
        // Names such as `__getitem__` load a batch only outside the model.
        if holds == Some(Reason::DataLoading) && phase == Some(Phase::Backward) {
            holds = None;
        }
        let is_convolution = |&frame| self.table.text(frame).name == frameworks::CONVOLUTION_FUNCTION;
        Reading {
            phase,
            holds,
            has_operator: native.iter().any(|&frame| self.code.origin(frame) == Origin::Operator),
            is_convolution: python.first().is_some_and(is_convolution),
        }
    }

    /// Compiled backward code lists the `forward` that it came from among its frames, without running it.
    fn runs_forward_again(&self, python: &[FrameId]) -> bool {
        python.iter().any(|&frame| {
            self.cues[frame.index()] == Some(Cue::Recomputes)
                || self.table.text(frame).name == frameworks::MODULE_CALL_FUNCTION
        })
    }
}

/// The innermost thing held, unless a frame further in names a phase.
fn first_held(cues: &[Cue]) -> Option<Reason> {
    cues.iter().take_while(|cue| !matches!(cue, Cue::In(_))).find_map(|cue| match cue {
        Cue::Holds(reason) => Some(*reason),
        _ => None,
    })
}

fn named_phase(cues: &[Cue], holds: Option<Reason>) -> Phase {
    let certain = cues.iter().find_map(|cue| match cue {
        Cue::In(phase) => Some(*phase),
        Cue::Recomputes => Some(Phase::Forward),
        _ => None,
    });
    let possible = cues.iter().rev().find_map(|cue| match cue {
        Cue::Perhaps(phase) => Some(*phase),
        _ => None,
    });
    let builds = matches!(
        holds,
        Some(Reason::Weights | Reason::OptimizerSetup | Reason::GradientBuffer | Reason::FlatBuffers)
    );
    match (certain, possible) {
        (None | Some(Phase::User), Some(phase)) => phase,
        (Some(phase), _) => phase,
        (None, None) if builds => Phase::Setup,
        (None, None) => Phase::User,
    }
}
