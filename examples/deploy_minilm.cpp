// Embeds sentences with all-MiniLM-L6-v2 and prints how similar they are. It links only
// libfrit-runtime: no LLVM, no Python, and no ONNX file.
//
//     frit compile model.onnx -o minilm.frit
//     deploy_minilm minilm.frit
#include <frit/session.h>

#include <cmath>
#include <cstdio>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace {

struct Sentence {
    const char *text;
    std::vector<int64_t> ids; // as the model's tokenizer gives them
};

using Vector = std::vector<float>;

void check(frit_error *error) {
    std::unique_ptr<frit_error, decltype(&frit_error_free)> owned(error, frit_error_free);
    if (error) throw std::runtime_error(frit_error_message(error));
}

float dot(const Vector &a, const Vector &b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

frit_tensor row(const char *name, std::vector<int64_t> &values) {
    return {FRIT_I64, 2, {1, static_cast<int64_t>(values.size())}, values.data(), 0, name};
}

// A unit vector along the mean of the tokens' vectors.
Vector embed(frit_model *model, std::vector<int64_t> ids) {
    std::vector<int64_t> mask(ids.size(), 1), types(ids.size(), 0);
    frit_tensor inputs[] = {row("input_ids", ids), row("attention_mask", mask),
                            row("token_type_ids", types)};
    frit_tensor output{};
    output.name = "last_hidden_state";
    check(frit_run(model, inputs, 3, &output, 1));

    Vector sum(output.shape[2]);
    const auto *tokens = static_cast<const float *>(output.data);
    for (size_t i = 0; i < ids.size() * sum.size(); i++) sum[i % sum.size()] += tokens[i];
    frit_tensor_free(&output);
    float length = std::sqrt(dot(sum, sum));
    for (float &value : sum) value /= length;
    return sum;
}

void compare_sentences(const char *path) {
    const std::vector<Sentence> sentences = {
        {"a cat is sleeping on the sofa", {101, 1037, 4937, 2003, 5777, 2006, 1996, 10682, 102}},
        {"the kitten takes a nap on the couch",
         {101, 1996, 18401, 3138, 1037, 18996, 2006, 1996, 6411, 102}},
        {"interest rates rose again this quarter", {101, 3037, 6165, 3123, 2153, 2023, 4284, 102}},
        {"the central bank made loans more expensive",
         {101, 1996, 2430, 2924, 2081, 10940, 2062, 6450, 102}},
    };
    std::unique_ptr<frit_session, decltype(&frit_session_free)> session(frit_session_new(),
                                                                        frit_session_free);
    frit_model *model = nullptr;
    check(frit_session_load(session.get(), path, nullptr, &model));

    std::vector<Vector> vectors;
    for (const Sentence &sentence : sentences) vectors.push_back(embed(model, sentence.ids));
    for (size_t i = 0; i < sentences.size(); i++) {
        for (const Vector &other : vectors) std::printf("%8.5f ", dot(vectors[i], other));
        std::printf(" %s\n", sentences[i].text);
    }
}

} // namespace

int main(int argc, char **argv) try {
    if (argc != 2) throw std::runtime_error("usage: deploy_minilm MODEL.frit");
    compare_sentences(argv[1]);
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
