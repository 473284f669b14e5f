//! Notices a period that lies outside the dates which a column is known to hold.

use jiff::ToSpan;
use jiff::civil::Date;

use super::KnownValues;
use crate::render::Notation;
use crate::sql::guard::{DateBound, DateLimit};
use crate::sql::moment::Moment;

/// Rows keep coming after a range has been read, and it may be in another time zone.
const MARGIN_DAYS: i64 = 2;

impl KnownValues {
    /// A sentence on the first bound that leaves out every known date, if there is one.
    pub fn period_outside(&self, bounds: &[DateBound]) -> Option<String> {
        bounds.iter().find_map(|bound| self.remark_on(bound))
    }

    fn remark_on(&self, DateBound { column, limit }: &DateBound) -> Option<String> {
        let known = self.column(column)?;
        let range = known
            .profile
            .range
            .as_ref()
            .filter(|range| range.is_exact)?;
        let first = Moment::read(&range.first)?.start.date();
        let last = Moment::read(&range.last)?.last_day();
        let read_on = jiff::Timestamp::from_millisecond(known.read_ms?).ok()?;
        let read_on = read_on.to_zoned_datetime(jiff::tz::TimeZone::UTC).date();
        let is_growing = last.saturating_add(MARGIN_DAYS.days()) >= read_on;
        let end = if is_growing {
            last.saturating_add(MARGIN_DAYS.days())
        } else {
            last
        };
        let period = match *limit {
            DateLimit::From(day) if day > end => format!("from {}", written(day)),
            DateLimit::Until(day) if day < first => format!("up to {}", written(day)),
            DateLimit::From(_) | DateLimit::Until(_) => return None,
        };
        Some(format!(
            "The period {period} lies outside the data: when last read, {column} ran from {} to \
             {}.",
            written(first),
            written(last)
        ))
    }
}

fn written(day: Date) -> String {
    Notation::new("en").day_in_full(day)
}
