//! The settings that decide what a file leaves open.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use regex::regex;
use strum::{Display, EnumString};

/// How a file is to be read. Whatever is absent is worked out from the file, or else asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileOptions {
    pub decimal: Option<DecimalMark>,
    pub dates: Option<DateOrder>,
    pub delimiter: Option<u8>,
    /// The lines that hold the columns' names. Line zero means that none does.
    pub header: Option<RangeInclusive<u64>>,
    /// How many of the last rows are not data. Empty rows do not count.
    pub footer: Option<usize>,
    pub encoding: Option<&'static Encoding>,
    pub totals: Option<TotalRows>,
    /// The only sheet to read, counted from 1 among the visible sheets that are not empty.
    pub sheet: Option<usize>,
    /// For rows that add up others, and have no label that says so.
    pub subtotals: Option<TotalRows>,
    pub quotes: Option<QuoteEscape>,
    pub odd: Option<OddCells>,
    /// The first of the hundred years in which a year of two digits lies.
    pub years: Option<i16>,
    pub times: Option<TimeUnit>,
    pub merged: Option<MergedNumbers>,
    /// Whether cells stay text, whatever they look like.
    pub keeps_text: bool,
    /// The settings for one file, sheet or column, by their whole names, such as `sheet2.header`.
    pub scoped: BTreeMap<String, String>,
    /// Whether errors and notes give sheets and columns by number, as their names may be hidden.
    pub withholds_names: bool,
}

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum DecimalMark {
    #[strum(to_string = "point", serialize = "dot", serialize = ".")]
    Point,
    #[strum(to_string = "comma", serialize = ",")]
    Comma,
}

/// The order of a date's day, month and year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// What becomes of rows that may be totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TotalRows {
    Drop,
    Keep,
}

/// How a quote is written inside a quoted cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum QuoteEscape {
    Doubled,
    Backslash,
}

/// What becomes of a cell such as `10A` in a column of numbers, dates or times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum OddCells {
    /// The whole column is text.
    Text,
    /// The cell has no value.
    Blank,
    /// The number in the cell is its value.
    Strip,
}

/// What the first part of `9:05` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TimeUnit {
    Hours,
    Minutes,
}

/// Which rows have a number whose cell is merged over several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum MergedNumbers {
    Each,
    Once,
}

