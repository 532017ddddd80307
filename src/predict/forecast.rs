//! Applies a scenario's changes to the recorded schedule, in the order in which they build on each other.

use super::changes::{
    ChangeReport, Effect, Status, attention, autocast, batch, checkpoint, freeze, half, inference, length,
    linear, loss, optimizers, sharding, waste,
};
use super::recording::Recording;
use super::scenario::Scenario;
use super::schedule::{Life, Schedule, Time, Turn};
use crate::analysis::DeviceView;
use crate::training::{Scaling, Sharding, WeightType, ZeroStage};

/// The keys of the changes that rewrite forward.
const FORWARD_CHANGES: [&str; 9] = [
    "amp",
    "weights",
    "freeze",
    "lora_rank",
    "flash_attention",
    "loss_chunks",
    "checkpoint",
    "checkpoint_segments",
    "inference",
];
/// Any change can bring other kernels and other scratch: the range is this part wider on each side.
const MARGIN: f64 = 0.02;
/// The most that a poor replay adds to that.
const WIDEST_MARGIN: f64 = 0.1;

/// The schedule as it would be.
pub struct Forecast<'a> {
    pub(super) view: DeviceView<'a>,
    pub(super) recording: &'a Recording,
    pub(super) schedule: Schedule,
    /// The births and deaths of `schedule`.
    pub(super) order: Vec<Turn>,
    pub(super) changes: Vec<ChangeReport>,
    /// Whether optimizer state was moved to before the trace's only step.
    pub(super) is_later_step: bool,
    /// Whether the activations of a pass that the trace begins in were left out.
    pub(super) skips_partial_pass: bool,
}

impl<'a> Forecast<'a> {
    pub fn new(view: DeviceView<'a>, scenario: &Scenario) -> Self {
        Self::of(view, Recording::whole(view), scenario)
    }

    /// For searches: without the middle steps of a long trace.
    pub(super) fn abridged(view: DeviceView<'a>, scenario: &Scenario) -> Self {
        Self::of(view, Recording::abridged(view), scenario)
    }

    fn of(view: DeviceView<'a>, recording: &'a Recording, scenario: &Scenario) -> Self {
        let schedule = recording.schedule.clone();
        let mut forecast = Self {
            view,
            recording,
            schedule,
            order: Vec::new(),
            changes: Vec::new(),
            is_later_step: false,
            skips_partial_pass: false,
        };
        forecast.apply_all(scenario);
        forecast.skip_partial_pass();
        if forecast.is_changed() {
            forecast.is_later_step =
                optimizers::reach_steady_state(forecast.recording, &mut forecast.schedule);
        }
        forecast.order = forecast.schedule.order();
        forecast
    }

    /// Abridged, and as every step after the first would be, also where nothing is changed.
    pub(super) fn steady(view: DeviceView<'a>, scenario: &Scenario) -> Self {
        Self::steady_of(view, Recording::abridged(view), scenario)
    }

    pub(super) fn steady_of(view: DeviceView<'a>, recording: &'a Recording, scenario: &Scenario) -> Self {
        let mut forecast = Self::of(view, recording, scenario);
        if optimizers::reach_steady_state(forecast.recording, &mut forecast.schedule) {
            forecast.order = forecast.schedule.order();
        }
        forecast
    }

    pub(super) fn is_changed(&self) -> bool {
        self.changes.iter().any(|change| change.effect.status == Status::Applied)
    }

    /// Whether the trace ends in an OOM, and the rest of that step is unknown.
    pub(super) fn is_lower_bound(&self) -> bool {
        self.view.training.fatal_oom().is_some()
            && !self.recording.completion.as_ref().is_some_and(|rest| rest.is_settled)
    }

    pub(super) fn peak(&self) -> (u64, Time) {
        self.schedule.peak(&self.order, |tensor| tensor.bytes)
    }

    /// The peak with every doubtful tensor at its smallest, and at its largest.
    pub(super) fn range(&self) -> [u64; 2] {
        // An allocator that we cannot reproduce suggests a program that does more than its trace shows.
        let misfit = || self.view.fidelity().filter(|fidelity| !fidelity.is_close());
        let misfit_margin = || misfit().map_or(0.0, |fidelity| fidelity.error().clamp(MARGIN, WIDEST_MARGIN));
        let margin = if self.is_changed() || self.recording.completion.is_some() {
            MARGIN + misfit_margin()
        } else {
            0.0
        };
        let (low, _) = self.schedule.peak(&self.order, Life::low_bytes);
        let (high, _) = self.schedule.peak(&self.order, Life::high_bytes);
        [low - (low as f64 * margin) as u64, high.saturating_add((high as f64 * margin) as u64)]
    }

    /// Types go first and the batch last, because sizes tell what a tensor is only as they were recorded.
    fn apply_all(&mut self, scenario: &Scenario) {
        let view = self.view;
        if scenario.free_waste {
            self.apply("free_waste", "Waste freed".into(), |recording, schedule| {
                waste::free(view, recording, schedule)
            });
        }
        self.change_model(scenario);
        self.change_forward(scenario);
        self.change_update(scenario);
        if let Some(factor) = scenario.length_scale.filter(|&factor| factor != 1.0) {
            self.apply("length_scale", format!("Length × {}", factor as f32), |_, schedule| {
                length::apply(view.training, schedule, factor)
            });
        }
        if let Some(factor) = scenario.batch_scale.filter(|&factor| factor != 1.0) {
            self.apply("batch_scale", format!("Batch × {}", factor as f32), |_, schedule| {
                batch::resize(schedule, factor)
            });
        }
    }

