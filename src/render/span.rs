//! The pieces of a line that a platform shows in its own way. Only code makes them.

use super::{Block, RenderContext, count, line, time};
use crate::ids::{ChannelId, PersonId};
use crate::job::post::Decision;

/// One piece of a [`Block::Line`].
#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    Text(String),
    Bold(String),
    /// Shown in each reader's own time zone.
    Time {
        at_ms: i64,
    },
    /// A user, a role or a group, which is notified.
    Ping(PersonId),
    /// The same, in a post that notifies nobody: an edit, or one that a single person sees.
    Person {
        id: PersonId,
        name: Option<String>,
    },
    Channel(ChannelId),
    /// To a message on the same platform.
    Link {
        label: String,
        url: String,
    },
}

impl Span {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// What stands for it where there is no markup.
    pub fn plain(&self) -> String {
        match self {
            Self::Text(text) | Self::Bold(text) | Self::Link { label: text, .. } => text.clone(),
            Self::Person {
                name: Some(name), ..
            } => name.clone(),
            Self::Time { at_ms } => time(*at_ms),
            Self::Ping(id) | Self::Person { id, name: None } => format!("@{}", id.own_part()),
            Self::Channel(id) => format!("#{id}"),
        }
    }
}

/// The spans, with `glue` between each two.
pub fn joined(spans: impl IntoIterator<Item = Span>, glue: &str) -> Vec<Span> {
    let with_glue = spans.into_iter().flat_map(|span| [Span::text(glue), span]);
    with_glue.skip(1).collect()
}

/// A line that pings the post's people, unless there are none.
pub fn pings(context: &RenderContext<'_>) -> Option<Block> {
    let mut spans = joined(context.pings.iter().cloned().map(Span::Ping), " ");
    if context.waiting > 1 {
        let cards = count(context.waiting, "card");
        spans.push(Span::Text(format!(
            " {cards} wait. \"pending\" lists them."
        )));
    }
    (!context.pings.is_empty()).then_some(Block::Line(spans))
}

/// Who decided what, and when.
pub(super) fn decided(decision: &Decision) -> Vec<Span> {
    let name = line(&decision.by, 60);
    let by = match &decision.by_id {
        Some(id) => Span::Person {
            id: id.clone(),
            name: Some(name),
        },
        None => Span::Text(name),
    };
    let at = Span::Time {
        at_ms: decision.at_ms,
    };
    vec![
        Span::Bold(decision.verdict.to_string()),
        Span::text(" by "),
        by,
        Span::text(" at "),
        at,
    ]
}
