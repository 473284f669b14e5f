//! The report of an investigation: the finding, its evidence, what was not checked, and every
//! result.

use super::answer::{
    NO_TABLE, caveat_blocks, caveats, first_rows, footer, preview, remainder, warning_block,
};
use super::card::heading;
use super::chart::{self, ChartInput, ChartRequest};
use super::pack::pack;
use super::table::Excerpt;
use super::{
    Block, File, Limits, Message, Part, RenderContext, bytes, count, csv, field, line, unbroken,
};
use crate::job::button::Action;
use crate::job::query::Caveats;
use crate::job::report::{Breakdown, Findings, FinishedQuery, Report};
use crate::sql::rows::{Heading, Kind, Rows};

/// Where no model has chosen any, this many results get the chart that their structure suggests.
const MAX_CHARTS: usize = 2;

/// A query, and its rows unless it failed.
type QueryAndRows<'a> = (&'a FinishedQuery, Option<&'a Rows>);

pub fn parts(report: &Report, context: &RenderContext<'_>) -> Vec<Part> {
    let findings = &report.findings;
    let rows = context.results.iter().map(Option::as_ref);
    let results = Vec::from_iter(report.queries.iter().zip(rows));
    let has_finding = !findings.finding.is_empty();

    let mut blocks = finding_blocks(report);
    for breakdown in &findings.breakdowns {
        blocks.extend(breakdown_blocks(breakdown, context.limits));
    }
    blocks.extend(caveat_blocks(&caveats_of(&report.queries)));
    blocks.extend(list("Not checked", not_checked(report)));
    // Where nothing can be attached, the tables are the only way to see the results.
    if has_finding && context.limits.file_bytes.is_some() {
        let entry = |&(query, rows): &QueryAndRows<'_>| {
            let outcome = outcome(query, rows);
            match query.purpose.trim_end_matches('.') {
                "" => format!("[{}] {outcome}", query.number),
                purpose => format!("[{}] {purpose}. {outcome}", query.number),
            }
        };
        blocks.extend(list("Queries", results.iter().map(entry).collect()));
    } else {
        for &result in &results {
            blocks.extend(table_blocks(result, findings, context.limits));
        }
    }
    blocks.extend(disagreement(&report.queries).map(Block::Text));

    let mut files = Vec::new();
    if let Some(limit) = context.limits.file_bytes {
        files = chart_files(findings, &results, context);
        for &(query, rows) in &results {
            let Some(rows) = rows else { continue };
            let (file, shortfall) = csv_file(query.number, rows, limit, context);
            files.push(file);
            blocks.extend(shortfall.map(Block::Text));
        }
    }
    let mut actions = vec![Action::Wrong];
    actions.extend(report.has_schedule_button.then_some(Action::Schedule));
    let tail = Message {
        blocks: vec![footer_of(&report.queries, context)],
        buttons: context.buttons(&actions, report.ticket.as_ref()),
    };
    let messages = pack(blocks, tail, context).into_iter();
    messages.chain(files.into_iter().map(Part::File)).collect()
}

/// A plan's held results, for an approver's eyes.
pub fn previews(
    queries: &[FinishedQuery],
    results: &[Option<Rows>],
    limits: &Limits,
) -> Vec<Message> {
    let message = |(query, rows): (&FinishedQuery, &Option<Rows>)| {
        let mut message = match rows {
            Some(rows) => preview(rows, limits),
            None => super::private(&outcome(query, None)),
        };
        message.blocks.insert(0, heading(query.number, ""));
        message
    };
    queries.iter().zip(results).map(message).collect()
}

fn finding_blocks(report: &Report) -> Vec<Block> {
    let findings = &report.findings;
    let finding = Vec::from_iter(findings.finding.iter().map(|claim| claim.cited())).join(" ");
    let mut blocks = vec![match (report.is_cut_short, finding.is_empty()) {
        (false, _) => Block::Text(finding),
        (true, false) => field("Found so far", finding),
        (true, true) => Block::Text("These are the results so far.".to_owned()),
    }];
    let partial = findings.partial_period.clone();
    blocks.extend(partial.map(warning_block));
    let evidence = findings.evidence.iter().map(|claim| claim.cited());
    blocks.extend(list("Evidence", evidence.collect()));
    blocks
}

/// Each once. A warning that only some of the queries have gives their numbers.
fn caveats_of(queries: &[FinishedQuery]) -> Caveats {
    let answered = Vec::from_iter(queries.iter().filter(|query| query.outcome.is_ok()));
    let mut all = Caveats::default();
    for query in &answered {
        all.extend(query.caveats.clone());
    }
    for warning in &mut all.warnings {
        let warned = answered
            .iter()
            .filter(|own| own.caveats.warnings.contains(warning));
        let numbers = Vec::from_iter(warned.map(|own| format!(" [{}]", own.number)));
        if numbers.len() < answered.len() {
            *warning += &numbers.concat();
        }
    }
    all
}

