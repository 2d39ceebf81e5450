//! Proviso connects where psql does, and refuses where it refuses.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rigs::cluster::Cluster;

use super::{project, url};
use crate::support::{Project, Ran, program};

const MANIFEST: &str = "queries.one.one = 'SELECT 1 AS n'";

/// As in PostgreSQL's manual: an authority, and certificates with only a common name.
const CERTIFICATES: &str = "
    req -x509 -keyout root.key -out root.crt -subj /CN=root
    req -x509 -keyout stranger.key -out stranger.crt -subj /CN=localhost
    req -x509 -keyout own.key -out own.crt -subj /CN=localhost
    req -x509 -keyout issued.key -out issued.crt -subj /CN=localhost -CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE
    req -x509 -keyout client.key -out client.crt -subj /CN=certified -CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE
    req -keyout old.key -out old.csr -subj /CN=localhost";

/// A server that shows `certificate`, and a project with no URL that matters.
fn server(certificate: &str, settings: &str) -> (Cluster, Project) {
    let settings = format!(
        "ssl = on\nssl_ca_file = 'root.crt'\nssl_cert_file = '{certificate}.crt'\nssl_key_file = '{certificate}.key'\n{settings}"
    );
    let cluster = Cluster::new(&program("PROVISO_TEST_POSTGRES"), &settings).unwrap();
    let data = cluster.folder.path().join("data");
    let openssl = |args: &str| {
        Ran::of(Command::new("openssl").args(args.split_whitespace()).current_dir(&data)).exits(0)
    };
    for request in CERTIFICATES.trim().lines() {
        openssl(&format!("{request} -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"));
    }
    // Before OpenSSL 3.2, this is of version 1.
    openssl("x509 -req -in old.csr -signkey old.key -out old.crt");
    let key = data.join(format!("{certificate}.key"));
    std::fs::set_permissions(&key, PermissionsExt::from_mode(0o600)).unwrap();
    cluster.own(&key).unwrap();
    let rules = "hostssl all certified 127.0.0.1/32 cert\nhostssl all plain 127.0.0.1/32 trust\nhost all postgres 127.0.0.1/32 trust\n";
    std::fs::write(data.join("pg_hba.conf"), rules).unwrap();
    cluster.start().unwrap();
    let project = Project::on_postgres(
        &cluster.url(),
        "CREATE ROLE plain LOGIN; CREATE ROLE certified LOGIN",
        MANIFEST,
    );
    (cluster, project)
}

/// Each case is `user@host`, the URL's options, the environment, and whether it connects.
fn agrees_with_psql(certificate: &str, settings: &str, cases: &[(&str, &str, &str, bool)]) {
    let (cluster, project) = server(certificate, settings);
    let data = format!("{}/data/", cluster.folder.path().display());
    for (who, options, environment, connects) in cases {
        let url = format!(
            "{}?{}",
            url(&project).replace("postgres@127.0.0.1", who),
            options.replace('~', &data)
        );
        let environment = environment.replace('~', &data);
        let mut psql = Command::new(program("PROVISO_TEST_POSTGRES").join("psql"));
        psql.args([&url, "-c", "SELECT 1"]);
        for mut command in [psql, project.command(&["query", "one", "--database", &url])] {
            let pairs = environment.split_whitespace().filter_map(|pair| pair.split_once('='));
            let ran = Ran::of(command.env("HOME", &data).envs(pairs));
            assert_eq!(ran.code == 0, *connects, "{command:?}: {ran:?}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn an_issued_certificate_is_checked_as_the_url_and_the_environment_say() {
    let client = "sslcert=~client.crt&sslkey=~client.key";
    agrees_with_psql(
        "issued",
        "",
        &[
            ("plain@localhost", "sslmode=verify-full&sslrootcert=~root.crt", "", true),
            ("plain@127.0.0.1", "sslmode=verify-full&sslrootcert=~root.crt", "", false),
            ("plain@localhost", "", "PGSSLMODE=verify-full PGSSLROOTCERT=~root.crt", true),
            ("plain@localhost", "", "PGSSLMODE=verify-full PGSSLROOTCERT=~stranger.crt", false),
            ("plain@localhost", "sslmode=require", "PGSSLROOTCERT=~stranger.crt", false),
            ("plain@localhost", "", "PGSSLMODE=disable", false),
            ("plain@localhost", "sslmode=require", "PGSSLMODE=disable", true),
            ("plain@localhost", "sslmode=require&sslmode=verify-full", "", false),
            ("plain@localhost", "sslmode=verify-full&sslmode=allow", "", true),
            ("certified@localhost", "sslmode=require", "", false),
            ("certified@localhost", client, "", true),
            ("certified@localhost", "", "PGSSLCERT=~client.crt PGSSLKEY=~client.key", true),
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_certificate_that_signs_itself_is_its_own_root() {
    for (name, settings) in
        [("own", ""), ("old", ""), ("old", "ssl_max_protocol_version = 'TLSv1.2'")]
    {
        let root = |mode| format!("sslmode={mode}&sslrootcert=~{name}.crt");
        agrees_with_psql(
            name,
            settings,
            &[
                ("plain@localhost", "", "", true),
                ("plain@localhost", &root("verify-full"), "", true),
                ("plain@127.0.0.1", &root("verify-full"), "", false),
                ("plain@127.0.0.1", &root("verify-ca"), "", true),
                ("plain@localhost", "sslmode=verify-ca&sslrootcert=~stranger.crt", "", false),
            ],
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn hosts_are_tried_until_one_of_the_right_kind_answers() {
    let project = project("", MANIFEST);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let both = url(&project).replace('@', &format!("@{},", silent.local_addr().unwrap()));
    let with = |target: &str| {
        let url = format!("{both}?connect_timeout=2&target_session_attrs={target}");
        project.cli(&["query", "one", "--database", &url])
    };
    with("primary").exits(0);
    with("prefer-standby").exits(0);
    with("read-only").exits(2).says("did not answer within 2s").says("not the kind of server");
    with("leader").exits(2).says("`target_session_attrs` must be one of");
}
