//! A trace in Chrome's JSON format, which Perfetto opens: a counter for each category and level,
//! slices for steps, phases and annotations, and marks at the peak and each OOM.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::analysis::{DeviceView, Tally};
use crate::explore::annotations::Annotations;
use crate::explore::chart::Scale;
use crate::explore::view::{Axis, View, event_of};
use crate::model::{Bytes, Id, Moment};

const NS_PER_US: i128 = 1000;
const PROCESS: u32 = 1;
const TRACKS: [&str; 3] = ["Steps", "Phases", "Peak and OOMs"];
const STEPS: usize = 1;
const PHASES: usize = 2;
const MARKS: usize = 3;
/// Each lane of `record_function` ranges has a track, from this one on.
const FIRST_LANE: usize = 4;

pub fn write(device: DeviceView, window: RangeInclusive<Moment>, out: &mut impl Write) -> io::Result<()> {
    let name = device.device.id.to_string();
    let process = json!({"ph": "M", "pid": PROCESS, "name": "process_name", "args": {"name": name}});
    write!(out, "{{\"traceEvents\":[\n{process}")?;
    let mut trace = Trace { clock: Clock::new(device, &window), device, window, out };
    let lanes = Annotations::of(device).lanes.iter().map(|_| "Annotations");
    for (track, name) in (1..).zip(TRACKS.into_iter().chain(lanes)) {
        trace.record(
            json!({"ph": "M", "pid": PROCESS, "tid": track, "name": "thread_name", "args": {"name": name}}),
        )?;
    }
    trace.slices()?;
    trace.marks()?;
    trace.categories()?;
    trace.levels()?;
    writeln!(out, "\n]}}")
}

/// Nanoseconds since the first event. Events within one microsecond get a nanosecond each, as a
/// counter would else lose their spike. Without times, an event takes a microsecond.
struct Clock {
    first: Moment,
    /// For each moment of the window, and then its end.
    times_ns: Vec<i128>,
}

impl Clock {
    fn new(device: DeviceView, window: &RangeInclusive<Moment>) -> Self {
        let scale = Scale::new(device, &View { x: Some(Axis::Time), ..View::default() });
        let times_ns = (window.start().0..=window.end().next().0).scan(-1, |latest, moment| {
            *latest = (i128::from(scale.position(Moment(moment))) * NS_PER_US).max(*latest + 1);
            Some(*latest)
        });
        Self { first: *window.start(), times_ns: times_ns.collect() }
    }

    /// Outside the window it stands still.
    fn ns(&self, moment: Moment) -> i128 {
        self.times_ns[moment.index().saturating_sub(self.first.index()).min(self.times_ns.len() - 1)]
    }
}

fn micros(ns: i128) -> f64 {
    ns as f64 / NS_PER_US as f64
}

struct Trace<'a, W> {
    device: DeviceView<'a>,
    window: RangeInclusive<Moment>,
    clock: Clock,
    out: &'a mut W,
}

impl<W: Write> Trace<'_, W> {
    fn record(&mut self, record: Value) -> io::Result<()> {
        write!(self.out, ",\n{record}")
    }

    fn slices(&mut self) -> io::Result<()> {
        let training = self.device.training;
        for step in training.steps() {
            self.slice(STEPS, &format!("Step {}", step.number), step.start, step.end)?;
        }
        for span in &training.phases().spans {
            self.slice(PHASES, span.phase.key(), span.start, span.end)?;
        }
        let strings = &self.device.analysis.snapshot.stacks.strings;
        for (track, lane) in (FIRST_LANE..).zip(&Annotations::of(self.device).lanes) {
            lane.iter().try_for_each(|span| self.slice(track, &strings[span.name], span.start, span.end))?;
        }
        Ok(())
    }

    fn slice(&mut self, track: usize, name: &str, start: Moment, end: Moment) -> io::Result<()> {
        let (from, to) = (self.clock.ns(start.next()), self.clock.ns(end.next()));
        if from == to {
            return Ok(());
        }
        let (time, duration) = (micros(from), micros(to - from));
        self.record(
            json!({"ph": "X", "pid": PROCESS, "tid": track, "name": name, "ts": time, "dur": duration}),
        )
    }

    fn marks(&mut self) -> io::Result<()> {
        let peak = self.device.timeline.peak();
        let ooms = self.device.ooms.iter().map(|&oom| ("Out of memory".to_owned(), Moment::after(oom)));
        for (name, moment) in ooms.chain([(format!("Peak {}", Bytes(peak.bytes)), peak.moment)]) {
            if self.window.contains(&moment) {
                let (time, args) = (micros(self.clock.ns(moment)), json!({"event": event_of(moment)}));
                self.record(json!({
                    "ph": "i", "s": "t", "pid": PROCESS, "tid": MARKS, "name": name, "ts": time, "args": args
                }))?;
            }
        }
        Ok(())
    }

    fn categories(&mut self) -> io::Result<()> {
        let DeviceView { analysis, timeline, training, .. } = self.device;
        let (first, last) = (*self.window.start(), *self.window.end());
        let names: Vec<_> =
            analysis.labels.iter().map(|(_, label)| Value::from(label.title()).to_string()).collect();
        let mut levels = self.device.label_bytes_at(first);
        for (label, _) in Tally::of(self.device, timeline.alive_during(first..=last)).largest_labels() {
            self.sample(&names[label.index()], first, levels[label.index()])?;
        }
        for (moment, id) in timeline.changes_between(first, last) {
            let (label, allocation) = (training[id].label.index(), &timeline[id]);
            if allocation.born == moment {
                levels[label] += allocation.size_bytes;
            } else {
                levels[label] -= allocation.size_bytes;
            }
            self.sample(&names[label], moment, levels[label])?;
        }
        Ok(())
    }

    fn levels(&mut self) -> io::Result<()> {
        let timeline = self.device.timeline;
        let levels = [
            ("requested", &timeline.requested),
            ("allocated", timeline.allocated()),
            ("reserved", &timeline.reserved),
        ];
        for (name, level) in levels {
            let (name, mut shown) = (Value::from(format!("Total {name}")).to_string(), None);
            for moment in (self.window.start().0..=self.window.end().0).map(Moment) {
                let bytes = level.at(moment);
                if shown.replace(bytes) != Some(bytes) {
                    self.sample(&name, moment, bytes)?;
                }
            }
        }
        Ok(())
    }

    /// These come by the million, so they are written without building a JSON value.
    fn sample(&mut self, quoted_name: &str, moment: Moment, bytes: u64) -> io::Result<()> {
        let time = micros(self.clock.ns(moment));
        write!(
            self.out,
            ",\n{{\"ph\":\"C\",\"pid\":{PROCESS},\"name\":{quoted_name},\"ts\":{time},\"args\":{{\"bytes\":{bytes}}}}}"
        )
    }
}
