//! The guide's recipes, on several ranks. The guide must have each file's text.

macro_rules! recipe {
    ($name:ident, $file:literal, $($test:item)*) => {
        mod $name {
            include!($file);

            #[test]
            fn is_in_the_guide() {
                assert!(include_str!("../../../docs/guide.md").contains(include_str!($file)));
            }

            $($test)*
        }
    };
}

recipe!(
    own_ids,
    "own_ids.rs",
    #[rankwise::test(ranks = [1, 3, 4])]
    fn each_ghost_is_the_element_with_its_id(world: &Comm) -> Result<()> {
        let ids = |rank: usize| {
            (0..rank * 5 % 7 + usize::from(rank == 0)).map(move |at| 1000 * (9 - at) + 7 * rank)
        };
        let owned = Vec::from_iter(ids(world.rank()));
        let needed =
            Vec::from_iter((0..world.size()).rev().flat_map(ids).skip(world.rank()).chain([9000]));
        let values = |ids: &[usize]| Vec::from_iter(ids.iter().map(|&id| id as f64));
        let mut ghosts = vec![0.0; needed.len()];
        ghosts_by_id(world, &owned, &needed)?.forward(&values(&owned), &mut ghosts)?;
        assert_eq!(ghosts, values(&needed));
        assert!(ghosts_by_id(world, &owned, &[5]).unwrap_err().to_string().contains("the id 5"));
        Ok(())
    }
);

recipe!(
    coupling,
    "coupling.rs",
    #[rankwise::test(ranks = [3, 4])]
    fn the_atmosphere_cools_each_cell_of_the_ocean(world: &Comm) -> Result<()> {
        let (rank, air) = (world.rank(), world.size() - 2);
        let mut surface = vec![16.0 * (rank + 1) as f64; if rank < 2 { 3 } else { 0 }];
        let cells = Vec::from_iter((0..6).filter(|cell| rank == 2 + cell % air));
        couple(world, &mut surface, &cells, 2)?;
        assert!(surface.iter().all(|&temperature| temperature == 9.0 * (rank + 1) as f64));
        Ok(())
    }
);

recipe!(
    early_end,
    "early_end.rs",
    #[rankwise::test(ranks = [1, 3])]
    fn most_tasks_do_not_run_after_a_failure(world: &Comm) -> Result<()> {
        let ran = std::cell::Cell::new(0_usize);
        let outcome = farm(world, |task| {
            ran.set(ran.get() + 1);
            std::thread::sleep(std::time::Duration::from_millis(20));
            if task == 0 { Err(std::io::Error::other("it diverges")) } else { Ok(()) }
        });
        assert!(outcome.unwrap_err().to_string().contains("it diverges"));
        assert!(world.all_reduce_value(ran.get(), rankwise::op::Sum)? < 150);
        Ok(())
    }
);
