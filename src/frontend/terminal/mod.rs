//! The terminal: the same store, intake and worker as the platforms, with a prompt for the buttons.
//!
//! It decides only `terminal:` turns, as the local user, under the same rules of review.

mod input;
pub mod picture;
mod screen;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use regex::regex;
use tokio_util::sync::CancellationToken;

pub use self::input::Input;
pub use self::screen::{Screen, ShownResult, Voice};
use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::app::intake::{self, Click, ClickPlace, Mention, Surface};
use crate::app::worker::Worker;
use crate::ids::{Address, ChannelId, MessageId, Platform, ThreadId, TurnId};
use crate::job::people::{Actor, Person, Requester};
use crate::job::{Action, Button, DraftGoal, State, Turn};
use crate::render;

/// One thread of conversation.
pub struct Conversation {
    pub thread: ThreadId,
    pub screen: Arc<Screen>,
    database: String,
    actor: Actor,
    worker: Worker,
}

/// Who answers a card.
pub enum Reviewer<'a> {
    Person(&'a mut Input),
    /// Approves whatever is proposed, as the local user.
    Yes,
}

/// A turn as far as the terminal could take it.
pub struct Finished {
    pub turn: Turn,
    /// Whether it still waits because the local user may not decide it.
    pub was_refused: bool,
}

impl From<Turn> for Finished {
    fn from(turn: Turn) -> Self {
        Self {
            turn,
            was_refused: false,
        }
    }
}

impl Conversation {
    /// Starts a new thread on `database`, as the local user.
    ///
    /// # Errors
    /// Fails when the system cannot say who the local user is.
    pub fn new(bot: Arc<Bot>, database: &str, screen: Screen) -> Result<Self> {
        let screen = Arc::new(screen);
        let thread = Platform::Terminal.thread(format_args!("{:012x}", fastrand::u64(..1 << 48)));
        // The account's own name, which unlike $USER cannot be set to someone else's.
        let name = whoami::username().context("cannot tell who the local user is")?;
        let actor = Actor::new(
            Person {
                id: Platform::Terminal.person(&name),
                name,
            },
            Vec::new(),
        );
        Ok(Self {
            thread,
            screen: screen.clone(),
            database: database.to_owned(),
            actor,
            worker: Worker { bot, chat: screen },
        })
    }

    /// Joins an earlier thread, shows any card that waits there, and returns its unfinished turns.
    ///
    /// # Errors
    /// Fails on a thread that does not exist, or that belongs to a platform.
    pub async fn resume(&mut self, thread: &str) -> Result<Vec<Turn>> {
        let thread = ThreadId::parse(thread).unwrap_or_else(|| Platform::Terminal.thread(thread));
        ensure!(
            thread.platform() == Some(Platform::Terminal),
            "{thread} is not a terminal thread; its cards can be decided only where they were \
             posted"
        );
        ensure!(
            self.bot().store.address_of(&thread).await?.is_some(),
            "there is no thread {thread} in this store; check the id, and --config"
        );
        self.thread = thread;
        let open = self.bot().store.open_turns(&self.thread).await?;
        if let Some(other) = open.iter().find(|turn| turn.database != self.database) {
            bail!(
                "that thread is about the database {}; choose it with --database or --database-url",
                other.database
            );
        }
        for turn in &open {
            turn.waiting_post()
                .inspect(|post| self.screen.show_post(post, &turn.id, &self.bot().fonts));
        }
        Ok(open)
    }

