//! Standing approvals and schedules: their parts of a card, their notices, and their lists.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::schedule::{self, when};
use super::{Block, Span, count, field, line, time};
use crate::ids::{ApprovalId, ClientName};
use crate::job::approval::{
    AllowedQuery, ApprovalMatch, ApprovalRequest, MismatchReason, Renewal, Revocation,
    StandingApproval,
};
use crate::job::button::Action;
use crate::job::notice::{EntryList, ListEntry, Notice};
use crate::job::schedule::Schedule;
use crate::job::schedule::job::ScheduleJob;

pub struct ApprovalEntry {
    pub approval: StandingApproval,
    pub uses: u64,
    pub used_ms: Option<i64>,
    /// Present if it matches nothing at present.
    pub mismatch: Option<MismatchReason>,
    pub job: Option<ScheduleJob>,
    pub zone: TimeZone,
    /// Whether results wait for an approver, so that the list may not say if a condition holds.
    pub is_held: bool,
}

/// What a card says of the standing approval that it asks for.
pub(super) fn request_blocks(request: &ApprovalRequest, asker: &str) -> Vec<Block> {
    let noun = request
        .schedule
        .as_ref()
        .map_or("standing approval", Schedule::noun);
    let label = match request.renewal.as_deref() {
        Some(Renewal {
            id, before: None, ..
        }) => format!("{asker} asks to renew {noun} {id}"),
        Some(Renewal { id, .. }) => format!("{asker} asks to change {noun} {id}"),
        None => format!("{asker} asks for this {noun}"),
    };
    let mut blocks = vec![field(&label, request.question.clone())];
    let term = count(request.days.into(), "day");
    if let Some(schedule) = &request.schedule {
        blocks.extend(schedule::terms_blocks(request, schedule, &term));
        return blocks;
    }
    let renewed = request.renewal.as_ref();
    let whom = whom(renewed.and_then(|renewal| renewal.client.as_ref()));
    blocks.push(Block::Text(format!(
        "Approving lets this SQL run {whom} with no click, for {term}."
    )));
    let free = request.queries.iter().flat_map(AllowedQuery::free_places);
    blocks.extend(free.map(|place| field("May vary", place.to_owned())));
    blocks
}

/// The last line of a card that needed no click.
pub(super) fn allowed_beforehand(matched: &ApprovalMatch) -> Vec<Span> {
    let what = if matched.is_schedule {
        "Scheduled"
    } else {
        "Allowed"
    };
    vec![
        Span::Bold(what.to_owned()),
        Span::Text(format!(" by {} at ", line(&matched.by.name, 60))),
        Span::Time {
            at_ms: matched.given_ms,
        },
        Span::Text(format!(
            " · {} · until {}",
            matched.id,
            day(matched.ends_ms)
        )),
    ]
}

pub(super) fn given(approval: &StandingApproval) -> String {
    let StandingApproval { id, .. } = approval;
    let by = line(&approval.by.name, 60);
    let until = day(approval.ends_ms);
    let text = match &approval.schedule {
        Some(schedule) => format!(
            "{by} started this {}, until {until}. {}.",
            schedule.noun(),
            when(schedule)
        ),
        None => format!(
            "{by} allowed this SQL to run {} with no click, until {until}. {}",
            whom(approval.client.as_ref()),
            may_vary(approval)
        ),
    };
    let to_change = match approval.schedule {
        Some(_) => format!(" \"edit {id}\" changes it."),
        None => String::new(),
    };
    format!("{text}\n\"revoke {id}\" ends that.{to_change}")
}

pub(super) fn revoked(Revocation { id, twins }: &Revocation) -> String {
    let mut text = format!("{id} is revoked. Nothing more will run under it.");
    if !twins.is_empty() {
        let twins = Vec::from_iter(twins.iter().map(ApprovalId::as_str)).join(", ");
        text += &format!(" The same SQL is still allowed by {}.", line(&twins, 300));
    }
    text
}

pub fn no_such_approval(id: &ApprovalId) -> Notice {
    Notice::Declined(format!(
        "I have no standing approval or schedule {id} here. Say \"allowed\" or \"schedules\" to \
         list them."
    ))
}

/// The reminder before its end.
pub(super) fn ends_soon(approval: &StandingApproval) -> String {
    format!(
        "The {} ends at {}. To keep it, say \"renew {}\".",
        title(approval),
        time(approval.ends_ms),
        approval.id
    )
}

