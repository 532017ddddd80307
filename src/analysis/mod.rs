//! A snapshot with each device's timeline and description: what every report and view starts from.

mod caches;
#[cfg(test)]
pub mod fixtures;
pub(crate) mod modules;
mod tally;

use std::cmp::Reverse;
use std::io::Read;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use caches::Caches;

use crate::allocator::{Failure, Fidelity, Placement, PrivatePools, Replay};
use crate::column::fields::once;
use crate::column::{Held, held_by};
use crate::import::{self, ImportError, Limits};
use crate::interrupt::checkpoint;
use crate::model::{
    AllocationId, Device, DeviceId, EventId, FrameId, Id, LabelId, Moment, PoolId, Snapshot, StackId,
};
use crate::parallel::beside;
use crate::stacks::{Code, Layer};
use crate::timeline::{Bands, Timeline, Trace};
use crate::training::{Description, Labels, Rulebook, Rules, Training};

pub use caches::Recent;
pub use tally::{Cohort, Stackless, Tally, bytes_by_key};

/// Raised whenever the same file may get another report, so that stored summaries are made again.
pub(crate) const ANALYSIS_VERSION: u32 = 7;

/// A band counts as uncertain from a quarter of its area on.
const FIRM_PER_UNCERTAIN: u128 = 3;

/// The most columns that any chart is given, whatever width is asked for.
pub(crate) const MAX_COLUMNS: usize = 4096;

/// A snapshot, rebuilt and classified.
#[derive(Debug)]
pub struct Analysis {
    pub(crate) snapshot: Snapshot,
    pub(crate) code: Code,
    pub(crate) labels: Labels,
    /// One for each of the snapshot's devices.
    results: Vec<DeviceResults>,
}

#[derive(Debug, Serialize, Deserialize)]
struct DeviceResults {
    timeline: Timeline,
    description: Description,
    indexes: Indexes,
    #[serde(skip)]
    caches: Caches,
}

/// The indexes behind the methods of [`DeviceView`]. Those that every page needs are saved.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Indexes {
    #[serde(with = "once")]
    bands: OnceLock<Bands>,
    #[serde(skip)]
    fidelity: OnceLock<Option<Fidelity>>,
    #[serde(with = "once")]
    uncertain_labels: OnceLock<Vec<bool>>,
    #[serde(skip)]
    placement: OnceLock<Placement>,
    #[serde(with = "once")]
    private_pools: OnceLock<Option<PrivatePools>>,
}

#[derive(Deserialize)]
pub(crate) struct Parts(Snapshot, Vec<DeviceResults>);

impl Analysis {
    /// Reads a snapshot in any supported form. Nothing in it is run.
    pub fn read(input: impl Read, limits: &Limits, rules: &Rules) -> Result<Self, ImportError> {
        Ok(Self::new(import::read(input, limits)?, rules))
    }

    /// The snapshot must have a device, as every imported one does.
    pub(crate) fn new(mut snapshot: Snapshot, rules: &Rules) -> Self {
        snapshot.devices.iter_mut().for_each(|device| device.events.shrink_to_fit());
        let code = Code::new(&snapshot.stacks, &rules.own_packages);
        let rulebook = Rulebook::new(rules, &snapshot.stacks);
        let analyse = |device| {
            let timeline = Timeline::new(&snapshot, device);
            checkpoint();
            let trace = Trace { snapshot: &snapshot, device, timeline: &timeline };
            let (_, description) =
                beside(|| timeline.allocated_peak_and_end(), || Description::new(trace, &code, &rulebook));
            DeviceResults { timeline, description, indexes: Indexes::default(), caches: Caches::default() }
        };
        let results = snapshot.devices.iter().map(analyse).collect();
        Self { snapshot, code, labels: rules.labels().clone(), results }
    }

