//! The actor that supervises posse's agents.
