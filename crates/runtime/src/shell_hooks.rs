//! Runs the user's shell hooks.
