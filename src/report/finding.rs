//! A finding as the report, the API and the page carry it.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::finding::{Finding, Kind};
use crate::analysis::{Analysis, DeviceView, Tally};
use crate::model::{Bytes, FrameId, MIB};
use crate::text::{Document, code_pieces, counted};

/// Where nothing tells the capacity, a leak is held against the first of these that the program fits.
const COMMON_GPU_GIB: [u64; 6] = [16, 24, 40, 80, 140, 288];
const GIB: u64 = 1024 * MIB;

/// Something that is wrong with a program, or that explains its peak.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct FindingReport {
    /// `oom`, `leak`, `fragmentation`, `warmup_spike`, `optimizer_peak`, `stale_gradients`, `held_over`,
    /// `graph_without_backward`, `gradient_buckets` or `large_tensor`.
    pub kind: &'static str,
    /// `error`, `warning` or `note`.
    pub severity: &'static str,
    /// Which case of its kind it is, such as `full` or `fragmented` for an OOM.
    pub verdict: Option<&'static str>,
    /// What is at stake: the request of an OOM, the growth per step of a leak.
    pub bytes: u64,
    /// The event after which the evidence is best seen; none for the state before the first.
    pub event: Option<u32>,
    /// `train.py:12`; none without stacks.
    pub location: Option<String>,
    pub title: String,
    pub evidence: String,
    /// Code stands in backticks.
    pub fix: String,
    /// The numbers behind the words.
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub figures: IndexMap<&'static str, u64>,
    /// The lines that hold the memory in question, the largest first.
    pub lines: Vec<LineReport>,
    /// For a leak.
    pub outlook: Option<Outlook>,
}

/// How long a leaking program can go on.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Outlook {
    /// The capacity that was given, else that of a common GPU which the program fits.
    pub capacity_bytes: u64,
    /// Until the peak reaches the capacity. An upper bound, as the allocator needs some room too.
    pub steps_left: u64,
}

impl FindingReport {
    pub(crate) fn all(view: DeviceView) -> Vec<Self> {
        super::of(view).iter().map(|finding| Self::new(view, finding)).collect()
    }

    fn new(view: DeviceView, finding: &Finding) -> Self {
        let analysis = view.analysis;
        let lines = finding.lines.iter().filter_map(|(line, tally)| LineReport::new(analysis, *line, tally));
        let mut report = Self {
            kind: finding.kind.key(),
            severity: finding.kind.severity(),
            verdict: finding.verdict,
            bytes: finding.bytes,
            event: finding.moment.event().map(|event| event.0),
            location: finding.line.map(|line| analysis.location(line)),
            title: finding.words.title.clone(),
            evidence: finding.words.evidence.clone(),
            fix: finding.words.fix.clone(),
            figures: finding.figures.iter().copied().collect(),
            lines: lines.collect(),
            outlook: None,
        };
        let peak_bytes = view.timeline.peak().bytes;
        let common = COMMON_GPU_GIB.iter().map(|gib| gib * GIB).find(|&bytes| bytes > peak_bytes);
        if let Some(capacity_bytes) = common.filter(|_| view.ooms.is_empty()) {
            report.hold_against(capacity_bytes, peak_bytes);
        }
        report
    }

    pub(crate) fn hold_against(&mut self, capacity_bytes: u64, peak_bytes: u64) {
        self.outlook = (self.kind == Kind::Leak.key()).then(|| Outlook {
            capacity_bytes,
            steps_left: capacity_bytes.saturating_sub(peak_bytes) / self.bytes.max(1),
        });
    }

    /// Its kind in a word or two, for a badge.
    pub(crate) fn name(&self) -> &'static str {
        self.kind.parse().map_or(self.kind, Kind::title)
    }

    pub(crate) fn is_note(&self) -> bool {
        self.severity == "note"
    }

    /// The fix in pieces, each with whether it is code.
    pub(crate) fn fix_pieces(&self) -> impl Iterator<Item = (&str, bool)> {
        code_pieces(&self.fix)
    }

    /// `is_capacity_given` tells whether the outlook is against the user's own GPU.
    pub(crate) fn write(&self, document: &mut Document, is_capacity_given: bool) {
        let event = self.event.map(|event| format!("event {event}"));
        let place: Vec<_> = self.location.iter().cloned().chain(event).collect();
        let place = (!place.is_empty()).then(|| format!("At {}.", place.join(", ")));
        let outlook = self.outlook.map(|outlook| outlook.sentence(is_capacity_given));
        let paragraphs: Vec<_> =
            [place, Some(self.evidence.clone()), outlook].into_iter().flatten().collect();
        let title = format!("{}: {} [{}]", self.severity.to_uppercase(), self.title, self.kind);
        document.item(&title, &paragraphs, &format!("Fix: {}", self.fix));
    }
}

impl Outlook {
    fn sentence(self, is_capacity_given: bool) -> String {
        let (capacity, steps) = (Bytes(self.capacity_bytes), counted(self.steps_left as usize, "more step"));
        if is_capacity_given {
            format!("A GPU of {capacity} lasts at most {steps}.")
        } else {
            format!("The file does not give the GPU's size. One of {capacity} would last at most {steps}.")
        }
    }
}

/// What one line of code holds.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct LineReport {
    /// `model.py:39`, or the name of a C++ autograd node or operator.
    pub location: String,
    /// None for C++.
    pub function: Option<String>,
    pub bytes: u64,
    pub allocations: usize,
    /// The category or label that most of the bytes have.
    pub category: String,
}

impl LineReport {
    pub(crate) fn new(analysis: &Analysis, frame: FrameId, tally: &Tally) -> Option<Self> {
        let text = analysis.snapshot.stacks.text(frame);
        Some(Self {
            location: analysis.location(frame),
            function: text.is_python().then(|| text.name.to_owned()),
            bytes: tally.bytes,
            allocations: tally.count,
            category: analysis.labels[tally.largest_labels().first()?.0].key().to_owned(),
        })
    }
}
