//! A shell in an empty folder with `proviso` on its path, and the guide's commands to type there.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Ran, root, target};

/// The lines of the first shell block under a heading of docs/agents.md.
pub fn guide(heading: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join("docs/agents.md")).unwrap();
    let section = text.split("\n## ").find(|section| section.lines().next() == Some(heading));
    let block = section.unwrap().split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    block.lines().map(str::to_owned).collect()
}

pub struct Desk {
    _folder: TempDir,
    here: PathBuf,
    proviso: PathBuf,
    /// Further folders of the path.
    pub tools: Vec<PathBuf>,
    pub env: Vec<(&'static str, PathBuf)>,
}

impl Desk {
    pub fn new() -> Self {
        Self::with(Path::new(env!("CARGO_BIN_EXE_proviso")))
    }

    pub fn with(proviso: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let env = vec![("PROVISO_CACHE", target().join("tmp/cache"))];
        Self {
            here: folder.path().to_owned(),
            _folder: folder,
            proviso: proviso.to_owned(),
            tools: Vec::new(),
            env,
        }
    }

    /// A line that is only a `cd` holds for the later ones.
    pub fn sh(&mut self, line: &str) -> Ran {
        let path = std::env::var("PATH").unwrap();
        let first =
            self.proviso.parent().into_iter().chain(self.tools.iter().map(PathBuf::as_path));
        let path = String::from_iter(first.map(|folder| format!("{}:", folder.display()))) + &path;
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&self.here);
        let ran =
            Ran::of(shell.env("PATH", path).env("PROVISO", &self.proviso).envs(self.env.clone()));
        if let Some(folder) = line.strip_prefix("cd ").filter(|rest| !rest.contains(' ')) {
            self.here.push(folder);
        }
        ran
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.here.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, &(self.read(name) + text));
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no `{old}`");
        self.write(name, &text.replacen(old, new, 1));
    }
}
