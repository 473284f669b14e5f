//! The state machines by themselves, under random orders of every event.
//!
//! An onlooker knows only what people did, what was posted and what was audited. It checks the
//! promises against that, and never against a job's own state.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use countersign::internals::ids::{ApprovalId, ChannelId, ClientName, TurnId};
use countersign::internals::job::approval::{
    AllowedQuery, ApprovalRequest, Matching, MismatchReason, Revocation, StandingApproval, Terms,
};
use countersign::internals::job::audience::Audience;
use countersign::internals::job::button::{Action, Ticket};
use countersign::internals::job::change::{Change, Effect};
use countersign::internals::job::check::{Check, CheckOutcome};
use countersign::internals::job::client::{Caller, ClientCall};
use countersign::internals::job::command::{CommandResult, Request};
use countersign::internals::job::decision::{Act, Decider};
use countersign::internals::job::goal::Goal;
use countersign::internals::job::grant::{Circumstances, Grant, GrantMatch, HeldGrant, NearGrant};
use countersign::internals::job::knowledge::{
    ApprovedFact, ColumnPermission, KnowledgeEntry, KnowledgeProposal,
};
use countersign::internals::job::notice::Notice;
use countersign::internals::job::past_step::{Attempt, Lookup, PastStep, PendingLookup};
use countersign::internals::job::people::Actor;
use countersign::internals::job::post::{CardStatus, DelayLine, Post, PreviewStatus};
use countersign::internals::job::proposal::{Plan, Proposal};
use countersign::internals::job::query::{Origin, Query};
use countersign::internals::job::question::investigation::QueryEnd;
use countersign::internals::job::question::{
    self, DraftResult, Question, RunResult, State, Worded,
};
use countersign::internals::job::report::QueryRun;
use countersign::internals::job::review::Rules;
use countersign::internals::job::saving::PrivateEntry;
use countersign::internals::job::schedule::job::{self as schedule, DueAction, ScheduleJob};
use countersign::internals::job::schedule::result::{AlertPost, SectionNotes};
use countersign::internals::job::schedule::{Schedule, Timetable};
use countersign::internals::job::tries::Failure;
use countersign::internals::job::turn::{Requester, Turn, Version};
use countersign::internals::job::{Job, Progress, StepId, Work};
use countersign::internals::sql::catalog::Catalog;
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{Guard, Policy};
use countersign::internals::sql::profile::Permission;
use countersign::internals::sql::rows::Rows;
use jiff::tz::TimeZone;
use serde_json::json;
use strum::VariantArray;

use crate::support::jobs::{actor, ask, one_read, query, turn, turn_id};

/// Stands in every text that may quote a stored value.
const VALUE: &str = "quokka";
const EXPIRES_MS: i64 = 600_000;

/// What has been seen of one job.
#[derive(Default)]
struct Onlooker {
    /// The tickets of all its buttons so far, oldest first.
    tickets: Vec<Ticket>,
    card: Option<SeenCard>,
    decided: BTreeSet<u32>,
    /// The SQL that may still run, and when it was approved.
    approved: Option<(Vec<String>, i64)>,
    /// The SQL whose start has been audited in this try.
    started: Option<String>,
    /// Whether a write may have reached the database.
    may_have_written: bool,
    /// The slots whose posts have buttons that go with the job's end.
    live_slots: BTreeSet<String>,
    /// The step that a worker has begun, and the reports that it has made.
    step: Option<StepId>,
    reports: Vec<(StepId, Progress)>,
}

#[derive(Clone)]
struct SeenCard {
    ticket: Ticket,
    proposal: Proposal,
    posted_ms: i64,
}

/// A store in memory, with all the jobs that one mention has led to.
struct World {
    random: fastrand::Rng,
    rules: Rules,
    now_ms: i64,
    jobs: Vec<(Job, Onlooker)>,
    approvals: HashMap<ApprovalId, StandingApproval>,
    grant: Option<Grant>,
    rows: BTreeSet<String>,
    due_times: BTreeSet<String>,
}

/// How often each kind of event has changed a job.
type Tally = BTreeMap<String, u32>;