/// Both marks, in the order of their declaration, so that `mark as usize` is an index.
pub(super) const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
pub(super) const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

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
        fn parse<T: std::str::FromStr>(value: &str, advice: &'static str) -> Result<Option<T>> {
            value.parse().ok().context(advice).map(Some)
        }
        let name = name.to_lowercase();
        let value = &value.to_lowercase();
        match name.as_str() {
            "decimal" => self.decimal = parse(value, "write decimal=point or decimal=comma")?,
            "dates" => self.dates = parse(value, "write dates=dmy, dates=mdy or dates=ymd")?,
            "totals" => self.totals = parse(value, "write totals=drop or totals=keep")?,
            "subtotals" => self.subtotals = parse(value, "write subtotals=drop or subtotals=keep")?,
            "quotes" => self.quotes = parse(value, "write quotes=doubled or quotes=backslash")?,
            "odd" => self.odd = parse(value, "write odd=text, odd=blank or odd=strip")?,
            "times" => self.times = parse(value, "write times=hours or times=minutes")?,
            "merged" => self.merged = parse(value, "write merged=each or merged=once")?,
            "sheet" => self.sheet = parse(value, "sheet takes a sheet's number")?,
            "footer" => self.footer = parse(value, "footer takes a number of rows")?,
            "type" if value == "text" => self.keeps_text = true,
            "type" => bail!("write type=text"),
            "years" => {
                let year = value.parse().ok().filter(|year| (1..9900).contains(year));
                self.years = Some(year.context("years takes a year, such as 1930")?);
            }
            "header" => {
                let (first, last) = value.split_once('-').unwrap_or((value, value));
                let lines = first.parse().ok().zip(last.parse().ok());
                let lines = lines.filter(|(first, last)| first <= last);
                let (first, last) =
                    lines.context("header takes a line's number, or two as in 1-2")?;
                self.header = Some(first..=last);
            }
            "delimiter" => {
                let known = DELIMITERS.iter().find(|(_, name)| name == value);
                let advice = "write delimiter=comma, semicolon, tab or pipe";
                self.delimiter = Some(known.context(advice)?.0);
            }
            "encoding" => {
                let known = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(known.context("write an encoding like windows-1252")?);
            }
            _ if let Some((_scope, own)) = name.rsplit_once('.') => {
                Self::default().set(own, value)?;
                self.scoped.insert(name, value.clone());
            }
            _ => bail!(
                "a file's settings are decimal, dates, years, times, odd, type, delimiter, quotes, \
                 header, footer, totals, subtotals, merged, sheet and encoding"
            ),
        }
        Ok(())
    }

    /// The options for one file of a folder, one sheet or one column.
    pub fn within(&self, scope: &str) -> Self {
        let mut options = self.clone();
        for (name, value) in &self.scoped {
            if let Some((own_scope, name)) = name.split_once('.')
                && own_scope == scope
            {
                options.set(name, value).expect("it has been set before");
            }
        }
        options
    }

    /// Applies the settings at the start of a text, and returns the rest.
    ///
    /// # Errors
    /// Fails as [`Self::set`] does.
    pub fn take_leading<'a>(&mut self, mut text: &'a str) -> Result<&'a str> {
        // A question may well end in `type=retail`, so the everyday words need a value of theirs.
        let setting = regex!(
            r#"(?xi) ^ [`"“]? ( (?: \w+ \. )* (?:
                (?: decimal | dates | delimiter | header | footer | (?:sub)?totals | sheet
                    | encoding ) = [\w-]+
                | type=text | years=[0-9]{4} | times=(?:hours|minutes)
                | odd=(?:text|blank|strip) | quotes=(?:doubled|backslash) | merged=(?:each|once)
            ) ) \b [`"”,.;&\s]*"#
        );
        while let Some(found) = setting.captures(text) {
            let (name, value) = found[1].split_once('=').unwrap_or_default();
            self.set(name, value)?;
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

/// What a setting calls the column at this place.
pub(super) fn scope_of(place: usize) -> String {
    format!("column{}", place + 1)
}

/// Writes the options as the query string of a URL, without its question mark. A standing approval
/// is bound to that text, so the order must not change.
impl fmt::Display for FileOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let delimiter = DELIMITERS
            .iter()
            .find(|(own, _)| Some(*own) == self.delimiter);
        let header = self.header.clone().map(|lines| match lines.into_inner() {
            (first, last) if first == last => format!("header={first}"),
            (first, last) => format!("header={first}-{last}"),
        });
        let settings = [
            self.decimal.map(|mark| format!("decimal={mark}")),
            self.dates.map(|order| format!("dates={order}")),
            delimiter.map(|(_, name)| format!("delimiter={name}")),
            header,
            self.footer.map(|rows| format!("footer={rows}")),
            self.totals.map(|rows| format!("totals={rows}")),
            self.sheet.map(|number| format!("sheet={number}")),
            self.encoding.map(|own| format!("encoding={}", own.name())),
            self.subtotals.map(|rows| format!("subtotals={rows}")),
            self.quotes.map(|escape| format!("quotes={escape}")),
            self.odd.map(|cells| format!("odd={cells}")),
            self.years.map(|year| format!("years={year:04}")),
            self.times.map(|unit| format!("times={unit}")),
            self.merged.map(|rows| format!("merged={rows}")),
            self.keeps_text.then(|| "type=text".to_owned()),
        ];
        let scoped = self.scoped.iter();
        let scoped = scoped.map(|(name, value)| format!("{name}={value}"));
        let settings = Vec::from_iter(settings.into_iter().flatten().chain(scoped));
        f.write_str(&settings.join("&").to_lowercase())
    }
}
