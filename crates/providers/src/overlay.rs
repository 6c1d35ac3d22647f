//! Lays the settings of one `models.json` over those of another.

/// Copies each of the named optional fields from `$upper` to `$lower`, if `$upper` sets it.
macro_rules! overlay {
    ($lower:ident, $upper:ident: $($field:ident),+) => {
        $(if $upper.$field.is_some() {
            $lower.$field = $upper.$field;
        })+
    };
}
pub(crate) use overlay;
