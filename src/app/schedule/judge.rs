//! What code makes of a run's rows: an alert's verdict, and what each result is compared with.

use super::staleness::{LatestDates, Staleness};
use crate::agent::found_nothing;
use crate::job::question::investigation::QueryEnd;
use crate::job::schedule::Condition;
use crate::job::schedule::alert::{Check, LostPost, News};
use crate::job::schedule::figures::Figures;
use crate::job::schedule::job::{AlertOutcome, RunResult};
use crate::job::schedule::last_run::{LastRun, Snapshot, Told};
use crate::job::schedule::result::{AlertPost, DueRun, SectionNotes};
use crate::render::schedule as words;
use crate::sql::moving::{self, Now, Period};
use crate::sql::result_shape::ResultShape;
use crate::sql::rows::{PackedRows, Rows};

pub struct Judge {
    pub condition: Option<Condition>,
    pub assumptions: Vec<String>,
    pub last_run: LastRun,
    pub lost_post: Option<LostPost>,
    pub may_compare: bool,
    pub due: DueRun,
    pub now: Now,
    pub results: Vec<QueryResult>,
}

pub struct QueryResult {
    pub end: QueryEnd,
    pub periods: Vec<Period>,
    /// With its moving dates as they were written.
    pub allowed_sql: String,
    pub shape: ResultShape,
    /// Those of its card that bear on how its figures are to be read.
    pub warnings: Vec<String>,
}

/// What can be told from the rows alone.
pub struct Verdict {
    rows: Vec<Option<Rows>>,
    alert: Option<AlertOutcome>,
    watched: Option<usize>,
    told: Told,
}

impl Verdict {
    pub fn is_to_be_posted(&self) -> bool {
        self.alert.as_ref().is_none_or(|alert| alert.post.is_some())
    }
}

impl Judge {
    pub fn bytes(&self) -> usize {
        let packed = self.results.iter().flat_map(|own| &own.end.outcome);
        packed.map(|rows| rows.json.len()).sum()
    }

    /// # Errors
    /// Says why the run has failed. A first run is told in the card's thread even then.
    pub fn verdict(&self) -> Result<Verdict, String> {
        let outcomes = self.results.iter().map(|result| &result.end.outcome);
        let unpacked = outcomes
            .clone()
            .map(|own| own.as_ref().ok().map(PackedRows::unpack));
        let mut verdict = Verdict {
            rows: unpacked.collect(),
            alert: None,
            watched: None,
            told: self.last_run.told.clone(),
        };
        if let Some(Err(error)) = outcomes.clone().next()
            && outcomes.clone().all(Result::is_err)
            && !self.due.is_first
        {
            return Err(error.clone());
        }
        if let Some(condition) = &self.condition {
            match self.check(condition, &mut verdict) {
                Ok(()) => {}
                Err(reason) if self.due.is_first => {
                    let post = Some(AlertPost {
                        verdict: words::cannot_be_judged(&reason),
                        holds: false,
                        watched: None,
                        rows: None,
                    });
                    verdict.alert = Some(AlertOutcome {
                        post,
                        ..AlertOutcome::default()
                    });
                }
                Err(reason) => return Err(reason),
            }
        }
        Ok(verdict)
    }

    /// The first run is told only in the card's thread, so it leaves the channel as uninformed as it
    /// was.
    fn check(&self, condition: &Condition, verdict: &mut Verdict) -> Result<(), String> {
        let (Some(result), Some(Some(rows))) = (self.results.first(), verdict.rows.first()) else {
            return Err("its query has failed".to_owned());
        };
        if matches!(condition, Condition::Change { .. }) && !self.may_compare {
            return Err("under a preview, nothing is kept to compare a result with".to_owned());
        }
        let watched = condition.place_among(rows.columns.iter().map(|own| own.name.as_str()))?;
        let figures = Figures::of(rows, &result.shape, watched);
        let earlier = self.earlier(result);
        let check = Check::new(condition, &figures, watched, earlier)?;
        let period = Period::latest_stretch(&result.periods, &self.now);
        let (mut news, mut told) = check.news(&self.last_run.told, period);
        if self.due.is_first || self.lost_post.is_some() {
            news = Some(check.standing());
            told.period = period.filter(|_| check.holds());
        }
        let post = news.map(|news| AlertPost {
            verdict: words::verdict(&words::Verdict {
                condition,
                news: &news,
                lacks_data: check.lacks_data(),
                is_first: self.due.is_first,
                has_earlier: earlier.is_some(),
                lost_post: self.lost_post,
            }),
            holds: check.holds(),
            watched,
            rows: match news {
                News::Holds { rows, .. } | News::NoData { rows, .. } => Some(rows),
                // Of many rows that meet no condition, only a first run shows some.
                News::Ended { .. } | News::DoesNotHold => {
                    (rows.rows.len() > 1 && !self.due.is_first).then(Vec::new)
                }
            },
        });
        verdict.watched = watched;
        if !self.due.is_first {
            verdict.told = told;
        }
        verdict.alert = Some(AlertOutcome {
            holds: check.holds(),
            post,
            makes_up_for: self.lost_post,
        });
        Ok(())
    }

