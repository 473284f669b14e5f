//! The knowledge that has been approved for one database, in the form that drafts use.

use super::definitions::{Definition, taught_facts};
use super::private::private_columns;
use super::prompt_schema::PromptSchema;
use crate::render::grouped;
use crate::sql::catalog::{ColumnName, Table};
use crate::sql::profile::Permission;

use crate::job::knowledge::{ApprovedFact, ColumnPermission, KnowledgeEntry, KnowledgeProposal};
use crate::warehouse::Database;
use crate::warehouse::profile::{AllowedColumns, ProfilePlan, is_worth_profiling};

/// The most columns that one card of `learn` lists.
const LEARNT_COLUMNS: usize = 500;
/// How many private columns the card names when it says that it left them out.
const NAMED_OMISSIONS: usize = 30;

/// The facts that the team has taught, and the columns whose values it has allowed.
#[derive(Default)]
pub struct Taught {
    pub(super) facts: Vec<Definition>,
    pub allowed: AllowedColumns,
    /// Whether any stored value may go to the model before an answer.
    pub shares_values: bool,
}

impl Taught {
    /// Without `shares_values`, no column is allowed, whatever has been approved.
    pub fn new(
        facts: &[ApprovedFact],
        database: &Database,
        prompt_schema: &PromptSchema,
        shares_values: bool,
    ) -> Self {
        let allowed = shares_values.then(|| AllowedColumns::new(database, facts));
        Self {
            facts: taught_facts(facts, &prompt_schema.schema.guard),
            allowed: allowed.unwrap_or_default(),
            shares_values,
        }
    }

    /// The permission under which a column's values may be read. It is `None` if the column is
    /// hidden or has none.
    pub fn permission_for(
        &self,
        column: &ColumnName,
        prompt_schema: &PromptSchema,
    ) -> Option<Permission> {
        let permit = self.allowed.permit(prompt_schema.subject(column)?)?;
        Some(permit.permission())
    }

    /// A plan for each column of these tables that may be read and is worth profiling.
    pub fn profile_plans(
        &self,
        tables: impl IntoIterator<Item = usize>,
        prompt_schema: &PromptSchema,
    ) -> impl Iterator<Item = ProfilePlan> {
        let subjects = tables.into_iter().flat_map(|at| prompt_schema.subjects(at));
        subjects
            .filter_map(|subject| Some((subject, self.allowed.permit(subject)?)))
            .filter(|(subject, _)| is_worth_profiling(subject.column))
            .map(|(_, permit)| ProfilePlan::new(permit))
    }

    /// What `learn` would add, or `None` if nothing is left. Tables come before views, and those
    /// with the most joins first.
    pub fn still_to_learn(
        &self,
        target: &str,
        prompt_schema: &PromptSchema,
    ) -> Option<KnowledgeProposal> {
        let mut tables = prompt_schema.index.by_joins();
        tables.sort_by_key(|&at| Table::is_view(&prompt_schema.catalog.tables[at]));
        let all_private = private_columns(prompt_schema);
        let subjects = tables.into_iter().flat_map(|at| prompt_schema.subjects(at));
        let new_columns = subjects
            .filter(|subject| is_worth_profiling(subject.column))
            .filter(|subject| self.allowed.permit(*subject).is_none())
            .map(|subject| subject.name());
        let (private, mut columns): (Vec<_>, Vec<_>) =
            new_columns.partition(|column| all_private.contains(column));
        let later = columns.split_off(columns.len().min(LEARNT_COLUMNS));
        if columns.is_empty() {
            return None;
        }
        columns.sort_by(|one, other| one.table.cmp(&other.table));

        let mut remarks = Vec::new();
        if !private.is_empty() {
            let named = private
                .iter()
                .take(NAMED_OMISSIONS)
                .map(ColumnName::to_string);
            let mut names = Vec::from_iter(named).join(", ");
            if private.len() > NAMED_OMISSIONS {
                names += &format!(", and {} more", private.len() - NAMED_OMISSIONS);
            }
            remarks.push(format!(
                "Left out, as they look personal or secret: {names}."
            ));
        }
        if !later.is_empty() {
            remarks.push(format!(
                "One card has no room for {} more. Say \"learn\" again for the next ones.",
                grouped(&later.len().to_string())
            ));
        }
        let entry = KnowledgeEntry::Columns(ColumnPermission {
            target: target.to_owned(),
            columns,
            permission: Permission::HarmlessValues,
        });
        Some(KnowledgeProposal { entry, remarks })
    }
}
