//! Downloads a checkpoint from Hugging Face into the cache that its own tools use.
//!
//! A file gets its name only once it is whole, and a snapshot is recorded only once all its files
//! are.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use url::Url;

use crate::config::{Env, Secret};
use crate::system::http;

pub const DEFAULT: &str = "Qwen/Qwen2.5-Coder-1.5B-Instruct";
/// The model that is used when the hub refuses the default.
pub const FALLBACK: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
const INDEX: &str = "model.safetensors.index.json";

/// The commits of the models that the bot chooses by itself, so that a later upload changes nothing
/// here.
const PINNED: [(&str, &str); 2] = [
    (DEFAULT, "2e1fd397ee46e1388853d2af2c993145b0f1098a"),
    (FALLBACK, "31b70e2e869a7173562077fd711b654946d38674"),
];

pub struct Hub {
    endpoint: Url,
    cache: PathBuf,
    token: Option<Secret>,
    is_offline: bool,
    client: reqwest::Client,
}

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error(
        "Hugging Face refused {model} ({status}); check the name, or set HF_TOKEN for a gated model"
    )]
    Refused { model: String, status: StatusCode },
    #[error(
        "cannot download {model} ({cause:#}); check the connection, or set `name` under [model] \
         to a folder that holds it"
    )]
    Failed { model: String, cause: anyhow::Error },
}

impl HubError {
    /// The reason alone, without the advice.
    pub fn cause(&self) -> String {
        match self {
            Self::Refused { status, .. } => format!("Hugging Face answered {status}"),
            Self::Failed { cause, .. } => format!("{cause:#}"),
        }
    }
}

impl Hub {
    /// Follows the same environment variables as Hugging Face's own tools.
    pub fn new(env: &Env) -> anyhow::Result<Self> {
        let folder = |name| env.plain(name).map(PathBuf::from);
        let home = folder("HF_HOME").or_else(|| Some(user_cache(env)?.join("huggingface")));
        Ok(Self {
            endpoint: env
                .plain("HF_ENDPOINT")
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .parse()
                .context("HF_ENDPOINT is not a URL")?,
            cache: folder("HF_HUB_CACHE")
                .or(home.map(|home| home.join("hub")))
                .context("there is no home folder; set HF_HOME")?,
            token: env.get("HF_TOKEN"),
            is_offline: env
                .plain("HF_HUB_OFFLINE")
                .is_some_and(|value| value != "0"),
            client: http::builder()
                .read_timeout(Duration::from_secs(300))
                .build()?,
        })
    }

    /// The folder of a model that has been downloaded whole.
    /// A pin decides only what is downloaded, so a copy from before the pin goes on working.
    pub fn cached(&self, model: &str) -> Option<PathBuf> {
        let main = std::fs::read_to_string(self.repository(model).join("refs/main")).ok();
        let mut commits = pinned(model).into_iter().chain(main.as_deref());
        commits.find_map(|commit| self.whole_snapshot(model, commit.trim()))
    }

    fn whole_snapshot(&self, model: &str, commit: &str) -> Option<PathBuf> {
        let folder = self.repository(model).join("snapshots").join(commit);
        let weights = weight_files(&folder).ok()?;
        let mut files = weights
            .iter()
            .map(String::as_str)
            .chain(["config.json", "tokenizer.json"]);
        files
            .all(|file| folder.join(file).is_file())
            .then_some(folder)
    }

    /// The folder that holds the checkpoint.
    pub async fn fetch(&self, model: &str) -> Result<PathBuf, HubError> {
        if let Some(folder) = self.cached(model) {
            return Ok(folder);
        }
        self.download(model).await.map_err(|cause| {
            cause.downcast().unwrap_or_else(|cause| HubError::Failed {
                model: model.to_owned(),
                cause,
            })
        })
    }

