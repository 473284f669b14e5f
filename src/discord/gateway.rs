//! The gateway connection, and the brake on its reconnects.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::StreamExt;
use serenity::all::{
    ConnectionStage, Context, Event, GatewayError, GatewayIntents, HttpBuilder, RawEventHandler, ShardManager,
    ShardManagerOptions,
};
use tokio::sync::Mutex;

use super::{Discord, history, interaction, mention};
use crate::bot::Bot;
use crate::http::{backoff, string};
use crate::link::Link;

/// How often the connection is judged.
const WINDOW: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(720);

struct Handler {
    discord: Arc<Discord>,
    bot: Arc<Bot>,
    link: Link,
    sessions: AtomicU32,
}

/// Receives events until the link is stopped.
///
/// # Errors
/// Fails when Discord closes the gateway for a reason that reconnecting cannot mend.
pub async fn listen(discord: Arc<Discord>, bot: Arc<Bot>, link: Link) -> Result<()> {
    // serenity's `Client` would fall back to the real gateway if this call failed, so its shard
    // manager is used directly.
    let ask = discord.rest.get_patiently("gateway", Duration::from_secs(3600));
    let Some(gateway) = link.stop.run_until_cancelled(ask).await.transpose()? else { return Ok(()) };
    let url = Arc::new(Mutex::new(string(&gateway["url"])));
    let handler = Arc::new(Handler { discord: discord.clone(), bot, link: link.clone(), sessions: AtomicU32::new(0) });
    let (manager, mut ended) = ShardManager::new(ShardManagerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: vec![handler.clone()],
        shard_index: 0,
        shard_init: 1,
        shard_total: 1,
        ws_url: url.clone(),
        // The shard takes only its token from this client, which never makes a request.
        http: Arc::new(HttpBuilder::new(discord.rest.token.expose()).client(crate::http::client()?).build()),
        // A mention's text comes without the privileged intent, and direct messages are not wanted.
        intents: GatewayIntents::GUILDS | GatewayIntents::GUILD_MESSAGES,
        presence: None,
    });
    manager.initialize()?;
    let ending = tokio::select! {
        ending = ended.next() => ending,
        () = brake(&manager, &url, &handler) => None,
        () = link.stop.cancelled() => None,
    };
    drop(tokio::time::timeout(Duration::from_secs(2), manager.shutdown_all()).await);
    match ending {
        Some(Err(GatewayError::InvalidAuthentication)) => {
            bail!("Discord's gateway rejected DISCORD_TOKEN; copy a new one from the application's Bot page")
        }
        Some(Err(error)) => bail!("Discord closed the gateway for good: {error}"),
        Some(Ok(())) | None => Ok(()),
    }
}

/// serenity starts a new session every five seconds for as long as sessions fail, and Discord
/// resets a token after a thousand in a day. serenity locks the URL before each connection, so
/// holding that lock holds the next one back, and does nothing to one that is working.
async fn brake(manager: &ShardManager, url: &Mutex<String>, handler: &Handler) {
    let (mut strikes, mut calm_windows) = (0_u32, 0);
    loop {
        tokio::time::sleep(WINDOW).await;
        let is_connected =
            manager.runners.lock().await.values().any(|runner| runner.stage == ConnectionStage::Connected);
        handler.link.set_connected(is_connected);
        if is_connected && handler.sessions.swap(0, Ordering::Relaxed) == 0 {
            calm_windows += 1;
            strikes = if calm_windows >= 15 { 0 } else { strikes };
            continue;
        }
        (strikes, calm_windows) = (strikes + 1, 0);
        if strikes > 2 {
            let pause = backoff(strikes + 2, LONGEST_PAUSE);
            tracing::warn!(pause_s = pause.as_secs(), "Discord's gateway keeps failing; holding back reconnects");
            let _held = url.lock().await;
            tokio::time::sleep(pause).await;
        }
    }
}

#[async_trait]
impl RawEventHandler for Handler {
    async fn raw_event(&self, _: Context, event: Event) {
        let (discord, bot) = (&*self.discord, &self.bot);
        let _in_flight = self.link.tasks.token();
        match event {
            Event::Ready(_) => {
                self.sessions.fetch_add(1, Ordering::Relaxed);
                self.link.set_connected(true);
                history::catch_up(discord, bot).await;
            }
            Event::Resumed(_) => self.link.set_connected(true),
            Event::GuildCreate(created) => {
                let is_own =
                    |role: &&serenity::all::Role| role.tags.bot_id.is_some_and(|id| id.to_string() == discord.user);
                for role in created.guild.roles.values().filter(is_own) {
                    discord.own_roles.insert(role.id);
                }
            }
            Event::MessageCreate(created) if created.message.guild_id.is_some() => {
                mention::handle(discord, bot, &created.message).await
            }
            Event::InteractionCreate(created) => interaction::handle(discord, bot, created.interaction).await,
            _ => {}
        }
    }
}
