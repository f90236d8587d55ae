//! How much each value's variance grows because its class runs together with others.
//!
//! That is the diagonal of the inverse of Z'Z, where Z is the design with columns of length one. Inverting would fill
//! the matrix in, so random probes estimate it.

use super::design::Design;

pub const PROBES: u64 = 16;
/// Keeps the system solvable where classes cannot be told apart.
const RIDGE: f64 = 1e-8;
const TOLERANCE: f64 = 1e-9;
const MOST_ITERATIONS: usize = 2000;

struct Scaled<'a> {
    design: &'a Design,
    scales: Vec<f64>,
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

impl Scaled<'_> {
    /// Z' times a value for each row.
    fn gather(&self, by_row: &[f64]) -> Vec<f64> {
        let sum = |column: &[(u32, f64)]| column.iter().map(|(row, cell)| cell * by_row[*row as usize]).sum::<f64>();
        self.design.columns().zip(&self.scales).map(|(column, scale)| scale * sum(column)).collect()
    }

    /// (Z'Z + ridge) times a value for each column.
    fn apply(&self, by_column: &[f64]) -> Vec<f64> {
        let mut by_row = vec![0.0; self.design.rows];
        for ((column, scale), value) in self.design.columns().zip(&self.scales).zip(by_column) {
            for (row, cell) in column {
                by_row[*row as usize] += cell * scale * value;
            }
        }
        self.gather(&by_row).iter().zip(by_column).map(|(sum, value)| sum + RIDGE * value).collect()
    }

    /// By conjugate gradients.
    fn solve(&self, mut residual: Vec<f64>) -> Vec<f64> {
        let (mut solution, mut direction) = (vec![0.0; residual.len()], residual.clone());
        let mut square = dot(&residual, &residual);
        let goal = square * TOLERANCE * TOLERANCE;
        for _ in 0..MOST_ITERATIONS {
            if square <= goal {
                break;
            }
            let image = self.apply(&direction);
            let step = square / dot(&direction, &image);
            for (value, part) in solution.iter_mut().zip(&direction) {
                *value += step * part;
            }
            for (value, part) in residual.iter_mut().zip(&image) {
                *value -= step * part;
            }
            let before = std::mem::replace(&mut square, dot(&residual, &residual));
            for (value, part) in direction.iter_mut().zip(&residual) {
                *value = part + square / before * *value;
            }
        }
        solution
    }
}

/// By column. The same rows always give the same factors.
pub fn factors(design: &Design, step: &dyn Fn()) -> Vec<f64> {
    let scales =
        design.squares().iter().map(|square| if *square > 0.0 { square.sqrt().recip() } else { 0.0 }).collect();
    let (scaled, mut random) = (Scaled { design, scales }, fastrand::Rng::with_seed(1));
    let mut sign = || if random.bool() { 1.0 } else { -1.0 };
    let mut factors = vec![1.0; scaled.scales.len()];
    for _ in 0..PROBES {
        let probe = scaled.gather(&(0..design.rows).map(|_| sign()).collect::<Vec<_>>());
        let solution = scaled.solve(probe.iter().map(|value| value + RIDGE.sqrt() * sign()).collect());
        for ((factor, solved), value) in factors.iter_mut().zip(solution).zip(probe) {
            *factor += (solved - value).powi(2) / PROBES as f64;
        }
        step();
    }
    factors
}
