//! What a mention's words ask for: a question, a person's own SQL, or a command.

use regex::regex;

use super::MAX_QUESTION_CHARS;
use super::attachment::Attached;
use crate::agent::{asks_for_overview, is_statement, own_sql};
use crate::guard::MAX_SQL_CHARS;
use crate::ids::TurnId;
use crate::sql::dialect::Dialect;
use crate::turn::lesson::ENTRY_ID_DIGITS;

/// The longest fact, in characters.
const MAX_FACT_CHARS: usize = 1000;

/// What a mention's words ask for, whoever says them.
pub enum MentionRequest {
    Help,
    TooLong { limit: usize },
    Question,
    Sql(String),
    Thanks,
    ListPending,
    ListSaved,
    ListKnowledge,
    Forget(String),
    Remember(String),
    Learn,
    Edit { target: Option<TurnId>, sql: String },
}

/// Whether a mention may need the asker's groups, which can be slow to fetch.
pub fn is_command(text: &str) -> bool {
    let first_word = text
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_lowercase();
    ["edit", "edit:", "forget"].contains(&first_word.as_str())
}

/// Whether the whole mention is the command `pending`.
pub fn asks_for_pending(text: &str) -> bool {
    regex!(r"(?i)^\s*pending[.?!]?\s*$").is_match(text)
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
            _ if is_thanks(text) => Self::Thanks,
            ("saved", "") => Self::ListSaved,
            ("knowledge" | "knowledge?", "") => Self::ListKnowledge,
            ("remember" | "remember:" | "remember,", _)
                if let Some(fact) = Self::read_fact(rest) =>
            {
                fact
            }
            ("forget", id) if is_id => Self::Forget(id.to_lowercase()),
            ("edit" | "edit:", _) if let Some(edit) = Self::read_edit(rest, dialect) => edit,
            _ if attached.is_sql => Self::Sql(file),
            _ if let Some(sql) = own_sql(text, dialect).or_else(|| own_sql(&file, dialect)) => {
                Self::Sql(sql)
            }
            _ if text.chars().count() > MAX_QUESTION_CHARS => too_long,
            _ => Self::Question,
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
