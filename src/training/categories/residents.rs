//! Tells long-lived blocks apart by their sizes: one set of the trained sizes is the parameters, and
//! further sets are gradients and optimizer state. What is left is frozen, or a library's.
//!
//! For example, backward leaves gradients of 7, 3 and 1 MiB, and three blocks of each size are older than
//! the trace. One of each is then a parameter, and the other two are Adam's moments.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::Draft;
use super::reason::Reason;
use super::sizes::Sizes;
use super::trained::{self, Trained};
use super::workspaces::CUBLAS_WORKSPACE_BYTES;
use super::{gradients, untrained};
use crate::model::{AllocationId, Category, Phase, StackId};
use crate::stacks::Mark;
use crate::training::evidence::LARGEST_SCALAR_BYTES;
use crate::training::optimizer::most_states;
use crate::training::passes::backwards;

/// A set counts as present with this share of its bytes: unused parameters get no state.
const WHOLE_SET: f64 = 0.9;
/// The width of optimizer state against that of the parameters, as `(times, divided by)`: the same,
/// float32 beside half precision, and 8-bit beside either.
const STATE_WIDTHS: [(u64, u64); 4] = [(1, 1), (2, 1), (1, 2), (1, 4)];
/// The smallest state, 8-bit beside float32, is one part in this many of the parameters.
const NARROWEST_STATE: u64 = 4;
/// Two moments and master weights.
const MOST_WIDER_STATES: usize = 3;
/// Those three, and in float32 the weights and their gradients too.
const FLAT_COPIES: RangeInclusive<usize> = 3..=5;
/// The weights with decay, and those without.
const MOST_FLAT_GROUPS: usize = 2;
/// Counters and norms make less than one part in this many of the state.
const NEGLIGIBLE_PART: u64 = 10_000;
/// Samples, their labels and a mask.
const MOST_BATCH_BLOCKS: usize = 3;
/// One each for the main thread and autograd's, on up to two streams.
const MOST_WORKSPACES: usize = 4;

/// Returns the sizes of the trained weights.
pub(super) fn classify(draft: &mut Draft) -> Sizes {
    let mut residents = Residents::gather(draft);
    residents.doubt_guessed_setup(draft);
    residents.take_workspaces(draft);
    residents.take_flat_buffers(draft);
    let known = residents.known(draft, Category::Parameters);
    let may_be_parameter = |&id: &AllocationId| {
        matches!(draft.category(id), Category::Parameters | Category::Other | Category::Inputs)
    };
    let lasting =
        draft.sizes(residents.open.iter().chain(&residents.settled).copied().filter(may_be_parameter));
    let trained = trained::find(draft, &lasting, &draft.sizes(residents.unexplained(draft)));

    // A lone tensor with a gradient is as likely an input under test as a model.
    if trained.sizes.count() > 1 || !residents.unexplained(draft).is_empty() {
        let reason = if trained.is_witnessed { Reason::SizeOfGradient } else { Reason::OneOfCopies };
        residents.take_parameters(draft, trained.sizes.without(&known), reason);
        if trained.has_resident_gradients {
            let known = residents.known(draft, Category::Gradients);
            residents.take(draft, trained.sizes.without(&known), Reason::NeverReset);
        }
        find_unnamed_state(draft, &trained.sizes);
        doubt_weight_sized_batches(draft, &trained.sizes);
        residents.take_state(draft, &trained);
    }
    residents.take_remainder(draft, &trained);
    gradients::confirm(draft, &lasting);
    trained.sizes
}

/// Without stacks, an optimizer's first step can pass for other code. Its state still shows: a whole set
/// of the parameters' sizes that is born after one backward, and outlives all the others.
fn find_unnamed_state(draft: &mut Draft, trained: &Sizes) {
    let mut backwards = backwards(draft.passes).filter(|_| !draft.evidence.has_named_phases());
    let (Some(first), Some(last)) = (backwards.next(), backwards.next_back()) else { return };
    let mut kept = draft.timeline.alive_at(draft.evidence.end);
    kept.retain(|&id| {
        (first.end..last.start).contains(&draft.timeline[id].born)
            && matches!(draft.category(id), Category::Activations | Category::Inputs | Category::Other)
            && trained.contains(draft.size(id))
    });
    if trained.share_in(&draft.sizes(kept.iter().copied())) > WHOLE_SET {
        draft.set_all(kept, Reason::CopyOfParameters);
    }
}

