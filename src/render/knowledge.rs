//! What the team teaches: its cards, and its lines in a list.

use std::fmt;

use super::{Block, count, field, line, time};
use crate::job::button::Action;
use crate::job::knowledge::{ApprovedFact, KnowledgeEntry, KnowledgeProposal};
use crate::job::notice::{EntryList, KnowledgeList, ListEntry};
use crate::job::past_step::Lookup;
use crate::job::post::Card;
use crate::sql::catalog::{ColumnName, TableName};

/// How many columns a sentence names.
const NAMED_COLUMNS: usize = 8;
/// The mark of a private entry in a list.
pub(super) const ONLY_HERE: &str = ", only here";

/// All of a card that holds no SQL but its status and its buttons.
pub(super) fn knowledge_body(card: &Card, proposal: &KnowledgeProposal) -> Vec<Block> {
    let asker = line(&card.asker, 60);
    let mut blocks = match &proposal.entry {
        KnowledgeEntry::Fact(text) => vec![
            field(&format!("{asker} asks me to remember"), text.clone()),
            Block::Text(
                "Once approved, this goes to the model with everyone's questions on this database \
                 or, if it was said in a private place, only with those asked there."
                    .to_owned(),
            ),
        ],
        KnowledgeEntry::Columns(allowed) => vec![
            Block::Heading(format!(
                "{asker} asks me to learn the values of {}",
                count(allowed.columns.len() as u64, "column")
            )),
            Block::Text(
                "Once approved, I read these columns now and from time to time, and keep their \
                 values in my store. The values go to the model with everyone's questions on this \
                 database or, if this was asked in a private place, only with those asked there. A \
                 value that looks personal or secret is dropped."
                    .to_owned(),
            ),
            Block::Text(columns_by_table(&allowed.columns)),
        ],
    };
    blocks.extend(proposal.remarks.iter().cloned().map(Block::Text));
    blocks
}

/// A line for each table. Schemas are named if there are several.
pub(super) fn columns_by_table(columns: &[ColumnName]) -> String {
    let differ_in_schema = |pair: &[ColumnName]| pair[0].table.schema != pair[1].table.schema;
    let names_schemas = columns.windows(2).any(differ_in_schema);
    let mut lines = Vec::new();
    for of_one_table in columns.chunk_by(|one, next| one.table == next.table) {
        let TableName { schema, table } = &of_one_table[0].table;
        let names: Vec<&str> = of_one_table
            .iter()
            .map(|name| name.column.as_str())
            .collect();
        let schema = if names_schemas {
            format!("{schema}.")
        } else {
            String::new()
        };
        lines.push(line(
            &format!("• {schema}{table}: {}", names.join(", ")),
            usize::MAX,
        ));
    }
    lines.join("\n")
}

/// The first few columns, and how many more there are.
pub(super) fn column_list(columns: &[ColumnName]) -> String {
    let names: Vec<String> = columns
        .iter()
        .take(NAMED_COLUMNS)
        .map(ColumnName::to_string)
        .collect();
    let list = line(&names.join(", "), 1000);
    match columns.len().saturating_sub(NAMED_COLUMNS) {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

/// What `learn` has come to.
pub(super) fn learnt(read: usize, unread: &[ColumnName]) -> String {
    if read == 0 && unread.is_empty() {
        return "There is nothing to learn: no column here has values that would help and that \
                look harmless."
            .to_owned();
    }
    let mut text = format!(
        "I know the values of {}, and will keep them up to date.",
        count(read as u64, "column")
    );
    if !unread.is_empty() {
        text += &format!(
            " I have none of {}: they were empty, looked personal, or could not be read within the \
             limits.",
            column_list(unread)
        );
    }
    text + " \"knowledge\" lists what is allowed."
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Schemas => "the schemas".to_owned(),
            Self::Tables { .. } => "the list of tables".to_owned(),
            Self::Search { words } => format!("tables about \"{words}\""),
            Self::Table { name, .. } => format!("the columns of {name}"),
            Self::Values { columns, words } if words.is_empty() => {
                format!("the values of {}", columns.join(", "))
            }
            Self::Values { columns, words } => {
                format!(
                    "values like \"{}\" in {}",
                    words.join(", "),
                    columns.join(", ")
                )
            }
        };
        f.write_str(&line(&what, 150))
    }
}

impl fmt::Display for KnowledgeEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fact(text) => f.write_str(&line(text, 300)),
            Self::Columns(allowed) => write!(f, "The values of {}", column_list(&allowed.columns)),
        }
    }
}

impl fmt::Display for ApprovedFact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = line(&self.by.name, 60);
        let at = time(self.given_ms);
        let reach = if self.is_private { ONLY_HERE } else { "" };
        write!(
            f,
            "{} ({}, approved by {by} at {at}{reach})",
            self.entry, self.id
        )
    }
}

/// What `knowledge` says.
pub(super) fn list(knowledge: &KnowledgeList) -> EntryList {
    let entry = |fact: &ApprovedFact| {
        let mut text = fact.to_string();
        if let KnowledgeEntry::Columns(allowed) = &fact.entry
            && allowed.columns.len() > NAMED_COLUMNS
        {
            text += &format!(
                "\n{}",
                columns_by_table(&allowed.columns).replace('•', "  ◦")
            );
        }
        let removal = Some((Action::Forget, fact.id.clone()));
        ListEntry { text, removal }
    };
    let heading = match knowledge.facts[..] {
        [] => "Nothing has been taught in a thread yet. \"remember\" and a fact teaches one.",
        _ => "What the team has taught and allowed:",
    };
    EntryList {
        heading: heading.to_owned(),
        entries: knowledge.facts.iter().map(entry).collect(),
        footer: match &knowledge.elsewhere[..] {
            [] => String::new(),
            others => format!("I also have {}.", others.join(", ")),
        },
        is_a_match: false,
    }
}
