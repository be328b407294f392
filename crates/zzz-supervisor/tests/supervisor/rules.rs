//! The fold's rules where the recordings of OTP have nothing to say, or say something else.

use std::time::Duration;

use zzz_supervisor::{
    AutoShutdown, Backoff, Child, Declaration, End, Event, Exit, Fault, Flaw, Fold, Members, Phase, Readiness, Restart,
    Shutdown, Strategy, Supervisor,
};

use crate::script::{check, go_on, root, secs, workers};

#[test]
fn unlike_otp_a_start_that_fails_at_boot_is_an_ordinary_exit() {
    let optional = Child::bare("b").restart(Restart::Temporary);
    let tree = Supervisor::new("r").child(Child::bare("a")).child(optional).child(Child::bare("c"));
    let script = "
        boot    -> boot r; start a#1
        crash a -> restart a; start a#2
        ready a -> a is up; start b#1
        crash b -> leave b down; start c#1
        exit c  -> r gives up after 1 restart in 5s; stop a#2
        exit a  -> a is down; r has ended";
    let gave_up = check(tree, script).end().unwrap().clone().unwrap_err();
    assert_eq!(format!("{gave_up:#}"), "r gave up on r/c after 1 restart in 5s: ended before it was ready");
}

#[test]
fn unlike_otp_a_supervisor_that_gives_up_has_failed() {
    let inner = Child::from(Supervisor::new("s").intensity(0, secs(5)).children(workers("a")));
    let tree = Supervisor::new("r").auto_shutdown(AutoShutdown::AnySignificant);
    let script = "
        boot      -> boot r; boot s; start s/a#1
        ready s/a -> s/a is up; s is up; r is up
        crash s/a -> s gives up after 0 restarts in 5s; s has ended; restart s; boot s; start s/a#2
        crash s/a -> s gives up after 0 restarts in 5s; s has ended; r gives up after 1 restart in 5s; r has ended";
    let fold = check(tree.child(inner.restart(Restart::Transient).significant()), script);
    let gave_up = fold.end().unwrap().clone().unwrap_err();
    assert_eq!((gave_up.supervisor(), gave_up.origin().supervisor(), gave_up.origin().child()), ("r", "r/s", "r/s/a"));
}

#[test]
fn a_contradiction_at_any_depth_is_refused_with_its_path() {
    let flaw = |child: Child| {
        let invalid = Fold::new(root().child(Supervisor::new("s").children(workers("a")).child(child))).unwrap_err();
        assert!(invalid.path.starts_with("r/s/"), "{invalid}");
        invalid.flaw
    };
    let (worker, supervisor) = (|| Child::bare("x"), || Supervisor::new("x"));
    let dynamic = |members| Supervisor::dynamic("x", members);
    for (child, expected) in [
        (Child::bare("a"), Flaw::DuplicateName),
        (Child::bare(""), Flaw::BadName),
        (Child::bare("x/y"), Flaw::BadName),
        (worker().significant(), Flaw::SignificantAndPermanent),
        (worker().restart(Restart::Transient).significant(), Flaw::SignificantUnderNever),
        (worker().start_timeout(Duration::ZERO), Flaw::ZeroTime),
        (worker().keep_alive(Duration::ZERO), Flaw::ZeroTime),
        (Child::from(supervisor()).keep_alive(secs(1)), Flaw::KeepAliveOfSupervisor),
        (Child::from(supervisor()).start_retries(1), Flaw::StartRetriesOfSupervisor),
        (supervisor().intensity(1, Duration::ZERO).into(), Flaw::ZeroPeriod),
        (supervisor().cool_down(Duration::ZERO).into(), Flaw::ZeroTime),
        (supervisor().cool_down(secs(1)).unlimited_intensity().into(), Flaw::NeedlessCoolDown),
        (supervisor().backoff(Backoff::new(secs(1), 0.5, secs(2))).into(), Flaw::ShrinkingBackoff),
        (supervisor().backoff(Backoff::new(secs(1), f64::NAN, secs(2))).into(), Flaw::ShrinkingBackoff),
        (supervisor().backoff(Backoff::new(secs(3), 2.0, secs(2))).into(), Flaw::ShrinkingBackoff),
        (dynamic(Members::bare(0)).into(), Flaw::ZeroCeiling),
        (dynamic(Members::bare(1).significant()).into(), Flaw::SignificantAndPermanent),
        (dynamic(Members::bare(1)).strategy(Strategy::OneForAll).into(), Flaw::DynamicStrategy),
        (dynamic(Members::bare(1)).child(worker()).into(), Flaw::DeclaredUnderDynamic),
    ] {
        assert_eq!(flaw(child), expected);
    }
    assert_eq!(Fold::new(worker()).unwrap_err().flaw, Flaw::Malformed);

    let declared = serde_json::to_string(&Declaration::from(root().children(workers("a b")))).unwrap();
    for damaged in ["[]".into(), declared.replace("\"depth\":1", "\"depth\":2"), declared.replace(":1,\"n", ":0,\"n")] {
        let damaged: Declaration = serde_json::from_str(&damaged).unwrap();
        assert_eq!(Fold::new(damaged).unwrap_err().flaw, Flaw::Malformed);
    }
}

