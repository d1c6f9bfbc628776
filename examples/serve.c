/* What a server needs: models by id, gears, jobs, its own memory and threads, and the plan. */
#include "expect.h"

#include <pthread.h>
#include <stdatomic.h>

enum { WIDTH = 256, ITEMS = 1000, MOST_THREADS = 2 };

static atomic_size_t bytes_lent;

static void *allocate(size_t bytes, void *context) {
    (void)context;
    bytes_lent += bytes;
    return malloc(bytes);
}

static void release(void *memory, size_t bytes, void *context) {
    (void)context;
    bytes_lent -= bytes;
    free(memory);
}

typedef struct errand {
    void (*work)(void *job, int index);
    void *job;
    int index;
} errand;

static void *run_errand(void *context) {
    const errand *own = context;
    own->work(own->job, own->index);
    return NULL;
}

/* A real pool would keep its threads. */
static void run_on_threads(int count, void (*work)(void *, int), void *job, void *context) {
    (void)context;
    pthread_t helper;
    errand second = {work, job, 1};
    expect(count == MOST_THREADS && !pthread_create(&helper, NULL, run_errand, &second),
           "a second thread");
    work(job, 0);
    pthread_join(helper, NULL);
}

static frit_model *add_ranking(frit_session *session, float table[]) {
    frit_graph *g = frit_graph_new("ranking");
    frit_value query = frit_input(g, "query", FRIT_F32, "batch,256");
    frit_value items =
        frit_borrowed_constant(g, &(frit_tensor){FRIT_F32, 2, {WIDTH, ITEMS}, table});
    frit_value scores = frit_op(g, "MatMul", FRIT_IN(query, items));
    frit_value one = frit_constant(g, &(frit_tensor){FRIT_I64, 1, {1}, &(int64_t){1}});
    frit_output(
        g, "best",
        frit_node_output(frit_value_node(frit_op(g, "TopK", FRIT_IN(scores, one))), "Indices"));

    frit_options options = FRIT_OPTIONS_INIT;
    options.id = "ranking";
    options.threads = MOST_THREADS;
    options.gears = &(frit_gear){"batch", (int64_t[]){1, 8}, 2};
    options.gear_count = 1;
    options.compile_later = true;
    frit_model *model;
    expect_success(frit_session_add(session, g, &options, &model));
    frit_graph_free(g);
    expect_success(frit_model_compile(model));
    return model;
}

static void count_success(const frit_error *error, void *count) { *(atomic_int *)count += !error; }

static void cancel_an_endless_loop(frit_session *session) {
    frit_graph *g = frit_graph_new("endless");
    frit_value going = frit_input(g, "going", FRIT_BOOL, "");
    frit_value last = frit_op(g, "Loop", FRIT_IN(NULL, going, going));
    frit_graph *body = frit_node_subgraph(frit_value_node(last), "body");
    frit_input(body, "turn", FRIT_I64, "");
    frit_output(body, "again", frit_input(body, "still", FRIT_BOOL, ""));
    frit_output(body, "next",
                frit_op(body, "Not", FRIT_IN(frit_input(body, "value", FRIT_BOOL, ""))));
    frit_output(g, "last", last);
    frit_model *model;
    expect_success(frit_session_add(session, g, NULL, &model));
    frit_graph_free(g);

    frit_job *job;
    frit_tensor in = {FRIT_BOOL, .data = &(bool){true}}, out = {0};
    expect_success(frit_run_async(model, &in, 1, &out, 1, NULL, NULL, &job));
    frit_job_cancel(job);
    expect_error(frit_job_wait(job), "cancelled");
    frit_job_free(job);
}

int main(void) {
    /* Query i is closest to item 3i. */
    static float table[WIDTH * ITEMS], queries[8 * WIDTH];
    for (int i = 0; i < 8; i++) table[i * ITEMS + 3 * i] = queries[i * WIDTH + i] = 1;
    frit_session *session = frit_session_new_with(&(frit_allocator){allocate, release},
                                                  &(frit_thread_pool){run_on_threads});
    frit_model *model = add_ranking(session, table);

    enum { JOBS = 3 };
    const int batches[JOBS] = {1, 5, 8};
    int64_t best[JOBS][8];
    frit_tensor in[JOBS], out[JOBS];
    frit_job *jobs[JOBS];
    atomic_int successes = 0;
    for (int i = 0; i < JOBS; i++) {
        in[i] = (frit_tensor){FRIT_F32, 2, {batches[i], WIDTH}, queries};
        out[i] = (frit_tensor){.data = best[i], .bytes = sizeof best[i]};
        expect_success(
            frit_run_async(model, &in[i], 1, &out[i], 1, count_success, &successes, &jobs[i]));
    }
    for (int i = 0; i < JOBS; i++) {
        expect_success(frit_job_wait(jobs[i]));
        frit_job_free(jobs[i]);
        expect(best[i][batches[i] - 1] == 3 * (int64_t)(batches[i] - 1), "the closest item");
    }
    expect(successes == JOBS, "a callback for each job");

    char *plan;
    expect_success(frit_model_verify(model));
    expect_success(frit_model_plan(model, false, &plan));
    printf("%s\nthe session holds %zu bytes\n", plan, bytes_lent);
    free(plan);

    cancel_an_endless_loop(session);
    expect_success(frit_session_remove(session, "ranking"));
    frit_session_free(session);
    expect(!bytes_lent, "all memory back");
    return 0;
}
