//! BigQuery's endpoint, its credentials and its errors.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use gcp_auth::{CustomServiceAccount, TokenProvider};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use crate::config::{DatabaseConfig, Env, Secret};
use crate::system::http;
use crate::system::retry::backoffs;
use crate::warehouse::collect::MAX_ROW_BYTES;
use crate::warehouse::{Result, WarehouseError};

/// The read-only scope cannot cancel a job.
const SCOPE: &str = "https://www.googleapis.com/auth/bigquery";
const RETRIES: usize = 2;

/// A resource, or BigQuery's words for what it could not find.
type Found = std::result::Result<Value, String>;

pub struct BigQueryApi {
    client: reqwest::Client,
    base: Url,
    fixed_token: Option<Secret>,
    key_file: Option<String>,
    provider: OnceCell<Arc<dyn TokenProvider>>,
}

impl BigQueryApi {
    /// Notes where credentials come from, and fetches none yet.
    pub fn new(config: &DatabaseConfig, env: &Env) -> anyhow::Result<Self> {
        let base = config
            .api_url
            .clone()
            .map_or_else(|| "https://bigquery.googleapis.com".parse(), Ok)?;
        Ok(Self {
            client: http::client()?,
            base,
            fixed_token: env.get("BIGQUERY_ACCESS_TOKEN"),
            key_file: env.plain("GOOGLE_APPLICATION_CREDENTIALS"),
            provider: OnceCell::new(),
        })
    }

    /// `path` starts with the project. Empty options are left out.
    pub async fn get(&self, path: &[&str], options: &[(&str, &str)]) -> Result<Value> {
        self.call(Method::GET, path, options, None)
            .await?
            .map_err(WarehouseError::Sql)
    }

    pub async fn find(&self, path: &[&str]) -> Result<Option<Value>> {
        Ok(self.call(Method::GET, path, &[], None).await?.ok())
    }

    /// Sends a body. An error that BigQuery reports counts as the statement's fault.
    pub async fn post(
        &self,
        path: &[&str],
        options: &[(&str, &str)],
        body: &Value,
    ) -> Result<Value> {
        self.call(Method::POST, path, options, Some(body))
            .await?
            .map_err(WarehouseError::Sql)
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        options: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Found> {
        let mut url = http::join(&self.base, "bigquery/v2/projects");
        url.path_segments_mut()
            .map_err(|()| WarehouseError::Fatal("`api_url` is not an HTTP address".to_owned()))?
            .extend(path);
        let options: Vec<_> = options
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let try_once = || async {
            let request = self.client.request(method.clone(), url.clone());
            let mut request = request.query(&options).timeout(Duration::from_secs(30));
            if let Some(body) = body {
                request = request.json(body);
            }
            match self.token().await {
                Ok(Some(token)) => request = request.bearer_auth(token.expose()),
                Ok(None) => {}
                // A failure to get a token is not retried.
                Err(error) => return Ok(Err(error)),
            }
            send(request).await.map(Ok)
        };
        try_once
            .retry(backoffs(Duration::from_secs(8)).take(RETRIES))
            .when(|error| matches!(error, WarehouseError::Unavailable(_)))
            .await?
    }

    /// Google's credentials are never looked for on behalf of an address without TLS, such as an
    /// emulator's.
    async fn token(&self) -> Result<Option<Secret>> {
        if self.fixed_token.is_some() || self.base.scheme() != "https" {
            return Ok(self.fixed_token.clone());
        }
        let provider = self
            .provider
            .get_or_try_init(|| self.find_credentials())
            .await?;
        let token = provider.token(&[SCOPE]).await;
        let token = token.map_err(|error| {
            WarehouseError::Unavailable(format!(
                "Google gave no token for the credentials: {error}"
            ))
        })?;
        Ok(Some(token.as_str().to_owned().into()))
    }

    async fn find_credentials(&self) -> Result<Arc<dyn TokenProvider>> {
        let Some(path) = &self.key_file else {
            let advice = "no Google credentials were found; set GOOGLE_APPLICATION_CREDENTIALS to \
                a service account's key file, or run `gcloud auth application-default login`";
            return gcp_auth::provider()
                .await
                .map_err(|_| WarehouseError::Unavailable(advice.to_owned()));
        };
        // The library's own message may quote the file, and the variable may hold a key by mistake.
        match CustomServiceAccount::from_file(path) {
            Ok(account) => Ok(Arc::new(account)),
            Err(gcp_auth::Error::Io(_, cause)) => Err(WarehouseError::Fatal(format!(
                "the file that GOOGLE_APPLICATION_CREDENTIALS names cannot be read ({cause})"
            ))),
            Err(_) => Err(WarehouseError::Fatal(
                "GOOGLE_APPLICATION_CREDENTIALS takes only a service account's key file, not a \
                 user's login or a workload identity's configuration; unset it to use gcloud's \
                 login or the machine's own account"
                    .to_owned(),
            )),
        }
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<Found> {
    let unavailable = |error| WarehouseError::Unavailable(http::describe(error));
    let response = request.send().await.map_err(unavailable)?;
    let status = response.status();
    // A page is kept to about 10 MB, unless a single row is larger.
    let body = http::body(response, MAX_ROW_BYTES * 5)
        .await
        .map_err(unavailable)?
        .ok_or(WarehouseError::RowTooLarge)?;
    let reply = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let message = reply["error"]["message"]
        .as_str()
        .map_or_else(|| status.to_string(), str::to_owned);
    match (
        status,
        reply["error"]["errors"][0]["reason"]
            .as_str()
            .unwrap_or_default(),
    ) {
        _ if status.is_success() && reply.is_object() => Ok(Ok(reply)),
        (_, "notFound") => Ok(Err(message)),
        // The job exists already, from an earlier try.
        (StatusCode::CONFLICT, "duplicate") => Ok(Ok(Value::Null)),
        (_, "invalidQuery" | "invalid" | "bytesBilledLimitExceeded" | "resourcesExceeded") => {
            Err(WarehouseError::Sql(message))
        }
        (_, "rateLimitExceeded" | "backendError" | "internalError" | "badGateway") => {
            Err(WarehouseError::Unavailable(message))
        }
        _ if status.is_client_error() => Err(WarehouseError::Fatal(format!(
            "BigQuery answered: {message}"
        ))),
        _ => Err(WarehouseError::Unavailable(message)),
    }
}

/// The project, the dataset and the table that a reference names.
pub fn path(reference: &Value) -> [String; 3] {
    ["projectId", "datasetId", "tableId"].map(|part| http::string(&reference[part]))
}
