//! Jobs and their parts, for the tests that need no binary.

use countersign::internals::ids::{ChannelId, Platform, ThreadId, TurnId};
use countersign::internals::job::change::Change;
use countersign::internals::job::goal::Goal;
use countersign::internals::job::people::{Actor, Person};
use countersign::internals::job::proposal::Proposal;
use countersign::internals::job::query::{Origin, Query, QueryIdentity};
use countersign::internals::job::turn::{ChannelContext, Requester, Turn};
use countersign::internals::job::{Job, Work};
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::Guard;

pub fn actor(number: usize) -> Actor {
    let person = Person {
        id: Platform::Slack.person(format!("U{number}")),
        name: format!("person {number}"),
    };
    Actor::new(person, Vec::new())
}

pub fn query(number: u32, origin: Origin) -> Query {
    let guard = Guard::without_catalog(Dialect::Sqlite, 10);
    let sql = guard.check(&format!("SELECT {number}")).unwrap();
    let identity = QueryIdentity {
        template: guard.template(&sql).unwrap(),
        reads: Some(String::new()),
        released_basis: None,
    };
    Query {
        sql,
        target: String::new(),
        estimate: Default::default(),
        origin,
        rationale: Default::default(),
        notes: Default::default(),
        sent: None,
        identity: Some(identity),
    }
}

pub fn one_read(query: Query) -> Proposal {
    let queries = vec![query];
    Proposal::Queries {
        queries,
        plan: None,
    }
}

/// Any text, as if the store had given it.
pub fn turn_id(text: &str) -> TurnId {
    serde_json::from_value(text.into()).unwrap()
}

pub fn turn(thread: &str, id: &str) -> Turn {
    let requester = match thread.starts_with("terminal:") {
        true => Requester::TerminalUser,
        false => Requester::ChatMember,
    };
    let context = ChannelContext {
        channel: Some(ChannelId::from_number(1)),
        ..ChannelContext::default()
    };
    let thread = ThreadId::parse(thread).unwrap();
    Turn::new(
        turn_id(id),
        thread,
        "shop",
        &actor(0).person,
        requester,
        context,
        "Why?",
    )
}

pub fn ask(turn: Turn) -> Change {
    Job::start(turn, Work::Question(Goal::Question), None)
}
