//! Today's bot finishes all the work that a bot of store format 5 was killed in the middle of.
//!
//! The dump's text is changed only before the bot first opens it. After that, these tests go by
//! what people and agents are shown, so they hold whatever shape the stored work is given.

use std::collections::HashMap;

use regex::{Captures, regex};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::render::snapshots::compare_text;
use crate::support::room::Who::{Ada, Bo};
use crate::support::room::{Place, Seen};
use crate::support::scene::{HELD_UNTIL_MS, Scene};
use crate::support::servers::{Engine, Scratch, cases, json_lines};
use crate::support::shop::{self, BY_TOWN, COUNT, PAID};
use crate::support::team::{Kind, Team};
use crate::support::{agent, assert_has, model, string};

/// An approval holds for one absolute path. On Linux, this one is the same in every folder.
const DATABASES: &str = r##"
[databases.shop]
url = "/proc/self/cwd/shop.db"
channels = ["#1", "#5"]
timeout = "10m"
[databases.shop.writes]
url = "/proc/self/cwd/shop.db"
tables = ["sales"]
approvers = ["@bo"]
[databases.held]
url = "/proc/self/cwd/shop.db"
channels = ["#2"]
preview = true
[review]
approvers = ["@bo"]
"##;
/// It had so many rows that the queries on it were still running at the kill.
const TICKS: &str = "CREATE TABLE ticks (n INTEGER); INSERT INTO ticks VALUES (1), (2);";
/// One card's deadline has passed in that time, and another's reminder has come due.
const DOWNTIME_MS: i64 = 50 * 60 * 1000;

