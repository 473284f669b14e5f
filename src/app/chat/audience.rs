//! Works out, from what a platform says, who can read a thread.

use std::collections::HashMap;

use super::{Chat, ChatError};
use crate::ids::{Address, ChannelId, ThreadId};
use crate::job::audience::Audience;

/// Finds the audiences of threads, and asks about each channel once.
pub struct AudienceFinder<'a> {
    chat: &'a dyn Chat,
    is_public: HashMap<ChannelId, bool>,
}

impl<'a> AudienceFinder<'a> {
    pub fn new(chat: &'a dyn Chat) -> Self {
        Self {
            chat,
            is_public: HashMap::new(),
        }
    }

    /// The audience of what is said in a thread. Where the platform refuses to tell, that is the
    /// thread alone.
    ///
    /// # Errors
    /// Fails while the platform cannot answer.
    pub async fn of(&mut self, thread: &ThreadId, at: &Address) -> Result<Audience, ChatError> {
        match self.beyond_thread(at).await {
            Ok(Some(audience)) => Ok(audience),
            Ok(None) => Ok(Audience::Thread(thread.clone())),
            Err(ChatError::Refused(reason)) => {
                let message = "cannot tell who can read a thread, so its entries serve it alone";
                tracing::warn!(%thread, reason, message);
                Ok(Audience::Thread(thread.clone()))
            }
            Err(passing) => Err(passing),
        }
    }

    async fn beyond_thread(&mut self, at: &Address) -> Result<Option<Audience>, ChatError> {
        let channel = &at.channel;
        if at.is_direct {
            return Ok(Some(Audience::Channel(channel.clone())));
        }
        if !self.chat.is_open_to(None, at).await? {
            return Ok(None);
        }
        if !self.is_public.contains_key(channel) {
            let is_public = self.chat.is_public(channel).await?;
            self.is_public.insert(channel.clone(), is_public);
        }
        Ok(Some(if self.is_public[channel] {
            Audience::Everyone
        } else {
            Audience::Channel(channel.clone())
        }))
    }
}
