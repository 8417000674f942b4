"""NumPy's side of the tests: each `write` action makes files in a folder, and each `check` reads those of rankwise."""

import io
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np

FIELDS = [
    ("alive", "?"),
    ("dt", "f8"),
    ("cell", "i2", (2, 3)),
    ("wave", "c8"),
    ("größe", [("cause", "i1"), ("count", "u4")], (2,)),
]


def steps(dtype):
    """The values of `step` in main.rs."""
    array = np.zeros(7, dtype)
    at = np.arange(7)
    array["alive"], array["dt"], array["wave"] = at % 2, at / 8, at - 1j
    array["cell"] = at[:, None, None] - np.arange(6).reshape(2, 3)
    array["größe"]["cause"], array["größe"]["count"] = [-1, 5], at[:, None] << 20
    return array


def cube():
    return np.arange(5 * 4 * 3).reshape(5, 4, 3) / 4


def write(folder):
    def save(name, array, version=None):
        with open(folder / f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)

    for version in (1, 2, 3):
        for order, ends in (("little", "<"), ("big", ">")):
            for axes in "CF":
                array = cube().astype(ends + "f8", order=axes)
                save(f"cube {version} {order} {axes}", array, (version, 0))
            for align in (False, True):
                dtype = np.dtype(FIELDS, align=align).newbyteorder(ends)
                save(f"steps {version} {order} {align}", steps(dtype), (version, 0))
    save("steps reversed", steps(FIELDS[::-1]))
    save("steps titled", steps([(("a title", "alive"), "?"), *FIELDS[1:]]))
    save("large", np.arange(700 * 900, dtype=">u8").reshape(700, 900).copy("F"))
    save("scalar", np.array(2.5))
    save("none", np.zeros((0, 3)))
    save("singles", cube().astype("f4"))
    save("fewer fields", np.zeros(3, FIELDS[:-1]))
    save("bytes", np.array([255], "u1"))
    save("objects", np.array([{}, None]))
    save("bools", np.array([[0, 1], [2, 1]], "u1").view("?"))
    wrong = steps(FIELDS)
    wrong["größe"]["cause"][4, 1] = 3
    save("causes", wrong)
    np.savez(folder / "archive.npz", cube())


def check(folder):
    found = np.load(folder / "steps.npy")
    assert found.dtype == np.dtype(FIELDS, align=True), found.dtype
    assert found["dt"][4] == 0.5
    # The padding too: `steps` begins with zeros.
    assert found.tobytes() == steps(found.dtype).tobytes()
    for name in ("rows", "blocks"):
        found = np.load(folder / f"{name}.npy", mmap_mode="r")
        assert found.dtype == "f8" and np.array_equal(found, cube()), found
    found = np.load(folder / "unusual.npy")[0]
    assert int(found["wide"]["high"]) << 64 | int(found["wide"]["low"]) == -2
    assert found["heat"] == 4.5
    assert list(np.frombuffer(found["speed"], "f8")) == [0, 1, 0]


def state():
    """What `write_state` in archive.rs writes."""
    table = steps(np.dtype(FIELDS, align=True))
    return {
        "steps": table,
        "fields/größe": cube(),
        "none": np.zeros(0, "u1"),
        "step": np.uint64(42),
        "last": table[6],
        "sides": np.array([1.5, 2.5]),
    }


def check_archive(folder):
    assert zipfile.ZipFile(folder / "state.npz").testzip() is None
    found = np.load(folder / "state.npz")
    assert found.files == list(state())
    for name, expected in state().items():
        assert found[name].dtype == expected.dtype, name
        assert found[name].shape == expected.shape, name
        assert (found[name] == expected).all(), name


def npy(descr, shape, data):
    file = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + data


def write_archives(folder):
    large = np.arange(300 * 90 * 5).reshape(300, 90, 5).copy("F")
    for save in (np.savez, np.savez_compressed):
        save(folder / save.__name__, large=large, **{**state(), "step": 42})

    with zipfile.ZipFile(folder / "odd.npz", "w") as archive:
        archive.writestr("bzip2.npy", npy("|u1", (1,), b"a"), zipfile.ZIP_BZIP2)
        archive.writestr("notes", "not an array")
        archive.writestr("pair.npy", npy("|u1", (2,), b"ab"))
        archive.writestr("claim.npy", npy("|u1", (10**9,), b""), zipfile.ZIP_DEFLATED)
    # The last record of the directory now claims all bytes that the header does.
    data = bytearray((folder / "odd.npz").read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 128 + 10**9)
    (folder / "odd.npz").write_bytes(data)


def atoms(position=("f8", 3)):
    """The values of `atom` in numbers.rs, among other fields."""
    dtype = [
        ("index", "i8"),
        ("name", "U3"),
        ("id", "i4"),
        ("made", "M8[s]"),
        ("position", *position),
        ("more", [("tag", "S5"), ("wide", "g")], 2),
        ("charge", "f2"),
    ]
    table = np.zeros(4, dtype)
    table["id"], table["charge"] = np.arange(4), np.arange(4) / 4
    table["position"][:, 0] = np.arange(4)
    table["position"][:, 1:] = [0.5, -1][: position[1] - 1]
    return table


def write_numbers(folder):
    def save(name, *arguments):
        np.save(folder / f"{name}.npy", np.array(*arguments))

    for dtype in ("i1", "u2", ">i4", "i8", "u8", "f2", ">f4", "f8", "c8", ">c16"):
        save(f"range {dtype.replace('>', 'big ')}", range(5), dtype)
    for spelling in ("f8", "<d", "float64", "=f8", "double"):
        path = folder / f"spelt {spelling}.npy"
        path.write_bytes(npy(spelling, (5,), (np.arange(5) / 4).tobytes()))
        assert np.load(path)[4] == 1
    save("points", [[0, 0, 0], [1, 0, 0]])
    save("flags", [False, True])
    save("special", [-0.0, np.inf, np.nan])
    save("tenths", [0, 0.1, 0.2])
    save("edges", [0, -1, 128, 2049, 2**53 + 1])
    save("largest", [2**64 - 1], "u8")
    save("power", [2.0**63])
    save("wave", [1, 1 - 2j])
    save("dates", ["2001-02-03"], "M8[D]")
    save("two misfits", [[0, 0, -1], [-2, 0, 0]])
    save("table", atoms())
    save("flat table", atoms(("f8", 2)))
    wrong = atoms(("f4", 3))
    wrong["id"][2:] = -7
    save("bad table", wrong)


def check_numbers(folder):
    found = np.load(folder / "atoms.npy")
    assert found["charge"].dtype == "f2" and found["position"].dtype == "f8"
    for name in ("position", "charge", "id"):
        assert np.array_equal(found[name], atoms()[name]), name
    found = np.load(folder / "vectors.npy")
    assert found.dtype == "f4" and found.tolist() == [[0, 0, 0], [1, 0, 0]]


globals()[sys.argv[1].replace("-", "_")](Path(sys.argv[2]))
