//! What a block of memory is for.

use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumString, IntoStaticStr, VariantArray};

/// In the chart's order, from the bottom up: the longer a category lives, the lower it lies.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    EnumCount,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Category {
    Parameters,
    OptimizerState,
    Workspace,
    Communication,
    Other,
    KvCache,
    Gradients,
    Inputs,
    Activations,
    BackwardTemporaries,
    OptimizerTemporaries,
}

impl Category {
    /// The name in JSON, CSV and rules.
    pub fn key(self) -> &'static str {
        self.into()
    }

    /// The title of a category's key. A team's label is its own title.
    pub fn title_of(key: &str) -> String {
        key.parse().map_or(key, |category: Self| category.title()).to_owned()
    }

    /// The name that people read.
    pub fn title(self) -> &'static str {
        match self {
            Self::Parameters => "Parameters",
            Self::OptimizerState => "Optimizer state",
            Self::Workspace => "Workspace",
            Self::Communication => "Communication",
            Self::Other => "Other",
            Self::KvCache => "KV cache",
            Self::Gradients => "Gradients",
            Self::Inputs => "Inputs",
            Self::Activations => "Activations",
            Self::BackwardTemporaries => "Backward temporaries",
            Self::OptimizerTemporaries => "Optimizer temporaries",
        }
    }
}
