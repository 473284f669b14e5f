//! Snowflake's cells. Dates and times come as numbers, and are spelt out here.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::sql::rows::{Heading, Kind};

/// An offset comes as its minutes plus this.
const OFFSET_BIAS: i32 = 1440;

#[derive(Deserialize)]
pub struct SnowflakeColumn {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
}

impl SnowflakeColumn {
    pub fn heading(&self) -> Heading {
        let kind = match self.data_type.to_lowercase().as_str() {
            "fixed" | "real" | "decfloat" => Kind::Number,
            "text" => Kind::Text,
            "date" | "timestamp_ntz" | "timestamp_ltz" | "timestamp_tz" => Kind::Date,
            _ => Kind::Other,
        };
        Heading::new(&self.name, kind)
    }

    /// A cell that has an unknown form stays as it came.
    pub fn text_of(&self, cell: String, session_zone: &TimeZone) -> String {
        let spelt = match (self.data_type.to_lowercase().as_str(), cell.as_str()) {
            ("boolean", "0") => Some("false".to_owned()),
            ("boolean", "1") => Some("true".to_owned()),
            ("date", days) => date(days),
            ("time", seconds) => {
                duration(seconds).map(|own| Time::midnight().wrapping_add(own).to_string())
            }
            ("timestamp_ntz", seconds) => moment(seconds, &TimeZone::UTC, ""),
            ("timestamp_ltz", seconds) => moment(seconds, session_zone, "%:z"),
            ("timestamp_tz", both) => with_own_offset(both),
            _ => None,
        };
        spelt.unwrap_or(cell)
    }
}

fn date(days: &str) -> Option<String> {
    let days = jiff::Span::new().try_days(days.parse::<i64>().ok()?).ok()?;
    Some(
        Date::constant(1970, 1, 1)
            .checked_add(days)
            .ok()?
            .to_string(),
    )
}

fn with_own_offset(both: &str) -> Option<String> {
    let (seconds, biased) = both.split_once(' ')?;
    let minutes = i32::from(biased.parse::<i16>().ok()?) - OFFSET_BIAS;
    let offset = Offset::from_seconds(minutes * 60).ok()?;
    moment(seconds, &TimeZone::fixed(offset), "%:z")
}

fn moment(seconds: &str, zone: &TimeZone, offset_format: &str) -> Option<String> {
    // The last day of the year 9999, which stands for "never", is past the end of a `Timestamp`.
    let epoch = Date::constant(1970, 1, 1).at(0, 0, 0, 0);
    let since = duration(seconds)?;
    let offset = zone.to_offset(Timestamp::from_duration(since).unwrap_or(Timestamp::MAX));
    let local = epoch
        .checked_add(since + offset.duration_since(Offset::UTC))
        .ok()?;
    let at_that_offset = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::fixed(offset));
    let suffix = at_that_offset.strftime(offset_format);
    Some(format!("{} {}{suffix}", local.date(), local.time()))
}

fn duration(seconds: &str) -> Option<SignedDuration> {
    format!("{seconds}s").parse().ok()
}
