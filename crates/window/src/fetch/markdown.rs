//! Converts HTML to Markdown that is short, and whose links can be fetched as they are.

use htmd::HtmlToMarkdown;
use htmd::element_handler::{Context, ContextKind, Element, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use posse_core::text;
use url::Url;

/// Browsers nest elements no deeper than this either.
const MAX_DEPTH: usize = 512;
const MAX_TITLE_CHARS: usize = 200;
/// The elements that hold nothing for a reader.
const SKIPPED: [&str; 8] =
    ["head", "script", "style", "template", "noscript", "svg", "iframe", "canvas"];

pub(super) struct Converted {
    /// The title on one line. It is empty if the page has none.
    pub title: String,
    pub markdown: String,
}

/// Converts the page at `url`. If it marks its content with `<main>`, the menus around that are
/// left out. The error follows the page's address in a sentence.
pub(super) fn convert(html: &str, url: &Url) -> Result<Converted, String> {
    let unreadable = |error| format!("could not be read as HTML: {error}");
    let tree = HtmlToMarkdown::new().html_to_tree(html).map_err(unreadable)?;
    let root = tree.root();
    let base = first(&root, "base").and_then(|base| url.join(&base.attr("href")?).ok());
    let base = base.unwrap_or_else(|| url.clone());
    let converter = converter(base.clone());

    let mut markdown = String::new();
    if let Some(main) = root.find(|node| is(node, "main") && node.attr("hidden").is_none()) {
        markdown = converter.convert(&main).map_err(unreadable)?;
    }
    if markdown.trim().is_empty() {
        markdown = converter.convert(&root).map_err(unreadable)?;
    }
    if let Some(target) = refresh_target(&root, &base) {
        markdown = format!("[The page redirects to {target}]\n\n{markdown}").trim_end().to_owned();
    }
    let title = first(&root, "head").and_then(|head| first(&head, "title")?.first_child());
    let title = title.and_then(|title| Some(text::one_line(&title.text()?, MAX_TITLE_CHARS)));
    Ok(Converted { title: title.unwrap_or_default(), markdown })
}

/// The web page that a tag such as `<meta http-equiv=refresh content="0; url=/new">` leads to.
fn refresh_target(root: &Node<'_>, base: &Url) -> Option<Url> {
    let meta = root.find(|node| {
        is(node, "meta")
            && node.attr("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"))
    })?;
    let content = meta.attr("content")?;
    let (_delay, rest) = content.split_once([';', ','])?;
    let address = match rest.split_once('=') {
        Some((key, address)) if key.trim().eq_ignore_ascii_case("url") => address,
        _ => rest,
    };
    let address = address.trim().trim_matches(['"', '\'']);
    base.join(address).ok().filter(|target| !address.is_empty() && is_web_page(target))
}

fn is_web_page(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn is(node: &Node<'_>, tag: &str) -> bool {
    node.tag_name() == Some(tag)
}

fn first<'a>(within: &Node<'a>, tag: &str) -> Option<Node<'a>> {
    within.find(|node| is(node, tag))
}

fn converter(base: Url) -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Omit(MAX_DEPTH),
        ..Options::default()
    };
    let link = move |handlers: &dyn Handlers, element: &Element<'_>| link(handlers, element, &base);
    HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(SKIPPED.into())
        .add_handler(vec!["a"], link)
        .add_handler(vec!["img"], image)
        .add_handler(vec!["table"], table)
        .add_handler(vec!["tr"], row)
        .build()
}

/// Sends a table to [`row`] if it has headers beside its data. The converter would drop cells there.
fn table(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let has = |row: &Node<'_>, tag| row.children().iter().any(|cell| is(&cell, tag));
    if element.node.find(|node| has(node, "th") && has(node, "td")).is_none() {
        return handlers.fallback(element);
    }
    let rows = handlers.walk_children_content(element.node, element.context);
    Some(format!("\n\n{}\n\n", rows.trim()).into())
}

/// Writes a row of a table that has no row of headers, and so cannot be a Markdown table. Cells of
/// several lines stay apart, because such a table often lays out a whole page.
fn row(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let children = element.node.children();
    let cells: Vec<_> = children
        .iter()
        .filter(|node| is(node, "td") || is(node, "th"))
        .map(|cell| handlers.walk_children_content(&cell, element.context).trim().to_owned())
        .collect();
    if cells.iter().any(|cell| cell.contains('\n')) {
        return Some(format!("\n\n{}\n\n", cells.join("\n\n").trim()).into());
    }
    let has_text = cells.iter().any(|cell| !cell.is_empty());
    has_text.then(|| format!("{}\n", cells.join(" | ")).into())
}

/// Writes a link with its whole address. One that is in code, or that leads to no other web page,
/// is only its words.
fn link(handlers: &dyn Handlers, element: &Element<'_>, base: &Url) -> Option<HandlerResult> {
    let href = element.node.attr("href");
    let target = href
        .filter(|href| !href.starts_with('#') && !element.context.literal)
        .and_then(|href| base.join(&href).ok())
        .filter(is_web_page);
    let Some(target) = target else {
        return Some(handlers.walk_children(element.node, element.context));
    };
    let inline = Context { kind: ContextKind::Inline, ..element.context };
    let content = handlers.walk_children_content(element.node, inline);
    let words = text::one_line(&content, usize::MAX);
    let space = |is_there| if is_there { " " } else { "" };
    let before = space(content.starts_with(char::is_whitespace));
    let after = space(content.ends_with(char::is_whitespace));
    (!words.is_empty()).then(|| format!("{before}[{words}]({target}){after}").into())
}

/// Writes only an image's description. `fetch` cannot show the image, and its address may be
/// megabytes of data.
fn image(_: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let description = text::one_line(&element.node.attr("alt")?, usize::MAX);
    (!description.is_empty()).then(|| format!("(image: {description})").into())
}
