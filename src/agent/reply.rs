//! Reads what a model meant: from the JSON that was asked for, or from SQL among fences and prose.

use regex::{Regex, regex};
use serde::Deserialize;
use serde_json::Value;

use super::lookup;
use crate::job::past_step::Lookup;
use crate::job::presentation::ChartKind;
use crate::job::query::Rationale;
use crate::job::schedule::{Condition, ScheduleRequest, Timetable};
use crate::model::{Reply, StopReason};
use crate::sql::dialect::Dialect;
use crate::sql::guard::{Guard, straighten};
use crate::sql::moving::filled_for_checking;

/// What the model has come to.
#[derive(Debug, PartialEq)]
pub enum DraftEvent {
    /// It must see this first. The turn keeps the answer, and then drafts again.
    LookUp(Lookup),
    Sql(Box<DraftedSql>),
    /// Several statements, each under its purpose.
    Plan(Box<DraftedSql>),
    /// Small queries, written as a plan's are, whose results it must see first.
    Check(String),
    Ask(String),
    Reply(String),
    /// The asker wants to know what can be asked.
    Overview,
    /// The asker wants to see or to end something that the bot keeps. The words say which.
    List(ListKind, String),
    /// The asker wants the last result drawn, perhaps as this kind of chart.
    Redraw(Option<ChartKind>),
    Declined,
    /// The small model cannot draft that, or could only guess.
    OutOfDepth,
    /// Nothing can be done with it, for this reason.
    Unusable(&'static str),
}

/// What the bot can list.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListKind {
    Schedules,
    Allowed,
    Saved,
    Knowledge,
    Pending,
    Help,
}

/// SQL that has had no check yet, and what the model says of it.
#[derive(Debug, PartialEq)]
pub struct DraftedSql {
    pub sql: String,
    pub rationale: Rationale,
    /// Present if the question asks for it to run by itself.
    pub schedule: Option<ScheduleRequest>,
}

impl DraftedSql {
    pub(super) fn unexplained(sql: String) -> Box<Self> {
        Box::new(Self {
            sql,
            rationale: Rationale::default(),
            schedule: None,
        })
    }
}

/// Never fails: a reply that makes no sense is [`DraftEvent::Unusable`].
pub fn read(reply: &Reply) -> DraftEvent {
    match reply.stop_reason {
        StopReason::CutOff => {
            return DraftEvent::Unusable(
                "The model's reply was cut off before its end; a shorter query is needed.",
            );
        }
        StopReason::Refused => return DraftEvent::Declined,
        StopReason::Complete => {}
    }
    let text = without_thinking(&reply.text);
    if let Some(object) = find_object(text) {
        return from_object(&object);
    }
    match extract_sql(text).or_else(|| quoted_sql(text)) {
        Some(sql) => DraftEvent::Sql(DraftedSql::unexplained(sql)),
        None if text.is_empty() || text.starts_with('{') => {
            DraftEvent::Unusable("The model's reply was empty or malformed.")
        }
        // Posted as an answer, this would pass for one.
        None if regex!(r"(?s)\bSELECT\b.*\bFROM\b").is_match(text) => DraftEvent::Unusable(
            "The model's reply held SQL that could not be told from the text around it.",
        ),
        None if text.ends_with(['?', '？']) => DraftEvent::Ask(text.to_owned()),
        None => DraftEvent::Reply(text.to_owned()),
    }
}

/// Some servers leave the opening tag out, and a reply that never closes it holds nothing else.
pub fn without_thinking(text: &str) -> &str {
    let text = text.trim();
    if text.starts_with('{') && serde_json::from_str::<Value>(text).is_ok() {
        return text;
    }
    match text.split_once("</think>") {
        Some((_, after)) => after.trim(),
        None if text.starts_with("<think>") => "",
        None => text,
    }
}

fn find_object(text: &str) -> Option<Value> {
    let mut objects = text.match_indices('{').take(20).filter_map(|(at, _)| {
        let object = serde_json::Deserializer::from_str(&text[at..])
            .into_iter::<Value>()
            .next()?
            .ok()?;
        // JSON within a SQL string is not the reply.
        (!text[..at].ends_with('\'')).then_some(object)
    });
    objects.find(|object| {
        ["action", "sql", "query"]
            .iter()
            .any(|key| object[key].is_string())
    })
}

