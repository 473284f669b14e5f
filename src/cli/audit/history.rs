//! Turns, as the audit alone tells them, so that pruning takes nothing away.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::report::Runs;
use crate::ids::{ApprovalId, Platform, ThreadId, TurnId};
use crate::job::Job;
use crate::job::audit::{AuditAction, Entry};
use crate::job::ending::Outcome;
use crate::job::people::Person;
use crate::store::{AuditClue, Store};
use crate::system::telemetry::Spending;

/// Where a turn can stand before it ends.
const OPEN_STATES: [&str; 5] = ["drafting", "awaiting", "running", "previewing", "answering"];
const OPEN: &str = "open";
/// The outcome of an alert's check that has had nothing to say.
const CHECKED: &str = "checked";

/// Which turns to list. A turn must meet every condition.
#[derive(Args, Clone, Default, PartialEq)]
pub struct Filter {
    /// Only turns asked at or after this date or time, in UTC unless it has an offset
    #[arg(long, global = true, value_name = "TIME", value_parser = instant)]
    since: Option<Timestamp>,
    /// Only turns asked before this date or time
    #[arg(long, global = true, value_name = "TIME", value_parser = instant)]
    until: Option<Timestamp>,
    /// Only turns in which this person, by id or by name, did something
    #[arg(long, global = true, value_name = "PERSON")]
    person: Option<String>,
    /// Only turns that this MCP client asked for
    #[arg(long, global = true, value_name = "NAME")]
    client: Option<String>,
    /// Only turns that ran SQL on this table
    #[arg(long, global = true, value_name = "TABLE")]
    table: Option<String>,
    /// Only turns in this thread
    #[arg(long, global = true, value_name = "ID")]
    thread: Option<String>,
    /// Only turns that ended this way, or that stand at this point; `open` is any such point
    #[arg(long, global = true, ignore_case = true, value_parser = outcome_names())]
    outcome: Option<String>,
}

/// One turn, summed up from its entries.
pub struct Summary {
    pub turn: TurnId,
    pub thread: ThreadId,
    pub asked_ms: i64,
    pub asker: String,
    pub asker_id: String,
    /// The MCP client that asked on the person's behalf, if one did.
    pub client: Option<String>,
    /// The listed channel, or the platform of a turn whose entries name none.
    pub channel: String,
    pub question: String,
    pub database: String,
    pub approvers: Vec<String>,
    /// The tables of the SQL that was run.
    pub tables: BTreeSet<String>,
    pub outcome: String,
    pub is_disputed: bool,
    /// Whether it is the run of a schedule.
    pub is_scheduled: bool,
    /// For each card that was approved, how long that took.
    pub approval_waits_ms: Vec<i64>,
    pub spendings: Vec<Spending>,
    /// Present only from [`visit_turns_with_runs`].
    pub(super) runs: Option<Runs>,
    /// The alert, if it is a check that may have been silent.
    check_of: Option<ApprovalId>,
    had_a_card: bool,
    proposed_ms: i64,
    has_person: bool,
}

/// The turns that match, oldest first.
pub async fn summaries(store: &Store, filter: &Filter) -> Result<Vec<Summary>> {
    let mut turns = Vec::new();
    visit_turns(store, filter, |turn| turns.push(turn)).await?;
    turns.sort_by_key(|turn| turn.asked_ms);
    Ok(turns)
}

/// Visits the turns that match, in no order, holding few at a time.
pub async fn visit_turns(store: &Store, filter: &Filter, visit: impl FnMut(Summary)) -> Result<()> {
    walk(store, filter.clue(), filter, false, visit).await
}

/// The same with each turn's runs. A turn may have been asked before the filter's time, and run in it.
pub(super) async fn visit_turns_with_runs(
    store: &Store,
    filter: &Filter,
    visit: impl FnMut(Summary),
) -> Result<()> {
    walk(store, filter.clue(), &filter.at_any_time(), true, visit).await
}

/// Reads only the threads that may have the clue.
async fn walk(
    store: &Store,
    clue: Option<AuditClue>,
    filter: &Filter,
    keeps_runs: bool,
    mut visit: impl FnMut(Summary),
) -> Result<()> {
    let mut unfinished = Vec::new();
    let mut close = |open: &mut HashMap<TurnId, Summary>| {
        for (_, turn) in open.drain().filter(|(_, turn)| filter.admits(turn)) {
            if turn.outcome == OPEN {
                unfinished.push(turn);
            } else {
                visit(turn);
            }
        }
    };
    let mut open = HashMap::new();
    let read = |entry: Entry| {
        // Entries come thread by thread, and the runs in a schedule's thread one after another.
        let starts_a_run = entry.detail["due_ms"].is_number() && starts_a_turn(&entry);
        if starts_a_run {
            open.values_mut().for_each(Summary::end_if_silent);
        }
        if entry.seq == 1 || starts_a_run {
            close(&mut open);
        }
        if starts_a_turn(&entry) {
            let mut turn = Summary::starting_with(&entry);
            turn.runs = keeps_runs.then(Runs::default);
            open.insert(entry.turn.clone(), turn);
        }
        if let Some(turn) = open.get_mut(&entry.turn) {
            turn.add(&entry, filter);
        }
        Ok(())
    };
    store.walk_audit_with(clue, read).await?;
    close(&mut open);
    for mut turn in unfinished {
        if let Some(schedule) = &turn.check_of {
            match store.job(&schedule.job_id()).await? {
                Some(Job::Schedule(job)) if job.is_running(&turn.turn) => {
                    "running".clone_into(&mut turn.outcome);
                }
                _ => turn.end_if_silent(),
            }
        } else if let Some(stored) = store.job(&turn.turn).await? {
            stored.status().clone_into(&mut turn.outcome);
        }
        if filter.admits_outcome(&turn.outcome) {
            visit(turn);
        }
    }
    Ok(())
}

