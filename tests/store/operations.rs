//! The store, on both of its engines, and the audit in it.

use countersign::internals::config::DatabaseUrl;
use countersign::internals::ids::{Address, ChannelId, MessageId, Platform, ThreadId};
use countersign::internals::job::button::{Action, Button};
use countersign::internals::job::decision::{Act, Decider};
use countersign::internals::job::goal::Goal;
use countersign::internals::job::notice::Notice;
use countersign::internals::job::query::Origin;
use countersign::internals::job::question::{self, DraftResult};
use countersign::internals::job::review::Rules;
use countersign::internals::job::slot::Destination;
use countersign::internals::job::{Job, Progress, Work};
use countersign::internals::store::{LeaseLost, LockedThread, Store};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::jobs::{actor, one_read, query, turn, turn_id};
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch, cases};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model, string, until};

/// Makes one test for each kind of store out of a function that takes a workspace and its store.
macro_rules! on_both_stores {
    ($name:ident) => {
        mod $name {
            use super::{Engine, with_store};

            #[tokio::test]
            async fn sqlite() {
                let (workspace, scratch) = with_store(Engine::Sqlite).await;
                super::$name(workspace, scratch).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL; use tests/run"]
            async fn postgres() {
                let (workspace, scratch) = with_store(Engine::Postgres).await;
                super::$name(workspace, scratch).await;
            }
        }
    };
}

async fn with_store(engine: Engine) -> (Workspace, Scratch) {
    let workspace = Workspace::new("").await;
    let scratch = Scratch::new(engine, &workspace).await;
    workspace.configure(&format!("[store]\nurl = \"{}\"", scratch.url));
    (workspace, scratch)
}

const THREAD: &str = "slack:T:C:1";

async fn open(scratch: &Scratch) -> anyhow::Result<Store> {
    Store::open(&DatabaseUrl::parse(&scratch.url, "".as_ref())?).await
}

fn address() -> Address {
    Address::thread(ChannelId::from_number(1), MessageId::from_number(1))
}

async fn ask_in(store: &Store, thread: &str, id: &str) -> anyhow::Result<bool> {
    let started = store
        .start_job(turn(thread, id), &address(), crate::support::jobs::ask)
        .await?;
    Ok(started.is_some())
}

async fn ask(store: &Store, turn: &str) -> bool {
    ask_in(store, THREAD, turn).await.unwrap()
}

on_both_stores!(replicas_start_together_and_agree_on_one_turn_one_lease_and_one_decision);
async fn replicas_start_together_and_agree_on_one_turn_one_lease_and_one_decision(
    workspace: Workspace,
    scratch: Scratch,
) {
    let stores: Vec<Store> = join_all((0..4).map(|_| open(&scratch)))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        join_all(stores.iter().map(|store| ask(store, "a")))
            .await
            .into_iter()
            .filter(|is_new| *is_new)
            .count(),
        1
    );
    assert!(
        stores[0]
            .claim_due(Platform::Discord, 9)
            .await
            .unwrap()
            .is_empty()
    );
    let leases: Vec<_> = join_all(
        stores
            .iter()
            .map(|store| store.claim_due(Platform::Slack, 9)),
    )
    .await
    .into_iter()
    .flat_map(Result::unwrap)
    .collect();
    assert_eq!(leases.len(), 1);

    let rules = Rules {
        expires_ms: 60_000,
        ..Rules::default()
    };
    let id = turn_id("a");
    let drafting = rules.clone();
    let drafted = stores[0].with_lease(&leases[0], move |thread| {
        let job = thread.job(&id).unwrap();
        let proposal = Box::new(one_read(query(1, Origin::Model)));
        let result = DraftResult::Proposed(proposal, Default::default());
        let drafted = Progress::Question(question::Progress::Drafted(Goal::Question, result));
        let change = job.advance(&job.step_id(), drafted, &drafting, thread.now_ms());
        thread.apply(change.unwrap()).cloned()
    });
    let button = Button {
        action: Action::Approve,
        ticket: drafted
            .await
            .unwrap()
            .as_question()
            .unwrap()
            .ticket()
            .unwrap(),
    };
    let person = actor(1).person;
    let ticket = button.ticket.clone();
    let approve = move |job: &Job, now| {
        let decider = Decider {
            actor: &actor(1),
            rules: &rules,
            audience: None,
        };
        job.decide(&ticket, Act::Press(Action::Approve), decider, now)
    };
    let verdicts = join_all(
        stores
            .iter()
            .map(|store| store.record_act(&leases[0].thread, &person, &button, approve.clone())),
    )
    .await;
    assert_eq!(
        verdicts
            .into_iter()
            .filter(|verdict| verdict.as_ref().unwrap().is_ok())
            .count(),
        1
    );
    assert_eq!(workspace.run(&["audit", "verify"]).await.code, 0);
}

