//! Internal to posse: the scripted model and the strict mock server.
