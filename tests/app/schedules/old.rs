//! Schedules whose dates an earlier store format has guessed.

use countersign::internals::job::approval::StandingApproval;
use countersign::internals::sql::moving::{Now, fill};
use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{SELDOM, post, run, shop, start};
use crate::support::assert_has;
use crate::support::room::Who;
use crate::support::team::{Kind, Team};

const UNITS: [&str; 6] = [
    "year",
    "quarter",
    "month",
    "week",
    "week_from_sunday",
    "day",
];

fn stored(team: &Team) -> Value {
    let store = rusqlite::Connection::open(team.workspace.path("countersign.db")).unwrap();
    let select = "SELECT body FROM countersign_allowances";
    let body: String = store.query_row(select, [], |row| row.get(0)).unwrap();
    serde_json::from_str(&body).unwrap()
}

/// Puts the only schedule into its old shape, with these dates, and starts the bot on that.
async fn upgrade(team: &mut Team, dates: Vec<Value>, change_sql: fn(&str) -> String) {
    team.kill().await;
    let mut old = stored(team);
    let query = old.as_object_mut().unwrap().remove("queries").unwrap()[0].take();
    old["sql"] = json!(change_sql(query["sql"].as_str().unwrap()));
    old["tables"] = query["tables"].clone();
    old["identity"] = query["identity"].clone();
    old["free"] = dates.iter().map(|date| date["position"].clone()).collect();
    let timetable = old["schedule"]["timetable"].clone();
    old["schedule"] = json!({ "timetable": timetable, "zone": "Asia/Tokyo", "dates": dates });
    let body = old.to_string().replace('\'', "''");
    team.alter_store(&format!(
        "UPDATE countersign_allowances SET body = '{body}', snapshot = NULL, format = 6"
    ));
    team.serve().await;
}

/// The day that a date stood for in a run on `today`.
fn old_meaning(date: &Value, today: Date) -> Date {
    let unit = date["unit"].as_str().unwrap();
    let starts_one = |day: &Date| match unit {
        "year" => day.day_of_year() == 1,
        "quarter" => day.day() == 1 && day.month() % 3 == 1,
        "month" => day.day() == 1,
        "week" => day.weekday() == Weekday::Monday,
        "week_from_sunday" => day.weekday() == Weekday::Sunday,
        _ => true,
    };
    let is_last_day = date["is_last_day"] == true;
    let first = match date["offset"].as_i64().unwrap() + i64::from(is_last_day) {
        back @ ..=0 => today
            .series((-1).days())
            .filter(starts_one)
            .nth(-back as usize),
        ahead => today
            .series(1.day())
            .skip(1)
            .filter(starts_one)
            .nth(ahead as usize - 1),
    };
    first.unwrap() - i64::from(is_last_day).days()
}

#[tokio::test]
async fn each_date_goes_on_meaning_the_same_day() {
    let mut team = shop(Kind::Slack, "").await;
    let mut dates = Vec::new();
    for unit in UNITS {
        for (offset, is_last_day) in [(-2, false), (-1, true), (0, false), (0, true), (1, false)] {
            let position = dates.len() + 1;
            dates.push(json!({ "position": position, "unit": unit, "offset": offset, "is_last_day": is_last_day }));
        }
    }
    let form = |place: usize| ["'%F'", "'%F 23:59:59'", "'%Y-%m'"][place % 3];
    let written = |place| date(2026, 12, 21).strftime(form(place)).to_string();
    let list = Vec::from_iter((0..dates.len()).map(written)).join(", ");
    let sql = format!("SELECT count(*) FROM sales WHERE day IN ('2026-12-21', {list})");
    let id = start(&team, &format!("{SELDOM} {sql}")).await;
    upgrade(&mut team, dates.clone(), str::to_owned).await;

    let approval: StandingApproval = serde_json::from_value(stored(&team)).unwrap();
    let schedule = approval.schedule.as_ref().unwrap();
    let zone = TimeZone::get(schedule.dates_zone.as_ref().unwrap()).unwrap();
    assert_eq!(zone.iana_name(), Some("Asia/Tokyo"));
    for today in date(2027, 12, 1).series(1.day()).take(130) {
        let now = Now {
            at: zone.to_zoned_datetime(today.at(3, 0, 0, 0)).unwrap(),
            week_starts: schedule.week_starts,
        };
        let filled = fill(&approval.query().sql, &now).unwrap();
        let found = regex::regex!("'[^']*'")
            .find_iter(&filled)
            .map(|own| own.as_str().to_owned());
        let meant = dates.iter().enumerate();
        let meant =
            meant.map(|(place, own)| old_meaning(own, today).strftime(form(place)).to_string());
        let expected = ["'2026-12-21'".to_owned()].into_iter().chain(meant);
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{today}");
    }
    run(&team, &id).await;
    team.sees(
        &team
            .with_button(&post(&team, 1).await.thread, "Stop")
            .await
            .id,
        "· Receipt",
    )
    .await;
    team.finish().await;
}

#[tokio::test]
async fn one_that_cannot_be_converted_is_paused_and_its_owner_is_told() {
    let mut team = shop(Kind::Slack, "").await;
    let sql = "SELECT count(*) FROM sales WHERE day >= '2026-12-21' AND town <> 'name'";
    let id = start(&team, &format!("{SELDOM} {sql}")).await;
    let date = json!({ "position": 0, "unit": "week", "offset": -1, "is_last_day": false });
    upgrade(&mut team, vec![date], |sql| sql.replace("name", "{{name}}")).await;
    let told = post(&team, 1).await;
    assert_has(&told.text, &["is paused", &format!("edit {id}")]);
    assert_eq!(told.pings, ["ada"]);
    team.sees(
        &team.mention(Who::Ada, &format!("renew {id}")).await,
        "written anew",
    )
    .await;
    let anew = sql.replace("2026-12-21", "{{now-1w/w}}");
    start(&team, &format!("edit {id} {anew}")).await;
    team.finish().await;
}
