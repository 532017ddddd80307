//! Any bytes are either refused or give a timeline, with no panic and no overflow.
//!
//! The modules are included by path, so that fuzzing does not compile the server.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/import/mod.rs"]
mod import;
#[path = "../../src/interrupt.rs"]
mod interrupt;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/timeline/mod.rs"]
mod timeline;

/// Low, so that a refusal costs no more than any other run.
fn limits() -> import::Limits {
    let default = import::Limits::default();
    import::Limits { max_unpacked_bytes: 1 << 20, max_events: 10_000, max_nesting: 16, max_extra_values: 50_000, ..default }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(snapshot) = import::read(bytes, &limits()) else { return };
    for device in &snapshot.devices {
        let timeline = timeline::Timeline::new(&snapshot, device);
        let peak = timeline.peak();
        let alive = timeline.alive_at(peak.moment).into_iter();
        assert_eq!(alive.map(|id| timeline[id].size_bytes).sum::<u64>(), peak.bytes);
    }
});
