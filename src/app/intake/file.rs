//! Works out which data file a mention is about, if any: one that it brings, or its thread's.

use std::time::Duration;

use anyhow::Result;
use regex::regex;
use sha2::{Digest, Sha256};

use super::attachment::Attachment;
use super::{MAX_QUESTION_CHARS, Mention};
use crate::agent::own_sql;
use crate::app::bot::{Bot, FileReading};
use crate::datafile::FileOptions;
use crate::ids::{FileId, TurnId};
use crate::job::Job;
use crate::job::notice::Notice;
use crate::job::turn::{AttachedFile, Requester};
use crate::render::{self, line};
use crate::sql::dialect::Dialect;
use crate::store::{FileUsage, ThreadFile};
use crate::system::runtime::offload_if_large;

/// How many files of the largest size the store may hold at once, and how many of one person's.
const FULL_FILES: u64 = 100;
const FULL_FILES_EACH: u64 = 25;
/// It ends well before the store would take the arrival for abandoned.
const MEMORY_WAIT: Duration = Duration::from_mins(5);
/// How far back in a thread a question is looked for.
const RECENT_JOBS: u8 = 10;

/// What a mention is about.
pub enum MentionSubject {
    Database,
    File(FileMention),
    /// The thread's file, which is gone.
    Erased(AttachedFile),
    /// It has been dealt with, and gets this reply.
    Replied(Notice),
}

/// A mention that is about a file.
pub struct FileMention {
    pub file: AttachedFile,
    /// Its words, less any settings.
    pub text: String,
    /// Present if the file is new or has new settings.
    pub reading: Option<FileReading>,
}

/// Keeps and reads the data file that a mention brings, or applies its settings to the thread's.
pub async fn subject(
    bot: &Bot,
    mention: &Mention,
    turn: &TurnId,
    brought: Option<&Attachment>,
    text: &str,
) -> Result<MentionSubject> {
    let may_have_file = mention.is_a_reply() && mention.requester != Requester::TerminalUser;
    let stored = match may_have_file && brought.is_none() {
        true => bot.store.file_once_arrived(&mention.thread).await?,
        false => None,
    };
    // A mention that comes again starts no second turn, and must not change the file again either.
    if (brought.is_some() || stored.is_some()) && bot.store.job(turn).await?.is_some() {
        return Ok(MentionSubject::Database);
    }
    if let Some(attachment) = brought {
        return Box::pin(take_new_file(bot, mention, turn, attachment, text)).await;
    }
    if regex!(r"(?i)^(?:forget|erase) (?:the|this|that|my) file[.!]?$").is_match(text) {
        return forget(bot, mention, stored)
            .await
            .map(MentionSubject::Replied);
    }
    let mut file = match stored {
        None => return Ok(MentionSubject::Database),
        Some(ThreadFile::Erased(file)) => return Ok(MentionSubject::Erased(file)),
        Some(ThreadFile::Kept(file)) => file,
    };
    let (settings, rest) = match split_settings(&file.settings, text) {
        Ok(split) => split,
        Err(error) => {
            return Ok(MentionSubject::Replied(Notice::FileUnreadable(
                error.to_string(),
            )));
        }
    };
    let mut question = FileMention {
        file: file.clone(),
        text: rest.to_owned(),
        reading: None,
    };
    if rest == text {
        return Ok(MentionSubject::File(question));
    }
    file.settings = settings;
    bot.store.update_file(&file).await?;
    if rest.is_empty() {
        question.text = question_to_repeat(bot, mention, &file.id).await?;
    }
    question.reading = Some(bot.report_on_file(&file, &mention.database).await?);
    Ok(MentionSubject::File(FileMention { file, ..question }))
}

/// The question about the thread's file that must be answered before any query, if there is one.
pub async fn open_question(
    bot: &Bot,
    mention: &Mention,
    file: &AttachedFile,
) -> Result<Option<Notice>> {
    let jobs = bot.store.latest_jobs(&mention.thread, RECENT_JOBS).await?;
    if !jobs.iter().any(Job::offers_readings) {
        return Ok(None);
    }
    Ok(match bot.report_on_file(file, &mention.database).await? {
        FileReading::NotRead(question @ Notice::FileAmbiguous(_)) => Some(question),
        FileReading::NotRead(_) | FileReading::Read(..) => None,
    })
}

async fn take_new_file(
    bot: &Bot,
    mention: &Mention,
    turn: &TurnId,
    attachment: &Attachment,
    text: &str,
) -> Result<MentionSubject> {
    let kept = match split_settings("", text) {
        Ok((settings, text)) => {
            bot.store.begin_arrival(&mention.thread, turn).await?;
            let kept = keep(bot, mention, attachment, settings).await;
            bot.store.end_arrival(turn).await?;
            kept?.map(|file| (file, text))
        }
        Err(error) => Err(error.to_string()),
    };
    Ok(match kept {
        Ok((file, text)) => MentionSubject::File(FileMention {
            reading: Some(bot.report_on_file(&file, &mention.database).await?),
            file,
            text: text.to_owned(),
        }),
        Err(reason) => MentionSubject::Replied(Notice::NotRead(vec![attachment.unread(reason)])),
    })
}

