/* The sample runtime's main library. Like a vendor's, it assumes where it is installed. */

#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HELPER "libamd_comgr.so.0"

/* A .note.dlopen, which tells packaging tools of a library that no DT_NEEDED names. */
#define NEEDS "[{\"soname\":[\"" HELPER "\"],\"priority\":\"required\"}]"
__attribute__((used, section(".note.dlopen"), aligned(4))) static const struct {
    uint32_t owner_size, text_size, type;
    char owner[4], text[sizeof NEEDS];
} note = {4, sizeof NEEDS, 0x407c0c0a, "FDO", NEEDS};

int sample_gemm(const char *gfx) {
    void *helper = dlopen("/opt/rocm/lib/" HELPER, RTLD_NOW);
    if (!helper) {
        fprintf(stderr, "sample: %s\n", dlerror());
        return 1;
    }

    const char *directory = getenv("ROCBLAS_TENSILE_LIBPATH");
    char path[4096], kernel[64] = "";
    snprintf(path, sizeof path, "%s/TensileLibrary_lazy_%s.dat",
             directory ? directory : "/opt/rocm/lib/rocblas/library", gfx);
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%63s", kernel) != 1) {
        fprintf(stderr, "sample: cannot read %s: %s\n", path, file ? "it is empty" : strerror(errno));
        return 1;
    }
    fclose(file);

    void (*launch)(const char *) = (void (*)(const char *))dlsym(helper, "sample_launch");
    launch(kernel);
    return 0;
}
