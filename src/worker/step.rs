//! One step of one turn: record the start, do the work, record what came of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::agent::{self, Desk};
use crate::bot::Bot;
use crate::store::{LEASE, Lease, LeaseLost};
use crate::telemetry::{Observation, Trace, data};
use crate::turn::{Progress, Run, State, Turn};
use crate::warehouse::{self, Outcome};

/// A query that runs this long gets a Cancel button.
const SLOW: Duration = Duration::from_millis(1500);
/// Every call has its own timeout. This one is for a hang that none of them covers.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Step {
    pub bot: Arc<Bot>,
    pub lease: Lease,
    pub cancel: CancellationToken,
}

impl Step {
    pub async fn take(self, turn: Turn) -> Result<()> {
        let status = turn.status();
        // The try is counted first, so that a step which kills the process cannot do so for ever.
        let started = self.advance(&turn, Progress::Starting, |stored| stored.status() == status).await?;
        let Some(turn) = started.filter(|turn| turn.status() == status) else { return Ok(()) };
        let Some((desk, trace)) = self.bot.desks.get(&turn.database).zip(self.bot.trace(&turn)) else {
            return self
                .report(&turn, Progress::Failed(format!("the database {} is no longer configured", turn.database)))
                .await;
        };
        let progress = match &turn.state {
            State::Running { .. } => self.run(&turn, desk, &trace).await?,
            State::Drafting(brief) => {
                let drafting = tokio::time::timeout(DRAFT_TIMEOUT, self.draft(&turn, brief, desk, &trace));
                let drafted = self.cancel.run_until_cancelled(drafting).await;
                drafted
                    .map(|timed| timed.unwrap_or_else(|_| Ok(Progress::Stalled("drafting took too long".to_owned()))))
                    .transpose()?
            }
            State::Answering(run) => {
                self.cancel.run_until_cancelled(self.word(&turn, run, &trace)).await.transpose()?
            }
            State::Awaiting { .. } | State::Previewing { .. } | State::Ended(_) => None,
        };
        match progress {
            Some(progress) => self.report(&turn, progress).await,
            None => Ok(()),
        }
    }

    /// Records work that is done. It outlasts a short outage of the store, rather than do the work again.
    pub async fn report(&self, turn: &Turn, progress: Progress) -> Result<()> {
        let deadline = Instant::now() + LEASE;
        // If a commit went through but its reply was lost, the stored turn has moved on.
        let is_unmoved = |stored: &Turn| {
            (stored.status(), stored.revisions, stored.attempts.len())
                == (turn.status(), turn.revisions, turn.attempts.len())
        };
        loop {
            match self.advance(turn, progress.clone(), is_unmoved).await {
                Err(error) if !error.is::<LeaseLost>() && Instant::now() < deadline => {
                    tokio::time::sleep(LEASE / 20).await
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn advance(&self, turn: &Turn, progress: Progress, applies: impl Fn(&Turn) -> bool) -> Result<Option<Turn>> {
        let rules = self.bot.rules(&turn.database);
        let shows = matches!(progress, Progress::LookingUp { .. } | Progress::StillRunning);
        let advance =
            |stored: &Turn, now_ms| applies(stored).then(|| stored.advance(progress, &rules, now_ms)).flatten();
        let advanced = self.bot.store.advance(&self.lease, &turn.id, advance).await?;
        Ok(advanced.inspect(|turn| {
            if shows || turn.ending().is_some() {
                self.bot.changed(turn);
            }
        }))
    }

    async fn run(&self, turn: &Turn, desk: &Desk, trace: &Trace) -> Result<Option<Progress>> {
        let Some(approved) = turn.approved_sql() else { return Ok(None) };
        let (started, clock) = (Timestamp::now(), Instant::now());
        let mut run = std::pin::pin!(desk.database.run(&approved, self.cancel.clone()));
        let outcome = match tokio::time::timeout(SLOW, &mut run).await {
            Ok(outcome) => outcome,
            // The button is a courtesy, so failing to post it must not lose the result.
            Err(_) => tokio::join!(run, self.report(turn, Progress::StillRunning)).0,
        };
        let duration_ms = u64::try_from(clock.elapsed().as_millis())?;

        trace.metrics().add("queries_total", ("result", if outcome.is_ok() { "ok" } else { "error" }), 1);
        trace.record(|| Observation {
            name: "query",
            kind: "tool",
            started,
            input: approved.draft().sql.text().to_owned(),
            output: match &outcome {
                Ok(Outcome::Read(rows)) => Ok(json!({ "rows": rows.rows.len(), "cut": rows.cut }).to_string()),
                Ok(Outcome::Wrote(rows)) => Ok(json!({ "rows_changed": rows }).to_string()),
                Err(error) => Err(data(&error.to_string())),
            },
            extra: Vec::new(),
        });
        Ok(Some(match outcome {
            Ok(Outcome::Read(rows)) => Progress::Ran { rows, duration_ms },
            Ok(Outcome::Wrote(rows)) => Progress::Wrote { rows, duration_ms },
            Err(warehouse::Error::Cancelled) => return Ok(None),
            Err(warehouse::Error::Sql(error)) => Progress::RunFailed(error),
            Err(error) => outage(&error, turn),
        }))
    }

    async fn word(&self, turn: &Turn, run: &Run, trace: &Trace) -> Result<Progress> {
        let (rows, draft) = (self.bot.store.rows(&turn.id).await?.unwrap_or_default(), &run.approved.revision.draft);
        let wording = match self.bot.agent.as_ref().filter(|_| self.bot.words_answers) {
            Some(agent) => agent::word(agent, &turn.question, draft, &rows, trace).await,
            None => None,
        };
        Ok(Progress::Worded { wording, may_have_more: agent::may_have_more(&turn.question, draft, &rows) })
    }
}

/// What a failure that is not the SQL's own means for the turn.
pub fn outage(error: &warehouse::Error, turn: &Turn) -> Progress {
    match error {
        warehouse::Error::Unavailable(cause) => {
            Progress::Stalled(format!("the database {} cannot be reached ({cause})", turn.database))
        }
        warehouse::Error::CommitLost => Progress::WriteLost,
        other => Progress::Failed(other.to_string()),
    }
}
