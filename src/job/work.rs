//! What workers report to a turn.

use std::mem::{Discriminant, discriminant};

use serde_json::json;

use super::approval::{ApprovalMatch, MismatchReason};
use super::call::{KeptResult, WITHHELD};
use super::closing::{LastWords, run_failed_detail};
use super::investigation::QueryEnd;
use super::knowledge::{ApprovedFact, KnowledgeProposal};
use super::post::{Answer, CardStatus, Notice, Post, PreviewStatus, Written};
use super::presentation::{ChartAdvice, Presentation};
use super::report::Findings;
use super::review::Rules;
use super::scheduled_result::RunFinding;
use super::sharing::PrivateEntry;
use super::slot::SlotKind;
use super::steps::{PastStep, UnseenValue};
use super::watch::DueAction;
use super::{
    Act, Approved, Attempt, Change, Draft, DraftGoal, Effect, MAX_ATTEMPTS, MAX_TRIES, Origin,
    Outcome, Run, State, Turn,
};
use super::{Revision, Revocation};
use crate::ids::TurnId;
use crate::job::audit::AuditAction;
use crate::sql::guard::Write;
use crate::sql::profile::Profile;
use crate::sql::rows::PackedRows;

/// What a step has come to. [`Turn::advance`] says what follows from it.
#[derive(Clone, Debug)]
pub enum Progress {
    /// A worker is about to take the turn's next step, or has found its deadline passed.
    Starting,
    /// The step could not reach the model or the database, and is tried again for a while.
    Stalled(String),
    /// The step was cut short, perhaps by its own SQL, which must not bring a server down over and
    /// over.
    Interrupted(String),
    /// Trying again would not help.
    Failed(String),
    /// A read before approval is about to happen. `sql` holds any profile queries.
    LookingUp {
        what: String,
        sql: Vec<String>,
        shown: bool,
    },
    Drafted(Box<Draft>),
    /// A draft that needs no click, with a cover for each of its queries.
    Covered {
        draft: Box<Draft>,
        covers: Vec<ApprovalMatch>,
    },
    /// The allowance that a run was to stand on does not hold.
    Lapsed(MismatchReason),
    /// Someone entitled has asked for this allowance to be ended.
    Revoked(Revocation),
    Tended(DueAction),
    /// A schedule's query has run.
    Checked {
        rows: PackedRows,
        duration_ms: u64,
        finding: RunFinding,
    },
    /// The turn has got further, and is to draft again.
    Stepped(PastStep),
    LessonProposed(KnowledgeProposal),
    /// An approver has asked for this lesson to be withdrawn.
    ForgotLesson(ApprovedFact),
    /// Someone has asked for the button that shares this entry.
    ShareAsked(Box<PrivateEntry>),
    /// The guard or the database's check said no, or the model's reply was unusable. `refused`
    /// says that it was the guard.
    DraftFailed {
        attempt: Attempt,
        refused: bool,
    },
    /// The SQL of an edit by mention has passed its checks. The worker puts it to the card's own
    /// turn.
    EditChecked(Act),
    Replied(Notice),
    AskedBack(String),
    /// The draft or the query is taking long.
    StillRunning,
    Ran {
        rows: PackedRows,
        duration_ms: u64,
    },
    /// The query of a clicked plan that has this number is about to run.
    QueryStarting(usize),
    QueryEnded(QueryEnd),
    /// Every query of the plan has ended.
    PlanEnded,
    /// No further plan is to follow.
    Concluded(Box<Findings>),
    /// An approved look-up has run. `rows` is there only for the audit's digest.
    Found {
        found: Vec<Profile>,
        rows: PackedRows,
        duration_ms: u64,
    },
    Wrote {
        rows: u64,
        duration_ms: u64,
    },
    /// The database reported an error. A write has been rolled back.
    RunFailed(String),
    /// The connection was lost while a write was being committed.
    WriteLost,
    Worded(Box<Worded>),
}

/// All that the wording step has found to say of a result.
#[derive(Clone, Debug, Default)]
pub struct Worded {
    pub text: Option<String>,
    /// The model's part of that text, with no value filled in.
    pub template: Option<String>,
    pub locale: String,
    pub chart: ChartAdvice,
    pub may_have_more: bool,
    /// The unseen values on which an empty result rests.
    pub doubted: Vec<UnseenValue>,
}