/// Without stacks, a pair or two of equal blocks that the first update leaves for good are Adam's moments of flat
/// buffers, if a resident has their size. A leak would leave them in every step, and a batch is no resident's size.
fn flat_moments(draft: &mut Draft, residents: &Sizes) -> Sizes {
    let mut backwards = backwards(draft.passes).filter(|_| !draft.evidence.has_named_phases());
    let (Some(first), Some(last)) = (backwards.next(), backwards.next_back()) else {
        return Sizes::default();
    };
    let mut kept = draft.timeline.survivors(first.end, last.start, draft.evidence.end);
    kept.retain(|&id| draft.category(id) != Category::Workspace);
    let all = draft.sizes(kept.iter().copied());
    let sizes = all
        .filter(|size, count| count == 2 && residents.contains(size) && size > all.bytes() / NEGLIGIBLE_PART);
    kept.retain(|&id| sizes.contains(draft.size(id)));
    let are_together = kept.windows(2).all(|pair| draft.share_a_span(pair[0], pair[1]));
    if !are_together || sizes.distinct() > MOST_FLAT_GROUPS || all.share_in(&sizes) < WHOLE_SET {
        return Sizes::default();
    }
    draft.set_all(kept, Reason::OutlivesOptimizer);
    sizes
}

/// No batch has the sizes of all the weights. The program has copied those, for a purpose of its own.
fn doubt_weight_sized_batches(draft: &mut Draft, trained: &Sizes) {
    for span in draft.phases.of(Phase::User) {
        let is_alike = |&id: &AllocationId| {
            draft.reason(id) == Reason::BeforeForward && trained.contains(draft.size(id))
        };
        let alike: Vec<_> = draft.born_in(span).filter(is_alike).collect();
        if alike.len() > MOST_BATCH_BLOCKS
            && trained.share_in(&draft.sizes(alike.iter().copied())) > WHOLE_SET
        {
            draft.set_all(alike, Reason::UserScratch);
        }
    }
}

/// The blocks that are alive while the model first runs, and stay.
struct Residents {
    /// Those that sizes may yet explain, in the order in which they are taken.
    open: Vec<AllocationId>,
    settled: Vec<AllocationId>,
    /// Those that an optimizer step frees, gradients aside.
    replaced: Sizes,
}

impl Residents {
    fn gather(draft: &Draft) -> Self {
        let timeline = draft.timeline;
        let first_work = draft.phases.of(Phase::Backward).chain(draft.phases.of(Phase::Forward)).next();
        let alive = timeline.alive_at(first_work.map_or(draft.evidence.end, |span| span.start));
        let last_forward = draft.phases.of(Phase::Forward).next_back();
        let stays = |id: AllocationId| {
            last_forward.is_none_or(|span| timeline[id].released > span.end)
                || draft.release_phase(id) == Some(Phase::Optimizer)
        };
        let is_replaced = |&id: &AllocationId| {
            draft.release_phase(id) == Some(Phase::Optimizer) && draft.category(id) != Category::Gradients
        };
        let replaced = draft.sizes(alive.iter().copied().filter(is_replaced));
        let (mut open, settled): (Vec<_>, Vec<_>) = alive.into_iter().partition(|&id| {
            let is_weak = matches!(
                draft.reason(id),
                Reason::Unknown | Reason::BuiltInSetup | Reason::BeforeForward | Reason::UserScratch
            );
            is_weak && stays(id)
        });
        // An optimizer that replaces tensors replaces a parameter after its state.
        open.sort_by_key(|&id| (timeline[id].born, Reverse(timeline[id].released)));
        Self { open, settled, replaced }
    }

    /// Without stacks, set-up is a guess that says no more than that a block is long-lived.
    fn doubt_guessed_setup(&self, draft: &mut Draft) {
        if draft.evidence.has_named_phases() {
            return;
        }
        for &id in &self.open {
            if draft.reason(id) == Reason::BuiltInSetup && draft.timeline[id].stack == StackId::EMPTY {
                draft.set(id, Reason::Unknown);
            }
        }
    }

    /// The sizes that a category is known to have already.
    fn known(&self, draft: &Draft, category: Category) -> Sizes {
        draft.sizes(self.settled.iter().copied().filter(|&id| draft.category(id) == category))
    }

