//! Tells an empty result that means "there are none" from one that may rest on a misspelt value.

use crate::job::past_step::UnseenValue;
use crate::job::query::Query;
use crate::sql::result_shape::ResultShape;
use crate::sql::rows::{Kind, Rows};

/// The query's strings that nobody has seen stored, if it has found nothing.
pub fn doubted_values(query: &Query, rows: &Rows) -> Vec<UnseenValue> {
    if !found_nothing(rows, &query.sql.facts().result_shape) {
        return Vec::new();
    }
    let is_in_the_result = |unseen: &&UnseenValue| {
        let mut cells = rows.rows.iter().flatten().flatten();
        cells.any(|cell| cell.eq_ignore_ascii_case(&unseen.text))
    };
    let unseen = query.notes.unseen.iter();
    unseen
        .filter(|own| !is_in_the_result(own))
        .cloned()
        .collect()
}

/// Whether there are no rows or no values, or some sum or count is zero throughout. The last may
/// be one count among several, each under its own condition.
pub fn found_nothing(rows: &Rows, result_shape: &ResultShape) -> bool {
    let is_zero = |cell: Option<&str>| cell.is_none_or(|text| text.parse() == Ok(0.0));
    let is_all_zeros =
        |at: usize| rows.columns[at].kind == Kind::Number && rows.column(at).all(is_zero);
    // A stored zero comes from a row that was found.
    let is_worked_out = |&at: &usize| {
        result_shape
            .columns
            .get(at)
            .is_some_and(|column| column.derivation.is_figure())
    };
    let has_no_value = rows.rows.iter().flatten().all(Option::is_none);
    has_no_value
        || (0..rows.columns.len())
            .filter(is_worked_out)
            .any(is_all_zeros)
}
