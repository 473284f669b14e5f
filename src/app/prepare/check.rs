//! Puts SQL to the guard and to the database.

use std::sync::Arc;

use jiff::Timestamp;

use crate::agent::DataSource;
use crate::job::query::SentTable;
use crate::job::question::investigation::room_after;
use crate::render::line;
use crate::sql::catalog::{Table, mentions};
use crate::sql::guard::{CheckedSql, Refusal, TitledSql, statements};
use crate::sql::rows::Estimate;
use crate::system::runtime::offload_if_large;
use crate::system::telemetry::{Observation, Trace};
use crate::warehouse::{CheckError, JoinedFile, Schema};

/// A query's purpose must fit a heading.
pub const PURPOSE_CHARS: usize = 130;

/// One statement that has passed both, with all that a card may say of it.
pub struct Checked {
    pub sql: CheckedSql,
    pub(super) estimate: Estimate,
    /// In a plan, the comment above it.
    pub(super) purpose: String,
    /// The one that it was checked against.
    pub(super) schema: Arc<Schema>,
    /// As [`crate::job::query::Query::sent`].
    pub(super) sent: Option<Vec<SentTable>>,
}

/// What SQL is checked against.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub source: &'a DataSource,
    pub schema: &'a Arc<Schema>,
    /// The database, if `source` is a file beside it and the SQL may read both.
    pub database: Option<&'a DataSource>,
}

impl Checked {
    /// SQL runs on a file if that is all it reads, and otherwise on the database.
    pub(super) async fn new(sql: &str, sources: Sources<'_>) -> Result<Self, CheckError> {
        let Sources {
            source,
            schema,
            database,
        } = sources;
        if let Some(database) = database
            && let Some(joined) = schema_for_database(sql, source, schema, database).await?
        {
            let mut checked = Self::on(sql, database, &joined).await?;
            let file = JoinedFile::new(&source.database, &database.database);
            checked.sent = Some(file.sent_by(&checked.sql, &joined).await?);
            return Ok(checked);
        }
        Self::on(sql, source, schema).await
    }

    async fn on(sql: &str, source: &DataSource, schema: &Arc<Schema>) -> Result<Self, CheckError> {
        let (sql, estimate) = source.database.check(sql, schema).await?;
        Ok(Self {
            sql: source.explain(sql, schema).await,
            estimate,
            purpose: String::new(),
            schema: schema.clone(),
            sent: None,
        })
    }
}

/// The database's schema with the file beside it, unless the SQL is for the file alone.
async fn schema_for_database(
    sql: &str,
    file: &DataSource,
    file_schema: &Arc<Schema>,
    database: &DataSource,
) -> Result<Option<Arc<Schema>>, CheckError> {
    let text = sql.to_lowercase();
    let fits_the_file = file_schema.check(sql).await.is_ok();
    // Its tables are in the schema `main`, as the database's may be.
    if fits_the_file && !mentions(&text, "main") {
        return Ok(None);
    }
    let schema = match database.database.schema().await {
        Ok(schema) => schema,
        Err(_) if fits_the_file => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let file = JoinedFile::new(&file.database, &database.database);
    let joined = file.beside(schema).await?;
    let is_for_database = match joined.check(sql).await {
        Ok(checked) => joined
            .guard
            .tables_of(&checked)
            .iter()
            .any(|own| !own.name.is_attached()),
        // The database's guard refuses it, so its names decide whether that reason is given.
        Err(_) => {
            let is_named = |table: &Table| {
                let name = table.name.table.to_lowercase();
                let mut own = file_schema.visible.tables.iter();
                match own.any(|own| own.name.table.to_lowercase() == name) {
                    true => {
                        mentions(&text, &name) && mentions(&text, &table.name.schema.to_lowercase())
                    }
                    false => mentions(&text, &name) && !fits_the_file,
                }
            };
            joined.visible.tables.iter().any(is_named)
        }
    };
    Ok(is_for_database.then_some(joined))
}

/// Checks the statements of a plan that follows so many earlier queries.
///
/// # Errors
/// Fails with the first objection of the guard or the database, and names its query.
pub async fn check_plan(
    text: &str,
    earlier_queries: usize,
    sources: Sources<'_>,
) -> Result<Vec<Checked>, CheckError> {
    let dialect = sources
        .database
        .unwrap_or(sources.source)
        .database
        .dialect();
    let text = text.to_owned();
    let statements = offload_if_large(text.len(), move || statements(&text, dialect)).await;
    let room = room_after(earlier_queries);
    if !(1..=room).contains(&statements.len()) {
        return Err(Refusal::of_plan_size(statements.len(), room).into());
    }
    let mut queries = Vec::new();
    for (number, TitledSql { title, sql }) in (earlier_queries + 1..).zip(statements) {
        let checked = Checked::new(&sql, sources).await;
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
