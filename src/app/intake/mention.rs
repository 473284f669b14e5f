//! A mention becomes a turn.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::attachment::{self, Attached, Attachment};
use super::file::{self, MentionSubject};
use super::request::{MentionRequest, ScheduledQuery};
use super::{MAX_QUESTION_CHARS, clean};
use crate::app::bot::Bot;
use crate::app::chat::{ChatError, retry_for};
use crate::ids::{Address, ChannelId, MessageId, PersonId, ThreadId, TurnId};
use crate::job::people::{Actor, Requester};
use crate::job::post::Notice;
use crate::job::schedule::ScheduleRequest;
use crate::job::{ActRefusal, ChannelContext, DraftGoal, Outcome, Question, State, Turn, Version};
use crate::render;
use crate::system::runtime::offload_if_large;

/// A message to the bot, from a person who may ask.
#[derive(Clone)]
pub struct Mention {
    pub thread: ThreadId,
    pub address: Address,
    pub message: MessageId,
    /// The listed channel whose database and rules apply. The terminal has none.
    pub channel: Option<ChannelId>,
    pub database: String,
    pub actor: Actor,
    pub requester: Requester,
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// When it was last edited, by the platform's clock.
    pub edited_ms: Option<i64>,
}

/// The work that a mention asks for, or the reply that it gets at once.
pub type GoalOrReply = Result<DraftGoal, Notice>;

/// Starts a turn. Returns `None` if this wording of the message needs none, as when it has one
/// already.
///
/// # Errors
/// After a failure the mention may or may not have been recorded, so it is safe to ask again.
pub async fn ask(bot: &Bot, mention: Mention) -> Result<Option<Turn>> {
    let mut attached = attachment::read(&mention.attachments).await;
    let text = clean(&format!("{}\n{}", mention.text, attached.text));
    let mut question = mention.question(bot, &text);
    if let Some(version) = &question.version {
        let Some(id) = supersede_edited_turn(bot, question.id, version).await? else {
            return Ok(None);
        };
        question.id = id;
    }
    let unread = std::mem::take(&mut attached.unread);
    if !unread.is_empty() {
        let notice = Notice::NotRead(unread);
        if attached.is_incomplete || (text.is_empty() && attached.data_file.is_none()) {
            return start(bot, question, &mention.address, Err(notice)).await;
        }
        question.remark = Some(notice);
    }
    let goal_or_reply = if is_over_limit(bot, &question).await? {
        Err(Notice::TooMany {
            per_hour: bot.questions_per_hour,
        })
    } else {
        read_with_file(bot, &mention, &mut question, text, attached).await?
    };
    let goal_or_reply = keep_out_of_agents_thread(bot, &mention, goal_or_reply).await?;
    let tells_of_erasure = matches!(goal_or_reply, Err(Notice::FileErased { .. }));
    let started = start(bot, question, &mention.address, goal_or_reply).await?;
    if tells_of_erasure {
        bot.store.forget_erased_files(&mention.thread).await?;
    }
    Ok(started)
}

/// Like [`ask`], but waits out an outage of the store, as a platform may never send the mention
/// again.
///
/// # Errors
/// Fails when the store has been failing for ten minutes.
pub async fn ask_with_retries(bot: &Bot, mention: Mention) -> Result<()> {
    let try_once = || async {
        let asked = ask(bot, mention.clone()).await;
        asked.map_err(|error| ChatError::Unclear(format!("{error:#}")))
    };
    retry_for(Duration::from_secs(600), try_once).await?;
    Ok(())
}

/// Starts a turn whose meaning is settled, with its posts at `address`. Returns `None` if it exists
/// already.
pub async fn start(
    bot: &Bot,
    question: Question,
    address: &Address,
    goal_or_reply: GoalOrReply,
) -> Result<Option<Turn>> {
    let open = move |question: Question, now_ms| match goal_or_reply {
        Ok(goal) => question.start(goal, now_ms),
        Err(notice) => question.decline(notice, now_ms),
    };
    let started = bot.store.ask(question, address, open).await?;
    if let Some(turn) = &started {
        bot.log_if_ended(turn);
        bot.wakers.wake(&turn.thread);
    }
    Ok(started)
}

/// Whether the bot has just asked this person something back in this thread, so that their next
/// words need no mention.
pub async fn awaits_reply(bot: &Bot, thread: &ThreadId, person: &PersonId) -> Result<bool> {
    let last = bot.store.last_turn_in(thread, person).await?;
    Ok(last.is_some_and(|last| has_just_asked_back(&last)))
}

/// The thread of the bot's question that a new direct message answers, if it answers one.
pub async fn thread_to_continue(
    bot: &Bot,
    person: &PersonId,
    message: &MessageId,
) -> Result<Option<ThreadId>> {
    let last = bot.store.last_turn_of(person).await?;
    // A message that comes twice must find the same thread twice.
    let is_continued =
        |last: &Turn| has_just_asked_back(last) || last.context.message.as_ref() == Some(message);
    let last = last.filter(|last| last.context.is_direct && is_continued(last));
    Ok(last.map(|last| last.thread))
}

