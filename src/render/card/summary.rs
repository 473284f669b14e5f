//! The lines of a card that say what its SQL does.

use crate::job::query::{Export, Query};
use crate::render::{Block, count, field, line};
use crate::sql::guard::{RowKind, ShortList, Summary};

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
    let export = query.export().map(|export| match export {
        Export::Unfiltered => "This is an export: it lists single records, with no filter.",
        Export::Filtered => "This may export many records: it lists all that pass its filters.",
        Export::Unbounded => "This may export many records: nothing shows that there are few.",
    });
    let mut warnings = Vec::from_iter(export.map(str::to_owned));
    if !summary.personal.first.is_empty() {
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
