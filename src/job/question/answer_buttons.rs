//! What people can do with an answer: save or schedule its query, dispute it, or have its values
//! looked up.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Question, SecondTry, State};
use crate::ids::short_digest;
use crate::job::audit::AuditAction;
use crate::job::button::Action;
use crate::job::change::{Change, Effect, Output};
use crate::job::decision::{Act, Decider};
use crate::job::goal::Goal;
use crate::job::notice::Notice;
use crate::job::past_step::{Lookup, PastStep, UnseenValue};
use crate::job::people::Person;
use crate::job::query::{Origin, Query};
use crate::job::refusal::{ActRefusal, EarlierAct};
use crate::job::saving::{EntryContent, PrivateEntry, Saving};
use crate::job::schedule::{EarlierSql, ScheduleRequest};
use crate::job::slot::SlotKind;
use crate::job::turn::{Requester, Turn};
use crate::job::{Job, Work};

/// What the buttons under an answer need. Each part is taken away once it has been used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AnswerButtons {
    /// The digest of the revision that ran.
    pub(super) digest: String,
    /// The question in a form that stands alone, if it has one.
    standalone: Option<String>,
    explanation: String,
    /// The question under which Save would keep the query.
    saveable: Option<String>,
    /// The question of a saved query that this one corrects, if saving would not replace that.
    replaces: Option<String>,
    lookup: Option<Lookup>,
    /// The question that a schedule of the query would go by.
    schedulable: Option<String>,
    disputed_by: Option<Person>,
}

impl AnswerButtons {
    /// `doubted` holds the values on which an empty result rests.
    pub(super) fn for_query(question: &Question, query: &Query, doubted: &[UnseenValue]) -> Self {
        let turn = &question.turn;
        let second_try = question.second_try.as_ref();
        let inherited = second_try.and_then(|own| own.standalone.clone());
        let standalone = match query.origin {
            Origin::Written(_) | Origin::Scheduled => None,
            _ if inherited.is_some() => inherited,
            _ if query.rationale.follows_up => query.rationale.restated.clone(),
            _ => Some(turn.text.clone()),
        };
        let corrected = query.notes.corrects_saved.clone();
        // A caution may be a dispute, which saving the query again ends.
        let is_saved = query.notes.is_saved && query.cautions().next().is_none();
        // Saving is an approver's act, which nobody would witness in a direct message.
        let can_be_saved = !is_saved && !turn.context.is_direct && turn.file.is_none();
        let saveable = standalone.clone().or(corrected.clone());
        let saveable = saveable.filter(|_| can_be_saved);
        let can_be_scheduled = query.identity.is_some() && turn.requester == Requester::ChatMember;
        Self {
            digest: query.digest(),
            standalone,
            explanation: query.rationale.explanation.clone(),
            replaces: corrected.filter(|corrected| Some(corrected) != saveable.as_ref()),
            saveable,
            lookup: Lookup::of_unseen(doubted).filter(|_| query.notes.may_look_up),
            schedulable: can_be_scheduled.then(|| query.subject(turn)),
            disputed_by: None,
        }
    }

    /// Several queries cannot be saved. `schedulable` is what a schedule of them would go by.
    pub(super) fn for_report(sql: &str, schedulable: Option<String>) -> Self {
        Self {
            schedulable,
            digest: short_digest([sql]),
            ..Self::default()
        }
    }

    pub(super) fn actions(&self) -> Vec<Action> {
        let offered = [
            (Action::LookUp, self.lookup.is_some()),
            (Action::Save, self.saveable.is_some()),
            (Action::Replace, self.replaces.is_some()),
            (Action::Wrong, !self.is_disputed()),
            (
                Action::Schedule,
                self.schedulable.is_some() && !self.is_disputed(),
            ),
        ];
        let offered = offered.into_iter().filter(|(_, is_offered)| *is_offered);
        offered.map(|(action, _)| action).collect()
    }

    pub(super) fn is_disputed(&self) -> bool {
        self.disputed_by.is_some()
    }

    pub(super) fn subject(&self) -> Option<&String> {
        self.schedulable.as_ref().or(self.standalone.as_ref())
    }
}

