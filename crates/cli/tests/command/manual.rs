//! Keeps the table in `docs/operators.md` equal to what `rushlight ops` lists.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::support::{Folder, items, text};

const HEADER: &str = "| Operator | Overloads | In place | Out |\n| --- | --- | --- | --- |\n";

/// `add_` shares the row of `add`, and `__iand__` has its own.
fn row_of<'n>(name: &'n str, kind: &str) -> &'n str {
    let name = name.strip_prefix("aten::").unwrap_or(name);
    let is_marked = kind == "inplace" && !name.ends_with("__");
    name.strip_suffix('_').filter(|_| is_marked).unwrap_or(name)
}

fn table() -> String {
    let report = Folder::new().json("ops");
    let mut rows = BTreeMap::<&str, [Vec<&str>; 3]>::new();
    for entry in items(&report["operators"]) {
        let (name, kind) = (text(&entry["name"]), text(&entry["kind"]));
        let (name, overload) = name.split_once('.').unwrap_or((name, "default"));
        let column = match kind {
            "inplace" => 1,
            "out" | "scratch" => 2,
            _ => 0,
        };
        rows.entry(row_of(name, kind)).or_default()[column].push(overload);
    }
    let mut table = HEADER.to_owned();
    for (name, columns) in rows {
        let cells = columns.map(|overloads| overloads.join(", "));
        writeln!(table, "| `{name}` | {} |", cells.join(" | ")).unwrap();
    }
    table
}

#[test]
fn the_table_of_operators_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operators.md");
    let page = fs::read_to_string(&path).unwrap();
    let (prose, _) = page.split_once(HEADER).expect("the table's header");
    let current = format!("{prose}{}", table());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == current,
        "docs/operators.md is stale: run `UPDATE_DOCS=1 cargo test -p rushlight-cli --test command`"
    );
}
