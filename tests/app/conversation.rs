//! Mention, approve, answer, on both platforms.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS, Says};
use crate::support::room::{Call, Fault, Place, Who};
use crate::support::team::{Kind, Platform, Team};
use crate::support::tls::Tls;
use crate::support::{assert_has, assert_lacks, discord, until};

on_both_platforms!(a_question_gets_a_card_and_an_approval_gets_the_answer);
async fn a_question_gets_a_card_and_an_approval_gets_the_answer(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users are there?").await;

    assert_has(
        &card.text,
        &[
            "ada",
            "How many users are there?",
            "Does what was asked.",
            "SELECT count(*) AS users\nFROM users",
        ],
    );
    assert!(card.button("Reject").is_some());
    assert!(team.workspace.audited("run_started").await.is_empty());

    let answer = team.approve(&card).await;
    assert_has(&answer.text, &["It comes to 10.", "Approved by bo"]);
    let retired = team.sees(&card.thread, "Approved by bo at").await;
    assert_has(&retired.text, &["Approved by bo", "SELECT count(*)"]);
    assert_eq!((retired.id, retired.buttons), (card.id, vec![]));
    assert_eq!(team.room().messages(&card.thread).len(), 2);
    assert_lacks(&team.transcript(&card.thread), &["U1", "(101)", "UTC"]);
    assert_eq!(team.workspace.model.calls(), 2);
    assert_lacks(&team.workspace.model.heard(), &["U1", "T1", "UBOT", "<@"]);
    team.finish().await;
}

on_both_platforms!(a_rejected_card_runs_nothing);
async fn a_rejected_card_runs_nothing(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users are there?").await;
    team.click(Who::Bo, &card, "Reject").await;
    assert!(
        team.sees(&card.thread, "Rejected by bo")
            .await
            .buttons
            .is_empty()
    );
    team.click(Who::Ada, &card, "Approve").await;
    team.is_told(Who::Ada, &card.thread, "already rejected by bo")
        .await;
    team.finish().await;
    assert!(team.workspace.audited("run_started").await.is_empty());
}

on_both_platforms!(cards_in_one_thread_survive_a_kill_and_wait_apart);
async fn cards_in_one_thread_survive_a_kill_and_wait_apart(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace.model.drafts_in_turn([
        model::sql(COUNT_USERS),
        model::sql("SELECT count(*) FROM products"),
    ]);
    let first = team.card_for("How many users?").await;
    team.follow_up(Who::Bo, &first.thread, "And products?")
        .await;
    let second = team.next_card(&first).await;
    team.restart().await;
    assert_has(&team.approve(&second).await.text, &["It comes to 9."]);
    assert_has(&team.approve(&first).await.text, &["It comes to 10."]);
    team.finish().await;
    assert_eq!(team.transcript(&first.thread).matches(" asks").count(), 2);
}

on_both_platforms!(a_card_expires_visibly);
async fn a_card_expires_visibly(kind: Kind) {
    let mut team = Team::start(kind, "[review]\nexpires_after = \"2h\"").await;
    let card = team.card_for("How many users?").await;
    if let Platform::Discord(discord) = &team.platform {
        discord.archive(&card.thread);
    }
    assert_eq!(team.skip_ahead_to("deadline_ms"), 2);
    let expired = team.sees(&card.thread, "Expired at").await;
    assert_eq!((&expired.id, expired.buttons.len()), (&card.id, 0));
    team.click(Who::Bo, &card, "Approve").await;
    team.is_told(Who::Bo, &card.thread, "expired").await;
    team.finish().await;
    assert!(team.workspace.audited("run_started").await.is_empty());
}

on_both_platforms!(a_mention_delivered_again_with_the_same_words_gets_one_card);
async fn a_mention_delivered_again_with_the_same_words_gets_one_card(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let said = team.compose(Who::Ada, Place::Listed, None, "How many users?");
    join_all([team.deliver(&said), team.deliver(&said)]).await;
    let card = team.card(&said.thread).await;
    team.deliver(&said).await;
    team.edit(&said, "How many users?").await;
    team.approve(&card).await;
    team.finish().await;
    assert_eq!(team.room().messages(&said.thread).len(), 2);
    assert_eq!(team.workspace.audited("asked").await.len(), 1);
}

