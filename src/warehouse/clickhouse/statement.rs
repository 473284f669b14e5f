//! One statement, and its reply line by line.
//!
//! An error can follow the rows, under status 200. So a result counts as whole only if its reply
//! ends properly, and with a row.

use async_trait::async_trait;
use bytes::BytesMut;
use regex::regex;
use reqwest::{RequestBuilder, Response};

use super::ClickHouse;
use super::values::{self, ClickHouseColumn};
use crate::render::line;
use crate::sql::rows::Heading;
use crate::warehouse::collect::MAX_ROW_BYTES;
use crate::warehouse::endpoint::cut_off;
use crate::warehouse::introspect::TextRow;
use crate::warehouse::stream::RowStream;
use crate::warehouse::{Result, WarehouseError};

const FORMAT: &str = "TabSeparatedWithNamesAndTypes";
/// How much of an error is read.
const ERROR_BYTES: usize = 64 << 10;

pub struct ClickHouseStatement<'a> {
    clickhouse: &'a ClickHouse,
    sql: String,
    settings: Vec<(&'static str, String)>,
    id: String,
    /// Whether the server may be at work on it.
    may_be_running: bool,
    response: Option<Response>,
    unread: BytesMut,
    columns: Vec<ClickHouseColumn>,
    /// Whether the server frames a late error, as it does from version 25.11 on.
    frames_errors: bool,
    /// On an older server, a line that starts like an error. In a result of one column it could
    /// also be a value.
    suspect: Option<String>,
    ends_like_an_error: bool,
}

impl<'a> ClickHouseStatement<'a> {
    /// Sends nothing yet.
    pub fn new(
        clickhouse: &'a ClickHouse,
        sql: &str,
        settings: Vec<(&'static str, String)>,
    ) -> Self {
        Self {
            clickhouse,
            sql: sql.to_owned(),
            settings,
            id: format!("countersign-{:032x}", fastrand::u128(..)),
            may_be_running: false,
            response: None,
            unread: BytesMut::new(),
            columns: Vec::new(),
            frames_errors: false,
            suspect: None,
            ends_like_an_error: false,
        }
    }

    fn request(&self, sql: String) -> RequestBuilder {
        let ClickHouse {
            endpoint, server, ..
        } = self.clickhouse;
        let database = server.option("dbname").or(server.database());
        endpoint
            .client
            .post(endpoint.base.clone())
            .query(&[("database", database)])
            .body(sql)
    }

    /// Adds the next part of the reply to what is unread. Says whether there was one.
    async fn read_more(&mut self) -> Result<bool> {
        let Some(response) = &mut self.response else {
            return Ok(false);
        };
        let chunk = response.chunk().await.map_err(cut_off)?;
        self.unread
            .extend_from_slice(chunk.as_deref().unwrap_or_default());
        Ok(chunk.is_some())
    }

    async fn next_line(&mut self) -> Result<Option<BytesMut>> {
        let mut searched = 0;
        loop {
            if let Some(at) = self.unread[searched..]
                .iter()
                .position(|&byte| byte == b'\n')
            {
                let mut line = self.unread.split_to(searched + at + 1);
                line.truncate(line.len() - 1);
                return Ok(Some(line));
            }
            searched = self.unread.len();
            // An escape spells one byte in two.
            if searched > 2 * MAX_ROW_BYTES {
                return Err(WarehouseError::RowTooLarge);
            }
            match self.read_more().await {
                Ok(true) => {}
                Ok(false) if self.unread.is_empty() => return Ok(None),
                Ok(false) | Err(_) => return Err(self.error_from(&[]).await),
            }
        }
    }

    /// The error that starts with these bytes, or with an earlier line, and fills the rest of the
    /// reply.
    async fn error_from(&mut self, start: &[u8]) -> WarehouseError {
        while self.unread.len() < ERROR_BYTES && self.read_more().await == Ok(true) {}
        let rest = [start, b"\n", &self.unread].concat();
        let explained = explain(&String::from_utf8_lossy(&rest));
        let explained = explained.or_else(|| explain(self.suspect.as_ref()?));
        self.may_be_running = explained.is_none();
        explained.unwrap_or(WarehouseError::Unavailable(
            "its reply was cut off".to_owned(),
        ))
    }
}

#[async_trait]
impl RowStream for ClickHouseStatement<'_> {
    async fn start(&mut self) -> Result<Vec<Heading>> {
        let endpoint = &self.clickhouse.endpoint;
        self.may_be_running = true;
        let request = || {
            let request = self.request(self.sql.clone());
            let own = [("query_id", self.id.as_str()), ("default_format", FORMAT)];
            request.query(&own).query(&self.settings)
        };
        let sent = endpoint.send_once(request).await;
        let response = self.response.insert(sent?);
        let status = response.status();
        self.frames_errors = response
            .headers()
            .contains_key("x-clickhouse-exception-tag");
        if !status.is_success() {
            let error = self.error_from(&[]).await;
            let is_explained = !std::mem::take(&mut self.may_be_running);
            return Err(if is_explained {
                error
            } else {
                endpoint.failure(status)
            });
        }
        let names = self.next_line().await?.unwrap_or_default();
        let types = self.next_line().await?.unwrap_or_default();
        let Some(columns) = values::columns(&names, &types) else {
            return Err(self.error_from(&[&names[..], b"\n", &types].concat()).await);
        };
        self.columns = columns;
        Ok(self
            .columns
            .iter()
            .map(|column| column.heading.clone())
            .collect())
    }