fn from_object(object: &Value) -> DraftEvent {
    let field = |name: &str| {
        Some(object[name].as_str().unwrap_or_default().trim().to_owned())
            .filter(|text| !text.is_empty())
    };
    let list = |name: &str| -> Vec<String> {
        let items = object[name].as_array().into_iter().flatten();
        items.filter_map(Value::as_str).map(str::to_owned).collect()
    };
    let message = field("message").or(field("explanation"));
    match (
        field("action").as_deref(),
        field("sql").or(field("query")),
        message,
    ) {
        (Some("look_up"), ..) => lookup::read(
            &field("look_up").unwrap_or_default(),
            field("target").unwrap_or_default(),
            field("word"),
        )
        .map_or(
            DraftEvent::Unusable("The model asked for a look-up that does not exist."),
            DraftEvent::LookUp,
        ),
        (Some("chart"), None, _) => {
            DraftEvent::Redraw(ChartKind::deserialize(&object["word"]).ok())
        }
        (Some("list"), ..) => DraftEvent::List(
            ListKind::deserialize(&object["target"]).unwrap_or(ListKind::Help),
            field("word").unwrap_or_default(),
        ),
        (Some("check"), Some(sql), _) => DraftEvent::Check(unfenced(&sql)),
        (Some("catalog"), ..) => DraftEvent::Overview,
        (Some("ask"), _, Some(message)) => DraftEvent::Ask(message),
        (Some("reply"), _, Some(message)) => DraftEvent::Reply(message),
        (action, Some(sql), _) => {
            let schedule = match schedule_request(field("schedule"), field("alert"), field("title"))
            {
                Ok(schedule) => schedule,
                Err(reason) => return DraftEvent::Unusable(reason),
            };
            let rationale = Rationale {
                explanation: field("explanation").unwrap_or_default(),
                assumptions: list("assumptions"),
                definitions: list("definitions"),
                restated: field("question"),
                ..Rationale::default()
            };
            let drafted = |sql| {
                Box::new(DraftedSql {
                    sql,
                    rationale,
                    schedule,
                })
            };
            match action {
                Some("plan") => DraftEvent::Plan(drafted(unfenced(&sql))),
                _ if sql.starts_with("```") => {
                    DraftEvent::Sql(drafted(extract_sql(&sql).unwrap_or(sql)))
                }
                _ => DraftEvent::Sql(drafted(sql)),
            }
        }
        _ => DraftEvent::Unusable("The model's reply held no SQL."),
    }
}

fn schedule_request(
    schedule: Option<String>,
    alert: Option<String>,
    title: Option<String>,
) -> Result<Option<ScheduleRequest>, &'static str> {
    if schedule.is_none() && alert.is_none() {
        return Ok(None);
    }
    let timetable = Timetable::read(schedule.as_deref().unwrap_or("hourly")).map_err(
        |_| "The schedule is not five fields of cron. It can run at most once a minute.",
    )?;
    Ok(Some(ScheduleRequest {
        condition: alert.as_deref().map(Condition::read_whole).transpose()?,
        title: title.unwrap_or_default(),
        ..ScheduleRequest::new(timetable)
    }))
}