on_both_platforms!(twenty_clicks_at_once_make_one_decision);
async fn twenty_clicks_at_once_make_one_decision(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    join_all((0..20).map(|n| {
        if n % 2 == 0 {
            team.click(Who::Bo, &card, "Approve")
        } else {
            team.click(Who::Cy, &card, "Reject")
        }
    }))
    .await;
    team.wait(&card.thread, "the card's update", |seen| {
        seen.id == card.id && seen.buttons.is_empty()
    })
    .await;
    team.wait(&card.thread, "a loser to be told", |seen| {
        seen.private_to.is_some() && seen.text.contains("already")
    })
    .await;
    team.finish().await;
    let count = async |action| team.workspace.audited(action).await.len();
    assert_eq!(count("approved").await + count("rejected").await, 1);
    assert_eq!(count("run_started").await, count("approved").await);
    assert_eq!(count("click_refused").await, 19);
}

on_both_platforms!(a_slow_model_delays_no_click);
async fn a_slow_model_delays_no_click(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    team.workspace
        .model
        .drafts(|_| Says::After(Duration::from_secs(10), model::sql(COUNT_USERS).into()));
    team.follow_up(Who::Ada, &card.thread, "A slow one").await;
    until("the slow call", async || {
        (team.workspace.model.calls() == 2).then_some(())
    })
    .await;
    team.approve(&card).await;
    assert_lacks(&team.transcript(&card.thread), &["A slow one"]);
    team.kill().await;
}

on_both_platforms!(long_and_hostile_text_is_delivered_whole_and_pings_nobody);
async fn long_and_hostile_text_is_delivered_whole_and_pings_nobody(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let filler: Vec<String> = (0..220).map(|n| format!("name <> 'nobody {n}'")).collect();
    let sql = format!(
        "SELECT '' AS blank, '@everyone' AS a, '<!channel>' AS b, char(96, 96, 96) AS c \
         FROM users WHERE {} LIMIT 2",
        filler.join(" AND ")
    );
    let wording =
        "See *this* <@101> at https://example.test and [here](https://example.test). ".repeat(82);
    assert!(sql.len() > 5000 && wording.len() > 6000);
    team.workspace.model.answers(&sql, &wording);
    let card = team.card_for("<!here> @everyone **two** rows of 101").await;
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let whole = || {
        squeezed(
            &team
                .transcript(&card.thread)
                .lines()
                .filter(|line| !line.starts_with("Continues below"))
                .collect::<String>(),
        )
    };
    assert_has(&whole(), &[&squeezed(&sql), "<!here>@everyone**two**rows"]);
    team.approve(&card).await;
    assert_has(
        &whole(),
        &[
            &squeezed(&sql),
            &squeezed(&wording),
            "@everyone<!channel>```",
        ],
    );
    team.finish().await;
}

on_both_platforms!(sql_that_holds_a_fence_is_shown_exactly);
async fn sql_that_holds_a_fence_is_shown_exactly(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace
        .model
        .answers("SELECT '```' AS fence", "A fence.");
    let card = team.card_for("A fence?").await;
    let shown = if kind == Kind::Discord {
        String::from_utf8(team.file(&card.thread, ".sql").await).unwrap()
    } else {
        card.text.clone()
    };
    assert_has(&shown, &["SELECT '```' AS fence\nLIMIT 10001"]);
    assert_has(&team.approve(&card).await.text, &["The answer is ```"]);
    team.finish().await;
}

on_both_platforms!(a_question_reaches_the_model_as_typed);
async fn a_question_reaches_the_model_as_typed(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let question = "where total < 5 & x > 2 by users.id and &lt; too";
    team.card_for(&format!("{question}\0")).await;
    assert_eq!(team.workspace.model.asked()[0].question, question);
    team.finish().await;
}

on_both_platforms!(three_ctes_in_a_chatty_reply_are_extracted_whole);
async fn three_ctes_in_a_chatty_reply_are_extracted_whole(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let reply = "<think>SELECT 1</think>Sure! With a few steps:\n\n```sql\nWITH a AS (SELECT id \
        FROM users),\n\nb AS (SELECT id FROM a),\n\
                 c AS (SELECT count(*) AS n FROM b)\n\nSELECT n FROM c;\n```\n\
                     Select what you like from it.";
    team.workspace.model.drafts(move |_| model::text(reply));
    let card = team.card_for("How many users?").await;
    assert_has(
        &card.text,
        &["WITH a AS (", "b AS (", "c AS (", "SELECT n\nFROM c"],
    );
    assert_has(&team.approve(&card).await.text, &["It comes to 10."]);
    team.finish().await;
}

