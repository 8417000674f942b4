//! The reusable plan.

use std::{fmt, mem};

use ndarray::{ArrayRef, Dim, Dimension};

use super::face::Face;
use super::options::Halo;
use super::{check, face};
use crate::api::{Comm, Request};
use crate::base::{Result, error, name, require};
use crate::check::{Signature, Site};
use crate::data::{Datatype, bytes};
use crate::patterns::grid::topology::Grid;

/// A halo exchange that can be repeated, and allocates nothing after its first step. Make one with
/// [`Grid::halo`]. Feature `ndarray`.
///
/// It serves any array of the shape that it was made for, in any memory order. Dropping it waits
/// for nobody.
pub struct HaloPlan<T, const N: usize> {
    /// A duplicate, so that the user's messages cannot match those of the exchange.
    comm: Comm,
    shape: [usize; N],
    /// The faces with other ranks, and those where this rank is its own neighbour.
    remote: Vec<Remote<T>>,
    wrapped: Vec<(Face, Vec<T>)>,
    state: State,
}

struct Remote<T> {
    face: Face,
    /// The buffers are here between exchanges, and in the requests during one.
    outgoing: Vec<T>,
    incoming: Vec<T>,
    send: Option<Request<Vec<T>>>,
    receive: Option<Request<Vec<T>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Idle,
    Started,
    Failed,
}

impl<const N: usize> Grid<N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Plans a halo exchange for arrays like `array`, on a grid of 1 to 3 axes. Feature `ndarray`.
    ///
    /// The array holds this rank's block with the halo around it, so along each axis it is two
    /// widths longer than the block. Blocks may be uneven, but neighbours must be equally long where
    /// they touch, and no block may be shorter than the halo is wide.
    ///
    /// Collective: `halo` and the element type must match. Any mistake is the same error on all ranks.
    ///
    /// ```no_run
    /// # use {ndarray::Array2, rankwise::Halo};
    /// # rankwise::run(|world| { let (inner, rim) = (|_: &mut Array2<f64>| (), |_: &mut Array2<f64>| ());
    /// let grid = world.balanced_grid()?;
    /// let [rows, columns] = grid.block([600, 800]);
    /// let mut u = Array2::<f64>::zeros((rows.len() + 2, columns.len() + 2));
    /// let mut halo = grid.halo(&u, Halo::new(1).periodic([false, true]))?;
    /// for _ in 0..1000 {
    ///     halo.start(&u)?;
    ///     inner(&mut u);
    ///     halo.finish(&mut u)?;
    ///     rim(&mut u);
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn halo<T: Datatype>(
        &self,
        array: &ArrayRef<T, Dim<[usize; N]>>,
        halo: Halo<N>,
    ) -> Result<HaloPlan<T, N>> {
        const { assert!(N <= 3, "a halo needs a grid of 1 to 3 axes") };
        let (comm, shape) = (self.comm(), std::array::from_fn(|axis| array.shape()[axis]));
        let signature = Signature::new(name!("halo")).with(N as u64);
        let (mut remote, mut wrapped) = (Vec::new(), Vec::new());
        comm.collective(signature, Ok(()), |call| {
            check::compare_arguments::<T, N>(call, self.shape(), shape, halo)?;
            for face in face::faces(self, shape, halo) {
                let incoming = bytes::zeroed(face.ghost.len())?;
                if face.peer == comm.rank() {
                    wrapped.push((face, incoming));
                } else {
                    let outgoing = bytes::zeroed(face.edge.len())?;
                    remote.push(Remote { face, outgoing, incoming, send: None, receive: None });
                }
            }
            // A rank may have had no memory for its faces.
            call.barrier()
        })?;
        Ok(HaloPlan { comm: comm.duplicate()?, shape, remote, wrapped, state: State::Idle })
    }
}

impl<T: Datatype, const N: usize> HaloPlan<T, N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Copies the edges of the block and starts to send them. The array is free to change afterwards.
    ///
    /// All ranks of the grid must call it, but it waits for none.
    #[track_caller]
    pub fn start(&mut self, array: &ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        self.enter(Signature::new(name!("halo start")).site, State::Idle, array.shape())?;
        for Remote { face, incoming, receive, .. } in &mut self.remote {
            *receive =
                Some(self.comm.start_receive(face.peer, face.inward, mem::take(incoming))?);
        }
        for Remote { face, outgoing, send, .. } in &mut self.remote {
            face.edge.pack(array, outgoing);
            *send = Some(self.comm.start_send(face.peer, face.outward, mem::take(outgoing))?);
        }
        for (face, values) in &mut self.wrapped {
            face.edge.pack(array, values);
        }
        self.state = State::Started;
        Ok(())
    }

    /// Fills the halo with what the neighbours had when they called [`start`](Self::start).
    ///
    /// All ranks of the grid must call it, but it waits only for the neighbours.
    #[track_caller]
    pub fn finish(&mut self, array: &mut ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        self.enter(Signature::new(name!("halo finish")).site, State::Started, array.shape())?;
        // The faces are in the order of their directions, so opposite ones are at opposite ends.
        for ((face, _), (_, values)) in self.wrapped.iter().zip(self.wrapped.iter().rev()) {
            face.ghost.unpack(array, values);
        }
        for Remote { face, incoming, receive, .. } in &mut self.remote {
            *incoming = receive.take().expect("a started receive").wait()?;
            face.ghost.unpack(array, incoming);
        }
        for Remote { outgoing, send, .. } in &mut self.remote {
            *outgoing = send.take().expect("a started send").wait()?;
        }
        self.state = State::Idle;
        Ok(())
    }

    /// [`start`](Self::start) and [`finish`](Self::finish) in one. All ranks of the grid must call it.
    #[track_caller]
    pub fn exchange(&mut self, array: &mut ArrayRef<T, Dim<[usize; N]>>) -> Result<()> {
        self.start(array)?;
        self.finish(array)
    }

    /// Checks the state and the shape, and leaves the plan as it was if either is wrong. Otherwise
    /// marks the plan as failed, so that an early return from the caller leaves it so.
    fn enter(&mut self, site: Site, needed: State, shape: &[usize]) -> Result<()> {
        if self.state != needed {
            let why = match self.state {
                State::Idle => "no exchange is under way: call start first",
                State::Started => "an exchange is under way already: call finish first",
                State::Failed => "an earlier exchange failed: make a new plan",
            };
            return Err(error!(State, "{site}: {why}"));
        }
        let planned = self.shape;
        require!(
            shape == planned,
            "{site}: the array has the shape {shape:?}, but the plan is for {planned:?}"
        )?;
        self.state = State::Failed;
        Ok(())
    }
}

impl<T, const N: usize> fmt::Debug for HaloPlan<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape, state, .. } = self;
        f.debug_struct("HaloPlan")
            .field("shape", shape)
            .field("state", state)
            .finish_non_exhaustive()
    }
}
