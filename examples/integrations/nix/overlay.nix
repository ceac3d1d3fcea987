# An overlay that adds elfpatch, and an override that gives it patchelf's place in one package:
#
#   pkgs = import <nixpkgs> { overlays = [ (import ./overlay.nix) ]; };
#   pkgs.withElfpatch pkgs.hello
final: prev: {
  elfpatch = final.rustPlatform.buildRustPackage {
    pname = "elfpatch";
    version = (final.lib.importTOML ../../../Cargo.toml).workspace.package.version;
    src = builtins.fetchGit ../../..;
    cargoLock.lockFile = ../../../Cargo.lock;
    # The tests want a dozen outside tools.
    doCheck = false;
  };

  elfpatch-as-patchelf = final.runCommand "elfpatch-as-patchelf" { } ''
    mkdir -p $out/bin
    ln -s ${final.elfpatch}/bin/elfpatch $out/bin/patchelf
  '';

  # First on PATH, the link serves the package's own calls and those of the fixup hooks.
  withElfpatch = package: package.overrideAttrs (old: {
    nativeBuildInputs = [ final.elfpatch-as-patchelf ] ++ (old.nativeBuildInputs or [ ]);
  });
}
