//! Examples for a small model, made from the tables that it is shown. They hold no stored value.

use super::grammar::NO_QUERY;
use super::names::ShownTable;

pub struct Example {
    pub question: String,
    /// The conditions that are given with the question.
    pub conditions: Vec<String>,
    pub reply: String,
}

/// One example of each common shape of query that the tables allow.
pub fn examples(tables: &[ShownTable<'_>]) -> Vec<Example> {
    // The table that refers to the most others is taken to hold events, such as orders. The tables
    // that it refers to hold things, such as customers.
    let Some(events) = tables
        .iter()
        .rev()
        .max_by_key(|own| referred_to(own, tables).len())
    else {
        return Vec::new();
    };
    let things = referred_to(events, tables);
    let first = things.first().copied().unwrap_or(events);
    let last = things.last().copied().unwrap_or(events);
    let no_query = |question: &str| example(question.to_owned(), &[], NO_QUERY.to_owned());
    let examples = [
        count(first),
        filter(last),
        highest(first),
        look_up(first),
        no_query("What will the weather be tomorrow?"),
        count_by_kind(first),
        average_of_kind(last),
        top_by_count(events, first),
        total_by_kind(events, last),
        things_of_one(events, first, last),
        by_month(events),
        no_query("Write a poem about the sea."),
        top_by_total(events, last),
        total_of_one(events, first),
        extreme_by_kind(first),
        count_of_one(events, first),
        extreme(last),
    ];
    examples.into_iter().flatten().collect()
}

fn example(question: String, conditions: &[&String], reply: String) -> Option<Example> {
    Some(Example {
        question,
        conditions: conditions.iter().copied().cloned().collect(),
        reply,
    })
}

fn referred_to<'a>(
    table: &ShownTable<'_>,
    tables: &'a [ShownTable<'a>],
) -> Vec<&'a ShownTable<'a>> {
    tables
        .iter()
        .filter(|other| table.refers_to(other))
        .collect()
}

fn count(table: &ShownTable<'_>) -> Option<Example> {
    example(
        format!("How many {} are there?", table.noun()),
        &[],
        format!("SELECT COUNT({}) FROM {};", table.key().word, table.word),
    )
}

fn filter(table: &ShownTable<'_>) -> Option<Example> {
    let name = &table.texts().next()?.word;
    let number = table.numbers().next_back()?;
    example(
        format!("Which {} have a {} below 7?", table.noun(), number.noun()),
        &[],
        format!(
            "SELECT {name} FROM {} WHERE {} < 7;",
            table.word, number.word
        ),
    )
}

fn highest(table: &ShownTable<'_>) -> Option<Example> {
    let name = &table.texts().next()?.word;
    let number = table.numbers().next_back()?;
    example(
        format!(
            "Which 4 {} have the highest {}?",
            table.noun(),
            number.noun()
        ),
        &[],
        format!(
            "SELECT {name} FROM {} ORDER BY {} DESC LIMIT 4;",
            table.word, number.word
        ),
    )
}

fn look_up(table: &ShownTable<'_>) -> Option<Example> {
    let hint = format!("{} = 'Alpha'", table.texts().next()?.word);
    let kind = table.texts().skip(1).last()?;
    example(
        format!("What is the {} of alpha?", kind.noun()),
        &[&hint],
        format!("SELECT {} FROM {} WHERE {hint};", kind.word, table.word),
    )
}

fn count_by_kind(table: &ShownTable<'_>) -> Option<Example> {
    let kind = table.texts().next_back()?;
    let key = &table.key().word;
    example(
        format!("Number of {} by {}", table.noun(), kind.noun()),
        &[],
        format!(
            "SELECT {0}, COUNT({key}) FROM {1} GROUP BY {0};",
            kind.word, table.word
        ),
    )
}

fn average_of_kind(table: &ShownTable<'_>) -> Option<Example> {
    let hint = format!("{} = 'Beta'", table.texts().next_back()?.word);
    let number = table.numbers().next_back()?;
    example(
        format!("average {} of beta {}", number.noun(), table.noun()),
        &[&hint],
        format!(
            "SELECT AVG({}) FROM {} WHERE {hint};",
            number.word, table.word
        ),
    )
}

