//! The lines of a card that say what its SQL does.

use crate::job::query::Query;
use crate::render::{Block, count, field, line};
use crate::sql::guard::{RowKind, ShortList, Summary};

/// A table of this many rows may give an export even through a filter.
const LARGE_TABLE_ROWS: u64 = 10_000;

/// What comes back, from where, and under which conditions but those on dates.
pub fn blocks(summary: &Summary, tables: String) -> Vec<Block> {
    let columns = list(&summary.columns, ", ");
    let groups = list(&summary.groups, ", ");
    let mut returns = match summary.returns {
        RowKind::Totals if groups.is_empty() => format!("totals: {columns}"),
        RowKind::Totals if columns.is_empty() => format!("each different {groups}"),
        RowKind::Totals => format!("totals for each {groups}: {columns}"),
        RowKind::DistinctValues => format!("each different {columns}"),
        RowKind::Lists if groups.is_empty() => {
            format!("many values, gathered into lists: {columns}")
        }
        RowKind::Lists => format!("values, gathered into lists for each {groups}: {columns}"),
        RowKind::Records => format!("single records: {columns}"),
        RowKind::Rows => columns,
    };
    if summary.has_subtotals {
        returns += "; with rows that total others";
    }
    if let Some(most) = summary.most_rows {
        returns += &format!("; at most {}", count(most, "row"));
    }
    let has_filters = !summary.filters.first.is_empty();
    let has_period = !summary.periods.first.is_empty();
    let reads = match has_filters || has_period || summary.has_joins {
        true => tables,
        false => format!("all rows of {tables}"),
    };
    let mut blocks = vec![field("Returns", returns), field("Reads", reads)];
    blocks.extend(has_filters.then(|| field("Filters", list(&summary.filters, "; "))));
    blocks
}

pub fn period_block(summary: &Summary) -> Option<Block> {
    let has_period = !summary.periods.first.is_empty();
    has_period.then(|| field("Period", list(&summary.periods, "; ")))
}

/// The warnings of an export, and of personal data.
pub fn warnings(summary: &Summary, query: &Query) -> Vec<String> {
    let is_filtered = !summary.filters.first.is_empty() || !summary.periods.first.is_empty();
    let shows_personal = !summary.personal.first.is_empty();
    let is_large = query.estimate.table_rows >= Some(LARGE_TABLE_ROWS);
    let export = match summary.returns {
        _ if !summary.may_export || query.sql.facts().tables.is_empty() => None,
        _ if summary.has_conditions => (is_large || shows_personal)
            .then_some("This may export many records: it lists all that pass its filters."),
        RowKind::Records | RowKind::Lists if !is_filtered => {
            Some("This is an export: it lists single records, with no filter.")
        }
        _ => Some("This may export many records: nothing shows that there are few."),
    };
    let mut warnings = Vec::from_iter(export.map(str::to_owned));
    if shows_personal {
        let columns = list(&summary.personal, ", ");
        warnings.push(format!(
            "It can show values that look personal or secret: {columns}."
        ));
    }
    warnings
}

fn list(items: &ShortList, glue: &str) -> String {
    let first = line(&items.first.join(glue), usize::MAX);
    match items.more {
        0 => first,
        more => format!("{first}{glue}and {more} more"),
    }
}
