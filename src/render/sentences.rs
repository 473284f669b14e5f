//! The bot's own sentences.

use std::fmt;

use super::knowledge::{self, column_list, learnt};
use super::{Block, approval, count, field, file, grant, line, list, time, unbroken};
use crate::job::knowledge::MAX_FACTS;
use crate::job::notice::Notice;
use crate::job::post::{DelayLine, Verdict, Written};
use crate::job::refusal::{ActRefusal, EarlierAct};
use crate::sql::guard::{Verb, Warning};

/// A refusal may quote a name from the SQL. Kept to one message, no part of that starts another.
const MAX_REFUSAL_CHARS: usize = 1200;

const HELP: &str = "Ask me a question about your data, such as \"What can I ask?\". I draft the \
    SQL, and run it only once someone approves. To ask about a CSV, Excel or Parquet file, \
    attach it.\n\
You can also send your own SQL for review, or one of these:\n\
• \"pending\" lists the cards that wait, to decide them.\n\
• \"Send this every Monday at 9\" and \"Tell me when…\" ask for a schedule.\n\
• \"learn\" lets me see how values are stored, for one approval.\n\
• \"remember\" and a fact teaches it to me.\n\
• \"schedules\", \"allowed\", \"knowledge\" and \"saved\" list what I keep. With an id from there, \
    \"edit\" changes a schedule, \"share\" offers a private entry to everyone, and \"revoke\" or \
    \"forget\" removes one.\n\
• \"edit\" and new SQL replaces a waiting card's.\n\
• \"revoke\" alone ends the follow-ups that were allowed in its thread.";

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Help => f.write_str(HELP),
            Self::Given(approval) => f.write_str(&approval::given(approval)),
            Self::Revoked(revocation) => f.write_str(&approval::revoked(revocation)),
            Self::GrantsEnded { ids, by } => f.write_str(&grant::ended(ids, by)),
            Self::NotRunAgain { id, mismatch } => write!(
                f,
                "Nothing more was run under {id}, because {mismatch}. Please ask again."
            ),
            Self::EndsSoon(approval) => f.write_str(&approval::ends_soon(approval)),
            Self::RanOut(approval) => write!(
                f,
                "The {} has run out, and will not run again.",
                approval::title(approval)
            ),
            Self::ScheduleFailed {
                id,
                question,
                reason,
                is_paused,
            } => {
                let question = line(question, 150);
                let reason = line(reason.trim_end_matches('.'), 600);
                if *is_paused {
                    write!(
                        f,
                        "\"{question}\" is paused, because {reason}. Nothing is checked or sent \
                         until someone says \"renew {id}\", and that is approved."
                    )
                } else {
                    write!(
                        f,
                        "The run of \"{question}\" ({id}) failed, so it tells nothing: {reason}. \
                         I will try again at its next time."
                    )
                }
            }
            Self::Stopped { id, title, by } => write!(
                f,
                "{} stopped \"{}\" ({id}). Nothing more will run under it.",
                line(by, 60),
                line(title, 150)
            ),
            Self::NeedsNewDates(approval) => write!(
                f,
                "The {} is paused, because an upgrade could not convert its dates. Say \"edit {}\", \
                 and write them as moving dates on the card.",
                approval::title(approval),
                approval.id
            ),
            Self::CheckedAgain(id) => write!(f, "Alert {id} is being checked again."),
            Self::Reminder { deadline_ms, .. } => {
                write!(f, "The card waits until {}.", time(*deadline_ms))
            }
            Self::RepliedToClient => {
                f.write_str("I have replied to the agent alone, and proposed no query.")
            }
            Self::Rejected { by, reason: None } | Self::RejectedForClient { by, reason: None } => {
                write!(f, "{} rejected this.", line(by, 60))
            }
            Self::Rejected { .. } | Self::RejectedForClient { .. } | Self::Disputed { .. } => {
                let blocks = quoting_blocks(self).into_iter().flatten();
                let lines = blocks.map(|block| unbroken(&block.plain()));
                f.write_str(&Vec::from_iter(lines).join("\n"))
            }
            Self::Reason { by, reason } => {
                write!(f, "{}'s reason: {}", line(by, 60), unbroken(reason))
            }
            Self::Expired => f.write_str(
                "Nobody decided this in time, so it has expired. Please ask again if you still \
                 need it.",
            ),
            Self::Pending(list) => {
                write!(f, "I found {}.", count(list.waiting as u64, "waiting card"))
            }
            Self::TooLong { limit } => write!(
                f,
                "That is too long: the limit is {}. Please shorten it.",
                count(*limit as u64, "character")
            ),
            Self::TooMany { per_hour } => {
                write!(
                    f,
                    "You have reached the limit of {} an hour. Please try again later.",
                    count(u64::from(*per_hour), "question")
                )
            }
            Self::NotRead(files) => {
                f.write_str(&Vec::from_iter(files.iter().map(file::not_read)).join("\n"))
            }
            Self::FileRead(report) => f.write_str(&file::report(report)),
            Self::FileUnreadable(reason) => f.write_str(&file::unreadable(reason)),
            Self::FileAmbiguous(question) => f.write_str(&file::question(question)),
            Self::ReadingChosen { by, label } => {
                write!(f, "{} chose how the file is read: {label}.", line(by, 60))
            }
            Self::FileErased { name, database } => f.write_str(&file::erased(name, database)),
            Self::Reworded => {
                f.write_str("The question was edited, so I am starting again from its new wording.")
            }
            Self::RewordedTooLate => f.write_str(
                "The question was edited, but its card had already been decided or had expired. \
                 To ask the new one, mention me again.",
            ),
            Self::LookingUp(what) => write!(f, "Looking up {what}…"),
            Self::Reply(text) | Self::ModelReply(text) => f.write_str(text),
            Self::Declined(reason) => f.write_str(&line(reason, MAX_REFUSAL_CHARS)),
            Self::ModelDeclined => f.write_str("The model declined to answer that."),
            Self::OutOfDepth => f.write_str(
                "That is beyond the small built-in model, and I would rather not guess. Try a \
                 simpler question about the data, or your own SQL. For a stronger model, set \
                 ANTHROPIC_API_KEY or OPENAI_API_KEY, or run `countersign init` to use a server \
                 such as Ollama.",
            ),
            Self::CannotPropose(reason) => {
                write!(f, "I cannot propose that: {}.", unbroken(reason))
            }
            Self::Repairing { error } => write!(
                f,
                "The query failed: {}. I am drafting another.",
                cause(error)
            ),
            Self::QueryFailed { error } => write!(
                f,
                "The statement failed, and changed nothing: {}.",
                cause(error)
            ),
            Self::GaveUp(attempts) => {
                let last = attempts
                    .last()
                    .map(|attempt| cause(&attempt.error))
                    .unwrap_or_default();
                write!(
                    f,
                    "I stopped after {} at the SQL. The last one failed: {last}{}",
                    count(attempts.len() as u64, "attempt"),
                    stop(&last)
                )
            }
            Self::Failed(reason) => write!(
                f,
                "I could not finish this: {}{}",
                cause(reason),
                stop(reason.trim_end_matches('.'))
            ),
            Self::ApprovalTooOld => f.write_str(
                "The approval expired before the query could start, so nothing was run. Please \
                 ask again.",
            ),
            Self::Cancelled { by } => write!(f, "{} cancelled the query.", line(by, 60)),
            Self::DraftCancelled { by } => write!(f, "{} cancelled the draft.", line(by, 60)),
            Self::WriteUnknown => f.write_str(
                "The outcome of this write is unknown: it was interrupted, and may or may not \
                 have been committed. It will not be retried. Before you ask for it again, check \
                 with a SELECT on the rows that the card's statement names.",
            ),
            Self::Saved { by } => write!(
                f,
                "{} saved this query. I will take it as an example for questions like this one, which \
                 will still need approval.",
                line(by, 60)
            ),
            Self::SavedQueries(saved) => list::of_saved(saved).fmt(f),
            Self::Approvals(list) => list.fmt(f),
            Self::Forgot { id } => write!(f, "The saved query {id} is removed."),
            Self::Redrawn(redrawn) => write!(
                f,
                "No query was run: the rows are those of turn {}.",
                redrawn.of
            ),
            Self::NoSuchSavedQuery { id } => write!(
                f,
                "There is no saved query {id}, and no other entry with that id. Say \"saved\" or \
                 \"knowledge\" to list them."
            ),
            Self::MayNotForget => {
                f.write_str("Only an approver can remove a saved query, or what I was taught.")
            }
            Self::Remembered { id } => write!(
                f,
                "I will use that from the next question on. \"forget {id}\" removes it."
            ),
            Self::Learnt { read, unread } => f.write_str(&learnt(*read, unread)),
            Self::Allowed { by, columns, id } => write!(
                f,
                "{} has allowed the values of {} from now on. \"forget {id}\" ends that.",
                line(by, 60),
                column_list(columns)
            ),
            Self::Knowledge(list) => knowledge::list(list).fmt(f),
            Self::ForgotFact(fact) => write!(f, "Removed: {fact}"),
            Self::Edited { turn, revision } => {
                write!(f, "Your edit is revision {revision} of turn {turn}.")
            }
            Self::EditRefused(reason) => {
                write!(
                    f,
                    "The card stands as it was. {}",
                    line(reason, MAX_REFUSAL_CHARS)
                )
            }
            Self::NoCardToEdit => {
                f.write_str("No such card is waiting in this thread, so there is nothing to edit.")
            }
            Self::SeveralCardsToEdit => f.write_str(
                "Several cards are waiting here. Put the card's turn id between \"edit\" and the \
                 SQL.",
            ),
            Self::Undelivered { what, reason } => {
                write!(f, "I could not post {what}: {}.", cause(reason))
            }
        }
    }
}

