//! Decides whether a stored date is old: ISO text, Unix time, Julian day or `YYYYMMDD`.
//!
//! Calling a row old by mistake takes it from its users, so a value that could mean two dates is
//! unreadable rather than guessed at.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::error::{Error, Result};
use super::value::Value;

/// What a number in the date column counts, from 1970-01-01 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Seconds.
    Seconds,
    /// Milliseconds.
    Millis,
    /// Microseconds.
    Micros,
    /// Nanoseconds.
    Nanos,
}

impl Unit {
    fn nanoseconds(self) -> i128 {
        match self {
            Unit::Seconds => 1_000_000_000,
            Unit::Millis => 1_000_000,
            Unit::Micros => 1_000,
            Unit::Nanos => 1,
        }
    }

    /// The unit in which `number` is a plausible date. The gaps hold years, spreadsheet serials,
    /// `YYYYMMDDhhmm` and the like, which would all pass for the 1970s.
    fn by_size(number: i64) -> Option<Unit> {
        match number {
            -9_999_999_999..=0 | 22_000_000..10_000_000_000 => Some(Unit::Seconds),
            300_000_000_000..10_000_000_000_000 => Some(Unit::Millis),
            300_000_000_000_000..10_000_000_000_000_000 => Some(Unit::Micros),
            300_000_000_000_000_000.. => Some(Unit::Nanos),
            _ => None,
        }
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Unit> {
        match name {
            "s" => Ok(Unit::Seconds),
            "ms" => Ok(Unit::Millis),
            "us" | "µs" => Ok(Unit::Micros),
            "ns" => Ok(Unit::Nanos),
            _ => Err(Error::Usage("the unit is one of s, ms, us and ns".into())),
        }
    }
}

/// What a stored date means for its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    Old,
    /// At or after the cutoff, or NULL.
    Current,
    Unreadable,
}

/// The moment before which a row is old, and the time zone of dates that name none.
#[derive(Clone, Debug)]
pub struct Cutoff {
    instant: Timestamp,
    /// `instant` on the clocks of `zone`.
    wall_clock: DateTime,
    /// The day as it was written, which names the archive table.
    day: Date,
    zone: String,
    unit: Option<Unit>,
}

impl Cutoff {
    /// Reads an ISO 8601 date, with or without a time and an offset. `zone` is a name such as `UTC` or
    /// `Europe/Paris`, an offset such as `+02:00`, or `local`.
    pub fn new(date: &str, zone: &str) -> Result<Cutoff> {
        let invalid =
            || Error::Usage(format!("{date:?} is not a date; write it as 2024-01-31 or 2024-01-31T12:00:00"));
        let time_zone = time_zone(zone).ok_or_else(|| {
            Error::Usage(format!("{zone:?} is not a time zone; try UTC, local, Europe/Paris or +02:00"))
        })?;
        let (written, offset) = parse_iso(date.trim()).ok_or_else(invalid)?;
        let instant = match offset {
            Some(offset) => offset.to_timestamp(written),
            None => time_zone.to_timestamp(written),
        }
        .map_err(|_| invalid())?;
        // PostgreSQL has no year 0 and would round a finer fraction.
        if written.year() < 1 || written.subsec_nanosecond() % 1000 != 0 {
            return Err(invalid());
        }
        Ok(Cutoff {
            instant,
            wall_clock: time_zone.to_datetime(instant),
            day: written.date(),
            zone: time_zone.iana_name().unwrap_or(zone).to_owned(),
            unit: None,
        })
    }

    /// Reads every number as Unix time in `unit`. With `None`, a number's size tells its unit.
    pub fn with_unit(self, unit: Option<Unit>) -> Cutoff {
        Cutoff { unit, ..self }
    }

    pub(super) fn instant(&self) -> Timestamp {
        self.instant
    }

    pub(super) fn wall_clock(&self) -> DateTime {
        self.wall_clock
    }

    pub(super) fn archive_name(&self, table: &str) -> String {
        format!("{table}_archive_{}", self.day.strftime("%Y%m%d"))
    }

    pub(super) fn age(&self, value: &Value) -> Age {
        let is_old = match value {
            Value::Null => Some(false),
            Value::Int(number) => self.number_is_old(*number, 0.0),
            Value::Real(number) => self.real_is_old(*number),
            Value::Text(text) => self.text_is_old(text.trim_ascii()),
            Value::RawText(_) | Value::Blob(_) => None,
        };
        match is_old {
            Some(true) => Age::Old,
            Some(false) => Age::Current,
            None => Age::Unreadable,
        }
    }

    fn text_is_old(&self, text: &str) -> Option<bool> {
        // No number has a hyphen after its fourth digit, and nearly every ISO date has.
        if text.as_bytes().get(4) != Some(&b'-') {
            if let Ok(number) = text.parse() {
                return self.number_is_old(number, 0.0);
            }
            if let Ok(number) = text.parse() {
                return self.real_is_old(number);
            }
        }
        match parse_iso(text)? {
            (written, Some(offset)) => Some(match offset.to_timestamp(written) {
                Ok(instant) => instant < self.instant,
                // The popular "never", 9999-12-31, is just past the last `Timestamp`.
                Err(_) => written < self.wall_clock,
            }),
            (written, None) => Some(written < self.wall_clock),
        }
    }

    fn real_is_old(&self, number: f64) -> Option<bool> {
        let whole = number.floor();
        (whole.abs() < i64::MAX as f64).then(|| self.number_is_old(whole as i64, number - whole))?
    }

