//! For a run that does not fit: the cheapest combinations of changes with which it does.

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::{Status, waste};
use super::forecast::Forecast;
use super::recording::Recording;
use super::reserved::Judge;
use super::scenario::Scenario;
use super::schedule::Life;
use crate::analysis::DeviceView;
use crate::findings::{self, Cause, Kind};
use crate::model::{Bytes, Category};
use crate::stacks::{Mark, advice};
use crate::text::{Document, capitalised, listed};
use crate::training::Optimizer;

const MOST_REMEDIES: usize = 3;
/// A plan must fit this share of the memory, with every doubtful tensor at its largest.
const FILLED_SHARE: f64 = 0.97;
/// Into how many parts a batch is tried. Few batches have more samples to split.
const PARTS: [u32; 5] = [2, 4, 8, 16, 32];
/// One usual node.
pub const NODE_RANKS: u32 = 8;

/// One combination of changes that makes a run fit.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Remedy {
    pub title: String,
    /// `free` for settings and waste, `time` if the result stays the same, else `result` or `hardware`.
    pub cost: &'static str,
    pub peak_bytes: u64,
    pub low_bytes: u64,
    pub high_bytes: u64,
    /// True where the rest of the failed step is unknown, so that it fits only up to the failure.
    pub is_lower_bound: bool,
    /// What the file of a failed first step leaves open.
    pub assumes: Option<&'static str>,
    /// What to change, a sentence for each. Code stands in backticks.
    pub edits: Vec<String>,
    pub scenario: Scenario,
    /// The scenario as the query of a link.
    pub query: String,
}

impl Remedy {
    /// Such as `Peak 2.1 GiB (2.0 GiB to 2.3 GiB). Slower.`
    pub(crate) fn outcome(&self) -> String {
        let [peak, low, high] = [self.peak_bytes, self.low_bytes, self.high_bytes].map(Bytes);
        let range =
            if self.low_bytes < self.high_bytes { format!(" ({low} to {high})") } else { String::new() };
        let extent = if self.is_lower_bound { " up to where it failed" } else { "" };
        let assumes = self.assumes.map(|text| format!(" {text}")).unwrap_or_default();
        let cost = match self.cost {
            "free" => "",
            "time" => " Slower.",
            "result" => " It changes the result.",
            _ => " It takes more GPUs.",
        };
        format!("Peak {peak}{range}{extent}.{cost}{assumes}")
    }

    pub(crate) fn write_all(plan: &[Self], document: &mut Document) {
        for (number, remedy) in (1..).zip(plan) {
            document.item(
                &format!("Plan {number}: {}", remedy.title),
                &[remedy.outcome()],
                &remedy.edits.join(" "),
            );
        }
    }
}

/// From the cheapest to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lever {
    Expandable,
    Waste,
    Fused,
    Checkpoint,
    Accumulate,
    Amp,
    EightBit,
    SmallerBatch,
    Shard,
}

use Lever::*;

/// They cost no time and change no result, so a combination starts with all of them.
const FREE: [Lever; 3] = [Expandable, Waste, Fused];
const COSTLY: [Lever; 6] = [Checkpoint, Accumulate, Amp, EightBit, SmallerBatch, Shard];
/// A smaller batch leaves the result of inference as it is, so it comes first.
const COSTLY_IN_INFERENCE: [Lever; 2] = [SmallerBatch, Amp];

struct Search<'a> {
    view: DeviceView<'a>,
    base: &'a Scenario,
    /// How many of its changes apply.
    base_count: usize,
    is_inference: bool,
    judge: Judge<'a>,
    /// Those of [`PARTS`] that the batch allows.
    parts: Vec<u32>,
    /// Whether the weights are taken to be frozen, where the file does not say.
    is_frozen: bool,
}

/// Each adds to `base`. Empty where nothing fits, or the file cannot settle it.
pub fn plan(
    view: DeviceView,
    base: &Scenario,
    usable_bytes: u64,
    recorded_batch: Option<u32>,
) -> Vec<Remedy> {
    let recording = Recording::abridged(view);
    let is_unsettled = recording.completion.as_ref().is_some_and(|rest| !rest.is_settled);
    if is_unsettled || !view.timeline.has_history() {
        return Vec::new();
    }
    // A run that failed for its gaps alone has shown how much it can hold.
    let proven_bytes = if cause(view) == Some(Cause::Fragmentation) {
        view.timeline.reserved.peak().bytes.min(usable_bytes)
    } else {
        0
    };
    let judge = Judge::new(view, proven_bytes.max((usable_bytes as f64 * FILLED_SHARE) as u64));
    let parts =
        PARTS.into_iter().filter(|&parts| recorded_batch.is_none_or(|batch| parts <= batch)).collect();
    let (base_count, is_inference) = (applied_count(view, base), view.training.is_inference());
    let mut search = Search { view, base, base_count, is_inference, judge, parts, is_frozen: false };
    let mut remedies = search.cheapest();
    // The assumed gradients and state decide, so the plan for a model that has few is worth knowing too.
    let is_assumed =
        recording.assumed_blocks().is_some() && recording.schedule.tensors.iter().any(is_assumed_state);
    if is_assumed && remedies.first().is_none_or(|first| matches!(first.cost, "result" | "hardware")) {
        search.is_frozen = true;
        remedies.splice(
            ..0,
            search.cheapest().into_iter().take(1).filter(|first| matches!(first.cost, "free" | "time")),
        );
        remedies.truncate(MOST_REMEDIES);
    }
    remedies
}

