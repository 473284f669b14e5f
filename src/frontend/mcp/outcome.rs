//! How a turn stands, as its client is told it.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::call::{CallError, ToolCall};
use super::page::{PAGE_BYTES, PageRequest, ResultPage};
use crate::ids::{Address, TurnId};
use crate::job::Job;
use crate::job::client::{Keeping, KeptResult};
use crate::job::ending::{Ending, Outcome};
use crate::job::question::{Question, State};
use crate::job::turn::Turn;
use crate::render::line;
use crate::render::object::{ObjectStatus, QueryObject, ResultObject, TurnObject};

/// A reply goes without its link if the platform takes longer to give that.
const LINK_TIMEOUT: Duration = Duration::from_secs(2);

const CALL_AGAIN: &str = "Call get_result with this turn.";
const ERASED: &str = "The query ran, but its rows have since been erased. Submit it again.";
const HIDDEN_SINCE: &str = "The result is withheld, as the rules have changed since it ran.";

/// The object of `ask --json`, and what only an agent needs beside it.
#[derive(Serialize)]
pub struct CallOutcome {
    #[serde(flatten)]
    object: TurnObject,
    /// The audit's word for where the turn stands, or for how it has ended.
    stage: Option<&'static str>,
    /// Who last changed the SQL.
    edited_by: Option<String>,
    /// To the turn's thread, while it waits.
    link: Option<String>,
    expires_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    kept_until: Option<Timestamp>,
}

impl CallOutcome {
    /// For a call that has started no turn, or cannot read its own.
    pub fn of_error(error: CallError) -> Self {
        let status = match error {
            CallError::Refused(_) => ObjectStatus::Refused,
            CallError::Unavailable(_) | CallError::Internal(_) => ObjectStatus::Failed,
        };
        Self::new(status, Some(error.into_sentence()))
    }

    /// For a call that is still in its inbox.
    pub fn of_queued(id: &TurnId) -> Self {
        let answer = format!("Its thread is being opened. {CALL_AGAIN}");
        let mut outcome = Self::new(ObjectStatus::Pending, Some(answer));
        outcome.object.turn = Some(id.clone());
        outcome.stage = Some("queued");
        outcome
    }

    pub fn status(&self) -> ObjectStatus {
        self.object.status
    }

    /// Puts a sentence at the start of its answer.
    pub fn say_first(&mut self, sentence: &str) {
        let rest = self.object.answer.take().unwrap_or_default();
        self.object.answer = Some(format!("{sentence} {rest}").trim_end().to_owned());
    }

    fn new(status: ObjectStatus, answer: Option<String>) -> Self {
        let object = TurnObject {
            main: ResultObject::default(),
            status,
            answer,
            queries: Vec::new(),
            thread: None,
            turn: None,
        };
        Self {
            object,
            stage: None,
            edited_by: None,
            link: None,
            expires_at: None,
            ended_at: None,
            kept_until: None,
        }
    }

    /// All but the turn's rows.
    fn of_question(question: &Question) -> Self {
        let turn = &question.turn;
        let mut outcome = match question.ending() {
            Some(ending) => Self::new(ending.outcome.into(), last_words(ending)),
            None => {
                let mut answer = format!("{} {CALL_AGAIN}", delay_of(question.state()));
                if let State::Awaiting { revision, .. } = question.state()
                    && let Some(near) = &revision.near_grant
                {
                    answer = format!("{near} {answer}");
                }
                Self::new(ObjectStatus::Pending, Some(answer))
            }
        };
        outcome.object.main.sql = question.last_sql();
        outcome.object.thread = Some(turn.thread.clone());
        outcome.object.turn = Some(turn.id.clone());
        outcome.stage = Some(question.status());
        outcome.expires_at = question.deadline_ms().and_then(instant);
        if let Some(call) = turn.call() {
            if call.message.is_some() {
                outcome.object.answer.clone_from(&call.message);
            }
            outcome.edited_by.clone_from(&call.changed_by);
            outcome.kept_until = call.kept_until_ms().and_then(instant);
            if let Keeping::Kept { ended_ms, .. } = call.keeping {
                outcome.ended_at = instant(ended_ms);
            }
        }
        outcome
    }
}

