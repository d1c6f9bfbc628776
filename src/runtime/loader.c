/* A linker for the few relocations that kernels use. Pages are never writable and executable. */
#include "runtime/loader.h"

#include "base/platform.h"
#include "runtime/perf_map.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

/* Each outside function gets a jump to it, within reach of a short call. */
enum { STUB_BYTES = 16, STUB_ADDRESS = 8, STUB_COUNT = LIBM_COUNT + 2 };

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64 };
static const uint8_t stub_code[STUB_ADDRESS] = {0xFF, 0x25, 2, 0, 0, 0}; /* jmp *2(%rip) */
#else
enum { MACHINE = EM_AARCH64 };
static const uint32_t stub_code[] = {0x58000050, 0xD61F0200}; /* ldr x16, .+8; br x16 */
#endif

typedef struct image {
    arena *owner;
    char *pages;
    size_t bytes;
} image;

typedef struct outside_function {
    const char *name;
    uintptr_t address;
} outside_function;

static outside_function outside(int number) {
    if (number == LIBM_COUNT) return (outside_function){"memset", (uintptr_t)memset};
    if (number == LIBM_COUNT + 1) return (outside_function){"memcpy", (uintptr_t)memcpy};
    return (outside_function){libm_table[number].name, (uintptr_t)libm_table[number].of_1};
}

static char *stub_for(const image *linked, const char *name) {
    for (int i = 0; i < STUB_COUNT; i++)
        if (!strcmp(outside(i).name, name)) return linked->pages + (size_t)i * STUB_BYTES;
    fail(linked->owner, FRIT_INTERNAL, "a kernel calls %s, which the runtime lacks", name);
}

static void patch(char *where, uint32_t mask, uint64_t bits) {
    uint32_t word;
    memcpy(&word, where, sizeof word);
    word = (word & ~mask) | ((uint32_t)bits & mask);
    memcpy(where, &word, sizeof word);
}

/* An ADR takes the place of the ADRP if it reaches, since on a Cortex-A53 an ADRP at the end of a
 * page may give a later load the wrong address (erratum 843419). */
static void address_page(char *where, uint64_t page) {
    enum { ADR_REACH = 1 << 20 };
    uint64_t distance = page - (uintptr_t)where;
    bool far = distance + ADR_REACH >= 2 * (uint64_t)ADR_REACH;
    if (far) distance = (page >> 12) - ((uintptr_t)where >> 12);
    patch(where, 0xE0FFFFE0,
          (uint64_t)far << 31 | (distance & 3) << 29 | (distance >> 2 & 0x7FFFF) << 5);
}

static void relocate(const image *linked, uint32_t type, char *where, uint64_t target) {
    uint64_t distance = target - (uintptr_t)where, low = target & 0xFFF;
    const uint32_t offset_field = 0xFFFu << 10;
    switch (type) {
    case R_X86_64_64:
    case R_AARCH64_ABS64: memcpy(where, &target, sizeof target); break;
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
    case R_AARCH64_PREL32: patch(where, UINT32_MAX, distance); break;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: patch(where, 0x3FFFFFF, distance >> 2); break;
    case R_AARCH64_ADR_PREL_PG_HI21: address_page(where, target - low); break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: patch(where, offset_field, low << 10); break;
    case R_AARCH64_LDST16_ABS_LO12_NC: patch(where, offset_field, low >> 1 << 10); break;
    case R_AARCH64_LDST32_ABS_LO12_NC: patch(where, offset_field, low >> 2 << 10); break;
    case R_AARCH64_LDST64_ABS_LO12_NC: patch(where, offset_field, low >> 3 << 10); break;
    case R_AARCH64_LDST128_ABS_LO12_NC: patch(where, offset_field, low >> 4 << 10); break;
    default: fail(linked->owner, FRIT_INTERNAL, "a kernel has a relocation of type %u", type);
    }
}

typedef struct object {
    const char *file;
    const Elf64_Shdr *sections;
    int section_count;
    size_t *offsets;   /* in the image, by section; 0 for one that is not loaded */
    size_t begin, end; /* of them all */
} object;

