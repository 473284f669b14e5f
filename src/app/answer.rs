//! The wording step: puts a stored result into words, where a model may see it.

use std::time::Duration;

use anyhow::Result;

use super::viewer::Viewer;
use crate::agent::{self, Wording};
use crate::job::authority::Run;
use crate::job::question::Worded;
use crate::job::turn::Requester;
use crate::render;

/// The rows are ready, so they are shown alone if their wording takes longer.
const WORDING_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn word(viewer: Viewer<'_>, run: &Run) -> Result<Worded> {
    let Viewer { bot, turn, .. } = viewer;
    let query = run.approved.query();
    let (rows, _reservation) = bot.store.result(&turn.id, &bot.memory).await?;
    let rows = rows.unwrap_or_default();

    let fills_a_limit = agent::may_have_more(&turn.text, query, &rows);
    let row_count = rows.rows.len();
    let doubted = agent::doubted_values(query, &rows);
    let period_outside = query.notes.period_outside.as_ref();
    let shape = &query.sql.facts().result_shape;
    // Where there is no data, a model would word the zeros as a finding.
    let is_void = period_outside.is_some() && agent::found_nothing(&rows, shape);
    let is_for_client = turn.call().is_some();
    let mut wording = Wording::default();
    if turn.requester == Requester::Schedule {
        wording.text.clone_from(&run.remark);
    } else if !doubted.is_empty() && !is_void {
        let may_look_up = query.notes.may_look_up && !is_for_client;
        wording.text = Some(render::doubt(&doubted, may_look_up));
    } else if let Some(agent) = &bot.agent
        && bot.words_answers
        && !is_for_client
        && !is_void
    {
        let call = agent::word(agent, &turn.text, query, rows, viewer.trace);
        let in_time = tokio::time::timeout(WORDING_TIMEOUT, call).await;
        wording = in_time.unwrap_or_default();
    }

    let is_askers_limit = agent::names_the_count(&turn.text, &wording.locale, row_count);
    let sentences = wording.text.into_iter().chain(period_outside.cloned());
    Ok(Worded {
        text: sentences.reduce(|all, next| format!("{all} {next}")),
        template: wording.template,
        locale: wording.locale,
        chart: wording.chart,
        may_have_more: fills_a_limit && !is_askers_limit,
        doubted,
    })
}
