//! The boxes of the form of Allow follow-ups, and the columns that a filled-in form names.
//!
//! Invariant: a form comes back as names, so it grants just what was ticked or typed, whatever has
//! changed since it was opened.

use std::collections::BTreeSet;

use regex::regex;

use crate::render::line;
use crate::sql::catalog::{Catalog, Column, ColumnName, Table};
use crate::sql::column_set::ColumnSet;
use crate::sql::sensitive::looks_personal_or_secret;

/// How long the list may be as text. Discord's field holds 4,000 characters, and some must stay free.
const LIST_UNITS: usize = 3200;
/// Each takes at least one of the 100 blocks of a form in Slack.
const MAX_TABLES: usize = 40;
/// Slack's limits on the value of a box, and on its note.
const NAME_CHARS: usize = 150;
const NOTE_CHARS: usize = 75;
const PERSONAL: &str = "looks personal or secret";
/// Parts a name from its note. No name that is offered has two spaces in a row.
const NOTE_MARK: &str = "  # ";

/// The boxes of one table.
pub struct TableBoxes {
    pub table: String,
    pub boxes: Vec<ColumnBox>,
}

pub struct ColumnBox {
    /// `table.column`, or `table.*` for the whole table.
    pub name: String,
    pub label: String,
    pub note: String,
    pub is_ticked: bool,
}

/// A table for the form to list.
pub struct OfferedTable<'a> {
    pub table: &'a Table,
    pub ticked: BTreeSet<&'a str>,
    /// Whether each of its columns is to have a box, where there is room.
    pub is_near: bool,
}