    async fn download(&self, model: &str) -> anyhow::Result<PathBuf> {
        let is_name = |part: &str| {
            !part.starts_with('.')
                && !part.is_empty()
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        anyhow::ensure!(
            model.split('/').count() <= 2 && model.split('/').all(is_name),
            "it is neither a folder nor a Hugging Face id"
        );
        anyhow::ensure!(
            !self.is_offline,
            "it is not in the cache, and HF_HUB_OFFLINE is set"
        );

        // The first file fixes the commit, so that an upload meanwhile cannot mix two checkpoints.
        let config = self
            .get(model, pinned(model).unwrap_or("main"), "config.json")
            .await?;
        let commit = config
            .headers()
            .get("x-repo-commit")
            .and_then(|commit| commit.to_str().ok())
            .filter(|commit| is_name(commit));
        let commit = pinned(model).or(commit).unwrap_or("main").to_owned();
        let folder = self.repository(model).join("snapshots").join(&commit);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        save(config, &folder, "config.json").await?;
        save(
            self.get(model, &commit, "tokenizer.json").await?,
            &folder,
            "tokenizer.json",
        )
        .await?;
        // Only a checkpoint in several files has an index.
        if let Ok(index) = self.get(model, &commit, INDEX).await {
            save(index, &folder, INDEX).await?;
        }
        let mut files = weight_files(&folder)?;
        files.retain(|file| !folder.join(file).is_file());
        let mut size = 0;
        for file in &files {
            anyhow::ensure!(is_name(file), "its index names a file outside its folder");
            // Only the length is wanted, so the response is dropped before its body is read.
            let response = self.get(model, &commit, file).await?;
            size += response.content_length().unwrap_or_default();
        }
        eprintln!(
            "Downloading {model}, {}, into {}. This happens once.",
            DecimalBytes(size),
            self.cache.display()
        );
        for file in &files {
            save(self.get(model, &commit, file).await?, &folder, file).await?;
        }
        if pinned(model).is_none() {
            std::fs::create_dir_all(self.repository(model).join("refs"))?;
            std::fs::write(self.repository(model).join("refs/main"), commit)?;
        }
        Ok(folder)
    }

    async fn get(&self, model: &str, commit: &str, file: &str) -> anyhow::Result<Response> {
        let request = self.client.get(http::join(
            &self.endpoint,
            &format!("{model}/resolve/{commit}/{file}"),
        ));
        let request = self.token.iter().fold(request, |request, token| {
            request.bearer_auth(token.expose())
        });
        let response = request
            .send()
            .await
            .map_err(|error| anyhow!(http::describe(error)))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status if status.is_client_error() => Err(HubError::Refused {
                model: model.to_owned(),
                status,
            }
            .into()),
            status => Err(anyhow!("the hub answered {status}")),
        }
    }

    fn repository(&self, model: &str) -> PathBuf {
        self.cache
            .join(format!("models--{}", model.replace('/', "--")))
    }
}

/// `XDG_CACHE_HOME`, or else `~/.cache`.
pub fn user_cache(env: &Env) -> Option<PathBuf> {
    let chosen = env.plain("XDG_CACHE_HOME").map(PathBuf::from);
    chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

fn pinned(model: &str) -> Option<&'static str> {
    PINNED
        .into_iter()
        .find(|(name, _)| *name == model)
        .map(|(_, commit)| commit)
}

/// Downloads into a file with no name, which the system removes however the process ends.
async fn save(mut response: Response, folder: &Path, name: &str) -> anyhow::Result<()> {
    let style = ProgressStyle::with_template(
        "{msg:20} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
    )?;
    let bar = ProgressBar::new(response.content_length().unwrap_or_default())
        .with_style(style)
        .with_message(name.to_owned());
    let mut unnamed = tempfile::tempfile_in(folder)?;
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| anyhow!(http::describe(error)))?
    {
        unnamed.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();
    std::io::Seek::rewind(&mut unnamed)?;
    let mut whole = tempfile::NamedTempFile::new_in(folder)?;
    std::io::copy(&mut unnamed, whole.as_file_mut())?;
    whole.as_file().sync_all()?;
    whole.persist(folder.join(name))?;
    Ok(())
}

pub fn weight_files(folder: &Path) -> anyhow::Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct WeightIndex {
        weight_map: BTreeMap<String, String>,
    }
    match std::fs::read(folder.join(INDEX)) {
        Ok(index) => Ok(serde_json::from_slice::<WeightIndex>(&index)
            .context(INDEX)?
            .weight_map
            .into_values()
            .collect()),
        Err(_) => Ok(BTreeSet::from(["model.safetensors".to_owned()])),
    }
}
