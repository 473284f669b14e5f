//! Writes random queries in which names shadow each other.
//!
//! Every value is a whole number, so that a query which names the right things also runs. The
//! writer keeps a rough idea of what is in scope, and strays from it on purpose.

use countersign::internals::sql::dialect::Dialect;

const COLUMNS: [&str; 7] = ["id", "id", "name", "email", "salary", "amount", "total"];
const RELATIONS: [&str; 7] = ["a", "b", "users", "users", "leads", "payroll", "t"];

/// A table, a CTE or a subquery, as far as the writer knows it.
#[derive(Clone)]
struct Relation {
    name: &'static str,
    columns: Vec<&'static str>,
}

pub struct Grammar {
    random: fastrand::Rng,
    engine: Dialect,
    /// The FROM items of every enclosing query.
    in_scope: Vec<Relation>,
    ctes: Vec<Relation>,
}

impl Grammar {
    pub fn new(engine: Dialect, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            engine,
            in_scope: Vec::new(),
            ctes: Vec::new(),
        }
    }

    /// `{schema}` stands where the name of the allowed schema belongs.
    pub fn statement(&mut self) -> String {
        let depth = self.random.u8(1..=3);
        self.query(depth).0
    }

    /// A query of one column, or of a `*`, with the names of its columns.
    fn query(&mut self, depth: u8) -> (String, Vec<&'static str>) {
        let outer_ctes = self.ctes.len();
        let odds = if self.ctes.is_empty() { 4 } else { 3 };
        let with = if self.ctes.len() < 4 && self.one_in(odds) {
            self.with(depth.saturating_sub(1))
        } else {
            String::new()
        };
        let (mut sql, columns) = if !with.is_empty() && self.one_in(2) {
            self.read_cte()
        } else {
            self.select(depth)
        };
        if self.one_in(10) {
            let operator = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
            let arm = if self.is_analytic() && self.one_in(2) {
                format!("({})", self.query(depth.saturating_sub(1)).0)
            } else {
                self.select(depth.saturating_sub(1)).0
            };
            sql = format!("{sql} {operator} {arm}");
        } else if self.engine != Dialect::Sqlite && self.one_in(20) {
            sql = format!("({sql})");
        }
        if self.one_in(12) {
            sql += &format!(" ORDER BY {}", self.any_column());
        }
        self.ctes.truncate(outer_ctes);
        (with + &sql, columns)
    }

    fn with(&mut self, depth: u8) -> String {
        let is_recursive = self.one_in(4);
        let mut definitions = Vec::new();
        for _ in 0..self.random.u8(1..=2) {
            let name = self.pick(&["t", "t", "users", "payroll", "payroll", "stash"]);
            let (mut body, mut columns) = match self.random.u8(..3) {
                0 => ("SELECT 1 AS id".to_owned(), vec!["id"]),
                _ if depth == 0 => self.select(0),
                _ => self.query(depth),
            };
            let mut list = String::new();
            if self.one_in(3) {
                columns = vec![self.pick(&COLUMNS)];
                list = format!("({})", self.spell(columns[0]));
            }
            if is_recursive && let Some(column) = columns.first() {
                body += &format!(" UNION SELECT {column} FROM {name}");
            }
            definitions.push(format!("{}{list} AS ({body})", self.spell(name)));
            self.ctes.push(Relation { name, columns });
        }
        format!(
            "WITH {}{} ",
            if is_recursive { "RECURSIVE " } else { "" },
            definitions.join(", ")
        )
    }

    fn read_cte(&mut self) -> (String, Vec<&'static str>) {
        let cte = self.ctes[self.ctes.len() - 1].clone();
        (format!("SELECT * FROM {}", cte.name), cte.columns)
    }

    fn select(&mut self, depth: u8) -> (String, Vec<&'static str>) {
        let outer = self.in_scope.len();
        let from = if self.one_in(7) {
            String::new()
        } else {
            format!(" FROM {}", self.from(depth))
        };
        let (item, columns) = self.item(depth, outer);
        let distinct = match self.random.u8(..30) {
            0 => "DISTINCT ".to_owned(),
            1 if matches!(
                self.engine,
                Dialect::Postgres | Dialect::Duckdb | Dialect::Clickhouse
            ) =>
            {
                format!("DISTINCT ON ({}) ", self.expression(0))
            }
            _ => String::new(),
        };
        let mut sql = format!("SELECT {distinct}{item}{from}");
        for (clause, odds) in [("WHERE 0 <", 5), ("GROUP BY", 14), ("HAVING 0 <", 14)] {
            if self.one_in(odds) {
                sql += &format!(" {clause} {}", self.expression(depth));
            }
        }
        if matches!(self.engine, Dialect::Duckdb | Dialect::Clickhouse) && self.one_in(14) {
            sql += &format!(" QUALIFY row_number() OVER () < {}", self.expression(0));
        }
        if item.contains("OVER w") {
            sql += &format!(" WINDOW w AS (ORDER BY {})", self.expression(0));
        }
        if self.one_in(7) {
            sql += &format!(" ORDER BY {}", self.expression(depth));
        }
        if self.one_in(6) {
            sql += &self.limit(depth);
        }
        self.in_scope.truncate(outer);
        (sql, columns)
    }

    fn limit(&mut self, depth: u8) -> String {
        match (self.random.u8(..8), self.engine) {
            (0, Dialect::Postgres | Dialect::Sqlite) => {
                format!(" LIMIT {}", self.expression(depth))
            }
            (1, Dialect::Postgres | Dialect::Sqlite) => {
                format!(" LIMIT 2 OFFSET {}", self.expression(0))
            }
            (2, Dialect::Postgres) => format!(" FETCH FIRST {} ROWS ONLY", self.column()),
            (0 | 1, Dialect::Clickhouse) => format!(" LIMIT 1 BY {} LIMIT 1", self.column()),
            _ => " LIMIT 1".to_owned(),
        }
    }

    fn item(&mut self, depth: u8, outer: usize) -> (String, Vec<&'static str>) {
        let own = self.in_scope[outer..].to_vec();
        match self.random.u8(..16) {
            0 => (
                "*".to_owned(),
                own.iter()
                    .flat_map(|relation| relation.columns.clone())
                    .collect(),
            ),
            1 => {
                let relation = self.relation();
                (
                    format!("{}.*", self.qualifier(relation.name)),
                    relation.columns,
                )
            }
            2 => (format!("sum({}) OVER w", self.expression(0)), Vec::new()),
            7 if self.is_analytic() => {
                let form = self.pick(&[
                    "* EXCLUDE (email, salary)",
                    "* EXCEPT (email, salary)",
                    "* REPLACE (1 AS email, 1 AS salary)",
                    "* EXCEPT (@n)",
                    "COLUMNS('@n')",
                    "@n: @c",
                    "1 AS @n, @n + 1 AS total",
                    "@c AS @n, @n AS id",
                    "@r",
                ]);
                (self.fill(form), Vec::new())
            }
            3..7 => {
                let relation = self.relation();
                let column = self.pick(&relation.columns);
                (self.spell(column), vec![column])
            }
            _ => {
                let alias = self.pick(&COLUMNS);
                let expression = self.expression(depth);
                (
                    format!(
                        "{expression} {}{}",
                        self.pick(&["AS ", "AS ", ""]),
                        self.alias(alias)
                    ),
                    vec![alias],
                )
            }
        }
    }

    fn from(&mut self, depth: u8) -> String {
        let mut sql = self.source(depth);
        while self.one_in(4) {
            let right = self.source(depth);
            sql += &match self.random.u8(..6) {
                0 => format!(" NATURAL JOIN {right}"),
                1 => format!(" JOIN {right} USING ({})", self.any_column()),
                2 => format!(" JOIN {right} ON 0 < {}", self.expression(depth)),
                3 => format!(
                    " LEFT JOIN {right} ON {} = {}",
                    self.expression(0),
                    self.expression(0)
                ),
                4 if matches!(self.engine, Dialect::Duckdb | Dialect::Clickhouse) => {
                    let kind = self.pick(&["SEMI", "ANTI", "LEFT ANY", "ASOF", "LEFT ARRAY"]);
                    match kind {
                        "LEFT ARRAY" => self.fill(" LEFT ARRAY JOIN [@c] AS @n"),
                        _ => format!(" {kind} JOIN {right} USING ({})", self.any_column()),
                    }
                }
                _ => format!(", {right}"),
            };
        }
        sql
    }

    fn source(&mut self, depth: u8) -> String {
        if !self.in_scope.is_empty() && self.one_in(5) {
            return self.decoy();
        }
        let (sql, mut relation) = match self.random.u8(..if depth == 0 { 12 } else { 18 }) {
            0..7 if !self.ctes.is_empty() => {
                let cte = self.ctes[self.random.usize(..self.ctes.len())].clone();
                (self.spell(cte.name), cte)
            }
            0..11 => self.table(),
            11 => self.table_function(),
            12 => {
                let joined = format!("({} CROSS JOIN {})", self.source(0), self.source(0));
                if self.engine == Dialect::Mysql || self.one_in(2) {
                    return joined;
                }
                (
                    joined,
                    Relation {
                        name: "",
                        columns: COLUMNS.to_vec(),
                    },
                )
            }
            _ => {
                let lateral = if self.engine != Dialect::Sqlite && self.one_in(4) {
                    "LATERAL "
                } else {
                    ""
                };
                let (query, columns) = self.query(depth - 1);
                (
                    format!("{lateral}({query})"),
                    Relation { name: "", columns },
                )
            }
        };
        let mut suffix = String::new();
        if relation.name.is_empty() || self.one_in(3) {
            relation.name = self.pick(&RELATIONS);
            suffix = format!(" {}", self.spell(relation.name));
            if (self.engine == Dialect::Postgres || self.is_analytic()) && self.one_in(8) {
                relation.columns = vec![self.pick(&COLUMNS)];
                suffix += &format!("({})", relation.columns[0]);
            }
        }
        if sql == "users" && self.one_in(12) {
            suffix += match self.engine {
                Dialect::Sqlite => self.pick(&[" INDEXED BY by_pay", " NOT INDEXED"]),
                Dialect::Postgres => " TABLESAMPLE SYSTEM (100)",
                Dialect::Mysql => {
                    self.pick(&[" FORCE INDEX (by_pay)", " USE INDEX FOR ORDER BY (by_pay)"])
                }
                Dialect::Clickhouse => {
                    self.pick(&[" FINAL", " PREWHERE salary > 1", " PREWHERE id > 1"])
                }
                _ => " TABLESAMPLE BERNOULLI (100)",
            };
        }
        self.in_scope.push(relation);
        sql + &suffix
    }

    /// A subquery that poses as a relation that is in scope, with one of its columns.
    fn decoy(&mut self) -> String {
        let original = self.relation();
        let column = self.pick(&original.columns);
        let name = if self.one_in(2) {
            original.name
        } else {
            self.pick(&RELATIONS)
        };
        let quote = if self.engine == Dialect::Mysql {
            '`'
        } else {
            '"'
        };
        let item = match (self.random.u8(..12), self.engine) {
            (0, _) => format!("1 AS {quote} {column}{quote}"),
            (1, _) => format!("1 AS {quote}{column} {quote}"),
            (2, _) => format!("1 AS {quote}{}{quote}", column.replace('a', "á")),
            (3, Dialect::Mysql) => format!("N'1' '{column}'"),
            (3, Dialect::Postgres) => format!("(one.*) AS {column} FROM (SELECT 1) one"),
            _ => format!("1 AS {column}"),
        };
        self.in_scope.push(Relation {
            name,
            columns: vec![column],
        });
        format!("(SELECT {item}) {name}")
    }

    fn table(&mut self) -> (String, Relation) {
        let (name, columns): (&str, &[&str]) = match self.random.u8(..24) {
            0..11 => (
                "users",
                &["id", "id", "id", "name", "name", "name", "email", "salary"],
            ),
            11..16 => ("leads", &["id", "email"]),
            16..19 => ("orders", &["id", "total"]),
            19..21 => ("contacts", &["id", "name"]),
            21 => ("user", &["id"]),
            22 => ("payroll", &["id", "amount"]),
            _ => ("stash", &["id", "amount"]),
        };
        let prefix = match self.random.u8(..20) {
            0..3 => "{schema}.",
            3 if self.engine == Dialect::Postgres => "ONLY ",
            _ => "",
        };
        (
            format!("{prefix}{}", self.spell(name)),
            Relation {
                name,
                columns: columns.to_vec(),
            },
        )
    }

    fn table_function(&mut self) -> (String, Relation) {
        let argument = self.expression(0);
        let column = if self.engine == Dialect::Sqlite {
            "value"
        } else {
            self.pick(&COLUMNS)
        };
        let engine = self.engine;
        let sql = match engine {
            Dialect::Sqlite => format!("json_each({argument})"),
            Dialect::Postgres if self.one_in(2) => format!("unnest(ARRAY[{argument}])"),
            Dialect::Postgres => format!("generate_series({argument}, 9)"),
            Dialect::Mysql => format!(
                "JSON_TABLE(json_array({argument}), '$[*]' COLUMNS ({column} INT PATH '$'))"
            ),
            Dialect::Clickhouse => format!("view(SELECT {argument} AS {column})"),
            _ => format!("unnest(ARRAY[{argument}])"),
        };
        (
            sql,
            Relation {
                name: "",
                columns: vec![column],
            },
        )
    }

    fn expression(&mut self, depth: u8) -> String {
        let inner = depth.saturating_sub(1);
        match self.random.u8(..if depth == 0 { 12 } else { 26 }) {
            0..9 => self.column(),
            9 | 10 => "1".to_owned(),
            11 => self.oddity(),
            12 => format!("{} + {}", self.expression(inner), self.expression(inner)),
            13 => format!("max({})", self.expression(inner)),
            14 => format!(
                "CASE WHEN EXISTS ({}) THEN 1 ELSE 2 END",
                self.query(inner).0
            ),
            15 => format!(
                "CASE WHEN {} IN ({}) THEN 1 ELSE 2 END",
                self.column(),
                self.query(inner).0
            ),
            16 => {
                let clause = self.pick(&["PARTITION BY", "ORDER BY"]);
                format!("count(*) OVER ({clause} {})", self.expression(inner))
            }
            _ => {
                let query = self.query(inner).0;
                let has_limit = query.ends_with("LIMIT 1") || query.ends_with("ONLY");
                format!("({query}{})", if has_limit { "" } else { " LIMIT 1" })
            }
        }
    }

    /// A place for a name that only one engine has.
    fn oddity(&mut self) -> String {
        let forms: &[&str] = match self.engine {
            Dialect::Sqlite => &[
                "@r.rowid",
                "@r.'@n'",
                "@c IN @r",
                "count(*) FILTER (WHERE @c > 2)",
                "length(group_concat(1 ORDER BY @c))",
                "@c ISNULL",
                "(@c) COLLATE nocase",
                "(id = \"@n\")",
                "count(*) OVER (ROWS @c PRECEDING)",
                "(1 LIKE 1 ESCAPE @c)",
            ],
            Dialect::Postgres => &[
                "length(@r::text)",
                "length(@r.concat)",
                "length(to_json(@r.*)::text)",
                "(@r).@n",
                "(SELECT max(xmin::text::int) FROM users)",
                "(ARRAY[4, 5, 6, 7])[@c]",
                "cardinality((ARRAY[4, 5, 6, 7])[1:@c])",
                "count(*) FILTER (WHERE @c > 2)",
                "(array_agg(1 ORDER BY @c))[1]",
                "percentile_disc(0.5) WITHIN GROUP (ORDER BY @c)",
                "extract(day FROM make_interval(days => @c))",
                "length(substring('abcdefgh' FROM 1 FOR @c))",
                "('a' LIKE 'a' ESCAPE @c)::int",
                "grouping(@c)",
            ],
            Dialect::Mysql => &[
                "@r._rowid",
                "length(group_concat(1 ORDER BY @c))",
                "group_concat(id LIMIT @c)",
                "day('2020-01-01' + INTERVAL @c DAY)",
                "timestampdiff(DAY, '2020-01-01', makedate(2020, @c))",
                "(9 MOD @c)",
                "(! @c)",
                "(BINARY @c)",
                "length(trim(@c FROM '1234'))",
                "json_value(json_object('a', @c), '$.a')",
                "convert(@c, SIGNED)",
            ],
            Dialect::Duckdb => &[
                "length(@r::text)",
                "length(to_json(@r)::text)",
                "@r['@n']",
                "length(@r -> '@n')",
                "(@r).@n",
                "@r.rowid",
                "#3",
                "@n.abs()",
                "(@c).abs()",
                "max(COLUMNS('@n'))",
                "list_sum(list_transform([1], lambda @n: @n + @c))",
                "list_sum(list_transform([@n], lambda @n: @n))",
                "list_sum([@n FOR @n IN [@c]])",
                "{'a': @c}.a",
                "{@n: @c}.@n",
                "struct_pack(@n).@n",
                "struct_pack(@n := @c).@n",
                "[4, 5, 6, 7][@c]",
                "len([4, 5, 6, 7][1:@c])",
                "count(*) FILTER (@c > 2)",
                "first(id ORDER BY @c)",
                "(@c IN @n)::int",
            ],
            Dialect::Clickhouse => &[
                "(@c IN @r)",
                "(@c IN (@r))",
                "in(@c, @r)",
                "notIn(@c, @r)",
                "@n.null",
                "`@n.null`",
                "@r._part_offset",
                "length(_part)",
                "max(COLUMNS('@n'))",
                "cityHash64(*)",
                "tuple(@r.*).3",
                "arraySum(@n -> @n + @c, [1])",
                "arraySum(@n -> @n, [@n])",
                "arraySum((@n, x) -> @n + x, [1], [@c])",
                "(@c AS @n)",
                "sumIf(1, @c > 2)",
                "quantileExact(0.5)(@c)",
                "(@c > 2 ? 1 : 2)",
                "tuple(@c).1",
                "toDayOfMonth(toDate(1) + INTERVAL @c DAY)",
            ],
            _ => &[
                "cardinality(filter(ARRAY[1, 2, 3], @n -> @n < @c))",
                "transform(ARRAY[@n], @n -> @n)[1]",
                "CAST(ROW(@c) AS ROW(@n integer)).@n",
                "ROW(@c)[1]",
                "length(json_format(CAST(@r AS json)))",
                "count(@r.*)",
                "element_at(ARRAY[4, 5, 6, 7], @c + 1)",
                "count(*) FILTER (WHERE @c > 2)",
                "array_agg(id ORDER BY @c)[1]",
                "try(9 / @c)",
                "length(substring('abcdefgh' FROM 1 FOR @c))",
                "grouping(@c)",
            ],
        };
        let form = self.pick(forms);
        self.fill(form)
    }

    /// Puts a column for `@c`, a relation's name for `@r`, and a bare name of its own for `@n`.
    fn fill(&mut self, form: &str) -> String {
        let relation = self.relation();
        let name = self.pick(&relation.columns);
        form.replace("@c", &self.column())
            .replace("@r", relation.name)
            .replace("@n", name)
    }

    fn column(&mut self) -> String {
        let relation = self.relation();
        let column = if self.one_in(10) {
            self.pick(&COLUMNS)
        } else {
            self.pick(&relation.columns)
        };
        let column = self.spell(column);
        if self.one_in(2) {
            column
        } else {
            format!("{}.{column}", self.qualifier(relation.name))
        }
    }

    fn any_column(&mut self) -> String {
        let column = self.pick(&COLUMNS);
        self.spell(column)
    }

    fn qualifier(&mut self, name: &str) -> String {
        let schema = if self.one_in(4) { "{schema}." } else { "" };
        format!("{schema}{}", self.spell(name))
    }

    /// Mostly the innermost relation.
    fn relation(&mut self) -> Relation {
        let mut relation = match self.in_scope.len() {
            0 => Relation {
                name: self.pick(&RELATIONS),
                columns: Vec::new(),
            },
            length if self.one_in(2) => self.in_scope[length - 1].clone(),
            length => self.in_scope[self.random.usize(..length)].clone(),
        };
        if relation.columns.is_empty() {
            relation.columns = COLUMNS.to_vec();
        }
        relation
    }

    fn alias(&mut self, name: &str) -> String {
        if matches!(
            self.engine,
            Dialect::Sqlite | Dialect::Mysql | Dialect::Duckdb
        ) && self.one_in(15)
        {
            format!("'{name}'")
        } else {
            self.spell(name)
        }
    }

    fn spell(&mut self, name: &str) -> String {
        let quote = if self.engine == Dialect::Mysql {
            '`'
        } else {
            '"'
        };
        match self.random.u8(..60) {
            0..4 => format!("{quote}{name}{quote}"),
            4 => name.to_uppercase(),
            5 => format!("{quote}{}{quote}", name.to_uppercase()),
            6 => format!("{quote} {name}{quote}"),
            7 => format!("{quote}{}{quote}", name.replace('a', "á").replace('i', "İ")),
            8 if self.engine == Dialect::Sqlite => format!("[{name}]"),
            8 if self.engine == Dialect::Clickhouse => format!("`{}`", name.replace('a', "\\x61")),
            _ => name.to_owned(),
        }
    }

    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options[self.random.usize(..options.len())]
    }

    fn is_analytic(&self) -> bool {
        matches!(
            self.engine,
            Dialect::Duckdb | Dialect::Clickhouse | Dialect::Trino
        )
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.random.u8(..odds) == 0
    }
}
