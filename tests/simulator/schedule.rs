//! All that decides one run. A seed changes its meaning with the generator, and a stored schedule does not.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::dice::{Dice, Rolls};
use crate::weather::Weather;
use crate::workflows::{self, Sample};
use crate::world::World;

#[derive(Serialize, Deserialize)]
pub struct Schedule {
    pub sample: Sample,
    pub weather: Weather,
    /// Each delay, and whether each fault struck.
    pub rolls: Rolls,
    /// For the choices that `rolls` does not have.
    pub seed: u64,
}

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/simulator/schedules")
}

impl Schedule {
    pub fn of_seed(seed: u64) -> Self {
        let mut weather = Weather::new(Dice::new(seed, 0));
        let is_warm = Dice::new(seed, 6).percent(50);
        let mut sample = workflows::sample(Dice::new(seed, 1), &weather, is_warm);
        crate::sharing::adorn(&mut sample.spec, Dice::new(seed, 3));
        crate::artifacts::adorn(&mut sample.spec, Dice::new(seed, 4));
        match is_warm {
            true => crate::warm_pods::adorn(&mut sample, Dice::new(seed, 5)),
            false => weather.upsets_at_starts.clear(),
        }
        // A daemon and the steps that use it need their pods at the same time.
        weather.keeps_quota &= !sample.spec.to_string().contains("daemon");
        Self { sample, weather, rolls: Rolls::new(), seed }
    }

    /// Those that once showed a fault, by name.
    pub fn stored() -> Vec<(String, Self)> {
        let files = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
        let read = |file: PathBuf| {
            let name = file.file_stem().unwrap().to_string_lossy().into_owned();
            (name, serde_json::from_slice(&fs::read(file).unwrap()).unwrap())
        };
        files.map(read).collect()
    }

    /// Runs a seed, and stores what it came to.
    pub fn store(seed: u64, name: &str) {
        let mut world = World::new(Self::of_seed(seed), false);
        world.dice.kept = Some(Rolls::new());
        world.run();
        let schedule = Self { rolls: world.dice.kept.unwrap(), ..Self::of_seed(seed) };
        fs::write(folder().join(format!("{name}.json")), serde_json::to_string(&schedule).unwrap() + "\n")
            .unwrap();
    }
}
