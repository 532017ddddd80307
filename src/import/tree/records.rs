//! Tells the dicts that come by the million from the rest, and turns trace entries into rows.

use strum::EnumCount;

use super::{Node, Tree, Value, Word, entries};
use crate::import::{ImportError, categories};
use crate::model::{Action, Category, Details, DetailsId, Event, EventId, Frame, StringId};

/// Stands for a size or address that is no valid number. Whether that matters shows only once the
/// dict turns out to be part of a trace.
pub const INVALID: u64 = u64::MAX;
/// A traceback has many more lines than an event pays for, so they count as records at this rate.
const LINES_PER_RECORD: u64 = 8;

/// An event whose fields are still coming.
pub struct EventDraft {
    pub event: Event,
    details: Details,
}

impl Default for EventDraft {
    #[inline]
    fn default() -> Self {
        let event = Event { address: INVALID, size_bytes: INVALID, ..Event::default() };
        Self { event, details: Details::default() }
    }
}

/// The words among a dict's keys, one bit each.
struct Keys(u64);

const _: () = assert!(Word::COUNT <= u64::BITS as usize);

impl Keys {
    #[inline]
    fn of(words: impl IntoIterator<Item = Word>) -> Self {
        Self(words.into_iter().fold(0, |bits, word| bits | 1 << word as u32))
    }

    #[inline]
    fn count_among<const N: usize>(&self, words: [Word; N]) -> u32 {
        (self.0 & Self::of(words).0).count_ones()
    }
}

impl Tree {
    /// Folds the first items of a dict into an event or a frame, if that is what they are.
    #[inline]
    pub(super) fn record(&mut self, items: &[Value]) -> Result<Option<Node>, ImportError> {
        let keys = Keys::of(entries(items).filter_map(|(key, _)| key.word()));
        if keys.count_among([Word::Segments, Word::DeviceTraces, Word::TotalSize, Word::State]) > 0 {
            Ok(None)
        } else if keys.count_among([Word::Action]) > 0 {
            let draft = self.with_fields(EventDraft::default(), items)?;
            let event = self.finished(draft);
            Ok(Some(self.add_event(event)))
        } else if keys.count_among([Word::Name, Word::Filename, Word::Line]) >= 2 {
            self.budget.count_frame();
            Ok(Some(Node::Frame(self.frame(Frame::default(), items)?)))
        } else {
            Ok(None)
        }
    }

    /// As [`Self::record`], for a dict that was filled key by key. Anything else stays as it is.
    pub(super) fn late_record(&mut self, item: Value) -> Result<Value, ImportError> {
        let Some(dict) = self.dict(item)? else { return Ok(item) };
        Ok(self.record(&dict.0)?.map_or(item, Value::Node))
    }

    pub(super) fn reopen_event(&mut self, row: u32, items: &[Value]) -> Result<(), ImportError> {
        let event = self.rows.get(EventId(row));
        let draft = self.with_fields(EventDraft { event, details: self.details[event.details] }, items)?;
        let event = self.finished(draft);
        self.rows.set(EventId(row), event);
        Ok(())
    }

    #[inline(always)]
    pub fn next_event(&self) -> Node {
        Node::Event(self.rows.len() as u32)
    }

    #[inline(always)]
    pub fn add_event(&mut self, event: Event) -> Node {
        let node = self.next_event();
        self.rows.push(event);
        self.budget.records += 1;
        node
    }

    #[inline]
    pub fn set_field(
        &mut self,
        draft: &mut EventDraft,
        key: Option<Word>,
        value: Value,
    ) -> Result<(), ImportError> {
        let EventDraft { event, details } = draft;
        match key {
            Some(Word::Action) => match value.action() {
                Some(action) => event.action = action,
                None => {
                    (event.action, details.unknown_action) =
                        (Action::Unknown, value.text().unwrap_or_default())
                }
            },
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

    #[inline]
    pub fn finished(&mut self, EventDraft { event, details }: EventDraft) -> Event {
        if details != self.last_details.0 {
            self.last_details = (details, self.details.intern(details));
        }
        Event { details: self.last_details.1, ..event }
    }

    /// A list of strings as one text.
    #[cold]
    fn joined(&mut self, list: Value) -> Result<StringId, ImportError> {
        let lines = self.list(list)?.unwrap_or_else(|| vec![list]);
        self.budget.records += lines.len() as u64 / LINES_PER_RECORD;
        self.join(lines.into_iter().filter_map(Value::text))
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
        let category = categories::named(self.text(name)?)?;
        self.has_categories = true;
        Some(category)
    }
}
