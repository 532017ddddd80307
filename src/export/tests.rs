use serde_json::Value;
use serde_pickle::{HashableValue, Value as Pickled};

use super::*;
use crate::analysis::Analysis;
use crate::analysis::fixtures::{analyse, open};
use crate::import::Limits;
use crate::model::{Id, MIB, Moment};
use crate::timeline::Timeline;
use crate::timeline::sketch::Sketch;
use crate::training::Rules;

const CUT_FIXTURES: [&str; 5] = [
    "gpt2-ragged-expandable.python-whole",
    "gpt-cuda-graph.all-whole",
    "gpt-ring.all-wrapped",
    "oom-fragmented.all-whole",
    "vit-prefetch.all-whole",
];

fn read(bytes: &[u8]) -> Analysis {
    Analysis::read(bytes, &Limits::default(), &Rules::default()).unwrap()
}

fn export<'a>(analysis: &'a Analysis, view: &'a View) -> Export<'a> {
    let device = analysis.default_device();
    Export { device, view, title: "<b>run</b>", link: None, look: Look::default(), blanks_paths: false }
}

fn bytes(export: Export, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    export.write(format, &mut bytes).unwrap();
    bytes
}

fn text(export: Export, format: Format) -> String {
    String::from_utf8(bytes(export, format)).unwrap()
}

fn zoom(from: i64, to: i64) -> View {
    View { from: Some(from), to: Some(to), ..View::default() }
}

/// Events: 0 allocates 4 MiB for good; 1 allocates 12 MiB, which 2 and 3 free; 4 allocates 1 MiB.
fn small() -> Analysis {
    let mut sketch = Sketch::default();
    sketch.alloc(4 * MIB, "torch/nn/modules/module.py:_apply < train.py:3:main");
    let output = sketch.alloc(12 * MIB, "torch/nn/modules/linear.py:forward < =<i>.py:7:forward");
    sketch.free(output, "train.py:main");
    sketch.alloc(MIB, "train.py:9:main");
    analyse(sketch.finish())
}

fn levels(timeline: &Timeline, moments: std::ops::RangeInclusive<usize>) -> Vec<[u64; 3]> {
    let levels = [&timeline.requested, timeline.allocated(), &timeline.reserved];
    moments.map(|moment| levels.map(|level| level.at(Moment::new(moment)))).collect()
}

#[test]
fn a_cut_reads_back_to_the_same_levels() {
    for name in CUT_FIXTURES {
        let analysis = open(name);
        let timeline = analysis.default_device().timeline;
        let count = timeline.end.index();
        // Neighbouring ends also fall between the two frees of a block.
        for (from, end) in
            [(0, count), (count / 3, count / 2), (count / 3 + 1, count / 2 + 1), (count / 2 + 2, count)]
        {
            let view = zoom(from as i64, end as i64 - 1);
            let cut = read(&bytes(export(&analysis, &view), Format::Pickle));
            let read_back = levels(cut.default_device().timeline, 0..=end - from);
            assert!(read_back == levels(timeline, from..=end), "{name} from {from} to {end}");
            let (moment, same) = (Moment::new((end - from) / 2), Moment::new(from + (end - from) / 2));
            assert_eq!(
                cut.default_device().label_bytes_at(moment),
                analysis.default_device().label_bytes_at(same)
            );
            assert_eq!(cut.warnings().next(), None);
        }
    }
}

#[test]
fn a_whole_pickle_gives_the_same_table_even_with_blanked_paths() {
    let (analysis, view) = (open("resnet18.all-whole"), View::default());
    let original = export(&analysis, &view);
    for blanks_paths in [false, true] {
        let copy = read(&bytes(Export { blanks_paths, ..original }, Format::Pickle));
        assert!(text(export(&copy, &view), Format::Csv) == text(original, Format::Csv));
        assert_eq!(copy.snapshot.settings, analysis.snapshot.settings);
    }
}

