//! What a turn that has run a plan has to tell.

use serde::{Deserialize, Serialize};

use super::Ticket;
use super::investigation::FinishedQuery;
use super::presentation::{ChartAdvice, ChartChoice, Presentation};

/// The post that ends such a turn. The rows of its queries are stored apart until it is delivered.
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
    /// What its button carries.
    pub ticket: Option<Ticket>,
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
