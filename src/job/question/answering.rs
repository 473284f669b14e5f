//! A result, from its run to its answer. Where `preview` is set, an approver sees it first.

use serde_json::json;

use super::answer_buttons::AnswerButtons;
use super::{Question, State, Wait, ending, investigation, review_posts};
use crate::job::audit::AuditAction;
use crate::job::authority::Run;
use crate::job::button::Action;
use crate::job::change::{Effect, Output};
use crate::job::decision::Decider;
use crate::job::ending::{LastWords, Outcome};
use crate::job::past_step::UnseenValue;
use crate::job::post::{Answer, Decision, Post, PreviewStatus, Verdict};
use crate::job::presentation::{ChartAdvice, Presentation};
use crate::job::query::Origin;
use crate::job::refusal::{ActRefusal, EarlierAct};
use crate::job::review::Rules;
use crate::job::slot::SlotKind;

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

pub(super) fn preview_or_answer(
    question: &mut Question,
    run: Run,
    rules: &Rules,
    out: &mut Output,
) {
    if rules.preview {
        hold_for_preview(question, run, rules, out);
    } else {
        question.enter(State::Answering(run), out);
    }
}

pub(super) fn hold_for_preview(question: &mut Question, run: Run, rules: &Rules, out: &mut Output) {
    let wait = Wait::new(&question.turn, rules, out.now_ms);
    question.enter(State::Previewing { run, wait }, out);
    review_posts::call_for_review(question, SlotKind::Preview, None, rules, out);
}

pub(super) fn decide_on_preview(
    question: &mut Question,
    run: Run,
    action: Action,
    decider: Decider<'_>,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    let person = decider.person();
    let revision = &run.approved.revision;
    let detail = json!({ "result": run.digest });
    let decided = |verdict| PreviewStatus::Decided(Decision::new(verdict, person, out.now_ms));
    match action {
        Action::Preview => {
            decider.may_approve(&question.turn, revision)?;
            out.record_by(person, AuditAction::Previewed, detail);
        }
        Action::Share => {
            decider.may_approve(&question.turn, revision)?;
            let shared = Post::Preview(decided(Verdict::Shared));
            review_posts::close_review(question, SlotKind::Preview, shared, out);
            out.record_by(person, AuditAction::Shared, detail);
            match revision.proposal.plan() {
                Some(_) => investigation::share_results(question, &run, out),
                None => question.enter(State::Answering(run), out),
            }
        }
        Action::Discard => {
            decider.may_steer(&question.turn, revision)?;
            discard(question, decided(Verdict::Discarded), out);
            out.record_by(person, AuditAction::Discarded, detail);
            ending::end(question, Outcome::Discarded, None, Some(person), out);
        }
        _ => return Err(EarlierAct::Approved.by(&run.approved.by)),
    }
    Ok(())
}

/// Takes a preview's buttons away, and erases its rows.
pub(super) fn discard(question: &Question, status: PreviewStatus, out: &mut Output) {
    review_posts::close_review(question, SlotKind::Preview, Post::Preview(status), out);
    out.effects.push(Effect::DropRows(question.turn.id.clone()));
}

/// Shows the rows alone, as their wording has failed.
pub(super) fn answer_without_words(question: &mut Question, run: &Run, out: &mut Output) {
    let worded = Worded {
        text: run.remark.clone(),
        may_have_more: run.approved.query().sql.facts().limit == Some(run.rows),
        ..Worded::default()
    };
    answer(question, run, worded, out);
}

pub(super) fn answer(question: &mut Question, run: &Run, worded: Worded, out: &mut Output) {
    let approved = &run.approved;
    let query = approved.query();
    let text = worded.text.clone();
    let words = text.map(|text| LastWords::with_values(text, worded.template));
    ending::end(question, Outcome::Answered, words, Some(&approved.by), out);
    let caveats = query.caveats().beyond(worded.text.as_deref());
    if question.turn.call().is_some() {
        let mut result = run.kept_for_client(worded.may_have_more);
        result.caveats = caveats;
        return ending::hand_over(question, vec![result], out);
    }
    let buttons = AnswerButtons::for_query(question, query, &worded.doubted);
    ending::add_buttons(question, buttons);
    let answer = Answer {
        question: match query.origin {
            Origin::Written(_) => String::new(),
            _ => question.turn.text.clone(),
        },
        wording: worded.text,
        presentation: Presentation {
            result_shape: query.sql.facts().result_shape.clone(),
            locale: worded.locale,
            chart: worded.chart,
            ..Presentation::default()
        },
        caveats,
        reads_no_table: query.reads_no_table(),
        may_have_more: worded.may_have_more,
        approver: approved.approver(0),
        ticket: question.ticket(),
        actions: question.answer_actions(),
        corrects_saved: query.notes.corrects_saved.clone(),
    };
    let posted = out.post(question.slot(SlotKind::End), Post::Answer(Box::new(answer)));
    posted.awaited_since_ms = Some(approved.at_ms);
}