static object lay_out(image *linked, const object_code *code) {
    const Elf64_Ehdr *header = code->bytes;
    if (header->e_machine != MACHINE)
        fail(linked->owner, FRIT_UNSUPPORTED, "the code is for another kind of processor");
    const char *file = code->bytes;
    object made = {file, (const Elf64_Shdr *)(file + header->e_shoff), header->e_shnum,
                   NEW_ARRAY(linked->owner, size_t, header->e_shnum), linked->bytes};
    for (int i = 0; i < made.section_count; i++) {
        const Elf64_Shdr *section = &made.sections[i];
        if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC)) continue;
        size_t alignment = section->sh_addralign > 64 ? section->sh_addralign : 64;
        made.offsets[i] = (linked->bytes + alignment - 1) / alignment * alignment;
        linked->bytes = made.offsets[i] + section->sh_size;
    }
    made.end = linked->bytes;
    return made;
}

static const char *symbol_name(const object *o, const Elf64_Shdr *table, const Elf64_Sym *symbol) {
    return o->file + o->sections[table->sh_link].sh_offset + symbol->st_name;
}

static char *symbol_address(const image *linked, const object *o, const Elf64_Shdr *table,
                            size_t index) {
    const Elf64_Sym *symbol = (const Elf64_Sym *)(o->file + table->sh_offset) + index;
    if (symbol->st_shndx == SHN_UNDEF) return stub_for(linked, symbol_name(o, table, symbol));
    return linked->pages + o->offsets[symbol->st_shndx] + symbol->st_value;
}

static kernel_function *link_object(const image *linked, const object *o) {
    char *entry = NULL;
    for (int i = 0; i < o->section_count; i++)
        if (o->offsets[i])
            memcpy(linked->pages + o->offsets[i], o->file + o->sections[i].sh_offset,
                   o->sections[i].sh_size);
    for (int i = 0; i < o->section_count; i++) {
        const Elf64_Shdr *section = &o->sections[i];
        const void *contents = o->file + section->sh_offset;
        size_t entries = section->sh_entsize ? section->sh_size / section->sh_entsize : 0;
        for (size_t j = 0; section->sh_type == SHT_SYMTAB && j < entries; j++) {
            const Elf64_Sym *symbol = (const Elf64_Sym *)contents + j;
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                !strcmp(symbol_name(o, section, symbol), KERNEL_SYMBOL))
                entry = symbol_address(linked, o, section, j);
        }
        if (section->sh_type != SHT_RELA || !o->offsets[section->sh_info]) continue;
        for (const Elf64_Rela *fix = contents; entries--; fix++) {
            char *target =
                symbol_address(linked, o, &o->sections[section->sh_link], ELF64_R_SYM(fix->r_info));
            relocate(linked, ELF64_R_TYPE(fix->r_info),
                     linked->pages + o->offsets[section->sh_info] + fix->r_offset,
                     (uintptr_t)target + (uint64_t)fix->r_addend);
        }
    }
    if (!entry) fail(linked->owner, FRIT_INTERNAL, "an object has no kernel");
    return (kernel_function *)entry;
}

static void unmap_image(void *resource) {
    const image *linked = resource;
    platform_unmap(linked->pages, linked->bytes);
}

static void name_for_perf(const program *p, const image *linked, const object objects[]) {
    const char **names = kernel_names(p, p->init_memory);
    for (int i = 0; i < p->objects.count; i++)
        perf_map_add(p->init_memory, linked->pages + objects[i].begin,
                     objects[i].end - objects[i].begin, names[i]);
}

kernel_function **load_objects(arena *owner, const program *p) {
    int count = p->objects.count;
    kernel_function **functions = NEW_ARRAY(owner, kernel_function *, count);
    if (!count) return functions;
    image *linked = NEW(owner, image);
    *linked = (image){owner, .bytes = (size_t)STUB_COUNT * STUB_BYTES};
    object *objects = NEW_ARRAY(owner, object, count);
    for (int i = 0; i < count; i++) objects[i] = lay_out(linked, &p->objects.at[i]);
    linked->pages = platform_map(linked->bytes);
    if (!linked->pages) fail_on(owner, error_no_memory());
    arena_defer(owner, unmap_image, linked);
    for (int i = 0; i < STUB_COUNT; i++) {
        char *stub = linked->pages + (size_t)i * STUB_BYTES;
        uintptr_t address = outside(i).address;
        memcpy(stub, stub_code, STUB_ADDRESS);
        memcpy(stub + STUB_ADDRESS, &address, sizeof address);
    }
    for (int i = 0; i < count; i++) functions[i] = link_object(linked, &objects[i]);
    if (!platform_make_executable(linked->pages, linked->bytes))
        fail_on(owner, errno == ENOMEM ? error_no_memory()
                                       : error_new(FRIT_SYSTEM_ERROR,
                                                   "the system does not let generated code run"));
    if (perf_map_is_wanted()) name_for_perf(p, linked, objects);
    return functions;
}