on_both_platforms!(a_failed_query_gives_its_error_and_a_new_card_and_never_a_number);
async fn a_failed_query_gives_its_error_and_a_new_card_and_never_a_number(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace.model.answers(
        "SELECT json_extract(name, '$.a') FROM users",
        "There are 42.",
    );
    let mut card = team.card_for("What is in the names?").await;
    for _ in 0..2 {
        team.click(Who::Bo, &card, "Approve").await;
        card = team.next_card(&card).await;
    }
    team.click(Who::Bo, &card, "Approve").await;
    assert_has(
        &team
            .sees(&card.thread, "I stopped after 3 attempts")
            .await
            .text,
        &["malformed JSON", &card.turn()],
    );
    assert_has(
        &team.transcript(&card.thread),
        &["The query failed: malformed JSON", "Revision 3"],
    );
    assert!(
        team.workspace
            .model
            .asked()
            .iter()
            .all(|asked| asked.is_draft)
    );
    assert_has(&team.workspace.model.asked()[1].all(), &["malformed JSON"]);
    team.finish().await;
}

on_both_platforms!(only_people_in_listed_channels_are_answered);
async fn only_people_in_listed_channels_are_answered(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let mut ignored = vec![
        (Who::Ada, Place::Unlisted),
        (Who::Ada, Place::Direct),
        (Who::Robot, Place::Listed),
    ];
    if kind == Kind::Slack {
        ignored.extend([(Who::Guest, Place::Listed), (Who::Ada, Place::Shared)]);
    }
    let threads = join_all(
        ignored
            .into_iter()
            .map(|(who, place)| team.say(who, place, None, "How many users?")),
    )
    .await;
    let card = team.card_for("How many users?").await;
    if kind == Kind::Slack {
        team.click(Who::Guest, &card, "Approve").await;
        team.is_told(Who::Guest, &card.thread, "guests").await;
    }
    team.finish().await;
    assert!(
        threads
            .iter()
            .flat_map(|thread| team.room().messages(thread))
            .all(|seen| seen.text.starts_with("I do not answer here"))
    );
    assert_eq!(
        (
            team.workspace.audited("asked").await.len(),
            team.workspace.audited("approved").await.len()
        ),
        (1, 0)
    );
}

on_both_platforms!(bad_mentions_and_failures_are_answered_in_the_thread);
async fn bad_mentions_and_failures_are_answered_in_the_thread(kind: Kind) {
    let mut team = Team::start(kind, "[limits]\nquestions_per_hour = 2").await;
    team.sees(&team.mention(Who::Ada, "").await, "Ask me a question")
        .await;
    team.sees(
        &team.mention(Who::Ada, &"why ".repeat(1001)).await,
        "the limit is 4,000 characters",
    )
    .await;
    team.workspace
        .model
        .script(|_| Says::Status(401, json!({ "message": "Incorrect API key" })));
    let failure = team
        .sees(
            &team.mention(Who::Ada, "How many users?").await,
            "rejected the key",
        )
        .await;
    assert_has(&failure.text, &["OPENAI_API_KEY", "Turn "]);
    team.sees(
        &team.mention(Who::Ada, "And now?").await,
        "limit of 2 questions an hour",
    )
    .await;
    assert_eq!(team.workspace.model.calls(), 1);
    team.sees(&team.mention(Who::Bo, "help").await, "Ask me a question")
        .await;
    team.finish().await;
}

on_both_platforms!(each_channel_has_its_own_database);
async fn each_channel_has_its_own_database(kind: Kind) {
    let config = "[databases.one]\nurl = \"sample\"\nchannels = [\"#1\", \"#5\"]\n\
        [databases.two]\nurl = \"sqlite://two.db\"\nchannels = [\"#2\"]";
    let mut team = Team::prepare(kind, config).await;
    team.workspace.sqlite(
        "two.db",
        "CREATE TABLE users (id); INSERT INTO users VALUES (1), (2)",
    );
    team.serve().await;
    let other = team
        .card(
            &team
                .say(Who::Ada, Place::AlsoListed, None, "How many users?")
                .await,
        )
        .await;
    assert_has(&team.approve(&other).await.text, &["It comes to 2."]);
    assert_has(
        &team
            .approve(&team.card_for("How many users?").await)
            .await
            .text,
        &["It comes to 10."],
    );
    team.finish().await;
}

