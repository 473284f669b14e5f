//! A mention becomes a job.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryFutureExt;
use jiff::Timestamp;

use super::attachment::{self, Attached, Attachment};
use super::file::{self, MentionSubject};
use super::request::{MentionRequest, REVOKE_ADVICE, is_a_revocation};
use super::{MAX_QUESTION_CHARS, clean, grant};
use crate::app::bot::{Bot, FileReading};
use crate::app::chat::{ChatError, retry_for};
use crate::ids::{Address, ChannelId, MessageId, PersonId, ThreadId, TurnId};
use crate::job::button::Ticket;
use crate::job::command::Request;
use crate::job::file_question::{AFTER_READING, FileQuestion};
use crate::job::goal::Goal;
use crate::job::notice::Notice;
use crate::job::people::Actor;
use crate::job::question::State;
use crate::job::refusal::ActRefusal;
use crate::job::turn::{ChannelContext, Requester, Turn, Version};
use crate::job::{Job, Work};
use crate::render;
use crate::system::runtime::offload_if_large;

/// For this long after the bot has asked something back, the reply needs no mention.
const REPLY_WAIT_MS: i64 = 3_600_000;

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

/// Starts a job. Returns `None` if this wording of the message needs none, as when it has one
/// already.
///
/// # Errors
/// After a failure the mention may or may not have been recorded, so it is safe to ask again.
pub async fn ask(bot: &Bot, mention: Mention) -> Result<Option<Job>> {
    match read(bot, &mention).await? {
        Some(new) => new.start(bot, &mention.address).await,
        None => Ok(None),
    }
}

/// Like [`ask`], but waits out an outage of the store, as a platform may never send the mention
/// again. Once it has been read, its files are not fetched again.
///
/// # Errors
/// Fails when the store has been failing for ten minutes.
pub async fn ask_with_retries(bot: &Bot, mention: Mention) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(600);
    let unclear = |error: anyhow::Error| ChatError::Unclear(format!("{error:#}"));
    let read_once = || read(bot, &mention).map_err(unclear);
    // The earlier wording's job may start while an edit is being read, and must then give way.
    let readings = if mention.edited_ms.is_some() { 2 } else { 1 };
    for _ in 0..readings {
        let Some(new) = retry_for(PATIENCE, read_once).await? else {
            break;
        };
        let start_once = || new.clone().start(bot, &mention.address).map_err(unclear);
        if retry_for(PATIENCE, start_once).await?.is_some() {
            break;
        }
    }
    Ok(())
}

/// A mention that has been read, and has no job yet.
#[derive(Clone)]
struct NewJob {
    turn: Turn,
    work: Work,
    remarks: Remarks,
}

/// What is said beside the work.
#[derive(Clone, Default)]
struct Remarks {
    first: Option<Notice>,
    /// About a sheet of the mention's file.
    question: Option<FileQuestion>,
}

async fn read(bot: &Bot, mention: &Mention) -> Result<Option<NewJob>> {
    let mut attached = attachment::read(&mention.attachments).await;
    let text = clean(&format!("{}\n{}", mention.text, attached.text));
    let mut turn = mention.turn(bot, &text);
    if let Some(version) = &turn.version {
        let Some(id) = supersede_edited_turn(bot, turn.id, version).await? else {
            return Ok(None);
        };
        turn.id = id;
    }
    let unread = std::mem::take(&mut attached.unread);
    let mut remarks = Remarks {
        first: (!unread.is_empty()).then_some(Notice::NotRead(unread)),
        question: None,
    };
    let has_nothing_else = text.is_empty() && attached.data_file.is_none();
    // The limit is enforced as the job starts. Reading a file comes before that, and costs much.
    // Nobody is kept from ending a grant.
    let may_read_a_file =
        attached.data_file.is_some() || (mention.is_a_reply() && !is_a_revocation(&text));
    let work = if let Some(notice) = remarks
        .first
        .take_if(|_| attached.is_incomplete || has_nothing_else)
    {
        Work::Reply(notice)
    } else if may_read_a_file && is_over_limit(bot, &turn).await? {
        too_many(bot)
    } else {
        read_request(bot, mention, &mut turn, &mut remarks, text, attached).await?
    };
    let work = keep_out_of_agents_thread(bot, mention, work).await?;
    Ok(Some(NewJob {
        turn,
        work,
        remarks,
    }))
}

