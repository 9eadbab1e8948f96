//! The built-in operations, each as one step over numbered words and scalars.

use std::sync::OnceLock;

use crate::{
    element::Dtype,
    ir::{Arg, Arith, Array, Blas, Columns, Fold, Node, Pass, Project, Reduction, Scatter, Sink, Step, Store, Val},
};

/// An operation apart from its operands. Its variables are its scalars, then its results.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub name: &'static str,
    /// For a built-in operation, its index in a context's table of kernels: below [`Code::KEYS`].
    pub key: Option<usize>,
    pub step: Step,
    pub scalars: usize,
    pub results: usize,
    pub blas: Option<Blas>,
}

impl Template {
    fn new(name: &'static str, step: Step, scalars: usize, results: usize) -> Self {
        Self { name, key: None, step, scalars, results, blas: None }
    }
}

/// Builds a pass whose length is word 0.
pub(crate) struct PassBuilder {
    pass: Pass,
    scalars: usize,
}

impl PassBuilder {
    pub fn new(ty: Dtype) -> Self {
        Self { pass: Pass { ty, len: 0, nodes: Vec::new(), stores: Vec::new(), reductions: Vec::new() }, scalars: 0 }
    }

    pub fn node(&mut self, node: Node) -> Val {
        self.pass.intern(node)
    }

    pub fn load(&mut self, at: Arg) -> Val {
        self.node(Node::Load { at, ty: self.pass.ty })
    }

    /// The operation's next scalar, which in a complex pass is the next two.
    pub fn scalar(&mut self) -> Val {
        let first = self.scalars;
        self.scalars += self.pass.ty.parts();
        self.node(Node::Scalar([first, self.scalars - 1]))
    }

    pub fn apply(&mut self, op: Arith, operands: &[Val]) -> Val {
        self.node(Node::Apply(op, std::array::from_fn(|k| *operands.get(k).unwrap_or(&operands[0]))))
    }

    pub fn store(&mut self, at: Arg, value: Val) {
        self.pass.stores.push(Store { at, ty: self.pass.ty, value });
    }

    /// Stores the real part in a real array.
    pub fn store_real(&mut self, at: Arg, value: Val) {
        // A later load of the array is given the stored value, which must thus have no other part.
        let value = self.apply(Arith::Real, &[value]);
        self.pass.stores.push(Store { at, ty: self.pass.ty.part(), value });
    }

    /// An operation that leaves a real number as it is.
    fn if_complex(&mut self, op: Arith, value: Val) -> Val {
        if self.pass.ty.is_complex() { self.apply(op, &[value]) } else { value }
    }

    /// Adds a result for each part of the sum.
    pub fn sum(&mut self, value: Val) {
        for op in &[Arith::Real, Arith::Imaginary][..self.pass.ty.parts()] {
            let part = self.if_complex(*op, value);
            self.reduce(Fold::Sum, [part; 2]);
        }
    }

    /// Adds a result for each part of the dot product, in which `x` is conjugated.
    pub fn dot(&mut self, x: Val, y: Val) {
        self.reduce(Fold::Dot, [x, y]);
        if self.pass.ty.is_complex() {
            let turned = self.apply(Arith::TimesI, &[x]);
            self.reduce(Fold::Dot, [turned, y]);
        }
    }

    /// Adds the next result. All scalars come first.
    pub fn reduce(&mut self, fold: Fold, terms: [Val; 2]) {
        let sink = Sink::Var(self.scalars + self.pass.reductions.len());
        self.pass.reductions.push(Reduction { fold, terms, sink });
    }

    pub fn finish(self, name: &'static str) -> Template {
        let results = self.pass.reductions.len();
        Template::new(name, Step::Pass(self.pass), self.scalars, results)
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $code:ident $name:literal,)*) => {
        /// Word 0 is the length. The others follow in the order shown; an array that is not indexed by
        /// position is followed by its length.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Code { $($(#[$doc])* $code,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$code,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$code => $name,)* }
            }
        }
    };
}

codes! {
    /// y = a
    Fill "fill",
    /// y = x
    Copy "copy",
    /// y = x, from the other precision
    Convert "convert",
    /// y = a y
    Scale "scale",
    /// y = a x
    Scaled "scaled_copy",
    /// y, x: y = a x + y
    Axpy "axpy",
    /// y, x: y = a x + b y
    Axpby "axpby",
    /// w = a x + b y
    Waxpby "waxpby",
    /// w = x y
    Multiply "multiply",
    /// w = x / y
    Divide "divide",
    /// y = y x
    MultiplyBy "multiply_by",
    /// y = y / x
    DivideBy "divide_by",
    /// y = a / y
    Reciprocal "reciprocal",
    /// x, y
    Dot "dot",
    /// x, y
    DotUnconjugated "dot_unconjugated",
    /// x, y: the real part alone
    RealDot "real_dot",
    Sum "sum",
    Norm1 "norm_1",
    Norm2 "norm",
    NormMax "norm_max",
    /// x, weights
    NormWeighted "norm_weighted",
    Min "min",
    Max "max",
    /// y, indices, x
    Gather "gather",
    /// y, table, x
    Scatter "scatter",
    /// y, table, x
    ScatterAdd "scatter_add",
    /// y, table, x
    ScatterMin "scatter_min",
    /// y, table, x
    ScatterMax "scatter_max",
    /// y, pattern, values, x: y = A x
    Product "product",
    /// y, pattern, values, x: y = a A x + b y
    ProductAdd "product_add",
    /// out, x, columns, stride, count
    Project "project",
    /// y, weights, columns, stride, count: y = a V weights + b y
    Combine "combine",
    /// No words: its result is its scalar.
    Evaluate "scalar",
}

