//! The collectives whose lengths differ between ranks. Their baselines move as many bytes in equal
//! parts, and so need no counts.

use rankwise::{Distribution, Ragged};

use crate::case::{
    Case, KIB, MIB_IN_ALL, Outcome, PARTS, SHORT, SHORT_AND_LONG, Size, Trial, check, values,
};
use crate::cost::{Shape, fits_on_all, pairs, parts, tree};

pub const CASES: &[Case] = &[
    Case::new("broadcast_ragged", SHORT_AND_LONG, tree, broadcast).beside(c"MPI_Bcast"),
    Case::new("gather_ragged", PARTS, parts, gather).beside(c"MPI_Gather").check_also(MIB_IN_ALL),
    Case::new("scatter_ragged", PARTS, parts, scatter)
        .beside(c"MPI_Scatter")
        .check_also(MIB_IN_ALL),
    Case::new("all_gather_ragged", PARTS, parts, all_gather)
        .beside(c"MPI_Allgather")
        .check_also(MIB_IN_ALL)
        .only_if(fits_on_all),
    Case::new("all_to_all_ragged", TO_ALL, pairs, all_to_all)
        .beside(c"MPI_Alltoall")
        .only_if(has_few_pairs),
    Case::new("gather_counted", SHORT, parts, gather_counted).beside(c"MPI_Gather"),
    Case::new("all_gather_counted", SHORT, parts, all_gather_counted).beside(c"MPI_Allgather"),
    Case::new("all_to_all_counted, to one", SHORT, parts, counted_to_one).beside(c"MPI_Sendrecv"),
    Case::new("gather_distributed", SHORT, parts, gather_distributed).beside(c"MPI_Gather"),
    Case::new("scatter_distributed", SHORT, parts, scatter_distributed).beside(c"MPI_Scatter"),
    Case::new("redistribute", SHORT, pairs, redistribute)
        .beside(c"MPI_Alltoall")
        .only_if(has_few_pairs),
    Case::new("broadcast_object", SHORT, tree, broadcast_object).beside(c"MPI_Bcast"),
    Case::new("gather_objects", SHORT, parts, gather_objects).beside(c"MPI_Gather"),
    Case::new("scatter_objects", SHORT, parts, scatter_objects).beside(c"MPI_Scatter"),
    Case::new("all_gather_objects", SHORT, parts, all_gather_objects).beside(c"MPI_Allgather"),
    Case::new("all_to_all_objects", SHORT, pairs, all_to_all_objects)
        .beside(c"MPI_Alltoall")
        .only_if(has_few_pairs),
];

const TO_ALL: &[Size] = &[Size::Each(8), Size::Each(KIB)];

/// The simulator takes too long over a message between all pairs of more ranks.
fn has_few_pairs(shape: Shape) -> bool {
    shape.ranks <= 256
}

/// Odd ranks have one value more than the mean, and even ones one less.
fn count(it: &Trial<'_>, rank: usize) -> usize {
    it.len - 1 + rank % 2 * 2
}

fn counts(it: &Trial<'_>) -> Vec<usize> {
    (0..it.ranks).map(|rank| count(it, rank)).collect()
}

fn part(it: &Trial<'_>, rank: usize) -> Vec<f64> {
    values(rank, 0..count(it, rank)).collect()
}

fn all_values(it: &Trial<'_>) -> impl Iterator<Item = f64> {
    (0..it.ranks).flat_map(|rank| part(it, rank))
}

fn all_parts(it: &Trial<'_>) -> impl Iterator<Item = Vec<f64>> {
    (0..it.ranks).map(|rank| part(it, rank))
}

fn check_all(it: &Trial<'_>, got: &Ragged<f64>) -> Outcome {
    check(&got.counts(), counts(it))?;
    check(got.values(), all_values(it))
}

fn broadcast(it: &Trial<'_>) -> Outcome {
    let mut data = it.own(if it.rank == 0 { it.len } else { 0 });
    it.time(|| it.world.broadcast_ragged(0, &mut data))?;
    check(&data, values(0, 0..it.len))
}

fn gather(it: &Trial<'_>) -> Outcome {
    let got = it.time(|| it.world.gather_ragged(0, &part(it, it.rank)))?;
    check(&[got.is_some()], [it.rank == 0])?;
    got.map_or(Ok(()), |got| check_all(it, &got))
}

fn scatter(it: &Trial<'_>) -> Outcome {
    let all = (it.rank == 0).then(|| Ragged::from_counts(all_values(it).collect(), counts(it)));
    let all = all.transpose()?;
    check(&it.time(|| it.world.scatter_ragged(0, all.as_ref()))?, part(it, it.rank))
}

