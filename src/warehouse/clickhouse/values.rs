//! The cells of ClickHouse's tab-separated format.

use regex::regex;

use crate::sql::rows::{Heading, Kind};
use crate::warehouse::introspect::TextRow;

pub struct ClickHouseColumn {
    pub heading: Heading,
    /// A decimal's number of places, as the format leaves out trailing zeros.
    scale: usize,
    /// An array, a tuple or a map is written as a literal, with escapes that belong to it.
    is_literal: bool,
}

/// Reads the first two lines. Gives `None` if they are not names over types.
pub fn columns(names: &[u8], types: &[u8]) -> Option<Vec<ClickHouseColumn>> {
    let names = Vec::from_iter(fields(names).map(unescape));
    let types = Vec::from_iter(fields(types).map(unescape));
    let is_a_type = |text: &String| regex!(r"(?s)^[A-Z]\w*(?:\(.*\))?$").is_match(text);
    if names.len() != types.len() || !types.iter().all(is_a_type) {
        return None;
    }
    let column = |(name, written): (String, &String)| {
        let inner = bare_type(written);
        let kind = match inner {
            _ if regex!(r"^(?:U?Int\d|B?Float|Decimal)").is_match(inner) => Kind::Number,
            _ if regex!(r"^(?:String|FixedString|Enum)").is_match(inner) => Kind::Text,
            _ if inner.starts_with("Date") => Kind::Date,
            _ => Kind::Other,
        };
        let scale = regex!(r"^Decimal\(\d+, (\d+)").captures(inner);
        ClickHouseColumn {
            heading: Heading::new(name, kind),
            scale: scale.and_then(|found| found[1].parse().ok()).unwrap_or(0),
            is_literal: regex!(r"^(?:Array|Map|Nested|Tuple)\(").is_match(inner),
        }
    };
    Some(names.into_iter().zip(&types).map(column).collect())
}

/// Gives `None` for a line that has another number of cells, or words where a number belongs.
pub fn row(line: &[u8], columns: &[ClickHouseColumn]) -> Option<TextRow> {
    let cells = Vec::from_iter(fields(line));
    let is_fit = |(cell, column): (&&[u8], &ClickHouseColumn)| {
        column.heading.kind != Kind::Number || !cell.contains(&b' ')
    };
    if cells.len() != columns.len() || !cells.iter().zip(columns).all(is_fit) {
        return None;
    }
    let value = |(cell, column): (&[u8], &ClickHouseColumn)| match cell {
        b"\\N" => None,
        _ if column.is_literal => Some(text_of(cell.to_vec())),
        _ if column.scale > 0 => {
            let text = unescape(cell);
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            Some(format!("{whole}.{fraction:0<width$}", width = column.scale))
        }
        _ => Some(unescape(cell)),
    };
    Some(cells.into_iter().zip(columns).map(value).collect())
}

/// The start of a type, past what only says how it is stored or that it may be null.
pub fn bare_type(written: &str) -> &str {
    let wrappers = regex!(r"^(?:LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )*");
    &written[wrappers.find(written).map_or(0, |found| found.end())..]
}

/// Text with its backslash escapes undone.
pub fn unescape(field: &[u8]) -> String {
    let mut bytes = Vec::with_capacity(field.len());
    let mut rest = field.iter().copied();
    while let Some(byte) = rest.next() {
        let escaped = if byte == b'\\' { rest.next() } else { None };
        bytes.push(match escaped {
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r') => b'\r',
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'0') => 0,
            Some(other) => other,
            None => byte,
        });
    }
    text_of(bytes)
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t')
}

/// A string may hold any bytes. Those that are no text are given in hex.
fn text_of(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| format!("0x{}", hex::encode(error.as_bytes())))
}
