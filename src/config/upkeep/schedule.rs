//! Cron specs, with TiCDC's meaning. The `cron` crate finds the times, but it counts weekdays from
//! 1, needs both day fields to match, and takes a year. So it is given each field as a plain list.

use std::{collections::BTreeSet, fmt};

use chrono::DateTime;
use jiff::{SignedDuration, Timestamp, civil, tz::TimeZone};

use crate::model::{Error, Result};

const REMEDY: &str = "write `second minute hour day-of-month month [day-of-week]`: seconds come \
    first, so '0 0 2 * * *' is 02:00 each day. '@daily', '@hourly' and '@every 90m' work too";
const SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 0 1 1 *"),
    ("@annually", "0 0 0 1 1 *"),
    ("@monthly", "0 0 0 1 * *"),
    ("@weekly", "0 0 0 * * 0"),
    ("@daily", "0 0 0 * * *"),
    ("@midnight", "0 0 0 * * *"),
    ("@hourly", "0 0 * * * *"),
];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const FIELDS: [Field; 6] = [
    Field { name: "second", min: 0, max: 59, words: &[], crate_min: 0 },
    Field { name: "minute", min: 0, max: 59, words: &[], crate_min: 0 },
    Field { name: "hour", min: 0, max: 23, words: &[], crate_min: 0 },
    Field { name: "day of the month", min: 1, max: 31, words: &[], crate_min: 1 },
    Field { name: "month", min: 1, max: 12, words: &MONTHS, crate_min: 1 },
    Field { name: "day of the week", min: 0, max: 6, words: &WEEKDAYS, crate_min: 1 },
];

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    spec: String,
    times: Times,
}

#[derive(Clone, Debug)]
enum Times {
    Every(SignedDuration),
    /// Whenever any of these matches the wall clock.
    Matching(Vec<cron::Schedule>),
}

impl Schedule {
    pub(super) fn parse(spec: &str) -> Result<Self> {
        let spec = spec.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        let times = Times::parse(&spec).map_err(|cause| Error::usage(cause, REMEDY))?;
        let schedule = Self { spec, times };
        match schedule.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC) {
            Some(_) => Ok(schedule),
            None => Err(Error::usage("it names a day that never comes", REMEDY)),
        }
    }

    /// A crontab line has five fields too, and means something else by them.
    pub(super) fn looks_like_crontab(&self) -> bool {
        matches!(self.times, Times::Matching(_)) && self.spec.split(' ').count() == 5
    }

    #[cfg(feature = "server")]
    pub(crate) fn is_period(&self) -> bool {
        matches!(self.times, Times::Every(_))
    }

    /// A time that the zone's clocks skip is put off by the length of the skip. One that they
    /// repeat comes once.
    pub(crate) fn next_after(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let patterns = match &self.times {
            Times::Every(period) => return now.checked_add(*period).ok(),
            Times::Matching(patterns) => patterns,
        };
        let next = next_match(patterns, zone.to_datetime(now))?;
        let instants = zone.to_ambiguous_timestamp(next);
        [instants.compatible(), instants.later()].into_iter().flatten().find(|time| *time > now)
    }
}

/// The crate knows nothing of our zones, so it sees the wall clock as if it were UTC.
fn next_match(patterns: &[cron::Schedule], clock: civil::DateTime) -> Option<civil::DateTime> {
    let clock = DateTime::from_timestamp(TimeZone::UTC.to_timestamp(clock).ok()?.as_second(), 0)?;
    let next = patterns.iter().filter_map(|pattern| pattern.after(&clock).next()).min()?;
    Some(TimeZone::UTC.to_datetime(Timestamp::from_second(next.timestamp()).ok()?))
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.spec)
    }
}

