//! The one list of what a guest may import. Wasmtime's linker cannot serve as one, since it
//! accepts any import that has no functions.

use proviso_policy::reach::ImportClass;

const PROVISO: [(&str, ImportClass, &[&str]); 5] = [
    ("proviso:agent/records", ImportClass::Read, &["query", "catalog", "outcome"]),
    ("proviso:agent/verdicts", ImportClass::Read, &["report"]),
    ("proviso:agent/model", ImportClass::Model, &["chat"]),
    ("proviso:agent/log", ImportClass::Diagnostic, &["write"]),
    ("proviso:agent/gate", ImportClass::Propose, &["propose"]),
];

/// The WASI interfaces that stock toolchains import unasked.
const INERT: [(&str, &[&str]); 6] = [
    (
        "wasi:cli",
        &[
            "environment",
            "exit",
            "stdin",
            "stdout",
            "stderr",
            "terminal-input",
            "terminal-output",
            "terminal-stdin",
            "terminal-stdout",
            "terminal-stderr",
        ],
    ),
    ("wasi:clocks", &["monotonic-clock", "wall-clock"]),
    ("wasi:filesystem", &["preopens", "types"]),
    ("wasi:io", &["error", "poll", "streams"]),
    ("wasi:random", &["random", "insecure", "insecure-seed"]),
    (
        "wasi:sockets",
        &[
            "network",
            "instance-network",
            "ip-name-lookup",
            "tcp",
            "tcp-create-socket",
            "udp",
            "udp-create-socket",
        ],
    ),
];

/// The class of an imported interface with these functions, or why it is refused.
pub(super) fn classify(name: &str, functions: &[String]) -> Result<ImportClass, String> {
    let (interface, version) = name.split_once('@').unwrap_or((name, ""));
    let is_in = |series: &str| {
        version
            .strip_prefix(series)
            .is_some_and(|patch| patch.parse::<u16>().is_ok_and(|n| n.to_string() == patch))
    };
    if let Some((_, class, known)) = PROVISO.iter().find(|(known, ..)| *known == interface) {
        return match functions.iter().find(|function| !known.contains(&function.as_str())) {
            _ if !is_in("0.1.") => Err("this host serves version 0.1 of proviso:agent".to_owned()),
            Some(unknown) => Err(format!("the interface has no function `{unknown}`")),
            None => Ok(*class),
        };
    }
    let (package, short) = interface.split_once('/').unwrap_or((interface, ""));
    let why = match package {
        _ if INERT
            .iter()
            .any(|(known, interfaces)| *known == package && interfaces.contains(&short)) =>
        {
            match is_in("0.2.") {
                true => return Ok(ImportClass::Inert),
                false => "only version 0.2 of WASI has an inert counterpart",
            }
        }
        "wasi:http" => "an agent has no network; with jco, build with `--disable all`",
        "wasi_snapshot_preview1" => {
            "build for wasm32-wasip2 or wasm32-unknown-unknown, and not for WASI preview 1"
        }
        _ => "it is not on the allowlist",
    };
    Err(why.to_owned())
}
