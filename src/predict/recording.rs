//! What every prediction starts from: the tensor table as a schedule that changes can rewrite.

use std::ops::Range;
use std::sync::OnceLock;

use super::completion::{self, Completion};
use super::model::Model;
use super::schedule::{INSTANT, Life, Schedule, Time, time};
use crate::analysis::DeviceView;
use crate::column::{Held, held_by};
use crate::model::{AllocationId, Category, Id, Moment, Phase};
use crate::training::{Pass, Role, Scaling, Tensor, Training};

/// An abridged trace keeps its first steps up to this many events, since they lay out the allocator's segments.
const HEAD_EVENTS: usize = 100_000;
/// The first creates the optimizer's state, the second first runs beside it, and the third reuses its segments.
const FEWEST_HEAD_STEPS: usize = 3;
/// The last step may be cut short, so the one before it is kept too.
const TAIL_STEPS: usize = 2;
/// So much of what has its category on weak evidence may scale the other way.
const MISTAKEN_SHARE: f32 = 1.0 / 3.0;

#[derive(Debug)]
pub struct Recording {
    pub schedule: Schedule,
    pub passes: Vec<Pass<Time>>,
    /// Whether the middle steps are left out.
    pub is_abridged: bool,
    /// How the step that an OOM cut short was completed.
    pub completion: Option<Completion>,
}

#[derive(Default)]
struct Cache {
    whole: OnceLock<Recording>,
    abridged: OnceLock<Recording>,
    /// When the most is alive that grows with the batch.
    heaviest: OnceLock<Moment>,
}

impl Held for Cache {
    fn held_bytes(&self) -> u64 {
        let recordings = [&self.whole, &self.abridged].into_iter().filter_map(OnceLock::get);
        recordings.map(|recording| held_by(&[&recording.schedule.tensors, &recording.passes])).sum()
    }
}

impl Recording {
    pub fn whole(view: DeviceView<'_>) -> &Self {
        view.caches.of::<Cache>().whole.get_or_init(|| Self::new(view, &[]))
    }

    /// For the searches that replay a long trace dozens of times. Steps repeat, so a few stand for all.
    pub fn abridged(view: DeviceView<'_>) -> &Self {
        if middle_steps(view, &[]).is_empty() {
            return Self::whole(view);
        }
        view.caches.of::<Cache>().abridged.get_or_init(|| Self::around(view, &[]))
    }

    /// Abridged, with the steps of these times too. The step with the largest batch is always among those kept.
    pub fn around(view: DeviceView, times: &[Time]) -> Self {
        let grows = |id| Scaling::usual(view.training.category(id)) == Some(Scaling::WithBatch);
        let heaviest =
            *view.caches.of::<Cache>().heaviest.get_or_init(|| view.timeline.level_of(grows).peak().moment);
        let moments: Vec<_> = times.iter().map(|time| Moment(time.ceil() as u32)).chain([heaviest]).collect();
        Self::new(view, &middle_steps(view, &moments))
    }

    /// Leaves out the passes and tensors that lie wholly within a skipped stretch. What leaks out of one stays.
    fn new(view: DeviceView, skipped: &[Range<Moment>]) -> Self {
        let is_kept =
            |start, end| !skipped.iter().any(|stretch| stretch.start <= start && end <= stretch.end);
        let tensors = view.timeline.ids().map(|id| view.training.tensor(id));
        let kept = tensors.filter(|tensor| is_kept(tensor.life.born, tensor.life.died));
        let tensors = kept.map(|tensor| recorded(view.training, tensor)).collect();
        let mut schedule = Schedule { tensors, model: Model::default() };
        schedule.add(failed_request(view, &schedule));
        schedule.tensors.shrink_to_fit();
        let passes = view.training.passes().iter().filter(|pass| is_kept(pass.forward.start, pass.end()));
        let mut passes = passes.map(|pass| pass.map(time)).collect();
        let completion = completion::complete(view, &mut schedule, &mut passes);
        let is_assumed = completion.as_ref().is_some_and(|rest| rest.assumed_blocks.is_some());
        schedule.model = Model::new(view.training, is_assumed);
        Self { schedule, passes, is_abridged: !skipped.is_empty(), completion }
    }

    /// The repeated blocks of a first step whose end is assumed.
    pub fn assumed_blocks(&self) -> Option<&[Range<Moment>]> {
        self.completion.as_ref()?.assumed_blocks.as_deref()
    }

    /// The end of a first pass whose forward began before the trace, if a whole one follows.
    pub fn partial_pass_end(&self) -> Option<Time> {
        let (first, later) = self.passes.split_first()?;
        let mut old = self.schedule.tensors.iter().take_while(|tensor| tensor.born == 0.0);
        let is_partial = first.forward.is_empty() || old.any(|tensor| tensor.is_saved_by(first));
        (is_partial && later.iter().any(Pass::is_whole)).then(|| first.end())
    }
}

/// A row of the tensor table, as a schedule has it. What is not known to grow with the batch stays as it is.
pub fn recorded(training: Training, tensor: Tensor) -> Life {
    let scaling = tensor.scaling().value();
    let mistaken_share = match scaling {
        None => 1.0,
        Some(_) if training[tensor.id].is_uncertain => MISTAKEN_SHARE,
        Some(_) => 0.0,
    };
    Life {
        born: time(tensor.life.born),
        died: time(tensor.life.died),
        bytes: tensor.life.size_bytes,
        doubt: [0.0; 2],
        mistaken_share,
        scaling: scaling.unwrap_or(Scaling::Fixed),
        is_weight_copy: tensor.role().value() == Some(Role::AutocastCopy),
        is_staging: tensor.role().value() == Some(Role::Staging),
        part: tensor.part(),
        category: tensor.category().value().unwrap_or(Category::Other),
        label: training[tensor.id].label,
        origin: tensor.id,
    }
}

/// The request of the OOM that ended the program's work counts as granted.
fn failed_request(view: DeviceView, schedule: &Schedule) -> Option<Life> {
    let moment = view.training.fatal_oom()?;
    let category = view.training.phase_at(moment).and_then(Phase::makes).unwrap_or(Category::Other);
    // The replay lists the failed requests after the allocations.
    let origin = AllocationId::new(view.timeline.allocations.len() + view.ooms.len() - 1);
    let bytes = view.device.events.get(moment.event()?).size_bytes;
    let request = Life::beside(origin, category, bytes, time(moment)..time(moment) + INSTANT);
    let part = schedule.tensors.iter().rfind(|tensor| tensor.bytes == bytes).and_then(|alike| alike.part);
    Some(Life { scaling: Scaling::usual(category).unwrap_or(Scaling::Fixed), part, ..request })
}

/// The stretches between the first steps, those of the peak and of the moments, and the last steps. None in a
/// short trace.
fn middle_steps(view: DeviceView, moments: &[Moment]) -> Vec<Range<Moment>> {
    let steps = view.training.steps();
    let head = steps.partition_point(|step| step.end.index() < HEAD_EVENTS).max(FEWEST_HEAD_STEPS);
    let middle = steps.get(head..steps.len().saturating_sub(TAIL_STEPS)).unwrap_or_default();
    let moments = [moments, &[view.timeline.peak().moment]].concat();
    let stretches =
        middle.split(|step| moments.iter().any(|&moment| step.start < moment && moment <= step.end));
    stretches.filter_map(|steps| Some(steps.first()?.start..steps.last()?.end)).collect()
}