impl Times {
    fn parse(spec: &str) -> Result<Self, String> {
        if let Some(period) = spec.strip_prefix("@every ") {
            let period = period.parse().ok().filter(|p: &SignedDuration| p.as_secs() >= 1);
            return period.map(Self::Every).ok_or("@every needs a period of 1s or more".into());
        }
        let spec = SHORTHANDS.iter().find(|(name, _)| *name == spec).map_or(spec, |(_, is)| is);
        if spec.starts_with('@') {
            return Err("there is no such shorthand".into());
        }
        let texts = match spec.split_whitespace().collect::<Vec<_>>()[..] {
            [second, minute, hour, day, month] => [second, minute, hour, day, month, "*"],
            [second, minute, hour, day, month, week] => [second, minute, hour, day, month, week],
            ref other => return Err(format!("it needs 5 or 6 fields, and has {}", other.len())),
        };
        let lists = FIELDS.iter().zip(texts).map(|(field, text)| field.as_list(text));
        let lists = lists.collect::<Result<Vec<_>, _>>()?;
        let (time, day, month, weekday) = (lists[..3].join(" "), &*lists[3], &lists[4], &*lists[5]);
        // Either day field may match, unless one has a star, even with a step.
        let days = match [texts[3], texts[5]].iter().any(|text| text.contains(['*', '?'])) {
            true => vec![(day, weekday)],
            false => vec![(day, "*"), ("*", weekday)],
        };
        let pattern = |(day, weekday)| format!("{time} {day} {month} {weekday}").parse();
        let patterns = days.into_iter().map(pattern).collect::<Result<_, cron::error::Error>>();
        patterns.map(Self::Matching).map_err(|error| error.to_string())
    }
}

struct Field {
    name: &'static str,
    min: usize,
    max: usize,
    /// For the values from `min` up.
    words: &'static [&'static str],
    /// What the `cron` crate calls `min`.
    crate_min: usize,
}

impl Field {
    fn as_list(&self, text: &str) -> Result<String, String> {
        let Self { name, min, max, words, crate_min } = self;
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            values.extend(self.values(item).ok_or_else(|| {
                let words = match words {
                    [first, .., last] => format!(" ({first} to {last})"),
                    _ => String::new(),
                };
                format!(
                    "the {name} must be *, a value from {min} to {max}{words}, a range, or a list \
                     of those, each with an optional /step"
                )
            })?);
        }
        let values = values.iter().map(|value| (value - min + crate_min).to_string());
        Ok(values.collect::<Vec<_>>().join(","))
    }

    fn values(&self, item: &str) -> Option<impl Iterator<Item = usize>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if matches!(range, "*" | "?") => (self.min, self.max),
            None if step.is_some() => (self.value(range)?, self.max),
            None => (self.value(range)?, self.value(range)?),
        };
        (first <= last).then(|| (first..=last).step_by(step.unwrap_or(1)))
    }

    fn value(&self, text: &str) -> Option<usize> {
        let named = self.words.iter().position(|word| *word == text).map(|at| at + self.min);
        named.or(text.parse().ok()).filter(|value| (self.min..=self.max).contains(value))
    }
}

#[cfg(test)]
mod tests {
    use std::iter::successors;

    use proptest::prelude::*;

    use super::*;
    use crate::config::tests::seeded;

