//! Files, sockets, terminals and the environment: there are none.
//!
//! The few functions that could give a guest its first handle say so. Every other function needs
//! such a handle, and so can never be called.

use wasmtime::component::{Linker, ResourceType, Val};

use crate::binary::Import;
use crate::imports::State;

/// What every handle of these interfaces refers to.
struct Nothing;

/// The resources that an interface defines, as opposed to those it takes from another.
fn resources(interface: &str) -> Option<&'static [&'static str]> {
    Some(match interface {
        "wasi:filesystem/types" => &["descriptor", "directory-entry-stream"],
        "wasi:sockets/network" => &["network"],
        "wasi:sockets/ip-name-lookup" => &["resolve-address-stream"],
        "wasi:sockets/tcp" => &["tcp-socket"],
        "wasi:sockets/udp" => {
            &["udp-socket", "incoming-datagram-stream", "outgoing-datagram-stream"]
        }
        "wasi:cli/terminal-input" => &["terminal-input"],
        "wasi:cli/terminal-output" => &["terminal-output"],
        "wasi:cli/environment" | "wasi:cli/exit" | "wasi:filesystem/preopens" => &[],
        other if other.starts_with("wasi:sockets/") || other.starts_with("wasi:cli/terminal-") => {
            &[]
        }
        _ => return None,
    })
}

fn answer(function: &str) -> wasmtime::Result<Val> {
    Ok(match function {
        "get-directories" | "get-environment" | "get-arguments" => Val::List(Vec::new()),
        "initial-cwd"
        | "filesystem-error-code"
        | "get-terminal-stdin"
        | "get-terminal-stdout"
        | "get-terminal-stderr" => Val::Option(None),
        "create-tcp-socket" | "create-udp-socket" | "resolve-addresses" => {
            Val::Result(Err(Some(Box::new(Val::Enum("access-denied".into())))))
        }
        "exit" | "exit-with-code" => wasmtime::bail!("the agent exited instead of returning"),
        _ => wasmtime::bail!("`{function}` has nothing behind it"),
    })
}

pub(super) fn link(linker: &mut Linker<State>, import: &Import) -> wasmtime::Result<()> {
    let Some(resources) = import.name.split('@').next().and_then(resources) else { return Ok(()) };
    let mut instance = linker.instance(&import.name)?;
    for resource in resources {
        instance.resource(resource, ResourceType::host::<Nothing>(), |mut store, handle| {
            Ok(store
                .data_mut()
                .wasi
                .table
                .delete(wasmtime::component::Resource::<Nothing>::new_own(handle))
                .map(drop)?)
        })?;
    }
    for function in &import.functions {
        if function == "instance-network" {
            // It cannot fail, so it gives a network that nothing accepts. The table bounds their number.
            instance.func_wrap(function, |mut store, (): ()| {
                Ok((store.data_mut().wasi.table.push(Nothing)?,))
            })?;
            continue;
        }
        let name = function.clone();
        instance.func_new(function, move |mut store, _, params, results| {
            results.fill(answer(&name)?);
            // A call that ends with a handle still on loan is a trap. Taking its type returns it.
            for param in params {
                if let Val::Resource(handle) = param {
                    handle.try_into_resource::<Nothing>(&mut store)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
