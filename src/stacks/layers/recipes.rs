//! Recognises hand-written layers by the operators that their lines call, taken together.

use std::collections::BTreeSet;

use foldhash::HashMap;
use regex::Regex;

use super::layer::Layer;
use super::names;
use crate::model::{FrameId, StackTable};

/// Two modules that one line calls have the same callers, and both are named `forward`.
/// Lines further apart than this are taken to be of different ones.
const WIDEST_GAP_LINES: u32 = 25;

/// One stack's call of an operator.
pub struct Use<'a> {
    pub operator: &'a str,
    pub line: FrameId,
    pub callers: Vec<FrameId>,
}

struct Recipe {
    needed: Vec<Regex>,
    allowed: Regex,
    layer: Layer,
}

impl Recipe {
    fn new(&(needed, allowed, layer): &(&[&str], &str, Layer)) -> Self {
        let compile = |pattern: &str| Regex::new(pattern).expect("valid patterns");
        Self { needed: needed.iter().copied().map(compile).collect(), allowed: compile(allowed), layer }
    }

    fn fits(&self, operators: &BTreeSet<&str>) -> bool {
        self.needed.iter().all(|pattern| operators.iter().any(|operator| pattern.is_match(operator)))
            && operators.iter().all(|operator| self.allowed.is_match(operator))
    }
}

/// Both lists have an item for each stack.
pub fn recognise(table: &StackTable, uses: Vec<Option<Use>>) -> Vec<Option<Layer>> {
    let mut layers = vec![None; uses.len()];
    let mut functions: HashMap<_, Vec<(u32, &str, usize)>> = HashMap::default();
    for (stack, used) in uses.into_iter().enumerate() {
        if let Some(Use { operator, line, callers }) = used {
            let frame = table.frames[line];
            functions
                .entry((frame.file, frame.name, callers))
                .or_default()
                .push((frame.line, operator, stack));
        }
    }
    let recipes: Vec<_> = names::RECIPES.iter().map(Recipe::new).collect();
    for mut lines in functions.into_values() {
        lines.sort_unstable();
        for function in lines.chunk_by(|one, next| next.0 - one.0 <= WIDEST_GAP_LINES) {
            let operators = function.iter().map(|&(_, operator, _)| operator).collect();
            let layer = recipes.iter().find(|recipe| recipe.fits(&operators)).map(|recipe| recipe.layer);
            function.iter().for_each(|&(_, _, stack)| layers[stack] = layer);
        }
    }
    layers
}
