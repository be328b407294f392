//! Services: running their fold, and storing, tracing and passing on what it decides.

use std::sync::Arc;

use zzz_api::FaultKind;
use zzz_core::hook::Via;
use zzz_core::life::Generation;
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::surroundings::Inheritance;
use zzz_service::{Alert, File, Halt, Hand, News, Order, Services, Turn};
use zzz_store::ledger;

use super::{Batch, Follower};
use crate::attempts::{Message, Subject};
use crate::error::Result;
use crate::keeper_words::service_intent;
use crate::launch::ServiceLaunch;
use crate::login;

pub enum ServiceEvent {
    News(Name, Generation, News),
    /// A writer has taken over. These units have lost their processes, and only this run of `zzz up` goes on.
    TakeOver {
        lost: Vec<Name>,
        session: Option<String>,
    },
    Halt(Halt),
}

/// The services as this batch has changed them.
pub struct Draft {
    pub services: Services,
    pub(super) turn: Turn,
}

impl Batch<'_> {
    pub(super) fn draft(&mut self) -> &mut Draft {
        self.draft.get_or_insert_with(|| Draft {
            services: Services::clone(&self.services),
            turn: Turn::new(self.now, self.clock.epoch().clone()),
        })
    }

    pub fn tell_services(&mut self, event: ServiceEvent) -> ledger::Result<()> {
        let Draft { services, turn } = self.draft();
        match event {
            ServiceEvent::News(name, generation, news) => services.hear(&name, generation, news, turn),
            ServiceEvent::Halt(how) => services.halt(how),
            ServiceEvent::TakeOver { lost, session } => {
                services.end_sessions(session.as_deref(), turn);
                lost.iter().for_each(|unit| services.reboot(unit, turn));
                let plan = self.plan_queues(&[], |source| source.is_of_session_but(session.as_deref()))?;
                self.change_queues(plan.unwrap_or_default())?;
                self.end_sessions(session.as_deref())?;
            }
        }
        Ok(())
    }

    pub(super) fn ask_services(&mut self, hand: Hand, names: &[String]) -> Result<()> {
        let Draft { services, turn } = self.draft();
        Ok(services.ask(hand, names, turn).map_err(|unknown| FaultKind::NotFound.with(unknown))?)
    }

    pub(super) fn apply_services(&mut self, files: &[File]) {
        let Draft { services, turn } = self.draft();
        services.apply(files, turn);
    }

    /// Once in each batch, after its requests. If `is_roused`, another node may have let go of a singleton.
    pub fn settle_services(&mut self, is_roused: bool) -> ledger::Result<()> {
        let is_shared = self.here().is_shared();
        let has_singletons = |services: &Services| is_shared && services.units().any(|it| it.plan.top.is_singleton);
        if (is_roused || self.effects.rouses) && has_singletons(&self.services)
            || self.services.deadline().is_some_and(|due| due <= self.now.steady)
        {
            self.draft();
        }
        let Some(mut draft) = self.draft.take() else { return Ok(()) };
        match has_singletons(&self.services) || has_singletons(&draft.services) {
            true => self.settle_with_singletons(&mut draft)?,
            false => draft.services.settle(&mut draft.turn),
        }
        let (Draft { services, turn }, mut has_changed) = (draft, false);
        for (was, is) in services.changed_since(&self.services) {
            self.ledger.set_unit(self.almanac.here.node, was.map(|unit| &unit.record), is.map(|unit| &unit.record))?;
            has_changed = true;
        }
        if has_changed {
            self.ledger.set_clock(self.clock.reading(self.now))?;
        }
        turn.entries.iter().try_for_each(|entry| self.record(entry))?;
        for Alert { service, job, surroundings } in turn.alerts {
            let purpose = format!("on-failure of service {service}");
            let follower =
                Follower { service: Some(service), ..Follower::of_declaration(job, surroundings, Via::Handler) };
            self.add_follower(follower, &purpose)?;
        }
        for order in turn.orders {
            let message = match order {
                Order::Steer(name, intent) => Message::Steer(Subject::Service(name), service_intent(intent)),
                Order::Start(start) => {
                    let inheritance = self.inheritance(start.surroundings)?;
                    let warrant = if start.is_singleton { self.warrant()? } else { None };
                    Message::StartService(Box::new(ServiceLaunch { start, inheritance, warrant }))
                }
            };
            self.effects.for_services.push(message);
        }
        self.services = Arc::new(services);
        self.effects.services = Some(Arc::clone(&self.services));
        Ok(())
    }

    pub(super) fn inheritance(&mut self, surroundings: Option<Hash>) -> ledger::Result<Arc<Inheritance>> {
        surroundings.map_or_else(|| Ok(login::inheritance()), |hash| self.objects.inheritance(&*self.ledger, hash))
    }
}
