//! A follow-up grant's way in and out: what its form offers, what that gives, and what ends it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::column_boxes::{self, OfferedTable, TableBoxes};
use crate::agent::{PromptSchema, Taught};
use crate::app::bot::Bot;
use crate::ids::ApprovalId;
use crate::job::Work;
use crate::job::audience::Reader;
use crate::job::button::Ticket;
use crate::job::grant::{Grant, GrantTerms, HeldGrant, Holder, Scope};
use crate::job::notice::Notice;
use crate::job::people::Actor;
use crate::job::query::Query;
use crate::job::question::Question;
use crate::job::refusal::ActRefusal;
use crate::job::turn::Turn;
use crate::sql::catalog::{Column, ColumnName, ForeignKey, Table};
use crate::sql::column_set::ColumnSet;
use crate::sql::sensitive::looks_personal_or_secret;
use crate::system::runtime::{offload, run_on};

/// The boxes for a waiting card. A catalog may have to be read for them, which is no work for the
/// thread that acknowledges clicks.
pub async fn offer(
    bot: &Arc<Bot>,
    question: &Question,
) -> Result<Result<Vec<TableBoxes>, ActRefusal>> {
    let Some(revision) = question.revision() else {
        return Ok(Err(ActRefusal::Stale));
    };
    let queries = revision.proposal.queries().to_vec();
    let turn = question.turn.clone();
    let own_bot = bot.clone();
    let gather = async move {
        let bot = own_bot;
        let prompt_schema = match prompt_schema(&bot, &turn).await? {
            Ok(prompt_schema) => prompt_schema,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let address = bot.store.address_of(&turn.thread).await?;
        let reader = Reader::of_thread(&turn.thread, &address.context("the turn has no thread")?);
        let versions = bot.store.versions(&turn.database).await?;
        let source = &bot.sources[&turn.database];
        let taught = source
            .taught(&bot.store, &reader, &prompt_schema, versions)
            .await?;
        let granted = unexpired(&bot, &turn).await?.map(|grant| grant.columns);
        let list = move || {
            let offered = offered_tables(
                &queries,
                &granted.unwrap_or_default(),
                &prompt_schema,
                &taught,
            );
            column_boxes::boxes(&offered, &prompt_schema.catalog)
        };
        Ok(Ok(offload(list).await))
    };
    run_on(&bot.workers_thread, gather).await
}

/// What a filled-in form grants.
pub async fn read(
    bot: &Arc<Bot>,
    turn: &Turn,
    text: String,
) -> Result<Result<GrantTerms, ActRefusal>> {
    let turn = turn.clone();
    let own_bot = bot.clone();
    let read = async move {
        let prompt_schema = match prompt_schema(&own_bot, &turn).await? {
            Ok(prompt_schema) => prompt_schema,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let columns = offload(move || column_boxes::read(&text, &prompt_schema.catalog)).await;
        let widens = unexpired(&own_bot, &turn).await?.map(|grant| grant.id);
        let terms = columns.map(|columns| GrantTerms { columns, widens });
        Ok(terms.map_err(ActRefusal::Declined))
    };
    run_on(&bot.workers_thread, read).await
}

/// The grant that a Stop button is to end: the one that its turn's asker has now.
pub async fn to_stop(bot: &Bot, ticket: &Ticket) -> Result<Option<Grant>> {
    match bot.store.job(&ticket.turn).await? {
        Some(job) => unexpired(bot, job.turn()).await,
        None => Ok(None),
    }
}

/// What `revoke` does to the grant with this id or, with none, to those that hold in its thread.
/// Returns `None` if there is no such grant.
pub async fn revoke(
    bot: &Bot,
    turn: &Turn,
    id: Option<&ApprovalId>,
    by: &Actor,
) -> Result<Option<Work>> {
    let live = bot.store.live_grants(&turn.database).await?;
    // An agent's grant holds in each thread that it has opened.
    let is_an_agents = |held: &HeldGrant| matches!(held.grant.holder.scope, Scope::Client(_));
    let earlier = if id.is_none() && live.iter().any(is_an_agents) {
        bot.store.latest_jobs(&turn.thread, u8::MAX).await?
    } else {
        Vec::new()
    };
    let holds_here = |holder: &Holder| match &holder.scope {
        Scope::Thread(thread) => *thread == turn.thread,
        Scope::Client(_) => {
            let mut holders = earlier.iter().filter_map(|job| Holder::of(job.turn()));
            holders.any(|own| own == *holder)
        }
    };
    let is_meant =
        |grant: &Grant| id.map_or_else(|| holds_here(&grant.holder), |id| grant.id == *id);
    let mut grants = Vec::from_iter(live.into_iter().map(|held| held.grant).filter(is_meant));
    if grants.is_empty() {
        return Ok(None);
    }
    grants.retain(|grant| grant.may_be_ended_by(by, bot.rules(&turn.database)));
    let refusal = match by.has_unknown_groups {
        _ if !grants.is_empty() => return Ok(Some(Work::EndGrants(grants))),
        true => ActRefusal::GroupsUnknown,
        false => ActRefusal::NotInvolved,
    };
    Ok(Some(Work::Reply(Notice::Declined(refusal.to_string()))))
}

async fn unexpired(bot: &Bot, turn: &Turn) -> Result<Option<Grant>> {
    let Some(holder) = Holder::of(turn) else {
        return Ok(None);
    };
    let grant = bot.store.grant_of(&holder).await?.map(|held| held.grant);
    Ok(grant.filter(|grant| Timestamp::now().as_millisecond() < grant.ends_ms))
}

async fn prompt_schema(bot: &Bot, turn: &Turn) -> Result<Result<Arc<PromptSchema>, ActRefusal>> {
    let source = bot.sources.get(&turn.database);
    let source = source.context("the turn's database is not open")?;
    Ok(match source.database.schema().await {
        Ok(schema) => Ok(source.prompt_schema(&schema).await),
        Err(error) => Err(ActRefusal::Outage(error.to_string())),
    })
}

/// First the tables of the card and of the grant that it would widen, then those that are joined to
/// them by a key, and then the others.
fn offered_tables<'a>(
    queries: &[Query],
    granted: &ColumnSet,
    prompt_schema: &'a PromptSchema,
    taught: &Taught,
) -> Vec<OfferedTable<'a>> {
    let guard = &prompt_schema.schema.guard;
    let reads = Vec::from_iter(
        queries
            .iter()
            .filter_map(|own| guard.columns_read(&own.sql)),
    );
    let named = Vec::from_iter(queries.iter().flat_map(|own| guard.tables_of(&own.sql)));
    let is_named = |table: &Table| named.iter().any(|own| own.name == table.name);
    let mut own_tables = Vec::new();
    let mut others = Vec::new();
    for table in &prompt_schema.catalog.tables {
        let read = Vec::from_iter(reads.iter().filter_map(|own| own.columns_of(&table.name)));
        let granted = granted.columns_of(&table.name);
        let is_named = is_named(table);
        if read.is_empty() && granted.is_none() && !is_named {
            others.push(table);
            continue;
        }
        let is_ticked = |column: &&Column| {
            let name = ColumnName::of(table, column);
            let is_read = read.iter().any(|list| list.contains(&column.name));
            let is_allowed = taught.permission_for(&name, prompt_schema).is_some();
            match granted {
                // An approver has already chosen among this table's columns.
                Some(granted) if granted.contains(&column.name) => true,
                // A view may read what its card does not show, and ticking that lets it be read directly.
                _ if !is_named => is_read && !looks_personal_or_secret(&name),
                Some(_) => is_read,
                None => is_read || is_allowed || is_key(table, column),
            }
        };
        let ticked = table.columns.iter().filter(is_ticked);
        own_tables.push(OfferedTable {
            table,
            ticked: ticked.map(|column| column.name.as_str()).collect(),
            is_near: true,
        });
    }
    own_tables.sort_by_key(|own| !is_named(own.table));

    let refers_to =
        |from: &Table, to: &Table| from.foreign_keys.iter().any(|key| key.target == to.name);
    let unticked = |table: &'a Table| OfferedTable {
        table,
        ticked: BTreeSet::new(),
        is_near: own_tables
            .iter()
            .any(|own| refers_to(own.table, table) || refers_to(table, own.table)),
    };
    // A view is of no use without the columns under it.
    let others = others.into_iter().filter(|table| !table.is_view());
    let mut others = Vec::from_iter(others.map(unticked));
    others.sort_by_key(|own| !own.is_near);
    own_tables.into_iter().chain(others).collect()
}

/// Whether it is in the table's first unique key, or in a foreign key that is no guess. An address
/// that serves as a key is left for the approver to tick.
fn is_key(table: &Table, column: &Column) -> bool {
    let is_declared = |key: &&ForeignKey| !key.is_guess;
    let foreign = table.foreign_keys.iter().filter(is_declared);
    let mut keys = table
        .unique_keys
        .first()
        .into_iter()
        .chain(foreign.map(|key| &key.columns));
    keys.any(|key| key.contains(&column.name))
        && !looks_personal_or_secret(&ColumnName::of(table, column))
}
