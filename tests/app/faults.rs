//! One fault at a time. `chaos` has them all at once.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use countersign::internals::app::bot::Bot;
use countersign::internals::app::chat::{Chat, ChatError, OpenedThread};
use countersign::internals::app::worker::Worker;
use countersign::internals::config::Config;
use countersign::internals::frontend::terminal::{Conversation, Screen, Voice};
use countersign::internals::ids::{Address, ChannelId, MessageId, PersonId};
use countersign::internals::job::people::{Actor, Person};
use countersign::internals::render::{Block, Limits, Message, Part};
use countersign::internals::store::Store;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS, Says};
use crate::support::room::{Call, Fault, Place, Who};
use crate::support::team::{Kind, Platform, Team, signal};
use crate::support::workspace::Workspace;
use crate::support::{PATIENCE, assert_has, until};

on_both_platforms!(no_post_is_lost_or_doubled_by_errors_and_rate_limits);
async fn no_post_is_lost_or_doubled_by_errors_and_rate_limits(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    for fault in [
        Fault::RateLimit,
        Fault::Error,
        Fault::StoredButError,
        Fault::StoredButError,
    ] {
        team.room().fail_next(Call::Post, fault);
    }
    team.room().fail_next(Call::Edit, Fault::Error);
    team.room().fail_next(Call::Upload, Fault::StoredButError);
    team.workspace.model.answers(
        "SELECT status, count(*) FROM orders GROUP BY 1",
        "Mostly paid.",
    );
    let card = team.card_for("Orders by status").await;
    team.approve(&card).await;
    team.file(&card.thread, ".png").await;
    team.finish().await;
    assert_eq!(
        team.room().messages(&card.thread).len(),
        3,
        "{}",
        team.transcript(&card.thread)
    );
    assert!(team.room().state().faults.is_empty());
}

on_both_platforms!(a_card_posted_just_before_a_crash_is_found_and_can_be_clicked);
async fn a_card_posted_just_before_a_crash_is_found_and_can_be_clicked(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace
        .model
        .drafts(|_| Says::After(Duration::from_millis(500), model::sql(COUNT_USERS).into()));
    let thread = team.mention(Who::Ada, "How many users?").await;
    team.is_at_work(&thread).await;
    // The card arrives, but the bot cannot learn its id until history answers again.
    team.room().fail_next(Call::Post, Fault::StoredButError);
    (0..50).for_each(|_| team.room().fail_next(Call::History, Fault::Error));
    let card = team.card(&thread).await;
    team.click(Who::Bo, &card, "Approve").await;
    team.kill().await;
    team.room().state().faults.clear();
    if let Platform::Discord(discord) = &team.platform {
        discord.forget_nonces();
    }
    team.serve().await;
    team.sees(&thread, "It comes to 10.").await;
    team.finish().await;
    let messages = team.room().messages(&thread);
    assert_eq!(
        (messages.len(), messages[0].buttons.len()),
        (2, 0),
        "{}",
        team.transcript(&thread)
    );
}

on_both_platforms!(a_crash_while_answering_does_not_run_the_query_again);
async fn a_crash_while_answering_does_not_run_the_query_again(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    team.workspace
        .model
        .script(|_| Says::After(Duration::from_secs(600), Says::Refusal.into()));
    team.click(Who::Bo, &card, "Approve").await;
    until("the wording call", async || {
        (team.workspace.model.calls() == 2).then_some(())
    })
    .await;
    team.workspace.model.drafts(|_| Says::Refusal);
    team.restart().await;
    team.sees(&card.thread, "It comes to 10.").await;
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 1);
}

on_both_platforms!(a_refused_post_is_audited_and_the_rest_go_on);
async fn a_refused_post_is_audited_and_the_rest_go_on(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    team.room().fail_next(Call::Edit, Fault::Refuse);
    team.approve(&card).await;
    team.finish().await;
    assert_eq!(team.workspace.audited("undeliverable").await.len(), 1);
}

on_both_platforms!(an_answer_whose_message_is_refused_still_brings_its_files);
async fn an_answer_whose_message_is_refused_still_brings_its_files(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team
        .card_for("SELECT ordered_on, sum(total) AS revenue FROM orders GROUP BY 1")
        .await;
    team.room().fail_next(Call::Post, Fault::Refuse);
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&card.thread, "I could not post a message of the answer")
        .await;
    team.file(&card.thread, ".png").await;
    team.file(&card.thread, ".csv").await;
    team.finish().await;
    assert_eq!(team.workspace.audited("undeliverable").await.len(), 1);
}

