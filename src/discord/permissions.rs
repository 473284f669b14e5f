//! The permissions that the bot needs, and whether it has them in each listed channel.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use serenity::all::Permissions;

use super::{Discord, string};
use crate::ids::ChannelId;

pub const PERMISSIONS: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::CREATE_PUBLIC_THREADS)
    .union(Permissions::SEND_MESSAGES_IN_THREADS);

impl Discord {
    /// Each thing that `doctor` checks, and what is wrong with it.
    pub async fn diagnose(&self) -> Vec<(String, Result<()>)> {
        let mut findings = Vec::new();
        for channel in &self.channels {
            findings.push((format!("channel {channel}"), self.check_channel(channel).await));
        }
        findings
    }

    async fn check_channel(&self, id: &ChannelId) -> Result<()> {
        let unseen = |error| {
            anyhow!(
                "Discord answered \"{error}\"; check the id, invite the bot to the server, and let it view the channel"
            )
        };
        let channel = self.rest.get(&format!("channels/{id}")).await.map_err(unseen)?;
        ensure!(
            matches!(channel["type"].as_u64(), Some(0 | 5 | 10..=12 | 15)),
            "it cannot have threads; list a text or forum channel"
        );
        let guild = string(&channel["guild_id"]);
        let member = self.rest.get(&format!("guilds/{guild}/members/{}", self.user)).await?;
        let roles = self.rest.get(&format!("guilds/{guild}/roles")).await?;

        // The role of everyone has the server's id. Overwrites apply to it, then to roles, then to the member.
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let own_roles: Vec<String> = list(&member["roles"]).iter().map(string).collect();
        let bits = |entries: &Value, ids: &[String], key: &str| {
            let matching = list(entries).into_iter().filter(|entry| ids.contains(&string(&entry["id"])));
            Permissions::from_bits_truncate(
                matching.fold(0, |all, entry| all | string(&entry[key]).parse::<u64>().unwrap_or_default()),
            )
        };
        let (everyone, me, overwrites) = ([guild], [self.user.clone()], &channel["permission_overwrites"]);
        let base = bits(&roles, &everyone, "permissions") | bits(&roles, &own_roles, "permissions");
        let held = [&everyone[..], &own_roles, &me]
            .into_iter()
            .fold(base, |held, ids| (held - bits(overwrites, ids, "deny")) | bits(overwrites, ids, "allow"));
        let missing = PERMISSIONS - held;
        ensure!(
            base.administrator() || missing.is_empty(),
            "the bot lacks {}; grant that in the channel's settings",
            missing.get_permission_names().join(", ")
        );
        Ok(())
    }
}
