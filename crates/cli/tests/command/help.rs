//! `--help` and `rushlight completions`.

use crate::support::{Folder, assert_mentions};

#[test]
fn every_command_has_examples_that_parse() {
    let folder = Folder::new();
    let help = folder.succeeds("--help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = listed.map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = folder.succeeds(&format!("{command} --help"));
        let (_, examples) = help.split_once("Examples:\n").expect(command);
        for example in examples.lines() {
            let words = example.trim().strip_prefix("rushlight ").expect(example);
            let finished = folder.finish(words.split('>').next().unwrap());
            assert!(matches!(finished.status, Some(0 | 1)), "{example}: {}", finished.error);
        }
    }
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Folder::new().succeeds(&format!("completions {shell}"));
        assert_mentions(&script, &["inspect", "no-winograd", "planned"]);
    }
}