pub(super) fn decide(
    question: &mut Question,
    act: Act,
    decider: Decider<'_>,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    if matches!(act.action(), Action::Save | Action::Replace) {
        decider.require_approver()?;
    } else {
        decider.require_involved(&question.turn)?;
    }
    let State::Ended {
        ending,
        buttons: Some(buttons),
    } = &mut question.state
    else {
        return Err(ActRefusal::Stale);
    };
    if let Some(by) = &buttons.disputed_by {
        return Err(EarlierAct::Disputed.by(by));
    }
    let sql = ending.sql.clone().ok_or(ActRefusal::Stale)?;
    let person = decider.person();
    match act {
        Act::Press(action @ (Action::Save | Action::Replace)) => {
            let saved_for = match action {
                Action::Save => buttons.saveable.take(),
                _ => buttons.replaces.take(),
            };
            let saving = Saving {
                question: saved_for.ok_or(EarlierAct::Saved.by_someone())?,
                sql,
                explanation: buttons.explanation.clone(),
            };
            save(question, saving, decider, out)?;
        }
        Act::Press(Action::LookUp) => {
            let lookup = buttons.lookup.take();
            let goal = Goal::LookUp(lookup.ok_or(EarlierAct::LookedUp.by_someone())?);
            let step = PastStep::FoundNothing { sql };
            start_second_try(question, Action::LookUp, goal, step, person, out);
        }
        Act::Dispute(note) => {
            buttons.disputed_by = Some(person.clone());
            dispute(question, &sql, &note, decider, out)?;
            let goal = Goal::Revise {
                sql: sql.clone(),
                note: note.clone(),
                by: person.clone(),
            };
            let step = PastStep::SentBack { sql, note };
            start_second_try(question, Action::Wrong, goal, step, person, out);
        }
        Act::Schedule(timetable) => {
            let subject = buttons.schedulable.take();
            let request = ScheduleRequest {
                subject: subject.ok_or(EarlierAct::Scheduled.by_someone())?,
                earlier: Some(EarlierSql {
                    sql,
                    written_ms: question.turn.asked_ms,
                }),
                ..ScheduleRequest::new(timetable)
            };
            ask_for_schedule(&question.turn, request, person, out);
        }
        Act::Press(Action::Schedule) if buttons.schedulable.is_none() => {
            return Err(EarlierAct::Scheduled.by_someone());
        }
        // These only open their forms.
        Act::Press(Action::Wrong | Action::Schedule) => {}
        Act::Press(_)
        | Act::Allow(_)
        | Act::Grant(_)
        | Act::EndGrant(_)
        | Act::Edit(_)
        | Act::Revise(_)
        | Act::Reject(_) => {
            return Err(ActRefusal::Stale);
        }
    }
    Ok(())
}

fn save(
    question: &mut Question,
    saving: Saving,
    decider: Decider<'_>,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    let audience = decider.audience()?;
    let id = saving.id(&question.turn.database, audience);
    let detail = json!({
        "id": id,
        "question": saving.question,
        "sql": saving.sql,
        "audience": audience,
    });
    out.record_by(decider.person(), AuditAction::Saved, detail);
    let by = decider.person().name.clone();
    out.notify(question.slot(SlotKind::Saved), Notice::Saved { by });
    out.effects
        .push(Effect::SaveQuery(saving.clone(), audience.clone()));
    let content = EntryContent::Query(saving);
    let entry = PrivateEntry { id, content };
    question
        .offers
        .offer_if_private(&question.turn, entry, audience, out);
    Ok(())
}

fn dispute(
    question: &Question,
    sql: &str,
    note: &str,
    decider: Decider<'_>,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    let by = decider.person();
    out.record_by(
        by,
        AuditAction::Disputed,
        json!({ "note": note, "sql": sql }),
    );
    let disputed = Notice::Disputed {
        by: by.name.clone(),
        note: note.to_owned(),
    };
    out.notify(question.slot(SlotKind::Disputed), disputed);
    if question.turn.file.is_none() {
        out.effects.push(Effect::DisputeQuery {
            sql: sql.to_owned(),
            note: format!(
                "{} marked this query's last answer as wrong: {note}",
                by.name
            ),
            audience: decider.audience()?.clone(),
        });
    }
    Ok(())
}

/// A new question with the same words. It keeps the first asker, who thus still may not approve it
/// under `second_person`.
fn start_second_try(
    first: &Question,
    action: Action,
    goal: Goal,
    step: PastStep,
    by: &Person,
    out: &mut Output,
) {
    let mut turn = first.turn.continued(action.name(), out.now_ms);
    if turn.requester == Requester::Schedule {
        turn.requester = Requester::ChatMember;
    }
    let mut second = Question::new(turn, goal);
    second.past_steps.push(step);
    second.second_try = Some(SecondTry {
        of: first.turn.id.clone(),
        standalone: first
            .answer_buttons()
            .and_then(|own| own.standalone.clone()),
    });

    let mut output = Output::at(out.now_ms);
    let mut detail = first.turn.audit_detail();
    detail["after"] = json!(first.turn.id);
    output.record_by(by, AuditAction::Asked, detail);
    let job = second.into();
    out.effects
        .push(Effect::Start(Box::new(Change { job, output })));
}

/// Starts the question whose card asks for the schedule. Whoever has pressed the button will own
/// it.
fn ask_for_schedule(first: &Turn, request: ScheduleRequest, by: &Person, out: &mut Output) {
    let mut turn = Turn {
        asker: by.clone(),
        text: request.subject.clone(),
        ..first.continued(Action::Schedule.name(), out.now_ms)
    };
    turn.context.asker_groups.clear();
    let start = Job::start(turn, Work::Schedule(Goal::Question, request), None);
    out.effects.push(Effect::Start(Box::new(start)));
}
