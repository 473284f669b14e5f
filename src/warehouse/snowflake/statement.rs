//! One statement, and its result partition by partition.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Duration;

use async_trait::async_trait;
use flate2::read::MultiGzDecoder;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Snowflake;
use super::values::SnowflakeColumn;
use crate::ids::digest;
use crate::render::line;
use crate::sql::rows::Heading;
use crate::system::http;
use crate::system::runtime::offload_if_large;
use crate::warehouse::introspect::TextRow;
use crate::warehouse::stream::RowStream;
use crate::warehouse::{ReadJob, Result, WarehouseError, endpoint};

/// The size limit of a partition, compressed or not.
const MAX_PARTITION_BYTES: usize = 128 << 20;
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);

pub struct SnowflakeStatement<'a> {
    snowflake: &'a Snowflake,
    sql: String,
    timeout: Duration,
    /// Snowflake does not run a request again if it comes with the same id.
    request_id: String,
    /// Fires when another worker will join the statement, which must then go on.
    hand_over: CancellationToken,
    handle: String,
    is_running: bool,
    shape: ResultMetadata,
    next_partition: usize,
    rows: VecDeque<TextRow>,
    rows_given: u64,
}

/// Any reply. A later partition has only its rows.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SnowflakeReply {
    message: String,
    statement_handle: String,
    result_set_meta_data: Option<ResultMetadata>,
    data: Option<VecDeque<TextRow>>,
}

/// What the first partition says of the whole result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResultMetadata {
    num_rows: u64,
    row_type: Vec<SnowflakeColumn>,
    partition_info: Vec<Value>,
}

impl<'a> SnowflakeStatement<'a> {
    /// Sends nothing yet.
    pub fn new(snowflake: &'a Snowflake, sql: &str, timeout: Duration) -> Self {
        Self {
            snowflake,
            sql: sql.to_owned(),
            timeout,
            request_id: uuid_of(&fastrand::u128(..).to_string()),
            hand_over: CancellationToken::new(),
            handle: String::new(),
            is_running: false,
            shape: ResultMetadata::default(),
            next_partition: 1,
            rows: VecDeque::new(),
            rows_given: 0,
        }
    }

