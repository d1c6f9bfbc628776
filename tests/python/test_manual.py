"""The code samples of README.md and docs/. samples.py has the rules, and the exemptions."""

import re

import pytest

from samples import EXEMPT, PAGES, ROOT, Reader, samples_of, to_run

pytestmark = pytest.mark.processor_only

ALL = [sample for page in PAGES for sample in samples_of(page)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if to_run(page, gpu=False)], ids=lambda page: page.name
)
def test_the_samples_run(page, tmp_path):
    Reader(tmp_path).try_all(to_run(page, gpu=False))


@pytest.mark.parametrize("reason", EXEMPT)
def test_each_exemption_is_needed(reason):
    assert any(sample.has(EXEMPT[reason]) for sample in ALL)


def test_exempt_samples_name_what_exists():
    rules = re.findall(r"(?m)^([a-z -]+):", (ROOT / "Makefile").read_text())
    for sample in ALL:
        if sample.language == "python":
            compile(sample.text, str(sample), "exec")
        for goal in re.findall(r"^make ([a-z-]+)", sample.text):
            assert goal in " ".join(rules).split(), sample
        for path in re.findall(r"(?<![\w/])(?:tests|examples)/[\w/.*]+", sample.text):
            assert any(ROOT.glob(path)), sample


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", 'frit.InferenceSession("model.onnx").run(None, {"z": x})'),
        ("sh", "frit inspect model.onnx\nfrit inspect model.onnx --no-such-option | cat"),
        ("c", 'error = frit_session_load(session, "absent.onnx", NULL, &model);'),
        ("c", 'frit_output(g, "y", frit_op(g, "NoSuchOperator", FRIT_IN(x)));'),
    ],
)
def test_a_broken_sample_fails_by_its_place(tmp_path, language, code):
    page = tmp_path / "page.md"
    page.write_text(f"# Title\n\n```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError, match=f"page.md:{4 + code.count(chr(10))}"):
        Reader(tmp_path).try_all(to_run(page, gpu=False))
