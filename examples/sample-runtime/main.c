/* An application of the sample runtime. The argument stands for the GPU that it finds. */

int sample_gemm(const char *gfx);

int main(int argc, char **argv) {
    return sample_gemm(argc > 1 ? argv[1] : "gfx1100");
}
