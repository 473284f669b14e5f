//! The unit of each number, as far as its expression or a declaration gives one.
//!
//! A quotient is a fraction only if stored amounts cancel out in it. `avg(churn)` may be a fraction
//! or a percentage, and nothing in the query says which.

use sqlparser::ast::BinaryOperator;

use super::Described;
use crate::sql::guard::resolved::{Aggregate, CallKind, ExprId, Operation};
use crate::sql::result_shape::Unit;

/// The measure of each expression, by its id.
pub struct Units(Vec<Measure>);

/// How a number is made of stored amounts and constants.
#[derive(Clone, Default, PartialEq)]
enum Measure {
    #[default]
    Unknown,
    /// Zero or NULL, which goes with any unit.
    Nothing,
    Known(Product),
}

/// Stored amounts, multiplied and divided, times a constant.
#[derive(Clone, PartialEq)]
struct Product {
    /// The number of stored amounts that are multiplied, less the number that are divided by.
    degree: i32,
    factor: f64,
    /// Whether the value has been divided by anything but a constant.
    is_ratio: bool,
    is_constant: bool,
    /// Whether the value grows with the number of rows, as a sum and a count do.
    is_total: bool,
    /// The unit of the stored amount, if the value is a sum, an average or a choice of just one.
    unit: Unit,
}

impl Units {
    pub(super) fn of(described: &Described<'_>) -> Self {
        let mut units = Self(Vec::new());
        for id in (0..described.query.expressions.len()).map(ExprId) {
            let measure = units.measure(described, id);
            units.0.push(measure);
        }
        units
    }

    pub(super) fn unit(&self, id: ExprId) -> Unit {
        let Measure::Known(product) = &self.0[id.0] else {
            return Unit::Unknown;
        };
        let is = |factor: f64| (product.factor - factor).abs() < 1e-9;
        let may_be_a_ratio = !product.is_total && !matches!(product.unit, Unit::Named(_));
        match (product.degree, product.is_ratio) {
            _ if product.is_constant => Unit::Unknown,
            (0, true) if is(1.0) => Unit::Fraction,
            (0, true) if is(100.0) => Unit::Percent,
            _ if is(100.0) && may_be_a_ratio => Unit::TimesHundred,
            _ if is(1.0) => product.unit.clone(),
            _ => Unit::Unknown,
        }
    }

    fn measure(&self, described: &Described<'_>, id: ExprId) -> Measure {
        use BinaryOperator as Op;
        let query = described.query;
        let of = |id: ExprId| self.0[id.0].clone();
        let alike = |ids: &[ExprId]| {
            ids.iter()
                .map(|&id| of(id))
                .fold(Measure::Nothing, Measure::beside)
        };
        let column = described.column(id);
        if let Some(unit) = column.and_then(|column| column.unit.clone()) {
            return Measure::declared(unit);
        }
        if let Some(definition) = query.definition(id) {
            return of(definition);
        }
        match (&query[id].operation, &query[id].operands[..]) {
            (Operation::Column(..), _) if let Some((table, column)) = query.stored_column(id) => {
                match column.is_boolean() {
                    true => Measure::count(),
                    false => Measure::amount(Unit::OfColumn(crate::ids::digest([
                        &table.name.table,
                        &column.name,
                    ]))),
                }
            }
            (Operation::UndeclaredColumn(..), _)
                if !query.inputs(id).iter().any(|&own| query[own].has_aggregate) =>
            {
                Measure::amount(Unit::Unknown)
            }
            (Operation::Null, _) => Measure::Nothing,
            (Operation::Number(_), _) => query[id]
                .number()
                .map_or(Measure::Unknown, Measure::constant),
            (Operation::Cast(_) | Operation::Negate, &[value]) => of(value),
            (Operation::Binary(Op::Plus | Op::Minus) | Operation::Combined, operands) => {
                alike(operands)
            }
            (Operation::Binary(Op::Multiply), &[left, right]) => of(left).times(of(right)),
            (Operation::Binary(Op::Divide), &[left, right]) => of(left).divided_by(of(right)),
            (Operation::IsNotDistinct, _) => Measure::Unknown,
            _ if query.is_test(id) => Measure::count(),
            (Operation::Case, _) => alike(&query.amount_operands(id)).varying(),
            (Operation::Subquery(_), _) => alike(&query.inputs(id)),
            (Operation::Call(call), _) if call.kind != CallKind::Unknown => {
                match (
                    Aggregate::named(&call.name, call.arguments),
                    call.name.as_str(),
                    query.arguments(id),
                ) {
                    (Some(Aggregate::Count), ..)
                    | (_, "uniq" | "uniqexact" | "approx_count_distinct" | "approx_distinct", _) => {
                        Measure::count().summed()
                    }
                    (Some(Aggregate::Average), _, &[value]) => of(value).averaged(),
                    (Some(Aggregate::Sum), _, &[value]) => of(value).summed(),
                    (Some(Aggregate::Highest | Aggregate::Lowest), _, &[value]) => of(value),
                    (_, "percent_rank" | "cume_dist" | "ratio_to_report", _) => {
                        Measure::declared(Unit::Fraction)
                    }
                    (
                        _,
                        "safe_divide" | "div0" | "div0null" | "ieee_divide" | "divide",
                        &[left, right],
                    ) => of(left).divided_by(of(right)),
                    (_, "coalesce" | "ifnull" | "nvl" | "greatest" | "least", values)
                    | (_, "isnull", values @ [_, _]) => alike(values),
                    (
                        _,
                        "round" | "abs" | "nullif" | "median" | "lag" | "lead" | "first_value"
                        | "last_value" | "any_value" | "tofloat64",
                        &[value, ..],
                    ) => of(value),
                    _ => Measure::Unknown,
                }
            }
            _ => Measure::Unknown,
        }
    }
}

