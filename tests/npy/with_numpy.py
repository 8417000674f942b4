"""NumPy's side of the tests: `write FOLDER` makes files, and `check FOLDER` reads those of rankwise."""

import sys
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


{"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
