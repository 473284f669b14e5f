//! When a saved query can answer a question without a model.

use regex::regex;

use super::prompt_schema::PromptSchema;
use crate::sql::catalog::mentions;
use crate::store::SavedQuery;
use crate::turn::saving::normalize_question;

/// Whether a saved query is sure to answer its question on any day, and for anyone.
///
/// A value in the SQL may be what "yesterday" or "my" meant when it was saved, and no list of words
/// tells that in every language. So the question, or the team's definition of its terms, must
/// spell out each one. What could be a year or a date does not count even then, as "2026 to date"
/// shows.
pub fn is_reusable(saved: &SavedQuery, prompt_schema: &PromptSchema) -> bool {
    let guard = &prompt_schema.schema.guard;
    let mut question = normalize_question(&saved.question);
    for definition in prompt_schema.definitions_for(&saved.question).named {
        question += &format!("\n{}", definition.text.to_lowercase());
    }
    // Each number of the question accounts for one in the SQL: "Top 12 this month" does not for
    // December too.
    let mut numbers: Vec<&str> = regex!(r"\d+(?:[.,]\d+)*")
        .find_iter(&question)
        .map(|found| found.as_str())
        .collect();
    let is_spelt_out = |constant: &String| {
        let constant = constant.trim_matches('%').to_lowercase();
        if regex!(r"(?:19|20)\d\d|\d[-/]\d").is_match(&constant) {
            return false;
        }
        if constant.parse::<f64>().is_ok() {
            return numbers
                .iter()
                .position(|number| *number == constant)
                .map(|at| numbers.swap_remove(at))
                .is_some();
        }
        constant.is_empty() || mentions(&question, &constant)
    };
    let constants = guard
        .check(&saved.sql)
        .ok()
        .and_then(|sql| guard.constants(&sql));
    constants.is_some_and(|constants| constants.iter().all(is_spelt_out))
}