/// A notice that quotes a person: their words as a field, and then what follows from them.
pub(super) fn quoting_blocks(notice: &Notice) -> Option<Vec<Block>> {
    let (label, words, sequel) = match notice {
        Notice::Rejected { by, reason } => (
            format!("{} rejected this", line(by, 60)),
            reason.as_ref()?,
            Some("Ask again in this thread, and my next draft will take that into account."),
        ),
        Notice::RejectedForClient { by, reason } => (
            format!("{} rejected this", line(by, 60)),
            reason.as_ref()?,
            Some("The agent is told that reason."),
        ),
        Notice::Disputed { by, note } => (
            format!("⚠ This turn's answer is disputed. {} says", line(by, 60)),
            note,
            Some("I am drafting another query."),
        ),
        Notice::Reason { by, reason } => (format!("{}'s reason", line(by, 60)), reason, None),
        _ => return None,
    };
    let mut blocks = vec![field(&label, words.clone())];
    blocks.extend(sequel.map(|text| Block::Text(text.to_owned())));
    Some(blocks)
}

fn cause(error: &str) -> String {
    line(error.trim_end_matches('.'), 600)
}

fn stop(sentence: &str) -> &'static str {
    if sentence.ends_with('?') { "" } else { "." }
}

impl fmt::Display for ActRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeedsReviewChannel => f.write_str("That can be done only in the review channel."),
            Self::NotApprover(_) => f.write_str("You are not one of the approvers for this."),
            Self::NotInvolved => {
                f.write_str("Only the person who asked, or an approver, can do that.")
            }
            Self::GroupsUnknown => f.write_str(
                "I could not check who the approvers are just now. Please try again in a minute.",
            ),
            Self::AudienceUnknown => f.write_str("I could not find out who can read this thread."),
            Self::NeedsSecondPerson => f.write_str(
                "This needs a second person: neither the asker nor the author of the SQL may \
                 approve it.",
            ),
            Self::WriteInTerminal => f.write_str(
                "A write needs a second person, so it can be approved only in Slack or Discord.",
            ),
            Self::WriteCannotBeCancelled => {
                f.write_str("A write cannot be cancelled while it is under way.")
            }
            Self::Stale => {
                f.write_str("That button is out of date. Use the newest card in the thread.")
            }
            Self::Expired => f.write_str("That has expired. Please ask again."),
            Self::RenewalCannotBeChanged => {
                f.write_str("A renewal keeps its SQL. For other SQL, reject it and ask anew.")
            }
            Self::NothingToStop => f.write_str(
                "That schedule has ended, or a renewal or an edit has replaced it. Say \"schedules\" \
                 to list those that run.",
            ),
            Self::NoGrantToStop => f.write_str("That follow-up grant has already ended."),
            Self::NothingToRenew => f.write_str(
                "What this card would renew has been revoked or renewed since, or has run out. \
                 Please reject it.",
            ),
            Self::EditedInPrivate => f.write_str(
                "That schedule posts in the channel, and not everyone there can read this thread. \
                 Please reject this, and edit it in the channel.",
            ),
            Self::TooManyFacts => write!(
                f,
                "This database has the limit of {MAX_FACTS} facts. Say \"knowledge\" to list them, \
                 and \"forget\" with an id to remove one."
            ),
            Self::TooManySchedules(limit) => write!(
                f,
                "This channel has the limit of {}. Say \"schedules\" to list them, and \"revoke\" \
                 with an id to end one.",
                count((*limit).into(), "schedule")
            ),
            Self::Decided {
                earlier,
                by: Some(by),
            } => {
                write!(f, "That was already {earlier} by {}.", line(&by.name, 60))
            }
            Self::Decided { earlier, by: None } => write!(f, "That was already {earlier}."),
            Self::Unverified(reason) => write!(f, "That was not accepted: {reason}."),
            Self::Misplaced => f.write_str("That button does not work here just now."),
            Self::NotRecorded(turn) => write!(
                f,
                "That could not be recorded. Please try again. (Turn {turn})"
            ),
            Self::TooLongForForm(turn) => write!(
                f,
                "This SQL is too long for a form. Mention me in the thread with \"edit {turn}\" \
                 followed by the new SQL."
            ),
            Self::LookupCannotBeEdited => f.write_str(
                "A look-up's SQL cannot be edited. Write a note, or reject it and send your own SQL.",
            ),
            Self::NoModel => f.write_str("No model is set up to draft with; edit the SQL instead."),
            Self::Declined(reason) => f.write_str(reason),
            Self::NoteAndSql => f.write_str("Change the SQL or write a note, but not both."),
            Self::OldList => f.write_str("That list is out of date. Please ask for it again."),
            Self::NoNote => f.write_str("That needs a few words."),
            Self::Guard(refusal) => refusal.fmt(f),
            Self::Outage(cause) => {
                write!(f, "The database cannot be reached ({cause}); try again.")
            }
            Self::Database(error) => write!(f, "The database did not accept it: {error}."),
        }
    }
}

