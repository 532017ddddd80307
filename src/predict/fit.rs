//! What fits a given memory: the largest batch, and the further changes by what they save.

use std::cmp::Reverse;
use std::sync::OnceLock;

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::{Status, batch};
use super::forecast::Forecast;
use super::lever::{NODE_RANKS, USUAL_LORA_RANK};
use super::plan::{Remedy, plan};
use super::recording::Recording;
use super::reserved::Judge;
use super::scenario::{MAX_BATCH_SCALE, Scenario, USUAL_CHUNKS};
use super::schedule::Life;
use crate::analysis::{DeviceView, Recent};
use crate::capacity::{Capacity, GPUS};
use crate::findings::{self, Kind};
use crate::parallel::beside;
use crate::training::{Optimizer, Scaling, WeightType};

/// A smaller part of the recorded batch is hardly ever a whole sample.
const SMALLEST_MULTIPLE: f64 = 0.01;
/// Every batch size up to twice this is tried, and beyond that they are this many to each doubling, or so.
const LARGEST_EXACT_BATCH: u64 = 2048;
/// An option is listed if it saves more than one part in so many.
const NEGLIGIBLE_SAVING: u64 = 1000;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Fit {
    /// Absent where no GPU or capacity was given, and no OOM tells one.
    #[serde(flatten)]
    pub verdict: Option<FitVerdict>,
    /// Where it does not fit: up to three combinations of further changes that do, the cheapest first.
    pub plan: Vec<Remedy>,
    /// Each further change on top of the scenario that lowers the peak or makes it fit, the best first.
    pub options: Vec<FitOption>,
    /// Whether the trace ends in an OOM, so that what fits is known only up to there.
    #[serde(skip)]
    pub is_cut_short: bool,
    /// Whether the file lacks what was allocated before it, such as the weights.
    #[serde(skip)]
    pub is_partial: bool,
    /// Whether the gradients and the optimizer are assumed.
    #[serde(skip)]
    pub is_assumed: bool,
    /// Whether a request failed and the program went on, so that what it tried is in the trace only in part.
    #[serde(skip)]
    pub has_recovered: bool,
    #[serde(skip)]
    pub recorded_batch: Option<u32>,
    #[serde(skip)]
    pub leak_pace: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FitVerdict {
    #[serde(flatten)]
    pub capacity: Capacity,
    /// Whether the scenario's replay completes.
    pub fits: bool,
    /// The largest multiple of the recorded batch that fits with the scenario's other changes; none if no
    /// batch does.
    pub largest_batch_scale: Option<f64>,
    /// The same with each doubtful tensor at the high end of its range.
    pub cautious_batch_scale: Option<f64>,
    /// Whether only the allocator's rounding and gaps keep it from fitting.
    #[serde(skip)]
    pub is_lost_to_gaps: bool,
    /// Whether the allocator's replay was too poor to use, so that the recording's share of gaps stood in for it.
    pub is_rough: bool,
    /// What the program leaks in each step. `fits` is then only about the recorded steps.
    pub leak_bytes: u64,
    /// After how many more steps the leak has used up the room.
    #[serde(skip)]
    pub steps_of_room: Option<u64>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FitOption {
    pub title: String,
    /// The whole scenario with this change.
    pub scenario: Scenario,
    pub peak_bytes: u64,
    pub saved_bytes: u64,
    pub fits: Option<bool>,
}

impl Fit {
    /// Without a capacity, a program that ended in an OOM is held against the one that it had.
    /// With the recording's batch size, only whole batches are tried.
    pub fn new(
        view: DeviceView,
        scenario: &Scenario,
        capacity: Option<Capacity>,
        recorded_batch: Option<u32>,
    ) -> Self {
        let recorded_batch = batch_size(view, recorded_batch);
        let capacity =
            capacity.or_else(|| view.capacity_bytes().map(Capacity::recorded)).or_else(|| of_dry_run(view));
        let abridged = Recording::abridged(view);
        let decisive = capacity
            .filter(|_| abridged.is_abridged)
            .map(|capacity| with_deciding_steps(view, scenario, capacity));
        let current = Forecast::steady_of(view, decisive.as_ref().unwrap_or(abridged), scenario);
        let judge = capacity.map(|capacity| Judge::new(view, capacity.usable_bytes));
        let (current_bytes, _) = current.peak();
        let option = |(key, scenario)| FitOption::new(view, key, scenario, current_bytes, judge.as_ref());
        let (verdict, mut options): (_, Vec<_>) = beside(
            || Some(verdict(&current, scenario, capacity?, judge.as_ref()?, recorded_batch)),
            || candidates(view, scenario).into_iter().filter_map(option).collect(),
        );
        options.sort_by_key(|option| Reverse(option.saved_bytes));
        if let (Some(judge), Some(FitVerdict { fits: false, .. })) = (&judge, &verdict) {
            options.splice(..0, expandable_option(&current, scenario, judge));
        }
        let is_partial = view.analysis.snapshot.source.lacks_older_memory();
        let short =
            verdict.as_ref().filter(|verdict| !verdict.fits).map(|verdict| verdict.capacity.usable_bytes);
        let plan = short.map(|bytes| plan(view, scenario, bytes, recorded_batch)).unwrap_or_default();
        Self {
            verdict,
            plan,
            options,
            is_partial,
            recorded_batch,
            leak_pace: findings::leak_pace(findings::of(view)),
            is_assumed: abridged.assumed_blocks().is_some(),
            has_recovered: !view.ooms.is_empty() && view.training.fatal_oom().is_none(),
            is_cut_short: current.is_lower_bound(),
        }
    }
}

/// A dry run is held against the GPU that it stood in for.
fn of_dry_run(view: DeviceView) -> Option<Capacity> {
    let gpu = view.device.gpu.as_ref().filter(|_| view.analysis.snapshot.dry_run.is_some())?;
    let name = GPUS.iter().find(|known| known.name == gpu.name).map(|known| known.name);
    let usable_bytes = gpu.total_bytes.saturating_sub(gpu.outside_bytes);
    Some(Capacity {
        gpu: name,
        capacity_bytes: gpu.total_bytes,
        context_bytes: gpu.outside_bytes,
        usable_bytes,
    })
}

/// The recording's, as the user gave it or else as the recorder noted it.
pub fn batch_size(view: DeviceView, given: Option<u32>) -> Option<u32> {
    given
        .filter(|&size| size > 0)
        .or_else(|| view.training.batch()?.size.try_into().ok().filter(|&size| size > 0))
}

/// The plan for the run as it was recorded, if the scenario is one of its remedies. Each is then a click from the others.
pub fn plan_that_has(view: DeviceView, scenario: &Scenario, fit: &Fit) -> Vec<Remedy> {
    let recorded = Scenario::default();
    let Some(verdict) = fit.verdict.as_ref().filter(|verdict| verdict.fits && *scenario != recorded) else {
        return Vec::new();
    };
    let usable_bytes = verdict.capacity.usable_bytes;
    let remedies =
        view.caches.of::<Recent<_, Vec<Remedy>, 1>>().get((usable_bytes, fit.recorded_batch), || {
            let fits = Judge::new(view, usable_bytes).fits(
                &Forecast::steady(view, &recorded),
                &recorded,
                |tensor| tensor.bytes,
            );
            if fits { Vec::new() } else { plan(view, &recorded, usable_bytes, fit.recorded_batch) }
        });
    if remedies.iter().any(|remedy| remedy.scenario == *scenario) { remedies.to_vec() } else { Vec::new() }
}

/// The plan for the memory that a run had when an OOM ended it.
pub fn plan_after_oom(view: DeviceView<'_>) -> &[Remedy] {
    view.caches.of::<OnceLock<Vec<Remedy>>>().get_or_init(|| {
        let capacity = view.capacity_bytes().filter(|_| view.training.fatal_oom().is_some());
        capacity
            .map(|bytes| plan(view, &Scenario::default(), bytes, batch_size(view, None)))
            .unwrap_or_default()
    })
}

/// Makes [`plan_after_oom`] give what it gave before the analysis was saved.
pub fn restore_plan(view: DeviceView, plan: Vec<Remedy>) {
    view.caches.of::<OnceLock<Vec<Remedy>>>().get_or_init(|| plan);
}

impl FitOption {
    /// None unless the change with this key applies, and saves something.
    fn new(
        view: DeviceView,
        key: &str,
        scenario: Scenario,
        current_bytes: u64,
        judge: Option<&Judge>,
    ) -> Option<Self> {
        let forecast = Forecast::steady(view, &scenario);
        let change = forecast.changes.iter().find(|change| change.key == key)?;
        let (peak_bytes, _) = forecast.peak();
        let saved_bytes = current_bytes.saturating_sub(peak_bytes);
        if change.effect.status != Status::Applied || saved_bytes <= current_bytes / NEGLIGIBLE_SAVING {
            return None;
        }
        let fits = judge.map(|judge| judge.fits(&forecast, &scenario, |tensor| tensor.bytes));
        Some(Self { title: change.title.clone(), scenario, peak_bytes, saved_bytes, fits })
    }
}

/// The whole trace tells which step is highest under the scenario, and which one limits the batch.
fn with_deciding_steps(view: DeviceView, scenario: &Scenario, capacity: Capacity) -> Recording {
    let whole = Forecast::new(view, scenario);
    Recording::around(
        view,
        &[whole.peak().1, whole.schedule.tightest_time(&whole.order, capacity.usable_bytes)],
    )
}

fn verdict(
    current: &Forecast,
    scenario: &Scenario,
    capacity: Capacity,
    judge: &Judge,
    recorded_batch: Option<u32>,
) -> FitVerdict {
    let (view, own_scale) = (current.view, scenario.batch_scale.unwrap_or(1.0));
    let without_scale = Scenario { batch_scale: None, ..scenario.clone() };
    let rebuilt = scenario.batch_scale.map(|_| Forecast::steady_of(view, current.recording, &without_scale));
    let unscaled = rebuilt.as_ref().unwrap_or(current);
    let has_batch = view.timeline.has_history()
        && unscaled.schedule.tensors.iter().any(|tensor| tensor.scaling == Scaling::WithBatch);
    let largest = |bytes: fn(&Life) -> u64, among: &[f64]| {
        let fits = |factor| judge.fits(unscaled, scenario, |tensor| bytes(&batch::scaled(tensor, factor)));
        largest_multiple(fits, among)
    };
    let fits = judge.fits(current, scenario, |tensor| tensor.bytes);
    // The answer lies on the verdict's side of the scenario's own batch.
    let multiples = multiples(recorded_batch);
    let (smaller, larger) = multiples.split_at(multiples.partition_point(|&multiple| multiple < own_scale));
    let largest_batch_scale = match (has_batch, fits) {
        (false, _) => None,
        (true, true) => largest(|tensor| tensor.bytes, larger).or(Some(own_scale)),
        (true, false) => largest(|tensor| tensor.bytes, smaller),
    };
    let up_to = |scale: f64| {
        [&multiples[..multiples.partition_point(|&multiple| multiple < scale)], &[scale]].concat()
    };
    let leaks =
        findings::of(view).iter().filter(|finding| finding.kind == Kind::Leak && !scenario.free_waste);
    let leak_bytes = leaks.map(|leak| leak.bytes).sum();
    let (peak_bytes, _) = current.peak();
    FitVerdict {
        capacity,
        fits,
        is_lost_to_gaps: !fits && peak_bytes <= capacity.usable_bytes,
        is_rough: judge.is_rough,
        leak_bytes,
        steps_of_room: capacity.usable_bytes.saturating_sub(peak_bytes).checked_div(leak_bytes),
        largest_batch_scale,
        cautious_batch_scale: largest_batch_scale.and_then(|scale| largest(Life::high_bytes, &up_to(scale))),
    }
}

/// The multiples of the batch that are tried, in order: whole batches, or else those with two significant digits
/// (0.010, 0.011, … 9.9, 10, 11, …).
fn multiples(recorded_batch: Option<u32>) -> Vec<f64> {
    let is_allowed = |multiple: &f64| *multiple <= MAX_BATCH_SCALE;
    if let Some(recorded) = recorded_batch.filter(|&size| size > 0) {
        let sizes =
            std::iter::successors(Some(1_u64), |size| Some(size + (size / LARGEST_EXACT_BATCH).max(1)));
        return sizes.map(|size| size as f64 / f64::from(recorded)).take_while(is_allowed).collect();
    }
    let decades = std::iter::successors(Some(1.0), |power| Some(power * 10.0));
    let multiples = decades.flat_map(|power| {
        (10..100).map(move |digits| f64::from(digits) * power / (10.0 / SMALLEST_MULTIPLE))
    });
    multiples.take_while(is_allowed).collect()
}

/// Bisects, so that the answer is one that was tried.
fn largest_multiple(fits: impl Fn(f64) -> bool, multiples: &[f64]) -> Option<f64> {
    // A larger batch can lay out segments better and fit, so this is no task for `partition_point`.
    let (mut fitting, mut too_large) = (0, multiples.len());
    while fitting < too_large {
        let middle = fitting.midpoint(too_large);
        if fits(multiples[middle]) { fitting = middle + 1 } else { too_large = middle }
    }
    multiples[..fitting].last().copied()
}

/// It leaves the peak as it is, so it is worth listing only where it decides.
fn expandable_option(current: &Forecast, scenario: &Scenario, judge: &Judge) -> Option<FitOption> {
    let changed = Scenario { expandable_segments: true, ..scenario.clone() };
    (judge.can_expand(scenario) && judge.fits(current, &changed, |tensor| tensor.bytes)).then(|| FitOption {
        title: "expandable_segments:True".to_owned(),
        scenario: changed,
        peak_bytes: current.peak().0,
        saved_bytes: 0,
        fits: Some(true),
    })
}

/// Each with the key of the change that it adds.
fn candidates(view: DeviceView, scenario: &Scenario) -> Vec<(&'static str, Scenario)> {
    let recorded_ranks = view.training.sharding().and_then(|found| scenario.recorded_ranks.or(found.ranks));
    let more_ranks = recorded_ranks.map_or(NODE_RANKS, |ranks| ranks.saturating_mul(2));
    let base = || scenario.clone();
    let with_optimizer = |optimizer| ("optimizer", Scenario { optimizer: Some(optimizer), ..base() });
    let candidates = [
        ("batch_scale", Scenario { batch_scale: Some(scenario.batch_scale.unwrap_or(1.0) / 2.0), ..base() }),
        ("accumulate", Scenario { accumulate: Some(scenario.accumulate.unwrap_or(2) * 2), ..base() }),
        ("free_waste", Scenario { free_waste: true, ..base() }),
        ("amp", Scenario { amp: true, ..base() }),
        ("checkpoint", Scenario { checkpoint: true, checkpoint_segments: None, ..base() }),
        ("flash_attention", Scenario { flash_attention: true, ..base() }),
        ("loss_chunks", Scenario { loss_chunks: scenario.loss_chunks.or(Some(USUAL_CHUNKS)), ..base() }),
        (
            "length_scale",
            Scenario { length_scale: Some(scenario.length_scale.unwrap_or(1.0) / 2.0), ..base() },
        ),
        ("weights", Scenario { weights: scenario.weights.or(Some(WeightType::Bfloat16)), ..base() }),
        ("weights", Scenario { weights: Some(WeightType::Int4), ..base() }),
        ("lora_rank", Scenario { lora_rank: scenario.lora_rank.or(Some(USUAL_LORA_RANK)), ..base() }),
        ("offload_optimizer", Scenario { offload_optimizer: true, ..base() }),
        ("fused", Scenario { fused: true, ..base() }),
        with_optimizer(Optimizer::Adamw8bit),
        with_optimizer(Optimizer::Momentum),
        ("ranks", Scenario { ranks: scenario.ranks.or(Some(more_ranks)), zero_stage: None, ..base() }),
    ];
    candidates
        .into_iter()
        .filter(|(_, candidate)| candidate != scenario && candidate.check().is_ok())
        .collect()
}
