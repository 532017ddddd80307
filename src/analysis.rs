//! A snapshot with each device's timeline and classification: what every report and view starts from.

use std::cmp::Reverse;
use std::io::Read;
use std::sync::OnceLock;

use crate::classify::{Classification, Classifier, Code, Labels, Layer, Layers, Rules};
use crate::import::{self, ImportError, Limits};
use crate::memo::Memo;
use crate::model::{Device, DeviceId, EventId, FrameId, Id, Moment, Snapshot, StackId};
use crate::timeline::{Bands, Timeline};

/// Raised whenever the same file may get another report, so that stored summaries are made again.
pub(crate) const ANALYSIS_VERSION: u32 = 3;

/// A snapshot, rebuilt and classified.
#[derive(Debug)]
pub struct Analysis {
    pub(crate) snapshot: Snapshot,
    pub(crate) code: Code,
    pub(crate) labels: Labels,
    /// One for each of the snapshot's devices.
    results: Vec<DeviceResults>,
    layers: OnceLock<Layers>,
}

#[derive(Debug)]
struct DeviceResults {
    timeline: Timeline,
    classification: Classification,
    /// Only charts need it.
    bands: OnceLock<Bands>,
    memo: Memo,
}

impl Analysis {
    /// Reads a snapshot in any supported form. Nothing in it is run.
    pub fn read(input: impl Read, limits: &Limits, rules: &Rules) -> Result<Self, ImportError> {
        Ok(Self::new(import::read(input, limits)?, rules))
    }

    /// The snapshot must have a device, as every imported one does.
    pub(crate) fn new(snapshot: Snapshot, rules: &Rules) -> Self {
        let code = Code::new(&snapshot.stacks, rules);
        let classifier = Classifier::new(&snapshot, &code, rules);
        let analyse = |device| {
            let timeline = Timeline::new(&snapshot, device);
            let classification = classifier.classify(device, &timeline);
            DeviceResults { timeline, classification, bands: OnceLock::new(), memo: Memo::default() }
        };
        let results = snapshot.devices.iter().map(analyse).collect();
        Self { snapshot, code, labels: rules.labels().clone(), results, layers: OnceLock::new() }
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
        self.layers.get_or_init(|| Layers::new(&self.snapshot.stacks, &self.code)).of(stack)
    }

    fn view(&self, index: usize) -> DeviceView<'_> {
        let DeviceResults { timeline, classification, bands, memo } = &self.results[index];
        DeviceView {
            analysis: self,
            device: &self.snapshot.devices[index],
            timeline,
            classification,
            ooms: &timeline.ooms,
            memo,
            bands,
        }
    }
}

/// One device of an analysis, with all that is known about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceView<'a> {
    pub analysis: &'a Analysis,
    pub device: &'a Device,
    pub timeline: &'a Timeline,
    pub classification: &'a Classification,
    pub ooms: &'a [EventId],
    /// For indexes that views build on first use, of at most a few dozen bytes per allocation each.
    pub memo: &'a Memo,
    bands: &'a OnceLock<Bands>,
}

impl DeviceView<'_> {
    /// Requested bytes by label, indexed by `LabelId`. Quick enough to ask for every pixel column.
    pub fn label_bytes_at(&self, moment: Moment) -> Vec<u64> {
        let label_of = |id| self.classification[id].label.index();
        let bands =
            self.bands.get_or_init(|| Bands::new(self.timeline, self.analysis.labels.len(), label_of));
        bands.at(self.timeline, moment)
    }
}
