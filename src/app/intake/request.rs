//! What a mention's words ask for: a question, a person's own SQL, or a command.

use regex::regex;

use super::MAX_QUESTION_CHARS;
use super::attachment::Attached;
use super::terms::read_days;
use crate::agent::{asks_for_overview, is_statement, own_sql, several_fenced};
use crate::ids::{ApprovalId, TurnId};
use crate::job::knowledge::ENTRY_ID_DIGITS;
use crate::job::schedule::{Condition, ScheduleRequest, Timetable};
use crate::sql::dialect::Dialect;
use crate::sql::guard::{MAX_SQL_CHARS, statements};

/// The longest fact, in characters.
const MAX_FACT_CHARS: usize = 1000;

/// What a mention's words ask for, whoever says them.
pub enum MentionRequest {
    Help,
    TooLong {
        limit: usize,
    },
    Question,
    Sql(String),
    /// Several statements, in fences or in a file.
    Plan(String),
    Greeting,
    Thanks,
    ListPending,
    ListSaved,
    ListKnowledge,
    ListAllowed,
    ListSchedules,
    Revoke(ApprovalId),
    Renew {
        id: ApprovalId,
        days: Option<u32>,
    },
    Schedule(ScheduleRequest, ScheduledQuery),
    /// A command that is malformed, with a sentence on how.
    Malformed(String),
    Forget(String),
    Share(String),
    Remember(String),
    Learn,
    Edit {
        target: Option<TurnId>,
        sql: String,
    },
}

/// What a schedule is to run.
pub enum ScheduledQuery {
    /// The query of the thread's last answer.
    Last,
    Sql(String),
    /// Whatever the model drafts for the wish's subject.
    Drafted,
}

/// Whether a mention may need the asker's groups, which can be slow to fetch.
pub fn is_command(text: &str) -> bool {
    let first_word = text
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_lowercase();
    ["edit", "edit:", "forget", "revoke"].contains(&first_word.as_str())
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
        (?: \W | :[\w+-]+: )* $"
    );
    greeting.is_match(text)
}

/// The commonest thanks. A model answers any others.
fn is_thanks(text: &str) -> bool {
    let thanks = regex!(
        r"(?ix) ^ (?: (?: ok(?:ay)? | great | perfect | nice | cool ) \W+ )?
        (?: (?:many\ )? thanks (?:\ a\ lot | \ so\ much)? | thank\ you (?:\ very\ much | \ so\ much)? | thx | ty | cheers )
        (?: [^\w?] | :[\w+-]+: )* $"
    );
    thanks.is_match(text)
}

/// Whether these words are a question that a model must draft SQL for.
pub fn needs_model(text: &str, dialect: Dialect) -> bool {
    let request = MentionRequest::read(&super::clean(text), &Attached::default(), dialect);
    matches!(request, MentionRequest::Question) && !asks_for_overview(text)
}

impl MentionRequest {
    /// `text` is the whole mention, and ends with the text of any `attached` file.
    pub fn read(text: &str, attached: &Attached, dialect: Dialect) -> Self {
        let too_long = Self::TooLong {
            limit: MAX_QUESTION_CHARS,
        };
        if text.len() > MAX_SQL_CHARS * 4 {
            return too_long;
        }
        let (word, rest) = split_word(text);
        let is_id =
            rest.len() == ENTRY_ID_DIGITS && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        // Words beside a file of SQL, such as "please run this", do not make a question of it.
        let file = super::clean(&attached.text);
        match (word.to_lowercase().as_str(), rest) {
            ("" | "help" | "help?", "") => Self::Help,
            ("learn" | "learn." | "learn!", "") => Self::Learn,
            _ if asks_for_pending(text) => Self::ListPending,
            _ if is_greeting(text) => Self::Greeting,
            _ if is_thanks(text) => Self::Thanks,
            ("allowed" | "allowed?", "") => Self::ListAllowed,
            ("schedules" | "schedules?" | "alerts", "") => Self::ListSchedules,
            ("revoke", id) if let Some(id) = ApprovalId::parse(id.trim_matches(['`', '.'])) => {
                Self::Revoke(id)
            }
            ("revoke", _) if !rest.contains(' ') => Self::Malformed(
                "Say \"revoke\" and an id from \"allowed\" or \"schedules\".".to_owned(),
            ),
            ("renew", _) if let Some(renewal) = Self::read_renewal(rest) => renewal,
            _ if let Some(schedule) = Self::read_schedule(text, dialect) => schedule,
            ("saved", "") => Self::ListSaved,
            ("knowledge" | "knowledge?", "") => Self::ListKnowledge,
            ("remember" | "remember:" | "remember,", _)
                if let Some(fact) = Self::read_fact(rest) =>
            {
                fact
            }
            ("forget", id) if is_id => Self::Forget(id.to_lowercase()),
            ("share", id) if is_id => Self::Share(id.to_lowercase()),
            ("edit" | "edit:", _) if let Some(edit) = Self::read_edit(rest, dialect) => edit,
            _ if attached.is_sql => Self::read_statements(file, dialect),
            _ if let Some(sql) = several_fenced(text) => Self::Plan(sql),
            _ if text.starts_with("```")
                && let Some(sql) = own_sql(text, dialect) =>
            {
                Self::read_statements(sql, dialect)
            }
            _ if let Some(sql) = own_sql(text, dialect).or_else(|| own_sql(&file, dialect)) => {
                Self::Sql(sql)
            }
            _ if text.chars().count() > MAX_QUESTION_CHARS => too_long,
            _ => Self::Question,
        }
    }

