//! The tool that tells all about one block, as the page's pane does.

use schemars::JsonSchema;
use serde::Deserialize;

use super::shelf::{Shelf, Subject};
use super::tool::Question;
use crate::analysis::DeviceView;
use crate::cli::failure::Failure;
use crate::explore::panels::{AllocationRow, BlockDetail, Detail, StackFrame};
use crate::explore::view::View;
use crate::memory::Work;
use crate::model::{Bytes, EventId};
use crate::text::{Document, Markup, clipped, counted};

const MOST_FRAMES: usize = 30;
/// Of a path, a function's name, a line of code or a note.
const MOST_PART_CHARS: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub struct Block {
    #[serde(flatten)]
    subject: Subject,
    /// A block id from the tool `alive`, for the same file and device.
    id: u32,
    /// List consecutive frames from this number on. By default C++ is left out beside Python, and a deep stack
    /// is cut to the user's own code and the innermost of the rest.
    from_frame: Option<usize>,
}

impl Question for Block {
    const NAME: &str = "block";
    const DESCRIPTION: &str = "One block of memory: its size, its category and the reason for it, its module and tensor \
        where the file has them, the events that allocated and freed it, and the stacks of both, with files and lines. \
        Get its id from `alive`.";

    fn answer(self, shelf: &Shelf) -> Result<String, Failure> {
        shelf.with_device(&self.subject, Work::View, |device| {
            match Detail::new(device, &View { block: Some(self.id), ..View::default() }) {
                // For an id that it does not know, the pane shows the largest block.
                Detail::Block(block) if block.row.id.0 == self.id => {
                    Ok(summary(device, *block, self.from_frame))
                }
                _ => Err(Failure::Usage(format!(
                    "{} has no block {}. Take an id from `alive`, for the same file and device.",
                    device.device.id, self.id
                ))),
            }
        })
    }
}

fn summary(device: DeviceView, block: BlockDetail, from_frame: Option<usize>) -> String {
    let AllocationRow { id, bytes, label, reason, is_inferred, alloc_event, free_event, .. } = block.row;
    let category = device.analysis.labels[label].key();
    let doubt = if is_inferred { "; inferred without a stack" } else { "" };
    let facts = [
        ("Category", Some(format!("{category} ({reason}{doubt})"))),
        ("Allocated", Some(at(alloc_event, block.allocated_in).unwrap_or("before the trace".into()))),
        ("Freed", Some(at(free_event, block.freed_in).unwrap_or("not within the trace".into()))),
        ("Model", block.model),
        ("Module", block.row.module),
        ("Tensor", block.row.tensor),
        ("Operator", block.op),
        ("Layer", block.layer.map(str::to_owned)),
        ("Address", block.row.address),
        ("Stream", Some(block.row.stream)),
        ("Private pool", block.pool),
        ("Metadata", block.metadata),
        ("Compiled in", block.compile_context),
    ];
    let mut document = Document::new(Markup::Text);
    document.heading(&format!("Block {} on {}: {} ({bytes} bytes)", id.0, device.device.id, Bytes(bytes)));
    document.list(facts.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", part(&value?)))));
    if block.stack.is_empty() {
        document.paragraph("The file has no stack for its allocation.");
    }
    write_stack(&mut document, "Allocated by", &block.stack, from_frame);
    if let Some(frames) = block.forward_frames {
        document.paragraph(&format!(
            "Its forward: {}",
            frames.lines().map(str::trim).collect::<Vec<_>>().join(" | ")
        ));
    }
    write_stack(&mut document, "Freed by", &block.free_stack, from_frame);
    document.finish()
}

fn at(event: Option<EventId>, when: Option<String>) -> Option<String> {
    Some(format!("at event {}{}", event?.0, when.map(|when| format!(" ({when})")).unwrap_or_default()))
}

fn write_stack(document: &mut Document, title: &str, stack: &[StackFrame], from_frame: Option<usize>) {
    if stack.is_empty() {
        return;
    }
    let mut shown: Vec<_> = stack.iter().enumerate().skip(from_frame.unwrap_or(0)).collect();
    if from_frame.is_none() {
        let has_python = stack.iter().any(|frame| frame.is_python);
        shown.retain(|(_, frame)| frame.is_telling || frame.is_python || !has_python);
        shown.sort_by_key(|(_, frame)| !frame.is_telling);
    }
    shown.truncate(MOST_FRAMES);
    shown.sort_by_key(|&(number, _)| number);
    let left_out = match stack.len() - shown.len() {
        0 => String::new(),
        count => {
            format!(" {} of {} left out: `from_frame` lists them.", counted(count, "frame"), stack.len())
        }
    };
    document.paragraph(&format!(
        "{title} (innermost first; * marks the user's code, or its stand-in).{left_out}"
    ));
    document.list(shown.into_iter().map(|(number, frame)| format!("#{number} {}", described(frame))));
}

/// Such as `* model.py:39 in forward (/home/ada/model.py): x = self.mlp(x)`.
fn described(frame: &StackFrame) -> String {
    let mark = if frame.is_telling { "* " } else { "" };
    let [location, function, file] = [&frame.location, &frame.function, &frame.file].map(|text| part(text));
    let source = frame.source.as_ref().map(|text| format!(": {}", part(text))).unwrap_or_default();
    if frame.is_python {
        format!("{mark}{location} in {function} ({file}){source}")
    } else {
        format!("{mark}{function} ({})", if location.is_empty() { "C++" } else { &location })
    }
}

fn part(text: &str) -> String {
    clipped(text, MOST_PART_CHARS)
}
