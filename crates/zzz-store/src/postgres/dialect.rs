//! The ledger's statements, as PostgreSQL spells them. They hold no quoted text, so going by words is safe.

use zzz_core::words::joined;

pub fn translate(statement: &str) -> String {
    let (mut words, mut kept) = (statement.split_whitespace().peekable(), Vec::new());
    while let Some(word) = words.next() {
        match (word, words.peek().copied()) {
            ("INDEXED", Some("BY")) => _ = words.nth(1),
            ("OR", Some("ROLLBACK")) => _ = words.next(),
            ("CROSS", Some("JOIN")) => {}
            ("SKIP", Some("LOCKED")) => kept.push("FOR UPDATE SKIP"),
            _ => kept.push(word),
        }
    }
    let statement = kept.join(" ").replace("NOW()", "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)");
    let mut pieces = statement.split('?');
    let start = pieces.next().unwrap_or_default().to_owned();
    (1..).zip(pieces).fold(start, |text, (place, piece)| match piece.starts_with(|it: char| it.is_ascii_digit()) {
        true => text + "$" + piece,
        false => text + &format!("${place}") + piece,
    })
}

/// From a statement that is to be [gathered](crate::sql::Database::gather), one that takes an array for each of its
/// `width` parameters. An `UPDATE` gives the places in them, from 1, of the rows that it has changed.
pub fn for_many(statement: &str, width: usize) -> String {
    let list = |lead| joined((1..=width).map(|place| format!("{lead}{place}")), ", ");
    let (rows, statement) = (format!("unnest({})", list("?")), statement.replace('?', "v"));
    match statement.split_once(" WHERE ") {
        Some((change, test)) => {
            format!("{change} FROM {rows} WITH ORDINALITY AS given ({}, place) WHERE {test} RETURNING place", list("v"))
        }
        None => format!("{} SELECT * FROM {rows}", statement.split(" VALUES ").next().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::{for_many, translate};

    #[test]
    fn a_statement_for_one_row_becomes_one_for_many() {
        assert_eq!(for_many("INSERT INTO t VALUES (?, ?)", 2), "INSERT INTO t SELECT * FROM unnest(?1, ?2)");
        assert_eq!(
            for_many("UPDATE t SET a = ?2 WHERE id = ?1", 2),
            "UPDATE t SET a = v2 FROM unnest(?1, ?2) WITH ORDINALITY AS given (v1, v2, place) WHERE id = v1 RETURNING place"
        );
    }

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
