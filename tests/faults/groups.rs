//! Ranks that are bound to several sockets, on a machine that a mount describes.

use std::env;

use rankwise::op::{self, Sum};

use crate::harness::{has, job, output_of};

cases![on_two_sockets];

/// Binds a rank to the processor `$core`, and gives that a socket of its own.
const DESCRIBE: &str = "file=/sys/devices/system/cpu/cpu$core/topology/physical_package_id; \
    own=$(mktemp) && echo $core >$own && mount --bind $own $file && rm $own";

fn on_two_sockets() {
    let probe = "taskset -c 0 true && taskset -c 1 mount -t tmpfs none /sys/devices/system/cpu";
    let can = || {
        env::var_os("MPIEXEC").is_some()
            && output_of(&["unshare", "-m", "sh", "-c", probe]).is_some()
    };
    if !has("ci/with, the processors 0 and 1, and the right to mount", can) {
        return;
    }
    // In blocks, the groups keep rank order. In turn they do not.
    for core in ["/ 3", "% 2"] {
        let script = format!(
            "core=$((${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} {core})); {DESCRIBE} && exec taskset -c $core \"$@\""
        );
        let wrapper = ["unshare", "-m", "sh", "-c", &script, "sh"];
        let ended = job(5).with(|launch| launch.wrapper(wrapper)).run(|world| {
            assert!(world.report().to_string().contains("2 groups"), "{}", world.report());
            let (rank, len) = (world.rank() as u64, 40_003);
            let spell = op::from_fn(|a: u64, b| a << (b.ilog2() / 4 * 4 + 4) | b);
            let scaled = |by| Vec::from_iter((0..len).map(|i| i * by));
            let (mut sums, mut digits) = (scaled(1 << rank), vec![rank + 1; len as usize]);
            world.all_reduce(&mut sums, Sum)?;
            world.all_reduce(&mut digits, spell)?;
            assert!(sums == scaled(31) && digits.iter().all(|&all| all == 0x12345));
            for root in 0..5 {
                let mut values = scaled(1 << rank);
                world.reduce(root, &mut values, Sum)?;
                assert!(values == scaled(if root as u64 == rank { 31 } else { 1 << rank }));
                world.broadcast(root, &mut values)?;
                assert!(values == scaled(31));
            }
            Ok(())
        });
        ended.is_silent();
    }
}