#[tokio::test]
async fn blocks_that_slack_refuses_are_sent_as_plain_text() {
    let mut team = Team::start(Kind::Slack, "").await;
    let slack = team.slack();
    let filler: Vec<String> = (0..200).map(|n| format!("status <> '<&{n}>'")).collect();
    let sql = format!(
        "SELECT status, count(*) AS n FROM orders WHERE {} GROUP BY 1",
        filler.join(" AND ")
    );
    slack
        .refused_blocks
        .lock()
        .unwrap()
        .extend(["table", "rich_text"]);
    let card = team.card_for(&sql).await;
    assert_has(
        &card.text,
        &filler.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let answer = team.approve(&card).await;
    assert_has(&answer.text, &["status | n", "paid | "]);
    team.sees(&card.thread, "Approved by bo at").await;
    team.file(&card.thread, ".png").await;

    let card = team.card_for("How many users?").await;
    slack.refused_blocks.lock().unwrap().push("section");
    assert_has(
        &team.approve(&card).await.text,
        &["It comes to 10.", "would not show this message's buttons"],
    );
    team.finish().await;
    assert_has(
        &team.workspace.read("bot.log"),
        &["unsupported type [json-pointer:/blocks/0/type]"],
    );
}

on_both_platforms!(sigterm_finishes_the_work_in_hand);
async fn sigterm_finishes_the_work_in_hand(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace
        .model
        .drafts(|_| Says::After(Duration::from_secs(1), model::sql(COUNT_USERS).into()));
    let thread = team.mention(Who::Ada, "How many users?").await;
    until("the model call", async || {
        (team.workspace.model.calls() == 1).then_some(())
    })
    .await;
    team.finish().await;
    assert_has(&team.transcript(&thread), &["ada asks"]);
}

#[tokio::test]
async fn model_calls_are_bounded() {
    let mut team = Team::start(Kind::Slack, "[limits]\nmodel_calls = 2").await;
    team.workspace
        .model
        .drafts(|_| Says::After(Duration::from_secs(600), Says::Refusal.into()));
    for _ in 0..5 {
        team.is_at_work(&team.mention(Who::Ada, "How many users?").await)
            .await;
    }
    team.approve(&team.card_for(COUNT_USERS).await).await;
    assert_eq!(team.workspace.model.calls(), 2);
    team.kill().await;
}

#[tokio::test]
async fn slack_survives_a_refresh_and_a_silent_socket() {
    let mut team = Team::start(Kind::Slack, "").await;
    let Platform::Slack(slack) = team.platform.clone() else {
        unreachable!()
    };
    slack.refresh();
    until("the old socket to give way", async || {
        (slack.opened.load(Ordering::Relaxed) == 2 && slack.connections() == 1).then_some(())
    })
    .await;
    let card = team.card_for("How many users?").await;
    slack.silence_one();
    until("a third socket", async || {
        (slack.opened.load(Ordering::Relaxed) == 3).then_some(())
    })
    .await;
    team.approve(&card).await;
    team.finish().await;
}

#[tokio::test]
async fn discord_resumes_and_catches_up() {
    let mut team = Team::start(Kind::Discord, "").await;
    let Platform::Discord(discord) = team.platform.clone() else {
        unreachable!()
    };
    let first = team.card_for("How many users?").await;
    discord.ask_to_reconnect();
    team.card_for("Asked during a reconnect").await;
    until("a resume", async || {
        (discord.resumed.load(Ordering::Relaxed) == 1).then_some(())
    })
    .await;
    discord.drop_sockets();
    team.card_for("Asked after a drop").await;
    discord.invalidate_sessions();
    team.card_for("Asked between sessions").await;
    let connected =
        || discord.identified.load(Ordering::Relaxed) + discord.resumed.load(Ordering::Relaxed);
    let before = connected();
    discord.stop_answering_heartbeats();
    until("a dead socket to be replaced", async || {
        (connected() > before).then_some(())
    })
    .await;

    team.finish().await;
    team.follow_up(
        Who::Ada,
        &first.thread,
        "Asked in a thread while the bot was down",
    )
    .await;
    let unlisted = team
        .say(Who::Ada, Place::Unlisted, None, "Not for the bot")
        .await;
    team.serve().await;
    team.next_card(&first).await;
    team.finish().await;
    assert_eq!(
        (
            team.workspace.audited("asked").await.len(),
            team.room().messages(&unlisted).len()
        ),
        (5, 0)
    );
}

/// A limit on the size of files stands in for the full disk.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_acknowledges_nothing_and_loses_nothing() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let mut command = tokio::process::Command::new("sh");
    command
        .args([
            "-c",
            "trap '' XFSZ; exec \"$0\" serve 2>bot.log",
            env!("CARGO_BIN_EXE_countersign"),
        ])
        .current_dir(team.workspace.path(""));
    team.bots.push(
        command
            .env_clear()
            .envs(team.workspace.env.iter().cloned())
            .kill_on_drop(true)
            .spawn()
            .unwrap(),
    );
    until("the bot to connect", async || {
        (team.connections() == 1).then_some(())
    })
    .await;
    let card = team.card_for("How many users?").await;
    let pid = team.bots[0].id().unwrap().to_string();
    let limit = |size| {
        assert!(
            std::process::Command::new("prlimit")
                .args(["--pid", &pid, size])
                .status()
                .unwrap()
                .success()
        )
    };

    limit("--fsize=0:");
    assert_eq!(
        team.press(Who::Bo, &card, card.button("Approve").unwrap())
            .await,
        crate::support::room::Ack::Missed
    );
    limit("--fsize=unlimited:");
    team.sees(&card.thread, "It comes to 10.").await;
    team.finish().await;
}

