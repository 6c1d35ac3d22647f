//! Internal to posse: settings and project instructions.