/// As in `schedule "Revenue last week"`.
pub(super) fn title(approval: &StandingApproval) -> String {
    format!("{} \"{}\"", approval.noun(), line(&approval.question, 150))
}

/// What `allowed` and `schedules` say. `all` counts those that are not listed too.
pub fn approval_list(entries: &[ApprovalEntry], all: u64, noun: &str) -> EntryList {
    let entry = |own: &ApprovalEntry| ListEntry {
        text: own.to_string(),
        removal: Some((Action::Revoke, own.approval.id.to_string())),
    };
    let mut list = EntryList {
        entries: entries.iter().map(entry).collect(),
        ..EntryList::default()
    };
    if entries.is_empty() {
        list.heading = format!("There is no {noun} here.");
    }
    let unlisted = all.saturating_sub(entries.len() as u64);
    if unlisted > 0 {
        let unlisted = count(unlisted, noun);
        list.footer =
            format!("This leaves out {unlisted} not used lately. The audit has them all.");
    }
    list
}

impl fmt::Display for ApprovalEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let approval = &self.approval;
        writeln!(f, "{} · {}", approval.id, line(&approval.question, 150))?;
        match &approval.queries[..] {
            [only] => writeln!(f, "{}", line(&only.sql, 200))?,
            several => writeln!(f, "It has {} queries.", several.len())?,
        }
        match &approval.schedule {
            Some(schedule) => write!(
                f,
                "{}, for {}.",
                when(schedule),
                line(&approval.owner.name, 60)
            )?,
            None => f.write_str(&may_vary(approval))?,
        }
        if let Some(client) = &approval.client {
            write!(f, " It is for the agent {client} alone.")?;
        }
        write!(
            f,
            "\nAllowed by {} on {}, until {}. Used {}",
            line(&approval.by.name, 60),
            day(approval.given_ms),
            day(approval.ends_ms),
            count(self.uses, "time")
        )?;
        match self.used_ms {
            Some(used_ms) => write!(f, ", last on {}.", day(used_ms))?,
            None => f.write_str(".")?,
        }
        if let Some(mismatch) = self.mismatch {
            write!(f, "\nIt is not in force, because {mismatch}.")?;
        }
        let (Some(job), Some(schedule)) = (&self.job, &approval.schedule) else {
            return Ok(());
        };
        if let Some(condition) = &schedule.condition {
            let state = match (job.failures, job.is_holding) {
                (1.., _) => "Its last check failed.",
                (0, _) if self.is_held => "Its results go to an approver first.",
                (0, true) => "It holds.",
                (0, false) if self.uses == 0 => "It has not been checked yet.",
                (0, false) => "It does not hold.",
            };
            write!(f, "\nCondition: {condition}. {state}")?;
        }
        let next = job
            .next_run_ms(approval, &self.zone)
            .and_then(|at_ms| Timestamp::from_millisecond(at_ms).ok());
        match (&job.pause, next) {
            (Some(reason), _) => write!(
                f,
                "\nIt is paused, because {}.",
                line(reason.trim_end_matches('.'), 300)
            ),
            (None, Some(next)) => write!(
                f,
                "\nNext: {}",
                self.zone.to_datetime(next).strftime("%a %Y-%m-%d %H:%M")
            ),
            (None, None) => Ok(()),
        }
    }
}

impl fmt::Display for MismatchReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Differs => "the SQL to be run is not the text that was allowed",
            Self::SwitchedOff => "standing approvals are switched off",
            Self::Revoked => "it has been revoked",
            Self::Ended => "its time has run out",
            Self::UsedUp => "it has too few queries left",
            Self::DatabaseMoved => "the database is no longer the one that it was given for",
            Self::Redefined => "a table or a view that it reads has changed",
            Self::GiverIsNoApprover => "whoever gave it is no longer an approver",
            Self::GiverIsUnknown => "I could not confirm that whoever gave it is still an approver",
            Self::SelfGiven => "no second person gave it",
            Self::GiversOwnQuestion => "it does not cover the questions of whoever gave it",
        })
    }
}

/// For whom a standing approval holds.
fn whom(client: Option<&ClientName>) -> String {
    client.map_or("here".to_owned(), |name| format!("for the agent {name}"))
}

fn may_vary(approval: &StandingApproval) -> String {
    match Vec::from_iter(approval.query().free_places()).join("; ") {
        places if places.is_empty() => "No value may vary.".to_owned(),
        places => format!("May vary: {}.", line(&places, 600)),
    }
}

fn day(at_ms: i64) -> String {
    time(at_ms).chars().take("2026-01-01".len()).collect()
}