#[test]
fn a_child_that_misses_a_deadline_is_gone_before_it_is_replaced() {
    let tree = root().child(Child::bare("a").keep_alive(secs(10))).children(workers("b"));
    let script = "
        boot      -> boot r; start a#1
        at 4      ->
        at 5      -> blame a: not ready within 5s; stop a#1
        ready a   -> stale
        at 10     -> kill a#1
        exit a    -> restart a; start a#2
        ready a   -> a is up; start b#1
        ready b   -> b is up; r is up
        at 19     ->
        alive a   ->
        at 28     ->
        alive a#1 -> stale
        at 29     -> blame a: no keep-alive for 10s; stop a#2
        exit a    -> restart a; start a#3";
    let last = check(tree, script).status().child("r/a").unwrap().last_exit.clone();
    assert!(matches!(last, Some(Exit::Abnormal(Fault::Silent(_)))));
}

#[test]
fn exits_during_a_group_restart_count_only_outside_the_group() {
    let tree = Supervisor::new("r").strategy(Strategy::RestForOne).intensity(2, secs(60)).children(workers("a b c d"));
    let script = "
        boot    -> boot r; start a#1
        ready a -> a is up; start b#1
        ready b -> b is up; start c#1
        ready c -> c is up; start d#1
        ready d -> d is up; r is up
        crash b -> restart b; restart c with it; restart d with it; stop d#1
        crash c -> c is down
        crash a -> restart a
        exit d  -> d is down; start a#2
        ready a -> a is up; start b#2
        shutdown -> wind r down; stop b#2
        crash a -> a is down
        exit b  -> b is down; r has ended";
    assert!(matches!(check(tree, script).end(), Some(Ok(End::Requested))));
}

#[test]
fn a_slow_start_holds_up_no_other_restart_under_one_for_one() {
    let script = "
        boot    -> boot r; start a#1
        ready a -> a is up; start b#1
        ready b -> b is up; r is up
        crash a -> restart a; start a#2
        crash b -> restart b; start b#2";
    check(root().children(workers("a b")), script);
}

#[test]
fn children_that_start_together_still_stop_in_reverse() {
    let script = "
        boot     -> boot r; start a#1; start b#1
        ready b  -> b is up
        ready a  -> a is up; r is up
        shutdown -> wind r down; stop b#1
        exit b   -> b is down; stop a#1";
    check(root().start_together().children(workers("a b")), script);
}

#[test]
fn a_nested_supervisor_out_of_time_is_killed_with_its_subtree() {
    let inner =
        Supervisor::new("s").start_together().children(workers("a b").map(|it| it.shutdown(Shutdown::Infinity)));
    let script = "
        boot      -> boot r; boot s; start s/a#1; start s/b#1
        shutdown  -> wind r down; wind s down; stop s/b#1
        at 7      -> kill s/b#1; kill s/a#1
        exit s/a  -> s/a is down
        exit s/b  -> s/b is down; s has ended; s is down; r has ended";
    check(root().child(Child::from(inner).shutdown(Shutdown::Graceful(secs(7)))), script);
}

