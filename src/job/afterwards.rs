//! What people can do with an answer: save or schedule its query, dispute it, or have its values
//! looked up.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::people::{Actor, Person, Requester};
use super::post::Notice;
use super::review::Rules;
use super::saving::Saving;
use super::sharing::{EntryContent, PrivateEntry};
use super::slot::SlotKind;
use super::steps::{Lookup, PastStep, UnseenValue};
use super::{
    Act, ActRefusal, Action, Change, ChannelContext, DraftGoal, EarlierAct, Effect, Ending, Origin,
    Question, Revision, Saveable, State, Turn,
};
use crate::ids::{TurnId, digest};
use crate::job::audience::Audience;
use crate::job::audit::AuditAction;
use crate::job::schedule::ScheduleRequest;

/// What the buttons under an answer need. Each part is taken away once it has been used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offers {
    /// That of the revision which ran.
    pub digest: String,
    /// The question in a form that stands alone, if it has one.
    standalone: Option<String>,
    /// The question of a saved query that this one corrects, if saving would not replace that.
    replaces: Option<String>,
    explanation: String,
    lookup: Option<Lookup>,
    disputed_by: Option<Person>,
    /// The question that a schedule of its query would go by.
    #[serde(default)]
    schedulable: Option<String>,
}

/// What ties a turn to the answer that it has a second try at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecondTry {
    pub of: TurnId,
    /// That answer's question in a form that stands alone, if it had one.
    pub standalone: Option<String>,
}

impl Ending {
    /// The buttons that its answer still offers.
    pub fn actions(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        let offers = self.offers.as_ref();
        if offers.is_some_and(|offers| offers.lookup.is_some()) {
            actions.push(Action::LookUp);
        }
        if self.saveable.is_some() {
            actions.push(Action::Save);
        }
        if offers.is_some_and(|offers| offers.replaces.is_some()) {
            actions.push(Action::Replace);
        }
        if offers.is_some_and(|offers| offers.disputed_by.is_none()) {
            actions.push(Action::Wrong);
        }
        if offers.is_some_and(|offers| offers.schedulable.is_some() && offers.disputed_by.is_none())
        {
            actions.push(Action::Schedule);
        }
        actions
    }

    /// Who has marked its answer as wrong, if anyone has.
    pub fn disputed_by(&self) -> Option<&Person> {
        self.offers.as_ref()?.disputed_by.as_ref()
    }
}

impl Change {
    /// Gives the answer that has just ended the turn its buttons. `doubted` holds the values on
    /// which an empty result rests.
    pub(super) fn make_offers(&mut self, revision: &Revision, doubted: &[UnseenValue]) {
        let rationale = &revision.draft.rationale;
        let inherited = self
            .turn
            .second_try
            .as_ref()
            .and_then(|link| link.standalone.clone());
        let standalone = match revision.draft.origin {
            Origin::Written(_) | Origin::Scheduled => None,
            _ if inherited.is_some() => inherited,
            _ if rationale.follows_up => rationale.restated.clone(),
            _ => Some(self.turn.question.clone()),
        };
        let corrected = revision.corrects_saved();
        let question = standalone.clone().or(corrected.clone());
        // A caution may be a dispute, which saving the query again settles.
        let is_settled = rationale.is_saved && rationale.cautions.is_empty();
        // Saving is an approver's act, which no direct message can witness.
        let is_direct = self.turn.context.is_direct;
        let is_about_file = self.turn.file.is_some();
        let can_be_scheduled =
            revision.can_be_allowed() && self.turn.requester() == Requester::ChatMember;
        let schedulable = can_be_scheduled.then(|| self.turn.subject_of(&revision.draft));
        let question = question.filter(|_| !is_settled && !is_direct && !is_about_file);
        let State::Ended(ending) = &mut self.turn.state else {
            return;
        };
        ending.offers = Some(Offers {
            digest: revision.digest(),
            standalone,
            replaces: corrected.filter(|corrected| Some(corrected) != question.as_ref()),
            explanation: rationale.explanation.clone(),
            lookup: Lookup::of_unseen(doubted).filter(|_| rationale.may_look_up),
            disputed_by: None,
            schedulable,
        });
        ending.saveable = question.map(|question| Saveable {
            digest: revision.digest(),
            question,
        });
    }

