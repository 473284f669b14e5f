//! Reads a thread's file again, once someone has chosen how.

use anyhow::Result;

use crate::app::bot::FileReading;
use crate::app::intake::{MAX_QUESTION_CHARS, query_in};
use crate::app::viewer::Viewer;
use crate::datafile::FileOptions;
use crate::ids::FileId;
use crate::job::Work;
use crate::job::command::{AfterReading, CommandResult};
use crate::job::notice::Notice;
use crate::sql::dialect::Dialect;
use crate::store::ThreadFile;

pub async fn read_again(viewer: Viewer<'_>, id: &FileId, settings: &str) -> Result<CommandResult> {
    let Viewer { bot, turn, .. } = viewer;
    let mut file = match bot.store.file_once_arrived(&turn.thread).await? {
        Some(ThreadFile::Kept(file)) if file.id == *id => file,
        _ => {
            let reason = "That file has since been erased or replaced. To use it, attach it again.";
            return Ok(CommandResult::Reply(Notice::Declined(reason.to_owned())));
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
        (FileReading::Read(report, question), None) => {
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
