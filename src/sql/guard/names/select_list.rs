//! Resolves a select list, and names the columns that it gives.

use std::io::Write;

use sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, Join, JoinConstraint, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, WildcardAdditionalOptions,
};

use super::bindings::{SelectList, Target};
use super::{COPY_COST, JoinKind, Resolver, constraint_of};
use crate::sql::guard::path::{as_path, parts};
use crate::sql::guard::rules::AliasShadowing;
use crate::sql::guard::scope::{Columns, Field, Origin, Relation, Scope, Visibility};
use crate::sql::guard::tree::Node;
use crate::sql::guard::{Refusal, refuse};

/// `SELECT *, *` doubles the columns at each level, so the count needs a bound.
const MAX_COLUMNS: usize = 10_000;

/// A select list's result so far: the fields that an enclosing query sees, and what each holds.
#[derive(Default)]
struct Projection {
    columns: Columns,
    list: SelectList,
}

impl<'a> Resolver<'a> {
    /// Resolves a select list, and returns the columns that it gives. `aliases` holds the name of
    /// each item that has one.
    pub(super) fn projection(
        &mut self,
        select: &Select,
        aliases: &[Field],
        scope: &Scope<'_, 'a>,
    ) -> Result<Columns, Refusal> {
        let rules = self.tables.dialect.rules();
        let mut projection = Projection::default();
        projection.list.is_inexact = select.value_table_mode.is_some();
        let mut named = 0;
        for item in &select.projection {
            let origin = expression_of(item).map(|expr| Origin::Expression(Node::of(expr)));
            let alias = aliases
                .get(named)
                .filter(|alias| Some(alias.origin) == origin);
            let earlier = &aliases[..named];
            named += usize::from(alias.is_some());
            match item {
                SelectItem::Wildcard(options) => {
                    projection.list.is_inexact |= has_merging_join(select);
                    for relation in scope.relations {
                        let mut expanded = self.expand(relation, options, scope)?;
                        for field in expanded.known.iter_mut().filter(|field| field.is_joined) {
                            field.origin = Origin::Unknown;
                        }
                        self.add_starred(expanded, relation.node, options, &mut projection);
                    }
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    let name = parts(name, self.tables.dialect)?;
                    self.qualified_star(&name, options, scope, &mut projection)?;
                }
                item if let Some(field) = self.pass_on(item, scope) => projection.push(field, None),
                item => {
                    let shadows = rules.aliases_shadow_columns == AliasShadowing::Everywhere;
                    let scope = Scope {
                        aliases: if rules.select_list_sees_aliases {
                            earlier
                        } else {
                            &[]
                        },
                        later_aliases: if shadows { &aliases[named..] } else { &[] },
                        ..*scope
                    };
                    self.expressions(item, &scope)?;
                    if matches!(item, SelectItem::QualifiedWildcard(..)) && !rules.scopes_are_known
                    {
                        refuse!(
                            "A star may follow only the name of a table; list the fields that \
                             you need."
                        );
                    }
                    projection.add_item(item, alias);
                }
            }
            if projection.columns.known.len() > MAX_COLUMNS {
                refuse!("The query makes more than {MAX_COLUMNS} columns; select fewer.");
            }
        }
        let Projection { mut columns, list } = projection;
        columns.width = (!list.is_inexact).then_some(list.columns.len());
        let bindings = &mut self.reading.bindings;
        let targets = list.columns.iter().map(|(_, target)| target.clone());
        bindings.used.extend(targets);
        bindings.select_lists.insert(Node::of(select), list);
        Ok(columns)
    }

    fn qualified_star(
        &mut self,
        name: &[Ident],
        options: &WildcardAdditionalOptions,
        scope: &Scope<'_, 'a>,
        projection: &mut Projection,
    ) -> Result<(), Refusal> {
        let found = self.relations_named(name, scope)?;
        // In BigQuery the name may be a struct, whose fields the catalog does not list.
        let rules = self.tables.dialect.rules();
        let may_be_a_field = rules.dots_enter_structs && !rules.field_paths_may_start_with_schema;
        if found.is_empty() || (may_be_a_field && name.len() > 1) {
            self.path(name, scope)?;
            projection.columns.open = true;
            let bound = name
                .first()
                .and_then(|first| self.reading.bindings.values.get(&first.span.start));
            for target in bound.iter().flat_map(|name| name.binding.targets()) {
                projection.add_unnamed(target.clone());
            }
            projection.list.is_inexact = true;
        }
        for (at, relation) in found.into_iter().enumerate() {
            let expanded = self.expand(relation, options, scope)?;
            match at {
                0 => self.add_starred(expanded, relation.node, options, projection),
                _ => projection.add_unnamed(Target::Row(relation.node)),
            }
        }
        Ok(())
    }

