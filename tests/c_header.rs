//! Generates the C header, the Fortran module and the Python package's declarations from `src/capi`, and fails if the committed ones differ.
//!
//! `AMBIVEC_BLESS=1 cargo test --test c_header` rewrites them. A general binding generator would give neither the
//! macros that pass the caller's line nor the Fortran.

use std::{env, fmt::Write, fs, path::PathBuf};

/// The files with exported items, in the header's order.
const SECTIONS: &[&str] = &[
    "status",
    "options",
    "context",
    "vector",
    "view",
    "loan",
    "arithmetic",
    "formula",
    "scalar",
    "complex",
    "columns",
    "indices",
    "kernel",
    "operator",
    "matrix",
    "preconditioner",
    "blocks",
    "constraints",
    "solver",
    "halo",
    "exchange",
    "ledger",
];

const PREAMBLE: &str = "\
The C interface of ambivec. Generated from src/capi: do not edit.

A call returns AMBIVEC_OK, or a status whose cause ambivec_message() names. Objects are opaque handles. A call
that makes one takes the address of the handle last, and sets it to null if it fails. A call that destroys one takes
its address too, sets it to null, and does nothing if it is null already. Objects can be destroyed in any order,
except that a vector over the caller's memory goes after its parts and aliases. They can be used from any thread, but
not in the child of a fork. A pointer may be null only where its call says so.

Releases add calls, constants, options and names to query. They never change or remove one.";

struct Signature {
    name: String,
    /// Names and Rust types.
    parameters: Vec<(String, String)>,
    result: String,
}

enum Item {
    Section,
    Handle(String),
    Integer(String),
    Constant(String, String),
    Callback(Signature),
    Function(Signature),
}

fn path(relative: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn signature(name: &str, text: &str) -> Signature {
    let (list, result) = text.split_once('(').and_then(|(_, rest)| rest.split_once(')')).expect("a parameter list");
    let pairs = list.split(',').filter_map(|parameter| parameter.split_once(':'));
    Signature {
        name: name.to_owned(),
        parameters: pairs.map(|(name, ty)| (name.trim().to_owned(), ty.trim().to_owned())).collect(),
        result: result.trim_matches([' ', '-', '>', '{', ';', ',']).to_owned(),
    }
}

fn item(text: &str) -> Item {
    let words: Vec<&str> = text.split([' ', '(', ':', ';']).filter(|word| !word.is_empty()).collect();
    match words[1..] {
        ["struct", name, ..] => Item::Handle(name.to_owned()),
        ["type", name, "=", "i32"] => Item::Integer(name.to_owned()),
        ["type", name, ..] => Item::Callback(signature(name, text)),
        ["const", name, _, "=", value] => Item::Constant(name.to_owned(), value.to_owned()),
        ["extern", _, "fn", name, ..] => Item::Function(signature(name, text)),
        _ => panic!("no C form for {text}"),
    }
}

/// The `pub` items at the left margin, each with its documentation.
fn items() -> Vec<(String, Item)> {
    let mut items = Vec::new();
    for section in SECTIONS {
        let source = fs::read_to_string(path(&format!("src/capi/{section}.rs"))).expect("a section's source");
        let heading: Vec<&str> = source.lines().map_while(|line| line.strip_prefix("//!")).map(str::trim).collect();
        items.push((heading.join("\n"), Item::Section));
        let (mut lines, mut docs) = (source.lines(), Vec::new());
        while let Some(line) = lines.next() {
            if let Some(doc) = line.strip_prefix("///") {
                docs.push(doc.trim());
            } else if line.starts_with("pub ") {
                let mut text = line.to_owned();
                while !text.ends_with([';', '{']) {
                    text = format!("{text} {}", lines.next().expect("the item's end").trim());
                }
                items.push((std::mem::take(&mut docs).join("\n"), item(&text)));
            } else if !line.starts_with("#[") {
                docs.clear();
            }
        }
    }
    items
}

/// `CVector` is `ambivec_vector`, and `NormKind` is `ambivec_norm_kind`.
fn c_name(rust: &str) -> String {
    let bare = rust.strip_prefix('C').filter(|rest| rest.starts_with(char::is_uppercase)).unwrap_or(rust);
    let letter = |c: char| if c.is_uppercase() { format!("_{}", c.to_ascii_lowercase()) } else { c.to_string() };
    format!("ambivec{}", bare.chars().map(letter).collect::<String>())
}

fn generic(rust: &str) -> Option<(&str, &str)> {
    rust.strip_suffix('>').and_then(|rust| rust.split_once('<'))
}

/// The C type, ready for a name to follow.
fn c_type(rust: &str) -> String {
    match (rust, generic(rust)) {
        ("", _) => "void ".into(),
        ("i32", _) => "int32_t ".into(),
        ("i64", _) => "int64_t ".into(),
        ("f64", _) => "double ".into(),
        ("Text" | "*const c_char", _) => "const char *".into(),
        ("AddressOut" | "*mut c_void", _) => "void *".into(),
        ("*const c_void", _) => "const void *".into(),
        ("*const f64", _) => "const double *".into(),
        ("*const *mut c_void", _) => "void *const *".into(),
        (_, Some(("In", handle))) => format!("const {} *", c_name(handle)),
        (_, Some(("Mut", handle))) => format!("{} *", c_name(handle)),
        (_, Some(("Slot", handle))) => format!("{} **", c_name(handle)),
        (_, Some(("*const In", handle))) => format!("{} *const *", c_name(handle)),
        (_, Some(("Out", value))) => format!("{}*", c_type(value)),
        _ => format!("{} ", c_name(rust)),
    }
}

fn c_declaration(front: &str, name: &str, signature: &Signature) -> String {
    let mut text = format!("{front}{}{name}(", c_type(&signature.result));
    let indent = text.len();
    for (index, (name, ty)) in signature.parameters.iter().enumerate() {
        let parameter = format!("{}{name}", c_type(ty));
        if index > 0 {
            let fits = text.lines().last().map_or(0, str::len) + parameter.len() + 4 <= 120;
            text += &if fits { ", ".into() } else { format!(",\n{:indent$}", "") };
        }
        text += &parameter;
    }
    text + if signature.parameters.is_empty() { "void);\n" } else { ");\n" }
}

fn comment(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|line| format!(" * {line}").trim_end().to_owned()).collect();
    if lines.len() == 1 { format!("/* {text} */\n") } else { format!("/{}\n */\n", &lines.join("\n")[1..]) }
}

