//! The state machine by itself, under random orders of events.

use countersign::ids::{Platform, ThreadId, TurnId};
use countersign::job::audience::Audience;
use countersign::job::people::{Actor, Person, Requester};
use countersign::job::post::Notice;
use countersign::job::review::Rules;
use countersign::job::{
    Act, Action, Attempt, Draft, DraftGoal, Origin, Outcome, Progress, Question, Ticket, Turn,
};
use countersign::sql::dialect::Dialect;
use countersign::sql::guard::Guard;
use countersign::sql::rows::Rows;

pub fn actor(number: usize) -> Actor {
    Actor::new(
        Person {
            id: Platform::Slack.person(format!("U{number}")),
            name: format!("person {number}"),
        },
        Vec::new(),
    )
}

pub fn draft(number: u32, origin: Origin) -> Box<Draft> {
    let sql = Guard::without_catalog(Dialect::Sqlite, 10)
        .check(&format!("SELECT {number}"))
        .unwrap();
    Box::new(Draft {
        sql,
        target: String::new(),
        estimate: Default::default(),
        origin,
        rationale: Default::default(),
        lookup: None,
        identity: None,
        grant: None,
        plan: None,
    })
}

/// Any text, as if the store had given it.
pub fn turn_id(text: &str) -> TurnId {
    serde_json::from_value(text.into()).unwrap()
}

pub fn question(thread: &str, turn: &str) -> Question {
    Question {
        id: turn_id(turn),
        thread: ThreadId::parse(thread).unwrap(),
        database: "shop".to_owned(),
        file: None,
        asker: actor(0).person,
        requester: if thread.starts_with("terminal:") {
            Requester::TerminalUser
        } else {
            Requester::ChatMember
        },
        context: countersign::job::ChannelContext::default(),
        text: "Why?".to_owned(),
        version: None,
        remark: None,
        schedule_request: None,
    }
}

#[test]
fn nothing_runs_without_a_valid_approval_of_that_exact_revision() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut runs = 0;
    let mut refusals = 0;
    for _ in 0..3000 {
        let approvers = if random.bool() { vec![0, 1, 2] } else { vec![] };
        let listed = approvers
            .iter()
            .map(|&number| actor(number).person.id)
            .collect();
        let rules = Rules {
            approvers: listed,
            second_person: random.bool(),
            preview: random.bool(),
            expires_ms: 100,
            ..Rules::default()
        };
        let mut turn: Turn = question("slack:T:C:1", "a")
            .start(DraftGoal::Question, 0)
            .turn;
        // What an onlooker knows: each card with its SQL, author and time, and the approval that
        // stands.
        let mut cards = Vec::<(Ticket, String, Option<usize>, i64)>::new();
        let mut noter = None;
        let mut approval = None::<(String, i64)>;
        let mut decided = Vec::new();
        let mut now = 0;
        for _ in 0..30 {
            now += if random.u8(..25) == 0 { 100 } else { 1 };
            let who = random.usize(..4);
            let number = random.u32(..3);
            let mut author = noter;
            let change = if random.bool() && !cards.is_empty() {
                let (mut ticket, sql, written_by, posted) = cards
                    [cards.len() - 1 - (random.usize(..cards.len()) >> random.usize(..3))]
                .clone();
                let is_forged = random.u8(..10) == 0;
                ticket.digest.extend(is_forged.then_some('0'));
                let act = match random.u8(..10) {
                    0..4 => Act::Press(Action::Approve),
                    4 | 5 => Act::Edit(draft(number, Origin::Edited(actor(who).person))),
                    6 => Act::Revise("again".to_owned()),
                    _ => Act::Press(Action::ALL[random.usize(..Action::ALL.len())]),
                };
                let Ok(change) = turn.decide(
                    &actor(who),
                    &ticket,
                    act.clone(),
                    &Audience::Everyone,
                    &rules,
                    now,
                ) else {
                    refusals += 1;
                    continue;
                };
                if matches!(
                    act,
                    Act::Press(Action::Approve | Action::Reject) | Act::Edit(_) | Act::Revise(_)
                ) {
                    assert!(
                        !is_forged
                            && now < posted + 100
                            && !decided.contains(&ticket.revision)
                            && ticket.revision as usize == cards.len()
                    );
                    decided.push(ticket.revision);
                }
                match act {
                    Act::Press(Action::Approve) => {
                        assert!(approvers.is_empty() || approvers.contains(&who));
                        assert!(!rules.second_person || (who != 0 && written_by != Some(who)));
                        approval = Some((sql, now));
                    }
                    Act::Press(Action::Cancel) => approval = None,
                    Act::Revise(_) => noter = Some(who),
                    _ => author = Some(who),
                }
                change
            } else {
                let origin = noter.map_or(Origin::Model, |by| Origin::Revised {
                    by: actor(by).person,
                    note: String::new(),
                });
                let progress = match random.u8(..14) {
                    0..4 => Progress::Starting,
                    4..8 => Progress::Drafted(draft(number, origin)),
                    8 => Progress::DraftFailed {
                        attempt: Attempt {
                            sql: String::new(),
                            error: String::new(),
                            ran: false,
                        },
                        refused: true,
                    },
                    9 => Progress::Ran {
                        rows: Rows::default().pack(),
                        duration_ms: 1,
                    },
                    10 => Progress::RunFailed(String::new()),
                    11 if random.bool() => Progress::Stalled(String::new()),
                    11 => Progress::Interrupted(String::new()),
                    12 => Progress::StillRunning,
                    _ => Progress::Worded(Box::default()),
                };
                let Some(change) = turn.advance(progress, &rules, now) else {
                    continue;
                };
                change
            };
            // Through the store and back.
            turn = serde_json::from_str(&serde_json::to_string(&change.turn).unwrap()).unwrap();
            for record in &change.records {
                match record.action.name() {
                    "proposed" => cards.push((
                        turn.ticket().unwrap(),
                        record.detail["sql"].as_str().unwrap().to_owned(),
                        author,
                        now,
                    )),
                    "run_started" => {
                        (assert!(now < approval.as_ref().unwrap().1 + 100), runs += 1).0
                    }
                    "ran" | "run_failed" | "ended" => approval = None,
                    _ => {}
                }
            }
            assert_eq!(
                turn.approved_sql()
                    .map(|approved| approved.draft().sql.text().to_owned()),
                approval.clone().map(|(sql, _)| sql)
            );
        }
    }
    assert!(
        runs > 500 && refusals > 5000,
        "the events are too tame: {runs} runs, {refusals} refusals"
    );
}

