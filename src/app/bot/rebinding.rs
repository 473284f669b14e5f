//! Binds the standing approvals and schedules of store format 5 to all that they read.
//!
//! That takes the database's catalog, so the store cannot do it when it opens. One that had lapsed
//! by its old digest is bound to nothing, and stays lapsed.

use std::borrow::Cow;

use anyhow::Result;

use super::Bot;
use crate::job::approval::StandingApproval;
use crate::system::runtime::offload;
use crate::warehouse::{Database, Schema};

impl Bot {
    /// Binds all those of a database. Its catalog is read only if there are any.
    pub async fn rebind_approvals(&self, database: &Database) -> Result<()> {
        let mut approvals = self
            .store
            .approvals_with_released_basis(&database.name)
            .await?;
        approvals
            .retain(|own| own.identity.released_basis.is_some() && own.target == database.target());
        if approvals.is_empty() {
            return Ok(());
        }
        let schema = database.schema().await?;
        let rebound = offload(move || {
            approvals
                .into_iter()
                .map(|own| rebound(own, &schema))
                .collect()
        })
        .await;
        self.store.rebind_approvals(rebound).await
    }

    /// An allowance as it stands once it has been bound. The one in hand may be older than that, or
    /// may have been given since the start, on a card that was posted before the upgrade.
    pub async fn bound_approval<'a>(
        &self,
        approval: &'a StandingApproval,
    ) -> Result<Cow<'a, StandingApproval>> {
        let source = self.sources.get(&approval.database);
        let Some(source) = source.filter(|_| approval.identity.released_basis.is_some()) else {
            return Ok(Cow::Borrowed(approval));
        };
        self.rebind_approvals(&source.database).await?;
        let stored = self.store.approval(&approval.id).await?;
        Ok(stored.map_or(Cow::Borrowed(approval), |own| {
            Cow::Owned(own.approval().clone())
        }))
    }
}

fn rebound(mut approval: StandingApproval, schema: &Schema) -> StandingApproval {
    let guard = &schema.guard;
    let old_basis = approval.identity.released_basis.take();
    let sql = guard.check(&approval.sql).ok();
    let unchanged = sql.filter(|sql| guard.released_basis(sql) == old_basis);
    approval.identity.reads = unchanged.and_then(|sql| guard.basis(&sql).ok());
    approval
}