#[tokio::test]
async fn work_in_flight_is_finished_on_sqlite() {
    finish_work_in_flight(Engine::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn work_in_flight_is_finished_on_postgres() {
    finish_work_in_flight(Engine::Postgres).await;
}

async fn finish_work_in_flight(engine: Engine) {
    let mut upgrade = Upgrade::start(engine).await;
    upgrade.check_interrupted_steps().await;
    upgrade.check_undelivered_posts().await;
    upgrade.check_agents().await;
    upgrade.check_waiting_queries().await;
    upgrade.check_waiting_plans().await;
    upgrade.check_answered_turns().await;
    upgrade.check_standing_approvals_and_schedules().await;
    upgrade.check_teaching().await;
    upgrade.check_the_waiting_write().await;

    let transcript = upgrade.scene.finish().await;
    let workspace = &upgrade.scene.team.workspace;
    assert_eq!(workspace.audited("undeliverable").await, [Value::Null; 0]);
    assert_eq!(workspace.audited("click_refused").await, [Value::Null; 0]);
    // Several posts race for the one ping that Bo can have.
    let transcript = regex!(r", pings bo\n    bo\b.*").replace_all(&transcript, "");
    compare_text("upgrade.slack", &transcript);
}

/// The bot on the old store, and the old threads by the names of their work.
struct Upgrade {
    scene: Scene,
    threads: HashMap<String, String>,
}

/// A thread or a channel, as Slack had it at the kill.
#[derive(Deserialize)]
struct OldThread {
    name: String,
    id: String,
    channel: String,
    messages: Vec<OldMessage>,
}

#[derive(Deserialize)]
struct OldMessage {
    id: String,
    text: String,
    buttons: Vec<(String, String)>,
    metadata: Value,
}

impl OldThread {
    fn place(&self) -> Place {
        match self.channel.as_str() {
            "C1" => Place::Listed,
            "C2" => Place::AlsoListed,
            "C6" => Place::Review,
            other => panic!("the fixture has no channel {other}"),
        }
    }

    fn seen(&self) -> Vec<Seen> {
        let seen = |message: &OldMessage| Seen {
            id: message.id.clone(),
            thread: self.id.clone(),
            text: message.text.clone(),
            buttons: message.buttons.clone(),
            wire: json!({ "text": message.text, "metadata": message.metadata }),
            ..Seen::default()
        };
        self.messages.iter().map(seen).collect()
    }
}

/// The store as if the kill had been [`DOWNTIME_MS`] ago. A run is due for each schedule that has
/// no result left to post.
///
/// The threads that post in a channel are held back, as their posts would come in any order.
fn dump() -> String {
    let dump = std::fs::read_to_string(cases("store-format-5-in-flight.sql")).unwrap();
    let killed_ms: i64 = regex!(r"killed at (\d+)").captures(&dump).unwrap()[1]
        .parse()
        .unwrap();
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let shift_ms = now_ms - DOWNTIME_MS - killed_ms;
    let shifted = |time: &Captures<'_>| (time[0].parse::<i64>().unwrap() + shift_ms).to_string();
    // The audit's times are hashed, and those of saved queries and facts are matched with them.
    let moves = regex!(r#"^INSERT INTO "countersign_(turns|threads|outbox|allowances|profiles)""#);
    let mut moved = String::new();
    for line in dump.lines() {
        let mut line = line.to_owned();
        if moves.is_match(&line) {
            line = regex!(r"\b1\d{12}\b").replace_all(&line, shifted).into();
        }
        if let Some(schedule) = regex!(r#"('slack:keeper:\w+').*"next_run_ms":\d"#).captures(&line)
            && !dump.contains(&format!("\"countersign_outbox\" VALUES({}", &schedule[1]))
        {
            let due = regex!(r#"('resting',|"until_ms":|"next_run_ms":)\d+"#);
            line = due.replace_all(&line, format!("${{1}}{now_ms}")).into();
        }
        moved += &format!("{line}\n");
    }
    format!(
        "{moved}UPDATE countersign_threads SET due_ms = 0, lease_until_ms = {HELD_UNTIL_MS}
         WHERE id LIKE '%:keeper:%' OR id LIKE '%:inbox:%';"
    )
}

/// The model's part in the steps that were cut short.
fn script_the_interrupted_steps(team: &Team) {
    team.workspace.model.drafts(|asked| {
        if asked.question.starts_with("Why") {
            shop::report()
        } else {
            model::sql(COUNT)
        }
    });
}

impl Upgrade {
    async fn start(engine: Engine) -> Self {
        let mut team = Team::prepare(Kind::Slack, "").await;
        let store = Scratch::new(engine, &team.workspace).await;
        let mut dump = dump();
        if engine == Engine::Postgres {
            dump = dump
                .replace("checksum BLOB", "checksum BYTEA")
                .replace("installed_on TIMESTAMP", "installed_on TIMESTAMPTZ")
                .replace(",1,X'", ",true,'\\x");
        }
        store.execute(&dump).await;
        team.configure(&format!(
            "[store]\nurl = \"{}\"\n{DATABASES}{}[platform]\nreview_channel = \"#6\"",
            store.url,
            agent::CONFIG
        ));
        team.workspace.set("CLAUDE_TOKEN", agent::TOKEN);
        team.workspace.sqlite("shop.db", shop::TABLES);
        team.workspace.sqlite("shop.db", TICKS);
        script_the_interrupted_steps(&team);

        let mut scene = Scene::on_store(team, &store.url).await;
        let mut threads = HashMap::new();
        for line in json_lines(cases("store-format-5-in-flight.jsonl")) {
            let old: OldThread = serde_json::from_value(line).unwrap();
            let (place, messages) = (old.place(), old.seen());
            scene.team.slack().restore(place, &old.id, &messages);
            scene.resume(&old.id, place, &old.name, &messages);
            threads.insert(old.name, old.id);
        }
        scene.team.serve().await;
        scene.record("today's bot starts").await;
        Self { scene, threads }
    }

    #[track_caller]
    fn shows(&self, name: &str, parts: &[&str]) {
        assert_has(&self.scene.team.transcript(&self.threads[name]), parts);
    }

    /// Has Bo press a button, and checks what the thread then holds.
    async fn click(&mut self, name: &str, label: &str, then: &str) {
        self.scene.click(Bo, &self.threads[name], label).await;
        self.shows(name, &[then]);
    }

    fn drafts(&self, reply: model::Says) {
        self.scene.team.workspace.model.drafts_in_turn([reply]);
    }

    fn last_prompt(&self) -> String {
        self.scene.team.workspace.model.asked().pop().unwrap().all()
    }

    /// The turn that the thread's first message is of.
    fn turn(&self, name: &str) -> String {
        self.scene.messages(&self.threads[name])[0].turn()
    }

    /// Lets a worker have the held threads whose ids end so.
    async fn release(&mut self, ending: &str, act: &str) {
        let release =
            format!("UPDATE countersign_threads SET lease_until_ms = 0 WHERE id LIKE '%{ending}'");
        self.scene.alter_store(&release).await;
        self.scene.record(act).await;
    }

    /// Returns the schedule's result, and the thread that this opens.
    async fn release_schedule(&mut self, name: &str) -> String {
        let id = self.scene.team.given_id(&self.threads[name]).await;
        self.release(&id, &format!("\"{name}\" gets a worker"))
            .await;
        let opened = self.scene.last_opened(Place::Listed);
        let posts = self.scene.messages(&self.scene.team.channel(Place::Listed));
        let result = posts.iter().find(|seen| seen.id == opened).unwrap();
        format!("{}\n{}", result.text, self.scene.team.transcript(&opened))
    }

    async fn fetch(&mut self, turn: &str) -> Value {
        let mut result = agent::result(&self.scene.team, &json!(turn)).await;
        self.scene
            .note("the agent fetches", &agent::outline(&result));
        result["rows"].take()
    }

    async fn check_interrupted_steps(&mut self) {
        self.shows("drafting", &["ada asks"]);
        self.shows("running", &["The answer is 8."]);
        self.shows("running plan", &["Receipt"]);
        self.shows("wording", &["It comes to 6."]);
        // Format 5 did not record whether a result has all its rows, so it gets no breakdown.
        self.shows("weighing", &["[3] The change by town. 3 rows."]);
        self.shows("expiring", &["Expired at"]);

        let turn = self.turn("running plan");
        let mut runs = self.scene.team.workspace.audited("run_started").await;
        runs.retain(|run| run["turn"] == turn);
        let queries = Vec::from_iter(runs.iter().map(|run| &run["detail"]["query"]));
        assert_eq!(queries, [1, 2, 2, 3]);

        let turn = self.turn("running write");
        let mut endings = self.scene.team.workspace.audited("ended").await;
        endings.retain(|ending| ending["turn"] == turn);
        assert_eq!(string(&endings[0]["detail"]["outcome"]), "unknown");
    }

    async fn check_undelivered_posts(&mut self) {
        let posted = self.scene.messages(&self.threads["posted but unrecorded"]);
        assert_eq!(posted.len(), 1, "the card is not sent again");
        self.click("posted but unrecorded", "Reject", "Rejected by bo")
            .await;
        self.click("unsent card", "Approve", "It comes to 4.").await;
        self.click("unsent fact", "Approve", "I will use that")
            .await;
        self.click("unsent preview", "Discard", "Discarded by bo")
            .await;
        self.shows("unsent answer", &["Approved by bo", "Bern  950"]);
        self.shows("unsent report", &["Aarau accounts for 100%"]);
        self.shows("unsent rejection", &["Ask finance"]);
        self.shows("unsent write", &["Updated 1 row"]);
        self.shows("unsent standing approval", &["\" ends that."]);
        self.shows("unsent lists", &["Saved queries:", "Rents are monthly"]);
        let result = self.release_schedule("unsent scheduled result").await;
        assert_has(
            &result,
            &["stores: 3", "Approved by bo, for schedule", "· Receipt"],
        );
    }

    async fn check_agents(&mut self) {
        let rows = self.fetch(&self.turn("agent's result")).await;
        assert_eq!(rows[1], json!(["Bern", "950"]));
        self.shows("unsent handover", &["claude alone"]);
        let rows = self.fetch(&self.turn("unsent handover")).await;
        assert_eq!(rows, json!([["6"]]));

        self.click("agent's card", "Approve", "claude alone").await;
        let rows = self.fetch(&self.turn("agent's card")).await;
        assert_eq!(rows, json!([["4"]]));

        self.release(":claude:C1", "the agent's inbox gets a worker")
            .await;
        let thread = self.scene.last_opened(Place::Listed);
        let card = self.scene.with_button(&thread, "Approve");
        self.scene.click(Bo, &thread, "Approve").await;
        assert_eq!(self.fetch(&card.turn()).await, json!([["3"]]));
    }

    async fn check_waiting_queries(&mut self) {
        self.scene.ask(Bo, "pending").await;
        self.click("model's query", "Approve", "It comes to 4.")
            .await;
        self.click("own SQL", "Approve", "The answer is 320.").await;
        self.click("edited", "Approve", "It comes to 4.").await;
        self.click("revised", "Approve", "It comes to 4.").await;
        self.click("repaired", "Approve", "It comes to 6.").await;
        self.click("second try", "Approve", "It comes to 4.").await;
        self.click("near miss", "Reject", "Rejected by bo").await;
        self.click("reminded", "Reject", "Rejected by bo").await;

        let review = self.scene.team.channel(Place::Review);
        let copy = self.scene.messages(&review).remove(0);
        self.scene.click_on(Bo, &copy, "Approve").await;
        self.shows("announced", &["The answer is 6."]);

        let held = &self.threads["preview"];
        self.scene.click(Bo, held, "Preview").await;
        self.scene.team.is_told(Bo, held, "Aarau").await;
        self.click("preview", "Share", "Aarau  800").await;

        self.drafts(model::sql(PAID));
        self.click("look-up", "Approve", "Revision 2").await;
        assert_has(&self.last_prompt(), &["'Refunded'"]);
        self.scene
            .fill_in(Bo, &self.threads["looked up"], "Revise", "Once more")
            .await;
        assert_has(&self.last_prompt(), &["'Refunded'", "Once more"]);
    }

    async fn check_waiting_plans(&mut self) {
        self.drafts(shop::further_plan());
        self.click("plan", "Approve", "Found so far").await;
        self.drafts(shop::report());
        self.click("second round", "Approve", "Receipt").await;
        assert_has(&self.last_prompt(), &["1500", "integer overflow"]);
    }

    async fn check_answered_turns(&mut self) {
        self.drafts(model::sql(PAID));
        self.click("answered", "Save query", "saved this query")
            .await;
        let thread = &self.threads["answered"];
        self.scene.reply(Ada, thread, "And the paid ones?").await;
        assert_has(&self.last_prompt(), &["It comes to 6."]);
        self.scene
            .fill_in(Ada, thread, "Schedule", "0 9 1 1 *")
            .await;
        self.shows("answered", &["asks for this schedule"]);

        let thread = &self.threads["answered wrongly"];
        self.scene.fill_in(Ada, thread, "Wrong", "Too many").await;
        self.shows("answered wrongly", &["is disputed", "What changed"]);
        self.click("answered with zero", "Look up", "First I need the values")
            .await;

        self.drafts(model::sql(BY_TOWN));
        let thread = &self.threads["asked back"];
        let team = &self.scene.team;
        team.remark(Ada, Place::Listed, Some(thread), "By revenue")
            .await;
        self.scene.record("ada replies with no mention").await;
        assert_has(&self.last_prompt(), &["Which town is best?", "By revenue"]);
    }

    async fn check_standing_approvals_and_schedules(&mut self) {
        let allowed = format!("{COUNT} WHERE status = 'Refunded' AND amount > 200");
        let thread = self.scene.ask(Ada, &allowed).await;
        let told = self.scene.team.transcript(&thread);
        assert_has(&told, &["Allowed by bo", "The answer is 1."]);
        self.click("renewal", "Approve", "\" ends that.").await;
        self.click("schedule request", "Approve", "started this alert")
            .await;

        let workspace = &self.scene.team.workspace;
        workspace.sqlite("shop.db", "UPDATE sales SET amount = 500 WHERE id = 1");
        let result = self.release_schedule("schedule").await;
        assert_has(&result, &["600  -200 (25.0%)"]);
        let result = self.release_schedule("alert").await;
        assert_has(&result, &["This no longer holds"]);
        self.scene.ask(Ada, "allowed").await;
        self.scene.ask(Ada, "schedules").await;
    }

    async fn check_teaching(&mut self) {
        self.click("fact", "Approve", "I will use that").await;
        self.click("learn", "Approve", "I know the values").await;
        self.scene.ask(Ada, "knowledge").await;
        self.scene.ask(Ada, "saved").await;
    }

    async fn check_the_waiting_write(&mut self) {
        self.click("write", "Approve", "Deleted 1 row").await;
        let shop = rusqlite::Connection::open(self.scene.team.workspace.path("shop.db")).unwrap();
        let sales: i64 = shop.query_row(COUNT, [], |row| row.get(0)).unwrap();
        assert_eq!(sales, 5);
    }
}
