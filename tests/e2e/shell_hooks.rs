//! Shell hooks.
