use super::*;
use crate::analysis::Analysis;
use crate::classify::Rules;
use crate::model::MIB;
use crate::timeline::sketch::Sketch;

/// 4 MiB of parameters, then 12 MiB in forward that come and go.
fn analysis() -> Analysis {
    let mut sketch = Sketch::default();
    sketch.alloc(4 * MIB, "torch/nn/modules/module.py:_apply < train.py:main");
    let output = sketch.alloc(12 * MIB, "model.py:forward < train.py:main");
    sketch.free(output, "train.py:main");
    Analysis::new(sketch.finish(), &Rules::default())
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

#[test]
fn ticks_are_round_and_never_finer_than_the_data() {
    let texts =
        |range, finest| axes::ticks(range, 5, finest).into_iter().map(|tick| tick.1).collect::<Vec<_>>();
    assert_eq!(texts([0.0, 2.3], 0.0), ["0.0", "0.5", "1.0", "1.5", "2.0"]);
    assert_eq!(texts([7.0, 9.0], 1.0), ["7", "8", "9"]);
}

#[test]
fn the_bare_plot_stacks_bands_to_the_peak() {
    let analysis = analysis();
    let view = View { levels: Some(String::new()), ..View::default() };
    let chart = Chart { top_bytes: 16 * MIB, ..Chart::new(analysis.default_device(), &view, 100) };
    let picture = plot_svg(&chart);
    assert!(picture.contains(r#"d="M0 1000V1000H800V750H1600V0H3200V750H4000V1000z""#), "{picture}");
}
