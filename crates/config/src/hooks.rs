//! Shell hooks, as settings and agent files give them.
