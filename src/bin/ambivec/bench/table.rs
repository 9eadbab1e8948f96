//! Results as a Markdown table, row by row as they come, or as one JSON array at the end.

use serde_json::{Map, Value};

use crate::output::print;

pub struct Table {
    columns: &'static [&'static str],
    /// Kept for JSON alone.
    rows: Option<Vec<Value>>,
}

/// A figure, or a gap where there is none.
pub fn figure(number: impl Into<Option<f64>>) -> Value {
    number.into().map_or(Value::Null, Value::from)
}

impl Table {
    pub fn new(title: &str, columns: &'static [&'static str], json: bool) -> ambivec::Result<Self> {
        if !json {
            print(format_args!("{title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len())))?;
        }
        Ok(Self { columns, rows: json.then(Vec::new) })
    }

    pub fn row(&mut self, cells: Vec<Value>) -> ambivec::Result<()> {
        if let Some(rows) = &mut self.rows {
            rows.push(self.columns.iter().map(|column| column.to_string()).zip(cells).collect::<Map<_, _>>().into());
            return Ok(());
        }
        let text = |cell: &Value| match (cell, cell.as_f64().filter(|_| cell.is_f64())) {
            (_, Some(number)) => format!("{number:.*}", if number < 10.0 { 2 } else { usize::from(number < 1000.0) }),
            (Value::String(text), _) => text.clone(),
            (Value::Null, _) => String::new(),
            (other, _) => other.to_string(),
        };
        print(format_args!("| {} |", cells.iter().map(text).collect::<Vec<_>>().join(" | ")))
    }

    pub fn finish(self) -> ambivec::Result<()> {
        self.rows.map_or(Ok(()), |rows| print(Value::from(rows)))
    }
}
