//! Finds the block that each `annotate` entry is about: the one that its address holds then.

use foldhash::HashMap;

use super::Allocation;
use crate::model::{Action, AllocationId, Device, EventId, Id, Moment};

/// In order of allocation, and for each in order of time.
pub(super) fn find(device: &Device, allocations: &[Allocation]) -> Vec<(AllocationId, EventId)> {
    let mut unborn = allocations.iter().enumerate().peekable();
    let mut tenants: HashMap<u64, usize> = HashMap::default();
    let mut remarks = Vec::new();
    for event in device.events.of_kind(&[Action::Annotate]) {
        let moment = Moment::after(event);
        while let Some((index, allocation)) = unborn.next_if(|(_, allocation)| allocation.born <= moment) {
            tenants.insert(allocation.address, index);
        }
        let tenant = tenants.get(&device.events.address[event.index()]).copied();
        let alive = tenant.filter(|&index| allocations[index].is_alive_at(moment));
        remarks.extend(alive.map(|index| (AllocationId::new(index), event)));
    }
    remarks.sort();
    remarks
}
