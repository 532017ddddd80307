//! What frames the plot: sizes on its left, and phases, steps, annotations and positions below it.

use super::drawing::{Anchor, Drawing, Rect, Type};
use super::plot::Plot;
use crate::explore::chart::{Chart, Span};
use crate::explore::palette;
use crate::explore::ticks;
use crate::explore::view::Axis;

pub const Y_AXIS_WIDTH: i32 = 60;
const TEXT_SIZE: i32 = 12;
const GAP: i32 = 8;
const LANE_HEIGHT: i32 = 20;
const LANE_GAP: i32 = 3;
const TICK_ROW_HEIGHT: i32 = 18;
const PIXELS_PER_Y_TICK: i32 = 40;
const PIXELS_PER_X_TICK: i32 = 95;
/// Fewer letters of a name say nothing.
const SHORTEST_CUT: usize = 6;

pub fn y_axis(drawing: &mut Drawing, plot: Plot) {
    let (Plot { area, chart }, ink) = (plot, drawing.ink);
    let count = (area.bottom - area.top) / PIXELS_PER_Y_TICK;
    for (bytes, label) in ticks::sizes([chart.bottom_bytes, chart.top_bytes], count) {
        let y = plot.y(bytes);
        drawing.horizontal([area.left, area.right], y, ink.grid);
        drawing.text(&label, (area.left - GAP, y), Anchor::End, Type::new(TEXT_SIZE, ink.muted));
    }
}

pub fn x_axis_height(chart: &Chart) -> i32 {
    lanes(chart).count() as i32 * (LANE_HEIGHT + LANE_GAP) + TICK_ROW_HEIGHT
}

fn lanes(chart: &Chart) -> impl Iterator<Item = &Vec<Span>> {
    [&chart.phases, &chart.steps].into_iter().chain(&chart.annotations).filter(|lane| !lane.is_empty())
}

pub fn x_axis(drawing: &mut Drawing, plot: Plot) {
    let mut top = plot.area.bottom;
    for lane in lanes(plot.chart) {
        top += LANE_GAP;
        lane.iter().for_each(|span| draw_span(drawing, plot, span, top));
        top += LANE_HEIGHT;
    }
    let [start, end] = plot.window().map(|edge| edge.max(0) as f64);
    let (name, unit, suffix) = match plot.chart.axis {
        Axis::Events => ("Event", 1.0, ""),
        Axis::Time if end >= 1e6 => ("Time", 1e6, " s"),
        Axis::Time => ("Time", 1e3, " ms"),
    };
    let (style, y) = (Type::new(TEXT_SIZE, drawing.ink.muted), top + TICK_ROW_HEIGHT - LANE_GAP);
    drawing.text(name, (plot.area.left - Y_AXIS_WIDTH, y), Anchor::Start, style);
    let count = (plot.area.right - plot.area.left) / PIXELS_PER_X_TICK;
    for (value, number) in ticks::numbers([start / unit, end / unit], count, 1.0 / unit) {
        let x = plot.x(value * unit);
        drawing.vertical(x, [top, top + GAP / 2], drawing.ink.border);
        drawing.text(&format!("{number}{suffix}"), (x, y), Anchor::Middle, style);
    }
}

fn draw_span(drawing: &mut Drawing, plot: Plot, span: &Span, top: i32) {
    let (left, right) = (plot.x(span.start as f64), plot.x(span.end as f64) - 1);
    let ink = drawing.ink;
    let colour = span.tint.map_or(ink.lane, |category| ink.tint(palette::of_category(category)));
    drawing.rect(Rect { left, top, right, bottom: top + LANE_HEIGHT }, colour);
    let style = Type::new(TEXT_SIZE, ink.text);
    let fits = |name: &&String| !name.is_empty() && style.width_of(name) + GAP / 2 <= right - left;
    let cut = style.fit(&span.name, right - left - GAP / 2);
    let cut = Some(&cut).filter(|cut| span.short_name.is_empty() && cut.chars().count() > SHORTEST_CUT);
    if let Some(name) = [&span.name, &span.short_name].into_iter().find(fits).or(cut) {
        drawing.text(name, ((left + right) / 2, top + LANE_HEIGHT / 2), Anchor::Middle, style);
    }
}
