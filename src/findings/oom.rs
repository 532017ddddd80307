//! A request failed: was memory full, or only in pieces too small?

use super::finding::{Finding, Kind, Words};
use super::fragmentation::EXPANDABLE_ADVICE;
use super::scene::Scene;
use crate::allocator::{Failure, MemoryMap, Usage};
use crate::analysis::{DeviceView, Tally};
use crate::model::{AllocationId, Bytes, Category, DeviceId, Percent, reaches};
use crate::text::{counted, listed};

/// Any full memory has some gaps. They are to blame only from this share of the capacity on.
const FRAGMENTED_SHARE: f64 = 0.1;
/// An earlier step or another GPU is worth a sentence if it needed no more than this share. Ordinary batches
/// and ranks lie closer together.
const MUCH_LESS_SHARE: f64 = 0.6;
/// As many as a sentence can carry.
const LINES_NAMED: usize = 3;

/// Whether the request would have fitted, had all that was free lain in one piece.
fn is_fragmented(failure: &Failure, usage: Usage) -> bool {
    reaches(usage.free_bytes, FRAGMENTED_SHARE, failure.capacity_bytes)
        && usage.free_bytes + failure.obtainable_bytes(usage.reserved_bytes) >= failure.request_bytes
}

pub fn find(scene: &Scene) -> Option<Finding> {
    let view = scene.view;
    let failure = Failure::last(view.trace())?;
    let alive = view.timeline.alive_at(failure.moment);
    let map = MemoryMap::at(view.timeline, failure.moment);
    let (usage, live_bytes) = (map.usage(), scene.size(&alive));
    let is_fragmented = is_fragmented(&failure, usage);
    let verdict = if is_fragmented { "fragmented, not full" } else { "full, not fragmented" };
    let memory = if failure.is_limited { "the memory that this process may use" } else { "memory" };
    let sentences = [
        state(scene, &failure, usage, live_bytes),
        contents(scene, &alive),
        contrasts(view, &failure, live_bytes),
        circumstances(scene),
    ];
    let words = Words {
        title: format!("A request for {} failed: {memory} was {verdict}.", Bytes(failure.request_bytes)),
        evidence: sentences.concat().join(" "),
        fix: if is_fragmented {
            fix_fragmented(view, &failure, &map)
        } else {
            fix_full(scene, &failure, usage, &alive)
        },
    };
    let mut figures = vec![("capacity_bytes", failure.capacity_bytes), ("live_bytes", live_bytes)];
    figures.extend(failure.device_free_bytes.map(|free| ("device_free_bytes", free)));
    figures.push(("reserved_bytes", view.timeline.reserved.at(failure.moment)));
    if view.analysis.snapshot.source.has_segments() {
        figures.push(("cached_free_bytes", usage.free_bytes));
        figures.push(("largest_free_block_bytes", usage.largest_free_bytes));
    }
    Some(Finding {
        bytes: failure.request_bytes,
        moment: failure.moment,
        line: view.analysis.code.site(failure.stack),
        verdict: Some(if is_fragmented { "fragmented" } else { "full" }),
        figures,
        ..scene.finding(Kind::Oom, &alive, words)
    })
}

fn state(scene: &Scene, failure: &Failure, usage: Usage, live_bytes: u64) -> Vec<String> {
    let mut sentences = Vec::from_iter(failure.device_free_bytes.map(|free| {
        let limit = if failure.is_limited { ", so a limit on this process refused the request" } else { "" };
        format!("The device had {} free{limit}.", Bytes(free))
    }));
    let reserved = scene.view.timeline.reserved.at(failure.moment);
    sentences.push(format!(
        "PyTorch had reserved {}, of which {} was live.",
        Bytes(reserved),
        Bytes(live_bytes)
    ));
    if usage.free_bytes > 0 {
        let (free, largest) = (Bytes(usage.free_bytes), Bytes(usage.largest_free_bytes));
        sentences.push(format!("Its cache had {free} free, and the largest free block was {largest}."));
    }
    if usage.held_bytes > 0 {
        sentences
            .push(format!("Private pools, such as a CUDA graph's, held {} more.", Bytes(usage.held_bytes)));
    }
    sentences
}

