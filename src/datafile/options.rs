//! The settings that decide what a file leaves open.

use std::fmt;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use regex::regex;

/// How a file is to be read. Whatever is absent is worked out from the file, or else asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileOptions {
    pub decimal: Option<DecimalMark>,
    pub dates: Option<DateOrder>,
    pub delimiter: Option<u8>,
    /// The line that holds the columns' names. Zero means that none does.
    pub header: Option<u64>,
    /// How many of the last rows are not data. Empty rows do not count.
    pub footer: Option<usize>,
    pub encoding: Option<&'static Encoding>,
    pub totals: Option<TotalRows>,
    /// The only sheet to read, counted from 1 among the visible sheets that are not empty.
    pub sheet: Option<usize>,
    /// Whether errors and notes give sheets and columns by number, as their names may be hidden.
    pub withholds_names: bool,
}

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The order of a date's day, month and year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// What becomes of rows that are labelled as totals, where it cannot be told whether they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TotalRows {
    Drop,
    Keep,
}

/// Each delimiter with its name. Of two that fit a file equally well, the earlier is taken.
pub(super) const DELIMITERS: [(u8, &str); 4] = [
    (b'\t', "tab"),
    (b';', "semicolon"),
    (b'|', "pipe"),
    (b',', "comma"),
];

impl FileOptions {
    /// Takes one `name=value`, in any letter case.
    ///
    /// # Errors
    /// Fails on an unknown name or value, and lists the known ones.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let value = value.to_lowercase();
        match (name.to_lowercase().as_str(), value.as_str()) {
            ("decimal", "point" | "dot" | ".") => self.decimal = Some(DecimalMark::Point),
            ("decimal", "comma" | ",") => self.decimal = Some(DecimalMark::Comma),
            ("decimal", _) => bail!("write decimal=point or decimal=comma"),
            ("dates", "dmy") => self.dates = Some(DateOrder::Dmy),
            ("dates", "mdy") => self.dates = Some(DateOrder::Mdy),
            ("dates", "ymd") => self.dates = Some(DateOrder::Ymd),
            ("dates", _) => bail!("write dates=dmy, dates=mdy or dates=ymd"),
            ("totals", "drop") => self.totals = Some(TotalRows::Drop),
            ("totals", "keep") => self.totals = Some(TotalRows::Keep),
            ("totals", _) => bail!("write totals=drop or totals=keep"),
            ("sheet", _) => {
                self.sheet = Some(value.parse().ok().context("sheet takes a sheet's number")?)
            }
            ("delimiter", _) => {
                let known = DELIMITERS.iter().find(|(_, name)| *name == value);
                let advice = "write delimiter=comma, semicolon, tab or pipe";
                self.delimiter = Some(known.context(advice)?.0);
            }
            ("header", _) => {
                self.header = Some(value.parse().ok().context("header takes a line's number")?)
            }
            ("footer", _) => {
                self.footer = Some(
                    value
                        .parse()
                        .ok()
                        .context("footer takes a number of rows")?,
                )
            }
            ("encoding", _) => {
                let known = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(known.context("write an encoding like windows-1252")?);
            }
            _ => bail!(
                "a file's settings are decimal, dates, delimiter, header, footer, totals, sheet \
                 and encoding"
            ),
        }
        Ok(())
    }

    /// Applies the settings at the start of a text, and returns the rest.
    ///
    /// # Errors
    /// Fails as [`Self::set`] does.
    pub fn take_leading<'a>(&mut self, mut text: &'a str) -> Result<&'a str> {
        let setting = regex!(
            r#"(?xi) ^ [`"“]? (decimal|dates|delimiter|header|footer|totals|sheet|encoding)
            = ([\w-]+) [`"”,.;&\s]*"#
        );
        while let Some(found) = setting.captures(text) {
            self.set(&found[1], &found[2])?;
            text = &text[found[0].len()..];
        }
        Ok(text)
    }

    /// Applies the settings at the end of a text, and returns the rest.
    ///
    /// # Errors
    /// Fails as [`Self::set`] does.
    pub fn take_trailing<'a>(&mut self, text: &'a str) -> Result<&'a str> {
        for (at, _) in text.match_indices(char::is_whitespace) {
            let mut options = self.clone();
            if options.take_leading(text[at..].trim_start())?.is_empty() {
                *self = options;
                return Ok(text[..at].trim_end());
            }
        }
        Ok(text)
    }
}

/// Writes the options as the query string of a URL, without its question mark.
impl fmt::Display for FileOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let delimiter = DELIMITERS
            .iter()
            .find(|(own, _)| Some(*own) == self.delimiter);
        let settings = [
            self.decimal.map(|mark| format!("decimal={mark:?}")),
            self.dates.map(|order| format!("dates={order:?}")),
            delimiter.map(|(_, name)| format!("delimiter={name}")),
            self.header.map(|line| format!("header={line}")),
            self.footer.map(|rows| format!("footer={rows}")),
            self.totals.map(|rows| format!("totals={rows:?}")),
            self.sheet.map(|number| format!("sheet={number}")),
            self.encoding.map(|own| format!("encoding={}", own.name())),
        ];
        f.write_str(
            &Vec::from_iter(settings.into_iter().flatten())
                .join("&")
                .to_lowercase(),
        )
    }
}