impl NewJob {
    async fn start(self, bot: &Bot, address: &Address) -> Result<Option<Job>> {
        let Self {
            turn,
            work,
            remarks,
        } = self;
        let thread = turn.thread.clone();
        let tells_of_erasure = matches!(work, Work::Reply(Notice::FileErased { .. }));
        let is_exempt_from_limit = turn.is_in_terminal() || matches!(work, Work::EndGrants(_));
        let start = move |turn| Job::start_with_file(turn, work, remarks.first, remarks.question);
        let started = if is_exempt_from_limit {
            bot.store.start_job(turn, address, start).await?
        } else {
            let refusal = too_many(bot);
            let turn_away = move |turn| Job::start(turn, refusal, None);
            let per_hour = bot.questions_per_hour;
            bot.store
                .start_job_within_limit(turn, address, per_hour, start, turn_away)
                .await?
        };
        if let Some(job) = &started {
            bot.log_if_ended(job);
            bot.wakers.wake(&thread);
        }
        if tells_of_erasure {
            bot.store.forget_erased_files(&thread).await?;
        }
        Ok(started)
    }
}

fn too_many(bot: &Bot) -> Work {
    let per_hour = bot.questions_per_hour;
    Work::Reply(Notice::TooMany { per_hour })
}

/// Like [`ask`], where the front end already knows what the mention asks for.
pub async fn start(bot: &Bot, mention: &Mention, work: Work) -> Result<Option<Job>> {
    let new = NewJob {
        turn: mention.turn(bot, &mention.text),
        work,
        remarks: Remarks::default(),
    };
    new.start(bot, &mention.address).await
}

/// Whether the bot has just asked this person something back in this thread, so that their next
/// words need no mention.
pub async fn awaits_reply(bot: &Bot, thread: &ThreadId, person: &PersonId) -> Result<bool> {
    let last = bot.store.last_job_in(thread, person).await?;
    Ok(last.is_some_and(|last| has_just_asked_back(&last)))
}

/// The thread of the bot's question that a new direct message answers, if it answers one.
pub async fn thread_to_continue(
    bot: &Bot,
    person: &PersonId,
    message: &MessageId,
) -> Result<Option<ThreadId>> {
    let Some(last) = bot.store.last_job_of(person).await? else {
        return Ok(None);
    };
    let Turn {
        thread, context, ..
    } = last.turn();
    // A message that comes twice must find the same thread twice.
    let is_continued = has_just_asked_back(&last) || context.message.as_ref() == Some(message);
    Ok((context.is_direct && is_continued).then(|| thread.clone()))
}

fn has_just_asked_back(job: &Job) -> bool {
    let age_ms = Timestamp::now().as_millisecond() - job.turn().asked_ms;
    age_ms < REPLY_WAIT_MS && job.ending().is_some_and(|ending| ending.awaits_reply)
}

impl Mention {
    /// Whether its thread began with an earlier message.
    pub(super) fn is_a_reply(&self) -> bool {
        self.address.root.as_ref() != Some(&self.message)
    }

