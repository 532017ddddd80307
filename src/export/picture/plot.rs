//! The inside of the chart: bands, levels and markers.

use std::ops::Range;

use super::drawing::{Anchor, Drawing, Figure, Point, Rect, Type};
use super::ink::{Ink, Theme, mix};
use super::paint;
use crate::explore::chart::{Band, Chart, Marker};
use crate::explore::palette::Colour;
use crate::explore::view::Mode;
use crate::model::{Bytes, Id};

/// The units of an SVG that a page stretches, finer than any screen's pixels.
const STRETCHED_AREA: Rect = Rect { left: 0, top: 0, right: 4000, bottom: 1000 };
/// How much lighter than its band each block is, by turns.
const BLOCK_SHADES: [f64; 7] = [0.1, 0.38, 0.2, 0.46, 0.28, 0.14, 0.34];
const WHITE: Colour = Colour::hex(0xffffff);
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

impl<'a> Plot<'a> {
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

    pub fn draw(self, drawing: &mut Drawing) {
        self.bands().for_each(|(band, floors)| self.draw_band(drawing, band, &floors));
        for line in &self.chart.lines {
            drawing.figures.push(Figure::Path(self.steps(&line.bytes), line_colour(line.key, drawing.ink)));
        }
        if let Some(bytes) = self.chart.capacity_bytes.filter(|&bytes| self.reaches(bytes)) {
            drawing.dashed([self.area.left, self.area.right], self.y(bytes), drawing.ink.danger);
        }
    }

    /// The cursor, each OOM and the peak.
    pub fn mark(self, drawing: &mut Drawing) {
        let (Chart { peak, cursor, ooms, .. }, ink) = (self.chart, drawing.ink);
        let whole_height = [self.area.top, self.area.bottom];
        if self.shows(cursor) && cursor.event != peak.event {
            drawing.vertical(self.x(cursor.x), whole_height, ink.accent);
        }
        for oom in ooms {
            drawing.vertical(self.x(oom.x), whole_height, ink.danger);
        }
        let above = self.area.top - LABEL_SIZE;
        let oom_patch = ooms
            .first()
            .map(|oom| self.label(drawing, "Out of memory", (self.x(oom.x), above), ink.danger, None));
        if self.shows(peak) && self.reaches(peak.bytes) {
            let (x, tip) = (self.x(peak.x), self.y(peak.bytes) - 2);
            let base = tip - POINTER_HEIGHT;
            let text = format!("Peak {}", Bytes(peak.bytes));
            self.label(drawing, &text, (x, base - LABEL_SIZE + 2), ink.text, oom_patch);
            let corners = vec![(x - POINTER_HALF_WIDTH, base), (x + POINTER_HALF_WIDTH, base), (x, tip)];
            drawing.figures.push(Figure::Polygon(corners, ink.text));
        }
    }

    fn shows(self, marker: &Marker) -> bool {
        (self.chart.from..=self.chart.to).contains(&marker.event)
    }

    /// Whether the y axis has this level.
    fn reaches(self, bytes: u64) -> bool {
        (self.chart.bottom_bytes..=self.chart.top_bytes).contains(&bytes)
    }

    /// Draws on a patch of background, so that lines do not run through it, and returns that patch.
    /// It steps aside from a patch that is `taken`.
    fn label(
        self,
        drawing: &mut Drawing,
        text: &str,
        (x, y): Point,
        colour: Colour,
        taken: Option<Rect>,
    ) -> Rect {
        let style = Type::new(LABEL_SIZE, colour).bold();
        let (half_width, half_height) = (style.width_of(text) / 2 + LABEL_PADDING, LABEL_SIZE / 2 + 2);
        let patch = |x| Rect {
            left: x - half_width,
            top: y - half_height,
            right: x + half_width,
            bottom: y + half_height,
        };
        let mut x = x.clamp(self.area.left + half_width, self.area.right - half_width);
        if let Some(taken) = taken.filter(|taken| taken.overlaps(patch(x))) {
            let has_room_on_the_left = taken.left - self.area.left >= 2 * half_width;
            x = if has_room_on_the_left { taken.left - half_width } else { taken.right + half_width };
        }
        drawing.rect(patch(x), drawing.ink.surface);
        drawing.text(text, (x, y), Anchor::Middle, style);
        patch(x)
    }

    /// Each band with the level at which it begins in each column, from the top band down.
    /// Drawn to the floor and laid over each other in this order, they leave no seams.
    fn bands(self) -> impl Iterator<Item = (&'a Band, Vec<u64>)> {
        let mut tops = vec![0; self.chart.events.len()];
        let mut bands = Vec::new();
        for band in &self.chart.bands {
            let next = sum(&tops, &band.bytes);
            bands.push((band, std::mem::replace(&mut tops, next)));
        }
        bands.into_iter().rev()
    }

