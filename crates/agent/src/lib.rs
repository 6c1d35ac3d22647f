//! Internal to posse: the turn loop, the dispatcher and the prompts.