    /// `text` is its whole text, with that of any attached file.
    fn turn(&self, bot: &Bot, text: &str) -> Turn {
        let platform = self.thread.platform();
        let review = platform.and_then(|platform| bot.review_address(platform));
        let listed = super::listed_approvers(bot, &self.database);
        let mut asker_groups = self.actor.groups.clone();
        asker_groups.retain(|group| listed.contains(group));
        let context = ChannelContext {
            channel: self.channel.clone(),
            message: Some(self.message.clone()),
            is_direct: self.address.is_direct,
            is_announced: review.is_some(),
            asker_groups,
        };
        let turn = Turn::new(
            TurnId::of_message(&self.thread, &self.message),
            self.thread.clone(),
            &self.database,
            &self.actor.person,
            self.requester.clone(),
            context,
            &render::shorten(&clean(text), MAX_QUESTION_CHARS),
        );
        let version = self.edited_ms.map(|at_ms| Version::new(text, at_ms));
        Turn { version, ..turn }
    }
}

/// Has the latest job of an edited message give way. Returns the id for the new wording's turn, if
/// it is to have one. After a crash between the two, the edit comes again and finds the way clear.
async fn supersede_edited_turn(
    bot: &Bot,
    mut id: TurnId,
    version: &Version,
) -> Result<Option<TurnId>> {
    let mut latest = None;
    while let Some(job) = bot.store.job(&id).await? {
        id = id.successor();
        latest = Some(job);
    }
    let Some(mut latest) = latest else {
        return Ok(Some(id));
    };
    if !latest.turn().is_outdated_by(version) {
        return Ok(None);
    }
    while let Some(job) = bot
        .store
        .job(&latest.turn().id.branch(AFTER_READING))
        .await?
    {
        latest = job;
    }
    let version = version.clone();
    let reword = move |job: &Job, now_ms| job.reword(version, now_ms);
    let reworded = bot.store.change_job(latest.turn(), reword).await?;
    bot.wake_after_act(&reworded);
    Ok(reworded.job.gives_way().then_some(id))
}

fn is_a_query(work: &Work) -> bool {
    matches!(
        work,
        Work::Question(Goal::Question | Goal::Sql(_) | Goal::Plan(_)) | Work::Schedule(..)
    )
}

fn declined(reason: &str) -> Work {
    Work::Reply(Notice::Declined(reason.to_owned()))
}

/// A query that a person asked for there would look like the agent's, and yet post its rows.
async fn keep_out_of_agents_thread(bot: &Bot, mention: &Mention, work: Work) -> Result<Work> {
    if !is_a_query(&work)
        || !mention.is_a_reply()
        || !bot.store.is_a_clients_thread(&mention.thread).await?
    {
        return Ok(work);
    }
    Ok(declined(
        "This thread is an agent's, and no rows are posted in it. To change its query, use Edit \
         on its card. To ask for yourself, mention me in the channel.",
    ))
}

async fn is_over_limit(bot: &Bot, turn: &Turn) -> Result<bool> {
    if turn.is_in_terminal() {
        return Ok(false);
    }
    bot.store
        .is_at_hourly_limit(&turn.asker.id, bot.questions_per_hour)
        .await
}

/// Works out whether the mention is about a file, and then what it asks for.
async fn read_request(
    bot: &Bot,
    mention: &Mention,
    turn: &mut Turn,
    remarks: &mut Remarks,
    text: String,
    attached: Attached,
) -> Result<Work> {
    let brought = attached.data_file.as_ref();
    let about = match file::subject(bot, mention, &turn.id, brought, &text).await? {
        MentionSubject::Replied(notice) => return Ok(Work::Reply(notice)),
        MentionSubject::File(about) => about,
        MentionSubject::Database => return read_words(bot, mention, turn, text, attached).await,
        MentionSubject::Erased(file) => {
            let work = read_words(bot, mention, turn, text, attached).await?;
            if !is_a_query(&work) {
                return Ok(work);
            }
            return Ok(Work::Reply(Notice::FileErased {
                name: file.name,
                database: mention.database.clone(),
            }));
        }
    };
    turn.file = Some(Box::new(about.file.clone()));
    let is_read_anew = about.reading.is_some();
    turn.text = render::shorten(&about.text, MAX_QUESTION_CHARS);
    match about.reading {
        None => {}
        Some(FileReading::NotRead(reply)) => return Ok(Work::Reply(reply)),
        Some(FileReading::Read(mut report, question)) => {
            remarks.question = question;
            if let Some(Notice::NotRead(unread)) = remarks.first.take() {
                report.unread = unread;
            }
            if about.text.is_empty() {
                return Ok(Work::Reply(Notice::FileRead(report)));
            }
            remarks.first = Some(Notice::FileRead(report));
        }
    }
    Ok(
        match read_words(bot, mention, turn, about.text, attached).await? {
            work if is_a_query(&work) && is_read_anew => work,
            work if is_a_query(&work) => file::open_question(bot, mention, &about.file)
                .await?
                .map_or(work, Work::Reply),
            Work::Question(Goal::Learn | Goal::Remember(_)) => declined(
                "I keep nothing about an attached file. To teach me about the database, mention me \
             outside this thread.",
            ),
            // The other commands are about the channel's database, or about a card.
            work => {
                turn.file = None;
                remarks.question = None;
                work
            }
        },
    )
}

