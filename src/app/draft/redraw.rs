//! A request to draw the thread's last result in another way. It runs nothing by itself.

use super::propose;
use super::task::HISTORY_TURNS;
use crate::app::bot::Schemas;
use crate::app::prepare::Purpose;
use crate::app::step::{Step, StepError};
use crate::job::Job;
use crate::job::ending::Outcome;
use crate::job::notice::{Notice, Redrawn};
use crate::job::presentation::ChartKind;
use crate::job::query::{Origin, Rationale};
use crate::job::question::{DraftResult, Question};

const IS_GONE: &str = "I no longer have the rows of the last answer, so its query must run again \
    before I can draw them.";

/// Draws from memory, or else proposes the same SQL again. Returns `None` if the thread's last SQL
/// gave no answer that could still be given.
pub async fn redraw(
    step: &Step<'_>,
    question: &Question,
    kind: Option<ChartKind>,
) -> Result<Option<DraftResult>, StepError> {
    let viewer = step.viewer;
    let Schemas(schemas) = viewer.widest().await.schemas().await?;
    let earlier = viewer
        .bot
        .store
        .jobs_before(viewer.turn, HISTORY_TURNS)
        .await?;
    let has_sql = |job: &&Job| job.ending().is_none_or(|ending| ending.sql.is_some());
    let Some(last) = earlier.iter().rfind(has_sql).and_then(Job::as_question) else {
        return Ok(None);
    };
    let answered = last.ending().filter(|ending| {
        ending.outcome == Outcome::Answered
            && !last.is_disputed()
            && viewer.turn.can_read_all_of(&last.turn)
    });
    let Some(sql) = answered.and_then(|ending| ending.sql.as_ref()) else {
        return Ok(None);
    };
    let mut is_a_read = false;
    for schema in schemas {
        is_a_read |= schema
            .check(sql)
            .await
            .is_ok_and(|sql| sql.facts().write.is_none());
    }
    if !is_a_read {
        return Ok(None);
    }
    let of = last.turn.id.clone();
    if viewer
        .bot
        .last_results
        .get(&viewer.turn.thread, &of)
        .is_some()
    {
        return Ok(Some(DraftResult::Reply(Notice::Redrawn(Redrawn {
            of,
            kind,
        }))));
    }
    let purpose = Purpose::Answer {
        question,
        rationale: Rationale {
            explanation: IS_GONE.to_owned(),
            follows_up: true,
            ..Rationale::default()
        },
        task: None,
    };
    propose(step, sql, Origin::Model, purpose).await.map(Some)
}
