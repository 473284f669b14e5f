//! A file with several readings is settled by a click, or by a number in the terminal.

use super::attached::{send, start, with_file};
use crate::on_both_platforms;
use crate::support::pty::Session;
use crate::support::room::{Seen, Who};
use crate::support::team::Kind;
use crate::support::workbook::workbook;
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

const SALES: &[u8] = b"day;amount\n01/02/2024;9\n03/02/2024;110\n05/02/2024;<!here>77\n";
const BEST: &str = "SELECT max(amount) AS best, min(day) AS first FROM sales";

on_both_platforms!(
    #[ignore = "needs DuckDB; use tests/run"]
    each_doubt_is_one_click_and_then_the_question_goes_on
);
async fn each_doubt_is_one_click_and_then_the_question_goes_on(kind: Kind) {
    let mut team = start(kind, "").await;
    team.workspace.model.answers(BEST, "Here it is.");
    let thread = send(&team, "What was the best day?", "sales.csv", SALES).await;
    let dates = team.sees(&thread, "Which reading is right?").await;
    assert_has(
        &dates.text,
        &[
            "01/02/2024 is 1 February 2024",
            "01/02/2024 is 2 January 2024",
        ],
    );
    let labels = Vec::from_iter(dates.buttons.iter().map(|own| own.0.as_str()));
    assert_eq!(labels, ["Day first", "Month first"]);

    team.restart().await;
    team.click(Who::Ada, &dates, "Day first").await;
    let odd = team.sees(&thread, "its cell on line 4 is none").await;
    team.sees(&thread, "chose how the file is read: Day first.")
        .await;
    team.click(Who::Bo, &dates, "Month first").await;
    team.click(Who::Bo, &odd, "Count as missing").await;
    let card = team.card(&thread).await;
    let caveat = "amount has 1 cell with no number, counted as missing.";
    assert_has(&card.text, &["ada asks", "What was the best day?", caveat]);
    assert_has(
        &team.approve(&card).await.text,
        &["110", "Feb 1, 2024", caveat],
    );

    let choices = team.workspace.audited("chose_reading").await;
    let settings = Vec::from_iter(
        choices
            .iter()
            .map(|own| own["detail"]["settings"].to_string()),
    );
    assert_eq!(settings, [r#""dates=dmy""#, r#""column2.odd=blank""#]);
    assert_lacks(&team.workspace.model.heard(), &["!here", "03/02/2024"]);
    team.follow_up(Who::Ada, &thread, "forget the file").await;
    team.sees(&thread, "I have erased").await;
    team.finish().await;
    let store = std::fs::read(team.workspace.path("countersign.db")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&store), &["!here", "01/02/2024"]);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn an_odd_sheet_holds_nothing_up_and_a_click_brings_it_in() {
    let mut team = start(Kind::Slack, "").await;
    let book = workbook(&[
        ("Orders", &[&["id", "amount"], &["=1", "=5"]]),
        ("Rates", &[&["VAT", "=0.2"], &["Year", "=2024"]]),
    ]);
    let thread = send(
        &team,
        "SELECT sum(amount) FROM book_Orders",
        "book.xlsx",
        &book,
    )
    .await;
    let card = team.card(&thread).await;
    let question = team.sees(&thread, "I can read that sheet too").await;
    assert_has(
        &team.transcript(&thread),
        &["A sheet is left out: in book.xlsx, in the sheet Rates"],
    );
    team.approve(&card).await;
    team.click(Who::Ada, &question, "No names").await;
    team.sees(&thread, "book_Rates (2 rows)").await;
    team.next_card(&card).await;
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_reading_is_not_applied_to_a_file_that_came_later() {
    let mut team = start(Kind::Discord, "").await;
    let thread = send(&team, BEST, "sales.csv", SALES).await;
    let question = team.sees(&thread, "Which reading is right?").await;
    team.deliver(&with_file(&team, Some(&thread), "", "other.csv", b"n\n1\n"))
        .await;
    team.sees(&thread, "other (1 row)").await;
    team.click(Who::Ada, &question, "Day first").await;
    team.sees(&thread, "has since been erased or replaced")
        .await;
    team.finish().await;
}

const DATED: &[u8] = b"day;amount\n01/02/2024;9\n03/02/2024;110\n";

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_further_question_gets_the_readings_again_and_only_the_first_choice_counts() {
    let mut team = start(Kind::Slack, "").await;
    let thread = send(&team, "SELECT 1 FROM sales", "sales.csv", DATED).await;
    let first = team.sees(&thread, "Which reading is right?").await;
    team.follow_up(Who::Ada, &thread, BEST).await;
    let is_second = |seen: &Seen| seen.id != first.id && seen.button("Day first").is_some();
    let second = team.wait(&thread, "the readings again", is_second).await;
    team.click(Who::Ada, &second, "Day first").await;
    let card = team.card(&thread).await;
    team.click(Who::Ada, &first, "Month first").await;
    team.sees(&thread, "That changes nothing").await;
    assert_has(&team.approve(&card).await.text, &["Feb 1, 2024"]);
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn an_edit_of_the_mention_withdraws_its_readings_or_the_card_that_followed_them() {
    let mut team = start(Kind::Discord, "").await;
    let said = with_file(&team, None, "SELECT 1 FROM sales", "sales.csv", DATED);
    let thread = &said.thread;
    team.deliver(&said).await;
    let first = team.sees(thread, "Which reading is right?").await;
    team.edit(&said, "SELECT 2 FROM sales").await;
    let has_lost_buttons = |id: String| move |seen: &Seen| seen.id == id && seen.buttons.is_empty();
    team.wait(thread, "no readings", has_lost_buttons(first.id))
        .await;
    let second = team.with_button(thread, "Day first").await;
    team.click(Who::Ada, &second, "Day first").await;
    let card = team.card(thread).await;
    assert_has(&card.text, &["SELECT 2"]);
    team.edit(&said, "dates=dmy SELECT 3 FROM sales").await;
    assert_has(&team.next_card(&card).await.text, &["SELECT 3"]);
    team.wait(thread, "a withdrawn card", has_lost_buttons(card.id))
        .await;
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn the_terminal_asks_for_a_number_unless_it_runs_a_script() {
    let workspace = Workspace::new("").await;
    workspace.write("sales.csv", SALES);
    let args = ["ask", "--database-url", "sales.csv", "--sql", BEST];
    let mut session = Session::start(&workspace, &args);
    session.sees("01/02/2024 is 2 January 2024").await;
    session.answer("Which is right? 1 to 2", "7").await;
    session.answer("Which is right? 1 to 2", "2").await;
    session.sees("3. Use the number in it").await;
    session.answer("Which is right? 1 to 3", "1").await;
    session.sees("?dates=mdy&column2.odd=blank").await;
    session.answer("Run it?", "y").await;
    session.sees("Jan 2, 2024").await;

    let mut script = Session::start(&workspace, &[&args[..], &["--yes"]].concat());
    script
        .sees("choose dates=dmy (day first) or dates=mdy")
        .await;
    assert_lacks(&script.screen, &["01/02/2024"]);
}
