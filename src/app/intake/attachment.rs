//! The files that come with a mention. Each is either read, or named as one that was not.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use url::Url;

use crate::app::chat::{ChatError, retry_for};
use crate::config::Secret;
use crate::datafile::FileFormat;
use crate::job::notice::Unread;
use crate::render::{count, line};
use crate::sql::guard::MAX_SQL_CHARS;
use crate::system::http;

const MAX_BYTES: usize = MAX_SQL_CHARS * 4;

/// A file, as its platform describes it.
#[derive(Clone)]
pub struct Attachment {
    pub name: String,
    /// In bytes, if the platform says.
    pub size: Option<usize>,
    /// Whether the platform knows it for SQL or plain text, whatever its name.
    pub is_marked_as_text: bool,
    /// Absent for a file that is kept outside the platform.
    pub download: Option<Download>,
}

#[derive(Clone)]
pub struct Download {
    pub url: Url,
    pub token: Option<Secret>,
    /// What it means when the platform will not hand the file over.
    pub if_refused: &'static str,
}

/// What came of a mention's files.
#[derive(Default)]
pub struct Attached {
    pub text: String,
    /// Whether the file's name says that it holds SQL.
    pub is_sql: bool,
    /// A data file, which has not been fetched yet.
    pub data_file: Option<Attachment>,
    pub unread: Vec<Unread>,
    /// Whether the file that should have been read was not, so that part of the mention is missing.
    pub is_incomplete: bool,
}

/// Reads the first file of SQL or text. Discord turns a long paste into one, and Slack offers to.
/// It also picks the first data file.
pub async fn read(attachments: &[Attachment]) -> Attached {
    let chosen = attachments.iter().position(Attachment::is_text);
    let mut attached = Attached::default();
    for (at, attachment) in attachments.iter().enumerate() {
        let is_chosen = chosen == Some(at);
        let format = FileFormat::of(attachment.name.as_ref());
        let outcome = if is_chosen {
            attachment.text().await
        } else if let Err(advice) = format {
            attached.is_incomplete = true;
            Err(advice.to_string())
        } else if attachment.is_data() && attached.data_file.is_none() {
            attached.data_file = Some(attachment.clone());
            continue;
        } else if attachment.is_data() {
            // An answer from the first alone would pass for one from them all.
            attached.is_incomplete = true;
            Err("a thread has one data file at a time; attach just one".to_owned())
        } else if attachment.is_text() {
            Err("I read only one file with each mention".to_owned())
        } else {
            Err("I read only .sql, .txt, .csv, .tsv, .xlsx and .parquet files".to_owned())
        };
        match outcome {
            Ok(text) => {
                attached.text = text;
                attached.is_sql = attachment.name.to_lowercase().ends_with(".sql");
            }
            Err(reason) => {
                attached.is_incomplete |= is_chosen;
                attached.unread.push(attachment.unread(reason));
            }
        }
    }
    attached
}

impl Attachment {
    /// Says that it was not read, and why.
    pub(super) fn unread(&self, reason: String) -> Unread {
        Unread {
            name: line(&self.name, 80),
            reason,
        }
    }

    /// Its bytes, or `None` if it has more than `max_bytes`.
    ///
    /// # Errors
    /// Gives the reason why it could not be fetched.
    pub(super) async fn contents(&self, max_bytes: usize) -> Result<Option<Vec<u8>>, String> {
        let download = self
            .download
            .as_ref()
            .ok_or("it is kept elsewhere; attach the file itself")?;
        let fetched = retry_for(Duration::from_secs(3), || download.fetch(max_bytes)).await;
        fetched.map_err(|error| match error {
            ChatError::Refused(reason) => reason,
            passing => format!("it could not be fetched ({passing}); please send it again"),
        })
    }

    fn is_data(&self) -> bool {
        matches!(FileFormat::of(self.name.as_ref()), Ok(Some(_)))
    }

    fn is_text(&self) -> bool {
        let name = self.name.to_lowercase();
        let is_text = self.is_marked_as_text || name.ends_with(".sql") || name.ends_with(".txt");
        is_text && !self.is_data()
    }

    /// The file's text, or the reason why there is none.
    async fn text(&self) -> Result<String, String> {
        let Some(bytes) = self.contents(MAX_BYTES).await? else {
            let limit = count(MAX_SQL_CHARS as u64, "character");
            return Err(format!("it is too long; the limit is {limit}"));
        };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err("it is not UTF-8; save it again as UTF-8".to_owned());
        }
        if text.trim().is_empty() {
            return Err("it is empty".to_owned());
        }
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}

impl Download {
    /// Gives `None` for a file that is too large. No redirect is followed.
    async fn fetch(&self, max_bytes: usize) -> Result<Option<Vec<u8>>, ChatError> {
        let client = http::client().map_err(|error| ChatError::Unclear(error.to_string()))?;
        // Fifteen seconds, and one more for each MiB that it may have.
        let timeout = Duration::from_secs(15 + (max_bytes >> 20) as u64);
        let mut request = client.get(self.url.clone()).timeout(timeout);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let response = request.send().await?;
        let status = response.status();
        if status.is_server_error() || status == reqwest::StatusCode::TOO_MANY_REQUESTS {
            return Err(ChatError::Unclear(status.to_string()));
        }
        // Slack answers a token that may not read files with its sign-in page, under status 200.
        let is_page = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        if is_page || !status.is_success() {
            return Err(ChatError::Refused(self.if_refused.to_owned()));
        }
        Ok(http::body(response, max_bytes).await?)
    }
}
