"""A rule that edits one ELF file."""

load(":toolchain.bzl", "TOOLCHAIN_TYPE", "find_elfpatch")

# Each attribute with the flag of `elfpatch edit` that it sets.
_STRINGS = {
    "execstack": "--execstack",
    "interpreter": "--set-interpreter",
    "renamed_versions": "--renamed-versions",
    "rpath_tag": "--rpath-tag",
    "set_rpath": "--set-rpath",
    "soname": "--set-soname",
}
_LISTS = {
    "add_needed": "--add-needed",
    "add_needed_last": "--add-needed-last",
    "clear_versions": "--clear-version",
    "remove_needed": "--remove-needed",
}
_PATH_LISTS = {
    "add_rpath": "--add-rpath",
    "allowed_prefixes": "--allowed-prefixes",
}
_DICTS = {
    "rename_dynamic_symbols": "--rename-sym",
    "replace_needed": "--replace-needed",
}
_SWITCHES = {
    "remove_rpath": "--remove-rpath",
    "shrink_rpath": "--shrink-rpath",
    "strict": "--strict",
}

# The default of `set_rpath`, which tells it from an empty string.
_UNSET = "<unset>"

def _edits(attr):
    if not attr.set_rpath:
        fail("`set_rpath` is empty. To drop the run path, say `remove_rpath = True`; to keep it, leave `set_rpath` out")
    flags = []
    for name, flag in _STRINGS.items():
        if getattr(attr, name) not in ("", _UNSET):
            flags.append("%s=%s" % (flag, getattr(attr, name)))
    for name, flag in _LISTS.items():
        flags.extend(["%s=%s" % (flag, value) for value in getattr(attr, name)])
    for name, flag in _PATH_LISTS.items():
        if getattr(attr, name):
            flags.append("%s=%s" % (flag, ":".join(getattr(attr, name))))
    for name, flag in _DICTS.items():
        for old, new in getattr(attr, name).items():
            flags.extend([flag, old, new])
    for name, flag in _SWITCHES.items():
        if getattr(attr, name):
            flags.append(flag)
    return flags

def _patch_elf_impl(ctx):
    out = ctx.outputs.out
    if not out:
        out = ctx.actions.declare_file("%s/%s" % (ctx.label.name, ctx.attr.soname or ctx.file.src.basename))
    args = ctx.actions.args()
    args.add_all(["edit", "--quiet"] + _edits(ctx.attr))
    args.add_all(ctx.files.rename_map, format_each = "--rename-map=%s")
    args.add_all(["--output", out, "--", ctx.file.src])
    ctx.actions.run(
        executable = find_elfpatch(ctx),
        arguments = [args],
        inputs = [ctx.file.src] + ctx.files.rename_map,
        outputs = [out],
        mnemonic = "PatchElf",
        progress_message = "Patching %{input}",
        toolchain = TOOLCHAIN_TYPE,
    )
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

patch_elf = rule(
    implementation = _patch_elf_impl,
    doc = "Writes an edited copy of a library or program, with every edit of `elfpatch edit`.",
    attrs = {
                "out": attr.output(doc = "Default: NAME/SONAME, or NAME/ and the source's file name."),
                "rename_map": attr.label(allow_single_file = True, doc = "A file with `OLD NEW` on each line."),
                "src": attr.label(allow_single_file = True, mandatory = True),
            } |
            {name: attr.string(doc = flag, default = _UNSET if name == "set_rpath" else "") for name, flag in _STRINGS.items()} |
            {name: attr.string_list(doc = flag) for name, flag in (_LISTS | _PATH_LISTS).items()} |
            {name: attr.string_dict(doc = flag) for name, flag in _DICTS.items()} |
            {name: attr.bool(doc = flag) for name, flag in _SWITCHES.items()},
    toolchains = [TOOLCHAIN_TYPE],
)
