//! What `chat` and `ask` print.

use super::compare_text;
use crate::support::model;
use crate::support::placeholders::with_placeholders;
use crate::support::shop::{self, BY_TOWN, COUNT, OVERFLOW, PAID};
use crate::support::workspace::Workspace;

/// Commands in one folder, and all that they have printed.
struct Session {
    workspace: Workspace,
    transcript: String,
}

impl Session {
    async fn in_shop(keys: &str) -> Self {
        let workspace = Workspace::new("").await;
        workspace.use_database("shop.db", keys);
        workspace.sqlite("shop.db", shop::TABLES);
        workspace.model.answers(COUNT, "It comes to {A1}.");
        Self {
            workspace,
            transcript: String::new(),
        }
    }

    /// Returns the standard output.
    async fn run(&mut self, args: &[&str], typed: &[&str]) -> String {
        let input: String = typed.iter().map(|line| format!("{line}\n")).collect();
        let ran = self.workspace.type_into(args, &input).await;
        self.transcript += &format!("\n=== {args:?}, typing {typed:?}\n{}", ran.out);
        if !ran.err.is_empty() {
            self.transcript += &format!("--- standard error\n{}", ran.err);
        }
        self.transcript += &format!("--- exit code {}\n", ran.code);
        ran.out
    }

    async fn compare(self, name: &str) {
        let asked = self.workspace.audited("asked").await;
        let user = regex::escape(asked[0]["detail"]["name"].as_str().unwrap());
        // The name may also be a word, so it is replaced only where a person is named.
        let as_person =
            regex::Regex::new(&format!(r"(?m)(^|\bby |\bfrom |\. )({user})\b")).unwrap();
        let folder = self.workspace.path("").canonicalize().unwrap();
        let text = self
            .transcript
            .replace(folder.to_str().unwrap(), "<folder>");
        let text = as_person.replace_all(&text, "$1<user>");
        let text = regex::regex!(r"127\.0\.0\.1:\d+").replace_all(&text, "<server>");
        let text = regex::regex!(r"(?m) +$").replace_all(&text, "");
        compare_text(&format!("{name}.terminal"), &with_placeholders(&text));
    }
}

#[tokio::test]
async fn a_card_is_approved_revised_rejected_or_left_for_later() {
    let mut session = Session::in_shop("").await;
    let model = session.workspace.model.clone();
    model.drafts_in_turn([shop::explained_draft(), model::sql(COUNT)]);
    session
        .run(&["ask", "how many paid?"], &["r", "Count them all", "y"])
        .await;
    session.run(&["ask", "--sql", BY_TOWN], &["y"]).await;
    session.run(&["ask", "--sql", PAID], &["n"]).await;
    session.run(&["ask", "--sql", PAID], &["later"]).await;
    session
        .run(&["ask", "--sql", "DROP TABLE sales"], &[])
        .await;
    model.drafts_in_turn([model::sql(OVERFLOW), model::sql(COUNT)]);
    session
        .run(&["ask", "--yes", "How much in all?"], &[])
        .await;
    model.drafts(|_| shop::question_back());
    session.run(&["ask", "Which town is best?"], &[]).await;
    session.compare("answers").await;
}

#[tokio::test]
async fn a_look_up_and_a_plan_have_cards_of_their_own() {
    let mut session = Session::in_shop("").await;
    let model = session.workspace.model.clone();
    model.drafts_in_turn([shop::look_up_statuses(), model::sql(PAID)]);
    session
        .run(&["ask", "How many went through?"], &["y", "y"])
        .await;
    model.drafts_in_turn([shop::plan(), shop::further_plan(), shop::report()]);
    session
        .run(&["ask", "Why did revenue drop in July 2020?"], &["y", "y"])
        .await;
    session.compare("plans").await;
}

#[tokio::test]
async fn chat_saves_disputes_and_teaches() {
    let mut session = Session::in_shop("").await;
    session.run(&["chat"], &["help", "pending"]).await;
    let drafts = [model::sql(COUNT), model::sql(COUNT), model::sql(PAID)];
    session.workspace.model.drafts_in_turn(drafts);
    let save = ["How many sales?", "y", "save", "saved"];
    session.run(&["chat"], &save).await;
    let dispute = ["How many sales?", "y", "wrong: Only paid ones", "y"];
    session.run(&["chat"], &dispute).await;
    let teach = [
        "remember Amounts are in francs",
        "y",
        "learn",
        "y",
        "knowledge",
    ];
    session.run(&["chat"], &teach).await;
    session.compare("teaching").await;
}

#[tokio::test]
async fn a_standing_approval_is_given_used_and_revoked() {
    let mut session = Session::in_shop("").await;
    let given = session.run(&["chat"], &[PAID, "a", "1 for 5 days"]).await;
    let revoke = regex::regex!(r"revoke [0-9a-f]{12}").find(&given).unwrap();
    let open = PAID.replace("Paid", "Open");
    session.run(&["ask", "--sql", &open], &[]).await;
    session.run(&["chat"], &["allowed", revoke.as_str()]).await;
    session.compare("standing_approvals").await;
}
