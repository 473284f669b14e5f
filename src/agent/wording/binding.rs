//! Checks that each figure stands beside the label of its own row.

use std::collections::BTreeSet;

use super::Flaw;
use super::reference::{CellPlace, letters_of};
use super::sheet::Sheet;

/// The places of some rows.
pub type RowSet = BTreeSet<usize>;

/// What a wording says, as far as rows are concerned, in its order.
pub enum RowMention {
    /// A label, and the rows that have it.
    Label(RowSet),
    /// A value, or a sum within one row. A copied number may be that of several cells.
    Figure(Vec<CellPlace>),
    /// A sum over cells of several rows.
    Sum(Vec<CellPlace>),
    /// A comma or the like, which ends a clause.
    Pause,
}

/// The labels that are in force, oldest first. Each narrows the rows that are being spoken of.
#[derive(Clone, Default)]
struct Topic<'a>(Vec<&'a RowSet>);

/// Where the last label stands to the next figure.
#[derive(Clone, Copy, PartialEq)]
enum LastLabel {
    /// In its clause, and no figure has taken it, as in "North made …".
    Waiting,
    /// It followed its own figure, as in "… for North".
    Trailing,
    Behind,
}

/// Passes any wording of a result that has one row, or no labels.
pub fn check(mentions: &[RowMention], sheet: &Sheet) -> Result<(), Flaw> {
    if sheet.row_count < 2 || !sheet.columns.iter().any(|column| column.is_label) {
        return Ok(());
    }
    let mut topic = Topic::default();
    let mut last_label = LastLabel::Behind;
    let mut next = 0;
    while let Some(mention) = mentions.get(next) {
        next += 1;
        match mention {
            RowMention::Label(rows) => {
                topic.add(rows);
                last_label = LastLabel::Waiting;
            }
            RowMention::Pause => last_label = LastLabel::Behind,
            RowMention::Sum(cells) => {
                if let Some(cell) = cells.iter().find(|cell| !is_named(cell.row, mentions)) {
                    return Err(unlabelled(*cell));
                }
                last_label = LastLabel::Behind;
            }
            RowMention::Figure(cells) => {
                let following = labels_at_start(&mentions[next..]);
                let mut later_topic = topic.clone();
                following.iter().for_each(|rows| later_topic.add(rows));
                let looks_ahead = last_label != LastLabel::Waiting && !following.is_empty();
                let may_look_back = !looks_ahead || last_label == LastLabel::Behind;
                if looks_ahead && later_topic.has(cells, sheet) {
                    topic = later_topic;
                    next += following.len();
                    last_label = LastLabel::Trailing;
                } else if may_look_back && topic.has(cells, sheet) {
                    last_label = LastLabel::Behind;
                } else {
                    return Err(unlabelled(cells[0]));
                }
            }
        }
    }
    Ok(())
}

/// The labels that come first, for as long as they can all be one row's.
fn labels_at_start(mentions: &[RowMention]) -> Vec<&RowSet> {
    let mut labels = Topic::default();
    for mention in mentions {
        match mention {
            RowMention::Label(rows) if labels.0.is_empty() || !labels.rows().is_disjoint(rows) => {
                labels.0.push(rows);
            }
            _ => break,
        }
    }
    labels.0
}

fn is_named(row: usize, mentions: &[RowMention]) -> bool {
    let names_it =
        |mention: &RowMention| matches!(mention, RowMention::Label(rows) if rows.contains(&row));
    mentions.iter().any(names_it)
}

fn unlabelled(cell: CellPlace) -> Flaw {
    let row = cell.row + 1;
    Flaw(format!(
        "{}{row} does not stand beside the label of row {row}. Give each figure right after a \
         reference to its own row's label.",
        letters_of(cell.column)
    ))
}

impl<'a> Topic<'a> {
    /// A new label ends each older one that no row has together with it.
    fn add(&mut self, rows: &'a RowSet) {
        let mut kept = Self(vec![rows]);
        for &older in self.0.iter().rev() {
            if !kept.rows().is_disjoint(older) && !kept.0.contains(&older) {
                kept.0.insert(0, older);
            }
        }
        *self = kept;
    }

    fn rows(&self) -> RowSet {
        let mut rows = self.0.first().copied().cloned().unwrap_or_default();
        rows.retain(|row| self.0.iter().all(|label| label.contains(row)));
        rows
    }

    /// Whether every row that is being spoken of has the value of one of these cells.
    fn has(&self, cells: &[CellPlace], sheet: &Sheet) -> bool {
        let rows = self.rows();
        let is_theirs = |cell: &CellPlace| {
            let value_in = |row: &usize| &sheet.shown[row][cell.column];
            rows.iter().all(|row| value_in(row) == value_in(&cell.row))
        };
        !rows.is_empty() && cells.iter().any(is_theirs)
    }
}
