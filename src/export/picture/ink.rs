//! The colours around the data. They match the page's tokens in `static/css/base.css`.

use serde::Deserialize;

use crate::explore::palette::Colour;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Theme {
    #[default]
    Light,
    Dark,
}

#[derive(Clone, Copy, Debug)]
pub struct Ink {
    pub surface: Colour,
    pub lane: Colour,
    pub grid: Colour,
    pub border: Colour,
    pub text: Colour,
    pub muted: Colour,
    pub accent: Colour,
    pub danger: Colour,
}

impl Ink {
    pub fn of(theme: Theme) -> Self {
        let pick = |light, dark| Colour::hex(if theme == Theme::Light { light } else { dark });
        Self {
            surface: pick(0xffffff, 0x1b1e23),
            lane: pick(0xeceff3, 0x272b32),
            grid: pick(0xe0e3e9, 0x2c3038),
            border: pick(0xc4c9d3, 0x454b57),
            text: pick(0x1a1e26, 0xe6e8ec),
            muted: pick(0x586070, 0xa0a7b4),
            accent: pick(0x1d5bd0, 0x82b1ff),
            danger: pick(0xb72622, 0xff9089),
        }
    }

    /// A pale form of a colour, on which text stays readable.
    pub fn tint(self, colour: Colour) -> Colour {
        const SHARE: f64 = 0.28;
        mix(colour, self.surface, SHARE)
    }
}

/// `share` is the opacity of `over`.
pub fn mix(over: Colour, under: Colour, share: f64) -> Colour {
    let blend =
        |over: u8, under: u8| (share * f64::from(over) + (1.0 - share) * f64::from(under)).round() as u8;
    Colour(blend(over.0, under.0), blend(over.1, under.1), blend(over.2, under.2))
}
