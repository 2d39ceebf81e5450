//! The glue between the SDK and the WIT world. Only `agent!` uses it.

use self::proviso::agent::{gate, log, model, records, verdicts};
use crate::host::{Answer, Imports};
use crate::{Host, Level, Request, Result};

wit_bindgen::generate!({ path: "wit", world: "agent", pub_export_macro: true });

struct Wit;

impl Imports for Wit {
    fn query(&self, name: &str, args: &str) -> Answer {
        records::query(name, args)
    }

    fn catalog(&self) -> String {
        records::catalog()
    }

    fn outcome(&self, id: &str) -> Answer {
        records::outcome(id)
    }

    fn report(&self, name: &str, args: &str) -> Answer {
        verdicts::report(name, args)
    }

    fn chat(&self, request: &str) -> Answer {
        model::chat(request)
    }

    fn log(&self, level: Level, text: &str) {
        let level = match level {
            Level::Debug => log::Level::Debug,
            Level::Info => log::Level::Info,
            Level::Warn => log::Level::Warn,
            Level::Error => log::Level::Error,
        };
        log::write(level, text);
    }

    fn propose(&self, action: &str, args: &str) -> String {
        gate::propose(action, args)
    }
}

pub fn serve(
    run: fn(&Host, &Request) -> Result<String>,
    request: &str,
) -> std::result::Result<String, String> {
    // A panic is a bare trap to the host, so its message has to be logged first.
    std::panic::set_hook(Box::new(|panic| Wit.log(Level::Error, &panic.to_string())));
    let request =
        serde_json::from_str(request).map_err(|error| format!("unreadable request: {error}"))?;
    run(&Host(std::rc::Rc::new(Wit)), &request).map_err(|error| error.to_string())
}
