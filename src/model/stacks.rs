//! Call stacks. A million events share a few thousand stacks, so work on a stack is done once per id.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FrameId, Interner, StackId, StringId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub name: StringId,
    pub file: StringId,
    /// 0 where it is unknown.
    pub line: u32,
    /// The FX node and the model source behind a frame of generated code, as one text.
    pub fx_source: StringId,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StackTable {
    pub strings: Interner<StringId, Box<str>>,
    pub frames: Interner<FrameId, Frame>,
    /// Innermost frame first. The order holds within Python and within C++, but not between them.
    pub stacks: Interner<StackId, Box<[FrameId]>>,
}

impl StackTable {
    pub fn text(&self, id: FrameId) -> FrameText<'_> {
        let frame = self.frames[id];
        FrameText { name: &self.strings[frame.name], file: &self.strings[frame.file], line: frame.line }
    }
}

/// A frame with its strings looked up. It displays as `model.py:39`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameText<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl<'a> FrameText<'a> {
    /// No field gives the language. Besides `.py` files, Python runs `<stdin>`, `<frozen runpy>`
    /// and the like, and scripts without an extension, whose functions are plain identifiers.
    pub fn is_python(self) -> bool {
        let file = self.file_name();
        let is_script = self.file.contains('/')
            && !self.file.contains("/include/")
            && !file.contains('.')
            && self.name.chars().all(|c| c.is_alphanumeric() || "_<>".contains(c));
        [".py", ".pyx", ".ipynb"].iter().any(|ending| file.ends_with(ending))
            || self.file.starts_with('<')
            || (is_script && !file.starts_with("python"))
    }

    /// The last part of the path, on any platform.
    pub fn file_name(self) -> &'a str {
        self.file.rsplit(['/', '\\']).next().unwrap_or(self.file)
    }
}

impl fmt::Display for FrameText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.file_name())?;
        if self.line == 0 { Ok(()) } else { write!(f, ":{}", self.line) }
    }
}
