//! A team in one platform's channel, with `countersign serve` running, so that tests read as
//! conversations.

use std::fs::File;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::process::Child;

use super::discord::{self, Discord};
use super::room::{Ack, Form, Place, Room, Said, Seen, Who};
use super::slack::{self, Slack};
use super::workspace::Workspace;
use super::{PATIENCE, assert_lacks, items, until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Slack,
    Discord,
}

#[derive(Clone)]
pub enum Platform {
    Slack(Arc<Slack>),
    Discord(Arc<Discord>),
}

pub struct Team {
    pub platform: Platform,
    pub workspace: Workspace,
    pub bots: Vec<Child>,
}

/// Makes one test for each platform out of a function that takes a [`Kind`].
#[macro_export]
macro_rules! on_both_platforms {
    ($(#[$attribute:meta])* $name:ident) => {
        mod $name {
            #[tokio::test]
            $(#[$attribute])*
            async fn slack() {
                super::$name($crate::support::team::Kind::Slack).await;
            }

            #[tokio::test]
            $(#[$attribute])*
            async fn discord() {
                super::$name($crate::support::team::Kind::Discord).await;
            }
        }
    };
}

impl Team {
    pub async fn start(kind: Kind, config: &str) -> Self {
        let mut team = Self::prepare(kind, config).await;
        team.serve().await;
        team
    }

    pub async fn prepare(kind: Kind, config: &str) -> Self {
        let team = Self {
            platform: Platform::start(kind).await,
            workspace: Workspace::new("").await,
            bots: Vec::new(),
        };
        team.configure(config);
        team
    }

    /// Keys under a last section `[platform]` go to the platform's own.
    pub fn configure(&self, config: &str) {
        let config = self.platform.fill(config);
        let (general, own) = config.split_once("[platform]").unwrap_or((&config, ""));
        self.workspace
            .configure(&format!("{general}\n{}{own}\n", self.platform.config()));
    }

    /// Starts one more replica.
    pub async fn serve(&mut self) {
        until("old connections to close", async || {
            (self.platform.connections() <= self.bots.len()).then_some(())
        })
        .await;
        self.bots.push(spawn(&self.workspace));
        let wanted = self.bots.len();
        let platform = &self.platform;
        let bot = self.bots.last_mut().unwrap();
        until("the bot to connect", async || {
            assert!(
                bot.try_wait().unwrap().is_none(),
                "the bot exited:\n{}",
                self.workspace.read("bot.log")
            );
            (platform.connections() >= wanted).then_some(())
        })
        .await;
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        for mut bot in self.bots.drain(..) {
            bot.kill().await.unwrap();
        }
    }

    pub async fn restart(&mut self) {
        self.kill().await;
        self.serve().await;
    }

    /// Asks in a new thread, and returns the card.
    pub async fn card_for(&self, question: &str) -> Seen {
        self.card(&self.mention(Who::Ada, question).await).await
    }

    /// Has Bo approve the card, and returns the answer's last message.
    pub async fn approve(&self, card: &Seen) -> Seen {
        self.click(Who::Bo, card, "Approve").await;
        self.sees(&card.thread, &format!("Turn {} · Receipt", card.turn()))
            .await
    }

    /// Runs SQL on the bot's own store, which it shares as another replica would.
    pub fn alter_store(&self, sql: &str) -> usize {
        let store = rusqlite::Connection::open(self.workspace.path("countersign.db")).unwrap();
        store.busy_timeout(PATIENCE).unwrap();
        store.execute(sql, []).unwrap()
    }

    /// Wakes the job of a standing approval once it rests, as if a run had been due so long ago.
    pub async fn make_due(&self, id: &str, ago_ms: i64) {
        let due_ms = jiff::Timestamp::now().as_millisecond() - ago_ms;
        let rests = format!(
            "(SELECT id FROM countersign_threads WHERE id LIKE '%:keeper:{id}' \
             AND lease_until_ms = 0)"
        );
        let wake = format!(
            "UPDATE countersign_turns SET due_ms = 0,
                 body = json_set(body, '$.schedule.state.resting.until_ms', 0,
                     '$.schedule.next_run_ms', {due_ms})
             WHERE status = 'resting' AND due_ms > 0 AND thread_id = {rests}"
        );
        until("the schedule to rest", async || {
            (self.alter_store(&wake) == 1).then_some(())
        })
        .await;
        self.alter_store(&format!(
            "UPDATE countersign_threads SET due_ms = 0 WHERE id LIKE '%:keeper:{id}'"
        ));
    }

    /// Lets five minutes pass since each approver's last ping.
    pub fn let_pings_age(&self) {
        self.alter_store("UPDATE countersign_pings SET pinged_ms = pinged_ms - 300001");
    }

    /// Makes the next card the first that the approvers hear of.
    pub fn forget_pings(&self) {
        self.alter_store("DELETE FROM countersign_pinged_cards");
        self.alter_store("DELETE FROM countersign_pings");
    }

    /// Has someone ask for `pending` in private, and returns its messages once there are so many.
    pub async fn pending(&self, who: Who, messages: usize) -> Vec<Seen> {
        let here = self.channel(Place::Listed);
        let told = || {
            let all = self.room().messages(&here).into_iter();
            Vec::from_iter(all.filter(|seen| seen.private_to == Some(who)))
        };
        let before = told().len();
        match &self.platform {
            Platform::Slack(_) => drop(self.mention(who, "pending").await),
            Platform::Discord(discord) => {
                let are_registered = || discord.commands.lock().unwrap().len() >= 2;
                until("the commands", async || are_registered().then_some(())).await;
                discord.command(who, &here, "pending", None).await;
            }
        }
        let list = async || Some(told().split_off(before)).filter(|own| own.len() >= messages);
        until("the list", list).await
    }

    /// Lets time pass for the one card that waits, up to its `reminder_ms` or its `deadline_ms`.
    /// Returns how long that is, to the nearest hour.
    pub fn skip_ahead_to(&self, field: &str) -> i64 {
        let wait = "$.question.state.awaiting.wait";
        let store = rusqlite::Connection::open(self.workspace.path("countersign.db")).unwrap();
        let select = format!("SELECT body ->> '{wait}.{field}' FROM countersign_turns");
        let planned_ms: i64 = store.query_row(&select, [], |row| row.get(0)).unwrap();
        let skipped_ms = planned_ms - jiff::Timestamp::now().as_millisecond();
        self.alter_store(&format!(
            "UPDATE countersign_turns SET due_ms = 0, body = json_set(body,
                 '{wait}.reminder_ms', (body ->> '{wait}.reminder_ms') - {skipped_ms},
                 '{wait}.deadline_ms', (body ->> '{wait}.deadline_ms') - {skipped_ms})"
        ));
        self.let_pings_age();
        self.alter_store("UPDATE countersign_threads SET due_ms = 0");
        (skipped_ms + 1_800_000) / 3_600_000
    }

    /// Drains the bot, and checks that it kept every rule.
    pub async fn finish(&mut self) {
        for mut bot in self.bots.drain(..) {
            signal(&bot, "TERM");
            let status = tokio::time::timeout(PATIENCE, bot.wait())
                .await
                .expect("the bot stops")
                .unwrap();
            assert!(
                status.success(),
                "{status}:\n{}",
                self.workspace.read("bot.log")
            );
        }
        assert_eq!(self.platform.room().state().breaches, [""; 0]);
        assert_lacks(&self.workspace.read("bot.log"), &["secret", "panicked"]);
        let verified = self.workspace.run(&["audit", "verify"]).await;
        assert_eq!(verified.code, 0, "{verified:?}");
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                std::fs::read_to_string(self.workspace.path("bot.log")).unwrap_or_default()
            );
        }
    }
}

