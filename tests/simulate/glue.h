/* What the C files of the simulated program share. main.rs says how the parts fit together. */
#include <mpi.h>

/* simulator.c */
void simulator_start(void);
double simulator_meet(void);
void simulator_poll(void);
void simulator_has_progressed(void);

/* scan.c */
int doubling_scan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm);
int doubling_exscan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm);

/* main.rs */
int simulate_main(int argc, char **argv);
void simulate_aborts(void);
