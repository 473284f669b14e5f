//! A result in pages that fit an agent's context. No value is ever shortened.

use crate::job::client::KeptResult;
use crate::render::object::{PageMarks, ResultObject};
use crate::render::{self, count, grouped};
use crate::sql::rows::Rows;

/// About how much JSON the rows of one reply take. A row that is larger has a page to itself.
pub const PAGE_BYTES: usize = 20_000;

/// Which rows a client asks for. By default, those are the first of each query.
#[derive(Clone, Copy, Default)]
pub struct PageRequest {
    pub query: Option<usize>,
    pub offset: usize,
}

/// Some rows of one query, with all that must be said of them.
pub struct ResultPage {
    pub object: ResultObject,
    pub sentences: Vec<String>,
}

impl ResultPage {
    /// The rows from `offset` on that fit in `bytes`.
    ///
    /// # Errors
    /// Gives a sentence on an offset that is past the end.
    pub fn new(
        kept: &KeptResult,
        rows: &Rows,
        offset: usize,
        bytes: usize,
    ) -> Result<Self, String> {
        let row_count = rows.rows.len();
        if offset > row_count {
            let all = count(row_count as u64, "row");
            return Err(format!("`offset` is past the end: the result has {all}."));
        }
        let mut used = 0;
        let fits = |row: &&Vec<Option<String>>| {
            used += serde_json::to_string(row).map_or(0, |json| json.len());
            used <= bytes
        };
        let fitting = rows.rows[offset..].iter().take_while(fits).count();
        let end = (offset + fitting.max(1)).min(row_count);
        let next_offset = (end < row_count).then_some(end);

        let mut sentences = Vec::new();
        if offset == 0 && next_offset.is_none() {
            sentences.push(render::summary(rows, kept.may_have_more));
        } else {
            sentences.push(place(offset, end, row_count));
            sentences.extend(next_offset.map(|next| way_on(kept, next)));
            sentences.extend(
                render::remainder(rows, kept.may_have_more)
                    .map(|remainder| format!("Of all the pages together: {remainder}")),
            );
        }
        if kept.reads_no_table {
            sentences.push(format!("The query read no table. {}", render::NO_TABLE));
        }
        sentences.extend(render::caveats(rows));
        sentences.extend(render::caveat_sentences(&kept.caveats));

        let marks = PageMarks {
            row_count,
            offset,
            next_offset,
            cut: rows.cut,
        };
        let page = Rows {
            columns: rows.columns.clone(),
            rows: rows.rows[offset..end].to_vec(),
            cut: rows.cut,
            filtered: rows.filtered.clone(),
            caveats: rows.caveats.clone(),
        };
        let mut object = ResultObject::new(Some(kept.sql.clone()), page);
        object.truncated |= next_offset.is_some();
        object.page = Some(marks);
        Ok(Self { object, sentences })
    }
}

fn place(offset: usize, end: usize, row_count: usize) -> String {
    let number = |number: usize| grouped(&number.to_string());
    if offset == end {
        return format!("No row follows row {}.", number(end));
    }
    format!(
        "This page has rows {} to {} of {}.",
        number(offset + 1),
        number(end),
        number(row_count)
    )
}

fn way_on(kept: &KeptResult, next_offset: usize) -> String {
    let query = kept
        .in_plan
        .as_ref()
        .map(|(number, _)| format!("query {number} and "));
    format!(
        "For the next, call get_result with {}offset {next_offset}.",
        query.unwrap_or_default()
    )
}