/// Help needs input too, but asks for none.
fn has_just_asked_back(turn: &Turn) -> bool {
    const WAIT_MS: i64 = 3_600_000;
    let asked_back = turn.ending().is_some_and(|ending| {
        ending.outcome == Outcome::NeedsInput && ending.text != Some(Notice::Help.to_string())
    });
    asked_back && Timestamp::now().as_millisecond() - turn.asked_ms < WAIT_MS
}

impl Mention {
    /// Whether its thread began with an earlier message.
    pub(super) fn is_a_reply(&self) -> bool {
        self.address.root.as_ref() != Some(&self.message)
    }

    /// The question that this mention puts, if its whole text is `text`.
    pub fn question(&self, bot: &Bot, text: &str) -> Question {
        let review = self
            .thread
            .platform()
            .and_then(|platform| bot.review_address(platform));
        let listed = super::listed_approvers(bot, &self.database);
        let groups = self
            .actor
            .groups
            .iter()
            .filter(|group| listed.contains(group));
        let context = ChannelContext {
            channel: self.channel.clone(),
            message: Some(self.message.clone()),
            is_direct: self.address.is_direct,
            is_announced: review.is_some(),
            asker_groups: groups.cloned().collect(),
        };
        Question {
            id: TurnId::of_message(&self.thread, &self.message),
            thread: self.thread.clone(),
            database: self.database.clone(),
            file: None,
            asker: self.actor.person.clone(),
            requester: self.requester,
            context,
            text: render::shorten(&clean(text), MAX_QUESTION_CHARS),
            version: self
                .edited_ms
                .map(|edited_ms| Version::new(text, edited_ms)),
            remark: None,
            schedule_request: None,
        }
    }
}

/// Has the latest turn of an edited message give way. Returns the id for the new wording's turn, if
/// it is to have one. After a crash between the two, the edit comes again and finds the way clear.
async fn supersede_edited_turn(
    bot: &Bot,
    mut id: TurnId,
    version: &Version,
) -> Result<Option<TurnId>> {
    let mut latest = None;
    while let Some(turn) = bot.store.turn(&id).await? {
        id = id.successor();
        latest = Some(turn);
    }
    let Some(latest) = latest else {
        return Ok(Some(id));
    };
    if !latest.is_outdated_by(version) {
        return Ok(None);
    }
    let version = version.clone();
    let reword = move |turn: &Turn, now_ms| turn.reword(version, now_ms);
    let reworded = bot.store.change_turn(&latest, reword).await?;
    bot.wake_after_act(&reworded);
    Ok(reworded.turn.gives_way().then_some(id))
}

fn is_a_query(wanted: &GoalOrReply) -> bool {
    matches!(
        wanted,
        Ok(DraftGoal::Question | DraftGoal::Sql(_) | DraftGoal::Plan(_))
    )
}

/// A query that a person asked for there would look like the agent's, and yet post its rows.
async fn keep_out_of_agents_thread(
    bot: &Bot,
    mention: &Mention,
    wanted: GoalOrReply,
) -> Result<GoalOrReply> {
    if !is_a_query(&wanted)
        || !mention.is_a_reply()
        || !bot.store.is_a_clients_thread(&mention.thread).await?
    {
        return Ok(wanted);
    }
    let advice = "This thread is an agent's, and no rows are posted in it. To change its query, \
        use Edit or Revise on its card. To ask for yourself, mention me in the channel.";
    Ok(Err(Notice::Declined(advice.to_owned())))
}

async fn is_over_limit(bot: &Bot, question: &Question) -> Result<bool> {
    if question.requester == Requester::TerminalUser {
        return Ok(false);
    }
    bot.store
        .is_at_hourly_limit(&question.asker.id, bot.questions_per_hour)
        .await
}

/// Settles what the mention is about, and then what it asks for.
async fn read_with_file(
    bot: &Bot,
    mention: &Mention,
    question: &mut Question,
    text: String,
    attached: Attached,
) -> Result<GoalOrReply> {
    let about = match file::subject(
        bot,
        mention,
        &question.id,
        attached.data_file.as_ref(),
        &text,
    )
    .await?
    {
        MentionSubject::Settled(notice) => return Ok(Err(notice)),
        MentionSubject::File(about) => about,
        MentionSubject::Database => return read(bot, mention, question, text, attached).await,
        MentionSubject::Erased(file) => {
            let wanted = read(bot, mention, question, text, attached).await?;
            let erased = Notice::FileErased {
                name: file.name,
                database: mention.database.clone(),
            };
            return Ok(if is_a_query(&wanted) {
                Err(erased)
            } else {
                wanted
            });
        }
    };
    question.file = Some(about.file);
    question.text = render::shorten(&about.text, MAX_QUESTION_CHARS);
    match about.reading {
        None => {}
        Some(Err(reason)) => return Ok(Err(Notice::FileUnreadable(reason))),
        Some(Ok(mut report)) => {
            if let Some(Notice::NotRead(unread)) = question.remark.take() {
                report.unread = unread;
            }
            if about.text.is_empty() {
                return Ok(Err(Notice::FileRead(report)));
            }
            question.remark = Some(Notice::FileRead(report));
        }
    }
    let wanted = read(bot, mention, question, about.text, attached).await?;
    Ok(match wanted {
        _ if is_a_query(&wanted) => wanted,
        Ok(DraftGoal::Learn | DraftGoal::Remember(_)) => Err(Notice::Declined(
            "I keep nothing about an attached file. To teach me about the database, mention me \
             outside this thread."
                .to_owned(),
        )),
        // The other commands are about the channel's database, or about a card.
        _ => {
            question.file = None;
            wanted
        }
    })
}