impl fmt::Display for DelayLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slow(_) => f.write_str("This is taking longer than usual."),
            Self::Outage { reason, .. } => write!(f, "This is delayed: {}.", cause(reason)),
            Self::Over { reason: None } => f.write_str("This took longer than usual."),
            Self::Over {
                reason: Some(reason),
            } => write!(f, "This was delayed: {}.", cause(reason)),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Verdict::Approved => "Approved",
            Verdict::Rejected => "Rejected",
            Verdict::Edited => "Replaced with an edit",
            Verdict::Revised => "Sent back for a new draft",
            Verdict::Reworded => "Withdrawn with an edit to the question",
            Verdict::Withdrawn => "Withdrawn",
            Verdict::Shared => "Shared",
            Verdict::Discarded => "Discarded",
        })
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = count(self.rows, "row");
        let table = line(&self.write.table, 100);
        match self.write.verb {
            Verb::Insert => write!(f, "Inserted {rows} into {table}."),
            Verb::Update => write!(f, "Updated {rows} in {table}."),
            Verb::Delete => write!(f, "Deleted {rows} from {table}."),
        }
    }
}

impl fmt::Display for EarlierAct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Approved => "approved",
            Self::SentBack => "sent back",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
            Self::Discarded => "discarded",
            Self::Saved => "saved",
            Self::Shared => "shared",
            Self::Disputed => "marked as wrong",
            Self::Scheduled => "sent to be scheduled",
            Self::ChoseReading => "chosen",
            Self::LookedUp => "looked up",
            Self::Other => "decided",
        })
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnconditionedJoin { left, right } => write!(
                f,
                "{left} and {right} are joined with no condition, so every row of one pairs with \
                 every row of the other."
            ),
            Self::MultipliedSum { call, one, many } => write!(
                f,
                "{} may be multiplied: the join repeats each row of {one} for every matching row \
                 of {many}.",
                line(call, 80)
            ),
            Self::OverlappingGroups { call, one, many } => write!(
                f,
                "The groups of {} may not add up to its total: through {many}, a row of {one} can \
                 count in several of them.",
                line(call, 80)
            ),
            Self::UncheckedJoin { call, table } => write!(
                f,
                "{} could not be checked for double counting: no known key says whether the join \
                 with {table} repeats rows.",
                line(call, 80)
            ),
            Self::SumOfSubtotals { call } => write!(
                f,
                "{} takes in a rollup's totals, as well as the rows that they add up.",
                line(call, 80)
            ),
            Self::DefaultForNull { column } => write!(
                f,
                "Where the outer join finds no row, ClickHouse gives {} a zero or an empty text, and \
                 not NULL.",
                line(column, 80)
            ),
            Self::WithoutFinal { table } => write!(
                f,
                "{table} keeps old versions of its rows, and without FINAL those are read too."
            ),
        }
    }
}
