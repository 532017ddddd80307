//! Which allocations the text of a search finds.

use super::groups::{GroupBy, Grouping};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, FrameId, Id};

pub enum Search {
    Address(u64),
    /// For each frame, stack, set of details and module, whether it has the text.
    Words {
        frames: Vec<bool>,
        stacks: Vec<bool>,
        details: Vec<bool>,
        modules: Vec<bool>,
        /// For each group by annotation. None if no annotation has the text.
        annotations: Option<Vec<bool>>,
    },
}

impl Search {
    pub fn new(text: &str, device: DeviceView) -> Self {
        let wanted = text.trim().to_lowercase();
        if let Some(address) =
            wanted.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok())
        {
            return Self::Address(address);
        }
        let wanted = as_noted(&wanted);
        let (spellings, wanted) = (spellings(&wanted), &wanted);
        let has = |text: &str, is_word| {
            let text = text.to_lowercase();
            spellings.iter().any(|spelling| has(&text, spelling, is_word))
        };
        // `float16` means no `bfloat16`, and `model.py:39` no `base_model.py:39`, where the file has both.
        let is_exact_name =
            wanted.starts_with(char::is_alphabetic) && wanted.ends_with(|last: char| last.is_ascii_digit());
        let whole = is_exact_name.then(|| Self::words(device, |text| has(text, true)));
        whole.filter(Self::finds_any).unwrap_or_else(|| Self::words(device, |text| has(text, false)))
    }

    fn words(device: DeviceView, has: impl Fn(&str) -> bool) -> Self {
        let (analysis, table) = (device.analysis, &device.analysis.snapshot.stacks);
        let in_frame = |frame| {
            let text = table.text(frame);
            has(&format!("{}:{} {}", text.file, text.line, text.name)) || has(&analysis.location(frame))
        };
        let frames: Vec<_> = table.frames.ids().map(in_frame).collect();
        let layers = Grouping::of(device, GroupBy::Layer).groups.iter();
        let layers: Vec<_> = layers.filter(|group| group.is_known() && has(&group.name)).collect();
        let in_stack = |stack| {
            analysis.layer(stack).is_some_and(|layer| layers.iter().any(|group| group.key == layer.key()))
                || table.stacks[stack].iter().any(|frame| frames[frame.index()])
        };
        let details = analysis.snapshot.details.values().map(|details| {
            let texts = [details.user_metadata, details.compile_context, details.forward_frames];
            let mut texts = texts.into_iter().chain(analysis.snapshot.notes[details.note].texts());
            texts.any(|text| has(&table.strings[text]))
        });
        let is_annotated = device.device.annotations.iter().any(|range| has(&table.strings[range.name]));
        let annotations = is_annotated.then(|| &Grouping::of(device, GroupBy::Annotation).groups);
        Self::Words {
            annotations: annotations
                .map(|groups| groups.iter().map(|group| group.is_told() && has(&group.name)).collect()),
            stacks: table.stacks.ids().map(in_stack).collect(),
            details: details.collect(),
            modules: device.training.module_tree().within(|module| has(&module.path)),
            frames,
        }
    }

    fn finds_any(&self) -> bool {
        matches!(self, Self::Words { stacks, details, modules, annotations, .. }
            if annotations.is_some() || [stacks, details, modules].iter().any(|found| found.contains(&true)))
    }

    pub fn finds(&self, device: DeviceView, id: AllocationId) -> bool {
        let allocation = &device.timeline[id];
        match self {
            Self::Address(address) => address
                .checked_sub(allocation.address)
                .is_some_and(|offset| offset < allocation.size_bytes.max(1)),
            Self::Words { stacks, details, modules, annotations, .. } => {
                let annotation = || Grouping::of(device, GroupBy::Annotation).index_of(device, id);
                stacks[allocation.stack.index()]
                    || modules[device.training.module_tree().owner(id).index()]
                    || annotations.as_ref().is_some_and(|found| found[annotation()])
                    || device.trace().details_of(id).any(|id| details[id.index()])
            }
        }
    }

    pub fn finds_frame(&self, frame: FrameId) -> bool {
        matches!(self, Self::Words { frames, .. } if frames[frame.index()])
    }
}

/// Shapes and types as people paste them, such as `[8, 512]` and `bf16`, in the form that notes have.
fn as_noted(text: &str) -> String {
    let sizes = text.trim_start_matches("torch.size").trim_matches(['(', '[', ']', ')']).split([',', '×']);
    let sizes: Vec<_> = sizes.map(str::trim).filter(|size| !size.is_empty()).collect();
    match text.trim_start_matches("torch.") {
        "bf16" => "bfloat16".into(),
        "fp16" => "float16".into(),
        "fp32" => "float32".into(),
        dtype @ ("bfloat16" | "float16" | "float32") => dtype.into(),
        _ if !sizes.is_empty() && sizes.iter().all(|size| size.parse::<u64>().is_ok()) => sizes.join("x"),
        _ => text.into(),
    }
}

/// The text, and for the name of folded blocks such as `layers.0–4.mlp` that of each block.
fn spellings(text: &str) -> Vec<String> {
    let parts: Vec<_> = text.split('.').collect();
    let range = parts.iter().enumerate().skip(1).find_map(|(place, part)| {
        let (low, high) = part.split_once(['-', '–'])?;
        Some((place, low.parse::<u8>().ok()?..=high.parse().ok()?))
    });
    let blocks =
        range.into_iter().flat_map(|(place, numbers)| numbers.map(move |number| (place, number.to_string())));
    let blocks =
        blocks.map(|(place, number)| [&parts[..place], &[&number], &parts[place + 1..]].concat().join("."));
    [text.to_owned()].into_iter().chain(blocks).collect()
}

/// A number is found only as a whole: `layers.1` is not in `layers.10`.
fn has(text: &str, wanted: &str, begins_a_word: bool) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let starts = text.match_indices(wanted).map(|(start, _)| start);
    let mut sides = starts.map(|start| (&text[..start], &text[start + wanted.len()..]));
    sides.any(|(before, after)| {
        let cuts_a_number = (wanted.starts_with(is_digit) && before.ends_with(is_digit))
            || (wanted.ends_with(is_digit) && after.starts_with(is_digit));
        let is_inside_a_word = before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
        !(cuts_a_number || (begins_a_word && is_inside_a_word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_shapes_types_and_folded_names_are_understood() {
        for pasted in ["[8, 512]", "(8, 512,)", "torch.size([8, 512])", "8 × 512", "8x512"] {
            assert_eq!(as_noted(pasted), "8x512");
        }
        assert_eq!(["bf16", "torch.float32", "torch.nn"].map(as_noted), ["bfloat16", "float32", "torch.nn"]);
        assert_eq!(spellings("layers.9–10.mlp")[1..], ["layers.9.mlp", "layers.10.mlp"]);
    }

    #[test]
    fn a_number_is_found_only_as_a_whole() {
        assert!(has("/src/model.py:39 forward", "model.py:39", true));
        assert!(!has("model.py:399 forward", "model.py:39", false));
        assert!(!has("layers.10.mlp", "layers.1", false));
        assert!(has("8x256x50257", "256x50257", false) && !has("8x1256", "256", false));
        assert!(has("bfloat16", "float16", false) && !has("bfloat16", "float16", true));
    }
}
