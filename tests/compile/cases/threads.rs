//! Handles stay on the thread that started MPI.

use rankwise::{Batch, Comm, Grid, Plan, Request};

fn send(_: impl Send) {}
fn share(_: &impl Sync) {}

fn spawned(world: Comm) {
    std::thread::spawn(move || world.barrier()); //~ cannot be sent between threads
}

fn scoped(world: &Comm) {
    std::thread::scope(|scope| drop(scope.spawn(|| world.barrier()))); //~ cannot be shared between threads
}

fn request(request: Request<Vec<f64>>) {
    share(&request); //~ cannot be shared between threads
    send(request); //~ between threads safely
}

fn plan(plan: Plan<f64>) {
    share(&plan); //~ cannot be shared between threads
    send(plan); //~ between threads safely
}

fn grid(grid: Grid<2>) {
    share(&grid); //~ cannot be shared between threads
    send(grid); //~ between threads safely
}

fn batch(batch: Batch<'_>) {
    share(&batch); //~ cannot be shared between threads
    send(batch); //~ between threads safely
}

fn scope(scope: &rankwise::Scope<'_>, region: rankwise::Region) {
    share(scope); //~ cannot be shared between threads
    send(region); //~ between threads safely
}

fn outer_comm_in_a_thread_comm(world: &Comm, own: rankwise::ThreadComm) {
    own.run(|_| Ok(world.barrier()?)); //~ cannot be shared between threads
}
