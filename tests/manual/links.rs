//! The manual's relative links.

use super::page::Page;

tests![relative_links_resolve, the_readme_links_to_every_page];

fn relative_links_resolve() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let relative = page.links.iter().filter(|link| !link.contains(':'));
        let dead = relative.filter(|link| !resolves(&page, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.name)));
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

fn the_readme_links_to_every_page() {
    let readme = Page::read("README.md");
    let mut names: Vec<_> = Page::all().into_iter().map(|page| page.name).collect();
    names.retain(|name| *name != readme.name && !readme.links.contains(name));
    assert!(names.is_empty(), "README.md has no link to {names:?}");
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path() } else { page.path().with_file_name(file) };
    let has_heading = || Page::read(&target).headings.iter().any(|text| anchor(text) == fragment);
    target.exists() && (fragment.is_empty() || has_heading())
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    anchor
}