/// The last fenced statement, since a model that corrects itself does so further down; or else the
/// first bare one, up to the prose that follows it.
fn extract_sql(text: &str) -> Option<String> {
    let is_sql = |block: &&str| statement_start().is_match(block);
    if let Some(block) = fenced_blocks(text).into_iter().rfind(is_sql) {
        return Some(block.trim().to_owned());
    }
    let starts = statement_start()
        .captures_iter(text)
        .filter_map(|found| Some((found[0].starts_with('`'), found.name("sql")?)));
    for (is_inline, start) in starts.take(20) {
        let rest = &text[start.start()..];
        let rest = if is_inline {
            rest.split('`').next().unwrap_or(rest)
        } else {
            rest
        };
        // A line is left off only if it is plainly a sentence, so that a broken query is never
        // proposed as its own first half.
        let rest = rest.trim_end_matches([';', ' ', '\n', '\r']);
        let mut ends = outside_strings(rest, [';', '\n']).filter(|&end| {
            // Within a run of such marks, only the first can end the statement.
            let before = rest[..end].trim_end_matches([' ', '\t', '\r']);
            !before.ends_with([';', '\n']) && is_prose(&rest[end..])
        });
        let sql = rest[..ends.next().unwrap_or(rest.len())].trim();
        let is_shouted = !start.as_str().contains(|c: char| c.is_lowercase());
        if is_shouted || parses_in_a_common_dialect(sql) {
            return Some(sql.to_owned());
        }
    }
    None
}

/// The places of these marks that are not within a SQL string.
fn outside_strings(sql: &str, marks: [char; 2]) -> impl Iterator<Item = usize> {
    let mut is_in_string = false;
    sql.char_indices().filter_map(move |(at, letter)| {
        is_in_string ^= letter == '\'';
        (!is_in_string && marks.contains(&letter)).then_some(at)
    })
}

