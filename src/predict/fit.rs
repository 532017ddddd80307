//! What fits a given memory: the largest batch, and the further changes by what they save.

use std::cmp::Reverse;

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::{Status, batch};
use super::forecast::Forecast;
use super::reserved::Judge;
use super::scenario::{MAX_BATCH_SCALE, Scenario};
use super::schedule::Life;
use crate::analysis::DeviceView;
use crate::capacity::Capacity;
use crate::training::{Optimizer, Scaling};

/// A smaller part of the recorded batch is hardly ever a whole sample.
const SMALLEST_MULTIPLE: f64 = 0.01;
/// An option is listed if it saves more than one part in so many.
const NEGLIGIBLE_SAVING: u64 = 1000;
/// The ranks that the option to shard assumes: one usual node.
const NODE_RANKS: u32 = 8;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Fit {
    /// Absent where no GPU or capacity was given, and no OOM tells one.
    #[serde(flatten)]
    pub verdict: Option<FitVerdict>,
    /// Each further change on top of the scenario that lowers the peak or makes it fit, the best first.
    pub options: Vec<FitOption>,
    /// Whether the trace ends in an OOM, so that what fits is known only up to there.
    #[serde(skip)]
    pub is_cut_short: bool,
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
    pub fn new(view: DeviceView, scenario: &Scenario, capacity: Option<Capacity>) -> Self {
        let current = Forecast::steady(view, scenario);
        let capacity = capacity.or_else(|| view.capacity_bytes().map(Capacity::recorded));
        let judge = capacity.map(|capacity| Judge::new(view, capacity.usable_bytes));
        let verdict = capacity
            .zip(judge.as_ref())
            .map(|(capacity, judge)| verdict(&current, scenario, capacity, judge));
        let (current_bytes, _) = current.peak();
        let option = |(key, scenario)| FitOption::new(view, key, scenario, current_bytes, judge.as_ref());
        let mut options: Vec<_> = candidates(scenario).into_iter().filter_map(option).collect();
        options.sort_by_key(|option| Reverse(option.saved_bytes));
        if let (Some(judge), Some(FitVerdict { fits: false, .. })) = (&judge, &verdict) {
            options.splice(..0, expandable_option(&current, scenario, judge));
        }
        Self { verdict, options, is_cut_short: view.training.fatal_oom().is_some() }
    }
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

fn verdict(current: &Forecast, scenario: &Scenario, capacity: Capacity, judge: &Judge) -> FitVerdict {
    let unscaled = Forecast::steady(current.view, &Scenario { batch_scale: None, ..scenario.clone() });
    let has_batch = current.view.timeline.has_history()
        && unscaled.schedule.tensors.iter().any(|tensor| tensor.scaling == Scaling::WithBatch);
    let largest = |bytes: fn(&Life) -> u64, at_most: f64| {
        let fits = |factor| judge.fits(&unscaled, scenario, |tensor| bytes(&batch::scaled(tensor, factor)));
        largest_multiple(fits, at_most)
    };
    let largest_batch_scale = has_batch.then(|| largest(|tensor| tensor.bytes, MAX_BATCH_SCALE)).flatten();
    let fits = judge.fits(current, scenario, |tensor| tensor.bytes);
    FitVerdict {
        capacity,
        fits,
        is_lost_to_gaps: !fits && current.peak().0 <= capacity.usable_bytes,
        largest_batch_scale,
        cautious_batch_scale: largest_batch_scale.and_then(|scale| largest(Life::high_bytes, scale)),
    }
}

/// Bisects the multiples that have two significant digits (0.010, 0.011, … 9.9, 10, 11, …), so that the answer
/// is one that was tried.
fn largest_multiple(fits: impl Fn(f64) -> bool, at_most: f64) -> Option<f64> {
    let decades = std::iter::successors(Some(1.0), |power| Some(power * 10.0));
    let multiples = decades.flat_map(|power| {
        (10..100).map(move |digits| f64::from(digits) * power / (10.0 / SMALLEST_MULTIPLE))
    });
    let multiples: Vec<_> = multiples.take_while(|&multiple| multiple <= at_most).collect();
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
fn candidates(scenario: &Scenario) -> Vec<(&'static str, Scenario)> {
    let base = || scenario.clone();
    let with_optimizer = |optimizer| ("optimizer", Scenario { optimizer: Some(optimizer), ..base() });
    let candidates = [
        ("batch_scale", Scenario { batch_scale: Some(scenario.batch_scale.unwrap_or(1.0) / 2.0), ..base() }),
        ("accumulate", Scenario { accumulate: Some(scenario.accumulate.unwrap_or(2) * 2), ..base() }),
        ("amp", Scenario { amp: true, ..base() }),
        ("checkpoint", Scenario { checkpoint: true, checkpoint_segments: None, ..base() }),
        ("fused", Scenario { fused: true, ..base() }),
        with_optimizer(Optimizer::Adamw8bit),
        with_optimizer(Optimizer::Momentum),
        ("ranks", Scenario { ranks: scenario.ranks.or(Some(NODE_RANKS)), zero_stage: None, ..base() }),
    ];
    candidates
        .into_iter()
        .filter(|(_, candidate)| candidate != scenario && candidate.check().is_ok())
        .collect()
}