impl ToolCall<'_> {
    /// The audit has the fetch before the client has any row.
    pub(super) async fn outcome_of(
        &self,
        mut job: Job,
        page: PageRequest,
    ) -> Result<CallOutcome, CallError> {
        let store = &self.server.bot.store;
        // An outcome that nobody takes has not been fetched.
        let is_unfetched = job.turn().call().is_some_and(|call| call.is_unfetched());
        if is_unfetched && !self.abandoned.is_cancelled() {
            job = store.change_job(job.turn(), Job::note_fetch).await?.job;
        }
        let question = job.as_question().context("a client's job is no question")?;
        let turn = &question.turn;
        let mut outcome = CallOutcome::of_question(question);
        let call = turn.call().context("a client's turn has no call")?;
        if question.deadline_ms().is_some() {
            outcome.link = self.link_to(turn).await;
        } else if !call.results.is_empty() {
            self.add_results(&mut outcome, &turn.id, &call.results, page)
                .await?;
        }
        if let Some(name) = &call.changed_by {
            outcome.say_first(&format!(
                "{} changed the SQL; `sql` has the new text.",
                line(name, 60)
            ));
        }
        Ok(outcome)
    }

    async fn add_results(
        &self,
        outcome: &mut CallOutcome,
        turn: &TurnId,
        results: &[KeptResult],
        page: PageRequest,
    ) -> Result<(), CallError> {
        let is_kept = outcome
            .kept_until
            .is_some_and(|until| Timestamp::now() < until);
        let object = &mut outcome.object;
        if !is_kept {
            object.status = ObjectStatus::Failed;
            object.answer = Some(ERASED.to_owned());
            return Ok(());
        }
        let chosen = chosen(results, page)?;
        let mut sentences = Vec::from_iter(object.answer.take());
        let mut main = None;
        for kept in chosen {
            let (number, purpose) = kept.in_plan.clone().unzip();
            sentences.extend(number.map(|number| format!("Query {number}:")));
            let bytes = PAGE_BYTES / chosen.len();
            let (result, error) = match self.page_of(kept, turn, page.offset, bytes).await? {
                Ok(page) => {
                    sentences.extend(page.sentences);
                    main.get_or_insert_with(|| page.object.clone());
                    (page.object, None)
                }
                Err(error) => {
                    sentences.push(format!("{}.", error.trim_end_matches('.')));
                    (
                        ResultObject::new(Some(kept.sql.clone()), Default::default()),
                        Some(error),
                    )
                }
            };
            // A later page is of one query, and need not hold its rows twice.
            if page.offset == 0 {
                object.queries.push(QueryObject {
                    result,
                    purpose,
                    error,
                });
            }
        }
        object.answer = Some(sentences.join(" "));
        match main {
            Some(main) => object.main = main,
            None => object.status = ObjectStatus::Failed,
        }
        Ok(())
    }

    /// Gives a page, or why this query has none. Today's policy has the last word; while the
    /// database is down its catalog cannot be read, and nothing counts as newly hidden.
    async fn page_of(
        &self,
        kept: &KeptResult,
        turn: &TurnId,
        offset: usize,
        bytes: usize,
    ) -> Result<Result<ResultPage, String>, CallError> {
        if let Err(error) = &kept.outcome {
            return Ok(Err(error.clone()));
        }
        if let Ok(schema) = self.source().database.schema().await
            && !schema.passes(&kept.sql).await
        {
            return Ok(Err(HIDDEN_SINCE.to_owned()));
        }
        let loading = self.server.paged.get(&self.server.bot, kept.rows_id(turn));
        let Some(result) = loading.await? else {
            return Ok(Err(ERASED.to_owned()));
        };
        let page = ResultPage::new(kept, &result.rows, offset, bytes);
        page.map(Ok).map_err(CallError::Refused)
    }

    async fn link_to(&self, turn: &Turn) -> Option<String> {
        let thread = Address::thread(turn.context.channel.clone()?, turn.context.message.clone()?);
        let chat = self.chat()?;
        tokio::time::timeout(LINK_TIMEOUT, chat.link(&thread, None))
            .await
            .ok()?
    }
}

/// The results that a request is about.
fn chosen(results: &[KeptResult], page: PageRequest) -> Result<&[KeptResult], CallError> {
    let last = results.len();
    match page.query {
        None if page.offset == 0 || last == 1 => Ok(results),
        Some(number) if (1..=last).contains(&number) => Ok(&results[number - 1..number]),
        _ => Err(CallError::Refused(format!(
            "`query` must be a number from 1 to {last}."
        ))),
    }
}

fn last_words(ending: &Ending) -> Option<String> {
    let by = ending.by.as_ref().map(|person| line(&person.name, 60));
    let by = by.unwrap_or_else(|| "This client".to_owned());
    Some(match (ending.outcome, &ending.text) {
        (Outcome::Rejected, Some(reason)) => format!("{by} rejected this: {reason}"),
        (Outcome::Rejected, None) => format!(
            "{by} rejected this, and has given no reason yet. If one follows, get_result will have it."
        ),
        (Outcome::Discarded, _) => format!("The query ran, but {by} did not release its result."),
        (Outcome::Cancelled, _) => format!("{by} cancelled this."),
        (Outcome::Expired, None) => {
            "Nobody approved this, or released its result, in time.".to_owned()
        }
        (_, text) => text.clone()?,
    })
}

fn delay_of(state: &State) -> &'static str {
    match state {
        State::Awaiting { .. } => "It waits for a person's approval, which can take a while.",
        State::Previewing { .. } => "It has run, and waits for a person to release the result.",
        State::Running(_) | State::Answering(_) => "It has been approved, and is running.",
        State::Drafting(_) | State::ReadingValues { .. } | State::Ended { .. } => {
            "It is being worked on."
        }
    }
}

fn instant(at_ms: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(at_ms).ok()
}
