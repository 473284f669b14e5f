//! The checks that the model asks for under a follow-up grant. Each is a run of its own, and one that
//! the grant does not cover is left out, so that no check ever waits for a person.

use super::propose;
use crate::agent::Task;
use crate::app::prepare::{PURPOSE_CHARS, Purpose};
use crate::app::step::{Step, StepError};
use crate::job::check::Check;
use crate::job::past_step::{Attempt, PastStep};
use crate::job::query::Origin;
use crate::job::question::DraftResult;
use crate::render::line;
use crate::sql::dialect::Dialect;
use crate::sql::guard::{TitledSql, statements};
use crate::system::runtime::offload_if_large;

/// Queues as many of the statements as the task has room for.
pub async fn queue(text: String, task: &Task, dialect: Dialect) -> DraftResult {
    let statements = offload_if_large(text.len(), move || statements(&text, dialect)).await;
    if statements.is_empty() {
        return DraftResult::Invalid(Attempt::unrun("", "The model's check held no SQL."));
    }
    let check = |TitledSql { title, sql }| Check {
        purpose: task.without_figures(&line(&title, PURPOSE_CHARS), &sql),
        sql,
        outcome: None,
    };
    let checks = statements.into_iter().take(task.room_for_checks());
    DraftResult::DraftAgain(PastStep::Checked(checks.map(check).collect()))
}

pub async fn start(
    step: &Step<'_>,
    check: &Check,
    origin: Origin,
) -> Result<DraftResult, StepError> {
    let purpose = Purpose::Check(&check.purpose);
    let reason = match propose(step, &check.sql, origin, purpose).await? {
        DraftResult::Proposed(proposal, matching) => match &matching.grant {
            Some(Ok(_)) => return Ok(DraftResult::Proposed(proposal, matching)),
            Some(Err(near)) => format!("It would need an approval, because {}.", near.mismatch),
            None => "The follow-up grant has ended.".to_owned(),
        },
        DraftResult::Refused(attempt) | DraftResult::Invalid(attempt) => attempt.error,
        DraftResult::Reply(notice) => notice.to_string(),
        other => return Ok(other),
    };
    Ok(DraftResult::CheckNotRun(reason))
}