impl Product {
    fn is_pure_number(&self) -> bool {
        self.is_constant || (self.is_ratio && self.degree == 0)
    }
}

impl Measure {
    fn amount(unit: Unit) -> Self {
        Self::Known(Product {
            degree: 1,
            factor: 1.0,
            is_ratio: false,
            is_constant: false,
            is_total: false,
            unit,
        })
    }

    /// A number of rows, or a boolean that counts as 1 or 0.
    fn count() -> Self {
        Self::amount(Unit::Count).with(|count| count.degree = 0)
    }

    fn constant(number: f64) -> Self {
        if number == 0.0 {
            return Self::Nothing;
        }
        Self::Known(Product {
            degree: 0,
            factor: number,
            is_ratio: false,
            is_constant: true,
            is_total: false,
            unit: Unit::Count,
        })
    }

    fn declared(unit: Unit) -> Self {
        let factor = match unit {
            Unit::Fraction => 1.0,
            Unit::Percent => 100.0,
            named => return Self::amount(named),
        };
        Self::Known(Product {
            degree: 0,
            factor,
            is_ratio: true,
            is_constant: false,
            is_total: false,
            unit: Unit::Unknown,
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Product)) -> Self {
        if let Self::Known(product) = &mut self {
            change(product);
        }
        self
    }

    /// `CASE WHEN … THEN 1 ELSE 0 END` is no constant, though each of its results is.
    fn varying(self) -> Self {
        self.with(|product| product.is_constant = false)
    }

    /// A sum of ratios is no ratio.
    fn summed(self) -> Self {
        match self {
            Self::Known(product) if product.is_ratio && product.degree == 0 => Self::Unknown,
            other => other.varying().with(|product| product.is_total = true),
        }
    }

    /// The average of ones and zeros is the share of the ones.
    fn averaged(self) -> Self {
        self.varying()
            .with(|product| product.is_ratio |= product.degree == 0 && !product.is_total)
    }

    /// The measure of a sum or a difference of the two, or of a choice between them.
    fn beside(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            (Self::Known(one), Self::Known(other))
                if (one.degree, one.factor) == (other.degree, other.factor) =>
            {
                let are_constants = one.is_constant && other.is_constant;
                Self::Known(Product {
                    is_ratio: one.is_ratio || other.is_ratio,
                    is_constant: are_constants,
                    is_total: one.is_total || other.is_total,
                    unit: if one.unit == other.unit {
                        one.unit
                    } else {
                        Unit::Unknown
                    },
                    ..other
                })
            }
            _ => Self::Unknown,
        }
    }

    fn times(self, other: Self) -> Self {
        let (Self::Known(one), Self::Known(other)) = (self, other) else {
            return Self::Unknown;
        };
        Self::Known(Product {
            degree: one.degree.saturating_add(other.degree),
            factor: one.factor * other.factor,
            is_ratio: one.is_ratio || other.is_ratio,
            is_constant: one.is_constant && other.is_constant,
            is_total: (one.is_total || other.is_total) && !(one.is_ratio || other.is_ratio),
            // A constant or a ratio leaves an amount in its unit.
            unit: match (one.is_pure_number(), other.is_pure_number()) {
                (true, _) => other.unit,
                (_, true) => one.unit,
                _ => Unit::Unknown,
            },
        })
    }

    fn divided_by(self, divisor: Self) -> Self {
        self.times(divisor.with(|divisor| {
            divisor.degree = divisor.degree.saturating_neg();
            divisor.factor = divisor.factor.recip();
            divisor.is_ratio |= !divisor.is_constant;
        }))
    }
}
