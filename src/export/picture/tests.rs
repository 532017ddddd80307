use super::drawing::Figure;
use super::*;
use crate::analysis::Analysis;
use crate::analysis::fixtures::analyse;
use crate::model::{Action, MIB};
use crate::timeline::sketch::Sketch;

/// 4 MiB of parameters, then 12 MiB in forward that come and go.
fn analysis() -> Analysis {
    let mut sketch = Sketch::default();
    sketch.alloc(4 * MIB, "torch/nn/modules/module.py:_apply < train.py:main");
    let output = sketch.alloc(12 * MIB, "model.py:forward < train.py:main");
    sketch.free(output, "train.py:main");
    analyse(sketch.finish())
}

fn svg(view: &View, title: &str) -> String {
    Picture::new(analysis().default_device(), view, Some(title), Look::default()).svg().unwrap()
}

#[test]
fn the_legend_is_the_breakdown_at_the_cursor() {
    let at_peak = svg(&View::default(), "run");
    for text in ["At the peak", "Peak 16.0 MiB", "12.0 MiB", "75%", "Parameters", "25%"] {
        assert!(at_peak.contains(&format!("\n{text}\n")), "{text}");
    }
    let at_end = svg(&View { cursor: Some(3), ..View::default() }, "run");
    assert!(at_end.contains("At event 3") && at_end.contains("100%") && !at_end.contains("\n75%\n"));
}

#[test]
fn a_title_stays_text_and_is_cut_to_fit() {
    let picture = svg(&View::default(), &format!("<script>\u{0}\u{ffff}{}", "long ".repeat(1000)));
    assert!(picture.contains("&lt;script&gt;\u{fffd}\u{fffd}long") && picture.contains('…'));
    assert!(picture.matches("long").count() < 50);
}

/// Where the labels of the OOM and of the peak stand, in the lowest picture.
fn labels(view: &View) -> Vec<(i32, i32)> {
    let mut sketch = Sketch::default();
    sketch.alloc(4 * MIB, "model.py:forward");
    sketch.event(Action::Oom, 0, 9 * MIB, "model.py:forward");
    (0..50).for_each(|_| sketch.event(Action::Snapshot, 0, 0, ""));
    let look = Look { height: 0, ..Look::default() };
    let Picture(drawing) = Picture::new(analyse(sketch.finish()).default_device(), view, Some("run"), look);
    let position = |figure| match figure {
        Figure::Text(text, at, ..) if text == "Out of memory" || text == "Peak 4.00 MiB" => Some(at),
        _ => None,
    };
    drawing.figures.into_iter().filter_map(position).collect()
}

#[test]
fn the_peak_has_a_label_clear_of_the_oom_and_none_beyond_the_axis() {
    let [oom, peak] = labels(&View::default())[..] else { panic!("two labels are expected") };
    assert!(oom.0.abs_diff(peak.0) > 100, "{oom:?} {peak:?}");
    assert_eq!(labels(&View { top: Some(MIB), ..View::default() }), [oom]);
}

#[test]
fn the_bare_plot_stacks_bands_to_the_peak() {
    let analysis = analysis();
    let view = View { levels: Some(String::new()), ..View::default() };
    let chart = Chart { top_bytes: 16 * MIB, ..Chart::new(analysis.default_device(), &view, 100) };
    let picture = plot_svg(&chart);
    assert!(
        picture.contains("0,1000 800,1000 800,750 1600,750 1600,0 3200,0 3200,750 4000,750 4000,1000"),
        "{picture}"
    );
}

#[test]
fn a_curve_breaks_off_where_its_trace_has_no_such_part() {
    let picture = curve_svg(&[Some(0), Some(8), None, Some(4), Some(4)], 8.0);
    assert!(picture.contains(r#"points="400,1000 1200,0 ""#), "{picture}");
    assert!(picture.contains(r#"points="2800,500 3600,500 ""#), "{picture}");
}