#[test]
fn a_kill_cuts_a_shutdown_short_and_either_ends_a_tree_before_its_boot() {
    let script = "
        boot     -> boot r; start a#1; start b#1
        boot     -> stale
        shutdown -> wind r down; stop b#1
        shutdown ->
        start a  -> refused: the tree is shut down
        kill     -> kill b#1; kill a#1";
    check(root().start_together().children(workers("a b")), script);
    check(root().children(workers("a")), "shutdown -> r has ended \n boot -> stale \n kill ->");
}

#[test]
fn backoff_grows_to_its_cap_and_resets_after_a_healthy_run() {
    let tree = root().backoff(Backoff::new(secs(2), 3.0, secs(10))).start_together().children(workers("a b"));
    let script = "
        boot    -> boot r; start a#1; start b#1
        ready b -> b is up
        crash a -> restart a; back a off for 2s
        at 1    ->
        at 2    -> start a#2
        crash a -> restart a; back a off for 6s
        at 8    -> start a#3
        ready a -> a is up; r is up
        at 17   ->
        crash a -> restart a; back a off for 10s
        crash b -> restart b; back b off for 2s
        stop b  -> hold b down
        at 27   -> start a#4
        ready a -> a is up
        at 37   ->
        crash a -> restart a; back a off for 2s
        start a -> bring a back; start a#5
        crash a -> restart a; back a off for 2s
        shutdown -> wind r down; r has ended";
    assert_eq!(check(tree, script).deadline(), None);
}

#[test]
fn unlimited_intensity_never_gives_up_and_remembers_nothing() {
    let mut fold = check(root().unlimited_intensity().children(workers("a")), "boot -> boot r; start a#1");
    for _ in 0..10_000 {
        fold.step(Event::Exited(fold.status().children[0].incarnation, Exit::Normal), Duration::ZERO);
    }
    assert_eq!(fold.status().children[0].restarts, 10_000);
    assert!(serde_json::to_string(&fold).unwrap().len() < 2000);
}

#[test]
fn a_cool_down_stops_everything_waits_and_starts_afresh() {
    let tree = || Supervisor::new("r").intensity(1, secs(600)).cool_down(secs(30)).children(workers("a b"));
    let until_cooling = "
        boot    -> boot r; start a#1
        ready a -> a is up; start b#1
        crash b -> restart b; start b#2
        crash b -> restart b; r cools down for 30s; restart a with it; stop a#1
        at 3    ->
        exit a  -> a is down
        at 32   ->";
    let again = "
        at 33   -> start a#2
        ready a -> a is up; start b#3
        crash b -> restart b; start b#4
        ready b -> b is up; r is up";
    assert_eq!(check(tree(), until_cooling).status().root.phase, Phase::CoolingDown);
    assert_eq!(check(tree(), &format!("{until_cooling}{again}")).status().root.phase, Phase::Running);
    check(tree(), &format!("{until_cooling}\n shutdown -> wind r down; r has ended"));
}

#[test]
fn a_child_stopped_by_hand_stays_down_until_it_is_started_by_hand() {
    let inner = Supervisor::new("s").strategy(Strategy::OneForAll).children(workers("a b"));
    let script = "
        boot        -> boot r; boot s; start s/a#1
        ready s/a   -> s/a is up; start s/b#1
        ready s/b   -> s/b is up; s is up; r is up
        stop s/a    -> hold s/a down; stop s/a#1
        crash s/a   -> s/a is down
        crash s/b   -> restart s/b; start s/b#2
        crash s/b   -> s gives up after 1 restart in 5s; s has ended; restart s; boot s; start s/b#3
        ready s/b   -> s/b is up; s is up
        start s/a   -> bring s/a back; start s/a#2
        start s/a   ->
        restart s/b -> bring s/b back; stop s/b#3
        exit s/b    -> s/b is down
        ready s/a   -> s/a is up; start s/b#4
        stop s/a    -> hold s/a down; stop s/a#2
        start s/a   -> bring s/a back
        exit s/a    -> s/a is down; start s/a#3";
    check(root().child(inner), script);
}

