//! Reading `/proc/self/mounts`. The fuzzer compiles this file too, so it uses nothing of this crate.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The folder on which each row of `table` is mounted.
pub(super) fn mount_points(table: &[u8]) -> Vec<PathBuf> {
    let rows = table.split(|byte| *byte == b'\n');
    let points = rows.filter_map(|row| row.split(|byte| *byte == b' ').nth(1));
    points.map(|point| OsString::from_vec(unescaped(point)).into()).collect()
}

/// The table of mounts writes a space as `\040`, and three other bytes in the same way.
fn unescaped(field: &[u8]) -> Vec<u8> {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut text = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        text.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        text.extend(rest);
    }
    text
}
