//! The changes that a plan is made of: what each costs, sets in a scenario, is called and takes to make.

use super::changes::waste;
use super::scenario::{Scenario, USUAL_CHUNKS};
use crate::analysis::DeviceView;
use crate::stacks::{Mark, advice};
use crate::training::{Optimizer, WeightType};

/// One usual node.
pub const NODE_RANKS: u32 = 8;
pub const USUAL_LORA_RANK: u32 = 16;

/// From the cheapest to the dearest. Each that costs something is dearer than all before it together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Lever {
    Expandable,
    Waste,
    Fused,
    FusedAttention,
    Checkpoint,
    Accumulate,
    ChunkedLoss,
    Offload,
    Amp,
    EightBit,
    HalfWeights,
    SmallerBatch,
    Lora,
    FourBits,
    HalfLength,
    Shard,
}

use Lever::*;

/// How far the levers are pulled that have a measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Amounts {
    /// Into how many parts the batch is split.
    pub parts: u32,
    pub ranks: u32,
}

impl Lever {
    /// A smaller batch leaves the result of inference as it is.
    pub fn cost(self, is_inference: bool) -> &'static str {
        match self {
            Expandable | Waste | Fused | FusedAttention => "free",
            Checkpoint | Accumulate | ChunkedLoss | Offload => "time",
            SmallerBatch if is_inference => "time",
            Amp | EightBit | HalfWeights | SmallerBatch | Lora | FourBits | HalfLength => "result",
            Shard => "hardware",
        }
    }

    /// What the scenario has chosen stays.
    pub fn pull(self, view: DeviceView, scenario: &mut Scenario, Amounts { parts, ranks }: Amounts) {
        let training = view.training;
        match self {
            Expandable => scenario.expandable_segments = true,
            Waste => scenario.free_waste = true,
            Fused => scenario.fused = true,
            FusedAttention => scenario.flash_attention = true,
            Checkpoint => scenario.checkpoint = true,
            Accumulate => {
                let recorded = training.typical_step().map_or(1, |step| training.micro_batches(step).max(1));
                scenario.accumulate =
                    Some(scenario.accumulate.unwrap_or(recorded as u32).saturating_mul(parts));
            }
            ChunkedLoss => scenario.loss_chunks = scenario.loss_chunks.or(Some(USUAL_CHUNKS)),
            Offload => scenario.offload_optimizer = true,
            Amp => scenario.amp = true,
            EightBit => scenario.optimizer = scenario.optimizer.or(Some(Optimizer::Adamw8bit)),
            HalfWeights => scenario.weights = scenario.weights.or(Some(WeightType::Bfloat16)),
            SmallerBatch => {
                scenario.batch_scale = Some(scenario.batch_scale.unwrap_or(1.0) / f64::from(parts))
            }
            Lora => scenario.lora_rank = scenario.lora_rank.or(Some(USUAL_LORA_RANK)),
            FourBits => scenario.weights = Some(WeightType::Int4),
            HalfLength => scenario.length_scale = Some(scenario.length_scale.unwrap_or(1.0) / 2.0),
            Shard => scenario.ranks = Some(ranks),
        }
    }

    pub fn title(self, view: DeviceView, scenario: &Scenario, Amounts { parts, ranks }: Amounts) -> String {
        match self {
            Expandable => "expandable segments".into(),
            Waste => waste::summary(view),
            Fused => "a fused optimizer".into(),
            FusedAttention => "fused attention".into(),
            Checkpoint => "checkpointing".into(),
            Accumulate => format!("{} micro-batches", scenario.accumulate.unwrap_or(parts)),
            ChunkedLoss => "a chunked loss".into(),
            Offload => "the optimizer on the host".into(),
            Amp => "mixed precision".into(),
            EightBit => "8-bit AdamW".into(),
            HalfWeights => "weights in bfloat16".into(),
            SmallerBatch => format!("1/{parts} of the batch"),
            Lora => "LoRA".into(),
            FourBits => "weights in 4 bits".into(),
            HalfLength => "half the length".into(),
            Shard => format!("sharding over {ranks} GPUs"),
        }
    }

    /// What to change in the program.
    pub fn edits(
        self,
        view: DeviceView,
        scenario: &Scenario,
        Amounts { parts, ranks }: Amounts,
    ) -> Vec<String> {
        let has_trainer = view.analysis.code.uses(Mark::Trainer);
        let either =
            |(plain, in_trainer): (&str, &str)| (if has_trainer { in_trainer } else { plain }).to_owned();
        let edit = match self {
            Expandable => advice::expandable_segments(&view.analysis.snapshot, &view.analysis.code),
            Waste => return waste::findings(view).map(|finding| finding.words.fix.clone()).collect(),
            Fused => either(advice::FUSE),
            FusedAttention => either(advice::FUSE_ATTENTION),
            Checkpoint => either(advice::CHECKPOINT),
            Accumulate => either(advice::ACCUMULATE)
                .replace("{parts}", &parts.to_string())
                .replace("{count}", &scenario.accumulate.unwrap_or(parts).to_string()),
            ChunkedLoss => either(advice::CHUNK_LOSS).replace("{chunks}", &USUAL_CHUNKS.to_string()),
            Offload => either(advice::OFFLOAD),
            Amp => either(advice::AUTOCAST),
            EightBit => either(advice::EIGHT_BIT),
            HalfWeights => either(advice::HALF_WEIGHTS),
            SmallerBatch if view.training.is_inference() => {
                format!("Divide the batch size of evaluation or inference by {parts}.")
            }
            SmallerBatch => format!("Divide the batch size by {parts}."),
            Lora => advice::LORA.replace("{rank}", &USUAL_LORA_RANK.to_string()),
            FourBits => advice::FOUR_BITS.to_owned(),
            HalfLength => "Cut or pack the sequences to half their length.".to_owned(),
            Shard if view.training.sharding().is_some() => format!("Start the job on {ranks} GPUs."),
            Shard => either(advice::SHARD),
        };
        vec![edit]
    }
}
