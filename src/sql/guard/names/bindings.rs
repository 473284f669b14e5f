//! What the resolver has found each name to mean, kept for [`crate::sql::guard::resolved`].

use std::collections::{HashMap, HashSet};

use sqlparser::ast::Ident;
use sqlparser::tokenizer::Location;

use crate::sql::catalog::TableName;
use crate::sql::guard::scope::{Field, Origin, Preference, Relation, Scope, Visibility};
use crate::sql::guard::tables::Tables;
use crate::sql::guard::tree::Node;

/// The meanings of one statement's names. Nodes are identified by address, so the bindings are
/// valid only while the syntax tree is not moved.
#[derive(Default)]
pub struct Bindings {
    /// Each name of a value, by where it starts.
    pub values: HashMap<Location, Name>,
    /// Each name of a table or a CTE, by where it starts.
    pub sources: HashMap<Location, NamedSource>,
    /// The select list of each SELECT, with its stars expanded.
    pub select_lists: HashMap<Node, SelectList>,
    /// The pairs of columns that each USING or NATURAL join makes equal.
    pub join_columns: HashMap<Node, Vec<[Binding; 2]>>,
    /// The relations that a star within each call stands for.
    pub starred: HashMap<Node, Vec<Node>>,
    /// The values of `WITH value AS name` that read no row.
    pub constant_values: HashSet<Node>,
    /// Everything that some name or star may read.
    pub used: Vec<Target>,
}

/// A dotted name that stands for a value.
pub struct Name {
    pub binding: Binding,
    /// Whether the name's last parts select a field within the bound value.
    pub enters_a_field: bool,
}

/// What a name means. Only an exact binding proves anything.
#[derive(Clone)]
pub enum Binding {
    Exact(Target),
    Candidates(Vec<Target>),
    Unknown,
}

/// A value that a name can mean. A relation is identified by its node in the FROM clause.
#[derive(Clone, PartialEq)]
pub enum Target {
    Column(Node, usize),
    /// A column that neither the catalog nor a select list gives, such as a table function's.
    UndeclaredColumn(Node, String),
    Row(Node),
    /// An expression of the select list, by its alias.
    Expression(Node),
    /// A column of the result, as ORDER BY names it.
    Output(usize),
}

/// What a name in a FROM clause means.
pub enum NamedSource {
    /// One table or view, or the shards that a wildcard matches.
    Tables(Vec<TableName>),
    Cte(Node),
    /// A relation outside the catalog, which only a view can read.
    Unlisted(String),
}

/// The columns that a SELECT gives.
#[derive(Default)]
pub struct SelectList {
    pub columns: Vec<(String, Target)>,
    /// Whether the engine may give other columns too, or these in another order.
    pub is_inexact: bool,
}

impl Binding {
    fn among(mut targets: Vec<Target>) -> Self {
        match targets.len() {
            0 => Self::Unknown,
            1 => Self::Exact(targets.remove(0)),
            _ => Self::Candidates(targets),
        }
    }

    /// Everything that the name may mean.
    pub fn targets(&self) -> &[Target] {
        match self {
            Self::Exact(target) => std::slice::from_ref(target),
            Self::Candidates(targets) => targets,
            Self::Unknown => &[],
        }
    }
}

impl Bindings {
    /// Whether it is certain which columns the names can read. An alias reads nothing of its own, so
    /// a name that means either an alias or one column leaves no doubt of that. Nor does the name
    /// of the two columns that a FULL JOIN merges.
    pub fn are_exact(&self) -> bool {
        let is_exact = |binding: &Binding| {
            let targets = binding.targets();
            let is_alias =
                |target: &&Target| matches!(target, Target::Expression(_) | Target::Output(_));
            let is_joined_pair = |pair: &[Binding; 2]| {
                let mut sides = pair.iter().flat_map(Binding::targets);
                targets.len() == 2 && sides.all(|side| targets.contains(side))
            };
            let has_one_column = targets.iter().filter(|own| !is_alias(own)).count() <= 1;
            !targets.is_empty()
                && (has_one_column || self.join_columns.values().flatten().any(is_joined_pair))
        };
        let of_values = self.values.values().map(|name| &name.binding);
        let of_joins = self.join_columns.values().flatten().flatten();
        of_values.chain(of_joins).all(is_exact)
    }

