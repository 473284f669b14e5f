//! What follows a plan's run: a report on its results, or a further plan.

use anyhow::{Context, Result};

use super::{propose, task};
use crate::agent::{self, Analysis, Evidence, FurtherPlan};
use crate::app::prepare::Purpose;
use crate::app::step::{Step, StepError};
use crate::app::viewer::Viewer;
use crate::job::proposal::Plan;
use crate::job::query::{Origin, Rationale};
use crate::job::question::{DraftResult, MAX_ATTEMPTS, Question};
use crate::job::report::{Findings, FinishedQuery};
use crate::model::ModelError;
use crate::system::runtime::offload;

pub async fn analyse(
    step: &Step<'_>,
    question: &Question,
    origin: Origin,
) -> Result<DraftResult, StepError> {
    let viewer = step.viewer;
    let investigation = question.investigation.as_ref();
    let investigation = investigation.context("the question has run no plan")?;
    let mut evidence = evidence(viewer, &investigation.queries).await?;
    let may_be_shown = investigation.is_for_a_model()
        && viewer.turn.call().is_none()
        && viewer.bot.words_answers
        && !viewer.rules().preview;
    let agent = viewer.bot.agent.as_ref();
    let Some(agent) = agent.filter(|agent| may_be_shown && agent.reads_results()) else {
        evidence.partial_period = investigation.remark.clone().or(evidence.partial_period);
        return Ok(tables_alone(evidence));
    };

    let widest = step.seen_by(viewer.widest().await);
    let prompt_schema = widest.viewer.prompt_schema().await?;
    let schemas = widest.viewer.schemas().await?;
    for query in &investigation.queries {
        if !schemas.pass(query.sql.text()).await {
            evidence.withhold(query.number);
        }
    }
    let room = investigation.room_left(question.tokens);
    let task = task::gather(&widest, question, &prompt_schema, |task| {
        task.add_results(&evidence, room)
    });
    let task = task.await?;
    let database = &widest.viewer.source.database;
    let analysing = agent::analyse(
        agent,
        &task,
        &evidence,
        &prompt_schema,
        database,
        viewer.trace,
    );
    let Analysis {
        mut findings,
        further,
    } = match analysing.await {
        Ok(analysis) => analysis,
        Err(ModelError::Rejected(_)) => return Ok(tables_alone(evidence)),
        Err(outage) => return Err(outage.into()),
    };
    if findings.finding.is_empty() {
        findings = Findings {
            partial_period: findings.partial_period,
            ..investigation.found.clone()
        };
    }
    findings.is_out_of_budget = further.is_some() && room == 0;
    let Some(FurtherPlan { sql, why }) = further.filter(|_| room > 0) else {
        return Ok(DraftResult::Report(Box::new(findings)));
    };

    let plan = Plan {
        rationale: Rationale {
            explanation: why,
            ..Rationale::default()
        },
        earlier_queries: investigation.queries.len(),
        found: Some(findings.clone()),
    };
    let is_last_attempt = question.attempts.len() + 1 >= MAX_ATTEMPTS;
    let task = Some(&task);
    match propose(step, &sql, origin, Purpose::Plan { plan, task }).await? {
        DraftResult::Refused(_) | DraftResult::Invalid(_) if is_last_attempt => {}
        DraftResult::Reply(_) => {}
        result => return Ok(result),
    }
    let unrun = "Further queries were drafted, but did not pass their checks.";
    findings.not_checked.push(unrun.to_owned());
    Ok(DraftResult::Report(Box::new(findings)))
}

async fn evidence(viewer: Viewer<'_>, queries: &[FinishedQuery]) -> Result<Evidence> {
    let Viewer { bot, turn, .. } = viewer;
    let ids = FinishedQuery::rows_ids(queries, &turn.id);
    let loaded = bot.store.results(&ids, &bot.memory).await?;
    let queries = queries.to_vec();
    let shown_rows = bot.agent.as_ref().map_or(0, |agent| agent.result_rows);
    Ok(offload(move || Evidence::new(queries, loaded.results, shown_rows)).await)
}

fn tables_alone(evidence: Evidence) -> DraftResult {
    DraftResult::Report(Box::new(Findings {
        partial_period: evidence.partial_period,
        ..Findings::default()
    }))
}
