//! What a mention's words ask for: a question, a person's own SQL, or a command.

use regex::regex;

use super::MAX_QUESTION_CHARS;
use super::attachment::Attached;
use super::schedule::ScheduleWords;
use super::terms::read_days;
use crate::agent::{asks_for_overview, is_statement, own_sql, several_fenced};
use crate::ids::{ApprovalId, TurnId};
use crate::job::Work;
use crate::job::command::Request;
use crate::job::goal::Goal;
use crate::job::knowledge::ENTRY_ID_DIGITS;
use crate::job::notice::Notice;
use crate::sql::dialect::Dialect;
use crate::sql::guard::{MAX_SQL_CHARS, statements};

/// The longest fact, in characters.
const MAX_FACT_CHARS: usize = 1000;
pub const REVOKE_ADVICE: &str = "Say \"revoke\" and an id from \"allowed\" or \"schedules\".";
const GREETING: &str = "Hello! Ask me a question about your data, or say \"What can I ask?\".";

/// What a mention's words ask for, whoever says them.
pub enum MentionRequest {
    /// It is the same for anyone, anywhere.
    Work(Work),
    // The rest depend on who asks, or on what the thread holds.
    Schedule(ScheduleWords),
    EditSchedule(ApprovalId, ScheduleWords),
    Revoke(ApprovalId),
    /// `revoke` with no id.
    RevokeHere,
    Forget(String),
    Share(String),
    Edit {
        target: Option<TurnId>,
        sql: String,
    },
}

/// Whether a mention may need the asker's groups, which can be slow to fetch.
pub fn needs_groups(text: &str) -> bool {
    let first_word = text
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_lowercase();
    ["edit", "edit:", "forget", "revoke"].contains(&first_word.as_str())
        || ends_follow_ups(text.trim())
}

/// Whether the whole mention is the command `revoke`, with or without an id.
pub fn is_a_revocation(text: &str) -> bool {
    ends_follow_ups(text) || regex!(r"(?i)^revoke\s+`?[0-9a-f]{12}`?\.?$").is_match(text)
}

/// `revoke` with no id, and the commonest other ways to say that.
fn ends_follow_ups(text: &str) -> bool {
    let command = regex!(
        r"(?ix) ^ (?: revoke (?: \s+ (?: it | this | that ) )?
        | (?: revoke | stop | end ) \s+ (?: the \s+ )? (?: follow-?ups? (?: \s+ grant )? | grant ) ) [.!]? $"
    );
    command.is_match(text)
}

/// Whether the whole mention is the command `pending`.
pub fn asks_for_pending(text: &str) -> bool {
    regex!(r"(?i)^\s*pending[.?!]?\s*$").is_match(text)
}

/// The commonest greetings, with nothing else beside them.
fn is_greeting(text: &str) -> bool {
    let greeting = regex!(
        r"(?ix) ^ (?: hello | hi | hey | hiya | howdy | yo | greetings | good\ (?:morning|afternoon|evening|day) )
        (?: \W+ (?: there | all | everyone | bot | countersign ) )? (?: \W+ how\ are\ you (?:\ doing | \ today)? )?
        (?: \W | :[a-z0-9_+-]+: )* $"
    );
    greeting.is_match(text)
}

/// The commonest thanks. A model answers any others.
fn is_thanks(text: &str) -> bool {
    let thanks = regex!(
        r"(?ix) ^ (?: (?: ok(?:ay)? | great | perfect | nice | cool ) \W+ )?
        (?: (?:many\ )? thanks (?:\ a\ lot | \ so\ much)? | thank\ you (?:\ very\ much | \ so\ much)? | thx | ty | cheers )
        (?: [^\w?] | :[a-z0-9_+-]+: )* $"
    );
    thanks.is_match(text)
}

/// Whether these words are a question that a model must draft SQL for.
pub fn needs_model(text: &str, dialect: Dialect) -> bool {
    let request = MentionRequest::read(&super::clean(text), &Attached::default(), dialect);
    matches!(
        request,
        MentionRequest::Work(Work::Question(Goal::Question))
    ) && !asks_for_overview(text)
}

/// The query that these words ask for, if they ask for one.
pub fn query_in(text: &str, dialect: Dialect) -> Option<Goal> {
    match MentionRequest::read(text, &Attached::default(), dialect) {
        MentionRequest::Work(Work::Question(
            goal @ (Goal::Question | Goal::Sql(_) | Goal::Plan(_)),
        )) => Some(goal),
        _ => None,
    }
}

