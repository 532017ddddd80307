use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json, to_value};

use super::parts::Paging;
use super::*;
use crate::analysis::fixtures::analyse;
use crate::analysis::{Analysis, DeviceView};
use crate::explore::view::View;
use crate::model::{Details, PoolId};
use crate::timeline::sketch::Sketch;

const CALL: &str = "torch/nn/modules/module.py:9:_call_impl < train.py:5:main";

/// Events 0 to 4 are forward, which keeps 100 and 20 bytes and frees 7. Backward then frees the 100.
fn analysis() -> Analysis {
    let mut sketch = Sketch::default();
    let linear = format!("torch/nn/modules/linear.py:125:forward < lib/zoo/net.py:40:forward < {CALL}");
    sketch.old(1000);
    let first = sketch.alloc(100, &linear);
    let scratch = sketch.alloc(7, &linear);
    sketch.free(scratch, &linear);
    sketch.alloc(20, &format!("torch/nn/modules/dropout.py:70:forward < lib/zoo/net.py:41:forward < {CALL}"));
    sketch.alloc(3, "torch/autograd/__init__.py:backward < train.py:6:main");
    sketch.free(first, "torch/autograd/__init__.py:backward < train.py:6:main");
    analyse(sketch.finish())
}

fn parse<T: DeserializeOwned>(query: &str) -> T {
    serde_urlencoded::from_str(query).unwrap()
}

fn ask<T: Serialize>(analysis: &Analysis, query: &str, panel: impl Fn(DeviceView, &View) -> T) -> Value {
    to_value(panel(analysis.default_device(), &parse(query))).unwrap()
}