    /// What a search does not match is pale.
    fn draw_band(self, drawing: &mut Drawing, band: &Band, floors: &[u64]) {
        let colour = if band.matched.is_some() { drawing.ink.tint(band.colour) } else { band.colour };
        drawing.figures.push(Figure::Ribbon(self.skyline(&sum(floors, &band.bytes)), colour));
        match &band.matched {
            Some(matched) if self.chart.mode != Mode::Allocation => {
                drawing.figures.push(Figure::Ribbon(self.skyline(&sum(floors, matched)), band.colour));
            }
            _ => self.draw_blocks(drawing, band, floors),
        }
    }

    fn draw_blocks(self, drawing: &mut Drawing, band: &Band, floors: &[u64]) {
        for piece in band.blocks.iter().filter(|piece| piece.is_match) {
            let shade = if band.matched.is_some() {
                0.0
            } else {
                BLOCK_SHADES[piece.id.index() % BLOCK_SHADES.len()]
            };
            let low = |column: usize| floors[column] + piece.offset;
            let rects =
                self.ribbon(piece.first..piece.last + 1, |column| low(column)..low(column) + piece.bytes);
            drawing.figures.push(Figure::Ribbon(rects, mix(WHITE, band.colour, shade)));
        }
    }

    fn skyline(self, levels: &[u64]) -> Vec<Rect> {
        self.ribbon(0..levels.len(), |column| 0..levels[column])
    }

    /// Neighbouring columns of the same extent are one rectangle.
    fn ribbon(self, columns: Range<usize>, extent: impl Fn(usize) -> Range<u64>) -> Vec<Rect> {
        let mut rects: Vec<Rect> = Vec::new();
        for column in columns {
            let [left, right] = [column, column + 1].map(|edge| self.x(self.chart.edges[edge] as f64));
            let Range { start, end } = extent(column);
            let (top, bottom) = (self.y(end), self.y(start));
            match rects.last_mut() {
                Some(last) if (last.top, last.bottom) == (top, bottom) => last.right = right,
                _ => rects.push(Rect { left, top, right, bottom }),
            }
        }
        rects
    }

    fn steps(self, levels: &[u64]) -> Vec<Point> {
        self.skyline(levels).iter().flat_map(|rect| [(rect.left, rect.top), (rect.right, rect.top)]).collect()
    }
}

fn sum(floors: &[u64], heights: &[u64]) -> Vec<u64> {
    floors.iter().zip(heights).map(|(floor, height)| floor + height).collect()
}

pub fn line_colour(key: &str, ink: Ink) -> Colour {
    match key {
        "requested" => ink.text,
        "allocated" => ink.accent,
        _ => ink.muted,
    }
}

/// The bands and levels alone, for a page to show before its scripts run. Its styles colour the levels.
pub fn plot_svg(chart: &Chart) -> String {
    let (plot, ink) = (Plot { chart, area: STRETCHED_AREA }, Ink::of(Theme::default()));
    let bands = plot
        .bands()
        .map(|(band, floors)| Figure::Ribbon(plot.skyline(&sum(&floors, &band.bytes)), band.colour));
    let lines = chart.lines.iter().map(|line| Figure::Path(plot.steps(&line.bytes), ink.muted));
    paint::stretched_svg(STRETCHED_AREA, &bands.chain(lines).collect::<Vec<_>>())
}

/// One curve of a comparison, with a gap where it has no level. The page's styles colour it.
pub fn curve_svg(curve: &[Option<u64>], top_bytes: f64) -> String {
    let Rect { right, bottom, .. } = STRETCHED_AREA;
    let point = |(column, bytes): (usize, &Option<u64>)| {
        let (across, up) = ((column as f64 + 0.5) / curve.len() as f64, (*bytes)? as f64 / top_bytes);
        Some(((across * f64::from(right)) as i32, ((1.0 - up) * f64::from(bottom)).round() as i32))
    };
    let (points, ink): (Vec<_>, _) =
        (curve.iter().enumerate().map(point).collect(), Ink::of(Theme::default()));
    let lines = points.split(Option::is_none).filter(|line| !line.is_empty());
    let paths = lines.map(|line| Figure::Path(line.iter().flatten().copied().collect(), ink.muted));
    paint::stretched_svg(STRETCHED_AREA, &paths.collect::<Vec<_>>())
}
