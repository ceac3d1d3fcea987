/* The sample runtime's helper library. Nothing links to it: it is opened at run time. */

#include <stdio.h>

void sample_launch(const char *kernel) {
    printf("launched %s\n", kernel);
}
