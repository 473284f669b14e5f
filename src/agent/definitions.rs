//! The team's definitions, as a prompt gives them: its glossary, its metrics and its facts.

use std::collections::HashSet;

use regex::regex;

use super::budget::Budget;
use super::knowledge::{Aggregate, Formula, Knowledge, Metric, ReferenceFinder};
use super::search::words;
use crate::job::knowledge::ApprovedFact;
use crate::render::{line, shorten};
use crate::sql::catalog::{Catalog, Table, mentions};
use crate::sql::guard::Guard;

/// How many characters of a prompt may go to all terms and metrics, to all facts, and to any one
/// entry, before a [`Budget`] scales it.
pub const DEFINITIONS_CHARS: usize = 4000;
pub const FACTS_CHARS: usize = 3000;
const DEFINITION_CHARS: usize = 1000;
/// How many facts influence the choice of tables.
const RELATED_FACTS: usize = 3;
/// How much of a definition a card shows.
const CARD_CHARS: usize = 300;

#[derive(Clone)]
pub struct Definition {
    /// The name by which the model cites the definition.
    name: String,
    pub text: String,
    /// The names by which a question may refer to the definition, each split into words.
    aliases: Vec<Vec<String>>,
    /// The words of the name and the text.
    words: HashSet<String>,
    kind: DefinitionKind,
}

/// What a definition is, and what that adds to its text.
#[derive(Clone)]
enum DefinitionKind {
    Term,
    Fact,
    Aggregate(Recipe),
    /// A metric that is made from the metrics with these names.
    Composed(Vec<String>),
}

/// What a query must contain to follow a metric. All the text is in lower case.
#[derive(Clone)]
struct Recipe {
    /// The table's position in the catalog.
    table: usize,
    table_name: String,
    /// The columns and strings in the metric's expression. `filtered` has those in its filters.
    measured: Vec<String>,
    filtered: Vec<String>,
    /// The strings that the metric's filters rule out.
    excluded: HashSet<String>,
}

/// The definitions that go into one prompt.
#[derive(Default)]
pub struct ChosenDefinitions<'a> {
    /// The definitions that the question names, and the metrics that those are made from.
    pub named: Vec<&'a Definition>,
    others: Vec<&'a Definition>,
    /// The facts that share the most words with the question. They are in `others` too.
    pub related: Vec<&'a Definition>,
    /// All the facts, if they fit, and likewise all the terms and metrics, in an order that no
    /// question changes. They are in `named` or `others` too.
    whole: Vec<&'a Definition>,
    left_out: usize,
}

/// What a card says of the definitions.
#[derive(Default)]
pub struct DefinitionUse {
    pub followed: Vec<String>,
    pub cautions: Vec<String>,
}

/// The glossary, the facts and the metrics, less any that names something hidden or absent.
pub fn showable(
    knowledge: &Knowledge,
    catalog: &Catalog,
    finder: &ReferenceFinder,
    guard: &Guard,
    budget: Budget,
) -> Vec<Definition> {
    let mut definitions = Vec::new();
    for (term, meaning) in &knowledge.glossary {
        definitions.push(Definition::new(term, meaning, DefinitionKind::Term));
    }
    for (number, fact) in (1..).zip(&knowledge.facts) {
        definitions.push(Definition::fact(&number.to_string(), fact));
    }
    let define = |metric| Definition::of_metric(metric, catalog, finder, guard);
    definitions.extend(knowledge.metrics.iter().filter_map(define));
    for definition in &mut definitions {
        definition.text = shorten(&definition.text, budget.chosen(DEFINITION_CHARS));
    }
    definitions.retain(|definition| !guard.mentions_hidden(&definition.entry()));
    // A metric that is made from a dropped metric would name it, so it is dropped too.
    loop {
        let names: HashSet<String> = definitions.iter().map(|known| known.name.clone()).collect();
        let before = definitions.len();
        definitions
            .retain(|definition| definition.inputs().iter().all(|name| names.contains(name)));
        if definitions.len() == before {
            return definitions;
        }
    }
}

/// The facts that were taught in threads, less any that names something hidden.
pub fn taught_facts(facts: &[ApprovedFact], guard: &Guard) -> Vec<Definition> {
    let mut definitions = Vec::new();
    for approved in facts {
        let fact = approved.entry.fact();
        let fact = fact.filter(|fact| !guard.mentions_hidden(fact));
        definitions.extend(fact.map(|fact| Definition::fact(&approved.id, fact)));
    }
    definitions
}

