//! Holds files that are generated to the code: the answers in `fixtures/pinned`, so that a change of behaviour
//! shows in the diff, and the types that the page's scripts are checked against.
//! `VRAMSCOPE_RENEW=1 cargo test --lib pinned` writes them anew.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};
use ts_rs::{Config, TS, TypeVisitor};

use crate::analysis::fixtures::open;
use crate::analysis::{ANALYSIS_VERSION, DeviceView};
use crate::capacity::{CapacityChoice, Gpu};
use crate::explore::chart::Chart;
use crate::explore::panels::*;
use crate::predict::{
    AllocatorAnswer, FitAnswer, Forecast, PeakAnswer, Prediction, PredictionReport, RecordedAnswer, Scenario,
};
use crate::report::Report;
use crate::server::Created;
use crate::store::Pin;
use crate::text::Markup;

const FOLDER: &str = "fixtures/pinned";
const MODULES_PINNED: usize = 5;
/// Each stands for something that predictions treat apart, such as autocast, a wrapped trace or an OOM.
const PREDICTED: [&str; 10] = [
    "gan.python-whole",
    "gpt-step-in-backward.python-whole",
    "gpt2-bf16.python-whole",
    "gpt2-ddp-bucket-view.all-whole",
    "llama-lora.python-late",
    "oom-full.all-whole",
    "qwen-accumulate.python-late",
    "qwen-adamw-b16.none-whole",
    "resnet18.python-wrapped",
    "vit-no-backward.python-whole",
];
const SCENARIOS: [&str; 10] = [
    "batch_scale=3&accumulate=4",
    "optimizer=momentum",
    "optimizer=adamw-8bit",
    "amp=true&fused=true",
    "checkpoint=true",
    "ranks=4&zero_stage=2",
    "inference=true",
    "length_scale=2&flash_attention=true",
    "weights=bfloat16&loss_chunks=4&offload_optimizer=true",
    "lora_rank=16&weights=int4",
];

#[test]
fn reports_change_only_with_the_analysis_version() {
    let reports = recordings().into_iter().map(|name| {
        let analysis = open(&name);
        let mut report = Report::new(&analysis);
        report.devices.iter_mut().for_each(|device| device.peak_modules.truncate(MODULES_PINNED));
        let text = as_lines(report) + &as_lines(whole_trace(analysis.default_device()));
        (Path::new(FOLDER).join(format!("reports/{name}.txt")), text)
    });
    let mut stale = stale(reports);
    let version_path = Path::new(FOLDER).join("analysis-version");
    let version = format!("{ANALYSIS_VERSION}\n");
    if fs::read_to_string(&version_path).is_ok_and(|pinned| pinned == version) {
        let changed: String = stale.iter().filter_map(|(path, text)| first_difference(path, text)).collect();
        assert!(changed.is_empty(), "Raise ANALYSIS_VERSION if these are meant to change:\n{changed}");
    } else {
        stale.insert(version_path, version);
    }
    renew_or_fail(stale);
}

/// No prediction is stored, so these may change within one version.
#[test]
fn predictions_are_as_pinned() {
    let capacity = CapacityChoice { capacity: Some("3GiB".into()), ..CapacityChoice::default() };
    let predictions = PREDICTED.map(|name| {
        let analysis = open(name);
        let view = analysis.default_device();
        let report = PredictionReport::new(view, &Scenario::default(), capacity.resolve().unwrap(), None);
        let mut text = format!("{}\n{}", report.summary(Markup::Text), as_lines(&report));
        for query in SCENARIOS {
            let scenario: Scenario = serde_urlencoded::from_str(query).unwrap();
            text += &format!("\n{query}\n{}", as_lines(Prediction::new(&Forecast::new(view, &scenario))));
        }
        (Path::new(FOLDER).join(format!("predictions/{name}.txt")), text)
    });
    renew_or_fail(stale(predictions));
}