impl std::ops::Deref for Team {
    type Target = Platform;

    fn deref(&self) -> &Platform {
        &self.platform
    }
}

pub fn spawn(workspace: &Workspace) -> Child {
    let log = File::options()
        .create(true)
        .append(true)
        .open(workspace.path("bot.log"))
        .unwrap();
    workspace.command(&["serve"]).stderr(log).spawn().unwrap()
}

pub fn signal(child: &Child, name: &str) {
    let script = format!("kill -{name} {}", child.id().unwrap());
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .status()
            .unwrap()
            .success()
    );
}

impl Platform {
    pub async fn start(kind: Kind) -> Self {
        match kind {
            Kind::Slack => Self::Slack(Slack::start().await),
            Kind::Discord => Self::Discord(Discord::start().await),
        }
    }

    pub fn room(&self) -> &Room {
        match self {
            Self::Slack(slack) => &slack.room,
            Self::Discord(discord) => &discord.room,
        }
    }

    pub fn config(&self) -> String {
        match self {
            Self::Slack(slack) => format!(
                "[slack]\nchannels = [\"C1\", \"C2\", \"C5\"]\n\
                 api_url = \"http://127.0.0.1:{}/api\"\n",
                slack.port.get().unwrap()
            ),
            Self::Discord(discord) => format!(
                "[discord]\nchannels = [201, \"202\", 205]\n\
                 api_url = \"http://127.0.0.1:{}/api/v10\"\n",
                discord.port.get().unwrap()
            ),
        }
    }

