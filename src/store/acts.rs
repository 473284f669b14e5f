//! A person's act on a job, and the limits that it must keep within.

use std::ops::ControlFlow::{Break, Continue};

use anyhow::{Context, Result};

use super::approvals::{self, ApprovalKind, StoredApproval};
use super::engine::returned::Returned;
use super::engine::statement::Statement;
use super::engine::work::Urgency;
use super::thread::{self, Decided, LockedThread};
use super::{Store, facts};
use crate::ids::ThreadId;
use crate::job::Job;
use crate::job::approval::StandingApproval;
use crate::job::audience::Audience;
use crate::job::button::Button;
use crate::job::change::Change;
use crate::job::knowledge::{ApprovedFact, MAX_FACTS};
use crate::job::new_approval::NewApproval;
use crate::job::people::Person;
use crate::job::refusal::ActRefusal;

/// What an act would add that has to be judged beside other rows of its kind.
enum Addition {
    Approval(Box<NewApproval>),
    Fact {
        database: String,
        audience: Audience,
    },
}

impl Addition {
    fn of(change: &Change) -> Option<Self> {
        if let Some(new) = change.new_approval().filter(|new| new.depends_on_others()) {
            return Some(Self::Approval(Box::new(new.clone())));
        }
        let (_, audience) = change.new_fact()?;
        Some(Self::Fact {
            database: change.job.turn().database.clone(),
            audience: audience.clone(),
        })
    }
}

impl Store {
    /// Puts a person's act to the job as it stands under the lock. A final refusal is audited too.
    ///
    /// # Errors
    /// After a failure the decision may or may not have been recorded. A second try finds out.
    pub async fn record_act(
        &self,
        thread: &ThreadId,
        person: &Person,
        button: &Button,
        decide: impl FnOnce(&Job, i64) -> Result<Change, ActRefusal> + Clone + Send + 'static,
    ) -> Result<Result<Decided, ActRefusal>> {
        let first = [
            thread::lock(thread),
            thread::one_job(thread, &button.ticket.turn),
        ];
        let act = (person.clone(), button.clone(), decide.clone());
        let transaction = self
            .engine
            .transact(Urgency::Urgent, first, move |[locked, jobs]| {
                let (person, button, decide) = act;
                let Some(mut thread) = LockedThread::load(locked, jobs)? else {
                    return Ok((Break(Err(ActRefusal::Stale)), Vec::new()));
                };
                match thread.judge(&button, decide) {
                    Ok(ref change) if let Some(addition) = Addition::of(change) => {
                        Ok((Continue(addition), Vec::new()))
                    }
                    Err(refusal @ ActRefusal::AudienceUnknown) => {
                        Ok((Break(Err(refusal)), Vec::new()))
                    }
                    judged => {
                        let outcome = thread.apply_or_audit_refusal(&person, &button, judged)?;
                        Ok((Break(outcome), thread.into_writes()?))
                    }
                }
            });
        match transaction.await? {
            Break(outcome) => Ok(outcome),
            Continue(Addition::Fact { database, audience }) => {
                self.record_new_fact(thread, person, button, (&database, &audience), decide)
                    .await
            }
            Continue(Addition::Approval(new_approval)) => {
                self.record_new_approval(thread, person, button, &new_approval, decide)
                    .await
            }
        }
    }

    /// As [`Self::record_act`], for an act that has been found to give an approval like
    /// `expected`. The act is judged again, with any approval that it replaces locked, so that
    /// only one card can renew that, and none after its revocation.
    async fn record_new_approval(
        &self,
        thread: &ThreadId,
        person: &Person,
        button: &Button,
        expected: &NewApproval,
        decide: impl FnOnce(&Job, i64) -> Result<Change, ActRefusal> + Send + 'static,
    ) -> Result<Result<Decided, ActRefusal>> {
        let StandingApproval {
            id,
            channel,
            database,
            ..
        } = &expected.approval;
        // A new approval's own id matches nothing yet.
        let predecessor = expected.replaces.as_ref().unwrap_or(id);
        let first = [
            thread::lock(thread),
            thread::one_job(thread, &button.ticket.turn),
            Statement::lock_limit(format!("schedules of {channel}")),
            approvals::lock(predecessor),
            approvals::count(channel, database, ApprovalKind::Schedule),
        ];
        let person = person.clone();
        let button = button.clone();
        let record = move |[locked, jobs, _, renewed, schedules]: [Returned; 5]| {
            let mut thread = LockedThread::load(locked, jobs)?.context("the thread is gone")?;
            let renewed = renewed.optional::<StoredApproval>()?;
            let renewed = renewed.map(StoredApproval::into_renewed);
            let schedules = schedules.value("count")?.unwrap_or(0);
            let judged = thread.judge(&button, decide).and_then(|mut change| {
                match change.new_approval() {
                    Some(new) if new.replaces.is_none() => new.require_room(schedules)?,
                    Some(_) => change.carry_over(renewed.ok_or(ActRefusal::NothingToRenew)?)?,
                    None => {}
                }
                Ok(change)
            });
            let outcome = thread.apply_or_audit_refusal(&person, &button, judged)?;
            Ok((outcome, thread.into_writes()?))
        };
        self.engine.transact(Urgency::Urgent, first, record).await
    }

    /// As [`Self::record_act`], for an act that has been found to add a fact for this audience.
    async fn record_new_fact(
        &self,
        thread: &ThreadId,
        person: &Person,
        button: &Button,
        (database, audience): (&str, &Audience),
        decide: impl FnOnce(&Job, i64) -> Result<Change, ActRefusal> + Send + 'static,
    ) -> Result<Result<Decided, ActRefusal>> {
        let first = [
            thread::lock(thread),
            thread::one_job(thread, &button.ticket.turn),
            Statement::lock_limit(format!("facts of {database}")),
            facts::select_for(database, audience),
        ];
        let person = person.clone();
        let button = button.clone();
        let record = move |[locked, jobs, _, known]: [Returned; 4]| {
            let mut thread = LockedThread::load(locked, jobs)?.context("the thread is gone")?;
            let known: Vec<ApprovedFact> = known.bodies()?;
            let judged = thread.judge(&button, decide).and_then(|change| {
                let new_id = change.new_fact().map(|(new, _)| &new.id);
                let is_another =
                    |own: &&ApprovedFact| own.entry.fact().is_some() && Some(&own.id) != new_id;
                if known.iter().filter(is_another).count() >= MAX_FACTS {
                    return Err(ActRefusal::TooManyFacts);
                }
                Ok(change)
            });
            let outcome = thread.apply_or_audit_refusal(&person, &button, judged)?;
            Ok((outcome, thread.into_writes()?))
        };
        self.engine.transact(Urgency::Urgent, first, record).await
    }
}
