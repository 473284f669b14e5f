//! Reads from a query what each column of its result is.

use std::ops::ControlFlow;

use regex::regex;
use sqlparser::ast::{
    BinaryOperator, Cte, Expr, Function, GroupByExpr, Query, Select, SelectItem, SetExpr,
    TableFactor, Value,
};

use super::calls::{OwnParts, arguments, is_distinct, name_of};
use super::limit::is_aggregate;
use super::tree::visit_expressions;
use crate::sql::checks::bare;
use crate::sql::outline::{Derivation, Outline, OutputColumn};

/// How many subqueries and CTEs are followed for one statement.
const MAX_QUERIES: usize = 50;

/// An outline, with the name of each column, by which an outer query finds it.
#[derive(Default)]
struct NamedOutline {
    outline: Outline,
    names: Vec<Option<String>>,
}

/// The outline of a query's result.
pub fn of(query: &Query) -> Outline {
    let mut outline = read_query(query, &[], &mut 0).outline;
    let text = query.to_string();
    let filters_by_rank = regex!(r"(?is)(?:row_number|rank|ntile)\(.*\b(?:where|qualify|on)\b");
    outline.is_excerpt = filters_by_rank.is_match(&text)
        || regex!(r"(?i)\boffset [^0]|\blimit \d+,").is_match(&text);
    outline.lists_one_table = query.with.is_none()
        && matches!(&*query.body, SetExpr::Select(select)
            if matches!(&select.from[..], [only]
                if only.joins.is_empty() && matches!(only.relation, TableFactor::Table { .. })));
    outline
}

fn read_query(query: &Query, outer_ctes: &[&Cte], followed: &mut usize) -> NamedOutline {
    *followed += 1;
    if *followed > MAX_QUERIES {
        return NamedOutline::default();
    }
    let own_ctes = query.with.iter().flat_map(|with| &with.cte_tables);
    let ctes: Vec<&Cte> = outer_ctes.iter().copied().chain(own_ctes).collect();
    let mut body = &*query.body;
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    let mut read = match body {
        SetExpr::Select(select) => read_select(select, &ctes, followed),
        SetExpr::Query(inner) => read_query(inner, &ctes, followed),
        _ => NamedOutline::default(),
    };
    read.outline.is_union |= matches!(*query.body, SetExpr::SetOperation { .. });
    read
}

fn read_select(select: &Select, ctes: &[&Cte], followed: &mut usize) -> NamedOutline {
    let mut sources = Vec::new();
    let mut all_sources = 0;
    for from in &select.from {
        let joined = from.joins.iter().map(|join| &join.relation);
        for factor in [&from.relation].into_iter().chain(joined) {
            all_sources += 1;
            sources.extend(read_source(factor, ctes, followed));
        }
    }
    let keys = grouping_keys(select);
    let mut read = NamedOutline::default();
    read.outline.has_subtotals = has_subtotals(select);
    let is_a_figure =
        |part: &Expr| inherited(part, &sources).is_some_and(|own| own.derivation.is_figure());
    read.outline.picks_by_figure = select.having.is_some()
        || select
            .selection
            .iter()
            .any(|test| any_part(test, is_a_figure))
        || sources.iter().any(|source| source.outline.picks_by_figure);
    // Grouping anew makes rows of its own, whatever those under it were.
    for source in sources.iter().filter(|_| keys.is_empty()) {
        read.outline.has_subtotals |= source.outline.has_subtotals;
        read.outline.is_union |= source.outline.is_union;
    }
    let mut columns = Vec::new();
    for item in &select.projection {
        match (item, &sources[..]) {
            (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }, _) => {
                columns.push(read_column(expr, &keys, &sources));
                read.names.push(output_name(item));
            }
            (SelectItem::Wildcard(_), [only]) if all_sources == 1 && !only.names.is_empty() => {
                columns.extend(only.outline.columns.iter().cloned());
                read.names.extend(only.names.iter().cloned());
            }
            _ => {
                read.names.clear();
                return read;
            }
        }
    }
    read.outline.columns = columns;
    read
}

/// The outline of a subquery or a CTE. A table has none.
fn read_source(factor: &TableFactor, ctes: &[&Cte], followed: &mut usize) -> Option<NamedOutline> {
    match factor {
        TableFactor::Derived { subquery, .. } => Some(read_query(subquery, ctes, followed)),
        TableFactor::Table { name, .. } => {
            let name = &name.0.last()?.as_ident()?.value;
            let at = ctes
                .iter()
                .rposition(|cte| cte.alias.name.value.eq_ignore_ascii_case(name))?;
            Some(read_query(&ctes[at].query, &ctes[..at], followed))
        }
        _ => None,
    }
}

