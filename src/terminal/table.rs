//! Text in columns, as wide as a terminal shows it.

use console::measure_text_width;

/// One line for each row. Cells may have colours, which take no room.
pub fn render(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = measure_text_width(cell).max(*width));
    }
    let mut table = String::new();
    for row in rows {
        let padded = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width + 2 - measure_text_width(cell))
        };
        table.extend([row.iter().zip(&widths).map(padded).collect::<String>().trim_end(), "\n"]);
    }
    table
}

#[cfg(test)]
mod tests {
    #[test]
    fn wide_characters_and_colours_keep_the_columns_straight() {
        let rows =
            [["名前", "a"], ["\x1b[31mx\x1b[0m", "b"], ["y", ""]].map(|row| row.map(String::from).to_vec());
        assert_eq!(super::render(&rows), "名前  a\n\x1b[31mx\x1b[0m     b\ny\n");
    }
}
