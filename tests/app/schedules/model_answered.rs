//! Replays a strong model's replies to requests for schedules, made on awkward days. SQLite's own
//! date functions say what each later run must give.

use countersign::internals::job::approval::StandingApproval;
use countersign::internals::job::schedule::Timetable;
use countersign::internals::sql::moving::{Now, fill};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::Value;

use crate::support::model;
use crate::support::room::Who;
use crate::support::servers::{cases, json_lines};
use crate::support::team::{Kind, Team};

const TABLES: &str = "
    CREATE TABLE sales (sold_on DATE, town TEXT, amount INTEGER);
    CREATE TABLE visits (date_key INTEGER, visitors INTEGER);
    CREATE TABLE signups (created_epoch_seconds INTEGER);
    CREATE TABLE refunds (refunded_at DATETIME, amount INTEGER);";
/// Rows of every kind up to `:now`, with amounts that tell the days apart.
const ROWS: [&str; 4] = [
    "INSERT INTO sales SELECT date(at), iif(n % 3, 'Aarau', 'Bern'), n * n % 9973 FROM times",
    "INSERT INTO visits SELECT strftime('%Y%m%d', at), n * n % 997 FROM times",
    "INSERT INTO signups SELECT unixepoch(at) FROM times WHERE n * n * n % 101 < 60",
    "INSERT INTO refunds SELECT datetime(:now, (-7 * n) || ' minutes'), n FROM times LIMIT 400",
];
const TIMES: &str = "WITH RECURSIVE times(n, at) AS (
    SELECT 1, '2025-12-01 00:10:00' UNION ALL
    SELECT n + 1, datetime(at, '7 hours') FROM times WHERE datetime(at, '7 hours') < :now)";

#[derive(Deserialize)]
struct Case {
    asked_on: String,
    question: String,
    /// Present if the question has been answered, and the Schedule button is then pressed.
    earlier_sql: Option<String>,
    cron: String,
    /// A query for each figure that a run at `:now` must have.
    figures: Vec<String>,
    reply: Value,
}

#[tokio::test]
async fn each_request_gives_the_right_figures_three_runs_later() {
    let config = "[databases.shop]\nurl = \"shop.db\"\n[limits]\nquestions_per_hour = 1000";
    let mut team = Team::prepare(Kind::Slack, config).await;
    team.workspace.sqlite("shop.db", TABLES);
    team.serve().await;
    let mut wrong = Vec::new();
    for line in json_lines(cases("schedule-requests.jsonl")) {
        let case: Case = serde_json::from_value(line).unwrap();
        let approval = approve(&team, &case).await;
        let schedule = approval.schedule.as_ref().unwrap();
        let asked: Timestamp = format!("{}T11:20:00Z", case.asked_on).parse().unwrap();
        let mut at_ms = asked.as_millisecond();
        for _ in 0..3 {
            let next = |timetable: &Timetable| timetable.after(at_ms, &TimeZone::UTC).unwrap();
            assert_eq!(
                next(&schedule.timetable),
                next(&Timetable::read(&case.cron).unwrap())
            );
            at_ms = next(&schedule.timetable);
            let now = Now::new(at_ms, &TimeZone::UTC, schedule.week_starts);
            let time = now.at.strftime("%F %T").to_string();
            let shop = shop_at(&time);
            let run = approval
                .queries
                .iter()
                .map(|query| fill(&query.sql, &now).unwrap());
            let given = Vec::from_iter(run.flat_map(|sql| numbers(&shop, &sql)));
            for figure in &case.figures {
                let right = numbers(&shop, &figure.replace(":now", &format!("'{time}'")))[0];
                if !given.iter().any(|own| (own - right).abs() < 0.01) {
                    wrong.push(format!(
                        "{} at {time}: {right} is not in {given:?}",
                        case.question
                    ));
                }
            }
        }
    }
    team.finish().await;
    assert_eq!(wrong, [""; 0]);
}

async fn approve(team: &Team, case: &Case) -> StandingApproval {
    let drafts = case.earlier_sql.iter().map(|sql| model::sql(sql));
    let reply = model::object(case.reply.clone());
    team.workspace.model.drafts_in_turn(drafts.chain([reply]));
    let mut card = team.card_for(&case.question).await;
    if case.earlier_sql.is_some() {
        let answer = team.approve(&card).await;
        let form = team.open_form(Who::Ada, &answer, "Schedule").await;
        team.submit(Who::Ada, &form, &case.cron).await;
        card = team.card(&answer.thread).await;
    }
    team.click(Who::Bo, &card, "Approve").await;
    let id = team.given_id(&card.thread).await;
    let store = Connection::open(team.workspace.path("countersign.db")).unwrap();
    let select = "SELECT body FROM countersign_allowances WHERE id = $1";
    let body: String = store.query_row(select, [id], |row| row.get(0)).unwrap();
    serde_json::from_str(&body).unwrap()
}

fn shop_at(time: &str) -> Connection {
    let shop = Connection::open_in_memory().unwrap();
    shop.execute_batch(TABLES).unwrap();
    for insert in ROWS {
        shop.execute(&format!("{TIMES} {insert}"), [time]).unwrap();
    }
    shop
}

fn numbers(shop: &Connection, sql: &str) -> Vec<f64> {
    let mut query = shop.prepare(sql).unwrap();
    let columns = query.column_count();
    let rows = query.query_map([], |row| {
        Ok(Vec::from_iter(
            (0..columns).flat_map(|at| row.get::<_, f64>(at)),
        ))
    });
    rows.unwrap().flat_map(Result::unwrap).collect()
}
