/* Putting a written model into files or memory. */

#include "graph/copy.h"
#include "graph/infer.h"
#include "onnx/writer.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct saving {
    frit_graph *graph;
    const char *path; /* NULL: into `bytes` */
    bool external;
    saved_weights *saved;
    arena *memory;
    span bytes;
    frit_graph *complete; /* a copy with the outputs that ONNX requires */
} saving;

static int required_outputs(const frit_node *node, const op_def *def) {
    if (same_string(def->domain, "ai.onnx.ml")) return node_given_count(node);
    if (*domain_of(def)) return 0;
    if (!fnmatch("@(CausalConvWithState|LinearAttention|TopK)", def->name, FNM_EXTMATCH)) return 2;
    return !def->outputs[1] || !strcmp(def->name, "DynamicQuantizeLinear") ? node_given_count(node)
                                                                           : 1;
}

/* An inferred copy, whose nodes are asked for the outputs that other tools cannot do without. */
static frit_graph *completed_copy(const frit_graph *graph, arena *memory) {
    frit_graph *root = graph_copy(graph, (copier){memory, blob_share});
    graph_infer(root);
    node_list nodes = graph_all_nodes(memory, root);
    EACH (node, nodes) {
        const op_def *def = node_def(*node, inference_operators(root));
        int count = def && !(*node)->opset ? required_outputs(*node, def) : 0;
        for (int i = 0; i < count; i++) node_output(*node, i);
    }
    graph_infer(root);
    return root;
}

static writer written(const saving *job, bool external) {
    const char *slash = external ? strrchr(job->path, '/') : NULL;
    writer self = {{job->memory}, .data = {job->memory}, job->saved};
    if (external)
        self.data_file = arena_format(job->memory, "%s.data", slash ? slash + 1 : job->path);
    write_model(&self, job->complete);
    return self;
}

static span joined(const output *out) {
    uint8_t *start = malloc(out->bytes), *end = start;
    if (!start) fail_on(out->memory, error_no_memory());
    EACH (piece, out->pieces)
        if (piece->bytes) end = mempcpy(end, piece->start, piece->bytes);
    return (span){start, out->bytes};
}

static void save(void *context) {
    saving *job = context;
    job->memory = arena_new_within(job->graph->memory);
    job->complete = completed_copy(job->graph, job->memory);
    writer self = written(job, job->external);
    /* Protocol buffers end there. */
    if (self.out.bytes > INT_MAX && job->path && !job->external) self = written(job, true);
    if (self.out.bytes > INT_MAX)
        fail(job->memory, FRIT_UNSUPPORTED,
             "the model takes %zu bytes, above ONNX's limit of 2 GB%s", self.out.bytes,
             job->path ? "" : "; save it to a file");
    if (!job->path) {
        job->bytes = joined(&self.out);
        return;
    }
    pending_file *model = file_prepare(job->memory, job->path, self.out.pieces, FILE_LASTING);
    if (self.data.bytes)
        file_commit_both(file_prepare(job->memory, arena_format(job->memory, "%s.data", job->path),
                                      self.data.pieces, FILE_LASTING),
                         model);
    else
        file_commit(model);
}

span graph_to_archive(const frit_graph *graph, archive *file) {
    frit_graph *complete = completed_copy(graph, file->memory);
    writer self = {{file->memory}, .archive = file};
    write_model(&self, complete);
    span bytes = joined(&self.out);
    arena_defer(file->memory, free, (void *)bytes.start);
    return bytes;
}

static frit_error *try_saving(saving *job) {
    frit_error *error = arena_try(job->graph ? job->graph->memory : NULL, save, job);
    arena_free(job->memory);
    return error;
}

frit_error *frit_graph_save(frit_graph *graph, const char *path, bool external_data) {
    return try_saving(&(saving){graph, path ? path : "", external_data});
}

void graph_save_beside(frit_graph *graph, const char *path, saved_weights *saved) {
    fail_on(graph->memory, try_saving(&(saving){graph, path, true, saved}));
}

frit_error *frit_graph_serialize(frit_graph *graph, void **out_bytes, size_t *out_size) {
    saving job = {graph};
    frit_error *error = try_saving(&job);
    *out_bytes = (void *)job.bytes.start;
    *out_size = job.bytes.bytes;
    return error;
}
