//! The overlapping communicators of a program, of which every rank knows all members.

use std::time::Duration;

use fastrand::Rng;
use rankwise::{Comm, Interleaving, Link, Result, Settings};

use crate::{Outcome, position, route};

/// The number of communicators that are replaced as the program runs.
const TEMPORARY: usize = 4;
const VARIANTS: usize = 9;

pub struct Communicator {
    /// How it was made.
    pub name: String,
    /// `None` on the ranks that are not members.
    pub comm: Option<Comm>,
    /// The world rank of each of its ranks.
    members: Vec<usize>,
    node: bool,
}

pub struct Communicators {
    world: Comm,
    pub all: Vec<Communicator>,
}

impl Communicators {
    pub fn new(world: &Comm, shared: &mut Rng) -> Result<Self> {
        let (members, node) = (Vec::from_iter(0..world.size()), route::node_is_on(world));
        route::check(world, world, &members, node);
        let first = Communicator { name: "world".into(), comm: Some(world.clone()), members, node };
        let mut this = Self { world: world.clone(), all: vec![first] };
        for variant in 0..VARIANTS {
            this.all.push(this.with_settings(0, variant)?);
        }
        if world.size() > 2 {
            // On the hosts 1,1,2,2 the first rank of these is alone on its host.
            let colors = Vec::from_iter((0..world.size()).map(|rank| usize::from(rank > 0)));
            for parent in [0, 1, 2] {
                this.all.push(this.split(parent, &colors, 1)?);
            }
        }
        for _ in 0..TEMPORARY {
            this.all.push(this.derive(shared)?);
        }
        Ok(this)
    }

    /// Drops a communicator, whatever is outstanding on it, for a new one.
    pub fn replace_one(&mut self, shared: &mut Rng) -> Outcome {
        let slot = self.all.len() - shared.usize(1..=TEMPORARY);
        self.all[slot] = self.derive(shared)?;
        Ok(())
    }

    fn derive(&self, shared: &mut Rng) -> Result<Communicator> {
        let parent = shared.usize(..self.all.len());
        let Communicator { members, node, .. } = &self.all[parent];
        match shared.u8(..5) {
            0 => self.child(parent, "duplicate", members.clone(), *node, Comm::duplicate),
            1 | 2 => self.with_settings(parent, shared.usize(..VARIANTS)),
            _ => {
                let colors = Vec::from_iter(members.iter().map(|_| shared.usize(..2)));
                self.split(parent, &colors, colors[shared.usize(..colors.len())])
            }
        }
    }

    fn split(&self, parent: usize, colors: &[usize], kept: usize) -> Result<Communicator> {
        let Communicator { members, node, .. } = &self.all[parent];
        let members = members.iter().zip(colors).filter(|(_, color)| **color == kept);
        let members = Vec::from_iter(members.map(|(rank, _)| *rank));
        let name = format!("split {members:?}");
        self.child(parent, &name, members, *node, |comm| comm.split(colors[comm.rank()]))
    }

    fn with_settings(&self, parent: usize, variant: usize) -> Result<Communicator> {
        let (fast, limit) = (Settings::new().check(false), Duration::from_secs(100));
        let (name, node, settings) = match variant {
            0 => ("unchecked", true, fast),
            1 => ("fast link", false, fast.link(Link::Fast).interleaving(Interleaving::Strided)),
            2 => ("slow link", false, fast.link(Link::Slow).interleaving(Interleaving::Packed)),
            3 => ("slow link", true, fast.link(Link::Slow)),
            4 => ("capped at 1021", false, fast.max_message(1021)),
            5 => ("capped at 4000", true, fast.max_message(4000)),
            6 => ("checked", true, Settings::new().check(true)),
            7 => ("timeout", true, fast.timeout(limit)),
            _ => ("timeout, fast link", false, fast.timeout(limit).link(Link::Fast)),
        };
        let (name, settings) = match node {
            true => (name.into(), settings),
            false => (format!("node off, {name}"), settings.node(false)),
        };
        let (members, node) = (self.all[parent].members.clone(), node && self.all[parent].node);
        self.child(parent, &name, members, node, |comm| comm.with_settings(settings))
    }

    fn child(
        &self,
        parent: usize,
        how: &str,
        members: Vec<usize>,
        node: bool,
        make: impl FnOnce(&Comm) -> Result<Comm>,
    ) -> Result<Communicator> {
        let name = format!("{} > {how}", self.all[parent].name);
        position::enter_call(format!("making {name}"));
        let comm = self.all[parent].comm.as_ref().map(make).transpose()?;
        let comm = comm.filter(|_| members.contains(&self.world.rank()));
        if let Some(comm) = &comm {
            route::check(&self.world, comm, &members, node);
        }
        Ok(Communicator { name, comm, members, node })
    }
}
