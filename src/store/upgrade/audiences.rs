//! Completes the entries of store formats 1 to 5, which did not record who may see them.
//!
//! The audit says in which thread each was made. One from the terminal serves everyone. Any other
//! serves its own thread, until its platform has said who can read that.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::ids::{ClientName, Platform, ThreadId};
use crate::job::approval::{DAY_MS, MAX_DAYS, StandingApproval};
use crate::job::audience::Audience;
use crate::job::saving::normalize_question;
use crate::store::engine::returned::{Json, Returned};
use crate::store::engine::statement::{Statement, sql};
use crate::store::engine::work::Urgency;
use crate::store::facts::{self, FactRow};
use crate::store::{Store, thread};

/// A saved query or a dispute that has no audience.
#[derive(Deserialize)]
struct OldEntry {
    /// The action under which the audit has it.
    action: String,
    id: String,
    query: String,
    /// Empty for a dispute.
    question: String,
    /// Empty for a saved query.
    note: String,
    at_ms: i64,
}

/// A standing approval that has no audience.
#[derive(Deserialize)]
struct OldApproval {
    body: Json<StandingApproval>,
    now_ms: i64,
}

/// An entry of the audit in which something was saved, disputed, taught, forgotten or allowed.
#[derive(Deserialize)]
struct PastAction {
    thread_id: ThreadId,
    at_ms: i64,
    action: String,
    detail: Json<Value>,
    /// For a standing approval, the detail of its turn's question.
    asked: Option<Json<Value>>,
}

/// Audit entries by their action, and the id or else the SQL that they name, oldest first.
struct History(HashMap<(String, String), Vec<PastAction>>);

impl Store {
    /// Does nothing where every entry has its audience. It is safe to repeat after a crash.
    pub(super) async fn upgrade_entries(&self) -> Result<()> {
        let entries = sql!(
            "SELECT 'saved' AS action, id, query, question, '' AS note, saved_ms AS at_ms
             FROM countersign_saved WHERE audience = ''
             UNION ALL
             SELECT 'disputed', id, query, '', note, {now}
             FROM countersign_disputes AS disputes JOIN countersign_saved ON id = saved_id
             WHERE disputes.audience = ''"
        );
        let entries: Vec<OldEntry> = self.engine.read(entries).await?.all()?;
        let approvals =
            sql!("SELECT body, {now} AS now_ms FROM countersign_allowances WHERE audience = ''");
        let approvals: Vec<OldApproval> = self.engine.read(approvals).await?.all()?;
        let facts = sql!("SELECT warehouse, body FROM countersign_standing WHERE audience = ''");
        let facts: Vec<FactRow> = self.engine.read(facts).await?.all()?;
        if entries.is_empty() && facts.is_empty() && approvals.is_empty() {
            return Ok(());
        }

        let history = self.history().await?;
        let mut writes = Vec::from_iter(entries.iter().map(|entry| entry.completed(&history)));
        for FactRow { warehouse, body } in facts {
            let entry = body.0;
            writes.push(facts::delete_row(&warehouse, &entry.id));
            for audience in history.audiences_of_fact(&entry.id) {
                writes.push(facts::copy(&warehouse, &entry, &audience)?);
            }
        }
        let had_approvals = !approvals.is_empty();
        for OldApproval { body, now_ms } in approvals {
            let mut approval = body.0;
            self.shorten_to_a_year(&mut approval, now_ms).await?;
            let first = history.first_given(approval.id.as_str());
            let asked = first.and_then(|first| first.asked.as_ref());
            let client = asked.and_then(|asked| asked.0["client"].as_str());
            approval.client = client.and_then(ClientName::parse);
            if let Some(first) = first.filter(|_| approval.schedule.is_some())
                && let Some(its_thread) = approval.id.job_thread(&first.thread_id)
            {
                writes.push(thread::copy_address(&first.thread_id, &its_thread));
            }
            writes.push(sql!(
                "UPDATE countersign_allowances SET audience = $1, body = $2
                 WHERE id = $3 AND audience = ''",
                &audience_of(first),
                serde_json::to_string(&approval)?,
                approval.id.as_str()
            ));
        }

        // Another replica may have finished meanwhile, and moved a schedule on to its channel.
        let lock = sql!(
            "UPDATE countersign_allowances SET audience = '' WHERE audience = '' RETURNING id"
        );
        let write_once = move |[locked]: [Returned; 1]| {
            let is_done = had_approvals && locked.count() == 0;
            Ok(((), if is_done { Vec::new() } else { writes }))
        };
        self.engine
            .transact(Urgency::Routine, [lock], write_once)
            .await
    }

