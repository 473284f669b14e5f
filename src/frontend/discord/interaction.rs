//! Clicks, form submissions and commands, and the replies to them.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use serenity::all::{
    ActionRowComponent, ChannelId, CreateActionRow, CreateInputText, CreateInteractionResponse,
    CreateModal, InputTextStyle, Interaction, Member, MessageFlags, User,
};

use super::{Discord, PATIENCE, actor, commands, markdown};
use crate::app::bot::Bot;
use crate::app::chat::retry_for;
use crate::app::intake::{self, Click, ClickPlace, Form, Reaction, Surface};
use crate::ids::{self, Address, Platform};
use crate::job::refusal::ActRefusal;
use crate::render::Message;

/// Discord allows three seconds. A form whose SQL takes longer to check is closed meanwhile.
const ACK_WITHIN: Duration = Duration::from_secs(2);
const SURFACE: Surface<'static> = Surface {
    limits: &markdown::LIMITS,
    form_chars: markdown::FORM_CHARS,
};

/// The numbers by which Discord knows the kinds of reply to an interaction.
const REPLY_WITH_MESSAGE: u8 = 4;
const REPLY_LATER: u8 = 5;
const ACKNOWLEDGE: u8 = 6;
const REPLACE_MESSAGE: u8 = 7;

/// The ids of a form's fields.
const INPUT: &str = "text";
const NOTE: &str = "note";

/// What someone did: pressed a button, or submitted a form.
struct UserInteraction {
    /// The thread in which it happened.
    here: ChannelId,
    /// Absent in a direct message.
    member: Option<Member>,
    user: User,
    /// What the button or the form carried.
    button: String,
    /// What was typed into the form.
    input: Option<String>,
    note: String,
}

/// Sends the replies to one interaction.
struct Responder<'a> {
    discord: &'a Discord,
    /// The path that takes the one reply which Discord waits for.
    callback: String,
    /// The path that takes any later replies.
    webhook: String,
}

/// Records the decision, and then replies.
pub async fn handle(discord: &Discord, bot: &Arc<Bot>, interaction: Interaction) {
    let responder = Responder::to(&interaction, discord);
    if let Interaction::Command(command) = &interaction {
        return responder
            .answer_command(commands::run(discord, bot, command))
            .await;
    }
    let Some(interaction) = UserInteraction::of(interaction) else {
        return;
    };
    let typed = &[
        &interaction.note,
        interaction.input.as_deref().unwrap_or_default(),
    ];
    let mut reacting = std::pin::pin!(react(discord, bot, &interaction));
    // However long a button takes, an acknowledgement must mean that its decision is stored.
    let patience = if interaction.input.is_some() {
        ACK_WITHIN
    } else {
        Duration::MAX
    };
    match tokio::time::timeout(patience, &mut reacting).await {
        Ok(Reaction::Form(form)) => {
            responder.reply(modal(form)).await;
        }
        Ok(Reaction::Replace(message)) => {
            let mut data = responder.private(&message).await;
            // Who sees a message cannot change.
            data["flags"] = json!(MessageFlags::SUPPRESS_EMBEDS.bits());
            responder
                .reply(json!({ "type": REPLACE_MESSAGE, "data": data }))
                .await;
        }
        Ok(reaction) => {
            let mut messages = reaction.into_messages(typed, SURFACE).into_iter();
            let first = match messages.next() {
                Some(message) => {
                    json!({ "type": REPLY_WITH_MESSAGE, "data": responder.private(&message).await })
                }
                None => json!({ "type": ACKNOWLEDGE }),
            };
            if responder.reply(first).await {
                responder.follow_up(messages.collect()).await;
            }
        }
        Err(_too_slow) => {
            let acknowledging = responder.reply(json!({ "type": ACKNOWLEDGE }));
            let (is_acknowledged, reaction) = tokio::join!(acknowledging, reacting);
            if is_acknowledged {
                responder
                    .follow_up(reaction.into_messages(typed, SURFACE))
                    .await;
            }
        }
    }
}

async fn react(discord: &Discord, bot: &Arc<Bot>, interaction: &UserInteraction) -> Reaction {
    let misplaced = Reaction::Refused(ActRefusal::Misplaced);

    let Ok(button) = interaction.button.parse() else {
        return misplaced;
    };
    let here = interaction.here.get();
    let address = Address {
        is_direct: interaction.member.is_none(),
        ..Address::channel(ids::ChannelId::from_number(here))
    };
    let thread = Some(Platform::Discord.thread(here));
    let Some(place) =
        ClickPlace::find(bot, discord, Platform::Discord, &address, thread, &button).await
    else {
        return misplaced;
    };
    let roles = interaction
        .member
        .as_ref()
        .map_or(&[][..], |member| &member.roles);
    let click = Click {
        place,
        actor: Ok(actor(&interaction.user, roles)),
        button,
        input: interaction.input.clone(),
        note: interaction.note.clone(),
    };
    intake::click(bot, discord, &click, SURFACE).await
}

