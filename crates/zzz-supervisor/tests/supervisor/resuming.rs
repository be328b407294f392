//! The fold's serialised form is a stored format. `properties` checks that resuming changes nothing.

use zzz_supervisor::{Backoff, Child, Fold, Members, Restart, Strategy, Supervisor};

use crate::script::{check, go_on, root, secs, workers};

const FORMAT_1: &str = include_str!("../data/fold-format-1.json");

/// It has some of everything: a give-up, a cool-down, a backoff, a blame, a hold, a group restart and a dynamic child.
fn busy_tree() -> Fold {
    let tree = root()
        .start_together()
        .backoff(Backoff::new(secs(20), 2.0, secs(60)))
        .child(Supervisor::new("fragile").intensity(0, secs(5)).children(workers("a")))
        .child(Supervisor::new("cool").intensity(0, secs(5)).cool_down(secs(30)).children(workers("a")))
        .child(Supervisor::new("group").strategy(Strategy::OneForAll).start_together().children(workers("a b c")))
        .child(Supervisor::dynamic("pool", Members::bare(4).restart(Restart::Temporary).start_timeout(secs(1))))
        .child(Child::bare("held"));
    let script = "
        stop held       -> hold held down
        boot            -> boot r; boot fragile; start fragile/a#1; boot cool; start cool/a#1; boot group; \
                           start group/a#1; start group/b#1; start group/c#1; boot pool; pool is up
        crash fragile/a -> fragile gives up after 0 restarts in 5s; fragile has ended; restart fragile; \
                           back fragile off for 20s
        crash cool/a    -> restart cool/a; cool cools down for 30s
        crash group/a   -> restart group/a; restart group/b with it; restart group/c with it; stop group/c#1
        spawn pool      -> add pool/11; start pool/11#1
        at 1            -> blame pool/11: not ready within 1s; stop pool/11#1";
    check(tree, script)
}

#[test]
fn format_1_is_still_written_and_read() {
    assert_eq!(serde_json::to_string(&busy_tree()).unwrap(), FORMAT_1.trim_end());
    let script = "
        at 2         ->
        exit pool/11 -> leave pool/11 down; forget pool/11
        exit group/c -> group/c is down; stop group/b#1
        exit group/b -> group/b is down; start group/a#2; start group/b#2; start group/c#2
        crash group/c -> group gives up after 1 restart in 5s; stop group/b#2
        exit group/b -> group/b is down; stop group/a#2
        exit group/a -> group/a is down; group has ended; restart group; back group off for 20s
        at 20        -> boot fragile; start fragile/a#2
        start held   -> bring held back; start held#1";
    go_on(serde_json::from_str(FORMAT_1).unwrap(), script);
}

#[test]
fn a_format_without_field_names_works_too() {
    let resumed: Fold = rmp_serde::from_slice(&rmp_serde::to_vec(&busy_tree()).unwrap()).unwrap();
    assert_eq!(resumed.status().to_string(), busy_tree().status().to_string());
}

#[test]
fn a_newer_or_damaged_state_is_refused_by_name() {
    for (sound, damaged, expected) in [
        ("\"format\":1", "\"format\":2", "the tree is in format 2"),
        ("\"next_id\":12", "\"next_id\":11", "damaged at \"r/pool/11\""),
        ("\"r/held\",\"parent\":0", "\"r/held\",\"parent\":2", "damaged at \"r/held\""),
        ("\"r/group/b\"", "\"r/group/a\"", "damaged at \"r/group/a\""),
        ("\"mode\":\"booting\"", "\"mode\":\"down\"", "damaged at \"r\""),
    ] {
        let error = serde_json::from_str::<Fold>(&FORMAT_1.replace(sound, damaged)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