#[test]
fn every_promise_holds_under_any_order_of_events() {
    let mut tally = Tally::new();
    for seed in 0..1500 {
        let mut world = World::new(seed);
        for _ in 0..80 {
            if let Some(event) = world.next_event() {
                *tally.entry(event).or_default() += 1;
            }
        }
    }
    let expected = "start confirm confirm_unclicked confirm_granted reword withdraw note_fetch erase_last_words wake \
        Slow Outage Interrupted Fatal \
        Proposed DraftAgain Refused Invalid Reply AskedBack Report LookingUp ReadValues Worded \
        Checked CheckNotRun form:allow_follow_ups form:stop_follow_ups Read LookedUp Wrote WriteLost QueryFailed QueryEnded PlanEnded Mismatch \
        command:Reply command:Revoke command:ForgetFact command:ForgetQuery command:OfferToShare \
        schedule:Retire schedule:Expire schedule:Remind schedule:Run schedule:Rest \
        schedule:Prepared schedule:Ran schedule:Mismatch schedule:Refused schedule:QueryFailed \
        schedule:Skipped schedule:ReadingLatestDates \
        form:edit form:revise form:reject_with_reason form:wrong form:always_allow form:schedule";
    // Two of them stand for a mention, and so are no event of a job. One always comes with its grant.
    let buttons = Action::VARIANTS.iter().map(|action| action.name());
    let buttons = buttons.filter(|name| !["forget", "revoke", "stop_follow_ups"].contains(name));
    for event in expected.split_whitespace().chain(buttons) {
        assert!(
            tally.get(event) >= Some(&3),
            "{event} is too rare: {tally:?}"
        );
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let listed = Vec::from_iter((0..3).map(|number| actor(number).person.id));
        let rules = Rules {
            approvers: if random.bool() {
                listed.clone()
            } else {
                Vec::new()
            },
            write_approvers: listed,
            second_person: random.u8(..4) == 0,
            preview: random.u8(..4) == 0,
            standing_approvals: true,
            expires_ms: EXPIRES_MS,
            ..Rules::default()
        };
        let mut turn = turn("slack:T:C:1", "a");
        turn.context.is_announced = random.bool();
        let first = match random.u8(..10) {
            0 => Job::start(turn, Work::Command(Request::ListSaved), None),
            3 if random.bool() => {
                let file = json!({ "id": "f", "name": "t.csv", "sha256": "", "settings": "" });
                turn.file = serde_json::from_value(file).unwrap();
                let reading =
                    json!({ "label": "Day first", "settings": "dates=dmy", "sample": VALUE });
                let question = json!({
                    "ambiguity": { "cause": "it has two readings", "readings": [reading] },
                    "is_about_a_left_out_sheet": false,
                });
                let notice = Notice::FileAmbiguous(serde_json::from_value(question).unwrap());
                Job::start(turn, Work::Reply(notice), None)
            }
            1 | 2 => {
                let client = ClientName::parse("agent").unwrap();
                let call = ClientCall::new(
                    Caller {
                        client,
                        reason: None,
                    },
                    String::new(),
                    1000,
                );
                turn.requester = Requester::Client(Box::new(call));
                ask(turn)
            }
            _ => ask(turn),
        };
        let mut world = Self {
            random,
            rules,
            now_ms: 0,
            jobs: Vec::new(),
            approvals: HashMap::new(),
            grant: None,
            rows: BTreeSet::new(),
            due_times: BTreeSet::new(),
        };
        world.commit(first);
        world
    }

    /// Returns the event's name if it has changed a job.
    fn next_event(&mut self) -> Option<String> {
        self.now_ms += match self.random.u8(..40) {
            0 => EXPIRES_MS,
            1 => EXPIRES_MS * 4 / 5,
            _ => 1,
        };
        let newest = self.jobs.len() - 1;
        let at = if self.random.bool() {
            newest
        } else {
            self.random.usize(..=newest)
        };
        let job = self.jobs[at].0.clone();
        let now_ms = self.now_ms;
        let is_begun = self.jobs[at].1.step == Some(job.step_id());
        let has_work = job.due_ms(now_ms).is_some_and(|due_ms| due_ms <= now_ms);
        let (name, change) = match self.random.u8(..60) {
            0 => ("reword", job.reword(Version::new("How?", now_ms), now_ms)),
            1 => ("withdraw", job.withdraw(now_ms)),
            2 => ("note_fetch", job.note_fetch(now_ms)),
            3 => ("erase_last_words", job.erase_last_words(now_ms)),
            4..7 => ("wake", job.wake(now_ms)),
            7..10 => return self.repeat_old_report(at),
            10..16 => return self.act(at),
            _ if !has_work => return self.act(at),
            19.. if is_begun => return self.take_step(at),
            // A second start of the same step follows a crash.
            _ => {
                let change = job.start_step(&self.rules, now_ms)?;
                let seen = &mut self.jobs[at].1;
                seen.step = Some(change.job.step_id());
                seen.started = None;
                if let Some((_, approved_ms)) = &seen.approved
                    && job.status() == "running"
                {
                    assert!(change.job.ending().is_some() || now_ms < approved_ms + EXPIRES_MS);
                }
                ("start", Some(change))
            }
        };
        self.commit(change?);
        Some(name.to_owned())
    }

    fn repeat_old_report(&mut self, at: usize) -> Option<String> {
        let (job, seen) = &self.jobs[at];
        let (from, progress) = self.random.choice(&seen.reports)?.clone();
        if from != job.step_id() {
            assert!(
                job.advance(&from, progress, &self.rules, self.now_ms)
                    .is_none()
            );
            assert!(
                job.confirm_run(&from, next_place(job), self.now_ms)
                    .is_none()
            );
        }
        None
    }

    fn act(&mut self, at: usize) -> Option<String> {
        let who = self.random.usize(..4);
        let (job, seen) = &self.jobs[at];
        let newest = seen.tickets.len().checked_sub(1)?;
        let back = self.random.usize(..=newest) >> self.random.usize(..4);
        let mut ticket = seen.tickets[newest - back].clone();
        let is_forged = self.random.u8(..15) == 0;
        ticket.digest.extend(is_forged.then_some('0'));
        let edited = one_read(query(
            self.random.u32(..3),
            Origin::Edited(actor(who).person),
        ));
        let act = match self.random.u8(..28) {
            0..8 => Act::Press(Action::Approve),
            8 | 9 => Act::Press(Action::Share),
            10 => Act::Edit(Box::new(edited)),
            11 => Act::Revise("again".to_owned()),
            12 => Act::Reject("no".to_owned()),
            13 => Act::Dispute("wrong".to_owned()),
            14 => Act::Allow(Terms::default()),
            16..20 if matches!(job, Job::Schedule(_)) => Act::Press(Action::Stop),
            24..27 => Act::Grant(Default::default()),
            27 if let Some(grant) = &self.grant => Act::EndGrant(Box::new(grant.clone())),
            15 => Act::Schedule(Timetable::read("hourly").unwrap()),
            _ => Act::Press(*self.random.choice(Action::VARIANTS).unwrap()),
        };
        let decider = Decider {
            actor: &actor(who),
            rules: &self.rules,
            audience: Some(&Audience::Channel(ChannelId::from_number(1))),
        };
        let change = job
            .decide(&ticket, act.clone(), decider, self.now_ms)
            .ok()?;

        let seen = &mut self.jobs[at].1;
        let audited = |action: &str| {
            change
                .output
                .records
                .iter()
                .any(|own| own.action.name() == action)
        };
        if audited("revoked") {
            let is_owner = change.job.turn().asker == actor(who).person;
            assert!(who < 3 || is_owner || self.rules.approvers.is_empty());
        }
        if ["approved", "rejected", "edited", "revised"]
            .into_iter()
            .any(audited)
        {
            let card = seen.card.take().expect("a card waits");
            assert_eq!(ticket, card.ticket);
            assert!(self.now_ms < card.posted_ms + EXPIRES_MS);
            assert!(
                seen.decided.insert(ticket.revision),
                "a revision is decided twice"
            );
            assert!(!audited("granted") || (audited("approved") && card.proposal.only_reads_now()));
            if audited("approved") {
                let is_write = card.proposal.is_write();
                assert!(who < 3 || (self.rules.approvers.is_empty() && !is_write));
                let person = actor(who).person;
                let is_own =
                    change.job.turn().asker == person || card.proposal.author() == Some(&person);
                assert!(!is_own || !(self.rules.second_person || is_write));
                if !matches!(card.proposal, Proposal::StandingApproval { .. }) {
                    seen.approved = Some((texts(&card.proposal), self.now_ms));
                }
            }
        }
        self.commit(change);
        Some(match act {
            Act::Press(action) => action.name().to_owned(),
            form => format!("form:{}", form.action().name()),
        })
    }

    fn take_step(&mut self, at: usize) -> Option<String> {
        let job = self.jobs[at].0.clone();
        let from = job.step_id();
        if job.status() == "running"
            && job.approved_sql().is_none()
            && self.random.u8(..5) > 0
            && let Some(change) = job.confirm_run(&from, next_place(&job), self.now_ms)
        {
            let detail = &change.output.records[0].detail;
            let name = match (detail.get("allowance"), detail.get("grant")) {
                (Some(_), _) => "confirm_unclicked",
                (_, Some(_)) => "confirm_granted",
                _ => "confirm",
            };
            self.commit(change);
            return Some(name.to_owned());
        }
        let progress = match (&job, self.random.u8(..30)) {
            (_, 0 | 1) => Progress::Slow,
            (_, 2) => Progress::Failed(Failure::Outage("down".to_owned())),
            (_, 3) => Progress::Failed(Failure::Interrupted("cut".to_owned())),
            (_, 4) => Progress::Failed(Failure::Fatal("broken".to_owned())),
            (Job::Question(question), _) => Progress::Question(self.of_question(question, &job)?),
            (Job::Command(_), _) => Progress::Command(self.of_command()),
            (Job::Schedule(own), _) => Progress::Schedule(self.of_schedule(own, &job)?),
        };
        let change = job.advance(&from, progress.clone(), &self.rules, self.now_ms)?;
        let seen = &mut self.jobs[at].1;
        match &progress {
            Progress::Question(question::Progress::Drafted(
                _,
                DraftResult::Proposed(proposal, matching),
            )) if matches!(matching.grant, Some(Ok(_)))
                || (matching.matches.len() == proposal.queries().len()
                    && !matching.matches.is_empty()) =>
            {
                seen.approved = Some((texts(proposal), self.now_ms));
            }
            Progress::Schedule(schedule::Progress::Prepared(proposal, ..)) => {
                seen.approved = Some((texts(proposal), i64::MAX / 2));
            }
            // The database could not be reached, so it has not had the write.
            Progress::Failed(Failure::Outage(_)) => {
                seen.may_have_written = false;
                seen.step = None;
            }
            Progress::Failed(_) => seen.step = None,
            _ => {}
        }
        seen.reports.push((from, progress.clone()));
        self.commit(change);
        Some(name_of(&progress))
    }

    fn of_question(&mut self, question: &Question, job: &Job) -> Option<question::Progress> {
        use question::Progress;
        Some(match question.state() {
            State::Drafting(_) if self.random.u8(..15) == 0 => Progress::LookingUp {
                what: "tables".to_owned(),
                sql: Vec::new(),
                is_shown: self.random.bool(),
            },
            State::Drafting(goal) => Progress::Drafted(goal.clone(), self.draft(question, goal)),
            State::ReadingValues { approver } => Progress::ReadValues {
                approver: approver.clone(),
                notice: Notice::Learnt {
                    read: 1,
                    unread: Vec::new(),
                },
            },
            State::Answering(run) => {
                let doubted = json!([{ "column": { "table": { "schema": "", "table": "t" }, "column": "c" }, "text": "x" }]);
                let worded = Worded {
                    // No model words a client's rows.
                    text: question.turn.call().is_none().then(|| VALUE.to_owned()),
                    doubted: serde_json::from_value(doubted).unwrap(),
                    ..Worded::default()
                };
                Progress::Worded(Box::new(run.clone()), Box::new(worded))
            }
            State::Running(running) => {
                let approved = &running.approved;
                let proposal = &approved.revision.proposal;
                let place = question.next_place();
                let rows = Rows::default().pack();
                let fails = self.random.u8(..5) == 0;
                let result = match proposal {
                    _ if place == proposal.queries().len() => RunResult::PlanEnded,
                    _ if job.approved_sql().is_none() => {
                        RunResult::Mismatch(MismatchReason::Revoked)
                    }
                    _ if proposal.plan().is_some() => {
                        return Some(Progress::QueryEnded(QueryEnd {
                            number: proposal.number_of(place),
                            outcome: if fails {
                                Err(VALUE.to_owned())
                            } else {
                                Ok(rows)
                            },
                            run: QueryRun {
                                duration_ms: 1,
                                snapshot: None,
                                period: None,
                            },
                        }));
                    }
                    _ if fails => RunResult::QueryFailed(VALUE.to_owned()),
                    Proposal::Write(_) if self.random.bool() => RunResult::WriteLost,
                    Proposal::Write(query) => RunResult::Wrote {
                        write: query.sql.facts().write.clone().unwrap(),
                        rows: 1,
                        duration_ms: 1,
                    },
                    Proposal::Lookup { pending, .. } => RunResult::LookedUp {
                        lookup: pending.lookup.clone(),
                        found: Vec::new(),
                        rows,
                        duration_ms: 1,
                    },
                    Proposal::Check(_) => RunResult::Checked {
                        outcome: CheckOutcome::Failed(VALUE.to_owned()),
                        rows,
                        duration_ms: 1,
                    },
                    _ => RunResult::Read {
                        rows,
                        duration_ms: 1,
                    },
                };
                Progress::Ran(Box::new(approved.clone()), result)
            }
            State::Awaiting { .. } | State::Previewing { .. } | State::Ended { .. } => return None,
        })
    }

    fn draft(&mut self, question: &Question, goal: &Goal) -> DraftResult {
        let origin = match goal.clone() {
            Goal::Revise { by, note, .. } => Origin::Revised { by, note },
            _ => Origin::Model,
        };
        let mut first = query(self.random.u32(..3), origin.clone());
        first.notes.may_look_up = true;
        first.notes.corrects_saved = self.random.bool().then(|| "Another?".to_owned());
        let is_later_round = question.investigation.is_some();
        let mut stored = json!(first);
        stored["sql"]["facts"]["tables"] = json!(["t"]);
        let first: Query = serde_json::from_value(stored).unwrap();
        let proposal = match self.random.u8(..26) {
            _ if question.next_check().is_some() => Proposal::Check(Box::new(first)),
            20..23 if !is_later_round => {
                return DraftResult::DraftAgain(PastStep::Checked(vec![Check::default(); 2]));
            }
            0 => return DraftResult::DraftAgain(PastStep::FoundNothing { sql: String::new() }),
            1 => return DraftResult::Refused(Attempt::unrun("", "")),
            2 => return DraftResult::Invalid(Attempt::unrun("", "")),
            3..16 if is_later_round => return DraftResult::Report(Box::default()),
            3 => return DraftResult::Reply(Notice::ModelReply(VALUE.to_owned())),
            4 => return DraftResult::AskedBack(VALUE.to_owned()),
            number if is_later_round || number < 9 => Proposal::Queries {
                queries: vec![first, query(7, origin)],
                plan: Some(Box::new(Plan {
                    earlier_queries: question.finished_queries().len(),
                    ..Plan::default()
                })),
            },
            9..12 => Proposal::Write(Box::new(as_write(first))),
            12 | 13 => Proposal::Lookup {
                query: Box::new(first),
                pending: PendingLookup {
                    lookup: Lookup::Schemas,
                    columns: Vec::new(),
                },
            },
            14 | 15 if question.turn.call().is_none() => Proposal::Knowledge(KnowledgeProposal {
                entry: self.entry(),
                remarks: Vec::new(),
            }),
            16..20 if question.turn.call().is_none() => Proposal::StandingApproval {
                request: Box::new(hourly_for_a_day(&first)),
                queries: vec![first],
                asked_for: None,
            },
            _ => one_read(first),
        };
        let mut matching = Matching::default();
        if let Proposal::Queries { queries, .. } = &proposal {
            for query in queries.iter().filter(|_| self.random.u8(..5) < 2) {
                let approval = approval_of(query, &question.turn);
                let found = approval.match_query(
                    &question.turn,
                    query,
                    Some(&actor(2)),
                    &self.rules,
                    self.now_ms,
                );
                matching.matches.extend(found);
            }
        }
        if matching.matches.is_empty() && self.random.bool() {
            matching.grant = self.match_grant(&question.turn, &proposal);
        }
        if matches!(proposal, Proposal::Check(_)) && !matches!(matching.grant, Some(Ok(_))) {
            return DraftResult::CheckNotRun(String::new());
        }
        DraftResult::Proposed(Box::new(proposal), matching)
    }

    /// Under the grant that someone has given, or else under one from an earlier question.
    fn match_grant(
        &mut self,
        turn: &Turn,
        proposal: &Proposal,
    ) -> Option<Result<GrantMatch, NearGrant>> {
        let earlier = || Grant::for_eval(turn, "", Default::default(), self.now_ms);
        let held = HeldGrant {
            grant: self.grant.clone().or_else(earlier)?,
            queries_left: self.random.u32(..20),
        };
        let giver = Actor::new(held.grant.by.clone(), Vec::new());
        let now = Circumstances {
            giver: Some(&giver),
            rules: &self.rules,
            now_ms: self.now_ms,
        };
        let guard = Guard::new(Dialect::Sqlite, Catalog::default(), &Policy::default()).unwrap();
        let matched = held.match_proposal(turn, proposal, &guard, now);
        assert!(matched.is_err() || !proposal.is_write());
        let id = held.grant.id;
        Some(matched.map_err(|mismatch| NearGrant { id, mismatch }))
    }

    fn entry(&mut self) -> KnowledgeEntry {
        match self.random.bool() {
            true => KnowledgeEntry::Fact("A year starts in April.".to_owned()),
            false => KnowledgeEntry::Columns(ColumnPermission {
                target: String::new(),
                columns: Vec::new(),
                permission: Permission::HarmlessValues,
            }),
        }
    }

    fn of_command(&mut self) -> CommandResult {
        let fact = ApprovedFact {
            id: "fact".to_owned(),
            entry: self.entry(),
            by: actor(1).person,
            given_ms: 0,
            is_private: true,
        };
        let id = ApprovalId::of_card(&turn_id("b"), 1);
        match self.random.u8(..5) {
            0 => CommandResult::Reply(Notice::Reply(VALUE.to_owned())),
            1 => CommandResult::Revoke(Revocation {
                id,
                twins: Vec::new(),
            }),
            2 => CommandResult::ForgetFact(fact),
            3 => CommandResult::ForgetQuery { id: fact.id },
            _ => CommandResult::OfferToShare(Box::new(PrivateEntry::of_fact(fact))),
        }
    }

    fn of_schedule(&mut self, own: &ScheduleJob, job: &Job) -> Option<schedule::Progress> {
        use schedule::{Progress, State};
        let is_revoked = self.random.u8(..25) == 0;
        let Some(approval) = self.approvals.get(&own.approval).filter(|_| !is_revoked) else {
            self.approvals.remove(&own.approval);
            return Some(match own.state() {
                State::Waking { .. } => Progress::Woke(DueAction::Retire),
                _ => Progress::Mismatch(MismatchReason::Revoked),
            })
            .filter(|_| job.status() != "resting");
        };
        Some(match own.state() {
            State::Waking { at_ms } => {
                let action = own.due_action(approval.clone(), &TimeZone::UTC, *at_ms);
                if let DueAction::Rest { until_ms } = action {
                    self.now_ms =
                        until_ms.max(self.now_ms) + self.random.i64(0..2) * 12 * 3_600_000;
                }
                Progress::Woke(action)
            }
            State::Preparing(_) if self.random.u8(..10) == 0 => Progress::Refused("No.".to_owned()),
            State::Preparing(_) if self.random.u8(..10) == 0 => Progress::Skipped,
            State::Running(..) if self.random.u8(..10) == 0 => {
                Progress::ReadingLatestDates(Vec::new())
            }
            State::Preparing(run) => {
                let number = approval.query().sql.split_whitespace().nth(1).unwrap();
                let number = number.parse().unwrap();
                let query = query(number, Origin::Scheduled);
                let giver = Actor::new(approval.by.clone(), Vec::new());
                match approval.match_query(
                    &own.turn,
                    &query,
                    Some(&giver),
                    &self.rules,
                    self.now_ms,
                ) {
                    Ok(found) => Progress::Prepared(Box::new(one_read(query)), *run, vec![found]),
                    Err(mismatch) => Progress::Mismatch(mismatch),
                }
            }
            State::Running(..) if job.approved_sql().is_none() => {
                Progress::Mismatch(MismatchReason::GiverIsUnknown)
            }
            State::Running(..) if self.random.u8(..4) == 0 => {
                Progress::QueryFailed(VALUE.to_owned())
            }
            State::Running(run, running) => {
                let end = QueryEnd {
                    number: 1,
                    outcome: Ok(Rows::default().pack()),
                    run: QueryRun {
                        duration_ms: 1,
                        snapshot: None,
                        period: None,
                    },
                };
                let notes = SectionNotes {
                    warnings: vec![VALUE.to_owned()],
                    ..SectionNotes::default()
                };
                let alert = schedule::AlertOutcome {
                    holds: true,
                    post: self.random.bool().then(|| AlertPost {
                        verdict: VALUE.to_owned(),
                        holds: true,
                        watched: None,
                        rows: None,
                    }),
                    makes_up_for: None,
                };
                let result = schedule::RunResult {
                    queries: vec![(end, notes)],
                    alert: self.random.bool().then_some(alert),
                    ..Default::default()
                };
                Progress::Ran(*run, Box::new(running.approved.clone()), Box::new(result))
            }
            State::Resting { .. } | State::Ended(_) => return None,
        })
    }

    /// Does what the store would, and checks all that an onlooker can.
    fn commit(&mut self, Change { job, output }: Change) {
        let job: Job = serde_json::from_str(&serde_json::to_string(&job).unwrap()).unwrap();
        let id = job.turn().id.clone();
        let known = self.jobs.iter().position(|(own, _)| own.turn().id == id);
        let at = known.unwrap_or_else(|| {
            self.jobs.push((job.clone(), Onlooker::default()));
            self.jobs.len() - 1
        });
        let before = std::mem::replace(&mut self.jobs[at].0, job.clone());
        if let Some(ending) = before.ending() {
            assert_eq!(job.ending().unwrap().outcome, ending.outcome);
        }
        let subject = output.subject.clone().unwrap_or(id.clone());
        let seen = &mut self.jobs[at].1;
        for record in &output.records {
            assert!(!record.detail.to_string().contains(VALUE), "{record:?}");
            match record.action.name() {
                "asked" if record.detail["due_ms"].is_number() => {
                    assert!(
                        self.due_times.insert(subject.to_string()),
                        "a due time runs twice"
                    );
                }
                "run_started" => seen.start(record.detail["sql"].as_str().unwrap(), &job),
                "ran" | "run_failed" if record.detail["query"].is_number() => {
                    let sql = seen.approved.as_mut().unwrap().0.remove(0);
                    assert_eq!(seen.started.take(), Some(sql));
                }
                "ran" | "run_failed" | "ended" | "proposed" => {
                    seen.approved = None;
                    seen.started = None;
                }
                _ => {}
            }
        }
        let runnable = job
            .approved_sql()
            .map(|sql| sql.query().sql.text().to_owned());
        assert_eq!(runnable, seen.started);

        let mut started = Vec::new();
        for effect in output.effects {
            match effect {
                Effect::KeepRows(id, _) => assert!(self.rows.insert(id.to_string())),
                Effect::DropRows(id) => drop(self.rows.remove(id.as_str())),
                Effect::Revoke(id) => drop(self.approvals.remove(&id)),
                Effect::Approve(new, its_job) => {
                    self.approvals.insert(new.approval.id.clone(), new.approval);
                    started.extend(its_job.map(|change| *change));
                }
                Effect::Grant(grant) => self.grant = Some(*grant),
                Effect::EndGrant(_) | Effect::EndGrantOf(_) => self.grant = None,
                Effect::Start(change) => started.push(*change),
                _ => {}
            }
        }
        for outgoing in output.posts {
            let is_for_client = job.turn().call().is_some();
            assert!(!is_for_client || !format!("{:?}", outgoing.post).contains(VALUE));
            seen.read(&outgoing.post, outgoing.slot.to_string(), &id, self.now_ms);
            match outgoing.post {
                Post::Answer(_) | Post::RunRecord { .. } => assert!(self.rows.remove(id.as_str())),
                Post::Report(report) => {
                    for query in report.queries.iter().filter(|own| own.outcome.is_ok()) {
                        assert!(self.rows.remove(id.of_query(query.number).as_str()));
                    }
                }
                Post::ScheduledResult(result) => {
                    let mut turn = result.turn(subject.clone(), job.turn().thread.clone());
                    turn.asked_ms = self.now_ms;
                    started.push(Question::start_with_result(turn, *result, &self.rules));
                }
                _ => {}
            }
        }
        if job.ending().is_some() {
            assert_eq!(
                seen.live_slots,
                BTreeSet::new(),
                "buttons outlive their job"
            );
        }
        if job.due_ms(self.now_ms).is_none() {
            let mut own_rows = (1..20)
                .map(|number| id.of_query(number))
                .chain([id.clone()]);
            assert!(
                own_rows.all(|own| !self.rows.contains(own.as_str())),
                "rows are left behind"
            );
        }
        started.into_iter().for_each(|change| self.commit(change));
    }
}

