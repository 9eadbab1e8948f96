//! Lowers a pass to a list of loops over one block, and decides where each value lives.
//!
//! A loaded array is read where it lies. A stored value is computed straight into its array once nothing
//! needs the old contents. Only the remaining values get a temporary, and those are reused.

use crate::ir::{Arg, Node, Pass, Store, Val, Var};

/// Where the values of a node are, for the block in hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// In this array of the launch.
    Memory(Arg),
    Temporary(usize),
    /// In this entry of [`Program::constants`], the same at every position.
    Constant(usize),
}

#[derive(Debug, Default)]
pub(super) struct Program {
    /// The place of each node.
    pub places: Vec<Place>,
    /// The nodes that take work, in order.
    pub loops: Vec<Val>,
    /// The stores that are left to do after the loops and the reductions.
    pub stores: Vec<Store>,
    pub constants: Vec<[Var; 2]>,
    pub temporaries: usize,
}

fn operands(node: &Node) -> &[Val] {
    match node {
        Node::Apply(op, operands) => &operands[..op.arity()],
        _ => &[],
    }
}

impl Program {
    /// With `distinct`, the program may assume that different words name different arrays.
    pub fn new(pass: &Pass, distinct: bool) -> Self {
        let end = pass.nodes.len();
        let mut last_use: Vec<usize> = (0..end).collect();
        for (user, node) in pass.nodes.iter().enumerate() {
            operands(node).iter().for_each(|&operand| last_use[operand] = user);
        }
        let reduced = |value: Val| pass.reductions.iter().any(|reduction| reduction.terms.contains(&value));
        let stored = |value: Val| pass.stores.iter().any(|store| store.value == value);
        (0..end).filter(|&value| reduced(value) || stored(value)).for_each(|value| last_use[value] = end);

        let overwritten = |at: Arg| !distinct || pass.stores.iter().any(|store| store.at == at);
        let needed_after = |array: Arg, now: Val| {
            (0..end)
                .any(|value| matches!(pass.nodes[value], Node::Load { at, .. } if at == array) && last_use[value] > now)
        };

        let mut program = Self { stores: pass.stores.clone(), ..Self::default() };
        let mut free = Vec::new();
        for (value, node) in pass.nodes.iter().enumerate() {
            for &operand in operands(node) {
                if let Place::Temporary(slot) = program.places[operand]
                    && last_use[operand] == value
                    && !free.contains(&slot)
                {
                    free.push(slot);
                }
            }
            let place = match *node {
                // Stores run one after another, so the source of one must not be the target of another.
                Node::Load { at, ty }
                    if ty == pass.ty && !(stored(value) && pass.stores.len() > 1 && overwritten(at)) =>
                {
                    Place::Memory(at)
                }
                // Reductions and stores read whole blocks.
                Node::Scalar(var) if last_use[value] < end => {
                    program.constants.push(var);
                    Place::Constant(program.constants.len() - 1)
                }
                _ => {
                    program.loops.push(value);
                    let direct = |store: &Store| {
                        distinct && store.value == value && store.ty == pass.ty && !needed_after(store.at, value)
                    };
                    match program.stores.iter().position(direct) {
                        Some(store) => Place::Memory(program.stores.remove(store).at),
                        None => Place::Temporary(free.pop().unwrap_or_else(|| {
                            program.temporaries += 1;
                            program.temporaries - 1
                        })),
                    }
                }
            };
            program.places.push(place);
        }
        program
    }
}

/// The programs of a pass, for launches with and without one array under two names.
#[derive(Debug)]
pub(super) struct Lowered {
    distinct: Program,
    general: Program,
    /// Each stored array with each differently named loaded one.
    pairs: Vec<[Arg; 2]>,
}

impl Lowered {
    pub fn new(pass: &Pass) -> Self {
        let loads =
            pass.nodes.iter().filter_map(|node| if let Node::Load { at, .. } = node { Some(*at) } else { None });
        let pairs = loads.flat_map(|load| pass.stores.iter().map(move |store| [store.at, load]));
        Self {
            distinct: Program::new(pass, true),
            general: Program::new(pass, false),
            pairs: pairs.filter(|[store, load]| store != load).collect(),
        }
    }

    pub fn program(&self, words: &[u64]) -> &Program {
        if self.pairs.iter().any(|&[store, load]| words[store] == words[load]) { &self.general } else { &self.distinct }
    }
}