    /// The open blocks of which nothing at all is known.
    fn unexplained(&self, draft: &Draft) -> Vec<AllocationId> {
        self.open.iter().copied().filter(|&id| draft.reason(id) == Reason::Unknown).collect()
    }

    /// Settles one open block for each of the sizes.
    fn take(&mut self, draft: &mut Draft, mut sizes: Sizes, reason: Reason) {
        let taken: Vec<_> = self.open.extract_if(.., |&mut id| sizes.take(draft.size(id))).collect();
        draft.set_all(taken, reason);
    }

    /// A few blocks of a workspace's size are workspaces, unless `zero_grad` frees gradients as large.
    fn take_workspaces(&mut self, draft: &mut Draft) {
        let residents = draft.sizes(self.unexplained(draft));
        for size in CUBLAS_WORKSPACE_BYTES {
            let is_gradient =
                |id| draft.size(id) == size && !draft.lasts(id) && draft.category(id) == Category::Gradients;
            let count = residents.count_of(size);
            if (1..=MOST_WORKSPACES).contains(&count) && !draft.timeline.ids().any(is_gradient) {
                self.take(draft, std::iter::repeat_n(size, count).collect(), Reason::SizeOfWorkspace);
            }
        }
    }

    /// DeepSpeed keeps each group of weights in one buffer. A rank's share of it has a master copy and two moments,
    /// of a size that the update computes. The weights are half or all of that, or every rank's share together.
    fn take_flat_buffers(&mut self, draft: &mut Draft) {
        let moments = flat_moments(draft, &draft.sizes(self.unexplained(draft)));
        let updates = draft
            .sizes_in_longest(Phase::Optimizer)
            .filter(|_| draft.evidence.code.uses(Mark::OwnGradientBuffers));
        let is_share = |size, count| {
            let is_updated =
                updates.as_ref().is_some_and(|updates| updates.contains(size)) || moments.contains(size);
            size > LARGEST_SCALAR_BYTES
                && is_updated
                && FLAT_COPIES.contains(&(count + moments.count_of(size)))
        };
        let shares = draft.sizes(self.unexplained(draft)).filter(is_share);
        for (share, _) in shares.iter().rev().take(MOST_FLAT_GROUPS) {
            let missing = MOST_WIDER_STATES - moments.count_of(share);
            self.take(draft, std::iter::repeat_n(share, missing).collect(), Reason::SizeOfUpdate);
            let left = draft.sizes(self.unexplained(draft));
            let Some((weights, _)) = left.iter().find(|(size, _)| *size > 0 && size % (share / 2) == 0)
            else {
                continue;
            };
            self.take(draft, [weights].into_iter().collect(), Reason::SizeOfGradient);
            self.take(draft, [weights].into_iter().collect(), Reason::NeverReset);
        }
    }

    /// A line of code that makes parameters makes no optimizer state. So its other blocks are parameters too,
    /// of frozen layers or of a second model.
    fn take_parameters(&mut self, draft: &mut Draft, sizes: Sizes, reason: Reason) {
        let evidence = draft.evidence;
        let site = |id: AllocationId| evidence.code.site(evidence.trace.timeline[id].stack);
        let mut wanted = sizes.clone();
        let chosen = self.open.iter().filter(|&&id| wanted.take(draft.size(id)));
        let sites: HashSet<_> = chosen.filter_map(|&id| site(id)).collect();
        self.take(draft, sizes, reason);
        let others: Vec<_> =
            self.open.extract_if(.., |&mut id| site(id).is_some_and(|site| sites.contains(&site))).collect();
        draft.set_all(others, Reason::BuiltInSetup);
    }