fn all_gather(it: &Trial<'_>) -> Outcome {
    check_all(it, &it.time(|| it.world.all_gather_ragged(&part(it, it.rank)))?)
}

fn all_to_all(it: &Trial<'_>) -> Outcome {
    let between = |from: usize, to: usize| values(from, to..to + count(it, from + to));
    let sent = Ragged::from_counts(
        (0..it.ranks).flat_map(|to| between(it.rank, to)).collect(),
        (0..it.ranks).map(|to| count(it, it.rank + to)),
    )?;
    let got = it.time(|| it.world.all_to_all_ragged(&sent))?;
    check(&got.counts(), sent.counts())?;
    check(got.values(), (0..it.ranks).flat_map(|from| between(from, it.rank)))
}

fn gather_counted(it: &Trial<'_>) -> Outcome {
    let (counts, is_root) = (counts(it), it.rank == 0);
    let mut all = vec![0.0; if is_root { counts.iter().sum() } else { 0 }];
    it.time(|| it.world.gather_counted(0, &part(it, it.rank), &mut all, &counts))?;
    check(&all, all_values(it).take_while(|_| is_root))
}

fn all_gather_counted(it: &Trial<'_>) -> Outcome {
    let counts = counts(it);
    let mut all = vec![0.0; counts.iter().sum()];
    it.time(|| it.world.all_gather_counted(&part(it, it.rank), &mut all, &counts))?;
    check(&all, all_values(it))
}

fn counted_to_one(it: &Trial<'_>) -> Outcome {
    let [before, after] = it.neighbours();
    let only = |peer| Vec::from_iter((0..it.ranks).map(|rank| usize::from(rank == peer) * it.len));
    let mut got = vec![0.0; it.len];
    it.time(|| {
        it.world.all_to_all_counted(&it.own(it.len), &only(after), &mut got, &only(before))
    })?;
    check(&got, values(before, 0..it.len))
}

/// An array whose elements are dealt to the ranks in turn, and this rank's values of it.
fn dealt(it: &Trial<'_>, len: usize) -> Outcome<(Distribution, Vec<f64>)> {
    Ok((Distribution::interleaved(len, it.ranks)?, values(0, it.world.interleaved(len)).collect()))
}

fn gather_distributed(it: &Trial<'_>) -> Outcome {
    let len = it.ranks * it.len;
    let (distribution, own) = dealt(it, len)?;
    let got = it.time(|| it.world.gather_distributed(0, &distribution, &own))?;
    check(&got.unwrap_or_default(), values(0, 0..len).take_while(|_| it.rank == 0))
}

fn scatter_distributed(it: &Trial<'_>) -> Outcome {
    let len = it.ranks * it.len;
    let (distribution, own) = dealt(it, len)?;
    let all = (it.rank == 0).then(|| it.own(len));
    check(&it.time(|| it.world.scatter_distributed(0, &distribution, all.as_ref()))?, own)
}

/// From elements that are dealt in turn to blocks, so that each rank has a part for each.
fn redistribute(it: &Trial<'_>) -> Outcome {
    let block = it.ranks * it.len;
    let (from, own) = dealt(it, it.ranks * block)?;
    let to = Distribution::block(it.ranks * block, it.ranks)?;
    let got = it.time(|| it.world.redistribute(&from, &to, &own))?;
    check(&got, values(0, it.rank * block..(it.rank + 1) * block))
}

fn broadcast_object(it: &Trial<'_>) -> Outcome {
    let mut object = it.own(it.len);
    it.time(|| it.world.broadcast_object(0, &mut object))?;
    check(&object, values(0, 0..it.len))
}

fn gather_objects(it: &Trial<'_>) -> Outcome {
    let got = it.time(|| it.world.gather_objects(0, &part(it, it.rank)))?;
    check(&got.unwrap_or_default(), all_parts(it).take_while(|_| it.rank == 0))
}

fn scatter_objects(it: &Trial<'_>) -> Outcome {
    let all = (it.rank == 0).then(|| Vec::from_iter(all_parts(it)));
    check(&it.time(|| it.world.scatter_objects(0, all.as_deref()))?, part(it, it.rank))
}

fn all_gather_objects(it: &Trial<'_>) -> Outcome {
    check(&it.time(|| it.world.all_gather_objects(&part(it, it.rank)))?, all_parts(it))
}

fn all_to_all_objects(it: &Trial<'_>) -> Outcome {
    let got = it.time(|| it.world.all_to_all_objects(&it.own(it.ranks)))?;
    check(&got, (0..it.ranks).flat_map(|from| values(from, it.rank..it.rank + 1)))
}
