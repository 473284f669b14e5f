//! BigQuery, over REST.
//!
//! No flag makes a job read-only, so every run is preceded by a dry run that must report a SELECT.
//! A job's id comes from its approval, so a retry after a crash joins the job and is not billed
//! again.

mod api;
mod catalog;
mod shards;
mod values;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use url::Url;

use self::api::BigQueryApi;
use super::collect::Collector;
use super::{ReadJob, Result, Settings, Warehouse, WarehouseError};
use crate::config::{DatabaseConfig, Env};
use crate::render::bytes;
use crate::sql::catalog::{Catalog, Table};
use crate::sql::rows::{Estimate, Rows};
use crate::system::http::string;

pub struct BigQuery {
    api: BigQueryApi,
    /// The project that runs, and pays for, the jobs.
    project: String,
    /// Where an unqualified table is looked for.
    dataset: Option<String>,
    settings: Settings,
    max_bytes_billed: u64,
}

/// What BigQuery says of a query without running it.
struct DryRun {
    /// Absent when BigQuery cannot tell.
    bytes: Option<u64>,
    location: String,
}

impl BigQuery {
    pub(super) fn new(url: &Url, config: &DatabaseConfig, env: &Env) -> anyhow::Result<Self> {
        let mut settings = Settings::from(config);
        let dataset = Some(url.path().trim_matches('/').to_owned()).filter(|name| !name.is_empty());
        if settings.schemas.is_empty() {
            settings.schemas.extend(dataset.clone());
        }
        let Some(project) = url.host_str().filter(|_| !settings.schemas.is_empty()) else {
            anyhow::bail!(
                "write the URL as bigquery://PROJECT/DATASET, or list the datasets in `schemas`"
            );
        };
        Ok(Self {
            api: BigQueryApi::new(config, env)?,
            project: project.to_owned(),
            dataset,
            settings,
            max_bytes_billed: config.max_bytes_billed,
        })
    }

    fn query(&self, sql: &str) -> Value {
        let mut query = json!({
        "query": sql,
        "useLegacySql": false,
        "maximumBytesBilled": self.max_bytes_billed.to_string(),
        });
        if let Some(zone) = self.settings.zone_name() {
            query["connectionProperties"] = json!([{ "key": "time_zone", "value": zone }]);
        }
        if let Some(dataset) = &self.dataset {
            query["defaultDataset"] = json!({ "projectId": self.project, "datasetId": dataset });
        }
        query
    }

    async fn dry_run(&self, sql: &str) -> Result<DryRun> {
        let body = json!({ "configuration": { "dryRun": true, "query": self.query(sql) } });
        let job = self.api.post(&[&self.project, "jobs"], &[], &body).await?;
        let statistics = &job["statistics"]["query"];
        if statistics["statementType"] != "SELECT" {
            return Err(WarehouseError::Sql(format!(
                "only a SELECT may run, and the dry run reports {}",
                statistics["statementType"]
            )));
        }
        let processed = string(&statistics["totalBytesProcessed"]).parse().ok();
        if let Some(processed) = processed.filter(|processed| *processed > self.max_bytes_billed) {
            let processed = bytes(processed);
            let cap = bytes(self.max_bytes_billed);
            return Err(WarehouseError::Sql(format!(
                "it would process {processed}, above the cap of {cap}; select fewer columns, or \
                 filter on a partition"
            )));
        }
        // For an external table, or one under a row access policy, the figure is zero or a part of
        // the whole.
        let is_known = !matches!(
            statistics["totalBytesProcessedAccuracy"].as_str(),
            Some("UNKNOWN" | "LOWER_BOUND")
        );
        Ok(DryRun {
            bytes: processed.filter(|_| is_known),
            location: string(&job["jobReference"]["location"]),
        })
    }

    async fn run(&self, sql: &str, id: &str, location: &str, job: &ReadJob) -> Result<Rows> {
        let mut query = self.query(sql);
        if let Some(cap) = job.max_bytes_billed {
            query["maximumBytesBilled"] = cap.to_string().into();
        }
        let body = json!({
            "jobReference": { "projectId": self.project, "jobId": id, "location": location },
            "configuration": {
                "query": query,
                "jobTimeoutMs": job.timeout.as_millis().to_string(),
                "labels": { "app": "countersign" },
            },
        });
        self.api.post(&[&self.project, "jobs"], &[], &body).await?;

        let zone = self.settings.time_zone.clone().unwrap_or(TimeZone::UTC);
        let mut collector = None;
        let mut token = String::new();
        let page_rows = job.max_rows.saturating_add(1).min(10_000).to_string();
        loop {
            let options = [
                ("location", location),
                ("timeoutMs", "10000"),
                ("maxResults", &page_rows),
                ("formatOptions.useInt64Timestamp", "true"),
                ("pageToken", &token),
            ];
            let page = self
                .api
                .get(&[&self.project, "queries", id], &options)
                .await?;
            if page["jobComplete"] != true {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                continue;
            }
            let fields = items(&page["schema"]["fields"]);
            let mut gathered = collector.take().unwrap_or_else(|| {
                Collector::new(fields.iter().map(values::heading).collect(), job)
            });
            for row in items(&page["rows"]) {
                if gathered
                    .push(values::cells(row, fields, &zone))
                    .await?
                    .is_break()
                {
                    return Ok(gathered.finish());
                }
            }
            token = string(&page["pageToken"]);
            if token.is_empty() {
                return Ok(gathered.finish());
            }
            collector = Some(gathered);
        }
    }
}

#[async_trait]
impl Warehouse for BigQuery {
    async fn schema_version(&self) -> Result<String> {
        catalog::version(self).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        catalog::read(self).await
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        let bytes = self.dry_run(sql).await?.bytes;
        Ok(Estimate {
            bytes,
            bytes_cap: bytes.is_none().then_some(self.max_bytes_billed),
            ..Estimate::default()
        })
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let location = job.within_job_limits(self.dry_run(sql)).await?.location;
        let id = format!("countersign_{}", job.key);
        let outcome = job
            .within_job_limits(self.run(sql, &id, &location, job))
            .await;
        // The next try joins the job, and would find nothing but its cancellation.
        let is_wanted = outcome == Err(WarehouseError::Cancelled) && job.hand_over.is_cancelled();
        if matches!(
            outcome,
            Err(WarehouseError::Cancelled | WarehouseError::Timeout(_))
        ) && !is_wanted
            && let Err(error) = self
                .api
                .post(
                    &[&self.project, "jobs", &id, "cancel"],
                    &[("location", &location)],
                    &json!({}),
                )
                .await
        {
            tracing::warn!(
                job = id,
                %error,
                "could not cancel a BigQuery job; its timeout will stop it"
            );
        }
        outcome
    }

    fn bills_by_bytes(&self) -> bool {
        true
    }

    fn can_be_brought_down(&self) -> bool {
        false
    }

    async fn login_can_write(&self) -> Result<bool> {
        catalog::login_can_write(self).await
    }

    async fn has_changed(&self, tables: &[&Table]) -> Result<bool> {
        catalog::has_changed(self, tables).await
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
