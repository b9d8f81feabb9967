//! Scores JSON lines with a compiled model, and no Python.
//!
//!     cargo run --release --example score -- model.fastvote < rows.jsonl
//!
//! A line is an object with the model's columns or, if they have no names, an array. Each gives one line.

use std::error::Error;
use std::io::{Write, stdin, stdout};

use _fastvote_core::model::file::{Compiled, Method};
use _fastvote_core::model::schema::Cell;
use _fastvote_core::pool::Workers;
use serde_json::{Value, json};

fn cells<'a>(model: &Compiled, record: &'a Value) -> Result<Vec<(usize, Cell<'a>)>, String> {
    let values: Vec<&Value> = match record.as_array() {
        Some(values) if model.feature_names().is_none() && values.len() == model.features() => {
            values.iter().collect()
        }
        _ if model.feature_names().is_none() => {
            return Err(format!("a line must have {} values", model.features()));
        }
        _ => (model.columns().iter())
            .map(|column| record.get(&column.name).ok_or(format!("a line lacks the key '{}'", column.name)))
            .collect::<Result<_, _>>()?,
    };
    Ok(values.into_iter().map(Cell::of_json).enumerate().collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("give the path of a compiled model")?;
    let model = Compiled::open(&std::fs::read(path)?, Workers::SERIAL)?;
    for line in stdin().lines() {
        let record: Value = serde_json::from_str(&line?)?;
        let rows = [cells(&model, &record)?];
        let predicted = model.predict(Method::Predict, &rows, Workers::SERIAL)?;
        let answer = match model.classes().first() {
            None => json!({ "values": predicted[0] }),
            Some(classes) => json!({
                "label": classes.labels[predicted[0][0] as usize],
                "probabilities": model.predict(Method::PredictProba, &rows, Workers::SERIAL).ok().map(|own| own[0].clone()),
            }),
        };
        writeln!(stdout(), "{answer}")?;
    }
    Ok(())
}