    /// Starts a turn. With no `goal`, the text is read as a mention would be.
    pub async fn ask(&self, text: &str, goal: Option<DraftGoal>) -> Result<TurnId> {
        let message = MessageId::from_number(fastrand::u64(..));
        let address = Address::thread(ChannelId::terminal(), message.clone());
        let mention = Mention {
            thread: self.thread.clone(),
            address,
            message,
            channel: None,
            database: self.database.clone(),
            actor: self.actor.clone(),
            requester: Requester::TerminalUser,
            text: text.to_owned(),
            attachments: Vec::new(),
            edited_ms: None,
        };
        let turn = match goal {
            Some(goal) => {
                intake::start(
                    self.bot(),
                    mention.question(self.bot(), text),
                    &mention.address,
                    Ok(goal),
                )
                .await?
            }
            None => intake::ask(self.bot(), mention).await?,
        };
        Ok(turn.context("a new message already had a turn")?.id)
    }

    /// Sees a turn through to its end. It is returned still open if the reviewer puts it off, or if
    /// `interrupt` fires at a point where there is nothing to cancel.
    pub async fn finish(
        &self,
        id: &TurnId,
        mut reviewer: Reviewer<'_>,
        interrupt: &CancellationToken,
    ) -> Result<Finished> {
        loop {
            self.worker.work_until_idle(&self.thread, interrupt).await?;
            let turn = self.turn(id).await?;
            let (prompt, yes, no) = match turn.state() {
                State::Running { .. } => {
                    self.press(&turn, Action::Cancel, None).await;
                    self.worker
                        .work_until_idle(&self.thread, &CancellationToken::new())
                        .await?;
                    return self.turn(id).await.map(Finished::from);
                }
                State::Drafting(_)
                | State::Answering(_)
                | State::Resting { .. }
                | State::Ended(_) => {
                    return Ok(turn.into());
                }
                State::Awaiting { revision, .. } if revision.draft.lookup.is_some() => (
                    "Look them up? [y]es, [N]o, [a]lways allow, [r]evise, [l]ater: ",
                    Action::Approve,
                    Action::Reject,
                ),
                State::Awaiting { revision, .. } if revision.draft.grant.is_some() => (
                    "Approve it? [y]es, [N]o, [l]ater: ",
                    Action::Approve,
                    Action::Reject,
                ),
                State::Awaiting { revision, .. } if revision.can_be_allowed() => (
                    "Run it? [y]es, [N]o, [a]lways allow, [e]dit, [r]evise, [l]ater: ",
                    Action::Approve,
                    Action::Reject,
                ),
                State::Awaiting { .. } => (
                    "Run it? [y]es, [N]o, [e]dit, [r]evise, [l]ater: ",
                    Action::Approve,
                    Action::Reject,
                ),
                State::AwaitingLesson { .. } => (
                    "Approve it? [y]es, [N]o, [l]ater: ",
                    Action::Approve,
                    Action::Reject,
                ),
                State::Previewing { .. } => (
                    "Share the result? [y]es, [N]o, [p]review, [l]ater: ",
                    Action::Share,
                    Action::Discard,
                ),
            };
            let is_lookup = turn
                .revision()
                .is_some_and(|revision| revision.draft.lookup.is_some());
            let (action, text) = match &mut reviewer {
                Reviewer::Yes => (yes, None),
                Reviewer::Person(input) => {
                    let typed = input.line(prompt).await.unwrap_or_default();
                    let with_reason = regex!(r"(?is)^\s*no?\s*[:,]\s*(\S.*)").captures(&typed);
                    match (typed.trim().to_lowercase().as_str(), yes) {
                        _ if let Some(found) = with_reason
                            && matches!(turn.state(), State::Awaiting { .. }) =>
                        {
                            (Action::RejectWithReason, Some(found[1].to_owned()))
                        }
                        ("y" | "yes", _) => (yes, None),
                        ("a" | "always" | "always allow", Action::Approve) if is_lookup => {
                            (Action::AlwaysAllow, None)
                        }
                        ("a" | "always" | "always allow", Action::Approve)
                            if let Some(revision) =
                                turn.revision().filter(|own| own.can_be_allowed()) =>
                        {
                            (
                                Action::AlwaysAllow,
                                self.ask_for_terms(&revision.choices(), input).await,
                            )
                        }
                        ("l" | "later", _) => return Ok(turn.into()),
                        ("p" | "preview", Action::Share) => (Action::Preview, None),
                        ("r" | "revise", Action::Approve) => (
                            Action::Revise,
                            Some(input.line("What should change? ").await.unwrap_or_default()),
                        ),
                        ("e" | "edit", Action::Approve) => {
                            let text = turn.revision().map(|revision| revision.draft.whole_text());
                            match input.edit(&text.unwrap_or_default()).await {
                                Ok(sql) => (Action::Edit, Some(sql)),
                                Err(error) => {
                                    self.screen.show(&render::private(&format!("{error:#}")));
                                    continue;
                                }
                            }
                        }
                        // End of input, or any doubt, means no.
                        _ => (no, None),
                    }
                }
            };
            // A decision that the local user may not make leaves the card waiting for someone who
            // may.
            let is_a_decision =
                [yes, no].contains(&action) || (action == Action::AlwaysAllow && text.is_none());
            if !self.press(&turn, action, text).await && is_a_decision {
                self.worker.work_until_idle(&self.thread, interrupt).await?;
                let turn = self.turn(id).await?;
                return Ok(Finished {
                    was_refused: turn.ending().is_none(),
                    turn,
                });
            }
        }
    }

