//! As much of a result as fits a message, with every shortening in plain sight.

use unicode_width::UnicodeWidthStr;

use super::pack::room;
use super::{Block, Limits, count, line, visible};
use crate::sql::rows::{Kind, Rows};

/// Cells of text, ready to be aligned.
#[derive(Clone, Debug, PartialEq)]
pub struct TextTable {
    /// The header, then the rows. Each cell is one line.
    pub rows: Vec<Vec<String>>,
    /// For each column, whether it aligns to the right.
    pub numeric: Vec<bool>,
}

/// How large a table a platform shows well.
#[derive(Clone, Copy)]
pub struct TableLimits {
    pub rows: usize,
    pub columns: usize,
    /// Widths are in terminal columns, where a Chinese character takes two.
    pub cell_width: usize,
    pub line_width: usize,
}

const GAP: &str = "  ";

impl TextTable {
    /// The table in monospaced text.
    pub fn aligned(&self) -> String {
        let widths: Vec<usize> = (0..self.numeric.len())
            .map(|at| width_of(&self.rows, at))
            .collect();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        let lines = self
            .rows
            .iter()
            .take(1)
            .chain([&rule])
            .chain(self.rows.iter().skip(1))
            .map(|row| {
                let cells = row.iter().enumerate().map(|(at, cell)| {
                    let padding = " ".repeat(widths[at] - cell.width());
                    if self.numeric[at] {
                        padding + cell
                    } else {
                        cell.clone() + &padding
                    }
                });
                cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
            });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// The part of a result that a message shows, and how much that is.
pub struct Excerpt {
    pub table: TextTable,
    pub rows: usize,
    pub columns: usize,
    shortened: bool,
}

impl Excerpt {
    /// As much of `rows` as fits the limits, and one message.
    pub fn of(rows: &Rows, limits: &Limits) -> Self {
        let room = room(limits);
        let mut bounds = limits.table;
        loop {
            let mut preview = Self::across(rows, bounds);
            // One wide row reads better down the page.
            if rows.rows.len() == 1 && preview.columns < rows.columns.len() {
                preview = Self::down(rows, bounds);
            }
            if (limits.cost)(&Block::Table(preview.table.clone())) <= room || bounds.rows <= 1 {
                return preview;
            }
            bounds.rows -= 1;
        }
    }

    fn across(rows: &Rows, bounds: TableLimits) -> Self {
        let shown = &rows.rows[..rows.rows.len().min(bounds.rows)];
        let columns = rows.columns.len().min(bounds.columns);
        let numeric: Vec<bool> = rows.columns[..columns]
            .iter()
            .map(|column| column.kind == Kind::Number)
            .collect();
        let header: Vec<String> = rows.columns[..columns]
            .iter()
            .map(|column| line(&column.name, 200))
            .collect();
        let whole: Vec<Vec<String>> = [header]
            .into_iter()
            .chain(
                shown
                    .iter()
                    .map(|row| row[..columns].iter().map(cell).collect()),
            )
            .collect();

        let widths = fit_widths(&whole, &numeric, bounds);
        let columns = widths.len();
        let fitted: Vec<Vec<String>> = whole
            .iter()
            .map(|row| (0..columns).map(|at| fit(&row[at], widths[at])).collect())
            .collect();
        let is_altered = |(exact, shown): (&Vec<Option<String>>, &Vec<String>)| {
            exact
                .iter()
                .zip(shown)
                .any(|(exact, shown)| exact.as_ref().is_some_and(|exact| exact != shown))
        };
        let shortened = shown.iter().zip(&fitted[1..]).any(is_altered);
        Self {
            table: TextTable {
                rows: fitted,
                numeric: numeric[..columns].to_vec(),
            },
            rows: shown.len(),
            columns,
            shortened,
        }
    }

    fn down(rows: &Rows, bounds: TableLimits) -> Self {
        let pairs = rows
            .columns
            .iter()
            .zip(&rows.rows[0])
            .map(|(column, value)| vec![Some(column.name.clone()), value.clone()]);
        let columns = ["column", "value"]
            .map(|name| crate::sql::rows::Heading::new(name, Kind::Text))
            .into();
        let turned = Self::across(
            &Rows {
                columns,
                rows: pairs.collect(),
                ..Rows::default()
            },
            bounds,
        );
        Self {
            rows: 1,
            columns: turned.rows,
            ..turned
        }
    }

    /// A sentence on what the preview leaves out, if it leaves anything out.
    pub fn omission(&self, rows: &Rows) -> Option<String> {
        let share = |shown: usize, all: usize, noun| {
            (shown < all).then(|| format!("{shown} of {}", count(all as u64, noun)))
        };
        let shares = [
            share(self.rows, rows.rows.len(), "row"),
            share(self.columns, rows.columns.len(), "column"),
        ];
        match (
            shares
                .into_iter()
                .flatten()
                .reduce(|rows, columns| format!("{rows} and {columns}")),
            self.shortened,
        ) {
            (Some(share), true) => Some(format!("Showing {share}, with long cells shortened.")),
            (Some(share), false) => Some(format!("Showing {share}.")),
            (None, true) => Some("Long cells are shortened.".to_owned()),
            (None, false) => None,
        }
    }
}

fn cell(value: &Option<String>) -> String {
    let Some(value) = value else {
        return "NULL".to_owned();
    };
    visible(&value[..value.floor_char_boundary(2000)])
        .replace('\n', "↵")
        .replace('\t', "→")
}

/// Shortens to a width. Characters of no width count towards a looser bound of their own.
fn fit(text: &str, width: usize) -> String {
    let fits = |text: &str, width: usize| {
        text.width() <= width && text.encode_utf16().count() <= width * 3
    };
    if fits(text, width.max(1)) {
        return text.to_owned();
    }
    let end = text
        .char_indices()
        .map(|(at, _)| at)
        .take_while(|&at| fits(&text[..at], width.saturating_sub(1)))
        .last();
    format!("{}…", &text[..end.unwrap_or_default()])
}

fn width_of(rows: &[Vec<String>], column: usize) -> usize {
    rows.iter()
        .map(|row| row[column].width())
        .max()
        .unwrap_or_default()
}

/// The width of each column that a line has room for. `table` starts with its header.
///
/// The widest text gives way first, and then the columns on the right. A number is never shortened
/// to make room, since part of one reads as another number.
fn fit_widths(table: &[Vec<String>], numeric: &[bool], bounds: TableLimits) -> Vec<usize> {
    const LEAST_NUMBER_WIDTH: usize = 14;
    const LEAST_TEXT_WIDTH: usize = 18;
    let mut widths = Vec::new();
    let mut least = Vec::new();
    for (at, &is_numeric) in numeric.iter().enumerate() {
        let width = width_of(table, at).min(bounds.cell_width);
        let floor = if is_numeric {
            width_of(&table[1..], at).max(LEAST_NUMBER_WIDTH)
        } else {
            LEAST_TEXT_WIDTH
        };
        widths.push(width);
        least.push(width.min(floor));
    }
    let is_too_wide = |widths: &[usize]| {
        let gaps = GAP.len() * widths.len().saturating_sub(1);
        widths.iter().sum::<usize>() + gaps > bounds.line_width
    };
    while least.len() > 1 && is_too_wide(&least) {
        least.pop();
        widths.pop();
    }
    while is_too_wide(&widths) {
        let shrinkable = (0..widths.len()).filter(|&at| widths[at] > least[at]);
        let Some(widest) = shrinkable.max_by_key(|&at| widths[at]) else {
            break;
        };
        widths[widest] -= 1;
    }
    widths
}
