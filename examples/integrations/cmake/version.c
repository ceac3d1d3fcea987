/* Prints rocBLAS's version, which needs no GPU. */

#include <rocblas/rocblas.h>
#include <stdio.h>

int main(void) {
    char version[64];
    if (rocblas_get_version_string(version, sizeof version) != rocblas_status_success) return 1;
    printf("rocBLAS %s\n", version);
    return 0;
}
