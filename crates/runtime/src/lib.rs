//! A coding agent built around delegation, as a library.
