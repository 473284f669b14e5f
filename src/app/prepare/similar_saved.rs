//! Finds the saved query that a query is, or nearly is, so that its card can say so.

use std::sync::Arc;

use anyhow::Result;

use crate::app::viewer::Viewer;
use crate::job::query::Notes;
use crate::render::line;
use crate::sql::guard::{CheckedSql, Guard};
use crate::warehouse::Schema;

/// How many saved queries that look alike are compared with a query.
const CANDIDATES: usize = 5;

pub async fn add_to_notes(
    sql: &CheckedSql,
    viewer: Viewer<'_>,
    schema: &Arc<Schema>,
    notes: &mut Notes,
) -> Result<()> {
    let index = viewer
        .source
        .saved(&viewer.bot.store, viewer.versions().await?)
        .await?;
    let mut found = Vec::new();
    for saved in index.shaped_like(sql.text(), &viewer.reader(), CANDIDATES) {
        let Ok(saved_sql) = schema.check(&saved.sql).await else {
            continue;
        };
        let changed = changed_values(&schema.guard, &saved_sql, sql);
        found.extend(changed.map(|changed| (saved, changed)));
    }
    let Some((saved, changed)) = found.into_iter().min_by_key(|(_, changed)| changed.len()) else {
        return Ok(());
    };
    let question = line(&saved.question, 150);
    let changes = Vec::from_iter(changed.iter().map(|[old, new]| format!("{new} for {old}")));
    notes.similar_saved = Some(if changes.is_empty() {
        format!("This is the saved query for \"{question}\".")
    } else {
        let changes = line(&changes.join(", "), 300);
        format!("This is the saved query for \"{question}\", but for its values: {changes}.")
    });
    notes.cautions.extend(saved.dispute);
    Ok(())
}

/// Each value of `old` with the one in its place, where those differ. Returns `None` if anything
/// else differs.
fn changed_values(guard: &Guard, old: &CheckedSql, new: &CheckedSql) -> Option<Vec<[String; 2]>> {
    let old = guard.template(old)?;
    let new = guard.template(new)?;
    let values = Vec::from_iter(old.choices().map(|(at, _)| at));
    if !old.admits(&new, &values) {
        return None;
    }
    let pairs = old.literals.into_iter().zip(new.literals);
    let changed = pairs.filter(|(old, new)| old.text != new.text);
    Some(changed.map(|(old, new)| [old.text, new.text]).collect())
}
