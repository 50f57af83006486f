//! The commands of one page of the docs. A test that has read a page must take every one of them.

use std::{fs, thread};

use crate::harness::PROJECT;

pub struct Page {
    name: String,
    /// Each `sh` block, and each line of a `console` block that begins with `$`.
    commands: Vec<String>,
}

impl Page {
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(format!("{PROJECT}/{name}")).unwrap();
        let mut commands = Vec::new();
        for (language, block) in text.split("\n```").skip(1).step_by(2).filter_map(|it| it.split_once('\n')) {
            match language {
                "sh" => commands.push(block.to_owned()),
                "console" => {
                    commands.extend(block.lines().filter_map(|it| it.strip_prefix("$ ")).map(String::from))
                }
                "text" | "yaml" | "json" | "rust" | "mermaid" => {}
                _ => panic!("{name} has a block of {language:?}, which may hold commands"),
            }
        }
        Self { name: name.into(), commands }
    }

    /// The first of those that are left that has these words.
    #[track_caller]
    pub fn take(&mut self, words: &str) -> String {
        let Some(found) = self.commands.iter().position(|command| command.contains(words)) else {
            panic!("{} has no more commands with {words:?}", self.name)
        };
        self.commands.remove(found)
    }

    /// For a command that needs Docker, or that builds, tests or measures Podreeve itself.
    #[track_caller]
    pub fn pass_over(&mut self, words: &str) {
        self.take(words);
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let Self { name, commands } = self;
        assert!(commands.is_empty() || thread::panicking(), "no test takes these of {name}: {commands:#?}");
    }
}
