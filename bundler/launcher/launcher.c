/* Starts a program on the bundle's own loader, wherever the bundle lies.
 *
 * The kernel takes only an absolute path, or one from the current directory, for a program's loader.
 * So this static program does the kernel's part: it maps the loader, describes it in the auxiliary
 * vector, and jumps to it. There is no second exec, so /proc/self/exe stays this file, through which
 * the program can start itself again. The real program lies in the same directory.
 *
 * The loader is started as a command, with --argv0 for the user's argv[0], and with --library-path,
 * so that a host's library whose DT_RUNPATH hides the program's DT_RPATH still gets the bundle's libm
 * and libpthread. Before glibc 2.33 it has no --argv0, and this maps the program for it too.
 *
 * Nothing relocates this file, so no pointer may be stored in its data. */

#include <asm/unistd.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

typedef unsigned long word;
enum { LONGEST_PATH = 4096, SETTINGS = 2048, MOST_SEGMENTS = 1024, NO_REPLACE = 0x100000 };

/* The bundler writes five strings here. Four are paths from this file's directory: the real program,
 * the loader, glibc's character set modules, and its locales. The last is for --library-path, or empty. */
static volatile char settings[SETTINGS] = "@elfpatch-launcher@";

/* The bundle's C library reads these in place of GCONV_PATH and, if the bundle has locales, LOCPATH. */
static const char gconv_variable[] = "ELFP_GCONV=", locale_variable[] = "ELFP_LC=";

#if defined __x86_64__
__asm__(".globl _start\n_start: mov %rsp, %rdi\n call launch");

static long call(long number, word a, word b, word c, word d, word e, word f) {
    register word r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

#define JUMP(entry, stack) __asm__ volatile("mov %1, %%rsp\n jmp *%0" : : "a"(entry), "c"(stack), "d"(0) : "memory")
#else
__asm__(".globl _start\n_start: mov x0, sp\n bl launch");

static long call(long number, word a, word b, word c, word d, word e, word f) {
    register word x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    register word x4 __asm__("x4") = e, x5 __asm__("x5") = f, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return x0;
}

#define JUMP(entry, stack) \
    __asm__ volatile("mov sp, %1\n mov x16, %0\n mov x0, 0\n br x16" : : "r"(entry), "r"(stack) : "x0", "x16", "memory")
#endif

/* Copies a string with its NUL, and returns the end of the copy. */
static char *append(char *to, const volatile char *from) {
    while ((*to = *from++)) to++;
    return to;
}

__attribute__((noreturn)) static void fail(const char *path, const char *problem) {
    static char line[2 * LONGEST_PATH + SETTINGS];
    char *end = append(append(append(append(line, path), ": "), problem), "\n");
    call(__NR_write, 2, (word)line, end - line, 0, 0, 0);
    for (;;) call(__NR_exit_group, 127, 0, 0, 0, 0, 0);
}

struct image {
    word base, entry, segments, segment_count;
};

static word map(const char *path, word address, word size, word protection, word flags, long file, word offset) {
    word mapped = call(__NR_mmap, address, size, protection, MAP_PRIVATE | flags, file, offset);
    if (mapped > -4096UL || (address && mapped != address)) fail(path, "cannot map it into memory");
    return mapped;
}

static struct image load(const char *path, word page) {
    static Elf64_Ehdr header;
    static Elf64_Phdr segments[MOST_SEGMENTS];
    long file = call(__NR_openat, AT_FDCWD, (word)path, O_RDONLY, 0, 0, 0);
    if (file < 0) fail(path, "cannot open it; a program works only inside its bundle, so link to it and do not copy it");
    int is_read = call(__NR_pread64, file, (word)&header, sizeof header, 0, 0, 0) == sizeof header;
    long size = header.e_phnum * sizeof *segments;
    if (!is_read || header.e_phnum > MOST_SEGMENTS || call(__NR_pread64, file, (word)segments, size, header.e_phoff, 0, 0) != size)
        fail(path, "it is damaged; make the bundle again");

    word low = -1, high = 0, alignment = page;
    for (Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type != PT_LOAD) continue;
        if (segment->p_vaddr < low) low = segment->p_vaddr & -page;
        if (segment->p_vaddr + segment->p_memsz > high) high = segment->p_vaddr + segment->p_memsz;
        if (segment->p_align > alignment) alignment = segment->p_align;
    }
    word base = 0;
    if (header.e_type == ET_EXEC)
        map(path, low, high - low, PROT_NONE, MAP_ANONYMOUS | NO_REPLACE, -1, 0);
    else
        base = (map(path, 0, high - low + alignment, PROT_NONE, MAP_ANONYMOUS, -1, 0) - low + alignment - 1) & -alignment;

    struct image image = {base, base + header.e_entry, 0, header.e_phnum};
    for (Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type != PT_LOAD) continue;
        word flags = segment->p_flags, start = base + segment->p_vaddr, first_page = start & -page;
        word protection = (flags & PF_R ? PROT_READ : 0) | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
        word file_end = start + segment->p_filesz, end = start + segment->p_memsz;
        if (end > file_end) map(path, first_page, end - first_page, protection, MAP_FIXED | MAP_ANONYMOUS, -1, 0);
        if (!segment->p_filesz) continue;
        map(path, first_page, file_end - first_page, protection, MAP_FIXED, file, segment->p_offset & -page);
        /* .bss starts within the file's last page. */
        for (volatile char *at = (char *)file_end; end > file_end && flags & PF_W && (word)at % page; at++) *at = 0;
        if (header.e_phoff - segment->p_offset < segment->p_filesz) image.segments = start + header.e_phoff - segment->p_offset;
    }
    call(__NR_close, file, 0, 0, 0, 0, 0);
    return image;
}

