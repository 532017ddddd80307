//! Scores the classifier against the true labels of every fixture, as `docs/classification.md` describes.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::harness::{fixture_path, vramscope};
use crate::samples::files;

#[derive(Deserialize)]
struct Row {
    alloc_event: Option<i64>,
    free_event: Option<i64>,
    address: String,
    size: i64,
    category: String,
}

impl Row {
    fn key(&self) -> (Option<i64>, u64) {
        let hexadecimal = self.address.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16));
        (self.alloc_event, hexadecimal.unwrap_or_else(|| self.address.parse()).unwrap())
    }
}

fn rows(csv: impl Read) -> Vec<Row> {
    csv::Reader::from_reader(csv).deserialize().map(Result::unwrap).collect()
}

/// The percentage of live bytes in the right band: at the peak, summed over all events, and block by block.
/// Two blocks with each other's category cancel out in the first two, and not in the third. That one leaves
/// out the blocks that are older than the trace, since nothing tells equal ones apart.
fn score(truth: &[Row], guesses: Vec<Row>) -> [f64; 3] {
    let guesses: HashMap<_, _> = guesses.into_iter().map(|row| (row.key(), row.category)).collect();
    let end = 1 + truth.iter().filter_map(|row| row.free_event.or(row.alloc_event)).max().unwrap();

    let mut blocks = [0.0; 2];
    let mut changes: BTreeMap<i64, Vec<(&Row, i64)>> = BTreeMap::new();
    for row in truth.iter().filter(|row| row.category != "other") {
        changes.entry(row.alloc_event.unwrap_or(-1)).or_default().push((row, row.size));
        changes.entry(row.free_event.unwrap_or(end)).or_default().push((row, -row.size));
        let area = row.alloc_event.map_or(0, |born| row.size * (row.free_event.unwrap_or(end) - born)) as f64;
        blocks = [blocks[0] + area, blocks[1] + if guesses[&row.key()] == row.category { area } else { 0.0 }];
    }
    let mut bands: BTreeMap<&str, [i64; 2]> = BTreeMap::new();
    let (mut peak, mut area) = ([0.0; 2], [0.0; 2]);
    for ((event, changed), next_event) in changes.iter().zip(changes.keys().skip(1)) {
        for &(row, bytes) in changed {
            bands.entry(&row.category).or_default()[0] += bytes;
            bands.entry(&guesses[&row.key()]).or_default()[1] += bytes;
        }
        let level = bands.values().map(|[truly, _]| truly).sum::<i64>() as f64;
        let right = bands.values().map(|[truly, guessed]| truly.min(guessed)).sum::<i64>() as f64;
        let events = (next_event - event) as f64;
        area = [area[0] + level * events, area[1] + right * events];
        if level > peak[0] {
            peak = [level, right];
        }
    }
    [peak, area, blocks].map(|[level, right]| 100.0 * right / level)
}

fn score_file(snapshot: &Path) -> [f64; 3] {
    let exported = vramscope().arg("export").arg(snapshot).args(["--format", "csv"]).output().unwrap();
    let truth = snapshot.to_str().unwrap().replace(".pickle.gz", ".truth.csv.gz");
    score(&rows(GzDecoder::new(File::open(truth).unwrap())), rows(&exported.stdout[..]))
}

#[test]
fn two_swapped_blocks_do_not_cancel_out() {
    let blocks = |first: &str, second: &str| {
        rows(
            format!("alloc_event,free_event,address,size,category\n0,9,1,5,{first}\n0,9,2,5,{second}")
                .as_bytes(),
        )
    };
    assert_eq!(score(&blocks("inputs", "gradients"), blocks("gradients", "inputs")), [100.0, 100.0, 0.0]);
}