on_both_stores!(the_store_answers_a_listener_while_the_workers_thread_is_stuck);
async fn the_store_answers_a_listener_while_the_workers_thread_is_stuck(
    _workspace: Workspace,
    scratch: Scratch,
) {
    let store = open(&scratch).await.unwrap();
    ask(&store, "opens a connection from this thread").await;
    let listeners =
        countersign::internals::system::runtime::RuntimeThread::start("listeners").unwrap();
    let (report, outcome) = std::sync::mpsc::channel();
    listeners
        .handle()
        .spawn(async move { report.send(ask(&store, "from a listener").await) });
    // This wait blocks the thread, and every task on it.
    assert_eq!(outcome.recv_timeout(crate::support::PATIENCE / 4), Ok(true));
}

on_both_stores!(the_saved_queries_version_moves_with_every_change);
async fn the_saved_queries_version_moves_with_every_change(
    _workspace: Workspace,
    scratch: Scratch,
) {
    let store = open(&scratch).await.unwrap();
    let mut version = store.versions("shop").await.unwrap().saved;
    for change in [
        "INSERT INTO countersign_saved VALUES ('a', 'shop', 'Why?', 'SELECT 1', 1, '', '')",
        "INSERT INTO countersign_saved VALUES ('b', 'shop', 'How?', 'SELECT 2', 2, '', '')",
        "UPDATE countersign_saved SET query = 'SELECT 3', saved_ms = 3 WHERE id = 'a'",
        "DELETE FROM countersign_saved WHERE id = 'b'",
    ] {
        scratch.execute(change).await;
        let before = std::mem::replace(&mut version, store.versions("shop").await.unwrap().saved);
        assert!(before != version, "{change}");
    }
}

on_both_stores!(an_audit_filter_finds_a_name_however_it_is_spelt);
async fn an_audit_filter_finds_a_name_however_it_is_spelt(workspace: Workspace, scratch: Scratch) {
    let store = open(&scratch).await.unwrap();
    let names = [
        "Zoë",
        "O'Neil",
        "the \"boss\"",
        r"corp\ada",
        "100%",
        "a_b",
        "axb",
    ];
    for (at, name) in names.into_iter().enumerate() {
        let mut turn = turn(&format!("slack:T:C:{at}"), &format!("turn{at}"));
        turn.asker.name = name.to_owned();
        store
            .start_job(turn, &address(), crate::support::jobs::ask)
            .await
            .unwrap();
    }
    for (at, name) in names.into_iter().enumerate() {
        let listing = workspace
            .run(&["audit", "--person", &name.to_ascii_uppercase()])
            .await
            .out;
        assert_has(&listing, &[&format!("turn{at}")]);
        assert_eq!(listing.matches("shop").count(), 1, "{listing}");
    }
}

on_both_stores!(a_worker_that_wakes_after_a_takeover_writes_nothing);
async fn a_worker_that_wakes_after_a_takeover_writes_nothing(
    _workspace: Workspace,
    scratch: Scratch,
) {
    let store = open(&scratch).await.unwrap();
    let thread = ThreadId::parse(THREAD).unwrap();
    let decline = |turn| Job::start(turn, Work::Reply(Notice::Help), None);
    store
        .start_job(turn(THREAD, "a"), &address(), decline)
        .await
        .unwrap();
    let attempt = |thread: &mut LockedThread| Ok(thread.attempt_post(Destination::Thread).unwrap());
    let old = store.claim(&thread).await.unwrap().unwrap();
    let post = store.with_lease(&old, attempt).await.unwrap();
    assert!(!post.attempted && store.claim(&thread).await.unwrap().is_none());
    scratch
        .execute("UPDATE countersign_threads SET lease_until_ms = 1")
        .await;
    let new = store.claim(&thread).await.unwrap().unwrap();

    assert!(
        store
            .with_lease(&old, attempt)
            .await
            .unwrap_err()
            .is::<LeaseLost>()
    );
    assert_eq!(
        scratch
            .number("SELECT attempts FROM countersign_outbox")
            .await,
        1
    );
    assert!(store.with_lease(&new, attempt).await.unwrap().attempted);
}

