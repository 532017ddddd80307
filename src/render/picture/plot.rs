//! The inside of the chart: bands, levels and markers.

use super::ink::Ink;
use super::scene::{Anchor, Point, Rect, Scene, Shape, Type};
use crate::model::Bytes;
use crate::render::chart::{Chart, Marker};
use crate::render::palette::Colour;

/// The units of `plot_svg`, finer than any screen's pixels.
const STRETCHED_AREA: Rect = Rect { left: 0, top: 0, right: 4000, bottom: 1000 };
const LABEL_SIZE: i32 = 13;
const LABEL_PADDING: i32 = 4;
const POINTER_HALF_WIDTH: i32 = 5;
const POINTER_HEIGHT: i32 = 8;

/// A chart and where it lies.
#[derive(Clone, Copy)]
pub struct Plot<'a> {
    pub chart: &'a Chart,
    pub area: Rect,
}

impl Plot<'_> {
    pub fn window(self) -> [i64; 2] {
        [self.chart.edges[0], self.chart.edges[self.chart.edges.len() - 1]]
    }

    /// What lies outside the window stops at its edge.
    pub fn x(self, position: f64) -> i32 {
        let [start, end] = self.window().map(|edge| edge as f64);
        let share = ((position - start) / (end - start)).clamp(0.0, 1.0);
        self.area.left + (share * f64::from(self.area.right - self.area.left)).round() as i32
    }

    pub fn y(self, bytes: u64) -> i32 {
        let Chart { bottom_bytes, top_bytes, .. } = *self.chart;
        let share = bytes.saturating_sub(bottom_bytes) as f64 / (top_bytes - bottom_bytes).max(1) as f64;
        self.area.bottom - (share.min(1.0) * f64::from(self.area.bottom - self.area.top)).round() as i32
    }

    pub fn draw(self, scene: &mut Scene) {
        scene.shapes.extend(self.bands().map(|(rects, colour)| Shape::Skyline(rects, colour)));
        for line in &self.chart.lines {
            scene.shapes.push(Shape::Path(self.steps(&line.bytes), line_colour(line.key, scene.ink)));
        }
        if let Some(bytes) = self.chart.capacity_bytes {
            scene.dashed([self.area.left, self.area.right], self.y(bytes), scene.ink.danger);
        }
    }

    /// The cursor, each OOM and the peak.
    pub fn mark(self, scene: &mut Scene) {
        let (Chart { peak, cursor, ooms, .. }, ink) = (self.chart, scene.ink);
        let whole_height = [self.area.top, self.area.bottom];
        let above = self.area.top - LABEL_SIZE;
        if self.shows(cursor) && cursor.event != peak.event {
            scene.vertical(self.x(cursor.x), whole_height, ink.accent);
        }
        for oom in ooms {
            scene.vertical(self.x(oom.x), whole_height, ink.danger);
        }
        if let Some(first) = ooms.first() {
            self.label(scene, "Out of memory", (self.x(first.x), above), ink.danger);
        }
        if self.shows(peak) {
            let (x, tip) = (self.x(peak.x), self.y(peak.bytes) - 2);
            let base = tip - POINTER_HEIGHT;
            self.label(scene, &format!("Peak {}", Bytes(peak.bytes)), (x, base - LABEL_SIZE + 2), ink.text);
            let corners = vec![(x - POINTER_HALF_WIDTH, base), (x + POINTER_HALF_WIDTH, base), (x, tip)];
            scene.shapes.push(Shape::Polygon(corners, ink.text));
        }
    }

    pub fn shows(self, marker: &Marker) -> bool {
        (self.chart.from..=self.chart.to).contains(&marker.event)
    }

    /// On a patch of background, so that lines do not run through it.
    fn label(self, scene: &mut Scene, text: &str, (x, y): Point, colour: Colour) {
        let style = Type::new(LABEL_SIZE, colour).bold();
        let (half_width, half_height) = (style.width_of(text) / 2 + LABEL_PADDING, LABEL_SIZE / 2 + 2);
        let x = x.clamp(self.area.left + half_width, self.area.right - half_width);
        let patch = Rect {
            left: x - half_width,
            top: y - half_height,
            right: x + half_width,
            bottom: y + half_height,
        };
        scene.rect(patch, scene.ink.surface);
        scene.text(text, (x, y), Anchor::Middle, style);
    }

    /// From the top band down, each reaching to the floor: laid over each other they leave no seams.
    fn bands(self) -> impl Iterator<Item = (Vec<Rect>, Colour)> {
        let mut tops = vec![0; self.chart.events.len()];
        let mut skylines = Vec::new();
        for band in &self.chart.bands {
            tops.iter_mut().zip(&band.bytes).for_each(|(top, bytes)| *top += bytes);
            skylines.push((self.skyline(&tops), band.colour));
        }
        skylines.into_iter().rev()
    }

    /// Columns of the same height are one rectangle.
    fn skyline(self, levels: &[u64]) -> Vec<Rect> {
        let mut rects: Vec<Rect> = Vec::new();
        for (edges, &bytes) in self.chart.edges.windows(2).zip(levels) {
            let (left, right, top) = (self.x(edges[0] as f64), self.x(edges[1] as f64), self.y(bytes));
            match rects.last_mut() {
                Some(last) if last.top == top => last.right = right,
                _ => rects.push(Rect { left, top, right, bottom: self.area.bottom }),
            }
        }
        rects
    }

    fn steps(self, levels: &[u64]) -> Vec<Point> {
        self.skyline(levels).iter().flat_map(|rect| [(rect.left, rect.top), (rect.right, rect.top)]).collect()
    }
}

pub fn line_colour(key: &str, ink: Ink) -> Colour {
    match key {
        "requested" => ink.text,
        "allocated" => ink.accent,
        "held" => ink.border,
        _ => ink.muted,
    }
}

/// The bands and levels alone, stretched to any box, for a page to show before its scripts run.
/// Levels take the colour of the text around them, so it suits both themes.
pub fn plot_svg(chart: &Chart) -> String {
    let plot = Plot { chart, area: STRETCHED_AREA };
    let Rect { right, bottom, .. } = STRETCHED_AREA;
    let roof = |rects: &[Rect]| -> String {
        rects.iter().map(|rect| format!("V{}H{}", rect.top, rect.right)).collect()
    };
    let bands = plot.bands().map(|(rects, colour)| {
        format!(r#"<path fill="{colour}" d="M0 {bottom}{}V{bottom}z"/>"#, roof(&rects))
    });
    let lines = chart.lines.iter().map(|line| {
        format!(
            r#"<path fill="none" stroke="currentColor" vector-effect="non-scaling-stroke" d="M0 {}{}"/>"#,
            plot.y(line.bytes[0]),
            roof(&plot.skyline(&line.bytes))
        )
    });
    let paths: String = bands.chain(lines).collect();
    format!(
        r#"<svg viewBox="0 0 {right} {bottom}" preserveAspectRatio="none" aria-hidden="true">{paths}</svg>"#
    )
}
