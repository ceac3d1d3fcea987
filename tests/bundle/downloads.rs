//! Packages by URL, lock file and index, through the command line and from loopback servers. The
//! finer points of retries, ranges and redirects are tested beside the code, in fetch/src.

#[path = "../../fetch/src/test_server.rs"]
pub mod server;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use server::Server;

use super::packages::{Codec, Package, library, sha256};
use crate::support::{Dir, ELFPATCH, Run, tool};

tests![
    a_url_is_fetched_once_and_then_serves_offline,
    a_dry_run_lists_downloads_and_makes_none,
    a_wrong_hash_leaves_the_previous_bundle,
    mirrors_and_retries_get_past_faults,
    credentials_are_sent_but_neither_printed_nor_recorded,
    a_lock_file_brings_dependencies_but_not_other_gpus_or_libc,
    an_index_chooses_by_platform_and_variant,
    a_killed_download_is_resumed,
    processes_share_one_download,
    a_full_cache_is_an_error_that_leaves_nothing,
    https_trusts_the_certificates_that_the_system_names,
    https_is_tunnelled_through_a_proxy_unless_exempt,
    http_goes_through_its_own_proxy,
    a_terminal_shows_the_progress_of_a_download,
];

/// `program` with the cache in `dir`, and none of the caller's network settings.
fn isolated(dir: &Dir, program: impl AsRef<OsStr>) -> Command {
    let mut command = dir.command(program);
    command.env_clear().env("XDG_CACHE_HOME", dir.path("cache"));
    command
}

/// `elfpatch bundle`, isolated. `args` is split at spaces.
pub fn bundle(dir: &Dir, args: &str) -> Command {
    let mut command = isolated(dir, ELFPATCH);
    command.arg("bundle").args(args.split(' '));
    command
}

/// Serves each file at its path, and 404 for the rest.
pub fn serve(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Server {
    let files: HashMap<_, _> = files.into_iter().collect();
    Server::new(move |request| match files.get(&request.target()[1..]) {
        Some(file) => request.serve(file),
        None => request.reply("404 Not Found"),
    })
}

/// A deb's name, bytes and dependencies.
pub type Deb<'a> = (&'a str, Vec<u8>, Vec<&'a str>);

/// Serves the debs as `NAME.deb`, and gives the lock file that Bazel would write for them.
pub fn repository(debs: &[Deb]) -> (Server, Value) {
    let server = serve(debs.iter().map(|(name, deb, _)| (format!("{name}.deb"), deb.clone())));
    let reference = |name| json!({"key": format!("{name}_1_amd64"), "name": name, "version": "1"});
    let entries = debs.iter().map(|(name, deb, dependencies)| {
        let mut entry = reference(*name);
        entry["arch"] = "amd64".into();
        entry["sha256"] = sha256(deb).into();
        entry["urls"] = json!([server.url(&format!("{name}.deb"))]);
        entry["dependencies"] = dependencies.iter().copied().map(reference).collect();
        entry
    });
    let lock = json!({"version": 1, "packages": Vec::from_iter(entries)});
    (server, lock)
}

/// How a redistrib index describes an archive.
pub fn archive_entry(path: &str, archive: &[u8]) -> Value {
    json!({"relative_path": path, "sha256": sha256(archive), "size": archive.len().to_string()})
}

/// The paths that were asked for, sorted.
pub fn requested(server: &Server) -> Vec<String> {
    let path = |head: &String| head.split(' ').nth(1).unwrap()[1..].to_owned();
    let mut paths = Vec::from_iter(server.requests().iter().map(path));
    paths.sort();
    paths
}

/// A deb with one library.
struct Acme(Vec<u8>);

impl Acme {
    fn new(dir: &Dir) -> Self {
        let package =
            Package::new().file("usr/lib/libacme.so.1", library(dir, "libacme.so.1", &[]));
        Self(package.deb("acme", "1", Codec::Plain))
    }

    fn serve(&self) -> Server {
        serve([("acme.deb".into(), self.0.clone())])
    }

    /// The arguments that bundle it from `url` into `out`.
    fn at(&self, url: &str) -> String {
        format!("{url}#sha256={} -o out", sha256(&self.0))
    }

    fn cached(&self) -> String {
        format!("cache/elfpatch/sha256/{}", sha256(&self.0))
    }
}

fn a_url_is_fetched_once_and_then_serves_offline() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let server = acme.serve();
    let args = acme.at(&server.url("acme.deb"));
    bundle(&dir, &args).arg("--offline").run().fails(1, "is not in the cache");
    assert!(!dir.path("out").exists());

    bundle(&dir, &args).run().ok();
    assert_eq!(dir.read(acme.cached()), acme.0);
    let record = dir.read("out/elfpatch-bundle.json");
    std::fs::remove_dir_all(dir.path("out")).unwrap();
    bundle(&dir, &args).arg("--offline").run().ok();
    assert_eq!(dir.read("out/elfpatch-bundle.json"), record);
    bundle(&dir, &args).run().ok().prints("up to date");
    assert_eq!(requested(&server), ["acme.deb"]);

    dir.write(acme.cached(), &acme.0[1..]);
    bundle(&dir, &args).args(["--offline", "--force"]).run().fails(1, "is damaged");
    bundle(&dir, &args).args(["--cache", "other", "--force"]).run().ok();
    assert_eq!(dir.read(acme.cached().replace("cache/elfpatch", "other")), acme.0);
}