    /// All that takes a pass over a trace to work out, the indexes included. It reads back as [`Parts`].
    pub(crate) fn parts(&self) -> impl Serialize {
        for view in self.devices() {
            view.timeline.allocated();
            view.bands();
            view.is_uncertain(LabelId::default());
            view.private_pools();
            view.training.module_tree();
        }
        (&self.snapshot, &self.results)
    }

    /// The rules must be those under which the parts were made.
    pub(crate) fn from_parts(Parts(snapshot, results): Parts, rules: &Rules) -> Self {
        let code = Code::new(&snapshot.stacks, &rules.own_packages);
        Self { snapshot, code, labels: rules.labels().clone(), results }
    }

    pub(crate) fn devices(&self) -> impl DoubleEndedIterator<Item = DeviceView<'_>> {
        (0..self.results.len()).map(|index| self.view(index))
    }

    pub(crate) fn device(&self, id: DeviceId) -> Option<DeviceView<'_>> {
        self.devices().find(|view| view.device.id == id)
    }

    /// The device that ran out of memory, else the one with the highest peak; the host only if it is alone.
    pub(crate) fn default_device(&self) -> DeviceView<'_> {
        let interest = |view: &DeviceView| {
            (view.device.id != DeviceId::HOST, !view.ooms.is_empty(), view.timeline.peak().bytes)
        };
        self.devices().min_by_key(|view| Reverse(interest(view))).unwrap_or_else(|| self.view(0))
    }

    /// The device that needs the most. Unlike the default one, it is not chosen for an OOM that it survived.
    pub(crate) fn fullest_device(&self) -> DeviceView<'_> {
        self.devices().max_by_key(|view| view.fullness()).unwrap_or_else(|| self.view(0))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = &String> {
        self.snapshot
            .warnings
            .iter()
            .chain(self.results.iter().flat_map(|results| &results.timeline.warnings))
    }

    /// `model.py:39`, or a name such as `MmBackward0` for a C++ frame.
    pub(crate) fn location(&self, frame: FrameId) -> String {
        self.code.location(&self.snapshot.stacks, frame)
    }

    /// The location of the line that stands for a stack.
    pub(crate) fn site_location(&self, stack: StackId) -> Option<String> {
        self.code.site(stack).map(|frame| self.location(frame))
    }

    /// The kind of layer that a stack allocates for; none outside the model.
    pub(crate) fn layer(&self, stack: StackId) -> Option<Layer> {
        self.code.layer(&self.snapshot.stacks, stack)
    }

    fn view(&self, index: usize) -> DeviceView<'_> {
        let DeviceResults { timeline, description, indexes, caches } = &self.results[index];
        let device = &self.snapshot.devices[index];
        let training =
            Training::new(Trace { snapshot: &self.snapshot, device, timeline }, &self.code, description);
        DeviceView { analysis: self, device, timeline, training, ooms: &timeline.ooms, caches, indexes }
    }
}

/// Without the snapshot's tables of strings, stacks and segments, which do not change and take long to count.
impl Held for Analysis {
    fn held_bytes(&self) -> u64 {
        let of_device = |view: DeviceView| {
            let Indexes { bands, placement, private_pools, .. } = view.indexes;
            held_by(&[&view.device.events, view.timeline, view.caches, bands, placement, private_pools])
        };
        let descriptions = self.results.iter().map(|results| results.description.held_bytes());
        self.devices().map(of_device).chain(descriptions).sum()
    }
}

/// One device of an analysis, with all that is known about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceView<'a> {
    pub analysis: &'a Analysis,
    pub device: &'a Device,
    pub timeline: &'a Timeline,
    pub training: Training<'a>,
    pub ooms: &'a [EventId],
    pub caches: &'a Caches,
    indexes: &'a Indexes,
}

impl<'a> DeviceView<'a> {
    /// For ordering devices. A GPU comes above the host, and one whose work an OOM ended above any peak.
    pub(crate) fn fullness(self) -> (bool, bool, u64) {
        (self.device.id != DeviceId::HOST, self.training.fatal_oom().is_some(), self.timeline.peak().bytes)
    }

