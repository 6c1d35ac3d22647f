//! Finds the settings of other agents, and translates them.