    /// An alert is compared only where its condition asks for that.
    fn compares(&self) -> bool {
        let condition = self.condition.as_ref();
        self.may_compare && condition.is_none_or(|own| matches!(own, Condition::Change { .. }))
    }

    /// A run that was taken by a clock that was ahead is no earlier one.
    fn earlier(&self, result: &QueryResult) -> Option<&Snapshot> {
        let is_earlier = self.last_run.due_ms <= Some(self.due.started_ms);
        let key = LastRun::key_of(&result.allowed_sql);
        let kept = self.last_run.results.get(&key);
        kept.filter(|_| is_earlier && self.compares())
    }

    pub fn finish(self, verdict: Verdict, latest: &LatestDates) -> RunResult {
        let mut to_keep = LastRun {
            told: verdict.told,
            ..LastRun::default()
        };
        let mut all_notes = Vec::new();
        for (result, rows) in self.results.iter().zip(&verdict.rows) {
            let mut notes = SectionNotes {
                has_moving_dates: moving::has_dates(&result.allowed_sql),
                periods: words::periods_in_run(&result.periods, &self.now),
                ..SectionNotes::default()
            };
            if let Some(rows) = rows {
                let snapshot = self.compare(result, rows, verdict.watched, latest, &mut notes);
                let key = LastRun::key_of(&result.allowed_sql);
                to_keep.results.extend(snapshot.map(|own| (key, own)));
            }
            all_notes.push(notes);
        }
        to_keep.due_ms = (!to_keep.results.is_empty()).then_some(self.due.due_ms);

        let is_compared = all_notes.iter().any(|notes| notes.earlier.is_some());
        // After a renewal, the next run is still to be compared with the last regular one.
        let is_kept = to_keep != self.last_run && !(self.due.is_first && is_compared);
        let ends = self.results.into_iter().map(|result| result.end);
        RunResult {
            queries: ends.zip(all_notes).collect(),
            alert: verdict.alert,
            last_due_ms: self.last_run.due_ms.filter(|_| is_compared),
            assumptions: self.assumptions,
            to_keep: serde_json::to_string(&to_keep).ok().filter(|_| is_kept),
        }
    }

    /// Notes the warnings and what the result is compared with. Returns what to keep of it.
    fn compare(
        &self,
        result: &QueryResult,
        rows: &Rows,
        watched: Option<usize>,
        latest: &LatestDates,
        notes: &mut SectionNotes,
    ) -> Option<Snapshot> {
        notes.warnings.clone_from(&result.warnings);
        let found_nothing = found_nothing(rows, &result.shape);
        let staleness = latest.staleness(&result.periods, &self.now);
        notes.warnings.extend(staleness.warning(found_nothing));
        if result
            .periods
            .iter()
            .any(|own| own.has_a_repeated_time(&self.now))
        {
            notes.warnings.push(words::REPEATED_TIME.to_owned());
        }
        let is_an_alert = self.condition.is_some();
        let has_no_data = matches!(staleness, Staleness::StopsEarly { has_none: true, .. });
        if !self.compares() || (has_no_data && !is_an_alert) {
            return None;
        }
        notes.earlier = self.earlier(result).cloned();
        let figures = Figures::of(rows, &result.shape, watched);
        let snapshot = match &notes.earlier {
            Some(earlier) if is_an_alert => figures.snapshot_after(earlier),
            Some(_) | None => figures.snapshot(),
        };
        Some(Snapshot {
            was_partial: matches!(staleness, Staleness::StopsEarly { .. }),
            ..snapshot
        })
    }
}
