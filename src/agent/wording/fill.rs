//! Fills a wording's references in, and refuses one whose own text states a figure.

use std::ops::{Range, RangeInclusive};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use regex::regex;

use super::Flaw;
use super::binding::{self, RowMention, RowSet};
use super::reference::{CellPlace, Reference};
use super::sheet::{Sheet, SheetRow};
use super::sums::FigureWriter;
use crate::agent::numerals::{Numeral, numerals};
use crate::render::{ColumnRole, Notation, decimal, line};
use crate::sql::moment::{Moment, TimeUnit};
use crate::system::telemetry::data;

/// All that a wording is filled from, and checked against.
pub struct Filler<'a> {
    writer: FigureWriter<'a>,
    /// The numbers that the asker has said, or that the query picks its rows by.
    said: Vec<Numeral>,
    /// The days that the query or its result spans, if either names any.
    date_range: Option<RangeInclusive<Date>>,
}

/// A stretch of a wording that code writes, or at least understands.
struct Insertion {
    place: Range<usize>,
    text: String,
    mentions: Vec<RowMention>,
    /// Whether the text is a verified figure, whose meaning the text around it must not change.
    is_figure: bool,
}

/// A wording with its references filled in.
struct Filled {
    text: String,
    mentions: Vec<RowMention>,
    /// Where each mention ends in the text.
    ends: Vec<usize>,
}

impl<'a> Filler<'a> {
    /// `said` holds what people wrote: the question, and any reviewer's note.
    pub fn new(sheet: &'a Sheet, said: &str, sql: &str, notation: Notation) -> Self {
        let mut said_numerals = numerals(said, notation.language());
        said_numerals.extend(numerals(said, "en"));
        said_numerals.extend(numerals(&sheet.matched_numbers.join(", "), "en"));
        Self {
            said: said_numerals,
            date_range: date_range(sheet, sql),
            writer: FigureWriter { sheet, notation },
        }
    }

    /// The answer's sentences, as they are shown.
    pub fn fill_answer(&self, template: &str) -> Result<String, Flaw> {
        let sheet = self.writer.sheet;
        let Filled {
            mut text,
            mentions,
            ends,
        } = self.fill(template)?;
        for missing in binding::bind(&mentions, sheet)?.into_iter().rev() {
            let rows = Vec::from_iter(missing.rows.iter().map(|row| &sheet.shown[row]));
            let labels = self.writer.labels(&rows);
            if !labels.is_empty() {
                text.insert_str(ends[missing.mention], &format!(" ({labels})"));
            }
        }
        let is_one_value = sheet.row_count == 1 && sheet.columns.len() == 1;
        let first = sheet.value(CellPlace { column: 0, row: 0 });
        let says_yes_or_no =
            regex!("(?i)^(?:t|f|true|false|yes|no|ja|nein|oui|non|s[ií]|sim|não|是|否)$");
        let has_value = first.is_ok_and(|value| !says_yes_or_no.is_match(value));
        let gives_it = mentions
            .iter()
            .any(|mention| !matches!(mention, RowMention::Pause | RowMention::Echo(_)));
        if is_one_value && has_value && !gives_it && !text.is_empty() {
            return Err(Flaw(
                "The answer must give the result's one value, as {A1}.".to_owned(),
            ));
        }
        Ok(text)
    }

    /// Fills in a chart's title or unit. The result is empty if the caption is flawed or states a
    /// figure.
    pub fn fill_caption(&self, template: &str) -> String {
        let multiplies = regex!(r"(?i)^\p{Sc}?[kmb]\p{Sc}?$").is_match(template);
        match self.fill(&line(template, 120)) {
            Ok(Filled { text, mentions, .. })
                if !multiplies && !mentions.iter().any(RowMention::is_a_figure) =>
            {
                text
            }
            _ => String::new(),
        }
    }

