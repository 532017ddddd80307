//! The estimator's formula for a recorded run, term by term beside what was measured.

use serde::Serialize;
use utoipa::ToSchema;

use super::optimizers;
use super::recording::{Recording, total_bytes};
use super::run::Time;
use crate::analysis::DeviceView;
use crate::insight::Optimizer;
use crate::insight::estimate::{self, Activations, During, Estimate, Plan, Term};
use crate::model::{Category, Moment};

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
        let pass =
            recording.typical_pass().filter(|pass| pass.is_whole() && !recording.gradients.is_empty())?;
        let next = recording.passes.iter().find(|next| next.forward.start >= pass.end());
        let highest = |from: Time, to: Time| {
            view.timeline
                .requested
                .peak_in(Moment(from as u32)..=Moment(to as u32).min(view.timeline.end))
                .moment
        };
        let in_backward = Time::from(highest(pass.forward.end, pass.end()).0);
        let in_optimizer =
            Time::from(highest(pass.end(), next.map_or(Time::MAX, |next| next.forward.start)).0);
        let alive =
            |category, time| recording.alive_at(category, time).map(|tensor| tensor.bytes).sum::<u64>();
        let measured = |term: &Term| match term.key {
            "kept_gradients" => recording
                .alive_at(Category::Gradients, in_backward)
                .filter(|gradient| gradient.born <= pass.forward.end)
                .map(|gradient| gradient.bytes)
                .sum(),
            _ => alive(
                term.category.parse().unwrap_or(Category::Other),
                if term.during == During::Backward { in_backward } else { in_optimizer },
            ),
        };

        let (weight_bytes, gradient_bytes) =
            (total_bytes(&recording.weights), total_bytes(&recording.gradients));
        let is_much = |bytes: u64| bytes > gradient_bytes / 2;
        let parameters = weight_bytes / recording.element_bytes;
        // Buffers, such as a batch norm's statistics, do not make a model a partly frozen one.
        let is_all_trained = gradient_bytes.abs_diff(weight_bytes) < weight_bytes / 100;
        let trained_parameters =
            if is_all_trained { parameters } else { gradient_bytes / recording.element_bytes };
        let plan = Plan {
            parameters: parameters as f64,
            trained_parameters: trained_parameters as f64,
            value_bytes: recording.element_bytes as f64,
            batch: 1.0,
            length: 1.0,
            optimizer: optimizers::recorded(view, &recording).unwrap_or_default(),
            is_fused: !optimizers::has_scratch(&recording, &recording.run),
            accumulates: is_much(alive(Category::Gradients, pass.forward.end)),
            uses_ddp: is_much(alive(Category::Communication, in_optimizer)),
            is_inference: false,
            activations: Activations::Derived,
            shape: None,
        };
        let Estimate { terms, formula, .. } = Estimate::new(&plan);
        let terms: Vec<_> = terms.into_iter().map(|term| ComparedTerm::new(measured(&term), term)).collect();
        let (formula_peak_bytes, _) =
            estimate::peak(&terms.iter().map(|compared| compared.term.clone()).collect::<Vec<_>>());
        Some(Self {
            parameters,
            trained_parameters,
            value_bytes: recording.element_bytes,
            optimizer: plan.optimizer,
            formula,
            terms,
            formula_peak_bytes,
            measured_peak_bytes: view.timeline.peak().bytes,
        })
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
