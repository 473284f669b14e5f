//! A person's SQL, as the next revision of a card that waits.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{PrepareError, Purpose, prepare};
use crate::app::bot::Bot;
use crate::app::step::StepError;
use crate::app::viewer::Viewer;
use crate::job::people::Person;
use crate::job::proposal::{Plan, Proposal, Revision};
use crate::job::query::{Origin, Query, Rationale};
use crate::job::question::Question;
use crate::job::refusal::ActRefusal;
use crate::warehouse::{CheckError, WarehouseError};

/// Gives the new proposal, or what the guard or the database has against the SQL.
///
/// # Errors
/// Fails if the store does, and can then be tried again.
pub async fn prepare_edit(
    bot: &Arc<Bot>,
    question: &Question,
    by: &Person,
    sql: &str,
) -> Result<Result<Proposal, ActRefusal>> {
    let Some(Revision { proposal: old, .. }) = question.revision() else {
        return Ok(Err(ActRefusal::Stale));
    };
    let Some(old_query) = old.queries().first() else {
        return Ok(Err(ActRefusal::Stale));
    };
    // What the model said may not hold for the new text.
    let purpose = match (&question.schedule_request, old.plan()) {
        (Some(request), _) => Purpose::Schedule {
            request: Box::new(request.clone()),
            rationale: Rationale::default(),
            task: None,
        },
        (None, Some(plan)) => Purpose::Plan {
            plan: Plan {
                rationale: Rationale::default(),
                ..plan.clone()
            },
            task: None,
        },
        (None, None) => Purpose::Answer {
            question,
            rationale: Rationale {
                follows_up: old_query.rationale.follows_up,
                ..Rationale::default()
            },
            task: None,
        },
    };
    let turn = &question.turn;
    let preparing = async {
        let source = bot.source_of(turn).await??;
        let address = bot.store.address_of(&turn.thread).await?;
        let viewer = Viewer {
            bot,
            turn,
            address: &address.context("the turn has no thread")?,
            source: &source,
            file: None,
            trace: &bot.trace(turn).context("the turn's database is not open")?,
        };
        prepare(sql, origin_after(old_query, by), purpose, viewer).await
    };
    match preparing.await {
        Ok(proposal) => Ok(Ok(proposal)),
        Err(error) => refusal_for(error).map(Err),
    }
}

fn refusal_for(error: PrepareError) -> Result<ActRefusal> {
    Ok(match error {
        PrepareError::Check(CheckError::Refused(refusal)) => ActRefusal::Guard(refusal),
        PrepareError::Check(CheckError::Database(error))
        | PrepareError::Step(StepError::Warehouse(error)) => match error {
            WarehouseError::Unavailable(cause) | WarehouseError::Interrupted(cause) => {
                ActRefusal::Outage(cause)
            }
            error => ActRefusal::Database(error.to_string()),
        },
        PrepareError::Declined(reason) | PrepareError::Unschedulable(reason) => {
            ActRefusal::Declined(reason)
        }
        PrepareError::Step(StepError::Internal(error)) => return Err(error),
        PrepareError::Step(StepError::Failed(_) | StepError::Overtaken)
        | PrepareError::DraftAgain(_) => bail!("an edit was treated as a model's draft"),
    })
}

/// A turn that began as SQL has no question for a model to answer, however often it is edited.
fn origin_after(old: &Query, by: &Person) -> Origin {
    match old.origin {
        Origin::Written(_) => Origin::Written(by.clone()),
        Origin::Model | Origin::Revised { .. } | Origin::Scheduled | Origin::Edited(_) => {
            Origin::Edited(by.clone())
        }
    }
}
