//! The type `Module`, which has a typed kernel for each of a module's.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cuda_core::Arch;

use super::names::{self, Scope, quoted, squeeze};
use super::types::Types;
use crate::compiler::{Built, Compiler};
use crate::module::Resolved;
use crate::reflect::{Interface, Kernel, symbols};
use crate::{Error, Result};

/// The most that a `cuda_core::Signature` has.
const MAX_TYPED_PARAMETERS: usize = 24;

/// The private field of `Module`.
const MODULE_FIELD: &str = "__module";

/// A kernel, over all the builds of its module.
pub(super) struct KernelField {
    field: String,
    kernel: Kernel,
    symbols: BTreeSet<String>,
    /// The architectures that have it, unless all do.
    only_for: Option<BTreeSet<Arch>>,
}

/// The kernels that the builds have, by their fields' names.
pub(super) fn gather(
    module: &Resolved,
    builds: &[Built],
    interfaces: &[(Arch, Interface)],
    warnings: &mut Vec<String>,
) -> Result<Vec<KernelField>> {
    let kernels = agreed_kernels(interfaces)?;
    let mut symbols = BTreeMap::<_, Vec<_>>::new();
    for (index, built) in builds.iter().enumerate() {
        for symbol in BTreeSet::from_iter(&built.kernel_symbols) {
            symbols.entry(symbols::signature(symbol)).or_default().push((index, symbol));
        }
    }
    let mut overloads = HashMap::<_, usize>::new();
    kernels.values().for_each(|kernel| *overloads.entry(&kernel.name).or_default() += 1);
    let mut renames: BTreeMap<_, _> =
        module.renames.iter().map(|(cpp, field)| (squeeze(cpp), (cpp, field))).collect();
    let mut fields = BTreeMap::<_, KernelField>::new();
    for (signature, found) in symbols {
        let Some(&kernel) = kernels.get(&*signature) else {
            // A linked module also has the kernels of its libraries.
            if !module.is_linked() {
                warnings.push(format!(
                    "{}: kernel `{signature}` has no field, since a debug build lacks it",
                    module.file()
                ));
            }
            continue;
        };
        if found.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::new(format!(
                "two linked files each have a kernel `{signature}`: rename one"
            )));
        }
        let name = if overloads[&kernel.name] > 1 { &signature } else { &kernel.name };
        let field = match renames.remove(&squeeze(name)) {
            Some((_, field)) => names::checked(field)?,
            None => names::identifier(name),
        };
        let archs = found.iter().map(|(index, _)| builds[*index].target.arch);
        let added = KernelField {
            field: field.clone(),
            kernel: Kernel { name: name.clone(), ..kernel.clone() },
            symbols: found.iter().map(|(_, symbol)| (*symbol).clone()).collect(),
            only_for: (found.len() < builds.len()).then(|| archs.collect()),
        };
        let other = fields.insert(field.clone(), added).map(|other| other.kernel.name);
        if let Some(other) = other.or((field == MODULE_FIELD).then(|| "the module".to_owned())) {
            return Err(Error::new(format!(
                "`{other}` and `{name}` would both be the field `{field}`: give one a name with `Module::rename`"
            )));
        }
    }
    if let Some((cpp, _)) = renames.values().next() {
        let names: Vec<_> = fields.values().map(|field| &field.kernel.name).collect();
        return Err(Error::new(format!("there is no kernel `{cpp}` to rename, only {names:?}")));
    }
    if fields.is_empty() {
        warnings.push(format!(
            "{} has no kernels. Instantiate a template with `Module::export`",
            module.file()
        ));
    }
    Ok(fields.into_values().collect())
}

/// Each kernel by its signature, if it takes the same types wherever it is found.
fn agreed_kernels(interfaces: &[(Arch, Interface)]) -> Result<BTreeMap<&str, &Kernel>> {
    let mut kernels = BTreeMap::new();
    for (arch, interface) in interfaces {
        for (signature, kernel) in &interface.kernels {
            let (first_arch, first) = *kernels.entry(&**signature).or_insert((arch, kernel));
            if !first
                .parameters
                .iter()
                .map(|it| &it.of)
                .eq(kernel.parameters.iter().map(|it| &it.of))
            {
                return Err(Error::new(format!(
                    "kernel `{}` takes other types for {arch} than for {first_arch}, so it has no one \
                     signature in Rust: keep `__CUDA_ARCH__` out of its parameters and their structs",
                    kernel.name
                )));
            }
        }
    }
    Ok(kernels.into_iter().map(|(signature, (_, kernel))| (signature, kernel)).collect())
}

