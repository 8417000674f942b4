//! One service for all the tasks of a communicator, so that a wait costs the same however many there are.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Balancer;
use crate::Result;
use crate::extend::{Call, bytes};
use crate::extensions::one_sided::messages::{Messages, serve_until};
use crate::runtime::Service;

/// Hands each message to the balancer whose id it starts with. It lives as long as its communicator.
pub(super) struct Dispatcher {
    pub(super) messages: Messages,
    /// The ranks that differ from this one in one bit, from the lowest bit up.
    pub(super) neighbours: Vec<usize>,
    /// By id, until they have ended. Later messages for them are thrown away.
    pub(super) balancers: RefCell<FxHashMap<u64, Rc<Balancer>>>,
}

impl Dispatcher {
    /// That of the call's communicator. Collective.
    pub(super) fn of(call: &Call<'_>) -> Result<Rc<Self>> {
        for service in call.runtime.services.all() {
            if let Ok(this) = Rc::<dyn Any>::downcast::<Self>(service)
                && this.messages.comm.as_ptr() == Rc::as_ptr(call.comm)
            {
                return Ok(this);
            }
        }
        let comm = &call.comm.raw;
        let bits = 0..comm.size.next_power_of_two().ilog2();
        let neighbours =
            Vec::from_iter(bits.map(|bit| comm.rank ^ (1 << bit)).filter(|&it| it < comm.size));
        let messages = Messages::open(call)?;
        // A greeting makes MPI connect two ranks now. Later each step of that would wait for a task to end.
        for &peer in &neighbours {
            messages.send(peer, &[]);
        }
        for _ in &neighbours {
            serve_until(call, None, || messages.receive().is_some());
        }
        let this = Rc::new(Self { messages, neighbours, balancers: RefCell::default() });
        call.runtime.services.add(this.clone());
        Ok(this)
    }
}

impl Service for Dispatcher {
    fn serve(&self) -> bool {
        let mut heard = Vec::new();
        while let Some((source, message)) = self.messages.receive() {
            let (id, message) = message.split_at(size_of::<u64>());
            let id: u64 = bytes::read(id).expect("a plain number");
            let balancer = self.balancers.borrow().get(&id).cloned();
            if let Some(balancer) = balancer {
                balancer.hear(source, bytes::read(message).expect("only these have this context"));
                heard.push(balancer);
            }
        }
        // Dealing only now merges the counts that have come together, so the root gets few messages.
        heard.dedup_by(|a, b| Rc::ptr_eq(a, b));
        heard.iter().for_each(|balancer| balancer.deal());
        self.messages.comm.strong_count() > 0
    }

    fn finish(&self) {
        let balancers = self.balancers.borrow().clone();
        for balancer in balancers.values() {
            balancer.leave();
            balancer.deal();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::api::Comm;
    use crate::settings::Settings;
    use crate::types::Result;

    #[rankwise_derive::test(ranks = [2])]
    fn a_wait_serves_one_service_however_many_tasks_live(world: &Comm) -> Result<()> {
        let comm = world.with_settings(Settings::new().node(false))?;
        let mut all = Vec::new();
        for _ in 0..512 {
            let mut tasks = comm.tasks(10)?;
            assert!(tasks.claim()?.is_some());
            all.push(tasks);
        }
        assert_eq!(comm.runtime.services.all().len(), 1);
        Ok(())
    }
}
