//! The example `nas_cg`. Both forms use its numerics, the same grid and the same sums.

#[path = "../../../examples/nas_cg/numerics.rs"]
mod numerics;
mod with_rankwise;
mod with_rsmpi;

use crate::contest::{Contest, Outcome};
use crate::nas::Class;

pub fn compare(contest: &Contest<'_>) -> Outcome {
    for class in [Class::S, Class::A] {
        let problem = numerics::Problem::new(class);
        contest.case(
            &format!("cg {class}"),
            |world| with_rankwise::zeta(world, &problem),
            |world, clock| with_rsmpi::zeta(world, &problem, clock),
            |&ours, &theirs| Ok(problem.verify(ours).and(problem.verify(theirs)).map(drop)?),
        )?;
    }
    contest.lines("cg", include_str!("with_rankwise.rs"), include_str!("with_rsmpi.rs"));
    Ok(())
}
