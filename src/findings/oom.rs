//! A request failed: why was there no room for it?

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::account::Account;
use super::finding::{Finding, Kind, Severity, Words};
use super::scene::{Scene, is_called_apart_from_training};
use super::{fragmentation, garbage, idle_cache, outlier_step, outside_memory, pending_frees};
use crate::allocator::{Failure, MemoryMap, Usage};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Bytes, Category, DeviceId, Phase, reaches};
use crate::stacks::advice::SLEEPER;
use crate::text::{counted, multiple};

/// Any full memory has some gaps and other waste. One kind is to blame only from this share of the capacity on.
const BLAME_SHARE: f64 = 0.1;
/// An earlier step or another GPU is far lower if it needed no more than this share. Ordinary batches and ranks lie
/// closer together.
const MUCH_LESS_SHARE: f64 = 0.6;
/// State of this share of the capacity leaves no room for any batch to speak of.
const FILLING_SHARE: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Activations,
    State,
    Leak,
    OutlierStep,
    Fragmentation,
    IdleCache,
    PendingFrees,
    Garbage,
    OutsideMemory,
    Imbalance,
}

/// What only an OOM's finding has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: Cause,
    /// The cause in a few words, to follow "Out of memory:".
    pub summary: String,
    pub is_recovered: bool,
    pub account: Account,
}

struct Explanation {
    cause: Cause,
    summary: String,
    evidence: String,
    fix: String,
}

/// The state at the failure.
struct Case<'a> {
    scene: &'a Scene<'a>,
    others: &'a [Finding],
    failure: Failure,
    map: MemoryMap,
    account: Account,
    /// The tensors that do work.
    live: Vec<AllocationId>,
    /// The multiple of the last whole pass's activations that the failed one has, if the two are alike.
    growth: Option<f64>,
}

/// `others` are all the other findings, some of which may be the cause.
pub fn find(scene: &Scene, others: &[Finding]) -> Option<Finding> {
    let view = scene.view;
    let failure = Failure::last(view.trace())?;
    let map = MemoryMap::at(view.timeline, failure.moment);
    let (account, live) = Account::new(scene, &failure, &map, others);
    let (alive, usage) = (view.timeline.alive_at(failure.moment), map.usage());
    let growth = scene.training.growth_of_failed_pass().map(|growth| growth.overall);
    let case = Case { scene, others, failure, map, account, live, growth };
    let Explanation { cause, summary, evidence, fix } =
        case.waste().or_else(|| case.imbalance()).or_else(|| case.outlier()).unwrap_or_else(|| case.work());
    let (failure, is_recovered) = (&case.failure, !scene.ends_in_oom);
    let went_on = if is_recovered { " The program went on." } else { "" };
    let limit = if failure.is_limited { " Or raise `set_per_process_memory_fraction`." } else { "" };
    let words = Words {
        title: format!("A request for {} failed: {summary}.{went_on}", Bytes(failure.request_bytes)),
        evidence: [vec![evidence], case.circumstances(cause)].concat().join(" "),
        fix: format!("{}{fix}{limit}", case.if_validation(cause)),
    };
    Some(Finding {
        severity: if is_recovered { Severity::Warning } else { Severity::Error },
        bytes: failure.request_bytes,
        moment: failure.moment,
        line: view.analysis.code.site(failure.stack),
        verdict: Some(if is_fragmented(failure, usage) { "fragmented" } else { "full" }),
        figures: figures(view, failure, usage),
        diagnosis: Some(Diagnosis { cause, summary, is_recovered, account: case.account.clone() }),
        ..scene.finding(Kind::Oom, &alive, words)
    })
}

/// Whether the request would have fitted, had all that was free lain in one piece.
fn is_fragmented(failure: &Failure, usage: Usage) -> bool {
    reaches(usage.free_bytes, BLAME_SHARE, failure.capacity_bytes)
        && usage.free_bytes + failure.obtainable_bytes(usage.reserved_bytes) >= failure.request_bytes
}