#[test]
fn children_are_added_last_and_removed_with_their_subtrees() {
    let script = r#"
        boot      -> boot r; boot s; s is up; r is up
        add s/a   -> add s/a; start s/a#1
        add s/a   -> refused: s/a: its supervisor has another child of that name
        add s/a/b -> refused: s/a is not a supervisor
        stop x    -> refused: there is no child "r/x"; a path starts with the root's name, as in "app/db"
        stop      -> refused: r is the root; shut the tree down instead
        restart s -> bring s back; wind s down; stop s/a#1
        exit s/a  -> s/a is down; s has ended; s is down; boot s; start s/a#2
        remove s  -> wind s down; stop s/a#2
        exit s/a  -> s/a is down; s has ended; s is down; forget s/a; forget s
        add s     -> add s; start s#1"#;
    let status = check(root().child(Supervisor::new("s")), script).status();
    assert_eq!(status.to_string(), "r: running\n  s: starting\n");
    assert_eq!(status.children[0].incarnation.id.0, 3);
}

#[test]
fn dynamic_children_have_a_ceiling_and_stop_all_at_once() {
    let pool = Supervisor::dynamic("p", Members::bare(2).restart(Restart::Transient));
    let script = "
        spawn p       -> refused: p is not running
        boot          -> boot r; boot p; p is up; r is up
        spawn         -> refused: r is not a dynamic supervisor
        spawn p       -> add p/2; start p/2#1
        spawn p       -> add p/3; start p/3#1
        spawn p       -> refused: p has as many children as its ceiling allows
        crash p/2     -> restart p/2; start p/2#2
        dismiss p/2#1 -> stale
        dismiss p/2#2 -> stop p/2#2
        spawn p       -> refused: p has as many children as its ceiling allows
        exit p/2      -> p/2 is down; forget p/2
        ready p/3     -> p/3 is up
        exit p/3      -> leave p/3 down; forget p/3
        dismiss p     -> stale
        spawn p       -> add p/4; start p/4#1
        spawn p       -> add p/5; start p/5#1
        restart p     -> bring p back; wind p down; stop p/5#1; stop p/4#1
        exit p/4      -> p/4 is down; forget p/4
        exit p/5      -> p/5 is down; forget p/5; p has ended; p is down; boot p; p is up";
    assert_eq!(check(root().child(pool), script).status().children.len(), 1);
}

#[test]
fn a_give_up_escalates_through_any_depth() {
    let level = |child: Child| Supervisor::new("s").intensity(0, secs(1)).child(child).into();
    let mut fold = Fold::new((0..2000).fold(Child::bare("leaf"), |child, _| level(child))).unwrap();
    let leaf = fold.step(Event::Boot, Duration::ZERO).decisions.pop().unwrap().child;
    fold.step(Event::Exited(leaf, Exit::Abnormal(Fault::Code(3))), Duration::ZERO);
    let gave_up = fold.end().unwrap().clone().unwrap_err();
    let gave_up: zzz_supervisor::GaveUp = serde_json::from_str(&serde_json::to_string(&gave_up).unwrap()).unwrap();
    assert_eq!(std::iter::successors(Some(&gave_up as &dyn std::error::Error), |&it| it.source()).count(), 2001);
    assert!(matches!(gave_up.downcast_ref(), Some(Fault::Code(3))));
}

#[test]
fn the_longest_times_do_not_overflow() {
    let child = Child::bare("a").start_timeout(Duration::MAX).shutdown(Shutdown::Graceful(Duration::MAX));
    let tree = root().backoff(Backoff::new(Duration::MAX, f64::MAX, Duration::MAX)).child(child);
    let mut fold = check(tree, "at 1 -> \n boot -> boot r; start a#1");
    fold.step(Event::Exited(fold.status().children[0].incarnation, Exit::Normal), secs(1));
    assert_eq!(fold.deadline(), Some(Duration::MAX));
    assert_eq!(Backoff::new(secs(1), 2.0, secs(9)).delay(u32::MAX), secs(9));
}