fn a_dry_run_lists_downloads_and_makes_none() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let server = acme.serve();
    let url = server.url("acme.deb");
    let args = acme.at(&url) + " --lib libacme.so.1";
    let ran = bundle(&dir, &args).arg("--dry-run").run().ok();
    assert!(ran.to_string().contains("have yet to be fetched"), "{ran}");
    ran.prints(&format!("acme.deb from {url}\n"));
    assert!(server.requests().is_empty());
    assert!(!dir.path("out").exists() && !dir.path("cache").exists());

    bundle(&dir, &args).run().ok();
    let cached = bundle(&dir, &args).arg("--dry-run").run().ok().prints("lib/libacme.so.1");
    assert!(!cached.stdout.contains("fetch"), "{cached}");
}

fn a_wrong_hash_leaves_the_previous_bundle() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let server = acme.serve();
    let url = server.url("acme.deb");
    bundle(&dir, &acme.at(&url)).run().ok();
    let record = dir.read("out/elfpatch-bundle.json");

    let expected = Acme(b"another release".into());
    let message = format!("its sha256 is {}, not {}", sha256(&acme.0), sha256(&expected.0));
    bundle(&dir, &expected.at(&url)).run().fails(1, &message);
    bundle(&dir, &format!("{url} -o out")).run().fails(2, "sha256");
    assert_eq!(dir.read("out/elfpatch-bundle.json"), record);
    dir.elfpatch(["check", "out"]).ok();
    assert_eq!(dir.path("cache/elfpatch/sha256").read_dir().unwrap().count(), 1);
}

fn mirrors_and_retries_get_past_faults() {
    let dir = Dir::new();
    let Acme(deb) = Acme::new(&dir);
    let hash = sha256(&deb);
    let server = Server::new(move |request| match (request.target(), request.number) {
        ("/gone", _) => request.reply("404 Not Found"),
        (_, 1) => request.stall(),
        _ => request.serve(&deb),
    });
    let urls = json!([server.url("gone"), server.url("slow")]);
    dir.write("m.toml", format!("version = 1\n[[source]]\nurls = {urls}\nsha256 = '{hash}'\n"));
    bundle(&dir, "m.toml -o out").env("ELFPATCH_HTTP_TIMEOUT", "1").run().ok();
    assert!(dir.path("out/lib/libacme.so.1").exists());
    assert_eq!(requested(&server), ["gone", "slow", "slow"]);
}