fn functions(items: &[(String, Item)]) -> impl Iterator<Item = &Signature> {
    items.iter().filter_map(|(_, item)| if let Item::Function(signature) = item { Some(signature) } else { None })
}

fn header(items: &[(String, Item)]) -> Result<String, std::fmt::Error> {
    let mut out = comment(PREAMBLE);
    out += "#ifndef AMBIVEC_H\n#define AMBIVEC_H\n\n#include <stdint.h>\n\n";
    writeln!(out, "#define AMBIVEC_VERSION_MAJOR {}", env!("CARGO_PKG_VERSION_MAJOR"))?;
    writeln!(out, "#define AMBIVEC_VERSION_MINOR {}", env!("CARGO_PKG_VERSION_MINOR"))?;
    out += "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n";
    out += "\n";
    out += &comment("The handles. Each is described in its section.");
    for (_, item) in items {
        if let Item::Handle(name) = item {
            writeln!(out, "typedef struct {0} {0};", c_name(name))?;
        }
    }
    for (docs, item) in items {
        let docs = match item {
            Item::Section => comment(&format!("==== {docs}")),
            Item::Handle(name) => comment(&format!("{}:\n{docs}", c_name(name))),
            _ => comment(docs),
        };

        let code = match item {
            Item::Section | Item::Handle(_) => String::new(),
            Item::Integer(name) => format!("typedef int32_t {};\n", c_name(name)),
            Item::Constant(name, value) => format!("#define {name} {value}\n"),
            Item::Callback(signature) => {
                c_declaration("typedef ", &format!("(*{})", c_name(&signature.name)), signature)
            }
            Item::Function(signature) => c_declaration("", &signature.name, signature),
        };
        write!(out, "{}{docs}{code}", if let Item::Constant(..) = item { "" } else { "\n" })?;
    }
    out += "\n#ifdef __cplusplus\n}\n#endif\n\n";
    out += &comment("Each call passes its source line. Define AMBIVEC_NO_CALL_SITES to do without these macros.");
    out += "#ifndef AMBIVEC_NO_CALL_SITES\n#define AMBIVEC_HERE(call) (ambivec_at(__FILE__, __LINE__), call)\n";
    for Signature { name, .. } in functions(items).filter(|function| function.result == "Status") {
        writeln!(out, "#define {name}(...) AMBIVEC_HERE({name}(__VA_ARGS__))")?;
    }
    Ok(out + "#endif\n\n#endif\n")
}

