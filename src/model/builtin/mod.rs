//! A small model that runs in this process, on the CPU, so that the bot can be tried with no
//! account.

mod generator;
mod hub;
mod template;
mod transformer;
mod weights;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use self::generator::Generator;
use self::hub::{DEFAULT, FALLBACK, Hub, HubError, user_cache};
use super::{Model, ModelError, ModelRequest, Reply};
use crate::config::Config;
use crate::system::mutex::lock;
use crate::system::runtime::offload;

pub struct Builtin {
    name: String,
    generator: Arc<Mutex<Generator>>,
}

impl Builtin {
    /// `name` is a Hugging Face id or a folder.
    pub async fn open(config: &Config, name: Option<String>) -> Result<Self> {
        let (name, folder) = match name {
            Some(name) if config.folder.join(&name).is_dir() => {
                (name.clone(), config.folder.join(name))
            }
            Some(name) => (name.clone(), Hub::new(&config.env)?.fetch(&name).await?),
            None => Self::fetch_default(&Hub::new(&config.env)?).await?,
        };
        let cache =
            user_cache(&config.env).context("there is no home folder; set XDG_CACHE_HOME")?;
        let loaded = offload(move || Generator::load(&folder, &cache.join("countersign"))).await;
        let generator = loaded.with_context(|| format!("cannot load the model {name}"))?;
        Ok(Self {
            generator: Arc::new(Mutex::new(generator)),
            name,
        })
    }

    /// Dropping the future stops the work at its next token.
    async fn with_generator<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Generator, &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let generator = self.generator.clone();
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        offload(move || {
            let mut generator = lock(&generator);
            work(&mut generator, &stop)
        })
        .await
    }

    async fn fetch_default(hub: &Hub) -> Result<(String, PathBuf)> {
        match hub.fetch(DEFAULT).await {
            Ok(folder) => Ok((DEFAULT.to_owned(), folder)),
            Err(error)
                if matches!(error, HubError::Refused { .. }) || hub.cached(FALLBACK).is_some() =>
            {
                let cause = error.cause();
                tracing::info!(%cause, "{DEFAULT} is not available, so {FALLBACK} is used");
                Ok((FALLBACK.to_owned(), hub.fetch(FALLBACK).await?))
            }
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Model for Builtin {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_small(&self) -> bool {
        true
    }

    async fn read_ahead(&self, request: ModelRequest) {
        let reading = self.with_generator(move |generator, stop| {
            generator.read_fixed_start(&request, &ProgressBar::hidden(), stop)
        });
        // The first question meets any failure again, and reports it.
        drop(reading.await);
    }

    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let request = request.clone();
        let reply = self.with_generator(move |generator, stop| generator.generate(&request, stop));
        let failed = |error| ModelError::Rejected(format!("the built-in model failed: {error:#}"));
        reply.await.map_err(failed)
    }
}

/// The bar shows only on a terminal, and only once it has moved.
fn progress_bar(label: &'static str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {eta} left");
    let style = style.expect("the template is a constant");
    ProgressBar::new(length as u64)
        .with_style(style)
        .with_message(label)
}

/// Makes a file that only its owner can read, and that has its name only once it is whole. It
/// merely saves time later, so a failure is logged and passed over.
fn write_whole(path: &Path, write: impl FnOnce(&mut NamedTempFile) -> Result<()>) {
    let attempt = || {
        let folder = path.parent().context("it has no folder")?;
        std::fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        write(&mut file)?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    if let Err(error) = attempt() {
        tracing::warn!(%error, "cannot keep {}, so the next start is slower", path.display());
    }
}
