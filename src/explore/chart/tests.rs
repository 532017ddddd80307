use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::analysis::Analysis;
use crate::analysis::fixtures::analyse;
use crate::model::{Action, Annotation, MIB, PoolId, Snapshot};
use crate::timeline::sketch::Sketch;

const STACKS: [&str; 4] = [
    "torch/nn/modules/module.py:_apply < train.py:3:main",
    "model.py:10:forward < train.py:5:main",
    "model.py:11:forward < train.py:5:main",
    "",
];

/// Each move allocates its bytes, or frees a block if it is a multiple of three.
fn sketch(moves: &[(usize, u64)]) -> Snapshot {
    let (mut sketch, mut live) = (Sketch::default(), Vec::new());
    live.push(sketch.old(1000));
    for &(choice, bytes) in moves {
        if bytes.is_multiple_of(3) && !live.is_empty() {
            sketch.free(live.swap_remove(choice % live.len()), "");
        } else {
            live.push(sketch.alloc(bytes, STACKS[choice % STACKS.len()]));
        }
    }
    sketch.finish()
}

fn view(query: &str) -> View {
    serde_urlencoded::from_str(query).unwrap()
}

fn chart(analysis: &Analysis, query: &str, width: usize) -> Chart {
    Chart::new(analysis.default_device(), &view(query), width)
}

fn totals(chart: &Chart) -> Vec<u64> {
    (0..chart.events.len()).map(|column| chart.bands.iter().map(|band| band.bytes[column]).sum()).collect()
}

fn moves() -> impl Strategy<Value = Vec<(usize, u64)>> {
    prop::collection::vec((0..100_usize, 1..5000_u64), 2..300)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn each_column_is_the_highest_state_in_it(moves in moves(), from in -5..400_i64, to in -5..600_i64, width in 1..90_usize) {
        let analysis = analyse(sketch(&moves));
        let requested = &analysis.default_device().timeline.requested;
        let level = |event: i64| requested.at(Moment((event + 1) as u32));
        for mode in ["category", "line", "layer", "allocation"] {
            let chart = chart(&analysis, &format!("mode={mode}&from={from}&to={to}"), width);
            prop_assert_eq!([chart.edges[0], chart.edges[chart.events.len()] - 1], [chart.from, chart.to]);
            for (column, total) in totals(&chart).into_iter().enumerate() {
                let events = chart.edges[column]..chart.edges[column + 1];
                prop_assert!(events.contains(&chart.events[column]));
                prop_assert_eq!((Some(total), total), (events.map(level).max(), level(chart.events[column])));
            }
        }
    }

    #[test]
    fn the_time_axis_loses_no_spike(moves in moves(), gaps in prop::collection::vec(-3..6_i64, 600), width in 1..90_usize) {
        let mut snapshot = sketch(&moves);
        let mut now = 10_000;
        for (time, gap) in snapshot.devices[0].events.time_us.iter_mut().zip(gaps) {
            now += gap * gap * gap;
            *time = now;
        }
        let analysis = analyse(snapshot);
        let chart = chart(&analysis, "x=time", width);
        prop_assert_eq!(chart.axis, Axis::Time);
        prop_assert!(chart.edges.is_sorted() && chart.events.is_sorted());
        prop_assert_eq!(totals(&chart).into_iter().max(), Some(chart.peak.bytes));
    }

    #[test]
    fn a_block_lies_on_the_older_ones_of_its_band(moves in moves(), width in 1..700_usize) {
        let analysis = analyse(sketch(&moves));
        let (device, chart) = (analysis.default_device(), chart(&analysis, "mode=allocation", width));
        for piece in chart.bands.iter().flat_map(|band| &band.blocks) {
            for column in [piece.first, piece.last] {
                let alive = device.timeline.alive_at(Moment((chart.events[column] + 1) as u32));
                let label = device.training[piece.id].label;
                let below = alive.iter().filter(|&&id| id < piece.id && device.training[id].label == label);
                prop_assert!(alive.contains(&piece.id));
                prop_assert_eq!(piece.offset, below.map(|&id| device.timeline[id].size_bytes).sum::<u64>());
            }
        }
    }
}

#[test]
fn thin_blocks_merge_and_come_apart_on_zooming_in() {
    let analysis = analyse(sketch(&[(1, 64 * MIB), (1, 1024), (1, 2048)]));
    let sizes = |query: &str| {
        let blocks = chart(&analysis, query, 100).bands.into_iter().flat_map(|band| band.blocks);
        blocks.map(|piece| piece.bytes).collect::<Vec<_>>()
    };
    assert_eq!(sizes("mode=allocation"), [64 * MIB]);
    assert_eq!(
        sizes(&format!("mode=allocation&bottom={}&top={}", 64 * MIB, 64 * MIB + 8192)),
        [64 * MIB, 1024, 2048]
    );
}