    fn fill(&self, template: &str) -> Result<Filled, Flaw> {
        let mut insertions = self.references(template)?;
        self.add_copied_labels(template, &mut insertions);
        let own_text = blank_out(template, &insertions);
        if own_text.contains(['{', '}']) {
            return Err(Flaw("A brace is not part of a reference.".to_owned()));
        }
        for numeral in numerals(&own_text, self.writer.notation.language()) {
            insertions.push(self.account_for(numeral, template)?);
        }
        insertions.sort_by_key(|insertion| insertion.place.start);

        let mut text = String::new();
        let mut mentions = Vec::new();
        let mut ends = Vec::new();
        let mut done = 0;
        for insertion in insertions {
            let between = &template[done..insertion.place.start];
            text += between;
            if regex!(r"[,;:()，；：、（）。]|[.!?—–]\s").is_match(between) {
                mentions.push(RowMention::Pause);
            }
            done = insertion.place.end;
            if insertion.is_figure {
                self.check_neighbours(&text, &insertion, &template[done..])?;
            }
            text += &insertion.text;
            mentions.extend(insertion.mentions);
            // A label that code adds comes after the figure's unit, if that is a sign.
            let unit = regex!(r"^\s?[%％\p{Sc}]")
                .find(&template[done..])
                .filter(|_| !text.ends_with('%'));
            ends.resize(
                mentions.len(),
                text.len() + unit.map_or(0, |unit| unit.len()),
            );
            // The sign is there already.
            if text.ends_with('%') {
                done += regex!(r"^\s?[%％]")
                    .find(&template[done..])
                    .map_or(0, |sign| sign.len());
            }
        }
        text += &template[done..];
        Ok(Filled {
            text,
            mentions,
            ends,
        })
    }

    fn references(&self, template: &str) -> Result<Vec<Insertion>, Flaw> {
        let mut insertions = Vec::new();
        for found in regex!(r"\{([^{}]*)\}|(?-u:\b\d{4}-\d\d(?:-\d\d)?\b)").captures_iter(template)
        {
            let unknown = || Flaw(format!("{} is no reference.", data(&found[0])));
            let reference = match found.get(1) {
                Some(inside) => Reference::read(inside.as_str()),
                None => Moment::read(&found[0]).map(Reference::Date),
            };
            let reference = reference.ok_or_else(unknown)?;
            let text = self.writer.write(&reference)?;
            let cells = reference.cells();
            let columns = &self.writer.sheet.columns;
            let mention = match reference {
                Reference::Date(moment) if !self.overlaps_date_range(moment) => {
                    return Err(Flaw(format!("The query does not name {}.", &found[0])));
                }
                Reference::Date(moment) => self.rows_dated(moment).map(RowMention::Label),
                Reference::Value(cell) if columns[cell.column].is_label => {
                    Some(RowMention::Label(self.rows_like(cell)))
                }
                // Code writes the row's label here, so no earlier label applies any longer.
                Reference::Highest(at) => Some(self.label_of(columns[at].highest.rows_to_name())),
                Reference::Lowest(at) => Some(self.label_of(columns[at].lowest.rows_to_name())),
                Reference::ColumnTotal(_)
                | Reference::TotalsDifference(..)
                | Reference::TotalsChange { .. } => Some(RowMention::Whole),
                _ if cells.is_empty() => None,
                _ if cells.iter().all(|cell| cell.row == cells[0].row) => {
                    Some(RowMention::Figure(cells[..1].to_vec()))
                }
                _ => Some(RowMention::Sum(cells)),
            };
            let is_extreme = matches!(reference, Reference::Highest(_) | Reference::Lowest(_));
            // The extreme's own figure claims that label, so that the next figure does not.
            let claim = is_extreme.then(|| RowMention::Sum(Vec::new()));
            insertions.push(Insertion {
                place: found.get_match().range(),
                is_figure: !matches!(
                    (&mention, &reference),
                    (Some(RowMention::Label(_)), _) | (_, Reference::Date(_))
                ),
                mentions: mention.into_iter().chain(claim).collect(),
                text,
            });
        }
        Ok(insertions)
    }

