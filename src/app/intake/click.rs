//! A click or a form becomes a decision, and a reaction that only its author sees.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::form::{self, Form, Typed};
use super::{ClickPlace, clean, grant, listing, removal};
use crate::app::bot::Bot;
use crate::app::chat::audience::AudienceFinder;
use crate::app::chat::{Chat, ChatError, retry_for};
use crate::app::commands::private_entry;
use crate::ids::ThreadId;
use crate::job::Job;
use crate::job::audience::{Audience, Reader};
use crate::job::button::{Action, Button, Ticket};
use crate::job::decision::{Act, Decider};
use crate::job::people::{Actor, Person};
use crate::job::question::Question;
use crate::job::refusal::{ActRefusal, EarlierAct};
use crate::job::report::FinishedQuery;
use crate::job::turn::Turn;
use crate::render::{self, Limits, Message};
use crate::store::Decided;

/// A click is to be acknowledged within three seconds, even while its rows wait for memory.
const PREVIEW_WAIT: Duration = Duration::from_secs(2);

/// A press of a button, or a form that was sent, in terms that no platform owns.
pub struct Click {
    pub place: ClickPlace,
    /// The platform's word on who clicked, or the reason why it has none.
    pub actor: Result<Actor, (Person, String)>,
    pub button: Button,
    /// What was typed, when this is a form being submitted.
    pub input: Option<String>,
    /// What was typed into the further field of Edit's form.
    pub note: String,
}

/// What only the person who clicked sees.
pub enum Reaction {
    Nothing,
    Private(Vec<Message>),
    /// It takes the place of the message that has the button, where the platform can do that.
    Replace(Message),
    Form(Form),
    /// The card stands as it was.
    Refused(ActRefusal),
}

/// What a front end can show to one person.
#[derive(Clone, Copy)]
pub struct Surface<'a> {
    pub limits: &'a Limits,
    /// How much text a form holds, in UTF-16 units.
    pub form_chars: usize,
}

/// Handles a button, or the form that it opened.
pub async fn click(
    bot: &Arc<Bot>,
    chat: &dyn Chat,
    click: &Click,
    surface: Surface<'_>,
) -> Reaction {
    // A click that is tried twice does no harm: the second try finds the first one's decision.
    let try_once = || async {
        try_click(bot, chat, click, surface)
            .await
            .map_err(|error| ChatError::Unclear(format!("{error:#}")))
    };
    let began = Instant::now();
    let outcome = retry_for(Duration::from_secs(20), try_once).await;
    bot.telemetry.metrics.click_wait.observe(began.elapsed());
    outcome.unwrap_or_else(|error| {
        let turn = &click.button.ticket.turn;
        tracing::warn!(%turn, %error, "a click was not recorded");
        Reaction::Refused(ActRefusal::NotRecorded(turn.clone()))
    })
}

async fn try_click(
    bot: &Arc<Bot>,
    chat: &dyn Chat,
    click: &Click,
    surface: Surface<'_>,
) -> Result<Reaction> {
    if let ClickPlace::Listing(platform) = click.place {
        return listing::decide(bot, chat, platform, click).await;
    }
    let action = click.button.action;
    if matches!(action, Action::Forget | Action::Revoke) {
        return Box::pin(removal::remove(bot, chat, click)).await;
    }
    if action == Action::StopFollowUps {
        return stop_follow_ups(bot, chat, click).await;
    }
    // For a form this changes nothing. It only finds out whether the person may use one.
    let job = match act(bot, chat, click, Act::Press(action)).await? {
        Ok(job) => job,
        Err(refusal) if is_repeat(click, &refusal) => return Ok(Reaction::Nothing),
        Err(refusal) => return Ok(Reaction::Refused(refusal)),
    };
    let (Some(input), Ok(actor)) = (&click.input, &click.actor) else {
        return respond(bot, click, &job, surface).await;
    };
    let typed = Typed {
        text: clean(input),
        note: clean(&click.note),
    };
    let submitted = form::read(bot, job, action, &actor.person, typed).await?;
    Ok(match submitted {
        Ok(submitted) => act(bot, chat, click, submitted)
            .await?
            .map_or_else(Reaction::Refused, |_| Reaction::Nothing),
        Err(refusal) => Reaction::Refused(refusal),
    })
}

