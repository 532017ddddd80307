//! Names a file by its first bytes.

use super::ImportError;

/// How much of a file is enough to tell.
pub const HEAD_BYTES: usize = 4096;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pickle,
    /// A zip from `torch.save`, whose pickle lies uncompressed at this offset.
    TorchSave(usize),
    Json,
    Html,
    Gzip,
    Zstd,
    Zip,
    Tar,
}

impl Format {
    /// Whether a file that begins as `first` can go on like this, and still be taken apart.
    pub fn may_follow(self, first: Self) -> bool {
        let is_value = |format| matches!(format, Self::Pickle | Self::TorchSave(_) | Self::Json | Self::Html);
        (is_value(first) && is_value(self)) || (first, self) == (Self::Tar, Self::Tar)
    }
}

const UNSUPPORTED: [(&[u8], &str); 7] = [
    (b"\xfd7zXZ\0", "compressed with xz"),
    (b"BZh", "compressed with bzip2"),
    (b"\x04\x22\x4d\x18", "compressed with LZ4"),
    (b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"\xff\xfe", "text in UTF-16 instead of UTF-8"),
    (b"\xfe\xff", "text in UTF-16 instead of UTF-8"),
];

const FOREIGN: [(&[u8], &str); 7] = [
    (b"\x89PNG", "a PNG picture"),
    (b"\xff\xd8\xff", "a JPEG picture"),
    (b"%PDF", "a PDF document"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x89HDF", "an HDF5 file"),
    (b"SQLite format 3", "an SQLite database"),
    (b"\x7fELF", "a program"),
];

/// A pickle's first bytes after it was read as UTF-8, Latin-1 or Windows-1252, and saved as UTF-8.
const MANGLED_PROTO: [&[u8]; 3] = ["\u{fffd}".as_bytes(), "\u{80}".as_bytes(), "€".as_bytes()];

/// `PROTO` opens protocols 2 and up. Older ones begin with their dict or list, or a class.
const OLD_PICKLES: [&[u8]; 6] = [b"(dp", b"(lp", b"}q", b"]q", b"}(", b"]("];

pub fn format(head: &[u8]) -> Result<Format, ImportError> {
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start();
    Ok(match head {
        _ if is_tar(head) => Format::Tar,
        // The length of a safetensors header can look like any magic number.
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] | [b'G', b'G', b'U', b'F', ..] => {
            return Err(ImportError::Checkpoint);
        }
        [0x80] | [0x80, 2..=9, ..] => Format::Pickle,
        [0x1f, 0x8b, ..] => Format::Gzip,
        // The second is a skippable frame, which pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Format::Zstd,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            torch_save_offset(head).map_or(Format::Zip, Format::TorchSave)
        }
        _ if OLD_PICKLES.iter().any(|start| head.starts_with(start)) || names_a_class(head) => Format::Pickle,
        _ if text.starts_with(b"{") || text.starts_with(b"[") => Format::Json,
        _ if text.starts_with(b"<") => Format::Html,
        _ => return Err(refusal(head, text)),
    })
}

/// How much of its output the decoder keeps for a file's first frame.
pub struct ZstdWindow {
    pub used_bytes: u64,
    /// The largest window to accept, as a power of two. Later frames get no more than was counted or is usual.
    pub allowed_log: u32,
}

impl ZstdWindow {
    /// That of `zstd --long`, and that of `zstd --long=31`, which is the format's largest.
    const LOGS: [u32; 2] = [27, 31];

    pub fn of(head: &[u8]) -> Self {
        const HAS_NO_WINDOW: u8 = 0x20;
        let content_bytes = zstd::zstd_safe::get_frame_content_size(head).ok().flatten();
        let [usual, largest] = Self::LOGS;
        let bytes = match head {
            [0x28, _, _, _, flags, window, ..] if flags & HAS_NO_WINDOW == 0 => 1 << (10 + (window >> 3)),
            _ => content_bytes.unwrap_or(0),
        };
        let bytes: u64 = bytes.min(1 << largest);
        let allowed_log = bytes.next_power_of_two().ilog2().max(usual);
        Self { used_bytes: bytes.min(content_bytes.unwrap_or(bytes)), allowed_log }
    }
}

