//! Finds a channel's standing approvals by their SQL, or by a question that resembles theirs.

use std::collections::HashMap;

use similar::TextDiff;

use super::saved_index::SavedIndex;
use crate::guard::{CheckedSql, Template};
use crate::ids::ChannelId;
use crate::store::SavedQuery;
use crate::turn::allowance::Allowance;

/// How many of those on the same tables are compared with a draft, word by word.
const COMPARED: usize = 10;
/// How much of two queries must be the same for a card to show their difference.
const NEAR: f32 = 0.75;
/// Longer SQL would be slow to compare.
const MAX_COMPARED_BYTES: usize = 4000;

/// One database's standing approvals.
pub struct AllowedIndex(HashMap<ChannelId, AllowedInChannel>);

/// Those of one channel, newest first.
pub struct AllowedInChannel {
    all: Vec<Allowance>,
    by_structure: HashMap<String, Vec<usize>>,
    by_tables: HashMap<Vec<String>, Vec<usize>>,
    questions: SavedIndex,
}

impl AllowedIndex {
    /// Takes time in proportion to their number.
    pub fn new(allowances: Vec<Allowance>) -> Self {
        let mut by_channel: HashMap<ChannelId, Vec<Allowance>> = HashMap::new();
        for allowance in allowances {
            by_channel
                .entry(allowance.channel.clone())
                .or_default()
                .push(allowance);
        }
        let indexed = by_channel
            .into_iter()
            .map(|(channel, all)| (channel, AllowedInChannel::new(all)));
        Self(indexed.collect())
    }

    /// Returns `None` for a channel that has none.
    pub fn of(&self, channel: &ChannelId) -> Option<&AllowedInChannel> {
        self.0.get(channel)
    }
}

impl AllowedInChannel {
    fn new(all: Vec<Allowance>) -> Self {
        let mut by_structure: HashMap<String, Vec<usize>> = HashMap::new();
        let mut by_tables: HashMap<Vec<String>, Vec<usize>> = HashMap::new();
        let mut questions = Vec::new();
        for (at, allowance) in all.iter().enumerate() {
            let structure = allowance.identity.template.structure.clone();
            by_structure.entry(structure).or_default().push(at);
            by_tables
                .entry(allowance.tables.clone())
                .or_default()
                .push(at);
            questions.push(SavedQuery {
                question: allowance.question.clone(),
                ..SavedQuery::default()
            });
        }
        Self {
            all,
            by_structure,
            by_tables,
            questions: SavedIndex::new(questions),
        }
    }

    /// Those whose text this is, but for their free literals.
    pub fn matching<'a>(&'a self, template: &'a Template) -> impl Iterator<Item = &'a Allowance> {
        let alike = self.at(self.by_structure.get(&template.structure));
        alike.filter(|allowance| allowance.matches(template))
    }

    /// The one that a query which matches none is most like, if it is much like one.
    pub fn nearest_to(&self, sql: &CheckedSql, template: &Template) -> Option<&Allowance> {
        let differing_values = |allowance: &&Allowance| {
            let pairs = allowance
                .identity
                .template
                .literals
                .iter()
                .zip(&template.literals);
            let changed = pairs
                .enumerate()
                .filter(|(_, (own, other))| own.text != other.text);
            changed
                .filter(|(at, _)| !allowance.free.contains(at))
                .count()
        };
        let alike = self
            .at(self.by_structure.get(&template.structure))
            .min_by_key(differing_values);
        alike.or_else(|| {
            let on_same_tables = self
                .at(self.by_tables.get(&sql.facts().tables))
                .take(COMPARED);
            let short =
                on_same_tables.filter(|own| own.sql.len() + sql.text().len() <= MAX_COMPARED_BYTES);
            let scored = short.map(|own| {
                (
                    TextDiff::from_words(own.sql.as_str(), sql.text()).ratio(),
                    own,
                )
            });
            let near = scored.filter(|(ratio, _)| *ratio >= NEAR);
            near.max_by(|one, other| one.0.total_cmp(&other.0))
                .map(|(_, own)| own)
        })
    }

    /// Those whose questions share a word with this one, nearest first.
    pub fn resembling(&self, question: &str) -> impl Iterator<Item = &Allowance> {
        self.questions
            .nearest(question)
            .into_iter()
            .map(|at| &self.all[at])
    }

    fn at<'a>(&'a self, places: Option<&'a Vec<usize>>) -> impl Iterator<Item = &'a Allowance> {
        places.into_iter().flatten().map(|&at| &self.all[at])
    }
}
