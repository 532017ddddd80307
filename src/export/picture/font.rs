//! Measures and rasterises text in the built-in font, so that no system font is needed.
//!
//! plotters' own rasteriser drops each glyph's side bearing, which spaces letters unevenly.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, PxScale, ScaleFont, point};

static FACES: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [dejavu::sans::regular(), dejavu::sans::bold()]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("the built-in font is valid"))
});

pub struct Face {
    font: &'static FontRef<'static>,
    scale: PxScale,
}

impl Face {
    /// `size` is that of an em, as in CSS.
    pub fn new(size: i32, is_bold: bool) -> Self {
        let font = &FACES[usize::from(is_bold)];
        let height_per_em = font.height_unscaled() / font.units_per_em().unwrap_or(1.0);
        Self { font, scale: PxScale::from(size as f32 * height_per_em) }
    }

    /// Each glyph on the baseline, with where it ends.
    fn glyphs(&self, text: &str) -> impl Iterator<Item = (Glyph, f32)> {
        let font = self.font.as_scaled(self.scale);
        let (mut x, mut previous) = (0.0, None);
        text.chars().map(move |letter| {
            let id = font.glyph_id(letter);
            let start = x + previous.replace(id).map_or(0.0, |previous| font.kern(previous, id));
            x = start + font.h_advance(id);
            (id.with_scale_and_position(self.scale, point(start, 0.0)), x)
        })
    }

    /// How many letters fit into a width.
    pub fn letters_within(&self, text: &str, width: i32) -> usize {
        self.glyphs(text).take_while(|&(_, end)| end <= width as f32).count()
    }

    pub fn width_of(&self, text: &str) -> i32 {
        self.glyphs(text).last().map_or(0, |(_, end)| end.ceil() as i32)
    }

    /// The pixels that the text covers and by how much, from the start of its baseline.
    pub fn coverage(&self, text: &str) -> Vec<(i32, i32, f32)> {
        let mut pixels = Vec::new();
        for outline in self.glyphs(text).filter_map(|(glyph, _)| self.font.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, share| {
                pixels.push((corner.x as i32 + x as i32, corner.y as i32 + y as i32, share))
            });
        }
        pixels
    }
}
