//! Checks that each figure in a wording goes with the label of its own row.
//!
//! A figure beside another row's label is refused. If a figure has no label that code recognises,
//! as when the model has translated the label, code adds one.

use std::collections::BTreeSet;

use super::Flaw;
use super::reference::CellPlace;
use super::sheet::Sheet;
use crate::render::ColumnRole;
use crate::sql::column_letters::letters_of;

/// The positions of some rows in the result.
pub type RowSet = BTreeSet<usize>;

/// One part of a wording that affects which rows it speaks of.
pub enum RowMention {
    /// A label, and the rows that have it.
    Label(RowSet),
    /// A value, or a sum within one row. A copied number may be that of several cells.
    Figure(Vec<CellPlace>),
    /// A sum over cells of several rows.
    Sum(Vec<CellPlace>),
    /// A sum over all the rows.
    Whole,
    /// A number of the question or of the query, with any cells that happen to hold it too.
    Echo(Vec<CellPlace>),
    /// A comma or the like, which ends a clause.
    Pause,
}

impl RowMention {
    /// Whether the mention states a value of the result, or one that is computed from such values.
    pub fn is_a_figure(&self) -> bool {
        matches!(self, Self::Figure(_) | Self::Sum(_) | Self::Whole)
    }
}

/// A figure after which code must name some rows.
pub struct MissingLabel {
    /// The figure's position among the mentions.
    pub mention: usize,
    pub rows: RowSet,
}

/// The labels that are in force, oldest first. Each narrows the rows that are being spoken of.
#[derive(Clone, Default)]
struct Topic<'a>(Vec<&'a RowSet>);

/// How the latest label relates to the next figure.
#[derive(Clone, Copy, PartialEq)]
enum LastLabel {
    /// The label is in the current clause, and no figure has taken it, as in "North made …".
    Waiting,
    /// The label is in an earlier clause, and no figure has taken it, as in "North led, with …".
    Unclaimed,
    /// The label followed its own figure, as in "… for North".
    Trailing,
    Claimed,
}

/// The state of one reading of a wording, from left to right.
struct Binder<'a> {
    sheet: &'a Sheet,
    topic: Topic<'a>,
    last_label: LastLabel,
    /// The rows that have the last figure's value.
    last_owners: RowSet,
    /// The labels of this clause that were followed by another label before any figure, as in a
    /// list.
    listed: Vec<&'a RowSet>,
}

/// Returns the labels that code must add. Fails if a figure stands beside the wrong label.
pub fn bind(mentions: &[RowMention], sheet: &Sheet) -> Result<Vec<MissingLabel>, Flaw> {
    let mut missing = Vec::new();
    let clauses = mentions.split(|mention| matches!(mention, RowMention::Pause));
    if clauses.into_iter().any(passes_off_an_echo) {
        let flaw = "A number that is not from the result stands as a row's figure. Give that row's own \
                    figure beside its label.";
        return Err(Flaw(flaw.to_owned()));
    }
    if sheet.row_count < 2 || !sheet.columns.iter().any(|column| column.is_label) {
        return Ok(missing);
    }
    let mut binder = Binder {
        sheet,
        topic: Topic::default(),
        last_label: LastLabel::Claimed,
        last_owners: RowSet::new(),
        listed: Vec::new(),
    };
    for (at, mention) in mentions.iter().enumerate() {
        let unnamed = match mention {
            RowMention::Figure(cells) => binder.read_figure(cells, &mentions[at + 1..])?,
            RowMention::Sum(cells) => {
                let rows: RowSet = cells.iter().map(|cell| cell.row).collect();
                if !rows.is_empty()
                    && binder
                        .waiting_label()
                        .is_some_and(|label| label.is_disjoint(&rows))
                {
                    return Err(misplaced(cells[0]));
                }
                binder.last_label = LastLabel::Claimed;
                let is_of_all = rows.len() == sheet.row_count;
                let are_named = is_of_all || rows.iter().all(|&row| is_named(row, mentions));
                (!are_named).then_some(rows)
            }
            RowMention::Whole => {
                // Two labels may be the ends of a range, as in "from January to June".
                let is_of_a_part = |label: &RowSet| label.len() < sheet.shown.len();
                if binder.listed.is_empty() && binder.waiting_label().is_some_and(is_of_a_part) {
                    let flaw = "A column's total stands right after one row's label. Put it first.";
                    return Err(Flaw(flaw.to_owned()));
                }
                None
            }
            RowMention::Label(rows) => {
                binder.read_label(rows);
                None
            }
            RowMention::Echo(_) => None,
            RowMention::Pause => {
                binder.listed.clear();
                binder.last_label = match binder.last_label {
                    LastLabel::Waiting | LastLabel::Unclaimed => LastLabel::Unclaimed,
                    LastLabel::Trailing | LastLabel::Claimed => LastLabel::Claimed,
                };
                None
            }
        };
        missing.extend(unnamed.map(|rows| MissingLabel { mention: at, rows }));
    }
    Ok(missing)
}

/// Whether a number from the question or the query could pass for a row's figure: it stands beside
/// the row's label, is not in that row, and no real figure stands with it.
fn passes_off_an_echo(clause: &[RowMention]) -> bool {
    let is_a_label = |mention: &RowMention| matches!(mention, RowMention::Label(_));
    clause.iter().enumerate().any(|(at, mention)| {
        let RowMention::Echo(cells) = mention else {
            return false;
        };
        // Each label's part of the clause runs up to the next label.
        let first_label = clause.iter().position(is_a_label);
        let Some(start) = clause[..at].iter().rposition(is_a_label).or(first_label) else {
            return false;
        };
        let length = clause[start + 1..].iter().position(is_a_label);
        let end = length.map_or(clause.len(), |length| start + 1 + length);
        let part = &clause[if Some(start) == first_label { 0 } else { start }..end];
        let is_its_own = matches!(&clause[start], RowMention::Label(rows) if cells.iter().any(|cell| rows.contains(&cell.row)));
        !is_its_own && !part.iter().any(RowMention::is_a_figure)
    })
}