/// Whether it exists only if a weight is trained, which the file does not say.
fn is_assumed_state(tensor: &Life) -> bool {
    use Category::*;
    matches!(tensor.category, Gradients | OptimizerState | OptimizerTemporaries)
        && tensor.low_bytes() == 0
        && tensor.bytes > 0
}

fn applied_count(view: DeviceView, scenario: &Scenario) -> usize {
    let changes = Forecast::abridged(view, scenario).changes;
    changes.iter().filter(|change| change.effect.status == Status::Applied).count()
}

fn cause(view: DeviceView) -> Option<Cause> {
    Some(findings::of(view).first()?.diagnosis.as_ref()?.cause)
}

impl Search<'_> {
    fn cheapest(&self) -> Vec<Remedy> {
        let applicable =
            |levers: &[Lever]| levers.iter().copied().filter(|&lever| self.applies(lever)).collect();
        let free: Vec<_> = applicable(&FREE);
        let mut costly: Vec<_> = applicable(if self.is_inference { &COSTLY_IN_INFERENCE } else { &COSTLY });
        if costly.contains(&Accumulate) {
            costly.retain(|&lever| lever != SmallerBatch);
        }
        // A lever is dearer than all cheaper ones together, so counting in binary goes through the sets by their cost.
        let mut found: Vec<(u32, Remedy)> = Vec::new();
        for set in 0..1_u32 << costly.len() {
            if found.len() < MOST_REMEDIES && found.iter().all(|(cheaper, _)| set & cheaper != *cheaper) {
                let chosen = costly.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
                let levers = free.iter().chain(chosen.map(|(_, lever)| lever)).copied().collect();
                found.extend(self.least(levers).map(|remedy| (set, remedy)));
            }
        }
        found.into_iter().map(|(_, remedy)| remedy).collect()
    }

    /// The size of a tensor by one of its measures.
    fn size(&self, tensor: &Life, measure: fn(&Life) -> u64) -> u64 {
        if self.is_frozen && is_assumed_state(tensor) { 1 } else { measure(tensor) }
    }

    /// Whether the run lacks it, and its effect can be predicted.
    fn applies(&self, lever: Lever) -> bool {
        let scenario = self.scenario(&[lever], PARTS[0]);
        match lever {
            Expandable => self.judge.can_expand(self.base),
            Accumulate | SmallerBatch if self.parts.is_empty() => false,
            Accumulate if self.base.accumulate.is_some() => true,
            SmallerBatch if self.base.batch_scale.is_some() => true,
            _ => scenario.check().is_ok() && applied_count(self.view, &scenario) > self.base_count,
        }
    }

    /// With the fewest parts of the batch, and without the free levers that it does not need. The dearest
    /// lever comes last.
    fn least(&self, mut levers: Vec<Lever>) -> Option<Remedy> {
        // The 8-bit optimizer has one kernel, and no such argument.
        if levers.contains(&EightBit) {
            levers.retain(|&lever| lever != Fused);
        }
        let splits = levers.iter().any(|lever| matches!(lever, Accumulate | SmallerBatch));
        let tried = if splits { &self.parts[..] } else { &[1] };
        tried.last().filter(|&&most| self.fits(&levers, most))?;
        let parts = tried.iter().copied().find(|&parts| self.fits(&levers, parts))?;
        for lever in
            [Waste, Expandable, Fused].into_iter().filter(|&lever| lever != Waste || !self.must_free())
        {
            let fewer: Vec<_> = levers.iter().copied().filter(|&other| other != lever).collect();
            if !fewer.is_empty() && fewer != levers && self.fits(&fewer, parts) {
                levers = fewer;
            }
        }
        let dearest = *levers.last()?;
        let scenario = self.scenario(&levers, parts);
        let forecast = Forecast::steady(self.view, &scenario);
        let peak = |measure| forecast.schedule.peak(&forecast.order, |tensor| self.size(tensor, measure)).0;
        let [low_bytes, high_bytes] = forecast.range();
        let high_bytes = if self.is_frozen { peak(Life::high_bytes) } else { high_bytes };
        let titles: Vec<_> = levers.iter().map(|&lever| title(self.view, lever, &scenario, parts)).collect();
        Some(Remedy {
            title: capitalised(&listed(&titles)),
            cost: match dearest {
                Expandable | Waste | Fused => "free",
                Checkpoint | Accumulate => "time",
                SmallerBatch if self.is_inference => "time",
                Amp | EightBit | SmallerBatch => "result",
                Shard => "hardware",
            },
            assumes: match (self.is_frozen, forecast.schedule.tensors.iter().any(is_assumed_state)) {
                (true, _) => Some("Only if nearly all weights are frozen, as with LoRA."),
                (false, true) => Some("It assumes that every weight is trained, and has Adam's state."),
                (false, false) => None,
            },
            peak_bytes: peak(|tensor| tensor.bytes),
            low_bytes,
            high_bytes,
            is_lower_bound: forecast.is_lower_bound(),
            edits: levers.iter().flat_map(|&lever| self.edits(lever, &scenario, parts)).collect(),
            query: scenario.query(),
            scenario,
        })
    }

    /// The cause itself is always removed. And what grows fills any room, unless it is only the pins of fragments.
    fn must_free(&self) -> bool {
        match cause(self.view) {
            Some(Cause::IdleCache | Cause::PendingFrees) => true,
            Some(Cause::Fragmentation) => false,
            _ => [Kind::Leak, Kind::Garbage].into_iter().any(|kind| waste::has(self.view, kind)),
        }
    }

    fn fits(&self, levers: &[Lever], parts: u32) -> bool {
        let scenario = self.scenario(levers, parts);
        self.judge.fits(&Forecast::steady(self.view, &scenario), &scenario, |tensor| {
            self.size(tensor, Life::high_bytes)
        })
    }

    fn scenario(&self, levers: &[Lever], parts: u32) -> Scenario {
        let (mut scenario, training) = (self.base.clone(), self.view.training);
        for lever in levers {
            match lever {
                Expandable => scenario.expandable_segments = true,
                Waste => scenario.free_waste = true,
                Fused => scenario.fused = true,
                Checkpoint => scenario.checkpoint = true,
                Accumulate => {
                    let recorded =
                        training.typical_step().map_or(1, |step| training.micro_batches(step).max(1));
                    scenario.accumulate =
                        Some(scenario.accumulate.unwrap_or(recorded as u32).saturating_mul(parts));
                }
                Amp => scenario.amp = true,
                EightBit => scenario.optimizer = scenario.optimizer.or(Some(Optimizer::Adamw8bit)),
                SmallerBatch => {
                    scenario.batch_scale = Some(scenario.batch_scale.unwrap_or(1.0) / f64::from(parts))
                }
                Shard => scenario.ranks = scenario.ranks.or(Some(NODE_RANKS)),
            }
        }
        scenario
    }

    fn edits(&self, lever: Lever, scenario: &Scenario, parts: u32) -> Vec<String> {
        let has_trainer = self.view.analysis.code.uses(Mark::Trainer);
        let either =
            |(plain, in_trainer): (&str, &str)| (if has_trainer { in_trainer } else { plain }).to_owned();
        let edit = match lever {
            Expandable => advice::expandable_segments(&self.view.analysis.snapshot, &self.view.analysis.code),
            Waste => return waste::findings(self.view).map(|finding| finding.words.fix.clone()).collect(),
            Fused => either(advice::FUSE),
            Checkpoint => either(advice::CHECKPOINT),
            Accumulate => either(advice::ACCUMULATE)
                .replace("{parts}", &parts.to_string())
                .replace("{count}", &scenario.accumulate.unwrap_or(parts).to_string()),
            Amp => either(advice::AUTOCAST),
            EightBit => either(advice::EIGHT_BIT),
            SmallerBatch if self.is_inference => {
                format!("Divide the batch size of evaluation or inference by {parts}.")
            }
            SmallerBatch => format!("Divide the batch size by {parts}."),
            Shard => either(advice::SHARD),
        };
        vec![edit]
    }
}

fn title(view: DeviceView, lever: Lever, scenario: &Scenario, parts: u32) -> String {
    match lever {
        Expandable => "expandable segments".into(),
        Waste => waste::summary(view),
        Fused => "a fused optimizer".into(),
        Checkpoint => "checkpointing".into(),
        Accumulate => format!("{} micro-batches", scenario.accumulate.unwrap_or(parts)),
        Amp => "mixed precision".into(),
        EightBit => "8-bit AdamW".into(),
        SmallerBatch => format!("1/{parts} of the batch"),
        Shard => format!("sharding over {NODE_RANKS} GPUs"),
    }
}