fn credentials_are_sent_but_neither_printed_nor_recorded() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let server = serve([("acme.deb?secret".into(), acme.0.clone())]);
    let at = |path| acme.at(&format!("http://me:secret@{}/{path}?secret", server.address));
    for ran in [
        bundle(&dir, &at("gone.deb")).run().fails(1, "HTTP 404"),
        bundle(&dir, &at("acme.deb")).arg("--dry-run").run().ok(),
        bundle(&dir, &at("acme.deb")).arg("--json").run().ok(),
    ] {
        assert!(!ran.stdout.contains("secret") && !ran.stderr.contains("secret"), "{ran}");
    }
    assert!(!String::from_utf8(dir.read("out/elfpatch-bundle.json")).unwrap().contains("secret"));
    assert!(server.requests()[1].contains("authorization: Basic bWU6c2VjcmV0"));
}

fn a_lock_file_brings_dependencies_but_not_other_gpus_or_libc() {
    let dir = Dir::new();
    let deb = |name, path: &str, contents: &[u8], dependencies: &[&'static str]| {
        (name, Package::new().file(path, contents).deb(name, "1", Codec::Zstd), dependencies.into())
    };
    let rocblas = library(&dir, "librocblas.so.4", &["libdep.so.1"]);
    let needs = ["dep", "blas-gfx1100", "blas-gfx90a", "libc6"];
    let (server, lock) = repository(&[
        deb("blas", "opt/rocm/lib/librocblas.so.4", &rocblas, &needs),
        deb("dep", "usr/lib/libdep.so.1", &library(&dir, "libdep.so.1", &[]), &[]),
        deb("blas-gfx1100", "opt/rocm/lib/rocblas/library/a_gfx1100.co", b"kernel", &[]),
        deb("blas-gfx90a", "opt/rocm/lib/rocblas/library/a_gfx90a.co", b"kernel", &[]),
        deb("libc6", "usr/share/libc", b"", &[]),
        deb("unrelated", "usr/share/unrelated", b"", &[]),
    ]);
    dir.write("project/lock.json", format!("\u{feff}{lock:#}").replace('\n', "\r\n"));
    let run = |source: &str| {
        dir.write(
            "project/m.toml",
            format!("version = 1\n[[source]]\ndeb-lock = 'lock.json'\n{source}"),
        );
        bundle(&dir, "project/m.toml --preset rocm --gfx gfx1100 -o out").run()
    };
    run("packages = ['blsa']").fails(1, "lock.json: no package blsa (did you mean blas?)");
    run("packages = ['blas']\narch = 'arm64'").fails(1, "no packages for arm64 (it has amd64)");
    run("packages = ['blas']").ok();
    assert_eq!(requested(&server), ["blas-gfx1100.deb", "blas.deb", "dep.deb"]);
    assert_eq!(dir.read("out/lib/rocblas/library/a_gfx1100.co"), b"kernel");
    dir.elfpatch(["check", "out"]).ok();
}

