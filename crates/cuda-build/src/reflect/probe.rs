//! The C++ that is put after a unit's source to make the compiler say more about it.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::dwarf::{DebugInfo, Entry, Id};
use super::{Found, layout, symbols};

const EXPORT: &str = "__cuda_build_export_";

/// The file that a message names if a kernel cannot be named. Its line is the kernel's position.
const KERNELS_FILE: &str = "__cuda_build_kernels";

/// For each kernel that its signature does not name from the end of the file: its name with its
/// namespace, or `None` if nothing names it.
pub(super) type Spellings = BTreeMap<String, Option<String>>;

/// What a probe learned of a type.
#[derive(Clone)]
pub(super) struct Facts {
    pub(super) name: String,
    pub(super) alignment: u64,
    pub(super) is_signed: bool,
}

/// Variables that hold the exports' addresses. They instantiate templates, and show their symbols.
pub(super) fn exports(names: &[String]) -> String {
    let variable = |(index, name)| format!("__device__ auto {EXPORT}{index} = &{name};\n");
    format!("#line 1 \"exports\"\n{}", names.iter().enumerate().map(variable).collect::<String>())
}

/// The symbol of each export, by its position, from lines such as `.global .u64 e = generic(x);`.
pub(super) fn exported_symbols(ptx: &str) -> BTreeMap<usize, String> {
    let symbols = ptx.split(EXPORT).skip(1).filter_map(|after| {
        let (index, value) = after.lines().next()?.strip_suffix(';')?.split_once(" = ")?;
        let symbol = value.trim_start_matches("generic(").trim_end_matches(')');
        Some((index.parse().ok()?, symbol.to_owned()))
    });
    symbols.collect()
}

