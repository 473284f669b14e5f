//! Each feature through each interface, at a usual size and at ten times that.
//!
//! A time runs from the request to the last of its answer, with a click as soon as there is a card.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::numbers;
use crate::support::room::{Place, Seen, Who};
use crate::support::team::{Kind, Team};
use crate::support::workbook::workbook;
use crate::support::{agent, grants, items, model};

const BY_DAY: &str = "SELECT day, sum(total) AS revenue FROM sales GROUP BY day ORDER BY day";
const SELDOM: &str = "schedule \"0 0 29 2 *\"";

/// What is timed, its usual size, and what that counts.
const FEATURES: [(Feature, usize, &str); 20] = [
    (Feature::Question, 100, "tables"),
    (Feature::Browse, 100, "tables"),
    (Feature::Export, 1000, "rows"),
    (Feature::LongSql, 900, "characters"),
    (Feature::Chart, 100, "days"),
    (Feature::Plan, 200, "rows in each of five"),
    (Feature::Write, 10, "rows"),
    (Feature::CsvFile, 40_000, "rows"),
    (Feature::Workbook, 5000, "rows"),
    (Feature::JoinedFile, 100, "rows"),
    (Feature::StandingApproval, 1000, "rows"),
    (Feature::GrantForm, 100, "tables"),
    (Feature::FollowUp, 100, "tables"),
    (Feature::Schedule, 1000, "rows"),
    (Feature::Alert, 1000, "rows"),
    (Feature::Digest, 200, "rows in each of five"),
    (Feature::Learn, 10, "tables"),
    (Feature::Knowledge, 50, "facts"),
    (Feature::Pending, 20, "cards"),
    (Feature::Preview, 1000, "rows"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    Question,
    Browse,
    Export,
    LongSql,
    Chart,
    Plan,
    Write,
    CsvFile,
    Workbook,
    JoinedFile,
    StandingApproval,
    GrantForm,
    FollowUp,
    Schedule,
    Alert,
    Digest,
    Learn,
    Knowledge,
    Pending,
    Preview,
}

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    Chat(Kind),
    Terminal,
    Mcp,
}

/// One feature at one size, with a bot of its own.
struct Trial {
    team: Team,
    feature: Feature,
    size: usize,
}

pub async fn every_feature() {
    println!(
        "| Feature | Usual size | Slack | Discord | Terminal | MCP |\n|---|---|---|---|---|---|"
    );
    let interfaces = [
        Interface::Chat(Kind::Slack),
        Interface::Chat(Kind::Discord),
        Interface::Terminal,
        Interface::Mcp,
    ];
    for (feature, size, unit) in FEATURES {
        let mut cells = Vec::new();
        for interface in interfaces {
            let mut times = Vec::new();
            for size in [size, size * 10] {
                let time = Trial::run(feature, size, interface).await;
                times.extend(time.map(|time| time.as_millis().to_string()));
            }
            cells.push(times.join(", "));
        }
        println!("| {feature:?} | {size} {unit} | {} |", cells.join(" | "));
    }
}

impl Trial {
    /// Gives `None` where the interface lacks the feature.
    async fn run(feature: Feature, size: usize, interface: Interface) -> Option<Duration> {
        let kind = match interface {
            Interface::Chat(kind) => kind,
            Interface::Terminal | Interface::Mcp => Kind::Slack,
        };
        let mut trial = Self {
            team: Team::prepare(kind, "").await,
            feature,
            size,
        };
        trial.set_up().await;
        let time = match interface {
            Interface::Chat(_) => trial.in_chat().await,
            Interface::Terminal => trial.in_terminal().await,
            Interface::Mcp => trial.over_mcp().await,
        };
        trial.team.finish().await;
        time
    }

