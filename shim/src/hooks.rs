//! The list of hooked functions, shared by the shim, its link stub and this crate.
//!
//! A function that takes a path needs only its line here. `(N, ACCESS)` gives the number of the
//! path argument and how to tell that the call only reads (`runtime/paths.rs`).

/// Calls `$then!` with the list, after any further tokens.
macro_rules! hooks {
    ($then:ident $($first:tt)*) => {
        $then! {
            $($first)*
            // These have a function of their own in `runtime/hooks.rs`.
            own: dlopen dlmopen getenv secure_getenv dladdr pthread_attr_setstacksize;
            // glibc has had these since 2.17.
            libc:
                "open" (0, Flags) "open64" (0, Flags) "__open_2" (0, Flags) "__open64_2" (0, Flags)
                "openat" (1, Flags) "openat64" (1, Flags)
                "__openat_2" (1, Flags) "__openat64_2" (1, Flags)
                "fopen" (0, Mode) "fopen64" (0, Mode)
                "access" (0, Permission) "faccessat" (1, Permission)
                "opendir" (0, Always) "scandir" (0, Always) "scandir64" (0, Always)
                "realpath" (0, Always) "__realpath_chk" (0, Always)
                "canonicalize_file_name" (0, Always)
                "readlink" (0, Always) "__readlink_chk" (0, Always)
                "execv" (0, Always) "execve" (0, Always) "execvp" (0, Always) "execvpe" (0, Always)
                "posix_spawn" (1, Always) "posix_spawnp" (1, Always)
                "popen" (0, Command) "system" (0, Command);
            // glibc 2.33 replaced `__xstat` with `stat`. A file imports only what its glibc has.
            some_libcs:
                "stat" (0, Always) "stat64" (0, Always) "lstat" (0, Always) "lstat64" (0, Always)
                "fstatat" (1, Always) "fstatat64" (1, Always) "statx" (1, Always)
                "__xstat" (1, Always) "__xstat64" (1, Always)
                "__lxstat" (1, Always) "__lxstat64" (1, Always);
            // These are looked up at their first call.
            late:
                // glibc 2.27 gave these a new version, which the shim could not be linked to.
                "glob" (0, Pattern) "glob64" (0, Pattern)
                // These are seldom called, and take less room here than among the linked ones.
                "nftw" (0, Always) "nftw64" (0, Always) "ftw" (0, Always) "ftw64" (0, Always)
                "freopen" (0, Mode) "freopen64" (0, Mode) "readlinkat" (1, Always)
                "execl" (0, Variadic) "execle" (0, Variadic) "execlp" (0, Variadic) "chdir" (0, Always)
                // C++ streams open their files inside libstdc++, which is not patched. These are
                // `filebuf::open`, then the constructor and `open` of `ifstream` and of `fstream`.
                // Each takes a `char *`, a `std::string`, or the `std::string` from before GCC 5.
                "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode" (1, Stream)
                "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode" (1, StringStream)
                "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openERKSsSt13_Ios_Openmode" (1, StringStream)
                "_ZNSt14basic_ifstreamIcSt11char_traitsIcEEC1EPKcSt13_Ios_Openmode" (1, Stream)
                "_ZNSt14basic_ifstreamIcSt11char_traitsIcEEC1ERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode" (1, StringStream)
                "_ZNSt14basic_ifstreamIcSt11char_traitsIcEEC1ERKSsSt13_Ios_Openmode" (1, StringStream)
                "_ZNSt14basic_ifstreamIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode" (1, Stream)
                "_ZNSt14basic_ifstreamIcSt11char_traitsIcEE4openERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode" (1, StringStream)
                "_ZNSt14basic_ifstreamIcSt11char_traitsIcEE4openERKSsSt13_Ios_Openmode" (1, StringStream)
                "_ZNSt13basic_fstreamIcSt11char_traitsIcEEC1EPKcSt13_Ios_Openmode" (1, Stream)
                "_ZNSt13basic_fstreamIcSt11char_traitsIcEEC1ERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode" (1, StringStream)
                "_ZNSt13basic_fstreamIcSt11char_traitsIcEEC1ERKSsSt13_Ios_Openmode" (1, StringStream)
                "_ZNSt13basic_fstreamIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode" (1, Stream)
                "_ZNSt13basic_fstreamIcSt11char_traitsIcEE4openERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode" (1, StringStream)
                "_ZNSt13basic_fstreamIcSt11char_traitsIcEE4openERKSsSt13_Ios_Openmode" (1, StringStream)
                // `std::filesystem`'s `status`, on which `exists` is built, and its `file_size`.
                "_ZNSt10filesystem6statusERKNS_7__cxx114pathE" (0, PathObject)
                "_ZNSt10filesystem6statusERKNS_7__cxx114pathERSt10error_code" (0, PathObject)
                "_ZNSt10filesystem9file_sizeERKNS_7__cxx114pathE" (0, PathObject)
                "_ZNSt10filesystem9file_sizeERKNS_7__cxx114pathERSt10error_code" (0, PathObject)
                // Its `canonical`.
                "_ZNSt10filesystem9canonicalERKNS_7__cxx114pathE" (0, PathToPath)
                "_ZNSt10filesystem9canonicalERKNS_7__cxx114pathERSt10error_code" (0, PathToPath)
                // Its `symlink_status`, and the constructors of its two directory iterators.
                "_ZNSt10filesystem14symlink_statusERKNS_7__cxx114pathE" (0, PathObject)
                "_ZNSt10filesystem14symlink_statusERKNS_7__cxx114pathERSt10error_code" (0, PathObject)
                "_ZNSt10filesystem7__cxx1118directory_iteratorC1ERKNS0_4pathENS_17directory_optionsEPSt10error_code" (1, CopiedPathObject)
                "_ZNSt10filesystem7__cxx1118directory_iteratorC2ERKNS0_4pathENS_17directory_optionsEPSt10error_code" (1, CopiedPathObject)
                "_ZNSt10filesystem7__cxx1128recursive_directory_iteratorC1ERKNS0_4pathENS_17directory_optionsEPSt10error_code" (1, CopiedPathObject)
                "_ZNSt10filesystem7__cxx1128recursive_directory_iteratorC2ERKNS0_4pathENS_17directory_optionsEPSt10error_code" (1, CopiedPathObject);
        }
    };
}