impl<'a> Binder<'a> {
    fn waiting_label(&self) -> Option<&'a RowSet> {
        let last = self.topic.0.last().copied();
        last.filter(|_| self.last_label == LastLabel::Waiting)
    }

    fn read_label(&mut self, rows: &'a RowSet) {
        self.listed.extend(
            self.waiting_label()
                .filter(|earlier| earlier.is_disjoint(rows)),
        );
        self.topic.add(rows);
        if self.last_label != LastLabel::Trailing || rows.is_disjoint(&self.last_owners) {
            self.last_label = LastLabel::Waiting;
        }
    }

    /// Returns the rows that code must name, if the wording does not.
    fn read_figure(
        &mut self,
        cells: &[CellPlace],
        rest: &'a [RowMention],
    ) -> Result<Option<RowSet>, Flaw> {
        const MANY_TIES: usize = 3;
        let owners = self.owners_of(cells);
        let following = labels_at_start(rest);
        let mut later_topic = self.topic.clone();
        following.iter().for_each(|rows| later_topic.add(rows));
        let is_foreign = |rows: &RowSet| rows.is_disjoint(&owners);
        let stands_after_foreign = self.topic.0.last().is_some_and(|rows| is_foreign(rows));
        let last_label = std::mem::replace(&mut self.last_label, LastLabel::Claimed);
        let is_same_row_again = last_label == LastLabel::Claimed && self.last_owners == owners;
        self.last_owners = owners.clone();

        if last_label == LastLabel::Waiting && stands_after_foreign {
            return Err(misplaced(cells[0]));
        }
        let may_look_back = last_label != LastLabel::Trailing || following.is_empty();
        if last_label == LastLabel::Waiting && self.topic.is_among(&owners) {
            return Ok(None);
        }
        if !following.is_empty() && later_topic.is_among(&owners) {
            self.last_label = LastLabel::Trailing;
            return Ok(None);
        }
        if may_look_back && self.topic.is_among(&owners) {
            return Ok(None);
        }
        match following.first() {
            Some(rows) if !is_foreign(rows) => self.last_label = LastLabel::Trailing,
            Some(_) if last_label != LastLabel::Waiting => return Err(misplaced(cells[0])),
            _ => {}
        }
        // In "North and South made … and …", the first figure was taken for the last label's.
        if last_label == LastLabel::Claimed
            && following.is_empty()
            && self.listed.iter().any(|rows| !is_foreign(rows))
        {
            return Err(misplaced(cells[0]));
        }
        if is_same_row_again {
            return Ok(None);
        }
        // "The others made … each" and "from … to …" speak of no one row.
        let is_general =
            owners.len() >= MANY_TIES.min(self.sheet.row_count) || self.ends_the_dates(cells[0]);
        let may_be_misread = last_label == LastLabel::Unclaimed && stands_after_foreign;
        Ok((!is_general || may_be_misread).then_some(owners))
    }

    /// The rows that have the value of one of these cells.
    fn owners_of(&self, cells: &[CellPlace]) -> RowSet {
        let shown = &self.sheet.shown;
        let has_it = |row: usize, cell: &CellPlace| {
            shown[&row][cell.column] == shown[&cell.row][cell.column]
        };
        let rows = shown.keys().copied();
        rows.filter(|&row| cells.iter().any(|cell| has_it(row, cell)))
            .collect()
    }

    fn ends_the_dates(&self, cell: CellPlace) -> bool {
        let values = || {
            self.sheet
                .shown
                .values()
                .filter_map(|row| row[cell.column].as_ref())
        };
        let own = self.sheet.shown[&cell.row][cell.column].as_ref();
        let holds_dates = matches!(
            self.sheet.columns[cell.column].reading.role,
            ColumnRole::Time(_)
        );
        holds_dates && (own == values().min() || own == values().max())
    }
}

/// The labels at the start of `mentions`, for as long as they can all belong to one row.
fn labels_at_start(mentions: &[RowMention]) -> Vec<&RowSet> {
    let mut labels = Topic::default();
    for mention in mentions {
        match mention {
            RowMention::Label(rows) if labels.0.is_empty() || !labels.rows().is_disjoint(rows) => {
                labels.0.push(rows);
            }
            RowMention::Echo(_) => {}
            _ => break,
        }
    }
    labels.0
}

/// Whether the wording names the row. A figure from the row counts, since code adds its label if
/// the model did not.
fn is_named(row: usize, mentions: &[RowMention]) -> bool {
    mentions.iter().any(|mention| match mention {
        RowMention::Label(rows) => rows.contains(&row),
        RowMention::Figure(cells) => cells[0].row == row,
        RowMention::Sum(_) | RowMention::Whole | RowMention::Echo(_) | RowMention::Pause => false,
    })
}

fn misplaced(cell: CellPlace) -> Flaw {
    let row = cell.row + 1;
    Flaw(format!(
        "{}{row} stands beside the label of another row. Give each figure right after a \
         reference to its own row's label.",
        letters_of(cell.column)
    ))
}

impl<'a> Topic<'a> {
    /// Adds a label, and drops each older label that shares no row with the newer ones.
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

    /// Whether some rows are being spoken of, and all of them are among `owners`.
    fn is_among(&self, owners: &RowSet) -> bool {
        let rows = self.rows();
        !rows.is_empty() && rows.is_subset(owners)
    }
}
