//! Credentials are sent to their server, and written nowhere.

use crate::bundle::downloads::bundle;
use crate::bundle::downloads::server::Server;
use crate::bundle::packages::{Codec, Package, library, sha256};
use crate::support::{Dir, Ran, Run};

tests![
    netrc_gives_credentials_to_their_host_alone,
    no_lock_record_or_manifest_holds_a_password,
    the_password_in_the_systems_list_serves_its_lock,
    apts_own_logins_serve_the_systems_repositories,
    a_url_with_an_at_sign_in_its_path_is_fetched_but_not_printed,
    no_message_holds_a_password,
    a_password_that_is_not_encoded_is_neither_shown_nor_sent,
];

/// `me:s3cret`
const AUTHORIZATION: &str = "authorization: Basic bWU6czNjcmV0";

fn deb(dir: &Dir) -> Vec<u8> {
    Package::new().file("usr/lib/liba.so.1", library(dir, "liba.so.1", &[])).deb(
        "a",
        "1",
        Codec::Plain,
    )
}

/// A flat repository that wants a password.
fn private_repository(deb: Vec<u8>) -> Server {
    let index = format!("Package: a\nVersion: 1\nFilename: a.deb\nSHA256: {}\n", sha256(&deb));
    Server::new(move |request| match request.target() {
        _ if !request.head.contains(AUTHORIZATION) => request.reply("401 Unauthorized"),
        "/Packages" => request.serve(index.as_bytes()),
        "/a.deb" => request.serve(&deb),
        _ => request.reply("404 Not Found"),
    })
}

#[track_caller]
fn assert_discreet(ran: &Ran) {
    assert!(!ran.stdout.contains("s3cret") && !ran.stderr.contains("s3cret"), "{ran}");
}

fn netrc_gives_credentials_to_their_host_alone() {
    let dir = Dir::new();
    let deb = deb(&dir);
    let hash = sha256(&deb);
    let server = private_repository(deb);
    let fetch = |url: String| {
        let mut command = bundle(&dir, &format!("{url}#sha256={hash} -o out"));
        command.env("HOME", dir.root());
        command
    };
    dir.write(".netrc", "machine other.invalid login me password s3cret\n");
    fetch(server.url("a.deb")).run().fails(1, "password for this host in ~/.netrc");
    assert!(!server.requests()[0].contains("authorization"));

    dir.write(".netrc", "machine 127.0.0.1\r\n  login me\r\n  password s3cret\r\n");
    let elsewhere = server.url("a.deb");
    let redirector =
        Server::new(move |it| it.reply(&format!("302 Found\r\nLocation: {elsewhere}")));
    fetch(redirector.url("a.deb")).run().fails(1, "HTTP 401");
    assert!(redirector.requests()[0].contains(AUTHORIZATION));

    dir.write("named", "default login me password wrong\n");
    fetch(server.url("a.deb")).env("NETRC", "named").run().fails(1, "HTTP 401");
    fetch(server.url("a.deb")).run().ok();
}

fn no_lock_record_or_manifest_holds_a_password() {
    let dir = Dir::new();
    let deb = deb(&dir);
    let hash = sha256(&deb);
    let server = private_repository(deb);
    let root = format!("http://me:s3cret@{}", server.address);
    let run = |args: &str| {
        let mut command = bundle(&dir, &format!("--package a --lock a.json --sbom {args}"));
        let ran = command.args(["--apt", &format!("deb [trusted=yes] {root} ./")]).run().ok();
        assert_discreet(&ran);
        ran
    };
    run("--dry-run");
    run("--json -o out");
    // The line's password serves the lock's URLs.
    run("--cache empty -o again");
    let printed = run(&format!("--print-manifest {root}/a.deb?token=s3cret#sha256={hash}"));
    dir.write("m.toml", printed.says("~/.netrc").stdout);
    dir.tool("grep", ["-r", "s3cret", "."]).fails(1, "");

    dir.write("netrc", "machine 127.0.0.1 login me password s3cret");
    bundle(&dir, "m.toml --cache new -o third").env("NETRC", "netrc").run().ok();
}

fn the_password_in_the_systems_list_serves_its_lock() {
    let dir = Dir::new();
    let server = private_repository(deb(&dir));
    let line = format!("deb [trusted=yes] http://me:s3cret@{} ./", server.address);
    dir.write("etc/sources.list", line);
    let settings = dir.write("apt.conf", format!("Dir::Etc \"{}\";\n", dir.path("etc").display()));
    let run = |args: &str| {
        let mut command = bundle(&dir, &format!("--apt system --package a --lock a.json {args}"));
        command.env("APT_CONFIG", &settings).run().ok();
    };
    run("-o out");
    run("--cache empty -o again");
    std::fs::remove_file(dir.path("etc/sources.list")).unwrap();
    run("-o without-apt");
}

