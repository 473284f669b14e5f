//! What a thread is told about its attached file.

use jiff::SignedDuration;

use super::{Block, count, line, unbroken};
use crate::job::file_question::FileQuestion;
use crate::job::notice::{FileReport, Unread};
use crate::sql::inline;

/// The command that erases a thread's file.
const FORGET: &str = "\"forget the file\"";

pub(super) fn report(report: &FileReport) -> String {
    let FileReport {
        name,
        understood,
        database,
        ..
    } = report;
    let kept_for = SignedDuration::try_from(report.kept_for).unwrap_or(SignedDuration::MAX);
    let mut lines = vec![
        format!("I read {} as:", unbroken(name)),
        understood.clone(),
        format!(
            "A table of up to {} can be joined to the database {database}. I erase the file once the \
             thread has been quiet for {kept_for:#}, or when someone says {FORGET}.",
            count(inline::MAX_ROWS, "row")
        ),
    ];
    lines.extend(report.unread.iter().map(not_read));
    lines.join("\n")
}

pub(super) fn not_read(file: &Unread) -> String {
    unbroken(&format!("I did not read {}: {}.", file.name, file.reason))
}

pub(super) fn unreadable(reason: &str) -> String {
    format!(
        "I could not use the file: {}.\nMention me in this thread with any setting that is named \
         here, or with another file, or say {FORGET}.",
        unbroken(reason.trim_end_matches('.'))
    )
}

/// The question with no sample, and so with no value of the file.
pub(super) fn question(question: &FileQuestion) -> String {
    let cause = line(&question.ambiguity.cause, 500);
    match question.is_about_a_left_out_sheet {
        true => format!("I can read that sheet too, but {cause}. Which reading is right?"),
        false => format!("Before I go on: {cause}. Which reading is right?"),
    }
}

pub(super) fn question_blocks(asked: &FileQuestion) -> Vec<Block> {
    let mut blocks = vec![Block::Text(question(asked))];
    for reading in &asked.ambiguity.readings {
        blocks.push(Block::Heading(reading.label.clone()));
        blocks.push(Block::Code {
            language: "",
            text: reading.sample.clone(),
        });
    }
    blocks
}

pub(super) fn erased(name: &str, database: &str) -> String {
    let name = unbroken(name);
    format!(
        "I erased {name} when this thread went quiet. To go on with it, attach it again. Without \
         it, your next question here goes to the database {database}."
    )
}
