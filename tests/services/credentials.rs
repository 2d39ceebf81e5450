//! Secrets from files, OAuth2, and TLS with our own certificates.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use proviso::{Host, Outcome, Request};
use serde_json::json;

use crate::support::service::{Answer, Service, wait_until};
use crate::support::{Project, Ran, has, line};

const CALLS: &str = r#"
    queries.echo = { service = "api", get = "/echo", returns = "string" }
    actions.ping.effects = [{ service = "api", method = "POST", path = "/ping" }]"#;

#[track_caller]
fn never_recorded(project: &Project, secret: &str) {
    let found = project.ledger(&format!("SELECT count(*), count(*) FILTER (WHERE body || coalesce(data, '') LIKE '%{secret}%') FROM entries"));
    assert!(found[0][0] != 0 && found[0][1] == 0, "{found}");
}

#[tokio::test]
async fn each_caller_has_the_secret_of_its_own_file_as_it_is_now() {
    let service =
        Service::start(|seen| Some(Answer::new(200, json!(seen.headers["authorization"]))));
    let secret = "{ file = 'key-${caller.tenant}', prefix = 'Bearer ' }";
    let project = Project::new(
        "",
        &format!(
            "caller.tenant = 'string'\nservices.api = {{ url = '{}', headers.Authorization = {secret} }}{CALLS}",
            service.url()
        ),
    );
    project.write("key-north", "\u{feff}hush-north\r\n");
    project.write("key-south", "hush-south\n");
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let ping = async |tenant: &str| {
        host.apply(Request::default().caller("tenant", tenant), &line("ping", json!({})))
            .await
            .unwrap()
            .proposals
            .remove(0)
    };
    for tenant in ["north", "south"] {
        assert_eq!(ping(tenant).await.outcome, Outcome::Applied);
    }
    project.write("key-north", "hush-newer");
    ping("north").await;
    has(&json!(ping("west").await.reason), "needs the file key-west");
    has(&json!(ping("x/../key-north").await.reason), "must be ASCII letters");
    let sent = Vec::from_iter(
        service.seen().into_iter().map(|seen| seen.headers["authorization"].clone()),
    );
    assert_eq!(sent, ["Bearer hush-north", "Bearer hush-south", "Bearer hush-newer"]);
    project.cli(&["query", "echo", "--caller", "tenant=south"]).exits(0).says("Bearer [secret]");
    never_recorded(&project, "hush");
}

#[test]
fn a_token_is_fetched_once_and_again_after_a_401() {
    let (issued, uses) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let service = Service::start(move |seen| {
        let token = |number: usize| format!("hush-{number}");
        let bearer = &seen.headers["authorization"];
        Some(match &*seen.line {
            // `gate` and `hush+word`, in base 64.
            "POST /token"
                if bearer == "Basic Z2F0ZTpodXNoK3dvcmQ="
                    && seen.body == "grant_type=client_credentials&scope=a+b" =>
            {
                Answer::new(
                    200,
                    json!({"access_token": token(issued.fetch_add(1, Ordering::SeqCst)), "expires_in": 3600}),
                )
            }
            "POST /token" => Answer::new(401, json!({"error": "invalid_client"})),
            _ if bearer.ends_with(&token(0)) && uses.fetch_add(1, Ordering::SeqCst) >= 2 => {
                Answer::new(401, json!({}))
            }
            _ => Answer::new(200, json!(bearer)),
        })
    });
    let oauth2 = format!(
        "{{ token_url = '{}/token', client_id = 'gate', client_secret.file = 'secret', scope = 'a b' }}",
        service.url()
    );
    let project = Project::new(
        "",
        &format!("services.api = {{ url = '{}', oauth2 = {oauth2} }}{CALLS}", service.url()),
    );
    project.write("secret", "hush word");
    let (echo, ping) = (json!(["query", "echo", "{}"]), json!(["propose", "ping", "{}"]));
    let answers = project.answers(json!([echo, echo, ping, echo]));
    assert_eq!(
        [&answers[0], &answers[2]["outcome"], &answers[3]],
        ["Bearer [secret]", "applied", "Bearer [secret]"]
    );
    assert_eq!(
        service.lines(),
        [
            "POST /token",
            "GET /echo",
            "GET /echo",
            "POST /ping",
            "POST /token",
            "POST /ping",
            "GET /echo"
        ]
    );
    never_recorded(&project, "hush");

    project.write("secret", "wrong");
    project
        .cli(&["query", "echo"])
        .exits(2)
        .says("answered 401 (invalid_client), and gave no token");
}

/// It asks for a client's certificate, compresses its answers, and says which connection each came by.
const SERVER: &str = r#"
import gzip, http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        body = gzip.compress(b'"port %d"' % self.client_address[1])
        self.send_response(200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.crt")
context.verify_mode = ssl.CERT_REQUIRED
context.load_cert_chain("leaf.crt", "leaf.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
with open("port", "w") as port:
    port.write(f"{server.server_port}\n")
server.serve_forever()
"#;

#[test]
#[ignore = "needs Python and OpenSSL: cargo xtask test --all"]
fn a_private_authority_and_a_clients_certificate_are_used_on_one_connection() {
    let project = Project::of_services("");
    let run = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(project.path(""));
        command
    };
    let leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("ca", ""), ("leaf", leaf)] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name} {more}"
        );
        Ran::of(run("openssl").args(request.split_whitespace())).exits(0);
    }
    let _server = super::mcp::Spawned(
        run("python3").args(["-c", SERVER]).stderr(std::process::Stdio::null()).spawn().unwrap(),
    );
    wait_until("the server listens", || {
        std::fs::read_to_string(project.path("port")).is_ok_and(|port| port.ends_with('\n'))
    });
    let with = |tls: &str| {
        let url = format!("https://127.0.0.1:{}", project.read("port").trim());
        project.write(
            "proviso.toml",
            format!("format = 2\nservices.api = {{ url = '{url}', tls = {{ {tls} }} }}{CALLS}"),
        );
        project.answers(json!([["query", "echo", "{}"], ["query", "echo", "{}"]]))
    };
    let answers = with("ca = 'ca.crt', cert = 'leaf.crt', key = 'leaf.key'");
    has(&answers[0], "port ");
    assert_eq!(answers[0], answers[1]);
    assert_eq!(with("ca = 'ca.crt'")[0]["code"], "failed");
    has(&with("cert = 'leaf.crt', key = 'leaf.key'")[0]["message"], "certificate");
}
