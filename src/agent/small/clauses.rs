//! A small model's query split into clauses, and the mistakes in it that code corrects.

/// One query of the short SQL, as the pieces of each clause. A subquery counts as one piece.
#[derive(Default)]
pub struct Clauses {
    pub is_distinct: bool,
    pub selected: Vec<Vec<String>>,
    pub from: String,
    pub filter: Vec<String>,
    pub groups: Vec<Vec<String>>,
    pub having: Vec<String>,
    pub order: Vec<String>,
    pub limit: Option<String>,
}

const SUMS: [&str; 3] = ["COUNT", "SUM", "AVG"];

impl Clauses {
    /// `pieces` are those of a query that fits the grammar, without the closing semicolon or
    /// bracket.
    pub fn read(pieces: Vec<String>) -> Self {
        let mut clauses = Self::default();
        let mut lists = [Vec::new(), Vec::new()];
        let mut clause = String::new();
        for piece in pieces {
            match (piece.as_str(), clause.as_str()) {
                ("SELECT" | "FROM" | "WHERE" | "GROUP" | "HAVING" | "ORDER" | "LIMIT", _) => {
                    clause = piece
                }
                ("BY", _) => {}
                ("DISTINCT", "SELECT") if lists[0].is_empty() => clauses.is_distinct = true,
                (_, "SELECT") => lists[0].push(piece),
                (_, "FROM") => clauses.from = piece,
                (_, "WHERE") => clauses.filter.push(piece),
                (_, "GROUP") => lists[1].push(piece),
                (_, "HAVING") => clauses.having.push(piece),
                (_, "ORDER") => clauses.order.push(piece),
                (_, _) => clauses.limit = Some(piece),
            }
        }
        [clauses.selected, clauses.groups] = lists.map(|list| {
            let items = list
                .split(|piece| piece == ",")
                .filter(|item| !item.is_empty());
            items.map(<[String]>::to_vec).collect()
        });
        clauses
    }

    /// Every piece that may name a column.
    pub fn pieces(&self) -> impl Iterator<Item = &String> {
        let listed = self.selected.iter().chain(&self.groups);
        listed
            .chain([&self.filter, &self.having, &self.order])
            .flatten()
    }

    /// Whether the query has an aggregate or a GROUP BY.
    pub fn aggregates(&self) -> bool {
        self.pieces().any(|piece| is_aggregate(piece)) || !self.groups.is_empty()
    }

    /// Moves a lone condition on an aggregate from WHERE to HAVING, and groups by every plain
    /// column that is selected beside a sum, a count or an average.
    pub fn fix_grouping(&mut self) {
        let is_one_test = !self
            .filter
            .iter()
            .any(|piece| piece == "AND" || piece == "OR");
        if is_one_test
            && self.having.is_empty()
            && self.filter.iter().any(|piece| is_aggregate(piece))
        {
            self.having = std::mem::take(&mut self.filter);
        }
        let has_a_sum = self.pieces().any(|piece| SUMS.contains(&piece.as_str()));
        if !has_a_sum && self.groups.is_empty() {
            return;
        }
        for item in &self.selected {
            let is_plain = item
                .iter()
                .any(|piece| piece.contains('.') && !piece.starts_with('('))
                && !item.iter().any(|piece| is_aggregate(piece));
            if is_plain && !self.groups.contains(item) {
                self.groups.push(item.clone());
            }
        }
    }

    /// Removes a selected column that WHERE sets equal to a string, since it could only repeat that
    /// string. The select list is never left empty.
    pub fn drop_constant_columns(&mut self) {
        let filter = &self.filter;
        let is_known = |item: &Vec<String>| {
            let is_fixed = |test: &[String]| {
                test[..1] == item[..] && test[1] == "=" && test[2].starts_with('\'')
            };
            !filter.contains(&"OR".to_owned()) && filter.windows(3).any(is_fixed)
        };
        if !self.selected.iter().all(is_known) {
            self.selected.retain(|item| !is_known(item));
        }
    }

    /// In a query with a limit, removes the selected figure that the rows are ordered by, unless
    /// nothing else is selected.
    pub fn keep_names_only(&mut self) {
        let order = &self.order;
        let is_the_rank = |item: &Vec<String>| order.starts_with(item);
        if self.limit.is_some() && !self.selected.iter().all(is_the_rank) {
            self.selected.retain(|item| !is_the_rank(item));
        }
    }
}

fn is_aggregate(piece: &str) -> bool {
    SUMS.contains(&piece) || piece == "MIN" || piece == "MAX"
}