    /// Adds the columns that a star takes from one relation.
    fn add_starred(
        &self,
        mut columns: Columns,
        relation: Node,
        options: &WildcardAdditionalOptions,
        projection: &mut Projection,
    ) {
        if options.opt_rename.is_some() || options.opt_ilike.is_some() {
            columns.forget_origins();
        }
        let left_out = left_out_by(options);
        let replacements = Vec::from_iter(options.opt_replace.iter().flat_map(|own| &own.items));
        for field in columns.known {
            let is_meant = |name: &Ident| self.tables.names_column(name, &field.name);
            let replacement = replacements.iter().find(|own| is_meant(&own.column_name));
            let target = match (replacement, field.origin) {
                _ if left_out.iter().copied().any(is_meant) => None,
                (Some(replacement), _) => Some(Target::Expression(Node::of(&replacement.expr))),
                (None, Origin::Place(place)) => Some(Target::Column(relation, place)),
                (None, Origin::Expression(_) | Origin::Unknown) => None,
            };
            projection.push(field, target);
        }
        projection.columns.open |= columns.open;
        if columns.width.is_none() {
            projection.add_unnamed(Target::Row(relation));
        }
    }

    fn expand(
        &mut self,
        relation: &Relation<'a>,
        options: &WildcardAdditionalOptions,
        scope: &Scope<'_, 'a>,
    ) -> Result<Columns, Refusal> {
        self.expressions(&options.opt_replace, scope)?;
        let options_listed = left_out_by(options).len()
            + options
                .opt_replace
                .as_ref()
                .map_or(0, |own| own.items.len());
        self.spend(relation.columns.known.len() * (COPY_COST + options_listed))?;
        let mut relation = relation.clone();
        // A renamed column may have any name.
        relation.columns.open |= options.opt_rename.is_some();
        let is_sure = self.tables.dialect.rules().scopes_are_known;
        if let Some(except) = options.opt_except.as_ref().filter(|_| is_sure) {
            let left_out = || {
                except
                    .additional_elements
                    .iter()
                    .chain([&except.first_element])
            };
            self.spend(relation.columns.known.len() * left_out().count())?;
            self.mark_resolved(left_out());
            relation
                .columns
                .known
                .retain(|field| !left_out().any(|name| self.tables.may_name(name, &field.name)));
        }
        if !self.passes_hidden || relation.has_unseen() || !options.to_string().is_empty() {
            relation.require_whole()?;
        }
        Ok(relation.columns)
    }

    /// The hidden column that an item selects unchanged and under its own name, if there is one.
    fn pass_on(&mut self, item: &SelectItem, scope: &Scope<'_, 'a>) -> Option<Field> {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) if self.passes_hidden => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } if self.passes_hidden => (expr, Some(alias)),
            _ => return None,
        };
        let path = as_path(expr)?;
        let name = path.last()?;
        let mut fields = scope.relations.iter().flat_map(|own| &own.columns.known);
        let field = fields.find(|field| {
            let mut spellings = alias.into_iter().chain([name]);
            field.visibility == Visibility::Hidden
                && spellings.all(|own| self.tables.names_column(own, &field.name))
        })?;
        self.mark_resolved(path);
        self.reading.passed_on.insert(name.span.start);
        Some(field.clone())
    }

    /// The name that an item gives its column, as an alias for its expression.
    pub(super) fn output_name(&self, item: &SelectItem) -> Option<Field> {
        let (name, visibility) = match item {
            SelectItem::ExprWithAlias { expr, alias } if !self.is_sure_alias(expr, alias) => {
                (self.tables.fold(alias), Visibility::Guessed)
            }
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                (self.tables.fold(name), Visibility::Visible)
            }
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => {
                (self.tables.fold(path.last()?), Visibility::Visible)
            }
            SelectItem::UnnamedExpr(expr) => (self.implied_name(expr), Visibility::Guessed),
            SelectItem::ExprWithAliases { .. }
            | SelectItem::QualifiedWildcard(..)
            | SelectItem::Wildcard(_) => return None,
        };
        let origin = Origin::Expression(Node::of(expression_of(item)?));
        Some(Field::new(name, visibility, origin))
    }

    /// Whether the engine is sure to use the alias as written. PostgreSQL drops the alias of
    /// `(t.*)`. MySQL joins a string to the one before it, and trims a name.
    fn is_sure_alias(&self, expr: &Expr, alias: &Ident) -> bool {
        let is_string = match alias.quote_style {
            Some('\'') => true,
            Some('"') => self.tables.dialect.rules().double_quotes_make_strings,
            _ => false,
        };
        !may_expand(expr) && !is_string && alias.value.trim() == alias.value
    }

    /// The name that an engine gives to a column with no alias.
    fn implied_name(&self, expr: &Expr) -> String {
        let last = |path: &[Ident]| {
            path.last()
                .map(|name| self.tables.fold(name))
                .unwrap_or_default()
        };
        let dialect = self.tables.dialect;
        let names_after_calls = dialect.rules().names_columns_after_calls;
        match expr {
            Expr::Identifier(name) => self.tables.fold(name),
            Expr::CompoundIdentifier(path) => last(path),
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => self.implied_name(inner),
            Expr::Cast { expr: inner, .. } if names_after_calls => self.implied_name(inner),
            Expr::Function(call) if names_after_calls => {
                last(&parts(&call.name, dialect).unwrap_or_default())
            }
            Expr::Extract { .. } if names_after_calls => "extract".to_owned(),
            Expr::Substring { .. } if names_after_calls => "substring".to_owned(),
            _ => {
                // Nobody refers to a column by a long expression, and printing it at every level
                // would be slow.
                let mut text = std::io::Cursor::new([0; 256]);
                let length = write!(text, "{expr}").map_or(0, |()| text.position() as usize);
                String::from_utf8_lossy(&text.get_ref()[..length]).into_owned()
            }
        }
    }
}

