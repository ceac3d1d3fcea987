//! The Markdown pages of the manual.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const REPO: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
pub struct Page {
    /// The path from the top of the checkout.
    pub name: String,
    pub text: String,
    /// Where links and images point.
    pub links: Vec<String>,
    pub headings: Vec<String>,
    /// Each fenced block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    /// The pages at the top of the checkout, and under docs/.
    pub fn all() -> Vec<Self> {
        let names_in = |dir: &'static str| {
            let entries = fs::read_dir(Path::new(REPO).join(dir)).unwrap();
            entries.map(move |entry| format!("{dir}{}", entry.unwrap().file_name().display()))
        };
        let mut names: Vec<_> = names_in("").chain(names_in("docs/")).collect();
        names.sort();
        names.iter().filter(|name| name.ends_with(".md")).map(Self::read).collect()
    }

    pub fn read(name: impl AsRef<Path>) -> Self {
        let name = name.as_ref();
        let text = fs::read_to_string(Path::new(REPO).join(name));
        let text = text.unwrap_or_else(|error| panic!("{}: {error}", name.display()));
        let mut page = Self { name: name.display().to_string(), ..Self::default() };
        let (mut language, mut content) = (String::new(), String::new());
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    language = info.into_string();
                    content.clear();
                }
                Event::Start(Tag::Heading { .. }) => content.clear(),
                Event::Text(text) | Event::Code(text) => content += &text,
                Event::End(TagEnd::Heading(_)) => page.headings.push(content.clone()),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((std::mem::take(&mut language), content.clone()));
                }
                _ => {}
            }
        }
        Self { text, ..page }
    }

    pub fn path(&self) -> PathBuf {
        Path::new(REPO).join(&self.name)
    }

    /// The text of each block in this language.
    pub fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.0 == language).map(|block| block.1.as_str())
    }
}