/// `embedded` has a line for each `embedded::Code`.
pub(super) fn module_type(
    module: &Resolved,
    compiler: &Compiler,
    kernels: &[KernelField],
    interfaces: &[(Arch, Interface)],
    embedded: &str,
    types: &mut Types<'_>,
) -> String {
    let declarations: String = kernels.iter().map(|kernel| kernel.declaration(types)).collect();
    let initializers: String = kernels.iter().map(KernelField::initializer).collect();
    let mut constants = Scope::without("MIN_DRIVER");
    let variables: BTreeMap<_, _> = interfaces.iter().flat_map(|(_, it)| &it.variables).collect();
    let variables = variables.into_iter().map(|(name, symbol)| {
        let constant = constants.claim(&name.to_uppercase());
        format!(
            "\n    /// The symbol of {}, for `Stream::variable`.\n    \
             pub const {constant}: &'static str = {symbol:?};\n",
            quoted(name)
        )
    });
    let variables: String = variables.collect();
    let (file, major) = (module.file(), compiler.cuda_major());
    format!(
        "/// The module's kernels, loaded on one device. Clones share them.
#[derive(Clone, Debug)]
pub struct Module {{
{declarations}    {MODULE_FIELD}: ::cuda_core::Module,
}}

impl Module {{
    /// The oldest driver that runs this code, which {compiler} compiled.
    pub const MIN_DRIVER: ::cuda_core::Version = ::cuda_core::Version::new({major}, 0);
{variables}
    /// Loads the code that suits a device best. It needs no compiler, and waits for the device.
    ///
    /// # Errors
    ///
    /// `Unsupported`, with the reason, if none suits the device and its driver.
    pub fn load(device: &::cuda_core::Device) -> ::cuda_core::Result<Self> {{
        static CODE: &[::cuda_core::embedded::Code] = &[
{embedded}        ];
        // SAFETY: one compiler wrote this code, and gave these signatures for it.
        unsafe {{
            let module = ::cuda_core::embedded::load(device, {file:?}, CODE)?;
            ::core::result::Result::Ok(Self {{
{initializers}                {MODULE_FIELD}: module,
            }})
        }}
    }}

    /// The CUDA module, which `Stream::variable` takes.
    pub fn module(&self) -> &::cuda_core::Module {{
        &self.{MODULE_FIELD}
    }}
}}
"
    )
}

impl KernelField {
    fn is_typed(&self) -> bool {
        self.kernel.parameters.len() <= MAX_TYPED_PARAMETERS
    }

    fn declaration(&self, types: &mut Types<'_>) -> String {
        let mut scope = Scope::default();
        let parameters = self.kernel.parameters.iter().map(|parameter| match &*parameter.name {
            "" => types.parameter(&parameter.of),
            name => format!("{}: {}", scope.claim(name), types.parameter(&parameter.of)),
        });
        let signature = format!("fn({})", parameters.collect::<Vec<_>>().join(", "));
        let mut text = format!("    /// The kernel {}.\n", quoted(&self.kernel.name));
        let mut kernel = format!("::cuda_core::Kernel<{signature}>");
        if !self.is_typed() {
            text += &format!(
                "    ///\n    /// It has too many parameters to be typed: `{signature}`.\n"
            );
            kernel = "::cuda_core::Kernel".to_owned();
        }
        if let Some(archs) = &self.only_for {
            text += &format!(
                "    ///\n    /// Only the code for `{:?}` has it.\n",
                Vec::from_iter(archs)
            );
            kernel = format!("::core::option::Option<{kernel}>");
        }
        text + &format!("    pub {}: {kernel},\n", self.field)
    }

    fn initializer(&self) -> String {
        let arguments =
            format!("(&module, {:?}, &{:?})?", self.kernel.name, Vec::from_iter(&self.symbols));
        let call = match (self.only_for.is_some(), self.is_typed()) {
            (false, true) => format!("kernel{arguments}"),
            (false, false) => format!("kernel::<fn()>{arguments}.untyped()"),
            (true, true) => format!("optional_kernel{arguments}"),
            (true, false) => format!("optional_kernel::<fn()>{arguments}.map(|it| it.untyped())"),
        };
        format!("                {}: ::cuda_core::embedded::{call},\n", self.field)
    }
}
