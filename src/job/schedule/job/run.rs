//! The ways in which one run of a schedule ends.

use serde_json::json;

use super::{RETRY_MS, RunOpening, ScheduleJob};
use crate::job::approval::DAY_MS;
use crate::job::audit::AuditAction;
use crate::job::authority::Approved;
use crate::job::change::{Effect, Output};
use crate::job::ending::{Ending, LastWords, Outcome};
use crate::job::notice::Notice;
use crate::job::post::Post;
use crate::job::question::investigation::QueryEnd;
use crate::job::review::Rules;
use crate::job::schedule::alert::LostPost;
use crate::job::schedule::result::{AlertPost, DueRun, ScheduledResult, Section, SectionNotes};
use crate::job::slot::SlotKind;

/// How many runs in a row may fail before a schedule is paused.
const MAX_FAILURES: u32 = 3;
/// Outages alone pause it only once they have lasted this long.
const LONG_OUTAGE_MS: i64 = DAY_MS;

/// What a run's queries have given, and what code has made of that.
#[derive(Clone, Debug, Default)]
pub struct RunResult {
    pub queries: Vec<(QueryEnd, SectionNotes)>,
    pub alert: Option<AlertOutcome>,
    /// When the run was due that this one is compared with.
    pub last_due_ms: Option<i64>,
    pub assumptions: Vec<String>,
    /// What to keep for the next run, as JSON, if that has changed.
    pub to_keep: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct AlertOutcome {
    pub holds: bool,
    /// Present if there is news.
    pub post: Option<AlertPost>,
    /// The lost post that this one makes up for.
    pub makes_up_for: Option<LostPost>,
}

impl ScheduleJob {
    /// An alert's result is posted only if it is news.
    pub(super) fn finish_run(
        &mut self,
        due: DueRun,
        mut approved: Approved,
        result: RunResult,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<()> {
        let mut sections = Vec::new();
        let mut all_rows = Vec::new();
        for (place, (end, notes)) in result.queries.into_iter().enumerate() {
            let (query, rows) = end.finish(&approved, place, rules, out)?;
            sections.push(Section { query, notes });
            all_rows.push(rows);
        }
        let has_rows = all_rows.iter().any(Option::is_some);
        let has_a_failure = all_rows.iter().any(Option::is_none);
        if let Some(alert) = &result.alert {
            self.is_holding = alert.holds;
            self.lost_post
                .take_if(|lost| Some(*lost) == alert.makes_up_for);
        }
        let is_alert = result.alert.is_some();
        let alert = result.alert.and_then(|outcome| outcome.post);
        let is_told = !is_alert || alert.is_some();
        let is_silent = !is_told && self.failures == 0;
        if is_told {
            // The schedule numbers its revisions by its runs, and the run's question has just one.
            approved.revision.number = 1;
            let result = ScheduledResult {
                schedule: self.approval.clone(),
                title: self.turn.text.clone(),
                due,
                card_thread: self.card_thread.clone().filter(|_| due.is_first),
                alert,
                last_due_ms: result.last_due_ms,
                assumptions: result.assumptions,
                sections,
                approved,
                owner: self.turn.asker.clone(),
                database: self.turn.database.clone(),
                context: self.turn.context.clone(),
            };
            for (id, rows) in result.rows_ids(&self.run_id(due)).into_iter().zip(all_rows) {
                out.effects
                    .extend(rows.map(|rows| Effect::KeepRows(id, rows)));
            }
            let post = Post::ScheduledResult(Box::new(result));
            let owner = (is_alert || has_a_failure).then(|| self.turn.asker.id.clone());
            let posted = out.post(SlotKind::End.of(self.runs), post);
            posted.pings.extend(owner);
        } else if self.failures > 0 {
            // Otherwise its silence could not be told from a further failure.
            let notice = Notice::CheckedAgain(self.approval.clone());
            out.notify(SlotKind::Remark.of(self.runs), notice);
        }
        let keep = |json| Effect::KeepSnapshot(self.approval.clone(), Some(json));
        out.effects.extend(result.to_keep.map(keep));
        self.failures = 0;
        if is_silent && self.opening == RunOpening::WithQuery {
            out.records.clear();
            self.rest(out.now_ms, out);
            return Some(());
        }
        let outcome = match has_rows {
            true => Outcome::Answered,
            false => Outcome::Failed,
        };
        self.end_run(outcome, None, out);
        Some(())
    }

    /// Tries again until the outage has lasted too long, or the next run is near.
    pub(super) fn wait_out(
        &mut self,
        reason: String,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<()> {
        let started_ms = self.present_run()?.started_ms;
        let until_ms = started_ms.saturating_add(rules.outage_wait_ms(&self.turn));
        if out.now_ms + 2 * RETRY_MS < until_ms.min(self.next_run_ms?) {
            self.tries.uncount();
            out.pause_ms = RETRY_MS;
        } else if self.failures + 1 >= MAX_FAILURES
            && out.now_ms - self.failing_since_ms < LONG_OUTAGE_MS
        {
            // The owner has been told twice, and it is too soon to pause.
            self.failures += 1;
            self.end_run(Outcome::Failed, Some(reason), out);
        } else {
            self.fail_run(reason, out);
        }
        Some(())
    }

    pub(super) fn fail_run(&mut self, reason: String, out: &mut Output) {
        if self.failures == 0 {
            self.failing_since_ms = out.now_ms;
        }
        self.failures += 1;
        if self.failures < MAX_FAILURES {
            return self.end_failed_run(reason, out);
        }
        let failures = self.failures;
        let reason = format!("{failures} runs in a row have failed. The last time, {reason}");
        self.pause(reason, out);
    }

    pub(super) fn pause(&mut self, reason: String, out: &mut Output) {
        self.pause = Some(reason.clone());
        self.end_failed_run(reason, out);
    }

    fn end_failed_run(&mut self, reason: String, out: &mut Output) {
        let notice = Notice::ScheduleFailed {
            id: self.approval.clone(),
            question: self.turn.text.clone(),
            reason: reason.clone(),
            is_paused: self.pause.is_some(),
        };
        self.tell_owner(notice, out);
        self.end_run(Outcome::Failed, Some(reason), out);
    }

    /// The `reason` for a failure may be the database's own message.
    pub(super) fn end_run(&mut self, outcome: Outcome, reason: Option<String>, out: &mut Output) {
        self.open_run_in_audit(out);
        let words = reason.map(|reason| LastWords::with_values(reason, None));
        let (_, mut detail) = Ending::new(outcome, words, None);
        if self.pause.is_some() {
            detail["paused"] = json!(true);
        }
        out.record(AuditAction::Ended, detail);
        self.rest(out.now_ms, out);
    }
}
