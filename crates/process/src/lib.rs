//! Internal to posse: commands and their watchdogs.