    async fn set_up(&mut self) {
        let keys = match self.feature {
            Feature::Preview => "preview = true",
            Feature::Write => {
                "[databases.shop.writes]\nurl = \"shop.db\"\ntables = [\"sales\"]\napprovers = [\"@bo\"]"
            }
            _ => "",
        };
        let agent = agent::CONFIG.replace("[mcp]", "[mcp]\ncalls_per_minute = 100000");
        self.team.configure(&format!(
            "{agent}[databases.shop]\nurl = \"shop.db\"\n{keys}"
        ));
        let tables = match self.feature {
            Feature::Question
            | Feature::Browse
            | Feature::Learn
            | Feature::GrantForm
            | Feature::FollowUp => self.size,
            _ => 0,
        };
        let table = |number| {
            format!(
                "CREATE TABLE orders_{number} (id INTEGER PRIMARY KEY, status TEXT, made_on DATE);
                 INSERT INTO orders_{number} VALUES (1, 'paid', '2020-01-01');"
            )
        };
        let workspace = &mut self.team.workspace;
        workspace.sqlite(
            "shop.db",
            &format!(
                "BEGIN; CREATE TABLE users (id); {}
                 CREATE TABLE sales (id INTEGER PRIMARY KEY, day DATE, total INTEGER, note TEXT);
                 {} INSERT INTO sales SELECT i, date('2000-01-01', i || ' days'), i * 7 % 1000,
                     hex(randomblob(50)) FROM numbers; COMMIT",
                String::from_iter((0..tables).map(table)),
                numbers(self.size.min(10_000))
            ),
        );
        workspace.set("CLAUDE_TOKEN", agent::TOKEN);
        if self.feature == Feature::Chart {
            workspace.model.answers(BY_DAY, "Here it is.");
        } else if self.feature != Feature::Question {
            workspace.model.script(|_| model::text("Here it is."));
        }
        self.team.serve().await;
        for number in 0..self.size {
            match self.feature {
                Feature::Pending => drop(self.team.card_for("SELECT 1").await),
                Feature::Knowledge => {
                    let fact = format!("remember Shop {number} opened in spring");
                    let card = self.team.card_for(&fact).await;
                    self.team.click(Who::Bo, &card, "Approve").await;
                }
                _ => break,
            }
        }
    }

    /// What a person would type.
    fn request(&self) -> String {
        let all = "SELECT * FROM sales WHERE id > 0";
        let fenced =
            |offset| format!("```\nSELECT id, total + {offset} AS total FROM sales\n```\n");
        let five = String::from_iter((0..5).map(fenced));
        match self.feature {
            Feature::Question => "How many users are there?".to_owned(),
            Feature::GrantForm | Feature::FollowUp => "SELECT sum(total) FROM sales".to_owned(),
            Feature::Browse => "help".to_owned(),
            Feature::Export | Feature::StandingApproval | Feature::Preview => all.to_owned(),
            Feature::LongSql => {
                let case = |at| format!("WHEN total = {at:04} THEN 1\n");
                let cases = String::from_iter((0..self.size / 25).map(case));
                format!("SELECT sum(CASE {cases} END) AS matches FROM sales")
            }
            Feature::Chart => "What is revenue by day?".to_owned(),
            Feature::Plan => five,
            Feature::Write => "UPDATE sales SET total = 0 WHERE id > 0".to_owned(),
            Feature::CsvFile | Feature::Workbook => {
                "SELECT sum(total) AS total FROM sales".to_owned()
            }
            Feature::JoinedFile => "SELECT sum(sales.total - targets.total) AS above FROM sales JOIN targets USING (id)".to_owned(),
            Feature::Schedule => format!("{SELDOM} {BY_DAY}"),
            Feature::Alert => format!("{SELDOM} when revenue > 500 {BY_DAY}"),
            Feature::Digest => format!("{SELDOM}\n{five}"),
            Feature::Learn => "learn".to_owned(),
            Feature::Knowledge => "knowledge".to_owned(),
            Feature::Pending => "pending".to_owned(),
        }
    }

    fn file(&self) -> Option<(&'static str, Vec<u8>)> {
        match self.feature {
            Feature::CsvFile => Some(("sales.csv", sales_csv(self.size))),
            Feature::JoinedFile => Some(("targets.csv", sales_csv(self.size))),
            Feature::Workbook => {
                let mut rows: Vec<&[&str]> = vec![&["town", "item", "units", "total"]];
                rows.resize(self.size + 1, &["Aarau", "Tea", "=3", "=12.5"]);
                Some(("sales.xlsx", workbook(&[("Sales", &rows)])))
            }
            _ => None,
        }
    }

    async fn in_chat(&self) -> Option<Duration> {
        let team = &self.team;
        let mut request = self.request();
        if matches!(self.feature, Feature::GrantForm | Feature::FollowUp) {
            return Some(self.under_a_grant(&team.card_for(&request).await).await);
        }
        let mut file = self.file();
        if self.feature == Feature::LongSql {
            file = Some(("long.sql", std::mem::take(&mut request).into()));
        } else if self.feature == Feature::StandingApproval {
            let card = team.card_for(&request).await;
            team.allow(Who::Bo, &card, &[], 90).await;
            team.file(&card.thread, ".csv").await;
        }
        let mut said = team.compose(Who::Ada, Place::Listed, None, &request);
        if let Some((name, bytes)) = file {
            team.attach(&mut said, name, &bytes);
        }
        let began = Instant::now();
        let thread = &said.thread;
        let finish = async {
            if self.has_card() {
                team.click(Who::Bo, &team.card(thread).await, "Approve")
                    .await;
            }
            match self.feature {
                Feature::Pending => {
                    let channel = team.channel(Place::Listed);
                    let told = |place| {
                        team.wait(place, "the list", |seen: &Seen| {
                            seen.button("Approve").is_some()
                        })
                    };
                    tokio::select! { _ = told(&channel) => {}, _ = told(thread) => {} }
                }
                Feature::Browse | Feature::Knowledge => drop(team.sees(thread, "").await),
                Feature::Learn => drop(team.sees(thread, "I know the values").await),
                Feature::Preview => {
                    let held = team.with_button(thread, "Share").await;
                    team.click(Who::Bo, &held, "Preview").await;
                    team.click(Who::Bo, &held, "Share").await;
                    team.file(thread, ".csv").await;
                }
                Feature::Export | Feature::StandingApproval => {
                    drop(team.file(thread, ".csv").await)
                }
                Feature::Chart => drop(team.file(thread, ".png").await),
                _ => drop(team.sees(thread, "· Receipt").await),
            }
            began.elapsed()
        };
        Some(tokio::join!(team.deliver(&said), finish).1)
    }