    fn change_model(&mut self, scenario: &Scenario) {
        let view = self.view;
        let title = |weights: WeightType| format!("Weights in {}", weights.title());
        if let Some(weights @ WeightType::Bfloat16) = scenario.weights {
            self.apply("weights", title(weights), |recording, schedule| {
                half::apply(view.training, recording, schedule)
            });
        }
        if scenario.amp {
            self.apply("amp", "Mixed precision".into(), |recording, schedule| {
                autocast::apply(view.training, recording, schedule)
            });
        }
        let keeps_inputs = scenario.weights == Some(WeightType::Int8);
        if let Some(names) = &scenario.freeze {
            self.train(scenario, "freeze", format!("Freezing {names}"), |recording, schedule| {
                freeze::modules(view, recording, schedule, names, keeps_inputs)
            });
        }
        if let Some(rank) = scenario.lora_rank {
            self.train(scenario, "lora_rank", format!("LoRA of rank {rank}"), |recording, schedule| {
                freeze::lora(view, recording, schedule, rank, keeps_inputs)
            });
        }
        if let Some(weights @ (WeightType::Int8 | WeightType::Int4)) = scenario.weights {
            self.apply("weights", title(weights), |recording, schedule| {
                linear::quantise(view, recording, schedule, weights, scenario.inference)
            });
        }
    }

    fn change_forward(&mut self, scenario: &Scenario) {
        let view = self.view;
        if scenario.flash_attention {
            self.apply("flash_attention", "Fused attention".into(), |_, schedule| {
                attention::fuse(view.training, schedule)
            });
        }
        if let Some(chunks) = scenario.loss_chunks {
            self.apply("loss_chunks", format!("The loss in {chunks} chunks"), |recording, schedule| {
                loss::chunk(view.training, recording, schedule, chunks)
            });
        }
        if scenario.inference {
            self.apply("inference", "Inference only".into(), |recording, schedule| {
                inference::apply(view.training, recording, schedule)
            });
        }
        if scenario.checkpoint || scenario.checkpoint_segments.is_some() {
            let segments = scenario.checkpoint_segments;
            let (key, title) = match segments {
                Some(count) => ("checkpoint_segments", format!("Checkpointing in {count} segments")),
                None => ("checkpoint", "Checkpointing of each block".into()),
            };
            self.train(scenario, key, title, |recording, schedule| {
                checkpoint::apply(view.training, recording, schedule, segments)
            });
        }
    }

    fn change_update(&mut self, scenario: &Scenario) {
        let view = self.view;
        if let Some(optimizer) = scenario.optimizer {
            self.train(scenario, "optimizer", optimizer.title().into(), |recording, schedule| {
                optimizers::replace(view.training, recording, schedule, optimizer)
            });
        }
        if scenario.fused {
            self.train(scenario, "fused", "Fused optimizer".into(), |recording, schedule| {
                optimizers::fuse(view.training, recording, schedule)
            });
        }
        if scenario.offload_optimizer {
            self.train(scenario, "offload_optimizer", "Optimizer on the host".into(), |_, schedule| {
                optimizers::offload(schedule)
            });
        }
        if let Some(count) = scenario.accumulate {
            let title =
                format!("Accumulation over {count} micro-batch{}", if count == 1 { "" } else { "es" });
            self.train(scenario, "accumulate", title, |recording, schedule| {
                batch::accumulate(view.training, recording, schedule, count)
            });
        }
        if let Some(ranks) = scenario.ranks {
            let stage = scenario.zero_stage.map_or(ZeroStage::DEFAULT, ZeroStage);
            match view.training.sharding() {
                Some(found) => {
                    self.apply("ranks", format!("Sharding over {ranks} ranks"), |recording, schedule| {
                        let recorded = Sharding { ranks: scenario.recorded_ranks.or(found.ranks), ..found };
                        sharding::reshard(
                            view.training,
                            recording,
                            schedule,
                            recorded,
                            ranks,
                            scenario.zero_stage,
                        )
                    })
                }
                None => self.apply(
                    "ranks",
                    format!("ZeRO stage {} over {ranks} ranks", stage.0),
                    |recording, schedule| sharding::apply(view.training, recording, schedule, ranks, stage),
                ),
            }
        }
    }

    /// A change that rewrites forward cannot reach the part of one that the ring buffer has dropped.
    fn skip_partial_pass(&mut self) {
        let mut applied = self.changes.iter().filter(|change| change.effect.status == Status::Applied);
        if applied.any(|change| FORWARD_CHANGES.contains(&change.key))
            && let Some(end) = self.recording.partial_pass_end()
        {
            self.schedule.tensors.retain(|tensor| {
                (tensor.scaling == Scaling::Fixed && !tensor.is_weight_copy) || tensor.died > end
            });
            self.skips_partial_pass = true;
        }
    }

    /// A change that only training can have.
    fn train(
        &mut self,
        scenario: &Scenario,
        key: &'static str,
        title: String,
        change: impl FnOnce(&Recording, &mut Schedule) -> Effect,
    ) {
        self.apply(key, title, |recording, schedule| {
            if scenario.inference {
                Effect::unsupported("Inference has no backward and no optimizer.")
            } else {
                change(recording, schedule)
            }
        });
    }

    fn apply(
        &mut self,
        key: &'static str,
        title: String,
        change: impl FnOnce(&Recording, &mut Schedule) -> Effect,
    ) {
        let effect = if self.view.timeline.has_history() {
            change(self.recording, &mut self.schedule)
        } else {
            Effect::unsupported(
                "The file holds one state and no trace. Call _record_memory_history() before a few steps.",
            )
        };
        self.changes.push(ChangeReport { key, title, effect });
    }
}
