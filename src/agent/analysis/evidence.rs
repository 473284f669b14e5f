//! As much of an investigation's results as a model is shown, and a report is filled in from.

use super::partial::partial_period;
use crate::agent::wording::Sheet;
use crate::job::report::FinishedQuery;
use crate::render::shorten;
use crate::sql::rows::Rows;
use crate::system::telemetry::data;

/// A larger result is not kept in memory during the model call, and so gets no breakdown.
const KEPT_BYTES: usize = 1 << 20;

/// The results of all the queries that a turn has run.
pub struct Evidence {
    all: Vec<QueryEvidence>,
    /// A sentence on a period that is not over, or whose data stops early, if there is one.
    pub partial_period: Option<String>,
}

pub(super) struct QueryEvidence {
    pub query: FinishedQuery,
    /// `None` if the query failed, or read no table and so holds only what its author wrote.
    pub sheet: Option<Sheet>,
    pub rows: Option<Rows>,
}

impl Evidence {
    /// Goes through every row of every result. The model sees up to `shown_rows` of each.
    pub fn new(queries: Vec<FinishedQuery>, results: Vec<Option<Rows>>, shown_rows: usize) -> Self {
        let mut evidence = Vec::new();
        let pairs = queries.iter().zip(&results);
        let answered = pairs.filter_map(|(query, rows)| Some((query, rows.as_ref()?)));
        let partial_period = partial_period(&Vec::from_iter(answered));
        for (query, rows) in queries.into_iter().zip(results) {
            let facts = query.sql.facts();
            let rows = rows.filter(|_| !facts.tables.is_empty());
            evidence.push(QueryEvidence {
                sheet: rows
                    .as_ref()
                    .map(|rows| Sheet::new(rows, facts, shown_rows)),
                rows: rows.filter(|rows| rows.bytes() <= KEPT_BYTES),
                query,
            });
        }
        Self {
            all: evidence,
            partial_period,
        }
    }

    /// Forgets a query, so that the model is told nothing of it.
    pub fn withhold(&mut self, number: usize) {
        self.all.retain(|own| own.query.number != number);
    }

    /// All that the model is shown of the rows.
    pub(super) fn sheets(&self) -> impl Iterator<Item = &Sheet> {
        self.all.iter().filter_map(|own| own.sheet.as_ref())
    }

    pub fn statements(&self) -> Vec<String> {
        let texts = self.all.iter().map(|own| own.query.sql.text());
        texts.map(str::to_owned).collect()
    }

    pub(super) fn by_number(&self, number: usize) -> Option<&QueryEvidence> {
        self.all.iter().find(|own| own.query.number == number)
    }

    pub(super) fn for_prompt(&self) -> String {
        let mut paragraphs = Vec::new();
        for QueryEvidence { query, sheet, .. } in &self.all {
            let result = match (sheet, &query.outcome) {
                (Some(sheet), _) => sheet.for_prompt(),
                (None, Err(error)) => format!("It failed: {}", data(&shorten(error, 1000))),
                (None, Ok(_)) => "It read no table, so its result is no evidence.".to_owned(),
            };
            let FinishedQuery {
                number,
                purpose,
                sql,
                ..
            } = query;
            paragraphs.push(format!(
                "Query {number}: {purpose}\n{}\n{result}",
                sql.text()
            ));
        }
        paragraphs.extend(self.partial_period.as_deref().map(data));
        paragraphs.join("\n\n")
    }
}