fn extreme(table: &ShownTable<'_>) -> Option<Example> {
    let number = table.numbers().next_back()?;
    example(
        format!("What is the lowest {}?", number.noun()),
        &[],
        format!("SELECT MIN({}) FROM {};", number.word, table.word),
    )
}

fn top_by_count(events: &ShownTable<'_>, things: &ShownTable<'_>) -> Option<Example> {
    let name = &things
        .texts()
        .next()
        .filter(|_| things.place != events.place)?
        .word;
    let key = &events.key().word;
    example(
        format!(
            "Which of the {} has the fewest {}?",
            things.noun(),
            events.noun()
        ),
        &[],
        format!(
            "SELECT {name} FROM {} GROUP BY {name} ORDER BY COUNT({key}) ASC LIMIT 1;",
            events.word
        ),
    )
}

fn top_by_total(events: &ShownTable<'_>, things: &ShownTable<'_>) -> Option<Example> {
    let name = &things
        .texts()
        .next()
        .filter(|_| things.place != events.place)?
        .word;
    let number = events.numbers().next()?;
    example(
        format!("Top 3 {} by {}", things.noun(), number.noun()),
        &[],
        format!(
            "SELECT {name} FROM {} GROUP BY {name} ORDER BY SUM({}) DESC LIMIT 3;",
            events.word, number.word
        ),
    )
}

fn total_by_kind(events: &ShownTable<'_>, things: &ShownTable<'_>) -> Option<Example> {
    let kind = things.texts().next_back()?;
    let number = events.numbers().next_back()?;
    example(
        format!(
            "What do the {} add up to for each {}?",
            events.noun(),
            kind.noun()
        ),
        &[],
        format!(
            "SELECT {0}, SUM({1}) FROM {2} GROUP BY {0};",
            kind.word, number.word, events.word
        ),
    )
}

fn things_of_one(
    events: &ShownTable<'_>,
    one: &ShownTable<'_>,
    things: &ShownTable<'_>,
) -> Option<Example> {
    let hint = format!("{} = 'Gamma'", things.texts().next()?.word);
    let name = &one
        .texts()
        .next()
        .filter(|_| things.place != one.place)?
        .word;
    example(
        format!("Who has {} of Gamma?", events.noun()),
        &[&hint],
        format!("SELECT {name} FROM {} WHERE {hint};", events.word),
    )
}

fn count_of_one(events: &ShownTable<'_>, things: &ShownTable<'_>) -> Option<Example> {
    let own = format!("{} = 'Omega'", events.texts().next_back()?.word);
    let other = format!(
        "{} = 'Delta'",
        things
            .texts()
            .next()
            .filter(|_| things.place != events.place)?
            .word
    );
    let question = format!("How many omega {} does Delta have?", events.noun());
    example(
        question,
        &[&own, &other],
        format!(
            "SELECT COUNT({}) FROM {} WHERE {own} AND {other};",
            events.key().word,
            events.word
        ),
    )
}

fn total_of_one(events: &ShownTable<'_>, things: &ShownTable<'_>) -> Option<Example> {
    let hint = format!("{} = 'Sigma'", things.texts().next()?.word);
    let number = events.numbers().next_back()?;
    example(
        format!("Sum of the {} for Sigma", number.noun()),
        &[&hint],
        format!(
            "SELECT SUM({}) FROM {} WHERE {hint};",
            number.word, events.word
        ),
    )
}

fn extreme_by_kind(table: &ShownTable<'_>) -> Option<Example> {
    let kind = table.texts().next_back()?;
    let number = table.numbers().next_back()?;
    example(
        format!(
            "For each {}, show the greatest {}.",
            kind.noun(),
            number.noun()
        ),
        &[],
        format!(
            "SELECT {0}, MAX({1}) FROM {2} GROUP BY {0};",
            kind.word, number.word, table.word
        ),
    )
}

fn by_month(events: &ShownTable<'_>) -> Option<Example> {
    let month = format!("MONTH({})", events.date()?.word);
    let key = &events.key().word;
    example(
        format!("{} per month", events.noun()),
        &[],
        format!(
            "SELECT {month}, COUNT({key}) FROM {} GROUP BY {month};",
            events.word
        ),
    )
}
