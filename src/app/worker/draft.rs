//! The drafting step: from what a mention asks for, to something that is fit for a card.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::checker::Checker;
use super::step::{Step, progress_for_error};
use crate::agent::{self, DataSource, DraftEvent, LookupPlan, Task, Taught};
use crate::app::bot::EXAMPLES;
use crate::job::people::Actor;
use crate::job::plan::Plan;
use crate::job::post::Notice;
use crate::job::steps::{Lookup, PastStep};
use crate::job::{ActRefusal, Attempt, Draft, DraftGoal, Origin, Progress, Rationale, Ticket};
use crate::model::ModelError;
use crate::render::chart::ChartRequest;
use crate::store::ApprovalKind;
use crate::system::telemetry::{Observation, Trace};
use crate::warehouse::WarehouseError;

impl Step {
    pub(super) async fn draft(
        &self,
        goal: &DraftGoal,
        source: &DataSource,
        trace: &Trace,
    ) -> Result<Progress> {
        // The commands that need only the store work while the database is down.
        let checker = async || {
            Ok::<_, WarehouseError>(Checker {
                turn: &self.turn,
                source,
                schema: source.database.schema().await?,
                trace,
            })
        };
        if self.turn.schedule_request.is_some()
            && let Some(reason) = self.bot.why_no_schedule(&self.turn).await?
        {
            return Ok(Progress::Replied(Notice::Declined(reason)));
        }
        let drafting = async {
            match goal {
                DraftGoal::ListAllowed => self.list_approvals(ApprovalKind::Standing, source).await,
                DraftGoal::ListSchedules => {
                    self.list_approvals(ApprovalKind::Schedule, source).await
                }
                DraftGoal::Revoke { id, by } => self.revoke(id, by, source).await,
                DraftGoal::Renew { id, days } => self.renew(id, *days, &checker().await?).await,
                DraftGoal::Tend => self.tend().await,
                DraftGoal::FillDates => self.fill_dates(&checker().await?).await,
                DraftGoal::ListSaved => self.list_saved(source).await,
                DraftGoal::ListKnowledge => self.list_knowledge(source).await,
                DraftGoal::ListPending => self.list_pending().await,
                DraftGoal::Forget(id) => self.forget(id, source).await,
                DraftGoal::ForgetOwn(id) => self.forget_own(id).await,
                DraftGoal::Share(id) => self.find_to_share(id, source).await,
                DraftGoal::Remember(fact) => self.remember(fact, source).await,
                DraftGoal::Edit { ticket, sql, by } => self.check_edit(ticket, sql, by).await,
                DraftGoal::Sql(sql) => Ok(checker().await?.check_own(sql).await),
                DraftGoal::Plan(text) => Ok(checker().await?.check_own_plan(text).await),
                DraftGoal::Weigh { .. } if self.reader_of_results().is_none() => {
                    self.show_results().await
                }
                DraftGoal::Weigh { .. } => self.analyse(&checker().await?, Origin::Model).await,
                DraftGoal::Learn => {
                    self.learn(source, &checker().await?.prompt_schema().await)
                        .await
                }
                DraftGoal::ReadValues { .. } => {
                    let prompt_schema = checker().await?.prompt_schema().await;
                    self.read_allowed(source, &prompt_schema).await
                }
                DraftGoal::LookUp(lookup) => {
                    let checker = checker().await?;
                    let prompt_schema = checker.prompt_schema().await;
                    let taught = self.taught(source, &prompt_schema).await?;
                    self.look_up(lookup.clone(), &taught, &checker, Origin::Model)
                        .await
                }
                DraftGoal::Question => self.propose(&checker().await?, Origin::Model).await,
                DraftGoal::Revise { note, by, .. } => {
                    let by = by.clone();
                    let note = note.clone();
                    self.propose(&checker().await?, Origin::Revised { by, note })
                        .await
                }
            }
        };
        let drafting = async {
            match drafting.await? {
                Progress::Drafted(draft) if draft.grant.is_none() => {
                    self.settle_draft(draft, source, &checker().await?.schema)
                        .await
                }
                progress => Ok(progress),
            }
        };
        drafting.await.or_else(|error| {
            let error = error.downcast::<WarehouseError>()?;
            Ok(progress_for_error(&error, &self.turn))
        })
    }

