//! Reading a Wasm file's imports, without compiling or running any of it.

use proviso_policy::reach::{self, ImportClass};
use proviso_policy::value::{clip, sha256};
use wasmparser::component_types::ComponentEntityType;
use wasmparser::{
    CanonicalFunction, ComponentAlias, ComponentExternalKind, ComponentInstance, ComponentTypeRef,
    Parser, Payload, ValidPayload, Validator, WasmFeatures,
};

use super::allowlist::classify;
use super::limiter::MAX_INSTANCES;

/// The compiler has no limits of its own, and its memory grows with the size of a function.
const MAX_FUNCTION_BYTES: usize = 2 << 20;

pub struct Binary {
    /// The component, which was wrapped around the file if that is a core module.
    pub(super) component: Vec<u8>,
    /// Of the file as it was given.
    pub sha256: String,
    pub imports: Vec<Import>,
    /// Why it may not run, whatever it imports.
    pub unbounded: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    pub functions: Vec<String>,
    /// Its class, or why it is refused.
    class: Result<ImportClass, String>,
}

impl Import {
    /// `wasi` is whether the inert interfaces are allowed.
    pub fn class(&self, wasi: bool) -> Result<ImportClass, &str> {
        match &self.class {
            Ok(ImportClass::Inert) if !wasi => Err("the manifest has `wasi = \"none\"`"),
            Ok(class) => Ok(*class),
            Err(why) => Err(why),
        }
    }
}

impl Binary {
    pub const MAX_BYTES: u64 = 128 << 20;

    /// The error is a sentence about the file.
    pub fn read(bytes: Vec<u8>) -> Result<Self, String> {
        let mut binary =
            Self { sha256: sha256(&bytes), component: bytes, imports: Vec::new(), unbounded: None };
        let invalid =
            |error: wasmparser::BinaryReaderError| format!("it is not valid WebAssembly: {error}");
        if Parser::is_core_wasm(&binary.component) {
            binary.imports = core_imports(&binary.component).map_err(invalid)?;
            if binary.imports.iter().any(|import| import.class.is_err()) {
                return Ok(binary);
            }
            let encoded = wit_component::ComponentEncoder::default()
                .module(&binary.component)
                .and_then(|mut encoder| encoder.encode());
            binary.component = encoded.map_err(|error| {
                format!("it is a core module without the WIT of an agent: {}", error.root_cause())
            })?;
        } else if !Parser::is_component(&binary.component) {
            return Err("it is not a WebAssembly file".to_owned());
        }
        binary.imports = component_imports(&binary.component).map_err(invalid)?;
        binary.unbounded = unbounded(&binary.component).map_err(invalid)?;
        Ok(binary)
    }

    /// What `inspect` says of it. `wasi` is whether the inert interfaces are allowed.
    pub fn reach(&self, wasi: bool) -> reach::Component {
        let imports = self.imports.iter().map(|import| reach::Import {
            name: import.name.clone(),
            class: import.class(wasi).unwrap_or(ImportClass::Refused),
            functions: import.functions.clone(),
            reason: import.class(wasi).err().map(str::to_owned),
        });
        let (sha256, unbounded) = (self.sha256.clone(), self.unbounded.clone());
        reach::Component::new(sha256, imports.collect(), self.nested_imports(), unbounded)
    }

    /// Where each nested module or component imports something, and what. All of it is served
    /// from within the file, or from [`Self::imports`].
    fn nested_imports(&self) -> Vec<(String, String)> {
        let (mut path, mut count, mut found) = (Vec::<String>::new(), 0, Vec::new());
        for payload in Parser::new(0).parse_all(&self.component).map_while(Result::ok) {
            let mut names: Vec<&str> = Vec::new();
            match payload {
                Payload::Version { encoding, .. } => {
                    path.push(format!(
                        "{} {count}",
                        if encoding == wasmparser::Encoding::Module {
                            "module"
                        } else {
                            "component"
                        }
                    ));
                    count += 1;
                }
                Payload::End(_) => drop(path.pop()),
                Payload::ImportSection(section) => {
                    names.extend(section.into_imports().flatten().map(|import| import.module))
                }
                Payload::ComponentImportSection(section) => {
                    names.extend(section.into_iter().flatten().map(|import| import.name.name))
                }
                _ => {}
            }
            let distinct: indexmap::IndexSet<_> =
                names.into_iter().filter(|_| path.len() > 1).collect();
            found.extend(distinct.into_iter().map(|name| (path[1..].join(" > "), name.to_owned())));
        }
        found
    }

