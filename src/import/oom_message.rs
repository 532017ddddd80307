//! A log with PyTorch's message about an OOM is no snapshot, but its figures tell a little.

use std::io;
use std::sync::LazyLock;

use bytesize::ByteSize;
use regex::Regex;

use super::ImportError;
use super::input::Input;
use crate::model::{Bytes, MIB};

const OPENING: &[u8] = b"out of memory. Tried to allocate";
/// How far into a log it is looked for.
const REACH_BYTES: u64 = 64 * MIB;
/// Long enough for a list of the other processes on the GPU.
const MESSAGE_BYTES: usize = 2048;
/// The CUDA context and NCCL's buffers take less than this.
const USUAL_OUTSIDE_BYTES: u64 = 3072 * MIB;

/// Looks through the rest of a file that is no snapshot.
pub fn find(input: &mut Input) -> io::Result<Option<ImportError>> {
    if !input.skip_past(OPENING, REACH_BYTES)? {
        return Ok(None);
    }
    let message = String::from_utf8_lossy(input.head(MESSAGE_BYTES)?);
    let figures = Figures::of(message.lines().next().unwrap_or_default());
    Ok(Some(ImportError::OomMessage(figures.map(Figures::meaning).unwrap_or_default())))
}

struct Figures {
    request: u64,
    total: u64,
    free: u64,
    allocated: u64,
    /// Reserved, and in no tensor.
    cached: u64,
}

impl Figures {
    /// Each figure is known by the words beside it, which PyTorch changed in 2.1.
    fn of(message: &str) -> Option<Self> {
        static SIZE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"([0-9.]+ [KMGT]iB)|([0-9]+) bytes").expect("a valid pattern"));
        let sizes = SIZE.captures_iter(message).filter_map(|found| {
            let ByteSize(bytes) = found.get(1).or(found.get(2))?.as_str().parse().ok()?;
            Some((bytes, message[found.get(0)?.end()..].trim_start()))
        });
        let sizes: Vec<_> = sizes.collect();
        let before = |words: &[&str]| {
            sizes
                .iter()
                .find(|(_, rest)| words.iter().any(|words| rest.starts_with(words)))
                .map(|size| size.0)
        };
        let allocated = before(&["is allocated by PyTorch", "already allocated"])?;
        let cached = before(&["is reserved by PyTorch but"])
            .or_else(|| Some(before(&["reserved in total"])?.saturating_sub(allocated)))?;
        let (total, free) = (before(&["of which", "total capacity"])?, before(&["is free", "free;"])?);
        Some(Self { request: sizes.first()?.0, total, free, allocated, cached })
    }

    /// Whole sentences, with a leading space.
    fn meaning(self) -> String {
        let Self { request, total, free, allocated, cached } = self;
        let outside = [free, allocated, cached].into_iter().fold(total, u64::saturating_sub);
        let cause = if request > total {
            "That is more than the whole GPU has.".to_owned()
        } else if request < free {
            format!("The GPU had {} free, so a limit on the process refused it.", Bytes(free))
        } else if request <= cached {
            format!(
                "The memory is fragmented: {} was reserved and in no tensor, but not in one piece that \
                 it could use. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
                Bytes(cached)
            )
        } else if outside > USUAL_OUTSIDE_BYTES.max(request) {
            format!("{} was in use outside PyTorch's allocator, as by another process.", Bytes(outside))
        } else {
            "The message does not say what those tensors were.".to_owned()
        };
        let [request, allocated, total] = [request, allocated, total].map(Bytes);
        format!(" A request for {request} failed while tensors held {allocated} of {total}. {cause}")
    }
}

#[cfg(test)]
mod tests {
    use crate::import::{Limits, read};

    fn answer(log: &str) -> String {
        read(log.as_bytes(), &Limits::default()).unwrap_err().to_string()
    }

    #[test]
    fn the_figures_name_the_cause_in_either_wording() {
        let recent = |request, free, allocated, cached| {
            format!(
                "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {request}. GPU 0 has a total \
                 capacity of 24.00 GiB of which {free} is free. Process 7 has 1.00 GiB memory in use. Of the \
                 allocated memory {allocated} is allocated by PyTorch, and {cached} is reserved by PyTorch \
                 but unallocated.\n"
            )
        };
        let old = "RuntimeError: CUDA out of memory. Tried to allocate 200.00 MiB (GPU 0; 11.00 GiB total \
                   capacity; 8.00 GiB already allocated; 0 bytes free; 10.00 GiB reserved in total by PyTorch)";
        for (message, cause) in [
            (
                recent("900.00 MiB", "692.00 MiB", "21.05 GiB", "1.27 GiB"),
                "fragmented: 1.27 GiB was reserved",
            ),
            (recent("900.00 MiB", "2.00 MiB", "23.05 GiB", "20.00 MiB"), "does not say what those tensors"),
            (recent("900.00 MiB", "2.00 MiB", "4.00 GiB", "20.00 MiB"), "20.0 GiB was in use outside"),
            (recent("90.00 GiB", "2.00 MiB", "4.00 GiB", "20.00 MiB"), "more than the whole GPU"),
            (recent("1.00 GiB", "12.00 GiB", "11.00 GiB", "0 bytes"), "a limit on the process"),
            (old.to_owned(), "fragmented: 2.00 GiB was reserved"),
        ] {
            for before in
                ["", "[rank0]: Traceback\r\n", &"step 1 loss 2.9\n".repeat(100_000), "{\"loss\": 2}\n"]
            {
                let answer = answer(&format!("{before}{message}"));
                assert!(answer.contains(cause) && answer.contains("vramscope run --"), "{answer}");
            }
        }
    }
}