/// A schedule job is asked nothing, and a run of a schedule is summed up where it ran.
fn starts_a_turn(entry: &Entry) -> bool {
    entry.is(AuditAction::Asked) || is_a_check(entry)
}

/// Whether it is the entry with which an alert's check starts, and which is all of a silent one.
fn is_a_check(entry: &Entry) -> bool {
    entry.is(AuditAction::RunStarted) && entry.detail["due_ms"].is_number()
}

impl Summary {
    /// Whether it is more than thanks, help, or a command that only lists something.
    pub fn is_a_question(&self) -> bool {
        let is_talk = [Outcome::Replied, Outcome::NeedsInput]
            .map(Outcome::name)
            .contains(&self.outcome.as_str());
        self.had_a_card || !self.spendings.is_empty() || !is_talk
    }

    pub fn asker_with_client(&self) -> String {
        match &self.client {
            Some(client) => format!("{client} for {}", self.asker),
            None => self.asker.clone(),
        }
    }

    /// For a run that is known to be over.
    fn end_if_silent(&mut self) {
        if self.check_of.is_some() && self.outcome == OPEN {
            CHECKED.clone_into(&mut self.outcome);
        }
    }

    fn starting_with(entry: &Entry) -> Self {
        let platform = entry.thread.platform().map_or("unknown", Platform::name);
        let channel = entry.detail["channel"].as_str().unwrap_or(platform);
        let mark = if entry.detail["direct"] == true {
            " (direct)"
        } else {
            ""
        };
        let schedule = ApprovalId::deserialize(&entry.detail["schedule"]).ok();
        Self {
            turn: entry.turn.clone(),
            asker_id: entry.actor.clone(),
            client: entry.detail["client"].as_str().map(str::to_owned),
            channel: format!("{channel}{mark}"),
            had_a_card: false,
            is_disputed: false,
            is_scheduled: entry.detail["schedule"].is_string(),
            approval_waits_ms: Vec::new(),
            spendings: Vec::new(),
            runs: None,
            proposed_ms: entry.at_ms,
            thread: entry.thread.clone(),
            asked_ms: entry.at_ms,
            asker: who(entry),
            question: text(entry, "question"),
            database: text(entry, "database"),
            approvers: Vec::new(),
            tables: BTreeSet::new(),
            outcome: OPEN.to_owned(),
            check_of: schedule.filter(|_| is_a_check(entry)),
            has_person: false,
        }
    }

    fn add(&mut self, entry: &Entry, filter: &Filter) {
        self.has_person |= filter.person.as_ref().is_some_and(|person| {
            let id = entry.actor.split_once(':').map_or("", |(_, id)| id);
            let name = text(entry, "name");
            [
                &entry.actor,
                id,
                name.split(" (").next().unwrap_or_default(),
            ]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(person))
        });
        if entry.is(AuditAction::Approved) && !self.approvers.contains(&who(entry)) {
            self.approvers.push(who(entry));
        }
        if entry.is(AuditAction::RunStarted) {
            self.tables.extend(tables_of(entry));
            if let Ok(giver) = Person::deserialize(&entry.detail["allowed_by"]) {
                let authority = format!(
                    "{} ({}) under {}",
                    giver.name,
                    giver.id.own_part(),
                    authority_id(entry)
                );
                self.approvers.retain(|known| *known != authority);
                self.approvers.push(authority);
            }
        }
        if let Some(runs) = &mut self.runs {
            runs.add(entry, self.is_scheduled);
        }
        self.is_disputed |= entry.is(AuditAction::Disputed);
        if entry.is(AuditAction::Proposed) {
            self.had_a_card = true;
            self.proposed_ms = entry.at_ms;
        }
        if entry.is(AuditAction::Approved) {
            self.approval_waits_ms.push(entry.at_ms - self.proposed_ms);
        }
        if entry.is(AuditAction::ModelUsed) {
            self.spendings.extend(Spending::deserialize(&entry.detail));
        }
        if entry.is(AuditAction::Ended) {
            self.outcome = text(entry, "outcome");
        }
    }
}

