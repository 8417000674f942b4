//! Named parts of a program, for the profile and the trace.

use std::fmt;
use std::rc::Rc;
use std::time::Instant;

use super::Comm;
use crate::runtime::Job;

/// A part of the program that is timed until this is dropped. Make one with [`Comm::region`].
#[must_use = "a region ends when this is dropped: keep it with `let _region = ...`"]
pub struct Region(Option<Open>);

struct Open {
    job: Rc<Job>,
    name: String,
    start: Instant,
    trace: bool,
}

/// # Regions
///
/// Named parts of a program, for the profile and the trace.
impl Comm {
    /// Begins a region. The profile gives the least, the mean and the most time that a rank spent in
    /// the regions of each name, and the trace shows every one. Regions may nest. Without a
    /// [profile](crate::Settings::profile) this does nothing. Not collective.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let region = world.region("assembly");
    /// let total: u32 = (1..=100).sum();
    /// drop(region);
    /// assert_eq!(total, 5050);
    /// # Ok(()) });
    /// ```
    pub fn region(&self, name: &str) -> Region {
        let settings = &self.state.settings;
        let open = || Open {
            job: self.state.job.clone(),
            name: name.into(),
            start: Instant::now(),
            trace: settings.trace,
        };
        Region(settings.profile.then(open))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(Open { job, name, start, trace }) = self.0.take() {
            job.recorder.record_region(name, start, trace);
        }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").finish_non_exhaustive()
    }
}
