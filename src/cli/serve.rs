//! `serve`: a listener and a worker for each platform, until a signal or a fatal error.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::{BoxFuture, join_all};
use tokio_util::sync::CancellationToken;

use super::platforms::Platforms;
use crate::agent::Agent;
use crate::app::bot::{Bot, bind_old_approvals, keep_erasing_files};
use crate::app::worker::pings::keep_pinging;
use crate::config::Config;
use crate::frontend::discord::{self, Discord};
use crate::frontend::mcp::{self, McpServer};
use crate::frontend::slack::{self, Slack, SlackLogin};
use crate::ids::Platform;
use crate::store::Store;
use crate::{model, warehouse};

/// What `serve` and `doctor` say when no model is configured.
pub const NO_MODEL: &str = "serve needs a model; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or set \
    `provider` under [model] (\"builtin\" for a trial)";

/// How long the agents' calls get to be answered at shutdown.
const CALL_DRAIN: Duration = Duration::from_secs(3);

/// Checks the tokens, the store and the databases, and then serves until it is stopped.
pub async fn run(config: Config) -> Result<ExitCode> {
    ensure!(
        config.slack.is_some() || config.discord.is_some(),
        "there is nowhere to serve; add [slack] or [discord], with its `channels`, to bot.toml"
    );
    let clients = mcp::load_clients(&config)?;
    let (slack, discord) = tokio::try_join!(connect_slack(&config), connect_discord(&config))?;
    ensure!(model::provider(&config).is_some(), NO_MODEL);
    let store = Store::open(&config.store_url()?).await?;
    let mut bot = Bot::new(
        &config,
        store.clone(),
        Some(&store),
        config.databases.keys(),
    )?;
    reach_databases(&bot).await?;
    bot.agent = Some(Agent::open(&config).await?);
    let bot = Arc::new(bot);

    for database in bot.sources.keys() {
        tokio::spawn(keep_catalog_fresh(bot.clone(), database.clone()));
    }
    tokio::spawn(keep_erasing_files(bot.clone()));
    tokio::spawn(keep_pinging(bot.clone()));
    let mut signal = std::pin::pin!(signal()?);
    let mut platforms = Platforms::new(bot.clone())?;
    if let Some(slack) = slack {
        platforms.start(Platform::Slack, slack, slack::listen);
    }
    if let Some(discord) = discord {
        platforms.start(Platform::Discord, async { Ok(discord) }, discord::listen);
    }
    let stop_mcp = CancellationToken::new();
    let mut serving_mcp = None;
    if let Some(own) = &config.mcp {
        let server = McpServer {
            paged: Default::default(),
            bot: bot.clone(),
            clients,
            chats: platforms.chats.clone(),
            stop: stop_mcp.clone(),
        };
        serving_mcp = Some(server.start(own).await?);
    }
    if let Some(address) = config.telemetry.listen {
        super::health::start(address, bot.clone(), platforms.listeners.clone()).await?;
    }
    let model = bot.agent.as_ref().map(|agent| agent.model().name());
    tracing::info!(
        model,
        databases = bot.sources.len(),
        channels = bot.channels.len(),
        tracing = bot.telemetry.is_tracing(),
        "serving"
    );

    let outcome = tokio::select! {
        () = &mut signal => Ok(()),
        failure = platforms.failure() => Err(failure),
    };
    tracing::info!("stopping; finishing the work in hand");
    let drain = async {
        stop_mcp.cancel();
        if let Some(serving) = serving_mcp {
            drop(tokio::time::timeout(CALL_DRAIN, serving).await);
        }
        platforms.stop().await;
        bot.files.close();
        tokio::join!(
            bot.telemetry.flush(),
            tokio::time::timeout(Duration::from_secs(2), bot.store.close())
        )
    };
    tokio::select! {
        _ = drain => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

/// Gives Slack as a future, because a workspace that is being migrated must not hold Discord back.
async fn connect_slack(config: &Config) -> Result<Option<BoxFuture<'static, Result<Slack>>>> {
    let Some(platform) = &config.slack else {
        return Ok(None);
    };
    let login = SlackLogin::new(config, platform)?;
    Ok(Some(match login.attempt().await? {
        Some(slack) => Box::pin(async { Ok(slack) }),
        None => Box::pin(login.wait()),
    }))
}

async fn connect_discord(config: &Config) -> Result<Option<Discord>> {
    let Some(platform) = &config.discord else {
        return Ok(None);
    };
    Ok(Some(Discord::connect(config, platform).await?))
}

/// A database that is down is left to its own turns, which wait for it, as long as another is up.
async fn reach_databases(bot: &Bot) -> Result<()> {
    let databases: Vec<_> = bot
        .sources
        .values()
        .map(|source| &source.database)
        .collect();
    let outcomes = join_all(databases.iter().map(|database| database.schema())).await;
    let is_any_up = outcomes.iter().any(Result::is_ok);
    for (database, outcome) in databases.into_iter().zip(outcomes) {
        match outcome {
            Ok(_) => bind_old_approvals(&bot.store, database).await?,
            Err(error @ warehouse::WarehouseError::Unavailable(_)) if is_any_up => {
                tracing::warn!(
                    "{}; the others are served meanwhile",
                    super::describe(&database.describe_error(error))
                );
            }
            Err(error) => return Err(database.describe_error(error)),
        }
    }
    Ok(())
}

async fn keep_catalog_fresh(bot: Arc<Bot>, database: String) {
    let source = &bot.sources[&database];
    let mut is_rebound = false;
    loop {
        tokio::time::sleep(Duration::from_secs(30)).await;
        // This repeats until it works, as the database may have been down at the start.
        is_rebound = is_rebound
            || bind_old_approvals(&bot.store, &source.database)
                .await
                .is_ok();
        source.refresh_ahead(Instant::now()).await;
    }
}

/// The handlers are installed at once, before the future is first polled.
#[cfg(unix)]
fn signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
