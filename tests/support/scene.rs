//! A team whose conversation is written down: each thing that a person does, and then every
//! message that the bot has posted or edited by the time it has nothing left to do.

use std::collections::HashMap;

use serde_json::Value;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::placeholders::with_placeholders;
use super::room::{Ack, Form, Place, Seen, Who};
use super::servers::connect;
use super::team::Team;
use super::until;

/// A thread that is leased until this time gets no worker, and nobody waits for it.
pub const HELD_UNTIL_MS: i64 = 9_000_000_000_000;

pub struct Scene {
    pub team: Team,
    store: AnyConnection,
    transcript: String,
    /// The channels, and then the threads as they began.
    threads: Vec<NamedThread>,
    /// Each message as it was last written down, by its id.
    written: HashMap<String, String>,
}

struct NamedThread {
    id: String,
    name: String,
    place: Place,
}

impl Scene {
    /// For a team whose bot is running on its default store.
    pub async fn new(team: Team) -> Self {
        let store = team.workspace.path("countersign.db");
        Self::on_store(team, &format!("sqlite://{}", store.display())).await
    }

    pub async fn on_store(team: Team, store_url: &str) -> Self {
        let channel = |place: Place| NamedThread {
            id: team.channel(place),
            name: format!("#{}", place as u8),
            place,
        };
        let places = [Place::Listed, Place::AlsoListed, Place::Review];
        Self {
            threads: places.map(channel).into(),
            team,
            store: connect(store_url).await,
            transcript: String::new(),
            written: HashMap::new(),
        }
    }

    /// Mentions the bot in the first channel, and returns the new thread.
    pub async fn ask(&mut self, who: Who, text: &str) -> String {
        self.ask_in(who, Place::Listed, text).await
    }

    pub async fn ask_in(&mut self, who: Who, place: Place, text: &str) -> String {
        let thread = self.team.say(who, place, None, text).await;
        self.add_thread(&thread, place);
        let name = &self.thread(&thread).name;
        let act = format!("{} starts {name} in #{}: {text}", who.name(), place as u8);
        self.record(&act).await;
        thread
    }

    /// Mentions the bot in a thread.
    pub async fn reply(&mut self, who: Who, thread: &str, text: &str) {
        let NamedThread { name, place, .. } = self.thread(thread);
        self.team.say(who, *place, Some(thread), text).await;
        let act = format!("{} says in {name}: {text}", who.name());
        self.record(&act).await;
    }

    /// Presses the thread's last button with this label.
    pub async fn click(&mut self, who: Who, thread: &str, label: &str) {
        self.click_on(who, &self.with_button(thread, label), label)
            .await;
    }

    /// Presses a button of this message, which may have lost it since.
    pub async fn click_on(&mut self, who: Who, seen: &Seen, label: &str) {
        self.team.click(who, seen, label).await;
        let name = &self.thread(&seen.thread).name;
        let act = format!("{} presses {label} in {name}", who.name());
        self.record(&act).await;
    }

    /// Presses a button that opens a form, and writes the form down.
    pub async fn open_form(&mut self, who: Who, thread: &str, label: &str) -> Form {
        let seen = self.with_button(thread, label);
        let form = self.team.open_form(who, &seen, label).await;
        let name = &self.thread(thread).name;
        let act = format!("{} presses {label} in {name}", who.name());
        self.note(&act, &words_of(&form.wire).join("\n"));
        form
    }

    pub async fn submit(&mut self, who: Who, form: &Form, text: &str) {
        let act = format!("{} submits: {text}", who.name());
        match self.team.submit(who, form, text).await {
            Ack::FormError(error) => self.note(&act, &format!("The form stays open: {error}")),
            Ack::Plain => self.record(&act).await,
            Ack::Missed => panic!("the form was never acknowledged"),
        }
    }

    /// Opens a form, and submits it with this text.
    pub async fn fill_in(&mut self, who: Who, thread: &str, label: &str, text: &str) {
        let form = self.open_form(who, thread, label).await;
        self.submit(who, &form, text).await;
    }

    /// Sends a note with Edit.
    pub async fn revise(&mut self, who: Who, thread: &str, note: &str) {
        let card = self.with_button(thread, "Edit");
        assert_eq!(self.team.revise(who, &card, note).await, Ack::Plain);
        self.record(&format!("{} sends a note: {note}", who.name()))
            .await;
    }

    /// The thread's last message that has this button now.
    pub fn with_button(&self, thread: &str, label: &str) -> Seen {
        let mut messages = self.team.room().messages(thread).into_iter();
        let found = messages.rfind(|seen| seen.button(label).is_some());
        found.unwrap_or_else(|| panic!("no {label} button after:\n{}", self.transcript))
    }

    /// The last id of a fact, a saved query or a standing approval that the thread has been told.
    pub fn last_id(&self, thread: &str) -> String {
        let told = self.team.transcript(thread);
        let ids = regex::regex!(r"\b[0-9a-f]{12}\b").find_iter(&told);
        let id = ids.last().unwrap_or_else(|| panic!("no id in:\n{told}"));
        id.as_str().to_owned()
    }

    /// The thread under a channel's last message.
    pub fn last_opened(&self, place: Place) -> String {
        let posts = self.messages(&self.team.channel(place));
        let opening = posts.into_iter().rfind(|seen| seen.file.is_none());
        opening.unwrap().id
    }

    /// Goes on with a thread or a channel that began before the scene. Its earlier messages are
    /// written down only when they are edited.
    pub fn resume(&mut self, thread: &str, place: Place, name: &str, earlier: &[Seen]) {
        if self.threads.iter().all(|own| own.id != thread) {
            self.threads.push(NamedThread {
                id: thread.to_owned(),
                name: format!("\"{name}\""),
                place,
            });
        }
        for seen in earlier {
            self.written.insert(seen.id.clone(), body_of(seen));
        }
    }

