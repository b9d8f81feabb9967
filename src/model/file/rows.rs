//! Predicting with a compiled file from Rust, which is also how its check rows are run.

use ndarray::{ArrayView2, aview1};
use serde_json::Value as Json;

use super::{Compiled, Layout, Method, ProgramSpec};
use crate::buffer::reserved;
use crate::engine::Given;
use crate::error::{Error, Result, ensure};
use crate::model::schema::Cell;
use crate::model::{Input, Model, Source};
use crate::pool::Workers;
use crate::program::Request;
use crate::program::array::Array;
use crate::program::column::{Chunk, Column};
use crate::program::sparse::Csr;
use crate::program::table::Table;
use crate::program::values::Shape;
use crate::text::documents::Documents;

const MOST_CHECK_ROWS: usize = 16;

/// Values by the position of their column: among `Compiled::columns` if there are any, and else in X. They ascend.
/// One that is left out is a gap in a column, and else zero.
pub type Row<'a> = [(usize, Cell<'a>)];

impl<'a> Cell<'a> {
    pub fn of_json(json: &'a Json) -> Self {
        match json {
            Json::Null => Self::Gap,
            Json::Bool(bit) => Self::Bool(*bit),
            Json::Number(own) => {
                own.as_i64().map(Self::Integer).or(own.as_f64().map(Self::Float)).unwrap_or(Self::Other)
            }
            Json::String(text) => Self::Text(text.into()),
            _ => Self::Other,
        }
    }
}

impl Compiled {
    /// For each output, row after row: the probabilities or values, or the position of the label among its classes.
    ///
    /// The rows are read as the model was compiled to read X. A row that is refused is an error.
    pub fn predict<'a>(
        &self,
        method: Method,
        rows: &[impl AsRef<Row<'a>>],
        workers: Workers,
    ) -> Result<Vec<Vec<f64>>> {
        let programs = &self.description.programs;
        let own = programs.iter().filter(|own| (own.layout, own.method) == (programs[0].layout, method));
        let outputs: Vec<_> = own.map(|own| self.run(own, rows, workers)).collect::<Result<_>>()?;
        ensure!(!outputs.is_empty(), "the model has no probabilities");
        Ok(outputs)
    }