/// Where a turn stands. It is the same from the start of a step to that step's last report.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub turn: TurnId,
    state: Discriminant<State>,
    revisions: u32,
    attempts: usize,
    steps: usize,
}

impl Position {
    /// Whether the turn was drafting.
    pub fn is_drafting(&self) -> bool {
        self.state == discriminant(&State::Drafting(DraftGoal::Question))
    }
}

impl Turn {
    /// Where it stands now, so that a report on an earlier step can be told apart.
    pub fn position(&self) -> Position {
        let state = discriminant(&self.state);
        let revisions = self.revisions;
        let attempts = self.attempts.len();
        Position {
            turn: self.id.clone(),
            state,
            revisions,
            attempts,
            steps: self.steps.len(),
        }
    }

    /// Returns `None` when the turn has moved on, as after a Cancel, and the report is too late.
    pub fn advance(&self, progress: Progress, rules: &Rules, now_ms: i64) -> Option<Change> {
        let mut change = Change::of(self);
        match (&self.state, progress) {
            (State::Ended(_), Progress::Starting) => change.erase_kept(now_ms)?,
            (State::Ended(_), _) => return None,
            (_, progress) if let Some(watch) = &self.watch => {
                return self.keep_watch(watch, progress, rules, now_ms);
            }
            (State::Resting { .. }, _) => return None,
            (
                State::Awaiting { .. } | State::AwaitingLesson { .. } | State::Previewing { .. },
                progress,
            ) => {
                let deadline_ms = self.deadline_ms()?;
                if !matches!(progress, Progress::Starting) || now_ms < self.due_ms(now_ms)? {
                    return None;
                } else if now_ms < deadline_ms {
                    change.remind(rules, deadline_ms);
                } else {
                    change.expire(&self.state, deadline_ms);
                }
            }
            (State::Drafting(goal), progress) => {
                change.while_drafting(goal, progress, rules, now_ms)?
            }
            (State::Running { approved, .. }, progress) => {
                change.while_running(approved, progress, rules, now_ms)?
            }
            (State::Answering(run), progress) => change.while_answering(run, progress)?,
        }
        change.keep_for_client(now_ms);
        Some(change)
    }
}

impl Change {
    /// Ends a wait that no person has ended in time.
    fn expire(&mut self, waiting: &State, at_ms: i64) {
        let status = CardStatus::Expired { at_ms };
        match waiting {
            State::Awaiting { revision, .. } => self.retire_card(revision, status),
            State::AwaitingLesson { proposal, .. } => self.retire_lesson_card(proposal, status),
            State::Previewing { .. } => {
                self.close_review(SlotKind::Preview, Post::Preview(PreviewStatus::Expired));
                self.effect = Effect::DropRows(vec![self.turn.id.clone()]);
            }
            State::Drafting(_)
            | State::Running { .. }
            | State::Answering(_)
            | State::Resting { .. }
            | State::Ended(_) => {}
        }
        self.end(Outcome::Expired, None, None);
        self.tell_asker(Notice::Expired);
    }

