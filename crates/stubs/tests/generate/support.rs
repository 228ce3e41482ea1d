//! A scratch folder with a manifest, and the output folder `out` inside it.

use std::fs;
use std::path::PathBuf;

use rushlight_stubs::{Error, Language, Report, Request, generate};
use tempfile::TempDir;

pub const HEAD: &str = "backend: XLA\ncpp_namespace: demo\n";

pub struct Project {
    folder: TempDir,
    pub language: Language,
    pub scaffold: bool,
    pub dry_run: bool,
    pub definitions: Option<PathBuf>,
}

impl Project {
    pub fn new(language: Language) -> Project {
        let folder = TempDir::new().unwrap();
        Project { folder, language, scaffold: false, dry_run: false, definitions: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path("out").join(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().into_iter().flatten();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    pub fn generate(&self, manifest: &str) -> Result<Report, Error> {
        fs::write(self.path("manifest.yaml"), manifest).unwrap();
        generate(&Request {
            manifest: &self.path("manifest.yaml"),
            folder: &self.path("out"),
            definitions: self.definitions.as_deref(),
            language: self.language,
            scaffold: self.scaffold,
            dry_run: self.dry_run,
        })
    }

    /// From the usual backend and namespace, and these further keys.
    #[track_caller]
    pub fn accepts(&self, keys: &str) -> Report {
        self.generate(&format!("{HEAD}{keys}")).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Requires the words in the error, and that nothing is written.
    #[track_caller]
    pub fn refuses(&self, manifest: &str, words: &[&str]) -> String {
        let error = self.generate(manifest).expect_err(manifest).to_string();
        assert_mentions(&error, words);
        assert!(!self.path("out").exists(), "{manifest}");
        error
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in: {text}");
    }
}
