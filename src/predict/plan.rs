//! For a run that does not fit: the cheapest combinations of changes with which it does.

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;

use super::changes::{Status, freeze, waste};
use super::forecast::Forecast;
use super::lever::Lever::{self, *};
use super::lever::{Amounts, NODE_RANKS};
use super::recording::Recording;
use super::reserved::Judge;
use super::scenario::Scenario;
use super::schedule::Life;
use crate::analysis::DeviceView;
use crate::column::fields::{Literal, literals};
use crate::findings::{self, Cause, Kind};
use crate::model::{Bytes, Category};
use crate::text::{Document, capitalised, listed};
use crate::training::Part;

const MOST_REMEDIES: usize = 3;
/// A plan must fit this share of the memory, with every doubtful tensor at its largest.
const FILLED_SHARE: f64 = 0.97;
/// Into how many parts a batch is tried. Few batches have more samples to split.
const PARTS: [u32; 5] = [2, 4, 8, 16, 32];
/// The multiples of a node that are tried or, for a sharded run, of twice its ranks.
const RANK_MULTIPLES: [u32; 4] = [1, 2, 4, 8];

/// One combination of changes that makes a run fit.
#[derive(Clone, Debug, Serialize, ToSchema, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Remedy {
    pub title: String,
    /// `free` for settings and waste, `time` if the result stays the same, else `result` or `hardware`.
    #[serde(deserialize_with = "literals::one")]
    #[schema(value_type = String)]
    pub cost: Literal,
    pub peak_bytes: u64,
    pub low_bytes: u64,
    pub high_bytes: u64,
    /// True where the rest of the failed step is unknown, so that it fits only up to the failure.
    pub is_lower_bound: bool,
    /// What the file of a failed first step leaves open.
    #[serde(deserialize_with = "literals::optional")]
    #[schema(value_type = Option<String>)]
    pub assumes: Option<Literal>,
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
                &[&remedy.edits.join(" ")],
            );
        }
    }
}

/// A smaller batch leaves the result of inference as it is, so it comes first.
const COSTLY_IN_INFERENCE: [Lever; 4] = [SmallerBatch, Amp, HalfWeights, FourBits];

/// Costly levers, as bits in the order of their cost. So the cheaper of two sets is the smaller number.
type Set = u32;

