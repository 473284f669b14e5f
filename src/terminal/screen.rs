//! Prints posts. Colour is dropped where it is not wanted, as under `NO_COLOR` or in a pipe.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use async_trait::async_trait;
use dashmap::DashMap;

use crate::chat::{Chat, ChatError};
use crate::chat::{OpenedThread, Opening};
use crate::ids::{Address, MessageId, TurnId};
use crate::ids::{ChannelId, Platform};
use crate::render::chart::Fonts;
use crate::render::{self, Block, Limits, Message, Part, TableLimits};
use crate::runtime::offload;
use crate::sql::rows::Rows;
use crate::turn::post::{Answer, Post};

/// The terminal as a [`Chat`].
pub struct Screen {
    voice: Voice,
    limits: Limits,
    rows: DashMap<TurnId, (Rows, Answer)>,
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
    /// A screen that prints in this voice.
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
                table,
            },
            rows: DashMap::new(),
        }
    }

    /// The rows of a turn's answer, and that answer, once it has been shown.
    pub fn take_rows(&self, turn: &TurnId) -> Option<(Rows, Answer)> {
        self.rows.remove(turn).map(|(_, rows)| rows)
    }

    /// Prints a message, without its buttons.
    pub fn show(&self, message: &Message) {
        self.voice.print(&message.blocks);
    }

    pub(super) fn show_post(&self, post: &Post, turn: &TurnId, fonts: &Fonts) {
        for part in render::parts(
            post,
            &render::RenderContext {
                turn,
                receipt: "",
                rows: None,
                redrawn: None,
                limits: &self.limits,
                fonts,
            },
        ) {
            if let Part::Message(message) = part {
                self.show(&message);
            }
        }
    }

    /// A pager that is not being read must not stop the lease from being renewed.
    async fn print_aside(&self, blocks: &[Block]) {
        let voice = self.voice;
        let blocks = blocks.to_vec();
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

#[async_trait]
impl Chat for Screen {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    async fn open_thread(
        &self,
        _channel: &ChannelId,
        key: &str,
        opening: &Opening,
    ) -> Result<OpenedThread, ChatError> {
        let root = MessageId::from_number(fastrand::u64(..));
        let address = Address {
            channel: ChannelId::terminal(),
            root,
            title: None,
        };
        self.post(&address, key, &Part::Message(opening.message.clone()))
            .await?;
        Ok(OpenedThread {
            thread: Platform::Terminal.thread(key),
            address,
        })
    }

    async fn post(&self, _: &Address, _key: &str, part: &Part) -> Result<MessageId, ChatError> {
        if let Part::Message(message) = part {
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

    async fn find(&self, _: &Address, _: &str, _: &Part) -> Result<Option<MessageId>, ChatError> {
        Ok(None)
    }

    fn receive_rows(&self, turn: &TurnId, rows: &Rows, answer: &Answer) {
        self.rows
            .insert(turn.clone(), (rows.clone(), answer.clone()));
    }
}
