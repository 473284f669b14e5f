//! The two ways in, shared by every front end: a mention and a click. Each is authorized, and then
//! recorded in one transaction. The worker does the rest.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::agent::{is_statement, own_sql};
use crate::bot::Bot;
use crate::chat::{ChatError, patiently};
use crate::ids::{Address, ChannelId, MessageId, PersonId, Platform, ThreadId, TurnId};
use crate::render::{self, Limits, Message};
use crate::store::Decided;
use crate::turn::post::Notice;
use crate::turn::review::{Actor, Person};
use crate::turn::{Account, Act, Action, Brief, Button, Draft, Origin, Question, Refusal, State, Turn};
use crate::warehouse::CheckError;

/// The longest question or note, in characters. SQL has the guard's limit instead.
pub const MAX_QUESTION_CHARS: usize = 4000;

#[derive(Clone)]
pub struct Mention {
    pub thread: ThreadId,
    pub address: Address,
    pub message: MessageId,
    pub database: String,
    pub actor: Actor,
    pub text: String,
}

pub struct Click {
    pub thread: ThreadId,
    /// Absent in the terminal.
    pub channel: Option<ChannelId>,
    /// The platform's word on who clicked, or the reason why it has none.
    pub actor: Result<Actor, (Person, String)>,
    pub button: Button,
    /// What was typed, when this is a form being submitted.
    pub input: Option<String>,
}

/// What only the person who clicked sees.
pub enum Reaction {
    Nothing,
    Private(Message),
    Form(Form),
    /// The form's text was not accepted, for this reason. The card stands as it was.
    Invalid(String),
}

pub struct Form {
    pub button: Button,
    pub title: &'static str,
    pub label: &'static str,
    pub text: String,
}

/// What a front end can show to one person.
#[derive(Clone, Copy)]
pub struct Surface<'a> {
    pub limits: &'a Limits,
    /// How much text a form holds, in UTF-16 units.
    pub form_chars: usize,
}

/// Starts a turn. Returns `None` if this message already has one.
///
/// # Errors
/// Fails when the store does; the mention is then not recorded.
pub async fn ask(bot: &Bot, mention: Mention) -> Result<Option<Turn>> {
    let text = clean(&mention.text);
    let brief = brief(bot, &mention, &text).await?;
    start(bot, Mention { text, ..mention }, brief).await
}

/// Like [`ask`], but waits out an outage of the store, as a platform may never send the mention again.
///
/// # Errors
/// Fails when the store has been failing for ten minutes.
pub async fn ask_patiently(bot: &Bot, mention: Mention) -> Result<()> {
    let try_once =
        || async { ask(bot, mention.clone()).await.map_err(|error| ChatError::Unclear(format!("{error:#}"))) };
    Ok(patiently(Duration::from_secs(600), try_once).await.map(drop)?)
}

/// Starts a turn on text that is known to be SQL, or known to be a question.
///
/// # Errors
/// Fails when the store does.
pub async fn start(bot: &Bot, mention: Mention, brief: Result<Brief, Notice>) -> Result<Option<Turn>> {
    let Mention { thread, address, message, database, actor, text } = mention;
    let text = render::shorten(&clean(&text), MAX_QUESTION_CHARS);
    let question = Question { id: TurnId::of_message(&thread, &message), thread, database, asker: actor.person, text };
    let begin = move |question: Question, now_ms| match brief {
        Ok(brief) => question.start(brief, now_ms),
        Err(notice) => question.decline(notice, now_ms),
    };
    let turn = bot.store.ask(question, &address, begin).await?;
    Ok(turn.inspect(|turn| {
        bot.ended(turn);
        bot.wakers.wake(&turn.thread);
    }))
}

/// The roles and groups that a front end must check an actor against, for this database.
pub fn listed_approvers(bot: &Bot, database: &str) -> Vec<PersonId> {
    let rules = bot.rules(database);
    [rules.approvers, rules.write_approvers].concat()
}

/// Whether a mention may need the asker's groups, which can be slow to fetch.
pub fn is_command(text: &str) -> bool {
    text.split_whitespace()
        .next()
        .is_some_and(|word| ["edit", "edit:", "forget"].contains(&word.to_lowercase().as_str()))
}

