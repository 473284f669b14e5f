//! Turns posts into messages and files that fit a platform's limits.
//!
//! Invariant: every string in a [`Block`] is literal text, which the platform must show as it is.
//! The same post always gives the same parts, so a retry can find the ones already sent. No I/O.

mod answer;
mod approval;
mod card;
pub mod chart;
mod client;
pub mod csv;
mod file;
pub mod grant;
mod knowledge;
mod list;
mod notation;
pub mod object;
mod pack;
mod queue;
mod readable;
mod report;
mod role;
pub mod schedule;
mod sentences;
mod sharing;
mod span;
mod table;
mod text;
mod understood;

use bytes::Bytes;

pub use self::answer::{NO_TABLE, caveat_sentences, caveats, doubt, preview, remainder, summary};
pub use self::approval::{ApprovalEntry, approval_list, no_such_approval};
pub use self::card::{marked_sql, warnings};
use self::chart::Fonts;
pub use self::notation::{Notation, decimal, rounded};
pub use self::queue::{decided_entry, pending, pending_remarks, pending_subject, where_to_ask};
pub use self::report::previews;
pub use self::role::{ColumnReading, ColumnRole, read_columns};
pub use self::span::Span;
pub use self::table::{TableLimits, TextTable};

pub use self::text::{
    bytes, count, grouped, json, line, shorten, time, unbroken, visible, zone_name,
};
pub use self::understood::understood;
use crate::ids::{ClientName, PersonId, TurnId};
use crate::job::button::{Action, Button, Ticket};
use crate::job::notice::Notice;
use crate::job::post::{Answer, DelayLine, Post, PreviewStatus};
use crate::job::refusal::ActRefusal;
use crate::sql::rows::Rows;

/// What one call to a platform sends. A post may need several.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Message(Message),
    File(File),
}

/// A message, before a platform has given it markup.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub blocks: Vec<Block>,
    pub buttons: Vec<Button>,
}

/// One piece of a message. Its text is never markup.
#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Heading(String),
    Text(String),
    /// Its value is shown on one line, whatever it holds.
    Field {
        label: String,
        value: String,
    },
    Code {
        language: &'static str,
        text: String,
    },
    Table(TextTable),
    /// A short line that holds names, times or links.
    Line(Vec<Span>),
    /// Small print.
    Note(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// Holds the turn id, so it is unique within the thread.
    pub name: String,
    /// Shared, so that each try at sending it needs no copy.
    pub bytes: Bytes,
    /// A picture's alternative text.
    pub description: Option<String>,
}

/// What a platform can show.
pub struct Limits {
    /// How much one message holds, in the units of `cost`.
    pub capacity: usize,
    pub cost: fn(&Block) -> usize,
    /// Whether code is shown between backticks, and so cannot hold three of them.
    pub fenced: bool,
    /// Whether a table is an element of its own, rather than aligned text.
    pub has_table_blocks: bool,
    /// Absent where files cannot be attached.
    pub file_bytes: Option<usize>,
    pub table: TableLimits,
}

/// What is needed to lay a post out, beside the post itself.
pub struct RenderContext<'a> {
    pub turn: &'a TurnId,
    pub receipt: &'a str,
    /// The result, for an answer.
    pub rows: Option<&'a Rows>,
    /// For a report or a scheduled run, the result of each of its queries.
    pub results: &'a [Option<Rows>],
    /// The answer that those rows belong to, for a post that draws them again.
    pub redrawn: Option<&'a Answer>,
    /// For a card, the whole text of each query that sends cells of a file, by the query's place.
    pub statements: &'a [(usize, String)],
    pub pings: &'a [PersonId],
    /// How many cards wait, for a post that pings approvers.
    pub waiting: u64,
    pub setting: Setting<'a>,
    /// Whether the bot has several databases, so that a card must name its own.
    pub names_database: bool,
    pub limits: &'a Limits,
    pub fonts: &'a Fonts,
}

/// Where a post appears.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting<'a> {
    Thread,
    /// The asker's direct messages, where nothing can be approved.
    Direct,
    /// The review channel. `link` leads to what the post is about.
    Review {
        is_direct: bool,
        link: Option<&'a str>,
    },
}