    async fn propose(&self, checker: &Checker<'_>, origin: Origin) -> Result<Progress> {
        let Checker { source, trace, .. } = checker;
        if self.turn.investigation.is_some() {
            return self.analyse(checker, origin).await;
        }
        if agent::asks_for_overview(&self.turn.question) {
            return self.overview(checker).await;
        }
        if let Some(request) = ChartRequest::read_alone(&self.turn.question)
            && self.turn.revisions == 0
            && self.turn.second_try.is_none()
            && let Some(progress) = self.redraw(request.kind(), checker).await?
        {
            return Ok(progress);
        }
        let prompt_schema = checker.prompt_schema().await;
        let versions = self.versions().await?;
        let mut task = self.task(source, &prompt_schema, versions).await?;
        let Some(agent) = &self.bot.agent else {
            return Ok(Progress::Failed("no model is open".to_owned()));
        };
        let takes_advice = !agent.model().is_small();
        if takes_advice {
            task.remarks = self.remarks_in_thread(&checker.schema).await;
        }
        self.add_values(&mut task, source, &prompt_schema, versions)
            .await?;

        let progress = match agent::draft(agent, &task, &prompt_schema, &source.database, trace)
            .await
        {
            Ok(DraftEvent::LookUp(lookup)) => {
                return self.look_up(lookup, &task.taught, checker, origin).await;
            }
            Ok(DraftEvent::Sql { sql, rationale }) => {
                match checker.check(&sql, origin, *rationale).await {
                    Progress::Drafted(draft)
                        if takes_advice && let Some(step) = wrong_result(&draft, &task) =>
                    {
                        Progress::Stepped(step)
                    }
                    Progress::Drafted(mut draft) => {
                        self.compare_with_saved(&mut draft, &task);
                        draft.rationale.suggests_learn = self.is_first_use(source, &task).await?;
                        self.check_literals(draft, &task, &checker.schema).await
                    }
                    other => other,
                }
            }
            Ok(DraftEvent::Plan { sql, rationale }) => {
                let plan = Plan {
                    rationale: *rationale,
                    ..Plan::default()
                };
                self.check_models_plan(&sql, plan, &origin, &task, checker)
                    .await
            }
            Ok(DraftEvent::Unusable(reason)) => Progress::DraftFailed {
                attempt: Attempt {
                    sql: String::new(),
                    error: reason.to_owned(),
                    ran: false,
                },
                refused: false,
            },
            Ok(DraftEvent::Ask(question)) => Progress::AskedBack(question),
            Ok(DraftEvent::Overview) => self.overview(checker).await?,
            Ok(DraftEvent::Redraw(kind)) => {
                let nothing = Notice::Declined("This thread has no result to draw.".to_owned());
                self.redraw(kind, checker)
                    .await?
                    .unwrap_or(Progress::Replied(nothing))
            }
            Ok(DraftEvent::OutOfDepth) => Progress::Replied(Notice::OutOfDepth),
            Ok(DraftEvent::Declined) => Progress::Replied(Notice::ModelDeclined),
            Ok(DraftEvent::Reply(text)) => Progress::Replied(Notice::ModelReply(text)),
            Err(ModelError::Unavailable(reason)) => Progress::Stalled(reason),
            Err(ModelError::Rejected(reason)) => Progress::Failed(reason),
        };
        match progress {
            Progress::Drafted(_) => trace.metrics().drafts.add("passed", 1),
            Progress::DraftFailed { .. } | Progress::Stepped(_) => {
                trace.metrics().drafts.add("failed", 1)
            }
            _ => {}
        }
        Ok(progress)
    }

