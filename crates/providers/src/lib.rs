//! Internal to posse: wire protocols, the catalog and model matching.