    /// Also wakes its job, which rests until a time that went by the old term.
    async fn shorten_to_a_year(&self, approval: &mut StandingApproval, now_ms: i64) -> Result<()> {
        let latest_ms = now_ms + i64::from(MAX_DAYS) * DAY_MS;
        if approval.ends_ms <= latest_ms {
            return Ok(());
        }
        approval.ends_ms = latest_ms;
        let shorten = sql!(
            "UPDATE countersign_allowances SET ends_ms = $1 WHERE id = $2",
            latest_ms,
            approval.id.as_str()
        );
        self.engine.write(shorten).await?;
        self.wake_schedule(&approval.id).await
    }

    async fn history(&self) -> Result<History> {
        let select = sql!(
            "SELECT thread_id, at_ms, action, detail,
                 CASE WHEN action = 'allowed' THEN (
                     SELECT min(asked.detail) FROM countersign_audit AS asked
                     WHERE asked.thread_id = made.thread_id AND asked.turn_id = made.turn_id
                         AND asked.action = 'asked') END AS asked
             FROM countersign_audit AS made
             WHERE action IN ('saved', 'disputed', 'taught', 'forgot', 'allowed')
             ORDER BY at_ms, seq"
        );
        let mut records: HashMap<_, Vec<PastAction>> = HashMap::new();
        for record in self.engine.read(select).await?.all::<PastAction>()? {
            let detail = &record.detail.0;
            let subject = detail["id"].as_str().or(detail["sql"].as_str());
            let key = (
                record.action.clone(),
                subject.unwrap_or_default().to_owned(),
            );
            records.entry(key).or_default().push(record);
        }
        Ok(History(records))
    }
}

impl OldEntry {
    /// The statement that gives it the audience of the thread in which it was last made.
    fn completed(&self, history: &History) -> Statement {
        let is_own = |record: &&PastAction| {
            let detail = &record.detail.0;
            let note = detail["note"].as_str().unwrap_or_default();
            let question = detail["question"].as_str().map(normalize_question);
            record.at_ms <= self.at_ms
                && self.note.ends_with(note)
                && question.is_none_or(|own| own == normalize_question(&self.question))
        };
        let record = history.of(&self.action, &self.query).iter().rfind(is_own);
        let update = match self.action.as_str() {
            "saved" => "UPDATE countersign_saved SET audience = $1 WHERE id = $2 AND audience = ''",
            _ => {
                "UPDATE countersign_disputes SET audience = $1
                 WHERE saved_id = $2 AND audience = ''"
            }
        };
        sql!(update, &audience_of(record), self.id.as_str())
    }
}

impl History {
    fn of(&self, action: &str, subject: &str) -> &[PastAction] {
        let key = (action.to_owned(), subject.to_owned());
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }

    /// One for each place in which a fact has been taught since it was last forgotten.
    fn audiences_of_fact(&self, id: &str) -> Vec<Audience> {
        let forgotten_ms = self.of("forgot", id).last().map(|own| own.at_ms);
        let taught = self.of("taught", id).iter();
        let standing = taught.filter(|own| Some(own.at_ms) > forgotten_ms);
        let mut audiences = Vec::from_iter(standing.map(|own| audience_of(Some(own))));
        if audiences.is_empty() {
            audiences.push(audience_of(self.of("taught", id).last()));
        }
        audiences
    }

    /// Where a standing approval was given before any renewal of it.
    fn first_given(&self, id: &str) -> Option<&PastAction> {
        let replaced = |new_approval: &&PastAction| {
            let id = new_approval.detail.0["replaces"].as_str()?;
            self.of("allowed", id).first()
        };
        std::iter::successors(self.of("allowed", id).first(), replaced).last()
    }
}

/// An entry that the audit does not know was written straight into the store, by someone who could
/// as well have used the terminal.
fn audience_of(record: Option<&PastAction>) -> Audience {
    match record.map(|record| &record.thread_id) {
        Some(thread) if thread.platform() != Some(Platform::Terminal) => {
            Audience::Thread(thread.clone())
        }
        _ => Audience::Everyone,
    }
}