on_both_platforms!(a_long_result_comes_with_a_csv_and_a_series_with_a_chart);
async fn a_long_result_comes_with_a_csv_and_a_series_with_a_chart(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace.model.answers(
        "SELECT ordered_on, sum(total) AS revenue FROM orders GROUP BY 1",
        "Revenue varies.",
    );
    let card = team.card_for("Revenue by day").await;
    assert_has(
        &team.approve(&card).await.text,
        &[
            "Revenue varies.",
            "ordered on",
            "of 240 rows",
            "The CSV has it whole.",
        ],
    );
    assert!(
        team.file(&card.thread, ".png")
            .await
            .starts_with(b"\x89PNG")
    );
    assert_eq!(
        String::from_utf8(team.file(&card.thread, ".csv").await)
            .unwrap()
            .lines()
            .count(),
        241
    );

    team.room().fail_next(Call::Upload, Fault::Refuse);
    let card = team.card_for("Revenue by day").await;
    team.approve(&card).await;
    team.sees(&card.thread, "I could not post chart-").await;
    team.file(&card.thread, ".csv").await;
    team.finish().await;
}

on_both_platforms!(every_wire_works_over_tls);
async fn every_wire_works_over_tls(kind: Kind) {
    let mut team = Team::prepare(kind, "").await;
    let tls = Tls::new();
    let (api, socket, socket_url) = match &team.platform {
        Platform::Slack(slack) => (slack.port.get(), slack.socket_port.get(), &slack.socket_url),
        Platform::Discord(discord) => (
            discord.port.get(),
            discord.socket_port.get(),
            &discord.socket_url,
        ),
    };
    let secure_socket = tls.wrap(*socket.unwrap()).await;
    *socket_url.lock().unwrap() = format!("wss://localhost:{secure_socket}");
    let mut config = team.workspace.read("bot.toml");
    for port in [*api.unwrap(), team.workspace.model.port] {
        config = config.replace(
            &format!("http://127.0.0.1:{port}/"),
            &format!("https://localhost:{}/", tls.wrap(port).await),
        );
    }
    team.workspace.write("bot.toml", config);
    team.workspace
        .run(&["serve"])
        .await
        .fails_with(&["cannot reach", "certificate"]);

    team.workspace.write("ca.pem", &tls.certificate_pem);
    team.workspace.set("SSL_CERT_FILE", "ca.pem");
    team.serve().await;
    assert_has(
        &team
            .approve(&team.card_for("How many users?").await)
            .await
            .text,
        &["It comes to 10."],
    );
    team.finish().await;
}

#[tokio::test]
async fn both_platforms_are_served_at_once() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let discord = Platform::start(Kind::Discord).await;
    team.configure(&discord.config());
    team.serve().await;
    for platform in [&team.platform, &discord] {
        let card = platform
            .card(&platform.mention(Who::Ada, "How many users?").await)
            .await;
        platform.click(Who::Bo, &card, "Approve").await;
        platform.sees(&card.thread, "It comes to 10.").await;
    }
    team.finish().await;
}

#[tokio::test]
async fn discord_explains_a_role_mention_and_a_thread_it_cannot_open() {
    let mut team = Team::start(Kind::Discord, "").await;
    let Platform::Discord(stand_in) = team.platform.clone() else {
        unreachable!()
    };
    team.card_for("How many users?").await;
    let mut said = team.compose(Who::Ada, Place::Listed, None, "How many users?");
    (said.event["mentions"], said.event["mention_roles"]) = (json!([]), json!([discord::BOT_ROLE]));
    team.deliver(&said).await;
    team.sees(&said.thread, "That mentions my role").await;

    stand_in
        .denied_permissions
        .store(1 << 35, std::sync::atomic::Ordering::Relaxed);
    team.mention(Who::Ada, "How many users?").await;
    team.sees(&discord::channel(Place::Listed), "Create Public Threads")
        .await;
    team.finish().await;
}

#[tokio::test]
async fn slack_says_when_it_cannot_tell_who_is_asking() {
    let mut team = Team::start(Kind::Slack, "").await;
    let Platform::Slack(slack) = &team.platform else {
        unreachable!()
    };
    slack.missing_scopes.lock().unwrap().push("users:read");
    team.mention(Who::Ada, "How many users?").await;
    team.is_told(Who::Ada, "C1", "missing_scope").await;
    team.finish().await;
}
