//! Pure decisions on which of posse's agents runs next.
