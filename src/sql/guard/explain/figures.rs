//! How each value is derived from rows, and whether a column of such values can be added up.

use sqlparser::ast::{BinaryOperator, DataType, ExactNumberInfo};

use super::Described;
use super::grain::Proofs;
use super::units::Units;
use crate::sql::guard::resolved::{
    Aggregate, CallKind, Distinct, ExprId, Operation, QueryId, ResolvedQuery,
};
use crate::sql::result_shape::{Derivation, Unit};

/// What is known of each expression, by its id.
#[derive(Default)]
pub struct Figures {
    /// Here `Additive` means only that the expression is a sum or a count. `Group` never occurs.
    derivations: Vec<Derivation>,
    /// Whether a figure or a rank may go into the expression in any way.
    involves_a_figure: Vec<bool>,
    /// Whether the value may have been made so small that two decimal places lose a part of it.
    is_scaled_down: Vec<bool>,
    addends: Vec<Option<Addend>>,
}

/// Whether an expression that is proved to add up has one value for each row or for each group.
#[derive(Clone, Copy, PartialEq)]
enum Addend {
    Row,
    Group,
}

impl Figures {
    pub(super) fn of(described: &Described<'_>, proofs: &Proofs, units: &Units) -> Self {
        let query = described.query;
        let mut figures = Self::default();
        for id in (0..query.expressions.len()).map(ExprId) {
            let inputs = query.inputs(id);
            let is_scaled_down = scales_down(query, id)
                || inputs.iter().any(|input| figures.is_scaled_down[input.0]);
            figures.is_scaled_down.push(is_scaled_down);
            let terms = terms_of(query, id, units, is_scaled_down);
            let derivation = figures.derive(query, id, terms.as_deref());
            let is_one = derivation.is_figure() || derivation == Derivation::Rank;
            let involves_one = inputs.iter().any(|&input| figures.involves_a_figure(input));
            figures.derivations.push(derivation);
            figures.involves_a_figure.push(is_one || involves_one);
            let addend = match terms {
                Some(terms) => {
                    let first = figures.addends[terms[0].0];
                    first.filter(|_| terms.iter().all(|term| figures.addends[term.0] == first))
                }
                None => figures.addend(described, id, proofs, units),
            };
            figures.addends.push(addend);
        }
        figures
    }

    pub(super) fn derivation(&self, id: ExprId) -> Derivation {
        self.derivations[id.0]
    }

    pub(super) fn involves_a_figure(&self, id: ExprId) -> bool {
        self.involves_a_figure[id.0]
    }

    /// Whether the values that a query gives for one of its outputs add up to a true total.
    pub(super) fn adds_up(
        &self,
        query: &ResolvedQuery<'_>,
        owner: QueryId,
        output: ExprId,
    ) -> bool {
        let owner = &query[owner];
        let due = if owner.grouping.is_some() {
            Addend::Group
        } else {
            Addend::Row
        };
        self.addends[output.0] == Some(due) && owner.distinct != Distinct::Rows && !owner.makes_rows
    }

    fn derive(
        &self,
        query: &ResolvedQuery<'_>,
        id: ExprId,
        terms: Option<&[ExprId]>,
    ) -> Derivation {
        let expression = &query[id];
        let of = |id: &ExprId| self.derivation(*id);
        let picked_from = |values: &[ExprId]| match values.iter().map(of).any(Derivation::is_figure)
        {
            true => Derivation::Computed,
            false => Derivation::Extreme,
        };
        let arguments = query.arguments(id);
        let first = &arguments[..arguments.len().min(1)];
        if let Some(definition) = query.definition(id) {
            return of(&definition);
        }
        if terms.is_some_and(|terms| terms.iter().map(of).all(|own| own == Derivation::Additive)) {
            return Derivation::Additive;
        }
        match &expression.operation {
            Operation::Subquery(_) => picked_from(&query.inputs(id)),
            Operation::Call(call) if let CallKind::Aggregate { function, .. } = call.kind => {
                match function {
                    Aggregate::Sum | Aggregate::Count if !call.is_distinct => Derivation::Additive,
                    Aggregate::Highest | Aggregate::Lowest | Aggregate::Pick => picked_from(first),
                    Aggregate::Gather => Derivation::Plain,
                    Aggregate::Sum
                    | Aggregate::Count
                    | Aggregate::Average
                    | Aggregate::Statistic => Derivation::Computed,
                }
            }
            Operation::Call(call) if let CallKind::Window { .. } = call.kind => {
                match call.name.as_str() {
                    "row_number" | "rank" | "dense_rank" | "ntile" => Derivation::Rank,
                    "min" | "max" | "lag" | "lead" | "first_value" | "last_value" | "nth_value" => {
                        picked_from(first)
                    }
                    _ => Derivation::Computed,
                }
            }
            _ => {
                let inputs = query.amount_operands(id);
                match (&expression.operation, inputs.first().map(of)) {
                    _ if inputs.iter().map(of).any(Derivation::is_figure) => Derivation::Computed,
                    (Operation::Cast(_), Some(inner)) => inner,
                    _ => Derivation::Plain,
                }
            }
        }
    }