    fn read_statements(text: String, dialect: Dialect) -> Self {
        match statements(&text, dialect).len() {
            0 | 1 => Self::Sql(text),
            _ => Self::Plan(text),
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
            0 => Self::Help,
            1..=MAX_FACT_CHARS => Self::Remember(fact.to_owned()),
            _ => Self::TooLong {
                limit: MAX_FACT_CHARS,
            },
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
                Ok(days) => Self::Renew { id, days },
                Err(reason) => Self::Malformed(reason),
            },
        )
    }

    /// Reads `schedule "WHEN" [when CONDITION] [SQL or question]`, or "send this" and a plain
    /// phrase.
    fn read_schedule(text: &str, dialect: Dialect) -> Option<Self> {
        let schedule_request = |timetable, condition, subject: &str| ScheduleRequest {
            timetable,
            condition,
            subject: subject.to_owned(),
            written_ms: None,
        };
        let plain = regex!(
            r"(?i)^(?:please\s+)?(?:send|run|post|repeat|schedule)\s+(?:me\s+|us\s+)?(?:this|that|it)\s+(.+)$"
        );
        if let Some(found) = plain.captures(text) {
            return Some(Self::Schedule(
                schedule_request(Timetable::read(&found[1]).ok()?, None, ""),
                ScheduledQuery::Last,
            ));
        }
        let found =
            regex!(r#"(?is)^schedule:?\s+["“”„'‘`]([^"“”'’`]*)["“”'’`]\s*(.*)$"#).captures(text)?;
        let timetable = match Timetable::read(&found[1]) {
            Ok(timetable) => timetable,
            Err(reason) => return Some(Self::Malformed(reason)),
        };
        let (word, after_word) = split_word(&found[2]);
        let may_have_condition = regex!("(?i)^(?:when|if)$").is_match(word);
        let (condition, rest) = match Condition::read(after_word) {
            Some((condition, rest)) if may_have_condition => (Some(condition), rest),
            None if may_have_condition && regex!(r"^\w*\s*[<>=!]").is_match(after_word) => {
                let advice = "I cannot read that condition. Write a column, a sign and a number \
                    with no separators, as in \"when overdue > 1000\".";
                return Some(Self::Malformed(advice.to_owned()));
            }
            _ => (None, &found[2]),
        };
        Some(match own_sql(rest, dialect) {
            Some(sql) => Self::Schedule(
                schedule_request(timetable, condition, ""),
                ScheduledQuery::Sql(sql),
            ),
            None if rest.is_empty() => Self::Schedule(
                schedule_request(timetable, condition, ""),
                ScheduledQuery::Last,
            ),
            None if rest.chars().count() > MAX_QUESTION_CHARS => Self::TooLong {
                limit: MAX_QUESTION_CHARS,
            },
            None => Self::Schedule(
                schedule_request(timetable, condition, rest),
                ScheduledQuery::Drafted,
            ),
        })
    }

    /// Reads what follows `edit`: SQL, perhaps after a turn's id.
    fn read_edit(text: &str, dialect: Dialect) -> Option<Self> {
        let (word, rest) = split_word(text);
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
