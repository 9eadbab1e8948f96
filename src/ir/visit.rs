//! Walks over the arguments and variables that a step names, to renumber or collect them.

use super::{Arg, Array, Columns, Node, Scatter, Sink, Step, Var};

/// An array that a step touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub at: Arg,
    pub reads: bool,
    /// A write that does not read sets every entry.
    pub writes: bool,
    /// Position `i` of the pass touches entry `i` alone.
    pub aligned: bool,
}

impl Array {
    fn each_arg(&mut self, visit: &mut impl FnMut(&mut Arg)) {
        [&mut self.at, &mut self.len].into_iter().for_each(visit);
    }
}

impl Columns {
    fn each_arg(&mut self, visit: &mut impl FnMut(&mut Arg)) {
        [&mut self.at, &mut self.stride, &mut self.count].into_iter().for_each(visit);
    }
}

impl Node {
    pub fn each_arg(&mut self, visit: &mut impl FnMut(&mut Arg)) {
        match self {
            Self::Load { at, .. } => visit(at),
            Self::Scalar(_) | Self::Apply(..) => {}
            Self::Gather { indices, source } => {
                visit(indices);
                source.each_arg(visit);
            }
            Self::Product { pattern, values, x } => [pattern, values, x].into_iter().for_each(|a| a.each_arg(visit)),
            Self::Combine { columns, weights } => {
                columns.each_arg(visit);
                visit(weights);
            }
        }
    }
}

impl Step {
    /// What the step touches, reads first.
    pub fn accesses(&self) -> Vec<Access> {
        let read = |at: Arg| Access { at, reads: true, writes: false, aligned: false };
        let write = |at: Arg| Access { at, reads: false, writes: true, aligned: false };
        match self {
            Self::Pass(pass) => {
                let mut all = Vec::new();
                for node in &pass.nodes {
                    match *node {
                        Node::Load { at, .. } => all.push(Access { aligned: true, ..read(at) }),
                        Node::Gather { indices, source } => all.extend([indices, source.at].map(read)),
                        Node::Product { pattern, values, x } => all.extend([pattern.at, values.at, x.at].map(read)),
                        Node::Combine { columns, weights } => all.extend([columns.at, weights].map(read)),
                        Node::Scalar(_) | Node::Apply(..) => {}
                    }
                }
                all.extend(pass.stores.iter().map(|store| Access { aligned: true, ..write(store.at) }));
                all.extend(pass.reductions.iter().filter_map(|reduction| match reduction.sink {
                    Sink::Partial(at) => Some(write(at)),
                    Sink::Var(_) => None,
                }));
                all
            }
            Self::Scatter(Scatter { table, source, target, .. }) => {
                vec![read(table.at), read(source.at), Access { reads: true, ..write(target.at) }]
            }
            Self::Project(project) => vec![read(project.columns.at), read(project.x), write(project.out)],
            Self::Total(total) => vec![read(total.at)],
            _ => Vec::new(),
        }
    }

    /// The variables that the step reads, and those that it sets.
    pub fn vars(&self) -> (Vec<Var>, Vec<Var>) {
        let (mut read, mut set) = (Vec::new(), Vec::new());
        self.clone().each_var(&mut |var, sets| if sets { &mut set } else { &mut read }.push(*var));
        (read, set)
    }

    pub fn each_arg(&mut self, visit: &mut impl FnMut(&mut Arg)) {
        match self {
            Self::Pass(pass) => {
                visit(&mut pass.len);
                pass.nodes.iter_mut().for_each(|node| node.each_arg(visit));
                pass.stores.iter_mut().for_each(|store| visit(&mut store.at));
                for reduction in &mut pass.reductions {
                    if let Sink::Partial(at) = &mut reduction.sink {
                        visit(at);
                    }
                }
            }
            Self::Scatter(scatter) => {
                visit(&mut scatter.groups);
                for array in [&mut scatter.table, &mut scatter.source, &mut scatter.target] {
                    array.each_arg(visit);
                }
            }
            Self::Project(project) => {
                project.columns.each_arg(visit);
                [&mut project.len, &mut project.x, &mut project.out].into_iter().for_each(visit);
            }
            Self::Total(total) => visit(&mut total.at),
            Self::Compute { .. } | Self::Begin | Self::Report(_) | Self::Stop { .. } => {}
        }
    }

    /// Visits each variable that the step reads, then each that it sets, with `true`.
    pub fn each_var(&mut self, visit: &mut impl FnMut(&mut Var, bool)) {
        match self {
            Self::Pass(pass) => {
                for node in &mut pass.nodes {
                    if let Node::Scalar(parts) = node {
                        parts.iter_mut().for_each(|var| visit(var, false));
                    }
                }
                for reduction in &mut pass.reductions {
                    if let Sink::Var(var) = &mut reduction.sink {
                        visit(var, true);
                    }
                }
            }
            Self::Compute { var, operands, .. } => {
                operands.iter_mut().for_each(|operand| visit(operand, false));
                visit(var, true);
            }
            Self::Total(total) => visit(&mut total.var, true),
            Self::Report(var) | Self::Stop { when: var, .. } => visit(var, false),
            Self::Scatter(_) | Self::Project(_) | Self::Begin => {}
        }
    }
}
