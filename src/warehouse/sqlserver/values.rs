//! Values as text. The protocol has no text mode, so each type is written out here.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use tiberius::time::{DateTime2, Time};
use tiberius::{Column, ColumnData, ColumnType, Row};

use crate::sql::rows::{Heading, Kind};
use crate::warehouse::introspect::TextRow;
use crate::warehouse::{Result, WarehouseError};

/// The driver hands `money` over as a float, which holds all four decimals only below this.
const EXACT_MONEY: f64 = (1_u64 << 38) as f64;

pub fn heading(column: &Column) -> Heading {
    use ColumnType as T;
    let kind = match column.column_type() {
        T::Int1
        | T::Int2
        | T::Int4
        | T::Int8
        | T::Intn
        | T::Float4
        | T::Float8
        | T::Floatn
        | T::Money
        | T::Money4
        | T::Decimaln
        | T::Numericn => Kind::Number,
        T::BigVarChar | T::BigChar | T::NVarchar | T::NChar | T::Text | T::NText => Kind::Text,
        T::Daten
        | T::Datetime
        | T::Datetime4
        | T::Datetimen
        | T::Datetime2
        | T::DatetimeOffsetn => Kind::Date,
        _ => Kind::Other,
    };
    Heading::new(column.name(), kind)
}

pub fn cells(row: &Row) -> Result<TextRow> {
    row.cells()
        .map(|(column, value)| cell(column, value))
        .collect()
}

fn cell(column: &Column, value: &ColumnData<'_>) -> Result<Option<String>> {
    let is_money = matches!(column.column_type(), ColumnType::Money | ColumnType::Money4);
    Ok(match value {
        ColumnData::F64(Some(money)) if is_money && money.abs() >= EXACT_MONEY => {
            return Err(WarehouseError::Sql(format!(
                "the money in `{}` is too large to read exactly; CAST it AS decimal(19, 4)",
                column.name()
            )));
        }
        ColumnData::F64(money) if is_money => money.map(|money| format!("{money:.4}")),
        ColumnData::F64(number) => number.map(|number| format!("{number:?}")),
        ColumnData::F32(number) => number.map(|number| format!("{number:?}")),
        ColumnData::U8(number) => number.map(|number| number.to_string()),
        ColumnData::I16(number) => number.map(|number| number.to_string()),
        ColumnData::I32(number) => number.map(|number| number.to_string()),
        ColumnData::I64(number) => number.map(|number| number.to_string()),
        ColumnData::Numeric(number) => number.map(|number| {
            if number.scale() == 0 {
                number.value().to_string()
            } else {
                number.to_string()
            }
        }),
        ColumnData::Bit(bit) => bit.map(|bit| u8::from(bit).to_string()),
        ColumnData::String(text) => text.as_deref().map(str::to_owned),
        ColumnData::Xml(xml) => xml.as_ref().map(|xml| xml.to_string()),
        ColumnData::Guid(guid) => guid.map(|guid| guid.to_string().to_uppercase()),
        ColumnData::Binary(bytes) => bytes
            .as_ref()
            .map(|bytes| format!("0x{}", hex::encode_upper(bytes))),
        ColumnData::Date(date) => {
            date.map(|date| after(1, date.days().into(), 0).date().to_string())
        }
        ColumnData::Time(time) => {
            time.map(|time| format!("{}{}", after(1, 0, seconds(time)).time(), fraction(time)))
        }
        ColumnData::DateTime2(stamp) => stamp.map(|stamp| date_time(stamp, 0)),
        // The wire holds UTC and the offset; a client shows the local time.
        ColumnData::DateTimeOffset(stamp) => stamp.map(|stamp| {
            let sign = if stamp.offset() < 0 { '-' } else { '+' };
            let minutes = stamp.offset().unsigned_abs();
            format!(
                "{} {sign}{:02}:{:02}",
                date_time(stamp.datetime2(), stamp.offset().into()),
                minutes / 60,
                minutes % 60
            )
        }),
        // These count three-hundredths of a second, and minutes.
        ColumnData::DateTime(stamp) => stamp.map(|stamp| {
            let ticks = i64::from(stamp.seconds_fragments());
            format!(
                "{}.{:03}",
                after(1900, stamp.days().into(), ticks / 300).strftime("%F %T"),
                (ticks % 300 * 10 + 1) / 3
            )
        }),
        ColumnData::SmallDateTime(stamp) => stamp.map(|stamp| {
            after(
                1900,
                stamp.days().into(),
                i64::from(stamp.seconds_fragments()) * 60,
            )
            .strftime("%F %T")
            .to_string()
        }),
    })
}

