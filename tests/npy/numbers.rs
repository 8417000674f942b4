//! Files whose numbers or fields are not quite those of the type.

use std::path::Path;

use glam::DVec3;
use half::f16;
use rankwise::ErrorKind::Data;
use rankwise::{AsNumbers, AsPod, Comm, Complex, Datatype, Halo};

use crate::{Cause, Kelvin, Outcome, Step, folder, numpy, quarter, refused, share};

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Atom {
    #[datatype(numbers = [f64; 3])]
    position: DVec3,
    charge: f16,
    id: usize,
}

fn atom(id: usize) -> Atom {
    Atom { position: DVec3::new(id as f64, 0.5, -1.0), charge: f16::from_f32(id as f32 / 4.0), id }
}

type Vector = AsNumbers<nalgebra::Vector3<f32>, [f32; 3]>;

#[rankwise::test(ranks = [1, 3])]
fn numbers_convert_if_all_fit(world: &Comm) -> Outcome {
    let folder = &folder(world, "numbers")?;
    if !numpy(world, "write-numbers", folder)? {
        return Ok(());
    }
    let path = |name: &str| folder.join(format!("{name}.npy"));
    for dtype in ["i1", "u2", "big i4", "i8", "u8", "f2", "big f4", "f8", "c8", "big c16"] {
        let path = &path(&format!("range {dtype}"));
        assert_eq!(world.read_npy::<usize>(path)?, share(world, 5, |at| at));
        assert_eq!(world.read_npy::<i8>(path)?, share(world, 5, |at| at as i8));
        assert_eq!(world.read_npy::<u128>(path)?, share(world, 5, |at| at as u128));
        assert_eq!(world.read_npy::<f64>(path)?, share(world, 5, |at| at as f64));
        assert_eq!(world.read_npy::<f16>(path)?, share(world, 5, |at| f16::from(at as u8)));
        assert_eq!(
            world.read_npy::<Complex<f32>>(path)?,
            share(world, 5, |at| Complex::new(at as f32, 0.0))
        );
        refused(world.read_npy::<bool>(path), Data, path, &["element [2] has 2", "no bool"]);
    }
    for spelling in ["f8", "<d", "float64", "=f8", "double"] {
        assert_eq!(
            world.read_npy::<f64>(path(&format!("spelt {spelling}")))?,
            share(world, 5, quarter)
        );
    }
    assert_eq!(
        world.read_npy::<[f64; 3]>(path("points"))?,
        share(world, 2, |at| [at as f64, 0.0, 0.0])
    );
    let points = world.read_npy::<Vector>(path("points"))?;
    assert!(points.iter().map(|it| it.0.x).eq(share(world, 2, |at| at as f32)));
    assert_eq!(world.read_npy::<Atom>(path("table"))?, share(world, 4, atom));
    assert_eq!(world.read_npy::<u8>(path("flags"))?, share(world, 2, |at| at as u8));
    let special = world.all_gather_ragged(&world.read_npy::<f32>(path("special"))?)?.into_values();
    assert_eq!(format!("{special:?}"), "[-0.0, inf, NaN]");

    macro_rules! refuses {
        ($type:ty, $name:expr, $($part:expr),+) => {
            refused(world.read_npy::<$type>(path($name)), Data, &path($name), &[$($part),+])
        };
    }
    refuses!(i64, "special", "element [1] has inf");
    refuses!(f32, "tenths", "element [1] has 0.1, which '<f4' cannot hold exactly", "type, '<f8'");
    refuses!(u64, "edges", "element [1] has -1");
    refuses!(u128, "edges", "element [1] has -1");
    refuses!(i8, "edges", "element [2] has 128");
    refuses!(f16, "edges", "element [3] has 2049");
    refuses!(f64, "edges", "element [4] has 9007199254740993");
    refuses!(i64, "largest", "element [0] has 18446744073709551615");
    refuses!(f64, "largest", "element [0] has 18446744073709551615");
    refuses!(i64, "power", "element [0] has 9.223372036854776e18");
    refuses!(f64, "wave", "element [1] has 1.0-2.0j");
    refuses!(Cause, "edges", "element [0] has 0, which is no value of the enum");
    refuses!(Atom, "bad table", "element [2] has -7 in its field `id`");
    refuses!(Atom, "flat table", "field `position` has the shape [2], not [3]");
    refuses!(Step, "table", "no field `alive`", "\"index\"");
    refuses!(f64, "table", "has the fields [\"index\", ", "read it as a struct");
    refuses!(Atom, "tenths", "dtype '<f8', and no fields");
    refuses!(AsPod<f16>, "range f2", "`#[datatype(numbers = ..)]`");
    refuses!(i64, "dates", "'<M8[D]'", ".astype('<i8')");

    // The first in the file is not one of rank 0's.
    let grid = world.grid([1, world.size()])?;
    let outcome =
        grid.read_npy(path("two misfits"), [2, 3], Halo::new(0), &mut vec![0_u8; 6 / world.size()]);
    refused(outcome, Data, &path("two misfits"), &["element [0, 2] has -1"]);
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn pod_types_are_stored_as_their_numbers_and_still_read_as_bytes(world: &Comm) -> Outcome {
    let folder = &folder(world, "pod")?;
    let vectors = share(world, 2, |at| nalgebra::Vector3::new(at as f32, 0.0, 0.0));
    world.write_npy(folder.join("atoms.npy"), &share(world, 4, atom))?;
    world.write_npy(folder.join("vectors.npy"), Vector::slice(&vectors))?;
    numpy(world, "check-numbers", folder)?;

    let path = &folder.join("bytes.npy");
    world.write_npy(path, AsPod::slice(&vectors))?;
    assert_eq!(world.read_npy::<Vector>(path)?, Vector::slice(&vectors));
    refused(
        world.read_npy::<AsNumbers<DVec3, [f64; 3]>>(path),
        Data,
        path,
        &["'|V12'", "24 bytes"],
    );
    world.write_npy(path, &AsPod(f16::PI))?;
    assert_eq!(world.read_npy::<f16>(path)?, [f16::PI]);
    refused(world.read_npy::<u16>(path), Data, path, &["'|V2'"]);

    #[derive(Clone, Copy, Datatype)]
    #[repr(C)]
    struct Unusual {
        heat: Kelvin,
        #[datatype(numbers = [f64; 3])]
        speed: DVec3,
    }
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/npy/fixtures/unusual.npy");
    let read = world.read_npy::<Unusual>(stored)?;
    assert!(
        read.iter().map(|it| (it.heat, it.speed)).eq(share(world, 1, |_| (Kelvin(4.5), DVec3::Y)))
    );
    Ok(())
}