    /// Puts this platform's ids in place of `@ada`, `@group`, `#1` and so on.
    pub fn fill(&self, config: &str) -> String {
        let (user, group, channel) = match self {
            Self::Slack(_) => ("slack:U", format!("slack:group:{}", slack::GROUP), "\"C"),
            Self::Discord(_) => (
                "discord:10",
                format!("discord:role:{}", discord::ROLE),
                "\"20",
            ),
        };
        let config = config
            .replace("\"@group", &format!("\"{group}"))
            .replace("\"#", channel);
        Who::ALL.into_iter().fold(config, |config, who| {
            config.replace(
                &format!("\"@{}", who.name()),
                &format!("\"{user}{}", who as u8),
            )
        })
    }

    pub fn connections(&self) -> usize {
        match self {
            Self::Slack(slack) => slack.connections(),
            Self::Discord(discord) => discord.connections(),
        }
    }

    pub fn slack(&self) -> Arc<Slack> {
        let Self::Slack(slack) = self else {
            panic!("this team is on Discord")
        };
        slack.clone()
    }

    pub fn discord(&self) -> Arc<Discord> {
        let Self::Discord(discord) = self else {
            panic!("this team is on Slack")
        };
        discord.clone()
    }

    /// The port that takes sockets, and the address that the bot is given for it.
    pub fn socket(&self) -> (u16, &Mutex<String>) {
        match self {
            Self::Slack(slack) => (*slack.socket_port.get().unwrap(), &slack.socket_url),
            Self::Discord(discord) => (*discord.socket_port.get().unwrap(), &discord.socket_url),
        }
    }

    pub fn empty_the_group(&self) {
        match self {
            Self::Slack(slack) => slack.group_is_empty.store(true, Ordering::Relaxed),
            Self::Discord(discord) => discord.role_is_empty.store(true, Ordering::Relaxed),
        }
    }

    pub fn compose(&self, who: Who, place: Place, thread: Option<&str>, text: &str) -> Said {
        match self {
            Self::Slack(slack) => slack.compose(who, place, thread, text),
            Self::Discord(discord) => discord.compose(who, place, thread, text),
        }
    }

    /// Adds a file to a message.
    pub fn attach(&self, said: &mut Said, name: &str, bytes: &[u8]) {
        let (files, file) = match self {
            Self::Slack(slack) => {
                let url = format!(
                    "http://127.0.0.1:{}/files/{}",
                    slack.port.get().unwrap(),
                    self.room().attach(bytes)
                );
                (
                    &mut said.event["event"]["files"],
                    json!({ "id": "F1", "name": name, "size": bytes.len(), "url_private_download": url }),
                )
            }
            Self::Discord(discord) => {
                let url = format!(
                    "http://127.0.0.1:{}/attachments/{}",
                    discord.port.get().unwrap(),
                    self.room().attach(bytes)
                );
                (
                    &mut said.event["attachments"],
                    json!({
                        "id": "1",
                        "filename": name,
                        "size": bytes.len(),
                        "url": url,
                        "proxy_url": url,
                    }),
                )
            }
        };
        *files = items(files).iter().cloned().chain([file]).collect();
    }

    /// Returns whether the platform's own retries got the event through.
    pub async fn deliver(&self, said: &Said) -> bool {
        match self {
            Self::Slack(slack) => slack.deliver(said).await,
            Self::Discord(discord) => (discord.deliver(said), true).1,
        }
    }