/// Probes for each struct and enum that the kernels reach, or nothing if there is none.
///
/// A type's own name may be private or missing. So a probe reaches it as the kernel does: through a
/// parameter, and then through members.
pub(super) fn write(info: &DebugInfo, kernels: &[Found<'_>], spellings: &Spellings) -> String {
    let mut overloads = HashMap::<_, usize>::new();
    kernels
        .iter()
        .for_each(|it| *overloads.entry(symbols::split(&it.signature).0).or_default() += 1);
    let mut probes = Probes::default();
    for (position, kernel) in kernels.iter().enumerate() {
        let (name, parameters) = match spellings.get(&kernel.signature) {
            Some(None) => continue,
            Some(Some(name)) => (&**name, ""),
            None => symbols::split(&kernel.signature),
        };
        let pointer = match kernel.export {
            Some(index) => format!("{EXPORT}{index}"),
            None if overloads.get(name) > Some(&1) => format!("(void (*){parameters})0"),
            None => format!("&::{name}"),
        };
        for (index, parameter) in
            info.children(kernel.entry, gimli::DW_TAG_formal_parameter).enumerate()
        {
            let reached = reach(info, parameter.of, true)
                .filter(|_| layout::handle(info, parameter.of).is_none());
            if let Some((stars, entry)) = reached {
                probes.text += &format!("#line {} \"{KERNELS_FILE}\"\n", position + 1);
                probes.add(
                    &format!(
                        "__cuda_build::__bare({stars}__cuda_build::__parameter<{index}>({pointer}))"
                    ),
                    entry,
                );
            }
        }
    }
    probes.text += "#line 1 \"__cuda_build_members\"\n";
    let mut visited = HashSet::new();
    while let Some((outer, entry)) = probes.pending.pop_front() {
        if entry.tag == gimli::DW_TAG_union_type || !visited.insert(entry.id) {
            continue;
        }
        for (_, member) in layout::members(info, entry) {
            // Bit-fields and unnamed unions become bytes, so their types do not matter.
            let is_typed = !member.is_bit_field && !member.name.is_empty();
            let Some((stars, inner)) = reach(info, member.of, false).filter(|_| is_typed) else {
                continue;
            };
            let (name, function) = (&member.name, format!("__cuda_build_member_{}", probes.count));
            probes.text += &format!(
                "template<class __T> __device__ auto {function}(__T* __outer) -> \
                     decltype(__cuda_build::__bare({stars}__outer->{name}));\n\
                     __device__ __cuda_build::__Unknown* {function}(const void*);\n"
            );
            probes.add(&format!("{function}((__cuda_build_type_{outer}*)0)"), inner);
        }
    }
    if probes.count == 0 {
        String::new()
    } else {
        include_str!("probe.h").to_owned() + &probes.text
    }
}

#[derive(Default)]
struct Probes<'a> {
    text: String,
    count: usize,
    /// The probes whose types' members have none yet.
    pending: VecDeque<(usize, &'a Entry)>,
}

impl<'a> Probes<'a> {
    /// `pointer` is a C++ expression that points to the entry's type.
    fn add(&mut self, pointer: &str, entry: &'a Entry) {
        let index = self.count;
        self.text += &format!(
            "typedef __cuda_build::__Pointee<decltype({pointer})>::__type __cuda_build_type_{index}; \
             __device__ auto __cuda_build_probe_{index} = &__cuda_build::__describe<__cuda_build_type_{index}>;\n"
        );
        self.pending.push_back((index, entry));
        self.count += 1;
    }
}

/// The struct or enum in a type, and the `*`s that lead to it through arrays and a first pointer.
fn reach(info: &DebugInfo, id: Option<Id>, through_pointer: bool) -> Option<(String, &Entry)> {
    let entry = info.peel(id).0?;
    let stars = match entry.tag {
        gimli::DW_TAG_array_type => info.children(entry, gimli::DW_TAG_subrange_type).count(),
        _ if entry.is_pointer() && through_pointer => usize::from(!entry.is_reference()),
        _ => {
            let needs_probe = entry.is_definition() && !layout::is_library_type(entry);
            return needs_probe.then(|| (String::new(), entry));
        }
    };
    reach(info, entry.of, false).map(|(inner, entry)| (inner + &"*".repeat(stars), entry))
}

/// The positions of the kernels that a log of errors says cannot be named.
pub(super) fn blamed_kernels(log: &str) -> Vec<usize> {
    let line = |text: &str| {
        let (line, message) =
            text.strip_prefix(KERNELS_FILE)?.strip_prefix('(')?.split_once("): ")?;
        line.parse::<usize>().ok()?.checked_sub(1).filter(|_| message.starts_with("error"))
    };
    log.lines().filter_map(line).collect()
}

/// Declares `extern "C"` kernels again with other parameters. The symbol of one has no namespace,
/// but the error for this has.
pub(super) fn clashing_declarations(names: &[&str]) -> String {
    let declare = |name| format!("extern \"C\" __global__ void {name}(__cuda_build_clash*);\n");
    // For nvcc it is only a warning.
    "#pragma nv_diag_error 338\nstruct __cuda_build_clash;\n".to_owned()
        + &names.iter().map(declare).collect::<String>()
}

/// A kernel's name with its namespace, from the log of [`clashing_declarations`].
pub(super) fn qualified_name(log: &str, name: &str) -> Option<String> {
    let errors = log.lines().filter(|line| line.contains("): error"));
    let mut quoted = errors.flat_map(|line| line.split('"').skip(1).step_by(2));
    let found =
        quoted.find(|text| text.strip_suffix(name).is_some_and(|start| start.ends_with("::")));
    found.map(|text| text.replace("<unnamed>::", ""))
}

/// What the probes learned, by the entry of each type.
pub(super) fn facts(info: &DebugInfo) -> HashMap<Id, Facts> {
    let probes = info.functions().filter(|(symbol, _)| symbol.contains("__cuda_build10__describe"));
    let facts = probes.filter_map(|(symbol, function)| {
        let signature = symbols::signature(symbol);
        let (_, name) = symbols::split(&signature).0.split_once("__cuda_build::__describe<")?;
        let parameter = info.children(function, gimli::DW_TAG_formal_parameter).next()?;
        let members = layout::members(info, info.peel(parameter.of).0?);
        let types: Vec<_> = members.iter().filter_map(|(_, it)| info.peel(it.of).0).collect();
        let [pointer, alignment, sign] = types[..] else { return None };
        let length = |array| Some(info.children(array, gimli::DW_TAG_subrange_type).next()?.value);
        let facts = Facts {
            name: name.strip_suffix('>')?.trim().to_owned(),
            alignment: length(alignment)?.try_into().ok()?,
            is_signed: length(sign)? == 2,
        };
        Some((info.peel(pointer.of).0?.id, facts))
    });
    facts.collect()
}
