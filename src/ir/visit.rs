//! Walks over the arguments and variables that a step names, to renumber or collect them.

use super::{Arg, Array, Columns, Node, Sink, Step, Var};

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
            Self::Compute { .. } | Self::Begin | Self::Report(_) | Self::Stop { .. } => {}
        }
    }

    /// Visits each variable that the step reads, then each that it sets, with `true`.
    pub fn each_var(&mut self, visit: &mut impl FnMut(&mut Var, bool)) {
        match self {
            Self::Pass(pass) => {
                for node in &mut pass.nodes {
                    if let Node::Scalar(var) = node {
                        visit(var, false);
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
            Self::Report(var) | Self::Stop { when: var, .. } => visit(var, false),
            Self::Scatter(_) | Self::Project(_) | Self::Begin => {}
        }
    }
}