async fn brief(bot: &Bot, mention: &Mention, text: &str) -> Result<Result<Brief, Notice>> {
    let dialect = bot.desks.get(&mention.database).context("the channel's database is not open")?.database.dialect();
    let is_limited = mention.thread.platform() != Some(Platform::Terminal);
    if is_limited
        && bot.store.questions_in_last_hour(&mention.actor.person.id).await? >= i64::from(bot.questions_per_hour)
    {
        return Ok(Err(Notice::TooMany { per_hour: bot.questions_per_hour }));
    }
    if text.len() > crate::guard::MAX_SQL_CHARS * 4 {
        return Ok(Err(Notice::TooLong { limit: MAX_QUESTION_CHARS }));
    }
    let (word, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()));
    let is_id = |id: &str, length| id.len() == length && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (target, edited) = rest
        .split_once(char::is_whitespace)
        .filter(|(id, _)| is_id(id, 16))
        .map_or((None, rest), |(id, sql)| (Some(id), sql));
    Ok(match (word.to_lowercase().as_str(), rest) {
        ("" | "help" | "help?", "") => Err(Notice::Help),
        ("saved", "") => Ok(Brief::ListSaved),
        ("forget", id) if is_id(id, 12) && bot.rules(&mention.database).is_approver(&mention.actor) => {
            Ok(Brief::Forget(id.to_lowercase()))
        }
        ("forget", id) if is_id(id, 12) => {
            Err(Notice::Declined("Only an approver can remove a saved query.".to_owned()))
        }
        ("edit" | "edit:", _)
            if let Some(sql) =
                own_sql(edited, dialect).or_else(|| is_statement(edited, dialect).then(|| edited.to_owned())) =>
        {
            let open = bot.store.open_turns(&mention.thread).await?;
            let waiting = open
                .iter()
                .filter(|turn| matches!(turn.state, State::Awaiting { .. }) && target.is_none_or(|id| turn.id.0 == id));
            match waiting.filter_map(Turn::ticket).collect::<Vec<_>>()[..] {
                [ref ticket] => Ok(Brief::Edit { ticket: ticket.clone(), sql, by: mention.actor.clone() }),
                [] => Err(Notice::Declined(
                    "No such card is waiting in this thread, so there is nothing to edit.".to_owned(),
                )),
                _ => Err(Notice::Declined(
                    "Several cards are waiting here. Put the card's turn id between \"edit\" and the SQL.".to_owned(),
                )),
            }
        }
        _ if let Some(sql) = own_sql(text, dialect) => Ok(Brief::Sql(sql)),
        _ if text.chars().count() > MAX_QUESTION_CHARS => Err(Notice::TooLong { limit: MAX_QUESTION_CHARS }),
        _ => Ok(Brief::Question),
    })
}

/// Handles a button, or the form that it opened.
pub async fn click(bot: &Arc<Bot>, click: &Click, surface: Surface<'_>) -> Reaction {
    // A click that is tried twice does no harm: the second try finds the first one's decision.
    let try_once =
        || async { try_click(bot, click, surface).await.map_err(|error| ChatError::Unclear(format!("{error:#}"))) };
    patiently(Duration::from_secs(20), try_once).await.unwrap_or_else(|error| {
        let turn = &click.button.ticket.turn;
        tracing::warn!(%turn, %error, "a click was not recorded");
        Reaction::Invalid(format!("That could not be recorded. Please try again. (Turn {turn})"))
    })
}

async fn try_click(bot: &Arc<Bot>, click: &Click, surface: Surface<'_>) -> Result<Reaction> {
    let action = click.button.action;
    let is_form = matches!(action, Action::Edit | Action::Revise);
    // For a form this changes nothing. It only settles that the person may use one.
    let turn = match act(bot, click, Act::Press(action)).await? {
        Ok(turn) => turn,
        Err(refusal) if click.input.is_some() => return Ok(Reaction::Invalid(refusal.to_string())),
        Err(refusal) => return Ok(refused(click, &refusal)),
    };
    let (Some(input), true) = (click.input.as_deref().map(clean), is_form) else {
        return respond(bot, click, &turn, surface).await;
    };
    let submitted = match (action, &click.actor) {
        (Action::Edit, Ok(actor)) => match edit(bot, &turn, &actor.person, &input).await {
            Ok(draft) => Act::Edit(Box::new(draft)),
            Err(reason) => return Ok(Reaction::Invalid(reason)),
        },
        _ if bot.agent.is_none() => {
            return Ok(Reaction::Invalid("No model is set up to draft with; edit the SQL instead.".to_owned()));
        }
        _ if input.is_empty() => return Ok(Reaction::Invalid("Say what should change.".to_owned())),
        _ => Act::Revise(render::shorten(&input, MAX_QUESTION_CHARS)),
    };
    Ok(act(bot, click, submitted)
        .await?
        .map_or_else(|refusal| Reaction::Invalid(refusal.to_string()), |_| Reaction::Nothing))
}

