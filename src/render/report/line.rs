//! A line of code, as a report or a finding lists it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::analysis::Analysis;
use crate::insight::Tally;
use crate::model::FrameId;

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
    pub(super) fn new(analysis: &Analysis, frame: FrameId, tally: &Tally) -> Option<Self> {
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