on_both_stores!(a_question_that_lands_as_the_worker_lets_go_is_not_lost);
async fn a_question_that_lands_as_the_worker_lets_go_is_not_lost(
    _workspace: Workspace,
    scratch: Scratch,
) {
    let store = open(&scratch).await.unwrap();
    let other = open(&scratch).await.unwrap();
    ask(&store, "first").await;
    for round in 0..20 {
        scratch
            .execute(
                "DELETE FROM countersign_outbox; UPDATE countersign_turns SET due_ms = NULL; \
                 UPDATE countersign_threads SET lease_until_ms = 0",
            )
            .await;
        let lease = store.claim_due(Platform::Slack, 1).await.unwrap().remove(0);
        let turn = round.to_string();
        let release = |thread: &mut LockedThread| {
            thread.release();
            Ok(())
        };
        tokio::join!(store.with_lease(&lease, release), ask(&other, &turn))
            .0
            .unwrap();
        assert_eq!(store.claim_due(Platform::Slack, 1).await.unwrap().len(), 1);
    }
}

on_both_stores!(a_transaction_that_fails_or_panics_takes_no_other_with_it);
async fn a_transaction_that_fails_or_panics_takes_no_other_with_it(
    _workspace: Workspace,
    scratch: Scratch,
) {
    let store = open(&scratch).await.unwrap();
    ask_in(&store, "slack:T:C:damaged", "first").await.unwrap();
    // Of the next question's two audit entries, the first is stored and the second meets the
    // primary key.
    scratch
        .execute(
            "DELETE FROM countersign_outbox; INSERT INTO countersign_audit \
             SELECT thread_id, 3, turn_id, at_ms, actor, action, detail, hash \
             FROM countersign_audit",
        )
        .await;
    let twice = |turn| Job::start(turn, Work::Reply(Notice::Help), None);
    let panicking = store.clone();
    let address = address();
    let panics = tokio::spawn(async move {
        panicking
            .start_job(turn("slack:T:C:panics", "p"), &self::address(), |_| {
                panic!("on purpose")
            })
            .await
    });
    let good = |range: std::ops::Range<u8>| {
        join_all(range.map(async |at| {
            ask_in(&store, &format!("slack:T:C:{at}"), &at.to_string())
                .await
                .unwrap()
        }))
    };
    let (before, damaged, after) = tokio::join!(
        good(0..20),
        store.start_job(turn("slack:T:C:damaged", "second"), &address, twice),
        good(20..40)
    );

    assert!(
        damaged.is_err()
            && !matches!(panics.await, Ok(Ok(_)))
            && before.into_iter().chain(after).all(|is_new| is_new)
    );
    for (table, rows) in [("threads", 41), ("turns", 41), ("outbox", 0), ("audit", 42)] {
        assert_eq!(
            scratch
                .number(&format!("SELECT count(*) FROM countersign_{table}"))
                .await,
            rows,
            "{table}"
        );
    }
}

on_both_stores!(a_store_from_a_newer_version_is_refused);
async fn a_store_from_a_newer_version_is_refused(workspace: Workspace, scratch: Scratch) {
    open(&scratch).await.unwrap().close().await;
    scratch
        .execute(
            "INSERT INTO countersign_migrations SELECT 999, description, installed_on, success, \
             checksum, 1 FROM countersign_migrations LIMIT 1",
        )
        .await;
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["newer Countersign"]);
}

on_both_stores!(the_store_is_never_a_warehouse);
async fn the_store_is_never_a_warehouse(workspace: Workspace, scratch: Scratch) {
    open(&scratch).await.unwrap().close().await;
    scratch
        .execute(
            "CREATE TABLE users (id INTEGER); CREATE VIEW peek AS SELECT detail \
             FROM countersign_audit",
        )
        .await;
    workspace.configure(&format!(
        "[store]\nurl = \"{}\"\n{}",
        scratch.url,
        scratch.config()
    ));
    for sql in [
        "SELECT body FROM countersign_turns",
        "SELECT detail FROM peek",
    ] {
        assert_eq!(workspace.ask_sql(sql).await["status"], "refused");
    }
    assert_eq!(
        workspace.ask("How many users?").await["rows"],
        json!([["0"]])
    );
    assert_lacks(&workspace.model.heard(), &["countersign", "peek"]);
}

