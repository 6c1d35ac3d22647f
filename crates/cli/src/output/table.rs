use posse::text;

/// Lays out rows in columns. No cell can break its line or send a control code to the terminal.
pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    // A long last cell pushes no column aside.
    let fit = |column, cell: &str| text::one_line(cell, if column + 1 == N { 200 } else { 100 });
    let rows = rows.into_iter().map(|row| std::array::from_fn(|column| fit(column, &row[column])));
    let rows: Vec<_> = std::iter::once(head.map(str::to_owned)).chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
