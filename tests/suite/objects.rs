//! The calls of the feature `serde`.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::net::Ipv4Addr;

use rankwise::ErrorKind::{Argument, Data, Mismatch};
use rankwise::{Comm, Settings};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::common::{Outcome, input, on_every_path, refused};

/// What `from` sends to `to`: from no letters to more than any path's short limit.
fn letter(seed: u64, from: usize, to: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed * 100 + (from * 10 + to) as u64);
    let len = [0, 1, 40, 1019, 5000, 70_000][rng.usize(..6)];
    let word = input(seed, from * 10 + to, len.min(61), |bits| b'a' + (bits % 26) as u8);
    String::from_utf8(word.repeat(len / 61 + 1)[..len].to_vec()).unwrap()
}

#[rankwise::test(ranks = [1, 2, 5])]
fn collectives_match_the_model(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (me, size) = (comm.rank(), comm.size());
        for seed in 0..8 {
            let root = seed as usize % size;
            let from = |rank| (0..size).map(|to| letter(seed, rank, to)).collect::<Vec<_>>();
            let to = |rank| (0..size).map(|from| letter(seed, from, rank)).collect::<Vec<_>>();
            let (own, mut value) = (letter(seed, me, 0), letter(seed, me, 0));
            comm.broadcast_object(root, &mut value)?;
            assert!(value == letter(seed, root, 0));
            assert!(comm.gather_objects(root, &own)? == (me == root).then(|| to(0)));
            assert!(comm.all_gather_objects(&own)? == to(0));
            let whole = (me == root || seed % 2 == 0).then(|| from(me));
            assert!(comm.scatter_objects(root, whole.as_deref())? == letter(seed, root, me));
            assert!(comm.all_to_all_objects(&from(me))? == to(me));
        }
        for seed in 0..4 {
            if me > 0 {
                comm.send_object(0, seed, letter(seed, me, 0).as_str())?;
                assert!(comm.receive_object::<String>(0, 9)? == letter(seed, 0, me));
                continue;
            }
            for _ in 1..size {
                let (text, source) = comm.receive_any_object::<String>(seed)?;
                assert!(text == letter(seed, source, 0));
                comm.send_object(source, 9, &letter(seed, 0, source))?;
            }
        }
        Ok(())
    })
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Config {
    #[serde(flatten)]
    solver: Solver,
    #[serde(skip)]
    cache: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restart: Option<String>,
    wide: Vec<Wide>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Solver {
    walls: Vec<Wall>,
    sizes: Vec<Size>,
    odd: Vec<f64>,
    cells: BTreeMap<(i8, u64), Option<char>>,
    hosts: Vec<Ipv4Addr>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Wall {
    Open,
    Heated { kelvin: f32 },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Size {
    Cells(u32),
    Metres(f64),
    Named { name: String },
}

#[derive(Debug, Serialize, Deserialize)]
enum Wide {
    Both(i128, u128),
}

#[rankwise::test(ranks = [2])]
fn a_real_config_arrives_whole(world: &Comm) -> Outcome {
    let config = |cache| Config {
        solver: Solver {
            walls: vec![Wall::Open, Wall::Heated { kelvin: 0.1 }],
            sizes: vec![Size::Cells(2), Size::Metres(2.0), Size::Named { name: "é".into() }],
            odd: vec![f64::NAN, -0.0, f64::NEG_INFINITY, 5e-324],
            cells: [((-1, u64::MAX), None), ((1, 0), Some('ß'))].into(),
            hosts: vec![Ipv4Addr::LOCALHOST],
        },
        cache,
        restart: None,
        wide: vec![Wide::Both(i128::MIN, u128::MAX)],
    };
    let stale = Config { restart: Some("old".into()), cache: 3, ..Config::default() };
    let (mut value, cache) = if world.rank() == 0 { (config(7), 7) } else { (stale, 0) };
    world.broadcast_object(0, &mut value)?;
    assert_eq!(value.cache, cache);
    assert_eq!(format!("{value:?}"), format!("{:?}", config(cache)));
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Nothing;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Grams(u16);

/// Covers each way in which a run of numbers can begin and end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Mixed {
    Nothing(Nothing),
    Whole(i64),
    Real(f64),
    Text(String),
    List(Vec<Mixed>),
    Maybe(Option<Option<bool>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Weights(Vec<Grams>),
    Pair(Option<Option<()>>, [i8; 2]),
    Fork { bytes: Vec<u8>, mixed: Vec<Mixed>, more: BTreeMap<char, Tree> },
}

fn mixed(rng: &mut fastrand::Rng, depth: usize) -> Mixed {
    match rng.u8(..if depth == 0 { 7 } else { 8 }) {
        0 => Mixed::Nothing(Nothing),
        1..3 => Mixed::Whole(rng.i64(..)),
        3..5 => Mixed::Real(rng.f64()),
        5 => Mixed::Text("é".repeat(rng.usize(126..130))),
        6 => Mixed::Maybe(Some(rng.bool().then(|| rng.bool()))),
        _ => Mixed::List((0..rng.u8(..5)).map(|_| mixed(rng, depth - 1)).collect()),
    }
}

fn tree(rng: &mut fastrand::Rng, depth: usize) -> Tree {
    match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => Tree::Leaf,
        1 => Tree::Weights((0..rng.u8(..3)).map(|_| Grams(rng.u16(..))).collect()),
        2 => Tree::Pair(rng.bool().then(|| rng.bool().then_some(())), [rng.i8(..), 0]),
        _ => Tree::Fork {
            bytes: (0..rng.u16(..300)).map(|_| rng.u8(..)).collect(),
            mixed: (0..rng.u8(..6)).map(|_| mixed(rng, 2)).collect(),
            more: (0..rng.u8(..3)).map(|_| (rng.char(..), tree(rng, depth - 1))).collect(),
        },
    }
}

#[rankwise::test(ranks = [2])]
fn any_value_arrives_as_it_was_sent(world: &Comm) -> Outcome {
    assert_eq!(world.all_gather_objects(&Some(None::<u8>))?, [Some(None); 2]);
    assert_eq!(world.all_gather_objects(&Some(()))?, [Some(()); 2]);
    let of =
        |seed: u64, rank: usize| tree(&mut fastrand::Rng::with_seed(2 * seed + rank as u64), 3);
    for seed in 0..300 {
        assert_eq!(world.all_gather_objects(&of(seed, world.rank()))?, [of(seed, 0), of(seed, 1)]);
    }
    Ok(())
}

#[rankwise::test(ranks = [1])]
fn a_value_arrives_as_any_type_that_fits(world: &Comm) -> Outcome {
    fn cast<T: de::DeserializeOwned>(comm: &Comm, value: impl Serialize) -> rankwise::Result<T> {
        comm.send_object(0, 0, &value).and_then(|()| comm.receive_object(0, 0))
    }
    struct Bytes;
    impl Serialize for Bytes {
        fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            out.serialize_bytes(&[1, 2, 3])
        }
    }
    /// Its visitor makes a `Vec<u8>` too, but not as serde's own does.
    struct Doubled(Vec<u8>);
    impl<'de> Deserialize<'de> for Doubled {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            input.deserialize_seq(Self(Vec::new())).map(Self)
        }
    }
    impl<'de> de::Visitor<'de> for Doubled {
        type Value = Vec<u8>;
        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("bytes")
        }
        fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Vec<u8>, A::Error> {
            while let Some(byte) = items.next_element::<u8>()? {
                self.0.push(2 * byte);
            }
            Ok(self.0)
        }
    }
    assert_eq!(cast::<Vec<u64>>(world, vec![1_u8, 200])?, [1, 200]);
    assert_eq!(cast::<(f64, Option<i8>)>(world, vec![3_u32, 4])?, (3.0, Some(4)));
    assert_eq!(cast::<Grams>(world, Some(5))?, Grams(5));
    assert_eq!(cast::<Vec<u8>>(world, Bytes)?, [1, 2, 3]);
    refused(cast::<[u8; 2]>(world, Bytes), Data, &["more bytes"]);
    refused(cast::<[u8; 2]>(world, vec![1_u8, 2, 0]), Data, &["more items"]);
    refused(cast::<(u8,)>(world, (1, "two")), Data, &["more items"]);
    assert_eq!(cast::<Vec<u64>>(world, vec![7_u8; 100])?, [7; 100]);
    assert_eq!(cast::<Doubled>(world, vec![7_u8; 100])?.0, [14; 100]);
    refused(cast::<Vec<u8>>(world, vec![1, 256]), Data, &["256"]);
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn what_serde_cannot_decode_is_an_error_on_all(world: &Comm) -> Outcome {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Seed {
        Wide { bits: u128 },
    }
    on_every_path(world, |comm| {
        let own = || Seed::Wide { bits: u128::MAX - comm.rank() as u128 };
        let mut seed = own();
        refused(comm.broadcast_object(0, &mut seed), Data, &["rank 1: ", "from rank 0", "u128"]);
        assert_eq!(seed, own());
        refused(comm.gather_objects(1, &seed), Data, &["gather_objects at", "rank 1: ", "u128"]);
        Ok(())
    })
}

#[rankwise::test(ranks = [1, 2, 3])]
fn objects_go_round_a_ring_without_blocking(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
        let long = |rank| input(1, rank, 40_000, |bits| bits);
        let request = comm.start_send_object(next, 4, &long(rank))?;
        assert!(comm.receive_object::<Vec<u64>>(before, rankwise::AnyTag)? == long(before));
        request.wait()?;
        let said = ["start_send_object at", "it broke"];
        refused(comm.start_send_object(next, 5, &Fragile(true)), Data, &said);
        refused(comm.receive_object::<Fragile>(before, 5), Data, &said[1..]);
        Ok(())
    })
}

