//! How long uploads are kept.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use regex::Regex;

/// As in `6m` or `1h 30 M`. In ISO 8601, `P6M` and `PT6M` say which they mean.
static BARE_M: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^[^p]*\d\s*m(?:[^a-z]|$)").expect("the pattern is valid"));

/// Months and years are those of the calendar.
#[derive(Clone, Copy, Debug)]
pub struct Retention(Span);

impl FromStr for Retention {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if BARE_M.is_match(text) {
            return Err("`m` could be minutes or months: write 6mo for months, or 6min for minutes");
        }
        let span = text.parse::<Span>().ok().filter(|span| span.is_positive());
        span.map(Self).ok_or("expected an age such as 12h, 90d, 4w, 6mo or 1y")
    }
}

impl Retention {
    /// What was created before this time has expired.
    pub(super) fn cutoff(self, now: Timestamp) -> Timestamp {
        now.to_zoned_datetime(TimeZone::UTC)
            .checked_sub(self.0)
            .map_or(Timestamp::UNIX_EPOCH, |time| time.timestamp())
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let printer =
            SpanPrinter::new().designator(Designator::Verbose).spacing(Spacing::BetweenUnitsAndDesignators);
        f.write_str(&printer.span_to_string(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn months_and_minutes_cannot_be_mixed_up() {
        let now: Timestamp = "2026-08-31T12:00:00Z".parse().unwrap();
        let cases = [
            ("6mo", "6 months", "2026-02-28T12:00:00Z"),
            ("6 months", "6 months", "2026-02-28T12:00:00Z"),
            ("P6M", "6 months", "2026-02-28T12:00:00Z"),
            ("1y", "1 year", "2025-08-31T12:00:00Z"),
            ("90d", "90 days", "2026-06-02T12:00:00Z"),
            ("6min", "6 minutes", "2026-08-31T11:54:00Z"),
        ];
        for (text, shown, cutoff) in cases {
            let retention: Retention = text.parse().unwrap();
            assert_eq!(
                (retention.to_string(), retention.cutoff(now).to_string()),
                (shown.into(), cutoff.into())
            );
        }
        for text in ["6m", "6M", "6 m", "1y6m", "6m2d", "1.5m"] {
            assert!(text.parse::<Retention>().unwrap_err().contains("minutes or months"), "{text}");
        }
        assert!(["0d", "-1d", "soon"].iter().all(|text| text.parse::<Retention>().is_err()));
    }
}