async fn read_words(
    bot: &Bot,
    mention: &Mention,
    turn: &Turn,
    text: String,
    attached: Attached,
) -> Result<Work> {
    let dialect = bot.dialect_of(&turn.database, turn.file.as_deref());
    let dialect = dialect.context("the channel's database is not open")?;
    let bytes = text.len();
    let read = move || MentionRequest::read(&text, &attached, dialect);
    let by = mention.actor.clone();
    let is_direct = mention.address.is_direct;
    Ok(match offload_if_large(bytes, read).await {
        MentionRequest::Work(work) => work,
        MentionRequest::Schedule(words) => words.start(bot, turn).await?,
        MentionRequest::EditSchedule(id, words) => {
            words.edit(id, bot, turn, &mention.address).await?
        }
        MentionRequest::Revoke(id) => grant::revoke(bot, turn, Some(&id), &by)
            .await?
            .unwrap_or(Work::Command(Request::Revoke { id, by })),
        MentionRequest::RevokeHere => grant::revoke(bot, turn, None, &by)
            .await?
            .unwrap_or_else(|| declined(REVOKE_ADVICE)),
        MentionRequest::Forget(id) if bot.rules(&turn.database).is_approver(&by) => {
            Work::Command(Request::Forget(id))
        }
        MentionRequest::Forget(id) if is_direct => Work::Command(Request::ForgetOwn(id)),
        MentionRequest::Forget(_) if by.has_unknown_groups => {
            declined(&ActRefusal::GroupsUnknown.to_string())
        }
        MentionRequest::Forget(_) => Work::Reply(Notice::MayNotForget),
        MentionRequest::Share(_) if is_direct => {
            declined("Nothing is shared from a direct message. Teach it to me in a channel.")
        }
        MentionRequest::Share(id) => Work::Command(Request::Share(id)),
        MentionRequest::Edit { target, sql } => {
            let mut cards = cards_with_sql(bot, &mention.thread).await?;
            cards.retain(|ticket| target.as_ref().is_none_or(|id| ticket.turn == *id));
            match (cards.pop(), cards.len()) {
                (Some(ticket), 0) => Work::Command(Request::Edit { ticket, sql, by }),
                (Some(_), _) => Work::Reply(Notice::SeveralCardsToEdit),
                (None, _) => Work::Reply(Notice::NoCardToEdit),
            }
        }
    })
}

/// The tickets of the cards that wait in a thread, and could be edited.
async fn cards_with_sql(bot: &Bot, thread: &ThreadId) -> Result<Vec<Ticket>> {
    let mut tickets = Vec::new();
    for question in bot
        .store
        .open_jobs(thread)
        .await?
        .iter()
        .filter_map(Job::as_question)
    {
        if let State::Awaiting { revision, .. } = question.state()
            && !revision.proposal.queries().is_empty()
        {
            tickets.extend(question.ticket());
        }
    }
    Ok(tickets)
}
