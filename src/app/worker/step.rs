//! Takes the step that a job's state calls for, and shows meanwhile that the bot is at work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::Worker;
use super::report::TaskReport;
use crate::app::commands::{self, Done};
use crate::app::step::{InterimReport, Step, StepError};
use crate::app::viewer::Viewer;
use crate::app::{answer, draft, run, schedule};
use crate::job::question::{self, Question};
use crate::job::schedule::job::{self as schedule_job, ScheduleJob};
use crate::job::tries::Failure;
use crate::job::turn::Turn;
use crate::job::{Job, Progress, command};
use crate::store::Lease;
use crate::system::memory::LazyReservation;
use crate::warehouse::{RunTokens, WarehouseError};

/// Work that ends sooner than this shows no sign of activity.
const QUICK_WORK: Duration = Duration::from_millis(400);
/// A query that runs this long gets a Cancel button.
const SLOW_QUERY: Duration = Duration::from_millis(1500);
/// So does a draft that takes this long.
const SLOW_DRAFT: Duration = Duration::from_secs(15);
/// Every call has its own timeout. This one is for a hang that none of them covers.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(1800);

/// Has nothing to report if the step was overtaken, or the job has none to take.
pub async fn take(
    worker: Worker,
    lease: Lease,
    job: Job,
    tokens: RunTokens,
    interim: mpsc::UnboundedSender<InterimReport>,
) -> Result<Option<TaskReport>> {
    let turn = job.turn();
    let report = |progress, spending, memory| TaskReport::Stepped {
        from: job.step_id(),
        progress,
        spending,
        _memory: memory,
    };
    let source = match worker.bot.source_of(turn).await? {
        Ok(source) => source,
        Err(error) => return Ok(Some(report(failure_of(error, turn), None, None))),
    };
    let trace = worker.bot.trace(turn);
    let trace = trace.context("the turn's database is not open")?;
    let max_bytes = source.database.config.max_bytes;
    let memory = Arc::new(LazyReservation::new(&worker.bot.memory, max_bytes));
    let step = Step {
        viewer: Viewer {
            bot: &worker.bot,
            turn,
            address: &lease.address,
            source: &source,
            file: None,
            trace: &trace,
        },
        job: &job,
        chat: &*worker.chat,
        lease: &lease,
        tokens: &tokens,
        memory: &memory,
        interim: &interim,
    };
    let outcome = match &job {
        Job::Question(question) => {
            let progress = showing_activity(&step, of_question(&step, question)).await;
            progress.map(Progress::Question)
        }
        Job::Command(command) => {
            let command::State::Working(request) = command.state() else {
                return Ok(None);
            };
            let working = cancellable(&step, commands::carry_out(&step, request));
            match showing_activity(&step, working).await {
                Ok(Done::Result(result)) => Ok(Progress::Command(result)),
                Ok(Done::Edit(edit)) => return Ok(Some(TaskReport::Edited(job.step_id(), edit))),
                Err(error) => Err(error),
            }
        }
        Job::Schedule(schedule) => of_schedule(&step, schedule).await.map(Progress::Schedule),
    };
    let progress = match outcome {
        Ok(progress) => progress,
        Err(StepError::Failed(failure)) => Progress::Failed(failure),
        Err(StepError::Warehouse(error)) => failure_of(error, turn),
        Err(StepError::Overtaken) => return Ok(None),
        Err(StepError::Internal(error)) => return Err(error),
    };
    Ok(Some(report(progress, trace.spending(), Some(memory))))
}