    /// Answers a look-up, or puts it on a card. Either way the turn drafts again afterwards.
    async fn look_up(
        &self,
        lookup: Lookup,
        taught: &Taught,
        checker: &Checker<'_>,
        origin: Origin,
    ) -> Result<Progress> {
        let prompt_schema = checker.prompt_schema().await;
        let reading = match agent::plan_lookup(&lookup, &prompt_schema, taught) {
            LookupPlan::NothingToRead => None,
            LookupPlan::Read(reading) => Some(reading),
            LookupPlan::Card { sql, pending } => {
                match checker.check(&sql, origin, Rationale::default()).await {
                    Progress::Drafted(mut draft) => {
                        draft.lookup = Some(pending);
                        return Ok(Progress::Drafted(draft));
                    }
                    // The SQL is ours, so it is no failed attempt of the model's.
                    Progress::DraftFailed { .. } => None,
                    other => return Ok(other),
                }
            }
        };
        let recorded = self.announce(Progress::LookingUp {
            what: lookup.to_string(),
            sql: reading
                .iter()
                .map(|reading| reading.sql().to_owned())
                .collect(),
            shown: reading.is_some(),
        });
        recorded.await.context("the thread was let go")?;

        let started = Timestamp::now();
        let mut found = Vec::new();
        if let Some(reading) = reading {
            found = reading
                .read(&checker.source.database)
                .await
                .unwrap_or_default();
        }
        checker.trace.record(|| Observation {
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
        Ok(Progress::Stepped(PastStep::LookedUp { lookup, found }))
    }

    /// Notes whether a draft repeats or corrects the query that is saved for its question.
    fn compare_with_saved(&self, draft: &mut Draft, task: &Task) {
        let second_try = self.turn.second_try.as_ref();
        let inherited = second_try.and_then(|second_try| second_try.standalone.as_ref());
        let own = task.history.is_empty().then_some(&task.question);
        match inherited
            .or(own)
            .and_then(|question| task.saved_for(question))
        {
            Some(saved) if saved.sql == draft.sql.text() => draft.rationale.is_saved = true,
            Some(saved) => draft.rationale.corrects_saved = Some(saved.question.clone()),
            None => {}
        }
    }

    /// Whether this is the first draft on a database of which no values may be read yet.
    async fn is_first_use(&self, source: &DataSource, task: &Task) -> Result<bool> {
        let could_learn =
            task.taught.shares_values && task.taught.allowed.is_empty() && !task.is_about_file;
        if !could_learn || source.has_drafted.swap(true, Ordering::Relaxed) {
            return Ok(false);
        }
        self.bot.store.mark_suggested(&self.turn.database).await
    }

    async fn overview(&self, checker: &Checker<'_>) -> Result<Progress> {
        let mut saved = Vec::new();
        for query in self
            .saved_here(checker.source)
            .await?
            .into_iter()
            .take(EXAMPLES)
        {
            if checker.schema.check(&query.sql).await.is_ok() {
                saved.push(query);
            }
        }
        let name = self.turn.source_name();
        let text = agent::overview(&*checker.prompt_schema().await, &name, &saved);
        Ok(Progress::Replied(Notice::Reply(text)))
    }

    async fn check_edit(&self, ticket: &Ticket, sql: &str, by: &Actor) -> Result<Progress> {
        let Some(target) = self.bot.store.turn(&ticket.turn).await? else {
            return Ok(Progress::Replied(Notice::NoCardToEdit));
        };
        Ok(match self.bot.check_edit(&target, &by.person, sql).await {
            Ok(act) => Progress::EditChecked(act),
            Err(ActRefusal::Outage(cause)) => {
                progress_for_error(&WarehouseError::Interrupted(cause), &self.turn)
            }
            Err(refusal) => Progress::Replied(Notice::EditRefused(refusal.to_string())),
        })
    }
}

/// The step that sends a draft back for a result that is all but sure to be wrong. That happens
/// once in a turn.
pub(super) fn wrong_result(draft: &Draft, task: &Task) -> Option<PastStep> {
    let mut steps = task.steps.iter();
    if steps.any(|step| matches!(step, PastStep::Warned { .. })) {
        return None;
    }
    let mut warnings = draft.sql.facts().warnings.iter();
    Some(PastStep::Warned {
        warning: warnings
            .find(|warning| warning.calls_for_a_new_draft())?
            .clone(),
        sql: draft.sql.text().to_owned(),
    })
}
