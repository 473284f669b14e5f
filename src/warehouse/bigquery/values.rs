//! Values as text. The API sends scalars as strings already; records and arrays become JSON.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::items;
use crate::sql::rows::{Heading, Kind};
use crate::system::http::string;
use crate::warehouse::introspect::TextRow;

pub fn heading(field: &Value) -> Heading {
    let kind = match field["type"]
        .as_str()
        .filter(|_| field["mode"] != "REPEATED")
    {
        Some("INTEGER" | "INT64" | "FLOAT" | "FLOAT64" | "NUMERIC" | "BIGNUMERIC") => Kind::Number,
        Some("STRING") => Kind::Text,
        Some("DATE" | "DATETIME" | "TIMESTAMP") => Kind::Date,
        _ => Kind::Other,
    };
    Heading::new(string(&field["name"]), kind)
}

/// One row's values, with moments shown in `zone`.
pub fn cells(row: &Value, fields: &[Value], zone: &TimeZone) -> TextRow {
    let text = |(_, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        nested => Some(nested.to_string()),
    };
    members(row, fields, zone).map(text).collect()
}

fn members(
    record: &Value,
    fields: &[Value],
    zone: &TimeZone,
) -> impl Iterator<Item = (String, Value)> {
    fields
        .iter()
        .zip(items(&record["f"]))
        .map(|(field, cell)| (string(&field["name"]), value(&cell["v"], field, zone)))
}

/// Nested numbers stay strings, as JSON numbers would lose digits in most readers.
fn value(wire: &Value, field: &Value, zone: &TimeZone) -> Value {
    match wire {
        Value::Array(elements) => elements
            .iter()
            .map(|element| value(&element["v"], field, zone))
            .collect(),
        Value::Object(_) => members(wire, items(&field["fields"]), zone).collect(),
        Value::String(micros) if field["type"] == "TIMESTAMP" => {
            match micros
                .parse()
                .ok()
                .and_then(|micros| Timestamp::from_microsecond(micros).ok())
            {
                Some(time) => time
                    .to_zoned_datetime(zone.clone())
                    .strftime("%F %T%.f%:z")
                    .to_string()
                    .into(),
                // The calendar here ends a day short of BigQuery's, whose last instant stands for
                // "for ever".
                None if micros == "253402300799999999" => "9999-12-31 23:59:59.999999+00:00".into(),
                None => format!("{micros} microseconds after 1970").into(),
            }
        }
        scalar => scalar.clone(),
    }
}
