//! Both platforms' sockets: how they close, stall and come back, and what `doctor` sees of them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::on_both_platforms;
use crate::support::discord::Stall;
use crate::support::proxy::Proxy;
use crate::support::room::{Call, Fault, Who};
use crate::support::team::{Kind, Team};
use crate::support::tls::Tls;
use crate::support::{PATIENCE, assert_has, assert_lacks, listen, until};

/// Waits until `/readyz` gives this status.
async fn readiness_becomes(port: u16, status: u16) {
    let client = countersign::internals::system::http::client().unwrap();
    until("a change of readiness", async || {
        let response = client
            .get(format!("http://127.0.0.1:{port}/readyz"))
            .send()
            .await
            .ok()?;
        (response.status() == status).then_some(())
    })
    .await;
}

#[tokio::test]
async fn discord_resumes_after_any_close_that_allows_it() {
    let mut team = Team::start(Kind::Discord, "").await;
    let discord = team.discord();
    for (resumes, code) in (1..).zip([None, Some(1001), Some(4000)]) {
        discord.close_sockets(code);
        team.card_for("Asked as the socket closed").await;
        until("a resume", async || {
            (discord.resumed.load(Relaxed) == resumes).then_some(())
        })
        .await;
    }
    assert_eq!(discord.identified.load(Relaxed), 1);

    discord.room.fail_next(Call::Lookup, Fault::Refuse);
    discord.close_sockets(Some(4009));
    team.card_for("Asked as the session timed out").await;
    assert_eq!(discord.identified.load(Relaxed), 2);
    team.finish().await;
}

#[tokio::test]
async fn a_close_that_no_reconnect_can_mend_ends_serve() {
    let mut team = Team::start(Kind::Discord, "").await;
    team.discord().close_sockets(Some(4004));
    let status = tokio::time::timeout(PATIENCE, team.bots[0].wait())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(status.code(), Some(1));
    assert_has(
        &team.workspace.read("bot.log"),
        &["error: Discord rejected DISCORD_TOKEN"],
    );
}

#[tokio::test]
async fn a_reconnect_that_stalls_is_unready_and_tried_again() {
    let recovers = async |stall| {
        let port = listen().await.1;
        let mut team = Team::start(Kind::Discord, &format!("[telemetry]\nlisten = {port}")).await;
        let discord = team.discord();
        readiness_becomes(port, 200).await;
        discord.stalls.lock().unwrap().push(stall);
        discord.ask_to_reconnect();
        readiness_becomes(port, 503).await;
        team.card_for("Asked during the stall").await;
        readiness_becomes(port, 200).await;
        team.finish().await;
        assert_eq!(
            (
                discord.identified.load(Relaxed),
                discord.resumed.load(Relaxed)
            ),
            (1, 1)
        );
    };
    tokio::join!(
        recovers(Stall::Handshake),
        recovers(Stall::Greeting),
        recovers(Stall::Session)
    );
}

#[tokio::test]
async fn a_session_whose_server_is_gone_is_replaced() {
    let mut team = Team::start(Kind::Discord, "").await;
    team.card_for("How many users?").await;
    team.discord().is_resume_server_gone.store(true, Relaxed);
    team.discord().drop_sockets();
    until("a new session", async || {
        (team.discord().identified.load(Relaxed) == 2).then_some(())
    })
    .await;
    team.card_for("How many users?").await;
    team.finish().await;
}

#[tokio::test]
async fn no_session_starts_past_the_limit_for_the_day() {
    let mut team = Team::prepare(Kind::Discord, "").await;
    *team.discord().sessions_used.lock().unwrap() = (1000, None);
    assert_has(
        &team.workspace.run(&["doctor"]).await.out,
        &["warn  discord gateway: only 0 of today's"],
    );
    *team.discord().sessions_used.lock().unwrap() =
        (1000, Some(Instant::now() + Duration::from_secs(4)));
    team.serve().await;
    team.finish().await;
}

#[tokio::test]
async fn a_command_caught_up_from_history_keeps_its_roles() {
    let mut team = Team::prepare(Kind::Discord, "[review]\napprovers = [\"@group\"]").await;
    let approver = team.mention(Who::Cy, "forget 0123456789ab").await;
    let other = team.mention(Who::Ada, "forget 0123456789ab").await;
    team.serve().await;
    team.sees(&approver, "There is no saved query").await;
    team.sees(&other, "Only an approver").await;
    team.finish().await;
}

#[tokio::test]
async fn doctor_judges_a_listed_thread_by_its_parent_and_sees_where_clicks_go() {
    let mut team = Team::start(Kind::Discord, "").await;
    let thread = team.card_for("How many users?").await.thread;
    team.finish().await;
    team.workspace.write(
        "bot.toml",
        team.workspace
            .read("bot.toml")
            .replace("[201, \"202\", 205]", &format!("[{thread}]")),
    );
    let attach_files = 1 << 15;
    let create_threads = 1 << 35;
    team.discord()
        .denied_permissions
        .store(attach_files | create_threads, Relaxed);
    *team.discord().interactions_url.lock().unwrap() = Some("https://example.test".to_owned());
    let ran = team.workspace.run(&["doctor"]).await;
    assert_has(
        &ran.out,
        &[
            "the bot lacks Attach Files;",
            "FAIL  discord application: no click can arrive",
        ],
    );
    assert_eq!(team.discord().identified.load(Relaxed), 1);
}