    fn number_is_old(&self, whole: i64, fraction: f64) -> Option<bool> {
        /// Noon of this Julian day is half a day before 1970.
        const JULIAN_EPOCH: i64 = 2_440_587;
        const MILLIS_A_DAY: i64 = 86_400_000;
        match (self.unit, whole) {
            // 1800 to 2199 as SQLite's julianday() gives it, which is in UTC and good to a millisecond.
            (None, 2_378_496..2_524_594) => {
                let millis_into_day = ((fraction - 0.5) * MILLIS_A_DAY as f64).round() as i64;
                let millis = (whole - JULIAN_EPOCH) * MILLIS_A_DAY + millis_into_day;
                Some(i128::from(millis) * Unit::Millis.nanoseconds() < self.instant.as_nanosecond())
            }
            (None, 18_000_101..22_000_000) => {
                let day = Date::new((whole / 10_000) as i16, (whole / 100 % 100) as i8, (whole % 100) as i8);
                Some(day.ok()?.to_datetime(Time::midnight()) < self.wall_clock)
            }
            (unit, _) => {
                let tick = unit.or_else(|| Unit::by_size(whole))?.nanoseconds();
                let nanoseconds = i128::from(whole) * tick + (fraction * tick as f64) as i128;
                Some(nanoseconds < self.instant.as_nanosecond())
            }
        }
    }
}

impl fmt::Display for Cutoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.wall_clock.date(), self.wall_clock.time(), self.zone)
    }
}

fn time_zone(name: &str) -> Option<TimeZone> {
    match name {
        "local" => TimeZone::try_system().ok(),
        _ if name.eq_ignore_ascii_case("UTC") => Some(TimeZone::UTC),
        _ => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok(),
    }
}

/// ISO 8601, and the same with the zone set off by a space, as Ruby, Go and Git write it.
fn parse_iso(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let strict = |text: &str| {
        let pieces = Pieces::parse(text).ok()?;
        let written = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        let offset = pieces.to_numeric_offset();
        (offset.is_some() || pieces.time_zone_annotation().is_none()).then_some((written, offset))
    };
    strict(text).or_else(|| {
        let mut words = text.split(' ');
        let (date, time, zone) = (words.next()?, words.next()?, words.next()?);
        let offset = if matches!(zone, "UTC" | "GMT") { "Z" } else { zone };
        // Go adds the zone's abbreviation, which says no more than the offset did.
        let only_a_name_follows = words.all(|word| word.bytes().all(|byte| byte.is_ascii_uppercase()));
        (offset.starts_with(['+', '-', 'Z']) && only_a_name_follows)
            .then(|| strict(&format!("{date}T{time}{offset}")))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_year_in(zone: &str) -> Cutoff {
        Cutoff::new("2024-01-01", zone).unwrap()
    }

    fn assert_ages(cutoff: &Cutoff, expected: Age, texts: &[&str]) {
        for text in texts {
            assert_eq!(cutoff.age(&Value::from(*text)), expected, "{text:?}");
        }
    }

    #[test]
    fn every_form_of_date_turns_old_just_before_the_cutoff() {
        let pairs = [
            ("2023-12-31", "2024-01-01"),
            (" 2023-12-31 23:59 ", "2024-01-01 00:00"),
            ("2023-12-31T23:59:59.999999999Z", "2024-01-01T00:00:00Z"),
            ("2024-01-01T01:59:59+02:00", "2023-12-31T19:00:00-05:00"),
            ("2024-01-01 00:59:59 +0100 CET", "2024-01-01 01:00:00 +0100"),
            ("2023-12-31 23:59:59 UTC", "2024-01-01 00:00:00 UTC"),
            ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"),
            ("20231231", "20240101"),
            ("1704067199", "1704067200"),
            ("1704067199.75", "1.7040672e9"),
            ("1704067199999", "1704067200000"),
            ("1704067199999999", "1704067200000000"),
            ("1704067199999999999", "1704067200000000000"),
            ("2460310.49999", "2460310.5"),
            ("-86400", "4102444800"),
        ];
        for (old, current) in pairs {
            assert_ages(&new_year_in("UTC"), Age::Old, &[old]);
            assert_ages(&new_year_in("UTC"), Age::Current, &[current]);
        }
    }

    #[test]
    fn values_that_are_no_date_or_could_be_several_are_unreadable() {
        let texts = ["", "soon", "01/02/2020", "2023-02-30", "0000-00-00", "2023", "2023-01-01 10:00 PM"];
        let numbers = ["NaN", "-inf", "45000", "202401", "20241301", "202501011200", "253402300799"];
        assert_ages(&new_year_in("UTC"), Age::Unreadable, &texts);
        assert_ages(&new_year_in("UTC"), Age::Unreadable, &numbers);
    }

    #[test]
    fn a_stated_unit_applies_to_every_number() {
        let cutoff = new_year_in("UTC").with_unit(Some(Unit::Millis));
        assert_ages(&cutoff, Age::Old, &["45000", "20250101", "1804067200"]);
        assert_ages(&cutoff, Age::Current, &["1704067200000"]);
    }

    #[test]
    fn the_zone_moves_the_cutoff_for_instants_but_not_for_wall_clock_dates() {
        let cutoff = new_year_in("+09:00");
        assert_ages(&cutoff, Age::Old, &["2023-12-31 23:59:59", "2023-12-31T14:59:59Z", "1704034799"]);
        assert_ages(&cutoff, Age::Current, &["2024-01-01", "2023-12-31T15:00:00Z", "1704034800"]);
    }

    #[test]
    fn the_archive_is_named_for_the_day_as_written() {
        let cutoff = Cutoff::new("2024-01-01T00:00+09:00", "UTC").unwrap();
        assert_eq!(cutoff.archive_name("t"), "t_archive_20240101");
        assert_eq!(cutoff.to_string(), "2023-12-31 15:00:00 UTC");
    }
}
