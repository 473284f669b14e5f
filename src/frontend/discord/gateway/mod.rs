//! The gateway: one connection at a time, resumed where Discord allows it and replaced where not.
//!
//! Invariant: every wait on Discord has a deadline, so a connection that stalls is always replaced.

mod budget;
mod connection;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::all::{GatewayIntents, Message, RoleId};
use tokio::time::Instant;
use url::Url;

use self::budget::Budget;
use self::connection::{Disconnect, Dispatch, GatewayConnection, GatewaySession};
use super::{Discord, commands, history, interaction, mention};
use crate::app::bot::Bot;
use crate::app::chat::listener::Listener;
use crate::system::retry::backoff;

/// A connection that lasts this long shows that whatever was wrong has passed.
const STEADY: Duration = Duration::from_secs(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// After this many tries at resuming, the session's server is taken to be gone.
const MAX_RESUME_FAILURES: u32 = 3;

/// What lasts from one connection to the next.
struct Gateway {
    discord: Arc<Discord>,
    bot: Arc<Bot>,
    listener: Listener,
    /// Present while there is a session to resume.
    session: Option<GatewaySession>,
    resume_failures: u32,
    budget: Budget,
}

/// Receives events until the listener is stopped.
///
/// # Errors
/// Fails when Discord closes the gateway for a reason that reconnecting cannot fix.
pub async fn listen(discord: Arc<Discord>, bot: Arc<Bot>, listener: Listener) -> Result<()> {
    let discord = Arc::new(discord.for_listener()?);
    let mut gateway = Gateway {
        discord,
        bot,
        listener,
        session: None,
        resume_failures: 0,
        budget: Budget::default(),
    };
    let mut failures = 0;
    loop {
        let disconnect = gateway.connect_once().await;
        if gateway.listener.stop.is_cancelled() {
            return Ok(());
        }
        if gateway.listener.connected_for() >= STEADY {
            failures = 0;
            gateway.budget.note_steady_session();
        }
        gateway.listener.set_connected(false);
        gateway.recover(disconnect)?;
        if failures > 0 {
            gateway
                .listener
                .stop
                .run_until_cancelled(tokio::time::sleep(backoff(failures, LONGEST_BACKOFF)))
                .await;
        }
        failures += 1;
    }
}

/// Opens a socket and waits for Discord's greeting, which spends no session. Returns any warnings.
pub(super) async fn check(discord: &Discord) -> Result<Vec<String>> {
    let offer = budget::ask(discord).await?;
    let connection = GatewayConnection::open(offer.url.clone())
        .await
        .map_err(|disconnect| {
            anyhow!(
                "no event can arrive ({disconnect}); let WebSockets through the firewall, or set \
                 HTTPS_PROXY"
            )
        })?;
    connection.end_session().await;
    Ok(offer.warning().into_iter().collect())
}

impl Gateway {
    /// Makes one connection, and handles its events for as long as it lasts.
    async fn connect_once(&mut self) -> Disconnect {
        let stop = self.listener.stop.clone();
        let mut connection = match stop.run_until_cancelled(self.open()).await {
            Some(Ok(connection)) => connection,
            Some(Err(disconnect)) => return disconnect,
            None => return Disconnect::Stopped,
        };
        loop {
            match stop
                .run_until_cancelled(connection.next(&mut self.session))
                .await
            {
                Some(Ok(dispatch)) => self.handle(dispatch),
                Some(Err(disconnect)) => {
                    connection.leave_resumable().await;
                    return disconnect;
                }
                None => {
                    connection.end_session().await;
                    return Disconnect::Stopped;
                }
            }
        }
    }

    async fn open(&mut self) -> Result<GatewayConnection, Disconnect> {
        if let Some(session) = &self.session {
            // It counts as a failure until Discord says that the session has resumed.
            self.resume_failures += 1;
            let mut connection = GatewayConnection::open(session.resume_url.clone()).await?;
            connection.resume(&self.discord.rest.token, session).await?;
            return Ok(connection);
        }
        let url = self.wait_for_budget().await?;
        let mut connection = GatewayConnection::open(url).await?;
        self.budget.spend(Instant::now());
        connection
            .identify(&self.discord.rest.token, self.intents())
            .await?;
        Ok(connection)
    }

    /// Returns the gateway's address once a new session may start.
    async fn wait_for_budget(&self) -> Result<Url, Disconnect> {
        let offer = budget::ask(&self.discord).await?;
        let pause = self.budget.pause(&offer, Instant::now());
        if pause > budget::SPACING {
            tracing::warn!(
                pause_s = pause.as_secs(),
                "waiting, to stay within Discord's daily limit on new sessions"
            );
        }
        tokio::time::sleep(pause).await;
        Ok(offer.url)
    }

    /// Decides whether the next connection resumes the session, starts another, or is pointless.
    fn recover(&mut self, disconnect: Disconnect) -> Result<()> {
        match disconnect {
            Disconnect::Fatal(reason) => bail!(reason),
            Disconnect::Resumable(_) if self.resume_failures < MAX_RESUME_FAILURES => {}
            Disconnect::Resumable(_) | Disconnect::SessionOver(_) | Disconnect::Stopped => {
                self.session = None
            }
        }
        tracing::info!(
            reason = %disconnect,
            resuming = self.session.is_some(),
            "Discord's gateway is not connected"
        );
        Ok(())
    }

    /// Each event gets a task of its own, so that none holds back a heartbeat or a click.
    fn handle(&mut self, dispatch: Dispatch) {
        let discord = self.discord.clone();
        let bot = self.bot.clone();
        match dispatch.name.as_str() {
            "READY" => {
                self.note_connected();
                self.listener.tasks.spawn(async move {
                    tokio::join!(
                        history::catch_up(&discord, &bot),
                        commands::register(&discord)
                    )
                });
            }
            "RESUMED" => self.note_connected(),
            "GUILD_CREATE" => note_own_roles(&discord, &dispatch.data),
            "MESSAGE_CREATE" => {
                let Some(message) = read::<Message>(&dispatch) else {
                    return;
                };
                self.listener
                    .tasks
                    .spawn(async move { mention::handle(&discord, &bot, &message).await });
            }
            "MESSAGE_UPDATE" if dispatch.data["edited_timestamp"].is_string() => {
                let Some(message) = read::<Message>(&dispatch) else {
                    return;
                };
                self.listener
                    .tasks
                    .spawn(async move { mention::handle_update(&discord, &bot, &message).await });
            }
            "INTERACTION_CREATE" => {
                let Some(interaction) = read(&dispatch) else {
                    return;
                };
                self.listener.tasks.spawn(async move {
                    Box::pin(interaction::handle(&discord, &bot, interaction)).await
                });
            }
            _ => {}
        }
    }

    /// Asking for Message Content without having it would close the gateway.
    fn intents(&self) -> GatewayIntents {
        let mut intents = GatewayIntents::GUILDS
            | GatewayIntents::GUILD_MESSAGES
            | GatewayIntents::DIRECT_MESSAGES;
        intents.set(GatewayIntents::MESSAGE_CONTENT, self.discord.reads_messages);
        intents
    }

    fn note_connected(&mut self) {
        self.resume_failures = 0;
        self.listener.set_connected(true);
    }
}

/// The parser's own message is not logged, because it may quote what someone wrote.
fn read<T: DeserializeOwned>(dispatch: &Dispatch) -> Option<T> {
    let event = T::deserialize(&dispatch.data).ok();
    if event.is_none() {
        tracing::warn!(
            event = dispatch.name,
            id = dispatch.data["id"].as_str(),
            "cannot read an event from Discord"
        );
    }
    event
}

fn note_own_roles(discord: &Discord, guild: &Value) {
    for role in guild["roles"].as_array().into_iter().flatten() {
        if role["tags"]["bot_id"] == *discord.user
            && let Ok(id) = RoleId::deserialize(&role["id"])
        {
            discord.own_roles.insert(id);
        }
    }
}