    /// Refuses a component before any of it is compiled or run.
    pub fn admit(&self, wasi: bool) -> Result<(), String> {
        let mut refused = self
            .imports
            .iter()
            .filter_map(|import| Some((&import.name, import.class(wasi).err()?)));
        match (refused.next(), refused.count()) {
            (Some((name, why)), 0) => {
                Err(format!("its import `{}` is refused: {why}", clip(name, 200)))
            }
            (Some((name, why)), more) => {
                Err(format!("its import `{}` and {more} more are refused: {why}", clip(name, 200)))
            }
            (None, _) => self.unbounded.clone().map_or(Ok(()), Err),
        }
    }
}

fn core_imports(module: &[u8]) -> wasmparser::Result<Vec<Import>> {
    let mut by_module = indexmap::IndexMap::<&str, Vec<String>>::new();
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::ImportSection(section) = payload? {
            for import in section.into_imports() {
                let import = import?;
                by_module.entry(import.module).or_default().push(import.name.to_owned());
            }
        }
    }
    let imports = by_module.into_iter().map(|(name, functions)| Import {
        class: classify(name, &functions),
        name: name.to_owned(),
        functions,
    });
    Ok(imports.collect())
}

/// Only the outermost component's imports reach the host. All that is nested is served from them.
fn component_imports(component: &[u8]) -> wasmparser::Result<Vec<Import>> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let (mut names, mut depth, mut outermost) = (Vec::new(), 0, None);
    for payload in Parser::new(0).parse_all(component) {
        let payload = payload?;
        if let ValidPayload::End(types) = validator.payload(&payload)? {
            (depth, outermost) = (depth - 1, Some(types));
        }
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    names.push(import?.name.name);
                }
            }
            _ => {}
        }
    }
    let imports = names.into_iter().map(|name| {
        let class = Err("only interfaces can be imported".to_owned());
        let mut import = Import { name: name.to_owned(), functions: Vec::new(), class };
        if let Some(types) = &outermost
            && let Some(ComponentEntityType::Instance(interface)) =
                types.component_item_for_import(name).map(|item| item.ty)
        {
            let members = types[interface]
                .exports
                .iter()
                .filter(|(_, item)| !matches!(item.ty, ComponentEntityType::Type { .. }));
            import.functions = members.map(|(member, _)| member.clone()).collect();
            import.class = classify(name, &import.functions);
        }
        import
    });
    Ok(imports.collect())
}

/// Finds what would cost the host memory that no limit of a run accounts for.
fn unbounded(component: &[u8]) -> wasmparser::Result<Option<String>> {
    const PASSED: &str = "it passes a component to a component, which is not supported";
    // The instances that each open component or module makes, and the most that any finished one did.
    let (mut open, mut largest) = (Vec::<usize>::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        let mut made = 0;
        match payload? {
            Payload::Version { .. } => open.push(0),
            Payload::End(_) => largest = open.pop().unwrap_or(0).max(largest),
            Payload::InstanceSection(section) => made = section.count() as usize,
            Payload::ComponentInstanceSection(section) => {
                for instance in section {
                    made += if matches!(instance?, ComponentInstance::Instantiate { .. }) {
                        1 + largest
                    } else {
                        0
                    };
                }
            }
            // A component handed to another could be instantiated out of sight of this count.
            Payload::ComponentImportSection(section) => {
                for import in section {
                    if matches!(import?.ty, ComponentTypeRef::Component(_)) {
                        return Ok(Some(PASSED.to_owned()));
                    }
                }
            }
            // So could one that is handed over inside an instance.
            Payload::ComponentAliasSection(section) => {
                for alias in section {
                    if let ComponentAlias::InstanceExport { kind, .. } = alias?
                        && kind == ComponentExternalKind::Component
                    {
                        return Ok(Some(PASSED.to_owned()));
                    }
                }
            }
            Payload::ComponentCanonicalSection(section) => {
                for function in section {
                    if matches!(function?, CanonicalFunction::ResourceNew { .. }) {
                        return Ok(Some(
                            "it makes resources of its own, whose handles no limit bounds"
                                .to_owned(),
                        ));
                    }
                }
            }
            Payload::CodeSectionEntry(body) if body.as_bytes().len() > MAX_FUNCTION_BYTES => {
                return Ok(Some(format!(
                    "it has a function of more than {MAX_FUNCTION_BYTES} bytes"
                )));
            }
            _ => {}
        }
        if let Some(total) = open.last_mut() {
            *total += made;
            // The count is an upper bound, and takes in bundles of exports, which cost nothing.
            if *total > MAX_INSTANCES * 16 {
                return Ok(Some(format!("it makes more than {MAX_INSTANCES} instances")));
            }
        }
    }
    Ok(None)
}