/// Fails to encode if it is `true`.
#[derive(Clone, Debug, Deserialize)]
struct Fragile(bool);

impl Serialize for Fragile {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.0 { Err(ser::Error::custom("it broke")) } else { out.serialize_bool(false) }
    }
}

#[rankwise::test(ranks = [3])]
fn one_ranks_mistake_is_an_error_on_all(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let me = comm.rank();
        let mut own = Fragile(me == 1);
        let each = [Fragile(false), Fragile(false), own.clone()];
        let said = |call| [call, "objects.rs:", "rank 1: cannot encode", "Fragile: it broke"];
        refused(comm.broadcast_object(1, &mut own), Data, &said("broadcast_object at"));
        refused(comm.gather_objects(0, &own), Data, &said("gather_objects at"));
        refused(comm.all_gather_objects(&own), Data, &said("all_gather_objects at"));
        refused(comm.scatter_objects(1, Some(&each)), Data, &said("scatter_objects at"));
        refused(comm.all_to_all_objects(&each), Data, &said("all_to_all_objects at"));
        match me {
            0 => refused(comm.receive_object::<Fragile>(1, 0), Data, &said("receive_object at")),
            1 => refused(comm.send_object(0, 0, &own), Data, &["send_object at", "it broke"]),
            _ => {}
        }
        let few = &[1, 2, 3][..if me == 2 { 2 } else { 3 }];
        refused(comm.all_to_all_objects(few), Argument, &["rank 2", "2 parts for 3 ranks"]);
        refused(comm.scatter_objects(2, Some(few)), Argument, &["2 parts for 3 ranks"]);
        refused(comm.scatter_objects::<i32>(0, None), Argument, &["passed None"]);
        refused(comm.gather_objects(3, &0), Argument, &["root 3"]);
        refused(comm.send_object(3, 0, &0), Argument, &["destination 3"]);
        refused(comm.receive_any_object::<i32>(-1), Argument, &["tag -1"]);

        let mut kept = vec![7, 8];
        let outcome = match me {
            0 => comm.broadcast_object(0, &mut (1, "two".to_owned())),
            _ => comm.broadcast_object(0, &mut kept),
        };
        refused(outcome, Data, &["rank 1: ", "from rank 0", "Vec<i32>"]);
        assert_eq!(kept, [7, 8]);
        assert_eq!(comm.all_gather_objects(&me)?, [0, 1, 2]);
        Ok(())
    })
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Chain {
    End,
    Link(Box<Chain>),
}

