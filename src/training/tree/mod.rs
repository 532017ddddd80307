//! The tree of modules, and the module that each allocation belongs to.
//!
//! The recorder names modules as PyTorch does. Without it, the tree is that of the nested calls of `forward`.

mod calls;
mod names;
mod recorded;
#[cfg(test)]
mod tests;

use std::ops::Index;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Training;
use super::tensors::{Known, Tensor};
use crate::column::{Column, Held, held_by};
use crate::model::{AllocationId, FrameId, Id, ModuleId};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Module {
    pub parent: ModuleId,
    /// Such as `model.layers.7.mlp`.
    pub path: String,
    /// 1 for an outermost one.
    pub depth: usize,
    /// In forward order.
    pub children: Vec<ModuleId>,
    /// The line that calls it, where stacks are all that is known.
    pub call: Option<FrameId>,
}

impl Module {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        &self.path[self.path.bytes().rposition(|byte| byte == b'.').map_or(0, |dot| dot + 1)..]
    }

    /// Its place in a list of modules, such as `layers`.
    pub fn number(&self) -> Option<u32> {
        self.name().parse().ok()
    }

    /// Whether it stands for a model's own work. That has no path, so the recorder gives its class.
    pub fn is_whole_model(&self) -> bool {
        self.depth == 1 && self.children.is_empty() && self.path.starts_with(char::is_uppercase)
    }

    fn is_block(&self) -> bool {
        self.number().is_some() && !self.children.is_empty()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ModuleTree {
    /// Each comes after its parent. The root stands for no module.
    modules: Vec<Module>,
    /// For each allocation. Empty where no module is known.
    owners: Column<ModuleId>,
    pub is_recorded: bool,
}

impl ModuleTree {
    pub const ROOT: ModuleId = ModuleId(0);

    pub fn is_empty(&self) -> bool {
        self.modules.len() == 1
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ModuleId> + ExactSizeIterator + use<> {
        (0..self.modules.len()).map(ModuleId::new)
    }

    pub fn owner(&self, id: AllocationId) -> ModuleId {
        self.owners.get(id.index()).copied().unwrap_or(Self::ROOT)
    }

    pub fn depth(&self) -> usize {
        self.modules.iter().map(|module| module.depth).max().unwrap_or(0)
    }

    /// That of the outermost blocks.
    pub fn depth_of_blocks(&self) -> Option<usize> {
        self.modules.iter().filter(|module| module.is_block()).map(|module| module.depth).min()
    }

    /// Its path with `*` for the number of each block that it lies in.
    pub fn path_in_any_block(&self, id: ModuleId) -> String {
        let around = std::iter::successors(Some(&self[id]), |module| Some(&self[module.parent]));
        let names =
            around.take(self[id].depth).map(|module| if module.is_block() { "*" } else { module.name() });
        let mut names: Vec<_> = names.collect();
        names.reverse();
        names.join(".")
    }

    /// For each module, whether it or one around it passes the test.
    pub fn within(&self, test: impl Fn(&Module) -> bool) -> Vec<bool> {
        let mut passed = vec![false];
        for module in &self.modules[1..] {
            passed.push(passed[module.parent.index()] || test(module));
        }
        passed
    }
}

impl Index<ModuleId> for ModuleTree {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }
}

impl Held for ModuleTree {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.modules, &self.owners])
    }
}

/// Makes each module when its name is first met.
struct Planter {
    modules: Vec<Module>,
    known: HashMap<(ModuleId, String), ModuleId>,
}

impl Planter {
    fn new() -> Self {
        Self { modules: vec![Module::default()], known: HashMap::default() }
    }

    fn child(&mut self, parent: ModuleId, name: &str, call: Option<FrameId>) -> ModuleId {
        *self.known.entry((parent, name.to_owned())).or_insert_with(|| {
            let (id, outer) = (ModuleId::new(self.modules.len()), &mut self.modules[parent.index()]);
            let path =
                if parent == ModuleTree::ROOT { name.into() } else { format!("{}.{name}", outer.path) };
            let depth = outer.depth + 1;
            outer.children.push(id);
            self.modules.push(Module { parent, path, depth, children: Vec::new(), call });
            id
        })
    }

    fn finish(mut self, owners: Vec<ModuleId>, is_recorded: bool) -> ModuleTree {
        let numbers: Vec<_> = self.modules.iter().map(Module::number).collect();
        for module in &mut self.modules {
            if module.children.iter().all(|child| numbers[child.index()].is_some()) {
                module.children.sort_by_key(|child| numbers[child.index()]);
            }
        }
        ModuleTree { modules: self.modules, owners: owners.into(), is_recorded }
    }
}

impl<'a> Training<'a> {
    pub fn module_tree(self) -> &'a ModuleTree {
        self.description.tree.get_or_init(|| recorded::tree(self).unwrap_or_else(|| names::tree(self)))
    }
}

impl<'a> Tensor<'a> {
    /// The path of its module within its model.
    pub fn module(self) -> Known<&'a str> {
        let tree = self.training.module_tree();
        match (self.noted(|note| note.module), tree.owner(self.id)) {
            (Some(path), _) => Known::Recorded(path),
            (None, ModuleTree::ROOT) => Known::Unknown,
            (None, module) => Known::Inferred(&tree[module].path),
        }
    }
}
