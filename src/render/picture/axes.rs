//! What frames the plot: sizes on its left, and phases, steps and positions below it.

use super::plot::Plot;
use super::scene::{Anchor, Rect, Scene, Type};
use crate::model::{Category, KIB};
use crate::render::chart::{Chart, Span};
use crate::render::palette::{self, Colour};
use crate::render::view::Axis;

pub const Y_AXIS_WIDTH: i32 = 60;
const TEXT_SIZE: i32 = 12;
const GAP: i32 = 8;
const LANE_HEIGHT: i32 = 20;
const LANE_GAP: i32 = 3;
const TICK_ROW_HEIGHT: i32 = 18;
const PIXELS_PER_Y_TICK: i32 = 40;
const PIXELS_PER_X_TICK: i32 = 95;

pub fn y_axis(scene: &mut Scene, plot: Plot) {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let (area, ink) = (plot.area, scene.ink);
    let power = plot.chart.top_bytes.max(1).ilog(KIB);
    let unit = KIB.pow(power) as f64;
    let range = [plot.chart.bottom_bytes, plot.chart.top_bytes].map(|bytes| bytes as f64 / unit);
    for (value, number) in ticks(range, (area.bottom - area.top) / PIXELS_PER_Y_TICK, 1.0 / unit) {
        let y = plot.y((value * unit) as u64);
        scene.horizontal([area.left, area.right], y, ink.grid);
        let label = if value == 0.0 { "0".to_owned() } else { format!("{number} {}", UNITS[power as usize]) };
        scene.text(&label, (area.left - GAP, y), Anchor::End, Type::new(TEXT_SIZE, ink.muted));
    }
}

pub fn x_axis_height(chart: &Chart) -> i32 {
    lanes(chart).count() as i32 * (LANE_HEIGHT + LANE_GAP) + TICK_ROW_HEIGHT
}

fn lanes(chart: &Chart) -> impl Iterator<Item = &Vec<Span>> {
    [&chart.phases, &chart.steps].into_iter().filter(|lane| !lane.is_empty())
}

pub fn x_axis(scene: &mut Scene, plot: Plot) {
    let mut top = plot.area.bottom;
    for lane in lanes(plot.chart) {
        top += LANE_GAP;
        lane.iter().for_each(|span| draw_span(scene, plot, span, top));
        top += LANE_HEIGHT;
    }
    let [start, end] = plot.window().map(|edge| edge.max(0) as f64);
    let (name, unit, suffix) = match plot.chart.axis {
        Axis::Events => ("Event", 1.0, ""),
        Axis::Time if end >= 1e6 => ("Time", 1e6, " s"),
        Axis::Time => ("Time", 1e3, " ms"),
    };
    let (style, y) = (Type::new(TEXT_SIZE, scene.ink.muted), top + TICK_ROW_HEIGHT - LANE_GAP);
    scene.text(name, (plot.area.left - Y_AXIS_WIDTH, y), Anchor::Start, style);
    let count = (plot.area.right - plot.area.left) / PIXELS_PER_X_TICK;
    for (value, number) in ticks([start / unit, end / unit], count, 1.0 / unit) {
        let x = plot.x(value * unit);
        scene.vertical(x, [top, top + GAP / 2], scene.ink.border);
        scene.text(&format!("{number}{suffix}"), (x, y), Anchor::Middle, style);
    }
}

fn draw_span(scene: &mut Scene, plot: Plot, span: &Span, top: i32) {
    let (left, right) = (plot.x(span.start as f64), plot.x(span.end as f64) - 1);
    let ink = scene.ink;
    let colour = phase_colour(span.kind).map_or(ink.lane, |colour| ink.tint(colour));
    scene.rect(Rect { left, top, right, bottom: top + LANE_HEIGHT }, colour);
    let style = Type::new(TEXT_SIZE, ink.text);
    let fits = |name: &&String| !name.is_empty() && style.width_of(name) + GAP / 2 <= right - left;
    if let Some(name) = [&span.name, &span.short_name].into_iter().find(fits) {
        scene.text(name, ((left + right) / 2, top + LANE_HEIGHT / 2), Anchor::Middle, style);
    }
}

/// That of the category which the phase makes.
fn phase_colour(kind: &str) -> Option<Colour> {
    let category = match kind {
        "forward" => Category::Activations,
        "backward" => Category::BackwardTemporaries,
        "optimizer" => Category::OptimizerTemporaries,
        "zero_grad" => Category::Gradients,
        _ => return None,
    };
    Some(palette::of_category(category))
}

/// At most about `count` round values in a range, no closer than `finest`, each with its text.
pub(super) fn ticks([low, high]: [f64; 2], count: i32, finest: f64) -> Vec<(f64, String)> {
    let rough = ((high - low) / f64::from(count.max(1))).max(finest);
    let power = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= rough);
    let step = step.unwrap_or(10.0 * power);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
    multiples
        .map(|multiple| multiple as f64 * step)
        .map(|value| (value, format!("{value:.decimals$}")))
        .collect()
}
