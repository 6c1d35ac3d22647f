//! Internal to posse: path resolution, path locks and safe file writes.
