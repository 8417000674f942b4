/* The macros of mpi.h that mpi-sys does not bind. */
#include <mpi.h>

#if defined(OPEN_MPI)
#define RANKWISE_OPEN_MPI (OMPI_MAJOR_VERSION * 10000 + OMPI_MINOR_VERSION * 100 + OMPI_RELEASE_VERSION)
#else
#define RANKWISE_OPEN_MPI 0
#endif

#if defined(MPICH_NUMVERSION)
#define RANKWISE_MPICH MPICH_NUMVERSION
#else
#define RANKWISE_MPICH 0
#endif

#if defined(I_MPI_NUMVERSION)
#define RANKWISE_INTEL (I_MPI_NUMVERSION / 100000)
#else
#define RANKWISE_INTEL 0
#endif

extern void *const RANKWISE_IN_PLACE;
extern const MPI_Datatype RANKWISE_BYTE;
extern const int RANKWISE_TAG_UB;