    pub async fn edit(&self, said: &Said, text: &str) {
        match self {
            Self::Slack(slack) => slack.edit(said, text).await,
            Self::Discord(discord) => discord.edit(said, text),
        }
    }

    /// Returns the thread.
    pub async fn say(&self, who: Who, place: Place, thread: Option<&str>, text: &str) -> String {
        let said = self.compose(who, place, thread, text);
        assert!(
            self.deliver(&said).await,
            "the mention was never acknowledged"
        );
        said.thread
    }

    /// The same, with no mention of the bot.
    pub async fn remark(&self, who: Who, place: Place, thread: Option<&str>, text: &str) -> String {
        let mut said = self.compose(who, place, thread, text);
        match self {
            Self::Slack(slack) => slack.unmention(&mut said),
            Self::Discord(discord) => discord.unmention(&mut said),
        }
        assert!(self.deliver(&said).await);
        said.thread
    }

    /// A channel's id, under which the posts outside its threads are kept.
    pub fn channel(&self, place: Place) -> String {
        match self {
            Self::Slack(_) => slack::channel(place),
            Self::Discord(_) => discord::channel(place),
        }
    }

    /// Waits for the platform's own sign that the bot is at work.
    pub async fn is_at_work(&self, thread: &str) {
        let is_shown = async || {
            self.room()
                .state()
                .activity
                .iter()
                .any(|own| own == thread)
                .then_some(())
        };
        until("a sign of activity", is_shown).await;
    }

    pub async fn mention(&self, who: Who, text: &str) -> String {
        self.say(who, Place::Listed, None, text).await
    }

    pub async fn follow_up(&self, who: Who, thread: &str, text: &str) {
        self.say(who, Place::Listed, Some(thread), text).await;
    }

    pub async fn press(&self, who: Who, seen: &Seen, value: &str) -> Ack {
        match self {
            Self::Slack(slack) => slack.click(who, seen, value).await,
            Self::Discord(discord) => discord.click(who, seen, value).await,
        }
    }

    /// Asserts that the click is acknowledged within the platform's three seconds.
    pub async fn click(&self, who: Who, seen: &Seen, label: &str) {
        let value = seen
            .button(label)
            .unwrap_or_else(|| panic!("no {label} button on: {}", seen.text));
        assert_eq!(self.press(who, seen, value).await, Ack::Plain);
    }

    pub async fn open_form(&self, who: Who, seen: &Seen, label: &str) -> Form {
        self.click(who, seen, label).await;
        until("a form", async || self.room().state().forms.pop()).await
    }

    pub async fn submit(&self, who: Who, form: &Form, text: &str) -> Ack {
        self.submit_with_note(who, form, text, "").await
    }

    pub async fn submit_with_note(&self, who: Who, form: &Form, text: &str, note: &str) -> Ack {
        match self {
            Self::Slack(slack) => slack.submit(who, form, text, note).await,
            Self::Discord(discord) => discord.submit(who, form, text, note).await,
        }
    }

    /// Presses Edit, leaves any SQL as it is, and sends a note.
    pub async fn revise(&self, who: Who, card: &Seen, note: &str) -> Ack {
        let form = self.open_form(who, card, "Edit").await;
        match form.text.as_str() {
            "" => self.submit(who, &form, note).await,
            sql => self.submit_with_note(who, &form, sql, note).await,
        }
    }

    /// Waits until a message has been taken away.
    pub async fn misses(&self, gone: &Seen) {
        let is_gone = || {
            self.room()
                .messages(&gone.thread)
                .iter()
                .all(|seen| seen.id != gone.id)
        };
        until("a message to go", async || is_gone().then_some(())).await;
    }

    /// Presses Reject, and then adds the reason.
    pub async fn reject(&self, who: Who, card: &Seen, reason: &str) {
        self.click(who, card, "Reject").await;
        let names_the_card = |seen: &Seen| {
            seen.button("Add a reason")
                .is_some_and(|own| own.contains(&card.turn()))
        };
        let offer = self
            .wait(&card.thread, "an offer to add a reason", names_the_card)
            .await;
        let form = self.open_form(who, &offer, "Add a reason").await;
        assert_eq!(self.submit(who, &form, reason).await, Ack::Plain);
    }

