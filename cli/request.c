/* Parsing the command line. */
#include "request.h"

#include "files.h"
#include "report.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OPERAND = 1 };

#define COMMANDS "run, compile, bench, inspect, check"

/* Moves `*text` past a number; gives -1 if there is none or it is too large. */
static int64_t take_number(const char **text) {
    if (!isdigit((unsigned char)**text)) return -1;
    errno = 0;
    int64_t value = strtoll(*text, (char **)text, 10);
    return errno ? -1 : value;
}

static int parse_count(const char *option, const char *text, int least) {
    const char *at = text;
    int64_t value = take_number(&at);
    if (*at || value < least || value > INT_MAX)
        die(EXIT_BAD_USAGE, "%s takes a whole number from %d up, not \"%s\"", option, least, text);
    return (int)value;
}

static double parse_tolerance(const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0) || isinf(value))
        die(EXIT_BAD_USAGE, "--tolerance takes a number above 0, such as 1e-3, not \"%s\"", text);
    return value;
}

void parse_shape(const char *text, frit_tensor *out_tensor) {
    out_tensor->rank = 0;
    for (const char *at = text; *at;) {
        if (out_tensor->rank == FRIT_MAX_RANK)
            die(EXIT_BAD_USAGE, "the shape %s has more than %d axes", text, FRIT_MAX_RANK);
        bool separated = !out_tensor->rank || *at++ == 'x';
        int64_t size = separated ? take_number(&at) : -1;
        if (size < 0) die(EXIT_BAD_USAGE, "a shape is written like 1x128, not \"%s\"", text);
        out_tensor->shape[out_tensor->rank++] = size;
    }
}

static void add_assignment(assignments *list, const char *text, const char *form) {
    if (!strchr(text, '=')) die(EXIT_BAD_USAGE, "expected %s, not \"%s\"", form, text);
    list->items[list->count++] = text;
}

/* Ends the name in place, and gives the value. */
static const char *split_assignment(char *text, const char *form) {
    char *sign = strrchr(text, '=');
    if (!sign) die(EXIT_BAD_USAGE, "expected %s, not \"%s\"", form, text);
    *sign = 0;
    return sign + 1;
}

static frit_gear parse_gear(char *text) {
    const char *list = split_assignment(text, "SYMBOL=1,8,32"), *at = list;
    int64_t *sizes = allocate(strlen(list) + 1, sizeof *sizes);
    frit_gear gear = {text, sizes};
    do {
        sizes[gear.count] = take_number(&at);
        if (sizes[gear.count++] < 0 || (*at && *at != ','))
            die(EXIT_BAD_USAGE, "the sizes of a gear are written like 1,8,32, not \"%s\"", list);
    } while (*at++);
    return gear;
}

static frit_port_layout parse_layout(char *text) {
    const char *name = split_assignment(text, "NAME=NHWC");
    for (frit_layout layout = FRIT_NCHW; frit_layout_name(layout); layout++)
        if (!strcmp(name, frit_layout_name(layout))) return (frit_port_layout){text, layout};
    die(EXIT_BAD_USAGE, "\"%s\" is not a layout; there are NCHW, NHWC, NCDHW and NDHWC", name);
}

static void add_target(request *asked, const char *name) {
    char *earlier = asked->targets;
    asked->targets = earlier ? format_text("%s,%s", earlier, name) : format_text("%s", name);
    free(earlier);
    asked->options.target = name;
}

static command find_command(const char *name) {
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (!strcmp(name, command_table[i].name)) return i;
    die(EXIT_BAD_USAGE, "\"%s\" is not a command; there are " COMMANDS " and ops", name);
}

static void take_operand(request *asked, const char *text) {
    if (asked->command == COMMAND_COUNT)
        asked->command = find_command(text);
    else if (asked->command == COMMAND_OPS)
        die(EXIT_BAD_USAGE, "unexpected \"%s\": frit ops takes no model", text);
    else if (!asked->model_path)
        asked->model_path = text;
    else if (asked->html && !asked->output && !strchr(text, '=') && has_suffix(text, ".html"))
        asked->output = text;
    else if (asked->files.count)
        add_assignment(&asked->files, text, "NAME=FILE");
    else
        die(EXIT_BAD_USAGE, "unexpected \"%s\" after the model; inputs follow -i", text);
}

static void take_option(request *asked, int option, const char *typed) {
    switch (option) {
    case OPERAND: take_operand(asked, optarg); break;
    case 'i': add_assignment(&asked->files, optarg, "NAME=FILE"); break;
    case SHAPE:
        add_assignment(&asked->shapes, optarg, "NAME=1x128");
        parse_shape(strrchr(optarg, '=') + 1, &(frit_tensor){0});
        break;
    case 'o': asked->output = optarg; break;
    case RAW: asked->raw = true; break;
    case RUNS: asked->runs = parse_count("--runs", optarg, 1); break;
    case JSON: asked->json = true; break;
    case LOOPS: asked->loops = true; break;
    case ASSEMBLY: asked->assembly = true; break;
    case HTML: asked->html = true; break;
    case PROFILE: asked->profile = true; break;
    case TOLERANCE: asked->tolerance = parse_tolerance(optarg); break;
    case FETCH: asked->extra_outputs[asked->options.extra_output_count++] = optarg; break;
    case DUMP: asked->options.dump_folder = optarg; break;
    case THREADS: asked->options.threads = parse_count("--threads", optarg, 0); break;
    case DEVICE: asked->options.device = optarg; break;
    case TARGET: add_target(asked, optarg); break;
    case PRECISION: asked->options.precision = optarg; break;
    case EXACT: asked->exact_nodes[asked->options.exact_node_count++] = optarg; break;
    case GEAR: asked->gears[asked->options.gear_count++] = parse_gear(optarg); break;
    case STATE:
        asked->states[asked->options.state_count++] =
            (frit_state){optarg, split_assignment(optarg, "INPUT=OUTPUT")};
        break;
    case LAYOUT: asked->layouts[asked->options.layout_count++] = parse_layout(optarg); break;
    case ENGINE:
        asked->engines[asked->options.engine_count++] =
            (frit_node_engine){optarg, split_assignment(optarg, "NODE=ENGINE")};
        break;
    case DISABLE_PASS: asked->disabled_passes[asked->options.disabled_pass_count++] = optarg; break;
    case PACKAGE: asked->packages.items[asked->packages.count++] = optarg; break;
    case NO_CACHE: asked->options.no_cache = true; break;
    case INTERPRET: asked->options.interpret = true; break;
    case 'h': break;
    case VERSION: say("frit %s\n", frit_version()); exit(EXIT_SUCCESS);
    case ':': die(EXIT_BAD_USAGE, "%s needs a value", typed);
    default: die(EXIT_BAD_USAGE, "unknown option %s", typed);
    }
}

