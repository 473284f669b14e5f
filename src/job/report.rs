//! What a question that has run a plan has to tell.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::button::Ticket;
use super::presentation::{ChartAdvice, ChartChoice, Presentation};
use super::query::Caveats;
use crate::ids::TurnId;
use crate::sql::catalog::ColumnName;
use crate::sql::guard::CheckedSql;
use crate::sql::rows::Rows;

/// The post that ends such a question. The rows of its queries are stored apart until it is delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub findings: Findings,
    pub queries: Vec<FinishedQuery>,
    /// The purposes of the queries that were proposed last, and did not run.
    pub unrun: Vec<String>,
    /// Whether the turn ended before its conclusion.
    pub is_cut_short: bool,
    /// Whether an approver has previewed the results and released them.
    pub was_shared: bool,
    /// What its buttons carry.
    pub ticket: Option<Ticket>,
    #[serde(default)]
    pub has_schedule_button: bool,
}

/// One query of a plan, once it has run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedQuery {
    pub number: usize,
    pub purpose: String,
    pub sql: CheckedSql,
    /// Whether a model chose its SQL, and with that any row limit.
    pub is_from_model: bool,
    pub approver: String,
    /// The digest of its rows, or else the database's error.
    pub outcome: Result<String, String>,
    #[serde(default)]
    pub row_count: u64,
    #[serde(default)]
    pub is_cut: bool,
    #[serde(default)]
    pub caveats: Caveats,
    pub run: QueryRun,
}

/// How a query was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRun {
    pub duration_ms: u64,
    /// Queries that have the same one saw the same data. It is `None` if the engine has no
    /// snapshots.
    pub snapshot: Option<u32>,
    /// Present if the query bounds a column by a date.
    pub period: Option<AskedPeriod>,
}

/// Where a query's period ends, and the database's date when it ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskedPeriod {
    /// The first column that the query bounds by a date.
    pub column: ColumnName,
    /// It is `None` for a period that has a start and no end.
    pub last_day: Option<Date>,
    pub today: Date,
}

/// What has been made of the results. Code has written every figure in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// It is empty if no model has seen the results.
    pub finding: Vec<Claim>,
    pub evidence: Vec<Claim>,
    pub breakdowns: Vec<Breakdown>,
    pub charts: Vec<ReportChart>,
    pub not_checked: Vec<String>,
    /// Present if a period is not over, or the data stops before its end: a sentence on that.
    pub partial_period: Option<String>,
    /// Whether the model wanted more queries than the budget had room for.
    pub is_out_of_budget: bool,
    /// The asker's language and region. It is empty if unknown.
    pub locale: String,
}

/// One sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub text: String,
    /// The same, with no value filled in.
    #[serde(default)]
    pub template: String,
    /// The number of the query that gave its figures. A sentence with none states no figure.
    pub query: Option<usize>,
}

/// How much of a change each segment accounts for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    pub query: usize,
    pub summary: String,
    pub headings: Vec<String>,
    /// The largest parts, then all the others together, then the whole.
    pub rows: Vec<Vec<String>>,
}

/// A chart of one query's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportChart {
    pub query: usize,
    pub choice: ChartChoice,
}

impl Report {
    /// Takes out what was made of the results, once one of them may no longer be shown.
    pub fn withhold(&mut self, place: usize) {
        self.findings = Findings::default();
        self.queries[place].outcome =
            Err("its result is withheld, as the rules have changed since it ran".to_owned());
    }
}

impl FinishedQuery {
    /// The ids under which the rows of these queries of a turn are kept.
    pub fn rows_ids(queries: &[Self], turn: &TurnId) -> Vec<TurnId> {
        let id = |query: &Self| turn.of_query(query.number);
        queries.iter().map(id).collect()
    }

    /// Whether a model's query gave its rows without reading any data.
    pub fn reads_no_table(&self) -> bool {
        self.is_from_model && self.sql.facts().tables.is_empty()
    }

    /// Whether its rows fill a limit that a model chose.
    pub fn may_have_more(&self, rows: &Rows) -> bool {
        self.is_from_model && self.sql.facts().limit == Some(rows.rows.len() as u64)
    }
}

impl Findings {
    /// How one query's result is shown. Where there is a finding, only the charts chosen for it
    /// are.
    pub fn presentation_of(&self, query: &FinishedQuery) -> Presentation {
        let chosen = self.charts.iter().find(|own| own.query == query.number);
        Presentation {
            result_shape: query.sql.facts().result_shape.clone(),
            locale: self.locale.clone(),
            chart: match chosen {
                Some(chart) => ChartAdvice::Draw(chart.choice.clone()),
                None if self.finding.is_empty() => ChartAdvice::Unsaid,
                None => ChartAdvice::NoChart,
            },
            ..Presentation::default()
        }
    }

    /// The finding and its evidence as plain text, if there is a finding.
    pub fn text(&self) -> Option<String> {
        let claims = self.finding.iter().chain(&self.evidence);
        let mut sentences = Vec::from_iter(claims.map(Claim::cited));
        sentences.extend(self.partial_period.clone());
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// The model's part of that text, with no value filled in.
    pub fn template(&self) -> String {
        let claims = self.finding.iter().chain(&self.evidence);
        Vec::from_iter(claims.map(|claim| claim.citing(&claim.template))).join(" ")
    }
}

impl Claim {
    /// The sentence, followed by its query's number in square brackets.
    pub fn cited(&self) -> String {
        self.citing(&self.text)
    }

    fn citing(&self, text: &str) -> String {
        match self.query {
            Some(number) => format!("{text} [{number}]"),
            None => text.to_owned(),
        }
    }
}
