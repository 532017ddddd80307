//! JSON as a stream: a snapshot, a Chrome trace, or one of the profiler's memory timelines.

mod chrome;
mod fields;
mod guard;
mod numbers;
mod timeline;
mod value;

use std::io::{BufRead, BufReader, Read};

use guard::Guard;
use numbers::FiniteNumbers;
use serde::de::{DeserializeSeed, IgnoredAny};
use serde_json::Deserializer;
use serde_json::de::IoRead;
use serde_json::error::Category;

use super::error::excerpt;
use super::input::Input;
use super::profiler::ChromeTrace;
use super::sniff::{BYTE_ORDER_MARK, HEAD_BYTES};
use super::tree::{Tree, Word};
use super::unpack::Value;
use super::{ImportError, Limits, layout, profiler};

/// A stream cannot be read twice, so its first bytes must tell how to read it.
enum Form {
    /// A snapshot, a list of segments, or an object with `traceEvents`.
    Tree,
    /// A Chrome trace that is only its list of events.
    TraceEvents,
    /// `[[time, action, bytes, category], ...]`
    Changes,
    /// `[[time, ...], [[level, ...], ...]]`
    Levels,
}

/// Leaves `input` right after the value, or where it proved to be no JSON.
pub fn read(input: &mut Input, limits: &Limits) -> Result<Value, ImportError> {
    if input.head(BYTE_ORDER_MARK.len())? == BYTE_ORDER_MARK {
        input.consume(BYTE_ORDER_MARK.len());
    }
    let (start, form) = (input.position(), form(input.head(HEAD_BYTES)?));
    let guard = Guard::new();
    let mut parser = Deserializer::from_reader(BufReader::new(FiniteNumbers::new(guard.watch(&mut *input))));
    let value = parse(&mut parser, form, &guard, limits);
    let end = start + parser.into_iter::<IgnoredAny>().byte_offset() as u64;
    input.unread((input.position() - end) as usize);
    value
}

fn parse(
    parser: &mut Deserializer<IoRead<impl Read>>,
    form: Form,
    guard: &Guard,
    limits: &Limits,
) -> Result<Value, ImportError> {
    let mut tree = Tree::new(limits);
    let explain = |error, tree: &Tree| explain(error, guard, tree.budget.records > 0);
    Ok(match form {
        Form::Tree => {
            let mut builder = value::Builder::new(&mut tree, guard);
            let root = builder.root().deserialize(&mut *parser);
            let trace = builder.trace;
            let root = root.map_err(|error| explain(error, &tree))?;
            match trace {
                None => layout::snapshot(tree, root),
                Some(trace) => {
                    let base_ns =
                        tree.dict(root)?.and_then(|top| top.get(Word::BaseTimeNanoseconds).signed());
                    trace.into_snapshot(tree, base_ns.unwrap_or(0))
                }
            }
        }
        Form::TraceEvents => {
            let mut trace = ChromeTrace::default();
            let result = chrome::events(&mut trace, &mut tree, guard).deserialize(&mut *parser);
            result.map_err(|error| explain(error, &tree))?;
            trace.into_snapshot(tree, 0)
        }
        Form::Changes => {
            let changes = timeline::changes(&mut *parser, &mut tree.budget, guard);
            profiler::from_changes(&changes.map_err(|error| explain(error, &tree))?)
        }
        Form::Levels => {
            let levels = timeline::levels(&mut *parser, &mut tree.budget, guard);
            let (times_us, rows) = levels.map_err(|error| explain(error, &tree))?;
            profiler::from_levels(&times_us, &rows, &tree.budget)
        }
    })
}

fn form(head: &[u8]) -> Form {
    let head: Vec<u8> = head.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    if head.starts_with(b"[{") && memchr::memmem::find(&head, b"\"ph\":").is_some() {
        return Form::TraceEvents;
    }
    if !head.starts_with(b"[[") || head.starts_with(b"[[[") {
        return Form::Tree;
    }
    // The first inner list is a row of changes, or all the times, which a list of lists follows.
    match memchr::memchr(b']', &head).map(|end| &head[end..]) {
        None | Some([_, b',', b'[', b'[' | b']', ..]) => Form::Levels,
        Some(_) => Form::Changes,
    }
}

/// `is_recognised` says whether anything before the error looked like PyTorch's data.
fn explain(error: serde_json::Error, guard: &Guard, is_recognised: bool) -> ImportError {
    let cause = excerpt(&error.to_string());
    guard.refusal().unwrap_or_else(|| match error.classify() {
        Category::Io => std::io::Error::from(error).into(),
        Category::Eof => ImportError::Truncated,
        Category::Syntax if is_recognised => ImportError::Damaged(format!("it is not valid JSON ({cause})")),
        Category::Data if is_recognised => ImportError::Malformed(cause),
        Category::Syntax => ImportError::Foreign(format!("text that is not valid JSON ({cause})")),
        Category::Data => ImportError::Foreign(format!("JSON of another kind ({cause})")),
    })
}