impl Projection {
    /// A field with no target can be named by a query, but may not exist in the result.
    fn push(&mut self, field: Field, target: Option<Target>) {
        let mut origin = Origin::Unknown;
        if let Some(target) = target {
            origin = Origin::Place(self.list.columns.len());
            self.list.columns.push((field.name.clone(), target));
        }
        let field = Field::new(field.name, field.visibility, origin);
        self.columns.known.push(field);
    }

    fn add_item(&mut self, item: &SelectItem, alias: Option<&Field>) {
        self.columns.open |= matches!(item, SelectItem::QualifiedWildcard(..));
        let Some(expr) = expression_of(item) else {
            return;
        };
        let target = Target::Expression(Node::of(expr));
        self.list.is_inexact |=
            may_expand(expr) && !matches!(expr, Expr::CompoundFieldAccess { .. });
        match alias {
            Some(alias) => self.push(alias.clone(), Some(target)),
            None => self.add_unnamed(target),
        }
    }

    /// Adds a value that stands for any number of columns.
    fn add_unnamed(&mut self, target: Target) {
        self.list.columns.push((String::new(), target));
        self.list.is_inexact = true;
    }
}

/// Whether a join merges columns, or leaves one side's out. Engines differ on what a star then
/// gives.
fn has_merging_join(select: &Select) -> bool {
    let mut pending = Vec::from_iter(&select.from);
    while let Some(from) = pending.pop() {
        let joined = from.joins.iter().map(|join| &join.relation);
        for factor in joined.chain([&from.relation]) {
            if let TableFactor::NestedJoin {
                table_with_joins, ..
            } = factor
            {
                pending.push(table_with_joins);
            }
        }
        let merges = |join: &Join| {
            let constraint = constraint_of(&join.join_operator);
            let is_by_name = !matches!(
                constraint,
                None | Some(JoinConstraint::On(_) | JoinConstraint::None)
            );
            is_by_name || JoinKind::of(&join.join_operator).only_filters()
        };
        if from.joins.iter().any(merges) {
            return true;
        }
    }
    false
}

fn expression_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr)
        | SelectItem::ExprWithAlias { expr, .. }
        | SelectItem::ExprWithAliases { expr, .. }
        | SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), _) => {
            Some(expr)
        }
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(_), _)
        | SelectItem::Wildcard(_) => None,
    }
}

/// Whether the expression may give several columns, as `(t.*)` does.
fn may_expand(mut expr: &Expr) -> bool {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    matches!(
        expr,
        Expr::Wildcard(_) | Expr::QualifiedWildcard(..) | Expr::CompoundFieldAccess { .. }
    )
}

/// The columns that EXCEPT or EXCLUDE takes out of a star.
fn left_out_by(options: &WildcardAdditionalOptions) -> Vec<&Ident> {
    let mut names = Vec::new();
    if let Some(except) = &options.opt_except {
        names.push(&except.first_element);
        names.extend(&except.additional_elements);
    }
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    // A qualified name is treated as not excluded, which errs towards reading more.
    names.extend(excluded.iter().filter_map(|name| match &name.0[..] {
        [only] => only.as_ident(),
        _ => None,
    }));
    names
}
