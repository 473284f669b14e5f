//! Finds what a question's everyday English words stand for in the tables.

use regex::{Regex, regex};

use super::names::{ShownColumn, ShownTable};
use crate::agent::search::words;

/// What a question adds up, counts, asks about or groups by, in the model's short SQL.
pub fn terms(question: &str, tables: &[ShownTable<'_>]) -> Vec<String> {
    let question = question.to_lowercase();
    let mut terms = Vec::from_iter(asked_for(&question, tables));
    terms.extend(measure(&question, tables));
    let groups = grouping(&question, tables);
    let ranking = ranking(&question, tables).filter(|_| groups.is_none());
    for (said, named) in synonyms().into_iter().filter(|_| ranking.is_none()) {
        let column = column_like(named, tables).filter(|_| said.is_match(&question));
        terms.extend(column.map(|column| column.word.clone()));
    }
    terms.extend(groups.map(|key| format!("GROUP BY {key}")));
    terms.extend(ranking);
    terms
}

/// The date column that a question means: the one that it names, or else that of the table that it
/// is about.
pub fn date<'a>(question: &str, tables: &'a [ShownTable<'a>]) -> Option<&'a ShownColumn<'a>> {
    let question = question.to_lowercase();
    let said = words(&question);
    let measured = measure(&question, tables).unwrap_or_default();
    let dated = tables
        .iter()
        .filter_map(|table| Some((table, table.date()?)));
    let likeliest = dated.rev().max_by_key(|(table, date)| {
        let is_said = |noun: String| words(&noun).first().is_some_and(|word| said.contains(word));
        let is_measured = table.columns.iter().any(|own| measured.contains(&own.word));
        let keys = tables.iter().filter(|other| table.refers_to(other)).count();
        (
            is_said(date.noun()),
            is_said(table.noun()) || is_measured,
            keys,
        )
    });
    likeliest.map(|(_, date)| date)
}

/// Pairs of patterns: the words that people say, and the ending of the column name that they mean.
fn synonyms() -> [(&'static Regex, &'static Regex); 4] {
    [
        (
            regex!(r"\b(?:jobs?|occupations?|for a living|for work|works? as)\b"),
            regex!(r"(?:profession|occupation|job|job title)$"),
        ),
        (
            regex!(r"\b(?:costs?|cheap\w*|expensive|pric(?:y|ey|iest))\b"),
            regex!(r"\bprice$"),
        ),
        (regex!(r"\b(?:old|young)(?:er|est)?\b"), regex!(r"\bage$")),
        (
            regex!(r"\b(?:enjoys?|interests?|spare time|free time|for fun)\b"),
            regex!(r"hobb(?:y|ies)$"),
        ),
    ]
}

/// The column in "which category", or the date in "when was the last".
fn asked_for(question: &str, tables: &[ShownTable<'_>]) -> Option<String> {
    let ends = regex!(r"\b(?:when|date)\b.*\b(?:(last|latest|most recent\w*)|first|earliest)\b");
    if let Some(found) = ends.captures(question) {
        let function = found.get(1).map_or("MIN", |_| "MAX");
        return Some(format!("{function}({})", date(question, tables)?.word));
    }
    let found = regex!(r"^(?:which|what) (\w+)(?: (\w+))?").captures(question)?;
    let text = |noun| column_called(noun, tables).filter(|own| own.column.is_text());
    let column = match table_called(&found[1], tables) {
        Some(table) => {
            let name = table
                .texts()
                .find(|own| regex!("(?:name|title)$").is_match(&own.noun()));
            found.get(2).and_then(|noun| text(noun.as_str())).or(name)?
        }
        None => text(&found[1])?,
    };
    Some(column.word.clone())
}

/// The order that a word such as "cheapest" stands for, where the question asks which rows come
/// first.
fn ranking(question: &str, tables: &[ShownTable<'_>]) -> Option<String> {
    let superlatives = [
        (regex!(r"\b(?:cheapest|least expensive)\b"), "cost", "ASC"),
        (regex!(r"\b(?:most expensive|priciest)\b"), "cost", "DESC"),
        (regex!(r"\byoungest\b"), "old", "ASC"),
        (regex!(r"\boldest\b"), "old", "DESC"),
    ];
    let (_, quality, direction) = superlatives
        .into_iter()
        .find(|(said, ..)| said.is_match(question))?;
    let column = column_called(quality, tables).filter(|_| !question.starts_with("how"))?;
    Some(format!("ORDER BY {} {direction}", column.word))
}

/// The one sum or count that the question is about, if its words show that.
fn measure(question: &str, tables: &[ShownTable<'_>]) -> Option<String> {
    let is_of_money = regex!(
        r"\b(?:revenue|sales|turnover|income|money|spen[dt]\w*|earn\w*|brought in|brings? in|how much .* (?:make|made))\b"
    );
    let is_of_units = regex!(
        r"\b(?:units?|best.?sell\w*|(?:how many|most|least|fewest) .*(?:sold|sell|bought|buy))\b|\b(?:sold|sells?) the\b"
    );
    let is_no_sum = regex!(r"\b(?:average|avg|mean|typical|single|ever|one order)\b");
    let sum = |column: &ShownColumn<'_>| match is_no_sum.is_match(question) {
        true => column.word.clone(),
        false => format!("SUM({})", column.word),
    };
    let mut counts = regex!(
        r"\b(?:(?:how many|number of|count(?: of| the)?) (?:\w+ )??|(?:most|fewest|least) )(\w+s|people)\b"
    )
    .captures_iter(question);
    if is_of_money.is_match(question) {
        column_like(regex!(r"\b(?:total|amount|revenue)$"), tables).map(sum)
    } else if let Some(table) = counts.find_map(|found| table_called(&found[1], tables)) {
        Some(format!("COUNT({})", table.key().word))
    } else if is_of_units.is_match(question) {
        column_like(regex!(r"\b(?:quantity|qty|units)$"), tables).map(sum)
    } else {
        None
    }
}

/// What follows "per", "each" or "by", if that is a month, a year, a column of text or a table.
fn grouping(question: &str, tables: &[ShownTable<'_>]) -> Option<String> {
    let phrase = regex!(r"\b(?:per|each|every|by) (\w+)(?: (\w+))?|\b(month|year)ly\b");
    phrase.captures_iter(question).find_map(|found| {
        let first = found.get(1).or(found.get(3))?.as_str();
        if ["month", "year"].contains(&first) {
            let date = date(question, tables)?;
            return Some(format!("{}({})", first.to_uppercase(), date.word));
        }
        let second = found.get(2).map_or("", |word| word.as_str());
        let key = column_called(&format!("{first} {second}"), tables).filter(|own| own.is_key);
        let text =
            |word| column_called(word, tables).filter(|own| !own.is_key && own.column.is_text());
        let column = match table_called(first, tables) {
            Some(table) => key.or_else(|| text(second)).or_else(|| {
                // "Per order" asks for an average, and not for a row for each order.
                let is_a_thing = tables.iter().any(|other| other.refers_to(table));
                table.texts().next().filter(|_| is_a_thing)
            }),
            None => text(first),
        };
        column.map(|column| column.word.clone())
    })
}

fn table_called<'a>(word: &str, tables: &'a [ShownTable<'a>]) -> Option<&'a ShownTable<'a>> {
    let kinds = [
        regex!(r"^(?:users?|customers?|clients?|people|persons?|buyers?|shoppers?)$"),
        regex!(r"^(?:products?|articles?)$"),
        regex!(r"^(?:orders?|purchases?)$"),
    ];
    let kind = kinds.into_iter().find(|kind| kind.is_match(word));
    let named = tables
        .iter()
        .find(|table| words(&table.noun()) == words(word));
    named.or_else(|| {
        tables
            .iter()
            .find(|table| kind.is_some_and(|kind| kind.is_match(&table.noun())))
    })
}

fn column_called<'a>(said: &str, tables: &'a [ShownTable<'a>]) -> Option<&'a ShownColumn<'a>> {
    let mut columns = tables.iter().flat_map(|table| &table.columns);
    let named = columns.find(|column| !said.is_empty() && words(&column.noun()) == words(said));
    let synonym = synonyms()
        .into_iter()
        .find(|(words, _)| words.is_match(said));
    named.or_else(|| column_like(synonym?.1, tables))
}

fn column_like<'a>(name: &Regex, tables: &'a [ShownTable<'a>]) -> Option<&'a ShownColumn<'a>> {
    let mut columns = tables.iter().flat_map(|table| &table.columns);
    columns.find(|column| name.is_match(&column.noun()))
}