    fn while_drafting(
        &mut self,
        goal: &DraftGoal,
        progress: Progress,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<()> {
        let replaces = match goal {
            DraftGoal::Revise { sql, .. } if !sql.is_empty() => Some(sql.clone()),
            _ => None,
        };
        match progress {
            Progress::LookingUp { what, sql, shown } => {
                self.record(AuditAction::LookedUp, json!({ "what": what, "sql": sql }));
                if shown {
                    self.notify(SlotKind::LookUp, Notice::LookingUp(what));
                }
            }
            Progress::Drafted(draft) => self.propose(*draft, replaces, rules, now_ms),
            Progress::Covered { draft, covers } => {
                self.start_covered(*draft, replaces, covers, now_ms)?
            }
            Progress::Concluded(findings) => self.conclude(*findings, goal)?,
            Progress::Revoked(revocation) => self.revoke(revocation),
            Progress::Stepped(step) => {
                let error = match &step {
                    PastStep::Misspelt { .. } => {
                        Some("A string is stored in another way.".to_owned())
                    }
                    PastStep::Warned { warning, .. } => Some(warning.to_string()),
                    _ => None,
                };
                if let Some(error) = error {
                    let detail = json!({ "sql": step.sql(), "error": error });
                    self.record(AuditAction::DraftFailed, detail);
                }
                if let DraftGoal::LookUp(_) = goal {
                    self.turn.state = State::Drafting(DraftGoal::Question);
                }
                self.turn.steps.push(step);
                self.turn.tries = 0;
                self.end_outage();
            }
            Progress::LessonProposed(proposal) => self.propose_lesson(proposal, rules, now_ms),
            Progress::ForgotLesson(standing) => self.forget_lesson(standing),
            Progress::ShareAsked(entry) => {
                self.end(Outcome::Replied, None, None);
                self.offer_to_share(*entry);
            }
            Progress::DraftFailed { attempt, refused } => {
                self.record(
                    AuditAction::DraftFailed,
                    json!({ "sql": attempt.sql, "error": attempt.error }),
                );
                self.turn.attempts.push(attempt);
                self.turn.tries = 0;
                self.end_outage();
                if self.turn.attempts.len() >= MAX_ATTEMPTS {
                    let outcome = if refused {
                        Outcome::Refused
                    } else {
                        Outcome::Failed
                    };
                    self.end_with(outcome, Notice::GaveUp(self.turn.attempts.clone()));
                }
            }
            Progress::Replied(Notice::Reply(text) | Notice::ModelReply(text))
                if self.turn.call.is_some() =>
            {
                self.end_in_private(Outcome::Replied, text, Notice::RepliedToClient)
            }
            Progress::AskedBack(question) if self.turn.call.is_some() => {
                self.end_in_private(Outcome::NeedsInput, question, Notice::RepliedToClient)
            }
            Progress::Replied(notice) => {
                if let Notice::Forgot { id } = &notice {
                    self.effect = Effect::ForgetQuery { id: id.clone() };
                }
                let approver = match goal {
                    DraftGoal::ReadValues { approver } => Some(approver),
                    _ => None,
                };
                self.end(
                    notice.outcome(),
                    Some(LastWords::of_notice(&notice)),
                    approver,
                );
                self.notify(SlotKind::End, notice);
            }
            Progress::AskedBack(question) => {
                self.end_with(Outcome::NeedsInput, Notice::ModelReply(question))
            }
            Progress::StillRunning => self.announce_slow_draft()?,
            progress => self.retry(progress, rules, now_ms)?,
        }
        Some(())
    }

    fn while_running(
        &mut self,
        approved: &Approved,
        progress: Progress,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<()> {
        let revision = &approved.revision;
        match (progress, &revision.draft.sql.facts().write) {
            // An earlier start that reported nothing may have committed.
            (Progress::Starting, Some(_)) if self.turn.tries > 0 => {
                self.end_with(Outcome::Unknown, Notice::WriteUnknown)
            }
            (Progress::WriteLost, Some(_)) => self.end_with(Outcome::Unknown, Notice::WriteUnknown),
            (Progress::Interrupted(error), Some(_)) => {
                self.end_with(Outcome::Failed, Notice::QueryFailed { error })
            }
            (Progress::Starting, _) if now_ms >= approved.at_ms + rules.expires_ms => {
                self.end_with(Outcome::Expired, Notice::ApprovalTooOld);
            }
            (Progress::Starting, _) if self.turn.tries < MAX_TRIES => {
                self.count_try();
                if approved.standing.is_none() && revision.draft.plan.is_none() {
                    self.record(AuditAction::RunStarted, approved.detail(0)?);
                }
            }
            (Progress::QueryStarting(number), None) => self.start_query(approved, number)?,
            (Progress::QueryEnded(end), None) => self.finish_query(approved, end, rules)?,
            (Progress::PlanEnded, None) => self.finish_plan(approved, rules, now_ms)?,
            (Progress::Lapsed(mismatch), None) => {
                self.lose_cover(approved, mismatch, rules, now_ms)?
            }
            (Progress::StillRunning, None) if self.turn.delay.is_none() => {
                self.announce_slow_query()?
            }
            (
                Progress::Found {
                    found,
                    rows,
                    duration_ms,
                },
                None,
            ) => {
                self.record_run(&rows, duration_ms);
                self.resume_after_lookup(revision, found)?
            }
            (Progress::RunFailed(error), None) if revision.draft.lookup.is_some() => {
                self.record(AuditAction::RunFailed, run_failed_detail(&error));
                self.resume_after_lookup(revision, Vec::new())?
            }
            (Progress::Ran { rows, duration_ms }, None) if revision.draft.lookup.is_none() => {
                self.keep_result(approved, rows, duration_ms, rules, now_ms)
            }
            (Progress::Wrote { rows, duration_ms }, Some(write)) => {
                self.report_write(approved, write, rows, duration_ms)
            }
            (Progress::RunFailed(error), _) => self.repair_or_fail(revision, error, rules),
            (progress, _) => self.retry(progress, rules, now_ms)?,
        }
        Some(())
    }

    /// Offers Cancel. Returns `None` if it is on offer already.
    fn announce_slow_query(&mut self) -> Option<()> {
        let State::Running {
            announced: announced @ false,
            ..
        } = &mut self.turn.state
        else {
            return None;
        };
        *announced = true;
        self.post(SlotKind::Running, Post::Running(self.turn.ticket()));
        Some(())
    }

    pub(super) fn record_run(&mut self, rows: &PackedRows, duration_ms: u64) {
        let detail = json!({
            "rows": rows.count,
            "cut": rows.cut,
            "result": rows.digest,
            "duration_ms": duration_ms,
        });
        self.record(AuditAction::Ran, detail);
    }

    /// Keeps what a look-up found, and goes back to the draft that asked for it.
    fn resume_after_lookup(&mut self, revision: &Revision, found: Vec<Profile>) -> Option<()> {
        let lookup = revision.draft.lookup.as_ref()?.lookup.clone();
        self.turn.steps.push(PastStep::LookedUp { lookup, found });
        let sent_back = revision.replaces.clone().unwrap_or_default();
        self.draft_again(&revision.draft.origin, sent_back);
        Some(())
    }

    /// A reviewer whose note led to the last draft counts as the author of the next one too.
    fn draft_again(&mut self, origin: &Origin, sql: String) {
        self.enter(State::Drafting(match origin {
            Origin::Revised { by, note } => DraftGoal::Revise {
                sql,
                note: note.clone(),
                by: by.clone(),
            },
            _ => DraftGoal::Question,
        }));
    }

    /// Stores the rows, and goes on to a preview or to the answer.
    fn keep_result(
        &mut self,
        approved: &Approved,
        rows: PackedRows,
        duration_ms: u64,
        rules: &Rules,
        now_ms: i64,
    ) {
        let run = Run {
            remark: None,
            approved: approved.clone(),
            rows: rows.count,
            is_cut: rows.cut.is_some(),
            digest: rows.digest.clone(),
            duration_ms,
        };
        self.record_run(&rows, duration_ms);
        let id = self.turn.id.clone();
        self.effect = Effect::KeepRows { id, rows };
        self.hold_or_answer(run, rules, now_ms);
    }

    pub(super) fn hold_or_answer(&mut self, run: Run, rules: &Rules, now_ms: i64) {
        if rules.preview {
            self.hold(run, rules, now_ms);
        } else {
            self.enter(State::Answering(run));
        }
    }

    pub(super) fn hold(&mut self, run: Run, rules: &Rules, now_ms: i64) {
        self.enter(State::Previewing {
            run,
            deadline_ms: now_ms + rules.expires_ms,
        });
        self.call_for_review(SlotKind::Preview, rules, None);
    }

    fn report_write(&mut self, approved: &Approved, write: &Write, rows: u64, duration_ms: u64) {
        let written = Written {
            write: write.clone(),
            rows,
            approver: approved.by.name.clone(),
            duration_ms,
        };
        self.record(
            AuditAction::Wrote,
            json!({ "rows": rows, "table": write.table, "duration_ms": duration_ms }),
        );
        self.end(
            Outcome::Answered,
            Some(LastWords::without_values(written.to_string())),
            Some(&approved.by),
        );
        self.post(SlotKind::End, Post::Written(written));
    }

    /// Only a model's query for a person goes back to the model, and only while attempts remain.
    fn repair_or_fail(&mut self, revision: &Revision, error: String, rules: &Rules) {
        let error = rules.showable_error(error);
        self.record(AuditAction::RunFailed, run_failed_detail(&error));
        if self.turn.call.is_some() {
            let message = Notice::QueryFailed { error }.to_string();
            let error = WITHHELD.to_owned();
            return self.end_in_private(Outcome::Failed, message, Notice::QueryFailed { error });
        }
        let attempt = Attempt {
            sql: revision.draft.sql.text().to_owned(),
            error: error.clone(),
            ran: true,
        };
        self.turn.attempts.push(attempt);
        if !revision.draft.origin.is_from_model() || revision.is_write() {
            self.end_with(Outcome::Failed, Notice::QueryFailed { error });
        } else if self.turn.attempts.len() >= MAX_ATTEMPTS {
            self.end_with(Outcome::Failed, Notice::GaveUp(self.turn.attempts.clone()));
        } else {
            self.draft_again(&revision.draft.origin, revision.draft.sql.text().to_owned());
            self.notify(SlotKind::Repairing, Notice::Repairing { error });
        }
    }

    fn while_answering(&mut self, run: &Run, progress: Progress) -> Option<()> {
        let revision = &run.approved.revision;
        let facts = revision.draft.sql.facts();
        let worded = match progress {
            Progress::Starting if self.turn.tries < MAX_TRIES => {
                self.turn.tries += 1;
                return Some(());
            }
            Progress::Worded(worded) => *worded,
            // The rows are safe in the store, so no failure here may lose them.
            Progress::Starting
            | Progress::Stalled(_)
            | Progress::Interrupted(_)
            | Progress::Failed(_) => Worded {
                text: run.remark.clone(),
                may_have_more: facts.limit == Some(run.rows),
                ..Worded::default()
            },
            _ => return None,
        };
        let may_have_more = worded.may_have_more;
        let text = worded.text.clone();
        self.end(
            Outcome::Answered,
            text.map(|text| LastWords::with_values(text, worded.template)),
            Some(&run.approved.by),
        );
        if let State::Ended(ending) = &mut self.turn.state {
            ending.may_have_more = may_have_more;
        }
        if self.turn.call.is_some() {
            self.hand_over(vec![KeptResult::of_run(run, may_have_more)]);
            return Some(());
        }
        self.make_offers(revision, &worded.doubted);
        let question = if matches!(run.approved.revision.draft.origin, Origin::Written(_)) {
            String::new()
        } else {
            self.turn.question.clone()
        };
        let answer = Answer {
            question,
            wording: worded.text,
            presentation: Presentation {
                result_shape: facts.result_shape.clone(),
                locale: worded.locale,
                chart: worded.chart,
            },
            reads_no_table: facts.tables.is_empty() && revision.draft.origin.is_from_model(),
            may_have_more,
            approver: run.approved.approver(0),
            duration_ms: run.duration_ms,
            ticket: self.turn.ticket(),
            actions: self.turn.ending()?.actions(),
            corrects_saved: revision.corrects_saved(),
        };
        self.post_awaited(
            SlotKind::End,
            Post::Answer(Box::new(answer)),
            Some(run.approved.at_ms),
        );
        Some(())
    }

    /// Counts a step's tries, and settles whether it gets another.
    fn retry(&mut self, progress: Progress, rules: &Rules, now_ms: i64) -> Option<()> {
        let has_tries = self.turn.tries < MAX_TRIES;
        match progress {
            Progress::Starting if has_tries => self.turn.tries += 1,
            Progress::Starting => {
                let reason = format!("The work was interrupted {MAX_TRIES} times.");
                self.end_with(Outcome::Failed, Notice::Failed(reason));
            }
            Progress::Stalled(reason) => {
                self.turn.tries = self.turn.tries.saturating_sub(1);
                self.wait_out(reason, rules, now_ms)?;
            }
            Progress::Interrupted(reason) if has_tries => self.wait_out(reason, rules, now_ms)?,
            Progress::Interrupted(reason) | Progress::Failed(reason) => {
                self.end_with(Outcome::Failed, Notice::Failed(reason))
            }
            _ => return None,
        }
        Some(())
    }
}
