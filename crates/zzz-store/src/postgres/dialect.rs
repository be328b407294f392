//! The ledger's statements, as PostgreSQL spells them. They hold no quoted text, so going by words is safe.

pub fn translate(statement: &str) -> String {
    let (mut words, mut kept) = (statement.split_whitespace().peekable(), Vec::new());
    while let Some(word) = words.next() {
        match (word, words.peek().copied()) {
            ("INDEXED", Some("BY")) => _ = words.nth(1),
            ("OR", Some("ROLLBACK")) => _ = words.next(),
            ("CROSS", Some("JOIN")) => {}
            _ => kept.push(word),
        }
    }
    let statement = kept.join(" ");
    let mut pieces = statement.split('?');
    let start = pieces.next().unwrap_or_default().to_owned();
    (1..).zip(pieces).fold(start, |text, (place, piece)| match piece.starts_with(|it: char| it.is_ascii_digit()) {
        true => text + "$" + piece,
        false => text + &format!("${place}") + piece,
    })
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn hints_go_and_parameters_are_numbered() {
        assert_eq!(
            translate(
                "SELECT id FROM runs INDEXED BY runs_by_end\n CROSS JOIN jobs ON id = job WHERE id = ? OR due = ?"
            ),
            "SELECT id FROM runs JOIN jobs ON id = job WHERE id = $1 OR due = $2"
        );
        assert_eq!(translate("INSERT OR ROLLBACK INTO t VALUES (?2, ?10, ?2)"), "INSERT INTO t VALUES ($2, $10, $2)");
    }
}
