//! Internal to posse: the SQLite journal.