on_both_stores!(checkpoints_stay_lean_and_pruning_keeps_the_audit);
async fn checkpoints_stay_lean_and_pruning_keeps_the_audit(workspace: Workspace, scratch: Scratch) {
    workspace
        .model
        .answers("SELECT a.id FROM orders a, users b", "Many.");
    workspace
        .type_into(&["chat"], &"Which orders?\ny\n".repeat(6))
        .await;
    workspace
        .type_into(&["chat"], "Which orders?\nlater\n")
        .await;
    let sizes = "SELECT CAST(max(length(body)) - min(length(body)) AS BIGINT) \
        FROM countersign_turns WHERE status = 'answered'";
    assert!(scratch.number(sizes).await < 100);
    // A waiting card also holds all that the guard found out about its SQL.
    for (status, most_bytes) in [("answered", 1000), ("awaiting", 2000)] {
        let largest = format!(
            "SELECT CAST(max(length(body)) AS BIGINT) FROM countersign_turns \
             WHERE status = '{status}'"
        );
        let bytes = scratch.number(&largest).await;
        assert!(bytes < most_bytes, "{status}: {bytes} bytes");
    }
    assert_eq!(
        scratch
            .number(
                "SELECT (SELECT count(*) FROM countersign_results) + (SELECT count(*) \
                 FROM countersign_outbox)"
            )
            .await,
        0
    );

    assert_has(&workspace.run(&["store", "prune"]).await.out, &["Pruned 0"]);
    scratch
        .execute("UPDATE countersign_turns SET asked_ms = 1")
        .await;
    assert_has(&workspace.run(&["store", "prune"]).await.out, &["Pruned 6"]);
    assert_eq!(
        workspace
            .run(&["audit"])
            .await
            .out
            .matches("Which orders?")
            .count(),
        7
    );
    assert_eq!(workspace.run(&["audit", "verify"]).await.code, 0);
}

on_both_stores!(the_audit_answers_who_read_what);
async fn the_audit_answers_who_read_what(workspace: Workspace, scratch: Scratch) {
    let turn = string(&workspace.ask_sql("SELECT count(*) FROM orders").await["turn"]);
    workspace
        .run(&["ask", "--sql", "SELECT id FROM orders"])
        .await;
    workspace.ask("=How many users?").await;
    let listed = async |filter: &[&str]| {
        workspace
            .run(&[&["audit"], filter].concat())
            .await
            .out
            .lines()
            .skip(2)
            .count()
    };
    let me = whoami::username().unwrap();
    for (filter, turns) in [
        (&[][..], 3),
        (
            &[
                "--table",
                "main.ORDERS",
                "--since",
                "2020-01-01",
                "--person",
                &me,
            ],
            1,
        ),
        (&["--outcome", "rejected"], 1),
        (&["--until", "2020-01-01T09:00Z"], 0),
        (&["--person", "nobody at all"], 0),
    ] {
        assert_eq!(listed(filter).await, turns, "{filter:?}");
    }
    assert_has(
        &workspace.run(&["audit", "show", &turn]).await.out,
        &[
            "asked",
            "proposed",
            "approved",
            "run_started",
            "result: ",
            "delivered",
            "FROM orders",
        ],
    );
    let csv = workspace
        .run(&["audit", "export", "--format", "csv", "--table", "users"])
        .await
        .out;
    assert_has(&csv, &["time,thread,seq", "How many users"]);
    assert_eq!(csv.matches(",asked,").count(), 1);
    assert!(
        scratch
            .number("SELECT count(*) FROM countersign_audit")
            .await
            > 20
    );
}