fn figures(view: DeviceView, failure: &Failure, usage: Usage) -> Vec<(&'static str, u64)> {
    let live_bytes = view.timeline.requested.at(failure.moment);
    let mut figures = vec![("capacity_bytes", failure.capacity_bytes), ("live_bytes", live_bytes)];
    figures.extend(failure.device_free_bytes.map(|free| ("device_free_bytes", free)));
    figures.push(("reserved_bytes", view.timeline.reserved.at(failure.moment)));
    if view.analysis.snapshot.source.has_segments() {
        figures.push(("cached_free_bytes", usage.free_bytes));
        figures.push(("largest_free_block_bytes", usage.largest_free_bytes));
    }
    figures
}

impl Case<'_> {
    /// The largest kind of waste that would have made room.
    fn waste(&self) -> Option<Explanation> {
        let (account, failure) = (&self.account, &self.failure);
        let obtainable = failure.obtainable_bytes(self.scene.view.timeline.reserved.at(failure.moment));
        // A step that has never run to its end at this size may well need more than the gaps.
        let is_untried = self.scene.training.failed_in_first_forward()
            || self.growth.is_some_and(|growth| growth >= outlier_step::LEAST_MULTIPLE);
        let gaps =
            if is_fragmented(failure, self.map.usage()) && !is_untried { account.gap_bytes } else { 0 };
        let kinds = [
            (Cause::Leak, account.leaked_bytes),
            (Cause::Garbage, account.garbage_bytes),
            (Cause::PendingFrees, account.pending_bytes),
            (Cause::IdleCache, account.idle_bytes),
            (Cause::Fragmentation, gaps),
            (Cause::OutsideMemory, outside_memory::beyond_context(account.outside_bytes)),
        ];
        let is_to_blame = |&(cause, bytes): &(Cause, u64)| {
            let is_large = reaches(bytes, BLAME_SHARE, failure.capacity_bytes);
            match cause {
                // What grows fills any room: steps of this size ran before it had.
                Cause::Leak | Cause::Garbage => is_large || (bytes > 0 && self.is_usual_step()),
                _ => is_large && bytes + account.gap_bytes + obtainable >= failure.request_bytes,
            }
        };
        let (cause, bytes) = kinds.into_iter().filter(is_to_blame).max_by_key(|&(_, bytes)| bytes)?;
        Some(self.explain_waste(cause, Bytes(bytes)))
    }

    fn is_usual_step(&self) -> bool {
        self.growth.is_some_and(|growth| growth <= 1.0)
    }

    fn explain_waste(&self, cause: Cause, size: Bytes) -> Explanation {
        let (view, account) = (self.scene.view, &self.account);
        let leak = self.others.iter().filter(|other| other.kind == Kind::Leak).max_by_key(|leak| leak.bytes);
        let (summary, evidence, fix) = match (cause, leak) {
            (Cause::Leak, Some(leak)) => {
                let line = leak.line.map(|line| format!(" See {}.", view.analysis.location(line)));
                let evidence = leak.words.title.clone() + &line.unwrap_or_default();
                (format!("a leak held {size}"), evidence, leak.words.fix.clone())
            }
            (Cause::Garbage, _) => {
                (format!("{size} was waiting to be collected"), garbage::WHY.into(), garbage::FIX.into())
            }
            (Cause::PendingFrees, _) => {
                let summary = format!("{size} was waiting for another stream");
                (summary, pending_frees::WHY.into(), pending_frees::FIX.into())
            }
            (Cause::IdleCache, _) => {
                let in_pools = 2 * self.map.usage().held_bytes >= account.idle_bytes;
                let (place, case) = if in_pools {
                    ("in private pools", idle_cache::POOLS)
                } else {
                    ("on other streams", idle_cache::STREAM)
                };
                (format!("{size} lay idle {place}"), case.cause.into(), case.fix.into())
            }
            (Cause::OutsideMemory, _) => {
                let summary = format!("{} was held outside this allocator", Bytes(account.outside_bytes));
                (summary, outside_memory::WHY.into(), outside_memory::FIX.into())
            }
            _ => {
                let largest = Bytes(self.map.usage().largest_free_bytes);
                let evidence = format!("There was room in all, but no free block was larger than {largest}.");
                (format!("memory was fragmented, with {size} in gaps"), evidence, self.fix_fragmented())
            }
        };
        Explanation { cause, summary, evidence, fix }
    }

    fn fix_fragmented(&self) -> String {
        if self.map.has_expandable_segments() {
            return "Expandable segments are on, so the free memory lies in partly used pages. Allocate long-lived \
                    tensors before short-lived ones."
                .to_owned();
        }
        let (view, capacity) = (self.scene.view, Some(self.failure.capacity_bytes));
        let outcome = view.close_replay().and_then(|replay| replay.with_expandable_segments(capacity));
        let trial = match outcome.map(|outcome| outcome.failures) {
            Some(0) => " In a replay of this trace with that setting, the request fits.",
            Some(_) => " In a replay of this trace a request fails even so: lower the peak as well.",
            None => "",
        };
        fragmentation::expandable_advice(view) + trial
    }

    fn is_much_less(&self, bytes: u64) -> bool {
        !reaches(bytes, MUCH_LESS_SHARE, self.scene.size(&self.live))
    }

    /// A GPU that holds little more than a context takes no part in the job.
    fn imbalance(&self) -> Option<Explanation> {
        let (view, own_bytes) = (self.scene.view, self.scene.size(&self.live));
        let is_other_gpu = |other: &DeviceView| ![view.device.id, DeviceId::HOST].contains(&other.device.id);
        let peaks = view.analysis.devices().filter(is_other_gpu).map(|other| other.timeline.peak().bytes);
        let bytes = peaks
            .max()
            .filter(|&bytes| self.is_much_less(bytes) && reaches(bytes, BLAME_SHARE, own_bytes))?;
        Some(Explanation {
            cause: Cause::Imbalance,
            summary: format!("the load is uneven, {} here against {}", Bytes(own_bytes), Bytes(bytes)),
            evidence: format!("No other GPU in the file ever held more than {}.", Bytes(bytes)),
            fix: "Move work to the other GPUs. Give this one fewer layers, as `device_map` does with a lower \
                  `max_memory`, or use `DistributedDataParallel` in place of `DataParallel`, which gathers all \
                  outputs on one."
                .to_owned(),
        })
    }

    fn outlier(&self) -> Option<Explanation> {
        let (view, training) = (self.scene.view, self.scene.training);
        if training.failed_without_graph() && training.has_backward() {
            return None;
        }
        let earlier = training.steps().iter().take_while(|step| step.end < self.failure.moment);
        let bytes = earlier.clone().map(|&step| view.timeline.peak_of(step).bytes).max()?;
        let summary = match self.growth {
            Some(growth) => (growth >= outlier_step::LEAST_MULTIPLE)
                .then(|| format!("this batch's activations are {} times the last one's", multiple(growth)))?,
            // The first step runs without optimizer state, so it is lower anyway.
            None => (earlier.count() > 1 && self.is_much_less(bytes))
                .then(|| "this step needs far more than those before".to_owned())?,
        };
        let evidence = format!("The steps before needed only {}.", Bytes(bytes));
        Some(Explanation { cause: Cause::OutlierStep, summary, evidence, fix: outlier_step::FIX.to_owned() })
    }

    /// Nothing is wasted, so the job itself is too large.
    fn work(&self) -> Explanation {
        use Category::*;
        let training = self.scene.training;
        let sum =
            |categories: &[Category]| categories.iter().map(|&one| training.bytes_of(one, &self.live)).sum();
        let [state, batch, cache, unknown]: [u64; 4] = [
            sum(&[Parameters, Gradients, OptimizerState, OptimizerTemporaries, Communication]),
            sum(&[Activations, Inputs, BackwardTemporaries]),
            sum(&[KvCache]),
            sum(&[Other]),
        ];
        let request = self.failure.request_bytes;
        // Before backward, the gradients that the state will need are not there yet.
        let coming = training.trained_bytes().saturating_sub(training.bytes_of(Gradients, &self.live));
        let phase = training.phase_at(self.failure.moment);
        let is_filled = reaches(state + coming, FILLING_SHARE, self.failure.capacity_bytes);
        let outweighs =
            state + coming > batch.saturating_add(if phase == Some(Phase::Optimizer) { 0 } else { request });
        let (cause, summary, fix) = if request > self.failure.capacity_bytes {
            let fix = "Check its shape for an unintended broadcast, or compute it in chunks.";
            (Cause::Activations, "this one tensor is larger than all the memory".to_owned(), fix)
        } else if cache > state.max(batch) {
            let fix = "Generate fewer or shorter sequences at once, or quantise the KV cache.";
            (Cause::Activations, format!("the KV cache took {}", Bytes(cache)), fix)
        } else if unknown > state + batch {
            let fix = "Look at the lines that hold them, and keep on the GPU only what a step needs.";
            (Cause::State, format!("tensors outside the model's work took {}", Bytes(unknown)), fix)
        } else if phase == Some(Phase::Setup) {
            let fix = "Load them in 16 bits or quantised, or spread them over several GPUs.";
            (Cause::State, format!("the weights alone take more than {}", Bytes(state + unknown)), fix)
        } else if is_filled
            || (outweighs && !training.failed_in_first_forward() && !training.failed_without_graph())
        {
            let fix = "Use a fused or 8-bit optimizer, shard the model with FSDP, or train fewer parameters.";
            (
                Cause::State,
                format!("the model and its training state need at least {}", Bytes(state + coming)),
                fix,
            )
        } else {
            let fix = if training.is_inference() {
                "Run fewer or shorter inputs at once."
            } else if training.failed_under_checkpointing() {
                "Split the batch and accumulate gradients."
            } else {
                "Recompute activations with `torch.utils.checkpoint`, or split the batch and accumulate gradients."
            };
            (Cause::Activations, format!("activations took {}", Bytes(batch)), fix)
        };
        let evidence = format!("PyTorch could use {}.", Bytes(self.failure.capacity_bytes));
        Explanation { cause, summary, evidence, fix: fix.to_owned() }
    }

    /// The file cannot tell validation from training that calls the model from a second place.
    fn if_validation(&self, cause: Cause) -> &'static str {
        let (scene, training) = (self.scene, self.scene.training);
        let is_elsewhere =
            || is_called_apart_from_training(scene, &training.only(Category::Activations, &self.live));
        let keeps_graph = training.failed_pass().is_some_and(|pass| pass.backward.is_none())
            && !training.failed_without_graph();
        if matches!(cause, Cause::Activations | Cause::OutlierStep)
            && training.has_backward()
            && keeps_graph
            && is_elsewhere()
        {
            "This forward keeps a graph, and is called from another line than training's. If it is validation, run \
             it under `torch.no_grad()`. Otherwise: "
        } else {
            ""
        }
    }

    fn circumstances(&self, cause: Cause) -> Vec<String> {
        let (scene, failure) = (self.scene, &self.failure);
        let earlier = scene.view.ooms.len() - 1;
        let later = scene.training.steps().iter().filter(|step| step.start >= failure.moment).count();
        let sleeping = scene.size(&idle_cache::may_sleep(scene, &self.live));
        let may_be_shared = scene.device_bytes.is_none()
            && failure.device_free_bytes.is_some()
            && !failure.is_limited
            && scene.ends_in_oom
            && sleeping == 0
            && matches!(cause, Cause::Activations | Cause::State);
        let sentences = [
            failure
                .is_limited
                .then(|| "The device had room, so a limit on this process refused the request.".into()),
            may_be_shared.then(|| "If the GPU is much larger, another process held the rest.".into()),
            (sleeping > 0).then(|| {
                format!(
                    "The figures count {} in {SLEEPER}'s pools, which may have been unmapped.",
                    Bytes(sleeping)
                )
            }),
            (earlier > 0).then(|| format!("{} had failed before.", counted(earlier, "request"))),
            (later > 0 && !scene.ends_in_oom)
                .then(|| format!("It ran {} after that.", counted(later, "more step"))),
        ];
        sentences.into_iter().flatten().collect()
    }
}
