//! Turns the model's report into findings. Code writes each figure, from the query that its
//! sentence names.

use regex::regex;
use serde_json::Value;

use super::evidence::{Evidence, QueryEvidence};
use crate::agent::wording::{Filler, Flaw, SeenWords, Sheet, breakdown, chart_choice};
use crate::job::report::{Breakdown, Claim, Findings, ReportChart};
use crate::render::{Notation, line};
use crate::sql::column_letters::column_at;
use crate::sql::guard::Facts;
use crate::sql::rows::Rows;

/// How many entries of each list are read. A longer sentence is rejected.
const MAX_FINDING: usize = 3;
const MAX_EVIDENCE: usize = 5;
const MAX_SHOWN: usize = 2;
const MAX_NOT_CHECKED: usize = 3;
const MAX_SENTENCE_CHARS: usize = 600;

/// Fills in the figures of one reply, and records the flaws of the parts that it leaves out.
pub struct ReportFiller<'a> {
    evidence: &'a Evidence,
    /// What people wrote: the question, and any reviewer's note.
    said: &'a str,
    seen: &'a SeenWords,
    /// The SQL of every query, since a sentence may name a date from any of them.
    all_sql: String,
    locale: String,
    no_result: Sheet,
    pub flaws: Vec<String>,
}

impl<'a> ReportFiller<'a> {
    pub fn new(evidence: &'a Evidence, said: &'a str, seen: &'a SeenWords, locale: &str) -> Self {
        Self {
            evidence,
            said,
            seen,
            all_sql: evidence.statements().join("\n"),
            locale: line(&locale.replace('_', "-"), 20),
            no_result: Sheet::new(&Rows::default(), &Facts::default(), 0),
            flaws: Vec::new(),
        }
    }

    /// The parts of the reply that can be shown. The reasons for dropping the others go to `flaws`.
    pub fn findings(&mut self, reply: &Value) -> Findings {
        Findings {
            finding: self.each(reply, "finding", MAX_FINDING, Self::claim),
            evidence: self.each(reply, "evidence", MAX_EVIDENCE, Self::claim),
            breakdowns: self.each(reply, "breakdowns", MAX_SHOWN, Self::breakdown),
            charts: self.each(reply, "charts", MAX_SHOWN, Self::chart),
            not_checked: self.each(reply, "not_checked", MAX_NOT_CHECKED, Self::remark),
            partial_period: self.evidence.partial_period.clone(),
            is_out_of_budget: false,
            locale: self.locale.clone(),
        }
    }

    /// Fills in a sentence that names no query, and so may hold no figure.
    pub fn remark(&self, text: &Value) -> Result<String, Flaw> {
        self.sentence(text, &self.no_result)
    }

    fn each<T>(
        &mut self,
        reply: &Value,
        key: &str,
        most: usize,
        read: impl Fn(&Self, &Value) -> Result<T, Flaw>,
    ) -> Vec<T> {
        let entries = reply[key].as_array().into_iter().flatten();
        let mut kept = Vec::new();
        for (number, entry) in (1..).zip(entries.take(most)) {
            match read(self, entry) {
                Ok(entry) => kept.push(entry),
                Err(Flaw(flaw)) => self.flaws.push(format!("In {key} {number}: {flaw}")),
            }
        }
        kept
    }

    fn claim(&self, entry: &Value) -> Result<Claim, Flaw> {
        let template = &entry["text"];
        let names_a_cause = regex!(
            r"(?i)\b(?:caus(?:e|es|ed|ing)|because of|due to|driven by|led to|as a result)\b"
        );
        if names_a_cause.is_match(template.as_str().unwrap_or_default()) {
            let flaw = "The results show no cause. Say what \"accounts for\" the change.";
            return Err(Flaw(flaw.to_owned()));
        }
        let (query, sheet) = match entry["query"].as_u64().unwrap_or_default() {
            0 => (None, &self.no_result),
            _ => {
                let (evidence, sheet) = self.result_named_in(entry)?;
                (Some(evidence.query.number), sheet)
            }
        };
        Ok(Claim {
            text: self.sentence(template, sheet)?,
            template: self.seen.take_out_of(
                template.as_str().unwrap_or_default(),
                Notation::new(&self.locale).language(),
            ),
            query,
        })
    }

    fn sentence(&self, template: &Value, sheet: &Sheet) -> Result<String, Flaw> {
        let template = template.as_str().unwrap_or_default();
        if !(1..=MAX_SENTENCE_CHARS).contains(&template.trim().chars().count()) {
            return Err(Flaw("The sentence is empty, or too long.".to_owned()));
        }
        let text = self.filler(sheet).fill_answer(template)?;
        Ok(line(&text, usize::MAX))
    }

    fn breakdown(&self, entry: &Value) -> Result<Breakdown, Flaw> {
        let (evidence, sheet) = self.result_named_in(entry)?;
        let too_large = || Flaw("That result is too large to break down.".to_owned());
        let rows = evidence.rows.as_ref().ok_or_else(too_large)?;
        let column = |key: &str| {
            let place = entry[key].as_str().and_then(column_at);
            place.ok_or_else(|| Flaw(format!("\"{key}\" is not a column's letter.")))
        };
        let columns = [column("before")?, column("after")?];
        let notation = Notation::new(&self.locale);
        breakdown(evidence.query.number, rows, sheet, columns, notation)
    }

    fn chart(&self, entry: &Value) -> Result<ReportChart, Flaw> {
        let (evidence, sheet) = self.result_named_in(entry)?;
        let unclear = || Flaw("A chart needs a kind, and the letters of columns.".to_owned());
        let mut choice = chart_choice(entry).ok_or_else(unclear)?;
        let filler = self.filler(sheet);
        choice.title = filler.fill_caption(&choice.title);
        choice.unit = filler.fill_caption(&choice.unit);
        Ok(ReportChart {
            query: evidence.query.number,
            choice,
        })
    }

    fn result_named_in(&self, entry: &Value) -> Result<(&'a QueryEvidence, &'a Sheet), Flaw> {
        let number = entry["query"].as_u64().and_then(|own| own.try_into().ok());
        let evidence = number.and_then(|number| self.evidence.by_number(number));
        let result = evidence.and_then(|evidence| Some((evidence, evidence.sheet.as_ref()?)));
        result.ok_or_else(|| Flaw("That query has no result.".to_owned()))
    }

    fn filler<'b>(&self, sheet: &'b Sheet) -> Filler<'b> {
        Filler::new(sheet, self.said, &self.all_sql, Notation::new(&self.locale))
    }
}