    /// The next three runs, as the zone's clocks show them.
    fn runs(spec: &str, zone: &str, after: &str) -> String {
        let (schedule, zone) = (Schedule::parse(spec).unwrap(), TimeZone::get(zone).unwrap());
        let times = successors(after.parse().ok(), |now| schedule.next_after(*now, &zone));
        let show =
            |time: Timestamp| time.to_zoned_datetime(zone.clone()).strftime("%a %d %T").to_string();
        times.skip(1).take(3).map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_spec_means_what_it_does_to_ticdc() {
        for (spec, expected) in [
            ("0 0 2 * * *", "Thu 01 02:00:00, Fri 02 02:00:00, Sat 03 02:00:00"),
            ("0 2 * * * *", "Thu 01 00:02:00, Thu 01 01:02:00, Thu 01 02:02:00"),
            ("0 2 * * *", "Thu 01 00:02:00, Thu 01 01:02:00, Thu 01 02:02:00"),
            (" 0  0\t0 ? JAN 0 ", "Sun 04 00:00:00, Sun 11 00:00:00, Sun 18 00:00:00"),
            ("0 0 0 * * 1,fri-6", "Fri 02 00:00:00, Sat 03 00:00:00, Mon 05 00:00:00"),
            ("0 0 0 * * mon/2", "Fri 02 00:00:00, Mon 05 00:00:00, Wed 07 00:00:00"),
            ("0 0 0 6 * sun", "Sun 04 00:00:00, Tue 06 00:00:00, Sun 11 00:00:00"),
            ("0 0 0 */2 * sun", "Sun 11 00:00:00, Sun 25 00:00:00, Sun 01 00:00:00"),
            ("10/20 */90 ? * *", "Thu 01 00:00:10, Thu 01 00:00:30, Thu 01 00:00:50"),
            ("0 0 0 29 feb", "Tue 29 00:00:00, Sun 29 00:00:00, Fri 29 00:00:00"),
            ("@weekly", "Sun 04 00:00:00, Sun 11 00:00:00, Sun 18 00:00:00"),
            ("@midnight", "Fri 02 00:00:00, Sat 03 00:00:00, Sun 04 00:00:00"),
            ("@every 1h30m", "Thu 01 01:30:00, Thu 01 03:00:00, Thu 01 04:30:00"),
        ] {
            assert_eq!(runs(spec, "Asia/Tokyo", "2026-01-01T00:00:00+09:00"), expected, "{spec}");
        }
    }

    #[test]
    fn a_daily_run_comes_once_on_the_days_when_clocks_change() {
        let runs = |spec, after| runs(spec, "America/New_York", after);
        assert_eq!(
            runs("0 0 2 * * *", "2026-03-07T00:00:00-05:00"),
            "Sat 07 02:00:00, Sun 08 03:00:00, Mon 09 02:00:00"
        );
        let repeated = "Sun 01 01:30:00, Mon 02 01:30:00, Tue 03 01:30:00";
        assert_eq!(runs("0 30 1 * * *", "2026-11-01T00:00:00-04:00"), repeated);
        assert_eq!(runs("0 30 1 * * *", "2026-11-01T01:10:00-05:00"), repeated);
    }

    #[test]
    fn a_bad_spec_names_its_fault_and_explains_the_fields() {
        for (spec, expected) in [
            ("0 2 * *", "has 4"),
            ("0 0 2 * * * 2026", "has 7"),
            ("0 0 2 * * 7", "day of the week must be *, a value from 0 to 6 (sun to sat)"),
            ("0 0 24 * * *", "the hour must"),
            ("0 0 5-2 * * *", "the hour must"),
            ("*/0 * * * * *", "the second must"),
            ("0 0 2 L * *", "the day of the month must"),
            ("0 0 2 30 2 *", "never comes"),
            ("TZ=UTC 0 0 2 * *", "the second must"),
            ("@reboot", "no such shorthand"),
            ("@every 0s", "1s or more"),
        ] {
            let message = Schedule::parse(spec).unwrap_err().to_string();
            assert!(message.contains(expected), "{spec}: {message}");
            assert!(message.contains("seconds come first"), "{spec}: {message}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_next_run_is_the_first_that_a_search_by_days_finds(
            (hour, day, month, weekday) in (0..24i8, 1..=31i8, 1..=12i8, 0..7i8),
            now in 1_700_000_000..1_900_000_000i64,
        ) {
            let now = Timestamp::from_second(now).unwrap();
            let days = TimeZone::UTC.to_datetime(now).date().series(jiff::Span::new().days(1));
            let expected = days
                .filter(|date| [month, 12].contains(&date.month()))
                .filter(|date| date.day() == day || date.weekday().to_sunday_zero_offset() == weekday)
                .map(|date| TimeZone::UTC.to_timestamp(date.at(hour, 5, 7, 0)).unwrap())
                .find(|time| *time > now);
            let schedule = Schedule::parse(&format!("7 5 {hour} {day} {month},12 {weekday}"));
            prop_assert_eq!(schedule.unwrap().next_after(now, &TimeZone::UTC), expected);
        }
    }
}
