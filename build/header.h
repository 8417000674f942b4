/* The preprocessor turns the last line into the Rust value `Header` of src/sys/symbols/linked.rs. */
#include <mpi.h>

#ifndef OPEN_MPI
#define OMPI_MAJOR_VERSION 0
#define OMPI_MINOR_VERSION 0
#define OMPI_RELEASE_VERSION 0
#endif

#ifndef MPICH_NUMVERSION
#define MPICH_NUMVERSION 0
#endif

#ifndef I_MPI_NUMVERSION
#define I_MPI_NUMVERSION 0
#endif

Header { open_mpi: [OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION], mpich: MPICH_NUMVERSION, intel: I_MPI_NUMVERSION }
