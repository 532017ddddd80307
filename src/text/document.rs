//! Headings, paragraphs and tables, written for a terminal, as Markdown or as HTML.
//!
//! All text is escaped here, so nothing from a file can move a cursor or become markup.

use unicode_width::UnicodeWidthStr;

/// A name in a file can take megabytes, and one wide cell would pad every row of its table.
const MOST_CELL_CHARS: usize = 200;
/// Far more than any paragraph of ours has without such a name.
const MOST_PARAGRAPH_CHARS: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markup {
    Text,
    Markdown,
    Html,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

#[derive(Clone, Debug)]
pub struct Table {
    aligns: Vec<Align>,
    /// The header comes first.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (header, aligns) = columns.into_iter().map(|(title, align)| (title.to_owned(), align)).unzip();
        Self { aligns, rows: vec![header] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| clipped(&cell, MOST_CELL_CHARS)).collect());
    }
}

#[derive(Clone, Debug)]
pub struct Document {
    markup: Markup,
    blocks: Vec<String>,
}

impl Document {
    pub fn new(markup: Markup) -> Self {
        Self { markup, blocks: Vec::new() }
    }

    pub fn heading(&mut self, text: &str) {
        let text = self.escape(text);
        self.blocks.push(match self.markup {
            Markup::Text => format!("{text}\n{}", "=".repeat(text.width())),
            Markup::Markdown => format!("### {text}"),
            Markup::Html => format!("<h2>{text}</h2>"),
        });
    }

    pub fn paragraph(&mut self, text: &str) {
        self.blocks.push(self.tagged("p", self.escape(text)));
    }

    /// Writes nothing for no items.
    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let line = |item: String| match self.markup {
            Markup::Html => self.tagged("li", self.escape(&item)),
            Markup::Text | Markup::Markdown => format!("- {}", self.escape(&item)),
        };
        self.push_lines("ul", items.into_iter().map(line).collect());
    }

    /// A title with a few short paragraphs under it. `advice` is our own text, with code in backticks.
    pub fn item(&mut self, title: &str, paragraphs: &[String], advice: &[&str]) {
        let marked = |(piece, is_code)| match (is_code, self.markup) {
            (true, Markup::Html) => self.tagged("code", self.escape(piece)),
            (true, _) => format!("`{piece}`"),
            (false, _) => self.escape(piece),
        };
        let advice = advice.iter().map(|text| code_pieces(text).map(marked).collect());
        let body = paragraphs.iter().map(|text| self.escape(text)).chain(advice);
        let (title, separator) = match self.markup {
            Markup::Text => (self.escape(title), "\n  "),
            Markup::Markdown => (format!("- **{}**", self.escape(title)), "  \n  "),
            Markup::Html => (self.tagged("h2", self.escape(title)), "\n"),
        };
        let parts: Vec<_> = std::iter::once(title).chain(body.map(|text| self.tagged("p", text))).collect();
        self.blocks.push(self.tagged("section", parts.join(separator)));
    }

    /// Writes nothing for a table without rows.
    pub fn table(&mut self, table: &Table) {
        if table.rows.len() == 1 {
            return;
        }
        let escape_row = |row: &Vec<String>| row.iter().map(|cell| self.escape(cell)).collect();
        let mut rows: Vec<Vec<String>> = table.rows.iter().map(escape_row).collect();
        if self.markup == Markup::Html {
            let tags = std::iter::once("th").chain(std::iter::repeat("td"));
            let lines = rows.iter().zip(tags).map(|(row, tag)| html_row(row, &table.aligns, tag));
            return self.push_lines("table", lines.collect());
        }
        if self.markup == Markup::Markdown {
            let rule = |align: &Align| if *align == Align::Left { "---" } else { "--:" }.to_owned();
            rows.insert(1, table.aligns.iter().map(rule).collect());
        }
        let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let columns: Vec<_> =
            table.aligns.iter().enumerate().map(|(column, &align)| (align, width(column))).collect();
        self.push_lines("table", rows.iter().map(|row| self.table_line(row, &columns)).collect());
    }

    pub fn finish(self) -> String {
        self.blocks.join("\n\n") + "\n"
    }

    fn table_line(&self, row: &[String], columns: &[(Align, usize)]) -> String {
        let pad = |(cell, &(align, width)): (&String, &(Align, usize))| {
            let padding = " ".repeat(width - cell.width());
            if align == Align::Left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        };
        let cells: Vec<_> = row.iter().zip(columns).map(pad).collect();
        match self.markup {
            Markup::Markdown => format!("| {} |", cells.join(" | ")),
            _ => format!("  {}", cells.join("  ").trim_end()),
        }
    }

    fn push_lines(&mut self, tag: &str, lines: Vec<String>) {
        if !lines.is_empty() {
            self.blocks.push(self.tagged(tag, lines.join("\n")));
        }
    }

    /// Only HTML has tags.
    fn tagged(&self, tag: &str, content: String) -> String {
        if self.markup == Markup::Html { format!("<{tag}>{content}</{tag}>") } else { content }
    }

    fn escape(&self, text: &str) -> String {
        let text = printable(&clipped(text, MOST_PARAGRAPH_CHARS));
        if self.markup == Markup::Html {
            let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
            return escaped.to_string();
        }
        let mut escaped = String::new();
        for letter in text.chars() {
            if self.markup == Markup::Markdown && r"\`*_[]<>|&~#@$".contains(letter) {
                escaped.push('\\');
            }
            escaped.push(letter);
        }
        escaped
    }
}

