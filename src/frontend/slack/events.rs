//! Envelopes, and the clicks and form submissions among them.
//!
//! Each is acknowledged once it has been committed, except a form that is slow to check, and a
//! click whose author is told that it could not be recorded.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::ack::Ack;
use super::messages::Location;
use super::payload::{ButtonPress, FormPlace, FormSubmission, SlackEvent, SlackPayload, is_direct};
use super::people::Membership;
use super::{Slack, blocks, mention};
use crate::app::bot::Bot;
use crate::app::intake::{self, Click, ClickPlace, Form, Reaction, Surface};
use crate::ids::{Address, Platform};
use crate::job::button::Button;
use crate::job::people::Person;
use crate::job::refusal::ActRefusal;
use crate::render;

/// Slack allows three seconds. A form whose SQL takes longer to check is closed meanwhile.
const ACK_WITHIN: Duration = Duration::from_millis(2400);
const SURFACE: Surface<'static> = Surface {
    limits: &blocks::LIMITS,
    form_chars: blocks::FORM_CHARS,
};

/// Records what an envelope brings, and acknowledges it.
pub async fn handle(slack: Arc<Slack>, bot: Arc<Bot>, payload: Value, ack: Ack) {
    // The parser's own message is not logged, because it may quote what someone wrote.
    let Ok(payload) = serde_json::from_value(payload) else {
        tracing::warn!("cannot read an event from Slack");
        return ack.send(None);
    };
    match payload {
        SlackPayload::EventCallback {
            is_ext_shared_channel: Some(true),
            ..
        }
        | SlackPayload::Other => ack.send(None),
        SlackPayload::EventCallback { event, .. } => {
            let outcome = match event {
                SlackEvent::AppMention(event) => mention::mentioned(&slack, &bot, event).await,
                SlackEvent::Message(event) => mention::overheard(&slack, &bot, event).await,
                SlackEvent::Other => Ok(()),
            };
            acknowledge(outcome, ack);
        }
        SlackPayload::BlockActions(pressed) => press(&slack, &bot, pressed, ack).await,
        SlackPayload::ViewSubmission(submission) => submit(&slack, &bot, submission, ack).await,
    }
}

fn acknowledge(outcome: Result<()>, ack: Ack) {
    match outcome {
        Ok(()) => ack.send(None),
        Err(error) => {
            let error = format!("{error:#}");
            tracing::warn!(
                error,
                "a mention was not recorded; Slack may deliver it again"
            );
        }
    }
}

async fn press(slack: &Slack, bot: &Arc<Bot>, pressed: ButtonPress, ack: Ack) {
    let mut holders = [pressed.container, pressed.message].into_iter().flatten();
    // An announcement that someone has replied to starts a thread, and is not in one.
    let root = holders.find_map(|holder| {
        holder
            .thread_ts
            .filter(|root| Some(root) != holder.message_ts.as_ref())
    });
    let location = Location {
        user: pressed.user.id,
        channel: pressed.channel.id,
        root,
    };
    let button = pressed
        .actions
        .first()
        .and_then(|action| action.value.as_deref());
    // However long this takes, an acknowledgement must mean that the decision is stored.
    let reaction = click(slack, bot, &location, button, None).await;
    ack.send(None);
    if let Reaction::Form(form) = &reaction {
        open_form(slack, &location, form, &pressed.trigger_id).await;
    }
    if let (Reaction::Replace(message), Some(url)) = (&reaction, &pressed.response_url)
        && slack.replace(url, message).await.is_ok()
    {
        return;
    }
    for message in reaction.into_messages(&[], SURFACE) {
        slack.tell(&location, &message).await;
    }
}

async fn open_form(slack: &Slack, location: &Location, form: &Form, trigger_id: &str) {
    let place = FormPlace {
        channel: location.channel.clone(),
        root: location.root.clone(),
    };
    let view = blocks::modal(form, &json!(place));
    let arguments = json!({ "trigger_id": trigger_id, "view": view });
    if let Err(error) = slack.api.call("views.open", arguments).await {
        let text = format!("The form did not open ({error}). Please try again.");
        slack.tell(location, &render::private(&text)).await;
    }
}

async fn submit(slack: &Slack, bot: &Arc<Bot>, submission: FormSubmission, ack: Ack) {
    let FormSubmission { user, view } = submission;
    let Ok(FormPlace { channel, root }) = serde_json::from_str(&view.private_metadata) else {
        return ack.send(Some(form_error(&ActRefusal::Misplaced)));
    };
    let location = Location {
        user: user.id,
        channel,
        root,
    };
    let input = &view.state.text(blocks::INPUT);
    let note = &view.state.typed(blocks::NOTE);
    let reacting = click(
        slack,
        bot,
        &location,
        Some(&view.callback_id),
        Some((input, note)),
    );
    let mut reacting = std::pin::pin!(reacting);
    match tokio::time::timeout(ACK_WITHIN, &mut reacting).await {
        Ok(Reaction::Refused(refusal)) => ack.send(Some(form_error(&refusal))),
        Ok(_) => ack.send(None),
        Err(_too_slow) => {
            ack.send(None);
            for message in reacting.await.into_messages(&[note, input], SURFACE) {
                slack.tell(&location, &message).await;
            }
        }
    }
}

/// Keeps the form open, with the person's text still in it.
fn form_error(refusal: &ActRefusal) -> Value {
    let reason = render::line(&refusal.to_string(), 600);
    json!({ "response_action": "errors", "errors": { blocks::INPUT: reason } })
}

async fn click(
    slack: &Slack,
    bot: &Arc<Bot>,
    location: &Location,
    button: Option<&str>,
    input_and_note: Option<(&str, &str)>,
) -> Reaction {
    let Location {
        user,
        channel,
        root,
    } = location;
    let misplaced = Reaction::Refused(ActRefusal::Misplaced);
    let Some(Ok(button)) = button.map(str::parse::<Button>) else {
        return misplaced;
    };
    let address = Address {
        root: root.clone(),
        is_direct: is_direct(channel),
        ..Address::channel(channel.clone())
    };
    let thread = root.as_ref().map(|root| slack.thread(channel, root));
    let Some(place) =
        ClickPlace::find(bot, slack, Platform::Slack, &address, thread, &button).await
    else {
        return misplaced;
    };
    let listed = intake::approvers_for(bot, &place, &button).await;
    let in_channel = Some(channel).filter(|channel| !is_direct(channel));
    let actor = match slack.membership(user, in_channel, &listed).await {
        Ok(Membership::Insider(actor)) => Ok(actor),
        Ok(Membership::Outsider(person, reason)) => Err((person, reason.to_owned())),
        Err(error) => {
            let person = Person {
                id: Platform::Slack.person(user),
                name: user.clone(),
            };
            let reason = format!("Slack could not confirm who you are ({error}); please try again");
            Err((person, reason))
        }
    };
    let click = Click {
        place,
        actor,
        button,
        input: input_and_note.map(|(input, _)| input.to_owned()),
        note: input_and_note.unwrap_or_default().1.to_owned(),
    };
    intake::click(bot, slack, &click, SURFACE).await
}
