//! The regression's sparse matrix, and its solution without negative values.

use super::RunInRow;

const TOLERANCE: f64 = 1e-6;
const MOST_SWEEPS: usize = 5000;

/// The first column is the background's, and each class's follows.
pub struct Design {
    pub rows: usize,
    /// Each with its row, column after column.
    cells: Vec<(u32, f64)>,
    starts: Vec<usize>,
}

impl Design {
    /// `entries` are ordered by class, and then by row. The rows that do not count stay empty.
    pub fn new(entries: &[RunInRow], classes: usize, counts: &[bool]) -> Design {
        let mut cells: Vec<_> =
            (0..counts.len() as u32).filter(|row| counts[*row as usize]).map(|row| (row, 1.0)).collect();
        let mut starts = vec![0];
        for together in entries.chunk_by(|left, right| (left.class, left.row) == (right.class, right.row)) {
            let RunInRow { class, row, .. } = together[0];
            starts.resize(class as usize + 2, cells.len());
            cells.extend(counts[row as usize].then(|| (row, together.iter().map(|entry| entry.fraction).sum())));
        }
        starts.resize(classes + 2, cells.len());
        Design { rows: counts.len(), cells, starts }
    }

    pub fn column(&self, index: usize) -> &[(u32, f64)] {
        &self.cells[self.starts[index]..self.starts[index + 1]]
    }

    pub fn columns(&self) -> impl Iterator<Item = &[(u32, f64)]> {
        (0..self.starts.len() - 1).map(|index| self.column(index))
    }

    pub fn squares(&self) -> Vec<f64> {
        self.columns().map(|column| column.iter().map(|(_, cell)| cell * cell).sum()).collect()
    }

    /// By coordinate descent. `errors` begin as the readings, and end as what the fit leaves of them.
    pub fn solve(&self, errors: &mut [f64], is_lower_bound: &[bool]) -> Vec<f64> {
        let squares = self.squares();
        let mut values = vec![0.0; squares.len()];
        for _ in 0..MOST_SWEEPS {
            let mut largest_step = 0.0_f64;
            for ((column, square), value) in
                self.columns().zip(&squares).zip(&mut values).filter(|((_, square), _)| **square > 0.0)
            {
                let error = |row: usize| if is_lower_bound[row] { errors[row].max(0.0) } else { errors[row] };
                let pull: f64 = column.iter().map(|(row, cell)| cell * error(*row as usize)).sum();
                let step = (pull / square).max(-*value);
                for (row, cell) in column {
                    errors[*row as usize] -= step * cell;
                }
                *value += step;
                largest_step = largest_step.max(step.abs());
            }
            if largest_step <= TOLERANCE {
                break;
            }
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The background, A and B, from rows of A's fraction, B's and the reading.
    fn solve(rows: &[[f64; 3]]) -> Vec<f64> {
        let entries = |class: u32| {
            (0..).zip(rows).map(move |(row, cells)| RunInRow { row, class, run: row, fraction: cells[class as usize] })
        };
        let design = Design::new(&entries(0).chain(entries(1)).collect::<Vec<_>>(), 2, &vec![true; rows.len()]);
        let (mut errors, is_bound): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row[2], row[2] >= 30.0)).unzip();
        design.solve(&mut errors, &is_bound).iter().map(|value| (value * 1e4).round() / 1e4).collect()
    }

    #[test]
    fn exact_rows_are_recovered_and_no_value_is_negative() {
        assert_eq!(solve(&[[0.0, 0.0, 2.0], [0.5, 0.2, 7.0], [1.0, 0.0, 10.0], [0.0, 1.0, 7.0]]), [2.0, 8.0, 5.0]);
        assert_eq!(solve(&[[0.0, 0.0, 2.0], [1.0, 0.0, 10.0], [0.0, 1.0, 1.0]]), [1.5, 8.5, 0.0]);
    }

    #[test]
    fn a_full_cache_pulls_no_value_down() {
        assert_eq!(solve(&[[0.0, 0.0, 2.0], [1.0, 0.0, 22.0], [0.0, 1.0, 27.0], [1.0, 1.0, 32.0]]), [2.0, 20.0, 25.0]);
    }
}
