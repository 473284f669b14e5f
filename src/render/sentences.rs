//! The bot's own sentences.

use std::fmt;

use super::{count, line, time};
use crate::guard::Verb;
use crate::turn::Refusal;
use crate::turn::post::{Decision, Notice, Verdict, Written};

const HELP: &str = "Ask me a question about your data, such as \"What can I ask?\". I draft the SQL, and run it only once someone approves.\n\
You can also send your own SQL for review, \"edit\" and new SQL to replace a waiting card's, \"saved\" to list the saved queries, \
or \"forget\" and an id to remove one.";

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = |error: &str| line(error.trim_end_matches('.'), 600);
        match self {
            Self::Working => f.write_str("Looking into it…"),
            Self::Help => f.write_str(HELP),
            Self::TooLong { limit } => write!(f, "That is too long: the limit is {}. Please shorten it.", count(*limit as u64, "character")),
            Self::TooMany { per_hour } => {
                write!(f, "You have reached the limit of {} an hour. Please try again later.", count(u64::from(*per_hour), "question"))
            }
            Self::LookingUp(what) => write!(f, "Looking up {what}…"),
            Self::Reply(text) | Self::Declined(text) => f.write_str(text),
            Self::Repairing { error } => write!(f, "The query failed: {}. I am drafting another, which will need its own approval.", cause(error)),
            Self::QueryFailed { error } => write!(f, "The statement failed, and changed nothing: {}.", cause(error)),
            Self::GaveUp(attempts) => {
                let last = attempts.last().map(|attempt| cause(&attempt.error)).unwrap_or_default();
                write!(f, "I stopped after {} at the SQL. The last one failed: {last}{}", count(attempts.len() as u64, "attempt"), stop(&last))
            }
            Self::Failed(reason) => write!(f, "I could not finish this: {}{}", cause(reason), stop(reason.trim_end_matches('.'))),
            Self::ApprovalTooOld => f.write_str("The approval expired before the query could start, so nothing was run. Please ask again."),
            Self::Cancelled { by } => write!(f, "{} cancelled the query.", line(by, 60)),
            Self::WriteUnknown => f.write_str(
                "The outcome of this write is unknown: it was interrupted, and may or may not have been committed. It will not be retried. \
                 Before you ask for it again, check with a SELECT on the rows that the card's statement names.",
            ),
            Self::Saved { by } => write!(f, "{} saved this query. The same question will reuse it, and will still need approval.", line(by, 60)),
            Self::Forgot { id } => write!(f, "The saved query {id} is removed."),
            Self::Undelivered { what, reason } => write!(f, "I could not post {what}: {}.", cause(reason)),
        }
    }
}

fn stop(sentence: &str) -> &'static str {
    if sentence.ends_with('?') { "" } else { "." }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotApprover => f.write_str("You are not one of the approvers for this."),
            Self::NotInvolved => f.write_str("Only the person who asked, or an approver, can do that."),
            Self::NeedsSecondPerson => {
                f.write_str("This needs a second person: neither the asker nor the author of the SQL may approve it.")
            }
            Self::WriteInTerminal => {
                f.write_str("A write needs a second person, so it can be approved only in Slack or Discord.")
            }
            Self::WriteCannotBeCancelled => f.write_str("A write cannot be cancelled once it is approved."),
            Self::Stale => f.write_str("That button is out of date. Use the newest card in the thread."),
            Self::Expired => f.write_str("That has expired. Please ask again."),
            Self::Decided { outcome, by: Some(by) } => {
                write!(f, "That was already {outcome} by {}.", line(&by.name, 60))
            }
            Self::Decided { outcome, by: None } => write!(f, "That was already {outcome}."),
            Self::Unverified(reason) => write!(f, "That was not accepted: {reason}."),
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Approved => "Approved",
            Verdict::Rejected => "Rejected",
            Verdict::Edited => "Replaced with an edit",
            Verdict::Revised => "Sent back for a new draft",
            Verdict::Shared => "Shared",
            Verdict::Discarded => "Discarded",
        };
        write!(f, "{verdict} by {} at {}", line(&self.by, 60), time(self.at_ms))
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, table) = (count(self.rows, "row"), &self.write.table);
        match self.write.verb {
            Verb::Insert => write!(f, "Inserted {rows} into {table}."),
            Verb::Update => write!(f, "Updated {rows} in {table}."),
            Verb::Delete => write!(f, "Deleted {rows} from {table}."),
        }
    }
}
