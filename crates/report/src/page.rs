//! Writes a review as one HTML file. `page/report.d.ts` describes the data in it.

mod data;
mod size;

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use crate::review::Review;

const TEMPLATE: &str = include_str!("../page/page.html");
const STYLE: &str = include_str!("../page/page.css");
const SCRIPT: &str = concat!(
    include_str!("../page/common.js"),
    include_str!("../page/diff.js"),
    include_str!("../page/detail.js"),
    include_str!("../page/table.js"),
    include_str!("../page/charts.js"),
    include_str!("../page/page.js"),
);

/// Writes the page. It shortens the review first, if that is too large for a browser.
///
/// # Errors
///
/// Fails if `out` does.
pub fn write_page(mut review: Review, out: &mut impl Write) -> io::Result<()> {
    let overview = review.overview();
    let notices = size::fit(&mut review);
    // The template is split before anything is put in, so no text can bring a marker of its own.
    let mut rest = TEMPLATE;
    while let Some((before, after)) = rest.split_once("{{") {
        let (marker, after) = after.split_once("}}").unwrap_or((after, ""));
        out.write_all(before.as_bytes())?;
        match marker {
            "title" => write_text(out, &format!("{} · posse", overview.headline))?,
            "summary" => write_text(out, &crate::markdown(&review))?,
            "policy" => out.write_all(policy().as_bytes())?,
            "style" => out.write_all(STYLE.as_bytes())?,
            "script" => out.write_all(SCRIPT.as_bytes())?,
            "report" => write_json(out, &data::report(&review, &overview, &notices))?,
            "details" => {
                for row in &review.rows {
                    write_json(out, &data::detail(&review, row))?;
                    out.write_all(b"\n")?;
                }
            }
            unknown => return Err(io::Error::other(format!("the page has no part `{unknown}`"))),
        }
        rest = after;
    }
    out.write_all(rest.as_bytes())
}

/// Only the page's own style and script apply, and nothing can be fetched, whatever the data holds.
fn policy() -> String {
    let hash = |text: &str| {
        BASE64_STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
    };
    format!(
        "default-src 'none'; img-src data:; style-src 'sha256-{}'; script-src 'sha256-{}'; \
         base-uri 'none'; form-action 'none'",
        hash(STYLE),
        hash(SCRIPT)
    )
}

fn write_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    out.write_all(text.replace('&', "&amp;").replace('<', "&lt;").as_bytes())
}

/// With no `<` in it, JSON cannot end the element that holds it.
fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    out.write_all(serde_json::to_string(value)?.replace('<', "\\u003c").as_bytes())
}