#[tokio::test]
async fn clicks_that_shared_a_commit_all_survive_a_crash() {
    let mut team = Team::start(Kind::Slack, "").await;
    let cards = join_all((0..40).map(|_| team.card_for("How many users?"))).await;
    join_all(
        cards
            .iter()
            .map(|card| team.click(Who::Bo, card, "Approve")),
    )
    .await;
    team.restart().await;
    join_all(
        cards
            .iter()
            .map(|card| team.sees(&card.thread, "· Receipt")),
    )
    .await;
    team.finish().await;
    assert_eq!(team.workspace.audited("approved").await.len(), 40);
    for card in cards {
        assert_eq!(
            team.room().messages(&card.thread).len(),
            2,
            "{}",
            team.transcript(&card.thread)
        );
    }
}

/// A platform on which laying out any SQL panics.
#[derive(Default)]
struct Brittle(Mutex<Vec<String>>);

#[async_trait::async_trait]
impl Chat for Brittle {
    fn limits(&self) -> &Limits {
        static LIMITS: Limits = Limits {
            cost: |block| {
                if matches!(block, Block::Code { .. }) {
                    panic!("on purpose")
                } else {
                    0
                }
            },
            ..countersign::internals::frontend::slack::blocks::LIMITS
        };
        &LIMITS
    }

    fn thread_under(&self, _: &Address, _: MessageId, _: &str) -> OpenedThread {
        unreachable!("this test opens no thread")
    }

    async fn verify_person(
        &self,
        _: &Person,
        _: &ChannelId,
        _: &[PersonId],
    ) -> Result<Option<Actor>, ChatError> {
        Ok(None)
    }

    async fn post(&self, _: &Address, _key: &str, part: &Part) -> Result<MessageId, ChatError> {
        self.0.lock().unwrap().push(format!("{part:?}"));
        Ok(MessageId::from_number(fastrand::u64(..)))
    }

    async fn update(&self, _: &Address, _: &MessageId, _: &Message) -> Result<(), ChatError> {
        Ok(())
    }

    async fn delete(&self, _: &Address, _: &MessageId) -> Result<(), ChatError> {
        Ok(())
    }

    async fn find(&self, _: &Address, _: &str, _: &Part) -> Result<Option<MessageId>, ChatError> {
        Ok(None)
    }

    async fn show_activity(&self, _: &Address) -> Duration {
        Duration::from_secs(60)
    }

    async fn is_open_to(&self, _: Option<&PersonId>, _: &Address) -> Result<bool, ChatError> {
        Ok(true)
    }

    async fn is_public(&self, _: &ChannelId) -> Result<bool, ChatError> {
        Ok(true)
    }
}

#[tokio::test]
async fn a_post_that_cannot_be_laid_out_is_given_up_with_an_apology() {
    let workspace = Workspace::new("").await;
    let config = Config::load(Some(&workspace.path("bot.toml"))).unwrap();
    let store = Store::open(&config.store_url().unwrap()).await.unwrap();
    let bot = Arc::new(
        Bot::open(&config, store, None, config.databases.keys())
            .await
            .unwrap(),
    );
    let conversation =
        Conversation::new(bot.clone(), "sample", Screen::new(Voice::Silent)).unwrap();
    conversation.ask("SELECT 1", None).await.unwrap();

    let chat = Arc::new(Brittle::default());
    let never = CancellationToken::new();
    let worker = Worker {
        bot,
        chat: chat.clone(),
    };
    tokio::time::timeout(
        PATIENCE,
        worker.work_until_idle(&conversation.thread, &never),
    )
    .await
    .unwrap()
    .unwrap();
    assert_has(
        &chat.0.lock().unwrap().concat(),
        &["I could not post a message: it could not be laid out."],
    );
    assert_eq!(workspace.audited("undeliverable").await.len(), 1);
}

