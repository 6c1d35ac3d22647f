//! Reads a page from its bytes alone, so that a fuzzer needs no server.

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use super::download::Download;
use super::{CONVERSION_STACK_BYTES, content};

/// Returns each page that `fetch` would give of a response with these `headers` and this `body`.
///
/// # Errors
///
/// Says why the body cannot be read as text.
///
/// # Panics
///
/// Panics if the conversion does.
pub fn read_recorded_page(headers: &str, body: &[u8]) -> Result<Vec<String>, String> {
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.parse().ok()?, value.parse().ok()?))
    };
    let headers: HeaderMap = headers.lines().filter_map(header).collect();
    let url = "https://pages.test/docs/".parse().expect("this is an address");
    let download = Download { url, status: StatusCode::OK, headers, body: body.to_vec() };
    let thread = std::thread::Builder::new().stack_size(CONVERSION_STACK_BYTES);
    let conversion = thread.spawn(|| content::read(download)).map_err(|error| error.to_string())?;
    let document = conversion.join().expect("the conversion does not panic")?;
    (1..=document.page_count()).map(|number| document.page(number)).collect()
}
