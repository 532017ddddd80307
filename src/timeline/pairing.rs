//! Pairs each `alloc` with its frees. Addresses are reused all the time, so one names a block only
//! while that block is alive.

use foldhash::{HashMap, HashSet};

use super::Allocation;
use super::faults::Faults;
use crate::model::{Action, Block, BlockState, Device, Event, Id, Moment, StackId};

/// All allocations in order of birth, and what did not add up.
pub(super) fn rebuild(device: &Device) -> (Vec<Allocation>, Faults) {
    let events = &device.events;
    let mut pairing = Pairing {
        records_releases: events.len() == 1 || events.has_any(&[Action::FreeRequested]),
        ..Pairing::default()
    };
    // With room for the old ones, which go in front.
    let final_blocks: usize = device.segments.iter().map(|segment| segment.blocks.len()).sum();
    pairing.traced.reserve(events.count(Action::Alloc) + final_blocks);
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
    pairing.reconcile(device, events.end());
    let mut allocations = pairing.traced;
    allocations.splice(..0, pairing.old);
    (allocations, pairing.faults)
}

/// The final state's blocks alone, as if there were no trace.
pub(super) fn at_dump(device: &Device) -> Vec<Allocation> {
    let mut pairing = Pairing::default();
    pairing.reconcile(device, Moment::START);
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

    /// Brings in the final state, and ends or names the allocations that it lacks.
    fn reconcile(&mut self, device: &Device, end: Moment) {
        let blocks = device.segments.iter().flat_map(|segment| &segment.blocks);
        let mut final_addresses = HashSet::default();
        for block in blocks {
            self.add_final_block(block);
            final_addresses.insert(block.address);
        }
        for (address, tenant) in std::mem::take(&mut self.tenants) {
            match self.get(Some(tenant)) {
                Some(_) if final_addresses.contains(&address) => {}
                // `skip_actions` dropped its `free_completed`.
                Some(allocation) if allocation.released <= end => allocation.died = allocation.released,
                Some(&mut Allocation { size_bytes, .. }) => self.faults.vanished.push(size_bytes),
                None => {}
            }
        }
    }

    /// A final block gives its allocation the true size, or is one that the trace never mentions.
    fn add_final_block(&mut self, block: &Block) {
        let tenant = self.tenants.get(&block.address).copied();
        let is_pending = block.state == BlockState::PendingFree;
        if let Some(allocation) = self.get(tenant) {
            allocation.block_bytes = block.size_bytes;
            if allocation.stack == StackId::EMPTY {
                allocation.stack = block.stack;
            }
            let is_revived = allocation.released != Moment::NEVER && !is_pending;
            self.faults.revived_blocks += usize::from(is_revived);
        } else if tenant.is_some() {
            self.faults.unexplained_blocks += 1;
        } else {
            self.old.push(Allocation {
                block_bytes: block.size_bytes,
                released: if is_pending { Moment::START } else { Moment::NEVER },
                stack: block.stack,
                details: block.details,
                ..Allocation::older_than_trace(block.address, block.requested_bytes)
            });
        }
    }
}
