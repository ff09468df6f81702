//! The pages of the manual, for the tests that hold them to what they show.
//!
//! The library's own tests include this file too, as `crate::test_pages`, so it stands alone.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    text: String,
}

/// Fenced code, or the prose between two fences.
pub struct Block {
    /// `None` for prose.
    pub language: Option<String>,
    pub text: String,
}

impl Page {
    #[track_caller]
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { text: fs::read_to_string(in_repository(&path)).unwrap(), path }
    }

    pub fn all() -> Vec<Self> {
        let paths = ["README.md", "docs/*.md", "localstack/*.md"].into_iter().flat_map(Self::find);
        paths.map(Self::read).collect()
    }

    /// The repository's files that match, of which there must be some.
    #[track_caller]
    pub fn find(pattern: &str) -> Vec<PathBuf> {
        let root = env!("CARGO_MANIFEST_DIR");
        let found = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(root))).unwrap();
        let paths =
            Vec::from_iter(found.map(|path| path.unwrap().strip_prefix(root).unwrap().into()));
        assert!(!paths.is_empty(), "nothing matches {pattern}");
        paths
    }

    /// What is under a heading of the second level.
    #[track_caller]
    pub fn section(self, heading: &str) -> Self {
        let (_, rest) = self.text.split_once(&format!("\n## {heading}\n")).expect(heading);
        Self { text: rest.split("\n## ").next().unwrap().to_owned(), path: self.path }
    }

    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks = vec![Block { language: None, text: String::new() }];
        for line in self.text.split_inclusive('\n') {
            let open = blocks.last_mut().unwrap();
            match line.trim().strip_prefix("```") {
                Some(language) => {
                    let language = open.language.is_none().then(|| language.to_owned());
                    blocks.push(Block { language, text: String::new() });
                }
                None => open.text += line,
            }
        }
        blocks
    }

    pub fn code(&self, language: &str) -> Vec<String> {
        self.texts(Some(language)).collect()
    }

    pub fn prose(&self) -> String {
        self.texts(None).collect()
    }

    fn texts(&self, language: Option<&str>) -> impl Iterator<Item = String> {
        let blocks = self.blocks().into_iter();
        blocks.filter(move |block| block.language.as_deref() == language).map(|block| block.text)
    }
}
