//! Starts nonblocking calls.

use super::request::{Handle, Request};
use crate::api::comm::Comm;
use crate::api::p2p::Tag;
use crate::base::error::Result;
use crate::base::hash::name;
use crate::check::comparison::CallComparison;
use crate::check::message_header::Header;
use crate::check::signature::Signature;
use crate::data::bytes::Owned;
use crate::data::datatype::Datatype;
use crate::data::pieces::fitting;
use crate::data::scratch::PIECE;
use crate::op::kernel::Hints;
use crate::op::{Op, Typed};
use crate::profile::Path;
use crate::runtime::Order;
use crate::runtime::call::{Call, Kind};
use crate::sys::{Action, Pending, ReduceKind, life};

impl Comm {
    /// Starts to send `values` to `dest`. Not collective.
    #[inline]
    #[track_caller]
    pub fn start_send<T: Datatype>(
        &self,
        dest: usize,
        tag: impl Tag,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let (tag, valid) = self.address("destination", Some(dest), tag);
        let action = Action::Send { dest, tag, synchronous: false };
        self.start_message(Signature::new(name!("start_send")), valid, action, values)
    }

    /// Starts to receive a message that is exactly as long as `values`, which it overwrites. Any
    /// other message makes [`Request::wait`] an error. Not collective.
    #[inline]
    #[track_caller]
    pub fn start_receive<T: Datatype>(
        &self,
        source: usize,
        tag: impl Tag,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let (tag, valid) = self.address("source", Some(source), tag);
        self.start_message(
            Signature::new(name!("start_receive")),
            valid,
            Action::Receive { source, tag, seen: false },
            values,
        )
    }

    #[inline(always)]
    fn start_message<T: Datatype>(
        &self,
        signature: Signature<'_>,
        valid: Result<()>,
        action: Action,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let len = values.len();
        let index = self.call(Kind::Message, signature.elements::<T>(len), valid, |call| {
            let mut requests = self.runtime.requests.borrow_mut();
            if let Action::Receive { source, tag, .. } = action {
                requests.make_way_for_receive(&self.state, Some(source), tag);
            }
            let index = requests.reserve();
            let operation = requests.get(index);
            operation.body.swap(Owned::new(values));
            operation.begin(self.order(call, action, self.state.frame(), Hints::ORDERED));
            if self.state.framed {
                operation.frame(Header::new::<T>(len));
            }
            requests.dispatch(index);
            Ok(index)
        })?;
        Ok(Request::of_values(Handle { runtime: self.runtime, index }))
    }

    /// Starts a barrier, which is over once all ranks have started it. Collective.
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<()>> {
        let signature = Signature::new(name!("start_barrier"));
        let handle = self.start(
            signature,
            Ok(()),
            Action::Barrier,
            Vec::<u8>::new(),
            Hints::ORDERED,
            |_| Ok(()),
        )?;
        Ok(Request::of_nothing(handle))
    }

    /// Starts a [`broadcast`](Self::broadcast).
    ///
    /// Collective: the root, the element type and the length must match.
    #[track_caller]
    pub fn start_broadcast<T: Datatype>(
        &self,
        root: usize,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let signature = Signature::new(name!("start_broadcast")).buffer(&values).root(root);
        self.start(
            signature,
            self.has("root", root),
            Action::Broadcast { root },
            values,
            Hints::ORDERED,
            |_| Ok(()),
        )
        .map(Request::of_values)
    }

    /// Starts an [`all_reduce`](Self::all_reduce).
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let compute = || ();
    /// let request = world.start_all_reduce(vec![1.0; 100], rankwise::op::Sum)?;
    /// compute();
    /// let sums = request.wait()?;
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn start_all_reduce<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + Send + 'static,
    ) -> Result<Request<Vec<T>>> {
        let (signature, hints) =
            (Signature::new(name!("start_all_reduce")).buffer(&values).op(&op), op.hints());
        self.start(signature, Ok(()), Action::Reduce(ReduceKind::All), values, hints, |body| {
            body.set_kernel(Typed::new(op))
        })
        .map(Request::of_values)
    }

    /// Starts a [`reduce`](Self::reduce). The other ranks get their values back unchanged.
    ///
    /// Collective: the root, the element type, the length and the op must match.
    #[track_caller]
    pub fn start_reduce<T: Datatype>(
        &self,
        root: usize,
        values: Vec<T>,
        op: impl Op<T> + Send + 'static,
    ) -> Result<Request<Vec<T>>> {
        let signature = Signature::new(name!("start_reduce")).buffer(&values).op(&op).root(root);
        let (valid, action) = (self.has("root", root), Action::Reduce(ReduceKind::Root(root)));
        self.start(signature, valid, action, values, Hints::ORDERED, |body| {
            body.set_kernel(Typed::new(op))
        })
        .map(Request::of_values)
    }

    #[inline(always)]
    fn start<T: Datatype>(
        &self,
        signature: Signature<'_>,
        valid: Result<()>,
        action: Action,
        values: Vec<T>,
        hints: Hints,
        equip: impl FnOnce(&mut Pending) -> Result<()>,
    ) -> Result<Handle> {
        let index = self.call(Kind::Start, signature, valid, |call| {
            let index = self.runtime.requests.borrow_mut().reserve();
            equip(&mut self.runtime.requests.borrow_mut().get(index).body)?;
            self.start_operation(call, index, action, values, hints).map(|()| index)
        })?;
        Ok(Handle { runtime: self.runtime, index })
    }

    /// Starts a collective on the idle flight `index`.
    #[inline(always)]
    pub(super) fn start_operation<T: Datatype>(
        &self,
        call: &Call<'_>,
        index: usize,
        action: Action,
        values: Vec<T>,
        hints: Hints,
    ) -> Result<()> {
        let mut requests = self.runtime.requests.borrow_mut();
        let operation = requests.get(index);
        operation.body.swap(Owned::new(values));
        let piece = if let Action::Reduce(_) = action {
            self.reduction_piece::<T>(hints)
        } else {
            self.state.cap
        };
        operation.begin(self.order(call, action, piece, hints));
        if self.state.checks.is_some() {
            operation.check(&CallComparison::new(&call.signature, life::world_rank()))?;
        }
        requests.enqueue(index);
        Ok(())
    }

    /// The bytes in one piece of a nonblocking reduction. Only MPI's own ops can split an element.
    #[inline(always)]
    pub(super) fn reduction_piece<T>(&self, hints: Hints) -> usize {
        let most = self.state.cap.min(PIECE);
        match hints.builtin {
            Some(builtin) => (most / builtin.size).max(1) * builtin.size,
            None => fitting::<T>(most).saturating_mul(size_of::<T>()).max(1),
        }
    }

    #[inline(always)]
    fn order(&self, call: &Call<'_>, action: Action, piece: usize, hints: Hints) -> Order {
        call.path.set(Path::Mpi);
        let (state, Signature { site, bytes: len, .. }) = (self.state.clone(), call.signature);
        Order { state, site, number: call.number, action, len, piece, hints }
    }
}