/* What follows `start` in `text`, or null if `text` does not start so. */
static const char *after(const char *text, const char *start) {
    while (*start && *text == *start) text++, start++;
    return *start ? 0 : text;
}

static word length_of(const volatile char *text) {
    word length = 0;
    while (text[length]) length++;
    return length;
}

/* The kernel's stack has argc, the arguments, 0, the variables, 0, and the auxiliary vector. */
__attribute__((used)) void launch(word *stack) {
    word *variables = stack + stack[0] + 2, *vector = variables, page = 4096;
    const char *users_search = "", *users_locales = "";
    for (const char *value; *vector++;) {
        if ((value = after((char *)vector[-1], "LD_LIBRARY_PATH="))) users_search = value;
        if ((value = after((char *)vector[-1], "LOCPATH="))) users_locales = value;
    }
    word *end = vector, is_privileged = 0;
    for (; end[0] != AT_NULL; end += 2) {
        if (end[0] == AT_PAGESZ) page = end[1];
        if (end[0] == AT_SECURE) is_privileged = end[1];
    }

    char directory[LONGEST_PATH + 1];
    long length = call(__NR_readlinkat, AT_FDCWD, (word) "/proc/self/exe", (word)directory, LONGEST_PATH, 0, 0);
    if (length <= 0) fail("/proc/self/exe", "cannot read it, and so cannot find the bundle; mount /proc");
    directory[length] = 0;
    /* Whoever links to this file would choose its directory, and so the code that gets the privileges. */
    if (is_privileged)
        fail(directory, "a program with its own libc cannot be setuid or setgid, or have capabilities; bundle it without --own-libc");
    while (length && directory[length - 1] != '/') length--;
    directory[length] = 0;
    /* glibc splits the paths to its character sets and locales at each colon. */
    for (long at = 0; at < length; at++)
        if (directory[at] == ':') fail(directory, "a bundle with its own libc cannot lie in a path with a colon; rename or move it");

    /* The new strings and the new stack lie in this frame, which is never left. */
    const volatile char *setting = settings;
    word size = 4 * length + sizeof gconv_variable + sizeof locale_variable + SETTINGS;
    char *paths[3], *text = __builtin_alloca(size + length_of(users_search) + length_of(users_locales) + 2);
    for (int i = 0; i < 3; i++, setting += length_of(setting) + 1) {
        paths[i] = text;
        text = append(append(append(text, i == 2 ? gconv_variable : ""), directory), setting) + 1;
    }
    char *locales = text;
    text = append(append(append(text, locale_variable), users_locales), *users_locales ? ":" : "");
    text = append(append(text, directory), setting) + 1;
    setting += length_of(setting) + 1;
    char *search = text;
    append(append(append(search, setting), *users_search ? ":" : ""), users_search);

    int is_command = *setting && stack[0];
    struct image loader = load(paths[1], page), program = is_command ? loader : load(paths[0], page);

    enum { MORE_ARGUMENTS = 5 };
    word *copy = __builtin_alloca_with_align((end - stack + 4 + MORE_ARGUMENTS) * sizeof(word), 128), *from = stack;
    volatile word *to = copy;
    if (is_command) {
        *to++ = *from++ + MORE_ARGUMENTS;
        *to++ = (word)paths[1];
        *to++ = (word) "--library-path";
        *to++ = (word)search;
        *to++ = (word) "--argv0";
        *to++ = *from++;
        *to++ = (word)paths[0];
    }
    for (; from < vector - 1; from++)
        if (from < variables || !(after((char *)*from, gconv_variable) || after((char *)*from, locale_variable))) *to++ = *from;
    *to++ = (word)paths[2];
    *to++ = (word)locales;
    *to++ = 0;
    for (from = vector; from <= end; from += 2) {
        *to++ = from[0];
        *to++ = from[0] == AT_PHDR                  ? program.segments
                : from[0] == AT_PHNUM               ? program.segment_count
                : from[0] == AT_ENTRY               ? program.entry
                : from[0] == AT_BASE && !is_command ? loader.base
                                                    : from[1];
    }
    JUMP(loader.entry, copy);
}