#[test]
fn a_step_that_keeps_crashing_ends_its_turn() {
    let rules = Rules::default();
    let mut turn = question("slack:T:C:1", "a")
        .start(DraftGoal::Question, 0)
        .turn;
    for _ in 0..4 {
        assert!(turn.ending().is_none());
        turn = turn.advance(Progress::Starting, &rules, 0).unwrap().turn;
    }
    assert_eq!(turn.ending().unwrap().outcome, Outcome::Failed);
    assert!(
        turn.advance(Progress::Replied(Notice::Help), &rules, 0)
            .is_none()
    );
}

/// Has every try of a draft end in `failure`. Returns the number of tries, and the seconds that
/// they took.
fn tries_until_given_up(thread: &str, failure: fn(String) -> Progress) -> (u32, i64) {
    let rules = Rules::default();
    let mut turn = question(thread, "a").start(DraftGoal::Question, 0).turn;
    let mut tries = 0;
    let mut now_ms = 0;
    let mut new_posts = 0;
    while turn.ending().is_none() {
        let started = turn
            .advance(Progress::Starting, &rules, now_ms)
            .unwrap()
            .turn;
        let change = started
            .advance(failure("down".to_owned()), &rules, now_ms)
            .unwrap();
        tries += 1;
        now_ms += change.pause_ms;
        new_posts += change.posts.iter().filter(|post| !post.replaces).count();
        turn = change.turn;
    }
    assert_eq!(
        new_posts, 2,
        "one line about the wait, and one about the failure"
    );
    (tries, now_ms / 1000)
}

#[test]
fn an_outage_is_waited_out_for_minutes_but_sql_that_breaks_a_server_is_not_repeated() {
    assert_eq!(
        tries_until_given_up("slack:T:C:1", Progress::Stalled),
        (24, 300)
    );
    assert_eq!(
        tries_until_given_up("terminal:1", Progress::Stalled),
        (7, 45)
    );
    assert_eq!(
        tries_until_given_up("slack:T:C:1", Progress::Interrupted),
        (3, 3)
    );
}
