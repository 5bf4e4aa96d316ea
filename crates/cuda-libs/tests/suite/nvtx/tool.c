/* An NVTX tool that writes a line to the file TOOL_LOG for each call. TOOL_REFUSES makes it fail. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint16_t version, size;
    uint32_t category;
    int32_t color_type;
    uint32_t color;
    int32_t payload_type, reserved;
    union { unsigned long long u; long long i; double f; } payload;
    int32_t message_type;
    const char *message;
} Attributes;

static FILE *out;
static uint64_t last_id = 1ull << 40;

static void show(const char *call, const char *domain, const Attributes *a) {
    flockfile(out);
    fprintf(out, "%s %s:%s", call, domain, a->message);
    if (a->version != 3 || a->size != sizeof *a || a->message_type != 1) fprintf(out, " malformed");
    if (a->color_type) fprintf(out, " color %d %x", a->color_type, a->color);
    if (a->category) fprintf(out, " category %u", a->category);
    if (a->payload_type == 1) fprintf(out, " unsigned %llu", a->payload.u);
    if (a->payload_type == 2) fprintf(out, " signed %lld", a->payload.i);
    if (a->payload_type == 3) fprintf(out, " float %g", a->payload.f);
    fprintf(out, "\n");
    funlockfile(out);
}

/* A domain's handle is its name. */
static const char *create(const char *name) { fprintf(out, "create %s\n", name); return strdup(name); }
static void mark_in(const char *d, const Attributes *a) { show("mark", d, a); }
static int push_in(const char *d, const Attributes *a) { show("push", d, a); return 0; }
static int pop_in(const char *d) { return fprintf(out, "pop %s\n", *d ? d : "-"); }
static uint64_t start_in(const char *d, const Attributes *a) { show("start", d, a); return ++last_id; }
static void end_in(const char *d, uint64_t id) { fprintf(out, "end %s:%llx\n", d, (unsigned long long)id); }
static void mark(const Attributes *a) { mark_in("", a); }
static int push(const Attributes *a) { return push_in("", a); }
static int pop(void) { return pop_in(""); }
static uint64_t start(const Attributes *a) { return start_in("", a); }
static void end(uint64_t id) { end_in("", id); }

int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t)) {
    const struct { size_t size; int (*table)(int, void ****, unsigned *); } *callbacks = export_table(1);
    const struct { size_t size; uint32_t version, reserved; void (*set)(uint32_t); } *info = export_table(3);
    out = fopen(getenv("TOOL_LOG"), "w");
    setvbuf(out, NULL, _IOLBF, 0);
    info->set(3);
    fprintf(out, "NVTX %u, sizes %zu %zu %d, ids", info->version, callbacks->size, info->size, !export_table(2));
    void ***tables[8] = {0};
    for (int module = 0; module < 8; module++) {
        unsigned ids = 0;
        if (callbacks->table(module, &tables[module], &ids))
            for (unsigned id = 1; id < ids; id++) *tables[module][id] = NULL;
        fprintf(out, " %u", ids);
    }
    fprintf(out, "\n");
    void ***core = tables[1], ***core2 = tables[5];
    *core[1] = mark, *core[4] = start, *core[7] = end, *core[8] = push, *core[11] = pop;
    if (!getenv("TOOL_HAS_NO_DOMAINS")) {
        *core2[1] = mark_in, *core2[2] = start_in, *core2[3] = end_in;
        *core2[4] = push_in, *core2[5] = pop_in, *core2[12] = create;
    }
    return !getenv("TOOL_REFUSES");
}
