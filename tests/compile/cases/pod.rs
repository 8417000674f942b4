//! Types that are not `Pod`, where that is claimed.

use rankwise::{AsPod, Comm, Datatype};

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Flag(#[datatype(pod)] bool); //~ `bool: bytemuck

fn address(world: &Comm) {
    world.all_gather(&[AsPod(&1_u8)]); //~ is not a buffer
}
