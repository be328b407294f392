//! Random trees under random events, with a referee that knows the promises and nothing of how they are kept.

mod referee;
mod trees;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zzz_supervisor::{Event, Fold, Phase};

use referee::Game;
use trees::{moves, tree};

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose a longer or another run.
fn config() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(3) } else { config.rng_seed };
    ProptestConfig { rng_seed, ..config }
}

proptest! {
    #![proptest_config(config())]

    /// The referee checks each step on the way.
    #[test]
    fn every_tree_that_is_asked_to_stop_does(tree in tree(), moves in moves(150), stubborn: bool) {
        let mut game = Game::new(&tree);
        moves.iter().for_each(|it| game.play(it));
        game.step(Event::Shutdown);
        for _ in 0..1000 {
            game.let_children_comply(stubborn);
        }
        prop_assert!(game.fold.end().is_some(), "{}", game.fold.status());
        prop_assert_eq!(game.fold.deadline(), None);
    }

    #[test]
    fn a_tree_whose_children_behave_comes_to_rest(tree in tree(), moves in moves(100)) {
        let mut game = Game::new(&tree);
        moves.iter().for_each(|it| game.play(it));
        let is_at_rest = |phase| matches!(phase, Phase::Running | Phase::Held | Phase::Finished | Phase::Stopped);
        for _ in 0..1000 {
            if game.fold.status().children.iter().all(|child| is_at_rest(child.phase)) && is_at_rest(game.fold.status().root.phase) {
                break;
            }
            game.let_children_comply(false);
        }
        let status = game.fold.status();
        for child in &status.children {
            let parent = child.path.rsplit_once('/').unwrap().0;
            let is_parent_up = status.child(parent).unwrap_or(&status.root).phase == Phase::Running;
            prop_assert!(is_at_rest(child.phase) && !(is_parent_up && child.phase == Phase::Stopped), "{status}");
        }
    }

    #[test]
    fn resuming_from_any_state_changes_nothing(tree in tree(), moves in moves(40)) {
        let mut game = Game::new(&tree);
        let mut resumed = game.fold.clone();
        moves.iter().for_each(|it| game.play(it));
        for step in &game.steps {
            resumed = rmp_serde::from_slice(&rmp_serde::to_vec_named(&resumed).unwrap()).unwrap();
            prop_assert_eq!(resumed.step(step.event.clone(), step.at).to_string(), step.to_string());
        }
        prop_assert_eq!(resumed.deadline(), game.fold.deadline());
        prop_assert_eq!(serde_json::to_string(&resumed).unwrap(), serde_json::to_string(&game.fold).unwrap());
    }

    /// A field of one node is swapped for that of another.
    #[test]
    fn a_damaged_state_is_refused_or_can_still_be_ended(
        tree in tree(),
        moves in moves(40),
        swaps in prop::collection::vec(any::<[prop::sample::Index; 3]>(), 20),
    ) {
        let mut game = Game::new(&tree);
        moves.iter().for_each(|it| game.play(it));
        let sound = serde_json::to_value(&game.fold).unwrap();
        for [from, to, field] in swaps {
            let (mut state, nodes) = (sound.clone(), sound["nodes"].as_array().unwrap());
            let fields: Vec<_> = from.get(nodes)[1].as_object().unwrap().iter().collect();
            let (name, value) = *field.get(&fields);
            state["nodes"][to.index(nodes.len())][1][name] = value.clone();
            let Ok(mut fold) = serde_json::from_value::<Fold>(state) else { continue };
            fold.step(Event::Tick, game.now * 2);
            fold.step(Event::Kill, game.now * 2);
            for child in fold.status().children {
                fold.step(Event::Exited(child.incarnation, zzz_supervisor::Exit::Normal), game.now * 2);
            }
            prop_assert!(fold.end().is_some(), "{name}: {}", fold.status());
        }
    }
}