fn html_row(row: &[String], aligns: &[Align], tag: &str) -> String {
    let cell = |(text, align): (&String, &Align)| {
        let class = if *align == Align::Right { " class=\"number\"" } else { "" };
        format!("<{tag}{class}>{text}</{tag}>")
    };
    format!("<tr>{}</tr>", row.iter().zip(aligns).map(cell).collect::<String>())
}

/// The pieces of a text that has code in backticks, each with whether it is code.
pub fn code_pieces(text: &str) -> impl Iterator<Item = (&str, bool)> {
    text.split('`').zip([false, true].into_iter().cycle())
}

/// A text that is too long keeps its beginning and its end, and says how much lay between them.
pub fn clipped(text: &str, most_chars: usize) -> String {
    let (count, half) = (text.chars().count(), most_chars / 2);
    if count <= most_chars {
        return text.to_owned();
    }
    let (head, tail) = (text.chars().take(half), text.chars().skip(count - half));
    format!(
        "{}[… {} characters left out …]{}",
        String::from_iter(head),
        count - 2 * half,
        String::from_iter(tail)
    )
}

/// Replaces control characters, line breaks among them, and the marks that reverse text.
pub fn printable(text: &str) -> String {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(is_hidden, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(markup: Markup) -> String {
        let mut table = Table::new([("Line", Align::Left), ("Size", Align::Right)]);
        table.row(["<b>|\u{1b}[2J\n".to_owned(), "1".to_owned()]);
        let mut document = Document::new(markup);
        document.table(&table);
        document.finish()
    }

    #[test]
    fn columns_line_up_beside_wide_letters() {
        let mut table = Table::new([("Line", Align::Left), ("Size", Align::Right)]);
        table.row(["模型层".to_owned(), "1".to_owned()]);
        let mut document = Document::new(Markup::Text);
        document.table(&table);
        assert_eq!(document.finish(), "  Line    Size\n  模型层     1\n");
    }

    #[test]
    fn only_advice_has_code() {
        let mut document = Document::new(Markup::Html);
        document.item("Leak", &["`a`".to_owned()], &["Call `b`.", "Or `c`."]);
        let body = "<p>`a`</p>\n<p>Call <code>b</code>.</p>\n<p>Or <code>c</code>.</p>";
        assert_eq!(document.finish(), format!("<section><h2>Leak</h2>\n{body}</section>\n"));
    }

    #[test]
    fn a_long_text_keeps_both_ends() {
        assert_eq!(clipped("模型层.weight", 4), "模型[… 6 characters left out …]ht");
        assert_eq!(clipped("bias", 4), "bias");
    }

    #[test]
    fn text_from_a_file_stays_text() {
        assert_eq!(written(Markup::Text), "  Line       Size\n  <b>|�[2J�     1\n");
        assert_eq!(written(Markup::Markdown).lines().last(), Some(r"| \<b\>\|�\[2J� |    1 |"));
    }
}
