//! Each linker lays a file out in its own way.

use super::chain::{BUILT, Chain, EDITED, HOST, Toolchain};
use super::judge::{assert_sound, drop_section_headers, edit};
use super::readelf::Readelf;
use crate::support::tool;

tests![
    bfd_output_takes_every_edit_and_then_strip,
    gold_output_takes_every_edit_and_then_strip,
    lld_output_takes_every_edit_and_then_strip,
    mold_output_takes_every_edit_and_then_strip,
    musl_files_take_every_edit,
    packed_relative_relocations_survive,
    files_bound_at_start_up_take_every_edit,
    files_without_section_headers_take_every_edit,
    files_linked_for_64k_pages_keep_their_alignment,
];

fn takes_every_edit_and_then_strip(linker: &str) {
    tool(&format!("ld.{linker}"));
    let flags = &format!("-g -fuse-ld={linker}");
    let chains = [true, false].map(|pie| Chain::build(Toolchain { flags, pie, ..HOST }));
    let chains = chains.map(|chain| {
        chain.edit();
        (EDITED.map(|file| chain.dir.read(file)), chain)
    });
    for rewriter in ["strip", "strip --strip-debug", "objcopy", "llvm-strip", "llvm-objcopy"] {
        let words: Vec<_> = rewriter.split(' ').collect();
        for (edited, chain) in &chains {
            for (file, bytes) in EDITED.iter().zip(edited) {
                chain.dir.write(file, bytes);
                let ran = chain.dir.tool(words[0], words[1..].iter().chain([file])).ok();
                assert!(ran.stderr.is_empty(), "{ran}");
                assert_sound(&chain.dir, file);
            }
            chain.assert_runs_edited();

            for file in EDITED {
                edit(&chain.dir, &format!("rpath add /after{}", "/strip".repeat(50)), file);
            }
            chain.assert_runs_edited();
        }
    }
}

fn bfd_output_takes_every_edit_and_then_strip() {
    takes_every_edit_and_then_strip("bfd");
}

fn gold_output_takes_every_edit_and_then_strip() {
    takes_every_edit_and_then_strip("gold");
}

fn lld_output_takes_every_edit_and_then_strip() {
    takes_every_edit_and_then_strip("lld");
}

fn mold_output_takes_every_edit_and_then_strip() {
    takes_every_edit_and_then_strip("mold");
}

fn musl_files_take_every_edit() {
    for pie in [true, false] {
        Chain::build(Toolchain { cc: "musl-gcc", pie, ..HOST }).edit();
    }
}

fn packed_relative_relocations_survive() {
    let chain = Chain::build(Toolchain { flags: "-Wl,-z,pack-relative-relocs", ..HOST });
    chain.edit();
    for file in EDITED {
        assert!(Readelf::new(&chain.dir, file).has_tag("RELR"), "{file}");
    }
}

fn files_bound_at_start_up_take_every_edit() {
    Chain::build(Toolchain { flags: "-fno-plt -Wl,-z,now,-z,relro", ..HOST }).edit();
}

fn files_without_section_headers_take_every_edit() {
    for flags in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let chain = Chain::build(Toolchain { flags, ..HOST });
        for file in BUILT {
            drop_section_headers(&chain.dir, file);
        }
        chain.edit();
    }
}

fn files_linked_for_64k_pages_keep_their_alignment() {
    const PAGE: u64 = 0x10000;
    let chain = Chain::build(Toolchain { flags: "-Wl,-z,max-page-size=0x10000", ..HOST });
    chain.edit();
    for file in EDITED {
        let loads = Readelf::new(&chain.dir, file).segments("LOAD");
        assert!(loads.iter().all(|load| load.align == PAGE), "{file}");
        for pair in loads.windows(2) {
            let end = (pair[0].address + pair[0].memory_size).next_multiple_of(PAGE);
            assert!(end <= pair[1].address, "{file}: two segments share a page");
        }
    }
}