    /// Presses a button under the last answer, with a `note` for Wrong. Returns the turn that this
    /// starts, if it starts one.
    pub async fn act_on_answer(
        &self,
        answered: Option<&TurnId>,
        action: Action,
        note: Option<String>,
    ) -> Result<Option<TurnId>> {
        let turn = match answered {
            Some(id) => Some(self.turn(id).await?),
            None => None,
        };
        let offers = |turn: &Turn| {
            turn.ending()
                .is_some_and(|ending| ending.actions().contains(&action))
        };
        let Some(turn) = turn.filter(offers) else {
            self.screen.show(&render::private(match action {
                Action::Save => {
                    "Only the answer to a question that stands by itself can be saved, and only \
                     once."
                }
                _ => "The last answer does not offer that.",
            }));
            return Ok(None);
        };
        let was_accepted = self.press(&turn, action, note).await;
        if was_accepted && matches!(action, Action::Wrong | Action::LookUp) {
            return Ok(Some(turn.second_try_id(action)));
        }
        self.worker
            .work_until_idle(&self.thread, &CancellationToken::new())
            .await?;
        Ok(None)
    }

    /// Stands for the form of Always allow, where there is something to choose.
    async fn ask_for_terms(&self, choices: &[String], input: &mut Input) -> Option<String> {
        if choices.is_empty() {
            return None;
        }
        for (number, place) in (1..).zip(choices) {
            self.screen
                .show(&render::private(&format!("{number}. {place}")));
        }
        let prompt =
            "Which may vary? Their numbers or none, and any term, like \"1 for 30 days\": ";
        input.line(prompt).await
    }

    /// Returns whether the act was accepted.
    async fn press(&self, turn: &Turn, action: Action, input: Option<String>) -> bool {
        let Some(ticket) = turn.ticket() else {
            return false;
        };
        let click = Click {
            place: ClickPlace::Terminal(self.thread.clone()),
            actor: Ok(self.actor.clone()),
            button: Button { action, ticket },
            input,
        };
        let surface = Surface {
            limits: self.screen.limits(),
            form_chars: usize::MAX,
        };
        let reaction = intake::click(self.bot(), &*self.screen, &click, surface).await;
        let messages = reaction.into_messages(click.input.as_deref(), surface);
        messages
            .iter()
            .for_each(|message| self.screen.show(message));
        messages.is_empty()
    }

    async fn turn(&self, id: &TurnId) -> Result<Turn> {
        self.bot()
            .store
            .turn(id)
            .await?
            .context("the turn has left the store")
    }

    fn bot(&self) -> &Arc<Bot> {
        &self.worker.bot
    }
}