    /// A statement that a later try of the same job joins, so that it is not billed twice.
    pub fn of_job(snowflake: &'a Snowflake, sql: &str, job: &ReadJob) -> Self {
        Self {
            request_id: uuid_of(&format!("{}\n{sql}", job.key)),
            hand_over: job.hand_over.clone(),
            ..Self::new(snowflake, sql, job.timeout)
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let endpoint = &self.snowflake.endpoint;
        let url = http::join(&endpoint.base, &format!("api/v2/statements{path}"));
        let request = endpoint.client.request(method, url);
        request.header(ACCEPT, "application/json")
    }

    fn submission(&self) -> RequestBuilder {
        let snowflake = self.snowflake;
        let mut body = json!({
            "statement": self.sql,
            // The bot's own timeout fires first. This one stops the query if the bot has died.
            "timeout": self.timeout.as_secs() + 2,
            "database": snowflake.database,
            "schema": snowflake.schema,
            "parameters": { "query_tag": "countersign", "multi_statement_count": 1 },
        });
        for (key, name) in [
            ("warehouse", &snowflake.warehouse),
            ("role", &snowflake.role),
        ] {
            if let Some(name) = name {
                body[key] = json!(name);
            }
        }
        if let Some(zone) = snowflake.settings.zone_name() {
            body["parameters"]["timezone"] = json!(zone);
        }
        let options = [
            ("requestId", self.request_id.as_str()),
            ("retry", "true"),
            ("async", "true"),
        ];
        self.request(Method::POST, "").query(&options).json(&body)
    }

    /// Gives a reply that has a result, or that says the statement is still running.
    async fn exchange(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<(StatusCode, SnowflakeReply)> {
        let endpoint = &self.snowflake.endpoint;
        let response = endpoint.send(request).await?;
        let status = response.status();
        let body = endpoint::page(response, MAX_PARTITION_BYTES).await?;
        let reply = offload_if_large(body.len(), move || read_reply(body)).await?;
        let message = reply.as_ref().map(|reply| line(&reply.message, 1000));
        match (status.as_u16(), reply, message) {
            (200 | 202, Some(reply), _) => Ok((status, reply)),
            (408, ..) => Err(WarehouseError::Timeout(self.timeout)),
            (422, _, Some(message)) => Err(WarehouseError::Sql(message)),
            (400 | 401 | 403, _, Some(message)) => Err(WarehouseError::Fatal(format!(
                "Snowflake refused the request ({message}); check the account, the role, and the \
                 key or token"
            ))),
            _ => Err(endpoint.failure(status)),
        }
    }
}

#[async_trait]
impl RowStream for SnowflakeStatement<'_> {
    async fn start(&mut self) -> Result<Vec<Heading>> {
        let (mut status, mut reply) = self.exchange(|| self.submission()).await?;
        let is_a_uuid = regex::regex!(r"^[0-9a-fA-F-]{36}$").is_match(&reply.statement_handle);
        if !is_a_uuid {
            return Err(self.snowflake.endpoint.failure(status));
        }
        self.handle = format!("/{}", reply.statement_handle);
        let mut pause = FIRST_POLL;
        while status == StatusCode::ACCEPTED {
            self.is_running = true;
            tokio::time::sleep(pause).await;
            pause = LONGEST_POLL.min(pause * 2);
            let polled = self
                .exchange(|| self.request(Method::GET, &self.handle))
                .await;
            self.is_running = matches!(polled, Err(WarehouseError::Unavailable(_)));
            (status, reply) = polled?;
        }
        self.shape = reply.result_set_meta_data.ok_or_else(incomplete)?;
        self.rows = reply.data.unwrap_or_default();
        Ok(self
            .shape
            .row_type
            .iter()
            .map(SnowflakeColumn::heading)
            .collect())
    }

    async fn next_row(&mut self) -> Result<Option<TextRow>> {
        while self.rows.is_empty() && self.next_partition < self.shape.partition_info.len() {
            let partition = [("partition", self.next_partition)];
            let (_, reply) = self
                .exchange(|| self.request(Method::GET, &self.handle).query(&partition))
                .await?;
            self.rows = reply.data.ok_or_else(incomplete)?;
            self.next_partition += 1;
        }
        let Some(row) = self.rows.pop_front() else {
            return if self.rows_given < self.shape.num_rows {
                Err(incomplete())
            } else {
                Ok(None)
            };
        };
        self.rows_given += 1;
        let zone = self.snowflake.time_zone();
        let cells = row.into_iter().zip(&self.shape.row_type);
        Ok(Some(
            cells
                .map(|(cell, column)| Some(column.text_of(cell?, &zone)))
                .collect(),
        ))
    }

    async fn close(&mut self) {
        if self.is_running && !self.hand_over.is_cancelled() {
            let path = format!("{}/cancel", self.handle);
            let cancel = || self.request(Method::POST, &path).json(&json!({}));
            drop(self.snowflake.endpoint.send_once(cancel).await);
        }
    }
}

/// Gives `None` for what is no reply of Snowflake's. Later partitions come compressed.
fn read_reply(mut body: Vec<u8>) -> Result<Option<SnowflakeReply>> {
    if body.starts_with(&[0x1f, 0x8b]) {
        let mut inflated = Vec::new();
        let mut decoder = MultiGzDecoder::new(&body[..]).take(MAX_PARTITION_BYTES as u64 + 1);
        if decoder
            .read_to_end(&mut inflated)
            .map_err(|_| incomplete())?
            > MAX_PARTITION_BYTES
        {
            return Err(WarehouseError::RowTooLarge);
        }
        body = inflated;
    }
    Ok(serde_json::from_slice(&body).ok())
}

fn incomplete() -> WarehouseError {
    WarehouseError::Interrupted("part of the result is missing from its reply".to_owned())
}

/// The same text always gives the same UUID.
fn uuid_of(text: &str) -> String {
    let hex = digest([text]);
    format!(
        "{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..15],
        &hex[15..18],
        &hex[18..30]
    )
}
