//! The glue between the SDK and the WIT worlds. Only `agent!` and `reviewer!` use it.

use self::proviso::agent::{gate, log, model, records, verdicts};
use crate::host::{Answer, Imports};
use crate::{Host, Level, Proposal, Request, Result, Review, json};

wit_bindgen::generate!({ path: "wit", world: "agent", pub_export_macro: true });

pub mod reviewer {
    wit_bindgen::generate!({
        path: "wit",
        world: "reviewer",
        pub_export_macro: true,
        export_macro_name: "export_reviewer",
        with: {
            "proviso:agent/records@0.1.0": super::records,
            "proviso:agent/verdicts@0.1.0": super::verdicts,
            "proviso:agent/model@0.1.0": super::model,
            "proviso:agent/log@0.1.0": super::log,
        },
    });
}

/// A component imports only the functions that it refers to, and a reviewer must not import `gate`.
#[derive(Clone, Copy)]
struct Wit {
    propose: fn(&str, &str) -> String,
}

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
        (self.propose)(action, args)
    }
}

pub fn serve(run: fn(&Host, &Request) -> Result<String>, request: &str) -> Answer {
    let host = start(Wit { propose: gate::propose });
    run(&host, &read(request)?).map_err(|error| error.to_string())
}

pub fn serve_review(
    review: fn(&Host, &Request, &Proposal) -> Result<Review>,
    request: &str,
) -> Answer {
    #[derive(serde::Deserialize)]
    struct Asked {
        proposal: Proposal,
    }

    let propose = |_: &str, _: &str| {
        json!({"outcome": "rejected", "stage": "allowlist", "reason": "a reviewer cannot propose"})
            .to_string()
    };
    let host = start(Wit { propose });
    let review = review(&host, &read(request)?, &read::<Asked>(request)?.proposal);
    review.map(|review| json!(review).to_string()).map_err(|error| error.to_string())
}

fn start(wit: Wit) -> Host {
    // A panic is a bare trap to the host, so its message has to be logged first.
    std::panic::set_hook(Box::new(move |panic| wit.log(Level::Error, &panic.to_string())));
    Host(std::rc::Rc::new(wit))
}

fn read<T: serde::de::DeserializeOwned>(request: &str) -> std::result::Result<T, String> {
    serde_json::from_str(request).map_err(|error| format!("unreadable request: {error}"))
}
