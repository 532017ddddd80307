//! Predictions against the runs of `fixtures/changes` that really made them.

use super::*;
use crate::model::{Details, Id, TensorNote};

const FAMILIES: [&str; 8] = ["llama", "gpt2", "bert", "qwen3", "gemma", "neox", "t5", "handwritten"];

/// A prediction beside the peak of the run that made its changes.
struct Outcome {
    name: String,
    flags: String,
    prediction: Prediction,
    measured: u64,
}

impl Outcome {
    fn error(&self) -> f64 {
        error(self.prediction.peak_bytes, self.measured)
    }

    fn assert_within_range(&self) {
        let Prediction { low_bytes, high_bytes, .. } = self.prediction;
        assert!(
            (low_bytes..=high_bytes).contains(&self.measured),
            "{} {}: {} for {low_bytes}..{high_bytes}",
            self.name,
            self.flags,
            self.measured
        );
    }
}

/// A row has a recording, flags, and the changed run's peak or the name of its recording.
fn outcomes(tables: &[&str], read: fn(&str) -> Analysis) -> Vec<Outcome> {
    let text: String = tables
        .iter()
        .map(|table| std::fs::read_to_string(format!("fixtures/changes/{table}.tsv")).unwrap())
        .collect();
    let mut opened = HashMap::new();
    let outcome = |row: &str| {
        let [name, flags, twin] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let prediction = predict(opened.entry(name.to_owned()).or_insert_with(|| read(name)), flags);
        let measured = twin.parse().unwrap_or_else(|_| peak(&open(twin)));
        Outcome { name: name.to_owned(), flags: flags.to_owned(), prediction, measured }
    };
    text.lines().map(outcome).collect()
}

fn keys(flags: &str) -> Vec<&str> {
    flags.split(' ').filter(|word| word.starts_with("--")).collect()
}

/// Some changes only resize, add or drop known tensors. The others rest on a model of what PyTorch does, and
/// the errors of such models add as squares.
fn allowed_error(flags: &str) -> f64 {
    let of = |key| match key {
        "--batch-scale"
        | "--length-scale"
        | "--accumulate"
        | "--optimizer"
        | "--fused"
        | "--offload-optimizer" => 0.02,
        "--inference" | "--loss-chunks" => 0.15,
        _ => 0.1,
    };
    keys(flags).into_iter().map(of).fold(0.0, f64::hypot)
}

/// As PyTorch alone would have recorded it.
fn plain(name: &str) -> Analysis {
    let mut snapshot = open(name).snapshot;
    let blank = snapshot.notes.intern(TensorNote::default());
    let details: Vec<_> = snapshot.details.ids().map(|id| snapshot.details[id]).collect();
    let renumbered: Vec<_> = details
        .into_iter()
        .map(|details| snapshot.details.intern(Details { note: blank, ..details }))
        .collect();
    for device in &mut snapshot.devices {
        let of_blocks = device
            .segments
            .iter_mut()
            .flat_map(|segment| &mut segment.blocks)
            .map(|block| &mut block.details);
        device.events.details.iter_mut().chain(of_blocks).for_each(|id| *id = renumbered[id.index()]);
        (device.ranks, device.updates) = (None, Vec::new());
    }
    analyse(snapshot)
}

fn is_predicted(prediction: &Prediction) -> bool {
    prediction.changes.iter().all(|change| change.effect.status != Status::Unsupported)
}

fn status(analysis: &Analysis, flags: &str) -> Status {
    predict(analysis, flags).changes[0].effect.status
}

#[test]
fn each_change_is_close_and_within_its_range_as_the_manual_says() {
    let outcomes = outcomes(&[&FAMILIES[..], &["pairs"]].concat(), open);
    for outcome @ Outcome { name, flags, prediction, .. } in &outcomes {
        assert!(
            is_predicted(prediction) && outcome.error() <= allowed_error(flags),
            "{name} {flags}: {}",
            outcome.error()
        );
        outcome.assert_within_range();
    }
    let manual = std::fs::read_to_string("docs/predictions.md").unwrap();
    let rows = manual
        .lines()
        .map(|line| line.split('|').map(|cell| cell.trim_matches([' ', '`', '%'])).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|cells| cells.len() == 9 && cells[3].parse::<u64>().is_ok()).collect();
    assert!(rows.len() > 10);
    for cells in rows {
        let [_, flags, name, predicted, measured, _, runs, largest, _] = cells[..] else { unreachable!() };
        let alike: Vec<_> = outcomes.iter().filter(|outcome| keys(&outcome.flags) == keys(flags)).collect();
        let example = alike.iter().find(|outcome| outcome.name == name && outcome.flags == flags).unwrap();
        let mebibytes = |bytes| format!("{:.0}", bytes as f64 / MIB as f64);
        let worst = alike.iter().map(|outcome| outcome.error()).fold(0.0, f64::max);
        let found = [
            mebibytes(example.prediction.peak_bytes),
            mebibytes(example.measured),
            alike.len().to_string(),
            format!("{:.1}", 100.0 * worst),
        ];
        assert_eq!(found, [predicted, measured, runs, largest], "{flags}");
    }
}