#[test]
fn the_scripts_have_the_types_that_the_server_sends() {
    let mut types = Declarations::default();
    types.visit::<(Facts, Chart, Breakdown, Detail, Lines, Layers, ForwardOrder, FlameGraph)>();
    types.visit::<(Modules, Range, Allocator, SegmentHistory, Allocations, Steps)>();
    types.visit::<(Gpu, RecordedAnswer, PeakAnswer, FitAnswer, AllocatorAnswer, Pin, Created)>();
    let head = "// The JSON that the pages read, generated from the Rust types by `src/pinned.rs`. Do not edit it.\n";
    renew_or_fail(stale([(
        "static/js/types.d.ts".into(),
        types.0.into_values().fold(head.to_owned(), |all, one| all + &one),
    )]));
}

/// TypeScript's declarations of some types and of all that they hold, by name.
#[derive(Default)]
struct Declarations(BTreeMap<String, String>);

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Tuples, lists and numbers have no declaration of their own.
        if T::output_path().is_some() {
            let config = Config::new().with_large_int("number");
            let comments = Regex::new(r"(?s)\s*/\*\*.*?\*/\s*").unwrap();
            let text = format!("\nexport {}\n", comments.replace_all(&T::decl(&config), " "));
            let earlier = self.0.insert(T::ident(&config), text.clone());
            assert!(earlier.is_none_or(|earlier| earlier == text), "two types have one name: {text}");
        }
        T::visit_generics(self);
        T::visit_dependencies(self);
    }
}

fn recordings() -> BTreeSet<String> {
    let files =
        ["fixtures/labelled", "fixtures/cuda"].into_iter().flat_map(|path| fs::read_dir(path).unwrap());
    files
        .filter_map(|file| Some(file.ok()?.file_name().to_str()?.strip_suffix(".pickle.gz")?.into()))
        .collect()
}

/// A report shows only the peak. This adds where each step starts, and how many blocks each category has.
fn whole_trace(view: DeviceView) -> Value {
    let mut blocks: BTreeMap<&str, usize> = BTreeMap::new();
    for id in view.timeline.ids() {
        *blocks.entry(view.training[id].category().key()).or_default() += 1;
    }
    let starts: Vec<_> = view.training.steps().iter().map(|step| step.start.0).collect();
    json!({"step_starts": starts, "blocks": blocks})
}

/// JSON as `key value` lines. A list of rows has a line for each row.
fn as_lines(answer: impl Serialize) -> String {
    fn lines(key: &str, value: &Value) -> String {
        match value {
            Value::Object(fields) if ["", "devices"].contains(&key) => {
                fields.iter().map(|(field, value)| lines(field, value)).collect()
            }
            Value::Object(fields) if ["findings", "fit", "allocator"].contains(&key) => {
                fields.iter().map(|(field, value)| lines(&format!("{key}.{field}"), value)).collect()
            }
            Value::Array(rows) if rows.iter().any(|row| !row.is_number()) => {
                rows.iter().map(|row| lines(key, row)).collect()
            }
            _ => format!("{key} {value}\n"),
        }
    }
    lines("", &serde_json::to_value(answer).unwrap())
}

/// The files that lack their text.
fn stale(files: impl IntoIterator<Item = (PathBuf, String)>) -> BTreeMap<PathBuf, String> {
    files.into_iter().filter(|(path, text)| fs::read_to_string(path).ok().as_ref() != Some(text)).collect()
}

/// None for a file that is yet to be written.
fn first_difference(path: &Path, text: &str) -> Option<String> {
    let pinned = fs::read_to_string(path).ok()?;
    let (old, new) = pinned.lines().zip(text.lines()).find(|(old, new)| old != new).unwrap_or_default();
    Some(format!("{}\n- {old}\n+ {new}\n", path.display()))
}

fn renew_or_fail(stale: BTreeMap<PathBuf, String>) {
    let may_renew = stale.is_empty() || std::env::var_os("VRAMSCOPE_RENEW").is_some();
    assert!(may_renew, "Run again with VRAMSCOPE_RENEW=1, and read the diff of {:#?}", stale.keys());
    for (path, text) in stale {
        fs::write(path, text).unwrap();
    }
}