/// Chooses every definition if all fit, and otherwise those that share the most words with the
/// question.
///
/// A fact may bear on any question, as "leave out test accounts" does, so facts have a budget of
/// their own.
pub fn choose<'a>(all: &[&'a Definition], question: &str, budget: Budget) -> ChosenDefinitions<'a> {
    let asked: HashSet<String> = words(question).into_iter().collect();
    let (mut named, mut others): (Vec<&Definition>, Vec<&Definition>) = all
        .iter()
        .partition(|definition| definition.is_named_by(&asked));
    // "Net revenue" also names "revenue", and comes first.
    named.sort_by_key(|definition| std::cmp::Reverse(definition.aliases[0].len()));
    let mut next = 0;
    while let Some(inputs) = named.get(next).map(|&definition| definition.inputs()) {
        named.extend(others.extract_if(.., |other| inputs.contains(&other.name)));
        next += 1;
    }
    let shared = |definition: &Definition| definition.words.intersection(&asked).count();
    let (facts, defined): (Vec<&Definition>, Vec<&Definition>) =
        all.iter().partition(|definition| definition.is_fact());
    let mut whole = Vec::new();
    let mut room_for = |definitions: Vec<&'a Definition>, chars: usize| {
        let needed: usize = definitions.iter().map(|own| own.entry().len()).sum();
        let fits = needed <= budget.whole(chars);
        if fits {
            whole.extend(definitions);
        }
        (fits, if fits { needed } else { budget.chosen(chars) })
    };
    let (is_all_defined, mut room_for_the_rest) = room_for(defined, DEFINITIONS_CHARS);
    let (_, mut room_for_facts) = room_for(facts, FACTS_CHARS);
    if !is_all_defined {
        others.retain(|definition| definition.is_fact() || shared(definition) > 0);
    }
    others.sort_by_cached_key(|definition| std::cmp::Reverse(shared(definition)));

    let mut fits = |definition: &&Definition| {
        let room = if definition.is_fact() {
            &mut room_for_facts
        } else {
            &mut room_for_the_rest
        };
        let left = room.checked_sub(definition.entry().len());
        *room = left.unwrap_or(*room);
        left.is_some()
    };
    named.retain(&mut fits);
    others.retain(&mut fits);
    let related = others
        .iter()
        .filter(|other| other.is_fact() && shared(other) > 0);
    let related = related.copied().take(RELATED_FACTS).collect();
    ChosenDefinitions {
        left_out: all.len() - named.len() - others.len(),
        named,
        others,
        related,
        whole,
    }
}

impl Definition {
    fn new(name: &str, text: &str, kind: DefinitionKind) -> Self {
        Self {
            name: line(name, 100),
            text: line(text, usize::MAX),
            aliases: vec![words(name)],
            words: words(&format!("{name} {text}")).into_iter().collect(),
            kind,
        }
    }

    /// A fact's name serves only for the model to cite it. No question can refer to a fact by name.
    fn fact(id: &str, text: &str) -> Self {
        Self {
            name: format!("fact_{id}"),
            ..Self::new("", text, DefinitionKind::Fact)
        }
    }

    fn is_fact(&self) -> bool {
        matches!(self.kind, DefinitionKind::Fact)
    }

    fn of_metric(
        metric: &Metric,
        catalog: &Catalog,
        finder: &ReferenceFinder,
        guard: &Guard,
    ) -> Option<Self> {
        let (mut text, kind) = match &metric.formula {
            Formula::Aggregate(aggregate) => {
                let at = *aggregate.table.find(finder).first()?;
                let table = &catalog.tables[at];
                let spelling = catalog.spell(&table.name, guard.dialect());
                let recipe = Recipe::new(aggregate, table, at);
                (
                    aggregate.describe(&spelling),
                    DefinitionKind::Aggregate(recipe),
                )
            }
            Formula::Composed { text, inputs } => {
                (text.clone(), DefinitionKind::Composed(inputs.clone()))
            }
        };
        if guard.may_read_hidden(&text) {
            return None;
        }
        let label = metric.label.as_ref();
        let label = label.filter(|label| words(label) != words(&metric.name));
        if let Some(label) = label {
            text += &format!(". Also called \"{label}\"");
        }
        if let Some(description) = metric.description.as_ref().filter(|text| !text.is_empty()) {
            text += &format!(". {description}");
        }
        let mut definition = Self::new(&metric.name, &text, kind);
        definition.aliases.extend(label.map(|label| words(label)));
        Some(definition)
    }

    /// The definition's line in a prompt.
    pub fn entry(&self) -> String {
        format!("- {}: {}\n", self.name, self.text)
    }

    /// For a metric that aggregates one table, that table's position in the catalog.
    pub fn table(&self) -> Option<usize> {
        match &self.kind {
            DefinitionKind::Aggregate(recipe) => Some(recipe.table),
            DefinitionKind::Term | DefinitionKind::Fact | DefinitionKind::Composed(_) => None,
        }
    }

    pub fn metric_name(&self) -> Option<&str> {
        match self.kind {
            DefinitionKind::Aggregate(_) | DefinitionKind::Composed(_) => Some(&self.name),
            DefinitionKind::Term | DefinitionKind::Fact => None,
        }
    }

    fn inputs(&self) -> &[String] {
        match &self.kind {
            DefinitionKind::Composed(inputs) => inputs,
            DefinitionKind::Term | DefinitionKind::Fact | DefinitionKind::Aggregate(_) => &[],
        }
    }

