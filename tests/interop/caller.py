"""Passes mpi4py's communicators to the Rust library whose path is the argument."""

import ctypes
import math
import sys

from mpi4py import MPI

library = ctypes.CDLL(sys.argv[1])
has_raw_handles = hasattr(library, "sum_from_c")
if has_raw_handles:
    handle = ctypes.c_int if MPI._sizeof(MPI.Comm) == 4 else ctypes.c_void_p
    library.sum_from_c.argtypes = [handle, ctypes.c_double]
    library.sum_from_c.restype = ctypes.c_double
library.sum_from_fortran.argtypes = [ctypes.c_int, ctypes.c_double]
library.sum_from_fortran.restype = ctypes.c_double

world = MPI.COMM_WORLD
own = world.rank + 0.5
half = world.Split(world.rank % 2)
for comm in [half, world, half]:
    expected = comm.allreduce(own)
    assert not has_raw_handles or library.sum_from_c(comm.handle, own) == expected
    assert library.sum_from_fortran(comm.py2f(), own) == expected
assert math.isnan(library.sum_from_fortran(MPI.COMM_NULL.py2f(), own))
half.Free()

# mpi4py finalizes MPI when the interpreter exits.
sys.stdout.write(f"rank {world.rank} is done\n")
