//! `posse report`: a session as one HTML file, or as a short summary in Markdown.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use posse_report::{Review, Transcripts, markdown, write_page};

use super::Stored;
use crate::arguments::Report;
use crate::output::warn;
use crate::setup::{CommandResult, Failure};

pub fn report(arguments: &Report) -> CommandResult {
    let stored = Stored::find(&arguments.id, &arguments.place.workspace)?;
    let needs_transcripts = !arguments.markdown && !arguments.no_transcripts;
    let review =
        stored.review(if needs_transcripts { Transcripts::Kept } else { Transcripts::LeftOut })?;
    write_report(&stored, review, arguments)
}

/// Returns the path of the file that it wrote, or else the Markdown.
pub fn write_report(stored: &Stored, review: Review, arguments: &Report) -> CommandResult {
    let path = match &arguments.output {
        Some(path) => std::path::absolute(path)?,
        None if arguments.markdown => return Ok(markdown(&review)),
        // In the project, its transcripts could be committed by mistake, or read by the next agent.
        None => {
            let id = &stored.summary.id;
            let folder = stored.home.artifacts_dir(id);
            fs::create_dir_all(&folder).map_err(|error| not_written(&folder, &error))?;
            folder.join(format!("posse-{id}.html"))
        }
    };
    let written = File::create(&path).map(BufWriter::new).and_then(|mut file| {
        if arguments.markdown {
            file.write_all(markdown(&review).as_bytes())?;
        } else {
            write_page(review, &mut file)?;
        }
        file.flush()
    });
    written.map_err(|error| not_written(&path, &error))?;
    let opens = !arguments.markdown && !arguments.no_open && path.is_file() && has_desktop();
    if opens && let Err(error) = open::that_detached(&path) {
        warn(&format!("the page could not be opened: {error}"));
    }
    Ok(path.display().to_string())
}

fn not_written(path: &Path, error: &io::Error) -> Failure {
    Failure::of_work(format!("cannot write {}: {error}", path.display()))
}

fn has_desktop() -> bool {
    let variable = |name: &str| std::env::var_os(name);
    variable("CI").is_none() && posse_window::has_display(variable)
}