/// Checks a person's SQL as the next revision of `turn`.
///
/// # Errors
/// Gives the sentence that says what is wrong with it.
pub async fn edit(bot: &Bot, turn: &Turn, by: &Person, sql: &str) -> Result<Draft, String> {
    let (desk, old) = bot.desks.get(&turn.database).zip(turn.revision()).ok_or_else(|| Refusal::Stale.to_string())?;
    let checked = async { desk.database.check(sql, &*desk.database.schema().await?).await }.await;
    let (sql, estimate) = checked.map_err(|error| match error {
        CheckError::Refused(refusal) => refusal.to_string(),
        CheckError::Database(error) => format!("The database did not accept it: {error}."),
    })?;
    let account = Account { follows_up: old.draft.account.follows_up, ..Account::default() };
    // A turn that began as SQL has no question for a model to answer, however often it is edited.
    let origin =
        if matches!(old.draft.origin, Origin::Written(_)) { Origin::Written } else { Origin::Edited }(by.clone());
    Ok(Draft { sql, target: desk.database.target().to_owned(), estimate, origin, account })
}

async fn act(bot: &Arc<Bot>, click: &Click, act: Act) -> Result<Result<Turn, Refusal>> {
    let (Ok(Actor { person, .. }) | Err((person, _))) = &click.actor;
    let bot_at_decision = bot.clone();
    let (actor, channel, ticket) = (click.actor.clone(), click.channel.clone(), click.button.ticket.clone());
    let decide = move |turn: &Turn, now_ms| {
        let (bot, actor) = (bot_at_decision, actor.map_err(|(_, reason)| Refusal::Unverified(reason))?);
        let is_served = bot.desks.contains_key(&turn.database)
            && channel.is_none_or(|channel| bot.channels.get(&channel) == Some(&turn.database));
        if !is_served {
            return Err(Refusal::Unverified("this channel no longer has that database".to_owned()));
        }
        turn.decide(&actor, &ticket, act, &bot.rules(&turn.database), now_ms)
    };
    let outcome = bot.store.decide(&click.thread, person, &click.button, decide).await?;
    bot.telemetry.metrics.add("clicks_total", ("result", if outcome.is_ok() { "accepted" } else { "refused" }), 1);
    Ok(outcome.map(|Decided { turn, was_open }| {
        if was_open {
            bot.ended(&turn);
        }
        bot.wakers.wake(&turn.thread);
        turn
    }))
}

fn refused(click: &Click, refusal: &Refusal) -> Reaction {
    // A double click, or one click that reached two replicas, needs no reply.
    let outcome_of_click = match click.button.action {
        Action::Approve | Action::Share => "approved",
        Action::Reject => "rejected",
        _ => "",
    };
    match (refusal, &click.actor) {
        (Refusal::Decided { outcome, by: Some(by) }, Ok(actor))
            if *outcome == outcome_of_click && by.id == actor.person.id =>
        {
            Reaction::Nothing
        }
        _ => Reaction::Private(render::private(&refusal.to_string())),
    }
}

async fn respond(bot: &Bot, click: &Click, turn: &Turn, surface: Surface<'_>) -> Result<Reaction> {
    let form = |title, label, text: &str| {
        Reaction::Form(Form { button: click.button.clone(), title, label, text: text.to_owned() })
    };
    let sql = turn.revision().map_or("", |revision| revision.draft.sql.text());
    Ok(match click.button.action {
        Action::Edit if sql.encode_utf16().count() > surface.form_chars => {
            Reaction::Private(render::private(&format!(
                "This SQL is too long for a form. Mention me in the thread with \"edit {}\" followed by the new SQL.",
                turn.id
            )))
        }
        Action::Edit => form("Edit the SQL", "SQL", sql),
        Action::Revise => form("Ask for a new draft", "What should change?", ""),
        Action::Preview => bot
            .store
            .rows(&turn.id)
            .await?
            .map_or(Reaction::Nothing, |rows| Reaction::Private(render::preview(&rows, surface.limits))),
        _ => Reaction::Nothing,
    })
}

/// PostgreSQL cannot store a NUL.
fn clean(text: &str) -> String {
    text.replace('\0', "").replace("\r\n", "\n").trim().to_owned()
}
