//! The fault run: three replicas on PostgreSQL, on both platforms, under every fault at once.
//!
//! `COUNTERSIGN_TEST_TURNS`, `COUNTERSIGN_TEST_KILLS` and `COUNTERSIGN_TEST_SEED` size it. The seed
//! fixes each turn's script and the order of faults; the timing is the machine's.

mod approvals;
mod grants;
mod plans;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use tokio::process::{Child, Command};

use crate::support::model::{self, Says};
use crate::support::room::{Ack, Place, Seen, Who};
use crate::support::servers::{Engine, Scratch, connect};
use crate::support::team::{Kind, Platform, signal, spawn};
use crate::support::workspace::Workspace;
use crate::support::{assert_lacks, listen, until};

/// A server of its own, since this run crashes it and reads its log.
struct Postgres(tempfile::TempDir);

impl Postgres {
    fn command(&self, action: &str) -> Command {
        let mut command =
            Command::new(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/servers/postgres"));
        command.arg(action).arg(self.0.path());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.command("stop").as_std_mut().status());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Approve,
    Reject,
    /// Edits the card by mention, and approves the edit.
    Edit,
    Write,
    /// Gives a standing approval, uses it, and revokes it.
    Allow,
    /// Approves several queries at once.
    Plan,
    /// Allows follow-ups, and asks for more until after the grant's end.
    Grant(grants::End),
}

/// What the people in the channels did, and were told.
#[derive(Default)]
struct Record {
    approved: Mutex<HashSet<String>>,
    /// Each write's counter, and how often its thread was told that it had gone up, if at all.
    writes: Mutex<Vec<(u64, Option<i64>)>>,
    endings: Mutex<HashMap<&'static str, u64>>,
    finished: AtomicU64,
    revocations: approvals::Revocations,
    grants: grants::Grants,
}

const WRITE_FAILED: &str = "failed, and changed nothing";
const ENDINGS: [&str; 5] = [
    "· Receipt",
    "Rejected by",
    "outcome of this write is unknown",
    "I could not finish",
    WRITE_FAILED,
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("COUNTERSIGN_TEST_{name}"))
        .map_or(default, |value| value.parse().unwrap())
}

async fn say(platform: &Platform, thread: Option<&str>, text: &str) -> String {
    // A person asks again only when Slack has not taken the message at all.
    let said = platform.compose(Who::Ada, Place::Listed, thread, text);
    until("a mention to be acknowledged", async || {
        platform.deliver(&said).await.then_some(())
    })
    .await;
    said.thread
}

