//! The terminal: the same store, intake and worker as the platforms, with a prompt for the buttons.
//!
//! It decides only `terminal:` turns, as the local user, under the same rules of review.

mod input;
pub mod picture;
mod prompt;
mod screen;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

pub use self::input::Input;
use self::prompt::{Choice, Prompt, ask_for_columns};
pub use self::screen::{Screen, ShownResult, Voice};
use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::app::intake::{self, Click, ClickPlace, Form, Mention, Reaction, Surface};
use crate::app::worker::Worker;
use crate::ids::{Address, ChannelId, MessageId, Platform, ThreadId, TurnId};
use crate::job::button::{Action, Button};
use crate::job::goal::Goal;
use crate::job::people::{Actor, Person};
use crate::job::question::{Question, State};
use crate::job::refusal::ActRefusal;
use crate::job::turn::Requester;
use crate::job::{Job, Work};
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

/// A job as far as the terminal could take it.
pub struct Finished {
    pub job: Job,
    /// Whether it still waits because the local user may not decide it.
    pub was_refused: bool,
}

impl From<Job> for Finished {
    fn from(job: Job) -> Self {
        Self {
            job,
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

    /// Joins an earlier thread, and returns its unfinished turns.
    ///
    /// # Errors
    /// Fails on a thread that does not exist, or that belongs to a platform.
    pub async fn resume(&mut self, thread: &str) -> Result<Vec<TurnId>> {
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
        let open = self.bot().store.open_jobs(&self.thread).await?;
        let mut turns = open.iter().map(Job::turn);
        if let Some(other) = turns.find(|turn| turn.database != self.database) {
            bail!(
                "that thread is about the database {}; choose it with --database or --database-url",
                other.database
            );
        }
        Ok(open.iter().map(|job| job.turn().id.clone()).collect())
    }

    /// Starts a turn. With no `goal`, the text is read as a mention would be.
    pub async fn ask(&self, text: &str, goal: Option<Goal>) -> Result<TurnId> {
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
        let job = match goal {
            Some(goal) => intake::start(self.bot(), &mention, Work::Question(goal)).await?,
            None => intake::ask(self.bot(), mention).await?,
        };
        Ok(job
            .context("a new message already had a turn")?
            .turn()
            .id
            .clone())
    }

    /// Sees a job through to its end. It is returned still open if the reviewer puts it off, or if
    /// `interrupt` fires at a point where there is nothing to cancel.
    pub async fn finish(
        &self,
        id: &TurnId,
        mut reviewer: Reviewer<'_>,
        interrupt: &CancellationToken,
    ) -> Result<Finished> {
        loop {
            self.worker.work_until_idle(&self.thread, interrupt).await?;
            let job = self.job(id).await?;
            let Some(question) = job.as_question() else {
                return Ok(job.into());
            };
            if let State::Running(_) = question.state() {
                self.press(question, Action::Cancel, None).await;
                self.worker
                    .work_until_idle(&self.thread, &CancellationToken::new())
                    .await?;
                return self.job(id).await.map(Finished::from);
            }
            let Some(prompt) = Prompt::of(question) else {
                return Ok(job.into());
            };
            // A prompt names no turn, so the card that it is about must be the last one shown.
            if self.screen.last_prompted().as_ref() != Some(id)
                && let Some(post) = question.waiting_post()
            {
                self.screen.show_post(&post, id, &self.bot().fonts);
            }
            let (action, text) = match &mut reviewer {
                Reviewer::Yes => (prompt.yes, None),
                Reviewer::Person(input) => match prompt.ask(input, &self.screen).await {
                    Choice::Press(action, text) => (action, text),
                    Choice::AllowFollowUps => {
                        let Some(form) = self.open_form(question, Action::AllowFollowUps).await
                        else {
                            continue;
                        };
                        match ask_for_columns(&form, input, &self.screen).await {
                            Some(text) => (Action::AllowFollowUps, Some(text)),
                            None => continue,
                        }
                    }
                    Choice::AskAgain => continue,
                    Choice::Later => return Ok(job.into()),
                },
            };
            // A decision that the local user may not make leaves the card waiting for someone who
            // may.
            let is_a_decision = [prompt.yes, prompt.no].contains(&action)
                || (action == Action::AlwaysAllow && text.is_none());
            if !self.press(question, action, text).await && is_a_decision {
                self.worker.work_until_idle(&self.thread, interrupt).await?;
                let job = self.job(id).await?;
                let was_refused = job.ending().is_none();
                return Ok(Finished { job, was_refused });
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
        let question = match answered {
            Some(id) => self.job(id).await?.into_question(),
            None => None,
        };
        let Some(question) = question.filter(|own| own.answer_actions().contains(&action)) else {
            self.screen.show(&render::private(match action {
                Action::Save => {
                    "Only the answer to a question that stands by itself can be saved, and only \
                     once."
                }
                _ => "The last answer does not offer that.",
            }));
            return Ok(None);
        };
        let was_accepted = self.press(&question, action, note).await;
        if was_accepted && matches!(action, Action::Wrong | Action::LookUp) {
            return Ok(Some(action.started_turn(&question.turn.id)));
        }
        self.worker
            .work_until_idle(&self.thread, &CancellationToken::new())
            .await?;
        Ok(None)
    }

    /// Returns whether the act was accepted.
    async fn press(&self, question: &Question, action: Action, input: Option<String>) -> bool {
        let reaction = self.click(question, action, input.clone()).await;
        self.show_reaction(reaction, input.as_deref())
    }

    /// Says why, if the form does not open.
    async fn open_form(&self, question: &Question, action: Action) -> Option<Form> {
        match self.click(question, action, None).await {
            Reaction::Form(form) => Some(form),
            other => {
                self.show_reaction(other, None);
                None
            }
        }
    }

    async fn click(&self, question: &Question, action: Action, input: Option<String>) -> Reaction {
        let Some(ticket) = question.ticket() else {
            return Reaction::Refused(ActRefusal::Stale);
        };
        let click = Click {
            place: ClickPlace::Terminal(self.thread.clone()),
            actor: Ok(self.actor.clone()),
            button: Button { action, ticket },
            input,
            note: String::new(),
        };
        intake::click(self.bot(), &*self.screen, &click, self.surface()).await
    }

    /// Returns whether there was nothing to show.
    fn show_reaction(&self, reaction: Reaction, typed: Option<&str>) -> bool {
        let messages = reaction.into_messages(typed.as_slice(), self.surface());
        for message in &messages {
            self.screen.show(message);
        }
        messages.is_empty()
    }

    fn surface(&self) -> Surface<'_> {
        Surface {
            limits: self.screen.limits(),
            form_chars: usize::MAX,
        }
    }

    async fn job(&self, id: &TurnId) -> Result<Job> {
        self.bot()
            .store
            .job(id)
            .await?
            .context("the turn has left the store")
    }

    fn bot(&self) -> &Arc<Bot> {
        &self.worker.bot
    }
}
