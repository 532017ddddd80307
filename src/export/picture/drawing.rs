//! A picture as a list of figures in whole pixels, from back to front.

use super::font::Face;
use super::ink::Ink;
use crate::explore::palette::Colour;
use crate::text::printable;

pub type Point = (i32, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub left: i32,
    pub top: i32,
    pub right: i32,
    pub bottom: i32,
}

impl Rect {
    pub fn overlaps(self, other: Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// How text is set.
#[derive(Clone, Copy, Debug)]
pub struct Type {
    pub size: i32,
    pub colour: Colour,
    pub is_bold: bool,
}

impl Type {
    pub fn new(size: i32, colour: Colour) -> Self {
        Self { size, colour, is_bold: false }
    }

    pub fn bold(self) -> Self {
        Self { is_bold: true, ..self }
    }

    /// In the PNG's font. Those that an SVG names are narrower.
    pub fn width_of(self, text: &str) -> i32 {
        Face::new(self.size, self.is_bold).width_of(text)
    }

    /// The text, with its end cut off if it is wider than `room`.
    pub fn fit(self, text: &str, room: i32) -> String {
        let letters = |room| Face::new(self.size, self.is_bold).letters_within(text, room);
        match text.chars().nth(letters(room)) {
            None => text.to_owned(),
            Some(_) => text.chars().take(letters(room - self.size)).chain(['…']).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Figure {
    Rect(Rect, Colour),
    /// Touching rectangles, from left to right.
    Ribbon(Vec<Rect>, Colour),
    /// Joined by strokes, which in a PNG must be horizontal or vertical.
    Path(Vec<Point>, Colour),
    Polygon(Vec<Point>, Colour),
    /// The point is at the middle of the text's height.
    Text(String, Point, Anchor, Type),
}

pub struct Drawing {
    pub width: i32,
    pub height: i32,
    pub ink: Ink,
    pub figures: Vec<Figure>,
}

impl Drawing {
    pub fn new(width: i32, height: i32, ink: Ink) -> Self {
        let background = Figure::Rect(Rect { left: 0, top: 0, right: width, bottom: height }, ink.surface);
        Self { width, height, ink, figures: vec![background] }
    }

    pub fn rect(&mut self, rect: Rect, colour: Colour) {
        if rect.left < rect.right && rect.top < rect.bottom {
            self.figures.push(Figure::Rect(rect, colour));
        }
    }

    pub fn horizontal(&mut self, [left, right]: [i32; 2], y: i32, colour: Colour) {
        self.rect(Rect { left, top: y, right, bottom: y + 1 }, colour);
    }

    pub fn vertical(&mut self, x: i32, [top, bottom]: [i32; 2], colour: Colour) {
        self.rect(Rect { left: x, top, right: x + 1, bottom }, colour);
    }

    pub fn dashed(&mut self, [left, right]: [i32; 2], y: i32, colour: Colour) {
        const DASH: i32 = 5;
        const PERIOD: usize = 8;
        for start in (left..right).step_by(PERIOD) {
            self.horizontal([start, right.min(start + DASH)], y, colour);
        }
    }

    pub fn text(&mut self, text: &str, at: Point, anchor: Anchor, style: Type) {
        // XML allows neither of these two, and they are no control characters.
        let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        self.figures.push(Figure::Text(text, at, anchor, style));
    }
}
