//! The weights as the changes so far have left them. Later changes size their state and buffers from these.

use foldhash::HashSet;

use crate::model::AllocationId;
use crate::training::{Precision, Tensor, Training};

#[derive(Clone, Copy, Debug)]
pub struct Weight {
    /// The recorded weight. An adapter has that of its layer.
    pub id: AllocationId,
    pub bytes: u64,
    pub element_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub trained: Vec<Weight>,
    pub frozen: Vec<Weight>,
    pub precision: Precision,
    /// Whether gradients stand in for the trained weights, so that it is unknown which those are.
    pub is_opaque: bool,
}

impl Model {
    /// A first step that is assumed trains every weight that is not known to be frozen.
    pub fn new(training: Training, is_assumed: bool) -> Self {
        let weight = |tensor: Tensor| Weight {
            id: tensor.id,
            bytes: tensor.life.size_bytes,
            element_bytes: tensor.element_bytes().value().unwrap_or(1),
        };
        let all = || training.weights().all.iter().map(|&id| training.tensor(id));
        let trained: Vec<_> = if is_assumed {
            all().filter(|tensor| tensor.stated_as_trained() != Some(false)).map(weight).collect()
        } else {
            training.trained_weights().map(weight).collect()
        };
        let ids: HashSet<_> = trained.iter().map(|weight| weight.id).collect();
        let frozen: Vec<_> = all().filter(|tensor| !ids.contains(&tensor.id)).map(weight).collect();
        let is_opaque = trained.len() + frozen.len() != training.weights().all.len();
        Self { trained, frozen, precision: training.precision(), is_opaque }
    }

    pub fn all(&self) -> impl Iterator<Item = &Weight> + Clone {
        self.trained.iter().chain(&self.frozen)
    }

    pub fn bytes(&self) -> u64 {
        self.all().map(|weight| weight.bytes).sum()
    }

    pub fn trained_bytes(&self) -> u64 {
        self.trained.iter().map(|weight| weight.bytes).sum()
    }
}
