//! The pane beside the tabs: all about the selected block, or the stacks behind any other selection.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::allocations::AllocationRow;
use super::parts::Amount;
use crate::analysis::{Analysis, Cohort, DeviceView, Tally};
use crate::explore::chart::{Scale, Times};
use crate::explore::view::{Mode, View};
use crate::model::{AllocationId, FrameId, Id, StackId, StringId};
use crate::stacks::Origin;
use crate::timeline::Allocation;

/// The pane lists the largest, and counts the rest.
const MAX_STACKS: usize = 20;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Detail {
    /// The selected block or, without any selection, the largest at the cursor that has a stack.
    Block(Box<BlockDetail>),
    /// What the selection holds at the cursor, by stack.
    Group {
        name: String,
        amount: Amount,
        /// How many there are of the stacks, or of the kinds of tensor, of which the largest are listed.
        stack_count: usize,
        stacks: Vec<StackShare>,
        /// In place of stacks, for a module that the recorder named.
        tensors: Vec<TensorShare>,
    },
    Nothing,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct BlockDetail {
    #[serde(flatten)]
    pub row: AllocationRow,
    pub block_bytes: u64,
    /// Where it begins and ends on the x axis.
    pub extent: [i64; 2],
    pub allocated_in: Option<String>,
    pub freed_in: Option<String>,
    pub lifetime_us: Option<i64>,
    /// Where another stream delayed the free, the event that asked for it.
    pub release_event: Option<u32>,
    /// For a private pool.
    pub pool: Option<String>,
    pub layer: Option<&'static str>,
    pub model: Option<String>,
    pub op: Option<String>,
    /// Only where it was recorded.
    pub is_trained: Option<bool>,
    pub metadata: Option<String>,
    pub compile_context: Option<String>,
    pub forward_frames: Option<String>,
    pub stack: Vec<StackFrame>,
    pub free_stack: Vec<StackFrame>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StackShare {
    amount: Amount,
    largest_block: Option<AllocationId>,
    forward_frames: Option<String>,
    stack: Vec<StackFrame>,
}

/// The tensors that are alike but for the block that they are in.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TensorShare {
    amount: Amount,
    largest_block: Option<AllocationId>,
    module: Option<String>,
    tensor: Option<String>,
}

impl Detail {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let selected =
            view.block.map(AllocationId).filter(|id| id.index() < device.timeline.allocations.len());
        let block = |id| Self::Block(Box::new(BlockDetail::new(device, view, id)));
        if let Some(id) = selected {
            return block(id);
        }
        let selection = view.selection(device);
        let ids = selection.cohorts_at(device, view.cursor(device));
        match selection.selected_names(device).join(" at ") {
            name if name.is_empty() => largest(device, ids).map_or(Self::Nothing, block),
            name if view.module.is_some() && device.training.module_tree().is_recorded => {
                Self::tensors(device, name, &ids)
            }
            name => Self::group(device, name, &ids),
        }
    }

    fn group(device: DeviceView, name: String, ids: &[Cohort]) -> Self {
        let (analysis, stack_of) = (device.analysis, |id: AllocationId| device.timeline[id].stack);
        let by_stack = Tally::by(device, ids.iter().copied(), stack_of);
        let stack_count = by_stack.len();
        let stacks = by_stack.into_iter().take(MAX_STACKS).map(|(stack, tally)| {
            let largest_block =
                largest(device, ids.iter().copied().filter(|cohort| stack_of(cohort.id) == stack));
            let details = largest_block.map(|id| analysis.snapshot.details[device.timeline[id].details]);
            let forward_frames = details.and_then(|details| text_of(analysis, details.forward_frames));
            StackShare { amount: tally.into(), largest_block, forward_frames, stack: frames(analysis, stack) }
        });
        Self::Group {
            name,
            amount: Tally::of(device, ids.iter().copied()).into(),
            stack_count,
            stacks: stacks.collect(),
            tensors: Vec::new(),
        }
    }

    fn tensors(device: DeviceView, name: String, ids: &[Cohort]) -> Self {
        let tree = device.training.module_tree();
        let mut kinds: IndexMap<_, Vec<_>> = IndexMap::new();
        for &cohort @ Cohort { id, .. } in ids {
            let kind = (tree.path_in_any_block(tree.owner(id)), device.training.tensor(id).description());
            kinds.entry(kind).or_default().push(cohort);
        }
        kinds.sort_by_cached_key(|_, ids| Reverse(Tally::of(device, ids.iter().copied()).bytes));
        let stack_count = kinds.len();
        let tensors = kinds.into_iter().take(MAX_STACKS).map(|((path, tensor), ids)| TensorShare {
            amount: Tally::of(device, ids.iter().copied()).into(),
            // The pane's heading has the rest of the path.
            module: path.rsplit('.').next().filter(|name| !["", "*"].contains(name)).map(str::to_owned),
            tensor: tensor.or(Some("Unnamed".into())),
            largest_block: largest(device, ids),
        });
        let amount = Tally::of(device, ids.iter().copied()).into();
        Self::Group { name, amount, stack_count, stacks: Vec::new(), tensors: tensors.collect() }
    }
}

