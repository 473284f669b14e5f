//! A plan: several reads on one card, under one approval.

use serde::{Deserialize, Serialize};

use super::report::Findings;
use super::{Draft, Rationale};

/// How many queries one card can hold.
pub const MAX_PLAN_QUERIES: usize = 5;

/// What makes a draft the first query of a plan. Each query's purpose is its own explanation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The queries after the first. None of them has a plan of its own.
    pub further: Vec<Draft>,
    /// What the model says of the plan as a whole.
    pub rationale: Rationale,
    /// How many queries the turn had run before. This plan's are numbered on from there.
    pub earlier_queries: usize,
    /// What the model has made of those.
    pub found: Option<Findings>,
}

/// Where a turn's next plan goes among its queries.
#[derive(Clone, Copy)]
pub struct PlanRoom {
    pub first_number: usize,
    /// How many queries it may hold.
    pub queries: usize,
}

impl PlanRoom {
    /// That of a turn which has run nothing yet.
    pub const FIRST: Self = Self {
        first_number: 1,
        queries: MAX_PLAN_QUERIES,
    };
}

impl Draft {
    /// Makes one draft of several, unless there are none.
    pub fn of_plan(queries: Vec<Self>, plan: Plan) -> Option<Self> {
        let mut queries = queries.into_iter();
        let first = queries.next()?;
        let further = queries.collect();
        Some(Self {
            plan: Some(Box::new(Plan { further, ..plan })),
            ..first
        })
    }

    /// The opposite of [`Self::of_plan`].
    pub fn into_queries(mut self) -> (Vec<Self>, Option<Plan>) {
        let mut plan = self.plan.take().map(|plan| *plan);
        let mut queries = vec![self];
        queries.extend(plan.iter_mut().flat_map(|plan| plan.further.drain(..)));
        (queries, plan)
    }

    /// Its own query, and then any others of its plan.
    pub fn queries(&self) -> impl Iterator<Item = &Self> {
        let further = self.plan.iter().flat_map(|plan| &plan.further);
        std::iter::once(self).chain(further)
    }

    /// The number by which people know the query at this place.
    pub fn number_of(&self, place: usize) -> usize {
        let earlier = self.plan.as_ref().map_or(0, |plan| plan.earlier_queries);
        earlier + place + 1
    }

    /// All its SQL as one text, as a person would edit it. In a plan, each purpose is a comment.
    pub fn whole_text(&self) -> String {
        if self.plan.is_none() {
            return self.sql.text().to_owned();
        }
        let statement = |query: &Self| match query.rationale.explanation.as_str() {
            "" => format!("{};", query.sql.text()),
            purpose => format!("-- {purpose}\n{};", query.sql.text()),
        };
        Vec::from_iter(self.queries().map(statement)).join("\n\n")
    }

    /// The tables that any of its queries names, each once.
    pub fn tables(&self) -> Vec<&str> {
        let mut tables = Vec::new();
        for table in self.queries().flat_map(|query| &query.sql.facts().tables) {
            if !tables.contains(&table.as_str()) {
                tables.push(table.as_str());
            }
        }
        tables
    }
}