    /// Notes the meaning of the name that starts with this word.
    pub fn bind(&mut self, first: &Ident, binding: Binding, enters_a_field: bool) {
        self.used.extend_from_slice(binding.targets());
        let name = Name {
            binding,
            enters_a_field,
        };
        self.values.insert(first.span.start, name);
    }
}

impl Scope<'_, '_> {
    /// What `column` or `qualifier.column` means, given that the engine accepts the query.
    pub fn binding(&self, qualifier: Option<&Ident>, column: &Ident, tables: &Tables) -> Binding {
        let mut candidates = Vec::new();
        for scope in self.chain() {
            let (mut targets, mut is_sure) =
                columns_named(scope.relations, qualifier, column, tables);
            if qualifier.is_none() {
                let aliases = scope.aliases_named(column, tables);
                match scope.prefers {
                    Preference::Column if is_sure => {}
                    Preference::Alias if !aliases.is_empty() => {
                        targets = aliases;
                        is_sure = true;
                    }
                    _ => targets.extend(aliases),
                }
                let rows = scope.relations.iter().filter(|relation| {
                    let prefers_row = tables.dialect.rules().row_names_shadow_columns;
                    relation.may_be(column, tables)
                        && (targets.is_empty() || (prefers_row && relation.columns.width.is_some()))
                });
                let rows = Vec::from_iter(rows.map(|relation| Target::Row(relation.node)));
                targets.extend(rows);
            }
            candidates.append(&mut targets);
            if is_sure {
                break;
            }
        }
        Binding::among(candidates)
    }

    fn aliases_named(&self, name: &Ident, tables: &Tables) -> Vec<Target> {
        let aliases = self.aliases.iter().chain(self.later_aliases);
        let target = |alias: &Field| match alias.origin {
            Origin::Expression(node) => Some(Target::Expression(node)),
            Origin::Place(place) => Some(Target::Output(place)),
            Origin::Unknown => None,
        };
        aliases
            .filter(|alias| alias.is_called(name, tables))
            .filter_map(target)
            .collect()
    }
}

/// The column that a USING clause names on one side of its join.
pub fn join_column(side: &[Relation<'_>], name: &Ident, tables: &Tables) -> Binding {
    Binding::among(columns_named(side, None, name, tables).0)
}

/// The columns of these relations that a name may mean, and whether it surely means one of them.
///
/// If a table function had a column of the same name as a declared column, the engine would reject
/// the name as ambiguous. So a declared column rules the undeclared ones out.
fn columns_named(
    relations: &[Relation<'_>],
    qualifier: Option<&Ident>,
    column: &Ident,
    tables: &Tables,
) -> (Vec<Target>, bool) {
    let mut declared = Vec::new();
    let mut undeclared = Vec::new();
    let mut is_sure = false;
    for relation in relations {
        if qualifier.is_some_and(|name| !relation.may_be(name, tables)) {
            continue;
        }
        let mut may_have_it = relation.columns.open;
        for field in &relation.columns.known {
            if !field.is_called(column, tables) || (field.is_joined && qualifier.is_none()) {
                continue;
            }
            match field.origin {
                Origin::Place(place) => {
                    declared.push(Target::Column(relation.node, place));
                    is_sure |= field.visibility == Visibility::Visible
                        && tables.names_column(column, &field.name);
                }
                Origin::Expression(_) | Origin::Unknown => may_have_it = true,
            }
        }
        if may_have_it {
            undeclared.push(Target::UndeclaredColumn(relation.node, tables.fold(column)));
        }
    }
    match declared.is_empty() {
        true => (undeclared, false),
        false => (declared, is_sure),
    }
}
