//! What code can tell of a model's SQL from the task that the model was given.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use regex::regex;

use crate::agent::Task;
use crate::app::viewer::Viewer;
use crate::job::past_step::PastStep;
use crate::job::query::Notes;
use crate::job::question::Question;
use crate::sql::guard::CheckedSql;
use crate::system::runtime::offload;
use crate::warehouse::Schema;

/// Notes the strings that nobody has seen stored, and a period with no data.
///
/// # Errors
/// Sends the draft back if its result is all but sure to be wrong, or if one of its strings is
/// stored in another way.
pub async fn on_models_sql(
    sql: &CheckedSql,
    task: &Task,
    viewer: Viewer<'_>,
    schema: &Arc<Schema>,
) -> Result<Notes, PastStep> {
    let takes_advice = viewer.bot.agent.iter().any(|own| !own.model().is_small());
    if takes_advice && let Some(step) = wrong_result(sql, task) {
        return Err(step);
    }
    if !regex!(r#"['"]|\d{4}"#).is_match(sql.text()) {
        return Ok(Notes::default());
    }
    let schema = schema.clone();
    let own_sql = sql.clone();
    // The values that are known are the database's, whose tables may be named as a file's are.
    let values = if viewer.is_on_file() {
        Arc::default()
    } else {
        task.values.clone()
    };
    let steps = task.steps.clone();
    let (check, period_outside) = offload(move || {
        let check = values.check_literals(&schema.guard.comparisons(&own_sql), &steps);
        (
            check,
            values.period_outside(&schema.guard.date_bounds(&own_sql)),
        )
    })
    .await;
    if !check.near_misses.is_empty() {
        return Err(PastStep::Misspelt {
            sql: sql.text().to_owned(),
            misses: check.near_misses,
        });
    }
    Ok(Notes {
        cautions: check.cautions,
        unseen: check.unseen,
        may_look_up: task.taught.shares_values,
        period_outside,
        ..Notes::default()
    })
}

/// A question's draft is sent back for a warning only once.
fn wrong_result(sql: &CheckedSql, task: &Task) -> Option<PastStep> {
    let mut steps = task.steps.iter();
    if steps.any(|step| matches!(step, PastStep::Warned { .. })) {
        return None;
    }
    let mut warnings = sql.facts().warnings.iter();
    let warning = warnings.find(|warning| warning.calls_for_a_new_draft())?;
    Some(PastStep::Warned {
        warning: warning.clone(),
        sql: sql.text().to_owned(),
    })
}

/// Notes whether the SQL repeats or corrects the query that is saved for its question.
pub fn compare_with_saved(sql: &CheckedSql, question: &Question, task: &Task, notes: &mut Notes) {
    let second_try = question.second_try.as_ref();
    let inherited = second_try.and_then(|second_try| second_try.standalone.as_ref());
    let standalone = inherited.or(task.history.is_empty().then_some(&task.question));
    match standalone.and_then(|question| task.saved_for(question)) {
        Some(saved) if saved.sql == sql.text() => notes.is_saved = true,
        Some(saved) => notes.corrects_saved = Some(saved.question.clone()),
        None => {}
    }
}

/// Whether this is the first draft on a database of which no values may be read yet.
pub async fn is_first_use(viewer: Viewer<'_>, task: &Task) -> Result<bool> {
    let could_learn = task.taught.shares_values && task.taught.allowed.is_empty();
    if !could_learn || viewer.source.has_drafted.swap(true, Ordering::Relaxed) {
        return Ok(false);
    }
    viewer.bot.store.mark_suggested(&viewer.turn.database).await
}
