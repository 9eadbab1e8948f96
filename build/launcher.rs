//! Writes the function that launches a kernel, with its entry point for the GPU and its loop for the host.

use syn::{FnArg, Item, Type};

use crate::{
    library::Library,
    translate::{Translator, rust, type_argument},
};

/// The sizes for which the host has a loop of its own, by how many a kernel takes: those of scalar problems and of
/// elasticity in three dimensions. A GPU compiles a kernel for any sizes that it meets.
const COMMON_SIZES: [&[&str]; 4] =
    [&[""], &["1", "3", "6"], &["1, 1", "3, 3", "3, 6", "6, 3", "6, 6"], &["1, 1, 1", "3, 3, 6", "6, 3, 6", "6, 6, 6"]];
/// The greatest size, as `WIDEST` in `src/sparse/kernels/product.rs` has it.
const WIDEST: usize = 12;
/// A tuple of parameters holds at most 16, so they come in tuples of this many.
const TUPLE: usize = 8;

pub struct Kernel {
    module: String,
    name: String,
    types: Vec<String>,
    /// The same, with their bounds.
    generics: String,
    /// It takes a `Group`. Otherwise it takes `&Threads`, and only the host runs this text.
    is_translated: bool,
    /// It has a constant parameter `LEN`, the length of its local arrays.
    has_len: bool,
    parameters: Vec<Parameter>,
}

/// What one parameter becomes in each place.
#[derive(Default)]
struct Parameter {
    name: String,
    is_size: bool,
    /// Its type in the launcher, in the signature of the compiled kernel, and its value there.
    declared: String,
    signature: String,
    argument: String,
    /// What the host's loop makes of that value.
    on_host: String,
    /// The parameters of the GPU's entry point, and what it passes on.
    entry: String,
    on_gpu: String,
}

impl Parameter {
    fn new(name: &str, ty: &Type) -> Self {
        let written = rust(ty).replace(' ', "");
        let cpp = |ty| Translator::default().ty(ty).unwrap_or_else(|_| panic!("`{name}` has no type for the GPU"));
        let number = |ty: &str, in_cpp: &str| Self {
            name: name.into(),
            is_size: false,
            declared: ty.into(),
            signature: ty.into(),
            argument: name.into(),
            on_host: name.into(),
            entry: format!("{in_cpp} {name}_"),
            on_gpu: format!("{name}_"),
        };
        let Some(entry) = type_argument(ty) else {
            return match written.as_str() {
                "Size" => Self { is_size: true, on_gpu: format!("AV_SIZE_{name}"), ..number("usize", "av_usize") },
                "Rows<'_>" => Self {
                    declared: "impl p::AsRows".into(),
                    signature: "(k::Read<f32>, k::Read<f32>)".into(),
                    argument: format!("{name}.arrays()"),
                    on_host: format!("p::Rows {{ starts: cast_slice({name}.0), columns: cast_slice({name}.1) }}"),
                    entry: format!("const void* {name}_starts, const void* {name}_columns"),
                    on_gpu: format!("av_Rows{{{{(const av_u32*){name}_starts}}, {{(const av_u32*){name}_columns}}}}"),
                    ..number("", "")
                },
                _ => number(&written, &cpp(ty)),
            };
        };
        let stored = if rust(entry) == "u32" { "f32".into() } else { rust(entry) };
        let (access, on_host) = match &written[..2] {
            "&[" => ("Read", format!("cast_slice::<_, {}>({name})", rust(entry))),
            "&m" => ("Write", format!("cast_slice_mut::<_, {}>({name})", rust(entry))),
            _ if written.starts_with("Update<") => {
                ("ReadWrite", format!("cast_slice_mut::<_, {}>({name})", rust(entry)))
            }
            _ if written.starts_with("Out<") => {
                ("Write", format!("p::Out::<{}>::new(cast_slice_mut({name}))", rust(entry)))
            }
            _ => ("ReadWrite", format!("p::Out::<{}>::new(cast_slice_mut({name}))", rust(entry))),
        };
        let (declared, method) =
            if access == "Read" { ("&impl p::Input", "input") } else { ("&mut impl p::Output", "output") };
        Self {
            declared: format!("{declared}<{}, {stored}>", rust(entry)),
            signature: format!("k::{access}<{stored}>"),
            argument: format!("{name}.{method}_view()"),
            on_host,
            entry: format!("const void* {name}_"),
            on_gpu: format!("{}{{({}*){name}_}}", cpp(ty), cpp(entry)),
            ..number("", "")
        }
    }
}

