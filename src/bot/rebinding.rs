//! Binds the standing approvals and schedules of store format 5 to all that they read.
//!
//! That takes the database's catalog, so the store cannot do it when it opens. One that had lapsed
//! by its old digest is bound to nothing, and stays lapsed.

use std::borrow::Cow;

use anyhow::Result;

use super::Bot;
use crate::runtime::offload;
use crate::turn::allowance::Allowance;
use crate::warehouse::{Database, Schema};

impl Bot {
    /// Binds all those of a database. Its catalog is read only if there are any.
    pub async fn rebind_allowances(&self, database: &Database) -> Result<()> {
        let mut allowances = self
            .store
            .allowances_with_released_basis(&database.name)
            .await?;
        allowances
            .retain(|own| own.identity.released_basis.is_some() && own.target == database.target());
        if allowances.is_empty() {
            return Ok(());
        }
        let schema = database.schema().await?;
        let rebound = offload(move || {
            allowances
                .into_iter()
                .map(|own| rebound(own, &schema))
                .collect()
        })
        .await;
        self.store.rebind_allowances(rebound).await
    }

    /// An allowance as it stands once it has been bound. The one in hand may be older than that, or
    /// may have been given since the start, on a card that was posted before the upgrade.
    pub async fn bound_allowance<'a>(
        &self,
        allowance: &'a Allowance,
    ) -> Result<Cow<'a, Allowance>> {
        let source = self.sources.get(&allowance.database);
        let Some(source) = source.filter(|_| allowance.identity.released_basis.is_some()) else {
            return Ok(Cow::Borrowed(allowance));
        };
        self.rebind_allowances(&source.database).await?;
        let stored = self.store.allowance(&allowance.id).await?;
        Ok(stored.map_or(Cow::Borrowed(allowance), |own| {
            Cow::Owned(own.allowance().clone())
        }))
    }
}

fn rebound(mut allowance: Allowance, schema: &Schema) -> Allowance {
    let guard = &schema.guard;
    let old_basis = allowance.identity.released_basis.take();
    let sql = guard.check(&allowance.sql).ok();
    let unchanged = sql.filter(|sql| guard.released_basis(sql) == old_basis);
    allowance.identity.reads = unchanged.and_then(|sql| guard.basis(&sql).ok());
    allowance
}