fn an_index_chooses_by_platform_and_variant() {
    let dir = Dir::new();
    let acme = library(&dir, "libacme.so.1", &[]);
    let (mut index, mut files) = (json!({"release_label": "9", "dnn": {"version": "9"}}), vec![]);
    for platform in ["linux-x86_64", "linux-sbsa"] {
        for variant in ["cuda11", "cuda12"] {
            let top = format!("dnn-{platform}_{variant}-archive");
            let package = Package::new().file(&format!("{top}/lib/libacme.so.1"), &acme);
            let archive = package.file(&format!("{top}/which"), &top).tar(Codec::Xz);
            let path = format!("dnn/{top}.tar.xz");
            index["dnn"][platform][variant] = archive_entry(&path, &archive);
            dir.write(format!("mirror/{path}"), &archive);
            files.push((format!("redist/{path}"), archive));
        }
    }
    dir.write("mirror/index.json", index.to_string());
    let run = |keys: &str, flag| {
        let source = "[[source]]\nredistrib = 'mirror/index.json'\npackages = ['dnn']";
        dir.write("m.toml", format!("version = 1\ninclude = ['which']\n{source}\n{keys}"));
        bundle(&dir, "m.toml -o out").arg(flag).run()
    };
    let server = serve(files);
    let urls = format!("urls = ['{}']\n", server.url("redist"));
    run(&urls, "-q").fails(1, "dnn comes in variants cuda11, cuda12");
    run(&(urls + "variant = 'cuda12'"), "-q").ok();
    assert_eq!(dir.read("out/which"), b"dnn-linux-x86_64_cuda12-archive");
    // Without URLs, the archives lie below the index.
    run("platform = 'linux-sbsa'\nvariant = 'cuda11'", "--offline").ok();
    assert_eq!(dir.read("out/which"), b"dnn-linux-sbsa_cuda11-archive");
    assert_eq!(server.requests().len(), 1);
}

/// A process that is killed when this is dropped.
struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn a_killed_download_is_resumed() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let deb = acme.0.clone();
    let server = Server::new(move |request| {
        let body = request.begin(&deb);
        request.send(if request.number == 0 { &body[..1000] } else { body });
        request.stall();
    });
    let args = acme.at(&server.url("acme.deb"));
    let process = Background(bundle(&dir, &args).spawn().unwrap());
    let (partial, start) = (dir.path(acme.cached() + ".part"), Instant::now());
    while !partial.metadata().is_ok_and(|file| file.len() == 1000) {
        assert!(start.elapsed() < Duration::from_secs(60), "the download never started");
        thread::sleep(Duration::from_millis(10));
    }
    drop(process);
    assert!(!dir.path("out").exists() && !dir.path(acme.cached()).exists());

    bundle(&dir, &args).run().ok();
    assert!(server.requests()[1].contains("range: bytes=1000-"));
    assert!(dir.path("out/lib/libacme.so.1").exists() && !partial.exists());
}

fn processes_share_one_download() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let deb = acme.0.clone();
    let server = Server::new(move |request| {
        thread::sleep(Duration::from_millis(500));
        request.serve(&deb);
    });
    thread::scope(|scope| {
        for number in 0..4 {
            let args = format!("{}{number}", acme.at(&server.url("acme.deb")));
            let mut command = bundle(&dir, &args);
            scope.spawn(move || command.run().ok());
        }
    });
    assert_eq!(requested(&server), ["acme.deb"]);
    assert_eq!(dir.read("out0/lib/libacme.so.1"), dir.read("out3/lib/libacme.so.1"));
}

fn a_full_cache_is_an_error_that_leaves_nothing() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let server = acme.serve();
    let args = acme.at(&server.url("acme.deb"));
    let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" bundle {args}");
    let limited = isolated(&dir, tool("sh")).args(["-c", &script, ELFPATCH]).run();
    limited.fails(1, "make room or choose another cache directory");
    assert_eq!(dir.path("cache/elfpatch/sha256").read_dir().unwrap().count(), 0);
    assert_eq!(requested(&server), ["acme.deb"]);
}

/// Serves `dir` with a new certificate for 127.0.0.1 that `ca.pem` vouches for, and `other.pem` does
/// not. Gives the process and its address.
fn tls_server(dir: &Dir) -> (Background, String) {
    let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE";
    for (name, more) in [("ca", ""), ("other", ""), ("server", leaf)] {
        let args = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} \
            -keyout {name}.key -out {name}.pem {more}"
        );
        dir.tool("openssl", args.split_whitespace()).ok();
    }
    let args = "s_server -WWW -accept 127.0.0.1:0 -cert server.pem -key server.key".split(' ');
    let mut command = dir.command(tool("openssl"));
    command.args(args).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Background(command.spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
    let address = lines.find_map(|line| Some(line.unwrap().strip_prefix("ACCEPT ")?.to_owned()));
    (server, address.unwrap())
}

