//! The estimator's formula for a recorded run, term by term beside what was measured.

use std::ops::Range;

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::optimizers;
use super::recording::{Pass, Recording};
use super::run::{Time, time, total_bytes};
use crate::analysis::DeviceView;
use crate::classify::Optimizer;
use crate::estimate::{self, During, Estimate, Plan, Term};
use crate::model::{Category, Moment};

/// Gradients of this many times the weights' bytes mean that all are trained. Buffers have none, and
/// PyTorch's profiler counts a few temporaries among them.
const ALL_TRAINED_RATIOS: Range<f64> = 0.99..1.1;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RecordedTerms {
    /// N, from the bytes of the weights.
    pub parameters: u64,
    /// T, from the bytes of the gradients.
    pub trained_parameters: u64,
    /// P: 4, unless the trace shows a model in 16 bits.
    pub value_bytes: u64,
    /// The optimizer whose state the run has. AdamW stands in for one that is not recognised.
    pub optimizer: Optimizer,
    pub formula: &'static str,
    pub terms: Vec<ComparedTerm>,
    pub formula_peak_bytes: u64,
    /// Of the step that the terms were measured in.
    pub measured_peak_bytes: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ComparedTerm {
    #[serde(flatten)]
    pub term: Term,
    pub measured_bytes: u64,
    /// True where the formula needs a shape that no snapshot has, and takes the measured size.
    pub is_as_measured: bool,
}

impl RecordedTerms {
    /// None for a trace without a whole forward and backward.
    pub fn new(view: DeviceView) -> Option<Self> {
        let recording = Recording::of(view);
        let pass = recording.typical_pass().filter(|pass| pass.is_whole() && recording.trains())?;
        let gauge = Gauge::new(view, &recording, pass);
        let plan = gauge.plan(optimizers::recorded(view, &recording).unwrap_or_default());
        let Estimate { terms, formula, .. } = Estimate::new(&plan);
        let terms: Vec<_> =
            terms.into_iter().map(|term| ComparedTerm::new(gauge.measure(&term), term)).collect();
        let (formula_peak_bytes, _) = estimate::peak(terms.iter().map(|compared| &compared.term));
        Some(Self {
            parameters: plan.parameters as u64,
            trained_parameters: plan.trained_parameters as u64,
            value_bytes: recording.element_bytes,
            optimizer: plan.optimizer,
            formula,
            terms,
            formula_peak_bytes,
            measured_peak_bytes: gauge.peak_bytes,
        })
    }
}

/// One pass, with its highest moments in backward and in the optimizer step.
struct Gauge<'a> {
    recording: &'a Recording,
    pass: &'a Pass,
    in_backward: Time,
    in_optimizer: Time,
    peak_bytes: u64,
}

impl<'a> Gauge<'a> {
    fn new(view: DeviceView, recording: &'a Recording, pass: &'a Pass) -> Self {
        let highest =
            |from: Time, to: Time| view.timeline.requested.peak_in(Moment(from as u32)..=Moment(to as u32));
        let next = recording.passes.iter().find(|next| next.forward.start >= pass.end());
        let next_start = next.map_or(time(view.timeline.end), |next| next.forward.start);
        Self {
            recording,
            pass,
            in_backward: time(highest(pass.forward.end, pass.end()).moment),
            in_optimizer: time(highest(pass.end(), next_start).moment),
            peak_bytes: highest(pass.forward.start, next_start).bytes,
        }
    }

    fn bytes_at(&self, category: Category, time: Time) -> u64 {
        self.recording.alive_at(category, time).map(|tensor| tensor.bytes).sum()
    }

    fn measure(&self, term: &Term) -> u64 {
        if term.key == "kept_gradients" {
            let gradients = self.recording.alive_at(Category::Gradients, self.in_backward);
            return gradients.filter(|old| old.born <= self.pass.forward.end).map(|old| old.bytes).sum();
        }
        let time = if term.during == During::Backward { self.in_backward } else { self.in_optimizer };
        self.bytes_at(term.category.parse().unwrap_or(Category::Other), time)
    }

    fn plan(&self, optimizer: Optimizer) -> Plan {
        let recording = self.recording;
        let (weight_bytes, gradient_bytes) =
            (total_bytes(&recording.weights), total_bytes(&recording.gradients));
        let is_all_trained = ALL_TRAINED_RATIOS.contains(&(gradient_bytes as f64 / weight_bytes as f64));
        let trained_bytes = if is_all_trained { weight_bytes } else { gradient_bytes };
        let is_much = |bytes: u64| bytes > gradient_bytes / 2;
        Plan {
            parameters: (weight_bytes / recording.element_bytes) as f64,
            trained_parameters: (trained_bytes / recording.element_bytes) as f64,
            value_bytes: recording.element_bytes as f64,
            batch: 1.0,
            length: 1.0,
            optimizer,
            is_fused: !optimizers::has_scratch(recording, &recording.run),
            accumulates: is_much(self.bytes_at(Category::Gradients, self.pass.forward.end)),
            uses_ddp: is_much(self.bytes_at(Category::Communication, self.in_optimizer)),
            is_inference: false,
            typed_activations: None,
            shape: None,
        }
    }
}

impl ComparedTerm {
    fn new(measured_bytes: u64, mut term: Term) -> Self {
        let is_as_measured = ["activations", "backward_temporaries"].contains(&term.key);
        if is_as_measured {
            let prefix = if term.key == "activations" { "A·batch·length·P, " } else { "" };
            (term.formula, term.bytes) = (format!("{prefix}as measured"), measured_bytes);
        }
        Self { term, measured_bytes, is_as_measured }
    }
}