/// The tables with ticked columns are listed first, and as fully as there is room for. Then the
/// others share what room is left.
pub fn boxes(offered: &[OfferedTable<'_>], catalog: &Catalog) -> Vec<TableBoxes> {
    let offered = &offered[..offered.len().min(MAX_TABLES)];
    let mut listed = Vec::from_iter(offered.iter().map(|_| None::<TableBoxes>));
    let mut room = LIST_UNITS;
    let is_ticked = |own: &OfferedTable<'_>| !own.ticked.is_empty();
    let is_near = |own: &OfferedTable<'_>| own.is_near && own.ticked.is_empty();
    let is_far = |own: &OfferedTable<'_>| !own.is_near;
    let rounds: [Round<'_>; 6] = [
        (is_ticked, OfferedTable::as_too_wide),
        (is_ticked, OfferedTable::abridged),
        (is_ticked, OfferedTable::in_full),
        (is_near, OfferedTable::abridged),
        (is_near, OfferedTable::in_full),
        (is_far, OfferedTable::abridged),
    ];
    for (applies, layout) in rounds {
        for (own, shown) in offered
            .iter()
            .zip(&mut listed)
            .filter(|(own, _)| applies(own))
        {
            let boxes = layout(own, catalog);
            let freed = shown.as_ref().map_or(0, TableBoxes::units);
            if let Some(left) = (room + freed).checked_sub(boxes.units()) {
                room = left;
                *shown = Some(boxes);
            }
        }
    }
    let listed = listed.into_iter().flatten();
    listed.filter(|own| !own.boxes.is_empty()).collect()
}

/// Which tables are listed next, and how.
type Round<'a> = (
    fn(&OfferedTable<'_>) -> bool,
    fn(&OfferedTable<'a>, &Catalog) -> TableBoxes,
);

impl OfferedTable<'_> {
    fn as_too_wide(&self, catalog: &Catalog) -> TableBoxes {
        let whole = ColumnBox {
            note: "NOT TICKED: too many of its columns to list. Tick this, or type them".to_owned(),
            ..self.whole_box(catalog)
        };
        TableBoxes::new(self.table, catalog, [whole].into_iter())
    }

    fn in_full(&self, catalog: &Catalog) -> TableBoxes {
        let of_columns = self.table.columns.iter();
        let of_columns = of_columns.map(|column| self.column_box(column, catalog));
        let whole = self.whole_box(catalog);
        TableBoxes::new(self.table, catalog, [whole].into_iter().chain(of_columns))
    }

    /// The whole table's box is ticked only where no column has its own, since unticking a column
    /// would then change nothing.
    fn abridged(&self, catalog: &Catalog) -> TableBoxes {
        let columns = &self.table.columns;
        let is_ticked = |column: &&Column| self.ticked.contains(column.name.as_str());
        let ticked = Vec::from_iter(columns.iter().filter(is_ticked));
        let is_whole = ticked.len() == columns.len();
        let is_personal = |column: &&Column| self.looks_personal(column);
        let personal = Vec::from_iter(columns.iter().filter(is_personal).map(|own| &*own.name));
        let note = match personal.join(", ") {
            names if names.is_empty() => {
                Vec::from_iter(columns.iter().map(|own| &*own.name)).join(", ")
            }
            names => format!("{PERSONAL}: {names}"),
        };
        let whole = ColumnBox {
            note: line(&note, NOTE_CHARS),
            is_ticked: is_whole,
            ..self.whole_box(catalog)
        };
        let of_columns = ticked.into_iter().filter(|_| !is_whole);
        let of_columns = of_columns.map(|column| self.column_box(column, catalog));
        TableBoxes::new(self.table, catalog, [whole].into_iter().chain(of_columns))
    }

    fn whole_box(&self, catalog: &Catalog) -> ColumnBox {
        ColumnBox {
            name: format!("{}.*", catalog.label(&self.table.name)),
            label: "The whole table".to_owned(),
            note: String::new(),
            is_ticked: false,
        }
    }

    fn column_box(&self, column: &Column, catalog: &Catalog) -> ColumnBox {
        let note = if self.looks_personal(column) {
            PERSONAL
        } else {
            ""
        };
        ColumnBox {
            name: format!("{}.{}", catalog.label(&self.table.name), column.name),
            label: column.name.clone(),
            note: note.to_owned(),
            is_ticked: self.ticked.contains(column.name.as_str()),
        }
    }

    fn looks_personal(&self, column: &Column) -> bool {
        looks_personal_or_secret(&ColumnName::of(self.table, column))
    }
}

impl TableBoxes {
    /// It leaves out a name that a form could not give back as it is.
    fn new(table: &Table, catalog: &Catalog, boxes: impl Iterator<Item = ColumnBox>) -> Self {
        Self {
            table: catalog.label(&table.name),
            boxes: boxes
                .filter(|own| line(&own.name, NAME_CHARS) == own.name)
                .collect(),
        }
    }

    fn units(&self) -> usize {
        self.checklist().encode_utf16().count()
    }

    /// The boxes as text, for a front end that has none.
    pub fn checklist(&self) -> String {
        let of_box = |own: &ColumnBox| {
            let mark = if own.is_ticked { 'x' } else { ' ' };
            let note_mark = if own.note.is_empty() { "" } else { NOTE_MARK };
            format!("[{mark}] {}{note_mark}{}\n", own.name, own.note)
        };
        self.boxes.iter().map(of_box).collect()
    }
}

/// Reads a checklist. A line with no box has names that were typed, and one that starts with # is
/// a comment.
///
/// # Errors
/// Gives a sentence on a name that the visible catalog does not have, or on an empty list.
pub fn read(text: &str, catalog: &Catalog) -> Result<ColumnSet, String> {
    let mut columns = ColumnSet::default();
    for typed in text.lines().map(str::trim) {
        let typed = typed.split(NOTE_MARK).next().unwrap_or_default();
        let names = match regex!(r"^\[\s*([xX✓✔]?)\s*\]\s*(.*)").captures(typed) {
            Some(found) if found[1].is_empty() => continue,
            Some(found) => found.extract::<2>().1[1].trim(),
            None if typed.starts_with('#') => continue,
            None => typed,
        };
        // A name may itself hold a comma or a space.
        let names = match meanings(names, catalog).is_empty() {
            true => names.split([',', ';', ' ', '\t']).collect(),
            false => vec![names],
        };
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            match meanings(name, catalog)[..] {
                [(table, named)] => columns.add(catalog, table, named),
                [] => {
                    let name = line(name, 80);
                    return Err(format!(
                        "No table or column \"{name}\" is available. Write table.column, or table.* \
                         for a whole table."
                    ));
                }
                _ => return Err(format!("\"{}\" has several meanings.", line(name, 80))),
            }
        }
    }
    if columns.is_empty() {
        return Err("Nothing is ticked. To run only this card's SQL, press Approve.".to_owned());
    }
    Ok(columns)
}

/// What a name stands for as it is spelt, or else in any letter case.
fn meanings<'a>(name: &str, catalog: &'a Catalog) -> Vec<(&'a Table, &'a [Column])> {
    let exact = meanings_by(name, catalog, str::eq);
    match exact.is_empty() {
        true => meanings_by(name, catalog, str::eq_ignore_ascii_case),
        false => exact,
    }
}

fn meanings_by<'a>(
    name: &str,
    catalog: &'a Catalog,
    is_same: fn(&str, &str) -> bool,
) -> Vec<(&'a Table, &'a [Column])> {
    let mut found = Vec::new();
    for table in &catalog.tables {
        let label = catalog.label(&table.name);
        let rest = match name.split_at_checked(label.len()) {
            Some((start, rest)) if is_same(start, &label) => rest,
            _ => continue,
        };
        if rest.is_empty() || rest == ".*" {
            found.push((table, &table.columns[..]));
        }
        let is_named = |own: &&Column| {
            rest.strip_prefix('.')
                .is_some_and(|rest| is_same(rest, &own.name))
        };
        let named = table.columns.iter().filter(is_named);
        found.extend(named.map(|column| (table, std::slice::from_ref(column))));
    }
    found
}
