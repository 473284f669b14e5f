//! Finds the standing approvals that apply in a channel, by their SQL or by a question that
//! resembles theirs.

use std::collections::HashMap;

use similar::TextDiff;

use super::saved_index::{SavedIndex, best_first};
use crate::ids::{ChannelId, ClientName};
use crate::job::approval::StandingApproval;
use crate::job::audience::{ByAudience, Reader};
use crate::sql::guard::{CheckedSql, Template};
use crate::store::SavedQuery;

/// How many standing approvals on the same tables are compared with a draft, word by word.
const COMPARED: usize = 10;
/// How much of two queries must be the same for a card to show their difference.
const NEAR: f32 = 0.75;
/// Longer SQL would be slow to compare.
const MAX_COMPARED_BYTES: usize = 4000;

/// One database's standing approvals.
pub struct AllowedIndex(ByAudience<HashMap<Grantee, ApprovalGroup>>);

/// Whose SQL a standing approval applies to: a channel's people, or one agent in that channel.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grantee {
    pub channel: ChannelId,
    pub client: Option<ClientName>,
}

/// The standing approvals of one grantee that one reader may see.
pub struct ApplicableApprovals<'a>(Vec<&'a ApprovalGroup>);

/// The standing approvals of one grantee and one audience, newest first.
struct ApprovalGroup {
    all: Vec<StandingApproval>,
    by_structure: HashMap<String, Vec<usize>>,
    by_tables: HashMap<Vec<String>, Vec<usize>>,
    questions: SavedIndex,
}

impl AllowedIndex {
    /// Each body is a standing approval as JSON. A body that cannot be parsed is skipped, and so
    /// approves nothing. This takes time in proportion to the number of bodies.
    pub fn new(bodies: ByAudience<Vec<String>>) -> Self {
        let group = |bodies: Vec<String>| {
            let mut by_grantee: HashMap<Grantee, Vec<StandingApproval>> = HashMap::new();
            for approval in bodies.iter().flat_map(|body| serde_json::from_str(body)) {
                let own = by_grantee.entry(Grantee::of(&approval)).or_default();
                own.push(approval);
            }
            let lists = by_grantee.into_iter();
            lists
                .map(|(grantee, all)| (grantee, ApprovalGroup::new(all)))
                .collect()
        };
        Self(bodies.map(group))
    }

    /// The grantee's standing approvals that the reader may see.
    pub fn of(&self, grantee: &Grantee, reader: &Reader) -> ApplicableApprovals<'_> {
        let groups = self.0.seen_by(reader).filter_map(|own| own.get(grantee));
        ApplicableApprovals(groups.collect())
    }
}

impl Grantee {
    pub fn of(approval: &StandingApproval) -> Self {
        Self {
            channel: approval.channel.clone(),
            client: approval.client.clone(),
        }
    }
}

impl ApprovalGroup {
    fn new(all: Vec<StandingApproval>) -> Self {
        let mut by_structure: HashMap<String, Vec<usize>> = HashMap::new();
        let mut by_tables: HashMap<Vec<String>, Vec<usize>> = HashMap::new();
        let mut questions = Vec::new();
        for (at, approval) in all.iter().enumerate() {
            let structure = approval.query().identity.template.structure.clone();
            by_structure.entry(structure).or_default().push(at);
            by_tables
                .entry(approval.query().tables.clone())
                .or_default()
                .push(at);
            questions.push(SavedQuery {
                question: approval.question.clone(),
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

    fn at<'a>(
        &'a self,
        places: Option<&'a Vec<usize>>,
    ) -> impl Iterator<Item = &'a StandingApproval> {
        places.into_iter().flatten().map(|&at| &self.all[at])
    }
}

impl<'a> ApplicableApprovals<'a> {
    /// The standing approvals whose SQL differs from this template only in their free literals.
    pub fn matching(&self, template: &Template) -> impl Iterator<Item = &'a StandingApproval> {
        let alike = self.of_structure(template);
        alike.filter(|approval| approval.matching(template).is_some())
    }

    /// For a query that matches no standing approval, the most similar one, if any is close.
    pub fn nearest_to(
        &self,
        sql: &CheckedSql,
        template: &Template,
    ) -> Option<&'a StandingApproval> {
        let differing_values = |approval: &&StandingApproval| {
            let pairs = approval
                .query()
                .identity
                .template
                .literals
                .iter()
                .zip(&template.literals);
            let changed = pairs
                .enumerate()
                .filter(|(_, (own, other))| own.text != other.text);
            changed
                .filter(|(at, _)| !approval.query().free.contains(at))
                .count()
        };
        let alike = self.of_structure(template).min_by_key(differing_values);
        alike.or_else(|| {
            let groups = self.0.iter();
            let on_same_tables = groups
                .flat_map(|group| group.at(group.by_tables.get(&sql.facts().tables)))
                .take(COMPARED);
            let short = on_same_tables
                .filter(|own| own.query().sql.len() + sql.text().len() <= MAX_COMPARED_BYTES);
            let scored = short.map(|own| {
                (
                    TextDiff::from_words(own.query().sql.as_str(), sql.text()).ratio(),
                    own,
                )
            });
            let near = scored.filter(|(ratio, _)| *ratio >= NEAR);
            near.max_by(|one, other| one.0.total_cmp(&other.0))
                .map(|(_, own)| own)
        })
    }

    /// The standing approvals whose questions share a word with this question, nearest first.
    pub fn resembling(
        &self,
        question: &str,
    ) -> impl Iterator<Item = &'a StandingApproval> + use<'a> {
        let mut scored = Vec::new();
        for group in &self.0 {
            let scores = group.questions.scores(question).into_iter();
            scored.extend(scores.map(|(at, score)| (&group.all[at], score)));
        }
        best_first(scored)
    }

    fn of_structure(&self, template: &Template) -> impl Iterator<Item = &'a StandingApproval> {
        let groups = self.0.iter();
        groups.flat_map(|group| group.at(group.by_structure.get(&template.structure)))
    }
}