fn breakdown_blocks(breakdown: &Breakdown, limits: &Limits) -> [Block; 2] {
    let heading = |(at, name)| Heading::new(name, if at == 0 { Kind::Text } else { Kind::Number });
    let cells = |row: &Vec<String>| row.iter().cloned().map(Some).collect();
    let rows = Rows {
        columns: breakdown.headings.iter().enumerate().map(heading).collect(),
        rows: breakdown.rows.iter().map(cells).collect(),
        ..Rows::default()
    };
    [
        Block::Text(format!("{} [{}]", breakdown.summary, breakdown.query)),
        Block::Table(Excerpt::of(&rows, limits).table),
    ]
}

fn not_checked(report: &Report) -> Vec<String> {
    let mut entries = report.findings.not_checked.clone();
    for (number, purpose) in (report.queries.len() + 1..).zip(&report.unrun) {
        entries.push(match purpose.as_str() {
            "" => format!("Query {number} was not run."),
            _ => format!("Query {number} was not run: {purpose}"),
        });
    }
    if report.findings.is_out_of_budget {
        entries.push(
            "More queries might tell more, but this question has used its budget.".to_owned(),
        );
    }
    entries
}

/// Nothing, if there are no entries.
fn list(label: &str, entries: Vec<String>) -> Vec<Block> {
    if entries.is_empty() {
        return Vec::new();
    }
    let lines = Vec::from_iter(entries.iter().map(|entry| format!("• {}", unbroken(entry))));
    vec![
        Block::Heading(format!("{label}:")),
        Block::Text(lines.join("\n")),
    ]
}

fn table_blocks(
    (query, rows): QueryAndRows<'_>,
    findings: &Findings,
    limits: &Limits,
) -> Vec<Block> {
    let mut blocks = vec![heading(query.number, &query.purpose)];
    let mut sentences = vec![outcome(query, rows)];
    let mut table = None;
    if let Some(rows) = rows.filter(|rows| !rows.rows.is_empty()) {
        let presentation = findings.presentation_of(query);
        let written = first_rows(rows, &presentation, limits.table.rows);
        let excerpt = Excerpt::of(&written, limits);
        sentences.extend(excerpt.omission(rows));
        table = Some(Block::Table(excerpt.table));
    }
    blocks.push(Block::Text(sentences.join(" ")));
    blocks.extend(table);
    blocks
}

/// How a query ended, with all that its reader must know about what its result lacks.
fn outcome(query: &FinishedQuery, rows: Option<&Rows>) -> String {
    let rows = match (rows, &query.outcome) {
        (Some(rows), _) => rows,
        (None, Err(error)) => return format!("It failed: {}", line(error, 300)),
        (None, Ok(_)) => return "Its rows are no longer kept.".to_owned(),
    };
    let all = format!("{}.", count(rows.rows.len() as u64, "row"));
    let mut sentences = vec![remainder(rows, query.may_have_more(rows)).unwrap_or(all)];
    sentences.extend(caveats(rows));
    if query.reads_no_table() {
        sentences.push(format!("It read no table. {NO_TABLE}"));
    }
    sentences.join(" ")
}

/// A warning, unless all the results come from one snapshot.
fn disagreement(queries: &[FinishedQuery]) -> Option<String> {
    let answered = Vec::from_iter(queries.iter().filter(|query| query.outcome.is_ok()));
    let shares_a_snapshot = |one: &&FinishedQuery, next: &&FinishedQuery| {
        one.run.snapshot.is_some() && one.run.snapshot == next.run.snapshot
    };
    let groups = Vec::from_iter(answered.chunk_by(shares_a_snapshot));
    let later = groups
        .iter()
        .skip(1)
        .map(|group| format!("[{}]", group[0].number));
    (groups.len() > 1).then(|| {
        format!(
            "The data was read anew at {}, so the totals of different queries may not agree if it \
             changed meanwhile.",
            Vec::from_iter(later).join(", ")
        )
    })
}

fn chart_files(
    findings: &Findings,
    results: &[QueryAndRows<'_>],
    context: &RenderContext<'_>,
) -> Vec<File> {
    let draw = |&(query, rows): &QueryAndRows<'_>| {
        let input = ChartInput {
            rows: rows?,
            presentation: &findings.presentation_of(query),
            request: ChartRequest::Nothing,
            is_partial: query.may_have_more(rows?),
        };
        let name = format!("chart-{}-{}.png", query.number, context.turn);
        chart::file(name, &input, context.fonts).ok()
    };
    results.iter().filter_map(draw).take(MAX_CHARTS).collect()
}

/// The file, and a sentence on what it lacks, if the platform's `limit` has cut it.
pub(super) fn csv_file(
    number: usize,
    rows: &Rows,
    limit: usize,
    context: &RenderContext<'_>,
) -> (File, Option<String>) {
    let (csv, written) = csv::within(rows, limit);
    let shortfall = (written < rows.rows.len()).then(|| {
        let first = count(written as u64, "row");
        let limit = bytes(limit as u64);
        format!("The CSV of [{number}] holds only the first {first}, as a file's limit is {limit}.")
    });
    let file = File {
        name: format!("result-{number}-{}.csv", context.turn),
        bytes: csv.into(),
        description: None,
    };
    (file, shortfall)
}

pub(super) fn footer_of(queries: &[FinishedQuery], context: &RenderContext<'_>) -> Block {
    footer(None, queries.iter().map(|query| &query.approver), context)
}