    async fn next_row(&mut self) -> Result<Option<TextRow>> {
        let Some(line) = self.next_line().await? else {
            self.may_be_running = false;
            let error = self.suspect.as_deref().filter(|_| self.ends_like_an_error);
            return error.and_then(explain).map_or(Ok(None), Err);
        };
        // Newer servers frame an error with carriage returns, which a value would have escaped.
        let row = values::row(&line, &self.columns).filter(|_| !line.contains(&b'\r'));
        let Some(row) = row else {
            return Err(self.error_from(&line).await);
        };
        if self.frames_errors {
            return Ok(Some(row));
        }
        let last = row.last().cloned().flatten().unwrap_or_default();
        let starts_an_error =
            regex!(r"Code: \d+[.,] (?:e\.displayText\(\) = )?DB::\w*Exception").is_match(&last);
        self.ends_like_an_error = starts_an_error || last.contains("(version ");
        if starts_an_error {
            self.suspect = Some(last);
        }
        Ok(Some(row))
    }

    async fn close(&mut self) {
        self.response = None;
        if self.may_be_running {
            let kill = || self.request(format!("KILL QUERY WHERE query_id = '{}'", self.id));
            drop(self.clickhouse.endpoint.send_once(kill).await);
        }
    }
}

/// Gives `None` for text that holds no error of ClickHouse's.
fn explain(text: &str) -> Option<WarehouseError> {
    let found = regex!(r"Code: (\d+)[.,] (?:e\.displayText\(\) = )?(?:DB::\w*Exception: )?(.*)")
        .captures(text)?;
    // What follows offers names in place of a mistaken one, or spells views out. Either may be
    // hidden.
    let tail = regex!(
        r"(?i)[.,:]? ?(?:maybe you mean|in scope |while (?:executing|processing)|\(version ).*"
    );
    let message = line(&tail.replace(&found[2], ""), 1000);
    Some(match &found[1] {
        "192" | "193" | "194" | "516" => {
            WarehouseError::Fatal("ClickHouse refused the login; check it in `url`".to_owned())
        }
        // An unknown database, and the limit of a quota.
        "81" | "201" => WarehouseError::Fatal(message),
        // Too many queries at once, a network's failures, and no replica to be had.
        "202" | "209" | "210" | "279" => WarehouseError::Unavailable(message),
        "394" => WarehouseError::Interrupted(message),
        _ => WarehouseError::Sql(message),
    })
}
