//! Prints posts. Colour is dropped where it is not wanted, as under `NO_COLOR` or in a pipe.

use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use async_trait::async_trait;
use dashmap::DashMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::app::chat::{Chat, ChatError, OpenedThread};
use crate::ids::{Address, ChannelId, MessageId, PersonId, Platform, TurnId};
use crate::job::button::{Action, Button};
use crate::job::people::{Actor, Person};
use crate::job::post::{Answer, Post};
use crate::job::presentation::{ChartAdvice, Presentation};
use crate::job::query::Caveats;
use crate::job::report::{FinishedQuery, Report};
use crate::render::chart::Fonts;
use crate::render::{self, Block, Limits, Message, Part, Setting, Span, TableLimits};
use crate::sql::rows::Rows;
use crate::system::mutex::lock;
use crate::system::runtime::offload;

/// The terminal as a [`Chat`].
pub struct Screen {
    voice: Voice,
    limits: Limits,
    /// The turn of each message that has had buttons.
    prompted: Mutex<Vec<TurnId>>,
    results: DashMap<TurnId, Vec<ShownResult>>,
}

/// One query's exact result, as it was shown.
pub struct ShownResult {
    pub rows: Rows,
    pub presentation: Presentation,
    pub may_have_more: bool,
    pub reads_no_table: bool,
    pub caveats: Caveats,
    /// Present if it is one of a plan's queries. One that has failed has no rows.
    pub query: Option<FinishedQuery>,
    /// What the report that it is part of has found.
    pub finding: Option<String>,
}

/// Where the conversation is printed.
#[derive(Clone, Copy)]
pub enum Voice {
    Stdout,
    /// When standard output is kept for JSON.
    Stderr,
    Silent,
}

impl Screen {
    pub fn new(voice: Voice) -> Self {
        let width = console::Term::stdout()
            .size_checked()
            .map_or(200, |(_, columns)| usize::from(columns).max(40));
        let table = TableLimits {
            rows: 50,
            columns: 40,
            cell_width: 80,
            line_width: width,
        };
        Self {
            voice,
            limits: Limits {
                capacity: 1 << 30,
                cost: |_| 0,
                fenced: false,
                file_bytes: None,
                has_table_blocks: false,
                table,
            },
            prompted: Mutex::default(),
            results: DashMap::new(),
        }
    }

    /// The result of each of a turn's queries, once they have been shown.
    pub fn take_results(&self, turn: &TurnId) -> Vec<ShownResult> {
        let results = self.results.remove(turn);
        results.map(|(_, results)| results).unwrap_or_default()
    }

    /// Prints a message, without its buttons.
    pub fn show(&self, message: &Message) {
        self.note_buttons(message);
        self.voice.print(&message.blocks);
    }

    /// The turn that a person would take a prompt to be about, as its card or answer came last.
    pub fn last_prompted(&self) -> Option<TurnId> {
        lock(&self.prompted).last().cloned()
    }

    pub fn prompts_shown(&self) -> usize {
        lock(&self.prompted).len()
    }

    fn note_buttons(&self, message: &Message) {
        let asks_something = |button: &&Button| button.action != Action::StopFollowUps;
        if let Some(button) = message.buttons.iter().find(asks_something) {
            lock(&self.prompted).push(button.ticket.turn.clone());
        }
    }

    pub(super) fn show_post(&self, post: &Post, turn: &TurnId, fonts: &Fonts) {
        for part in render::parts(
            post,
            &render::RenderContext {
                turn,
                receipt: "",
                pings: &[],
                waiting: 0,
                setting: Setting::Thread,
                names_database: false,
                rows: None,
                results: &[],
                redrawn: None,
                statements: &[],
                limits: &self.limits,
                fonts,
            },
        ) {
            if let Part::Message(message) = part {
                self.show(&message);
            }
        }
    }

    fn watched_terminal(&self) -> Option<console::Term> {
        let terminal = console::Term::stderr();
        (terminal.is_term() && !matches!(self.voice, Voice::Silent)).then_some(terminal)
    }

    /// A pager that is not being read must not stop the lease from being renewed.
    async fn print_aside(&self, blocks: &[Block]) {
        let voice = self.voice;
        let blocks = blocks.to_vec();
        if let Some(terminal) = self.watched_terminal() {
            drop(terminal.clear_line());
        }
        offload(move || voice.print(&blocks)).await;
    }
}

