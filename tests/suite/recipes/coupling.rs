use rankwise::{Comm, Result, op::Sum};

/// The ocean's ranks pass their `surface` and no `cells`. The atmosphere's pass no surface, and the
/// global indices of the cells below them.
fn couple(world: &Comm, surface: &mut [f64], cells: &[usize], steps: usize) -> Result<()> {
    let mut plan = world.ghosts(surface.len(), cells)?;
    let mut below = vec![0.0; cells.len()];
    for _ in 0..steps {
        plan.forward(surface, &mut below)?; // temperatures go up
        below.iter_mut().for_each(|temperature| *temperature *= -0.25);
        plan.reverse(&below, surface, Sum)?; // and their changes come down
    }
    Ok(())
}
