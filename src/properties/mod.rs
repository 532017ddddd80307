//! Seeded property tests of the way from bytes to levels, against a simulated allocator.

mod pickler;
mod simulation;

use std::io::Read;

use pickler::{Manner, pickle};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use simulation::{Levels, Move, Simulation};

use crate::export::csv;
use crate::model::{MIB, Moment};
use crate::timeline::Timeline;
use crate::{Analysis, Limits, Report, Rules, import};

const CUDA_BASE: u64 = 0x7f00_0000_0000;
const XPU_BASE: u64 = 0xff00_0000_0000_0000;

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let bytes = prop_oneof![1..2000u64, MIB - 600..MIB + 600, MIB..24 * MIB];
    let one = prop_oneof![
        8 => (bytes, any::<u8>()).prop_map(|(bytes, stack)| Move::Alloc { bytes, stack }),
        6 => any::<usize>().prop_map(|pick| Move::Free { pick }),
        1 => any::<usize>().prop_map(|pick| Move::Release { pick }),
        1 => Just(Move::CompleteFrees),
        1 => Just(Move::EmptyCache),
    ];
    prop::collection::vec(one, 0..70)
}

fn analyse(input: impl Read) -> Analysis {
    Analysis::read(input, &Limits::default(), &Rules::default()).unwrap()
}

fn analyse_value(snapshot: &Value) -> Analysis {
    analyse(&pickle(snapshot, Manner::Cpp)[..])
}

/// All that a user can get out of a file.
fn outputs(input: impl Read) -> String {
    let analysis = analyse(input);
    let mut text = serde_json::to_vec(&Report::new(&analysis)).unwrap();
    csv::write(analysis.default_device(), analysis.default_device().timeline.ids(), &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn levels(timeline: &Timeline) -> Vec<Levels> {
    let at = |moment| Levels {
        requested: timeline.requested.at(moment),
        allocated: timeline.allocated().at(moment),
        active: timeline.alive_at(moment).into_iter().map(|id| timeline[id].block_bytes).sum(),
        reserved: timeline.reserved.at(moment),
    };
    (0..=timeline.end.0).map(Moment).map(at).collect()
}

/// Gives a few bytes at a time, as a slow upload does.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        (&mut self.0).take(self.1 as u64).read(out)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_trace_reads_the_same_in_every_form(moves in moves(), is_xpu: bool, batch in 1..9usize, sip in 1..99usize) {
        let simulation = Simulation::run(if is_xpu { XPU_BASE } else { CUDA_BASE }, &moves);
        let snapshot = simulation.snapshot(&simulation.trace);
        let clean = pickle(&snapshot, Manner::Python { batch: 1000 });
        let json = serde_json::to_vec_pretty(&snapshot).unwrap();
        let expected = outputs(&clean[..]);
        let forms = [
            pickle(&snapshot, Manner::Python { batch }),
            pickle(&snapshot, Manner::Cpp),
            serde_pickle::to_vec(&snapshot, serde_pickle::SerOptions::new()).unwrap(),
            zstd::encode_all(&json[..], 1).unwrap(),
            json,
            clean,
        ];
        for form in forms {
            prop_assert_eq!(&outputs(Trickle(&form, sip)), &expected);
        }
    }

    #[test]
    fn every_level_is_the_allocators_at_every_event(moves in moves(), cut: Index) {
        let simulation = Simulation::run(CUDA_BASE, &moves);
        // A ring that is cut where no block is alive looks like a whole trace without its `segment_alloc`s.
        let cut = Some(cut.index(simulation.trace.len())).filter(|&cut| simulation.levels[cut].requested > 0);
        for dropped in [0].into_iter().chain(cut) {
            let analysis = analyse_value(&simulation.snapshot(&simulation.trace[dropped..]));
            let view = analysis.default_device();
            let found = levels(view.timeline);
            prop_assert_eq!(analysis.warnings().next(), None);
            for (moment, (found, truth)) in found.iter().zip(&simulation.levels[dropped..]).enumerate() {
                prop_assert!(found.requested <= found.active && found.active <= found.reserved);
                prop_assert_eq!(view.label_bytes_at(Moment(moment as u32)).iter().sum::<u64>(), found.requested);
                // A block that is older than the trace may hide a remainder that nothing shows.
                let unknown = if dropped == 0 { *truth } else { *found };
                prop_assert_eq!(*found, Levels { allocated: unknown.allocated, active: unknown.active, ..*truth });
            }
            prop_assert_eq!(found.last(), simulation.levels.last());
        }
    }

    #[test]
    fn skipped_actions_give_right_levels_or_a_warning(moves in moves()) {
        const ACTIONS: [&str; 5] = ["alloc", "free_requested", "free_completed", "segment_alloc", "segment_free"];
        // A delayed free has two moments, of which a trace with one kind of free keeps either.
        let moves: Vec<_> = moves.into_iter().filter(|next| !matches!(next, Move::Release { .. })).collect();
        let simulation = Simulation::run(CUDA_BASE, &moves);
        for subset in 1..1 << ACTIONS.len() {
            let skipped: Vec<_> = (0..ACTIONS.len()).filter(|bit| subset >> bit & 1 == 1).map(|bit| ACTIONS[bit]).collect();
            check_skipping(&simulation, &skipped)?;
        }
    }

    #[test]
    fn a_cut_or_a_changed_byte_never_panics(moves in moves(), place: Index, byte: u8) {
        let simulation = Simulation::run(CUDA_BASE, &moves);
        let snapshot = simulation.snapshot(&simulation.trace);
        for mut file in [pickle(&snapshot, Manner::Python { batch: 1000 }), snapshot.to_string().into_bytes()] {
            let place = 1 + place.index(file.len() - 1);
            prop_assert_eq!(import::read(&file[..place], &Limits::default()).unwrap_err().code(), "truncated");
            file[place] = byte;
            if let Ok(analysis) = Analysis::read(&file[..], &Limits::default(), &Rules::default()) {
                for device in Report::new(&analysis).devices {
                    prop_assert_eq!(device.peak_categories.values().sum::<u64>(), device.peak_bytes);
                }
            }
        }
    }
}