/// A statement that stands in quotes, alone or after a label such as `SQLQuery:`.
fn quoted_sql(text: &str) -> Option<String> {
    let quoted = regex!(r#"(?ms)(?:^|:)[ \t]*(?:"(.+?)"|'(.+?)'|“(.+?)”)[ \t.;]*$"#);
    let insides = quoted
        .captures_iter(text)
        .take(20)
        .map(|found| found.extract::<1>().1[0]);
    insides
        .filter(|sql| statement_start().is_match(sql))
        .find(|sql| parses_in_a_common_dialect(sql))
        .map(str::to_owned)
}

fn parses_in_a_common_dialect(sql: &str) -> bool {
    [Dialect::Postgres, Dialect::Mysql]
        .into_iter()
        .any(|dialect| is_statement(sql, dialect))
}

fn is_prose(rest: &str) -> bool {
    let sentence = regex!(
        r"^[;\s]*\**(?<first>\p{Lu}[\p{Ll}']*)[:,]?\**(?:[ \t]+\p{L}[^\n]*[.:!?]\s*(?:\n|$)|[ \t]*\n)"
    );
    const CLAUSES: [&str; 20] = [
        "Select",
        "From",
        "Where",
        "And",
        "Or",
        "Join",
        "Left",
        "Right",
        "Inner",
        "On",
        "Group",
        "Order",
        "Having",
        "Limit",
        "Union",
        "Except",
        "Intersect",
        "When",
        "Else",
        "End",
    ];
    sentence
        .captures(rest)
        .is_some_and(|found| !CLAUSES.contains(&&found["first"]))
}

/// A fence closes only outside a SQL string, which may itself hold backticks. An unclosed one runs
/// to the end.
fn fenced_blocks(text: &str) -> Vec<&str> {
    let fence = regex!(r"(?i)`{3,}(?:[a-z-]*sql[a-z]*|postgres|bigquery|(?:[a-z]+\r?\n))?");
    let mut blocks = Vec::new();
    let mut rest = text;
    while let Some(opening) = fence.find(rest) {
        // "```SELECT\n" opens with a keyword, not with a language.
        let start = if statement_start().is_match(opening.as_str()) {
            opening.start() + 3
        } else {
            opening.end()
        };
        let body = &rest[start..];
        let end = closing_fence(body).unwrap_or(body.len());
        blocks.push(&body[..end]);
        rest = body[end..].trim_start_matches('`');
    }
    blocks
}

/// A name in backticks may end right at the fence, which is then the last three of the run.
fn closing_fence(body: &str) -> Option<usize> {
    let mut is_in_string = false;
    for found in regex!("'|`{3,}").find_iter(body) {
        if found.as_str() == "'" {
            is_in_string = !is_in_string;
        } else if !is_in_string || body[..found.end() - 3].ends_with('\n') {
            return Some(found.end() - 3);
        }
    }
    None
}

/// All that the fences hold, if the text starts with one. Each block ends a statement.
pub fn unfenced(text: &str) -> String {
    if !text.starts_with("```") {
        return text.to_owned();
    }
    let blocks = fenced_blocks(text).into_iter().map(str::trim);
    Vec::from_iter(blocks).join("\n;\n")
}

/// The SQL of a mention that has several fenced statements, with no question beside them.
pub fn several_fenced(text: &str) -> Option<String> {
    const MAX_WORDS_BESIDE: usize = 15;
    let blocks = fenced_blocks(text);
    let beside = blocks
        .iter()
        .fold(text.to_owned(), |rest, block| rest.replacen(block, " ", 1));
    let words = beside
        .split_whitespace()
        .filter(|word| !word.starts_with("```"));
    let is_talk = beside.contains(['?', '？']) || words.count() > MAX_WORDS_BESIDE;
    let are_sql = blocks.len() > 1 && blocks.iter().all(|block| statement_start().is_match(block));
    (are_sql && !is_talk).then(|| blocks.join("\n;\n"))
}

/// Each fenced statement with the words before it, and then the words after the last. Returns
/// `None` unless there is a fence, and each holds SQL.
pub fn fenced_statements(text: &str) -> Option<(Vec<(String, &str)>, String)> {
    let without_fences = |words: &str| {
        let fence = regex!(r"(?i)`{3,}(?:[a-z-]*sql[a-z]*|postgres|bigquery|[a-z]+\s*$)?");
        fence.replace_all(words, "").trim().to_owned()
    };
    let mut found = Vec::new();
    let mut rest = text;
    for block in fenced_blocks(text) {
        let opening = rest.find("```")?;
        let start = opening + rest[opening..].find(block)?;
        found.push((without_fences(&rest[..start]), block));
        rest = rest[start + block.len()..].trim_start_matches('`');
    }
    let are_sql = found
        .iter()
        .all(|(_, block)| statement_start().is_match(block));
    (are_sql && !found.is_empty()).then(|| (found, rest.trim().to_owned()))
}

/// Whether the text parses as SQL, whether or not the guard would pass it.
pub fn is_statement(sql: &str, dialect: Dialect) -> bool {
    Guard::without_catalog(dialect, 1).parses(&straighten(&filled_for_checking(sql), dialect))
}

/// The SQL in a mention that is nothing but SQL. English can parse too ("select users from
/// Berlin"), so without a fence it must also be typed as SQL is: with a keyword in capitals, or
/// with its signs.
pub fn own_sql(text: &str, dialect: Dialect) -> Option<String> {
    let text = text.trim();
    if text.starts_with("```") && text.ends_with("```") {
        return Some(unfenced(text));
    }
    let text = text
        .strip_prefix('`')
        .and_then(|inner| inner.strip_suffix('`'))
        .unwrap_or(text);
    let comments = regex!(r"^(?:\s*(?:--[^\n]*|(?s:/\*.*?\*/)))+\s*");
    let code = comments.replace(text, "");
    let keyword = statement_start()
        .captures(&code)?
        .name("sql")
        .filter(|keyword| keyword.start() == 0)?;
    let is_shouted = !keyword.as_str().contains(|c: char| c.is_lowercase());
    let has_signs = code.len() < text.len()
        || (text.contains(['*', '(', '=', '<', '>', '_', ';'])
            && !keyword.as_str().eq_ignore_ascii_case("explain"));
    let is_sql = if is_statement(text, dialect) {
        is_shouted || has_signs
    } else {
        is_shouted && text.contains("FROM")
    };
    is_sql.then(|| text.to_owned())
}

/// Statements of every kind count as SQL, so that the guard can say what is wrong with them.
fn statement_start() -> &'static Regex {
    regex!(
        r"(?mx) (?:^[\ \t]* | :[\ \t]+ | `) (?<sql> [(\ ]*
          (?i:SELECT|WITH|VALUES|INSERT|UPDATE|DELETE|MERGE|REPLACE|DROP|CREATE|ALTER|TRUNCATE|GRANT|PRAGMA|ATTACH|EXPLAIN) \b)"
    )
}
