//! Why a block has its category. Each reason implies one category, so the two cannot disagree.

use serde::{Deserialize, Serialize};

use crate::model::{Category, LabelId};
use crate::stacks::Purpose;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Verdict {
    pub reason: Reason,
    /// The band that it is shown in: its category's, unless a rule gives it a label.
    pub label: LabelId,
    /// Whether its category was inferred without a stack. Users see such a block marked as inferred.
    pub is_stackless: bool,
    /// Whether other kinds of tensor would look the same. Users see such a category marked as uncertain.
    pub is_uncertain: bool,
}

impl Verdict {
    #[inline]
    pub fn category(self) -> Category {
        self.reason.category()
    }

    /// The reason for its label, in plain words.
    pub fn explanation(self) -> &'static str {
        let reason =
            if self.label == self.category().into() { self.reason } else { Reason::Rule(self.category()) };
        reason.text()
    }
}

macro_rules! reasons {
    (
        $($category:ident { $($name:ident: $text:literal,)* })*
        _ { $($any_name:ident: $any_text:literal,)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Reason {
            $($($name,)*)*
            $($any_name(Category),)*
            /// Its stack says what it is for.
            Named(Purpose),
        }

        impl Reason {
            #[inline]
            pub fn category(self) -> Category {
                match self {
                    $($(Self::$name)|* => Category::$category,)*
                    $(Self::$any_name(category))|* => category,
                    Self::Named(purpose) => purpose.category(),
                }
            }

            /// In plain words, to follow "because it was" or stand alone.
            pub fn text(self) -> &'static str {
                match self {
                    $($(Self::$name => $text,)*)*
                    $(Self::$any_name(_) => $any_text,)*
                    Self::Named(purpose) => purpose.text(),
                }
            }
        }
    };
}

impl Reason {
    /// Whether it is only the likeliest of several explanations.
    pub fn is_weak(self) -> bool {
        use Reason::*;
        matches!(
            self,
            OneOfCopies
                | UntrainedResident
                | SizeOfBuckets
                | PiledUpInBackward
                | StaticCache
                | KeysAndValues
                | SourceOfBatches
        )
    }

    /// Whether it is no firmer than the phase that the block was born in.
    pub fn rests_on_phase(self) -> bool {
        use Reason::*;
        matches!(self, InForward | InLoss | WithinBackward | BeforeForward | FreedByModel)
    }
}

reasons! {
    Parameters {
        BuiltInSetup: "allocated while the model was built, and kept",
        SizeOfGradient: "long-lived, and a gradient or optimizer state has the same size",
        OneOfCopies: "long-lived, and one of several equal sets of sizes, of which one must be the parameters",
        UntrainedResident: "long-lived and without a gradient of its size, among blocks that look like frozen weights or buffers",
    }
    OptimizerState {
        OutlivesOptimizer: "allocated in the optimizer step and alive when it ended",
        MasterWeight: "long-lived, twice as large as a weight, and as large as its optimizer state",
        ReloadedForUpdate: "part of a full set of the parameters' sizes that is made for the optimizer step",
        SizeOfUpdate: "long-lived, not a parameter, and as large as a block that the optimizer computes",
        CopyOfParameters: "long-lived, and part of a further full set of the parameters' sizes",
    }
    Workspace {
        SizeOfWorkspace: "never freed, and exactly as large as a cuBLAS workspace",
        WorkspaceOfProduct: "freed at once, and exactly as large as the cuBLAS workspace that each matrix product takes",
        OversizeScratch: "freed at once, and far larger than any tensor of the run",
        ConvolutionScratch: "freed at once, in a model with convolutions, and of a size that no lasting tensor has",
    }
    Communication {
        SizeOfBuckets: "older than the trace, under DDP, in a set as large as all gradients together",
    }
    Other {
        Unknown: "the snapshot holds no evidence on it",
        Unexplained: "long-lived, but without a gradient, and unlike the model's weights in size",
        SetupScratch: "allocated during set-up and freed before the model ran",
        UserScratch: "allocated by the program's own code outside forward, backward and the optimizer",
        KeptEveryStep: "allocated by the program's own code step after step, and never freed",
    }
    KvCache {
        ReplacedInCache: "freed when an attention cache replaced it",
        StaticCache: "one of an even number of equal blocks, in generation without a growing cache, whose size no layer explains",
        KeysAndValues: "one of two equal blocks that each layer keeps to the end of a forward without a graph",
        GrowsEveryStep: "kept from one forward to the next, where a slightly larger block replaces it",
    }
    Gradients {
        OutlivesBackward: "allocated in backward and alive when it ended",
        MatchesParameter: "allocated in backward and alive when it ended; a parameter has the same size",
        FreedByZeroGrad: "freed by zero_grad",
        ReducedAcrossRanks: "allocated in backward and freed once it was reduced across ranks",
        BucketView: "a DDP bucket while there are no other gradients, as with gradient_as_bucket_view",
        NeverReset: "long-lived with a parameter's size, while backward leaves no new gradients",
    }
    Inputs {
        SourceOfBatches: "long-lived, and a whole number of the rows that each batch is picked from",
        BeforeForward: "allocated by the program's own code before forward, and alive when forward began",
    }
    Activations {
        InForward: "allocated in forward",
        InLoss: "allocated between forward and backward, where the loss is computed",
        PiledUpInBackward: "one of many blocks that backward piles up and frees in reverse, as recomputation does",
        FreedByModel: "older than the trace, and freed by forward or backward",
    }
    BackwardTemporaries {
        WithinBackward: "allocated in backward and not kept as a gradient",
    }
    OptimizerTemporaries {
        WithinOptimizer: "allocated in the optimizer step or in clipping, and freed before it ended",
    }
    _ {
        Successor: "replaces a block of this category and the same size",
        Twin: "older than the trace; a later step has a block of this category and size at the same point",
        Stated: "recorded in the file, not inferred",
        Rule: "matched by one of the team's rules",
    }
}