struct Search<'a> {
    view: DeviceView<'a>,
    base: Scenario,
    judge: &'a Judge<'a>,
    /// Those of [`PARTS`] that the batch allows.
    parts: Vec<u32>,
    ranks: Vec<u32>,
    /// The levers that the run lacks. Every combination starts with all that are free.
    free: Vec<Lever>,
    costly: Vec<Lever>,
    /// For each set that was tried with the largest amounts, its highest peak and whether that fits.
    tried: RefCell<HashMap<Set, (u64, bool)>>,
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
    let mut remedies = Search::new(view, base.clone(), &judge, recorded_batch).remedies();
    // The assumed gradients and state decide, so the plan for a model that has few is worth knowing too.
    let is_assumed =
        recording.assumed_blocks().is_some() && recording.schedule.tensors.iter().any(is_assumed_state);
    let is_cheap =
        |remedy: &Remedy| matches!(remedy.cost, "free" | "time") && !remedy.scenario.offload_optimizer;
    if is_assumed
        && base.freeze.is_none()
        && base.lora_rank.is_none()
        && !remedies.first().is_some_and(is_cheap)
    {
        let frozen = Scenario { freeze: Some(freeze::EVERYTHING.to_owned()), ..base.clone() };
        let search = Search::new(view, frozen, &judge, recorded_batch);
        let assumes = Some("Only if nearly all weights are frozen, as with LoRA.");
        let first = search.cheapest(0).and_then(|set| search.remedy(set)).filter(is_cheap);
        remedies.splice(..0, first.map(|remedy| Remedy { assumes, ..remedy }));
        if remedies.len() > MOST_REMEDIES {
            remedies.remove(MOST_REMEDIES - 1);
        }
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

fn cause(view: DeviceView) -> Option<Cause> {
    Some(findings::of(view).first()?.diagnosis.as_ref()?.cause)
}

impl<'a> Search<'a> {
    fn new(view: DeviceView<'a>, base: Scenario, judge: &'a Judge<'a>, recorded_batch: Option<u32>) -> Self {
        let parts =
            PARTS.into_iter().filter(|&parts| recorded_batch.is_none_or(|batch| parts <= batch)).collect();
        let sharded =
            base.ranks.or(view.training.sharding().and_then(|found| base.recorded_ranks.or(found.ranks)));
        let fewest_ranks = sharded.map_or(NODE_RANKS, |ranks| ranks.saturating_mul(2));
        let ranks = RANK_MULTIPLES.map(|multiple| fewest_ranks.saturating_mul(multiple)).to_vec();
        let mut search = Self {
            view,
            base,
            judge,
            parts,
            ranks,
            free: Vec::new(),
            costly: Vec::new(),
            tried: RefCell::default(),
        };
        let (free, costly) =
            Lever::VARIANTS.split_at(Lever::VARIANTS.partition_point(|lever| lever.cost(false) == "free"));
        let applicable = |levers: &[Lever]| {
            levers.iter().copied().filter(|&lever| search.applies(lever)).collect::<Vec<_>>()
        };
        let costly = applicable(if view.training.is_inference() { &COSTLY_IN_INFERENCE } else { costly });
        search.free = applicable(free);
        search.costly = costly
            .iter()
            .copied()
            .filter(|&lever| lever != SmallerBatch || !costly.contains(&Accumulate))
            .collect();
        search
    }

    /// The cheapest, and then the cheapest that each lack a lever of those before. Where that takes more than some
    /// time, the last is the one that takes more GPUs instead.
    fn remedies(&self) -> Vec<Remedy> {
        let mut found = Vec::new();
        let mut candidates: BTreeSet<_> = self.cheapest(0).map(|set| (set, 0)).into_iter().collect();
        while let Some((set, banned)) = candidates.pop_first() {
            if found.iter().all(|cheaper| set & cheaper != *cheaper) {
                found.push(set);
                if found.len() == MOST_REMEDIES {
                    break;
                }
                let bans = (0..self.costly.len())
                    .map(|bit| 1 << bit)
                    .filter(|lever| set & lever != 0)
                    .map(|lever| banned | lever);
                candidates.extend(bans.filter_map(|banned| Some((self.cheapest(banned)?, banned))));
            }
        }
        let drastic = self
            .set_of(|lever| lever == Offload || lever.cost(self.view.training.is_inference()) == "result");
        if found.first().is_some_and(|first| first & drastic != 0)
            && let Some(sharded) = self.cheapest(drastic).filter(|set| !found.contains(set))
        {
            found.truncate(MOST_REMEDIES - 1);
            found.push(sharded);
        }
        found.sort_unstable();
        found.into_iter().filter_map(|set| self.remedy(set)).collect()
    }

    /// Adds levers, the cheapest first, until the run fits, and then takes away those that it can do without.
    fn cheapest(&self, banned: Set) -> Option<Set> {
        let levers = (0..self.costly.len()).map(|bit| 1 << bit).filter(|lever| banned & lever == 0);
        let mut set = 0;
        for lever in levers.clone() {
            let (bytes, fits) = self.attempt(set);
            if !fits && self.attempt(set | lever).0 <= bytes {
                set |= lever;
            }
        }
        let without_needless =
            |set: Set, lever: Set| if self.attempt(set & !lever).1 { set & !lever } else { set };
        self.attempt(set).1.then(|| levers.rev().fold(set, without_needless))
    }

    fn attempt(&self, set: Set) -> (u64, bool) {
        let most = Amounts {
            parts: self.parts.last().copied().unwrap_or(1),
            ranks: self.ranks[self.ranks.len() - 1],
        };
        *self.tried.borrow_mut().entry(set).or_insert_with(|| self.outcome(&self.levers(set), most))
    }

    fn outcome(&self, levers: &[Lever], amounts: Amounts) -> (u64, bool) {
        let scenario = self.scenario(levers, amounts);
        let forecast = Forecast::steady(self.view, &scenario);
        let (bytes, _) = forecast.schedule.peak(&forecast.order, Life::high_bytes);
        (bytes, scenario.check().is_ok() && self.judge.fits(&forecast, &scenario, Life::high_bytes))
    }

    fn set_of(&self, is_member: impl Fn(Lever) -> bool) -> Set {
        self.costly.iter().enumerate().filter(|&(_, &lever)| is_member(lever)).map(|(bit, _)| 1 << bit).sum()
    }

    /// With the free ones. The dearest comes last.
    fn levers(&self, set: Set) -> Vec<Lever> {
        let chosen =
            self.costly.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1).map(|(_, lever)| lever);
        let mut levers: Vec<_> = self.free.iter().chain(chosen).copied().collect();
        // The 8-bit optimizer has one kernel, and no such argument.
        if levers.contains(&EightBit) {
            levers.retain(|&lever| lever != Fused);
        }
        levers
    }

    /// Whether the run lacks it, and its effect can be predicted.
    fn applies(&self, lever: Lever) -> bool {
        let amounts = Amounts { parts: PARTS[0], ranks: self.ranks[0] };
        // Weights are quantised once they are frozen.
        let before: &[Lever] = if lever == FourBits { &[Lora] } else { &[] };
        let (without, with) =
            (self.scenario(before, amounts), self.scenario(&[before, &[lever]].concat(), amounts));
        let changes = |scenario| {
            let changes = Forecast::abridged(self.view, scenario).changes.into_iter();
            changes
                .filter(|change| change.effect.status == Status::Applied)
                .map(|change| change.title)
                .collect::<Vec<_>>()
        };
        let stores_scores = || {
            Recording::abridged(self.view)
                .schedule
                .tensors
                .iter()
                .any(|tensor| tensor.part == Some(Part::Scores))
        };
        match lever {
            Expandable => self.judge.can_expand(&self.base),
            Accumulate | SmallerBatch if self.parts.is_empty() => false,
            FusedAttention if !stores_scores() => false,
            _ if with == without || with.check().is_err() => false,
            _ => {
                let had = changes(&without);
                changes(&with).iter().any(|change| !had.contains(change))
            }
        }
    }

    /// With the fewest ranks and parts of the batch, and without the free levers that it does not need.
    fn remedy(&self, set: Set) -> Option<Remedy> {
        let mut levers = self.levers(set);
        let splits = levers.iter().any(|lever| matches!(lever, Accumulate | SmallerBatch));
        let (parts, ranks) = (
            if splits { &self.parts[..] } else { &[1] },
            &self.ranks[..if levers.contains(&Shard) { self.ranks.len() } else { 1 }],
        );
        let fits = |levers: &[Lever], amounts| self.outcome(levers, amounts).1;
        let most_parts = *parts.last()?;
        let ranks =
            ranks.iter().copied().find(|&ranks| fits(&levers, Amounts { parts: most_parts, ranks }))?;
        let amounts =
            parts.iter().map(|&parts| Amounts { parts, ranks }).find(|&amounts| fits(&levers, amounts))?;
        for lever in [Waste, FusedAttention, Expandable, Fused]
            .into_iter()
            .filter(|&lever| lever != Waste || !self.must_free())
        {
            let fewer: Vec<_> = levers.iter().copied().filter(|&other| other != lever).collect();
            if !fewer.is_empty() && fewer != levers && fits(&fewer, amounts) {
                levers = fewer;
            }
        }
        let scenario = self.scenario(&levers, amounts);
        let forecast = Forecast::steady(self.view, &scenario);
        let [low_bytes, high_bytes] = forecast.range();
        let titles: Vec<_> = levers.iter().map(|lever| lever.title(self.view, &scenario, amounts)).collect();
        let is_assumed =
            scenario.lora_rank.is_none() && forecast.schedule.tensors.iter().any(is_assumed_state);
        Some(Remedy {
            title: capitalised(&listed(&titles)),
            cost: levers.last()?.cost(self.view.training.is_inference()),
            assumes: is_assumed.then_some("If all weights are trained with Adam."),
            peak_bytes: forecast.peak().0,
            low_bytes,
            high_bytes,
            is_lower_bound: forecast.is_lower_bound(),
            edits: levers.iter().flat_map(|lever| lever.edits(self.view, &scenario, amounts)).collect(),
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

    fn scenario(&self, levers: &[Lever], amounts: Amounts) -> Scenario {
        let mut scenario = self.base.clone();
        levers.iter().for_each(|lever| lever.pull(self.view, &mut scenario, amounts));
        scenario
    }
}