    pub fn trace(self) -> Trace<'a> {
        Trace { snapshot: &self.analysis.snapshot, device: self.device, timeline: self.timeline }
    }

    /// Where a reader looks first: the last OOM, else the peak.
    pub fn focus(self) -> Moment {
        self.ooms.last().map_or_else(|| self.timeline.peak().moment, |&oom| Moment::after(oom))
    }

    /// Such as `backward, step 2`.
    pub fn when(self, moment: Moment) -> Option<String> {
        let step = self.training.step_number(moment).map(|number| format!(", step {number}"));
        Some(format!("{}{}", self.training.phase_at(moment)?.name(), step.unwrap_or_default()))
    }

    /// Such as `at the peak` or `at event 3733`.
    pub fn at(self, moment: Moment) -> String {
        match moment.event() {
            Some(event) if self.ooms.binary_search(&event).is_ok() => "at the OOM".into(),
            _ if !self.timeline.has_history() => "in use".into(),
            _ if moment == self.timeline.peak().moment => "at the peak".into(),
            Some(event) => format!("at event {}", event.0),
            None => "at the start".into(),
        }
    }

    /// How much the allocator could reserve. Only an OOM tells.
    pub fn capacity_bytes(self) -> Option<u64> {
        Failure::last(self.trace()).map(|failure| failure.capacity_bytes)
    }

    /// Requested bytes by label, indexed by `LabelId`. Quick enough to ask for every pixel column.
    pub fn label_bytes_at(self, moment: Moment) -> Vec<u64> {
        self.bands().at(self.timeline, moment)
    }

    /// Whether much of a band, summed over the trace, has its category on weak evidence.
    pub fn is_uncertain(self, label: LabelId) -> bool {
        let find = || {
            let mut areas = vec![[0_u128; 2]; self.analysis.labels.len()];
            for (id, block) in self.timeline.ids().zip(&self.timeline.allocations) {
                let (verdict, moments) =
                    (self.training[id], block.died.min(self.timeline.end.next()).0 - block.born.0);
                areas[verdict.label.index()][usize::from(verdict.is_uncertain)] +=
                    u128::from(block.size_bytes) * u128::from(moments);
            }
            areas.into_iter().map(|[firm, uncertain]| uncertain * FIRM_PER_UNCERTAIN > firm).collect()
        };
        self.indexes.uncertain_labels.get_or_init(find)[label.index()]
    }

    /// How well the model of the allocator reproduces the recording. None where there is nothing to replay.
    pub fn fidelity(self) -> Option<Fidelity> {
        *self.indexes.fidelity.get_or_init(|| Replay::of(self.trace()).map(|replay| replay.fidelity()))
    }

    /// The replay under the rules that reproduce the recording best.
    pub fn replay(self) -> Option<Replay<'a>> {
        let fidelity = self.fidelity()?;
        Replay::of(self.trace()).map(|replay| replay.following(fidelity))
    }

    /// None also where the replay is too poor to rest a verdict on.
    pub fn close_replay(self) -> Option<Replay<'a>> {
        self.fidelity().filter(|fidelity| fidelity.is_close()).and_then(|_| self.replay())
    }

    pub fn stream(self, id: AllocationId) -> u64 {
        self.placement().stream(self.trace(), id)
    }

    pub fn pool(self, id: AllocationId) -> PoolId {
        self.placement().pool(self.trace(), id)
    }

    /// None where there is no private pool.
    pub fn private_pools(self) -> Option<&'a PrivatePools> {
        self.indexes.private_pools.get_or_init(|| PrivatePools::new(self.trace(), self.placement())).as_ref()
    }

    fn bands(self) -> &'a Bands {
        let label_of = |id| self.training[id].label.index();
        self.indexes.bands.get_or_init(|| Bands::new(self.timeline, self.analysis.labels.len(), label_of))
    }

    fn placement(self) -> &'a Placement {
        self.indexes.placement.get_or_init(|| Placement::new(self.timeline))
    }
}
