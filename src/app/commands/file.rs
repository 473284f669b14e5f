//! Reads a thread's file again, once someone has chosen how.

use anyhow::Result;

use crate::app::bot::FileReading;
use crate::app::intake::{MAX_QUESTION_CHARS, query_in};
use crate::app::viewer::Viewer;
use crate::datafile::FileOptions;
use crate::job::Work;
use crate::job::command::{AfterReading, CommandResult};
use crate::job::notice::{Notice, Unread};
use crate::job::turn::AttachedFile;
use crate::sql::dialect::Dialect;
use crate::store::ThreadFile;

/// `asked_about` is the file as it was read when the question arose.
pub async fn read_again(
    viewer: Viewer<'_>,
    asked_about: &AttachedFile,
    settings: &str,
) -> Result<CommandResult> {
    let Viewer { bot, turn, .. } = viewer;
    let decline = |reason: &str| Ok(CommandResult::Reply(Notice::Declined(reason.to_owned())));
    let mut file = match bot.store.file_once_arrived(&turn.thread).await? {
        Some(ThreadFile::Kept(file)) if file == *asked_about => file,
        Some(ThreadFile::Kept(file)) if file.id == asked_about.id => {
            return decline(
                "That changes nothing, as the file has since been given other settings.",
            );
        }
        _ => {
            return decline(
                "That file has since been erased or replaced. To use it, attach it again.",
            );
        }
    };
    let mut options = FileOptions::default();
    options.take_leading(&file.settings)?;
    options.take_leading(settings)?;
    file.settings = options.to_string();
    bot.store.update_file(&file).await?;

    // A turn keeps only the start of a longer text.
    let is_whole = turn.text.chars().count() < MAX_QUESTION_CHARS;
    let goal = query_in(&turn.text, Dialect::Duckdb).filter(|_| is_whole);
    let (work, remark, question) = match (bot.report_on_file(&file, &turn.database).await?, goal) {
        (FileReading::NotRead(reply), _) => (Work::Reply(reply), None, None),
        (FileReading::Read(mut report, question), None) => {
            report.unread.extend((!is_whole).then(|| Unread {
                name: "the rest of your message".to_owned(),
                reason: "it was too long to keep, so please send its text again".to_owned(),
            }));
            (Work::Reply(Notice::FileRead(report)), None, question)
        }
        (FileReading::Read(report, question), Some(goal)) => (
            Work::Question(goal),
            Some(Notice::FileRead(report)),
            question,
        ),
    };
    Ok(CommandResult::FileRead(Box::new(AfterReading {
        file,
        work,
        remark,
        question,
    })))
}