/// Each of the `known_misses` must fall below `worst`, so that the list stays true.
#[track_caller]
fn hold(folder: &str, forms: &[&str], known_misses: &[&str], mean: f64, worst: f64) {
    let mut scores = Vec::new();
    for path in forms.iter().flat_map(|form| files(folder, &format!(".{form}.pickle.gz"))) {
        let (name, scored) = (path.file_name().unwrap().to_str().unwrap(), score_file(&path));
        let is_known_miss = known_misses.iter().any(|workload| name.starts_with(&format!("{workload}.")));
        let is_miss = scored.iter().any(|&score| score < worst);
        assert_eq!(is_miss, is_known_miss, "{name}: peak, chart and blocks are {scored:.1?}");
        scores.extend((!is_known_miss).then_some(scored));
    }
    for column in 0..3 {
        let found = scores.iter().map(|score| score[column]).sum::<f64>() / scores.len() as f64;
        assert!(found >= mean, "the mean of column {column} is {found:.1}%");
    }
}

const WHOLE: &[&str] = &["all-whole", "python-whole"];
const PARTIAL: &[&str] = &["all-late", "python-late", "all-wrapped", "python-wrapped"];
const STACKLESS: &[&str] = &["none-whole", "none-late"];

#[test]
fn whole_cpu_recordings() {
    hold("fixtures/labelled", WHOLE, &[], 99.5, 93.0);
}

/// Without its stack, the third state of `amsgrad` looks like an average of the weights. DeepSpeed's bucket for
/// reducing is left as other, and its gradients count as such before they are sharded.
#[test]
fn late_and_wrapped_cpu_recordings() {
    hold("fixtures/labelled", PARTIAL, &["resnet34-amsgrad.python-late", "deepspeed-zero3"], 99.5, 98.0);
    for name in ["resnet34-amsgrad.python-late", "deepspeed-zero3.python-late"] {
        assert!(score_file(&fixture_path(name)).iter().all(|&score| score > 85.0), "{name}");
    }
}

/// Gathered weights and a derivative within forward pass for activations.
#[test]
fn stackless_cpu_recordings() {
    hold("fixtures/labelled", STACKLESS, &["deepspeed-zero3", "wgan-gp"], 99.0, 97.0);
    for name in ["deepspeed-zero3.none-whole", "wgan-gp.none-whole"] {
        assert!(score_file(&fixture_path(name)).iter().all(|&score| score > 60.0), "{name}");
    }
}

/// The fragmentation workloads are bare tensors in a loop, which nothing marks as inputs or activations.
#[test]
fn whole_cuda_recordings() {
    hold("fixtures/cuda", WHOLE, &["oom-fragmented", "oom-device-fragmented"], 99.0, 95.0);
}

#[test]
fn late_and_wrapped_cuda_recordings() {
    hold("fixtures/cuda", PARTIAL, &[], 99.0, 90.0);
}

#[test]
fn stackless_cuda_recordings() {
    hold("fixtures/cuda", STACKLESS, &[], 98.0, 95.0);
}

#[test]
fn late_recordings_of_unedited_programs() {
    hold("fixtures/programs/read", PARTIAL, &[], 99.0, 90.0);
}

/// The manual's figures are from before any rule was changed for these, so they are a floor.
#[test]
fn the_programs_that_were_kept_unread_score_at_least_as_the_manual_says() {
    let manual = std::fs::read_to_string("docs/classification.md").unwrap();
    for form in ["python-whole", "python-wrapped", "python-late", "none-whole"] {
        let row = manual.lines().find(|line| line.contains(&format!("| `{form}` |"))).expect(form);
        let stated: Vec<f64> =
            row.split('|').filter_map(|cell| cell.trim().strip_suffix('%')?.parse().ok()).collect();
        let paths = files("fixtures/programs/unread", &format!(".{form}.pickle.gz"));
        let scores: Vec<_> = paths.iter().map(|path| score_file(path)).collect();
        for (column, stated) in [stated[0], stated[2]].into_iter().enumerate() {
            let mean = scores.iter().map(|score| score[column]).sum::<f64>() / scores.len() as f64;
            assert!(mean + 0.05 >= stated, "{form}: {mean:.1}% in column {column}");
        }
    }
}
