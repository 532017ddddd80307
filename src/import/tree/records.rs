//! The dicts that come by the million: trace entries and frames.

use super::{Node, Tree, Value, Word, entries};
use crate::import::{ImportError, profiler};
use crate::model::{Action, Category, Details, DetailsId, Event, EventId, Frame, FrameId, StackId, StringId};

/// Stands for a size or address that is no valid number. Whether that matters shows only once the
/// dict turns out to be part of a trace.
const INVALID: u64 = u64::MAX;
const LINES_PER_RECORD: u64 = 8;

/// An event whose fields are still coming.
pub struct EventDraft {
    event: Event,
    details: Details,
}

impl EventDraft {
    #[inline]
    pub fn new(action: Action) -> Self {
        let event = Event { action, address: INVALID, size_bytes: INVALID, ..Event::default() };
        Self { event, details: Details::default() }
    }
}

impl Tree {
    /// Folds the first items of a dict into an event or a frame, if that is what they are.
    #[inline]
    pub(super) fn record(&mut self, items: &[Value]) -> Result<Option<Node>, ImportError> {
        let bit = |word: Word| 1u64 << word as u32;
        let keys = entries(items).filter_map(|(key, _)| key.word()).fold(0, |keys, key| keys | bit(key));
        let frame_keys = bit(Word::Name) | bit(Word::Filename) | bit(Word::Line);
        if keys & (bit(Word::Segments) | bit(Word::DeviceTraces) | bit(Word::TotalSize) | bit(Word::State))
            != 0
        {
            Ok(None)
        } else if keys & bit(Word::Action) != 0 {
            let draft = self.with_fields(EventDraft::new(Action::Unknown), items)?;
            Ok(Some(self.add_event(draft)))
        } else if (keys & frame_keys).count_ones() >= 2 {
            self.budget.count_frame();
            Ok(Some(Node::Frame(self.frame(Frame::default(), items)?)))
        } else {
            Ok(None)
        }
    }

    /// As [`Self::record`], for a dict that was filled key by key.
    pub(super) fn late_record(&mut self, item: Value) -> Result<Node, ImportError> {
        match (self.dict(item)?, item) {
            (Some(dict), _) => Ok(self.record(&dict.0)?.unwrap_or(Node::Opaque)),
            (None, Value::Node(node)) => Ok(node),
            (None, _) => Ok(Node::Opaque),
        }
    }

    pub(super) fn reopen_event(&mut self, row: u32, items: &[Value]) -> Result<(), ImportError> {
        let before = self.rows.get(EventId(row));
        let draft =
            self.with_fields(EventDraft { event: before, details: self.details[before.details] }, items)?;
        let event = self.finished(draft);
        let (rows, row) = (&mut self.rows, row as usize);
        rows.action[row] = event.action;
        rows.address[row] = event.address;
        rows.size_bytes[row] = event.size_bytes;
        rows.stack[row] = event.stack;
        rows.time_us[row] = event.time_us;
        rows.details[row] = event.details;
        Ok(())
    }

    #[inline(always)]
    pub fn add_event(&mut self, draft: EventDraft) -> Node {
        let event = self.finished(draft);
        self.rows.push(event);
        self.budget.records += 1;
        Node::Event(self.rows.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn set_field(
        &mut self,
        draft: &mut EventDraft,
        key: Option<Word>,
        value: Value,
    ) -> Result<(), ImportError> {
        let EventDraft { event, details } = draft;
        match key {
            Some(Word::Action) => event.action = value.word().map_or(Action::Unknown, Word::action),
            Some(Word::Addr) => event.address = value.pointer().unwrap_or(INVALID),
            Some(Word::Size) => event.size_bytes = value.unsigned().unwrap_or(INVALID),
            Some(Word::TimeUs) => event.time_us = value.signed().unwrap_or(0),
            Some(Word::Frames) => event.stack = self.stack(value)?,
            Some(Word::Stream) => details.stream = value.pointer().unwrap_or(0),
            Some(Word::PoolId) => details.pool = self.pool(value),
            Some(Word::UserMetadata) => details.user_metadata = value.text().unwrap_or_default(),
            Some(Word::CompileContext) if value.word() != Some(Word::NotApplicable) => {
                details.compile_context = value.text().unwrap_or_default();
            }
            Some(Word::ForwardFrames) => details.forward_frames = self.joined(value)?,
            Some(Word::DeviceFree) => details.device_free_bytes = value.unsigned(),
            Some(Word::Category) => details.category = self.category(value),
            _ => {}
        }
        Ok(())
    }

    fn with_fields(&mut self, mut draft: EventDraft, items: &[Value]) -> Result<EventDraft, ImportError> {
        for (key, value) in entries(items) {
            self.set_field(&mut draft, key.word(), value)?;
        }
        Ok(draft)
    }

    #[inline(always)]
    fn finished(&mut self, EventDraft { event, details }: EventDraft) -> Event {
        if details != self.last_details.0 {
            self.last_details = (details, self.details.intern(details));
        }
        Event { details: self.last_details.1, ..event }
    }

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
                    fx_lines.extend(value.text().map(|text| (key as u32, text)));
                }
                _ => {}
            }
        }
        // `profile_plot` packs a Python frame's place into its name.
        if Word::of(frame.file) == Some(Word::NoFile) {
            let label = self.stacks.strings[frame.name].clone();
            self.budget.copy_text(&label)?;
            frame = profiler::python_frame(&label, self).unwrap_or(frame);
        }
        if !fx_lines.is_empty() {
            fx_lines.sort_unstable();
            let lines = fx_lines.into_iter().map(|(_, text)| text);
            frame.fx_source = self.join(std::iter::once(frame.fx_source).chain(lines))?;
        }
        self.intern_frame(frame)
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
            if let Value::Node(Node::Frame(id)) = item {
                frames.push(id);
            } else if let Some(dict) = self.dict(item)? {
                frames.push(self.frame(Frame::default(), &dict.0)?);
            }
        }
        Ok(self.intern_stack(&frames))
    }

    /// A list of strings as one text.
    #[cold]
    fn joined(&mut self, list: Value) -> Result<StringId, ImportError> {
        let lines = self.list(list)?.unwrap_or_else(|| vec![list]);
        // Each line stands for a frame, and a traceback has many more of them than an event pays for.
        self.budget.records += lines.len() as u64 / LINES_PER_RECORD;
        self.join(lines.into_iter().filter_map(Value::text))
    }

    fn join(&mut self, lines: impl Iterator<Item = StringId>) -> Result<StringId, ImportError> {
        let mut text = String::new();
        for line in lines.filter(|&line| line != StringId::default()) {
            let line = self.stacks.strings[line].trim_end();
            self.budget.copy_text(line)?;
            text.extend([line, "\n"]);
        }
        Ok(self.intern(text.trim_end()))
    }

    /// For a real snapshot to which another tool has added its guesses.
    pub fn forget_categories(&mut self) {
        if std::mem::take(&mut self.has_categories) {
            let stated = std::mem::take(&mut self.details);
            for id in &mut self.rows.details {
                *id = self.details.intern(Details { category: None, ..stated[*id] });
            }
        }
    }

    /// A block's category counts where those of the trace do.
    pub fn block_details(&mut self, category: Value) -> DetailsId {
        let category = if self.has_categories { self.category(category) } else { None };
        self.details.intern(Details { category, ..Details::default() })
    }

    #[cold]
    fn category(&mut self, name: Value) -> Option<Category> {
        let category = profiler::category_named(self.text(name)?)?;
        self.has_categories = true;
        Some(category)
    }
}