fn https_trusts_the_certificates_that_the_system_names() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    dir.write("acme.deb", &acme.0);
    let (_server, address) = tls_server(&dir);
    let args = acme.at(&format!("https://{address}/acme.deb"));
    for roots in [None, Some("other.pem"), Some("missing.pem")] {
        let ran = bundle(&dir, &args).envs(roots.map(|file| ("SSL_CERT_FILE", file))).run();
        let ran = ran.fails(1, "SSL_CERT_FILE");
        assert!(!ran.stderr.contains("tried"), "{ran}");
    }
    let misnamed = args.replace("127.0.0.1", "localhost");
    bundle(&dir, &misnamed).env("SSL_CERT_FILE", "ca.pem").run().fails(1, "not valid for name");
    bundle(&dir, &args).env("SSL_CERT_FILE", "ca.pem").run().ok();
    assert_eq!(dir.read(acme.cached()), acme.0);
}

fn https_is_tunnelled_through_a_proxy_unless_exempt() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    dir.write("acme.deb", &acme.0);
    let (_server, address) = tls_server(&dir);
    let url = format!("https://{address}/acme.deb");
    let redirect = format!("302 Found\r\nLocation: {url}");
    let plain = Server::new(move |request| request.reply(&redirect));
    let proxy = Server::new(move |request| {
        assert_eq!(request.target(), address);
        let (client, origin) = (&request.stream, &TcpStream::connect(&address).unwrap());
        request.send("HTTP/1.1 200 OK\r\n\r\n");
        thread::scope(|scope| {
            for (mut from, mut to) in [(client, origin), (origin, client)] {
                scope.spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        });
    });
    let fetch = |cache, no_proxy| {
        let mut command = bundle(&dir, &acme.at(&plain.url("acme.deb")));
        command.args(["--force", "--cache", cache]).env("SSL_CERT_FILE", "ca.pem");
        command.env("HTTPS_PROXY", format!("http://me:p%40ss@{}", proxy.address));
        command.env("no_proxy", no_proxy).run().ok();
    };
    fetch("tunnelled", "");
    fetch("direct", "127.0.0.1");
    assert_eq!((plain.requests().len(), proxy.requests().len()), (2, 1));
    assert!(proxy.requests()[0].contains("uthorization: Basic bWU6cEBzcw=="));
}

fn http_goes_through_its_own_proxy() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let (deb, origin) = (acme.0.clone(), Server::new(|_| panic!("the proxy answers")));
    let proxy = Server::new(move |request| request.send(request.begin(&deb)));
    let mut command = bundle(&dir, &acme.at(&origin.url("acme.deb")));
    command.env("http_proxy", format!("http://{}", proxy.address)).env("no_proxy", "").run().ok();
    assert!(proxy.requests()[0].starts_with(&format!("GET {} ", origin.url("acme.deb"))));
}

fn a_terminal_shows_the_progress_of_a_download() {
    let dir = Dir::new();
    let acme = Acme::new(&dir);
    let deb = acme.0.clone();
    let server = Server::new(move |request| {
        for part in request.begin(&deb).chunks(4000) {
            request.send(part);
            thread::sleep(Duration::from_millis(100));
        }
    });
    let args = acme.at(&server.url("acme.deb"));
    let on_terminal = |flags| {
        let line = format!("\"$ELFPATCH\" bundle {args} --force {flags}");
        let mut script = isolated(&dir, tool("script"));
        script.env("ELFPATCH", ELFPATCH).env("TERM", "xterm");
        script.args(["-qec", &line, "/dev/null"]).run().ok()
    };
    on_terminal("--cache a").prints("acme.deb").prints(" kB of ");
    assert_eq!(on_terminal("--cache b --quiet").stdout, "");
    assert_eq!(bundle(&dir, &args).arg("--force").run().ok().stderr, "");
}
