//! The built-in schemas, searched in place so that nothing is indexed at start-up.

/// One schema a line, sorted by qualified name; one name's overloads are in registration order.
const TABLE: &str = include_str!("../data/aten.txt");

/// The part of a schema's text before its overload name and arguments.
fn qualified_name(line: &str) -> &str {
    &line[..line.find(['.', '(']).unwrap_or(line.len())]
}

pub(crate) fn overloads(name: &str) -> impl Iterator<Item = &'static str> {
    // Both bounds stay at the start of a line.
    let (mut low, mut high) = (0, TABLE.len());
    while low < high {
        let middle = low + (high - low) / 2;
        let before = &TABLE.as_bytes()[low..middle];
        let start = low + before.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let line = TABLE[start..].split_inclusive('\n').next().unwrap_or_default();
        if qualified_name(line) < name {
            low = start + line.len();
        } else {
            high = start;
        }
    }
    TABLE[low..].lines().take_while(move |line| qualified_name(line) == name)
}

/// Each line's qualified name, in order.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    TABLE.lines().map(qualified_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_found_under_its_name() {
        assert!(names().is_sorted());
        for line in TABLE.lines() {
            assert!(overloads(qualified_name(line)).any(|found| found == line), "{line}");
        }
    }

    #[test]
    fn absent_names_find_nothing() {
        for name in ["", "aten", "aten::ad", "aten::add.Tensor", "zzz::last"] {
            assert_eq!(overloads(name).count(), 0, "{name}");
        }
    }
}
