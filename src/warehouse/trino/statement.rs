//! One statement, and its reply page by page.

use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::regex;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::Trino;
use crate::render::line;
use crate::sql::rows::{Heading, Kind};
use crate::warehouse::introspect::TextRow;
use crate::warehouse::stream::RowStream;
use crate::warehouse::{Result, WarehouseError, endpoint};

const MAX_PAGE_BYTES: usize = 32 << 20;

pub struct TrinoStatement<'a> {
    trino: &'a Trino,
    sql: String,
    /// For the server to enforce, in place of its own.
    time_limit: Option<Duration>,
    /// Present for as long as the statement has not ended.
    next: Option<Url>,
    columns: Vec<TrinoColumn>,
    rows: VecDeque<Vec<Box<RawValue>>>,
}

/// One reply. Its numbers are kept as they were written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TrinoPage {
    /// Required, so that JSON which is not Trino's fails to parse.
    #[serde(rename = "id")]
    _id: String,
    next_uri: Option<Url>,
    columns: Option<Vec<TrinoColumn>>,
    data: Option<VecDeque<Vec<Box<RawValue>>>>,
    error: Option<TrinoError>,
}

#[derive(Deserialize)]
struct TrinoColumn {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
}

/// A statement's failure, which comes under status 200.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TrinoError {
    message: Option<String>,
    error_name: String,
    error_type: String,
}

impl<'a> TrinoStatement<'a> {
    /// Sends nothing yet.
    pub fn new(trino: &'a Trino, sql: &str, time_limit: Option<Duration>) -> Self {
        Self {
            trino,
            sql: sql.to_owned(),
            time_limit,
            next: None,
            columns: Vec::new(),
            rows: VecDeque::new(),
        }
    }

    /// Only the path is taken from the server, so that the login goes to no other origin.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let endpoint = &self.trino.endpoint;
        let mut url = endpoint.base.clone();
        url.set_path(path);
        endpoint.client.request(method, url)
    }

    /// A statement starts only when its first page is asked for, so this is safe to repeat.
    fn submission(&self) -> RequestBuilder {
        let trino = self.trino;
        let limit = self
            .time_limit
            .map(|limit| format!("query_max_run_time={}s", limit.as_secs()));
        let zone = trino.settings.zone_name();
        let headers = [
            ("X-Trino-Source", Some("countersign")),
            ("X-Trino-Catalog", Some(trino.catalog.as_str())),
            ("X-Trino-Schema", trino.schema.as_deref()),
            ("X-Trino-Time-Zone", zone),
            ("X-Trino-Session", limit.as_deref()),
            // Without it, times are cut to milliseconds.
            ("X-Trino-Client-Capabilities", Some("PARAMETRIC_DATETIME")),
        ];
        let mut request = self
            .request(Method::POST, "/v1/statement")
            .body(self.sql.clone());
        for (name, value) in headers {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        request
    }

    /// Says whether there was a further page.
    async fn advance(&mut self) -> Result<bool> {
        let Some(next) = &self.next else {
            return Ok(false);
        };
        let response = self
            .trino
            .endpoint
            .send(|| self.request(Method::GET, next.path()))
            .await?;
        self.take_page(response).await.map(|()| true)
    }

    async fn take_page(&mut self, response: reqwest::Response) -> Result<()> {
        let status = response.status();
        if matches!(status.as_u16(), 404 | 410) && self.next.is_some() {
            return Err(WarehouseError::Interrupted(
                "it no longer knows the query".to_owned(),
            ));
        }
        let body = endpoint::page(response, MAX_PAGE_BYTES).await?;
        let page = serde_json::from_slice::<TrinoPage>(&body)
            .ok()
            .filter(|_| status.is_success());
        let page = page.ok_or_else(|| self.trino.endpoint.failure(status))?;
        self.next = page.next_uri;
        if let Some(error) = page.error {
            return Err(error.into());
        }
        if let Some(columns) = page.columns {
            self.columns = columns;
        }
        self.rows.extend(page.data.into_iter().flatten());
        Ok(())
    }
}

#[async_trait]
impl RowStream for TrinoStatement<'_> {
    async fn start(&mut self) -> Result<Vec<Heading>> {
        let response = self.trino.endpoint.send(|| self.submission()).await?;
        self.take_page(response).await?;
        while self.columns.is_empty() && self.advance().await? {}
        Ok(self.columns.iter().map(TrinoColumn::heading).collect())
    }

    async fn next_row(&mut self) -> Result<Option<TextRow>> {
        while self.rows.is_empty() && self.advance().await? {}
        let row = self.rows.pop_front();
        Ok(row.map(|row| {
            row.iter()
                .zip(&self.columns)
                .map(|(cell, column)| column.text_of(cell))
                .collect()
        }))
    }

    async fn close(&mut self) {
        if let Some(next) = self.next.take() {
            let cancel = || self.request(Method::DELETE, next.path());
            drop(self.trino.endpoint.send_once(cancel).await);
        }
    }
}

impl TrinoColumn {
    fn heading(&self) -> Heading {
        let kind = match self.data_type.as_str() {
            own if regex!(r"^(?:\w*int|integer|real|double|decimal\(.*)$").is_match(own) => {
                Kind::Number
            }
            own if regex!(r"^(?:var)?char").is_match(own) => Kind::Text,
            own if own == "date" || own.starts_with("timestamp") => Kind::Date,
            _ => Kind::Other,
        };
        Heading::new(&self.name, kind)
    }

    /// An array, a map or a row stays the JSON that it came as.
    fn text_of(&self, cell: &RawValue) -> Option<String> {
        let text = serde_json::from_str::<Option<String>>(cell.get());
        let text = text.unwrap_or_else(|_| Some(cell.get().to_owned()))?;
        if self.data_type == "varbinary"
            && let Ok(bytes) = BASE64_STANDARD.decode(&text)
        {
            return Some(format!("0x{}", hex::encode(bytes)));
        }
        Some(text)
    }
}

impl From<TrinoError> for WarehouseError {
    fn from(error: TrinoError) -> Self {
        let message = line(error.message.as_ref().unwrap_or(&error.error_name), 1000);
        match (error.error_type.as_str(), error.error_name.as_str()) {
            (
                _,
                "SERVER_STARTING_UP"
                | "SERVER_SHUTTING_DOWN"
                | "NO_NODES_AVAILABLE"
                | "QUERY_QUEUE_FULL",
            ) => Self::Unavailable(message),
            ("USER_ERROR" | "INSUFFICIENT_RESOURCES", _) => Self::Sql(message),
            _ => Self::Interrupted(message),
        }
    }
}