impl MentionRequest {
    /// `text` is the whole mention, and ends with the text of any `attached` file.
    pub fn read(text: &str, attached: &Attached, dialect: Dialect) -> Self {
        let too_long = Self::reply(Notice::TooLong {
            limit: MAX_QUESTION_CHARS,
        });
        if text.len() > MAX_SQL_CHARS * 4 {
            return too_long;
        }
        let (word, rest) = split_word(text);
        let is_id =
            rest.len() == ENTRY_ID_DIGITS && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        // Words beside a file of SQL, such as "please run this", do not make a question of it.
        let file = super::clean(&attached.text);
        match (word.to_lowercase().as_str(), rest) {
            ("" | "help" | "help?", "") => Self::reply(Notice::Help),
            ("learn" | "learn." | "learn!", "") => Self::question(Goal::Learn),
            _ if asks_for_pending(text) => Self::Work(Work::Command(Request::ListPending)),
            _ if is_greeting(text) => Self::reply(Notice::Reply(GREETING.to_owned())),
            _ if is_thanks(text) => Self::reply(Notice::Reply("You are welcome.".to_owned())),
            ("allowed" | "allowed?", "") => Self::Work(Work::Command(Request::ListAllowed)),
            ("schedules" | "schedules?" | "alerts", "") => {
                Self::Work(Work::Command(Request::ListSchedules))
            }
            ("revoke", id) if let Some(id) = ApprovalId::parse(id.trim_matches(['`', '.'])) => {
                Self::Revoke(id)
            }
            _ if ends_follow_ups(text) => Self::RevokeHere,
            ("revoke", _) if !rest.contains(' ') => Self::malformed(REVOKE_ADVICE.to_owned()),
            ("renew", _) if let Some(renewal) = Self::read_renewal(rest) => renewal,
            _ if let Some(words) = ScheduleWords::read_new(text, dialect) => {
                words.map_or_else(Self::malformed, Self::Schedule)
            }
            ("saved", "") => Self::Work(Work::Command(Request::ListSaved)),
            ("knowledge" | "knowledge?", "") => Self::Work(Work::Command(Request::ListKnowledge)),
            ("remember" | "remember:" | "remember,", _)
                if let Some(fact) = Self::read_fact(rest) =>
            {
                fact
            }
            ("forget", id) if is_id => Self::Forget(id.to_lowercase()),
            ("share", id) if is_id => Self::Share(id.to_lowercase()),
            ("edit" | "edit:", _) if let Some(edit) = Self::read_edit(rest, dialect) => edit,
            _ if attached.is_sql => Self::read_statements(file, dialect),
            _ if let Some(sql) = several_fenced(text) => Self::question(Goal::Plan(sql)),
            _ if text.starts_with("```")
                && let Some(sql) = own_sql(text, dialect) =>
            {
                Self::read_statements(sql, dialect)
            }
            _ if let Some(sql) = own_sql(text, dialect).or_else(|| own_sql(&file, dialect)) => {
                Self::question(Goal::Sql(sql))
            }
            _ if text.chars().count() > MAX_QUESTION_CHARS => too_long,
            _ => Self::question(Goal::Question),
        }
    }

    fn question(goal: Goal) -> Self {
        Self::Work(Work::Question(goal))
    }

    fn reply(notice: Notice) -> Self {
        Self::Work(Work::Reply(notice))
    }

    fn malformed(advice: String) -> Self {
        Self::reply(Notice::Declined(advice))
    }

    fn read_statements(text: String, dialect: Dialect) -> Self {
        match statements(&text, dialect).len() {
            0 | 1 => Self::question(Goal::Sql(text)),
            _ => Self::question(Goal::Plan(text)),
        }
    }

    /// Reads what follows `remember`, unless that is a question.
    fn read_fact(text: &str) -> Option<Self> {
        let fact = match split_word(text) {
            (first, rest) if first.eq_ignore_ascii_case("that") => rest,
            _ => text,
        };
        if fact.ends_with(['?', '？']) {
            return None;
        }
        Some(match fact.chars().count() {
            0 => Self::reply(Notice::Help),
            1..=MAX_FACT_CHARS => Self::question(Goal::Remember(fact.to_owned())),
            _ => Self::reply(Notice::TooLong {
                limit: MAX_FACT_CHARS,
            }),
        })
    }

    /// Reads what follows `renew`: an id, and perhaps a number of days.
    fn read_renewal(text: &str) -> Option<Self> {
        let found =
            regex!(r"(?i)^`?(\w+)`?(?:\s+(?:for\s+)?([0-9]+)\s*days?)?\.?$").captures(text)?;
        let id = ApprovalId::parse(&found[1])?;
        Some(
            match found
                .get(2)
                .map(|days| read_days(days.as_str()))
                .transpose()
            {
                Ok(days) => Self::question(Goal::Renew { id, days }),
                Err(reason) => Self::malformed(reason),
            },
        )
    }

    /// Reads what follows `edit`: SQL, perhaps after a turn's id, or a schedule's id and its changes.
    fn read_edit(text: &str, dialect: Dialect) -> Option<Self> {
        let (word, rest) = split_word(text);
        if let Some(id) = ApprovalId::parse(word.trim_matches(['`', '.', ':'])) {
            let words = ScheduleWords::read_edit(rest, dialect);
            return Some(words.map_or_else(Self::malformed, |words| Self::EditSchedule(id, words)));
        }
        let target = TurnId::parse(word);
        let edited = if target.is_some() { rest } else { text };
        let sql = own_sql(edited, dialect)
            .or_else(|| is_statement(edited, dialect).then(|| edited.to_owned()))?;
        Some(Self::Edit { target, sql })
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim()))
}
