"""The page of `frit inspect --html`, in Chromium."""

import shutil

import pytest
from huggingface_hub import hf_hub_download
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from commands import command, command_json
from text_models import identity, serialize, with_outputs

pytestmark = pytest.mark.processor_only


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    # It may run as root, and must find no host.
    for flag in ["--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(flag)
    options.add_argument("--window-size=1400,900")
    program = shutil.which("chromedriver")
    assert program, "run `tools/setup test` for Chromium and its driver"
    with webdriver.Chrome(options, webdriver.ChromeService(program)) as driver:
        yield driver


def open_page(browser, folder, model, *options):
    if isinstance(model, bytes):
        (folder / "model.onnx").write_bytes(model)
        model = folder / "model.onnx"
    command("inspect --html -o", folder / "page.html", model, *options)
    browser.get((folder / "page.html").as_uri())
    assert browser.get_log("browser") == []
    return command_json("inspect", model, *options)["plan"]


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def boxes_of(browser, selector):
    script = "return arguments[0].map((element) => element.getBoundingClientRect().toJSON())"
    return browser.execute_script(script, find(browser, selector))


def overlaps(boxes):
    return [
        (a, b)
        for i, a in enumerate(boxes)
        for b in boxes[:i]
        if min(a["right"], b["right"]) - max(a["left"], b["left"]) > 2
        and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 2
    ]


def test_a_bert_is_drawn_searched_and_explained(browser, tmp_path):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tasks = open_page(browser, tmp_path, model, "--shape", "input_ids=1x128")["tasks"]
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0

    kernels = boxes_of(browser, ".task > rect")
    assert len(kernels) == len(tasks) and not overlaps(kernels)
    nodes = iter(boxes_of(browser, ".node > rect"))
    for kernel, task in zip(kernels, tasks, strict=True):
        own = [next(nodes) for _ in task["nodes"]]
        assert not overlaps(own)
        for node in own:
            assert kernel["left"] < node["left"] and node["right"] < kernel["right"]
            assert kernel["top"] < node["top"] and node["bottom"] < kernel["bottom"]

    wanted = "/encoder/layer.4/attention/self/Softmax"
    ((index, task),) = [pair for pair in enumerate(tasks) if wanted in pair[1]["nodes"]]
    find(browser, "#search")[0].send_keys(wanted, Keys.ENTER)
    assert [label.text for label in find(browser, ".node.chosen text")] == ["Softmax"]
    assert 0 < boxes_of(browser, ".node.chosen")[0]["top"] < 900
    assert task["border"] == " ".join(line.text for line in find(browser, ".task.chosen .reason"))
    assert find(browser, "#details h2")[0].text.startswith(f"Task {index}: ")
    assert "exp(" in find(browser, ".loops")[0].text
    find(browser, ".assembly summary")[0].click()
    assert "ret" in find(browser, ".assembly pre")[0].text

    find(browser, "#show-memory")[0].click()
    written = [use for task in tasks for use in task["outputs"]]
    slots = boxes_of(browser, ".slot")
    assert len(slots) == len({use["tensor"] for use in written if use["place"] == "arena"})
    assert not overlaps(slots)
    find(browser, ".slot")[3].click()
    assert find(browser, "#details h2")[0].text.startswith("Task 3: ")

    find(browser, "#show-graph")[0].click()
    find(browser, "#show-nodes")[0].click()
    assert not find(browser, ".node") and len(find(browser, ".task")) == len(tasks)
    assert browser.get_log("browser") == []


def test_names_stay_text(browser, tmp_path):
    names = ['</script><img src=x onerror="document.title=1">', "<!--<script>", "é&amp;", "FACTS"]
    open_page(browser, tmp_path, with_outputs(names))
    assert not find(browser, "img") and browser.title == "model.onnx · Frit"
    assert browser.execute_script("return [...nodes.keys()]") == names
    find(browser, "#search")[0].send_keys("Add")
    assert all(name in find(browser, "#details")[0].text for name in names)
    assert not find(browser, "img")


@pytest.mark.parametrize("options", [[], ["--interpret"]])
def test_a_plan_without_intermediates_has_a_page(browser, tmp_path, options):
    open_page(browser, tmp_path, serialize(identity("float", 1)), *options)
    find(browser, ".task")[0].click()
    find(browser, "#show-memory")[0].click()
    assert "No intermediate" in find(browser, "#memory")[0].text
    assert browser.get_log("browser") == []


def test_the_page_goes_to_standard_output_or_to_a_file(tmp_path):
    (tmp_path / "m.onnx").write_bytes(with_outputs(["y"]))
    page = command("inspect m.onnx --html --no-cache", cwd=tmp_path)
    command("inspect m.onnx --no-cache --html m.html", cwd=tmp_path)
    assert page.startswith("<!doctype html>") and (tmp_path / "m.html").read_text() == page
    assert "unexpected" in command("inspect m.onnx --html other.onnx", cwd=tmp_path, status=2)
