//! What a thread is told about its attached file.

use jiff::SignedDuration;

use super::unbroken;
use crate::job::notice::{FileReport, Unread};

/// The command that erases a thread's file.
const FORGET: &str = "\"forget the file\"";

/// Says that SQL on a file can reach nothing else.
pub fn file_stands_alone(name: &str, database: &str) -> String {
    let name = unbroken(name);
    format!("This thread reads only {name}, which cannot be joined to the database {database}.")
}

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
            "{} I erase the file once the thread has been quiet for {kept_for:#}, or when someone \
             says {FORGET}.",
            file_stands_alone(name, database)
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

pub(super) fn erased(name: &str, database: &str) -> String {
    let name = unbroken(name);
    format!(
        "I erased {name} when this thread went quiet. To go on with it, attach it again. Without \
         it, your next question here goes to the database {database}."
    )
}
