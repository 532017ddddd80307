//! A finding as the report, the API and the page carry it.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::analysis::{Analysis, DeviceView, Tally};
use crate::findings::{Finding, Kind};
use crate::model::{Bytes, FrameId};
use crate::predict::{Remedy, plan_after_oom};
use crate::text::{Document, counted};

const PARTS_OF_A_BAR: u64 = 200;
const DRY_RUN_TIP: &str = "To see the whole step, and to try a change without a GPU, start the script with \
    `vramscope run --dry --gpu NAME --`.";

/// Something that is wrong with a program, or that explains its peak.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct FindingReport {
    /// `oom`, `leak`, `fragmentation`, `warmup_spike`, `optimizer_peak`, `stale_gradients`, `held_over`,
    /// `graph_without_backward`, `gradient_buckets`, `large_tensor`, `outlier_step`, `idle_cache`,
    /// `pending_frees`, `garbage`, `allocator_retries` or `outside_memory`.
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
    /// For a leak, where the GPU's size is known.
    pub outlook: Option<Outlook>,
    /// Whether a capacity would give it an outlook.
    #[serde(skip)]
    pub(crate) has_outlook: bool,
    /// For an OOM.
    #[serde(flatten)]
    pub oom: Option<OomReport>,
}

/// Why a request failed, and what would make the run fit.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct OomReport {
    /// `activations`, `state`, `leak`, `outlier_step`, `fragmentation`, `idle_cache`, `pending_frees`, `garbage`,
    /// `outside_memory` or `imbalance`.
    pub cause: &'static str,
    /// Whether the program went on working.
    pub is_recovered: bool,
    /// The device's memory at the failure: live tensors by category, then all else.
    pub account: Vec<AccountPart>,
    /// Up to three combinations of changes that fit, the cheapest first.
    pub plan: Vec<Remedy>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct AccountPart {
    /// A category or label, or `leaked`, `garbage`, `pending_frees`, `idle_cache`, `gaps`, `outside` or `free`.
    pub key: String,
    pub title: String,
    pub bytes: u64,
    pub is_live: bool,
}

impl OomReport {
    fn new(view: DeviceView, finding: &Finding) -> Option<Self> {
        let (diagnosis, labels) = (finding.diagnosis.as_ref()?, &view.analysis.labels);
        let live = diagnosis
            .account
            .live
            .iter()
            .map(|&(id, bytes)| (labels[id].key(), labels[id].title(), bytes, true));
        let rest = diagnosis.account.rest().map(|(key, title, bytes)| (key, title, bytes, false));
        let part = |(key, title, bytes, is_live): (&str, &str, _, _)| AccountPart {
            key: key.into(),
            title: title.into(),
            bytes,
            is_live,
        };
        Some(Self {
            cause: diagnosis.cause.into(),
            is_recovered: diagnosis.is_recovered,
            account: live.chain(rest).map(part).filter(|part| part.bytes > 0).collect(),
            plan: plan_after_oom(view).to_vec(),
        })
    }

    /// The parts that would show in a bar.
    pub(crate) fn main_parts(&self) -> impl Iterator<Item = &AccountPart> {
        let total_bytes = self.account.iter().fold(0, |sum: u64, part| sum.saturating_add(part.bytes));
        self.account.iter().filter(move |part| part.bytes >= total_bytes / PARTS_OF_A_BAR)
    }

    /// Why there is no plan, where one is missed.
    pub(crate) fn lack_of_plan(&self) -> Option<&'static str> {
        (self.plan.is_empty() && !self.is_recovered)
            .then_some("The file shows no combination of the predicted changes that is sure to fit.")
    }

    /// The trace ends at the failure, so what the step needs in all is at best inferred.
    pub(crate) fn dry_run_tip(&self) -> Option<&'static str> {
        (!self.is_recovered).then_some(DRY_RUN_TIP)
    }
}

