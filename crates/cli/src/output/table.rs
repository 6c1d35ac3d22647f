use posse::text;

/// Most sessions have no workers, so this column is left out if all of its cells are empty.
pub const WORKERS_COLUMN: &str = "WORKERS";

/// Lays out rows in columns. No cell can break its line or send a control code to the terminal.
pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    // A long last cell pushes no column aside.
    let fit = |column, cell: &str| text::one_line(cell, if column + 1 == N { 200 } else { 100 });
    let rows = rows.into_iter().map(|row| std::array::from_fn(|column| fit(column, &row[column])));
    let rows: Vec<_> = std::iter::once(head.map(str::to_owned)).chain(rows).collect();
    let is_shown = |&column: &usize| {
        head[column] != WORKERS_COLUMN || rows[1..].iter().any(|row| !row[column].is_empty())
    };
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let columns: Vec<_> = (0..N).filter(is_shown).map(|column| (column, width(column))).collect();
    let line = |row: &[String; N]| {
        let cells = columns.iter().map(|&(column, width)| format!("{:width$}", row[column]));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
