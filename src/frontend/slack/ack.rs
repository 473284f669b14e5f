//! The acknowledgement of an envelope, which leaves by the socket that brought it.

use serde_json::{Value, json};
use tokio::sync::mpsc;

/// Acknowledges one envelope. Slack delivers an event again if this is dropped unused.
pub struct Ack {
    envelope: Value,
    outgoing: mpsc::UnboundedSender<Value>,
}

impl Ack {
    pub fn new(envelope: Value, outgoing: mpsc::UnboundedSender<Value>) -> Self {
        Self { envelope, outgoing }
    }

    /// Sends it, with a `payload` where Slack takes one as the answer to a form.
    pub fn send(self, payload: Option<Value>) {
        let mut ack = json!({ "envelope_id": self.envelope });
        if let Some(payload) = payload {
            ack["payload"] = payload;
        }
        drop(self.outgoing.send(ack));
    }
}
