/* The tables of commands and options, and the help that is made from them. */
#include "options.h"

#include "report.h"

#include <stdlib.h>

const command_facts command_table[COMMAND_COUNT] = {
    [COMMAND_RUN] = {"run", "MODEL -i NAME=FILE... [-o DIR]", "run a model on files",
                     "Runs an ONNX or .frit model once, and writes each output to DIR/OUTPUT.npy.",
                     "  frit run model.onnx -i input_ids=ids.npy attention_mask=mask.npy -o out\n"
                     "  frit run model.onnx -i x=x.npy --fetch /encoder/Add_output_0\n"},
    [COMMAND_COMPILE] =
        {"compile", "MODEL -o OUT.frit [--target NAME]...",
         "write its graph, weights and code to one file",
         "Writes a model's graph, weights and code to one file, which the small\n"
         "runtime can load. -i makes an input a constant, and --shape fixes its shape.",
         "  frit compile model.onnx -o model.frit\n"
         "  frit compile model.onnx -o arm.frit --target aarch64 --shape x=1x128\n"},
    [COMMAND_BENCH] = {"bench", "MODEL [--profile]", "measure its latency, or each kernel's",
                       "Measures a model's latency. Inputs that are not given are made up.",
                       "  frit bench model.onnx --shape input_ids=1x128\n"
                       "  frit bench model.onnx --shape input_ids=1x128 --profile -o trace.json\n"},
    [COMMAND_INSPECT] =
        {"inspect", "MODEL [--json | --html]", "show its inputs, outputs, operators and plan",
         "Shows a model's inputs, outputs, operators and plan. With -i or --shape,\n"
         "the plan is for those sizes.",
         "  frit inspect model.onnx --loops\n"
         "  frit inspect model.onnx --shape input_ids=1x128 --html -o model.html\n"},
    [COMMAND_CHECK] = {"check", "MODEL [-i NAME=FILE...]",
                       "find the first node that is wrong, and the first NaN",
                       "Compares each value of the compiled model with the interpreter's or, with\n"
                       "--precision, with full precision. Inputs that are not given are made up.\n"
                       "The exit status is 1 if a node differs or gives NaN.",
                       "  frit check model.onnx -i input_ids=ids.npy\n"
                       "  frit check model.onnx -i input_ids=ids.npy --precision bf16\n"},
    [COMMAND_OPS] = {"ops", "[--json]", "list the operators and passes, and who supplies each",
                     "Lists the operators and passes, and who supplies each.",
                     "  frit ops --package operators/acme.so\n"},
};

#define IN(name) (1u << COMMAND_##name)
enum { ALL = (1 << COMMAND_COUNT) - 1, MODELS = ALL & ~IN(OPS), LOADING = MODELS & ~IN(CHECK) };

const option_facts option_table[] = {
    {'i', "input", "NAME=FILE", MODELS, "an input: .npy, .pb (ONNX TensorProto) or raw .bin"},
    {SHAPE, "shape", "NAME=1x128", MODELS, "the shape of an input that is raw or has no file"},
    {'o', "output", "DIR", IN(RUN), "where outputs go (default: the current folder)", true},
    {'o', "output", "FILE", IN(COMPILE), "the .frit file", true},
    {'o', "output", "FILE", IN(BENCH), "the trace (default: frit-trace.json)", true},
    {'o', "output", "FILE", IN(INSPECT), "the page (default: standard output)", true},
    {RAW, "raw", NULL, IN(RUN), "write raw .bin files", true},
    {RUNS, "runs", "N", IN(BENCH), "timed runs (default: as many as fit in a second)", true},
    {PROFILE, "profile", NULL, IN(BENCH), "time each kernel, and write a trace for Perfetto", true},
    {LOOPS, "loops", NULL, IN(INSPECT), "show each task's loops", true},
    {ASSEMBLY, "assembly", NULL, IN(INSPECT), "show each kernel's machine code", true},
    {HTML, "html", NULL, IN(INSPECT), "write a page with the graph, kernels and memory", true},
    {TOLERANCE, "tolerance", "X", IN(CHECK), "the largest relative error (default: by dtype)",
     true},
    {JSON, "json", NULL, ALL, "print JSON"},
    {FETCH, "fetch", "NAME", LOADING, "make a value or a node one more output; repeatable", true},
    {DUMP, "dump", "DIR", LOADING, "write each stage of the compilation there", true},
    {THREADS, "threads", "N", MODELS, "default: every core that the process may use"},
    {DEVICE, "device", "NAME", MODELS, "cpu, cuda or cuda:N"},
    {TARGET, "target", "NAME", MODELS & ~IN(COMPILE),
     "such as x86-64-v3 or cuda:sm_90 (default: the best)"},
    {TARGET, "target", "NAME", IN(COMPILE), "such as x86-64-v3; repeatable (default: all levels)"},
    {PRECISION, "precision", "NAME", MODELS, "f32; or for products bf16, declared or tf32"},
    {EXACT, "exact", "NODE", MODELS, "a node that --precision leaves alone; repeatable"},
    {GEAR, "gear", "SYMBOL=1,8", MODELS, "sizes that each get code of their own; repeatable"},
    {STATE, "state", "IN=OUT", MODELS, "an output that is kept as the next run's input"},
    {LAYOUT, "layout", "NAME=NHWC", MODELS, "the layout in which an input or output is held"},
    {ENGINE, "engine", "NODE=NAME", MODELS, "generated, library, package or a package's name"},
    {DISABLE_PASS, "disable-pass", "NAME", MODELS, "a pass to leave out; `frit ops` lists them"},
    {PACKAGE, "package", "FILE", ALL, "an operator package, after those of FRIT_OP_PATH"},
    {NO_CACHE, "no-cache", NULL, MODELS, "neither read nor write the compile cache"},
    {INTERPRET, "interpret", NULL, LOADING & ~IN(COMPILE), "use the reference interpreter; slow"},
    {'h', "help", NULL, ALL, "print this"},
    {VERSION, "version"},
    {0},
};

static void say_overview(void) {
    for (int i = 0; i < COMMAND_COUNT; i++)
        say("%s frit %s %s\n", i ? "      " : "Usage:", command_table[i].name,
            command_table[i].usage);
    say("\n");
    for (int i = 0; i < COMMAND_COUNT; i++)
        say("  %-9s %s\n", command_table[i].name, command_table[i].summary);
    say("\nExample:\n%s\n", command_table[COMMAND_BENCH].examples);
    say("`frit COMMAND --help` lists a command's options, and `frit --version` gives the release.\n"
        "Exit status: 0; 1 for a bad model or input; 2 for bad usage.\n");
}

static void say_option(const option_facts *option) {
    bool has_letter = option->code < SHAPE;
    char *spelling = format_text("--%s %s", option->name, option->value ? option->value : "");
    say("  %c%c%c %-20s %s\n", has_letter ? '-' : ' ', has_letter ? option->code : ' ',
        has_letter ? ',' : ' ', spelling, option->help);
    free(spelling);
}

void say_help(command which) {
    if (which == COMMAND_COUNT) {
        say_overview();
        return;
    }
    const command_facts *facts = &command_table[which];
    say("Usage: frit %s %s\n\n%s\n\nExample:\n%s\nOptions:\n", facts->name, facts->usage,
        facts->details, facts->examples);
    for (const option_facts *option = option_table; option->name; option++)
        if (option->commands >> which & 1) say_option(option);
}
