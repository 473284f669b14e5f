//! Mentions that ask for a schedule, or for a change to one.

use anyhow::Result;
use regex::regex;

use super::MAX_QUESTION_CHARS;
use crate::agent::{fenced_statements, is_statement, own_sql};
use crate::app::bot::Bot;
use crate::ids::{Address, ApprovalId};
use crate::job::approval::AllowedQuery;
use crate::job::audience::Reader;
use crate::job::goal::Goal;
use crate::job::notice::Notice;
use crate::job::schedule::{Condition, EarlierSql, MAX_TITLE_CHARS, ScheduleRequest, Timetable};
use crate::job::turn::Turn;
use crate::job::{Job, Work};
use crate::render::{self, line};
use crate::sql::dialect::Dialect;
use crate::sql::guard::statements;

const AFTER_A_CONDITION: &str = "I cannot tell where that condition ends. Write its number with no \
    separators or unit, as in \"when overdue > 1000\". SQL may follow it, or a colon and a question.";

/// What follows `schedule`, or `edit` and an id. Each part may be left out.
#[derive(Default)]
pub struct ScheduleWords {
    timetable: Option<Timetable>,
    condition: Option<Condition>,
    title: Option<String>,
    body: Body,
    is_an_edit: bool,
}

#[derive(Default)]
enum Body {
    #[default]
    Nothing,
    /// One statement, or several under their titles.
    Sql(String),
    /// A question, or a note on what is to change.
    Words(String),
}

impl ScheduleWords {
    /// Reads `schedule "WHEN" …`, or "send this" and a plain phrase. Gives `None` for other words.
    pub fn read_new(text: &str, dialect: Dialect) -> Option<Result<Self, String>> {
        let plain = regex!(
            r"(?i)^(?:please\s+)?(?:send|run|post|repeat|schedule)\s+(?:me\s+|us\s+)?(?:this|that|it)\s+(.+)$"
        );
        let recurs = regex!(r"(?i)\b(?:every|each|\w+ly|\w+days)\b|\*");
        if let Some(found) = plain.captures(text).filter(|own| recurs.is_match(&own[1])) {
            return Some(Ok(Self {
                timetable: Some(Timetable::read(&found[1]).ok()?),
                ..Self::default()
            }));
        }
        let keyword = regex!(r"(?i)^schedule:?\s+").find(text)?;
        let rest = &text[keyword.end()..];
        quoted(rest).map(|_| Self::default().read_rest(rest, dialect))
    }

    /// Reads what follows `edit` and an id.
    ///
    /// # Errors
    /// Gives a sentence on the part that cannot be read.
    pub fn read_edit(text: &str, dialect: Dialect) -> Result<Self, String> {
        let words = Self {
            is_an_edit: true,
            ..Self::default()
        };
        words.read_rest(text, dialect)
    }

    /// Reads `["WHEN"] ["TITLE"] [when CONDITION] [SQL or words]`.
    fn read_rest(self, text: &str, dialect: Dialect) -> Result<Self, String> {
        let mut words = self;
        let mut rest = text.trim();
        if let Some((when, after)) = quoted(rest) {
            words.timetable = Some(Timetable::read(when)?);
            let next_line = after.split(['\n', '`']).next().unwrap_or_default().trim();
            if !next_line.is_empty() && Timetable::read(&format!("{when} {next_line}")).is_ok() {
                return Err("Put the whole time, with any zone, between the quotes.".to_owned());
            }
            rest = after;
        }
        rest = words.take_title(rest);
        let mut may_be_words = true;
        if let Some(after) = words.take_condition(rest)? {
            may_be_words = after.trim_start_matches(' ').starts_with(':');
            rest = words.take_title(after.trim_start_matches([':', ' ', '\n', '\t']));
        }
        words.body = match words.take_sql(rest, dialect)? {
            _ if rest.is_empty() => Body::Nothing,
            Some(sql) => Body::Sql(sql),
            None if !may_be_words => return Err(AFTER_A_CONDITION.to_owned()),
            None if rest.chars().count() > MAX_QUESTION_CHARS => {
                let limit = MAX_QUESTION_CHARS;
                return Err(Notice::TooLong { limit }.to_string());
            }
            None => Body::Words(rest.to_owned()),
        };
        Ok(words)
    }

