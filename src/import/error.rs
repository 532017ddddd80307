//! Why a file is refused, in words that say what it is and what to do.

use std::io;

use crate::model::Bytes;

pub(super) const EMPTY_FILE: &str = "empty_file";
const HOW_TO_DUMP: &str = "Save a snapshot with torch.cuda.memory._dump_snapshot(\"profile.pkl\").";

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    #[error("The file is empty (0 bytes). Check that the job finished writing it, and copy it again.")]
    EmptyFile,
    #[error(
        "The file is truncated: it is cut off before its end. Copy it again, or check that the job \
         was not killed and the disk was not full while it was written."
    )]
    Truncated,
    #[error("The file is damaged: {0}. Copy it again in binary mode, or record it again.")]
    Damaged(String),
    #[error("This is not a memory snapshot: the file is {0}. {HOW_TO_DUMP}")]
    Foreign(String),
    #[error(
        "This is PyTorch's error message, not a memory snapshot.{0} To see what filled the GPU, record the \
         job with `vramscope run -- python train.py`, and open the profile.pkl that it writes."
    )]
    OomMessage(String),
    #[error("This is {0}. vramscope reads only PyTorch's files. {HOW_TO_DUMP}")]
    OtherFramework(&'static str),
    #[error(
        "The file is {0}, which vramscope cannot read. Unpack or convert it first; gzip, zstd, zip and tar work."
    )]
    Unsupported(&'static str),
    #[error("This is a model checkpoint or other saved tensors, not a memory snapshot. {HOW_TO_DUMP}")]
    Checkpoint,
    #[error(
        "This pickle would import or call {0}, so it is not a memory snapshot, which is plain data. \
         Nothing in it was run. {HOW_TO_DUMP}"
    )]
    RunsCode(String),
    #[error("This is a Git LFS pointer, not the file that it stands for. Fetch that with `git lfs pull`.")]
    LfsPointer,
    #[error(
        "This page from the profiler's export_memory_timeline holds only a picture, and no data. \
         Export again to a name that ends in .raw.json.gz or .json."
    )]
    PictureOnly,
    #[error(
        "The snapshot is empty: it has no segments and no allocations. Call \
         torch.cuda.memory._record_memory_history() before the work, and dump in the process that uses the GPU."
    )]
    EmptySnapshot,
    #[error(
        "This profiler trace has no memory events. Profile again with profile_memory=True, and export the device that did the work."
    )]
    NoMemoryEvents,
    #[error("{}", missing_gpu_events(*.0))]
    NoGpuMemoryEvents(usize),
    #[error(
        "The file holds several snapshots, among them {0} and {1}. Give this command one of them; `vramscope report` and the page take them all."
    )]
    SeveralSnapshots(String, String),
    #[error("The snapshot is malformed: {0}. If a script edited it, open the file that PyTorch wrote.")]
    Malformed(String),
    #[error(
        "The file is over the limit of {} on unpacked size. Raise --max-unpacked-size, or record less \
         with max_entries or stacks=\"python\".",
        Bytes(*.0)
    )]
    TooLarge(u64),
    #[error(
        "The file is over the limit of {0} events. Raise --max-events, or record fewer with max_entries."
    )]
    TooManyEvents(u32),
    #[error(
        "The file is over the limit of {0} levels of nesting, which no snapshot comes near. Check that it \
         is the right file, or raise --max-nesting."
    )]
    TooDeep(u32),
    #[error(
        "The file is over the limit of {0} extra values: it multiplies its content through shared \
         references, or holds much that is no part of a snapshot. Check that it is the right file, or \
         raise --max-extra-values."
    )]
    TooManyValues(u64),
    #[error("The archive is over the limit of {0} files. Pack only the snapshots.")]
    TooManyFiles(u32),
    #[error(
        "The file needs more memory than the {} that vramscope may use here. Record fewer events with \
         max_entries, or open it on a machine with more memory.",
        Bytes(*.0)
    )]
    TooLargeForMemory(u64),
    /// The reader itself failed, which says nothing about the content.
    #[error("The file could not be read: {0}")]
    Io(io::Error),
}

impl ImportError {
    /// The name of the cause in the API.
    pub fn code(&self) -> &'static str {
        match self {
            Self::EmptyFile => EMPTY_FILE,
            Self::Truncated => "truncated",
            Self::Damaged(_) => "damaged",
            Self::Foreign(_) | Self::OomMessage(_) | Self::OtherFramework(_) => "not_a_snapshot",
            Self::Unsupported(_) => "unsupported",
            Self::Checkpoint => "checkpoint",
            Self::RunsCode(_) => "runs_code",
            Self::LfsPointer => "lfs_pointer",
            Self::PictureOnly => "picture_only",
            Self::EmptySnapshot => "empty_snapshot",
            Self::NoMemoryEvents | Self::NoGpuMemoryEvents(_) => "no_memory_events",
            Self::SeveralSnapshots(..) => "several_snapshots",
            Self::Malformed(_) => "malformed",
            Self::TooLarge(_) => "unpacked_too_large",
            Self::TooManyEvents(_) => "too_many_events",
            Self::TooDeep(_) => "too_deep",
            Self::TooManyValues(_) => "too_many_values",
            Self::TooManyFiles(_) => "too_many_files",
            Self::TooLargeForMemory(_) => "too_large_for_memory",
            Self::Io(_) => "read_failed",
        }
    }

    /// Whether the file is past one of the [`Limits`](super::Limits).
    pub fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLarge(_)
                | Self::TooManyEvents(_)
                | Self::TooDeep(_)
                | Self::TooManyValues(_)
                | Self::TooManyFiles(_)
                | Self::TooLargeForMemory(_)
        )
    }

    /// Whether the file is something else altogether, such as a log, rather than a snapshot with a fault.
    pub fn is_foreign(&self) -> bool {
        is_foreign(self.code())
    }

    /// Whether the reader failed, rather than the content.
    pub fn is_io(&self) -> bool {
        matches!(self, Self::Io(_))
    }
}

pub(super) fn missing_gpu_events(kernels: usize) -> String {
    format!(
        "This profiler trace ran {kernels} GPU kernels, but the GPU's memory events are missing. The profiler \
         sees only what goes through PyTorch's caching allocator: turn that on if it is off, and profile again."
    )
}

/// [`ImportError::is_foreign`], for an error of which only the code was kept.
pub(super) fn is_foreign(code: &str) -> bool {
    [
        EMPTY_FILE,
        "not_a_snapshot",
        "unsupported",
        "checkpoint",
        "runs_code",
        "picture_only",
        "no_memory_events",
    ]
    .contains(&code)
}

/// Our own errors pass through decoders inside an `io::Error`. Any other is a decoder's complaint.
impl From<io::Error> for ImportError {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => ours,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Truncated,
            Err(error) => Self::Damaged(excerpt(&error.to_string())),
        }
    }
}

impl From<ImportError> for io::Error {
    fn from(error: ImportError) -> Self {
        Self::other(error)
    }
}

/// Makes text from a file fit for a message: short, and without control characters.
pub(super) fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 120;
    text.chars()
        .take(MAX_CHARS)
        .map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c })
        .collect()
}
