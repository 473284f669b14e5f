//! The lines of a card that say what its SQL does.

use super::card::field;
use super::{Block, count, line};
use crate::guard::{Gist, RowKind, ShortList};
use crate::turn::Draft;

/// A listing with room for no more rows than this is no export.
const FEW_RECORDS: u64 = 100;
/// A table of this many rows may give an export even through a filter.
const LARGE_TABLE_ROWS: u64 = 10_000;

/// What comes back, from where, and under which conditions.
pub fn blocks(gist: &Gist, limit: Option<u64>, tables: String) -> Vec<Block> {
    let columns = list(&gist.columns, ", ");
    let groups = list(&gist.groups, ", ");
    let mut returns = match gist.returns {
        RowKind::Totals if groups.is_empty() => format!("totals: {columns}"),
        RowKind::Totals if columns.is_empty() => format!("each different {groups}"),
        RowKind::Totals => format!("totals for each {groups}: {columns}"),
        RowKind::DistinctValues => format!("each different {columns}"),
        RowKind::Lists if groups.is_empty() => {
            format!("many records' values, gathered into lists: {columns}")
        }
        RowKind::Lists => {
            format!("records' values, gathered into lists for each {groups}: {columns}")
        }
        RowKind::Records => format!("single records: {columns}"),
    };
    if let Some(limit) = limit {
        returns += &format!("; at most {}", count(limit, "row"));
    }
    let mut blocks = vec![field("Returns", returns), field("Reads", tables)];
    let has_period = !gist.periods.first.is_empty();
    if !gist.filters.first.is_empty() {
        blocks.push(field("Filters", list(&gist.filters, "; ")));
    } else if !has_period {
        blocks.push(field("Filters", "none".to_owned()));
    }
    blocks.extend(has_period.then(|| field("Period", list(&gist.periods, "; "))));
    blocks
}

/// The warnings of an export, and of personal data.
pub fn flags(gist: &Gist, draft: &Draft) -> Vec<String> {
    let facts = draft.sql.facts();
    let table_rows = draft.estimate.table_rows;
    // A limit on the rows does not bound the lists within them.
    let limit = facts.limit.filter(|_| gist.returns != RowKind::Lists);
    let is_few = limit
        .into_iter()
        .chain(table_rows)
        .any(|rows| rows <= FEW_RECORDS);
    let lists_records =
        matches!(gist.returns, RowKind::Records | RowKind::Lists) && !facts.tables.is_empty();
    let is_filtered = !gist.filters.first.is_empty() || !gist.periods.first.is_empty();
    let mut flags = Vec::new();
    if lists_records && !is_few && !gist.picks_by_key {
        if !is_filtered {
            flags.push("This is an export: it lists single records, with no filter.".to_owned());
        } else if table_rows >= Some(LARGE_TABLE_ROWS) || !gist.personal.first.is_empty() {
            flags.push(
                "This may export many records: it lists all that pass its filters.".to_owned(),
            );
        }
    }
    if !gist.personal.first.is_empty() {
        let columns = list(&gist.personal, ", ");
        flags.push(format!(
            "It can show values that look personal or secret: {columns}."
        ));
    }
    flags
}

fn list(items: &ShortList, glue: &str) -> String {
    let first = line(&items.first.join(glue), usize::MAX);
    match items.more {
        0 => first,
        more => format!("{first}{glue}and {more} more"),
    }
}
