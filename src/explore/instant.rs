//! The one moment that a picture or a summary of a view breaks down, and what narrows it.

use super::chart::{Heights, Scale};
use super::view::View;
use crate::analysis::DeviceView;
use crate::model::{Bytes, Moment};

/// The cursor if the zoom shows it, else the zoom's highest state.
pub fn shown(device: DeviceView, view: &View) -> Moment {
    let (window, cursor) = (Scale::new(device, view).moments(), view.cursor(device));
    if window.contains(&cursor) {
        cursor
    } else {
        Heights::of(device, view).total(device).peak_in(window).moment
    }
}

/// Such as `Only Activations. Highlighted: “mlp”, with 164 MiB at the peak.` None for a view that shows everything.
pub fn narrowing(device: DeviceView, view: &View, moment: Moment) -> Option<String> {
    let selection = view.selection(device);
    let only = selection.category_names(device).map(|names| format!("Only {names}."));
    let highlighted = selection.conditions(device).map(|conditions| {
        let bytes = device.timeline.bytes_of(&selection.alive_at(device, moment));
        format!("Highlighted: {conditions}, with {} {}.", Bytes(bytes), device.at(moment))
    });
    only.into_iter().chain(highlighted).reduce(|first, second| format!("{first} {second}"))
}
