//! Threads, cancellation and memory.

use super::rig::Rig;

tests![
    many_threads_get_the_same_answers,
    repeated_lookups_take_no_more_memory,
    a_thread_cancelled_in_a_hook_unwinds,
];

fn filled() -> Rig {
    let rig = Rig::new();
    rig.library("root/lib/libx.so.1");
    rig.write("root/lib/rocblas/library/kernels", "");
    rig.write("root/lib/hipblaslt/library/kernels", "");
    rig
}

fn many_threads_get_the_same_answers() {
    filled().expect("race libx.so", &["16 threads were right"]);
}

fn repeated_lookups_take_no_more_memory() {
    let rig = filled();
    rig.expect("growth libx.so", &["grew by 0"]);
    rig.expect("ELFPATCH_STRICT=1 growth libx.so", &["grew by 0"]);
}

fn a_thread_cancelled_in_a_hook_unwinds() {
    filled().same_as_unpatched("cancel /dev/null").prints("cleaned up");
}