impl Voice {
    fn print(self, blocks: &[Block]) {
        let bold = Style::new().bold();
        let dim = Style::new().dimmed();
        let code = Style::new().fg_color(Some(AnsiColor::Cyan.into()));
        let indented = |text: &str| {
            text.lines()
                .map(|line| format!("    {line}"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let styled = blocks.iter().map(|block| match block {
            Block::Heading(text) => format!("{bold}{text}{bold:#}\n"),
            Block::Text(text) => format!("{text}\n"),
            Block::Field { label, value } => format!("{bold}{label}:{bold:#} {value}\n"),
            Block::Code { text, .. } => format!("\n{code}{}{code:#}\n\n", indented(text)),
            Block::Table(table) => format!("\n{}\n\n", table.aligned()),
            Block::Line(spans) => {
                let line: String = spans.iter().map(styled_span).collect();
                line + "\n"
            }
            Block::Note(text) => format!("{dim}{text}{dim:#}\n"),
        });
        let text: String = styled.collect();
        // A closed pipe must not fail the turn.
        drop(match self {
            Self::Stdout => anstream::stdout().write_all(text.as_bytes()),
            Self::Stderr => anstream::stderr().write_all(text.as_bytes()),
            Self::Silent => Ok(()),
        });
    }
}

/// A time is shown in this machine's zone.
fn styled_span(span: &Span) -> String {
    let bold = Style::new().bold();
    match span {
        Span::Bold(text) => format!("{bold}{text}{bold:#}"),
        Span::Time { at_ms } if let Ok(at) = Timestamp::from_millisecond(*at_ms) => {
            let local = at.to_zoned_datetime(TimeZone::system());
            local.strftime("%Y-%m-%d %H:%M %Z").to_string()
        }
        other => other.plain(),
    }
}

#[async_trait]
impl Chat for Screen {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn thread_under(&self, place: &Address, root: MessageId, _title: &str) -> OpenedThread {
        OpenedThread {
            thread: Platform::Terminal.thread(&root),
            address: Address::thread(place.channel.clone(), root),
        }
    }

    async fn verify_person(
        &self,
        person: &Person,
        _: &ChannelId,
        _: &[PersonId],
    ) -> Result<Option<Actor>, ChatError> {
        Ok(Some(Actor::new(person.clone(), Vec::new())))
    }

    async fn post(&self, _: &Address, _key: &str, part: &Part) -> Result<MessageId, ChatError> {
        if let Part::Message(message) = part {
            self.note_buttons(message);
            self.print_aside(&message.blocks).await;
        }
        Ok(MessageId::from_number(fastrand::u64(..)))
    }

    /// What was printed cannot change, so only the new status is shown: the block before the turn's
    /// note.
    async fn update(&self, _: &Address, _: &MessageId, message: &Message) -> Result<(), ChatError> {
        let end = message.blocks.len().saturating_sub(1);
        self.print_aside(&message.blocks[end.saturating_sub(1)..end])
            .await;
        Ok(())
    }

    async fn delete(&self, _: &Address, _: &MessageId) -> Result<(), ChatError> {
        Ok(())
    }

    async fn find(&self, _: &Address, _: &str, _: &Part) -> Result<Option<MessageId>, ChatError> {
        Ok(None)
    }

    /// Only a person who is watching is shown anything.
    async fn show_activity(&self, _: &Address) -> Duration {
        if let Some(terminal) = self.watched_terminal() {
            drop(terminal.write_str("Working…"));
        }
        Duration::from_hours(24)
    }

    async fn end_activity(&self, _: &Address) {
        if let Some(terminal) = self.watched_terminal() {
            drop(terminal.clear_line());
        }
    }

    async fn is_open_to(&self, _: Option<&PersonId>, _: &Address) -> Result<bool, ChatError> {
        Ok(true)
    }

    async fn is_public(&self, _: &ChannelId) -> Result<bool, ChatError> {
        Ok(true)
    }

    fn receive_rows(&self, turn: &TurnId, rows: &Rows, answer: &Answer) {
        let result = ShownResult {
            rows: rows.clone(),
            presentation: answer.presentation.clone(),
            may_have_more: answer.may_have_more,
            reads_no_table: answer.reads_no_table,
            caveats: answer.caveats.clone(),
            query: None,
            finding: None,
        };
        self.results.insert(turn.clone(), vec![result]);
    }

    fn receive_report(&self, turn: &TurnId, report: &Report, results: &[Option<Rows>]) {
        let shown = |(query, rows): (&FinishedQuery, &Option<Rows>)| {
            let rows = rows.clone().unwrap_or_default();
            ShownResult {
                presentation: report.findings.presentation_of(query),
                may_have_more: query.may_have_more(&rows),
                reads_no_table: query.reads_no_table(),
                caveats: query.caveats.clone(),
                query: Some(query.clone()),
                finding: report.findings.text(),
                rows,
            }
        };
        let results = report.queries.iter().zip(results).map(shown);
        self.results.insert(turn.clone(), results.collect());
    }
}

impl ShownResult {
    /// The result that stands for a turn where there is room for only one: the first that has a
    /// chart chosen for it, or else the first of all.
    pub fn main_of(results: &[Self]) -> Option<&Self> {
        let has_run = |own: &&Self| own.query.as_ref().is_none_or(|query| query.outcome.is_ok());
        let is_charted = |own: &&Self| matches!(own.presentation.chart, ChartAdvice::Draw(_));
        let charted = results.iter().find(is_charted);
        charted.or_else(|| results.iter().find(has_run))
    }
}