impl Onlooker {
    fn start(&mut self, sql: &str, job: &Job) {
        let (approved, _) = self.approved.as_ref().expect("a run has authority");
        assert_eq!(approved[0], sql);
        let revision = job.as_question().and_then(Question::revision);
        if revision.is_some_and(|own| own.proposal.is_write()) {
            assert!(
                !std::mem::replace(&mut self.may_have_written, true),
                "a write is repeated"
            );
        }
        self.started = Some(sql.to_owned());
    }

    fn read(&mut self, post: &Post, slot: String, turn: &TurnId, now_ms: i64) {
        let live = match post {
            Post::Card(card) if matches!(card.status, CardStatus::Waiting { .. }) => {
                assert!(
                    !matches!(card.revision.proposal, Proposal::Check(_)),
                    "a check waits"
                );
                let ticket = Ticket {
                    turn: turn.clone(),
                    revision: card.revision.number,
                    digest: card.revision.proposal.digest(),
                };
                self.card = Some(SeenCard {
                    ticket: ticket.clone(),
                    proposal: card.revision.proposal.clone(),
                    posted_ms: now_ms,
                });
                Some(ticket)
            }
            Post::Running(Some(ticket))
            | Post::Delay(DelayLine::Slow(ticket) | DelayLine::Outage { cancel: ticket, .. })
            | Post::Preview(
                PreviewStatus::Waiting(ticket) | PreviewStatus::WaitingFor(_, ticket),
            ) => Some(ticket.clone()),
            Post::Answer(answer) => return self.tickets.extend(answer.ticket.clone()),
            Post::Report(report) => return self.tickets.extend(report.ticket.clone()),
            Post::RunRecord { ticket, .. } => return self.tickets.extend(ticket.clone()),
            Post::ScheduledResult(result) => return self.tickets.push(result.stop_ticket()),
            Post::Notice(Notice::FileAmbiguous(question)) => {
                let buttons = question.buttons(turn).into_iter();
                return self.tickets.extend(buttons.map(|own| own.ticket));
            }
            Post::ShareOffer(offer) => return self.tickets.push(offer.ticket.clone()),
            _ => None,
        };
        match live {
            Some(ticket) => {
                self.tickets.push(ticket);
                self.live_slots.insert(slot);
            }
            None => drop(self.live_slots.remove(&slot)),
        }
    }
}