    pub(super) fn check_answers(&self, workers: Workers) -> Result<()> {
        let (programs, listed) = (&self.description.programs, &self.description.check_rows);
        ensure!(
            !programs.is_empty() && listed.len() <= MOST_CHECK_ROWS,
            "it has no programs, or too many check rows"
        );
        let rows: Vec<Vec<_>> = listed
            .iter()
            .map(|row| row.iter().map(|(at, own)| (*at, Cell::of_json(own))).collect())
            .collect();
        for program in programs.iter().filter(|own| own.layout == programs[0].layout) {
            let (found, expected) =
                (self.run(program, &rows, workers)?, program.answers.as_deref().unwrap_or_default());
            let allowed =
                self.description.tolerance * expected.iter().fold(1.0, |top: f64, own| top.max(own.abs()));
            let agree = found.len() == expected.len()
                && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= allowed);
            ensure!(agree, "its check rows do not get their answers");
        }
        Ok(())
    }

    fn run<'a>(
        &self,
        program: &ProgramSpec,
        rows: &[impl AsRef<Row<'a>>],
        workers: Workers,
    ) -> Result<Vec<f64>> {
        let count = self.classes().get(program.output).map_or(0, |own| own.labels.len());
        let positions = (0..count).flat_map(|at| (at as f64).to_ne_bytes()).collect();
        let (model, request) = (self.build(program, positions, workers)?, self.request(program.method));
        let width = model.outputs(request)[0].and_then(|own| own.columns).unwrap_or(1);
        let mut out = reserved(rows.len() * width)?;
        out.resize(rows.len() * width, 0.0);
        if rows.is_empty() {
            // It is planned all the same, which validates it.
            return model.cost(request).map(|_| out);
        }
        if program.layout == Layout::Columns {
            let cells = self.cells(rows)?;
            let given = model.sources().map(|(source, _)| columns(source, &cells)).collect::<Result<_>>()?;
            self.fill(&model, request, given, &mut out, (rows.len(), workers))?;
            return Ok(out);
        }
        let (values, places, starts) = self.entries(rows, program.layout)?;
        let is_dense = matches!(program.layout, Layout::Float64 | Layout::Float32);
        let mut dense = reserved(if is_dense { rows.len() * self.features() } else { 0 })?;
        if is_dense {
            dense.resize(rows.len() * self.features(), 0.0);
            for (row, span) in dense.chunks_exact_mut(self.features()).zip(starts.windows(2)) {
                (span[0] as usize..span[1] as usize).for_each(|at| row[places[at] as usize] = values[at]);
            }
        }
        let given = |(_, shape)| match (shape, ArrayView2::from_shape((rows.len(), self.features()), &dense))
        {
            (Shape::Features(_), Ok(matrix)) => Given::Table(Table::Matrix(Array::F64(matrix))),
            _ => Given::Sparse(Csr {
                values: Array::F64(aview1(&values)),
                columns: Array::I64(aview1(&places)),
                starts: Array::I64(aview1(&starts)),
            }),
        };
        self.fill(&model, request, model.sources().map(given).collect(), &mut out, (rows.len(), workers))?;
        Ok(out)
    }

    fn fill<'a>(
        &self,
        model: &'a Model,
        request: Request,
        given: Vec<Given<'a>>,
        out: &mut [f64],
        (rows, workers): (usize, Workers),
    ) -> Result<()> {
        let input = Input { rows, given, answers: Vec::new(), clocks: &[] };
        let outcome = model.predict(request, input, workers, [bytemuck::cast_slice_mut(out), &mut []])?;
        let Some(refusal) = outcome.doubted.values().find_map(|own| own.first_refusal) else { return Ok(()) };
        let name = |at: usize| self.columns().get(at).map_or(at.to_string(), |own| format!("'{}'", own.name));
        let place =
            model.column_of(&refusal).map_or(String::new(), |(_, at)| format!(" in column {}", name(at)));
        Err(Error::Invalid(format!("row {} has {}{place}", refusal.row, refusal.what)))
    }

    /// `[column][row]`, in the schema's types.
    fn cells<'a, 'b: 'a>(&'a self, rows: &'a [impl AsRef<Row<'b>>]) -> Result<Vec<Vec<Cell<'a>>>> {
        let mut cells = vec![vec![Cell::Gap; rows.len()]; self.columns.len()];
        for (row, own) in rows.iter().enumerate() {
            for (at, cell) in own.as_ref() {
                let column = self
                    .columns
                    .get(*at)
                    .ok_or_else(|| Error::Invalid(format!("there is no column {at}")))?;
                let name = &self.columns()[*at].name;
                let refused = |expected| Error::Invalid(format!("in row {row}, '{name}' must be {expected}"));
                cells[*at][row] = column.read(cell.clone()).map_err(refused)?;
            }
        }
        Ok(cells)
    }

    /// The rows as a CSR matrix.
    fn entries<'a>(
        &self,
        rows: &[impl AsRef<Row<'a>>],
        layout: Layout,
    ) -> Result<(Vec<f64>, Vec<i64>, Vec<i64>)> {
        let (mut values, mut columns, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for (row, own) in rows.iter().enumerate() {
            for (at, cell) in own.as_ref() {
                ensure!(*at < self.features(), "there is no column {at}");
                let number = match *cell {
                    Cell::Gap => f64::NAN,
                    Cell::Bool(bit) => bit.into(),
                    Cell::Integer(number) => number as f64,
                    Cell::Float(number) => number,
                    _ => return Err(Error::Invalid(format!("in row {row}, column {at} must be a number"))),
                };
                let is_narrow = matches!(layout, Layout::Float32 | Layout::SparseFloat32);
                values.push(if is_narrow { f64::from(number as f32) } else { number });
                columns.push(*at as i64);
            }
            starts.push(values.len() as i64);
        }
        Ok((values, columns, starts))
    }
}

fn columns<'a>(source: &'a Source, cells: &'a [Vec<Cell>]) -> Result<Given<'a>> {
    let lacking = || Error::Invalid("a program reads a column that there is not".into());
    if let Some(counter) = source.reader.as_ref().and_then(|own| own.counter.as_ref()) {
        let text = |cell: &'a Cell| if let Cell::Text(own) = cell { Some(own.as_bytes()) } else { None };
        let texts = cells.get(counter.position).ok_or_else(lacking)?.iter().map(text).collect();
        return Ok(Given::Documents(Documents::new(texts, counter)));
    }
    let column = |(position, reading)| {
        let own: &Vec<Cell> = cells.get(position).ok_or_else(lacking)?;
        Ok(Column::new([Chunk::ready(own.iter().map(|cell| cell.number(reading)).collect())], reading))
    };
    let read = source.reader.as_ref().ok_or_else(lacking)?.features().map(column).collect::<Result<_>>()?;
    Ok(Given::Table(Table::Columns(read, false)))
}