fn read_column(expr: &Expr, keys: &[&Expr], sources: &[NamedOutline]) -> OutputColumn {
    let text = expr.to_string();
    let core = without_formatting(expr);
    let mut column = inherited(core, sources).cloned().unwrap_or_default();
    let by_month = regex!(
        r"(?i)trunc\w*\((?:'month'|month,|.*, month\))|start of month|'(?:%Y-%m|yyyy-mm)(?:-01)?'|, (?:1, )?7\)"
    );
    column.is_month |= by_month.is_match(&text);
    column.is_highest |= regex!(r"(?i)\bmax\(").is_match(&text);
    column.is_conditional |= regex!(r"(?i)\b(?:case|filter|i?if|countif)\b|[<>=]").is_match(&text);
    let has_a_hundred = regex!(r"(?:^|[^\w.'])100(?:\.0*)?(?:[^\w.]|$)").is_match(&text);
    let is_a_ratio = regex!(r"(?i)/|divide|avg\((?:case|\(|.*[<>=])").is_match(&text);
    let scales_a_ratio = column.is_fraction || regex!(r"(?i)avg|rate|share|ratio").is_match(&text);
    let multiplies = text.contains('*') || regex!(r"(?i)then 100").is_match(&text);
    column.is_in_percent |= has_a_hundred && multiplies && (is_a_ratio || scales_a_ratio);
    column.is_fraction = (column.is_fraction || is_a_ratio) && !has_a_hundred;

    let calls = OwnParts::of(expr).calls;
    let is_a_key =
        |key: &&Expr| key.to_string().eq_ignore_ascii_case(&text) || same_column(key, expr);
    let takes_a_figure = |part: &Expr| {
        let derivation = inherited(part, sources).map(|column| column.derivation);
        matches!(
            derivation,
            Some(Derivation::Additive | Derivation::Computed)
        )
    };
    column.derivation = match core {
        _ if keys.iter().any(is_a_key) => Derivation::Group,
        Expr::Function(call) if is_aggregate(call) || call.over.is_some() => {
            column.description = describe(call);
            derivation_of(call, sources)
        }
        Expr::Subquery(inner) => {
            let inner = of_subquery(inner);
            if inner.is_figure() {
                Derivation::Computed
            } else {
                Derivation::Extreme
            }
        }
        _ if is_sum_of_sums(core, sources) => Derivation::Additive,
        _ if calls.iter().any(|call| is_figure(call, sources)) => Derivation::Computed,
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => column.derivation,
        _ if any_part(core, takes_a_figure) => Derivation::Computed,
        _ => Derivation::Plain,
    };
    column
}

/// That of a subquery's one column, as far as its own select list says.
fn of_subquery(query: &Query) -> Derivation {
    let SetExpr::Select(select) = &*query.body else {
        return Derivation::Plain;
    };
    let calls = OwnParts::of(&select.projection).calls;
    if calls.iter().any(|call| is_figure(call, &[])) {
        Derivation::Computed
    } else {
        Derivation::Plain
    }
}

fn derivation_of(call: &Function, sources: &[NamedOutline]) -> Derivation {
    let argument = arguments(call).next();
    let under = argument.and_then(|argument| inherited(without_formatting(argument), sources));
    let is_computed = |part: &Expr| {
        inherited(part, sources).is_some_and(|own| own.derivation == Derivation::Computed)
    };
    match name_of(call).as_str() {
        "row_number" | "rank" | "dense_rank" | "ntile" => Derivation::Rank,
        // Averages and distinct counts do not add up, however a sum has rearranged them.
        "sum" | "total" if argument.is_some_and(|argument| any_part(argument, is_computed)) => {
            Derivation::Computed
        }
        "sum" | "total" | "count" | "count_big" | "countif" => {
            if call.over.is_some() || is_distinct(call) {
                Derivation::Computed
            } else {
                Derivation::Additive
            }
        }
        // The highest id or year is still an id or a year.
        "min" | "max" | "lag" | "lead" | "first_value" | "last_value" | "mode" => {
            let is_of_figures = argument
                .is_some_and(|argument| OwnParts::of(argument).calls.iter().any(is_aggregate));
            match under.map(|column| column.derivation) {
                Some(Derivation::Additive | Derivation::Computed) => Derivation::Computed,
                _ if is_of_figures => Derivation::Computed,
                _ => Derivation::Extreme,
            }
        }
        _ => Derivation::Computed,
    }
}

fn is_figure(call: &Function, sources: &[NamedOutline]) -> bool {
    let is_over_rows = is_aggregate(call) || call.over.is_some();
    is_over_rows
        && matches!(
            derivation_of(call, sources),
            Derivation::Additive | Derivation::Computed
        )
}