fn texts(proposal: &Proposal) -> Vec<String> {
    let queries = proposal.queries().iter();
    queries.map(|query| query.sql.text().to_owned()).collect()
}

fn as_write(query: Query) -> Query {
    let mut stored = json!(query);
    stored["sql"]["facts"]["write"] = json!({
        "verb": "delete",
        "table": "t",
        "target": { "schema": "", "table": "t" },
        "columns": [],
        "max_rows": 1,
    });
    stored["identity"] = json!(null);
    serde_json::from_value(stored).unwrap()
}

fn next_place(job: &Job) -> usize {
    job.as_question().map_or(0, Question::next_place)
}

fn hourly_for_a_day(query: &Query) -> ApprovalRequest {
    ApprovalRequest {
        schedule: Some(Schedule {
            timetable: Timetable::read("hourly").unwrap(),
            zone: "UTC".to_owned(),
            condition: None,
            week_starts: Default::default(),
            dates_zone: None,
            assumptions: Vec::new(),
            needs_new_dates: false,
        }),
        ..ApprovalRequest::new(vec![AllowedQuery::new(query, Vec::new()).unwrap()], 1)
    }
}

fn approval_of(query: &Query, turn: &Turn) -> StandingApproval {
    StandingApproval {
        id: ApprovalId::of_card(&turn_id("b"), 1),
        database: turn.database.clone(),
        channel: ChannelId::from_number(1),
        client: turn.client().cloned(),
        question: String::new(),
        queries: vec![AllowedQuery::new(query, Vec::new()).unwrap()],
        target: String::new(),
        owner: actor(3).person,
        author: None,
        by: actor(2).person,
        is_self_given: false,
        given_ms: 0,
        ends_ms: i64::MAX,
        schedule: None,
    }
}

/// The name of the innermost variant.
fn name_of(progress: &Progress) -> String {
    let (prefix, debug) = match progress {
        Progress::Question(question::Progress::Drafted(_, result)) => ("", format!("{result:?}")),
        Progress::Question(question::Progress::Ran(_, result)) => ("", format!("{result:?}")),
        Progress::Question(other) => ("", format!("{other:?}")),
        Progress::Command(result) => ("command:", format!("{result:?}")),
        Progress::Schedule(schedule::Progress::Woke(action)) => {
            ("schedule:", format!("{action:?}"))
        }
        Progress::Schedule(other) => ("schedule:", format!("{other:?}")),
        Progress::Failed(failure) => ("", format!("{failure:?}")),
        Progress::Slow => ("", "Slow".to_owned()),
    };
    format!("{prefix}{}", debug.split(['(', ' ']).next().unwrap())
}