/// Once a click is acknowledged it is never repeated, so a lost decision leaves its turn unended.
async fn converse(
    platform: &Platform,
    number: u64,
    script: Script,
    store: &Scratch,
    record: &Record,
) {
    if let Script::Grant(end) = script {
        grants::give_and_end(platform, number, end, store, &record.grants).await;
        record.finished.fetch_add(1, Ordering::Relaxed);
        return;
    }
    if script == Script::Allow {
        approvals::allow_and_revoke(platform, number, &record.revocations).await;
        record.finished.fetch_add(1, Ordering::Relaxed);
        return;
    }
    let verb = match script {
        Script::Write => "add",
        Script::Plan => "plan",
        _ => "read",
    };
    let thread = say(platform, None, &format!("{verb} {number}")).await;
    let has_ended = |seen: &Seen| {
        seen.private_to.is_none() && ENDINGS.iter().any(|ending| seen.text.contains(ending))
    };
    let mut card = platform
        .wait(&thread, "a card", |seen| {
            seen.button("Approve").is_some() || has_ended(seen)
        })
        .await;
    if script == Script::Edit && !has_ended(&card) {
        say(
            platform,
            Some(&thread),
            &format!("edit SELECT 'edited-{number}' AS marker"),
        )
        .await;
        card = platform
            .wait(&thread, "the edit", |seen| {
                (seen.id != card.id && seen.button("Approve").is_some()) || has_ended(seen)
            })
            .await;
    }
    if let Some(button) = card.button(if script == Script::Reject {
        "Reject"
    } else {
        "Approve"
    }) {
        if script != Script::Reject {
            record.approved.lock().unwrap().insert(format!(
                "{}-{number}",
                if script == Script::Edit {
                    "edited"
                } else {
                    "drafted"
                }
            ));
        }
        until("a click to be acknowledged", async || {
            (platform.press(Who::Bo, &card, button).await == Ack::Plain).then_some(())
        })
        .await;
    }
    let last = platform
        .wait(&thread, "the end of the turn", has_ended)
        .await;
    *record
        .endings
        .lock()
        .unwrap()
        .entry(
            ENDINGS
                .into_iter()
                .find(|ending| last.text.contains(ending))
                .unwrap(),
        )
        .or_default() += 1;
    if script == Script::Write {
        let told = [("Updated 1 row", 1), (WRITE_FAILED, 0)]
            .into_iter()
            .find_map(|(words, count)| last.text.contains(words).then_some(count));
        record.writes.lock().unwrap().push((number, told));
    }
    record.finished.fetch_add(1, Ordering::Relaxed);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn nothing_is_lost_or_doubled() {
    let turns = setting("TURNS", 60);
    let kills = setting("KILLS", 5);
    let seed = setting("SEED", 8);
    let postgres = Postgres(tempfile::tempdir().unwrap());
    let port = listen().await.1;
    assert!(
        postgres
            .command("start")
            .arg(port.to_string())
            .status()
            .await
            .unwrap()
            .success()
    );
    let server = format!("postgres://postgres@127.0.0.1:{port}/postgres");
    let (store, shop) = tokio::join!(
        Scratch::on(Engine::Postgres, &server, "store".to_owned()),
        Scratch::on(Engine::Postgres, &server, "shop".to_owned())
    );
    shop.execute(&format!(
        "CREATE TABLE counters AS SELECT id, 0 AS n FROM generate_series(0, {turns}) id; ALTER \
         DATABASE shop SET log_statement = 'all'"
    ))
    .await;

    let platforms = [
        Platform::start(Kind::Slack).await,
        Platform::start(Kind::Discord).await,
    ];
    let [Platform::Slack(slack), Platform::Discord(discord)] = &platforms else {
        unreachable!()
    };
    let writes = format!(
        "url = \"{}\"\ntables = [\"counters\"]\napprovers = [\"slack:U2\", \"discord:102\"]",
        shop.login("w", "SELECT, UPDATE").await
    );
    let workspace = Workspace::new(&format!(
        "[store]\nurl = \"{}\"\n[limits]\nquestions_per_hour = 100000\n{}[databases.shop.writes]\n\
         {writes}\n{}{}",
        store.url,
        shop.config(),
        platforms[0].config(),
        platforms[1].config()
    ))
    .await;
    let outages = Mutex::new(fastrand::Rng::with_seed(seed));
    workspace.model.drafts(move |asked| {
        match (
            asked.question.split_once(' ').unwrap(),
            outages.lock().unwrap().u8(..20),
        ) {
            (_, 0) => Says::Status(503, "down".into()),
            (("add", number), _) => model::sql(&format!(
                "UPDATE counters SET n = n + 1 WHERE id = {number}"
            )),
            (("plan", number), _) => plans::reply(asked, number),
            ((_, number), pause) => Says::After(
                Duration::from_millis(u64::from(pause) * 10),
                model::sql(&format!("SELECT 'drafted-{number}' AS marker")).into(),
            ),
        }
    });
    let mut bots: Vec<Child> = (0..3).map(|_| spawn(&workspace)).collect();
    until("three replicas", async || {
        platforms
            .iter()
            .all(|platform| platform.connections() == 3)
            .then_some(())
    })
    .await;
    let mut schedules = Vec::new();
    for (platform, first_number) in platforms.iter().zip([turns, turns + 4]) {
        let ids = approvals::start_schedules(platform, first_number).await;
        schedules.extend(ids.into_iter().map(|id| (platform, id)));
        platform.room().state().chaos = Some((fastrand::Rng::with_seed(seed), 15));
    }

    let record = Record::default();
    let mut random = fastrand::Rng::with_seed(seed);
    let scripts: Vec<Script> = (0..turns)
        .map(|number| {
            use grants::End::{Expired, Revoked, UsedUp};
            if number % 7 == 3 {
                return Script::Grant([UsedUp, Revoked, Expired][number as usize / 7 % 3]);
            }
            [
                Script::Approve,
                Script::Approve,
                Script::Reject,
                Script::Edit,
                Script::Write,
                Script::Allow,
                Script::Plan,
            ][random.usize(..7)]
        })
        .collect();
    let released = AtomicU64::new(0);
    let mut pauses = 0;
    let people = futures_util::stream::iter((0..).zip(scripts)).for_each_concurrent(
        100,
        |(number, script): (u64, Script)| {
            let platform = &platforms[number as usize % 2];
            let record = &record;
            let released = &released;
            let store = &store;
            async move {
                // Turns start in step with the kills, so that every kill finds work in flight.
                while released.load(Ordering::Relaxed) * turns <= number * kills {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                converse(platform, number, script, store, record).await;
            }
        },
    );
    let gremlin = async {
        for kill in 0..kills {
            released.fetch_add(1, Ordering::Relaxed);
            approvals::bring_runs_forward(&store).await;
            tokio::time::sleep(Duration::from_millis(random.u64(50..900))).await;
            let victim = random.usize(..3);
            bots[victim].kill().await.unwrap();
            bots[victim] = spawn(&workspace);
            if kill % 10 == 1 {
                let frozen = &bots[(victim + 1) % 3];
                signal(frozen, "STOP");
                tokio::time::sleep(
                    countersign::internals::config::StoreConfig::default().lease
                        + Duration::from_secs(3),
                )
                .await;
                signal(frozen, "CONT");
                pauses += 1;
            }
            if kill == kills / 2 {
                assert!(postgres.command("crash").status().await.unwrap().success());
            }
            match random.u8(..12) {
                0 | 1 => slack.refresh(),
                2 => slack.silence_one(),
                3 => discord.ask_to_reconnect(),
                4 => discord.drop_sockets(),
                5 => discord.invalidate_sessions(),
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(1200)).await;
            // A replica that started while its store was down has exited, as it should. A
            // supervisor starts it again.
            for bot in &mut bots {
                if bot.try_wait().unwrap().is_some() {
                    *bot = spawn(&workspace);
                }
            }
        }
    };
    // The last schedules are revoked only as the last kills come.
    let owner = async {
        for (at, (platform, id)) in (1..).zip(&schedules) {
            while released.load(Ordering::Relaxed) < (kills * (4 + at) / 8).min(kills) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            approvals::revoke(platform, id, &record.revocations).await;
        }
    };
    tokio::join!(people, gremlin, owner);
    let unfinished = "SELECT (SELECT count(*) FROM countersign_turns \
        WHERE due_ms IS NOT NULL AND status <> 'resting' \
        AND NOT (status = 'awaiting' AND body ~ '(allowed|granted)-')) \
        + (SELECT count(*) FROM countersign_outbox)";
    until("every turn to end", async || {
        (store.number(unfinished).await == 0).then_some(())
    })
    .await;

    let log = std::fs::read_to_string(postgres.0.path().join("log")).unwrap();
    let marker = regex::Regex::new(r"(?:drafted|edited|allowed|granted)-\d+").unwrap();
    let statements = log.split("LOG:  ");
    let statements = Vec::from_iter(statements.filter(|entry| !entry.contains("EXPLAIN")));
    let ran: Vec<&str> = statements
        .iter()
        .filter_map(|entry| Some(marker.find(entry)?.as_str()))
        .collect();
    let unapproved = ran
        .iter()
        .filter(|marker| !marker.starts_with("allowed") && !marker.starts_with("granted"))
        .filter(|marker| !record.approved.lock().unwrap().contains(**marker))
        .count();
    let mut miscounted = 0;
    for (id, told) in record.writes.into_inner().unwrap() {
        let count = shop
            .number(&format!("SELECT n::bigint FROM counters WHERE id = {id}"))
            .await;
        miscounted += usize::from(count > 1 || told.is_some_and(|told| told != count));
    }
    let threads = platforms.iter().flat_map(|platform| {
        platform
            .room()
            .state()
            .threads
            .values()
            .map(|thread| thread.borrow().clone())
            .collect::<Vec<_>>()
    });
    let mut duplicates = 0;
    for messages in threads {
        let mut earlier = HashMap::new();
        for seen in messages.iter().filter(|seen| seen.private_to.is_none()) {
            // A card and its copy differ once one of them is decided, but they end alike.
            let key = match &seen.file {
                Some((name, _)) => name.clone(),
                None => format!("{:.12}{}", seen.text, seen.text.lines().last().unwrap()),
            };
            if let Some(first) = earlier.insert(key, seen) {
                println!(
                    "posted twice in {}: {:?}, then {:?}",
                    seen.thread, first.text, seen.text
                );
                duplicates += 1;
            }
        }
    }
    // A line about slow work is edited when an outage starts, and again when it ends.
    let twice = "SELECT concat_ws(' ', thread_id, turn_id, action, detail) FROM countersign_audit
        WHERE action IN ('asked', 'ended', 'delivered')
        AND (detail::jsonb ->> 'edit' = 'true' AND detail::jsonb ->> 'post' ~ '^(running|delay)')
            IS NOT TRUE
        GROUP BY thread_id, turn_id, action, detail HAVING count(*) > 1";
    let repeated: Vec<String> = sqlx::query_scalar(twice)
        .fetch_all(&mut connect(&store.url).await)
        .await
        .unwrap();
    let recorded_twice = repeated.len();
    let injected = platforms
        .iter()
        .map(|platform| platform.room().state().injected)
        .sum::<usize>();
    let verified = workspace.run(&["audit", "verify"]).await;
    println!(
        "{turns} turns, {kills} kills, {pauses} pauses past the lease, 1 store crash, {injected} \
         platform errors"
    );
    println!("endings: {:?}", record.endings.lock().unwrap());
    println!(
        "{} queries in the warehouse's log, {unapproved} unapproved; {miscounted} counters wrong",
        ran.len()
    );
    println!(
        "{duplicates} duplicate posts, {recorded_twice} steps recorded twice; {}{}",
        verified.out, verified.err
    );

    let broken = approvals::judge(&store, &platforms, &ran, record.revocations).await;
    assert_eq!(grants::judge(&store, &ran, record.grants).await, 0);
    assert_eq!(plans::judge(&store, &statements).await, 0);
    assert_eq!(
        (
            broken,
            unapproved,
            miscounted,
            duplicates,
            recorded_twice,
            verified.code
        ),
        (0, 0, 0, 0, 0, 0),
        "{repeated:#?}"
    );
    assert!(ran.len() as u64 > turns / 3 && record.finished.into_inner() == turns);
    assert!(
        platforms
            .iter()
            .all(|platform| platform.room().state().breaches.is_empty())
    );
    assert_lacks(&workspace.read("bot.log"), &["secret", "panicked"]);
}