/// Whether it only adds and subtracts sums, which is then a sum as well.
fn is_sum_of_sums(expr: &Expr, sources: &[NamedOutline]) -> bool {
    let mut pending = vec![expr];
    while let Some(part) = pending.pop() {
        let derivation = match without_formatting(part) {
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Plus | BinaryOperator::Minus,
                right,
            } => {
                pending.extend([&**left, &**right]);
                continue;
            }
            Expr::Function(call) if is_aggregate(call) => Some(derivation_of(call, sources)),
            other => inherited(other, sources).map(|column| column.derivation),
        };
        if derivation != Some(Derivation::Additive) {
            return false;
        }
    }
    true
}

fn any_part(expr: &Expr, is_it: impl Fn(&Expr) -> bool) -> bool {
    let stop_at_it = |part: &Expr| {
        if is_it(part) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    visit_expressions(expr, stop_at_it).is_break()
}

/// An expression without its casts, its rounding, and what stands in for NULL.
fn without_formatting(expr: &Expr) -> &Expr {
    let mut expr = bare(expr);
    while let Expr::Function(call) = expr
        && ["round", "coalesce", "ifnull", "isnull"].contains(&name_of(call).as_str())
        && let Some(first) = arguments(call).next()
    {
        expr = bare(first);
    }
    expr
}

/// The column of a subquery or a CTE that `expr` names.
fn inherited<'a>(expr: &Expr, sources: &'a [NamedOutline]) -> Option<&'a OutputColumn> {
    let name = column_name(expr)?;
    sources.iter().find_map(|source| {
        let is_it = |own: &Option<String>| {
            own.as_ref()
                .is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        source
            .outline
            .columns
            .get(source.names.iter().position(is_it)?)
    })
}

fn describe(call: &Function) -> Option<String> {
    let subject = arguments(call)
        .next()
        .map(without_formatting)
        .and_then(column_name);
    match (name_of(call).as_str(), subject) {
        ("count", Some(subject)) if is_distinct(call) => Some(format!("distinct {subject}")),
        ("count", _) => Some("count".to_owned()),
        ("avg", Some(subject)) => Some(format!("average {subject}")),
        (function @ ("sum" | "min" | "max"), Some(subject)) => {
            Some(format!("{function} of {subject}"))
        }
        _ => None,
    }
}

fn has_subtotals(select: &Select) -> bool {
    let (keys, modifiers) = match &select.group_by {
        GroupByExpr::All(modifiers) => (&[][..], modifiers),
        GroupByExpr::Expressions(keys, modifiers) => (&keys[..], modifiers),
    };
    !modifiers.is_empty() || keys.iter().any(|key| grouping_sets(key).is_some())
}

/// The keys within `ROLLUP`, `CUBE` or `GROUPING SETS`. Some dialects read the first two as calls.
fn grouping_sets(key: &Expr) -> Option<Vec<&Expr>> {
    match key {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
            Some(sets.iter().flatten().collect())
        }
        Expr::Function(call) if ["rollup", "cube"].contains(&name_of(call).as_str()) => {
            Some(arguments(call).collect())
        }
        _ => None,
    }
}

/// What a SELECT groups by, with each position and alias replaced by its expression.
pub(super) fn grouping_keys(select: &Select) -> Vec<&Expr> {
    let is_plain = |expr: &&Expr| !OwnParts::of(*expr).calls.iter().any(is_aggregate);
    let GroupByExpr::Expressions(keys, _) = &select.group_by else {
        return select
            .projection
            .iter()
            .filter_map(expr_of)
            .filter(is_plain)
            .collect();
    };
    let mut resolved = Vec::new();
    for key in keys
        .iter()
        .flat_map(|key| grouping_sets(key).unwrap_or(vec![key]))
    {
        let item = match key {
            Expr::Value(value) if let Value::Number(digits, _) = &value.value => {
                let place = digits.parse::<usize>().ok().and_then(|place| place.checked_sub(1));
                place.and_then(|place| select.projection.get(place))
            }
            Expr::Identifier(name) => select.projection.iter().find(|item| {
                matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value.eq_ignore_ascii_case(&name.value))
            }),
            _ => None,
        };
        resolved.push(item.and_then(expr_of).filter(is_plain).unwrap_or(key));
    }
    resolved
}

/// An item's expression, unless it is a `*`.
pub(super) fn expr_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// The name that an item of a select list gives its column.
pub(super) fn output_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        SelectItem::UnnamedExpr(expr) => column_name(expr).map(str::to_owned),
        _ => None,
    }
}

/// Whether both name one column, with or without its table.
fn same_column(one: &Expr, other: &Expr) -> bool {
    let is_bare = |expr: &Expr| matches!(expr, Expr::Identifier(_));
    let names = column_name(one).zip(column_name(other));
    (is_bare(one) || is_bare(other))
        && names.is_some_and(|(one, other)| one.eq_ignore_ascii_case(other))
}

fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(path) => Some(&path.last()?.value),
        _ => None,
    }
}
