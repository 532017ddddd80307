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
        let wanted = wanted.replace(" × ", "x").replace('×', "x");
        // `float16` means no `bfloat16`, and `model.py:39` no `base_model.py:39`, where the file has both.
        let is_exact_name =
            wanted.starts_with(char::is_alphabetic) && wanted.ends_with(|last: char| last.is_ascii_digit());
        let whole = is_exact_name.then(|| Self::words(device, |text| has(text, &wanted, true)));
        whole.filter(Self::finds_any).unwrap_or_else(|| Self::words(device, |text| has(text, &wanted, false)))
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
        Self::Words {
            stacks: table.stacks.ids().map(in_stack).collect(),
            details: details.collect(),
            modules: device.training.module_tree().within(|module| has(&module.path)),
            frames,
        }
    }

    fn finds_any(&self) -> bool {
        matches!(self, Self::Words { stacks, details, modules, .. }
            if [stacks, details, modules].iter().any(|found| found.contains(&true)))
    }

    pub fn finds(&self, device: DeviceView, id: AllocationId) -> bool {
        let allocation = &device.timeline[id];
        match self {
            Self::Address(address) => address
                .checked_sub(allocation.address)
                .is_some_and(|offset| offset < allocation.size_bytes.max(1)),
            Self::Words { stacks, details, modules, .. } => {
                stacks[allocation.stack.index()]
                    || modules[device.training.module_tree().owner(id).index()]
                    || device.trace().details_of(id).any(|id| details[id.index()])
            }
        }
    }

    pub fn finds_frame(&self, frame: FrameId) -> bool {
        matches!(self, Self::Words { frames, .. } if frames[frame.index()])
    }
}

/// A number is found only as a whole: `layers.1` is not in `layers.10`.
fn has(text: &str, wanted: &str, begins_a_word: bool) -> bool {
    let (text, is_digit) = (text.to_lowercase(), |letter: char| letter.is_ascii_digit());
    let starts =
        text.char_indices().map(|(start, _)| start).filter(|&start| text[start..].starts_with(wanted));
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
    use super::has;

    #[test]
    fn a_number_is_found_only_as_a_whole() {
        assert!(has("/src/Model.py:39 forward", "model.py:39", true));
        assert!(!has("model.py:399 forward", "model.py:39", false));
        assert!(!has("layers.10.mlp", "layers.1", false));
        assert!(has("8x256x50257", "256x50257", false) && !has("8x1256", "256", false));
        assert!(has("bfloat16", "float16", false) && !has("bfloat16", "float16", true));
    }
}
