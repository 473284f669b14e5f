//! A look-up: something that the model asks to see before it drafts.

use jiff::Timestamp;

use super::propose;
use crate::agent::{self, LookupPlan};
use crate::app::prepare::Purpose;
use crate::app::step::{Step, StepError};
use crate::job::past_step::{Lookup, PastStep};
use crate::job::query::Origin;
use crate::job::question::DraftResult;
use crate::job::{Progress, question};
use crate::system::telemetry::Observation;

/// Answers a look-up, or puts it on a card. Either way the question drafts again afterwards.
pub async fn look_up(
    step: &Step<'_>,
    lookup: Lookup,
    origin: Origin,
) -> Result<DraftResult, StepError> {
    let mut in_file = None;
    if step.viewer.is_on_file() {
        in_file = agent::lookup_in_file(&lookup, &*step.viewer.prompt_schema().await?);
    }
    let (lookup, viewer) = match in_file {
        Some(lookup) => (lookup, step.viewer),
        None => (lookup, step.viewer.widest().await),
    };
    let step = &step.seen_by(viewer);
    let prompt_schema = viewer.prompt_schema().await?;
    let taught = &*viewer.taught(&prompt_schema).await?;
    let reading = match agent::plan_lookup(&lookup, &prompt_schema, taught) {
        LookupPlan::NothingToRead => None,
        LookupPlan::Read(reading) => Some(reading),
        LookupPlan::Card { sql, pending } => {
            match propose(step, &sql, origin, Purpose::Lookup(pending)).await? {
                // The SQL is ours, so it is no failed attempt of the model's.
                DraftResult::Refused(_) | DraftResult::Invalid(_) => None,
                result => return Ok(result),
            }
        }
    };
    let looking_up = question::Progress::LookingUp {
        what: lookup.to_string(),
        sql: reading.iter().map(|own| own.sql().to_owned()).collect(),
        is_shown: reading.is_some(),
    };
    step.commit(Progress::Question(looking_up)).await?;

    let started = Timestamp::now();
    let mut found = Vec::new();
    if let Some(reading) = reading {
        found = reading
            .read(&viewer.source.database)
            .await
            .unwrap_or_default();
    }
    viewer.trace.record(|| Observation {
        name: "look-up",
        kind: "tool",
        started,
        input: lookup.to_string(),
        output: Ok(agent::answer_lookup(
            &lookup,
            &found,
            &prompt_schema,
            taught,
        )),
        extra: Vec::new(),
    });
    Ok(DraftResult::DraftAgain(PastStep::LookedUp {
        lookup,
        found,
    }))
}