    fn is_named_by(&self, asked: &HashSet<String>) -> bool {
        let is_asked = |alias: &Vec<String>| alias.iter().all(|word| asked.contains(word));
        let mut aliases = self.aliases.iter();
        aliases.any(|alias| !alias.is_empty() && is_asked(alias))
    }

    fn for_card(&self) -> String {
        if self.is_fact() {
            return line(&self.text, CARD_CHARS);
        }
        line(&format!("{}: {}", self.name, self.text), CARD_CHARS)
    }
}

impl ChosenDefinitions<'_> {
    /// All of them, those that the question names first.
    pub fn text(&self) -> String {
        self.text_of(|_| true)
    }

    /// The part that is the same for every question.
    pub fn shared_text(&self) -> String {
        self.whole.iter().map(|own| own.entry()).collect()
    }

    /// The part that was chosen for this question.
    pub fn own_text(&self) -> String {
        let is_whole = |is_fact| self.whole.iter().any(|own| own.is_fact() == is_fact);
        let (has_all_facts, has_all_others) = (is_whole(true), is_whole(false));
        self.text_of(|own| {
            if own.is_fact() {
                !has_all_facts
            } else {
                !has_all_others
            }
        })
    }

    fn text_of(&self, is_wanted: impl Fn(&Definition) -> bool) -> String {
        let all = self.named.iter().chain(&self.others);
        let wanted = all.filter(|definition| is_wanted(definition));
        let mut text: String = wanted.map(|definition| definition.entry()).collect();
        if self.left_out > 0 {
            text += &format!("… and {} more, which a search finds.", self.left_out);
        }
        text
    }

    /// Which definitions `sql` follows. Where code cannot tell, it trusts `claimed`: the names that
    /// the model says it used.
    pub fn used_by(&self, sql: &str, claimed: &[String]) -> DefinitionUse {
        let sql = sql.to_lowercase();
        let holds = |parts: &[String]| parts.iter().all(|part| mentions(&sql, part));
        let excluded = excluded_strings(&sql);
        let mut usage = DefinitionUse::default();
        let mut follows_a_metric = false;
        for (at, definition) in self.named.iter().chain(&self.others).enumerate() {
            let mut claims = claimed.iter();
            let is_claimed = claims.any(|name| name.trim().eq_ignore_ascii_case(&definition.name));
            let is_named = at < self.named.len();
            let is_followed = match &definition.kind {
                _ if !is_claimed && !is_named => false,
                DefinitionKind::Term | DefinitionKind::Fact => true,
                DefinitionKind::Composed(_) => is_claimed,
                DefinitionKind::Aggregate(recipe) if !mentions(&sql, &recipe.table_name) => false,
                DefinitionKind::Aggregate(recipe) => {
                    let is_measured = is_claimed || holds(&recipe.measured);
                    let is_reversed =
                        |part: &String| recipe.excluded.contains(part) != excluded.contains(part);
                    let is_filtered =
                        holds(&recipe.filtered) && !recipe.filtered.iter().any(is_reversed);
                    let is_followed = is_measured && is_filtered;
                    follows_a_metric |= is_followed;
                    if is_measured && !is_followed {
                        usage.cautions.push(format!(
                            "The SQL does not have the filter of the metric {}",
                            definition.for_card()
                        ));
                    }
                    is_followed
                }
            };
            if is_followed {
                usage.followed.push(definition.for_card());
            }
        }
        // A question on "gross revenue" names "revenue" too, and is right to leave its filter out.
        if follows_a_metric {
            usage.cautions.clear();
        }
        usage
    }
}

impl Recipe {
    fn new(aggregate: &Aggregate, table: &Table, at: usize) -> Self {
        let parts = |sql: &str| -> Vec<String> {
            let tokens = regex!(r"'[^']*'|\w+").find_iter(sql);
            let is_telling = |token: &&str| {
                // Only strings with a letter count, since a date in a filter may be written in many
                // ways.
                let is_word = token.starts_with('\'') && token.contains(char::is_alphabetic);
                is_word || table.column(token).is_some()
            };
            let tokens = tokens.map(|token| token.as_str()).filter(is_telling);
            tokens.map(str::to_lowercase).collect()
        };
        let filters = aggregate.filters.join(" ");
        Self {
            table: at,
            table_name: table.name.table.to_lowercase(),
            measured: parts(&aggregate.expression),
            filtered: parts(&filters),
            excluded: excluded_strings(&filters.to_lowercase()),
        }
    }
}

/// The quoted strings that follow a negated comparison, such as `<>` or `not in`. `sql` must be in
/// lower case.
fn excluded_strings(sql: &str) -> HashSet<String> {
    let exclusion =
        regex!(r"(?:<>|!=|not\s+i?like|is\s+distinct\s+from)\s*'[^']*'|not\s+in\s*\([^)]*");
    let tests = exclusion.find_iter(sql);
    let strings = tests.flat_map(|test| regex!("'[^']*'").find_iter(test.as_str()));
    strings.map(|string| string.as_str().to_owned()).collect()
}