    /// A label that the model has copied names its rows as a reference would, and any digits in it
    /// are no figure.
    fn add_copied_labels(&self, template: &str, insertions: &mut Vec<Insertion>) {
        let sheet = self.writer.sheet;
        let mut labels = Vec::new();
        for cell in self.cells() {
            let column = &sheet.columns[cell.column];
            let Ok(value) = sheet.value(cell) else {
                continue;
            };
            if column.is_label || column.reading.role == ColumnRole::Label && sheet.row_count == 1 {
                labels.push((self.writer.value(value, column), cell));
                labels.push((value.to_owned(), cell));
            }
        }
        labels.retain(|(label, _)| label.chars().count() > 1 && decimal(label).is_none());
        labels.sort_by_key(|(label, _)| std::cmp::Reverse(label.len()));
        for (label, cell) in labels {
            // Short words such as "IN" or "No" count only in the letter case that they have.
            let own_text = blank_out(template, insertions);
            let (own_text, label) = match label.len() {
                ..4 => (own_text, label),
                _ => (own_text.to_ascii_lowercase(), label.to_ascii_lowercase()),
            };
            for (start, _) in own_text.match_indices(&label) {
                let place = start..start + label.len();
                let is_in_a_word = own_text[..start].ends_with(|c: char| c.is_ascii_alphanumeric())
                    || own_text[place.end..].starts_with(|c: char| c.is_ascii_alphanumeric());
                if !is_in_a_word {
                    insertions.push(Insertion {
                        text: template[place.clone()].to_owned(),
                        place,
                        mentions: vec![RowMention::Label(self.rows_like(cell))],
                        is_figure: false,
                    });
                }
            }
        }
    }

    /// A number in the model's own text must be the asker's, or a year within the query's dates. A
    /// number that is exactly a cell's value is taken as a reference to that cell.
    fn account_for(&self, numeral: Numeral, template: &str) -> Result<Insertion, Flaw> {
        let sheet = self.writer.sheet;
        let typed = &template[numeral.place.clone()];
        let is_it = |cell: &CellPlace| {
            let value = sheet.value(*cell).unwrap_or_default();
            value == typed || decimal(value).is_some_and(|own| Some(own) == decimal(&numeral.value))
        };
        let (labels, figures): (Vec<_>, Vec<_>) = self
            .cells()
            .filter(is_it)
            .partition(|cell| sheet.columns[cell.column].is_label);
        let is_said = self.said.iter().any(|said| said.value == numeral.value);
        let year = Moment::read(typed).filter(|year| self.overlaps_date_range(*year));
        let is_only_value = sheet.row_count == 1 && sheet.columns.len() == 1;
        let mut insertion = Insertion {
            place: numeral.place.clone(),
            text: typed.to_owned(),
            mentions: Vec::new(),
            is_figure: false,
        };
        if (is_said || year.is_some()) && (figures.is_empty() || !is_only_value) {
            let label = labels.first().map(|&cell| self.rows_like(cell));
            let is_row_count = numeral.value == sheet.row_count.to_string();
            match (label, year) {
                (Some(rows), _) => insertion.mentions.push(RowMention::Label(rows)),
                (None, None) if !is_row_count => insertion.mentions.push(RowMention::Echo(figures)),
                (None, _) => {}
            }
            return Ok(insertion);
        }
        let figures = if sheet.row_count == 1 {
            [figures, labels].concat()
        } else {
            figures
        };
        let Some(&cell) = figures.first() else {
            let flaw = format!(
                "{} is a figure of your own. Use a reference, or leave it out.",
                data(typed)
            );
            return Err(Flaw(flaw));
        };
        let written = self.writer.write(&Reference::Value(cell))?;
        // The number's separators may be those of another language than the declared one, so use
        // the cell's own spelling.
        if written != typed && typed.contains(['.', ',']) {
            sheet.value(cell)?.clone_into(&mut insertion.text);
        }
        insertion.mentions.push(RowMention::Figure(figures));
        insertion.is_figure = true;
        Ok(insertion)
    }

