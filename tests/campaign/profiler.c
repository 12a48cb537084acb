/* A preloaded MPI profiler that counts sends. Handles fit in a word under every MPI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

long sends;

int MPI_Isend(long data, long count, long type, long peer, long tag, long comm, long request) {
    void *library = dlopen(getenv("MPI_MODULE"), RTLD_LAZY);
    int (*send)(long, long, long, long, long, long, long) = dlsym(library, "PMPI_Isend");
    sends++;
    return send(data, count, type, peer, tag, comm, request);
}