/// The parts of a post, in order. For a post that can be edited, the last part is the one to edit.
pub fn parts(post: &Post, context: &RenderContext<'_>) -> Vec<Part> {
    let turn_note = Block::Note(format!("Turn {}", context.turn));
    let with_tail = |blocks: Vec<Block>, tail| {
        let pinged = span::pings(context).into_iter().chain(blocks);
        pack::pack(pinged.collect(), tail, context)
    };
    let of_blocks = |blocks: Vec<Block>, buttons| {
        let tail = Message {
            blocks: vec![turn_note.clone()],
            buttons,
        };
        with_tail(blocks, tail)
    };
    let message = |text: String, buttons| of_blocks(vec![Block::Text(text)], buttons);
    let reply = |text: String, note: Option<&Block>| {
        let (blocks, whole) = pack::abridge(text, context);
        let mut parts = with_tail(blocks, Message::of(Vec::from_iter(note.cloned())));
        parts.extend(whole.map(Part::File));
        parts
    };
    let cancel = |ticket: &Ticket| context.buttons(&[Action::Cancel], Some(ticket));
    let held = |client: Option<&ClientName>, ticket: &Ticket| {
        let with_whom = client.map_or(String::new(), |name| format!(" with the agent {name}"));
        let text = format!(
            "The query has run. An approver can preview the result privately, then share \
             it{with_whom} or discard it."
        );
        let blocks = card::origin(context).into_iter().chain([Block::Text(text)]);
        let actions = [Action::Preview, Action::Share, Action::Discard];
        of_blocks(blocks.collect(), context.buttons(&actions, Some(ticket)))
    };
    match post {
        Post::Card(card) => card::parts(card, context),
        Post::ShareOffer(offer) => {
            let Message { blocks, buttons } = sharing::message(offer);
            of_blocks(blocks, buttons)
        }
        Post::Grant(grant) => grant::parts(grant, context),
        Post::Answer(answer) => answer::parts(answer, context),
        Post::Report(report) => report::parts(report, context),
        Post::ScheduledResult(result) => schedule::channel_post(result, context),
        Post::RunRecord { result, ticket } => schedule::record(result, ticket.as_ref(), context),
        Post::Submission(submission) => of_blocks(client::opening_blocks(submission), Vec::new()),
        Post::Handover(name, results) => client::handover(name, results, context),
        Post::Written(written) => answer::written(written, context),
        Post::Notice(notice @ Notice::LookingUp(_)) => {
            vec![Part::Message(Message::of(vec![Block::Note(format!(
                "{} · Turn {}",
                line(&notice.to_string(), 200),
                context.turn
            ))]))]
        }
        Post::Notice(Notice::Redrawn(redrawn)) => answer::redrawn(redrawn, context),
        Post::Notice(Notice::Pending(list)) => {
            let messages = queue::pending(list, context.limits).into_iter();
            let with_note = |own: Message| of_blocks(own.blocks, own.buttons);
            messages.flat_map(with_note).collect()
        }
        Post::Notice(Notice::Reminder { asker, deadline_ms }) => {
            let label = format!("{}'s card", line(asker, 60));
            let card = match context.setting {
                Setting::Review {
                    link: Some(url), ..
                } => Span::Link {
                    label,
                    url: url.to_owned(),
                },
                _ => Span::Text(label),
            };
            let until = Span::Time {
                at_ms: *deadline_ms,
            };
            let spans = vec![
                Span::text("Reminder: "),
                card,
                Span::text(" waits until "),
                until,
            ];
            of_blocks(vec![Block::Line(spans)], Vec::new())
        }
        Post::Notice(Notice::FileAmbiguous(question)) => of_blocks(
            file::question_blocks(question),
            question.buttons(context.turn),
        ),
        // Nothing has been proposed or changed, so there is nothing to look up in the audit.
        Post::Notice(Notice::ModelReply(text)) => reply(text::quotation(text), None),
        Post::Notice(notice @ (Notice::Help | Notice::Reply(_))) => reply(notice.to_string(), None),
        // The terminal has no buttons, and room for any list.
        Post::Notice(notice)
            if context.limits.file_bytes.is_some()
                && let Some(list) = list::of(notice) =>
        {
            list::parts(&list, context)
        }
        Post::Notice(notice) if let Some(blocks) = sentences::quoting_blocks(notice) => {
            of_blocks(blocks, Vec::new())
        }
        Post::Notice(notice) => reply(notice.to_string(), Some(&turn_note)),
        Post::Running(Some(ticket)) => {
            message("The query is still running.".to_owned(), cancel(ticket))
        }
        Post::Delay(delay @ DelayLine::Slow(ticket)) => message(delay.to_string(), cancel(ticket)),
        Post::Delay(
            delay @ DelayLine::Outage {
                cancel: ticket,
                until_ms,
                ..
            },
        ) => {
            let until = vec![
                Span::text("I will keep trying until "),
                Span::Time { at_ms: *until_ms },
            ];
            of_blocks(
                vec![Block::Text(delay.to_string()), Block::Line(until)],
                cancel(ticket),
            )
        }
        Post::Delay(delay @ DelayLine::Over { .. }) => message(delay.to_string(), Vec::new()),
        Post::Running(None) => message("The query is no longer running.".to_owned(), Vec::new()),
        Post::Preview(PreviewStatus::Waiting(ticket)) => held(None, ticket),
        Post::Preview(PreviewStatus::WaitingFor(client, ticket)) => held(Some(client), ticket),
        Post::Preview(PreviewStatus::Decided(decision)) => {
            let spans = [vec![Span::text("Result: ")], span::decided(decision)].concat();
            of_blocks(vec![Block::Line(spans)], Vec::new())
        }
        Post::Preview(PreviewStatus::Expired) => message(
            "Nobody shared the result in time, so it was discarded.".to_owned(),
            Vec::new(),
        ),
    }
}

