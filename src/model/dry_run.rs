//! What a snapshot from `vramscope run --dry` says of itself.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, ToSchema, Deserialize)]
pub struct DryRun {
    /// Where the job read values back from the GPU, the most often first.
    pub reads: Vec<ReadBack>,
    /// What else may differ from a real run, in whole sentences.
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema, Deserialize)]
pub struct ReadBack {
    /// Such as `train.py:40`.
    pub location: String,
    pub count: u64,
    /// False where the value follows from the job's inputs alone, and was really computed.
    pub is_made_up: bool,
}

impl DryRun {
    pub const NOTICE: &str = "This is a dry run. It used no GPU, and computed no weights or activations.";

    /// All that the reader should know besides.
    pub fn remarks(&self) -> Vec<String> {
        let places = |is_made_up| {
            let reads = self.reads.iter().filter(|read| read.is_made_up == is_made_up);
            Some(
                reads
                    .map(|read| format!("{} ({}×)", read.location, read.count))
                    .collect::<Vec<_>>()
                    .join(", "),
            )
            .filter(|list| !list.is_empty())
        };
        let made_up = places(true).map(|list| {
            format!("It read back made-up values, so it may take another path on a GPU: {list}.")
        });
        let computed =
            places(false).map(|list| format!("It read back values that follow from its inputs: {list}."));
        made_up.into_iter().chain(computed).chain(self.assumptions.iter().cloned()).collect()
    }
}