async fn of_question(
    step: &Step<'_>,
    question: &Question,
) -> Result<question::Progress, StepError> {
    use question::{Progress, State};
    Ok(match question.state() {
        State::Drafting(goal) => {
            let result = cancellable(step, draft::draft(step, question, goal)).await?;
            Progress::Drafted(goal.clone(), result)
        }
        // A run is never dropped. It watches the token itself, to stop its query on the server.
        State::Running(running) => {
            let approved = &running.approved;
            let run = Box::pin(run::run(step, question, running));
            let result = offering_cancel(step, SLOW_QUERY, run).await?;
            Progress::Ran(Box::new(approved.clone()), result)
        }
        State::ReadingValues { approver } => Progress::ReadValues {
            approver: approver.clone(),
            notice: cancellable(step, draft::read_all_allowed(step)).await?,
        },
        State::Answering(run) => {
            let wording = step
                .cancel()
                .run_until_cancelled(answer::word(step.viewer, run));
            let worded = wording.await.ok_or(StepError::Overtaken)??;
            Progress::Worded(Box::new(run.clone()), Box::new(worded))
        }
        State::Awaiting { .. } | State::Previewing { .. } | State::Ended { .. } => {
            return Err(StepError::Overtaken);
        }
    })
}

async fn of_schedule(
    step: &Step<'_>,
    job: &ScheduleJob,
) -> Result<schedule_job::Progress, StepError> {
    use schedule_job::State;
    match job.state() {
        State::Waking { at_ms } => schedule::wake(step, job, *at_ms).await,
        State::Preparing(run) => cancellable(step, schedule::prepare_run(step, job, *run)).await,
        State::Running(run, running) => {
            Box::pin(schedule::run(step, job, *run, &running.approved)).await
        }
        State::Resting { .. } | State::Ended(_) => Err(StepError::Overtaken),
    }
}

/// For work that can simply be dropped: on a Cancel, or when it hangs. It is boxed because its
/// future is large, and every step would carry that size.
fn cancellable<T>(
    step: &Step<'_>,
    work: impl Future<Output = Result<T, StepError>>,
) -> impl Future<Output = Result<T, StepError>> {
    let work = Box::pin(tokio::time::timeout(DRAFT_TIMEOUT, work));
    async {
        let working = offering_cancel(step, SLOW_DRAFT, work);
        match step.cancel().run_until_cancelled(working).await {
            Some(Ok(outcome)) => outcome,
            Some(Err(_too_slow)) => {
                let reason = "drafting took too long".to_owned();
                Err(StepError::Failed(Failure::Interrupted(reason)))
            }
            None => Err(StepError::Overtaken),
        }
    }
}

async fn offering_cancel<T>(step: &Step<'_>, after: Duration, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(outcome) = tokio::time::timeout(after, &mut work).await {
        return outcome;
    }
    // The button is a courtesy, so the outcome does not wait for it.
    let _committed = step.announce(Progress::Slow);
    work.await
}

/// Keeps the platform's own sign of activity up for as long as `work` lasts.
async fn showing_activity<T>(step: &Step<'_>, work: impl Future<Output = T>) -> T {
    let address = step.viewer.address;
    let was_shown = AtomicBool::new(false);
    let keep_showing = async {
        let mut pause = QUICK_WORK;
        loop {
            tokio::time::sleep(pause).await;
            was_shown.store(true, Ordering::Relaxed);
            pause = step.chat.show_activity(address).await;
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = keep_showing => never,
    };
    if was_shown.into_inner() {
        let ending = step.chat.end_activity(address);
        drop(tokio::time::timeout(Duration::from_secs(1), ending).await);
    }
    outcome
}

fn failure_of(error: WarehouseError, turn: &Turn) -> Progress {
    let name = match &turn.file {
        Some(file) => format!("{}, or my copy of {},", turn.database, file.name),
        None => turn.database.clone(),
    };
    Progress::Failed(match error {
        WarehouseError::Unavailable(cause) => {
            Failure::Outage(format!("the database {name} cannot be reached ({cause})"))
        }
        WarehouseError::Interrupted(cause) => {
            Failure::Interrupted(format!("the database {name} broke off ({cause})"))
        }
        WarehouseError::NoMemory => Failure::Outage(error.to_string()),
        other => Failure::Fatal(other.to_string()),
    })
}
