//! What each distinct stack says, worked out once from the table of frameworks.

use super::frameworks::{self, Cue, Mark, Purpose};
use super::origin::{Origin, Origins, normal_path};
use crate::model::{FrameId, FrameText, Id, Phase, StackTable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// None for a stack that is empty or has nothing but unknown C++.
    pub phase: Option<Phase>,
    /// What the code that allocates here is known to hold.
    pub holds: Option<Purpose>,
    pub(super) site: Option<FrameId>,
    pub(super) marks: Marks,
}

impl Reading {
    pub fn has(self, mark: Mark) -> bool {
        self.marks.contains(mark)
    }
}

/// A set with a bit for each [`Mark`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u32);

impl Marks {
    fn of(mark: Mark) -> Self {
        Self(1 << mark as u32)
    }

    pub fn contains(self, mark: Mark) -> bool {
        self.0 & Self::of(mark).0 != 0
    }
}

impl FromIterator<Self> for Marks {
    fn from_iter<T: IntoIterator<Item = Self>>(sets: T) -> Self {
        Self(sets.into_iter().fold(0, |bits, set| bits | set.0))
    }
}

/// One for each stack.
pub fn read_all(table: &StackTable, origins: &Origins) -> Vec<Reading> {
    let frames = table.frames.ids().map(|frame| FrameReading::new(table.text(frame), origins.of(frame)));
    let reader = Reader { table, origins, frames: frames.collect() };
    table.stacks.values().map(|frames| reader.read(frames)).collect()
}

struct FrameReading {
    is_python: bool,
    cue: Option<Cue>,
    marks: Marks,
}

impl FrameReading {
    fn new(frame: FrameText, origin: Origin) -> Self {
        let is_python = frame.is_python();
        let path = if is_python { normal_path(frame.file).to_lowercase() } else { String::new() };
        let folder_and_file = path.rmatch_indices('/').nth(1).map_or(&*path, |(start, _)| &path[start..]);
        let matches = |part: &str, functions: &str| {
            let place = if part.contains('/') { &path } else { folder_and_file };
            place.contains(part) && functions.split(' ').any(|pattern| is_named(frame.name, pattern))
        };
        let cue = if is_python {
            frameworks::PYTHON.iter().find(|(part, functions, _)| matches(part, functions)).map(|row| row.2)
        } else if let Some(cue) = profiled_cue(frame.name) {
            Some(cue)
        } else {
            // A signature's arguments name types that say nothing about the function.
            let name = frame.name.split_once("(std::").map_or(frame.name, |(name, _)| name);
            frameworks::NATIVE.iter().find(|(part, _)| name.contains(part)).map(|row| row.1)
        };
        let marks = frameworks::MARKS.iter().filter(|(part, functions, _)| matches(part, functions));
        let marks = marks.map(|row| row.2).chain((origin == Origin::Operator).then_some(Mark::Operator));
        let marks = marks.chain(is_python.then_some(Mark::Python));
        Self { is_python, cue, marks: marks.map(Marks::of).collect() }
    }
}

pub fn profiled_cue(name: &str) -> Option<Cue> {
    let mut rows = frameworks::PROFILED.iter();
    rows.find(|(patterns, _)| patterns.split(' ').any(|pattern| is_named(name, pattern))).map(|row| row.1)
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
    origins: &'a Origins,
    frames: Vec<FrameReading>,
}

impl Reader<'_> {
    fn read(&self, frames: &[FrameId]) -> Reading {
        let (python, native): (Vec<FrameId>, Vec<FrameId>) =
            frames.iter().partition(|frame| self.frames[frame.index()].is_python);
        let cues_of =
            |frames: &[FrameId]| frames.iter().filter_map(|frame| self.frames[frame.index()].cue).collect();
        let (cues, native_cues): (Vec<Cue>, Vec<Cue>) = (cues_of(&python), cues_of(&native));

        let mut holds = first_held(&native_cues).or_else(|| first_held(&cues));
        let mut phase =
            python.first().map(|_| named_phase(&cues, holds)).or_else(|| operators_phase(&native_cues));
        let is_under_backward = cues
            .iter()
            .chain(&native_cues)
            .any(|cue| matches!(cue, Cue::In(Phase::Backward) | Cue::Recomputes));
        // Hooks step optimizers and drop gradients during backward; anything else there is backward's.
        if is_under_backward && !matches!(phase, Some(Phase::Optimizer | Phase::ZeroGrad)) {
            if phase == Some(Phase::Forward) && self.runs_forward_again(&python) {
                holds = holds.or(Some(Purpose::Recomputed));
            }
            phase = Some(Phase::Backward);
        }
        // Names such as `__getitem__` load a batch only outside the model.
        if holds == Some(Purpose::DataLoading) && phase == Some(Phase::Backward) {
            holds = None;
        }
        let is_convolution = |&frame| self.table.text(frame).name == frameworks::CONVOLUTION_FUNCTION;
        let convolution = python.first().is_some_and(is_convolution).then(|| Marks::of(Mark::Convolution));
        let marks = frames.iter().map(|frame| self.frames[frame.index()].marks).chain(convolution).collect();
        let most_telling = frames.iter().copied().min_by_key(|&frame| self.origins.of(frame));
        let site = most_telling.filter(|&frame| self.origins.of(frame) < Origin::Native);
        Reading { phase, holds, site, marks }
    }

    /// Compiled backward code lists the `forward` that it came from among its frames, without running it.
    fn runs_forward_again(&self, python: &[FrameId]) -> bool {
        python.iter().any(|&frame| {
            self.frames[frame.index()].cue == Some(Cue::Recomputes)
                || self.table.text(frame).name == frameworks::MODULE_CALL_FUNCTION
        })
    }
}

/// The innermost thing held, unless a frame further in names a phase.
fn first_held(cues: &[Cue]) -> Option<Purpose> {
    cues.iter().take_while(|cue| !matches!(cue, Cue::In(_))).find_map(|cue| match cue {
        Cue::Holds(purpose) => Some(*purpose),
        _ => None,
    })
}

/// For a stack without Python. A closure runs `zero_grad` and backward inside the optimizer's step.
fn operators_phase(cues: &[Cue]) -> Option<Phase> {
    let is_named = |phase| cues.contains(&Cue::In(phase)) || cues.contains(&Cue::Perhaps(phase));
    [Phase::ZeroGrad, Phase::Backward, Phase::Optimizer, Phase::Forward, Phase::User]
        .into_iter()
        .find(|&phase| is_named(phase))
}

fn named_phase(cues: &[Cue], holds: Option<Purpose>) -> Phase {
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
        Some(
            Purpose::Weights
                | Purpose::OptimizerSetup
                | Purpose::GradientBuffer
                | Purpose::FlatBuffers
                | Purpose::PartitionedGradients
        )
    );
    match (certain, possible) {
        (None | Some(Phase::User), Some(phase)) => phase,
        (Some(phase), _) => phase,
        (None, None) if builds => Phase::Setup,
        (None, None) => Phase::User,
    }
}
