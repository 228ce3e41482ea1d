"""`inspect --html` in headless Chromium. With SCREENSHOTS=FOLDER, it keeps pictures there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from selenium import webdriver
from selenium.webdriver.common.by import By
from support import saved
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

MARKUP = "</script><!--<img src=x onerror=\"document title='hit'\">{data}&amp"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "window-size=1500,1000"]
    flags += ["disable-background-networking", "disable-component-update", "disable-sync"]
    # The page is a file, so the browser needs no host at all.
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", "no-proxy-server"]
    flags += ["no-sandbox"] if os.geteuid() == 0 else []
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        yield browser


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def open(self, archive, name="model.pt2"):
        model, page = self.folder / name, self.folder / "page.html"
        model.write_bytes(archive)
        command = [sys.executable, "-m", "rushlight", "inspect", model, "--html", page]
        subprocess.run(command, check=True)
        self.browser.get(page.as_uri())

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return self.browser.execute_script(script, selector)

    def choose_module(self, path):
        (button,) = self.all(f'#modules [title="{path}"]')
        button.click()

    def photograph(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.browser.save_screenshot(Path(folder, f"{name}.png"))


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path)
    # This also shows that the page asked for no other file, which its policy would have logged.
    assert browser.get_log("browser") == []


def test_a_fusion_shows_its_operators(page):
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
    page.open(saved(layers.eval(), torch.ones(1, 3, 16, 16)))
    assert page.texts(".fused .chip") == ["conv2d", "batch_norm", "relu"]
    page.all(".fused")[0].click()
    assert "aten::batch_norm in 1" in page.texts("#details")[0]
    assert len(page.all("#timeline .chosen")) == 1
    page.choose_module("2")
    assert len(page.all(".step")) == 1


def test_a_decoder_of_thirty_layers_can_be_explored(page):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    config = LlamaConfig(**sizes, num_hidden_layers=30, vocab_size=256, use_cache=False)
    page.open(saved(LlamaForCausalLM(config).eval(), torch.arange(16)[None]))
    steps = len(page.all(".step"))
    assert steps == len(page.all("#timeline rect")) > 240
    assert len(page.all("#arena rect")) > 200
    assert len(page.all("#modules .branch")) < 45
    assert page.browser.execute_script("return document.body.scrollWidth <= innerWidth")
    page.photograph("decoder")

    page.choose_module("model.layers.2")
    assert 5 < len(page.all(".step")) <= steps / 25
    assert all("layers.2." in f"{module}." for module in page.texts(".step .module"))
    page.all("#arena rect:not(.dim)")[-1].click()
    assert len(page.all(".step.chosen")) == 1
    assert "modeling_llama.py" in page.texts("#details")[0]
    page.photograph("layer")

    page.choose_module("")
    page.all("#search")[0].send_keys("scaled_dot")
    assert len(page.all(".step")) == 30


def test_names_stay_text(page):
    model = nn.Sequential()
    model.add_module(MARKUP, nn.Linear(2, 2))
    page.open(saved(model, torch.ones(2)), name="<b>bold.pt2")
    page.all(".step")[-1].click()
    assert MARKUP in page.texts("#modules .name")
    assert page.browser.title == page.texts("h1")[0] == "<b>bold.pt2"
    assert page.all("img, h1 b") == []


def test_branches_and_empty_programs_draw(page):
    def branch(x):
        return torch.cond(x.sum() > 0, lambda y: y.sin() @ y, lambda y: y.cos() @ y, (x,))

    page.open(saved(branch, torch.ones(3, 3)))
    assert "not run" in page.texts(".step .number")
    page.open(saved(lambda x: None, torch.ones(1)))
    assert page.texts("#arena rect") == []
