//! Who may use the bot: full members of the workspace, in channels that no other organisation
//! shares.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Slack;
use crate::app::chat::{ChatError, retry_for};
use crate::ids::{ChannelId, PersonId, Platform};
use crate::job::people::{Actor, Person};

const PATIENCE: Duration = Duration::from_secs(10);
/// A click must be acknowledged within three seconds, and may not even need the group.
const GROUP_PATIENCE: Duration = Duration::from_secs(2);

/// The marks of guests, outsiders, bots and people who have left.
const BARRING_FLAGS: [&str; 5] = [
    "is_restricted",
    "is_ultra_restricted",
    "is_stranger",
    "is_bot",
    "deleted",
];

/// What Slack says of a user, whatever the channel.
#[derive(Clone)]
pub struct Member {
    person: Person,
    is_insider: bool,
    /// On Enterprise Grid, an insider may belong only to another workspace of the organisation.
    pub(super) is_in_workspace: bool,
    pub(super) time_zone: Option<String>,
}

pub enum Membership {
    Insider(Actor),
    Outsider(Person, &'static str),
}

impl Slack {
    /// Checks a user, and which of the `listed` groups they are in. Groups are never cached, so
    /// that leaving one takes effect at the next click. A direct message has no `channel`.
    pub(super) async fn membership(
        &self,
        user: &str,
        channel: Option<&ChannelId>,
        listed: &[PersonId],
    ) -> Result<Membership, ChatError> {
        let is_shared = async {
            match channel {
                Some(channel) => retry_for(PATIENCE, || self.is_shared(channel)).await,
                None => Ok(false),
            }
        };
        let (member, is_shared) = tokio::try_join!(self.member(user), is_shared)?;
        if is_shared {
            return Ok(Membership::Outsider(
                member.person,
                "this channel is shared with another organisation",
            ));
        }
        if !member.is_insider {
            return Ok(Membership::Outsider(
                member.person,
                "guests and people outside this workspace cannot use this bot",
            ));
        }
        let mut actor = Actor::new(member.person, Vec::new());
        self.add_groups(&mut actor, listed).await;
        Ok(Membership::Insider(actor))
    }

    /// As [`Self::add_groups`], from lists that may be minutes old. It is used only to avoid
    /// needless pings.
    pub(super) async fn add_recent_groups(&self, actor: &mut Actor, listed: &[PersonId]) {
        for group in listed.iter().filter(is_a_group) {
            // A failure is kept too, so that questions do not use up the calls that clicks need.
            let fetch = async {
                Ok::<_, Infallible>(Arc::new(self.members_of(group).await.unwrap_or_default()))
            };
            let Ok(members) = self.recent_groups.get(group.as_str(), fetch).await;
            if members.contains(actor.person.id.own_part()) {
                actor.groups.push(group.clone());
            }
        }
    }

    /// Notes which of the `listed` groups someone is in.
    pub(super) async fn add_groups(&self, actor: &mut Actor, listed: &[PersonId]) {
        let groups: Vec<&PersonId> = listed.iter().filter(is_a_group).collect();
        let memberships = join_all(groups.iter().map(|group| self.members_of(group))).await;
        for (group, membership) in groups.into_iter().zip(memberships) {
            match membership {
                Ok(members) if members.contains(actor.person.id.own_part()) => {
                    actor.groups.push(group.clone())
                }
                Ok(_) => {}
                // A group that cannot be read admits nobody, but does not bar someone who is listed
                // by name.
                Err(error) => {
                    tracing::warn!(%group, %error, "cannot read an approvers' group");
                    actor.has_unknown_groups |= !matches!(error, ChatError::Refused(_));
                }
            }
        }
    }

    async fn members_of(&self, group: &PersonId) -> Result<HashSet<String>, ChatError> {
        let arguments = json!({ "usergroup": group.own_part() });
        let reply = retry_for(GROUP_PATIENCE, || {
            self.api.call("usergroups.users.list", arguments.clone())
        })
        .await?;
        Ok(HashSet::deserialize(&reply["users"]).unwrap_or_default())
    }

    pub(super) async fn is_shared(&self, channel: &ChannelId) -> Result<bool, ChatError> {
        Ok(is_shared(&*self.channel_info(channel).await?))
    }

    pub(super) async fn channel_info(&self, channel: &ChannelId) -> Result<Arc<Value>, ChatError> {
        let fetch = async { self.fresh_channel_info(channel).await.map(Arc::new) };
        self.channel_infos.get(channel.as_str(), fetch).await
    }

    pub(super) async fn fresh_channel_info(&self, channel: &ChannelId) -> Result<Value, ChatError> {
        let arguments = json!({ "channel": channel });
        self.api.call("conversations.info", arguments).await
    }

    pub(super) async fn member(&self, id: &str) -> Result<Member, ChatError> {
        let fetch = async {
            let call = || self.api.call("users.info", json!({ "user": id }));
            let reply = retry_for(PATIENCE, call).await?;
            let user = &reply["user"];
            // Slack's own bot, which relays reminders, is not flagged as one.
            let is_barred =
                id == "USLACKBOT" || BARRING_FLAGS.iter().any(|flag| user[flag] == true);
            let workspaces = user["enterprise_user"]["teams"].as_array();
            let mut workspaces = workspaces.into_iter().flatten().chain([&user["team_id"]]);
            let is_in_workspace = workspaces.any(|team| *team == *self.team);
            let is_ours = is_in_workspace
                || self
                    .enterprise
                    .as_ref()
                    .is_some_and(|own| user["enterprise_user"]["enterprise_id"] == **own);
            let names = [
                &user["profile"]["display_name"],
                &user["real_name"],
                &user["name"],
            ];
            let name = names
                .into_iter()
                .filter_map(Value::as_str)
                .find(|name| !name.is_empty())
                .unwrap_or("Someone");
            // Anyone can take another's display name, so a decision shows the user themselves.
            let person = Person {
                id: Platform::Slack.person(id),
                name: crate::render::line(name, 40),
            };
            Ok(Member {
                person,
                is_insider: is_ours && !is_barred,
                is_in_workspace,
                time_zone: user["tz"].as_str().map(str::to_owned),
            })
        };
        self.members.get(id, fetch).await
    }
}

fn is_a_group(id: &&PersonId) -> bool {
    id.as_str().starts_with("slack:S")
}

/// Whether the reply of `conversations.info` says that another organisation has, or will have, the
/// channel.
pub fn is_shared(info: &Value) -> bool {
    ["is_ext_shared", "is_pending_ext_shared"]
        .iter()
        .any(|flag| info["channel"][flag] == true)
}