    /// Refuses a sign, a digit or a suffix that touches a figure and so changes its value, and a
    /// percent sign on a figure that is not known to be in percent.
    fn check_neighbours(&self, before: &str, figure: &Insertion, after: &str) -> Result<(), Flaw> {
        let changes_start =
            regex!(r"(?:\d[.,]?|(?:^|[^[:alnum:]%])[-−]\p{Sc}?|\s[.,])$").is_match(before);
        let changes_end =
            regex!(r"^(?:[.,]?\d|(?:\s?[KMBk]|[mbw])(?:\P{Latin}|$)|\s?‰)").is_match(after);
        if changes_start || changes_end {
            return Err(Flaw(
                "A sign, a digit or a suffix touches a figure.".to_owned(),
            ));
        }
        let is_called_percent =
            regex!(r"(?i)^\s?(?:[%％]|per ?cent|prozent|pour ?cent|por ?ci?ento)").is_match(after);
        if !is_called_percent || figure.text.ends_with('%') {
            return Ok(());
        }
        let sheet = self.writer.sheet;
        let is_in_percent = |cell: &CellPlace| {
            sheet.columns[cell.column]
                .reading
                .output
                .unit
                .is_in_percent()
        };
        match &figure.mentions[..] {
            [RowMention::Figure(cells) | RowMention::Sum(cells)]
                if cells.iter().all(is_in_percent) =>
            {
                Ok(())
            }
            _ => Err(Flaw(
                "That figure is not known to be in percent. Use {percent}, {share} or {change}, or \
                 leave the sign out.".to_owned(),
            )),
        }
    }

    fn overlaps_date_range(&self, moment: Moment) -> bool {
        let overlaps = |days: &RangeInclusive<Date>| {
            moment.start.date() <= *days.end() && *days.start() <= moment.last_day()
        };
        self.date_range.as_ref().is_some_and(overlaps)
    }

    /// Every cell that the model has seen.
    fn cells(&self) -> impl Iterator<Item = CellPlace> {
        let sheet = self.writer.sheet;
        let of_row =
            |&row: &usize| (0..sheet.columns.len()).map(move |column| CellPlace { column, row });
        sheet.shown.keys().flat_map(of_row)
    }

    /// The rows that have this cell's value in its column.
    fn rows_like(&self, cell: CellPlace) -> RowSet {
        let shown = &self.writer.sheet.shown;
        let value = &shown[&cell.row][cell.column];
        let alike = shown.iter().filter(|(_, row)| row[cell.column] == *value);
        alike.map(|(&at, _)| at).collect()
    }

    fn rows_dated(&self, moment: Moment) -> Option<RowSet> {
        let sheet = self.writer.sheet;
        let is_it = |cell: &CellPlace| {
            let column = &sheet.columns[cell.column];
            let own = sheet
                .value(*cell)
                .ok()
                .and_then(|value| column.reading.place_in_time(value));
            column.is_label && own == Some(moment)
        };
        self.cells().find(is_it).map(|cell| self.rows_like(cell))
    }

    fn label_of(&self, tied: &[SheetRow]) -> RowMention {
        let shown = &self.writer.sheet.shown;
        let rows = shown.iter().filter(|(_, row)| tied.contains(row));
        RowMention::Label(rows.map(|(&at, _)| at).collect())
    }
}

/// The template, with a filler that is no letter, digit or space in place of each insertion.
fn blank_out(template: &str, insertions: &[Insertion]) -> String {
    let mut text = template.to_owned();
    for Insertion { place, .. } in insertions {
        text.replace_range(place.clone(), &"*".repeat(place.len()));
    }
    text
}

/// The range from the first to the last day that the SQL or the rows name. If the SQL has just one
/// date, the range reaches to today.
fn date_range(sheet: &Sheet, sql: &str) -> Option<RangeInclusive<Date>> {
    let written = regex!(r"\b(?:19|20)\d\d(?:-\d\d){0,2}\b").find_iter(sql);
    let mut moments = Vec::from_iter(written.filter_map(|date| Moment::read(date.as_str())));
    let has_open_end = matches!(moments[..], [only] if only.unit == TimeUnit::Day);
    for row in sheet.shown.values() {
        let cells = row.iter().zip(&sheet.columns);
        moments.extend(
            cells.filter_map(|(value, column)| column.reading.place_in_time(value.as_ref()?)),
        );
    }
    let gaps = sheet.gaps.iter().flat_map(|gaps| &gaps.longest);
    moments.extend(gaps.flat_map(|gap| [gap.first, gap.last]));
    let mut days = Vec::from_iter(
        moments
            .iter()
            .flat_map(|own| [own.start.date(), own.last_day()]),
    );
    if has_open_end {
        // The date may be an exclusive end, which a sentence gives as the day before.
        let day_before = days[0].saturating_sub(1.day());
        let today = Timestamp::now().to_zoned_datetime(TimeZone::UTC).date();
        days.extend([day_before, today]);
    }
    Some(*days.iter().min()?..=*days.iter().max()?)
}