    /// Presses Always allow, ticks these numbers on its form, and returns the id that is given.
    pub async fn allow(&self, who: Who, card: &Seen, numbers: &[usize], days: u32) -> String {
        let form = self.open_form(who, card, "Always allow").await;
        self.submit(who, &form, &self.filled_in(&form, numbers, days))
            .await;
        self.given_id(&card.thread).await
    }

    pub fn filled_in(&self, form: &Form, numbers: &[usize], days: u32) -> String {
        match self {
            Self::Slack(_) => format!(
                "{};{days}",
                Vec::from_iter(numbers.iter().map(usize::to_string)).join(" ")
            ),
            Self::Discord(_) => {
                let tick = |text: String, number| {
                    text.replace(&format!("[ ] {number}."), &format!("[x] {number}."))
                };
                numbers
                    .iter()
                    .fold(form.text.replace("For 90", &format!("For {days}")), tick)
            }
        }
    }

    /// That of the last standing approval or schedule to be given in a thread.
    pub async fn given_id(&self, thread: &str) -> String {
        let given = self.sees(thread, "\" ends that.").await;
        given.text.split_once("\"revoke ").unwrap().1[..12].to_owned()
    }

    /// Submits a form that must be turned down, and returns the reason, however the platform gives
    /// it.
    pub async fn submit_in_vain(&self, who: Who, form: &Form, text: &str) -> String {
        let before = self.room().messages(&form.thread).len();
        match self.submit(who, form, text).await {
            Ack::FormError(reason) => reason,
            _ => {
                self.wait(&form.thread, "the text to come back", |seen| {
                    seen.private_to == Some(who) && seen.text == text
                })
                .await;
                self.room().messages(&form.thread)[before..]
                    .iter()
                    .find(|seen| seen.private_to == Some(who))
                    .unwrap()
                    .text
                    .clone()
            }
        }
    }

    pub async fn wait(&self, thread: &str, what: &str, is_it: impl Fn(&Seen) -> bool) -> Seen {
        let mut messages = self.room().thread(thread).subscribe();
        match tokio::time::timeout(
            PATIENCE,
            messages.wait_for(|messages| messages.iter().any(&is_it)),
        )
        .await
        {
            Ok(messages) => messages
                .unwrap()
                .iter()
                .rfind(|seen| is_it(seen))
                .unwrap()
                .clone(),
            Err(_) => panic!(
                "timed out waiting for {what} in:\n{}\nbreaches: {:?}",
                self.transcript(thread),
                self.room().state().breaches
            ),
        }
    }

    pub async fn sees(&self, thread: &str, text: &str) -> Seen {
        self.wait(thread, text, |seen| {
            seen.private_to.is_none() && seen.text.contains(text)
        })
        .await
    }

    pub async fn is_told(&self, who: Who, thread: &str, text: &str) -> Seen {
        self.wait(thread, text, |seen| {
            seen.private_to == Some(who) && seen.text.contains(text)
        })
        .await
    }

    pub async fn card(&self, thread: &str) -> Seen {
        self.with_button(thread, "Approve").await
    }

    /// A waiting card other than this one.
    pub async fn next_card(&self, card: &Seen) -> Seen {
        self.wait(&card.thread, "another card", |seen| {
            seen.id != card.id && seen.button("Approve").is_some()
        })
        .await
    }

    pub async fn with_button(&self, thread: &str, label: &str) -> Seen {
        self.wait(thread, label, |seen| seen.button(label).is_some())
            .await
    }

    pub async fn file(&self, thread: &str, ending: &str) -> Vec<u8> {
        self.wait(thread, ending, |seen| {
            seen.file
                .as_ref()
                .is_some_and(|(name, _)| name.ends_with(ending))
        })
        .await
        .file
        .unwrap()
        .1
    }

    /// What everyone in the thread can read.
    pub fn transcript(&self, thread: &str) -> String {
        self.room()
            .messages(thread)
            .iter()
            .filter(|seen| seen.private_to.is_none())
            .map(|seen| format!("{}\n", seen.text))
            .collect()
    }
}
