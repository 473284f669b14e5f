//! An entry from an earlier release serves only its own thread, until the platform has said who can
//! read that.

use std::time::Duration;

use anyhow::Result;

use super::Worker;
use crate::app::chat::audience::AudienceFinder;
use crate::ids::{Platform, ThreadId};
use crate::job::audience::Audience;

const RETRY: Duration = Duration::from_secs(30);

impl Worker {
    /// Returns once the platform has answered for every thread that has entries of its own.
    pub(super) async fn widen_audiences(self, platform: Platform) {
        while let Err(error) = self.widen_each(platform).await {
            let error = format!("{error:#}");
            tracing::warn!(error, "cannot find out yet who can read some threads");
            tokio::time::sleep(RETRY).await;
        }
    }

    /// A failure for one thread does not hold up the others.
    async fn widen_each(&self, platform: Platform) -> Result<()> {
        let mut finder = AudienceFinder::new(&*self.chat);
        let mut outcome = Ok(());
        for thread in self.bot.store.threads_with_own_entries(platform).await? {
            outcome = self.widen(&thread, &mut finder).await.and(outcome);
        }
        outcome
    }

    async fn widen(&self, thread: &ThreadId, finder: &mut AudienceFinder<'_>) -> Result<()> {
        let store = &self.bot.store;
        let Some(address) = store.address_of(thread).await? else {
            return Ok(());
        };
        match finder.of(thread, &address).await? {
            Audience::Thread(_) => Ok(()),
            wider => store.widen_audience(thread, wider).await,
        }
    }
}
