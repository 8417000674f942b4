//! The calls of the feature `serde`.

use std::collections::BTreeMap;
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
    assert_eq!(world.all_gather_objects(&Some(None::<u8>))?, [None, None]);
    Ok(())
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
        refused(comm.all_to_all_objects(few), Argument, &["rank 2", "2 values for 3 ranks"]);
        refused(comm.scatter_objects(2, Some(few)), Argument, &["2 values for 3 ranks"]);
        refused(comm.scatter_objects::<i32>(0, None), Argument, &["passed None"]);
        refused(comm.gather_objects(3, &0), Argument, &["root 3"]);
        refused(comm.send_object(3, 0, &0), Argument, &["destination 3"]);
        refused(comm.receive_any_object::<i32>(-1), Argument, &["tag -1"]);

        let mut kept = vec![7, 8];
        match me {
            0 => comm.broadcast_object(0, &mut (1, "two".to_owned()))?,
            _ => refused(comm.broadcast_object(0, &mut kept), Data, &["rank 0", "Vec<i32>"]),
        }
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
    let good = b"\x92\xa2ab\xa1c";
    on_every_path(world, |comm| {
        assert_eq!(read::<Vec<String>>(comm, good)?, ["ab", "c"]);
        for len in 0..good.len() {
            refused(read::<Vec<String>>(comm, &good[..len]), Data, &["objects.rs:", "cut short"]);
        }
        refused(read::<u8>(comm, b"\x01\x02\x03"), Data, &["2 bytes follow"]);
        refused(read::<u8>(comm, good), Data, &["6 bytes from rank 0 are no u8"]);
        refused(read::<String>(comm, b"\xa1\xff"), Data, &["String"]);
        for marker in [0xc6, 0xc9, 0xdb, 0xdd, 0xdf] {
            refused(read::<Trusting>(comm, &[marker, 255, 255, 255, 255, 1]), Data, &["cut short"]);
        }
        refused(read::<Chain>(comm, &b"\x81\xa4Link".repeat(20_000)), Data, &["256 levels"]);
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
