//! The question that tells a scheduled run in its thread, so that people can follow it up there.

use serde_json::json;

use super::answer_buttons::AnswerButtons;
use super::investigation::Investigation;
use super::{Question, answering, ending, running};
use crate::job::audit::AuditAction;
use crate::job::authority::Run;
use crate::job::change::Output;
use crate::job::ending::{LastWords, Outcome};
use crate::job::post::Post;
use crate::job::review::Rules;
use crate::job::schedule::result::ScheduledResult;
use crate::job::slot::SlotKind;

pub(super) fn tell(
    question: &mut Question,
    result: ScheduledResult,
    rules: &Rules,
    out: &mut Output,
) {
    let queries = Vec::from_iter(result.sections.iter().map(|own| own.query.clone()));
    let run = Run {
        remark: result.remarks(),
        ..Run::of_finished(result.approved.clone(), &queries)
    };
    let mut detail = question.turn.audit_detail();
    detail["run"] = match queries.len() {
        1 => json!(run.approved.audit_detail(0)),
        _ => run.approved.revision.audit_detail(),
    };
    detail["result"] = json!(run.digest);
    out.record(AuditAction::Reported, detail);
    question.revisions = run.approved.revision.number;

    let has_rows = queries.iter().any(|query| query.outcome.is_ok());
    if rules.preview && has_rows {
        running::show_unclicked(question, &run.approved, None, out);
        if run.approved.revision.proposal.plan().is_some() {
            question.investigation = Some(Box::new(Investigation::held(queries)));
        }
        return answering::hold_for_preview(question, run, rules, out);
    }

    let outcome = match has_rows {
        true => Outcome::Answered,
        false => Outcome::Failed,
    };
    let words = run.remark.map(|text| LastWords::with_values(text, None));
    ending::end(question, outcome, words, Some(&run.approved.by), out);
    let sql = run.approved.revision.proposal.asked_sql();
    if let Some(sql) = sql.as_ref().filter(|_| has_rows) {
        ending::add_buttons(question, AnswerButtons::for_report(sql, None));
    }
    if let Some(ending) = question.ending_mut() {
        ending.sql = sql;
    }
    let record = Post::RunRecord {
        result: Box::new(result),
        ticket: question.ticket(),
    };
    out.post(question.slot(SlotKind::End), record);
}
