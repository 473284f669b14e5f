//! What a newcomer meets in a real terminal: the questions of `init`, and charts.

use crate::support::model::Server;
use crate::support::pty::Session;
use crate::support::servers::{Engine, Scratch};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, listen};

const BY_STATUS: &str = "SELECT status, count(*) AS orders FROM orders GROUP BY 1";

#[tokio::test]
async fn a_greeting_gets_a_greeting_and_no_model_call() {
    let workspace = Workspace::new("").await;
    for greeting in ["hello", "Hi there!", "good morning 👋", "hey, how are you?"] {
        assert_has(&workspace.run(&["ask", greeting]).await.out, &["Hello!"]);
    }
    assert_eq!(workspace.model.calls(), 0);
    assert_eq!(
        workspace.ask("Hi, how many users?").await["rows"][0][0],
        "10"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Python; use tests/run"]
async fn init_checks_each_answer_and_writes_files_that_work() {
    let mut workspace = Workspace::new("").await;
    std::fs::remove_file(workspace.path("bot.toml")).unwrap();
    let shop = Scratch::shop(Engine::Postgres, &workspace).await;
    shop.execute("ALTER TABLE customers ADD password_hash text, ADD ssn text")
        .await;
    *workspace.model.server.lock().unwrap() = Server::Ollama { context: 16_384 };
    let closed_port = listen().await.1;
    workspace.set("HTTPS_PROXY", &format!("http://127.0.0.1:{closed_port}"));
    let url = shop.url.replace("postgres@", "postgres:it's$secret@");

    let mut init = Session::start(&workspace, &["init"]);
    init.answer("Database:", "missing.db").await;
    init.sees("That did not work").await;
    init.answer("Database:", &url).await;
    init.sees("hidden: customers.password_hash").await;
    init.sees("secret: customers.ssn").await;
    init.answer("Hide them", "").await;
    init.sees("personal: customers.email").await;
    init.answer("Hide them", "no").await;
    init.answer("Which model?", "3").await;
    init.answer("Its address", "http://ada:secret@127.0.0.1/v1")
        .await;
    init.sees("with no login").await;
    init.answer("Which model?", "3").await;
    init.answer("Its address", &format!("127.0.0.1:{closed_port}"))
        .await;
    init.answer("would be sent it", "y").await;
    init.sees("did not list its models").await;
    init.answer("Which model?", "3").await;
    init.answer(
        "Its address",
        &format!("127.0.0.1:{}", workspace.model.port),
    )
    .await;
    init.answer("would be sent it", "y").await;
    init.sees("2. large").await;
    init.answer("Which of these?", "2").await;
    init.sees("large replied with SQL").await;
    init.answer("Platform:", "Slack").await;
    init.answer("each channel", "C1, C2").await;
    init.answer("Keep these all the same", "y").await;
    init.answer("Who may approve?", "ada").await;
    init.sees("is not an id").await;
    assert!(!workspace.path("bot.toml").exists());
    init.answer("Who may approve?", "U1 group:S1").await;
    init.sees("countersign serve").await;

    let written = workspace.read("bot.toml");
    assert_has(
        &written,
        &["name = \"large\"", "\"C2\"", "\"slack:group:S1\""],
    );
    assert_lacks(&written, &["secret@"]);
    assert_has(
        &workspace.card_for("SELECT email FROM customers").await,
        &["SELECT email"],
    );
    assert_lacks(
        &workspace
            .card_for("SELECT password_hash FROM customers")
            .await,
        &["Reads:"],
    );
    let mut again = Session::start(&workspace, &["init"]);
    again.sees("Kept bot.toml").await;
}

#[tokio::test]
#[ignore = "needs Python; use tests/run"]
async fn a_chart_is_shown_where_the_terminal_can_and_saved_where_it_cannot() {
    // Each picture starts with the signature of a PNG, in Base64.
    let terminals = [
        (
            "TERM",
            "xterm-kitty",
            "\x1b_Ga=T,f=100,q=2,c=80,m=1;iVBORw0KGgo",
        ),
        ("TERM_PROGRAM", "iTerm.app", ";width=80:iVBORw0KGgo"),
        ("TERM", "xterm", ".png"),
    ];
    for (variable, value, shown) in terminals {
        let mut workspace = Workspace::new("").await;
        workspace.set(variable, value);
        let mut chat = Session::start(&workspace, &[]);
        chat.sees("orders: id, user_id").await;
        chat.answer("> ", BY_STATUS).await;
        chat.answer("Run it?", "y").await;
        chat.sees(shown).await;
        if let Some((_, rest)) = chat.screen.split_once("The chart is in ") {
            let saved = std::fs::read(rest.lines().next().unwrap().trim()).unwrap();
            assert!(saved.starts_with(b"\x89PNG"));
        }
    }
    let workspace = Workspace::new("").await;
    assert_lacks(
        &workspace.run(&["ask", "--yes", BY_STATUS]).await.out,
        &["chart"],
    );
}