/// For each row, the values at some JSON pointers.
fn columns(rows: &Value, pointers: &[&str]) -> Value {
    let cells =
        |row: &Value| pointers.iter().map(|pointer| row.pointer(pointer).unwrap().clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(cells).collect()
}

#[test]
fn lines_go_as_deep_as_asked_and_blocks_without_a_stack_come_last() {
    let lines =
        |query| columns(&ask(&analysis(), query, Lines::new)["rows"], &["/place/name", "/amount/bytes"]);
    assert_eq!(lines("cursor=4"), json!([["train.py:5", 120], ["No stack", 1000]]));
    assert_eq!(lines("cursor=4&depth=library&max_size=999"), json!([["net.py:40", 100], ["net.py:41", 20]]));
    assert_eq!(lines("cursor=4&depth=torch&q=dropout"), json!([["dropout.py:70", 20]]));
}

#[test]
fn files_of_one_name_stay_apart() {
    let mut sketch = Sketch::default();
    sketch.alloc(2, "encoder/model.py:7:forward");
    sketch.alloc(1, "decoder/model.py:7:forward");
    let analysis = analyse(sketch.finish());
    let keys = columns(&ask(&analysis, "", Lines::new)["rows"], &["/place/key"]);
    assert_eq!(keys, json!([["/project/encoder/model.py:7"], ["/project/decoder/model.py:7"]]));
    let selected = |line| ask(&analysis, &format!("line={line}"), Detail::new)["amount"]["bytes"].clone();
    assert_eq!(["/project/decoder/model.py:7", "model.py:7"].map(selected), [1, 3]);
}

#[test]
fn layers_list_their_call_sites() {
    let layers = ask(&analysis(), "cursor=4&max_size=999", Layers::new);
    let rows = columns(&layers["rows"], &["/place/name", "/sites/rows/0/place/name", "/sites/total/bytes"]);
    assert_eq!(rows, json!([["Linear", "net.py:40", 100], ["Dropout", "net.py:41", 20]]));
    assert_eq!(ask(&analysis(), "cursor=4&layer=linear&line=net.py:40", Detail::new)["amount"]["bytes"], 100);
}

#[test]
fn forward_tells_what_each_call_added_from_what_it_kept() {
    let forward = ask(&analysis(), "cursor=7", |device, view| ForwardOrder::new(device, view, 1));
    let calls = columns(&forward["calls"], &["/layer/name", "/allocated_bytes", "/kept_bytes"]);
    assert_eq!(calls, json!([["Linear", 107, 100], ["Dropout", 20, 20]]));
}

#[test]
fn a_range_is_the_same_from_either_end() {
    for query in ["mark=0&cursor=7", "mark=7&cursor=0"] {
        let total = &ask(&analysis(), query, Range::new)["total"];
        assert_eq!(
            *total,
            json!({"allocated_bytes": 30, "freed_bytes": 107, "left_bytes": 23, "left_count": 2})
        );
    }
}

#[test]
fn allocations_are_scoped_sorted_and_paged() {
    let sizes = |query| {
        let table = ask(&analysis(), query, |device, view| Allocations::new(device, view, parse(query)));
        table["rows"].as_array().unwrap().iter().map(|row| row["bytes"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(sizes("cursor=1"), [1000, 100, 7]);
    assert_eq!(sizes("scope=zoom&from=7&to=7&order=ascending"), [3, 20, 1000]);
    assert_eq!(sizes("scope=all&sort=freed&page=99"), [7, 100, 1000, 20, 3]);
    assert_eq!(Paging::cut(&[1, 2, 3, 4, 5], 3, 2).1, [5]);
}

#[test]
fn the_flame_graph_folds_pytorch_and_zooms_by_key() {
    let graph =
        |query: &str| ask(&analysis(), query, |device, view| FlameGraph::new(device, view, &parse(query)));
    let whole = graph("cursor=4&max_size=999");
    let expected = json!([
        ["Everything", 0, 0, 120],
        ["train.py:5", 1, 0, 120],
        ["net.py:40", 2, 0, 100],
        ["linear.py:125", 3, 0, 100],
        ["net.py:41", 2, 100, 20],
        ["dropout.py:70", 3, 100, 20]
    ]);
    assert_eq!(columns(&whole["nodes"], &["/name", "/depth", "/offset", "/bytes"]), expected);
    let zoomed = graph(&format!("cursor=5&q=dropout&focus={}", whole["nodes"][4]["key"].as_str().unwrap()));
    let expected =
        json!([["Everything", false], ["train.py:5", false], ["net.py:41", false], ["dropout.py:70", true]]);
    assert_eq!(columns(&zoomed["nodes"], &["/name", "/is_match"]), expected);
    assert_eq!(graph("cursor=4&max_size=999&unfold=true")["nodes"][2]["name"], "module.py:9");
}

#[test]
fn steps_give_levels_at_the_end_and_on_the_way() {
    let steps = ask(&analysis(), "", |device, view| Steps::new(device, view, None));
    let rows = columns(
        &steps["steps"][0]["phases"],
        &["/phase", "/levels/end_allocated_bytes", "/levels/max_allocated_bytes"],
    );
    assert_eq!(rows, json!([["forward", 2048, 2048], ["backward", 2048, 2560]]));
}

#[test]
fn a_block_has_both_stacks_and_what_the_file_attached() {
    let mut snapshot = analysis().snapshot;
    let [user_metadata, forward_frames] =
        ["epoch 3", "model.py, line 9"].map(|text| snapshot.stacks.strings.intern_borrowed(text));
    let details = Details { stream: 7, user_metadata, forward_frames, ..Details::default() };
    snapshot.devices[0].events.details[0] = snapshot.details.intern(details);
    snapshot.devices[0].segments[0].pool = PoolId(1, 0);
    snapshot.devices[0].segments[0].stream = 9;
    let analysis = analyse(snapshot);
    let block = json!([ask(&analysis, "block=1", Detail::new)]);
    let fields =
        ["/stream", "/pool", "/metadata", "/forward_frames", "/free_event", "/free_stack/1/location"];
    assert_eq!(
        columns(&block, &fields),
        json!([["7", "(1, 0)", "epoch 3", "model.py, line 9", 7, "train.py:6"]])
    );
    assert_eq!(columns(&block[0]["stack"], &["/is_telling"]), json!([[false], [false], [false], [true]]));
    assert_eq!(ask(&analysis, "block=0", Detail::new)["stream"], "9");
    assert_eq!(ask(&analysis, "q=EPOCH", Breakdown::new)["matches"]["here"]["bytes"], 100);
}

#[test]
fn a_point_of_a_band_names_its_block() {
    let block = |offset: u64| {
        let pointer: Pointer = parse(&format!("band=activations&offset={offset}"));
        ask(&analysis(), "cursor=4", |device, view| pointer.block(device, view))["bytes"].as_u64()
    };
    assert_eq!([0, 99, 100, 120].map(block), [Some(100), Some(100), Some(20), None]);
}

#[test]
fn a_page_at_the_cursor_is_that_page_of_the_whole_listing() {
    let mut sketch = Sketch::default();
    for index in 0..10 * PAGE_SIZE as u64 + 7 {
        sketch.alloc(512 * (1 + index * 37 % 101), CALL);
    }
    let analysis = analyse(sketch.finish());
    for query in ["page=1", "page=2&order=ascending", "page=3&sort=allocated&order=descending", "page=99"] {
        let [at_cursor, of_all] = ["cursor", "all"].map(|scope| {
            let options = parse(&format!("{query}&scope={scope}"));
            to_value(Allocations::new(analysis.default_device(), &parse(""), options)).unwrap()
        });
        assert_eq!(at_cursor, of_all, "{query}");
    }
}
