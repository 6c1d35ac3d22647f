//! `posse import`.
