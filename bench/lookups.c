// lookups LIBRARY NAMES: looks up each line of NAMES with dlsym, and prints the seconds per lookup
// of the fastest pass. A name that is not found is a failure.
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

enum { MOST_NAMES = 1 << 20, PASSES = 10 };

static char *names[MOST_NAMES];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int fail(const char *why) {
    fprintf(stderr, "lookups: %s\n", why);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 3) return fail("usage: lookups LIBRARY NAMES");
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return fail(dlerror());
    FILE *list = fopen(argv[2], "r");
    if (!list) return fail("cannot open the list of names");
    int count = 0;
    while (count < MOST_NAMES && fscanf(list, "%ms", &names[count]) == 1) count++;

    double fastest = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        double start = now();
        for (int i = 0; i < count; i++)
            if (!dlsym(library, names[i])) return fail(names[i]);
        double took = now() - start;
        if (pass == 0 || took < fastest) fastest = took;
    }
    printf("%g\n", fastest / count);
    return 0;
}
