//! The form that a button opens, and the act that comes of what is typed into it.

use std::sync::Arc;

use anyhow::Result;

use super::column_boxes::TableBoxes;
use super::{MAX_QUESTION_CHARS, grant, terms};
use crate::app::bot::Bot;
use crate::app::prepare::prepare_edit;
use crate::job::Job;
use crate::job::button::{Action, Button};
use crate::job::decision::Act;
use crate::job::people::Person;
use crate::job::query::Origin;
use crate::job::question::{Question, State};
use crate::job::refusal::ActRefusal;
use crate::job::schedule::Timetable;
use crate::render;
use crate::system::runtime::run_on;

/// A form, for a front end to open.
pub struct Form {
    pub button: Button,
    pub title: &'static str,
    pub label: &'static str,
    pub text: String,
    /// The label of a further field above that one, which may stay empty.
    pub note_label: Option<&'static str>,
    /// What can be ticked, if anything. `text` is then the same list, for where that cannot be
    /// shown.
    pub choices: Vec<String>,
    /// The same for the form of Allow follow-ups.
    pub columns: Option<ColumnChoice>,
}

pub struct ColumnChoice {
    /// What ticking a column means.
    pub terms: String,
    pub tables: Vec<TableBoxes>,
}

/// What a form's fields held when it was sent.
pub struct Typed {
    pub text: String,
    pub note: String,
}

impl Form {
    fn new(button: &Button, title: &'static str, label: &'static str, text: &str) -> Self {
        Self {
            button: button.clone(),
            title,
            label,
            text: text.to_owned(),
            note_label: None,
            choices: Vec::new(),
            columns: None,
        }
    }

    pub(super) fn for_reason(button: &Button) -> Self {
        Self::new(button, "Reason for rejecting", "Why?", "")
    }
}

/// A reason or a note, as it is kept.
pub fn words(text: &str) -> Result<String, ActRefusal> {
    match text {
        "" => Err(ActRefusal::NoNote),
        _ => Ok(render::shorten(text, MAX_QUESTION_CHARS)),
    }
}

/// Gives `None` if the button has no form. `max_chars` is what a field holds, in UTF-16 units.
pub fn open(
    bot: &Bot,
    question: &Question,
    button: &Button,
    max_chars: usize,
) -> Option<Result<Form, ActRefusal>> {
    let form = |title, label, text: &str| Form::new(button, title, label, text);
    let sql = question.last_sql().unwrap_or_default();
    let is_too_long = sql.encode_utf16().count() > max_chars;
    let first_query = question
        .revision()
        .and_then(|own| own.proposal.queries().first());
    let is_own_sql = first_query.is_some_and(|own| matches!(own.origin, Origin::Written(_)));
    Some(Ok(match button.action {
        Action::Edit if is_too_long && (is_own_sql || bot.agent.is_none()) => {
            return Some(Err(ActRefusal::TooLongForForm(question.turn.id.clone())));
        }
        Action::Edit if is_too_long => Form {
            button: Button {
                action: Action::Revise,
                ..button.clone()
            },
            ..form("Edit", "A note. For SQL, mention me with \"edit\"", "")
        },
        Action::Edit => Form {
            note_label: bot.agent.as_ref().map(|_| "Say what should change"),
            ..form("Edit", "SQL", &sql)
        },
        Action::Revise => form("Edit", "Say what should change", ""),
        Action::RejectWithReason => Form::for_reason(button),
        Action::Wrong => form("Mark the answer as wrong", "What is wrong with it?", ""),
        Action::Schedule => form(
            "Schedule this query",
            "When? In words, or as cron",
            "every Monday at 9",
        ),
        Action::AlwaysAllow if let State::Awaiting { revision, .. } = question.state() => {
            let choices = revision.proposal.choices();
            let label = "Put an x at each «value» that may vary";
            let form = form("Always allow", label, &terms::checklist(&choices));
            Form { choices, ..form }
        }
        _ => return None,
    }))
}

/// The form of Allow follow-ups.
pub async fn for_grant(
    bot: &Arc<Bot>,
    question: &Question,
    button: &Button,
) -> Result<Result<Form, ActRefusal>> {
    let turn = &question.turn;
    let terms = render::grant::form_text(&turn.asker.name, turn.client());
    let form = |tables: Vec<TableBoxes>| {
        let checklist = String::from_iter(tables.iter().map(TableBoxes::checklist));
        let text = format!(
            "# {terms}\n# Put an x in a box, or type table.column or table.* on a new line.\n{checklist}"
        );
        let label = "Any value of a ticked column can be shown";
        Form {
            columns: Some(ColumnChoice { terms, tables }),
            ..Form::new(button, "Allow follow-ups", label, text.trim_end())
        }
    };
    Ok(grant::offer(bot, question).await?.map(form))
}

/// The act that a form of this button asks for.
///
/// # Errors
/// The outer error is the store's. The inner one says what is wrong with the text.
pub async fn read(
    bot: &Arc<Bot>,
    job: Job,
    action: Action,
    by: &Person,
    Typed { text, note }: Typed,
) -> Result<Result<Act, ActRefusal>> {
    let for_model = |text: &str| {
        let words = words(text)?;
        bot.agent.as_ref().map(|_| words).ok_or(ActRefusal::NoModel)
    };
    let shown_sql = job.as_question().and_then(Question::last_sql);
    Ok(match action {
        Action::Edit if note.is_empty() => check_edit(bot.clone(), job, by.clone(), text).await?,
        Action::Edit if shown_sql.as_deref() == Some(&text) => for_model(&note).map(Act::Revise),
        Action::Edit => Err(ActRefusal::NoteAndSql),
        Action::Revise => for_model(&text).map(Act::Revise),
        Action::RejectWithReason => words(&text).map(Act::Reject),
        Action::Wrong => for_model(&text).map(Act::Dispute),
        Action::AlwaysAllow => terms::read(&text).map(Act::Allow),
        Action::AllowFollowUps => grant::read(bot, job.turn(), text).await?.map(Act::Grant),
        Action::Schedule => Timetable::read(&text)
            .map(Act::Schedule)
            .map_err(ActRefusal::Declined),
        _ => Err(ActRefusal::Stale),
    })
}

/// A check may read a whole catalog, which is no work for the thread that acknowledges clicks.
async fn check_edit(
    bot: Arc<Bot>,
    job: Job,
    by: Person,
    sql: String,
) -> Result<Result<Act, ActRefusal>> {
    let workers_thread = bot.workers_thread.clone();
    run_on(&workers_thread, async move {
        let Some(question) = job.as_question() else {
            return Ok(Err(ActRefusal::Stale));
        };
        let prepared = prepare_edit(&bot, question, &by, &sql).await?;
        Ok(prepared.map(|proposal| Act::Edit(Box::new(proposal))))
    })
    .await
}