static void refuse_unless_taken(command which, int code) {
    const option_facts *found = NULL;
    for (const option_facts *option = option_table; option->name; option++) {
        if (option->code != code) continue;
        if (!option->strict || option->commands >> which & 1) return;
        found = option;
    }
    if (found)
        die(EXIT_BAD_USAGE, "frit %s does not take --%s", command_table[which].name, found->name);
}

static void check_usage(const request *asked) {
    command which = asked->command;
    if (!asked->model_path && which != COMMAND_OPS)
        die(EXIT_BAD_USAGE, "%s needs a model", command_table[which].name);
    if (which == COMMAND_COMPILE && !asked->output)
        die(EXIT_BAD_USAGE, "compile needs -o OUT.frit");
    if (which == COMMAND_BENCH && asked->output && !asked->profile)
        die(EXIT_BAD_USAGE, "frit bench takes -o only with --profile, for its trace");
    if (which == COMMAND_INSPECT && asked->output && !asked->html)
        die(EXIT_BAD_USAGE, "frit inspect takes -o only with --html, for its page");
    if (asked->html && asked->json) die(EXIT_BAD_USAGE, "give --html or --json, not both");
    if (which == COMMAND_CHECK && asked->options.interpret)
        die(EXIT_BAD_USAGE, "frit check compares with the interpreter, so it takes no --interpret");
}

static struct option *long_options(void) {
    size_t count = 0;
    while (option_table[count].name) count++;
    struct option *all = allocate(count + 1, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = (struct option){option_table[i].name,
                                 option_table[i].value ? required_argument : no_argument, NULL,
                                 option_table[i].code};
    return all;
}

/* Exits after --help, which may come before the command. */
static void take_arguments(request *asked, int argc, char **argv) {
    struct option *known = long_options();
    bool used[VERSION + 1] = {0};
    for (;;) {
        const char *typed = argv[optind];
        int option = getopt_long(argc, argv, "-:i:o:h", known, NULL);
        if (option < 0) break;
        take_option(asked, option, typed);
        used[option] = true;
    }
    free(known);
    while (optind < argc) take_operand(asked, argv[optind++]);
    if (used['h']) {
        say_help(asked->command);
        exit(EXIT_SUCCESS);
    }
    if (asked->command == COMMAND_COUNT) die(EXIT_BAD_USAGE, "name a command: " COMMANDS " or ops");
    for (int code = 0; code <= VERSION; code++)
        if (used[code]) refuse_unless_taken(asked->command, code);
}

request request_parse(int argc, char **argv) {
    request asked = {.command = COMMAND_COUNT,
                     .files.items = allocate((size_t)argc, sizeof(char *)),
                     .shapes.items = allocate((size_t)argc, sizeof(char *)),
                     .packages.items = allocate((size_t)argc, sizeof(char *)),
                     .exact_nodes = allocate((size_t)argc, sizeof(char *)),
                     .disabled_passes = allocate((size_t)argc, sizeof(char *)),
                     .extra_outputs = allocate((size_t)argc, sizeof(char *)),
                     .gears = allocate((size_t)argc, sizeof(frit_gear)),
                     .states = allocate((size_t)argc, sizeof(frit_state)),
                     .layouts = allocate((size_t)argc, sizeof(frit_port_layout)),
                     .engines = allocate((size_t)argc, sizeof(frit_node_engine)),
                     .options = FRIT_OPTIONS_INIT};
    asked.options.exact_nodes = asked.exact_nodes;
    asked.options.disabled_passes = asked.disabled_passes;
    asked.options.gears = asked.gears;
    asked.options.states = asked.states;
    asked.options.layouts = asked.layouts;
    asked.options.engines = asked.engines;
    asked.options.extra_outputs = asked.extra_outputs;
    take_arguments(&asked, argc, argv);
    check_usage(&asked);
    return asked;
}

void request_free(request *asked) {
    free(asked->files.items);
    free(asked->shapes.items);
    free(asked->packages.items);
    free(asked->exact_nodes);
    free(asked->disabled_passes);
    free(asked->extra_outputs);
    for (int i = 0; i < asked->options.gear_count; i++) free((void *)asked->gears[i].sizes);
    free(asked->gears);
    free(asked->targets);
    free(asked->states);
    free(asked->layouts);
    free(asked->engines);
}