#[test]
fn a_child_is_not_ready_once_its_group_is_being_stopped_or_it_has_failed_for_good() {
    let optional = Child::bare("d").restart(Restart::Temporary);
    let tree = root().strategy(Strategy::OneForAll).children(workers("a b c")).child(optional);
    let script = "
        boot    -> boot r; start a#1
        ready a -> a is up; start b#1
        ready b -> b is up; start c#1
        ready c -> c is up; start d#1
        crash d -> leave d down; r is up
        crash a -> restart a; restart b with it; restart c with it; stop c#1";
    let fold = check(tree, script);
    let readiness = |path| fold.readiness(fold.find(path).unwrap());
    assert_eq!(fold.status().child("r/b").unwrap().phase, Phase::Running);
    assert_eq!([readiness("r/b"), readiness("r/d")], [Readiness::Pending, Readiness::Down]);
}

#[test]
fn a_restarted_supervisor_begins_its_backoffs_afresh() {
    let inner = Supervisor::new("s").intensity(1, secs(60)).backoff(Backoff::new(secs(1), 2.0, secs(60)));
    let script = "
        boot      -> boot r; boot s; start s/a#1
        crash s/a -> restart s/a; back s/a off for 1s
        at 1      -> start s/a#2
        crash s/a -> s gives up after 1 restart in 60s; s has ended; restart s; boot s; start s/a#3
        crash s/a -> restart s/a; back s/a off for 1s";
    check(root().child(inner.children(workers("a"))), script);
}

#[test]
fn a_held_child_waits_to_be_asked() {
    let script = "
        boot    -> boot r; start b#1
        ready b -> b is up; r is up
        start a -> bring a back; start a#1";
    check(root().child(Child::bare("a").held()).child(Child::bare("b")), script);
}

#[test]
fn failed_starts_can_have_a_limit_of_their_own() {
    let script = "
        boot    -> boot r; start a#1
        exit a  -> restart a; start a#2
        ready a -> a is up; start b#1
        crash a -> leave a down
        crash b -> restart b; start b#2
        ready b -> b is up; r is up
        crash b -> restart b; start b#3
        crash b -> restart b; start b#4
        at 5    -> blame b: not ready within 5s; stop b#4
        exit b  -> leave b down";
    let a = Child::bare("a").restart(Restart::Temporary).start_retries(1);
    check(root().child(a).child(Child::bare("b").start_retries(1)), script);
}

#[test]
fn a_new_declaration_keeps_what_runs_and_waits_for_what_must_go() {
    let script = "
        boot    -> boot r; start a#1
        ready a -> a is up; start b#1
        ready b -> b is up; start c#1
        ready c -> c is up; r is up
        remove b -> stop b#1";
    let mut fold = check(root().children(workers("a b c")), script);
    let redeclare = |fold: &mut Fold| {
        let new = root().strategy(Strategy::RestForOne).children(workers("c new a"));
        fold.step(Event::Redeclare(new.into()), Duration::ZERO).to_string()
    };
    assert_eq!(redeclare(&mut fold), "asked to take a new shape -> refused: r/b must be gone first");
    fold = go_on(fold, "exit b -> b is down; forget b");
    assert_eq!(redeclare(&mut fold), "asked to take a new shape -> add r/new; start r/new#1");
    let script = "
        ready new -> new is up
        crash new -> restart new; restart a with it; stop a#1";
    go_on(serde_json::from_str(&serde_json::to_string(&fold).unwrap()).unwrap(), script);
}

#[test]
fn those_asked_to_restart_take_turns_and_hold_up_no_crash() {
    let script = "
        boot      -> boot r; start a#1
        ready a   -> a is up; start b#1
        ready b   -> b is up; start c#1
        ready c   -> c is up; r is up
        restart a -> bring a back; stop a#1
        restart b -> bring b back; stop b#1
        exit b    -> b is down
        crash c   -> restart c; start c#2
        exit a    -> a is down; start a#2
        crash a   -> restart a; start a#3
        ready a   -> a is up; start b#2";
    check(root().children(workers("a b c")), script);
}