impl UserInteraction {
    /// Gives `None` for the kinds of interaction that the bot never asks for.
    fn of(interaction: Interaction) -> Option<Self> {
        match interaction {
            Interaction::Component(click) => Some(Self {
                here: click.channel_id,
                member: click.member,
                user: click.user,
                button: click.data.custom_id,
                input: None,
                note: String::new(),
            }),
            Interaction::Modal(form) => {
                let rows = form.data.components.iter();
                let typed_in = |id: &str| {
                    let mut fields = rows.clone().flat_map(|row| &row.components);
                    let text = fields.find_map(|field| match field {
                        ActionRowComponent::InputText(own) if own.custom_id == id => {
                            own.value.clone()
                        }
                        _ => None,
                    });
                    text.unwrap_or_default()
                };
                let input = Some(typed_in(INPUT));
                let note = typed_in(NOTE);
                Some(Self {
                    here: form.channel_id,
                    member: form.member,
                    user: form.user,
                    button: form.data.custom_id,
                    input,
                    note,
                })
            }
            _ => None,
        }
    }
}

impl<'a> Responder<'a> {
    fn to(interaction: &Interaction, discord: &'a Discord) -> Self {
        let token = interaction.token();
        let callback = format!("interactions/{}/{token}/callback", interaction.id());
        let webhook = format!("webhooks/{}/{token}", interaction.application_id());
        Self {
            discord,
            callback,
            webhook,
        }
    }

    /// Returns whether Discord took it. Each replica gets the click, and only the first may reply.
    async fn reply(&self, body: Value) -> bool {
        self.send(&self.callback, body, Duration::from_secs(1))
            .await
    }

    /// A command that is slow is acknowledged meanwhile.
    async fn answer_command(&self, running: impl Future<Output = Vec<Message>>) {
        let mut running = std::pin::pin!(running);
        let (is_acknowledged, rest) = match tokio::time::timeout(ACK_WITHIN, &mut running).await {
            Ok(mut messages) => {
                let data = self.private(&messages.remove(0)).await;
                (
                    self.reply(json!({ "type": REPLY_WITH_MESSAGE, "data": data }))
                        .await,
                    messages,
                )
            }
            Err(_too_slow) => {
                let data = json!({ "flags": MessageFlags::EPHEMERAL.bits() });
                tokio::join!(
                    self.reply(json!({ "type": REPLY_LATER, "data": data })),
                    running
                )
            }
        };
        if is_acknowledged {
            self.follow_up(rest).await;
        }
    }

    /// A message that only the person who acted sees.
    async fn private(&self, message: &Message) -> Value {
        let roles =
            tokio::time::timeout(Duration::from_millis(500), self.discord.roles_for(message)).await;
        let roles = roles.ok().and_then(Result::ok).unwrap_or_default();
        let flags = MessageFlags::EPHEMERAL | MessageFlags::SUPPRESS_EMBEDS;
        json!({
            "content": markdown::content(message, &roles),
            "components": markdown::buttons(message),
            "flags": flags.bits(),
            "allowed_mentions": markdown::no_mentions(),
        })
    }

    async fn follow_up(&self, messages: Vec<Message>) {
        for message in messages {
            self.send(&self.webhook, self.private(&message).await, PATIENCE)
                .await;
        }
    }

    async fn send(&self, path: &str, body: Value, patience: Duration) -> bool {
        let post = || async { Ok(self.discord.rest.send(Method::POST, path, &body).await?) };
        let sent = retry_for(patience, post).await;
        if let Err(error) = &sent {
            tracing::debug!(%error, "a reply to a click was not delivered");
        }
        sent.is_ok()
    }
}

fn modal(form: Form) -> Value {
    let field = |label, id| {
        CreateInputText::new(InputTextStyle::Paragraph, label, id)
            .max_length(markdown::FORM_CHARS as u16)
    };
    let mut main = field(form.label, INPUT);
    if !form.text.is_empty() {
        main = main.value(form.text);
    }
    let note = form
        .note_label
        .map(|label| field(label, NOTE).required(false));
    let rows = note
        .into_iter()
        .chain([main])
        .map(CreateActionRow::InputText);
    let modal = CreateModal::new(form.button.to_string(), form.title).components(rows.collect());
    json!(CreateInteractionResponse::Modal(modal))
}
