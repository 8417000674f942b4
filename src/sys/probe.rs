//! Looks for messages that wait to be received.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use super::ffi::{MPI_Comm, MPI_Message, MPI_Status, int, mpi};
use super::{Comm, ffi, life};

/// An MPI message that waits to be received.
#[derive(Clone, Copy)]
pub(crate) struct Probed {
    pub(crate) source: usize,
    pub(crate) tag: usize,
    pub(crate) bytes: usize,
}

impl Probed {
    fn is(&self, source: Option<usize>, tag: usize) -> bool {
        source.is_none_or(|source| source == self.source) && tag == self.tag
    }
}

/// Messages that have been taken out of MPI's matching, since they hid others from a probe for any
/// tag. The oldest is first. Probes and receives for their tags look here first.
#[derive(Default)]
pub(super) struct SetAside(RefCell<Vec<(Probed, MPI_Message)>>);

impl SetAside {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// The message that a receive from `source` with `tag` must take, if it is here.
    #[cold]
    pub(super) fn take(&self, source: usize, tag: usize) -> Option<MPI_Message> {
        let mut all = self.0.borrow_mut();
        let at = all.iter().position(|(probed, _)| probed.is(Some(source), tag))?;
        Some(all.remove(at).1)
    }
}

/// The first waiting message from `source` with `tag`, where `None` stands for any.
///
/// # Safety
///
/// The handle must be live.
pub(super) unsafe fn first(
    handle: MPI_Comm,
    source: Option<usize>,
    tag: Option<usize>,
) -> Option<Probed> {
    let (mut status, mut found) = (MaybeUninit::zeroed(), 0);
    // SAFETY: the caller vouches for the handle, and a status is plain integers.
    unsafe {
        let source = source.map_or(ffi::RSMPI_ANY_SOURCE, int);
        let tag = tag.map_or(ffi::RSMPI_ANY_TAG, int);
        mpi!(MPI_Iprobe(source, tag, handle, &mut found, status.as_mut_ptr()))
            .unwrap_or_else(|error| life::fail(error));
        let status = status.assume_init_ref();
        let (source, tag) = (status.MPI_SOURCE as usize, status.MPI_TAG as usize);
        (found != 0).then(|| Probed { source, tag, bytes: message_size(status) })
    }
}

impl Comm {
    /// The first waiting message from `source` with `tag`, where `None` stands for any. This also
    /// drives MPI's progress.
    pub(crate) fn probe(&self, source: Option<usize>, tag: Option<usize>) -> Option<Probed> {
        let aside = self.set_aside.0.borrow();
        let known = tag.and_then(|tag| aside.iter().find(|it| it.0.is(source, tag)));
        // SAFETY: the handle is live.
        known.map(|it| it.0).or_else(|| unsafe { first(self.handle, source, tag) })
    }

    /// The first waiting message from `source`, or from any rank, whose tag is at most `largest`.
    pub(crate) fn probe_up_to(&self, source: Option<usize>, largest: usize) -> Option<Probed> {
        loop {
            let probed = self.probe(source, None)?;
            if probed.tag <= largest {
                return Some(probed);
            }
            // SAFETY: the handle is live. The message that is matched is kept until it is received.
            unsafe {
                let (source, tag, mut found) = (int(probed.source), int(probed.tag), 0);
                let (mut message, status) = (ffi::RSMPI_MESSAGE_NULL, ffi::RSMPI_STATUS_IGNORE);
                mpi!(MPI_Improbe(source, tag, self.handle, &mut found, &mut message, status))
                    .unwrap_or_else(|error| life::fail(error));
                self.set_aside.0.borrow_mut().extend((found != 0).then_some((probed, message)));
            }
        }
    }
}

/// The bytes in the message that `status` describes.
#[inline]
pub(super) fn message_size(status: &MPI_Status) -> usize {
    let (mut small, mut large) = (0, 0);
    // SAFETY: both only read the status.
    unsafe {
        ffi::MPI_Get_count(status, ffi::RANKWISE_BYTE, &mut small);
        usize::try_from(small).unwrap_or_else(|_| {
            ffi::MPI_Get_elements_x(status, ffi::RANKWISE_BYTE, &mut large);
            large as usize
        })
    }
}
