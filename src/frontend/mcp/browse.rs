//! `search_tables` and `describe_table`. They show what the bot's own model may see of the catalog,
//! and read no row.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::call::{CallError, ToolCall, within};
use crate::agent::{Grantee, PromptSchema};
use crate::app::intake::MAX_QUESTION_CHARS;
use crate::job::audience::Reader;
use crate::job::grant::{Holder, Scope};
use crate::job::people::Person;
use crate::render::line;

impl ToolCall<'_> {
    /// With no words, or none that match, it lists the tables' names.
    pub async fn search(&self, words: &str) -> Result<Value, CallError> {
        let words = within(MAX_QUESTION_CHARS, "query", words)?;
        let person = self.responsible().await?;
        let bot = &self.server.bot;
        let source = self.source();
        let schema = source.database.schema().await?;
        let prompt_schema = source.prompt_schema(&schema).await;
        let versions = bot.store.versions(&source.database.name).await?;
        let reader = Reader::of_channel(&self.client.channel);
        let grantee = Grantee {
            channel: self.client.channel.clone(),
            client: Some(self.client.name.clone()),
        };
        let (taught, saved, allowed) = tokio::try_join!(
            source.taught(&bot.store, &reader, &prompt_schema, versions),
            bot.nearest_saved(source, &reader, &words, &schema, versions),
            bot.nearest_allowed(source, &grantee, &reader, &words, &schema, versions)
        )?;
        let saved = saved.into_iter().filter(|query| {
            query.dispute.is_none() && !schema.guard.mentions_hidden(&query.question)
        });
        let saved = saved.map(|query| json!({ "question": query.question, "sql": query.sql }));
        let allowed = allowed.iter().map(|approval| {
            let may_vary = Vec::from_iter(approval.query().free_places());
            json!({ "question": approval.question, "sql": approval.query().sql, "may_vary": may_vary })
        });
        let tables = prompt_schema.search(&words);
        let mut found = json!({
            "database": source.database.name,
            "dialect": prompt_schema.dialect.to_string(),
            "table_count": prompt_schema.catalog.tables.len(),
            "tables": tables,
            "definitions": prompt_schema.definitions_about(&words, &taught),
            "saved_queries": Vec::from_iter(saved),
            "approved_queries": Vec::from_iter(allowed),
        });
        if tables.is_empty() {
            found["table_names"] = json!(prompt_schema.table_names());
        }
        if let Some(grant) = self.grant(person, &prompt_schema).await? {
            found["follow_up_grant"] = grant;
        }
        Ok(found)
    }

    /// What the client may read with no click, less whatever has been hidden since.
    async fn grant(
        &self,
        person: Person,
        prompt_schema: &PromptSchema,
    ) -> anyhow::Result<Option<Value>> {
        let holder = Holder {
            database: self.client.database.clone(),
            channel: self.client.channel.clone(),
            asker: person.id,
            scope: Scope::Client(self.client.name.clone()),
        };
        let held = self.server.bot.store.grant_of(&holder).await?;
        let now_ms = Timestamp::now().as_millisecond();
        let Some(held) = held.filter(|own| own.queries_left > 0 && now_ms < own.grant.ends_ms)
        else {
            return Ok(None);
        };
        Ok(Some(json!({
            "columns": held.grant.columns.within(&prompt_schema.catalog).by_label(),
            "queries_left": held.queries_left,
            "ends_at": Timestamp::from_millisecond(held.grant.ends_ms)?,
        })))
    }

    /// `columns_about` picks among the columns of a table that is too wide to give whole.
    pub async fn describe(&self, table: &str, columns_about: &str) -> Result<Value, CallError> {
        let name = within(MAX_QUESTION_CHARS, "table", table)?;
        let words = within(MAX_QUESTION_CHARS, "columns_about", columns_about)?;
        self.responsible().await?;
        let bot = &self.server.bot;
        let source = self.source();
        let prompt_schema = source.prompt_schema(&source.database.schema().await?).await;
        let described = prompt_schema.describe(&name, &words).map_err(|near| {
            let advice = match near.join(", ") {
                near if near.is_empty() => "search_tables lists them".to_owned(),
                near => format!("the nearest are: {near}"),
            };
            CallError::Refused(format!(
                "No table {} is available; {advice}.",
                line(&name, 100)
            ))
        })?;
        let versions = bot.store.versions(&source.database.name).await?;
        let reader = Reader::of_channel(&self.client.channel);
        let taught = source
            .taught(&bot.store, &reader, &prompt_schema, versions)
            .await?;
        Ok(json!({
            "database": source.database.name,
            "dialect": prompt_schema.dialect.to_string(),
            "table": described,
            "definitions": prompt_schema.definitions_about(&name, &taught),
        }))
    }
}
