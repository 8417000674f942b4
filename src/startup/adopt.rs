//! Makes a `Comm` of a communicator that came from MPI or from other code.

use std::rc::Rc;

use super::{container, finish};
use crate::api::comm::Comm;
use crate::base::error::Result;
use crate::base::hash::{mix, name};
use crate::check::signature::Signature;
use crate::op::Max;
use crate::runtime::{Channel, Context, Runtime, agree_on, settle};
use crate::settings::{Agreed, Link, Settings};
use crate::sys::{Foreign, life};

/// Collective over `foreign`.
pub(crate) fn adopt(foreign: Foreign<'_>, settings: Settings) -> Result<Comm> {
    let runtime = Runtime::get();
    let busy = runtime.enter()?;
    let raw = foreign.duplicate()?;

    let own =
        [cfg!(debug_assertions).into(), container::needs_cap().into(), runtime.adoptions.get()];
    let [debug, capped, adoptions]: [u64; 3] = settle(&raw, own, Max)?;
    runtime.adoptions.set(adoptions + 1);
    let max_message = (capped != 0).then_some(container::EAGER);
    let node = capped == 0 || !container::window_passes_the_cap();
    let defaults = Agreed { check: debug != 0, node, max_message, ..Agreed::DEFAULT };
    let (settings, trace) = agree_on(&raw, settings.or_environment(), defaults)?;

    // A library may be handed a communicator on every call. All members find the same context.
    let mut known = None;
    for &context in runtime.contexts.borrow().iter() {
        if known.is_none() {
            known = raw.ranks_in(&context.roll_call.comm)?.map(|members| (context, members));
        }
    }
    let is_new = known.is_none();
    let (context, members) = match known {
        Some(known) => known,
        None => {
            (&*Box::leak(Box::new(Context::new(&raw, settings.node)?)), (0..raw.size).collect())
        }
    };
    if is_new {
        runtime.contexts.borrow_mut().push(context);
        life::at_finalize(move || {
            finish::finish(runtime, context).unwrap_or_else(|error| life::fail(error))
        });
    }
    context.recorder.adopt_file(trace);
    // Disjoint communicators may be adopted at the same count, and the roll call tells them apart.
    let id = mix(mix(1, adoptions), context.world_rank(members[0]) as u64);
    let channel = Channel::new(context, raw, id, members, settings)?;
    let comm = Comm { runtime, channel: Rc::new(channel) };
    drop(busy);

    if is_new && settings.link == Link::Auto && comm.channel.hosts.count() > 1 {
        let signature = Signature::new(name!("measure the link"));
        let rate = comm.collective(signature, Ok(()), |call| call.measure_link())?;
        context.link_rate.set(Some(rate));
        context.recorder.forget();
    }
    Ok(comm)
}