on_both_platforms!(a_socket_goes_through_the_proxy);
async fn a_socket_goes_through_the_proxy(kind: Kind) {
    let mut team = Team::prepare(kind, "").await;
    let tls = Tls::new();
    let proxy = Proxy::start().await;
    let port = tls.wrap(team.socket().0).await;
    *team.socket().1.lock().unwrap() = format!("wss://localhost:{port}");
    team.workspace.write("ca.pem", &tls.certificate_pem);
    team.workspace.set("SSL_CERT_FILE", "ca.pem");
    team.workspace
        .set("HTTPS_PROXY", &format!("http://127.0.0.1:{}", proxy.port));
    team.serve().await;
    team.card_for("How many users?").await;
    team.finish().await;
    assert_eq!(*proxy.tunnels.lock().unwrap(), [port]);
}

on_both_platforms!(doctor_fails_when_no_socket_opens);
async fn doctor_fails_when_no_socket_opens(kind: Kind) {
    let team = Team::prepare(kind, "").await;
    // The model's server answers a handshake as a firewall would, with a page.
    *team.socket().1.lock().unwrap() = format!(
        "ws://127.0.0.1:{}/?ticket=stand-in-secret",
        team.workspace.model.port
    );
    assert_has(
        &team.workspace.run(&["doctor"]).await.out,
        &["no event can arrive (the handshake was answered with 4"],
    );
}

#[tokio::test]
async fn doctor_reads_what_slack_says_about_the_socket() {
    let mut team = Team::start(Kind::Slack, "").await;
    let slack = team.slack();
    assert_has(
        &team.workspace.run(&["doctor"]).await.out,
        &["warn  slack socket: the app had 2 sockets open"],
    );
    team.finish().await;

    for (frame, cause) in [
        (
            json!({ "type": "disconnect", "reason": "link_disabled" }),
            "link_disabled",
        ),
        (
            json!({ "type": "hello", "connection_info": { "app_id": "A2" } }),
            "SLACK_APP_TOKEN is app A2's",
        ),
    ] {
        *slack.first_frame.lock().unwrap() = Some(frame);
        assert_has(
            &team.workspace.run(&["doctor"]).await.out,
            &["FAIL  slack socket: no event can arrive", cause],
        );
    }
    slack.is_socket_mode_off.store(true, Relaxed);
    slack.missing_scopes.lock().unwrap().push("files:read");
    let ran = team.workspace.run(&["doctor"]).await;
    assert_has(
        &ran.out,
        &[
            "no event can arrive ([WARN] Socket Mode is not turned on.)",
            "warn  slack scopes: with files:read",
        ],
    );
}

#[tokio::test]
async fn a_workspace_that_is_being_migrated_is_waited_for() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let slack = team.slack();
    slack
        .errors
        .lock()
        .unwrap()
        .extend([("auth.test", "org_login_required"); 5]);
    slack.errors.lock().unwrap().extend([
        ("apps.connections.open", "team_added_to_org"),
        ("apps.connections.open", "org_login_required"),
        ("chat.postMessage", "team_added_to_org"),
    ]);
    team.serve().await;
    let card = team.card_for("How many users?").await;
    assert_eq!(team.room().messages(&card.thread).len(), 1);
    team.finish().await;
    assert!(slack.errors.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_slack_migration_at_start_up_does_not_keep_discord_down() {
    let migrating = Team::prepare(Kind::Slack, "").await;
    migrating
        .slack()
        .errors
        .lock()
        .unwrap()
        .extend([("auth.test", "org_login_required"); 1000]);
    let mut team = Team::start(Kind::Discord, &migrating.platform.config()).await;
    team.card_for("How many users?").await;
    assert_eq!(migrating.connections(), 0);

    migrating.slack().errors.lock().unwrap().clear();
    until("Slack's socket", async || {
        (migrating.connections() == 1).then_some(())
    })
    .await;
    migrating.card_for("How many users?").await;
    team.finish().await;
}

#[tokio::test]
async fn a_rate_limit_on_a_new_socket_is_waited_out() {
    let mut team = Team::start(Kind::Slack, "").await;
    let slack = team.slack();
    slack
        .errors
        .lock()
        .unwrap()
        .extend([("apps.connections.open", "ratelimited"); 2]);
    slack.refresh();
    until("a second socket", async || {
        (slack.opened.load(Relaxed) == 2).then_some(())
    })
    .await;
    team.card_for("How many users?").await;
    team.finish().await;
    assert_lacks(&team.workspace.read("bot.log"), &["rejected"]);
}
