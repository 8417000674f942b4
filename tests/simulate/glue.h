/* What the C files of the simulated program share. main.rs says how the parts fit together. */
#include <mpi.h>

/* simulator.c */
double simulator_meet(void);
void simulator_poll(void);
void simulator_has_progressed(void);

/* scan.c */
int doubling_scan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm);
int doubling_exscan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm);

/* simulator.rs */
void simulate_main(void);
void simulate_aborts(void);
