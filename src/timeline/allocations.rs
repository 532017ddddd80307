//! Pairs each `alloc` with its frees. Addresses are reused all the time, so one names a block only
//! while that block is alive.

use foldhash::{HashMap, HashSet};

use super::faults::Faults;
use crate::model::{Action, Block, BlockState, DetailsId, Device, Event, Id, Moment, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub address: u64,
    /// What was asked for.
    pub size_bytes: u64,
    /// What it occupies.
    pub block_bytes: u64,
    /// The first moment at which it is alive.
    pub born: Moment,
    /// The first moment at which its owner has let go of it.
    pub released: Moment,
    /// The first moment at which it is gone. Later than `released` by one event, or by more
    /// where another stream was still using it.
    pub died: Moment,
    /// Where it was allocated; empty for most blocks that are older than the trace.
    pub stack: StackId,
    /// Those of its first event, or of its final block if the trace never mentions it.
    pub details: DetailsId,
}

impl Allocation {
    pub fn is_older_than_trace(&self) -> bool {
        self.born == Moment::START
    }

    pub fn survives(&self) -> bool {
        self.died == Moment::NEVER
    }

    pub fn is_alive_at(&self, moment: Moment) -> bool {
        self.born <= moment && moment < self.died
    }

    fn older_than_trace(address: u64, size_bytes: u64) -> Self {
        Self {
            address,
            size_bytes,
            block_bytes: size_bytes,
            born: Moment::START,
            released: Moment::NEVER,
            died: Moment::NEVER,
            stack: StackId::EMPTY,
            details: DetailsId::default(),
        }
    }

    fn first_seen_in(event: Event) -> Self {
        Self { details: event.details, ..Self::older_than_trace(event.address, event.size_bytes) }
    }
}

/// All allocations in order of birth, and what did not add up.
pub(super) fn rebuild(device: &Device) -> (Vec<Allocation>, Faults) {
    let events = &device.events;
    let mut pairing = Pairing {
        records_releases: events.len() == 1 || events.action.contains(&Action::FreeRequested),
        ..Pairing::default()
    };
    pairing.traced.reserve(events.action.iter().filter(|&&action| action == Action::Alloc).count());
    let mut rows = events.ids().map(|id| (events.get(id), Moment::after(id)));
    while let Some((event, moment)) = rows.next() {
        // Nearly every release is completed by the next event, and then one look-up serves both.
        let next = moment.index();
        let is_completed = || {
            events.action.get(next) == Some(&Action::FreeCompleted) && events.address[next] == event.address
        };
        match event.action {
            Action::Alloc => pairing.allocate(event, moment),
            Action::FreeRequested if is_completed() && pairing.free_at_once(event.address, moment) => {
                rows.next();
            }
            Action::FreeRequested => pairing.release(event, moment),
            Action::FreeCompleted => pairing.free(event, moment),
            _ => {}
        }
    }
    pairing.reconcile(device.segments.iter().flat_map(|segment| &segment.blocks), events.end());
    let mut allocations = pairing.traced;
    allocations.splice(..0, pairing.old);
    (allocations, pairing.faults)
}

/// The final state's blocks alone, as if there were no trace.
pub(super) fn at_dump(device: &Device) -> Vec<Allocation> {
    let mut pairing = Pairing::default();
    pairing.reconcile(device.segments.iter().flat_map(|segment| &segment.blocks), Moment::START);
    pairing.old
}

/// What an address last held.
#[derive(Clone, Copy)]
enum Tenant {
    Old(usize),
    Traced(usize),
    Gone,
}

#[derive(Default)]
struct Pairing {
    old: Vec<Allocation>,
    traced: Vec<Allocation>,
    tenants: HashMap<u64, Tenant>,
    /// False where `skip_actions` dropped `free_requested`.
    records_releases: bool,
    faults: Faults,
}