fn check_skipping(simulation: &Simulation, skipped: &[&str]) -> Result<(), TestCaseError> {
    let is_kept = |entry: &Value| !skipped.iter().any(|&action| entry["action"] == action);
    let trace: Vec<_> = simulation.trace.iter().filter(|entry| is_kept(entry)).cloned().collect();
    if trace.len() <= 1 {
        return Ok(());
    }
    let analysis = analyse_value(&simulation.snapshot(&trace));
    let timeline = analysis.default_device().timeline;
    let (found, last) = (levels(timeline), simulation.levels[simulation.trace.len()]);
    prop_assert_eq!(found[trace.len()], last, "without {:?}", skipped);
    if !timeline.has_history() {
        let is_warned = analysis.warnings().any(|warning| warning.contains("cannot be known"));
        prop_assert!(is_warned);
        prop_assert!(
            skipped.contains(&"alloc")
                || skipped.iter().filter(|action| action.starts_with("free")).count() == 2
        );
    } else if !(skipped.contains(&"alloc") && skipped.contains(&"segment_alloc")) {
        // With neither of those two, a trace can be a true record of blocks that were all there before.
        let highest = |levels: &[Levels], of: fn(&Levels) -> u64| levels.iter().map(of).max();
        prop_assert_eq!(highest(&found, |at| at.requested), highest(&simulation.levels, |at| at.requested));
        if timeline.has_reserved() {
            prop_assert_eq!(found[0].reserved, 0, "without {:?}", skipped);
            prop_assert_eq!(highest(&found, |at| at.reserved), highest(&simulation.levels, |at| at.reserved));
        } else {
            prop_assert!(skipped.iter().any(|action| action.starts_with("segment")));
            prop_assert!(analysis.warnings().any(|warning| warning.contains("known only at the dump")));
        }
    }
    Ok(())
}