    /// Runs SQL on the bot's store, which it shares as another replica would.
    pub async fn alter_store(&mut self, sql: &str) {
        let altering = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        altering.execute(&mut self.store).await.unwrap();
    }

    /// Writes down something that is no message, under what brought it about.
    pub fn note(&mut self, act: &str, text: &str) {
        self.transcript += &format!("\n=== {act}\n{}", indented(text));
    }

    /// Waits for the bot to respond to something and to finish, and writes down what has changed.
    pub async fn record(&mut self, act: &str) {
        self.transcript += &format!("\n=== {act}\n");
        let response = format!("a response, after:\n{}\n", self.transcript);
        until(&response, async || self.has_changes().then_some(())).await;
        until("the bot to finish", async || {
            self.is_idle().await.then_some(())
        })
        .await;
        let changes = self.take_changes();
        self.transcript += &changes;
    }

    /// Stops the bot, and returns all that was written down, with placeholders.
    pub async fn finish(&mut self) -> String {
        self.team.finish().await;
        assert_eq!(self.take_changes(), "", "messages came late");
        with_placeholders(&self.transcript)
    }

    fn thread(&self, id: &str) -> &NamedThread {
        self.threads.iter().find(|own| own.id == id).unwrap()
    }

    fn add_thread(&mut self, id: &str, place: Place) {
        if self.threads.iter().any(|own| own.id == id) {
            return;
        }
        let is_numbered = |own: &&NamedThread| own.name.starts_with("thread");
        let number = self.threads.iter().filter(is_numbered).count() + 1;
        self.threads.push(NamedThread {
            id: id.to_owned(),
            name: format!("thread {number}"),
            place,
        });
    }

    fn has_changes(&self) -> bool {
        let is_changed = |seen: Seen| self.written.get(&seen.id) != Some(&body_of(&seen));
        let mut threads = self.threads.iter();
        threads.any(|own| self.messages(&own.id).into_iter().any(is_changed))
    }

    /// Leaves out the line about a slow query, which on a busy machine any query may get.
    pub fn messages(&self, thread: &str) -> Vec<Seen> {
        let slowness = regex::regex!("^The query is still running");
        let mut messages = self.team.room().messages(thread);
        messages.retain(|seen| !slowness.is_match(&seen.text));
        // Slack shows a file a moment after it was sent. Ids have the order of sending.
        messages.sort_by(|one, other| one.id.cmp(&other.id));
        messages
    }

    /// Whether no thread has a worker, or needs one now.
    async fn is_idle(&mut self) -> bool {
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let busy = format!(
            "SELECT id FROM countersign_threads WHERE lease_until_ms < {HELD_UNTIL_MS}
             AND (lease_until_ms > {now_ms} OR due_ms <= {now_ms} + 1000)"
        );
        let busy = sqlx::query(AssertSqlSafe(busy)).fetch_all(&mut self.store);
        busy.await.unwrap().is_empty() && self.team.room().state().files_on_their_way == 0
    }

    fn take_changes(&mut self) -> String {
        let mut changes = String::new();
        // A message in a channel may add a thread to the list.
        let mut at = 0;
        while let Some(NamedThread { id, name, place }) = self.threads.get(at) {
            let (name, place) = (name.clone(), *place);
            for (number, seen) in (1..).zip(self.messages(id)) {
                let mut heading = format!("{name}, message {number}");
                if !self.team.room().messages(&seen.id).is_empty() {
                    self.add_thread(&seen.id, place);
                    heading += &format!(", which opens {}", self.thread(&seen.id).name);
                }
                let body = body_of(&seen);
                match self.written.insert(seen.id.clone(), body.clone()) {
                    Some(earlier) if earlier == body => continue,
                    Some(_) => heading += ", edited",
                    None => heading += &reach_of(&seen),
                }
                changes += &format!("--- {heading}\n{body}");
            }
            at += 1;
        }
        changes
    }
}

/// Who alone sees a new message, and whom it notifies.
fn reach_of(seen: &Seen) -> String {
    let mut reach = String::new();
    if let Some(who) = seen.private_to {
        reach += &format!(", only for {}", who.name());
    }
    if !seen.pings.is_empty() {
        reach += &format!(", pings {}", seen.pings.join(" and "));
    }
    reach
}

fn body_of(seen: &Seen) -> String {
    let mut body = indented(&seen.text);
    if !seen.links.is_empty() {
        body += &format!("  links: {}\n", seen.links.len());
    }
    if let Some((name, bytes)) = &seen.file {
        body += &format!("  file: {name}\n");
        body += &indented(str::from_utf8(bytes).unwrap_or_default());
    }
    if !seen.buttons.is_empty() {
        let labels = seen.buttons.iter().map(|(label, _)| format!("[{label}]"));
        body += &format!("  buttons: {}\n", Vec::from_iter(labels).join(" "));
    }
    body
}

fn indented(text: &str) -> String {
    let indent = |line| format!("{}\n", format!("    {line}").trim_end());
    text.lines().map(indent).collect()
}

/// All that a form shows, on either platform.
fn words_of(wire: &Value) -> Vec<String> {
    let shown = [
        "title",
        "label",
        "text",
        "placeholder",
        "initial_value",
        "value",
    ];
    let words_of_field = |(key, value): (&String, &Value)| match value {
        Value::String(text) if shown.contains(&key.as_str()) => vec![format!("{key}: {text}")],
        _ => words_of(value),
    };
    match wire {
        Value::Array(items) => items.iter().flat_map(words_of).collect(),
        Value::Object(fields) => fields.iter().flat_map(words_of_field).collect(),
        _ => Vec::new(),
    }
}
