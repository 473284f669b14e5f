//! Works out which data file a mention is about, if any: one that it brings, or its thread's.

use std::sync::Arc;

use anyhow::Result;
use regex::regex;
use sha2::{Digest, Sha256};

use super::attachment::Attachment;
use super::{MAX_QUESTION_CHARS, Mention};
use crate::agent::own_sql;
use crate::app::bot::Bot;
use crate::datafile::FileOptions;
use crate::ids::{FileId, TurnId};
use crate::job::Job;
use crate::job::notice::{FileReport, Notice};
use crate::job::turn::{AttachedFile, Requester};
use crate::render::{self, line};
use crate::sql::dialect::Dialect;
use crate::store::ThreadFile;
use crate::system::runtime::offload_if_large;

/// How many files of the largest size the store may hold at once.
const FULL_FILES: u64 = 100;

/// What a mention is about.
pub enum MentionSubject {
    Database,
    File(FileQuestion),
    /// The thread's file, which is gone.
    Erased(AttachedFile),
    /// It has been dealt with, and gets this reply.
    Replied(Notice),
}

/// A mention that is about a file.
pub struct FileQuestion {
    pub file: AttachedFile,
    /// Its words, less any settings.
    pub text: String,
    /// Present if the file is new or has new settings: what has been made of it, or why nothing.
    pub reading: Option<Result<FileReport, String>>,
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
    let stored = match may_have_file {
        true => bot.store.file_of(&mention.thread).await?,
        false => None,
    };
    // A mention that comes again starts no second turn, and must not change the file again either.
    if (brought.is_some() || stored.is_some()) && bot.store.job(turn).await?.is_some() {
        return Ok(MentionSubject::Database);
    }
    if let Some(attachment) = brought {
        return take_new_file(bot, mention, attachment, text).await;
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
    let mut question = FileQuestion {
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
    question.reading = Some(read(bot, mention, &file).await?);
    Ok(MentionSubject::File(FileQuestion { file, ..question }))
}

async fn take_new_file(
    bot: &Bot,
    mention: &Mention,
    attachment: &Attachment,
    text: &str,
) -> Result<MentionSubject> {
    let not_read = |reason| {
        Ok(MentionSubject::Replied(Notice::NotRead(vec![
            attachment.unread(reason),
        ])))
    };
    let (settings, text) = match split_settings("", text) {
        Ok(split) => split,
        Err(error) => return not_read(error.to_string()),
    };
    let max_bytes = bot.files.max_bytes as u64;
    if max_bytes == 0 {
        return not_read("an admin has turned attached data files off".to_owned());
    }
    if bot.store.size_of_files().await? >= max_bytes.saturating_mul(FULL_FILES) {
        return not_read("too many attached files are in use; please try again later".to_owned());
    }
    let contents = match attachment.contents(bot.files.max_bytes).await {
        Ok(Some(contents)) if contents.is_empty() => return not_read("it is empty".to_owned()),
        Ok(Some(contents)) => Arc::new(contents),
        Ok(None) => {
            return not_read(format!(
                "it is larger than the limit of {}",
                render::bytes(max_bytes)
            ));
        }
        Err(reason) => return not_read(reason),
    };
    let own = contents.clone();
    let sha256 = offload_if_large(own.len(), move || hex::encode(Sha256::digest(&*own))).await;
    let name = short_name(&attachment.name);
    let file = AttachedFile {
        id: FileId::of(&mention.thread, &name, &sha256),
        name,
        sha256,
        settings,
    };
    bot.store
        .keep_file(&mention.thread, &file, contents)
        .await?;
    Ok(MentionSubject::File(FileQuestion {
        reading: Some(read(bot, mention, &file).await?),
        file,
        text: text.to_owned(),
    }))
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
    let jobs = bot.store.latest_jobs(&mention.thread, 10).await?;
    let last = jobs.iter().map(Job::turn).find(|turn| {
        turn.asker.id == mention.actor.person.id
            && turn.file.as_ref().is_some_and(|file| file.id == *id)
    });
    let question = last.map(|turn| turn.text.clone());
    let whole = question.filter(|question| question.chars().count() < MAX_QUESTION_CHARS);
    Ok(whole.unwrap_or_default())
}

async fn read(
    bot: &Bot,
    mention: &Mention,
    file: &AttachedFile,
) -> Result<Result<FileReport, String>> {
    let source = match bot.open_file(file, &mention.database).await? {
        Ok(source) => source,
        Err(error) => return Ok(Err(error.to_string())),
    };
    Ok(Ok(FileReport {
        name: file.name.clone(),
        understood: render::understood(&source.database.schema().await?.visible),
        database: mention.database.clone(),
        kept_for: bot.files.kept_for,
        unread: Vec::new(),
    }))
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
