//! Tells long-lived blocks apart by their sizes: one set of the trained sizes is the parameters, and
//! further sets are gradients and optimizer state. What is left is frozen, or a library's.
//!
//! For example, backward leaves gradients of 7, 3 and 1 MiB, and three blocks of each size are older than
//! the trace. One of each is then a parameter, and the other two are Adam's moments.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::Draft;
use super::gradients;
use super::reason::Reason;
use super::sizes::Sizes;
use super::trained::{self, Trained};
use super::workspaces::CUBLAS_WORKSPACE_BYTES;
use crate::model::{AllocationId, Category, MIB, Phase, StackId};
use crate::stacks::Mark;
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
/// One each for the main thread and autograd's, on up to two streams.
const MOST_WORKSPACES: usize = 4;
/// Leftovers beyond this share of the trained weights are too much for buffers: the model has a frozen part.
const FROZEN_SHARE: f64 = 0.5;
/// Up to this size, a block that occurs once is taken for a buffer.
const LARGEST_BUFFER_BYTES: u64 = 4 * MIB;

/// Returns the sizes of the trained weights.
pub(super) fn classify(draft: &mut Draft) -> Sizes {
    let mut residents = Residents::gather(draft);
    residents.doubt_guessed_setup(draft);
    residents.take_workspaces(draft);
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
    let mut kept = draft.timeline.alive_at(draft.timeline.end);
    kept.retain(|&id| {
        (first.end..last.start).contains(&draft.timeline[id].born)
            && matches!(draft.category(id), Category::Activations | Category::Inputs | Category::Other)
            && trained.contains(draft.size(id))
    });
    if trained.share_in(&draft.sizes(kept.iter().copied())) > WHOLE_SET {
        draft.set_all(kept, Reason::CopyOfParameters);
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
        let alive = timeline.alive_at(first_work.map_or(timeline.end, |span| span.start));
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
            let is_gradient = |id| {
                draft.size(id) == size
                    && !draft.timeline[id].survives()
                    && draft.category(id) == Category::Gradients
            };
            let count = residents.count_of(size);
            if (1..=MOST_WORKSPACES).contains(&count) && !draft.timeline.ids().any(is_gradient) {
                self.take(draft, std::iter::repeat_n(size, count).collect(), Reason::SizeOfWorkspace);
            }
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
        // cuDNN's recurrent layers keep their weights in one block, and their state in several.
        if self.open.len() == before
            && let Some(updates) = draft.sizes_in_longest(Phase::Optimizer)
        {
            let residents = draft.sizes(self.unexplained(draft));
            self.take(draft, residents.common_with(&updates), Reason::SizeOfUpdate);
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
        let left = draft.sizes(self.open.iter().copied());
        let is_mostly_frozen = left.bytes() as f64 > FROZEN_SHARE * trained.sizes.bytes() as f64;
        let frozen = left.filter(|size, _| {
            is_mostly_frozen || size <= LARGEST_BUFFER_BYTES || trained.sizes.contains(size)
        });
        self.take(draft, frozen, Reason::UntrainedResident);
    }

    /// What every step leaves behind, the steps before the trace left behind too.
    fn take_leaked(&mut self, draft: &mut Draft) {
        let mut survivors = draft.timeline.alive_at(draft.timeline.end);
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
