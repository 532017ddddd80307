//! Paints a drawing with plotters.

use std::io;

use plotters::prelude::{BitMapBackend, Color, DrawingBackend, FontStyle, IntoFont, RGBColor, SVGBackend};
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::drawing::{Anchor, Drawing, Figure, Point, Rect, Type};
use super::font::Face;
use crate::explore::palette::Colour;

/// A PNG's pixels to one of the drawing's, which keeps it sharp on dense screens.
const DENSITY: i32 = 2;
const PNG_STROKE_PIXELS: i32 = 3;
const SVG_FONTS: &str = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif";
/// plotters divides font sizes by this.
const PLOTTERS_HEIGHT_PER_EM: f64 = 1.24;
/// From the middle of a line of text down to its baseline, in ems.
const BASELINE_DROP: f32 = 0.33;

pub fn svg(drawing: &Drawing) -> io::Result<String> {
    vectors((drawing.width, drawing.height), &drawing.figures)
}

/// An SVG without a background that fills whatever box a page puts it in.
pub fn stretched_svg(Rect { right, bottom, .. }: Rect, figures: &[Figure]) -> String {
    // Writing to a string cannot fail. plotters opens with a tag that fixes the size, which ours replaces.
    let text = vectors((right, bottom), figures).unwrap_or_default();
    let (_, content) = text.split_once('>').unwrap_or_default();
    format!(r#"<svg viewBox="0 0 {right} {bottom}" preserveAspectRatio="none" aria-hidden="true">{content}"#)
}

fn vectors((width, height): Point, figures: &[Figure]) -> io::Result<String> {
    let mut text = String::new();
    let mut backend = SVGBackend::with_string(&mut text, (width as u32, height as u32));
    figures.iter().try_for_each(|figure| vector(&mut backend, figure))?;
    backend.present().map_err(io::Error::other)?;
    drop(backend);
    Ok(text)
}

fn vector(backend: &mut SVGBackend, figure: &Figure) -> io::Result<()> {
    let outcome = match figure {
        Figure::Rect(rect, colour) => {
            backend.draw_rect((rect.left, rect.top), (rect.right, rect.bottom), &rgb(*colour), true)
        }
        Figure::Ribbon(rects, colour) => backend.fill_polygon(outline(rects), &rgb(*colour)),
        Figure::Path(points, colour) => backend.draw_path(points.iter().copied(), &rgb(*colour)),
        Figure::Polygon(points, colour) => backend.fill_polygon(points.iter().copied(), &rgb(*colour)),
        Figure::Text(text, at, anchor, style) => {
            let weight = if style.is_bold { FontStyle::Bold } else { FontStyle::Normal };
            let font = (SVG_FONTS, f64::from(style.size) * PLOTTERS_HEIGHT_PER_EM, weight).into_font();
            let side = match anchor {
                Anchor::Start => HPos::Left,
                Anchor::Middle => HPos::Center,
                Anchor::End => HPos::Right,
            };
            backend.draw_text(text, &font.color(&rgb(style.colour)).pos(Pos::new(side, VPos::Center)), *at)
        }
    };
    outcome.map_err(io::Error::other)
}

fn outline(rects: &[Rect]) -> Vec<Point> {
    let roof = rects.chunk_by(|one, next| one.top == next.top).flat_map(|level| {
        let (first, last) = (level[0], level[level.len() - 1]);
        [(first.left, first.top), (last.right, last.top)]
    });
    let floor = rects.chunk_by(|one, next| one.bottom == next.bottom).rev().flat_map(|level| {
        let (first, last) = (level[0], level[level.len() - 1]);
        [(last.right, last.bottom), (first.left, first.bottom)]
    });
    roof.chain(floor).collect()
}

pub fn png(drawing: &Drawing) -> io::Result<Vec<u8>> {
    const CHANNELS: usize = 3;
    let (width, height) = ((drawing.width * DENSITY) as u32, (drawing.height * DENSITY) as u32);
    let mut pixels = vec![0; (width * height) as usize * CHANNELS];
    let mut raster = Raster(BitMapBackend::with_buffer(&mut pixels, (width, height)));
    drawing.figures.iter().try_for_each(|figure| raster.figure(figure))?;
    drop(raster);

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_filter(png::Filter::Up);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(file)
}

struct Raster<'a>(BitMapBackend<'a>);

impl Raster<'_> {
    fn figure(&mut self, figure: &Figure) -> io::Result<()> {
        match figure {
            Figure::Rect(rect, colour) => self.rect(*rect, *colour),
            Figure::Ribbon(rects, colour) => rects.iter().try_for_each(|&rect| self.rect(rect, *colour)),
            Figure::Path(points, colour) => {
                points.windows(2).try_for_each(|ends| self.stroke(dense(ends[0]), dense(ends[1]), *colour))
            }
            Figure::Polygon(points, colour) => self
                .0
                .fill_polygon(points.iter().copied().map(dense), &rgb(*colour))
                .map_err(io::Error::other),
            Figure::Text(text, at, anchor, style) => self.text(text, dense(*at), *anchor, *style),
        }
    }

    fn rect(&mut self, rect: Rect, colour: Colour) -> io::Result<()> {
        self.fill(dense((rect.left, rect.top)), dense((rect.right, rect.bottom)), colour)
    }

    fn stroke(&mut self, from: Point, to: Point, colour: Colour) -> io::Result<()> {
        let (before, after) = (PNG_STROKE_PIXELS / 2, PNG_STROKE_PIXELS - PNG_STROKE_PIXELS / 2);
        let corner = (from.0.min(to.0) - before, from.1.min(to.1) - before);
        self.fill(corner, (from.0.max(to.0) + after, from.1.max(to.1) + after), colour)
    }

    fn fill(&mut self, from: Point, to: Point, colour: Colour) -> io::Result<()> {
        self.0.draw_rect(from, to, &rgb(colour), true).map_err(io::Error::other)
    }

    fn text(&mut self, text: &str, (x, y): Point, anchor: Anchor, style: Type) -> io::Result<()> {
        let face = Face::new(style.size * DENSITY, style.is_bold);
        let left = match anchor {
            Anchor::Start => x,
            Anchor::Middle => x - face.width_of(text) / 2,
            Anchor::End => x - face.width_of(text),
        };
        let baseline = y + ((style.size * DENSITY) as f32 * BASELINE_DROP) as i32;
        face.coverage(text).into_iter().try_for_each(|(x, y, share)| {
            let colour = rgb(style.colour).mix(f64::from(share.min(1.0))).to_backend_color();
            self.0.draw_pixel((left + x, baseline + y), colour).map_err(io::Error::other)
        })
    }
}

fn dense((x, y): Point) -> Point {
    (x * DENSITY, y * DENSITY)
}

fn rgb(Colour(red, green, blue): Colour) -> RGBColor {
    RGBColor(red, green, blue)
}
