//! What `doctor` checks: that events and clicks can arrive, and that the bot may speak in each
//! listed channel.

use anyhow::{Result, anyhow, ensure};

use serenity::all::Permissions;

use super::{Discord, Place, gateway, string};
use crate::app::chat::finding::Finding;
use crate::ids::ChannelId;

/// All that the bot needs in a listed channel.
pub const PERMISSIONS: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::CREATE_PUBLIC_THREADS)
    .union(Permissions::SEND_MESSAGES_IN_THREADS);

/// The permissions as Discord's settings name them, such as "View Channel, Attach Files".
pub fn permission_names(permissions: Permissions) -> String {
    let capitalize = |word: &str| format!("{}{}", &word[..1], word[1..].to_lowercase());
    let spell = |(name, _): (&str, _)| {
        name.split('_')
            .map(capitalize)
            .collect::<Vec<_>>()
            .join(" ")
    };
    permissions
        .iter_names()
        .map(spell)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Discord {
    pub async fn diagnose(&self) -> Vec<Finding> {
        let mut findings = vec![
            Finding::with_warnings("gateway", gateway::check(self).await),
            Finding::with_warnings("application", self.check_application().await),
        ];
        for channel in self.config.all_channels() {
            findings.push(Finding::new(
                format!("channel {channel}"),
                self.check_channel(channel).await,
            ));
        }
        findings
    }

    async fn check_application(&self) -> Result<Vec<String>> {
        let application = match self.rest.get("applications/@me").await {
            Ok(application) => application,
            Err(error) => return Ok(vec![format!("its settings cannot be read ({error})")]),
        };
        ensure!(
            string(&application["interactions_endpoint_url"]).is_empty(),
            "no click can arrive; clear the Interactions Endpoint URL under General Information"
        );
        let warning = "anyone can add the bot to their own server; under Installation set Install \
            Link to None, and then turn Public Bot off";
        let mut warnings =
            Vec::from_iter((application["bot_public"] == true).then(|| warning.to_owned()));
        if !self.reads_messages {
            warnings.push(
                "with Message Content Intent, under Bot, it could read a thread's earlier \
                 messages, and a reply to its question would need no mention"
                    .to_owned(),
            );
        }
        Ok(warnings)
    }

    async fn check_channel(&self, id: &ChannelId) -> Result<()> {
        let unseen = |error| {
            anyhow!(
                "Discord answered \"{error}\"; check the id, invite the bot to the server, and \
                 let it view the channel"
            )
        };
        let channel = self
            .rest
            .get(&format!("channels/{id}"))
            .await
            .map_err(unseen)?;
        ensure!(
            matches!(channel["type"].as_u64(), Some(0 | 5 | 10..=12 | 15)),
            "it cannot have threads; list a text or forum channel"
        );
        let needed = if Place::of(&channel).parent.is_some() {
            // Nothing is posted or opened outside a thread that is listed.
            PERMISSIONS - Permissions::SEND_MESSAGES - Permissions::CREATE_PUBLIC_THREADS
        } else if self.config.channels.contains(id) {
            PERMISSIONS
        } else {
            PERMISSIONS - Permissions::CREATE_PUBLIC_THREADS - Permissions::SEND_MESSAGES_IN_THREADS
        };
        let missing = needed - self.access(&self.user, id).await?.permissions;
        ensure!(
            missing.is_empty(),
            "the bot lacks {}; grant that in the channel's settings",
            permission_names(missing)
        );
        Ok(())
    }
}
