//! What `doctor` checks: the scopes, that events can arrive, and each listed channel.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::json;

use super::{OPTIONAL_SCOPES, SCOPES, Slack, people, socket};
use crate::app::chat::ChatError;
use crate::app::chat::finding::Finding;
use crate::ids::ChannelId;
use crate::system::websocket;

/// Slack gives out a socket even then, and says so only in these words.
const SOCKET_MODE_IS_OFF: &str = "socket mode is not turned on";

impl Slack {
    pub async fn diagnose(&self) -> Vec<Finding> {
        let mut findings = vec![
            Finding::with_warnings("scopes", self.check_scopes().await),
            Finding::with_warnings("socket", self.check_socket().await),
        ];
        for channel in self.config.all_channels() {
            findings.push(Finding::new(
                format!("channel {channel}"),
                self.check_channel(channel).await,
            ));
        }
        findings
    }

    async fn check_scopes(&self) -> Result<Vec<String>> {
        let fix = "add under OAuth & Permissions, and reinstall the app";
        let granted = self.api.scopes().await?;
        let is_missing = |scope: &&str| !granted.split(',').any(|held| held.trim() == *scope);
        let missing: Vec<&str> = SCOPES.into_iter().filter(is_missing).collect();
        let mut warnings = Vec::new();
        for scope in &missing {
            let Some((_, gain)) = OPTIONAL_SCOPES.iter().find(|(own, _)| own == scope) else {
                bail!("the bot lacks {}; {fix}", missing.join(", "));
            };
            warnings.push(format!("with {scope}, the bot could {gain}; {fix}"));
        }
        // Slack does not tell a bot its events, but an app without this scope predates them.
        if missing.contains(&"im:history") {
            warnings.push(
                "with the events message.channels and message.groups, a reply to the bot's \
                 question would need no mention; `countersign init` prints the manifest"
                    .to_owned(),
            );
        }
        Ok(warnings)
    }

    async fn check_socket(&self) -> Result<Vec<String>> {
        let greeted = socket::open(self).await.map_err(|error| match error {
            ChatError::Refused(code) => anyhow!(socket::rejected(&code)),
            other => anyhow!(
                "no event can arrive ({other}); turn Socket Mode on, and let WebSockets through \
                 the firewall or set HTTPS_PROXY"
            ),
        })?;
        // While it is open, it may be handed events that a running bot is waiting for.
        websocket::close(greeted.socket, 1000).await;

        let mut warnings = greeted.warnings;
        if warnings
            .iter()
            .any(|warning| warning.to_lowercase().contains(SOCKET_MODE_IS_OFF))
        {
            bail!(
                "no event can arrive ({}); turn it on under Socket Mode",
                warnings.join("; ")
            );
        }
        let me = self
            .api
            .call("users.info", json!({ "user": self.user }))
            .await
            .unwrap_or_default();
        let bot_app = me["user"]["profile"]["api_app_id"].as_str();
        let socket_app = greeted.hello["connection_info"]["app_id"].as_str();
        if let (Some(bot_app), Some(socket_app)) = (bot_app, socket_app) {
            ensure!(
                bot_app == socket_app,
                "no event can arrive: SLACK_BOT_TOKEN is app {bot_app}'s and SLACK_APP_TOKEN is \
                 app {socket_app}'s; take both from one app"
            );
        }
        if let Some(open @ 2..) = greeted.hello["num_connections"].as_u64() {
            warnings.push(format!(
                "the app had {open} sockets open, with this one; each event goes to just one, so \
                 the others must be this bot's"
            ));
        }
        Ok(warnings)
    }

    async fn check_channel(&self, channel: &ChannelId) -> Result<()> {
        let invite = format!("type /invite @{} in the channel", self.name);
        let info = self.fresh_channel_info(channel).await;
        let info =
            info.map_err(|error| anyhow!("Slack answered {error}; check the id, and {invite}"))?;
        ensure!(
            !people::is_shared(&info),
            "it is shared with another organisation, so the bot stays silent there; list an \
             internal channel"
        );
        ensure!(
            info["channel"]["is_member"] == true,
            "the bot is not a member; {invite}"
        );
        Ok(())
    }
}
