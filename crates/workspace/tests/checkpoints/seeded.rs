//! Random work of agents and the user, compared with a model that knows no text and no merge.
//!
//! The model has *cells*. A cell is one line of a shared file, or a whole small file that may be
//! missing. Each write has a new value, so an undo collides exactly if the cell has another value.

use std::collections::BTreeSet;
use std::fs;

use posse_workspace::Scope;

use crate::rig::{Rig, conflicts, let_files_age};

const LINES: usize = 4;
/// The files after the first two are one cell each.
const FILES: [&str; 5] = ["shared", "src/shared", "single", "src/single", "a/b/single"];
const CELLS: usize = 2 * LINES + 3;

/// The value 0 is a missing file.
type Cells = [u32; CELLS];

struct Write {
    task: u64,
    cell: usize,
    before: u32,
    after: u32,
    is_undone: bool,
}

fn file_of(cell: usize) -> usize {
    if cell < 2 * LINES { cell / LINES } else { cell - 2 * LINES + 2 }
}

fn text_of(file: usize, cells: &Cells) -> Option<String> {
    let own = (0..CELLS).filter(|cell| file_of(*cell) == file && cells[*cell] != 0);
    let text: String =
        own.map(|cell| format!("value {}\nend of cell {cell}\n", cells[cell])).collect();
    (!text.is_empty()).then_some(text)
}

fn save(rig: &Rig, file: usize, cells: &Cells) {
    match text_of(file, cells) {
        Some(text) => rig.write(FILES[file], &text),
        None => fs::remove_file(rig.workspace.join(FILES[file])).unwrap(),
    }
}

/// The cells after `steps`, each of which is a cell, its expected value and its new value. The error
/// has the files that collide.
fn after_steps(
    mut cells: Cells,
    steps: &[(usize, u32, u32)],
) -> Result<Cells, BTreeSet<&'static str>> {
    let mut colliding = BTreeSet::new();
    for &(cell, from, to) in steps {
        if cells[cell] != from && cells[cell] != to {
            colliding.insert(FILES[file_of(cell)]);
        }
        cells[cell] = to;
    }
    if colliding.is_empty() { Ok(cells) } else { Err(colliding) }
}

/// Returns how many undos and redos changed files, and how many collided.
async fn run(seed: u64) -> [usize; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let rig = Rig::new(if seed.is_multiple_of(4) { "git init -q" } else { "" });
    let mut cells: Cells = std::array::from_fn(|cell| cell as u32 + 1);
    (0..FILES.len()).for_each(|file| save(&rig, file, &cells));
    let mut checkpoints = rig.begin();
    let mut task = 1;
    let mut writes: Vec<Write> = Vec::new();
    let mut outcomes = [0; 2];
    for value in 100..160 {
        let cell = random.usize(..CELLS);
        let file = file_of(cell);
        let after = if file >= 2 && cells[cell] != 0 && random.bool() { 0 } else { value };
        // A task writes a cell only once, which keeps the model simple.
        let is_fresh = !writes.iter().any(|write| write.task == task && write.cell == cell);
        match random.u8(..20) {
            0..8 if is_fresh => {
                let scope = if random.bool() { Scope::Anything } else { rig.scope(FILES[file]) };
                let mut watches = vec![checkpoints.watch(scope).await];
                writes.push(Write { task, cell, before: cells[cell], after, is_undone: false });
                cells[cell] = after;
                save(&rig, file, &cells);
                if random.bool() {
                    watches.push(checkpoints.watch(Scope::Anything).await);
                }
                drop(watches);
                checkpoints.settle().await;
            }
            0..10 => {
                task += 1;
                checkpoints.begin_task(task);
            }
            10..13 => {
                cells[cell] = after;
                save(&rig, file, &cells);
            }
            13 => {
                let_files_age().await;
                checkpoints = rig.open("one");
                checkpoints.begin_task(task);
            }
            choice => {
                let is_undo = choice < 18;
                let chosen = random.u64(task.saturating_sub(2)..=task);
                let is_chosen = |write: &Write| write.task == chosen && write.is_undone != is_undo;
                let step = |write: &Write| match is_undo {
                    true => (write.cell, write.after, write.before),
                    false => (write.cell, write.before, write.after),
                };
                let steps: Vec<_> =
                    writes.iter().filter(|write| is_chosen(write)).map(step).collect();
                let result = match is_undo {
                    true => checkpoints.undo(&[chosen]).await,
                    false => checkpoints.redo(&[chosen]).await,
                };
                match after_steps(cells, &steps) {
                    Ok(expected) => {
                        assert_eq!(result.unwrap().is_empty(), expected == cells, "seed {seed}");
                        outcomes[0] += usize::from(expected != cells);
                        cells = expected;
                        for write in writes.iter_mut().filter(|write| write.task == chosen) {
                            write.is_undone = is_undo;
                        }
                    }
                    Err(files) => {
                        assert_eq!(conflicts(result), Vec::from_iter(files), "seed {seed}");
                        outcomes[1] += 1;
                    }
                }
            }
        }
        for (file, name) in FILES.iter().enumerate() {
            let found = fs::read_to_string(rig.workspace.join(name)).ok();
            assert_eq!(found, text_of(file, &cells), "seed {seed}, step {value}, {name}");
        }
    }
    outcomes
}

#[tokio::test]
async fn the_files_always_hold_what_the_model_says() {
    let seeds = std::env::var("POSSE_CHECKPOINT_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let mut outcomes = Vec::new();
    for seed in 0..seeds {
        outcomes.push(run(seed).await);
    }
    assert!(outcomes.iter().any(|[restored, collided]| *restored > 0 && *collided > 0));
}
