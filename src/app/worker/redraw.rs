//! A request to draw the thread's last result in another way. It runs nothing by itself.

use anyhow::Result;

use super::briefing::HISTORY_TURNS;
use super::checker::Checker;
use super::step::Step;
use crate::job::post::{Notice, Redrawn};
use crate::job::presentation::ChartKind;
use crate::job::{Origin, Outcome, Progress, Rationale, Turn};

const IS_GONE: &str = "I no longer have the rows of the last answer, so its query must run again \
    before I can draw them.";

impl Step {
    /// Draws from memory, or else proposes the same SQL again. Returns `None` if the thread's last
    /// SQL gave no answer that could still be given.
    pub(super) async fn redraw(
        &self,
        kind: Option<ChartKind>,
        checker: &Checker<'_>,
    ) -> Result<Option<Progress>> {
        let earlier = self
            .bot
            .store
            .turns_before(&self.turn, HISTORY_TURNS)
            .await?;
        let has_sql = |turn: &&Turn| turn.ending().is_none_or(|ending| ending.sql.is_some());
        let last = earlier.iter().rfind(has_sql);
        let Some((last, ending)) = last.and_then(|last| Some((last, last.ending()?))) else {
            return Ok(None);
        };
        let stands = ending.outcome == Outcome::Answered && ending.disputed_by().is_none();
        let sql = ending
            .sql
            .as_ref()
            .filter(|_| stands && last.has_source_of(&self.turn));
        let Some(sql) = sql else {
            return Ok(None);
        };
        let checked = checker.schema.check(sql).await;
        if !checked.is_ok_and(|sql| sql.facts().write.is_none()) {
            return Ok(None);
        }
        if self
            .bot
            .last_results
            .get(&self.turn.thread, &last.id)
            .is_some()
        {
            let of = last.id.clone();
            return Ok(Some(Progress::Replied(Notice::Redrawn(Redrawn {
                of,
                kind,
            }))));
        }
        let rationale = Rationale {
            explanation: IS_GONE.to_owned(),
            follows_up: true,
            ..Rationale::default()
        };
        Ok(Some(checker.check(sql, Origin::Model, rationale).await))
    }
}
