//! What every ledger must do. A driver runs it all with `conformance::suite!(Fixture)`.

mod aftermath;
mod commits;
mod contents;
mod finding;
mod sharing;
mod standing;

pub use aftermath::*;
pub use commits::*;
pub use contents::*;
pub use finding::*;
pub use sharing::*;
pub use standing::*;
use zzz_core::declaration::Source;
use zzz_core::definition::Definition;
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::language::{Wanted, read};
use zzz_core::life::{Epoch, Event, Life, Wait};
use zzz_core::name::Name;
use zzz_core::node::NodeId;
use zzz_core::object::Object;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::time::{Now, Steady, Time};
use zzz_service::{File, Plan, Services, Turn};
use zzz_store::ledger::{Ledger, Order, Result, Snapshot, Transaction, Version};

pub const HERE: NodeId = NodeId::FIRST;

/// A place where a ledger can be opened, dropped, and opened again.
pub trait Fixture: Default {
    fn open(&self) -> Box<dyn Ledger>;
}

macro_rules! suite {
    ($fixture:ty) => {
        conformance::suite!($fixture:
            a_commit_lasts_and_a_rollback_leaves_nothing
            readers_see_only_commits_and_wait_for_none
            ids_are_never_reused
            a_list_of_scripts_is_stored_as_its_jobs_would_be
            a_change_names_the_generation_that_it_expects
            claims_follow_priority_age_slots_and_pauses
            selections_find_and_count
            jobs_are_found_by_name_and_each_name_has_its_newest
            tallies_and_indexes_follow_every_change
            objects_are_stored_once_and_go_with_their_last_user
            files_are_listed_while_an_object_has_them
            parts_are_found_by_what_they_need_and_go_with_their_job
            units_are_kept_with_their_objects
            schedules_wake_in_order_and_keep_their_objects
            the_jobs_of_schedules_have_a_history_of_their_own
            a_time_or_the_load_holds_a_job_back
            needs_are_kept_until_they_are_met
            the_trace_is_ordered_and_trimmed
            receipts_are_kept_by_age_and_by_number
            removed_jobs_are_listed_until_they_are_purged
            a_waybill_is_settled_once_and_for_good
            hooks_are_kept_with_their_notices
            heirs_lead_on_and_members_go_with_their_job
            summaries_add_up_within_their_limits
            slots_are_each_nodes_own_within_a_limit_over_all
            a_claim_passes_over_whole_fits_and_keeps_the_order
            a_lease_is_renewed_by_its_holder_until_it_is_taken_away
            a_node_takes_its_units_and_shares_with_it
            reading_ahead_and_changing_many_rows_change_no_answer
            papers_make_one_directory_like_another
        );
    };
    ($fixture:ty: $($test:ident)*) => {$(
        #[test]
        fn $test() {
            conformance::$test(&<$fixture>::default()).unwrap();
        }
    )*};
}
pub(crate) use suite;

pub fn add(ledger: &mut dyn Transaction, options: &str) -> Result<JobId> {
    let source = format!("(run \"some-program\" {options})");
    let definition = zzz_core::language::parse(source.as_bytes(), "/".as_ref()).expect(options).remove(0);
    let surroundings = ledger.keep(&Object::new(b"22\x001024\x00".to_vec()))?;
    let (job, shared) = Job::new(ledger.allot(1)?.first, definition, surroundings, Time(1), Life::new(Wait::Slot));
    ledger.keep(&shared)?;
    ledger.insert(&job).map(|()| job.id)
}

pub fn tell(ledger: &mut dyn Transaction, id: JobId, event: Event, at: i64) -> Result<()> {
    let mut job = ledger.listed_job(id)?;
    let was = Version::of(&job);
    job.life.step(&Definition::default(), &event, Now { wall: Time(at), steady: Steady(at) });
    ledger.update(&job, was)
}

pub fn commit<T>(ledger: &mut dyn Ledger, work: impl FnOnce(&mut dyn Transaction) -> Result<T>) -> Result<T> {
    let mut transaction = ledger.write()?;
    let result = work(&mut *transaction)?;
    transaction.commit().map(|_| result)
}

fn add_all(ledger: &mut dyn Ledger, jobs: &[&str]) -> Result<()> {
    commit(ledger, |ledger| jobs.iter().try_for_each(|options| add(ledger, options).map(drop)))
}

fn name(text: &str) -> Name {
    text.parse().expect(text)
}

fn numbers(ids: impl IntoIterator<Item = JobId>) -> Vec<u64> {
    ids.into_iter().map(|id| id.0).collect()
}

pub fn everything(ledger: &dyn Snapshot) -> Result<Vec<u64>> {
    Ok(numbers(ledger.find(&Filter::at(&Stage::ALL), Order::OldestFirst, u64::MAX)?.iter()))
}

fn source() -> Source {
    Source { name: "file".into(), session: None, is_from_up: false }
}

/// A unit that has just been booted, with its declaration.
fn declare(text: &str) -> (Object, zzz_service::Record) {
    let declaration = read(text.as_bytes(), "/".as_ref(), Wanted::Declarations).expect(text).declarations.remove(0);
    let (object, mut services) = (declaration.to_object("/".as_ref()), Services::default());
    let plans = Vec::from_iter(declaration.top().map(|top| Plan::new(top.clone(), object.hash()).into()));
    let turn = &mut Turn::new(Now::default(), Epoch::default());
    services.apply(&[File { source: source(), plans, surroundings: None }], turn);
    services.settle(turn);
    (object, services.units().next().expect(text).record.clone())
}