/// How long a leaking program can go on.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Outlook {
    /// The capacity that was given, else what the recorder found.
    pub capacity_bytes: u64,
    /// Until the peak reaches the capacity. An upper bound, as the allocator needs some room too.
    pub steps_left: u64,
}

impl FindingReport {
    pub(crate) fn all(view: DeviceView, findings: &[Finding], capacity_bytes: Option<u64>) -> Vec<Self> {
        let recorded = view.device.gpu.as_ref().map(|gpu| gpu.total_bytes.saturating_sub(gpu.outside_bytes));
        findings.iter().map(|finding| Self::new(view, finding, capacity_bytes.or(recorded))).collect()
    }

    fn new(view: DeviceView, finding: &Finding, capacity_bytes: Option<u64>) -> Self {
        let analysis = view.analysis;
        let lines = finding.lines.iter().filter_map(|(line, tally)| LineReport::new(analysis, *line, tally));
        Self {
            kind: finding.kind.key(),
            severity: finding.severity.into(),
            verdict: finding.verdict,
            bytes: finding.bytes,
            event: finding.moment.event().map(|event| event.0),
            location: finding.line.map(|line| analysis.location(line)),
            title: finding.words.title.clone(),
            evidence: finding.words.evidence.clone(),
            fix: finding.words.fix.clone(),
            figures: finding.figures.iter().copied().collect(),
            lines: lines.collect(),
            outlook: capacity_bytes.filter(|_| can_go_on(view, finding.kind)).map(|capacity_bytes| Outlook {
                capacity_bytes,
                steps_left: capacity_bytes.saturating_sub(view.timeline.peak().bytes) / finding.bytes.max(1),
            }),
            oom: OomReport::new(view, finding),
            has_outlook: can_go_on(view, finding.kind),
        }
    }

    /// Its kind in a word or two, for a badge.
    pub(crate) fn name(&self) -> &'static str {
        self.kind.parse().map_or(self.kind, Kind::title)
    }

    pub(crate) fn is_note(&self) -> bool {
        self.severity == "note"
    }

    pub(crate) fn write(&self, document: &mut Document) {
        let event = self.event.map(|event| format!("event {event}"));
        let place: Vec<_> = self.location.iter().cloned().chain(event).collect();
        let place = (!place.is_empty()).then(|| format!("At {}.", place.join(", ")));
        let outlook = self.has_outlook.then(|| match self.outlook {
            Some(Outlook { capacity_bytes, steps_left }) => {
                format!(
                    "A GPU of {} lasts at most {}.",
                    Bytes(capacity_bytes),
                    counted(steps_left as usize, "more step")
                )
            }
            None => {
                "The file does not give the GPU's size. Add --capacity to see how long it lasts.".to_owned()
            }
        });
        let account = self.oom.as_ref().map(|oom| {
            let parts: Vec<_> =
                oom.main_parts().map(|part| format!("{} {}", part.title, Bytes(part.bytes))).collect();
            format!("Memory then: {}.", parts.join(" | "))
        });
        let lack = self.oom.as_ref().and_then(OomReport::lack_of_plan).map(str::to_owned);
        let tip = self.oom.as_ref().and_then(OomReport::dry_run_tip);
        let paragraphs: Vec<_> =
            [place, Some(self.evidence.clone()), outlook, account, lack].into_iter().flatten().collect();
        let title = format!("{}: {} [{}]", self.severity.to_uppercase(), self.title, self.kind);
        let fix = format!("Fix: {}", self.fix);
        document.item(&title, &paragraphs, &Vec::from_iter([&*fix].into_iter().chain(tip)));
        self.oom.iter().for_each(|oom| Remedy::write_all(&oom.plan, document));
    }
}

/// Whether it is a leak that has not yet ended the run.
fn can_go_on(view: DeviceView, kind: Kind) -> bool {
    kind == Kind::Leak && view.training.fatal_oom().is_none()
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