fn apts_own_logins_serve_the_systems_repositories() {
    let dir = Dir::new();
    let server = private_repository(deb(&dir));
    dir.write("etc/sources.list", format!("deb [trusted=yes] {} ./", server.url("")));
    let settings = dir.write("apt.conf", format!("Dir::Etc \"{}\";\n", dir.path("etc").display()));
    let run = |args: &str| {
        bundle(&dir, &format!("--lock a.json {args}")).env("APT_CONFIG", &settings).run()
    };
    // Without a scheme, a login is only for HTTPS.
    dir.write("etc/auth.conf", "machine 127.0.0.1 login me password s3cret\n");
    run("--apt system --package a -o out").fails(1, "HTTP 401");
    assert!(!server.requests().concat().contains("authorization"));

    let entry = format!("machine {}\r\nlogin me\r\npassword s3cret\r\n", server.url(""));
    dir.write("etc/auth.conf.d/vendor.conf", entry);
    assert_discreet(&run("--apt system --package a --json -o out").ok());
    run("--cache empty -o again").ok();
    dir.tool("grep", ["-r", "s3cret", "a.json", "out"]).fails(1, "");
}

fn a_password_that_is_not_encoded_is_neither_shown_nor_sent() {
    let dir = Dir::new();
    let server = Server::new(|request| request.reply("404 Not Found"));
    let hash = sha256(b"a");
    let address = &server.address;
    for mark in ["/", "?", "#", "\\", " a ", "/]@"] {
        let root = format!("http://localhost:pw{mark}s3cret@{address}");
        let line = format!("--apt=deb [trusted=yes] {root}/apt sid main");
        let file = format!("{root}/a.deb#sha256={hash}");
        dir.write("a.list", &line["--apt=".len()..]);
        dir.write("a.sources", format!("Types: deb\nURIs: {root}/apt\nSuites: /\n"));
        let run = |args: &[&str]| {
            let ran = bundle(&dir, "-o out").args(args).run();
            assert_discreet(&ran);
            ran
        };
        for apt in [&line, "--apt=a.list", "--apt=a.sources"] {
            run(&["--package=a", apt]).fails(1, "percent-encode the password");
        }
        run(&["--package=a", &line, &file, "--print-manifest"]).ok();
        run(&[&file, "--dry-run", "--json"]).ok();
        if !mark.contains(' ') {
            run(&[&file]).fails(1, "percent-encode the password");
        }
    }
    assert!(server.requests().is_empty());
}

fn a_url_with_an_at_sign_in_its_path_is_fetched_but_not_printed() {
    let dir = Dir::new();
    let server = Server::new(|request| request.reply("404 Not Found"));
    let url = format!("{}#sha256={}", server.url("/s3cret@localhost/a.deb"), sha256(b"a"));
    assert_discreet(&bundle(&dir, "-o out").arg(&url).run().fails(1, "404"));
    assert!(server.requests()[0].contains("/s3cret@localhost/a.deb"));
    assert_discreet(&bundle(&dir, "--print-manifest").arg(&url).run().fails(1, "write `%40`"));
}

fn no_message_holds_a_password() {
    let dir = Dir::new();
    let server = Server::new(|request| request.reply("404 Not Found"));
    let url = format!("http://me:s3cret@{}", server.address);
    dir.write("path.toml", format!("version = 1\n[[source]]\npath = '{url}/a.deb'\n"));
    dir.write("type.toml", format!("version = 1\nsource = '{url}'\n"));
    dir.write("a.sources", format!("Types: deb\nURIs: {url}\n{}\n", url.replace(':', "")));
    dir.write(
        "env.txt",
        format!("@EXPLICIT\n{}a-1-0.conda#{}", server.url("t/s3cret/c/"), sha256(b"")),
    );
    for args in [
        ["path.toml", "-q"],
        ["type.toml", "-q"],
        ["env.txt", "-q"],
        [&format!("{url}/m.toml"), "-q"],
        ["--package=a", "--apt=a.sources"],
        ["--package=a", &format!("--apt={url} sid main")],
        ["--package=a", &format!("--apt=deb {url} sid main")],
        ["--package=a", &format!("--lock={url}/a.json")],
    ] {
        assert_discreet(&bundle(&dir, "-o out").args(args).run().fails(1, "error: "));
    }
}
