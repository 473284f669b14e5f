//! Tells an empty result that means "there are none" from one that may rest on a misspelt value.

use crate::sql::rows::{Kind, Rows};
use crate::turn::Draft;
use crate::turn::steps::UnseenValue;

/// The draft's strings that nobody has seen stored, if it has found nothing.
pub fn doubted_values<'a>(draft: &'a Draft, rows: &Rows) -> &'a [UnseenValue] {
    if found_nothing(rows) {
        &draft.rationale.unseen
    } else {
        &[]
    }
}

/// Whether there are no rows or no values, or some column of numbers has only zeros. The last may
/// be one count among several, each under its own condition.
fn found_nothing(rows: &Rows) -> bool {
    let is_zero = |cell: Option<&str>| cell.is_none_or(|text| text.parse() == Ok(0.0));
    let is_all_zeros =
        |at: usize| rows.columns[at].kind == Kind::Number && rows.column(at).all(is_zero);
    let has_no_value = rows.rows.iter().flatten().all(Option::is_none);
    has_no_value || (0..rows.columns.len()).any(is_all_zeros)
}
