//! A model's plans: the first, and those that follow from results.

use anyhow::Result;

use super::checker::Checker;
use super::draft::wrong_result;
use super::step::Step;
use crate::agent::{self, Agent, Analysis, Evidence, FurtherPlan, Task};
use crate::job::plan::Plan;
use crate::job::report::Findings;
use crate::job::{Attempt, MAX_ATTEMPTS, Origin, Progress, Rationale};
use crate::model::ModelError;
use crate::system::runtime::offload;

impl Step {
    /// Gives each query of a model's plan the checks that it would get alone.
    pub(super) async fn check_models_plan(
        &self,
        text: &str,
        plan: Plan,
        origin: &Origin,
        task: &Task,
        checker: &Checker<'_>,
    ) -> Progress {
        if self.turn.schedule_request.is_some() || plan.rationale.schedule_request.is_some() {
            let attempt = Attempt {
                sql: text.to_owned(),
                error: "A schedule runs one query, and never a plan.".to_owned(),
                ran: false,
            };
            return Progress::DraftFailed {
                attempt,
                refused: true,
            };
        }
        let checked = match checker.check_plan(text, origin).await {
            Ok(checked) => checked,
            Err(failure) => return *failure,
        };
        let mut queries = Vec::new();
        for mut query in checked {
            if let Some(step) = wrong_result(&query, task) {
                return Progress::Stepped(step.about(text));
            }
            let purpose = &query.rationale.explanation;
            query.rationale.explanation = task.without_figures(purpose, query.sql.text());
            match self
                .check_literals(Box::new(query), task, &checker.schema)
                .await
            {
                Progress::Drafted(query) => queries.push(*query),
                Progress::Stepped(step) => return Progress::Stepped(step.about(text)),
                other => return other,
            }
        }
        checker.planned(queries, plan)
    }

    /// The model that may be shown this turn's results, if there is one.
    pub(super) fn reader_of_results(&self) -> Option<&Agent> {
        let is_wanted = self.turn.investigation.as_ref()?.is_for_a_model()
            && self.turn.call.is_none()
            && self.bot.words_answers
            && !self.bot.rules(&self.turn.database).preview;
        let agent = self.bot.agent.as_ref();
        agent.filter(|agent| is_wanted && agent.reads_results())
    }

    /// Concludes with the tables alone.
    pub(super) async fn show_results(&self) -> Result<Progress> {
        Ok(tables_alone(self.evidence().await?))
    }

    /// Has the model report on the results, or propose a further plan.
    pub(super) async fn analyse(&self, checker: &Checker<'_>, origin: Origin) -> Result<Progress> {
        let Checker {
            source,
            schema,
            trace,
            ..
        } = checker;
        let mut evidence = self.evidence().await?;
        let Some(agent) = self.reader_of_results() else {
            return Ok(tables_alone(evidence));
        };
        for query in self.turn.finished_queries() {
            if !schema.passes(query.sql.text()).await {
                evidence.withhold(query.number);
            }
        }
        let prompt_schema = checker.prompt_schema().await;
        let versions = self.versions().await?;
        let mut task = self.task(source, &prompt_schema, versions).await?;
        task.remarks = self.remarks_in_thread(schema).await;
        let may_go_on = self.turn.may_go_on();
        let room = if may_go_on {
            self.turn.plan_room().queries
        } else {
            0
        };
        task.add_results(&evidence, room);
        self.add_values(&mut task, source, &prompt_schema, versions)
            .await?;

        let database = &source.database;
        let analysis = agent::analyse(agent, &task, &evidence, &prompt_schema, database, trace);
        let Analysis {
            mut findings,
            further,
        } = match analysis.await {
            Ok(analysis) => analysis,
            Err(ModelError::Unavailable(reason)) => return Ok(Progress::Stalled(reason)),
            Err(ModelError::Rejected(_)) => return Ok(tables_alone(evidence)),
        };
        if let Some(investigation) = &self.turn.investigation
            && findings.finding.is_empty()
        {
            findings = Findings {
                partial_period: findings.partial_period,
                ..investigation.found().clone()
            };
        }
        findings.is_out_of_budget = further.is_some() && !may_go_on;
        let Some(FurtherPlan { sql, why }) = further.filter(|_| may_go_on) else {
            return Ok(Progress::Concluded(Box::new(findings)));
        };
        let plan = Plan {
            rationale: Rationale {
                explanation: why,
                ..Rationale::default()
            },
            found: Some(findings.clone()),
            ..Plan::default()
        };
        let is_last_attempt = self.turn.attempts.len() + 1 >= MAX_ATTEMPTS;
        let progress = self
            .check_models_plan(&sql, plan, &origin, &task, checker)
            .await;
        let gives_up = match progress {
            Progress::DraftFailed { .. } => is_last_attempt,
            Progress::Replied(_) => true,
            _ => false,
        };
        if gives_up {
            let unrun = "Further queries were drafted, but did not pass their checks.";
            findings.not_checked.push(unrun.to_owned());
            return Ok(Progress::Concluded(Box::new(findings)));
        }
        Ok(progress)
    }

    async fn evidence(&self) -> Result<Evidence> {
        let queries = self.turn.finished_queries().to_vec();
        let _permit = self.bot.unpacking.acquire().await?;
        let results = self.bot.store.rows_of(&self.turn.id, &queries).await?;
        Ok(offload(move || Evidence::new(queries, results)).await)
    }
}

fn tables_alone(evidence: Evidence) -> Progress {
    Progress::Concluded(Box::new(Findings {
        partial_period: evidence.partial_period,
        ..Findings::default()
    }))
}
