//! Files that patchelf edits too. `linkers` covers strip and objcopy.

use super::chain::{BUILT, Chain, EDITED, HOST, Toolchain};
use super::judge::edit;
use crate::support::Dir;

tests![files_that_patchelf_grew_take_every_edit, patchelf_can_grow_our_files_and_we_can_go_on];

fn grow_with_patchelf(dir: &Dir, files: [&str; 3]) {
    for file in files {
        dir.tool("patchelf", ["--add-rpath", &"/patchelf".repeat(100), file]).ok();
        dir.tool("patchelf", ["--add-needed", "libm.so.6", file]).ok();
    }
}

fn files_that_patchelf_grew_take_every_edit() {
    for pie in [true, false] {
        let chain = Chain::build(Toolchain { pie, ..HOST });
        grow_with_patchelf(&chain.dir, BUILT);
        chain.edit();
    }
}

fn patchelf_can_grow_our_files_and_we_can_go_on() {
    for pie in [true, false] {
        let chain = Chain::build(Toolchain { pie, ..HOST });
        chain.edit();
        grow_with_patchelf(&chain.dir, EDITED);
        chain.assert_runs_edited();
        for file in EDITED {
            edit(&chain.dir, &format!("rpath add {}", "/elfpatch".repeat(500)), file);
        }
        chain.assert_runs_edited();
    }
}