#[tokio::test]
async fn finished_work_outlasts_a_store_that_is_locked_past_the_lease() {
    let workspace = Workspace::new("[store]\nlease = \"3s\"").await;
    workspace.model.script(|asked| match asked.is_draft {
        true => model::sql(COUNT_USERS),
        false => Says::After(Duration::from_secs(3), asked.plain_wording().into()),
    });
    let lock = async {
        until("the wording call", async || {
            (workspace.model.calls() == 2).then_some(())
        })
        .await;
        let other = rusqlite::Connection::open(workspace.path("countersign.db")).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        tokio::time::sleep(Duration::from_secs(6)).await;
    };
    let (answer, ()) = tokio::join!(workspace.ask("How many users?"), lock);
    assert_eq!(
        (answer["answer"].as_str(), workspace.model.calls()),
        (Some("It comes to 10."), 2),
        "{answer}"
    );
}

#[tokio::test]
async fn an_edit_outlasts_a_store_that_fails_while_its_sql_is_checked() {
    let mut team = Team::start(Kind::Slack, "").await;
    let card = team.card_for("How many users?").await;
    team.alter_store("ALTER TABLE countersign_profiles RENAME TO away");
    team.follow_up(Who::Ada, &card.thread, "edit SELECT 42 AS answer")
        .await;
    until("the failure to be logged", async || {
        let log = team.workspace.read("bot.log");
        log.contains("will be tried again").then_some(())
    })
    .await;
    team.alter_store("ALTER TABLE away RENAME TO countersign_profiles");
    assert_has(&team.next_card(&card).await.text, &["SELECT 42 AS answer"]);
    team.finish().await;
}

#[tokio::test]
async fn a_result_that_the_store_will_not_take_fails_its_turn_and_runs_once() {
    let mut workspace = Workspace::new("").await;
    assert_eq!(workspace.run(&["ask", "--sql", "SELECT 1"]).await.code, 1);
    workspace.sqlite(
        "countersign.db",
        "CREATE TRIGGER no_room BEFORE INSERT ON countersign_results BEGIN \
         SELECT RAISE(ROLLBACK, 'no room'); END",
    );
    workspace.set("COUNTERSIGN_LOG", "warn");
    let ran = workspace.run(&["ask", "--yes", "--sql", "SELECT 1"]).await;
    assert_has(&ran.out, &["the store would not take its result"]);
    assert_has(&ran.err, &["no room"]);
    assert_eq!(workspace.audited("run_started").await.len(), 1);
}

#[tokio::test]
async fn an_edit_by_mention_and_its_reply_commit_together() {
    let mut team = Team::start(Kind::Slack, "").await;
    let card = team.card_for("How many users?").await;
    // The store takes everything but the end of the mention's own turn, as if the bot died just
    // before that.
    let refuse = "CREATE TRIGGER crash BEFORE INSERT ON countersign_audit WHEN new.action = 'ended'
                  BEGIN SELECT RAISE(ABORT, 'no room'); END";
    team.workspace.sqlite("countersign.db", refuse);
    team.follow_up(Who::Ada, &card.thread, "edit SELECT max(age) FROM users")
        .await;
    until("the failed commit", async || {
        team.workspace
            .read("bot.log")
            .contains("no room")
            .then_some(())
    })
    .await;
    team.kill().await;
    team.workspace.sqlite(
        "countersign.db",
        "DROP TRIGGER crash; UPDATE countersign_threads SET lease_until_ms = 0",
    );
    team.serve().await;
    team.sees(&card.thread, "Your edit is revision 2").await;
    team.finish().await;
    assert!(team.workspace.audited("click_refused").await.is_empty());
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_nothing() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    team.bots
        .push(team.workspace.command(&["serve"]).spawn().unwrap());
    until("the bot to connect", async || {
        (team.connections() == 1).then_some(())
    })
    .await;
    // Each is logged, and together they fill both the pipe and the queue.
    for _ in 0..3000 {
        team.mention(Who::Guest, "How many users?").await;
    }
    team.approve(&team.card_for("How many users?").await).await;
    signal(&team.bots[0], "TERM");
    let status = tokio::time::timeout(PATIENCE, team.bots[0].wait())
        .await
        .expect("the bot stops")
        .unwrap();
    assert!(status.success());
}
