//! The real binary in a terminal of its own, which Python's `pty` module provides.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::PATIENCE;
use super::workspace::Workspace;

const RELAY: &str = "import os, pty, sys; \
    sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

pub struct Session {
    child: Child,
    /// All that has been printed, and how much of it has been waited for.
    pub screen: String,
    read_up_to: usize,
}

impl Session {
    pub fn start(workspace: &Workspace, args: &[&str]) -> Self {
        let inner = workspace.command(args);
        let inner = inner.as_std();
        let mut command = Command::new("python3");
        command
            .args(["-c", RELAY])
            .arg(inner.get_program())
            .args(args);
        command.current_dir(workspace.path("")).env_clear();
        command.envs(
            inner
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command
            .env("TMPDIR", workspace.path(""))
            .env("NO_COLOR", "1");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        Self {
            child: command.spawn().unwrap(),
            screen: String::new(),
            read_up_to: 0,
        }
    }

    pub async fn sees(&mut self, text: &str) {
        let mut bytes = vec![0; 1 << 16];
        loop {
            if let Some(at) = self.screen[self.read_up_to..].find(text) {
                self.read_up_to += at + text.len();
                return;
            }
            let read = self.child.stdout.as_mut().unwrap().read(&mut bytes);
            match tokio::time::timeout(PATIENCE, read).await {
                Ok(Ok(length @ 1..)) => self.screen += &String::from_utf8_lossy(&bytes[..length]),
                _ => panic!("did not see {text:?} in:\n{}", self.screen),
            }
        }
    }

    /// Waits for the prompt, and types a line.
    pub async fn answer(&mut self, prompt: &str, line: &str) {
        self.sees(prompt).await;
        let input = self.child.stdin.as_mut().unwrap();
        input
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }
}