#[test]
fn without_names_the_range_still_holds_or_the_change_is_left_out() {
    for outcome in outcomes(&FAMILIES, plain) {
        assert_eq!(
            is_predicted(&outcome.prediction),
            !outcome.flags.starts_with("--freeze"),
            "{} {}",
            outcome.name,
            outcome.flags
        );
        if is_predicted(&outcome.prediction) {
            outcome.assert_within_range();
        }
    }
}

#[test]
fn a_plain_snapshot_predicts_twice_its_length() {
    for name in ["moe", "dpo"] {
        let (prediction, measured) =
            (predict(&open(name), "--length-scale 2"), peak(&open(&format!("{name}-length-x2"))));
        assert!(error(prediction.peak_bytes, measured) < 0.03, "{name}: {prediction:?} for {measured}");
    }
}

#[test]
fn the_batch_and_the_ranks_are_read_where_the_file_shows_them() {
    let batch = |name| open(name).default_device().training.batch().map(|batch| (batch.size, batch.length));
    assert_eq!(batch("llama-float32"), Some((8, Some(384))));
    assert_eq!(batch("handwritten-eager"), Some((12, Some(512))));
    assert_eq!(batch("gpt2"), None);
    let ranks = |name| open(name).default_device().training.sharding().map(|sharding| sharding.ranks);
    for name in
        ["t5-sharded", "gpt2-fsdp1.python-late", "gpt2-fsdp2.all-whole", "gpt2-fsdp1-zero2.python-late"]
    {
        assert_eq!(ranks(name), Some(Some(4)), "{name}");
    }
    assert_eq!(ranks("gpt2"), None);
    // Gathered in 16 bits, its float32 shards could be those of 2 ranks or of 4.
    let mixed = open("llama-fsdp2-bf16.all-late");
    assert_eq!(status(&mixed, "--ranks 8"), Status::Unsupported);
    assert_eq!(status(&mixed, "--ranks 8 --recorded-ranks 4"), Status::Applied);
}

#[test]
fn what_a_run_has_or_cannot_have_is_not_applied() {
    use Status::*;
    for (name, flags, expected) in [
        ("llama-float32", "--flash-attention", Already),
        ("llama-bfloat16", "--weights bf16", Already),
        ("llama-sharded", "--ranks 4", Already),
        ("llama-lora.python-late", "--lora-rank 8", Already),
        ("llama-lora.python-late", "--weights nf4", Applied),
        ("gpt2-sgd", "--offload-optimizer", Already),
        ("gpt2-inference", "--weights int8", Applied),
        ("llama-float32", "--weights int4", Unsupported),
        ("llama-float32", "--freeze layers.0,decoder", Unsupported),
        ("llama-sharded", "--ranks 8 --zero-stage 1", Unsupported),
        ("resnet50", "--length-scale 2", Unsupported),
        ("resnet50", "--lora-rank 8", Unsupported),
        ("resnet50", "--loss-chunks 4", Unsupported),
        ("gpt2.none-whole", "--length-scale 2", Unsupported),
        ("gpt2.none-whole", "--flash-attention", Unsupported),
        ("gpt2.none-whole", "--weights bfloat16", Unsupported),
    ] {
        assert_eq!(status(&open(name), flags), expected, "{name} {flags}");
    }
}

#[test]
fn each_new_lever_enters_the_plan_where_it_decides() {
    for (name, usable_mib, wanted) in [
        ("neox-eager", 2750, "flash_attention=true"),
        ("gpt2-float32", 2300, "loss_chunks=8"),
        ("gemma-float32", 1900, "offload_optimizer=true"),
        ("gemma-float32", 1300, "weights=bfloat16"),
        ("gemma-bfloat16", 800, "lora_rank=16"),
        ("gemma-sharded", 1700, "ranks=8"),
    ] {
        let Fit { plan, .. } = fit(&open(name), "", usable_mib * MIB);
        let queries: Vec<_> = plan.iter().map(|remedy| &remedy.query).collect();
        assert!(queries.iter().any(|query| query.contains(wanted)), "{name}: {queries:?}");
        assert!(plan.iter().all(|remedy| remedy.high_bytes <= usable_mib * MIB), "{name}: {queries:?}");
    }
}

#[test]
fn a_sharded_recording_counts_each_trained_weight_once() {
    let analysis = open("llama-sharded");
    let state = |flags| predict(&analysis, flags).peak_categories["optimizer_state"];
    assert!(error(2 * state("--optimizer momentum"), state("")) < 0.01);
    assert_eq!(status(&analysis, "--lora-rank 8"), Status::Applied);
}

#[test]
fn tables_are_gathered_whole_and_quantised_layers_in_their_own_size() {
    let (analysis, tables) = (open("llama-float32"), 2 * 32_000 * 1024 * 4);
    for flags in ["--lora-rank 8", "--inference"] {
        let gathered =
            predict(&analysis, &format!("{flags} --weights int4 --ranks 8")).peak_categories["communication"];
        assert!((tables..tables + tables / 10).contains(&gathered), "{flags}: {gathered}");
    }
}