    fn take_state(&mut self, draft: &mut Draft, trained: &Trained) {
        let new_state = draft.sizes(draft.survivors(Category::OptimizerState)).without(&self.replaced);
        // State that has a stack leaves none to look for, unless it only replaces older blocks.
        if new_state.bytes() > trained.sizes.bytes() / NARROWEST_STATE {
            return;
        }
        let before = self.open.len();
        for (times, divisor) in STATE_WIDTHS {
            let set = trained.sizes.map(|size, count| (size * times / divisor, count));
            let most =
                if times > 1 { MOST_WIDER_STATES } else { most_states(draft.evidence.optimizer_family) };
            for _ in 0..most {
                if set.share_in(&draft.sizes(self.open.iter().copied())) > WHOLE_SET {
                    self.take(draft, set.clone(), Reason::CopyOfParameters);
                }
            }
        }
        self.take_uneven_state(draft, trained);
        // cuDNN's recurrent layers keep their weights in one block, and their state in several.
        if self.open.len() == before
            && new_state.count() == 0
            && let Some(updates) = draft.sizes_in_longest(Phase::Optimizer)
        {
            let residents = draft.sizes(self.unexplained(draft));
            self.take(draft, residents.common_with(&updates), Reason::SizeOfUpdate);
        }
    }

    /// Two optimizers can share a model and keep different numbers of tensors, as Muon and Adam do. What the whole
    /// sets leave is then state too, if the update computes blocks of its sizes and nothing else is left.
    fn take_uneven_state(&mut self, draft: &mut Draft, trained: &Trained) {
        let Some(updates) = draft.sizes_in_longest(Phase::Optimizer) else { return };
        let left = draft.sizes(self.unexplained(draft));
        let state = left.filter(|size, count| {
            let weights = trained.sizes.count_of(size);
            updates.contains(size) && count <= weights * most_states(draft.evidence.optimizer_family)
        });
        if left.share_in(&state) > WHOLE_SET && trained.sizes.share_in(&state) < WHOLE_SET {
            self.take(draft, state, Reason::SizeOfUpdate);
        }
    }

    /// What is left of the residents was leaked, or is buckets, frozen weights or buffers.
    fn take_remainder(mut self, draft: &mut Draft, trained: &Trained) {
        self.open = self.unexplained(draft);
        self.take_leaked(draft);
        if draft.evidence.code.uses(Mark::Ddp) {
            self.take_buckets(draft, &trained.sizes);
        }
        if !draft.has_forward() && trained.sizes.count() == 0 {
            return;
        }
        let left = |residents: &Self, draft: &Draft| draft.sizes(residents.open.iter().copied());
        let cache = untrained::static_cache(draft, &left(&self, draft)).unwrap_or_default();
        self.take(draft, cache, Reason::StaticCache);
        self.take(draft, untrained::frozen(&left(&self, draft), &trained.sizes), Reason::UntrainedResident);
        self.take(draft, untrained::dataset(draft, &left(&self, draft)), Reason::SourceOfBatches);
        draft.set_all(self.open, Reason::Unexplained);
    }

    /// What every step leaves behind, the steps before the trace left behind too.
    fn take_leaked(&mut self, draft: &mut Draft) {
        let mut survivors = draft.timeline.alive_at(draft.evidence.end);
        survivors.retain(|&id| !draft.timeline[id].is_older_than_trace());
        let kind = |id: AllocationId| (draft.size(id), draft.timeline[id].stack);
        survivors.sort_by_key(|&id| kind(id));
        let mut leaked = HashMap::default();
        for ids in survivors.chunk_by(|&a, &b| kind(a) == kind(b)) {
            let category = draft.category(ids[0]);
            if !draft.share_a_span(ids[0], ids[ids.len() - 1])
                && matches!(category, Category::Activations | Category::Other | Category::Inputs)
            {
                leaked.insert(draft.size(ids[0]), category);
            }
        }
        self.open.retain(|&id| match leaked.get(&draft.size(id)) {
            Some(&category) if draft.timeline[id].is_older_than_trace() => {
                draft.set(id, Reason::Twin(category));
                false
            }
            _ => true,
        });
    }

    /// DDP's buckets hold as many bytes as the gradients, in blocks of sizes that no layer repeats.
    fn take_buckets(&mut self, draft: &mut Draft, trained: &Sizes) {
        let mut largest_first = self.open.clone();
        largest_first.sort_by_key(|&id| Reverse(draft.size(id)));
        let mut room = trained.bytes();
        let buckets: Sizes = largest_first
            .into_iter()
            .map(|id| draft.size(id))
            .filter(|&size| {
                let fits = size <= room;
                room -= if fits { size } else { 0 };
                fits
            })
            .collect();
        if buckets.bytes() as f64 > WHOLE_SET * trained.bytes() as f64 {
            self.take(draft, buckets, Reason::SizeOfBuckets);
        }
    }
}