on_both_stores!(verify_finds_what_was_changed_removed_or_moved);
async fn verify_finds_what_was_changed_removed_or_moved(workspace: Workspace, scratch: Scratch) {
    let said = workspace
        .run(&["ask", "--yes", "How many users?"])
        .await
        .out;
    let receipt = &said.split("Receipt ").nth(1).unwrap()[..16];
    assert_has(
        &workspace
            .run(&["audit", "verify", "--receipt", receipt])
            .await
            .out,
        &["The audit is whole", "The receipt is entry"],
    );
    let export = workspace.run(&["audit", "export"]).await.out;
    workspace.write(
        "whole.jsonl",
        format!("\u{FEFF}{}", export.replace('\n', "\r\n")),
    );
    assert_eq!(
        workspace
            .run(&["audit", "verify", "whole.jsonl", "--receipt", receipt])
            .await
            .code,
        0
    );

    let lines: Vec<&str> = export.lines().collect();
    let end = lines.len();
    let without = |at: usize| [&lines[..at], &lines[at + 1..]].concat().join("\n");
    for (damaged, cause) in [
        (export.replace("FROM users", "FROM orders"), "was changed"),
        (without(2), "removed"),
        (
            [&[lines[1], lines[0]], &lines[2..]].concat().join("\n"),
            "moved",
        ),
        (without(end - 2), "does not match its summary"),
        (without(end - 1), "cut off"),
    ] {
        workspace.write("damaged.jsonl", damaged);
        workspace
            .run(&["audit", "verify", "damaged.jsonl"])
            .await
            .fails_with(&[cause]);
    }

    scratch
        .execute("DELETE FROM countersign_audit WHERE seq > 4")
        .await;
    workspace
        .run(&["audit", "verify"])
        .await
        .fails_with(&["removed or rewritten"]);
    // Someone who also mends the thread's row is caught only from outside.
    scratch
        .execute(
            "UPDATE countersign_threads SET audit_seq = 4, audit_hash = (SELECT hash \
             FROM countersign_audit WHERE seq = 4)",
        )
        .await;
    assert_eq!(workspace.run(&["audit", "verify"]).await.code, 0);
    workspace
        .run(&["audit", "verify", "--receipt", receipt])
        .await
        .fails_with(&["no entry has the receipt"]);
    workspace
        .run(&["audit", "verify", "--against", "whole.jsonl"])
        .await
        .fails_with(&["the earlier export"]);
    scratch
        .execute("UPDATE countersign_audit SET actor = 'someone' WHERE seq = 1")
        .await;
    workspace
        .run(&["audit", "verify"])
        .await
        .fails_with(&["entry 1 does not match its hash"]);
}

// Every later version must open this store: add a fixture for each new format, and never edit one.
on_both_stores!(the_first_format_still_opens);
async fn the_first_format_still_opens(workspace: Workspace, scratch: Scratch) {
    workspace.sqlite(
        "old.db",
        &std::fs::read_to_string(cases("store-format-1.sql")).unwrap(),
    );
    workspace.write("old.toml", "[store]\nurl = \"old.db\"");
    assert_eq!(
        workspace
            .run(&[
                "--config",
                "old.toml",
                "store",
                "copy",
                "--to",
                &scratch.url
            ])
            .await
            .code,
        0
    );
    assert_has(
        &workspace.run(&["audit", "verify"]).await.out,
        &["The audit is whole"],
    );
    assert_has(
        &workspace.run(&["ask", "saved"]).await.out,
        &["How many users are there?"],
    );
    let waiting = workspace.audited("edited").await.remove(0);
    assert_has(
        &workspace.run(&["ask", "pending"]).await.out,
        &[&string(&waiting["thread"])],
    );
    assert_eq!(
        workspace
            .run(&[
                "ask",
                "--yes",
                "--json",
                "--thread",
                &string(&waiting["thread"])
            ])
            .await
            .json()["rows"],
        json!([["9"]])
    );
}

on_both_stores!(the_second_format_still_opens);
async fn the_second_format_still_opens(workspace: Workspace, scratch: Scratch) {
    workspace.sqlite(
        "old.db",
        &std::fs::read_to_string(cases("store-format-2.sql")).unwrap(),
    );
    workspace.write("old.toml", "[store]\nurl = \"old.db\"");
    assert_eq!(
        workspace
            .run(&[
                "--config",
                "old.toml",
                "store",
                "copy",
                "--to",
                &scratch.url
            ])
            .await
            .code,
        0
    );
    let tables = "CREATE TABLE users (id INTEGER, mail TEXT); CREATE TABLE leads (email TEXT);
                  CREATE TABLE payroll_2020 (year INTEGER); CREATE TABLE restored (amount INTEGER)";
    workspace.sqlite("shop.db", tables);
    let policy = "hidden_tables = [\"payroll*\"]\nhidden_columns = [\"*.email\"]";
    workspace.configure(&format!(
        "[store]\nurl = \"{}\"\n[databases.shop]\nurl = \"shop.db\"\n{policy}",
        scratch.url
    ));
    assert_has(
        &workspace.run(&["release"]).await.out,
        &["main.users.mail stays hidden", "main.restored stays hidden"],
    );
    workspace.run(&["release", "restored", "users.mail"]).await;
    assert_has(&workspace.run(&["release"]).await.out, &["Nothing is held"]);
}

