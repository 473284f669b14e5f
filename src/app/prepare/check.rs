//! Puts SQL to the guard and to the database.

use std::sync::Arc;

use jiff::Timestamp;

use crate::agent::DataSource;
use crate::job::question::investigation::room_after;
use crate::render::line;
use crate::sql::guard::{CheckedSql, Refusal, TitledSql, statements};
use crate::sql::rows::Estimate;
use crate::system::runtime::offload_if_large;
use crate::system::telemetry::{Observation, Trace};
use crate::warehouse::{CheckError, Schema};

/// A query's purpose must fit a heading.
pub(super) const PURPOSE_CHARS: usize = 130;

/// One statement that has passed both, with all that a card may say of it.
pub struct Checked {
    pub sql: CheckedSql,
    pub(super) estimate: Estimate,
    /// In a plan, the comment above it.
    pub(super) purpose: String,
}

impl Checked {
    pub(super) async fn new(
        sql: &str,
        source: &DataSource,
        schema: &Arc<Schema>,
    ) -> Result<Self, CheckError> {
        let (sql, estimate) = source.database.check(sql, schema).await?;
        Ok(Self {
            sql: source.explain(sql, schema).await,
            estimate,
            purpose: String::new(),
        })
    }
}

/// Checks the statements of a plan that follows so many earlier queries.
///
/// # Errors
/// Fails with the first objection of the guard or the database, and names its query.
pub async fn check_plan(
    text: &str,
    earlier_queries: usize,
    source: &DataSource,
    schema: &Arc<Schema>,
) -> Result<Vec<Checked>, CheckError> {
    let dialect = source.database.dialect();
    let text = text.to_owned();
    let statements = offload_if_large(text.len(), move || statements(&text, dialect)).await;
    let room = room_after(earlier_queries);
    if !(1..=room).contains(&statements.len()) {
        return Err(Refusal::of_plan_size(statements.len(), room).into());
    }
    let mut queries = Vec::new();
    for (number, TitledSql { title, sql }) in (earlier_queries + 1..).zip(statements) {
        let checked = Checked::new(&sql, source, schema).await;
        let checked = checked.map_err(|error| error.of_query(number))?;
        if checked.sql.facts().write.is_some() {
            return Err(Refusal::of_write_in_plan().of_query(number).into());
        }
        let purpose = line(&title, PURPOSE_CHARS);
        queries.push(Checked { purpose, ..checked });
    }
    Ok(queries)
}

/// Adds a check of this text to the trace.
pub(super) async fn observe<T: AsRef<[Checked]>>(
    text: &str,
    checking: impl Future<Output = Result<T, CheckError>>,
    trace: &Trace,
) -> Result<T, CheckError> {
    let started = Timestamp::now();
    let checked = checking.await;
    let passed =
        |all: &T| Vec::from_iter(all.as_ref().iter().map(|own| own.sql.text())).join(";\n");
    trace.record(|| Observation {
        name: "guard",
        kind: "guardrail",
        started,
        input: text.to_owned(),
        output: checked.as_ref().map(passed).map_err(CheckError::to_string),
        extra: Vec::new(),
    });
    checked
}
