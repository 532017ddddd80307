//! The moment that findings explain, with what is alive at it, and the questions that they all ask.

use foldhash::{HashMap, HashSet};

use super::finding::{Finding, Kind, Words};
use crate::allocator::Failure;
use crate::analysis::{DeviceView, Tally};
use crate::model::{AllocationId, FrameId, MIB, Moment, Percent, StackId, reaches};
use crate::stacks::{Mark, Origin, is_forward};
use crate::training::Training;

/// Nobody changes a program to save less.
const LEAST_BYTES: u64 = MIB;
/// Memory that does no work, and that one line would free, is worth a finding from this share of the peak on.
pub const WASTE_SHARE: f64 = 0.02;
/// Enough to show where most of a finding's bytes lie.
const LINES_LISTED: usize = 5;

pub struct Scene<'a> {
    pub view: DeviceView<'a>,
    pub training: Training<'a>,
    /// The OOM that ended the program, else the peak.
    pub moment: Moment,
    /// Requested bytes at that moment.
    pub bytes: u64,
    pub alive: Vec<AllocationId>,
    /// The last request. Whatever follows only tears the program down.
    pub horizon: Moment,
    pub ends_in_oom: bool,
    /// How many passes there are up to the last backward.
    pub trained_passes: usize,
    /// The GPU's whole memory, where the user or the recorder tells it.
    pub device_bytes: Option<u64>,
}

impl<'a> Scene<'a> {
    pub fn new(view: DeviceView<'a>, device_bytes: Option<u64>) -> Self {
        let timeline = view.timeline;
        let last_birth = timeline.allocations.last().map_or(Moment::START, |allocation| allocation.born);
        let fatal = view.training.fatal_oom();
        let moment = fatal.unwrap_or_else(|| timeline.peak().moment);
        Self {
            view,
            training: view.training,
            moment,
            bytes: timeline.requested.at(moment),
            alive: timeline.alive_at(moment),
            horizon: fatal.unwrap_or(last_birth),
            ends_in_oom: fatal.is_some(),
            trained_passes: view
                .training
                .passes()
                .iter()
                .rposition(|pass| pass.backward.is_some())
                .map_or(0, |last| last + 1),
            device_bytes: device_bytes.or(view.device.gpu.as_ref().map(|gpu| gpu.total_bytes)),
        }
    }

    /// The moment's name, to follow "at".
    pub fn name(&self) -> &'static str {
        match (self.ends_in_oom, self.view.timeline.has_history()) {
            (true, _) => "the failure",
            (false, true) => "the peak",
            (false, false) => "the time of the snapshot",
        }
    }

    /// What is in use outside the allocator: at the last OOM, else as the recorder found it.
    pub fn outside_bytes(&self) -> Option<u64> {
        match Failure::last(self.view.trace()).filter(|failure| failure.device_free_bytes.is_some()) {
            Some(Failure { moment, device_free_bytes, .. }) => {
                let seen = self.view.timeline.reserved.at(moment).saturating_add(device_free_bytes?);
                self.device_bytes?.checked_sub(seen)
            }
            None => self.view.device.gpu.as_ref().map(|gpu| gpu.outside_bytes),
        }
    }

    pub fn size(&self, blocks: &[AllocationId]) -> u64 {
        self.view.timeline.bytes_of(blocks)
    }

    pub fn share(&self, part: u64) -> Percent {
        Percent { part, whole: self.bytes }
    }

    /// Whether the bytes are worth a reader's time, and at least this share of the scene.
    pub fn matters(&self, bytes: u64, share: f64) -> bool {
        bytes >= LEAST_BYTES && reaches(bytes, share, self.bytes)
    }

    /// Whether the stack of a block's allocation has the mark.
    pub fn has(&self, id: AllocationId, mark: Mark) -> bool {
        self.view.analysis.code.has(self.view.timeline[id].stack, mark)
    }

    pub fn uses(&self, mark: Mark) -> bool {
        self.view.analysis.code.uses(mark)
    }

    /// A finding about some blocks at the scene's moment, placed at the line that holds most of them.
    pub fn finding(&self, kind: Kind, blocks: &[AllocationId], words: Words) -> Finding {
        let lines = self.lines(blocks);
        Finding {
            kind,
            severity: kind.severity(),
            bytes: self.size(blocks),
            moment: self.moment,
            line: lines.first().map(|&(line, _)| line),
            lines,
            verdict: None,
            figures: Vec::new(),
            words,
            blocks: blocks.to_vec(),
            pace: None,
            diagnosis: None,
        }
    }

    pub fn lines(&self, blocks: &[AllocationId]) -> Vec<(FrameId, Tally)> {
        let lines = Tally::by_line(self.view, blocks.iter().copied()).into_iter();
        lines.filter_map(|(line, tally)| Some((line?, tally))).take(LINES_LISTED).collect()
    }
}

/// The share of the blocks' bytes that a frame must be above to stand for them all.
const COMMON_SHARE: f64 = 0.8;

/// The call of the model that made the blocks: the innermost line above nearly all of them that is
/// outside `forward` and, if there is one, that training does not pass through.
pub fn calling_line(scene: &Scene, blocks: &[AllocationId]) -> Option<FrameId> {
    let (analysis, timeline) = (scene.view.analysis, scene.view.timeline);
    let table = &analysis.snapshot.stacks;
    let mut by_stack: HashMap<StackId, u64> = HashMap::default();
    for &id in blocks {
        *by_stack.entry(timeline[id].stack).or_default() += timeline[id].size_bytes;
    }
    let mut by_frame: HashMap<FrameId, u64> = HashMap::default();
    for (&stack, &bytes) in &by_stack {
        for &frame in HashSet::from_iter(&table.stacks[stack]) {
            *by_frame.entry(frame).or_default() += bytes;
        }
    }
    let (&heaviest, _) = by_stack.iter().max_by_key(|&(&stack, &bytes)| (bytes, stack))?;
    let (total, trained) = (scene.size(blocks), trained_frames(scene));
    let common = table.stacks[heaviest].iter().copied().filter(|&frame| {
        analysis.code.origin(frame) <= Origin::Library && reaches(by_frame[&frame], COMMON_SHARE, total)
    });
    let rank = |&frame: &FrameId| {
        (analysis.code.origin(frame), is_forward(table.text(frame)), trained.contains(&frame))
    };
    common.min_by_key(rank).or(analysis.code.site(heaviest))
}

/// Whether the line that called the model for these blocks is one that no backward followed.
pub fn is_called_apart_from_training(scene: &Scene, blocks: &[AllocationId]) -> bool {
    let table = &scene.view.analysis.snapshot.stacks;
    calling_line(scene, blocks)
        .is_some_and(|line| !is_forward(table.text(line)) && !trained_frames(scene).contains(&line))
}

/// The frames above the activations that backward frees.
fn trained_frames(scene: &Scene) -> HashSet<FrameId> {
    let timeline = scene.view.timeline;
    let is_trained = |&id: &AllocationId| scene.training.tensor(id).is_saved_for_backward();
    let stacks: HashSet<_> = timeline.ids().filter(is_trained).map(|id| timeline[id].stack).collect();
    let table = &scene.view.analysis.snapshot.stacks;
    stacks.into_iter().flat_map(|stack| table.stacks[stack].iter().copied()).collect()
}
