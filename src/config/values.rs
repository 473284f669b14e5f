//! Values in the forms that people type them.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};
use serde::de::{DeserializeOwned, Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::calendar::WeekStart;
use crate::ids::{ChannelId, PersonId, Platform};

/// A value that people write with or without quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text or a whole number")]
enum Typed {
    Text(String),
    Number(u64),
}

impl Typed {
    fn text(self) -> String {
        match self {
            Self::Text(text) => text.trim().to_owned(),
            Self::Number(number) => number.to_string(),
        }
    }
}

pub fn channels<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ChannelId>, D::Error> {
    Vec::<Typed>::deserialize(from)?
        .into_iter()
        .map(channel)
        .collect()
}

pub fn some_channel<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ChannelId>, D::Error> {
    one_channel(from).map(Some)
}

fn channel<E: Error>(entry: Typed) -> Result<ChannelId, E> {
    ChannelId::parse(&entry.text()).ok_or_else(|| E::custom("a channel's id is empty"))
}

pub fn one_channel<'de, D: Deserializer<'de>>(from: D) -> Result<ChannelId, D::Error> {
    channel(Typed::deserialize(from)?)
}

/// Reads a list of users, roles and groups.
pub fn approvers<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<PersonId>>, D::Error> {
    let approver = |entry: Typed| {
        let entry = entry.text();
        person_id(&entry).ok_or_else(|| {
            D::Error::custom(format!(
                "the approver \"{entry}\" is not an id; write slack:U0123, slack:group:S0123, \
                 discord:123, discord:role:123 or terminal:LOGIN"
            ))
        })
    };
    Vec::<Typed>::deserialize(from)?
        .into_iter()
        .map(approver)
        .collect::<Result<_, _>>()
        .map(Some)
}

/// Reads one user of Slack or Discord.
pub fn chat_user<'de, D: Deserializer<'de>>(from: D) -> Result<PersonId, D::Error> {
    let entry = Typed::deserialize(from)?.text();
    let is_a_user = |id: &PersonId| {
        let is_a_group = entry.matches(':').count() > 1 || id.own_part().starts_with('S');
        !is_a_group && id.platform() != Some(Platform::Terminal)
    };
    person_id(&entry).filter(is_a_user).ok_or_else(|| {
        D::Error::custom(format!(
            "\"{entry}\" is not one person's id; write slack:U0123 or discord:123"
        ))
    })
}

/// A bare number can only be Discord's. Ids are unique across users, roles and groups, so the
/// words `role` and `group` are optional.
fn person_id(entry: &str) -> Option<PersonId> {
    let (platform, id) = entry.split_once(':').unwrap_or(("discord", entry));
    let bare = id.rsplit(':').next().unwrap_or(id).trim();
    match platform.to_lowercase().as_str() {
        "discord" if bare.parse::<u64>().is_ok() => Some(Platform::Discord.person(bare)),
        "slack"
            if bare.to_uppercase().starts_with(['U', 'W', 'S'])
                && bare.chars().all(|c| c.is_ascii_alphanumeric()) =>
        {
            Some(Platform::Slack.person(bare.to_uppercase()))
        }
        "terminal" if !id.is_empty() => Some(Platform::Terminal.person(id)),
        _ => None,
    }
}

/// `"90s"`, `"15m"`, `"2d"`, or a number of seconds.
pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let text = Typed::deserialize(from)?.text().to_lowercase();
    let span = text.parse::<Span>().or_else(|_| format!("{text}s").parse());
    let duration = span
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok();
    duration
        .filter(|duration| duration.is_positive())
        .map(|duration| duration.unsigned_abs())
        .ok_or_else(|| {
            D::Error::custom(format!(
                "\"{text}\" is not a length of time; write one like \"30s\", \"15m\" or \"2d\""
            ))
        })
}

/// `"64MiB"`, `"2 GB"`, or a number of bytes.
pub fn size<'de, D: Deserializer<'de>, T: TryFrom<u64>>(from: D) -> Result<T, D::Error> {
    let text = Typed::deserialize(from)?.text();
    let bytes = text.parse::<ByteSize>().ok();
    bytes
        .and_then(|bytes| bytes.as_u64().try_into().ok())
        .ok_or_else(|| {
            D::Error::custom(format!(
                "\"{text}\" is not a size; write one like \"64MiB\""
            ))
        })
}

/// Reads a zone's name, such as `Europe/Paris`.
pub fn time_zone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeZone>, D::Error> {
    let name = String::deserialize(from)?;
    TimeZone::get(name.trim()).map(Some).map_err(|_| {
        D::Error::custom(format!(
            "\"{name}\" is not a time zone; write one like \"Europe/Berlin\""
        ))
    })
}

pub fn week_start<'de, D: Deserializer<'de>>(from: D) -> Result<WeekStart, D::Error> {
    let name = String::deserialize(from)?;
    name.trim().parse().map_err(|_| {
        D::Error::custom(format!(
            "\"{name}\" is not a day of the week; write one like \"monday\""
        ))
    })
}

/// Reads an address, or a bare port, which means one on loopback.
pub fn listen<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = Typed::deserialize(from)?.text();
    let port = text.strip_prefix("localhost:").unwrap_or(&text);
    let address = port
        .parse()
        .map(|port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .or_else(|_| text.parse());
    address.map(Some).map_err(|_| {
        D::Error::custom(format!(
            "\"{text}\" is not a port or an address; write 9464 or \"0.0.0.0:9464\""
        ))
    })
}

/// Reads one of a fixed set of words, in any letter case.
pub fn lower_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(
        String::deserialize(from)?
            .trim()
            .to_lowercase()
            .into_deserializer(),
    )
    .map(Some)
}

pub fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration(from).map(Some)
}