#[test]
fn a_search_marks_its_part_of_each_band() {
    let analysis = analyse(sketch(&[(0, 100), (1, 20), (2, 4)]));
    let matched = |query: &str| {
        let bands = chart(&analysis, query, 1).bands;
        bands.iter().map(|band| band.matched.as_ref().unwrap()[0]).sum::<u64>()
    };
    let found = [
        "q=MODEL.py",
        "q=model.py:11",
        "line=model.py:10",
        "line=none",
        "min_size=20&max_size=100",
        "stream=7",
    ];
    assert_eq!(found.map(matched), [24, 4, 20, 1000, 120, 0]);
    assert_eq!(matched("q=0x7f00000003e7"), 1000);
    assert!(chart(&analysis, "q=%20", 1).bands.iter().all(|band| band.matched.is_none()));
}

#[test]
fn a_category_alone_keeps_its_own_spike() {
    let mut sketch = Sketch::default();
    let weights = sketch.alloc(MIB, STACKS[0]);
    sketch.free(weights, STACKS[0]);
    sketch.alloc(50 * MIB, STACKS[1]);
    let analysis = analyse(sketch.finish());
    let device = analysis.default_device();
    let key = analysis.labels[device.training[device.timeline.ids().next().unwrap()].label].key();
    let chart = chart(&analysis, &format!("category={key}"), 1);
    assert_eq!((totals(&chart), chart.lines.len()), (vec![MIB], 0));
}

#[test]
fn a_private_pool_holds_what_its_blocks_have_freed() {
    let mut snapshot = sketch(&[(1, 4096), (1, 3)]);
    snapshot.devices[0].segments[0].pool = PoolId(0, 1);
    let analysis = analyse(snapshot);
    let held = chart(&analysis, "", 100).bands.pop().unwrap();
    assert_eq!((held.key.as_str(), held.bytes), ("held", vec![4096, 0, 0, 4096]));
    assert!(chart(&analysis, "levels=reserved", 100).bands.iter().all(|band| band.key != "held"));
}

#[test]
fn the_cursor_starts_on_the_oom_and_stays_within_the_trace() {
    let mut sketch = Sketch::default();
    sketch.alloc(MIB, STACKS[1]);
    sketch.event(Action::Oom, 0, 9 * MIB, STACKS[1]);
    sketch.alloc(MIB, STACKS[1]);
    let analysis = analyse(sketch.finish());
    let cursors =
        ["", "cursor=-9", "cursor=9223372036854775807"].map(|query| chart(&analysis, query, 10).cursor.event);
    assert_eq!(cursors, [1, -1, 2]);
    let chart = chart(&analysis, "", 10);
    assert_eq!((chart.ooms[0].event, chart.capacity_bytes), (1, Some(2 * MIB)));
}

#[test]
fn annotations_nest_and_narrow_ones_wait_for_a_zoom() {
    let mut snapshot = sketch(&[(1, 1); 1000]);
    for (name, start_us, end_us) in
        [("outer", None, Some(900)), ("inner", Some(101), Some(500)), ("tiny", Some(601), Some(602))]
    {
        let name = snapshot.stacks.strings.intern_borrowed(name);
        snapshot.devices[0].annotations.push(Annotation { name, start_us, end_us });
    }
    let analysis = analyse(snapshot);
    let lanes = |query| {
        let describe = |lane: Vec<Span>| {
            lane.iter().map(|span| format!("{} {}-{}", span.name, span.from, span.to)).collect()
        };
        chart(&analysis, query, 100).annotations.into_iter().map(describe).collect::<Vec<Vec<_>>>()
    };
    assert_eq!(lanes(""), [["outer 0-899"], ["inner 100-499"]]);
    assert_eq!(lanes("from=590&to=610"), [["outer 0-899"], ["tiny 600-601"]]);
}

#[test]
fn steps_are_joined_where_their_numbers_would_not_fit() {
    let mut sketch = Sketch::default();
    for _ in 0..100 {
        let output = sketch.alloc(
            MIB,
            "torch/nn/modules/linear.py:forward < torch/nn/modules/module.py:_call_impl < train.py:5:main",
        );
        let gradient = sketch.alloc(MIB, "torch/autograd/__init__.py:backward < train.py:6:main");
        sketch.free(output, "torch/autograd/__init__.py:backward < train.py:6:main");
        sketch.free(gradient, "torch/optim/optimizer.py:zero_grad < train.py:7:main");
    }
    let analysis = analyse(sketch.finish());
    let names =
        |query| chart(&analysis, query, 300).steps.into_iter().map(|span| span.name).collect::<Vec<_>>();
    assert_eq!(names(""), ["Steps 1–50", "Steps 51–100"]);
    assert_eq!(names("from=6&to=17"), ["Step 2", "Step 3"]);
}
