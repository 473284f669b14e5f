//! What a member of a server may do in one of its channels.

use std::sync::Arc;

use serde_json::Value;
use serenity::all::Permissions;

use super::Discord;
use crate::app::chat::ChatError;
use crate::ids::{ChannelId, Platform};
use crate::job::people::{Actor, Person};
use crate::system::http::string;

/// Someone's place in a server, as far as one channel goes.
pub struct Access {
    pub permissions: Permissions,
    /// The ids of their roles.
    pub roles: Vec<String>,
}

impl Discord {
    /// A thread counts as its parent.
    ///
    /// # Errors
    /// Is refused for someone who is not in the server.
    pub(super) async fn access(
        &self,
        user: &str,
        channel: &ChannelId,
    ) -> Result<Access, ChatError> {
        let place = self.place(channel.as_str()).await?;
        let channel = self
            .recent(format!(
                "channels/{}",
                place.parent.as_ref().unwrap_or(channel)
            ))
            .await?;
        let guild = self.recent(format!("guilds/{}", place.guild)).await?;
        let member = self
            .recent(format!("guilds/{}/members/{user}", place.guild))
            .await?;
        let roles: Vec<String> = items(&member["roles"]).iter().map(string).collect();

        // The role of everyone has the server's id. Overwrites apply to it, then to roles, then to
        // the member.
        let everyone = [place.guild];
        let own = [user.to_owned()];
        let mut permissions = bits(&guild["roles"], &everyone, "permissions");
        permissions |= bits(&guild["roles"], &roles, "permissions");
        if permissions.administrator() || guild["owner_id"] == user {
            return Ok(Access {
                permissions: Permissions::all(),
                roles,
            });
        }
        let overwrites = &channel["permission_overwrites"];
        for ids in [&everyone[..], &roles, &own] {
            permissions -= bits(overwrites, ids, "deny");
            permissions |= bits(overwrites, ids, "allow");
        }
        Ok(Access { permissions, roles })
    }

    /// Whether the role of everyone can read the channel, and no overwrite shuts anyone out.
    pub(super) async fn is_read_by_every_member(
        &self,
        channel: &ChannelId,
    ) -> Result<bool, ChatError> {
        let place = self.place(channel.as_str()).await?;
        let channel_path = format!("channels/{}", place.parent.as_ref().unwrap_or(channel));
        let guild_path = format!("guilds/{}", place.guild);
        let (channel, guild) =
            tokio::try_join!(self.rest.get(&channel_path), self.rest.get(&guild_path))?;

        let overwrites = &channel["permission_overwrites"];
        let overwritten = Vec::from_iter(items(overwrites).iter().map(|own| string(&own["id"])));
        let everyone = [place.guild];
        let mut permissions = bits(&guild["roles"], &everyone, "permissions");
        permissions |= bits(overwrites, &everyone, "allow");
        permissions -= bits(overwrites, &overwritten, "deny");
        Ok(permissions.view_channel() && permissions.read_message_history())
    }

    /// Someone's name and roles, from no cache.
    pub(super) async fn present_member(
        &self,
        user: &str,
        channel: &ChannelId,
    ) -> Result<Actor, ChatError> {
        let guild = self.place(channel.as_str()).await?.guild;
        let member = self
            .rest
            .get(&format!("guilds/{guild}/members/{user}"))
            .await?;
        let person = Person {
            id: Platform::Discord.person(user),
            name: member["user"]["username"]
                .as_str()
                .unwrap_or(user)
                .to_owned(),
        };
        let roles = items(&member["roles"]).iter().map(string);
        let groups = roles.map(|role| Platform::Discord.person(role));
        Ok(Actor::new(person, groups.collect()))
    }

    /// The ids of the roles in every server that has a listed channel. Approvers are listed by id
    /// alone, and a role is mentioned in another way than a user.
    pub(super) async fn role_ids(&self) -> Result<Vec<String>, ChatError> {
        let mut ids = Vec::new();
        for channel in &self.config.channels {
            let guild = async {
                let place = self.place(channel.as_str()).await?;
                self.recent(format!("guilds/{}", place.guild)).await
            };
            match guild.await {
                Ok(guild) => ids.extend(
                    items(&guild["roles"])
                        .iter()
                        .map(|role| string(&role["id"])),
                ),
                Err(ChatError::Refused(_)) => {}
                Err(passing) => return Err(passing),
            }
        }
        Ok(ids)
    }

    async fn recent(&self, path: String) -> Result<Arc<Value>, ChatError> {
        let fetch = async { Ok(Arc::new(self.rest.get(&path).await?)) };
        self.recent_replies.get(&path, fetch).await
    }
}

/// All the permissions under `key`, of those entries that have one of the ids.
fn bits(entries: &Value, ids: &[String], key: &str) -> Permissions {
    let matching = items(entries)
        .iter()
        .filter(|entry| ids.contains(&string(&entry["id"])));
    let numbers = matching.map(|entry| string(&entry[key]).parse::<u64>().unwrap_or_default());
    Permissions::from_bits_truncate(numbers.fold(0, |all, number| all | number))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