impl Code {
    pub const KEYS: usize = Dtype::ALL.len() * Self::ALL.len();

    #[inline]
    pub fn template(self, ty: Dtype) -> &'static Template {
        static TEMPLATES: [OnceLock<Template>; Code::KEYS] = [const { OnceLock::new() }; Code::KEYS];
        let key = Dtype::ALL.len() * self as usize + ty as usize;
        TEMPLATES[key].get_or_init(|| Template { key: Some(key), blas: self.blas(), ..self.build(ty) })
    }

    fn blas(self) -> Option<Blas> {
        match self {
            Self::Axpy => Some(Blas::Axpy { y: 1, x: 2 }),
            Self::Dot => Some(Blas::Dot { x: 1, y: 2, conjugates: true }),
            Self::DotUnconjugated => Some(Blas::Dot { x: 1, y: 2, conjugates: false }),
            Self::Norm2 => Some(Blas::Norm { x: 1 }),
            _ => None,
        }
    }

    fn build(self, ty: Dtype) -> Template {
        let scatter = |combine: Option<Arith>| {
            Step::Scatter(Scatter { ty, combine, groups: 0, target: array(1), table: array(3), source: array(5) })
        };
        let step = match self {
            Self::Scatter => scatter(None),
            Self::ScatterAdd => scatter(Some(Arith::Add)),
            Self::ScatterMin => scatter(Some(Arith::Min)),
            Self::ScatterMax => scatter(Some(Arith::Max)),
            Self::Project => Step::Project(Project { ty, len: 0, out: 1, x: 2, columns: COLUMNS }),
            Self::Evaluate => {
                return Template::new(self.name(), Step::Compute { var: 1, op: Arith::Copy, operands: [0; 3] }, 1, 1);
            }
            _ => return self.build_pass(ty),
        };
        Template::new(self.name(), step, 0, 0)
    }

    fn build_pass(self, ty: Dtype) -> Template {
        let mut pass = PassBuilder::new(ty);
        let fold = match self {
            Self::Dot | Self::DotUnconjugated | Self::RealDot => Fold::Dot,
            Self::Sum | Self::Norm1 => Fold::Sum,
            Self::Norm2 | Self::NormWeighted => Fold::Norm,
            Self::Min => Fold::Min,
            Self::Max | Self::NormMax => Fold::Max,
            _ => {
                let value = self.stored(&mut pass, ty);
                pass.store(1, value);
                return pass.finish(self.name());
            }
        };
        match (self, self.terms(&mut pass)) {
            (Self::Dot | Self::DotUnconjugated, [x, y]) => pass.dot(x, y),
            (Self::Sum, [x, _]) => pass.sum(x),
            (_, terms) => pass.reduce(fold, terms),
        }
        pass.finish(self.name())
    }

    fn terms(self, pass: &mut PassBuilder) -> [Val; 2] {
        let x = pass.load(1);
        match self {
            Self::Dot | Self::RealDot => [x, pass.load(2)],
            Self::DotUnconjugated => [pass.if_complex(Arith::Conj, x), pass.load(2)],
            Self::Norm1 | Self::NormMax => [pass.apply(Arith::Abs, &[x]); 2],
            Self::NormWeighted => {
                let weight = pass.load(2);
                [pass.apply(Arith::Mul, &[x, weight]); 2]
            }
            _ => [x; 2],
        }
    }

    /// The value that goes to word 1.
    fn stored(self, pass: &mut PassBuilder, ty: Dtype) -> Val {
        let product = Node::Product { pattern: array(2), values: array(4), x: array(6) };
        let (op, operands) = match self {
            Self::Copy => return pass.load(2),
            Self::Convert => return pass.node(Node::Load { at: 2, ty: ty.other_precision() }),
            Self::Gather => return pass.node(Node::Gather { indices: 2, source: array(3) }),
            Self::Product => return pass.node(product),
            Self::Scale => (Arith::Scale, vec![pass.scalar(), pass.load(1)]),
            // Adds a zero, which turns -0 into 0, so that the bits are those of Axpby with b = 0.
            Self::Scaled => (Arith::Fma, vec![pass.scalar(), pass.load(2), pass.scalar()]),
            Self::Axpy => (Arith::Fma, vec![pass.scalar(), pass.load(2), pass.load(1)]),
            Self::Axpby | Self::ProductAdd | Self::Combine => {
                let term = pass.node(match self {
                    Self::Axpby => Node::Load { at: 2, ty },
                    Self::ProductAdd => product,
                    _ => Node::Combine { columns: COLUMNS, weights: 2 },
                });
                // a term + b y, where a zero b overwrites y.
                let (a, b, y) = (pass.scalar(), pass.scalar(), pass.load(1));
                (Arith::Fma, vec![a, term, pass.apply(Arith::Scale, &[b, y])])
            }
            Self::Waxpby => {
                let (a, b, x, y) = (pass.scalar(), pass.scalar(), pass.load(2), pass.load(3));
                (Arith::Fma, vec![a, x, pass.apply(Arith::Mul, &[b, y])])
            }
            Self::Multiply => (Arith::Mul, vec![pass.load(2), pass.load(3)]),
            Self::Divide => (Arith::Div, vec![pass.load(2), pass.load(3)]),
            Self::MultiplyBy => (Arith::Mul, vec![pass.load(1), pass.load(2)]),
            Self::DivideBy => (Arith::Div, vec![pass.load(1), pass.load(2)]),
            Self::Reciprocal => (Arith::Div, vec![pass.scalar(), pass.load(1)]),
            _ => return pass.scalar(),
        };
        pass.apply(op, &operands)
    }
}

const COLUMNS: Columns = Columns { at: 3, stride: 4, count: 5 };

fn array(at: Arg) -> Array {
    Array { at, len: at + 1 }
}