    /// Gives the report that has just ended the turn its one button. Several queries can be neither
    /// saved nor scheduled.
    pub(super) fn offer_dispute(&mut self) {
        if let State::Ended(ending) = &mut self.turn.state {
            ending.offers = Some(Offers {
                digest: digest(&ending.sql)[..16].to_owned(),
                ..Offers::default()
            });
        }
    }

    /// What an act on one of the answer's buttons does.
    pub(super) fn act_on_answer(
        &mut self,
        actor: &Actor,
        act: Act,
        audience: &Audience,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<(), ActRefusal> {
        let action = act.action();
        if matches!(action, Action::Save | Action::Replace) {
            rules.require_approver(actor)?;
        } else {
            rules.require_involved(actor, &self.turn)?;
        }
        let State::Ended(ending) = &mut self.turn.state else {
            return Err(ActRefusal::Stale);
        };
        if let Some(by) = ending.disputed_by() {
            return Err(ActRefusal::Decided {
                earlier: EarlierAct::Disputed,
                by: Some(by.clone()),
            });
        }
        let sql = ending.sql.clone().ok_or(ActRefusal::Stale)?;
        let person = &actor.person;
        let used_up = |earlier| ActRefusal::Decided { earlier, by: None };
        if action == Action::Save {
            let question = ending
                .saveable
                .take()
                .ok_or(used_up(EarlierAct::Saved))?
                .question;
            let offers = ending.offers.as_ref();
            let explanation = offers
                .map(|offers| offers.explanation.clone())
                .unwrap_or_default();
            self.save(
                Saving {
                    question,
                    sql,
                    explanation,
                },
                audience,
                person,
            );
            return Ok(());
        }
        let offers = ending.offers.as_mut().ok_or(ActRefusal::Stale)?;
        let standalone = offers.standalone.clone();
        match act {
            Act::Press(Action::Replace) => {
                let question = offers.replaces.take().ok_or(used_up(EarlierAct::Saved))?;
                let explanation = offers.explanation.clone();
                self.save(
                    Saving {
                        question,
                        sql,
                        explanation,
                    },
                    audience,
                    person,
                );
            }
            Act::Press(Action::LookUp) => {
                let lookup = offers.lookup.take().ok_or(used_up(EarlierAct::LookedUp))?;
                let mut sequel = self.try_again(
                    action,
                    DraftGoal::LookUp(lookup),
                    standalone,
                    person,
                    now_ms,
                );
                sequel.turn.steps.push(PastStep::FoundNothing { sql });
                self.effect = Effect::Start(Box::new(sequel));
            }
            Act::Dispute(note) => {
                offers.disputed_by = Some(person.clone());
                self.dispute(sql, note, standalone, audience, person, now_ms);
            }
            Act::Schedule(timetable) => {
                let subject = offers
                    .schedulable
                    .take()
                    .ok_or(used_up(EarlierAct::Scheduled))?;
                let written_ms = Some(self.turn.asked_ms);
                self.ask_for_schedule(
                    sql,
                    ScheduleRequest {
                        timetable,
                        condition: None,
                        subject,
                        written_ms,
                    },
                    person,
                    now_ms,
                );
            }
            Act::Press(Action::Schedule) if offers.schedulable.is_none() => {
                return Err(used_up(EarlierAct::Scheduled));
            }
            // These only open their forms.
            Act::Press(Action::Wrong | Action::Schedule) => {}
            Act::Press(_) | Act::Allow(_) | Act::Edit(_) | Act::Revise(_) | Act::Reject(_) => {
                return Err(ActRefusal::Stale);
            }
        }
        Ok(())
    }

    /// Starts the turn whose card asks for the schedule. Whoever has pressed the button will own
    /// it.
    fn ask_for_schedule(
        &mut self,
        sql: String,
        schedule_request: ScheduleRequest,
        by: &Person,
        now_ms: i64,
    ) {
        let first = &self.turn;
        let question = Question {
            id: first.second_try_id(Action::Schedule),
            thread: first.thread.clone(),
            database: first.database.clone(),
            file: None,
            asker: by.clone(),
            requester: first.requester(),
            context: ChannelContext {
                asker_groups: Vec::new(),
                ..first.context.clone()
            },
            text: schedule_request.subject.clone(),
            version: None,
            remark: None,
            schedule_request: Some(schedule_request),
        };
        self.effect = Effect::Start(Box::new(question.start(DraftGoal::Sql(sql), now_ms)));
    }

    fn save(&mut self, saving: Saving, audience: &Audience, by: &Person) {
        let id = saving.id(&self.turn.database, audience);
        let detail = json!({
            "id": id,
            "question": saving.question,
            "sql": saving.sql,
            "audience": audience,
        });
        self.record_by(by, AuditAction::Saved, detail);
        self.notify(
            SlotKind::Saved,
            Notice::Saved {
                by: by.name.clone(),
            },
        );
        self.effect = Effect::SaveQuery(saving.clone(), audience.clone());
        let content = EntryContent::Query(saving);
        self.offer_if_private(PrivateEntry { id, content }, audience);
    }

    fn dispute(
        &mut self,
        sql: String,
        note: String,
        standalone: Option<String>,
        audience: &Audience,
        by: &Person,
        now_ms: i64,
    ) {
        self.record_by(
            by,
            AuditAction::Disputed,
            json!({ "note": note, "sql": sql }),
        );
        let disputed = Notice::Disputed {
            by: by.name.clone(),
            note: note.clone(),
        };
        let dispute = format!(
            "{} marked this query's last answer as wrong: {note}",
            by.name
        );
        self.notify(SlotKind::Disputed, disputed);
        let goal = DraftGoal::Revise {
            sql: sql.clone(),
            note: note.clone(),
            by: by.clone(),
        };
        let mut sequel = self.try_again(Action::Wrong, goal, standalone, by, now_ms);
        if self.turn.file.is_none() {
            sequel.effect = Effect::DisputeQuery {
                sql: sql.clone(),
                note: dispute,
                audience: audience.clone(),
            };
        }
        sequel.turn.steps.push(PastStep::SentBack { sql, note });
        self.effect = Effect::Start(Box::new(sequel));
    }

    /// A new turn for the same question. It keeps the first asker, who thus still may not approve
    /// it under `second_person`.
    fn try_again(
        &self,
        action: Action,
        goal: DraftGoal,
        standalone: Option<String>,
        by: &Person,
        now_ms: i64,
    ) -> Self {
        let first = &self.turn;
        let requester = match first.requester() {
            Requester::Schedule => Requester::ChatMember,
            person => person,
        };
        let mut sequel = Self::of(&Turn {
            requester: Some(requester),
            id: first.second_try_id(action),
            asked_ms: now_ms,
            version: None,
            revisions: 0,
            tokens: 0,
            share_offers: Vec::new(),
            second_try: Some(SecondTry {
                of: first.id.clone(),
                standalone,
            }),
            state: State::Drafting(goal),
            ..first.clone()
        });
        let mut detail = first.asked_detail();
        detail["after"] = json!(first.id);
        sequel.record_by(by, AuditAction::Asked, detail);
        sequel
    }
}

impl Revision {
    /// The question whose saved query it would replace. The saved query itself replaces none.
    pub(super) fn corrects_saved(&self) -> Option<String> {
        let question = self.draft.rationale.corrects_saved.clone();
        question.filter(|_| self.draft.origin != Origin::Saved)
    }
}

impl Turn {
    /// The question and the SQL that "send this every Monday" would mean, said after it.
    pub fn query_to_repeat(&self) -> Option<(String, String)> {
        if self.file.is_some() {
            return None;
        }
        let Some(ending) = self.ending() else {
            let draft = &self
                .revision()
                .filter(|revision| revision.draft.lookup.is_none())?
                .draft;
            return Some((self.subject_of(draft), draft.whole_text()));
        };
        let offers = ending
            .offers
            .as_ref()
            .filter(|offers| offers.disputed_by.is_none())?;
        let subject = offers.schedulable.as_ref().or(offers.standalone.as_ref());
        Some((
            subject.unwrap_or(&self.question).clone(),
            ending.sql.clone()?,
        ))
    }

    /// The id of the turn that this button under its answer starts.
    pub fn second_try_id(&self, action: Action) -> TurnId {
        self.id.branch(action.name())
    }
}
