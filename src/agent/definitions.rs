//! The team's definitions, as a prompt gives them: its glossary, its metrics and its facts.

use std::collections::HashSet;

use super::budget::Budget;
use super::knowledge::{Formula, Knowledge, Metric, ReferenceFinder};
use super::metric_use::{self, MetricQuery};
use super::search::words;
use crate::job::knowledge::ApprovedFact;
use crate::render::{line, shorten};
use crate::sql::catalog::Catalog;
use crate::sql::guard::{FormulaUse, Guard};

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
    Aggregate(MetricQuery),
    /// A metric that is made from the metrics with these names.
    Composed(Vec<String>),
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
    let (has_all_facts, mut room_for_facts) = room_for(&facts, FACTS_CHARS, budget);
    let (has_all_defined, mut room_for_the_rest) = room_for(&defined, DEFINITIONS_CHARS, budget);
    let whole = [(has_all_defined, defined), (has_all_facts, facts)];
    let whole = whole
        .into_iter()
        .filter(|(fits, _)| *fits)
        .flat_map(|(_, own)| own)
        .collect();
    if !has_all_defined {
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

/// Whether all the definitions fit in a prompt, and how many characters they may take.
fn room_for(definitions: &[&Definition], chars: usize, budget: Budget) -> (bool, usize) {
    let needed: usize = definitions.iter().map(|own| own.entry().len()).sum();
    if needed <= budget.whole(chars) {
        (true, needed)
    } else {
        (false, budget.chosen(chars))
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
                let query = MetricQuery::new(aggregate, table, &spelling, at);
                (
                    aggregate.describe(&spelling),
                    DefinitionKind::Aggregate(query),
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
        self.metric_query().map(|query| query.table)
    }

    fn metric_query(&self) -> Option<&MetricQuery> {
        match &self.kind {
            DefinitionKind::Aggregate(query) => Some(query),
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
        let shared = HashSet::<&str>::from_iter(self.whole.iter().map(|own| own.name.as_str()));
        self.text_of(|own| !shared.contains(own.name.as_str()))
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

    /// What a card says of the definitions. `claimed` has the names of those that the model says its
    /// SQL follows. That is checked for a metric, and taken on trust where code cannot tell.
    pub fn used_by(&self, sql: &str, claimed: &[String], guard: &Guard) -> DefinitionUse {
        let is_claimed = |definition: &Definition| {
            let mut claims = claimed.iter();
            claims.any(|name| name.trim().eq_ignore_ascii_case(&definition.name))
        };
        let others = self.others.iter().filter(|other| is_claimed(other));
        let candidates = Vec::from_iter(self.named.iter().chain(others));
        let metrics = candidates
            .iter()
            .filter_map(|own| Some((own.metric_query()?, is_claimed(own))));
        let mut of_metrics = metric_use::judge(sql, &Vec::from_iter(metrics), guard).into_iter();
        let mut usage = DefinitionUse::default();
        for definition in candidates {
            let found = definition.metric_query().and_then(|_| of_metrics.next());
            let text = definition.for_card();
            match found.unwrap_or(FormulaUse::Unknown) {
                FormulaUse::Follows => usage.followed.push(text),
                FormulaUse::Unknown if is_claimed(definition) => usage.followed.push(text),
                FormulaUse::LacksFilter => {
                    let caution = format!("The SQL does not have the filter of the metric {text}");
                    usage.cautions.push(caution);
                }
                FormulaUse::PartlyFiltered => {
                    let caution =
                        format!("Only part of the SQL has the filter of the metric {text}");
                    usage.cautions.push(caution);
                }
                FormulaUse::Unknown | FormulaUse::Absent => {}
            }
        }
        usage
    }
}