/// A reply that only one person sees.
pub fn private(text: &str) -> Message {
    Message::of(vec![Block::Text(shorten(&visible(text), 800))])
}

/// What only the person who has just rejected a card sees. `button` takes their reason.
pub fn offer_of_reason(button: Button) -> Message {
    Message {
        buttons: vec![button],
        ..private("Rejected.")
    }
}

/// Why a form's text was not accepted, with the text itself so that nothing typed is lost.
pub fn refusal_with_input(refusal: &ActRefusal, typed: &[&str], limits: &Limits) -> Vec<Message> {
    let pieces = typed.iter().flat_map(|text| {
        let text = (*text).to_owned();
        pack::split(Block::Code { language: "", text }, limits)
    });
    let mut reason = private(&refusal.to_string());
    if let ActRefusal::NotApprover(listed) = refusal
        && !listed.is_empty()
    {
        reason.blocks.push(queue::approvers(listed));
    }
    [reason]
        .into_iter()
        .chain(pieces.map(|piece| Message::of(vec![piece])))
        .collect()
}

impl RenderContext<'_> {
    /// Those of the actions that work where the post appears. With no ticket there are none.
    fn buttons(&self, actions: &[Action], ticket: Option<&Ticket>) -> Vec<Button> {
        let works = |action: &&Action| self.setting != Setting::Direct || !action.needs_witnesses();
        let button = |&action| {
            let ticket = ticket?.clone();
            Some(Button { action, ticket })
        };
        actions.iter().filter(works).filter_map(button).collect()
    }
}

impl Message {
    /// A message with no buttons.
    pub fn of(blocks: Vec<Block>) -> Self {
        let buttons = Vec::new();
        Self { blocks, buttons }
    }

    /// Every span of its lines.
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.blocks.iter().flat_map(|block| match block {
            Block::Line(spans) => &spans[..],
            _ => &[],
        })
    }
}

/// How a button stands out from those beside it.
pub enum Emphasis {
    Go,
    Stop,
    Plain,
}

/// The same on every platform.
pub fn emphasis(action: Action) -> Emphasis {
    match action {
        Action::Approve | Action::Share => Emphasis::Go,
        Action::Reject | Action::Cancel | Action::Discard => Emphasis::Stop,
        Action::AlwaysAllow
        | Action::AllowFollowUps
        | Action::StopFollowUps
        | Action::RejectWithReason
        | Action::Edit
        | Action::Revise
        | Action::Preview
        | Action::Save
        | Action::Replace
        | Action::Wrong
        | Action::Schedule
        | Action::Stop
        | Action::ShareWithEveryone
        | Action::ReadAs
        | Action::Forget
        | Action::Revoke
        | Action::LookUp => Emphasis::Plain,
    }
}

/// The word on a button.
pub fn label(button: &Button) -> String {
    let ticket = &button.ticket;
    let word = match button.action {
        Action::ReadAs => &ticket.digest,
        Action::Revoke if ticket.revision == 0 => "Stop",
        Action::Forget | Action::Revoke => return format!("Remove {}", ticket.revision),
        Action::Approve => "Approve",
        Action::AlwaysAllow => "Always allow",
        Action::AllowFollowUps => "Allow follow-ups",
        Action::Reject => "Reject",
        Action::RejectWithReason => "Add a reason",
        Action::Edit | Action::Revise => "Edit",
        Action::Cancel => "Cancel",
        Action::Preview => "Preview",
        Action::Share => "Share",
        Action::Discard => "Discard",
        Action::Save => "Save query",
        Action::Replace => "Replace saved query",
        Action::Wrong => "Wrong",
        Action::LookUp => "Look up",
        Action::Schedule => "Schedule",
        Action::Stop | Action::StopFollowUps => "Stop",
        Action::ShareWithEveryone => "Share with everyone",
    };
    word.to_owned()
}

impl Block {
    fn sql(text: &str) -> Self {
        Self::Code {
            language: "sql",
            text: text.to_owned(),
        }
    }

    /// The block with no styling.
    pub fn plain(&self) -> String {
        match self {
            Self::Heading(text) | Self::Text(text) | Self::Note(text) | Self::Code { text, .. } => {
                text.clone()
            }
            Self::Field { label, value } => format!("{label}: {value}"),
            Self::Table(table) => table.aligned(),
            Self::Line(spans) => spans.iter().map(Span::plain).collect(),
        }
    }
}

fn field(label: &str, value: String) -> Block {
    Block::Field {
        label: label.to_owned(),
        value,
    }
}
