//! Frames and stacks, each of which is kept once.

use super::{Node, Tree, Value, Word, entries};
use crate::import::ImportError;
use crate::model::{Frame, FrameId, StackId, StringId};
use crate::stacks;

impl Tree {
    /// Each distinct frame is searched later, however many of them share one long name.
    fn intern_frame(&mut self, frame: Frame) -> Result<FrameId, ImportError> {
        let known = self.stacks.frames.len();
        let id = self.stacks.frames.intern(frame);
        if self.stacks.frames.len() > known {
            self.budget.copy_text(&self.stacks.strings[frame.name])?;
            self.budget.copy_text(&self.stacks.strings[frame.file])?;
        }
        Ok(id)
    }

    pub fn intern_stack(&mut self, frames: &[FrameId]) -> StackId {
        let known = self.stacks.stacks.len();
        let id = self.stacks.stacks.intern_borrowed(frames);
        if self.stacks.stacks.len() > known {
            self.budget.hold_frames(frames.len());
        }
        id
    }

    pub(super) fn extend_stack(&mut self, stack: StackId, items: &[Value]) -> Result<Node, ImportError> {
        let mut frames = std::mem::take(&mut self.scratch);
        frames.clear();
        frames.extend_from_slice(&self.stacks.stacks[stack]);
        self.budget.copy_frames(frames.len())?;
        self.budget.refund_steps(items.len());
        frames.extend(items.iter().filter_map(|item| item.frame()));
        let id = self.intern_stack(&frames);
        self.scratch = frames;
        Ok(Node::Stack(id))
    }

    /// The stack in a `frames` field. What is not a frame is left out.
    #[inline]
    pub fn stack(&mut self, frames: Value) -> Result<StackId, ImportError> {
        match frames {
            Value::Node(Node::Stack(id)) => Ok(id),
            Value::Node(Node::List(_)) => self.irregular_stack(frames),
            _ => Ok(StackId::EMPTY),
        }
    }

    /// A stack in which some frame has one key alone, or was filled key by key.
    #[cold]
    fn irregular_stack(&mut self, list: Value) -> Result<StackId, ImportError> {
        let mut frames = Vec::new();
        for item in self.list(list)?.unwrap_or_default() {
            if let Some(id) = item.frame() {
                frames.push(id);
            } else if let Some(dict) = self.dict(item)? {
                frames.push(self.frame(Frame::default(), &dict.0)?);
            }
        }
        Ok(self.intern_stack(&frames))
    }

    /// A frame with these keys and values set.
    pub(super) fn frame(&mut self, mut frame: Frame, items: &[Value]) -> Result<FrameId, ImportError> {
        let mut fx_lines = Vec::new();
        for (key, value) in entries(items) {
            match key.word() {
                Some(Word::Name) => frame.name = value.text().unwrap_or_default(),
                Some(Word::Filename) => frame.file = value.text().unwrap_or_default(),
                Some(Word::Line) => {
                    frame.line = value.unsigned().and_then(|n| n.try_into().ok()).unwrap_or(0)
                }
                Some(
                    key @ (Word::FxNodeOp | Word::FxNodeName | Word::FxNodeTarget | Word::FxOriginalTrace),
                ) => {
                    fx_lines.extend(value.text().map(|text| (key, text)));
                }
                _ => {}
            }
        }
        // `profile_plot` packs a Python frame's place into its name.
        if Word::of(frame.file) == Some(Word::NoFile) {
            let label = self.stacks.strings[frame.name].clone();
            self.budget.copy_text(&label)?;
            frame = self.labelled_frame(&label).unwrap_or(frame);
        }
        if !fx_lines.is_empty() {
            fx_lines.sort_unstable();
            let lines = fx_lines.into_iter().map(|(_, text)| text);
            frame.fx_source = self.join(std::iter::once(frame.fx_source).chain(lines))?;
        }
        self.intern_frame(frame)
    }

    /// The profiler labels a Python call `path/file.py(12): function`. Built-ins and module markers, which
    /// a snapshot's stack lacks too, give no frame.
    pub fn labelled_frame(&mut self, label: &str) -> Option<Frame> {
        let (place, function) = label.split_once("): ")?;
        let (file, line) = place.rsplit_once('(')?;
        let line = line.parse().ok()?;
        Some(Frame {
            name: self.intern(function),
            file: self.intern(&stacks::restored_path(file)),
            line,
            ..Frame::default()
        })
    }

    /// The lines of a traceback as one text.
    pub(super) fn join(&mut self, lines: impl Iterator<Item = StringId>) -> Result<StringId, ImportError> {
        let mut text = String::new();
        for line in lines.filter(|&line| line != StringId::default()) {
            let line = self.stacks.strings[line].trim_end();
            self.budget.copy_text(line)?;
            text.extend([line, "\n"]);
        }
        Ok(self.intern(text.trim_end()))
    }
}