#[derive(Serialize, Deserialize)]
struct Endless(Option<Box<Endless>>);

/// Believes the length that a sequence claims, as some collections do.
struct Trusting;

impl<'de> Deserialize<'de> for Trusting {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self)
    }
}

impl<'de> de::Visitor<'de> for Trusting {
    type Value = Self;
    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a sequence")
    }
    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        panic!("would allocate {:?} items", items.size_hint())
    }
}

#[rankwise::test(ranks = [1])]
fn a_damaged_message_is_an_error(world: &Comm) -> Outcome {
    fn read<T: de::DeserializeOwned>(comm: &Comm, bytes: &[u8]) -> rankwise::Result<T> {
        let send = comm.start_send(0, 0, bytes.to_vec())?;
        let value = comm.receive_object(0, 0);
        send.wait().and(value)
    }
    let good = b"\x09\x07\x02ab\x07\x01c\0";
    on_every_path(world, |comm| {
        assert_eq!(read::<Vec<String>>(comm, good)?, ["ab", "c"]);
        for len in 0..good.len() {
            refused(read::<Vec<String>>(comm, &good[..len]), Data, &["objects.rs:", "cut short"]);
        }
        refused(read::<u8>(comm, b"\x10\x01\x02\x03"), Data, &["2 bytes follow"]);
        refused(read::<u8>(comm, good), Data, &["9 bytes from rank 0 are no u8"]);
        refused(read::<String>(comm, b"\x07\x01\xff"), Data, &["String"]);
        for start in [&b"\x07\xff"[..], b"\x08\xff", b"\x09\x0a\x1b"] {
            refused(
                read::<Trusting>(comm, &[start, &[127; 8], &[0]].concat()),
                Data,
                &["cut short"],
            );
        }
        refused(read::<Chain>(comm, &b"\x0b\x07\x04Link".repeat(20_000)), Data, &["256 levels"]);
        refused(read::<Endless>(comm, &[3; 20_000]), Data, &["1024 options"]);
        refused(read::<Endless>(comm, good), Data, &["1024 options"]);
        Ok(())
    })?;

    let (mut rng, mut errors) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut bytes = *good;
        bytes[rng.usize(..good.len())] = rng.u8(..);
        errors += usize::from(read::<Vec<String>>(world, &bytes).is_err_and(|e| e.kind() == Data));
    }
    assert!(errors > 1000, "only {errors} were refused");

    let chain = |len| (0..len).fold(Chain::End, |rest, _| Chain::Link(Box::new(rest)));
    assert_eq!(world.all_gather_objects(&chain(256))?, [chain(256)]);
    refused(world.all_gather_objects(&chain(257)), Data, &["cannot encode", "256 levels"]);
    // To drop these would overflow the stack too.
    let deep = ManuallyDrop::new(chain(200_000));
    refused(world.all_gather_objects(&*deep), Data, &["cannot encode", "256 levels"]);
    let deep = (0..200_000).fold(Endless(None), |rest, _| Endless(Some(Box::new(rest))));
    refused(world.all_gather_objects(&*ManuallyDrop::new(deep)), Data, &["1024 options"]);
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn checked_mode_names_both_calls(world: &Comm) -> Outcome {
    let comm = world.with_settings(Settings::new().check(true))?;
    let outcome = match comm.rank() {
        0 => comm.broadcast_object(0, &mut 1),
        _ => comm.gather_objects(0, &1).map(drop),
    };
    let at = |call, up| format!("{call} at {}:{}", file!(), line!() - up);
    refused(outcome, Mismatch, &[&at("broadcast_object", 3), &at("gather_objects", 2)]);
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn the_users_code_runs_outside_the_call(world: &Comm) -> Outcome {
    struct Talkative<'a>(&'a Comm);
    impl Serialize for Talkative<'_> {
        fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            self.0.all_gather_objects(&self.0.rank()).unwrap().serialize(out)
        }
    }
    let peer = 1 - world.rank();
    world.send_object(peer, 0, &Talkative(world))?;
    assert_eq!(world.receive_object::<Vec<usize>>(peer, 0)?, [0, 1]);
    Ok(())
}