fn fortran_declaration(name: &str, rust: &str, items: &[(String, Item)]) -> String {
    let is_callback = items.iter().any(|(_, item)| matches!(item, Item::Callback(callback) if callback.name == rust));
    let (ty, shape) = match (rust, generic(rust).map(|(outer, _)| outer)) {
        _ if is_callback => ("type(c_funptr), value", ""),
        ("i64", _) => ("integer(c_int64_t), value", ""),
        ("f64", _) => ("real(c_double), value", ""),
        ("Text", _) => ("character(kind=c_char), intent(in)", "(*)"),
        ("*const f64", _) => ("real(c_double), intent(in)", "(*)"),
        ("Out<i64>", _) => ("integer(c_int64_t), intent(out)", ""),
        ("Out<f64>", _) => ("real(c_double), intent(out)", if name == "results" { "(*)" } else { "" }),
        ("AddressOut", _) | (_, Some("Slot" | "Out")) => ("type(c_ptr), intent(inout)", ""),
        ("*mut c_void" | "*const c_void", _) | (_, Some("In" | "Mut")) => ("type(c_ptr), value", ""),
        ("*const *mut c_void", _) | (_, Some(_)) => ("type(c_ptr), intent(in)", "(*)"),
        _ => ("integer(c_int32_t), value", ""),
    };
    format!("      {ty} :: {name}{shape}\n")
}

fn fortran(items: &[(String, Item)]) -> Result<String, std::fmt::Error> {
    let mut out = String::from(
        "! The C interface of ambivec, for Fortran 2003. Generated from src/capi: do not edit.\n\
         ! ambivec.h describes each call. Handles are type(c_ptr), and strings end in c_null_char.\n\
         module ambivec\n  use, intrinsic :: iso_c_binding\n  implicit none\n\n",
    );
    for (_, item) in items {
        if let Item::Constant(name, value) = item {
            writeln!(out, "  integer(c_int32_t), parameter :: {name} = {value}")?;
        }
    }
    out += "\n  interface\n";
    for Signature { name, parameters, result } in functions(items) {
        let kind = if result.is_empty() { "subroutine" } else { "function" };
        let names: Vec<&str> = parameters.iter().map(|(name, _)| name.as_str()).collect();
        let names: Vec<String> = names.chunks(6).map(|names| names.join(", ")).collect();
        writeln!(out, "    {kind} {name}({}) bind(c)\n      import", names.join(", &\n        "))?;
        out.extend(parameters.iter().map(|(name, ty)| fortran_declaration(name, ty, items)));
        match result.as_str() {
            "" => {}
            "Status" => writeln!(out, "      integer(c_int32_t) :: {name}")?,
            _ => writeln!(out, "      type(c_ptr) :: {name}")?,
        }
        writeln!(out, "    end {kind}")?;
    }
    Ok(out + "  end interface\nend module\n")
}

/// The type for a caller in Rust, who sees no more than C does.
fn foreign_type(rust: &str) -> String {
    match (rust, generic(rust)) {
        ("Text", _) => "*const c_char".into(),
        ("AddressOut", _) => "*mut *mut c_void".into(),
        (_, Some(("In" | "Mut", _))) => "Handle".into(),
        (_, Some(("Slot", _))) => "*mut Handle".into(),
        (_, Some(("*const In", _))) => "*const Handle".into(),
        (_, Some(("Out", value))) => format!("*mut {value}"),
        _ => rust.into(),
    }
}

fn foreign_declarations(items: &[(String, Item)]) -> Result<String, std::fmt::Error> {
    let list = |Signature { parameters, result, .. }: &Signature| {
        let parameters: Vec<_> = parameters.iter().map(|(name, ty)| format!("{name}: {}", foreign_type(ty))).collect();
        format!("({}){}{result}", parameters.join(", "), if result.is_empty() { "" } else { " -> " })
    };
    let mut out = String::from(
        "//! The C interface. Generated from src/capi: do not edit.\n\n\
         use std::ffi::{c_char, c_void};\n\npub type Handle = *mut c_void;\n",
    );
    for (_, item) in items {
        match item {
            Item::Integer(name) => writeln!(out, "pub type {name} = i32;")?,
            Item::Constant(name, value) => writeln!(out, "pub const {name}: i32 = {value};")?,
            Item::Callback(it) => writeln!(out, "pub type {} = Option<unsafe extern \"C\" fn{}>;", it.name, list(it))?,
            _ => {}
        }
    }
    out += "\nunsafe extern \"C\" {\n";
    functions(items).try_for_each(|function| writeln!(out, "    pub fn {}{};", function.name, list(function)))?;
    Ok(out + "}\n")
}

fn expect_current(file: &str, text: &str) {
    if env::var_os("AMBIVEC_BLESS").is_some() {
        fs::write(path(file), text).expect("a writable file");
    }
    let current = fs::read_to_string(path(file)).is_ok_and(|committed| committed == text);
    assert!(current, "{file} is stale: run AMBIVEC_BLESS=1 cargo test --test c_header");
}

#[test]
fn the_header_and_the_fortran_module_are_current() -> std::fmt::Result {
    let items = items();
    expect_current("include/ambivec.h", &header(&items)?);
    expect_current("include/ambivec.f90", &fortran(&items)?);
    // The packaged crate has no Python in it.
    if path("python").exists() {
        expect_current("python/src/sys.rs", &foreign_declarations(&items)?);
    }
    Ok(())
}