    /// Gives what follows the condition, if the text starts with one.
    fn take_condition<'a>(&mut self, text: &'a str) -> Result<Option<&'a str>, String> {
        let Some(keyword) = condition_start().find(text) else {
            return Ok(None);
        };
        let (condition, after) = Condition::read(&text[keyword.end()..])?;
        self.condition = Some(condition);
        Ok(Some(after))
    }

    /// Whether the words around a lone fence are titles and terms, and not a note on its SQL.
    fn is_laid_out(&self, text: &str, after: &str) -> bool {
        let before = text.split("```").next().unwrap_or_default();
        let is_under_a_title = !self.is_an_edit && before.trim_end_matches(' ').ends_with('\n');
        match after {
            "" => is_under_a_title && self.condition.is_none(),
            _ => {
                condition_start().is_match(after) || (self.condition.is_some() && before.is_empty())
            }
        }
    }

    /// A question may begin with a quotation too, and so a title is followed by no other words.
    fn take_title<'a>(&mut self, text: &'a str) -> &'a str {
        let is_a_title = |(_, after): &(&str, &str)| {
            let starts_a_part = regex!(r"^(?:$|:|`|--|/\*|\(|(?i:when|if|select|with)\b)");
            starts_a_part.is_match(after) || after.contains("```")
        };
        let Some((title, after)) = quoted(text).filter(is_a_title) else {
            return text;
        };
        self.title = Some(line(title, MAX_TITLE_CHARS));
        after.trim_start_matches(':').trim()
    }

    /// The line above each of several fences is its query's title. Any line above that is the
    /// schedule's own, unless it is a condition.
    fn take_sql(&mut self, text: &str, dialect: Dialect) -> Result<Option<String>, String> {
        let fenced = fenced_statements(text);
        let fenced = fenced.filter(|(all, after)| all.len() > 1 || self.is_laid_out(text, after));
        let Some((fenced, after)) = fenced else {
            let pieces = statements(text, dialect);
            let are_sql =
                pieces.len() > 1 && pieces.iter().all(|own| is_statement(&own.sql, dialect));
            return Ok(own_sql(text, dialect).or(are_sql.then(|| text.to_owned())));
        };
        if !after.is_empty() {
            let after = line(&after, 60);
            return Err(format!(
                "I cannot read \"{after}\" after the last query. Put it before the first."
            ));
        }
        let others_have_titles = fenced[1..].iter().any(|(before, _)| !before.is_empty());
        let mut sql = Vec::new();
        for (place, (before, block)) in fenced.into_iter().enumerate() {
            let lines = before
                .lines()
                .map(|own| own.trim_matches([' ', '*', ':', '#']));
            let mut lines = Vec::from_iter(lines.filter(|own| !own.is_empty()));
            for own in lines.extract_if(.., |own| condition_start().is_match(own)) {
                if self
                    .take_condition(own)?
                    .is_some_and(|rest| !rest.is_empty())
                {
                    return Err(AFTER_A_CONDITION.to_owned());
                }
            }
            let has_its_own = others_have_titles && !block.trim_start().starts_with("--");
            if place == 0 && self.title.is_none() && lines.len() > usize::from(has_its_own) {
                self.title = Some(line(lines.remove(0), MAX_TITLE_CHARS));
            }
            sql.push(match line(&lines.join(" "), MAX_TITLE_CHARS).as_str() {
                "" => block.to_owned(),
                title => format!("-- {title}\n{block}"),
            });
        }
        Ok(Some(sql.join("\n;\n")))
    }

    /// With neither SQL nor a question, it is for the thread's newest query.
    pub async fn start(self, bot: &Bot, turn: &Turn) -> Result<Work> {
        let timetable = self
            .timetable
            .expect("a new schedule is read with its time");
        let mut request = ScheduleRequest {
            condition: self.condition,
            title: self.title.unwrap_or_default(),
            ..ScheduleRequest::new(timetable)
        };
        match self.body {
            Body::Sql(sql) => return Ok(Work::Schedule(Goal::Sql(sql), request)),
            Body::Words(question) => request.subject = question,
            Body::Nothing => {
                let jobs = bot.store.latest_jobs(&turn.thread, 10).await?;
                let mut questions = jobs.iter().filter_map(Job::as_question);
                let last = questions.find_map(|own| Some((own, own.query_to_repeat()?)));
                let Some((question, (subject, sql))) = last else {
                    let reason = "This thread has no query to repeat. Ask the question first, or put \
                        it after the schedule.";
                    return Ok(Work::Reply(Notice::Declined(reason.to_owned())));
                };
                let written_ms = question.turn.asked_ms;
                request.subject = subject;
                request.earlier = Some(EarlierSql { sql, written_ms });
            }
        }
        Ok(Work::Schedule(Goal::Question, request))
    }

    /// What is left out stays as the running schedule has it.
    pub async fn edit(self, id: ApprovalId, bot: &Bot, turn: &Turn, at: &Address) -> Result<Work> {
        let reader = Reader::of_thread(&turn.thread, at);
        let stored = bot.store.approval(&id).await?;
        let Some(old) = stored.and_then(|stored| stored.shown_to(turn, &reader)) else {
            return Ok(Work::Reply(render::no_such_approval(&id)));
        };
        let Some(schedule) = old.schedule else {
            let reason =
                "A standing approval is for one exact text. Ask for the new SQL, and allow that.";
            return Ok(Work::Reply(Notice::Declined(reason.to_owned())));
        };
        let mut timetable = self.timetable.unwrap_or(schedule.timetable);
        timetable.zone.get_or_insert(schedule.zone);
        let request = ScheduleRequest {
            condition: self.condition.or(schedule.condition),
            subject: old.question.clone(),
            title: self.title.unwrap_or(old.question),
            replaces: Some(id),
            ..ScheduleRequest::new(timetable)
        };
        let sql = AllowedQuery::whole_sql(&old.queries);
        let goal = match self.body {
            Body::Nothing => Goal::Sql(sql),
            Body::Sql(new) => Goal::Sql(new),
            Body::Words(note) => Goal::Revise {
                sql,
                note,
                by: turn.asker.clone(),
            },
        };
        Ok(Work::Schedule(goal, request))
    }
}

fn condition_start() -> &'static regex::Regex {
    regex!(r"(?i)^(?:when|if)\s")
}

/// The text in the quotes that start this one, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let form = regex!(r#"^(?:["“”„]([^"“”\n]*)["“”]|['‘]([^'’\n]*)['’]|`([^`\n]+)`)\s*"#);
    let (whole, [inside]) = form.captures(text)?.extract();
    Some((inside, &text[whole.len()..]))
}