fn contents(scene: &Scene, alive: &[AllocationId]) -> Vec<String> {
    let analysis = scene.view.analysis;
    let tally = Tally::of(scene.view, alive.iter().copied());
    let mut sentences = Vec::new();
    if let Some(&(label, part)) = tally.largest_labels().first()
        && label != Category::Other.into()
    {
        let share = Percent { part, whole: tally.bytes };
        sentences.push(format!("{} made up {share} of what was live.", analysis.labels[label].title()));
    }
    let mut lines = scene.lines(alive);
    lines.truncate(LINES_NAMED);
    let held = Bytes(lines.iter().map(|(_, tally)| tally.bytes).sum());
    let names: Vec<_> = lines.iter().map(|&(line, _)| analysis.location(line)).collect();
    if !names.is_empty() {
        sentences.push(format!("{} held {held}.", listed(&names)));
    }
    sentences
}

/// Where the same program needed far less, which points to a long batch or an uneven split.
fn contrasts(view: DeviceView, failure: &Failure, live_bytes: u64) -> Vec<String> {
    let is_much_less = |bytes: u64| !reaches(bytes, MUCH_LESS_SHARE, live_bytes);
    let mut sentences = Vec::new();
    // The first step runs without optimizer state, so it is lower anyway.
    let earlier = view.training.steps().iter().skip(1).take_while(|step| step.end < failure.moment);
    if let Some(bytes) =
        earlier.map(|&step| view.timeline.peak_of(step).bytes).max().filter(|&bytes| is_much_less(bytes))
    {
        sentences
            .push(format!("The steps before needed only {}, so this batch may be larger.", Bytes(bytes)));
    }
    let is_other_gpu = |other: &DeviceView| ![view.device.id, DeviceId::HOST].contains(&other.device.id);
    let others = view.analysis.devices().filter(is_other_gpu);
    if let Some(bytes) =
        others.map(|other| other.timeline.peak().bytes).max().filter(|&bytes| is_much_less(bytes))
    {
        sentences.push(format!("The load is uneven: no other GPU held more than {}.", Bytes(bytes)));
    }
    sentences
}

fn circumstances(scene: &Scene) -> Vec<String> {
    let earlier = scene.view.ooms.len() - 1;
    let repeats = (earlier > 0).then(|| format!("{} had failed before.", counted(earlier, "request")));
    let went_on = (!scene.ends_in_oom)
        .then(|| "The program went on to allocate, so it may have caught the error.".to_owned());
    repeats.into_iter().chain(went_on).collect()
}

fn fix_fragmented(view: DeviceView, failure: &Failure, map: &MemoryMap) -> String {
    if map.has_expandable_segments() {
        return "Expandable segments are on, so the free memory lies in partly used pages or belongs to other \
                streams. Use fewer streams, and allocate long-lived tensors before short-lived ones."
            .to_owned();
    }
    let outcome =
        view.close_replay().and_then(|replay| replay.with_expandable_segments(Some(failure.capacity_bytes)));
    let trial = match outcome.map(|outcome| outcome.failures) {
        Some(0) => " In a replay of this trace with that setting, the request fits.",
        Some(_) => " In a replay of this trace a request fails even so: lower the peak as well.",
        None => "",
    };
    format!("{EXPANDABLE_ADVICE}{trial}")
}

fn fix_full(scene: &Scene, failure: &Failure, usage: Usage, alive: &[AllocationId]) -> String {
    let sum = |categories: &[Category]| {
        categories.iter().map(|&one| scene.training.bytes_of(one, alive)).sum::<u64>()
    };
    let model_bytes = sum(&[Category::Parameters, Category::Gradients, Category::OptimizerState]);
    let batch_bytes = sum(&[Category::Activations, Category::Inputs, Category::BackwardTemporaries]);
    let cure = if failure.request_bytes > failure.capacity_bytes {
        "This one tensor is larger than all the memory there is. Check its shape for an unintended broadcast, \
         or compute it in chunks."
    } else if sum(&[Category::KvCache]) > model_bytes.max(batch_bytes) {
        "Generate fewer or shorter sequences at once, or quantise the KV cache."
    } else if model_bytes > batch_bytes.saturating_add(failure.request_bytes) {
        "The model's own state takes most of the memory, so a smaller batch gains little. Shard it with FSDP, \
         keep it in lower precision, or train fewer parameters, as LoRA does."
    } else {
        "Lower the batch size and accumulate gradients, or shrink activations with `torch.autocast` or \
         `torch.utils.checkpoint`."
    };
    let limit = if failure.is_limited { " Or raise `set_per_process_memory_fraction`." } else { "" };
    let gaps = if usage.free_bytes >= failure.request_bytes {
        " Expandable segments could win back the small part that lay in gaps."
    } else {
        ""
    };
    format!("{cure}{limit}{gaps}")
}