async fn stop_follow_ups(bot: &Arc<Bot>, chat: &dyn Chat, click: &Click) -> Result<Reaction> {
    let Some(grant) = grant::to_stop(bot, &click.button.ticket).await? else {
        return Ok(Reaction::Refused(ActRefusal::NoGrantToStop));
    };
    let stopped = act(bot, chat, click, Act::EndGrant(Box::new(grant))).await?;
    Ok(stopped.map_or_else(Reaction::Refused, |_| Reaction::Nothing))
}

/// The platform is asked who can read the thread only if the act leaves something behind.
pub(super) async fn act(
    bot: &Arc<Bot>,
    chat: &dyn Chat,
    click: &Click,
    act: Act,
) -> Result<Result<Job, ActRefusal>> {
    let ticket = &click.button.ticket;
    let thread = match act.action() {
        Action::Stop => thread_to_stop(bot, ticket)
            .await?
            .ok_or(ActRefusal::NothingToStop),
        _ => thread_of(bot, click).await?.ok_or(ActRefusal::Stale),
    };
    let thread = match thread {
        Ok(thread) => thread,
        Err(refusal) => return Ok(Err(refusal)),
    };
    if act.action() == Action::ShareWithEveryone && is_outdated_offer(bot, ticket).await? {
        let reason = "That entry has since been removed, replaced, disputed or shared.";
        return Ok(Err(ActRefusal::Declined(reason.to_owned())));
    }
    let mut outcome = record(bot, click, &thread, act.clone(), None).await?;
    if matches!(outcome, Err(ActRefusal::AudienceUnknown))
        && let Some(address) = bot.store.address_of(&thread).await?
    {
        let audience = AudienceFinder::new(chat).of(&thread, &address).await?;
        outcome = record(bot, click, &thread, act, Some(audience)).await?;
    }
    let label = if outcome.is_ok() {
        "accepted"
    } else {
        "refused"
    };
    bot.telemetry.metrics.clicks.add(label, 1);
    Ok(outcome
        .inspect(|decided| bot.wake_after_act(decided))
        .map(|decided| decided.job))
}

/// Decides the act under the thread's lock.
async fn record(
    bot: &Arc<Bot>,
    click: &Click,
    thread: &ThreadId,
    act: Act,
    audience: Option<Audience>,
) -> Result<Result<Decided, ActRefusal>> {
    let (Ok(Actor { person, .. }) | Err((person, _))) = &click.actor;
    let bot_at_decision = bot.clone();
    let actor = click.actor.clone();
    let place = click.place.clone();
    let ticket = click.button.ticket.clone();
    let decide = move |job: &Job, now_ms| {
        let turn = job.turn();
        let bot = bot_at_decision;
        let actor = actor.map_err(|(_, reason)| ActRefusal::Unverified(reason))?;
        let channel = match &place {
            ClickPlace::Direct(_) if act.action().needs_witnesses() => {
                return Err(ActRefusal::NeedsReviewChannel);
            }
            ClickPlace::Thread(_, channel) | ClickPlace::Channel(channel) => Some(channel),
            ClickPlace::Direct(_) | ClickPlace::Review(_) => turn.context.channel.as_ref(),
            ClickPlace::Terminal(_) => None,
            ClickPlace::Listing(_) => return Err(ActRefusal::Stale),
        };
        let is_served = bot.sources.contains_key(&turn.database)
            && channel.is_none_or(|channel| bot.channels.get(channel) == Some(&turn.database));
        if !is_served {
            return Err(ActRefusal::Unverified(
                "this channel no longer has that database".to_owned(),
            ));
        }
        let decider = Decider {
            actor: &actor,
            rules: bot.rules(&turn.database),
            audience: audience.as_ref(),
        };
        job.decide(&ticket, act, decider, now_ms)
    };
    bot.store
        .record_act(thread, person, &click.button, decide)
        .await
}

/// Whether the entry that a button would share no longer stands as its post shows it.
async fn is_outdated_offer(bot: &Bot, ticket: &Ticket) -> Result<bool> {
    let Some(job) = bot.store.job(&ticket.turn).await? else {
        return Ok(false);
    };
    let turn = job.turn();
    let (Some(offered), Some(source), Some(address)) = (
        job.entry_on_offer(ticket),
        bot.sources.get(&turn.database),
        bot.store.address_of(&turn.thread).await?,
    ) else {
        return Ok(false);
    };
    let reader = Reader::of_thread(&turn.thread, &address);
    let current = private_entry(&bot.store, source, &reader, &offered.id).await?;
    Ok(current.as_ref() != Ok(offered))
}