#[test]
fn a_pickle_stores_a_frame_once_and_can_blank_its_folders() {
    let (analysis, view) = (small(), View::default());
    let pickle = |blanks_paths| {
        let bytes = bytes(Export { blanks_paths, ..export(&analysis, &view) }, Format::Pickle);
        String::from_utf8_lossy(&bytes).into_owned()
    };
    assert_eq!(pickle(false).matches("/project/train.py").count(), 1);
    assert!(pickle(false).contains("parameters") && pickle(false).contains("/venv/"));
    assert!(
        pickle(true).contains("/train.py")
            && !pickle(true).contains("project")
            && !pickle(true).contains("venv")
    );
}

#[test]
fn the_csv_follows_the_zoom_and_the_search() {
    let analysis = small();
    let sizes = |view: View| -> Vec<u64> {
        let table = text(export(&analysis, &view), Format::Csv);
        table
            .lines()
            .skip(1)
            .map(|row| row.split(',').nth(3).unwrap().parse::<u64>().unwrap() / MIB)
            .collect()
    };
    assert_eq!(sizes(View::default()), [4, 12, 1]);
    assert_eq!(sizes(zoom(3, 4)), [4, 1]);
    assert_eq!(sizes(View { q: Some("linear".into()), ..View::default() }), [12]);
    assert_eq!(sizes(View { q: Some("nowhere".into()), ..View::default() }), [0; 0]);
}

#[test]
fn text_from_the_file_is_neither_formula_nor_markup() {
    let (analysis, view) = (small(), View::default());
    let export = export(&analysis, &view);
    assert!(text(export, Format::Csv).contains(",'=<i>.py:7,linear,"));
    assert!(text(export, Format::Markdown).contains(r"=\<i\>.py:7"));
    let page = text(export, Format::Html);
    assert!(page.contains(".py:7") && !page.contains("<i>") && !page.contains("<b>"));
}

#[test]
fn pandas_tables_join_from_an_allocation_to_its_frames() {
    let (analysis, view) = (small(), View::default());
    let tables =
        serde_pickle::value_from_slice(&bytes(export(&analysis, &view), Format::Pandas), Default::default());
    let get = |dict: &Pickled, key: &str| match dict {
        Pickled::Dict(dict) => dict[&HashableValue::String(key.into())].clone(),
        other => panic!("{other} is no dict"),
    };
    let tables = tables.unwrap();
    let column = |table, name| get(&get(&tables, table), name).to_string();
    assert_eq!(column("allocations", "free_event"), "[None, 3, None]");
    assert_eq!(column("allocations", "stack"), "[1, 2, 4]");
    assert_eq!(column("stacks", "stack"), "[1, 1, 2, 2, 4]");
    assert_eq!(column("stacks", "frame"), column("frames", "frame"));
    assert_eq!(column("frames", "line"), "[1, 3, 1, 7, 9]");
}

#[test]
fn perfetto_counters_follow_each_category_from_the_start_of_the_zoom() {
    let (analysis, view) = (small(), zoom(1, 4));
    let trace: Value = serde_json::from_slice(&bytes(export(&analysis, &view), Format::Perfetto)).unwrap();
    let samples = |name: &str| -> Vec<(f64, u64)> {
        let records = trace["traceEvents"].as_array().unwrap().iter().filter(|record| record["name"] == name);
        records
            .map(|record| (record["ts"].as_f64().unwrap(), record["args"]["bytes"].as_u64().unwrap() / MIB))
            .collect()
    };
    assert_eq!(samples("Parameters"), [(1.0, 4)]);
    assert_eq!(samples("Activations"), [(1.0, 12), (3.0, 0)]);
    assert_eq!(samples("Total requested"), [(1.0, 16), (3.0, 4), (4.0, 5)]);
    assert_eq!(samples("Total allocated"), [(1.0, 16), (2.0, 4), (4.0, 5)]);
}