impl Kernel {
    /// A kernel is a `pub(super)` function whose first parameter is a group or the threads.
    pub fn of(module: &str, item: &Item) -> Option<Self> {
        let Item::Fn(function) = item else { return None };
        let mut typed = function.sig.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(typed) => Some((rust(&typed.pat), &*typed.ty)),
            FnArg::Receiver(_) => None,
        });
        let first = rust(typed.next()?.1);
        (rust(&function.vis) == "pub (super)" && ["impl Group", "& Threads"].contains(&&*first)).then(|| Self {
            module: module.into(),
            name: function.sig.ident.to_string(),
            types: function.sig.generics.type_params().map(|ty| ty.ident.to_string()).collect(),
            generics: function.sig.generics.type_params().map(|ty| rust(ty) + ", ").collect(),
            is_translated: first == "impl Group",
            has_len: function.sig.generics.const_params().next().is_some(),
            parameters: typed.map(|(name, ty)| Parameter::new(&name, ty)).collect(),
        })
    }

    fn list(&self, part: impl Fn(&Parameter) -> String) -> String {
        self.parameters.iter().map(part).collect::<Vec<_>>().join(", ")
    }

    fn tuples(&self, part: impl Fn(&Parameter) -> &str) -> String {
        let tuple = |some: &[Parameter]| format!("({},), ", some.iter().map(&part).collect::<Vec<_>>().join(", "));
        self.parameters.chunks(TUPLE).map(tuple).collect()
    }

    fn sizes(&self) -> Vec<&str> {
        self.parameters.iter().filter(|parameter| parameter.is_size).map(|parameter| &*parameter.name).collect()
    }

    fn text(&self, library: &Library) -> String {
        let Self { name, types, .. } = self;
        let entry = format!(
            "AV_ENTRY({}) {{\nAV_ENTER\nav_{name}(group, {});\n}}\n",
            self.list(|parameter| parameter.entry.clone()),
            self.list(|parameter| parameter.on_gpu.clone())
        );
        let aliases: String = types.iter().map(|ty| format!("typedef AV_TYPE_{ty} av_{ty};\n")).collect();
        let source = library.source(name, self.is_translated).map(|source| {
            let len = format!("constexpr av_usize av_LEN = {};\n", WIDEST * WIDEST + 1);
            len + &source + &aliases + &entry
        });
        let (sizes, is_real) = (self.sizes(), self.generics.contains("Element"));
        format!(
            "p::KernelText {{ name: {name:?}, source: {source:?}, types: &{types:?}, sizes: &{sizes:?}, #[cfg(test)] is_real: {is_real} }}"
        )
    }

    fn on_host(&self) -> String {
        // Its first constant, if it has one, gets room for a square of the greatest size and for one more number.
        let function = |sizes: &str| {
            let widest = sizes.split(", ").filter_map(|size| size.parse::<usize>().ok()).max().unwrap_or(WIDEST);
            let generics = format!("::<{}, {}>", widest * widest + 1, self.types.join(", "));
            format!("{}::{}{}", self.module, self.name, if self.has_len { &generics } else { "" })
        };
        let arguments = self.list(|parameter| parameter.name.clone());
        let sizes = self.sizes().join(", ");
        let common = COMMON_SIZES[self.sizes().len()];
        if !self.is_translated {
            return format!("{}(threads, {arguments})", function(""));
        }
        // Each loop's group has a type of its own, so that the kernel and its closures are compiled again for it.
        let special = |(tag, values): (usize, &&str)| {
            let function = function(values);
            let constants = format!("let [{sizes}]: [usize; {}] = [{values}];", self.sizes().len());
            // Complex blocks are too rare to be worth the time of compiling.
            let has_blocks = values.contains(['3', '6']);
            let is_real: String =
                self.types.iter().filter(|_| has_blocks).map(|ty| format!(" && !{ty}::IS_COMPLEX")).collect();
            format!(
                "(true, {values}) if const {{ true{is_real} }} => {{ {constants} for item in items {{ {function}(p::Serial::<{tag}>(item), {arguments}) }} }}\n"
            )
        };
        let function = function("");
        format!(
            "let schedule = p::Schedule::new(schedule);
            schedule.share(threads, &move |items| match (schedule.is_serial(), {sizes}) {{
                {}_ => for item in items {{ {function}(schedule.group(item), {arguments}) }}
            }})",
            common.iter().enumerate().map(special).collect::<String>()
        )
    }

    fn launcher(&self) -> String {
        let Self { name, types, generics, .. } = self;
        let dtypes: String = types.iter().map(|ty| format!("{ty}::DTYPE, ")).collect();
        format!(
            "#[allow(clippy::all, unused_variables)]
            pub(crate) fn compile_{name}<{generics}>(queue: &crate::Queue, sizes: &[usize]) -> crate::Result<p::Compiled> {{
                p::compile::<({signature})>(queue, &{text}, &[{dtypes}], sizes, |threads, schedule, ({names})| {{
                    let ({all},) = ({converted},);
                    {on_host}
                }})
            }}
            #[allow(clippy::all)]
            pub(super) fn {name}<{generics}>(items: p::Items<'_>, {declared}) -> crate::Result<()> {{
                p::launch::<({signature})>(&compile_{name}::<{types}>(items.queue, &[{sizes}])?, items, ({arguments}))
            }}\n",
            declared = self.list(|parameter| format!("{}: {}", parameter.name, parameter.declared)),
            signature = self.tuples(|parameter| &parameter.signature),
            text = name.to_uppercase(),
            types = types.join(", "),
            sizes = self.sizes().join(", "),
            arguments = self.tuples(|parameter| &parameter.argument),
            names = self.tuples(|parameter| &parameter.name),
            all = self.list(|parameter| parameter.name.clone()),
            converted = self.list(|parameter| parameter.on_host.clone()),
            on_host = self.on_host(),
        )
    }
}

/// The text and the launcher of each kernel.
pub fn module(kernels: &[Kernel], library: &Library) -> String {
    let mut module = String::from(
        "#[allow(unused_imports)]\nuse {bytemuck::{cast_slice, cast_slice_mut}, crate::{Element, Number, element::Wide, kernel as k, primitives as p}};\n",
    );
    for kernel in kernels {
        module +=
            &format!("pub(crate) const {}: p::KernelText = {};\n", kernel.name.to_uppercase(), kernel.text(library));
        module += &kernel.launcher();
    }
    let all: Vec<_> = kernels.iter().map(|kernel| kernel.name.to_uppercase()).collect();
    module + &format!("#[cfg(test)]\npub(crate) const ALL: &[p::KernelText] = &[{}];\n", all.join(", "))
}