impl Filter {
    /// Matches every turn that was asked in a stretch of time.
    pub fn between(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self {
            since,
            until,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The condition that is likely to rule out the most threads.
    pub fn clue(&self) -> Option<AuditClue> {
        if let Some(thread) = &self.thread {
            return Some(AuditClue::Thread(thread.clone()));
        }
        if let Some(person) = &self.person {
            return Some(AuditClue::Person(person.clone()));
        }
        if let Some(client) = &self.client {
            return Some(AuditClue::Detail(AuditAction::Asked, client.clone()));
        }
        if self.since.is_some() || self.until.is_some() {
            let since_ms = self.since.map_or(i64::MIN, Timestamp::as_millisecond);
            let until_ms = self.until.map_or(i64::MAX, Timestamp::as_millisecond);
            return Some(AuditClue::AskedBetween { since_ms, until_ms });
        }
        if let Some(table) = &self.table {
            let last_part = table.rsplit('.').next().unwrap_or_default();
            return Some(AuditClue::Detail(
                AuditAction::RunStarted,
                last_part.to_owned(),
            ));
        }
        let outcome = self.outcome.as_ref()?.to_lowercase();
        let is_open = outcome == OPEN || OPEN_STATES.contains(&outcome.as_str());
        Some(if is_open {
            AuditClue::OpenTurn
        } else if outcome == CHECKED {
            AuditClue::Detail(AuditAction::RunStarted, "due_ms".to_owned())
        } else {
            AuditClue::Detail(AuditAction::Ended, outcome)
        })
    }

    fn at_any_time(&self) -> Self {
        Self {
            since: None,
            until: None,
            ..self.clone()
        }
    }

    pub(super) fn admits_time(&self, at_ms: i64) -> bool {
        self.since
            .is_none_or(|since| at_ms >= since.as_millisecond())
            && self
                .until
                .is_none_or(|until| at_ms < until.as_millisecond())
    }

    fn admits_outcome(&self, outcome: &str) -> bool {
        self.outcome.as_ref().is_none_or(|wanted| {
            let wants_any_open = wanted.eq_ignore_ascii_case(OPEN);
            wanted.eq_ignore_ascii_case(outcome)
                || (wants_any_open && OPEN_STATES.contains(&outcome))
        })
    }

    pub(super) fn admits_tables(&self, tables: &BTreeSet<String>) -> bool {
        // A table of the default schema is recorded without it, so either name may be the longer
        // one.
        let is_table = |wanted: &str, read: &str| {
            wanted
                .rsplit('.')
                .zip(read.rsplit('.'))
                .all(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let wanted = self.table.as_ref();
        wanted.is_none_or(|wanted| tables.iter().any(|read| is_table(wanted, read)))
    }

    fn admits(&self, turn: &Summary) -> bool {
        self.admits_time(turn.asked_ms)
            && (self.person.is_none() || turn.has_person)
            && (self.client.is_none() || self.client == turn.client)
            && self.admits_tables(&turn.tables)
            && self
                .thread
                .as_ref()
                .is_none_or(|thread| turn.thread.as_str() == thread)
            && (turn.outcome == OPEN || self.admits_outcome(&turn.outcome))
    }
}

/// Those that a run names, and those under its views.
pub(super) fn tables_of(run_started: &Entry) -> BTreeSet<String> {
    let detail = &run_started.detail;
    let mut tables = BTreeSet::deserialize(&detail["tables"]).unwrap_or_default();
    let reads = detail["reads"].as_object().into_iter().flatten();
    tables.extend(reads.map(|(table, _)| table.clone()));
    tables
}

pub(super) fn who(entry: &Entry) -> String {
    let id = entry.actor.split_once(':').map_or("", |(_, id)| id);
    named(&text(entry, "name"), id)
}

pub(super) fn named(name: &str, id: &str) -> String {
    if name.contains(id) {
        name.to_owned()
    } else {
        format!("{name} ({id})")
    }
}

fn text(entry: &Entry, key: &str) -> String {
    entry.detail[key].as_str().unwrap_or_default().to_owned()
}

fn outcome_names() -> PossibleValuesParser {
    let endings = Outcome::value_variants()
        .iter()
        .map(|outcome| outcome.name());
    PossibleValuesParser::new(endings.chain(OPEN_STATES).chain([OPEN, CHECKED]))
}

/// Reads a date or a time from the command line.
pub fn instant(text: &str) -> Result<Timestamp, String> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    text.parse().or_else(in_utc).map_err(|_| {
        "write a date such as 2026-10-01, or a time such as 2026-10-01T09:00Z".to_owned()
    })
}

/// The standing approval or the follow-up grant under which a run has started.
pub fn authority_id(entry: &Entry) -> &str {
    let id = entry.detail.get("grant").or(entry.detail.get("allowance"));
    id.and_then(|id| id.as_str()).unwrap_or_default()
}
