/* An offload bundle, in .data: the magic, a count, then offset, size and id of each entry. */
.macro entry code, id
    .quad \code - bundle, 8, 2f - 1f
1:  .ascii "\id"
2:
.endm

    .data
bundle:
    .ascii "__CLANG_OFFLOAD_BUNDLE__"
    .quad 3
    entry host, "host-x86_64-unknown-linux-gnu-"
    entry first, "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
    entry second, "hipv4-amdgcn-amd-amdhsa--gfx1100"
    .balign 8
host:   .quad 1
first:  .quad 2
second: .quad 3
