//! Widens the audience of entries that are kept to one thread, once its platform has said who can
//! read that thread.

use anyhow::Result;

use super::Store;
use super::engine::returned::{Json, Returned};
use super::engine::statement::sql;
use super::engine::work::Urgency;
use super::facts::{self, FactRow};
use crate::ids::{Address, Platform, ThreadId};
use crate::job::approval::StandingApproval;
use crate::job::audience::Audience;

impl Store {
    /// The threads of a platform that have entries which serve them alone.
    pub async fn threads_with_own_entries(&self, platform: Platform) -> Result<Vec<ThreadId>> {
        let select = sql!(
            "SELECT audience FROM countersign_saved WHERE audience LIKE $1
             UNION SELECT audience FROM countersign_disputes WHERE audience LIKE $1
             UNION SELECT audience FROM countersign_standing WHERE audience LIKE $1
             UNION SELECT audience FROM countersign_allowances WHERE audience LIKE $1",
            format!(r#"{{"thread":"{}:%"#, platform.name())
        );
        let audiences = self.engine.read(select).await?.column("audience")?;
        let thread_of = |Json(audience)| match audience {
            Audience::Thread(thread) => Some(thread),
            Audience::Everyone | Audience::Channel(_) => None,
        };
        Ok(audiences.into_iter().filter_map(thread_of).collect())
    }

    /// Gives a thread's own entries a wider audience, and has its schedules post in its channel.
    /// The tally of each kind changes, by which every replica sees that.
    pub async fn widen_audience(&self, thread: &ThreadId, audience: Audience) -> Result<()> {
        let own = Audience::Thread(thread.clone());
        let first = [
            sql!(
                "SELECT body FROM countersign_allowances WHERE audience = $1 AND kind = 'schedule'",
                &own
            ),
            sql!(
                "SELECT warehouse, body FROM countersign_standing WHERE audience = $1",
                &own
            ),
        ];
        let thread = thread.clone();
        let writes = move |[schedules, facts]: [Returned; 2]| {
            let mut writes = Vec::new();
            for schedule in schedules.bodies::<StandingApproval>()? {
                let Some(its_thread) = schedule.id.job_thread(&thread) else {
                    continue;
                };
                writes.push(sql!(
                    "UPDATE countersign_threads SET address = $1 WHERE id = $2",
                    serde_json::to_string(&Address::channel(schedule.channel))?,
                    &its_thread
                ));
            }
            for FactRow { warehouse, body } in facts.all()? {
                let mut entry = body.0;
                entry.given_ms += 1;
                writes.push(facts::delete_row(&warehouse, &entry.id));
                writes.push(facts::copy(&warehouse, &entry, &audience)?);
            }
            let moves = [
                "UPDATE countersign_saved SET saved_ms = saved_ms + 1
                 WHERE id IN
                     (SELECT saved_id FROM countersign_disputes WHERE audience IN ($1, $2))",
                "UPDATE countersign_disputes SET audience = $2
                 WHERE audience = $1 AND saved_id NOT IN
                     (SELECT saved_id FROM countersign_disputes WHERE audience = $2)",
                "UPDATE countersign_saved SET audience = $2, saved_ms = saved_ms + 1
                 WHERE audience = $1",
                "UPDATE countersign_allowances SET audience = $2, given_ms = given_ms + 1
                 WHERE audience = $1",
            ];
            writes.extend(moves.map(|update| sql!(update, &own, &audience)));
            Ok(((), writes))
        };
        self.engine.transact(Urgency::Routine, first, writes).await
    }
}
