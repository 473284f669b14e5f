//! Gathers from the store all that a draft starts from.

use std::sync::Arc;

use anyhow::Result;

use super::step::Step;
use crate::agent::{DataSource, Exchange, Grantee, PromptSchema, Task, Taught};
use crate::job::audience::Reader;
use crate::job::steps::PastStep;
use crate::job::{DraftGoal, Outcome, State, Turn};
use crate::store::Versions;
use crate::warehouse::Schema;

/// How many earlier turns a follow-up can build on.
pub(super) const HISTORY_TURNS: u8 = 8;

impl Step {
    /// All but the values. Earlier and saved SQL is put to today's guard, which keeps hidden names
    /// out of the prompt.
    pub(super) async fn task(
        &self,
        source: &DataSource,
        prompt_schema: &Arc<PromptSchema>,
        versions: Versions,
    ) -> Result<Task> {
        let schema = &prompt_schema.schema;
        let reader = self.reader();
        let (saved, history, taught) = tokio::try_join!(
            self.bot
                .nearest_saved(source, &reader, self.question(), schema, versions),
            self.history(schema),
            source.taught(&self.bot.store, &reader, prompt_schema, versions)
        )?;
        let mut allowed = Vec::new();
        if let Some(grantee) = self.grantee() {
            let question = &self.turn.question;
            allowed = self
                .bot
                .nearest_allowed(source, &grantee, &reader, question, schema, versions)
                .await?;
        }
        let mut attempts = self.turn.attempts.clone();
        for attempt in attempts.iter_mut().filter(|attempt| attempt.ran) {
            if schema.check(&attempt.sql).await.is_err() {
                attempt.sql.clear();
                attempt.ran = false;
                "The database has changed since.".clone_into(&mut attempt.error);
            }
        }
        Ok(Task {
            question: self.question().to_owned(),
            is_about_file: self.turn.file.is_some(),
            allowed,
            history,
            steps: showable(steps(&self.turn), prompt_schema).await,
            attempts,
            saved,
            taught,
            ..Task::default()
        })
    }

    /// What the SQL is to answer. That leaves out a command for a schedule.
    fn question(&self) -> &str {
        let subject = self
            .turn
            .schedule_request
            .as_ref()
            .map(|schedule_request| schedule_request.subject.as_str());
        subject
            .filter(|subject| !subject.is_empty())
            .unwrap_or(&self.turn.question)
    }

    /// Whoever can read the turn's thread.
    pub(super) fn reader(&self) -> Reader {
        Reader::of_thread(&self.lease.thread, &self.lease.address)
    }

    /// Whose standing approvals apply to the turn, if anyone's do.
    pub(super) fn grantee(&self) -> Option<Grantee> {
        Some(Grantee {
            channel: self.turn.approval_channel()?,
            client: self.turn.client().cloned(),
        })
    }

    /// The facts and the allowed columns that serve the turn's thread.
    pub(super) async fn taught(
        &self,
        source: &DataSource,
        prompt_schema: &Arc<PromptSchema>,
    ) -> Result<Arc<Taught>> {
        let versions = self.versions().await?;
        source
            .taught(&self.bot.store, &self.reader(), prompt_schema, versions)
            .await
    }

    pub(super) async fn versions(&self) -> Result<Versions> {
        self.bot.store.versions(&self.turn.database).await
    }

    async fn history(&self, schema: &Arc<Schema>) -> Result<Vec<Exchange>> {
        let turn = &self.turn;
        let mut earlier = self.bot.store.turns_before(turn, HISTORY_TURNS).await?;
        // The answer that this turn has a second try at is among its own steps.
        let retried = turn.second_try.as_ref().map(|second_try| &second_try.of);
        earlier.retain(|earlier| earlier.has_source_of(turn) && Some(&earlier.id) != retried);
        let mut history = Vec::new();
        for mut exchange in earlier.iter().filter_map(exchange) {
            exchange
                .reason
                .take_if(|reason| schema.guard.mentions_hidden(reason));
            match &exchange.sql {
                Some(sql) if !schema.passes(sql).await => {}
                _ => history.push(exchange),
            }
        }
        Ok(history)
    }
}

/// A turn that an earlier release stored has a reviewer's note in its goal alone.
fn steps(turn: &Turn) -> Vec<PastStep> {
    let mut steps = turn.steps.clone();
    if let State::Drafting(DraftGoal::Revise { sql, note, .. }) = turn.state()
        && !steps
            .iter()
            .any(|step| matches!(step, PastStep::SentBack { .. }))
    {
        let sql = sql.clone();
        let note = note.clone();
        steps.insert(0, PastStep::SentBack { sql, note });
    }
    steps
}

/// The steps, less what has been hidden since they were taken. A reviewer's note stays.
async fn showable(steps: Vec<PastStep>, prompt_schema: &PromptSchema) -> Vec<PastStep> {
    let mut kept = Vec::new();
    for step in steps {
        let mut found = step.found().iter();
        let mut is_showable = found.all(|profile| prompt_schema.subject(&profile.column).is_some());
        if let Some(sql) = step.sql() {
            is_showable = prompt_schema.schema.passes(sql).await;
        }
        if is_showable {
            kept.push(step);
        } else if let PastStep::SentBack { note, .. } = step {
            let sql = String::new();
            kept.push(PastStep::SentBack { sql, note });
        }
    }
    kept
}

/// An earlier turn, as far as a follow-up may see it.
fn exchange(earlier: &Turn) -> Option<Exchange> {
    let (sql, answer) = match earlier.ending() {
        None => {
            let draft = &earlier.revision()?.draft;
            let sql = draft.lookup.is_none().then(|| draft.whole_text());
            (Some(sql?), None)
        }
        Some(ending) => match ending.outcome {
            Outcome::Answered if ending.disputed_by().is_some() => return None,
            Outcome::Answered => (ending.sql.clone(), ending.text.clone()),
            Outcome::NeedsInput if !earlier.question.is_empty() => (None, ending.text.clone()),
            Outcome::Rejected | Outcome::Expired | Outcome::Cancelled | Outcome::Failed => {
                (Some(ending.sql.clone()?), None)
            }
            Outcome::NeedsInput
            | Outcome::Replied
            | Outcome::Refused
            | Outcome::Discarded
            | Outcome::Withdrawn
            | Outcome::Unknown => {
                return None;
            }
        },
    };
    let rejection = earlier
        .ending()
        .filter(|ending| ending.outcome == Outcome::Rejected);
    Some(Exchange {
        reason: rejection.and_then(|ending| ending.text.clone()),
        question: earlier.question.clone(),
        sql,
        answer,
        status: earlier.status(),
    })
}
