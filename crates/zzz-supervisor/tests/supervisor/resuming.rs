//! The fold's serialised form is a stored format. `properties` checks that resuming changes nothing.

use zzz_supervisor::{Backoff, Child, Fold, Members, Restart, Shutdown, Strategy, Supervisor};

use crate::script::{check, go_on, root, secs, workers};

// Users have states like these on disk, so the files never change. A new format gets files of its own.
const FORMAT_1: &str = include_str!("../data/fold-format-1.json");
const FORMAT_1_STOPPING: &str = include_str!("../data/fold-format-1-stopping.json");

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

/// It has the rest: a finish, a kill, a removal, a failed start, restarts in line, and a supervisor on its way down.
fn stopping_tree() -> Fold {
    let tree = root()
        .start_together()
        .child(Child::bare("done").restart(Restart::Transient))
        .child(Child::bare("killed").shutdown(Shutdown::Brutal))
        .child(Child::bare("leaving"))
        .child(Child::bare("shy").start_retries(1))
        .child(Supervisor::new("line").children(workers("a b")))
        .child(Supervisor::new("ending").intensity(0, secs(5)).start_together().children(workers("a b")));
    let script = "
        boot           -> boot r; start done#1; start killed#1; start leaving#1; start shy#1; boot line; \
                          start line/a#1; boot ending; start ending/a#1; start ending/b#1
        ready done     -> done is up
        exit done      -> leave done down
        restart killed -> bring killed back; kill killed#1
        remove leaving -> stop leaving#1
        crash shy      -> restart shy; start shy#2
        ready line/a   -> line/a is up; start line/b#1
        ready line/b   -> line/b is up; line is up
        restart line/a -> bring line/a back; stop line/a#1
        restart line/b -> bring line/b back; stop line/b#1
        crash ending/a -> ending gives up after 0 restarts in 5s; stop ending/b#1";
    check(tree, script)
}

#[test]
fn format_1_is_still_written() {
    assert_eq!(serde_json::to_string(&busy_tree()).unwrap(), FORMAT_1.trim_end());
    assert_eq!(serde_json::to_string(&stopping_tree()).unwrap(), FORMAT_1_STOPPING.trim_end());
}

#[test]
fn format_1_goes_on_from_the_middle_of_its_stops() {
    let script = "
        exit killed   -> killed is down; start killed#2
        exit leaving  -> leaving is down; forget leaving
        crash shy     -> leave shy down
        exit line/b   -> line/b is down
        exit line/a   -> line/a is down; start line/a#2
        ready line/a  -> line/a is up; start line/b#2
        exit ending/b -> ending/b is down; ending has ended; restart ending; boot ending; start ending/a#2; \
                         start ending/b#2
        start done    -> bring done back; start done#2";
    go_on(serde_json::from_str(FORMAT_1_STOPPING).unwrap(), script);
}

#[test]
fn format_1_goes_on_from_the_middle_of_its_restarts() {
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
