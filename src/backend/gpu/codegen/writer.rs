//! The small pieces of generated text.

use crate::{
    element::Dtype,
    ir::{Arg, Arith},
};

/// Source text, indented by its braces so that a compiler's log is readable.
#[derive(Default)]
pub(super) struct Writer {
    text: String,
    depth: usize,
}

macro_rules! line_of_source {
    ($out:expr, $($format:tt)*) => { $out.line(&format!($($format)*)) };
}
pub(super) use line_of_source as line;

impl Writer {
    pub fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(std::iter::repeat_n("    ", self.depth));
        self.verbatim(line);
        self.depth += usize::from(line.ends_with('{'));
    }

    pub fn verbatim(&mut self, text: &str) {
        self.text.push_str(text);
        self.text.push('\n');
    }

    pub fn finish(self) -> String {
        self.text
    }
}

pub(super) fn pointer(ty: Dtype, at: Arg) -> String {
    format!("(({}*)a.w[{at}])", ty.in_source())
}

pub(super) fn arith(op: Arith, ty: Dtype, [a, b, c]: [String; 3]) -> String {
    let (part, suffix) = (ty.part(), if ty == Dtype::F32 { "f" } else { "" });
    let is_complex = ty.is_complex();
    let ty = ty.in_source();
    match op {
        Arith::Min | Arith::Max | Arith::Less | Arith::LessEqual | Arith::Real if is_complex => {
            format!("{ty}({})", arith(op, part, [a, b, c].map(|operand| operand + ".re")))
        }
        Arith::Exp if is_complex => format!("av_exp({a})"),
        Arith::Log if is_complex => format!("av_log({a})"),
        Arith::Pow if is_complex => format!("av_pow({a}, {b})"),
        Arith::Conj if is_complex => format!("av_conj({a})"),
        Arith::Imaginary if is_complex => format!("{ty}({a}.im)"),
        Arith::Compose if is_complex => format!("{ty}({a}.re, {b}.re)"),
        Arith::TimesI if is_complex => format!("{ty}(-{a}.im, {a}.re)"),
        Arith::Copy | Arith::Conj | Arith::Real | Arith::Compose => a,
        Arith::Imaginary | Arith::TimesI => "0".into(),
        Arith::Modulus => format!("av_modulus({a}, {b})"),
        Arith::RealQuotient => format!("av_real_quotient({a}, {b}, {c})"),
        Arith::Neg => format!("-{a}"),
        Arith::Abs => format!("av_abs({a})"),
        Arith::Sqrt => format!("av_sqrt({a})"),
        Arith::Exp => format!("exp{suffix}({a})"),
        Arith::Log => format!("log{suffix}({a})"),
        Arith::Pow => format!("pow{suffix}({a}, {b})"),
        Arith::Add => format!("{a} + {b}"),
        Arith::Sub => format!("{a} - {b}"),
        Arith::Mul => format!("{a} * {b}"),
        Arith::Div => format!("{a} / {b}"),
        Arith::Scale => format!("{a} == 0 ? ({ty})0 : {a} * {b}"),
        Arith::Min => format!("av_min({a}, {b})"),
        Arith::Max => format!("av_max({a}, {b})"),
        Arith::Less => format!("({ty})({a} < {b})"),
        Arith::LessEqual => format!("({ty})({a} <= {b})"),
        Arith::Equal => format!("({ty})({a} == {b})"),
        Arith::Fma => format!("av_fma({a}, {b}, {c})"),
        Arith::Select => format!("{a} != 0 ? {b} : {c}"),
    }
}
