//! `submit_sql` and `ask`: a call is checked, queued for a thread of its own, and waited on.

use std::time::Duration;

use anyhow::Context;

use super::call::{CallError, ToolCall, within};
use super::outcome::CallOutcome;
use super::page::PageRequest;
use crate::app::intake::MAX_QUESTION_CHARS;
use crate::ids::{TurnId, digest};
use crate::render::{count, shorten};
use crate::sql::guard::{CheckedSql, statements};
use crate::system::runtime::offload_if_large;

use crate::app::prepare::{Sources, check_plan};
use crate::job::client::{Caller, ClientCall};
use crate::job::ending::Outcome;
use crate::job::goal::Goal;
use crate::job::inbox::{Acceptance, Submission};
use crate::job::question::Question;
use crate::job::turn::ChannelContext;
use crate::warehouse::{CheckError, WarehouseError};

const MAX_REASON_CHARS: usize = 1000;
/// In all its statements together. More would fill a channel with the messages of one card.
const MAX_SQL_CHARS: usize = 10_000;

impl ToolCall<'_> {
    /// SQL that the guard or the database objects to comes straight back, and is posted nowhere.
    pub async fn submit_sql(
        &self,
        sql: &str,
        reason: &str,
        wait: Duration,
    ) -> Result<CallOutcome, CallError> {
        // The guard is given the very text, as cleaning it could change a string.
        let cleaned = required(MAX_SQL_CHARS, "sql", sql)?;
        let sql = sql.trim().to_owned();
        let reason = required(MAX_REASON_CHARS, "reason", reason)?;
        let mut submission = self.submission(&cleaned, Some(reason)).await?;
        let source = self.source();
        let schema = source.database.schema().await?;
        let dialect = source.database.dialect();
        let text = sql.clone();
        let is_plan = offload_if_large(sql.len(), move || statements(&text, dialect).len() > 1);
        // Its turn makes the same checks again.
        let checked = if is_plan.await {
            submission.goal = Goal::Plan(sql.clone());
            let sources = Sources {
                source,
                schema: &schema,
                database: None,
            };
            let queries = check_plan(&sql, 0, sources).await;
            queries.map(|queries| Vec::from_iter(queries.into_iter().map(|query| query.sql)))
        } else {
            submission.goal = Goal::Sql(sql.clone());
            let checked = source.database.check(&sql, &schema).await;
            checked.map(|(sql, _)| vec![sql])
        };
        let objection = match checked {
            Ok(checked) => {
                submission.call.digest = digest(checked.iter().map(CheckedSql::text));
                return self.queue(submission, wait).await;
            }
            Err(CheckError::Refused(refusal)) => refusal.to_string(),
            Err(CheckError::Database(WarehouseError::Sql(error))) => {
                format!("The database did not accept the SQL: {error}")
            }
            Err(CheckError::Database(WarehouseError::Fatal(reason))) => reason,
            Err(CheckError::Database(outage)) => return Err(outage.into()),
        };
        self.turn_away(submission, objection).await
    }

    /// The words are always a question. The commands of chat are for people.
    pub async fn ask(&self, question: &str, wait: Duration) -> Result<CallOutcome, CallError> {
        let question = required(MAX_QUESTION_CHARS, "question", question)?;
        let submission = self.submission(&question, None).await?;
        self.queue(submission, wait).await
    }

    /// The text, taken as a question.
    async fn submission(
        &self,
        text: &str,
        reason: Option<String>,
    ) -> Result<Submission, CallError> {
        let client = self.client;
        let caller = Caller {
            client: client.name.clone(),
            reason,
        };
        let keep_ms = i64::try_from(client.keep_results.as_millis()).context("too long a time")?;
        let digest = digest(["question", text]);
        Ok(Submission {
            call: ClientCall::new(caller, digest, keep_ms),
            person: self.responsible().await?,
            database: client.database.clone(),
            context: ChannelContext {
                channel: Some(client.channel.clone()),
                is_announced: self.server.bot.review_address(client.platform).is_some(),
                ..ChannelContext::default()
            },
            text: shorten(text, MAX_QUESTION_CHARS),
            goal: Goal::Question,
        })
    }

    async fn queue(
        &self,
        submission: Submission,
        wait: Duration,
    ) -> Result<CallOutcome, CallError> {
        let bot = &self.server.bot;
        let client = self.client;
        let id = TurnId::random();
        let inbox = client.inbox();
        let channel = client.address();
        let submitting = bot
            .store
            .submit(&inbox, &channel, id.clone(), submission, client.limits);
        match submitting.await? {
            Acceptance::New => {
                bot.wakers.wake(&inbox);
                self.await_outcome(&id, wait, PageRequest::default()).await
            }
            Acceptance::Repeat(earlier) => {
                let mut outcome = self
                    .await_outcome(&earlier, wait, PageRequest::default())
                    .await?;
                outcome
                    .say_first("This repeats an earlier call, so nothing new was posted or run.");
                Ok(outcome)
            }
            Acceptance::TooManyWaiting(waiting) => Err(CallError::Refused(format!(
                "This client has the limit of {} waiting: {}. Wait for one, or cancel it.",
                count(client.limits.waiting_cards.get().into(), "card"),
                Vec::from_iter(waiting.iter().map(TurnId::as_str)).join(", ")
            ))),
            Acceptance::TooManyThisMinute => Err(CallError::Refused(format!(
                "This client has reached the limit of {} a minute. Wait, and try again.",
                count(client.limits.questions_per_minute().into(), "submission")
            ))),
            Acceptance::TooManyThisHour => Err(CallError::Refused(format!(
                "This client has reached the limit of {} an hour. Try again later.",
                count(client.limits.questions_per_hour.get().into(), "submission")
            ))),
        }
    }

    async fn turn_away(
        &self,
        submission: Submission,
        objection: String,
    ) -> Result<CallOutcome, CallError> {
        let bot = &self.server.bot;
        let turn = submission.turn(TurnId::random(), self.client.inbox());
        let refuse = move |turn| Question::turn_away(turn, Outcome::Refused, objection);
        let job = bot
            .store
            .start_job(turn, &self.client.address(), refuse)
            .await?;
        let job = job.context("a new turn's id is taken")?;
        bot.log_if_ended(&job);
        self.outcome_of(job, PageRequest::default()).await
    }
}

fn required(chars: usize, name: &str, text: &str) -> Result<String, CallError> {
    let text = within(chars, name, text)?;
    if text.is_empty() {
        return Err(CallError::Refused(format!("`{name}` is empty.")));
    }
    Ok(text)
}