/// Fetches a file and stores it, or gives the reason why not.
async fn keep(
    bot: &Bot,
    mention: &Mention,
    attachment: &Attachment,
    settings: String,
) -> Result<Result<AttachedFile, String>> {
    let giver = &mention.actor.person.id;
    let max_bytes = bot.files.max_bytes;
    if max_bytes == 0 {
        return Ok(Err("an admin has turned attached data files off".to_owned()));
    }
    let expected_bytes = attachment.size.unwrap_or(max_bytes).min(max_bytes);
    let reserving = tokio::time::timeout(MEMORY_WAIT, bot.memory.reserve(expected_bytes));
    let Ok(_reservation) = reserving.await else {
        let reason = "other large results and files fill my memory; please send it again later";
        return Ok(Err(reason.to_owned()));
    };
    let usage = bot.store.file_usage(giver, &mention.thread).await?;
    if let Some(reason) = lack_of_room(usage, max_bytes) {
        return Ok(Err(reason.to_owned()));
    }
    let contents = match attachment.contents(max_bytes).await {
        Ok(Some(contents)) if contents.is_empty() => return Ok(Err("it is empty".to_owned())),
        Ok(Some(contents)) => contents,
        Ok(None) => {
            let limit = render::bytes(max_bytes as u64);
            return Ok(Err(format!("it is larger than the limit of {limit}")));
        }
        Err(reason) => return Ok(Err(reason)),
    };
    let (sha256, contents) = offload_if_large(contents.len(), move || {
        (hex::encode(Sha256::digest(&contents)), contents)
    })
    .await;
    let name = short_name(&attachment.name);
    let file = AttachedFile {
        id: FileId::of(&mention.thread, &name, &sha256),
        name,
        sha256,
        settings,
    };
    let objection = move |usage| lack_of_room(usage, max_bytes);
    let keeping = bot
        .store
        .keep_file(&mention.thread, giver, &file, contents, objection);
    Ok(match keeping.await {
        Ok(None) => Ok(file),
        Ok(Some(reason)) => Err(reason.to_owned()),
        // A store that takes the reply but not the file would not take it on a later try either.
        Err(error) => {
            tracing::warn!(
                error = format!("{error:#}"),
                "cannot store an attached file"
            );
            Err("my store would not take it, as happens when its disk is full".to_owned())
        }
    })
}

fn lack_of_room(usage: FileUsage, max_bytes: usize) -> Option<&'static str> {
    let bytes_of = |files: u64| files.saturating_mul(max_bytes as u64);
    if usage.of_giver >= bytes_of(FULL_FILES_EACH) {
        return Some(
            "too many of your files are in use; say \"forget the file\" in the threads of some",
        );
    }
    let is_full = usage.of_everyone >= bytes_of(FULL_FILES);
    is_full.then_some("too many attached files are in use; please try again later")
}

/// The name on one line. Its ending says how the file is read, so only its stem is shortened.
fn short_name(name: &str) -> String {
    let (stem, ending) = name.rsplit_once('.').unwrap_or_default();
    format!("{}.{ending}", line(stem, 80))
}

/// Adds the settings at the text's start to the `earlier` ones, and returns them with the rest of
/// the text. Those at its end count too, unless it is SQL, which may end in `header=1`.
fn split_settings<'a>(earlier: &str, text: &'a str) -> Result<(String, &'a str)> {
    let mut options = FileOptions::default();
    options.take_leading(earlier)?;
    let mut rest = options.take_leading(text)?;
    let is_a_question = rest.chars().count() <= MAX_QUESTION_CHARS
        && !regex!(r"(?i)^edit\b|```").is_match(rest)
        && own_sql(rest, Dialect::Duckdb).is_none();
    if is_a_question {
        rest = options.take_trailing(rest)?;
    }
    Ok((options.to_string(), rest))
}

/// What this person last asked about the file, or nothing. Another's question is not taken over,
/// since its author could then approve it under `second_person`.
async fn question_to_repeat(bot: &Bot, mention: &Mention, id: &FileId) -> Result<String> {
    let jobs = bot.store.latest_jobs(&mention.thread, RECENT_JOBS).await?;
    let last = jobs.iter().map(Job::turn).find(|turn| {
        turn.asker.id == mention.actor.person.id
            && turn.file.as_ref().is_some_and(|file| file.id == *id)
    });
    let question = last.map(|turn| turn.text.clone());
    let whole = question.filter(|question| question.chars().count() < MAX_QUESTION_CHARS);
    Ok(whole.unwrap_or_default())
}

async fn forget(bot: &Bot, mention: &Mention, stored: Option<ThreadFile>) -> Result<Notice> {
    let Some(ThreadFile::Kept(file) | ThreadFile::Erased(file)) = stored else {
        return Ok(Notice::Reply(
            "This thread has no attached file.".to_owned(),
        ));
    };
    bot.store.forget_files(&mention.thread).await?;
    bot.erase_old_files().await?;
    Ok(Notice::Reply(format!(
        "I have erased {}. Questions in this thread now go to the database {}.",
        render::unbroken(&file.name),
        mention.database
    )))
}