    fn addend(
        &self,
        described: &Described<'_>,
        id: ExprId,
        proofs: &Proofs,
        units: &Units,
    ) -> Option<Addend> {
        let query = described.query;
        let expression = &query[id];
        if let Operation::Column(relation, _) = expression.operation {
            let is_declared = described
                .column(id)
                .is_some_and(|column| column.is_additive);
            let adds_up = is_declared || self.definition_adds_up(query, id);
            return (adds_up && proofs.unrepeated.contains(&relation)).then_some(Addend::Row);
        }
        // Averages, distinct counts and percentages do not add up, however a sum rearranges them.
        let is_an_amount = |part: ExprId| match query[part].operation {
            _ if matches!(units.unit(part), Unit::Fraction | Unit::Percent) => false,
            Operation::Column(..) if self.derivation(part).is_figure() => {
                self.definition_adds_up(query, part)
            }
            Operation::UndeclaredColumn(..) | Operation::Subquery(_) => {
                !self.involves_a_figure(part)
            }
            _ => self.derivation(part) != Derivation::Rank,
        };
        let arguments = query.arguments(id);
        let is_a_rate = |&argument: &ExprId| {
            !query.amounts(&[argument]).into_iter().all(|part| {
                // A rate that multiplies an amount, as a discount does, gives an amount.
                is_an_amount(part) || (part != argument && !self.involves_a_figure(part))
            })
        };
        let adds_up = match expression.aggregate()? {
            Aggregate::Count => true,
            Aggregate::Sum => {
                !arguments.iter().any(is_a_rate)
                    && !arguments.iter().any(|&own| {
                        self.derivation(own) == Derivation::Computed
                            && query[own].operation != Operation::Case
                    })
            }
            _ => false,
        };
        (adds_up && proofs.counted_once.contains(&id)).then_some(Addend::Group)
    }

    fn definition_adds_up(&self, query: &ResolvedQuery<'_>, column: ExprId) -> bool {
        let source = query[column]
            .relation()
            .and_then(|relation| query[relation].query());
        let definition = source.zip(query.definition(column));
        definition.is_some_and(|(source, definition)| self.adds_up(query, source, definition))
    }
}

/// The operands of an expression that only adds, scales or tidies them. A total of its values is
/// then the same expression of their totals.
fn terms_of(
    query: &ResolvedQuery<'_>,
    id: ExprId,
    units: &Units,
    is_scaled_down: bool,
) -> Option<Vec<ExprId>> {
    use BinaryOperator::{Divide, Minus, Multiply, Plus};
    let number = |id: ExprId| query[query.without_casts(id)].number();
    let has_a_point = |id: ExprId| matches!(&query[id].operation, Operation::Number(digits) if digits.contains('.'));
    let operands = &query[id].operands[..];
    let only = match (&query[id].operation, operands) {
        (Operation::Binary(Plus | Minus) | Operation::Combined, _) => {
            return Some(operands.to_vec());
        }
        (Operation::Negate, &[value]) => value,
        (Operation::Binary(Multiply), &[value, factor] | &[factor, value])
            if number(factor).is_some() =>
        {
            value
        }
        // Some engines drop the remainder when they divide by a whole number.
        (Operation::Binary(Divide), &[value, divisor]) if has_a_point(divisor) => value,
        (Operation::Cast(to), &[value])
            if keeps_cents(to, is_scaled_down) || units.unit(value) == Unit::Count =>
        {
            value
        }
        (Operation::Call(call), &[value, other]) if call.kind == CallKind::Scalar => {
            match call.name.as_str() {
                "round" if number(other) >= Some(2.0) && !is_scaled_down => value,
                "coalesce" | "ifnull" | "isnull" | "nvl" if number(other) == Some(0.0) => value,
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(vec![only])
}

/// Whether the expression divides by more than a hundred, as when an amount is given in millions.
fn scales_down(query: &ResolvedQuery<'_>, id: ExprId) -> bool {
    let number = |id: ExprId| query[query.without_casts(id)].number().map(f64::abs);
    match (&query[id].operation, &query[id].operands[..]) {
        (Operation::Binary(BinaryOperator::Divide), &[_, divisor]) => number(divisor) > Some(100.0),
        (Operation::Binary(BinaryOperator::Multiply), factors) => factors
            .iter()
            .filter_map(|&own| number(own))
            .any(|factor| factor < 0.01),
        _ => false,
    }
}

fn keeps_cents(to: &DataType, is_scaled_down: bool) -> bool {
    match to {
        DataType::Numeric(ExactNumberInfo::PrecisionAndScale(_, scale))
        | DataType::Decimal(ExactNumberInfo::PrecisionAndScale(_, scale)) => {
            *scale >= 2 && !is_scaled_down
        }
        DataType::Numeric(ExactNumberInfo::None)
        | DataType::Real
        | DataType::Float(_)
        | DataType::Float8
        | DataType::Float64
        | DataType::Double(_)
        | DataType::DoublePrecision => true,
        _ => false,
    }
}
