//! Internal to posse: rules, modes and shell analysis.