impl Pairing {
    fn get(&mut self, tenant: Option<Tenant>) -> Option<&mut Allocation> {
        match tenant? {
            Tenant::Old(index) => self.old.get_mut(index),
            Tenant::Traced(index) => self.traced.get_mut(index),
            Tenant::Gone => None,
        }
    }

    fn allocate(&mut self, event: Event, moment: Moment) {
        let before = self.tenants.insert(event.address, Tenant::Traced(self.traced.len()));
        self.traced.push(Allocation { born: moment, stack: event.stack, ..Allocation::first_seen_in(event) });
        if let Some(evicted) = self.get(before) {
            let was_released = evicted.released != Moment::NEVER;
            evicted.released = evicted.released.min(moment);
            evicted.died = evicted.released;
            self.faults.unfreed_reuses += usize::from(!was_released);
        }
    }

    /// Ends a block that this trace allocated and has not yet released. Says whether there was one.
    fn free_at_once(&mut self, address: u64, released: Moment) -> bool {
        if let Some(tenant) = self.tenants.get_mut(&address)
            && let Tenant::Traced(index) = *tenant
            && self.traced[index].released == Moment::NEVER
        {
            (self.traced[index].released, self.traced[index].died) = (released, released.next());
            *tenant = Tenant::Gone;
            return true;
        }
        false
    }

    fn release(&mut self, event: Event, moment: Moment) {
        let tenant = self.tenants.get(&event.address).copied();
        match self.get(tenant) {
            Some(allocation) if allocation.released == Moment::NEVER => allocation.released = moment,
            _ => {
                self.faults.repeated_frees += usize::from(tenant.is_some());
                if let Some(earlier) = self.get(tenant) {
                    earlier.died = earlier.released;
                }
                self.tenants.insert(event.address, Tenant::Old(self.old.len()));
                self.old.push(Allocation { released: moment, ..Allocation::first_seen_in(event) });
            }
        }
    }

    fn free(&mut self, event: Event, moment: Moment) {
        let tenant = self.tenants.insert(event.address, Tenant::Gone);
        if let Some(allocation) = self.get(tenant) {
            allocation.released = allocation.released.min(moment);
            allocation.died = moment;
        } else {
            self.faults.repeated_frees += usize::from(tenant.is_some());
            // The ring was cut between this block's two frees.
            let released = if self.records_releases { Moment::START } else { moment };
            self.old.push(Allocation { released, died: moment, ..Allocation::first_seen_in(event) });
        }
    }

    /// Brings in the final state: its blocks have true sizes, and some are older than the trace.
    fn reconcile<'a>(&mut self, blocks: impl Iterator<Item = &'a Block>, end: Moment) {
        let mut confirmed = HashSet::default();
        for block in blocks {
            let tenant = self.tenants.get(&block.address).copied();
            if let Some(allocation) = self.get(tenant) {
                allocation.block_bytes = block.size_bytes;
                if allocation.stack == StackId::EMPTY {
                    allocation.stack = block.stack;
                }
                let is_revived = allocation.released != Moment::NEVER && block.state == BlockState::Allocated;
                self.faults.revived_blocks += usize::from(is_revived);
                confirmed.insert(block.address);
            } else if tenant.is_some() {
                self.faults.unexplained_blocks += 1;
            } else {
                self.old.push(Allocation {
                    block_bytes: block.size_bytes,
                    released: if block.state == BlockState::PendingFree {
                        Moment::START
                    } else {
                        Moment::NEVER
                    },
                    stack: block.stack,
                    details: block.details,
                    ..Allocation::older_than_trace(block.address, block.requested_bytes)
                });
            }
        }
        for (address, tenant) in std::mem::take(&mut self.tenants) {
            match self.get(Some(tenant)) {
                Some(_) if confirmed.contains(&address) => {}
                // `skip_actions` dropped its `free_completed`.
                Some(allocation) if allocation.released <= end => allocation.died = allocation.released,
                Some(&mut Allocation { size_bytes, .. }) => self.faults.vanished.push(size_bytes),
                None => {}
            }
        }
    }
}
