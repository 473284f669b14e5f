//! A model that writes its calls to a file, or that gives the replies which such a file holds.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::cli::{as_text, numbered_lines};
use crate::config::read_text;
use crate::model::{self, Model, ModelError, ModelRequest, Reply, Role, StopReason, TokenUsage};
use crate::system::mutex::lock;

/// Gives the replies of a file. It calls no model.
pub struct Replay {
    /// By the question and the number of its call. A question that is asked again has several.
    replies: Mutex<HashMap<(String, usize), VecDeque<String>>>,
}

/// Passes each call on to another model, and writes it down as a line that [`Replay`] can read.
pub struct Recorder {
    pub model: Box<dyn Model>,
    pub file: Mutex<File>,
}

/// What a replay needs of one line. A line with no reply is a request that is still unanswered.
#[derive(Deserialize)]
struct RecordedCall {
    about: String,
    call: usize,
    /// Text, or the JSON object that the text would be.
    reply: Option<serde_json::Value>,
}

impl Replay {
    /// Reads a file of JSON Lines, which may be empty.
    ///
    /// # Errors
    /// Names the line of the first mistake.
    pub fn read(path: &Path) -> Result<Self> {
        let mut replies: HashMap<_, VecDeque<String>> = HashMap::new();
        for (number, line) in numbered_lines(&read_text(path)?) {
            let recorded: RecordedCall = serde_json::from_str(line).map_err(|_| {
                anyhow!(
                    "{} line {number}: each line is one JSON object with `about`, `call` and \
                     `reply`, as --record writes it",
                    path.display()
                )
            })?;
            if let Some(reply) = recorded.reply {
                let key = (recorded.about, recorded.call);
                replies.entry(key).or_default().push_back(as_text(&reply));
            }
        }
        Ok(Self {
            replies: Mutex::new(replies),
        })
    }
}

#[async_trait]
impl Model for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let call = call_number(request);
        let mut replies = lock(&self.replies);
        let Some(queue) = replies.get_mut(&(request.about.clone(), call)) else {
            return Err(ModelError::Rejected(format!(
                "no reply is recorded for call {call}"
            )));
        };
        let text = queue[0].clone();
        queue.rotate_left(1);
        Ok(Reply {
            text,
            stop_reason: StopReason::Complete,
            usage: TokenUsage::default(),
        })
    }
}

#[async_trait]
impl Model for Recorder {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn is_small(&self) -> bool {
        self.model.is_small()
    }

    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let reply = model::complete_whole(&*self.model, request).await;
        let whole = reply.as_ref().ok();
        let whole = whole.filter(|reply| reply.stop_reason == StopReason::Complete);
        let line = json!({
            "about": request.about,
            "call": call_number(request),
            "system": request.system,
            "messages": request.messages,
            "reply": whole.map(|reply| &reply.text),
        });
        let mut file = lock(&self.file);
        file.write_all(format!("{line}\n").as_bytes())
            .map_err(|error| ModelError::Rejected(format!("the call was not recorded: {error}")))?;
        reply
    }
}

/// Counts from 1 within a question, since each call retells the replies before it.
fn call_number(request: &ModelRequest) -> usize {
    let messages = request.messages.iter();
    1 + messages
        .filter(|message| message.role == Role::Assistant)
        .count()
}
