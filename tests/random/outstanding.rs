//! Requests that outlive their step. Each rank completes or drops them when and how it likes.

use std::{any::Any, thread};

use fastrand::Rng;
use rankwise::{Request, wait_all, wait_any};

use crate::broken::is_broken;
use crate::element::{Element, same};
use crate::{Outcome, position};

#[derive(Default)]
pub struct Outstanding {
    /// One list for each element type, since `wait_all` and `wait_any` take only one type.
    lists: Vec<Box<dyn List>>,
    others: Vec<(String, Completion)>,
}

type Completion = Box<dyn FnOnce() -> Outcome>;

impl Outstanding {
    /// Keeps a request that must give `expected`.
    pub fn keep<T: Element>(&mut self, request: Request<Vec<T>>, expected: Vec<T>) {
        let found = self.lists.iter().position(|list| (&**list as &dyn Any).is::<Requests<T>>());
        let at = found.unwrap_or_else(|| {
            self.lists.push(Box::new(Requests::<T> { requests: vec![], expected: vec![] }));
            self.lists.len() - 1
        });
        let list: &mut Requests<T> = (&mut *self.lists[at] as &mut dyn Any).downcast_mut().unwrap();
        list.requests.push(request);
        list.expected.push((position::current(), expected));
    }

    /// As `keep`, but may drop the request. Not for receives, which a drop can withdraw.
    pub fn keep_or_drop<T: Element>(
        &mut self,
        request: Request<Vec<T>>,
        expected: Vec<T>,
        own: &mut Rng,
    ) {
        if own.u8(..6) > 0 {
            self.keep(request, expected);
        }
    }

    /// Keeps the completion of a barrier, a plan or a halo exchange.
    pub fn defer(&mut self, complete: impl FnOnce() -> Outcome + 'static) {
        self.others.push((position::current(), Box::new(complete)));
    }

    pub fn complete_some(&mut self, own: &mut Rng) -> Outcome {
        for list in &mut self.lists {
            if own.u8(..8) == 0 {
                list.complete_some(own)?;
            }
        }
        if !self.others.is_empty() && own.u8(..5) == 0 {
            let (origin, complete) = self.others.swap_remove(own.usize(..self.others.len()));
            position::enter_call(format!("completing ({origin})"));
            complete()?;
        }
        Ok(())
    }

    pub fn complete_all(&mut self, own: &mut Rng) -> Outcome {
        while !self.others.is_empty() || self.lists.iter().any(|list| !list.is_empty()) {
            self.complete_some(own)?;
        }
        Ok(())
    }
}

trait List: Any {
    fn is_empty(&self) -> bool;
    fn complete_some(&mut self, own: &mut Rng) -> Outcome;
}

struct Requests<T> {
    requests: Vec<Request<Vec<T>>>,
    /// For each request, where it was started and its result.
    expected: Vec<(String, Vec<T>)>,
}

impl<T: Element> Requests<T> {
    #[track_caller]
    fn check(&mut self, at: usize, got: &[T]) {
        let (origin, expected) = self.expected.remove(at);
        position::enter_call(format!("the result of ({origin})"));
        same(got, &expected);
    }

    fn name(&self, call: &str) {
        let origins = Vec::from_iter(self.expected.iter().map(|(origin, _)| origin.as_str()));
        position::enter_call(format!("{call} among ({})", origins.join("; ")));
    }
}

impl<T: Element> List for Requests<T> {
    fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    fn complete_some(&mut self, own: &mut Rng) -> Outcome {
        if self.is_empty() {
            return Ok(());
        }
        let at = own.usize(..self.requests.len());
        match own.u8(..6) {
            0 | 1 => {
                self.name("wait_all");
                wait_all(self.requests.drain(..))?.iter().for_each(|got| self.check(0, got));
            }
            2 => {
                self.name("wait_any");
                let (at, got) = wait_any(&mut self.requests)?;
                self.check(at, &got);
            }
            3 => {
                self.name(&format!("one test of request {at}"));
                self.requests[at].test()?;
            }
            form => {
                let polls = form == 4 && !is_broken();
                self.name(&format!("{} of request {at}", if polls { "test" } else { "wait" }));
                while polls && !self.requests[at].test()? {
                    thread::yield_now();
                }
                let got = self.requests.remove(at).wait()?;
                self.check(at, &got);
            }
        }
        Ok(())
    }
}