async fn read(
    bot: &Bot,
    mention: &Mention,
    question: &mut Question,
    text: String,
    attached: Attached,
) -> Result<GoalOrReply> {
    let dialect = bot
        .dialect_of(&mention.database, question.file.as_ref())
        .context("the channel's database is not open")?;
    let request = offload_if_large(text.len(), move || {
        MentionRequest::read(&text, &attached, dialect)
    })
    .await;
    let actor = &mention.actor;
    Ok(match request {
        MentionRequest::Help => Err(Notice::Help),
        MentionRequest::TooLong { limit } => Err(Notice::TooLong { limit }),
        MentionRequest::Question => Ok(DraftGoal::Question),
        MentionRequest::Sql(sql) => Ok(DraftGoal::Sql(sql)),
        MentionRequest::Plan(text) => Ok(DraftGoal::Plan(text)),
        MentionRequest::ListSaved => Ok(DraftGoal::ListSaved),
        MentionRequest::ListKnowledge => Ok(DraftGoal::ListKnowledge),
        MentionRequest::ListPending => Ok(DraftGoal::ListPending),
        MentionRequest::Greeting => Err(Notice::Reply(
            "Hello! Ask me a question about your data, or say \"What can I ask?\".".to_owned(),
        )),
        MentionRequest::Thanks => Err(Notice::Reply("You are welcome.".to_owned())),
        MentionRequest::ListAllowed => Ok(DraftGoal::ListAllowed),
        MentionRequest::ListSchedules => Ok(DraftGoal::ListSchedules),
        MentionRequest::Revoke(id) => Ok(DraftGoal::Revoke {
            id,
            by: actor.clone(),
        }),
        MentionRequest::Renew { id, days } => Ok(DraftGoal::Renew { id, days }),
        MentionRequest::Malformed(reason) => Err(Notice::Declined(reason)),
        MentionRequest::Schedule(schedule_request, query) => {
            let schedule_request = question.schedule_request.insert(schedule_request);
            match query {
                ScheduledQuery::Sql(sql) => Ok(DraftGoal::Sql(sql)),
                ScheduledQuery::Drafted => Ok(DraftGoal::Question),
                ScheduledQuery::Last => last_query(bot, &mention.thread, schedule_request).await?,
            }
        }
        MentionRequest::Learn => Ok(DraftGoal::Learn),
        MentionRequest::Remember(fact) => Ok(DraftGoal::Remember(fact)),
        MentionRequest::Forget(id) if bot.rules(&mention.database).is_approver(actor) => {
            Ok(DraftGoal::Forget(id))
        }
        MentionRequest::Forget(id) if mention.address.is_direct => Ok(DraftGoal::ForgetOwn(id)),
        MentionRequest::Forget(_) if actor.has_unknown_groups => {
            Err(Notice::Declined(ActRefusal::GroupsUnknown.to_string()))
        }
        MentionRequest::Forget(_) => Err(Notice::MayNotForget),
        MentionRequest::Share(_) if mention.address.is_direct => Err(Notice::Declined(
            "Nothing is shared from a direct message. Teach it to me in a channel.".to_owned(),
        )),
        MentionRequest::Share(id) => Ok(DraftGoal::Share(id)),
        MentionRequest::Edit { target, sql } => {
            let mut waiting = bot.store.open_turns(&mention.thread).await?;
            waiting.retain(|turn| matches!(turn.state(), State::Awaiting { .. }));
            waiting.retain(|turn| target.as_ref().is_none_or(|id| turn.id == *id));
            match (waiting.first().and_then(Turn::ticket), waiting.len()) {
                (Some(ticket), 1) => Ok(DraftGoal::Edit {
                    ticket,
                    sql,
                    by: actor.clone(),
                }),
                (Some(_), _) => Err(Notice::SeveralCardsToEdit),
                (None, _) => Err(Notice::NoCardToEdit),
            }
        }
    })
}

/// The thread's newest query that was answered or still waits. The wish takes its question.
async fn last_query(
    bot: &Bot,
    thread: &ThreadId,
    schedule_request: &mut ScheduleRequest,
) -> Result<GoalOrReply> {
    for turn in bot.store.latest_turns(thread, 10).await? {
        if let Some((subject, sql)) = turn.query_to_repeat() {
            schedule_request.subject = subject;
            schedule_request.written_ms = Some(turn.asked_ms);
            return Ok(Ok(DraftGoal::Sql(sql)));
        }
    }
    let reason =
        "This thread has no query to repeat. Ask the question first, or put it after the schedule.";
    Ok(Err(Notice::Declined(reason.to_owned())))
}
