//! Rows from a simulated cache, in which occupancy and bandwidth add up by construction.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub classes: usize,
    pub blocks: usize,
    /// The rows that each long run lasts for.
    pub length: usize,
    pub cache: f64,
    /// A small class is always paired with a large one.
    pub is_opposite: bool,
    pub is_always_busy: bool,
    /// A further class accompanies every run of class 0.
    pub has_companion: bool,
}

pub const PAIRS: Scenario = Scenario {
    classes: 200,
    blocks: 6000,
    length: 1,
    cache: 32.0,
    is_opposite: false,
    is_always_busy: false,
    has_companion: false,
};

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (((mixed ^ mixed >> 31) >> 11) as f64 + 0.5) / 2_f64.powi(53)
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

struct Run {
    class: usize,
    fraction: f64,
    /// What it adds to each of the two readings.
    adds: [f64; 2],
}

impl Scenario {
    /// MiB and MB/s.
    pub fn truth(&self, class: usize) -> [f64; 2] {
        let rank = (class as f64 + 0.5) / self.classes as f64;
        [16_f64.powf(rank), 100.0 * 40_f64.powf(1.0 - rank)]
    }

    fn run(&self, random: &mut Random, partner: Option<&Run>) -> Run {
        let (draw, half) = (random.uniform(), self.classes / 2);
        let class = match partner.filter(|_| self.is_opposite) {
            Some(long) => (draw * half as f64) as usize + if long.class < half { half } else { 0 },
            None => (draw * self.classes as f64) as usize,
        };
        let fraction = (0.2 + 0.8 * random.uniform()).max(f64::from(self.is_always_busy));
        Run {
            class,
            fraction,
            adds: self.truth(class).map(|truth| fraction * truth * (1.0 + 0.15 * random.normal()).max(0.0)),
        }
    }

    /// The means of ten samples.
    fn readings(&self, random: &mut Random, runs: [&Run; 2]) -> [String; 2] {
        let (mut noise, mut sums, mut valid) = ([0.0; 2], [0.0; 2], 0.0);
        for sample in 0..10 {
            noise =
                noise.map(|before| if sample == 0 { random.normal() } else { 0.8 * before + 0.6 * random.normal() });
            if random.uniform() >= 0.05 {
                for (event, (background, spread, most)) in
                    [(2.0, 0.5, self.cache), (200.0, 100.0, f64::MAX)].into_iter().enumerate()
                {
                    sums[event] += (background + runs[0].adds[event] + runs[1].adds[event] + noise[event] * spread)
                        .clamp(0.0, most);
                }
                valid += 1.0;
            }
        }
        sums.map(|sum| if valid > 0.0 { format!("{:.6}", sum / valid) } else { String::new() })
    }

    pub fn csv(&self, seed: u64) -> String {
        let (mut random, mut text) = (Random(seed), "row,run,class,fraction,occupancy_mib,bandwidth_mbs\n".to_owned());
        for block in 0..self.blocks {
            let long = self.run(&mut random, None);
            for row in block * self.length..(block + 1) * self.length {
                let short = self.run(&mut random, Some(&long));
                let [occupancy, bandwidth] = self.readings(&mut random, [&long, &short]);
                for (name, run) in [(format!("long{block}"), &long), (format!("short{row}"), &short)] {
                    let companion = (self.has_companion && run.class == 0).then_some(self.classes);
                    for class in [run.class].into_iter().chain(companion) {
                        writeln!(text, "{row},{name}.{class},{class:05},{:.6},{occupancy},{bandwidth}", run.fraction)
                            .unwrap();
                    }
                }
            }
        }
        text
    }
}
