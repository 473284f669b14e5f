//! Whole conversations as people see them, compared with the files in `transcripts`.
//!
//! After a change that is meant to show, run these with `INSTA_UPDATE=always`, and read the diff.

mod agents;
mod cards;
mod standing;
mod teaching;
mod terminal;

use crate::support::scene::Scene;
use crate::support::team::{Kind, Team};
use crate::support::{agent, shop};

/// `config` follows the shop's section, so it may start with more of its keys.
async fn open_shop(kind: Kind, config: &str) -> Scene {
    serve(prepare_shop(kind, config).await).await
}

async fn prepare_shop(kind: Kind, config: &str) -> Team {
    let config = format!("[databases.shop]\nurl = \"shop.db\"\n{config}");
    let mut team = Team::prepare(kind, &config).await;
    team.workspace.set("CLAUDE_TOKEN", agent::TOKEN);
    team.workspace.sqlite("shop.db", shop::TABLES);
    team.workspace
        .model
        .answers(shop::COUNT, "It comes to {A1}.");
    team
}

async fn serve(mut team: Team) -> Scene {
    team.serve().await;
    Scene::new(team).await
}

async fn compare(name: &str, kind: Kind, mut scene: Scene) {
    let name = format!("{name}.{kind:?}").to_lowercase();
    compare_text(&name, &scene.finish().await);
}

pub fn compare_text(name: &str, transcript: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("transcripts");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, transcript));
}