    /// The time until the form opens, or that of a further query.
    async fn under_a_grant(&self, card: &Seen) -> Duration {
        let team = &self.team;
        let began = Instant::now();
        if self.feature == Feature::GrantForm {
            team.open_form(Who::Bo, card, grants::BUTTON).await;
            return began.elapsed();
        }
        team.grant(Who::Bo, card, &[]).await;
        team.sees(&card.thread, "· Receipt").await;
        let began = Instant::now();
        let further = "SELECT max(total) FROM sales";
        team.follow_up(Who::Ada, &card.thread, further).await;
        team.sees(&card.thread, "in follow-up grant").await;
        began.elapsed()
    }

    fn has_card(&self) -> bool {
        use Feature::{Browse, Knowledge, Pending, StandingApproval};
        ![Browse, Knowledge, Pending, StandingApproval].contains(&self.feature)
    }

    /// The time includes the start of the program.
    async fn in_terminal(&self) -> Option<Duration> {
        let workspace = &self.team.workspace;
        let request = self.request();
        let mut arguments = vec!["ask", "--yes"];
        match self.feature {
            Feature::Export => arguments.extend(["--csv", "rows.csv"]),
            Feature::Chart => arguments.extend(["--chart", "rows.png"]),
            Feature::Write | Feature::Schedule | Feature::Alert | Feature::Digest => return None,
            Feature::StandingApproval | Feature::Pending | Feature::Preview => return None,
            Feature::JoinedFile | Feature::GrantForm | Feature::FollowUp => return None,
            _ => {}
        }
        if let Some((name, bytes)) = self.file() {
            workspace.write(name, bytes);
            arguments.extend(["--database-url", name]);
        }
        arguments.push(&request);
        let began = Instant::now();
        let ran = workspace.run(&arguments).await;
        assert!(ran.code == 0 || !self.has_card(), "{ran:?}");
        Some(began.elapsed())
    }

    /// The time includes every page of the result.
    async fn over_mcp(&self) -> Option<Duration> {
        let team = &self.team;
        let began = Instant::now();
        let request = self.request();
        let mut submitted = match self.feature {
            Feature::Browse => {
                agent::call(team, "search_tables", json!({ "query": "orders" })).await;
                agent::call(team, "describe_table", json!({ "table": "sales" })).await;
                return Some(began.elapsed());
            }
            Feature::Question => {
                agent::call(
                    team,
                    "ask",
                    json!({ "question": request, "wait_seconds": 0 }),
                )
                .await
            }
            Feature::Export | Feature::LongSql => agent::submit(team, &request).await,
            Feature::Plan => {
                agent::submit(team, &request.replace("\n```\n", ";").replace("```", "")).await
            }
            _ => return None,
        };
        let turn = submitted["turn"].take();
        agent::approve(team, &turn).await;
        let first = agent::call(team, "get_result", json!({ "turn": turn })).await;
        assert_eq!(first["status"], "answered", "{first}");
        for (number, query) in (1..).zip(items(&first["queries"])) {
            let mut offset = query["next_offset"].clone();
            while offset != Value::Null {
                let page = json!({ "turn": turn, "query": number, "offset": offset });
                offset = agent::call(team, "get_result", page).await["next_offset"].take();
            }
        }
        Some(began.elapsed())
    }
}

/// About 45 bytes a row.
pub fn sales_csv(rows: usize) -> Vec<u8> {
    let row = |at| {
        format!(
            "{at},2024-01-{:02},Aarau,Green tea {},{}.50\n",
            at % 28 + 1,
            at % 97,
            at % 1000
        )
    };
    format!(
        "id,day,town,item,total\n{}",
        String::from_iter((0..rows).map(row))
    )
    .into()
}