fn after(year: i16, days: i64, seconds: i64) -> DateTime {
    let start = Date::constant(year, 1, 1).at(0, 0, 0, 0);
    start
        .checked_add(SignedDuration::from_secs(days * 86_400 + seconds))
        .unwrap_or(DateTime::MAX)
}

fn date_time(stamp: DateTime2, offset_minutes: i64) -> String {
    let local = after(
        1,
        stamp.date().days().into(),
        seconds(stamp.time()) + offset_minutes * 60,
    );
    format!("{}{}", local.strftime("%F %T"), fraction(stamp.time()))
}

fn seconds(time: Time) -> i64 {
    (time.increments() / 10_u64.pow(time.scale().into())).cast_signed()
}

fn fraction(time: Time) -> String {
    match usize::from(time.scale()) {
        0 => String::new(),
        digits => format!(
            ".{:0digits$}",
            time.increments() % 10_u64.pow(time.scale().into())
        ),
    }
}

#[cfg(test)]
mod tests {
    use tiberius::numeric::Numeric;
    use tiberius::time::{Date, DateTime, DateTimeOffset, SmallDateTime};

    use super::*;

    fn text(kind: ColumnType, value: ColumnData<'_>) -> Result<String> {
        cell(&Column::new("total".to_owned(), kind), &value).map(Option::unwrap)
    }

    #[test]
    fn money_is_exact_or_refused() {
        let from_wire =
            |units: i64| text(ColumnType::Money, ColumnData::F64(Some(units as f64 / 1e4)));
        let mut random = fastrand::Rng::with_seed(9);
        for units in (0..20_000).map(|_| random.i64(0..(1 << 38) * 10_000)) {
            assert_eq!(
                from_wire(units).unwrap(),
                format!("{}.{:04}", units / 10_000, units % 10_000)
            );
        }
        assert!(
            from_wire(i64::MAX)
                .unwrap_err()
                .to_string()
                .contains("decimal(19, 4)")
        );
    }

    #[test]
    fn numbers_and_times_keep_every_digit() {
        let stamp = DateTime2::new(Date::new(738_944), Time::new(729_001_234_567, 7));
        for (value, expected) in [
            (
                ColumnData::Numeric(Some(Numeric::new_with_scale(-5, 2))),
                "-0.05",
            ),
            (
                ColumnData::Numeric(Some(Numeric::new_with_scale(10_i128.pow(37) + 1, 0))),
                "10000000000000000000000000000000000001",
            ),
            (ColumnData::Date(Some(Date::new(0))), "0001-01-01"),
            (
                ColumnData::DateTime2(Some(stamp)),
                "2024-02-29 20:15:00.1234567",
            ),
            (
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(stamp, 345))),
                "2024-03-01 02:00:00.1234567 +05:45",
            ),
            (
                ColumnData::DateTime(Some(DateTime::new(-1, 25_919_999))),
                "1899-12-31 23:59:59.997",
            ),
            (
                ColumnData::SmallDateTime(Some(SmallDateTime::new(1, 61))),
                "1900-01-02 01:01:00",
            ),
        ] {
            assert_eq!(text(ColumnType::Null, value).unwrap(), expected);
        }
    }
}