on_both_stores!(the_fourth_format_still_opens);
async fn the_fourth_format_still_opens(workspace: Workspace, scratch: Scratch) {
    let dump = std::fs::read_to_string(cases("store-format-4.sql")).unwrap();
    workspace.sqlite("old.db", &dump);
    workspace.write("old.toml", "[store]\nurl = \"old.db\"");
    let copy = [
        "--config",
        "old.toml",
        "store",
        "copy",
        "--to",
        &scratch.url,
    ];
    assert_eq!(workspace.run(&copy).await.code, 0);

    let kept = [
        (["audit", "verify"], "The audit is whole"),
        (["ask", "saved"], "How many users?"),
        (["ask", "knowledge"], "Revenue leaves out refunded orders."),
        (["ask", "allowed"], "9fce1370c7da"),
    ];
    for (command, expected) in kept {
        assert_has(&workspace.run(&command).await.out, &[expected]);
    }

    let approve = ["ask", "--yes", "--thread", "terminal:d2b28c043db0"];
    assert_has(&workspace.run(&approve).await.out, &["Orders by status"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_card_outlives_a_move_to_postgres_and_is_finished_by_other_replicas() {
    for kind in [Kind::Slack, Kind::Discord] {
        let mut team = Team::start(kind, "").await;
        let card = team.card_for("How many users?").await;
        team.finish().await;
        let target = Scratch::new(Engine::Postgres, &team.workspace).await;
        assert_has(
            &team
                .workspace
                .run(&["store", "copy", "--to", &target.url])
                .await
                .out,
            &["countersign_turns: 1 row"],
        );
        team.workspace
            .run(&["store", "copy", "--to", &target.url])
            .await
            .fails_with(&["already holds data"]);

        team.configure(&format!("[store]\nurl = \"{}\"", target.url));
        for _ in 0..3 {
            team.serve().await;
        }
        assert_has(&team.approve(&card).await.text, &["It comes to 10."]);
        team.workspace
            .model
            .drafts(|_| model::sql("SELECT max(age) FROM users"));
        team.follow_up(Who::Ada, &card.thread, "And the oldest?")
            .await;
        assert_has(
            &team.approve(&team.next_card(&card).await).await.text,
            &["It comes to 60."],
        );
        team.finish().await;
        assert_eq!(
            team.room().messages(&card.thread).len(),
            4,
            "{}",
            team.transcript(&card.thread)
        );
    }
}

fn store_holds(workspace: &Workspace, text: &str) -> bool {
    let files = ["countersign.db", "countersign.db-wal"]
        .map(|name| std::fs::read(workspace.path(name)).unwrap_or_default());
    files
        .iter()
        .any(|bytes| String::from_utf8_lossy(bytes).contains(text))
}

#[tokio::test]
async fn delivered_rows_are_erased_from_the_files_of_a_running_bot() {
    let team = Team::start(Kind::Slack, "").await;
    let sql = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) \
        SELECT upper('private-') || i FROM n";
    team.approve(&team.card_for(sql).await).await;
    until("the rows to go", async || {
        (!store_holds(&team.workspace, "PRIVATE-")).then_some(())
    })
    .await;
    assert!(store_holds(&team.workspace, "private-"));
}

#[cfg(unix)]
#[tokio::test]
async fn an_old_store_loses_its_leftovers_and_no_file_is_open_to_others() {
    use std::os::unix::fs::PermissionsExt;
    let workspace = Workspace::new("").await;
    let old = std::fs::read_to_string(cases("store-format-1.sql")).unwrap();
    let leftovers = "INSERT INTO countersign_results VALUES ('t', replace(hex(zeroblob(50000)), \
        '00', 'PRIVATE-'));
                     PRAGMA secure_delete = FAST; DELETE FROM countersign_results \
                         WHERE turn_id = 't'";
    workspace.sqlite("countersign.db", &format!("{old}; {leftovers}"));
    std::fs::set_permissions(
        workspace.path("countersign.db"),
        std::fs::Permissions::from_mode(0o644),
    )
    .unwrap();
    assert!(store_holds(&workspace, "PRIVATE-"));

    workspace
        .run(&["ask", "--yes", "--csv", "rows.csv", "--sql", "SELECT 1"])
        .await;
    workspace.run(&["store", "copy", "--to", "new.db"]).await;
    workspace.run(&["init"]).await;
    assert!(!store_holds(&workspace, "PRIVATE-"));
    assert_has(
        &workspace.run(&["ask", "saved"]).await.out,
        &["How many users are there?"],
    );
    for name in ["countersign.db", "new.db", "rows.csv", ".env.example"] {
        assert_eq!(
            workspace
                .path(name)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600,
            "{name}"
        );
    }
}
