//! The quotes that git puts around an unusual name, in output that has no `-z`.

/// Returns the name that git has `printed`. Bytes that are not UTF-8 are replaced.
pub(super) fn unquoted_name(printed: &str) -> String {
    let Some(quoted) = printed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return printed.to_owned();
    };
    let mut name = Vec::new();
    let mut bytes = quoted.bytes();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            name.push(byte);
            continue;
        }
        name.extend(bytes.next().map(|escaped| match escaped {
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            b'0'..=b'3' => {
                let digits = [escaped].into_iter().chain(bytes.by_ref().take(2));
                digits.fold(0, |value, digit| (value << 3) | (digit & 7))
            }
            other => other,
        }));
    }
    String::from_utf8_lossy(&name).into_owned()
}

/// Returns the name after the `--- ` or `+++ ` of a diff. git adds a tab to a name with a space.
pub fn name_in_header(printed: &str) -> String {
    unquoted_name(printed.strip_suffix('\t').unwrap_or(printed))
}
