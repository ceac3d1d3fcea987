//! The commands that only read.

mod check;
mod loading;
mod roots;
mod rules;
mod show;
mod tree;

modules![check, roots, rules, show, tree];

fn json(ran: &crate::support::Ran) -> serde_json::Value {
    let value: serde_json::Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran}"));
    assert_eq!(value["format_version"], 1);
    value
}
