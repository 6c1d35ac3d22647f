//! `window {fetch: URL}`.
