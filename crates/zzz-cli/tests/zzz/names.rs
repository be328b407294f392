//! `zzz name` and `use`: through a folder, a static server, a private DHT and a bundle.

use std::path::PathBuf;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has};
use crate::site::{Site, reply};

/// It has a script, a parameter, and a bare word that a user's file might define.
fn publish(s: &Sandbox, words: &str, flags: &str) -> String {
    s.write("greet.sh", format!("echo {words} $1"));
    s.write("greet.sexp", r#"(define (greet who) (run "sh" (file "greet.sh") who :leftovers wait))"#);
    s.zzz(&format!("name publish greet greet.sexp {flags}")).ok().trim_end().into()
}

fn used(s: &Sandbox, name: &str) -> crate::sandbox::Output {
    s.write("call.sexp", format!(r#"(define wait "no") (define who "you") (seq (use "{name}" who :name "call"))"#));
    s.shell("set -o pipefail; $Z submit -f call.sexp | tail -n +2")
}

fn serve(folder: PathBuf) -> Site {
    Site::serve(move |it| {
        std::fs::read(folder.join(&it.path[1..])).map_or_else(|_| reply(404, "", ""), |file| reply(200, "", file))
    })
}

#[test]
fn a_name_is_resolved_through_a_static_server_and_pinned_when_it_is_used() {
    let (owner, user) = (Sandbox::new(), Sandbox::new());
    let (name, site) = (publish(&owner, "hello", "--to www/in"), serve(owner.path("www")));
    let path = user.zzz(&format!("name url {name} --path")).ok();
    assert_eq!(user.zzz(&format!("name url {}/in{path}", site.url)).ok().trim_end(), name);
    // Not even a file that names the server has it asked.
    used(&user, &format!("{}/in{}", site.url, path.trim_end())).fails(1, "no directory is set");
    assert_eq!(site.requests("").len(), 0);

    user.configure(&format!(
        r#"(names :directories ("http://127.0.0.1:{}" "{}/in/"))"#,
        crate::sandbox::free_port(),
        site.url
    ));
    user.zzz(&format!("name nick ops {}", owner.zzz("name key").ok())).ok();
    assert_eq!(used(&user, "zzz://ops/greet").ok(), "hello you\n");
    let first = user.zzz(&format!("name resolve {name}")).ok();
    user.shell("$Z pause --queue default; $Z submit call.sexp").ok();
    publish(&owner, "goodbye", "--to www/in");
    assert_eq!(user.json(&format!("name resolve {name}"))[0]["version"], 2);
    assert_eq!(user.shell("$Z resume --queue default; $Z log -f 2").ok(), "hello you\n");
    assert_eq!(used(&user, &name).ok(), "goodbye you\n");
    assert_eq!(used(&user, first.trim_end()).ok(), "hello you\n");

    user.write("mine.sexp", r#"(define (greet who) (run "echo" "mine" who))"#);
    user.zzz(&format!("name override {name} mine.sexp")).ok();
    assert_eq!(used(&user, &name).ok(), "mine you\n");
    user.shell(&format!(r#"echo '(use "{name}" "others")' | $Z name publish mine -"#)).ok();
    user.zzz(&format!("name override {name} --remove")).ok();
    let handled = user
        .shell(r#"$Z log -f $(($($Z add --env USE=ssl --on-success '(use "zzz://self/mine")' -- true; $Z wait) + 1))"#);
    assert_eq!(handled.ok(), "goodbye others\n");
    // What it has seen serves while no directory answers, and for declarations too.
    std::fs::remove_dir_all(owner.path("www")).unwrap();
    user.apply(&format!(r#"(every "tick" "1d" (use "{name}" "again"))"#));
    assert_eq!(user.shell("$Z log -f $($Z schedule run tick)").ok(), "goodbye again\n");
}

#[test]
fn names_are_resolved_through_a_private_dht() {
    let network = mainline::Testnet::builder(5).build().unwrap();
    let (owner, user, dht) = (Sandbox::new(), Sandbox::new(), network.bootstrap.join(","));
    assert!(network.bootstrap.iter().all(|node| node.starts_with("127.0.0.1:")));
    let site = serve(owner.path("www"));
    let name = format!("zzz://{}/greet", owner.zzz("name key").ok().trim_end());
    user.zzz(&format!("name resolve {name} --dht={dht}")).fails(1, "no record of");
    publish(&owner, "hello", &format!("--to www --url {} --dht={dht}", site.url));
    // More than one packet holds.
    owner
        .shell(&format!(
            "for n in 1 2 3 4 5; do echo \"(run $n)\" | $Z name publish z$n - --constant --dht={dht} || exit; done"
        ))
        .ok();
    owner.shell("echo '(run 1)' | $Z name publish private - --to www").ok();

    user.configure(&format!("(names :dht ({:?}))", network.bootstrap[0]));
    let [last] = user.json(&format!("name resolve {}", name.replace("greet", "z5"))).try_into().unwrap();
    assert_eq!(
        [&last["origin"], &last["constant"], &last["fetched"]],
        [&json!("the DHT"), &json!(true), &json!(false)]
    );
    user.zzz(&format!("name resolve {}", name.replace("greet", "private"))).fails(1, "no record of");
    assert_eq!(used(&user, &name).ok(), "hello you\n");
    publish(&owner, "goodbye", "--to www");
    assert_eq!(owner.zzz(&format!("name announce --dht={dht}")).ok().lines().count(), 6);
    assert_eq!(used(&user, &name).ok(), "goodbye you\n");
}

#[test]
fn a_name_travels_in_a_bundle_from_anyone() {
    let (owner, courier, user) = (Sandbox::new(), Sandbox::new(), Sandbox::new());
    let name = publish(&owner, "hello", "");
    owner.zzz(&format!("bundle create --name {name} -o {}", courier.path("old").display())).ok();
    publish(&owner, "goodbye", &format!("--to {}", courier.path("www").display()));
    courier
        .shell(&format!("$Z name resolve {name} --from www && $Z bundle create --name {name} -o new --volumes 2"))
        .ok();
    let open = |file: &str| user.zzz(&format!("bundle open {}", courier.path(file).display()));
    open("new.2").fails(0, "still needs volume 1");
    used(&user, &name).fails(1, "is not known here");
    open("new.1").fails(0, "is bound");
    open("old").fails(1, "version 1 of zzz://");
    assert_eq!(used(&user, &name).ok(), "goodbye you\n");
}

#[test]
fn a_record_or_an_object_that_is_false_or_old_is_refused_by_name() {
    let (owner, user) = (Sandbox::new(), Sandbox::new());
    let name = publish(&owner, "one", "--to old");
    publish(&owner, "two", "--to new");
    owner.shell("echo '(run 1)' | $Z name publish fixed - --constant --to new").ok();
    owner.shell("echo '(run 2)' | $Z name publish fixed - --to new").fails(1, "cannot be rebound");
    owner.zzz("name publish greet greet.sexp --version 1").fails(1, "older than version 2");
    // Its owner forgets, and signs what it should not.
    owner.shell("rm -r home/names/bindings; echo '(run 2)' | $Z name publish fixed - --constant --to rebound").ok();
    owner.shell(
        r#"cp -r new raised; sed -i 's/" 2 "/" 3 "/' raised/zzz/*/greet; cp -r new swapped; cp new/zzz/*/fixed swapped/zzz/*/greet
           cp -r new garbled; sed -i s/two/TWO/ garbled/zzz/objects/*; cp -r new huge; head -c 1M /dev/zero >$(echo huge/zzz/*/greet)
           cp -r new saved; sed -i '1s/^/\xef\xbb\xbf\r\n/; s/$/\r/' saved/zzz/*/greet"#,
    )
    .ok();
    let resolve = |name: &str, from: &str| {
        user.shell(&format!("cd {}; $Z name resolve {name} --from {from}", owner.path("").display()))
    };
    for (from, why) in
        [("raised", "(version 3) does not hold"), ("swapped", "/fixed in the place of"), ("huge", "over the limit")]
    {
        resolve(&name, from).fails(1, why);
        assert_eq!(user.zzz("name ls").ok(), "");
    }
    resolve(&name, "garbled").fails(1, "does not match its hash");
    assert_eq!(user.shell("$Z name ls; ls home/depot/packs").ok(), "");
    resolve(&name, "old --from saved").fails(0, "what old has is refused");
    resolve(&name, "old").fails(1, "is older than version 2, which has been seen");
    resolve(&name.replace("greet", "fixed"), "new").ok();
    resolve(&name.replace("greet", "fixed"), "rebound").fails(1, "cannot be rebound");
    assert_eq!(used(&user, &name).ok(), "two you\n");
    // A folder reminds a forgetful owner of its last version.
    publish(&owner, "three", "--to new");
    assert_has(resolve(&name, "new").stderr, "version 3");
}

#[test]
fn what_could_never_be_used_is_not_published() {
    let s = Sandbox::new();
    for (source, why) in [
        (r#"(define (f x) (run x :timeout x :retry "often"))"#, "retry: expected a whole number"),
        (r#"(run "a") (run "b")"#, "a name stands for one job"),
        (r#"(service "s" (run "a"))"#, "a name stands for one job"),
    ] {
        s.write("file.sexp", source);
        s.zzz("name publish p file.sexp --constant").fails(1, why);
    }
    assert_eq!(s.zzz("name ls").ok(), "");
}

#[test]
fn a_key_is_made_once_kept_private_and_never_replaced() {
    let s = Sandbox::new();
    let keys = s.shell("for _ in 1 2 3 4; do $Z name key & done | sort -u; stat -c %a home/names/secret-key").ok();
    assert!(keys.len() == 57 && keys.ends_with("\n600\n"), "{keys}");
    s.shell("cp -p home/names/secret-key kept; chmod 640 home/names/secret-key; $Z name key")
        .fails(1, "give it mode 600");
    s.shell("chmod 600 home/names/secret-key; sed -i 's/^0/1/; t; s/^./0/' home/names/secret-key; $Z name key")
        .fails(1, "damaged");
    s.shell("rm home/names/secret-key; $Z name key").fails(1, "has gone");
    assert_eq!(s.shell("mv kept home/names/secret-key; $Z name key").ok(), keys[..53]);
    s.zzz(&format!("name nick self {}", &keys[..52])).fails(1, "always this home's own");
}
