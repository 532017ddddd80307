use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Command::{Allocate, EmptyCache, Free};
use super::caching::Grant;
use super::policy::Policy;
use super::script::*;
use super::*;
use crate::model::{Device, MIB, PoolId, Settings};

fn plain() -> Policy {
    Policy::new(&Settings::default(), &Device::default())
}

fn expandable() -> Policy {
    Policy::new(&Settings { expandable_segments: true, ..Settings::default() }, &Device::default())
}

fn split_below(mebibytes: u64) -> Policy {
    Policy::new(
        &Settings { max_split_bytes: Some(mebibytes * MIB), ..Settings::default() },
        &Device::default(),
    )
}

/// Later segments lie at lower addresses, as they mostly do on a GPU.
fn script(bytes: &[u64], commands: &[Command]) -> Script {
    let request =
        |(index, &bytes)| Request { bytes, address: (1000 - index as u64) << 32, ..Request::default() };
    Script {
        requests: bytes.iter().enumerate().map(request).collect(),
        commands: commands.to_vec(),
        ..Script::default()
    }
}

fn peak_mebibytes(script: &Script, policy: &Policy) -> u64 {
    script.run(policy).peak_reserved_bytes / MIB
}

#[test]
fn a_miss_reserves_by_the_size_of_the_request() {
    let reserved = [1, MIB, MIB + 1, 10 * MIB, 21 * MIB]
        .map(|bytes| peak_mebibytes(&script(&[bytes], &[Allocate(0)]), &plain()));
    assert_eq!(reserved, [2, 2, 20, 10, 22]);
}

#[test]
fn the_size_of_large_segments_is_read_from_the_settings_text() {
    let settings =
        Settings { config: "backend:native, large_segment_size_mb: 64".into(), ..Settings::default() };
    assert_eq!(
        peak_mebibytes(&script(&[2 * MIB], &[Allocate(0)]), &Policy::new(&settings, &Device::default())),
        64
    );
}

#[test]
fn streams_and_private_pools_lend_nothing() {
    let mut script = script(&[30 * MIB; 2], &[Allocate(0), Free(0), Allocate(1), Free(1), EmptyCache]);
    assert_eq!(peak_mebibytes(&script, &plain()), 30);
    script.requests[1].stream = 7;
    assert_eq!(peak_mebibytes(&script, &plain()), 60);
    script.requests[1].pool = PoolId(0, 1);
    assert_eq!(script.run(&plain()).final_reserved_bytes, 30 * MIB);
}

#[test]
fn ties_go_to_the_lowest_address_or_the_oldest_segment() {
    let script = script(&[30 * MIB; 3], &[Allocate(0), Allocate(1), Free(0), Free(1), Allocate(2)]);
    for (prefers_oldest_segment, reused) in [(false, 1), (true, 0)] {
        let mut policy = plain();
        policy.prefers_oldest_segment = prefers_oldest_segment;
        let mut last = None;
        script.watch(&policy, |_, grant| {
            last = grant;
            true
        });
        assert_eq!(last.unwrap().address, script.requests[reused].address);
    }
}

#[test]
fn a_refusal_releases_the_cache_and_retries() {
    let script = script(&[40 * MIB, 60 * MIB], &[Allocate(0), Free(0), Allocate(1)]);
    let outcome = script.run(&plain().within(70 * MIB));
    assert_eq!((outcome.peak_reserved_bytes, outcome.retries, outcome.failures), (60 * MIB, 1, 0));
    assert_eq!(script.smallest_capacity(&plain(), 0, 100 * MIB), 60 * MIB);
}

#[test]
fn a_small_block_pins_a_large_segment_unless_the_settings_prevent_it() {
    let script = script(&[100 * MIB, 4 * MIB, 100 * MIB], &[Allocate(0), Free(0), Allocate(1), Allocate(2)]);
    assert!(!script.completes(&plain().within(150 * MIB)));
    assert_eq!(peak_mebibytes(&script, &split_below(64)), 120);
    assert_eq!(peak_mebibytes(&script, &expandable()), 120);
}

#[test]
fn only_whole_pages_are_unmapped_and_a_gap_is_mapped_again() {
    let commands = [Allocate(0), Allocate(1), Allocate(2), Free(1), EmptyCache];
    let mut script = script(&[10 * MIB, 60 * MIB, 10 * MIB, 60 * MIB], &commands);
    assert_eq!(script.run(&expandable()).final_reserved_bytes, 40 * MIB);
    script.commands.push(Allocate(3));
    assert_eq!(script.run(&expandable()).final_reserved_bytes, 80 * MIB);
}

#[test]
fn an_absurd_request_fails() {
    assert!(!script(&[u64::MAX], &[Allocate(0)]).completes(&expandable()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn blocks_never_overlap_and_all_memory_comes_back(
        lives in prop::collection::vec((1..60 * MIB, 0..8u32, 1..12u32), 1..80),
        capacity in 100 * MIB..400 * MIB,
    ) {
        let bytes: Vec<_> = lives.iter().map(|&(bytes, shift, _)| (bytes >> shift).max(1)).collect();
        let death = |index: u32| index + lives[index as usize].2;
        let mut timed: Vec<_> = (0..lives.len() as u32).flat_map(|index| [(2 * index + 1, Allocate(index)), (2 * death(index), Free(index))]).collect();
        timed.sort_by_key(|&(time, _)| time);
        let commands: Vec<_> = timed.into_iter().map(|(_, command)| command).chain([EmptyCache]).collect();
        for policy in [plain(), expandable(), split_below(32)] {
            let mut live = BTreeMap::<u32, std::ops::Range<u64>>::new();
            let outcome = script(&bytes, &commands).watch(&policy.within(capacity), |index, grant| {
                live.retain(|&other, _| death(other) > index);
                if let Some(Grant { address, .. }) = grant {
                    let end = address + bytes[index as usize];
                    assert!(live.values().all(|other| other.end <= address || end <= other.start));
                    live.insert(index, address..end);
                }
                true
            });
            prop_assert!(outcome.peak_reserved_bytes <= capacity);
            prop_assert_eq!(outcome.final_reserved_bytes, 0);
        }
    }
}