fn refusal(head: &[u8], text: &[u8]) -> ImportError {
    let find =
        |table: &[(&[u8], &'static str)]| table.iter().find(|row| head.starts_with(row.0)).map(|row| row.1);
    let is_mangled = |proto: &&[u8]| matches!(head.strip_prefix(*proto), Some([2..=5, ..]));
    if head.is_empty() {
        ImportError::EmptyFile
    } else if text.starts_with(b"version https://git-lfs") {
        ImportError::LfsPointer
    } else if MANGLED_PROTO.iter().any(is_mangled) {
        ImportError::Damaged("it is a pickle that was saved as text, which changed its bytes".into())
    } else if let Some(kind) = find(&UNSUPPORTED) {
        ImportError::Unsupported(kind)
    } else if let Some(kind) = other_profile(head) {
        ImportError::OtherFramework(kind)
    } else {
        ImportError::Foreign(find(&FOREIGN).unwrap_or_else(|| plain_kind(head)).into())
    }
}

fn plain_kind(head: &[u8]) -> &'static str {
    if head.iter().all(|&byte| byte == 0) {
        "filled with zero bytes, as an unfinished copy can be"
    } else if is_text(head) {
        "plain text"
    } else {
        "binary data in an unknown format"
    }
}

/// A terminal's log has escapes for its colours, and backspaces.
pub fn is_text(head: &[u8]) -> bool {
    head.iter()
        .all(|byte| byte.is_ascii_whitespace() || !byte.is_ascii_control() || b"\x1b\x08".contains(byte))
}

/// Protocol buffers have no magic number, but these begin alike.
fn other_profile(head: &[u8]) -> Option<&'static str> {
    let names = |plane: &[u8]| memchr::memmem::find(head, plane).is_some();
    match head {
        // Two kinds of sample, each with the numbers of its name and its unit.
        [0x0a, 4, 0x08, _, 0x10, _, 0x0a, 4, 0x08, _, 0x10, ..] => {
            Some("a profile in pprof's format, such as JAX's device memory profile")
        }
        [0x0a, ..] if !is_text(head) && (names(b"/device:") || names(b"/host:")) => {
            Some("an XProf profile (.xplane.pb) from JAX or TensorFlow")
        }
        _ => None,
    }
}

fn is_tar(head: &[u8]) -> bool {
    const MAGIC_OFFSET: usize = 257;
    head.get(MAGIC_OFFSET..)
        .is_some_and(|rest| rest.starts_with(b"ustar\0") || rest.starts_with(b"ustar  \0"))
}

/// The `GLOBAL` opcode, its module and name, and what a pickler writes next.
fn names_a_class(head: &[u8]) -> bool {
    let is_name = |line: &[u8]| {
        !line.is_empty() && line.iter().all(|&c| c.is_ascii_alphanumeric() || b"._".contains(&c))
    };
    let lines: Vec<_> = head.splitn(3, |&byte| byte == b'\n').collect();
    let [[b'c', module @ ..], name, rest] = lines[..] else { return false };
    is_name(module) && is_name(name) && matches!(rest, [b'(' | b')' | b'q', ..] | [b'p', b'0'..=b'9', ..])
}

/// A zip must be stored before it can be opened, and a checkpoint can take gigabytes. But PyTorch's
/// writer puts the pickle first, and signs it with a field of padding.
fn torch_save_offset(head: &[u8]) -> Option<usize> {
    const HEADER_BYTES: usize = 30;
    const METHOD_NAME_AND_EXTRA_OFFSETS: [usize; 3] = [8, 26, 28];
    const STORED: usize = 0;
    let (header, rest) = head.split_first_chunk::<HEADER_BYTES>()?;
    let field = |offset: usize| usize::from(u16::from_le_bytes([header[offset], header[offset + 1]]));
    let [method, name_length, extra_length] = METHOD_NAME_AND_EXTRA_OFFSETS.map(field);
    let (name, extra) = rest.split_at_checked(name_length)?;
    let is_signed = extra.get(..extra_length)?.windows(2).any(|pair| pair == b"FB");
    (method == STORED && name.ends_with(b"/data.pkl") && is_signed)
        .then_some(HEADER_BYTES + name_length + extra_length)
}