/// The thread of the schedule that a Stop button is for, unless that has been revoked or replaced.
async fn thread_to_stop(bot: &Bot, ticket: &Ticket) -> Result<Option<ThreadId>> {
    let job = bot.store.job(&ticket.turn).await?;
    let Some(job) = job.and_then(Job::into_schedule) else {
        return Ok(None);
    };
    let approval = bot.store.approval(&job.approval).await?;
    Ok(approval.map(|_| job.turn.thread))
}

/// The review channel can decide only what was announced in it.
async fn thread_of(bot: &Bot, click: &Click) -> Result<Option<ThreadId>> {
    Ok(match &click.place {
        ClickPlace::Channel(_) | ClickPlace::Listing(_) => None,
        ClickPlace::Thread(thread, _)
        | ClickPlace::Direct(thread)
        | ClickPlace::Terminal(thread) => Some(thread.clone()),
        ClickPlace::Review(platform) => {
            let job = bot.store.job(&click.button.ticket.turn).await?;
            let was_announced = |turn: &&Turn| {
                turn.context.is_announced && turn.thread.platform() == Some(*platform)
            };
            let announced = job.as_ref().map(Job::turn).filter(was_announced);
            announced.map(|turn| turn.thread.clone())
        }
    })
}

/// A double click, or one click that reached two replicas, needs no reply.
pub(super) fn is_repeat(click: &Click, refusal: &ActRefusal) -> bool {
    let (
        ActRefusal::Decided {
            earlier,
            by: Some(by),
        },
        Ok(actor),
    ) = (refusal, &click.actor)
    else {
        return false;
    };
    by.id == actor.person.id
        && matches!(
            (click.button.action, earlier),
            (
                Action::Approve | Action::AlwaysAllow | Action::AllowFollowUps | Action::Share,
                EarlierAct::Approved
            ) | (Action::Reject, EarlierAct::Rejected)
        )
}

async fn respond(
    bot: &Arc<Bot>,
    click: &Click,
    job: &Job,
    surface: Surface<'_>,
) -> Result<Reaction> {
    let Some(question) = job.as_question() else {
        return Ok(Reaction::Nothing);
    };
    let button = &click.button;
    if let Some(form) = form::open(bot, question, button, surface.form_chars) {
        return Ok(form.map_or_else(Reaction::Refused, Reaction::Form));
    }
    Ok(match button.action {
        Action::AllowFollowUps => {
            let form = form::for_grant(bot, question, button).await?;
            form.map_or_else(Reaction::Refused, Reaction::Form)
        }
        // The terminal takes a reason with the rejection.
        Action::Reject if !question.turn.is_in_terminal() => {
            Reaction::Private(vec![render::offer_of_reason(Button {
                action: Action::RejectWithReason,
                ..button.clone()
            })])
        }
        Action::Preview => {
            let previewing = preview(bot, question, surface);
            match tokio::time::timeout(PREVIEW_WAIT, previewing).await {
                Ok(reaction) => reaction?,
                Err(_too_slow) => Reaction::Private(vec![render::private(
                    "I am busy with other large results. Please press Preview again in a moment.",
                )]),
            }
        }
        _ => Reaction::Nothing,
    })
}

async fn preview(bot: &Bot, question: &Question, surface: Surface<'_>) -> Result<Reaction> {
    let turn = &question.turn.id;
    if question.investigation.is_some() {
        let queries = question.finished_queries();
        let ids = FinishedQuery::rows_ids(queries, turn);
        let loaded = bot.store.results(&ids, &bot.memory).await?;
        let previews = render::previews(queries, &loaded.results, surface.limits);
        return Ok(Reaction::Private(previews));
    }
    let (rows, _reservation) = bot.store.result(turn, &bot.memory).await?;
    Ok(rows.map_or(Reaction::Nothing, |rows| {
        Reaction::Private(vec![render::preview(&rows, surface.limits)])
    }))
}

impl Reaction {
    /// What to show where a form cannot stay open. Text that was `typed` and refused is given back.
    pub fn into_messages(self, typed: &[&str], surface: Surface<'_>) -> Vec<Message> {
        match self {
            Self::Nothing | Self::Form(_) => Vec::new(),
            Self::Private(messages) => messages,
            Self::Replace(message) => vec![message],
            Self::Refused(refusal) => render::refusal_with_input(&refusal, typed, surface.limits),
        }
    }
}
