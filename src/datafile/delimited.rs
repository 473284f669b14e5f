//! A file of text with delimiters: its encoding, its delimiter and its quotes.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex, regex};

use super::MAX_COLUMNS;
use super::ambiguity::{Ambiguity, Reading};
use super::grid::{Grid, GridCell, GridRow, MAX_ROW_BYTES, records, split_rows};
use super::options::{DELIMITERS, FileOptions, QuoteEscape};

/// How many rows are looked at to find the delimiter.
const SAMPLE_ROWS: usize = 200;

/// Decodes a file, and chooses its delimiter.
pub fn grid(bytes: &[u8], options: &FileOptions) -> Result<Grid> {
    let (text, encoding, is_malformed) =
        options.encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "it is not {} text; save it again as UTF-8, or name its encoding, as in \
         encoding=windows-1252",
        encoding.name()
    );
    let mut text = regex!("\r\n?").replace_all(&text, "\n").into_owned();
    // Excel reads a first line such as `sep=;` as naming the delimiter.
    let named = regex!(r#"^"?(?i:sep)=([\t,;|])"?\n"#).captures(&text);
    let named = named.map(|found| (found[1].as_bytes()[0], found[0].len()));
    if let Some((_, length)) = named {
        text.replace_range(..length - 1, "");
    }
    let delimiter = options.delimiter.or(named.map(|(delimiter, _)| delimiter));
    let delimiter = delimiter.unwrap_or_else(|| likeliest_delimiter(&text));
    if text.contains("\\\"") {
        text = with_doubled_quotes(text, delimiter, options.quotes)?;
    }
    require_sound_rows(&text, delimiter)?;
    Ok(Grid::Text { text, delimiter })
}

/// The delimiter that gives the most rows the same number of cells. If none splits enough rows, the
/// file has one column.
fn likeliest_delimiter(text: &str) -> u8 {
    let score = |delimiter: u8| {
        let sample = Vec::from_iter(split_rows(text, delimiter).take(SAMPLE_ROWS));
        let mut rows_by_width = HashMap::<usize, usize>::new();
        for row in sample.iter().filter(|row| row.cells.len() > 1) {
            *rows_by_width.entry(row.cells.len()).or_default() += 1;
        }
        let first = sample.iter().position(|row| row.cells.len() > 1)?;
        // If the first row is a single name and only numbers follow, the commas are decimal marks.
        let is_one_number = |row: &GridRow| row.filled().all(GridCell::is_numeric);
        if delimiter == b',' && first > 0 && sample[first..].iter().all(is_one_number) {
            return None;
        }
        rows_by_width
            .into_values()
            .max()
            .filter(|&rows| rows * 4 >= sample.len())
    };
    let scored = DELIMITERS
        .iter()
        .rev()
        .filter_map(|&(own, _)| Some((score(own)?, own)));
    // The text holds no NUL, so that delimiter splits nothing.
    scored
        .max_by_key(|(rows, _)| *rows)
        .map_or(0, |(_, delimiter)| delimiter)
}

/// Rewrites a text whose quotes are escaped with a backslash. A cell may also simply end in one, so
/// the choice goes to the reading under which every quote is closed where its cell ends.
fn with_doubled_quotes(text: String, delimiter: u8, given: Option<QuoteEscape>) -> Result<String> {
    let mark = format!("\\x{delimiter:02x}");
    let escaped = Regex::new(&format!(r#"(?ms)(?:^|{mark})"(?:[^"\\]|\\.|"")*""#))?;
    let rewrite = |cell: &Captures<'_>| {
        let escapes = regex!(r#"\\["\\]"#);
        let unescape = |own: &Captures<'_>| if &own[0] == r"\\" { r"\" } else { "\"\"" };
        escapes.replace_all(&cell[0], unescape).into_owned()
    };
    let rewritten = escaped.replace_all(&text, rewrite).into_owned();
    let well_formed = well_formed(delimiter)?;
    let is_sound = |text: &str| records(text, delimiter).all(|(_, row)| well_formed.is_match(row));
    let escape = match given {
        Some(escape) => escape,
        None if rewritten == text || !is_sound(&rewritten) => QuoteEscape::Doubled,
        None if !is_sound(&text) => QuoteEscape::Backslash,
        None => {
            let differing = split_rows(&text, delimiter)
                .zip(split_rows(&rewritten, delimiter))
                .find(|(one, other)| one.cells != other.cells);
            let Some((plain, unescaped)) = differing else {
                return Ok(text);
            };
            bail!(Ambiguity::new(
                format!(
                    "a backslash on line {} may be text, or may escape a quote",
                    plain.line
                ),
                [
                    Reading::new("It is text", "quotes=doubled", plain.sample()),
                    Reading::new("It escapes", "quotes=backslash", unescaped.sample()),
                ]
            ));
        }
    };
    Ok(match escape {
        QuoteEscape::Doubled => text,
        QuoteEscape::Backslash => rewritten,
    })
}

/// Matches a row in which each quote is closed where its cell ends.
fn well_formed(delimiter: u8) -> Result<Regex> {
    let mark = format!("\\x{delimiter:02x}");
    let cell = format!(r#"(?:"(?:[^"]|"")*" *|(?:[^"{mark}\n][^{mark}\n]*)?)"#);
    Ok(Regex::new(&format!(r"^\n*{cell}(?:{mark}{cell})*\n?$"))?)
}

/// Refuses a row that is too long or too wide, and a quote that is left open, which would take the
/// rows after it into one cell.
fn require_sound_rows(text: &str, delimiter: u8) -> Result<()> {
    let well_formed = well_formed(delimiter)?;
    let mut line = 1;
    for (record, written) in records(text, delimiter) {
        if record.iter().any(|cell| cell.contains('\n')) && !well_formed.is_match(written) {
            bail!(
                "a quote on line {line} is not closed where its cell ends; close it, or remove it"
            );
        }
        ensure!(
            record
                .iter()
                .skip(MAX_COLUMNS)
                .all(|cell| cell.trim().is_empty()),
            "it has more than {MAX_COLUMNS} columns"
        );
        ensure!(
            written.len() <= MAX_ROW_BYTES,
            "the row or the gap from line {line} on is longer than the limit of {} MiB",
            MAX_ROW_BYTES >> 20
        );
        line += written.matches('\n').count();
    }
    Ok(())
}
