//! Which of a DAG's tasks depend on which, and the order in which a walk visits them.

use std::collections::HashMap;

use podreeve_model::manifest::{Dag, Step};
use podreeve_template::Depends;

use crate::workflow::error::WaitOrError;

#[derive(Debug)]
pub struct Graph {
    pub index: HashMap<String, usize>,
    pub depends: Vec<Option<Depends>>,
    /// For each task, those that it depends on.
    pub needs: Vec<Vec<usize>>,
    /// For each task, those in `order` that depend on it.
    pub dependants: Vec<Vec<usize>>,
    pub targets: Vec<usize>,
    /// The tasks that the targets need, each after all that it depends on.
    pub order: Vec<usize>,
    /// For each task in `order`, its position there.
    pub positions: Vec<usize>,
}

impl Graph {
    pub fn new(dag: &Dag, target: &str) -> Result<Self, WaitOrError> {
        let tasks = &dag.tasks;
        let index: HashMap<_, _> =
            tasks.iter().enumerate().map(|(at, task)| (task.name.clone(), at)).collect();
        let look_up = |name: &str| {
            index.get(name).copied().ok_or_else(|| WaitOrError::Error(format!("there is no task {name:?}")))
        };
        let parse = |task: &Step| {
            (!task.depends.trim().is_empty()).then(|| Depends::parse(&task.depends)).transpose()
        };
        let depends: Vec<_> = tasks.iter().map(parse).collect::<Result<_, _>>()?;
        let needs_of = |(task, depends): (&Step, &Option<Depends>)| match depends {
            Some(depends) => depends.tasks().into_iter().map(look_up).collect(),
            None => task.dependencies.iter().map(|name| look_up(name)).collect(),
        };
        let needs: Vec<Vec<usize>> = tasks.iter().zip(&depends).map(needs_of).collect::<Result<_, _>>()?;
        let mut targets: Vec<_> = target.split_whitespace().map(look_up).collect::<Result<_, _>>()?;
        let roots = if targets.is_empty() { (0..tasks.len()).collect() } else { targets.clone() };
        if targets.is_empty() {
            let mut needed = vec![false; tasks.len()];
            needs.iter().flatten().for_each(|&task| needed[task] = true);
            targets = (0..tasks.len()).filter(|&task| !needed[task]).collect();
        }
        // Depth first, with a stack of our own: a chain may be thousands long.
        let (mut order, mut entered) = (Vec::new(), vec![false; tasks.len()]);
        let mut stack: Vec<_> = roots.into_iter().rev().map(|task| (task, false)).collect();
        while let Some((task, needs_done)) = stack.pop() {
            if needs_done {
                order.push(task);
            } else if !std::mem::replace(&mut entered[task], true) {
                stack.push((task, true));
                stack.extend(needs[task].iter().rev().map(|&need| (need, false)));
            }
        }
        let mut dependants = vec![Vec::new(); tasks.len()];
        let mut positions = vec![0; tasks.len()];
        for (position, &task) in order.iter().enumerate() {
            positions[task] = position;
            needs[task].iter().for_each(|&need| dependants[need].push(task));
        }
        Ok(Self { index, depends, needs, dependants, targets, order, positions })
    }
}
