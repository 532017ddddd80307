//! What the long-lived blocks are that nothing trains.
//!
//! A frozen model is many blocks of a few sizes, beside an embedding or two. A dataset is a few large blocks, of
//! which batches are picked. A static KV cache is equal blocks of a size that no layer's output explains.

use foldhash::HashSet;

use super::Draft;
use super::sizes::Sizes;
use crate::model::{Category, Phase};
use crate::stacks::Purpose;

/// An embedding and an output layer, or samples and labels, make this many sizes.
const LARGE_SIZES: usize = 2;
/// A model's layers make at least one part in this many of its embeddings.
const EMBEDDINGS_PER_LAYERS: u64 = 32;
/// Buffers make less than one part in this many of the trained weights.
const WEIGHTS_PER_BUFFERS: u64 = 50;
/// Keys and values, for two layers.
const FEWEST_CACHE_BLOCKS: usize = 4;
/// The sizes of a value.
const ELEMENT_BYTES: [u128; 2] = [2, 4];
const INDEX_BYTES: u64 = 8;
/// Fewer indices than this divide any size by chance.
const FEWEST_ROWS: u64 = 4;

pub(super) fn frozen(left: &Sizes, trained: &Sizes) -> Sizes {
    let unlike: Vec<_> =
        left.iter().filter(|&(size, _)| !trained.contains(size)).map(|(size, _)| size).collect();
    let largest = &unlike[unlike.len().saturating_sub(LARGE_SIZES)..];
    let layers = left.filter(|size, _| !largest.contains(&size));
    let is_negligible = |bytes: u64| bytes <= trained.bytes() / WEIGHTS_PER_BUFFERS;
    // A copy of the trained model, such as a reference, has its embeddings among the trained sizes.
    let own_bytes = layers.without(trained).bytes();
    let is_model =
        own_bytes >= left.without(&layers).bytes() / EMBEDDINGS_PER_LAYERS && !is_negligible(own_bytes);
    left.filter(|size, count| is_model || layers.contains(size) || is_negligible(size * count as u64))
}

/// `dataset[indices]` allocates the indices, and then as many rows. A dataset is more of those rows.
pub(super) fn dataset(draft: &Draft, left: &Sizes) -> Sizes {
    let mut picks = HashSet::default();
    for (id, [indices, batch]) in draft.timeline.ids().skip(1).zip(draft.timeline.allocations.array_windows())
    {
        let rows = indices.size_bytes / INDEX_BYTES;
        if !indices.is_older_than_trace()
            && matches!(draft.category(id), Category::Inputs | Category::Other)
            && indices.size_bytes % INDEX_BYTES == 0
            && rows >= FEWEST_ROWS
            && batch.size_bytes > indices.size_bytes
            && batch.size_bytes % rows == 0
            && picks.len() < LARGE_SIZES
        {
            picks.insert((batch.size_bytes, batch.size_bytes / rows));
        }
    }
    left.filter(|size, _| picks.iter().any(|&(batch, row)| size > batch && size % row == 0))
}

/// Generation has a cache. Where none grows, it is among the residents.
///
/// A matrix of k by d values turns a token's d values into k. So beside a norm's weight of d values and the
/// commonest activation, which has d for each token, some activation must be k/d times as large as that.
pub(super) fn static_cache(draft: &Draft, left: &Sizes) -> Option<Sizes> {
    let mut births = draft.timeline.allocations.iter().map(|block| draft.evidence.birth(block));
    births.find(|birth| matches!(birth.holds, Some(Purpose::InGeneration | Purpose::CacheCode)))?;
    let repeated = left.filter(|size, count| size > 0 && count >= FEWEST_CACHE_BLOCKS);
    // Each layer has its norms, and the model one more at its end.
    let (norm_bytes, _) = repeated.iter().find(|(_, count)| count % 2 == 1)?;
    let forward = draft.sizes_in_longest(Phase::Forward)?;
    let (hidden_bytes, _) =
        forward.iter().filter(|(size, _)| size % norm_bytes == 0).max_by_key(|&(_, count)| count)?;
    let is_matrix = |bytes: u64| {
        let output = |element: u128| {
            (u128::from(bytes) * element).saturating_mul(hidden_bytes.into()) / u128::from(norm_bytes).pow(2)
        };
        ELEMENT_BYTES
            .into_iter()
            .any(|element| output(element).try_into().is_ok_and(|bytes| forward.contains(bytes)))
    };
    let cache = repeated.filter(|size, count| count % 2 == 0 && size > norm_bytes && !is_matrix(size));
    let growing = draft.sizes(
        draft
            .timeline
            .alive_at(draft.timeline.peak().moment)
            .into_iter()
            .filter(|&id| draft.category(id) == Category::KvCache),
    );
    (cache.distinct() == 1 && growing.filter(|_, count| count >= FEWEST_CACHE_BLOCKS).count() == 0)
        .then_some(cache)
}
