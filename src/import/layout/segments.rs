//! Segments and their blocks.

use super::fields::{Devices, device_id, list};
use crate::import::ImportError;
use crate::import::tree::{Dict, Tree, Value, Word};
use crate::model::{Block, BlockState, DeviceId, Segment, SizeClass, Sizing};

/// Adds segments to their own devices, or all to `device`. Gives a warning if some do not add up.
pub fn read(
    tree: &mut Tree,
    items: Vec<Value>,
    device: Option<DeviceId>,
    devices: &mut Devices,
) -> Result<Option<String>, ImportError> {
    let mut mismatches = Vec::new();
    for item in items {
        let dict = tree.dict(item)?.ok_or_else(|| malformed("a segment is not a dict"))?;
        let id =
            device.or_else(|| device_id(&dict)).ok_or_else(|| malformed("a segment has no valid device"))?;
        let (segment, covered_bytes) = segment(tree, &dict)?;
        if covered_bytes != segment.size_bytes {
            mismatches.push((id, segment.address, segment.size_bytes, covered_bytes));
        }
        devices.entry(id).or_default().segments.push(segment);
    }
    Ok(mismatches.first().map(|(id, address, size_bytes, covered_bytes)| {
        format!(
            "The file contradicts itself: in {} of its segments the block sizes do not add up to total_size. \
             The one at {address:#x} ({id}) has {size_bytes} bytes, and its blocks {covered_bytes}.",
            mismatches.len()
        )
    }))
}

/// A segment, and the sum of all its blocks, free ones included.
fn segment(tree: &mut Tree, dict: &Dict) -> Result<(Segment, u64), ImportError> {
    let address = dict.get(Word::Address).pointer().ok_or_else(|| malformed("a segment has no address"))?;
    let size_bytes = dict.get(Word::TotalSize).unsigned();
    let size_bytes = size_bytes.ok_or_else(|| malformed("a segment has no valid total_size"))?;
    let mut blocks = Vec::new();
    let mut covered_bytes = 0u64;
    for item in list(tree, dict, Word::Blocks)? {
        let dict = tree.dict(item)?.ok_or_else(|| malformed("a block is not a dict"))?;
        let block_bytes =
            dict.get(Word::Size).unsigned().ok_or_else(|| malformed("a block has no valid size"))?;
        blocks.extend(block(tree, &dict, address.saturating_add(covered_bytes), block_bytes)?);
        covered_bytes = covered_bytes.saturating_add(block_bytes);
    }
    blocks.sort_by_key(|block| block.address);
    let class = match tree.text(dict.get(Word::SegmentType)) {
        Some("small") => SizeClass::Small,
        Some(_) => SizeClass::Large,
        None => Sizing::class_of_segment(size_bytes, false),
    };
    let segment = Segment {
        address,
        size_bytes,
        stream: dict.get(Word::Stream).pointer().unwrap_or(0),
        pool: tree.pool(dict.get(Word::SegmentPoolId)),
        class,
        is_expandable: dict.get(Word::IsExpandable) == true.into(),
        stack: tree.stack(dict.get(Word::Frames))?,
        blocks,
    };
    Ok((segment, covered_bytes))
}

/// The block, if it is in use. Before PyTorch 2.1 its address follows from the blocks before it.
fn block(
    tree: &mut Tree,
    dict: &Dict,
    next_address: u64,
    size_bytes: u64,
) -> Result<Option<Block>, ImportError> {
    let state = match tree.text(dict.get(Word::State)) {
        Some("inactive") => return Ok(None),
        Some("active_pending_free" | "active_awaiting_free") => BlockState::PendingFree,
        Some(_) => BlockState::Allocated,
        None => return Err(malformed("a block has no state")),
    };
    // Up to 2.0, the first item of `history` is the block's present owner.
    let history = list(tree, dict, Word::History)?;
    let owner = tree.dict(history.first().copied().unwrap_or(Value::NONE))?;
    let of_owner = |key| owner.as_ref().map_or(Value::NONE, |owner| owner.get(key));
    let requests = [dict.get(Word::RequestedSize), of_owner(Word::RealSize)];
    let requested_bytes = requests.into_iter().filter_map(Value::unsigned).find(|&bytes| bytes > 0);
    let frames = if dict.has(Word::Frames) { dict.get(Word::Frames) } else { of_owner(Word::Frames) };
    Ok(Some(Block {
        address: dict.get(Word::Address).pointer().unwrap_or(next_address),
        size_bytes,
        requested_bytes: requested_bytes.unwrap_or(size_bytes),
        state,
        stack: tree.stack(frames)?,
        details: tree.block_details(dict.get(Word::Category)),
    }))
}

fn malformed(cause: &str) -> ImportError {
    ImportError::Malformed(cause.into())
}