/// One with a stack, if there is any.
fn largest(device: DeviceView, cohorts: impl IntoIterator<Item = Cohort>) -> Option<AllocationId> {
    let interest = |allocation: &Allocation| (allocation.stack != StackId::EMPTY, allocation.size_bytes);
    cohorts.into_iter().map(|cohort| cohort.id).min_by_key(|&id| Reverse(interest(&device.timeline[id])))
}

impl BlockDetail {
    fn new(device: DeviceView, view: &View, id: AllocationId) -> Self {
        let (analysis, allocation, scale) = (device.analysis, &device.timeline[id], Scale::new(device, view));
        let details = analysis.snapshot.details[allocation.details];
        let note = analysis.snapshot.notes[details.note];
        let pool = device.pool(id);
        let free_event = allocation.released.event().or(allocation.died.event());
        let is_whole_life = !allocation.is_older_than_trace() && !allocation.survives();
        let is_delayed = allocation.died > allocation.released.next();
        let times = Times::of(device).filter(|_| is_whole_life);
        Self {
            row: AllocationRow::new(device, id, view.depth()),
            block_bytes: allocation.block_bytes,
            extent: [allocation.born, allocation.died.min(device.timeline.end.next())]
                .map(|end| scale.position(end)),
            allocated_in: device.when(allocation.born),
            freed_in: device.when(allocation.died),
            lifetime_us: times.map(|times| times.at(allocation.died) - times.at(allocation.born)),
            release_event: allocation.released.event().filter(|_| is_delayed).map(|event| event.0),
            pool: pool.is_private().then(|| pool.to_string()),
            layer: analysis.layer(allocation.stack).map(|layer| layer.title()),
            model: text_of(analysis, note.model),
            op: text_of(analysis, note.op),
            is_trained: note.is_trained,
            metadata: device.training.tensor(id).metadata(),
            compile_context: text_of(analysis, details.compile_context),
            forward_frames: text_of(analysis, details.forward_frames),
            stack: frames(analysis, allocation.stack),
            free_stack: free_event
                .map_or(Vec::new(), |event| frames(analysis, device.device.events.get(event).stack)),
        }
    }
}

/// A point of the chart at the cursor: a band, and a height within it.
#[derive(Clone, Debug, Deserialize)]
pub struct Pointer {
    band: String,
    offset: u64,
}

impl Pointer {
    /// The block that lies there, however thin it is.
    pub fn block(&self, device: DeviceView, view: &View) -> Option<AllocationRow> {
        let label = device.analysis.labels.find(&self.band)?;
        let mut top = 0;
        let mut band = device.timeline.alive_at(view.cursor(device));
        band.retain(|&id| device.training[id].label == label);
        // Unless single blocks are drawn, those that match lie at the bottom of their band.
        let selection = view.selection(device);
        if view.mode != Some(Mode::Allocation) && selection != view.isolation() {
            let matcher = selection.matcher(device);
            let (matching, others): (Vec<_>, Vec<_>) =
                band.iter().partition(|&&id| matcher.passes(device, id));
            band = [matching, others].concat();
        }
        let reaches = |&id: &AllocationId| {
            top += device.timeline[id].size_bytes;
            top > self.offset
        };
        band.into_iter().find(reaches).map(|id| AllocationRow::new(device, id, view.depth()))
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StackFrame {
    /// `model.py:39`, or the short name of a C++ node or operator.
    pub location: String,
    pub function: String,
    pub file: String,
    pub is_python: bool,
    /// Whether it is the user's own, or else the line that stands for the stack. The others are folded.
    pub is_telling: bool,
    /// The text of the line or, for generated code, the source behind it.
    pub source: Option<String>,
}

/// Innermost first. The file's order holds only within a language, so C++ comes before Python.
fn frames(analysis: &Analysis, stack: StackId) -> Vec<StackFrame> {
    let table = &analysis.snapshot.stacks;
    let describe = |&frame: &FrameId| {
        let (text, fx_source) = (table.text(frame), text_of(analysis, table.frames[frame].fx_source));
        let is_site = analysis.code.site(stack) == Some(frame);
        StackFrame {
            location: analysis.location(frame),
            function: text.name.to_owned(),
            file: text.file.to_owned(),
            is_python: text.is_python(),
            is_telling: is_site || fx_source.is_some() || analysis.code.origin(frame) == Origin::Own,
            source: fx_source.or_else(|| analysis.snapshot.source_line(text).map(str::to_owned)),
        }
    };
    let mut frames: Vec<_> = table.stacks[stack].iter().map(describe).collect();
    frames.sort_by_key(|frame| frame.is_python);
    frames
}

/// None for the empty string.
fn text_of(analysis: &Analysis, id: StringId) -> Option<String> {
    (id != StringId::default()).then(|| analysis.snapshot.stacks.strings[id].to_string())
}
