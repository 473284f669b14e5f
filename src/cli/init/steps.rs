//! What a person must do on each platform's own pages.

use crate::frontend::{discord, slack};

/// The last steps, which are the same on both platforms.
pub const LAST: &str = "\
Then run `countersign doctor`, and `countersign serve`. To let the model see how values are stored,
for one approval, run `countersign learn` or mention the bot with \"learn\".";

/// The steps that end with two tokens and a channel's id.
pub fn slack() -> String {
    format!(
        "\
Slack
 1. At https://api.slack.com/apps choose Create New App, From a manifest, and paste:

{:#}

 2. Under Basic Information, make an app-level token with connections:write.
    That is SLACK_APP_TOKEN.
 3. Under Install App, install it. The Bot User OAuth Token is SLACK_BOT_TOKEN.
 4. In the channel, type /invite @countersign. Its id is at the foot of its details.",
        slack::manifest()
    )
}

/// The steps that end with a token and a channel's id.
pub fn discord() -> String {
    format!(
        "\
Discord
 1. At https://discord.com/developers/applications choose New Application.
 2. Under Installation, set Install Link to None, and save. Then, on the Bot page, turn Public Bot
    off and choose Reset Token. That is DISCORD_TOKEN. Leave every privileged intent off.
 3. Open this address, with the Application ID in place of APP_ID:
    https://discord.com/oauth2/authorize?client_id=APP_ID&scope=bot&permissions={bits}
    It asks for: {names}.
 4. With Developer Mode on, right-click the channel, and choose Copy Channel ID.",
        bits = discord::PERMISSIONS.bits(),
        names = discord::permission_names(discord::PERMISSIONS),
    )
}
