//! How often a step is tried.

use countersign::internals::job::Progress;
use countersign::internals::job::ending::Outcome;
use countersign::internals::job::goal::Goal;
use countersign::internals::job::notice::Notice;
use countersign::internals::job::question::{self, DraftResult};
use countersign::internals::job::review::Rules;
use countersign::internals::job::tries::Failure;

use crate::support::jobs::{ask, turn};

#[test]
fn a_step_that_keeps_crashing_ends_its_job() {
    let rules = Rules::default();
    let mut job = ask(turn("slack:T:C:1", "a")).job;
    let step = job.step_id();
    for _ in 0..4 {
        assert!(job.ending().is_none());
        job = job.start_step(&rules, 0).unwrap().job;
    }
    assert_eq!(job.ending().unwrap().outcome, Outcome::Failed);
    let reply = question::Progress::Drafted(Goal::Question, DraftResult::Reply(Notice::Help));
    assert!(
        job.advance(&step, Progress::Question(reply), &rules, 0)
            .is_none()
    );
}

/// Has every try of a draft end in `failure`. Returns the number of tries, and the seconds that
/// they took.
fn tries_until_given_up(thread: &str, failure: fn(String) -> Failure) -> (u32, i64) {
    let rules = Rules::default();
    let mut job = ask(turn(thread, "a")).job;
    let mut tries = 0;
    let mut now_ms = 0;
    let mut new_posts = 0;
    while job.ending().is_none() {
        let started = job.start_step(&rules, now_ms).unwrap().job;
        let failed = Progress::Failed(failure("down".to_owned()));
        let change = started
            .advance(&started.step_id(), failed, &rules, now_ms)
            .unwrap();
        tries += 1;
        now_ms += change.output.pause_ms;
        new_posts += change
            .output
            .posts
            .iter()
            .filter(|post| !post.replaces)
            .count();
        job = change.job;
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
        tries_until_given_up("slack:T:C:1", Failure::Outage),
        (24, 300)
    );
    assert_eq!(tries_until_given_up("terminal:1", Failure::Outage), (7, 45));
    assert_eq!(
        tries_until_given_up("slack:T:C:1", Failure::Interrupted),
        (3, 3)
    );
}
